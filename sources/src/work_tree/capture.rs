//! Makes the private `.git` of one work tree in a repository copy, so that nothing in it leads back
//! to the source.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use gix::config::{File, file::Metadata};
use sandfs_core::WorkspacePath;

use super::{
    copier::{Copier, sync_dir},
    repository_copy::RepositoryCopy,
};
use crate::{
    Environment, Opener,
    error::other_error,
    folder::resolve::canonical,
    git::{
        GitCommand, GitConfig, Refs, RepositoryLocation, SourceState, SubtreeSplit,
        git_config_value, index_file, open_objects, patterns, read_pointer, read_regular,
    },
};

/// The entries of a git directory that all work trees of a repository share. The others belong to
/// one work tree.
const SHARED: [&str; 15] = [
    "branches",
    "common",
    "config",
    "description",
    "hooks",
    "info",
    "lfs",
    "logs",
    "objects",
    "packed-refs",
    "refs",
    "reftable",
    "remotes",
    "rr-cache",
    "shallow",
];
/// The name of a file that the configuration of each repository copy includes from its own directory.
pub const MOUNT_CONFIG: &str = "sandfs-mount.config";
/// The file in which a subfolder's repository has the attributes from the folders above.
const OUTER_ATTRIBUTES: &str = "info/outer-attributes";

/// Returns the path from the directory `from` to `to`, with `/` between its names.
fn relative(from: &WorkspacePath, to: &WorkspacePath) -> Vec<u8> {
    let shared =
        from.ancestors().find(|dir| to.starts_with(dir)).unwrap_or_else(WorkspacePath::root);
    let ups = from.names().count() - shared.names().count();
    let down = to.strip_prefix(&shared).unwrap_or_else(WorkspacePath::root);
    let path = ["../".repeat(ups).as_bytes(), down.relative()].concat();
    path.strip_suffix(b"/").map_or(path.clone(), Vec::from)
}

fn parse_config(text: &[u8]) -> io::Result<File> {
    File::from_bytes_no_includes(text, Metadata::api(), <_>::default()).map_err(other_error)
}

/// Copies the repositories of one source into its [`RepositoryCopy`].
pub(super) struct Capture<'a> {
    /// The source's folder.
    pub root: &'a Path,
    pub repository_copy: &'a RepositoryCopy,
    pub environment: Environment,
    pub opener: &'a Opener,
}

/// A host path that is being written, and the path that it will have in the source.
struct CopyTarget {
    dir: PathBuf,
    path: WorkspacePath,
}

impl CopyTarget {
    fn join(&self, name: &Path) -> io::Result<Self> {
        let below = WorkspacePath::from_host(name).map_err(other_error)?;
        Ok(Self { dir: self.dir.join(name), path: self.path.append(&below) })
    }
}

