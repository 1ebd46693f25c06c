//! Makes the Python virtual environments in a workspace work at any path.
//!
//! A venv's scripts name its interpreter by an absolute path, and an editable install names the
//! project in the same way. In a directory at another path they would work on the original. They
//! are therefore rewritten to use paths relative to their own location. The rewrite does not count
//! as a change, and is never applied.

use std::{collections::BTreeSet, fs, path::Path};

use sandfs_core::{Kind, Name, Result, Source, Workspace, WorkspacePath, boxed};
use sandfs_sources::{FolderSource, PathClass, PathClassifier, RemoteSource};

use super::LiveContext;

const MARKER: &str = "pyvenv.cfg";
/// How deep in a source folder venvs are looked for, and in how many directories at most.
const MAX_DEPTH: usize = 3;
const MAX_DIRS: usize = 2000;
/// The size of the largest file that is rewritten. Larger files are programs, not scripts.
const MAX_SIZE: u64 = 256 << 10;

/// Returns whether a directory with this name is large and holds no venv.
fn is_skipped(name: &[u8]) -> bool {
    matches!(name, b".git" | b"node_modules")
}

/// Returns the venvs near the top of a source folder. It reads the folder directly, because listing
/// it through the workspace would record those listings in the index.
fn venvs_in(folder: &Path, classifier: &dyn PathClassifier) -> Vec<WorkspacePath> {
    let mut found = Vec::new();
    let mut dirs = vec![(folder.to_owned(), 0)];
    let mut next = 0;
    while next < MAX_DIRS
        && let Some((dir, depth)) = dirs.get(next).cloned()
    {
        next += 1;
        if dir.join(MARKER).is_file() {
            found.extend(
                dir.strip_prefix(folder).ok().and_then(|it| WorkspacePath::from_host(it).ok()),
            );
        } else if depth < MAX_DEPTH {
            let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
            let is_searched = |it: &fs::DirEntry| {
                it.file_type().is_ok_and(|kind| kind.is_dir())
                    && classifier.at(&it.path()) != PathClass::Skipped
                    && !is_skipped(it.file_name().as_encoded_bytes())
            };
            dirs.extend(entries.filter(is_searched).map(|it| (it.path(), depth + 1)));
        }
    }
    found
}

/// Like [`venvs_in`], for a published workspace.
async fn published_venvs(source: &dyn Source) -> Vec<WorkspacePath> {
    let mut found = Vec::new();
    let mut dirs = vec![WorkspacePath::root()];
    let mut next = 0;
    while next < MAX_DIRS
        && let Some(dir) = dirs.get(next).cloned()
    {
        next += 1;
        let mut entries = source.list(&dir).await.unwrap_or_default();
        if entries.iter().any(|(name, _)| name.as_bytes() == MARKER.as_bytes()) {
            found.push(dir);
        } else if dir.names().count() < MAX_DEPTH {
            entries.retain(|(name, meta)| meta.kind == Kind::Dir && !is_skipped(name.as_bytes()));
            dirs.extend(entries.iter().map(|(name, _)| dir.join(name)));
        }
    }
    found
}

/// One venv of a workspace.
struct Venv {
    /// Its path from the workspace's root, such as `/.venv`.
    path: String,
    /// The absolute paths at which the workspace's root was when files of the venv were written.
    roots: BTreeSet<String>,
}

impl Venv {
    /// Returns the root that precedes this venv's path in an `absolute` path to the venv.
    fn root_of<'a>(&self, absolute: &'a str) -> Option<&'a str> {
        absolute.strip_suffix(&self.path).filter(|root| root.starts_with('/'))
    }

    /// Rewrites a script to start the interpreter in its own folder. Returns `None` if it does not
    /// name this venv's interpreter.
    fn script(&mut self, text: &str) -> Option<String> {
        const START: &str = "#!/bin/sh\n'''exec' ";
        // Installers use the second form where the path is long or has a space.
        let (command, rest) = match text.strip_prefix(START) {
            Some(rest) => rest.split_once(" \"$0\" \"$@\"\n' '''\n")?,
            None => text.strip_prefix("#!")?.split_once('\n')?,
        };
        let (venv, program) = command.trim().trim_matches(['"', '\'']).rsplit_once("/bin/")?;
        let is_plain = program.chars().all(|c| c.is_ascii_alphanumeric() || " .-".contains(c));
        if !is_plain {
            return None;
        }
        self.roots.insert(self.root_of(venv)?.into());
        Some(format!(
            "{START}\"$(dirname -- \"$(realpath -- \"$0\")\")\"/{program} \"$0\" \"$@\"\n\
             ' '''\n{rest}"
        ))
    }

    /// Rewrites an activation script, replacing the venv's absolute path with the expression
    /// `own_path`.
    fn activation(&mut self, text: &str, own_path: &str) -> Option<String> {
        let line = text.lines().filter(|line| line.contains("VIRTUAL_ENV"));
        let named = line.filter_map(|line| {
            Some(line[line.find('/')?..].trim_end_matches(['"', '\'', ')', ' ']))
        });
        let absolute = named.into_iter().find(|it| self.root_of(it).is_some())?;
        self.roots.insert(self.root_of(absolute)?.into());
        let spellings = [format!("\"{absolute}\""), format!("'{absolute}'"), absolute.into()];
        Some(spellings.iter().fold(text.into(), |text: String, it| text.replace(it, own_path)))
    }

    /// Rewrites a `.pth` file or an editable install's finder to reach the project by a path
    /// relative to `dir`. Returns `None` if nothing changes.
    fn editable(&self, text: &str, dir: &WorkspacePath, is_python: bool) -> Option<String> {
        let up = vec![".."; dir.names().count()].join("/");
        let mut new = text.to_owned();
        for root in &self.roots {
            if is_python {
                let own = format!("__import__('os').path.realpath(__file__ + '/../{up}') + ");
                new = new.replace(&format!("'{root}/"), &format!("{own}'/"));
                continue;
            }
            let relative = |line: &str| match line.strip_prefix(root) {
                Some(rest) if rest.starts_with('/') || rest.trim_end().is_empty() => {
                    format!("{up}{rest}")
                }
                _ => line.into(),
            };
            new = new.split_inclusive('\n').map(relative).collect();
        }
        Some(new).filter(|new| new != text)
    }
}

