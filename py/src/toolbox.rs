//! The MCP tools of one workspace, which `sandfs._tools` calls without a server.

use pyo3::{IntoPyObjectExt, prelude::*, types::PyBytes};
use sandfs_mcp::{Profile, ToolCall, ToolResult};

use crate::{
    call::{Object, dispatch},
    handle::Handle,
    process::Process,
};

#[pyclass(frozen, module = "sandfs._native")]
pub struct Toolbox {
    workspace: Py<Handle>,
    profile: Profile,
    /// The tools' descriptions, as a JSON array.
    #[pyo3(get)]
    schemas: String,
    #[pyo3(get)]
    instructions: String,
}

impl Toolbox {
    pub fn new(workspace: Bound<'_, Handle>, profile: Profile) -> PyResult<Self> {
        let endpoint = workspace.get().client()?.mcp_endpoint(profile.clone(), None);
        let schemas = endpoint.tool_schemas();
        let instructions = endpoint.instructions().into();
        Ok(Self { workspace: workspace.unbind(), profile, schemas, instructions })
    }
}

#[pymethods]
impl Toolbox {
    /// Calls a tool with arguments in JSON. Returns the result's text, its JSON, its image, and
    /// whether it is an error.
    fn call<'py>(
        &self,
        py: Python<'py>,
        tool: String,
        arguments: String,
        is_async: bool,
    ) -> Object<'py> {
        // The handle is asked each time, so that no call reaches a workspace that was closed.
        let client = self.workspace.get().client()?;
        let name = Process::current()?.connector.actor().client.to_string();
        let call = ToolCall { tool, arguments, client: name };
        let profile = self.profile.clone();
        let work = async move { Ok(client.call_tool(profile, call).await) };
        dispatch(py, is_async, work, |py, ToolResult { text, json, image, is_error }| {
            let image = image.map(|(media_type, bytes)| (media_type, PyBytes::new(py, &bytes)));
            (text, json, image, is_error).into_bound_py_any(py)
        })
    }
}