impl Capture<'_> {
    /// Copies the repository at `found`, as the `.git` of the source's folder `top`. It is built in
    /// a temporary folder and synced, and then appears by one rename.
    pub fn repository(&self, top: &WorkspacePath, found: &RepositoryLocation) -> io::Result<()> {
        let temp_dir = self.repository_copy.temp_dir()?;
        let top_in = |tree: PathBuf| top.under(&tree);
        let earlier =
            self.repository_copy.others().into_iter().filter_map(|it| top_in(it).ok()).collect();
        let mut copier = Copier::new(self.opener.classifier(), temp_dir.path(), earlier);
        let to =
            CopyTarget { dir: temp_dir.path().into(), path: top.clone() }.join(".git".as_ref())?;
        if let Some(git_dir) = self.captured_earlier(top, found) {
            copier.write(&to.dir, &[b"gitdir: ", &relative(top, &git_dir)[..], b"\n"].concat())?;
        } else if found.is_subfolder() {
            self.subfolder(&mut copier, found, &to.dir)?;
        } else {
            self.git_dir(&mut copier, [&found.git_dir, &found.common_dir], &to, Some(top))?;
        }
        if to.dir.is_dir() {
            self.add_identity(&mut copier, found, &to.dir)?;
            self.add_mount_config(&mut copier, found, &to.dir)?;
        }
        let target_dir = top_in(self.repository_copy.tree())?;
        copier.make_dir(&target_dir)?;
        copier.finish()?;
        fs::rename(&to.dir, target_dir.join(".git"))?;
        target_dir.ancestors().take(top.names().count() + 1).try_for_each(sync_dir)
    }

    /// Returns the path of a submodule's or a linked work tree's git directory, if that was copied
    /// with an outer repository.
    fn captured_earlier(
        &self,
        top: &WorkspacePath,
        found: &RepositoryLocation,
    ) -> Option<WorkspacePath> {
        let tree = self.repository_copy.tree();
        let classifier = self.opener.classifier();
        top.ancestors().skip(1).find_map(|outer| {
            let real = RepositoryLocation::at(&outer.under(self.root).ok()?, classifier)?;
            let private =
                RepositoryLocation::at(&outer.under(&tree).ok()?, &crate::NullClassifier)?;
            let below = [&real.git_dir, &real.common_dir]
                .into_iter()
                .find_map(|it| found.git_dir.strip_prefix(it).ok())?;
            let git_dir = private.git_dir.join(below);
            let tree = canonical(&tree, &crate::NullClassifier).ok()?;
            let path = WorkspacePath::from_host(git_dir.strip_prefix(tree).ok()?).ok()?;
            (below != Path::new("") && git_dir.join("HEAD").is_file()).then_some(path)
        })
    }

    /// Returns the path in the source that a host path has, if it is inside the source's folder.
    fn path_in_source(&self, host: &Path) -> Option<WorkspacePath> {
        WorkspacePath::from_host(host.strip_prefix(self.root).ok()?).ok()
    }

    /// Copies a git directory and its common directory into one. `top` is its work tree, if known.
    fn git_dir(
        &self,
        copier: &mut Copier<'_>,
        [own, common]: [&Path; 2],
        to: &CopyTarget,
        top: Option<&WorkspacePath>,
    ) -> io::Result<()> {
        copier.make_dir(&to.dir)?;
        let is_linked = own != common;
        for name in Copier::names_in_git_dir(own)? {
            let from = own.join(&name);
            let to = to.join(&name)?;
            match name.to_str().unwrap_or_default() {
                "objects" | "worktrees" | "commondir" | "gitdir" | "locked" => {}
                // A linked work tree has a table only for `HEAD`, which is written below.
                "reftable" if is_linked => {}
                "modules" => self.modules(copier, &from, &to)?,
                other => Self::copy_entry(copier, other, &from, &to.dir)?,
            }
        }
        let shared = Copier::names_in_git_dir(common)?;
        for name in shared.iter().filter_map(|name| name.to_str()) {
            if is_linked && SHARED.contains(&name) && name != "objects" {
                Self::copy_entry(copier, name, &common.join(name), &to.dir.join(name))?;
            }
        }
        self.linked_work_trees(copier, [own, common], to)?;
        copier.link_objects(&common.join("objects"), &to.dir.join("objects"))?;
        for name in ["config", "config.worktree"] {
            self.fix_config(copier, &to.join(name.as_ref())?, own, top)?;
        }
        if is_linked && common.join("reftable").is_dir() {
            self.move_head(own, &to.dir)?;
            copier.sync_later(&to.dir.join("reftable"))?;
        }
        Ok(())
    }

    /// Copies the entry `name` of a git directory, with hard links where git never changes its
    /// files in place.
    fn copy_entry(copier: &mut Copier<'_>, name: &str, from: &Path, to: &Path) -> io::Result<()> {
        match name {
            // Apart from `objects`, these two hold only temporary files and caches.
            "lfs" | "annex" => {
                copier.make_dir(to)?;
                copier.copy(&from.join("objects"), &to.join("objects"), true)
            }
            _ => {
                let is_replaced_whole =
                    ["index", "packed-refs"].contains(&name) || name.starts_with("sharedindex.");
                copier.copy(from, to, is_replaced_whole)
            }
        }
    }

    /// Gives the copy of a common reftable the `HEAD` of the linked work tree.
    fn move_head(&self, own: &Path, to: &Path) -> io::Result<()> {
        let git = |dir: &Path| GitCommand::local(dir, &self.environment, self.opener.classifier());
        let refs = Refs::read(|| git(own))?;
        let args = match (refs.branch, refs.head) {
            (Some(branch), _) => {
                ["symbolic-ref".into(), "HEAD".into(), branch.to_string()].to_vec()
            }
            (None, Some(id)) => {
                ["update-ref", "--no-deref", "HEAD", &id.to_string()].map(String::from).to_vec()
            }
            (None, None) => return Ok(()),
        };
        git(to).run(&args, Vec::new()).map(drop)
    }

    /// Copies the git directories of submodules. A submodule's name may have slashes.
    fn modules(&self, copier: &mut Copier<'_>, from: &Path, to: &CopyTarget) -> io::Result<()> {
        if from.join("HEAD").is_file() {
            return self.git_dir(copier, [from, from], to, None);
        }
        for name in Copier::names_in_git_dir(from)? {
            if fs::symlink_metadata(from.join(&name)).is_ok_and(|it| it.is_dir()) {
                self.modules(copier, &from.join(&name), &to.join(&name)?)?;
            }
        }
        Ok(())
    }

    /// Copies what belongs to the linked work trees that lie inside the source, so that they need
    /// no objects of their own. git is not told where they are, since it would act on the real
    /// ones.
    fn linked_work_trees(
        &self,
        copier: &mut Copier<'_>,
        [own, common]: [&Path; 2],
        to: &CopyTarget,
    ) -> io::Result<()> {
        for name in Copier::names_in_git_dir(&common.join("worktrees"))? {
            let from = common.join("worktrees").join(&name);
            let dot_git = read_pointer(&from.join("gitdir"), "", self.opener.classifier());
            if from == own || dot_git.and_then(|it| self.path_in_source(&it)).is_none() {
                continue;
            }
            let to = to.dir.join("worktrees").join(&name);
            copier.write(&to.join("commondir"), b"../..\n")?;
            copier.write(&to.join("locked"), b"sandfs keeps this work tree\n")?;
            for name in Copier::names_in_git_dir(&from)? {
                if !["gitdir", "modules", "config.worktree"].map(Path::new).contains(&&*name) {
                    copier.copy(&from.join(&name), &to.join(&name), false)?;
                }
            }
        }
        Ok(())
    }

    /// Overrides the settings that name the real work tree. `own` is the real git directory.
    fn fix_config(
        &self,
        copier: &mut Copier<'_>,
        file: &CopyTarget,
        own: &Path,
        top: Option<&WorkspacePath>,
    ) -> io::Result<()> {
        let text = read_regular(&file.dir);
        let config = parse_config(&text)?;
        let git_dir = file.path.parent().unwrap_or_else(WorkspacePath::root);
        let mut overrides = Vec::new();
        if let Some(named) = config.string("core.worktree") {
            let real = own.join(sandfs_core::os_str(&named));
            // The work tree of a submodule that is not checked out need not exist.
            let real = canonical(&real, self.opener.classifier())
                .ok()
                .and_then(|it| self.path_in_source(&it));
            let if_relative = || {
                (!Path::new(&*sandfs_core::os_str(&named)).is_absolute()).then(|| named.to_vec())
            };
            let path =
                top.cloned().or(real).map(|top| relative(&git_dir, &top)).or_else(if_relative);
            let path = path.unwrap_or_else(|| b"..".into());
            if path != named.as_slice() {
                overrides.push(format!(
                    "worktree = {}",
                    git_config_value(&String::from_utf8_lossy(&path))
                ));
            }
        }
        if top.is_some() && matches!(config.boolean("core.bare"), Ok(Some(true))) {
            overrides.push("bare = false".into());
        }
        // A monitor watches the real work tree, and would tell git that nothing has changed.
        if config.string("core.fsmonitor").is_some() {
            overrides.push("fsmonitor = false".into());
        }
        if overrides.is_empty() {
            return Ok(());
        }
        copier.write(
            &file.dir,
            &[&text, format!("\n[core]\n\t{}\n", overrides.join("\n\t")).as_bytes()].concat(),
        )
    }

    /// Adds the identity that the user's settings give a repository only because of its path.
    fn add_identity(
        &self,
        copier: &mut Copier<'_>,
        found: &RepositoryLocation,
        to: &Path,
    ) -> io::Result<()> {
        let moved =
            RepositoryLocation { git_dir: to.into(), common_dir: to.into(), ..found.clone() };
        let [at_source, in_copy] =
            [found, &moved].map(|it| GitConfig::read(&self.environment, Some(it)));
        let differing = |name: &str| {
            let key = format!("user.{name}");
            let value =
                at_source.text(&key).filter(|it| in_copy.text(&key).as_ref() != Some(it))?;
            Some(format!("\t{name} = {}\n", git_config_value(&value)))
        };
        let lines =
            String::from_iter(["name", "email", "signingkey"].into_iter().filter_map(differing));
        if lines.is_empty() {
            return Ok(());
        }
        append_config(copier, to, &format!("[user]\n{lines}"))
    }

    /// Includes the settings that only an NFS mount supplies. git skips a file that is missing.
    ///
    /// A mount turns the untracked cache on. Anywhere else, git would warn that the index has one
    /// from another location, unless a setting tells it to drop or to rebuild that.
    fn add_mount_config(
        &self,
        copier: &mut Copier<'_>,
        found: &RepositoryLocation,
        to: &Path,
    ) -> io::Result<()> {
        let settings = GitConfig::read(&self.environment, Some(found));
        let is_cached = settings.text("core.untrackedCache").is_some_and(|it| it == "true");
        let lines =
            format!("[core]\n\tuntrackedCache = {is_cached}\n[include]\n\tpath = {MOUNT_CONFIG}\n");
        append_config(copier, to, &lines)
    }

    /// Makes a repository whose top is the subfolder. See [`SubtreeSplit`].
    fn subfolder(
        &self,
        copier: &mut Copier<'_>,
        found: &RepositoryLocation,
        to: &Path,
    ) -> io::Result<()> {
        let settings = GitConfig::read(&self.environment, Some(found));
        let real = Refs::read(|| {
            GitCommand::local(&found.git_dir, &self.environment, self.opener.classifier())
        })?;
        let index = index_file::read(&found.git_dir.join("index"), settings.hash(), &found.prefix)?;
        for dir in ["objects/info", "objects/pack", "refs/heads", "refs/tags"] {
            copier.make_dir(&to.join(dir))?;
        }
        let objects = to.join("objects");
        let mut repo = open_objects(&found.git_dir)?.to_thread_local();
        repo.object_cache_size(16 << 20);
        let loose = gix::odb::at(&objects, settings.hash())?;
        let workspace_refs = SubtreeSplit::new(&repo, &loose, &real, &found.prefix)?.refs;
        copier.sync_later(&objects)?;
        if workspace_refs.tips().next().is_some() || !index.entries().is_empty() {
            copier.link_objects(&found.common_dir.join("objects"), &objects)?;
        }
        copier.write(&to.join("HEAD"), &workspace_refs.head_file())?;
        copier.write(&to.join("packed-refs"), &workspace_refs.packed())?;
        let state = SourceState {
            workspace_refs,
            source_refs: real,
            index_digest: index_file::digest(&index)?,
        };
        copier.write(&to.join(SourceState::FILE), &state.encode())?;
        index_file::write(index, &to.join("index"))?;
        copier.sync_later(&to.join("index"))?;
        copier.copy(&found.common_dir.join("shallow"), &to.join("shallow"), false)?;
        Self::copy_entry(copier, "lfs", &found.common_dir.join("lfs"), &to.join("lfs"))?;
        copier.write(&to.join("info/exclude"), &settings.ignore_settings(Some(found)).excludes)?;

        let mut files =
            vec![(settings.user_file("core.attributesFile", "attributes"), found.prefix.clone())];
        files.extend(found.files_above(".gitattributes"));
        files.push((read_regular(&found.common_dir.join("info/attributes")), found.prefix.clone()));
        let below =
            files.iter().flat_map(|(text, prefix)| patterns::attributes_file_below(text, prefix));
        copier.write(&to.join(OUTER_ATTRIBUTES), &Vec::from_iter(below))?;
        copier.write(&to.join("config"), &subfolder_config(found)?)
    }
}

