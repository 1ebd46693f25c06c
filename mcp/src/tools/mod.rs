//! The MCP tools. Each tool is a struct of its arguments. The doc comments on those structs become
//! the descriptions that a model reads.

mod documents;
mod edit;
mod entries;
mod excerpt;
mod find;
mod grep;
pub(crate) mod history;
mod patch;
mod read;
mod review;
pub(crate) mod run;
mod shell;
mod write;

use std::sync::Arc;

use rmcp::model::{Tool, ToolAnnotations};
use sandfs_core::{Error, ErrorKind, Result, Version, Workspace, WorkspacePath, quote};
use sandfs_formats::Formats;
use schemars::{Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value};

use crate::{BoxFuture, Profile, Runner, ToolResult, resolver::PathResolver, tool_result::invalid};

/// The most times that a change is computed, if other writers keep getting in first. Each retry
/// means that one of them succeeded.
const ATTEMPTS: usize = 1000;

/// Everything that a tool needs to carry out one call.
pub(crate) struct Context<'a> {
    pub ws: Workspace,
    pub resolver: PathResolver,
    pub profile: &'a Profile,
    pub formats: &'a Formats,
    pub runner: &'a dyn Runner,
    /// Completes when the client cancels the call.
    pub cancelled: BoxFuture<'a, ()>,
}

impl Context<'_> {
    fn path(&self, text: &str) -> impl Future<Output = Result<WorkspacePath>> + Send {
        self.resolver.resolve(&self.ws, text)
    }
}

/// What a tool can do. This decides its MCP annotations, and which profiles offer it.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Adds,
    Replaces,
    /// The tool can replace files, but is also useful on a read-only workspace.
    MayReplace,
    /// The tool can do whatever a program can, even outside the workspace.
    Runs,
}

/// Parses the argument `expected_version`. An empty one counts as absent.
fn version(text: Option<&str>) -> Result<Option<Version>> {
    text.filter(|text| !text.is_empty()).map(str::parse).transpose()
}

/// Removes the parts of a schema that only lengthen it, or that some clients reject.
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
    if let Some(items) = object.get_mut("items") {
        simplify(items);
    }
    let properties = object.get_mut("properties").and_then(Value::as_object_mut);
    properties.into_iter().flat_map(Map::values_mut).for_each(simplify);
}

type ToolFuture<'a> = BoxFuture<'a, Result<ToolResult>>;

/// One row of [`TOOLS`]. Only its two functions depend on the type of the tool's arguments.
struct ToolSpec {
    name: &'static str,
    effect: Effect,
    schema: fn(SchemaGenerator) -> Schema,
    /// Deserializes the arguments, and returns the future that runs the tool.
    prepare: for<'a> fn(
        &'a mut Context<'_>,
        Value,
    )
        -> Result<ToolFuture<'a>, serde_path_to_error::Error<serde_json::Error>>,
}

impl ToolSpec {
    fn is_offered(&self, profile: &Profile) -> bool {
        match self.effect {
            Effect::Reads | Effect::MayReplace => true,
            Effect::Adds | Effect::Replaces => !profile.read_only,
            Effect::Runs => profile.run_with.is_some(),
        }
    }

    fn describe(&self, read_only: bool) -> Tool {
        let Self { name, effect, .. } = *self;
        let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        let mut schema = (self.schema)(settings.into_generator()).to_value();
        simplify(&mut schema);
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        let description = schema.shift_remove("description").unwrap_or_default();
        let only_reads = effect == Effect::Reads || (read_only && effect != Effect::Runs);
        let hints = ToolAnnotations::new().read_only(only_reads).open_world(effect == Effect::Runs);
        Tool::new(name, description.as_str().unwrap_or_default().to_owned(), Arc::new(schema))
            .annotate(hints.destructive(!only_reads && effect != Effect::Adds))
    }
}

fn offered(profile: &Profile) -> impl Iterator<Item = &'static ToolSpec> {
    TOOLS.iter().filter(|spec| spec.is_offered(profile))
}

/// Returns the descriptions of the tools that `profile` offers.
pub(crate) fn catalog(profile: &Profile) -> Vec<Tool> {
    offered(profile).map(|spec| spec.describe(profile.read_only)).collect()
}

/// Runs the tool named `tool` as one undo step. `json` holds its arguments.
pub(crate) async fn call(cx: &mut Context<'_>, tool: &str, json: &str) -> Result<ToolResult> {
    let Some(spec) = TOOLS.iter().find(|spec| spec.name == tool) else {
        let all = Vec::from_iter(offered(cx.profile).map(|spec| spec.name)).join(", ");
        let tool = quote(tool.as_bytes());
        return Err(invalid(format!("there is no tool {tool}; there are {all}")));
    };
    if !spec.is_offered(cx.profile) {
        let how = if spec.effect == Effect::Runs { "without --allow-run" } else { "read-only" };
        let message = format!("the workspace is served {how}, so there is no {tool}");
        return Err(Error::new(ErrorKind::Policy, message));
    }
    let wrong =
        |cause: &dyn std::fmt::Display| invalid(format!("wrong arguments for {tool}: {cause}"));
    let mut arguments: Map<String, Value> =
        serde_json::from_str(json).map_err(|cause| wrong(&cause))?;
    arguments.retain(|_, value| !value.is_null());
    // Gemini CLI adds this argument to every tool for its own scheduler, and passes it on.
    arguments.remove("wait_for_previous");
    let ws = cx.ws.clone();
    let work = (spec.prepare)(cx, arguments.into()).map_err(|cause| wrong(&cause))?;
    let _step = ws.call(tool);
    work.await
}

macro_rules! tools {
    ($($name:literal: $type:ty, $effect:ident;)*) => {
        /// All tools, in the order in which clients see them.
        static TOOLS: &[ToolSpec] = &[$(ToolSpec {
            name: $name,
            effect: Effect::$effect,
            schema: SchemaGenerator::into_root_schema_for::<$type>,
            prepare: |cx, arguments| {
                let arguments: $type = serde_path_to_error::deserialize(arguments)?;
                Ok(Box::pin(arguments.run(cx)))
            },
        }),*];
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
    "shell": shell::Shell, MayReplace;
    "run": run::Run, Runs;
}
