//! Converts the core's results to the classes in `sandfs._types`.

use pyo3::{
    IntoPyObjectExt,
    call::PyCallArgs,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBytes, PyList, PyString},
};
use sandfs_core::{
    Applied, Attr, Change, Conflict, DirEntry, FileStat, Globs, Hit, Hunk, Kind, LogEntry, Mapping,
    Origin, Refreshed, Snapshot, Timestamp, Transferred, Version, WorkspacePath,
};
use sandfs_formats::{FileMerge, RichFile};
use sandfs_sources::{BranchReport, RepositoryRefresh};

use crate::call::Object;

static TYPES: PyOnceLock<Py<PyModule>> = PyOnceLock::new();

/// Returns the attribute `name` of `sandfs._types`.
pub fn class<'py>(py: Python<'py>, name: &str) -> Object<'py> {
    TYPES
        .get_or_try_init(py, || py.import("sandfs._types").map(Bound::unbind))?
        .bind(py)
        .getattr(name)
}

/// Calls the class or function `name` of `sandfs._types` with `fields`.
pub fn construct<'py>(py: Python<'py>, name: &str, fields: impl PyCallArgs<'py>) -> Object<'py> {
    class(py, name)?.call1(fields)
}

/// Decodes bytes as UTF-8 with `surrogateescape`, as `os.fsdecode` does for names.
pub fn text<'py>(py: Python<'py>, bytes: &[u8]) -> Object<'py> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(PyString::new(py, text).into_any()),
        Err(_) => PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogateescape")),
    }
}

/// Discards a result, and returns `None`.
pub fn none<T>(py: Python<'_>, _: T) -> Object<'_> {
    Ok(py.None().into_bound(py))
}

/// A value that has exactly one representation in Python.
pub trait ToPython {
    fn to_python<'py>(&self, py: Python<'py>) -> Object<'py>;
}

/// Converts an owned value. It has the signature of a `convert` argument.
pub fn into_python<T: ToPython>(py: Python<'_>, value: T) -> Object<'_> {
    value.to_python(py)
}

impl<T: ToPython> ToPython for Vec<T> {
    fn to_python<'py>(&self, py: Python<'py>) -> Object<'py> {
        let items = self.iter().map(|item| item.to_python(py)).collect::<PyResult<Vec<_>>>()?;
        Ok(PyList::new(py, items)?.into_any())
    }
}

impl<T: ToPython> ToPython for Option<T> {
    fn to_python<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.as_ref().map_or_else(|| none(py, ()), |value| value.to_python(py))
    }
}

macro_rules! impl_to_python {
    ($($type:ty: |$it:ident, $py:ident| $form:expr;)*) => {$(
        impl ToPython for $type {
            fn to_python<'py>(&self, $py: Python<'py>) -> Object<'py> {
                let $it = self;
                $form
            }
        }
    )*};
}

fn is_executable(attr: &Attr) -> bool {
    attr.kind == Kind::File && attr.mode & 0o100 != 0
}

