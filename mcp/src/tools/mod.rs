//! The tools. Each is a type for its arguments, whose comments a model reads.

mod edit;
mod entries;
mod find;
mod grep;
pub(crate) mod history;
mod patch;
mod read;
mod review;
pub(crate) mod run;
mod shell;
mod write;

use std::{pin::Pin, sync::Arc};

use rmcp::model::{Tool, ToolAnnotations};
use sandfs_core::{Error, ErrorKind, Result, Version, Workspace, WorkspacePath, quote};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Profile, Runner, ToolResult, answer::invalid, places::Places};

/// How often a change is worked out again because another came first. Each time one of them won.
const ATTEMPTS: usize = 1000;

/// What a call has at hand.
pub(crate) struct Context<'a> {
    pub ws: Workspace,
    pub places: Places,
    pub profile: &'a Profile,
    pub runner: &'a dyn Runner,
    pub given_up: Pin<Box<dyn Future<Output = ()> + Send + 'a>>,
}

impl Context<'_> {
    fn path(&self, text: &str) -> impl Future<Output = Result<WorkspacePath>> + Send {
        self.places.resolve(&self.ws, text)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Adds,
    Replaces,
    /// It replaces, but is of use on a workspace that can only be read too.
    Depends,
    /// It can do what a program can, also beyond the workspace.
    Runs,
}

fn version(text: Option<&str>) -> Result<Option<Version>> {
    text.filter(|text| !text.is_empty()).map(str::parse).transpose()
}

/// Takes out what only lengthens a schema, or what some clients reject.
fn simplify(schema: &mut Value) {
    let Some(object) = schema.as_object_mut() else { return };
    object
        .retain(|key, value| !matches!(&**key, "$schema" | "title" | "format") && !value.is_null());
    if let Some(Value::Array(types)) = object.get("type") {
        object["type"] = types.first().cloned().unwrap_or_default();
    }
    if let Some(Value::String(text)) = object.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    object.get_mut("items").map(simplify);
    let properties = object.get_mut("properties").and_then(Value::as_object_mut);
    properties.into_iter().flat_map(Map::values_mut).for_each(simplify);
}

fn describe<T: JsonSchema>(name: &'static str, effect: Effect, read_only: bool) -> Tool {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    simplify(&mut schema);
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    let description = schema.shift_remove("description").unwrap_or_default();
    let only_reads = effect == Effect::Reads || (read_only && effect != Effect::Runs);
    let hints = ToolAnnotations::new().read_only(only_reads).open_world(effect == Effect::Runs);
    Tool::new(name, description.as_str().unwrap_or_default().to_owned(), Arc::new(schema))
        .annotate(hints.destructive(!only_reads && effect != Effect::Adds))
}

fn arguments<T: DeserializeOwned>(tool: &str, json: &str) -> Result<T> {
    let wrong =
        |cause: &dyn std::fmt::Display| invalid(format!("wrong arguments for {tool}: {cause}"));
    let mut all: Map<String, Value> = serde_json::from_str(json).map_err(|cause| wrong(&cause))?;
    all.retain(|_, value| !value.is_null());
    // Gemini CLI adds this argument to every tool for its own scheduler, and passes it on.
    all.remove("wait_for_previous");
    serde_path_to_error::deserialize(Value::from(all)).map_err(|cause| wrong(&cause))
}

macro_rules! tools {
    ($($name:literal: $type:ty, $effect:ident;)*) => {
        fn is_offered(effect: Effect, profile: &Profile) -> bool {
            match effect {
                Effect::Runs => profile.run_with.is_some(),
                _ => !profile.read_only || matches!(effect, Effect::Reads | Effect::Depends),
            }
        }

        /// The tools as a client is told of them.
        pub(crate) fn catalog(profile: &Profile) -> Vec<Tool> {
            let all = [$((Effect::$effect, describe::<$type>($name, Effect::$effect, profile.read_only))),*];
            all.into_iter().filter(|it| is_offered(it.0, profile)).map(|it| it.1).collect()
        }

        pub(crate) async fn call(cx: &mut Context<'_>, tool: &str, json: &str) -> Result<ToolResult> {
            match tool {
                $($name if !is_offered(Effect::$effect, cx.profile) => {
                    let how = if Effect::$effect == Effect::Runs { "without --allow-run" } else { "read-only" };
                    let message = format!("the workspace is served {how}, so there is no {tool}");
                    Err(Error::new(ErrorKind::Policy, message))
                }
                $name => {
                    let (arguments, _call) = (arguments::<$type>(tool, json)?, cx.ws.call(tool));
                    Box::pin(arguments.run(cx)).await
                })*
                _ => {
                    let all = Vec::from_iter(catalog(cx.profile).into_iter().map(|it| it.name));
                    let (tool, all) = (quote(tool.as_bytes()), all.join(", "));
                    Err(invalid(format!("there is no tool {tool}; there are {all}")))
                }
            }
        }
    };
}

tools! {
    "read": read::Read, Reads;
    "write": write::Write, Replaces;
    "edit": edit::Edit, Replaces;
    "patch": patch::Patch, Replaces;
    "list": find::List, Reads;
    "glob": find::Glob, Reads;
    "grep": grep::Grep, Reads;
    "move": entries::Move, Replaces;
    "copy": entries::Copy, Replaces;
    "delete": entries::Delete, Replaces;
    "changes": review::Changes, Reads;
    "diff": review::Diff, Reads;
    "snapshot": history::Snapshot, Adds;
    "restore": history::Restore, Replaces;
    "undo": history::Undo, Replaces;
    "shell": shell::Shell, Depends;
    "run": run::Run, Runs;
}
