//! The settings entry that makes an agent start `sandfs serve --mcp` on a project.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::document::{Edit, dotted, extend_keys, value_at};

/// The values that go into the entry.
pub(super) struct ServerEntry {
    pub program: String,
    pub home: String,
    pub project: String,
    pub workspace: String,
    pub has_type_field: bool,
}

/// Returns the `SOURCE|WS` argument and the options of an entry that runs `serve --mcp`.
fn parse_serve_args(entry: &Value) -> Option<(&str, &[Value])> {
    match entry["args"].as_array()?.as_slice() {
        [serve, mcp, Value::String(operand), options @ ..]
            if serve == "serve" && mcp == "--mcp" && !operand.starts_with('-') =>
        {
            Some((operand, options))
        }
        _ => None,
    }
}

impl ServerEntry {
    /// Returns the edits that put the entry at `keys`. An existing entry keeps the options, the
    /// variables and the fields that the user has added.
    pub fn install(&self, document: &Value, keys: &[String]) -> Result<Vec<Edit>> {
        let Some(present) = value_at(document, keys) else {
            let mut entry = json!({});
            if self.has_type_field {
                entry["type"] = "stdio".into();
            }
            entry["command"] = self.program.as_str().into();
            entry["args"] = self.args(&[]);
            entry["env"] = json!({ "SANDFS_HOME": self.home });
            return Ok(vec![Edit::Set(keys.into(), entry)]);
        };
        let Some((operand, options)) = parse_serve_args(present) else {
            bail!(
                "{} is a server that sandfs did not set up, which needs another name",
                dotted(keys)
            );
        };
        let mut wanted = vec![
            (extend_keys(keys, &["command"]), self.program.as_str().into()),
            (extend_keys(keys, &["env", "SANDFS_HOME"]), self.home.as_str().into()),
        ];
        // An entry for this project keeps its arguments, and so the workspace that has its work.
        if operand != self.project {
            wanted.push((extend_keys(keys, &["args"]), self.args(options)));
        }
        let edit = |(keys, value)| Edit::set_if_different(document, keys, value);
        Ok(wanted.into_iter().filter_map(edit).collect())
    }

    /// Returns the entry's arguments, followed by all of `options` except `--name`.
    fn args(&self, options: &[Value]) -> Value {
        let own = ["serve", "--mcp", &self.project, "--name", &self.workspace];
        let mut args = Vec::from(own.map(Value::from));
        let mut options = options.iter();
        while let Some(option) = options.next() {
            if option == "--name" {
                options.next();
            } else if !option.as_str().is_some_and(|it| it.starts_with("--name=")) {
                args.push(option.clone());
            }
        }
        args.into()
    }
}

/// Returns the edit that removes the entry at `keys`, unless that is some other kind of server.
pub(super) fn remove(document: &Value, keys: &[String]) -> Vec<Edit> {
    let is_own = value_at(document, keys).and_then(parse_serve_args).is_some();
    if is_own { vec![Edit::Remove(keys.into())] } else { Vec::new() }
}