/// Returns the repository's settings without those that apply only to the whole of it. The remotes
/// are left out, because pushing a subfolder's history would replace the whole project there.
fn subfolder_config(found: &RepositoryLocation) -> io::Result<Vec<u8>> {
    let mut config = parse_config(&read_regular(&found.common_dir.join("config")))?;
    let mut unwanted = Vec::new();
    for (section, id) in config.sections_and_ids() {
        let name = section.header().name().to_ascii_lowercase();
        let is_promisor = section.contains_value_name("promisor");
        if [&b"remote"[..], b"branch", b"submodule"].contains(&&name[..]) && !is_promisor {
            unwanted.push(id);
        }
    }
    unwanted.into_iter().for_each(|id| drop(config.remove_section_by_id(id)));
    if let Ok(mut extensions) = config.section_mut("extensions", None) {
        extensions.remove("refstorage");
    }
    let own = format!(
        "\n[core]\n\tbare = false\n\tworktree = ..\n\tfsmonitor = false\n\tsparseCheckout = false\n\
         \tattributesFile = .git/{OUTER_ATTRIBUTES}\n\texcludesFile = .git/info/exclude\n\
         [url \"subfolder-cannot-push:\"]\n\tpushInsteadOf =\n"
    );
    Ok([&config.to_bstring()[..], own.as_bytes()].concat())
}

/// Adds sections to the end of the configuration in `git_dir`.
fn append_config(copier: &mut Copier<'_>, git_dir: &Path, sections: &str) -> io::Result<()> {
    let file = git_dir.join("config");
    copier.write(&file, &[&read_regular(&file), &b"\n"[..], sections.as_bytes()].concat())
}