/// Rewrites the small text files in `dir` for which `change` gives other text.
async fn rewrite(
    workspace: &Workspace,
    dir: &WorkspacePath,
    is_wanted: impl Fn(&[u8]) -> bool,
    mut change: impl FnMut(&[u8], &str) -> Option<String>,
) -> Result<()> {
    for entry in workspace.list(dir).await.unwrap_or_default() {
        if entry.attr.kind != Kind::File
            || entry.attr.size > MAX_SIZE
            || !is_wanted(entry.name.as_bytes())
        {
            continue;
        }
        let path = dir.join(&entry.name);
        let Ok((bytes, attr)) = workspace.read_range(&path, 0, MAX_SIZE).await else { continue };
        if let Some(new) =
            str::from_utf8(&bytes).ok().and_then(|text| change(entry.name.as_bytes(), text))
        {
            workspace.rewrite_unchanged(&path, attr.version, new.as_bytes()).await?;
        }
    }
    Ok(())
}

/// Rewrites the scripts and editable installs of the venv at `path`.
async fn relocate_one(
    workspace: &Workspace,
    path: &WorkspacePath,
    roots: BTreeSet<String>,
) -> Result<()> {
    let Ok(text) = str::from_utf8(path.as_bytes()) else { return Ok(()) };
    let mut venv = Venv { path: text.into(), roots };
    // A shell that cannot tell which file it is sourcing searches upwards from its working
    // directory.
    let relative = format!("'{}'", text.replace('\'', r"'\''"));
    let for_sh = format!(
        "\"$(d=$(dirname -- \"${{BASH_SOURCE:-$0}}\")/..; [ -f \"$d/{MARKER}\" ] || {{ d=$PWD; \
         while [ -n \"$d\" ] && [ ! -f \"$d\"{relative}/{MARKER} ]; do d=${{d%/*}}; done; \
         d=$d{relative}; }}; \
         CDPATH= cd -- \"$d\" >/dev/null && pwd)\""
    );
    let change = |name: &[u8], text: &str| match name {
        b"activate" => venv.activation(text, &for_sh),
        b"activate.fish" => venv.activation(text, "(realpath (dirname (status filename))/..)"),
        b"activate.csh" => venv.activation(text, &format!("\"$cwd\"{relative}")),
        _ => venv.script(text),
    };
    rewrite(workspace, &path.join(&Name::new("bin")?), |_| true, change).await?;
    let lib = path.join(&Name::new("lib")?);
    for version in workspace.list(&lib).await.unwrap_or_default() {
        let dir = lib.join(&version.name).join(&Name::new("site-packages")?);
        let is_finder = |name: &[u8]| name.starts_with(b"__editable__") && name.ends_with(b".py");
        let is_wanted = |name: &[u8]| {
            name.ends_with(b".pth") || name.ends_with(b".egg-link") || is_finder(name)
        };
        rewrite(workspace, &dir, is_wanted, |name, text| {
            venv.editable(text, &dir, is_finder(name))
        })
        .await?;
    }
    Ok(())
}

/// Makes all venvs of a workspace independent of its path. A failure is only logged, because the
/// workspace is still usable.
#[boxed]
pub(crate) async fn relocate(live: &LiveContext, workspace: &Workspace) {
    let work = async {
        let marked = workspace.changed_paths_named(&Name::new(MARKER)?)?;
        let mut venvs = BTreeSet::from_iter(marked.iter().filter_map(WorkspacePath::parent));
        let mut roots = BTreeSet::new();
        for mapping in workspace.mappings()? {
            let folder = mapping.spec.as_ref().and_then(FolderSource::path_in);
            // A clone of the whole machine has everything at its own path.
            let Some(folder) = folder.filter(|it| it.parent().is_some()) else { continue };
            if mapping.at.is_root() {
                roots.extend(folder.to_str().map(String::from));
            }
            let classifier = live.mounts.clone();
            let found = sandfs_core::blocking(move || Ok(venvs_in(&folder, &*classifier))).await?;
            venvs.extend(found.iter().map(|below| mapping.at.append(below)));
        }
        if let Some(source) = workspace.published_source() {
            let root = RemoteSource::of(&*source).and_then(RemoteSource::root_path);
            roots.extend(root.and_then(|it| it.into_os_string().into_string().ok()));
            venvs.extend(published_venvs(&*source).await);
        }
        for venv in venvs.iter().filter(|it| !it.is_root()) {
            relocate_one(workspace, venv, roots.clone()).await?;
        }
        Result::<()>::Ok(())
    };
    if let Err(error) = work.await {
        tracing::warn!("cannot relocate a virtual environment: {error}");
    }
}
