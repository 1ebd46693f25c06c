//! The methods that publish workspaces, and that list and clean up remotes.

use pyo3::{
    IntoPyObjectExt,
    call::PyCallArgs,
    exceptions::PyTypeError,
    prelude::*,
    types::{PyString, PyType},
};
use sandfs::{api::*, client::TemporaryName};
use sandfs_sources::{Environment, ListedRef, PublishOptions, RemoteRef};

use super::{Handle, lifetime::class_context};
use crate::{
    arguments::{HostPath, OneOrMany, seconds},
    call::{Object, dispatch},
    errors::OrRaise,
    process::Process,
    resource::Resource,
    results::{ToPython, none},
};

/// Calls the class `name` of `sandfs._remotes` with `fields`.
fn construct<'py>(py: Python<'py>, name: &str, fields: impl PyCallArgs<'py>) -> Object<'py> {
    py.import("sandfs._remotes")?.getattr(name)?.call1(fields)
}

fn reference<'py>(py: Python<'py>, text: &str) -> Object<'py> {
    construct(py, "RemoteRef", parse_remote(py, text)?)
}

/// Splits `remote:PLACE#NAME[@COMMIT]` into its parts, and makes a folder absolute.
#[pyfunction]
pub fn parse_remote(py: Python<'_>, text: &str) -> PyResult<(String, String, Option<String>)> {
    let parsed = RemoteRef::parse(text).or_raise(py)?;
    Ok((parsed.place().into(), parsed.name().into(), parsed.commit()))
}

/// Makes the next requests reach remotes with the variables that the process has now.
pub(super) fn use_present_environment() -> PyResult<()> {
    Process::current()?.connector.set_environment(Environment::current());
    Ok(())
}

/// A `RemoteRef` or its text, as requests take it.
pub struct Reference(pub String);

impl Reference {
    /// Returns `None` for a value that is neither a `RemoteRef` nor a text that begins like one.
    pub(super) fn of(value: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let py = value.py();
        let is_reference = match value.cast::<PyString>() {
            Ok(text) => RemoteRef::is_remote(text.to_string_lossy().as_bytes()),
            Err(_) => value.is_instance(&py.import("sandfs._remotes")?.getattr("RemoteRef")?)?,
        };
        if !is_reference {
            return Ok(None);
        }
        use_present_environment()?;
        Ok(Some(Self(RemoteRef::parse(&value.str()?.to_cow()?).or_raise(py)?.to_string())))
    }
}

impl<'py> FromPyObject<'_, 'py> for Reference {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let expected = || PyTypeError::new_err("give a RemoteRef, or \"remote:PLACE#NAME\"");
        Self::of(&value)?.ok_or_else(expected)
    }
}

/// A remote's place, with or without `remote:` before it. It holds the form with that prefix.
struct Place(String);

impl<'py> FromPyObject<'_, 'py> for Place {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let text: String =
            value.py().import("os")?.call_method1("fsdecode", (value,))?.extract()?;
        let text = format!("remote:{}", text.strip_prefix("remote:").unwrap_or(&text));
        use_present_environment()?;
        Ok(Self(format!("remote:{}", RemoteRef::parse_place(&text).or_raise(value.py())?)))
    }
}

fn remote_entry<'py>(py: Python<'py>, remote: &str, listed: ListedRef) -> Object<'py> {
    let ListedRef { name, commit, time, entries, bytes, message, problem, .. } = listed;
    let exact = if commit.is_empty() { name } else { format!("{name}@{commit}") };
    let reference = reference(py, &format!("{remote}#{exact}"))?;
    construct(py, "RemoteEntry", (reference, time.to_python(py)?, entries, bytes, message, problem))
}

/// Sends a request to the daemon of `home`, for a class method.
fn class_request<'py, R: Request>(
    class: &Bound<'py, PyType>,
    home: Option<HostPath>,
    request: R,
    convert: impl for<'a> FnOnce(Python<'a>, R::Reply) -> Object<'a> + Send + 'static,
) -> Object<'py> {
    let (is_async, home, process) = class_context(class, home)?;
    let work = async move { process.connector.pool(&home).request(request).await };
    dispatch(class.py(), is_async, work, convert)
}

