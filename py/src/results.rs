//! From the core's results to the classes in `sandfs._types`.

use pyo3::{
    IntoPyObjectExt,
    call::PyCallArgs,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBytes, PyList, PyString},
};
use sandfs_core::{
    Applied, Attr, Change, Conflict, DirEntry, FileStat, Globs, Hit, Kind, LogEntry, Mapping,
    Origin, Refreshed, Snapshot, Timestamp, Transferred, Version, WorkspacePath,
};
use sandfs_sources::{BranchReport, RepositoryRefresh};

use crate::call::Object;

static TYPES: PyOnceLock<Py<PyModule>> = PyOnceLock::new();

pub fn class<'py>(py: Python<'py>, name: &str) -> Object<'py> {
    TYPES
        .get_or_try_init(py, || py.import("sandfs._types").map(Bound::unbind))?
        .bind(py)
        .getattr(name)
}

pub fn make<'py>(py: Python<'py>, name: &str, fields: impl PyCallArgs<'py>) -> Object<'py> {
    class(py, name)?.call1(fields)
}

/// Bytes as `os.fsdecode` gives them where names are UTF-8.
pub fn text<'py>(py: Python<'py>, bytes: &[u8]) -> Object<'py> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(PyString::new(py, text).into_any()),
        Err(_) => PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogateescape")),
    }
}

pub fn none<T>(py: Python<'_>, _: T) -> Object<'_> {
    Ok(py.None().into_bound(py))
}

/// What has one form in Python.
pub trait Shown {
    fn show<'py>(&self, py: Python<'py>) -> Object<'py>;
}

pub fn shown<T: Shown>(py: Python<'_>, value: T) -> Object<'_> {
    value.show(py)
}

impl<T: Shown> Shown for Vec<T> {
    fn show<'py>(&self, py: Python<'py>) -> Object<'py> {
        let items = self.iter().map(|item| item.show(py)).collect::<PyResult<Vec<_>>>()?;
        Ok(PyList::new(py, items)?.into_any())
    }
}

impl<T: Shown> Shown for Option<T> {
    fn show<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.as_ref().map_or_else(|| none(py, ()), |value| value.show(py))
    }
}

macro_rules! forms {
    ($($type:ty: |$it:ident, $py:ident| $form:expr;)*) => {$(
        impl Shown for $type {
            fn show<'py>(&self, $py: Python<'py>) -> Object<'py> {
                let $it = self;
                $form
            }
        }
    )*};
}

fn is_executable(attr: &Attr) -> bool {
    attr.kind == Kind::File && attr.mode & 0o100 != 0
}

forms! {
    bool: |it, py| it.into_bound_py_any(py);
    bytes::Bytes: |it, py| Ok(PyBytes::new(py, it).into_any());
    WorkspacePath: |it, py| text(py, it.as_bytes());
    Version: |it, py| it.to_string().into_bound_py_any(py);
    Timestamp: |it, py| (it.0 as f64 / 1e9).into_bound_py_any(py);
    Attr: |it, py| {
        let version = it.version.to_string();
        make(py, "Stat", (it.kind.name(), it.size, version, is_executable(it), it.mode, it.mtime.0, it.ino.0, it.links))
    };
    DirEntry: |it, py| {
        let size = (it.attr.kind == Kind::File && !it.attr.is_unsized).then_some(it.attr.size);
        make(py, "DirEntry", (text(py, it.name.as_bytes())?, it.attr.kind.name(), size, is_executable(&it.attr)))
    };
    Hit: |it, py| make(py, "Match", (it.path.show(py)?, it.line, &it.text, it.is_match));
    Change: |it, py| {
        make(py, "Change", (it.kind.name(), it.path.show(py)?, it.file_type.name(), it.renamed_from.show(py)?))
    };
    Conflict: |it, py| {
        make(py, "ConflictEntry", (it.path.show(py)?, it.kind.name(), it.to_string(), &it.with, it.has_markers))
    };
    Snapshot: |it, py| {
        let before = Some(&it.step).filter(|step| !step.is_empty());
        make(py, "Snapshot", (it.number, &it.name, it.time.show(py)?, before))
    };
    LogEntry: |it, py| {
        let (time, duration, door) = (it.time.show(py)?, it.duration.as_secs_f64(), it.actor.door.to_string());
        let (changes, reads) = (it.changes.show(py)?, it.reads.show(py)?);
        make(py, "LogEntry", (it.number, time, duration, door, &*it.actor.client, &it.step, changes, reads, &it.refused))
    };
    Applied: |it, py| {
        let mut report = BranchReport::default();
        report.branch.applied = it.clone();
        report.show(py)
    };
    BranchReport: |it, py| {
        let Applied { changes, merged, kept, conflicts, .. } = &it.branch.applied;
        refuse_conflicts(py, conflicts, "nothing was written")?;
        let (changes, taken_along) = (changes.changes.show(py)?, it.taken_along.show(py)?);
        make(py, "Applied", (changes, merged.show(py)?, kept.show(py)?, &it.branch.commit, taken_along))
    };
    RepositoryRefresh: |it, py| {
        make(py, "RepositoryRefresh", (it.top.show(py)?, it.commits, it.head.name(), &it.refs))
    };
    Refreshed: |it, py| make(py, "Refreshed", (it.changes.show(py)?, it.conflicts.show(py)?));
    Transferred: |it, py| make(py, "Transferred", (it.files, it.bytes, it.reflinked));
    Origin: |it, py| make(py, "Origin", (it.path.show(py)?, text(py, &it.original)?));
    Mapping: |it, py| make(py, "Mapped", (it.at.show(py)?, &it.label));
    Globs: |it, py| make(py, "Policy", (&it.read_only, &it.append_only, &it.hide, &it.allow));
}

/// Raises `sandfs.Conflict` if there are any. `outcome` says what was done all the same.
pub fn refuse_conflicts(py: Python<'_>, conflicts: &[Conflict], outcome: &str) -> PyResult<()> {
    match conflicts.is_empty() {
        true => Ok(()),
        false => {
            Err(PyErr::from_value(make(py, "Conflict", (conflicts.to_vec().show(py)?, outcome))?))
        }
    }
}

impl Shown for FileStat {
    fn show<'py>(&self, py: Python<'py>) -> Object<'py> {
        let Change { kind, path, file_type, renamed_from } = &self.change;
        let fields = (
            kind.name(),
            path.show(py)?,
            file_type.name(),
            renamed_from.show(py)?,
            self.added,
            self.removed,
            self.sizes.is_some(),
        );
        make(py, "FileStat", fields)
    }
}