impl_to_python! {
    bool: |it, py| it.into_bound_py_any(py);
    bytes::Bytes: |it, py| Ok(PyBytes::new(py, it).into_any());
    WorkspacePath: |it, py| text(py, it.as_bytes());
    Version: |it, py| it.to_string().into_bound_py_any(py);
    Timestamp: |it, py| (it.0 as f64 / 1e9).into_bound_py_any(py);
    Attr: |it, py| {
        let version = it.version.to_string();
        construct(py, "Stat", (it.kind.name(), it.size, version, is_executable(it), it.mode, it.mtime.0, it.ino.0, it.links))
    };
    DirEntry: |it, py| {
        let size = (it.attr.kind == Kind::File && !it.attr.is_unsized).then_some(it.attr.size);
        construct(py, "DirEntry", (text(py, it.name.as_bytes())?, it.attr.kind.name(), size, is_executable(&it.attr)))
    };
    Hit: |it, py| construct(py, "Match", (it.path.to_python(py)?, it.line, &it.text, it.is_match));
    Change: |it, py| {
        construct(py, "Change", (it.kind.name(), it.path.to_python(py)?, it.file_type.name(), it.renamed_from.to_python(py)?))
    };
    Conflict: |it, py| {
        construct(py, "ConflictEntry", (it.path.to_python(py)?, it.kind.name(), it.to_string(), &it.with, it.has_markers))
    };
    FileMerge: |it, py| construct(py, "FileMerge", (it.path.to_python(py)?, &it.method));
    Hunk: |it, py| {
        let Change { kind, path, renamed_from, .. } = &it.change;
        construct(py, "Hunk", (path.to_python(py)?, it.id.to_string(), kind.name(), renamed_from.to_python(py)?, it.is_whole_file, text(py, &it.patch)?))
    };
    RichFile: |it, py| {
        let diff = serde_json::Value::from(it.diff.to_json()).to_string();
        py.import("sandfs._rich")?.call_method1("rich_file", (it.file.change.to_python(py)?, diff))
    };
    Snapshot: |it, py| {
        let before = Some(&it.step).filter(|step| !step.is_empty());
        construct(py, "Snapshot", (it.number, &it.name, it.time.to_python(py)?, before))
    };
    LogEntry: |it, py| {
        let time = it.time.to_python(py)?;
        let duration = it.duration.as_secs_f64();
        let interface = it.actor.door.to_string();
        let changes = it.changes.to_python(py)?;
        let reads = it.reads.to_python(py)?;
        construct(py, "LogEntry", (it.number, time, duration, interface, &*it.actor.client, &it.step, changes, reads, &it.refused))
    };
    Applied: |it, py| {
        let mut report = BranchReport::default();
        report.branch.applied = it.clone();
        report.to_python(py)
    };
    BranchReport: |it, py| applied(py, it, &[]);
    RepositoryRefresh: |it, py| {
        construct(py, "RepositoryRefresh", (it.top.to_python(py)?, it.commits, it.head.name(), &it.refs))
    };
    Refreshed: |it, py| construct(py, "Refreshed", (it.changes.to_python(py)?, it.conflicts.to_python(py)?));
    Transferred: |it, py| construct(py, "Transferred", (it.files, it.bytes, it.reflinked));
    Origin: |it, py| construct(py, "Origin", (it.path.to_python(py)?, text(py, &it.original)?));
    Mapping: |it, py| construct(py, "Mapped", (it.at.to_python(py)?, &it.label));
    Globs: |it, py| construct(py, "Policy", (&it.read_only, &it.append_only, &it.hide, &it.allow));
}

/// Returns `outcome` after the reasons why files could not be merged by their structure.
pub fn with_problems(merges: &[FileMerge], outcome: &str) -> String {
    let reason = |it: &FileMerge| {
        Some(format!("{} cannot be merged by {}: {}; ", it.path, it.method, it.problem.as_ref()?))
    };
    String::from_iter(merges.iter().filter_map(reason).take(5)) + outcome
}

/// Converts the result of an apply, or raises its conflicts.
pub fn applied<'py>(py: Python<'py>, report: &BranchReport, merges: &[FileMerge]) -> Object<'py> {
    let Applied { changes, merged, kept, conflicts, .. } = &report.branch.applied;
    raise_if_conflicts(py, conflicts, &with_problems(merges, "nothing was written"))?;
    let fields = (
        changes.changes.to_python(py)?,
        merged.to_python(py)?,
        kept.to_python(py)?,
        &report.branch.commit,
        report.taken_along.to_python(py)?,
        merges.to_vec().to_python(py)?,
    );
    construct(py, "Applied", fields)
}

/// Raises `sandfs.Conflict` if there are conflicts. `outcome` tells the user what was still done.
pub fn raise_if_conflicts(py: Python<'_>, conflicts: &[Conflict], outcome: &str) -> PyResult<()> {
    if conflicts.is_empty() {
        return Ok(());
    }
    let conflicts = conflicts.to_vec().to_python(py)?;
    Err(PyErr::from_value(construct(py, "Conflict", (conflicts, outcome))?))
}

impl ToPython for FileStat {
    fn to_python<'py>(&self, py: Python<'py>) -> Object<'py> {
        let Change { kind, path, file_type, renamed_from } = &self.change;
        let fields = (
            kind.name(),
            path.to_python(py)?,
            file_type.name(),
            renamed_from.to_python(py)?,
            self.added,
            self.removed,
            self.sizes.is_some(),
        );
        construct(py, "FileStat", fields)
    }
}