#[pymethods]
impl Handle {
    /// Sends the workspace to a remote, from which any machine can fork it. Only what the remote
    /// lacks is sent. Hidden paths and the globs in `exclude` are left out.
    ///
    /// Raises `FileExistsError` if the name stands for work that this workspace does not contain,
    /// and `PermissionError` for a file that looks like a credential and is not in `allow_secrets`.
    ///
    /// `copy_sources` also sends the files of buckets and of repositories on servers, instead of
    /// their addresses. `resend` sends everything, which repairs a damaged remote.
    #[pyo3(signature = (to, *, message=String::new(), exclude=None, allow_secrets=None, dry_run=false, copy_sources=false, resend=false))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn publish<'py>(
        &self,
        py: Python<'py>,
        to: Reference,
        message: String,
        exclude: Option<OneOrMany<String>>,
        allow_secrets: Option<OneOrMany<String>>,
        dry_run: bool,
        copy_sources: bool,
        resend: bool,
    ) -> Object<'py> {
        let mut options = PublishOptions::default();
        options.message = message;
        options.exclude = exclude.unwrap_or_default().0;
        options.allow_secrets = allow_secrets.unwrap_or_default().0;
        options.dry_run = dry_run;
        options.copies_sources = copy_sources;
        options.resends = resend;
        self.request(
            py,
            |name| Publish { name, to: to.0, options, meter: 0 },
            |py, it| {
                let (reference, paths) =
                    (reference(py, &it.reference)?, it.new_paths.to_python(py)?);
                let (new, unchanged) = (it.new_files, it.is_unchanged);
                let fields =
                    (reference, it.entries, it.bytes, new, it.sent, unchanged, paths, it.outside);
                construct(py, "Published", fields)
            },
        )
    }

    /// Returns what is published in a remote, sorted by name. `place` is a folder or a bucket's
    /// URL.
    #[classmethod]
    #[pyo3(signature = (place, *, home=None))]
    fn list_remote<'py>(
        class: &Bound<'py, PyType>,
        place: Place,
        home: Option<HostPath>,
    ) -> Object<'py> {
        class_request(class, home, ListRemote { remote: place.0.clone() }, move |py, all| {
            let entries = all.into_iter().map(|it| remote_entry(py, &place.0, it));
            entries.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        })
    }

    /// Deletes a name from its remote. If it has changes, `force` is needed. An exact reference
    /// must still be what the name stands for. `gc_remote` then frees the space.
    #[classmethod]
    #[pyo3(signature = (r#ref, *, force=false, home=None))]
    fn delete_remote<'py>(
        class: &Bound<'py, PyType>,
        r#ref: Reference,
        force: bool,
        home: Option<HostPath>,
    ) -> Object<'py> {
        class_request(class, home, Delete { name: r#ref.0, force }, none)
    }

    /// Marks the data that no name of a remote needs, and deletes what was marked `grace` seconds
    /// ago. A `grace` of 0 deletes at once, and is safe only while nobody publishes.
    #[classmethod]
    #[pyo3(signature = (place, *, grace=86400.0, home=None))]
    fn gc_remote<'py>(
        class: &Bound<'py, PyType>,
        place: Place,
        grace: f64,
        home: Option<HostPath>,
    ) -> Object<'py> {
        let grace = if grace == 0.0 { Default::default() } else { seconds(grace)? };
        class_request(class, home, CollectRemote { remote: place.0, grace }, |py, it| {
            construct(py, "RemoteCollected", (it.deleted, it.waiting, it.kept, it.warnings))
        })
    }

    /// Returns the exact reference to a published workspace, and its message.
    #[classmethod]
    fn _resolve<'py>(class: &Bound<'py, PyType>, r#ref: Reference) -> Object<'py> {
        class_request(class, None, ResolveRemote { name: r#ref.0 }, |py, (exact, message)| {
            (reference(py, &exact)?, message).into_bound_py_any(py)
        })
    }

    /// Reserves a name for a workspace that is deleted when the result or this process ends.
    #[classmethod]
    fn _temporary_name<'py>(class: &Bound<'py, PyType>, stem: String) -> Object<'py> {
        let (is_async, home, process) = class_context(class, None)?;
        let pool = process.connector.pool(&home);
        let work = async move { Ok((TemporaryName::new(&pool, &stem).await?, pool)) };
        dispatch(class.py(), is_async, work, |py, (name, pool)| {
            let text = name.as_str().into_bound_py_any(py)?;
            Resource::new_object(text, async move |_| name.end(&pool).await)
        })
    }
}
