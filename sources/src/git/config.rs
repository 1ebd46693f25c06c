//! Reads git's settings as the user's own git would, and the ignore files that they name.

use std::{
    fs,
    path::{Path, PathBuf},
};

use gix::{
    config::{
        File, Source,
        file::{Metadata, includes, init},
        path::interpolate,
    },
    hash::Kind as Hash,
};
use sandfs_core::{IgnoreRules, IgnoreSettings, WorkspacePath};

use super::{RepositoryLocation, patterns};
use crate::Environment;

/// The settings of the system, the user and perhaps one repository.
pub(crate) struct GitConfig {
    all: File,
    environment: Environment,
}

fn home(environment: &Environment) -> Option<PathBuf> {
    environment.get("HOME").or(environment.get("USERPROFILE")).map(PathBuf::from)
}

impl GitConfig {
    /// Reads the settings. A file that is missing or cannot be parsed is skipped, since running git
    /// will report it.
    pub fn read(environment: &Environment, repository: Option<&RepositoryLocation>) -> Self {
        let home = home(environment);
        let mut variable = |name: &str| environment.get(name).map(Into::into);
        let mut paths = Vec::new();
        // On other systems, finding the system's file would start git.
        let system = cfg!(unix).then_some(Source::System);
        for source in system.into_iter().chain([Source::Git, Source::User]) {
            paths.extend(source.storage_location(&mut variable).map(|path| (path, source)));
        }
        if let Some(found) = repository {
            paths.push((found.common_dir.join("config"), Source::Local));
            paths.push((found.git_dir.join("config.worktree"), Source::Worktree));
        }
        let git_dir = repository.map(|it| &*it.git_dir);
        let mut includes = includes::Options::follow(
            interpolate::Context { home_dir: home.as_deref(), ..Default::default() },
            includes::conditional::Context { git_dir, branch_name: None },
        );
        includes.err_on_missing_config_path = false;
        let options = init::Options { includes, lossy: true, ignore_io_errors: true };
        let mut all = File::default();
        for (path, source) in paths.into_iter().filter(|(path, _)| path.is_file()) {
            if let Ok(Some(one)) =
                File::from_paths_metadata([Metadata::from(source).at(path)], options)
            {
                let _ = all.append(one);
            }
        }
        Self { all, environment: environment.clone() }
    }

    pub fn text(&self, key: &str) -> Option<String> {
        Some(self.all.string(key)?.to_string())
    }

    pub fn is_on(&self, key: &str) -> bool {
        matches!(self.all.boolean(key), Ok(Some(true)))
    }

    pub fn hash(&self) -> Hash {
        match self.text("extensions.objectFormat").as_deref() {
            Some("sha256") => Hash::Sha256,
            _ => Hash::Sha1,
        }
    }

    /// Returns whether a filter other than Git LFS is set up.
    pub fn has_custom_filter(&self) -> bool {
        let mut filters = self.all.sections_by_name("filter").into_iter().flatten();
        filters.any(|it| it.header().subsection_name().is_some_and(|name| name != "lfs"))
    }

    /// Reads the file that the setting `key` names, or else `name` in the user's folder for git.
    pub fn user_file(&self, key: &str, name: &str) -> Vec<u8> {
        let home = home(&self.environment);
        let context = interpolate::Context { home_dir: home.as_deref(), ..Default::default() };
        let path = match self.all.path(key) {
            Some(path) => path.interpolate(context).ok(),
            None => {
                let folder = self.environment.get("XDG_CONFIG_HOME").map(PathBuf::from);
                folder
                    .or(home.as_ref().map(|it| it.join(".config")))
                    .map(|it| it.join("git").join(name))
            }
        };
        path.as_deref().map(read_regular).unwrap_or_default()
    }

    /// Returns the ignore patterns that apply to the located folder from outside it: the user's,
    /// those in `info/exclude`, and those of the folders above.
    pub fn ignore_settings(&self, repository: Option<&RepositoryLocation>) -> IgnoreSettings {
        let mut settings = IgnoreSettings::default();
        settings.ignores_case = self.is_on("core.ignoreCase");
        let prefix = repository.map(|it| it.prefix.clone()).unwrap_or_else(WorkspacePath::root);
        let mut files = vec![(self.user_file("core.excludesFile", "ignore"), prefix.clone())];
        if let Some(found) = repository {
            files.push((read_regular(&found.common_dir.join("info/exclude")), prefix));
            files.extend(found.files_above(".gitignore"));
        }
        settings.ignores_all =
            repository.is_some_and(|it| it.is_subfolder() && self.matches_subfolder(it));
        for (text, prefix) in files {
            settings.excludes.extend(patterns::ignore_file_below(&text, &prefix));
        }
        // This is for git inside the workspace, which knows nothing of the folders above.
        if settings.ignores_all {
            settings.excludes.extend(b"*\n");
        }
        settings
    }

    /// Returns whether an ignore pattern matches the located subfolder, or a folder above it.
    fn matches_subfolder(&self, found: &RepositoryLocation) -> bool {
        let root = WorkspacePath::root();
        let whole = RepositoryLocation { prefix: root.clone(), ..found.clone() };
        let mut rules = IgnoreRules::new(&root, &self.ignore_settings(Some(&whole)));
        let mut dir = root;
        for name in found.prefix.names() {
            let file = dir.under(&found.top).map(|it| read_regular(&it.join(".gitignore")));
            rules.add(&dir, &file.unwrap_or_default());
            dir = dir.join(&name);
            rules = rules.enter(&dir);
        }
        rules.matches_all()
    }
}

/// Reads a regular file. Anything else, such as `/dev/null` or an unreadable file, counts as empty.
pub(crate) fn read_regular(path: &Path) -> Vec<u8> {
    if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() }
}
