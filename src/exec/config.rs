//! Reads the user's configuration file, and finds the user's folders from a command's variables.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf, is_separator},
};

use sandfs_core::{Error, ErrorKind, Result};
use serde::Deserialize;

use super::Job;
use crate::{
    api::UserDirs,
    platform::{cannot, quote_path},
};

/// The variables by which tools are told to keep their state outside the home directory.
const TOOL_DIRS: [&str; 13] = [
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOPATH",
    "GRADLE_USER_HOME",
    "PIP_CACHE_DIR",
    "PNPM_HOME",
    "UV_CACHE_DIR",
    "UV_PYTHON_INSTALL_DIR",
    "npm_config_cache",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    run: RunConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RunConfig {
    bind: Vec<String>,
}

impl Job {
    /// Returns the path in one of the command's variables, if it is absolute.
    fn path_in(&self, variable: &str) -> Option<PathBuf> {
        let value = match &self.environment {
            Some(all) => all.iter().rfind(|it| it.0 == variable).map(|it| it.1.clone()),
            None => std::env::var_os(variable),
        };
        value.map(PathBuf::from).filter(|it| it.is_absolute())
    }

    fn home_dir(&self) -> Option<PathBuf> {
        self.path_in("HOME").or_else(std::env::home_dir)
    }

    /// Returns the user's paths that a sandbox for this job must make writable or keep reachable.
    pub(super) fn user_dirs(&self) -> UserDirs {
        UserDirs {
            home: self.home_dir().map(Into::into),
            tool_dirs: TOOL_DIRS.iter().filter_map(|it| self.path_in(it)).map(Into::into).collect(),
            agent: self.path_in("SSH_AUTH_SOCK").map(Into::into),
        }
    }

    /// Returns the binds from `sandfs/config.toml` in the user's configuration folder.
    pub(super) fn configured_binds(&self) -> Result<Vec<OsString>> {
        let dir = self.path_in(if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" });
        let Some(dir) = dir.or_else(|| Some(self.home_dir()?.join(".config"))) else {
            return Ok(Vec::new());
        };
        let file = dir.join("sandfs").join("config.toml");
        let invalid =
            |why: String| Error::new(ErrorKind::Invalid, format!("{}: {why}", quote_path(&file)));
        let text = match fs::read_to_string(&file) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                return Err(invalid("it is not UTF-8; save it as that".into()));
            }
            Err(_) if !file.exists() => return Ok(Vec::new()),
            Err(cause) => return Err(cannot(format!("read {}", quote_path(&file)))(cause)),
        };
        let config: Config = toml::from_str(&text).map_err(|cause| {
            let before = text.get(..cause.span().map_or(0, |it| it.start)).unwrap_or_default();
            let why = sandfs_core::quote(cause.message().as_bytes());
            invalid(format!("line {}: {why}", before.matches('\n').count() + 1))
        })?;
        let absolute = |word: String| match word.strip_prefix("~/").zip(self.home_dir()) {
            Some((rest, home)) => Ok(home.join(rest).into()),
            None if Path::new(&word).is_absolute() => Ok(word.into()),
            None => Err(invalid(format!(
                "the bind {} must begin with / or ~/",
                quote_path(word.as_ref())
            ))),
        };
        config.run.bind.into_iter().map(absolute).collect()
    }
}

/// Returns the absolute path of a bind that a user gave. A relative path must exist, because it is
/// otherwise most likely a mistake.
pub fn bind_path(given: &Path) -> Result<OsString> {
    if given.is_relative() && !given.exists() {
        let message = format!(
            "cannot bind {}: it does not exist; give an absolute path to have it made",
            quote_path(given)
        );
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    std::path::absolute(given)
        .map(Into::into)
        .map_err(cannot(format!("bind {}", quote_path(given))))
}

/// Creates a bind that does not exist yet: a file if its name has an extension, and otherwise a
/// folder.
pub(super) fn create_bind(path: &Path) -> Result<()> {
    let is_file = path.extension().is_some() && !path.to_string_lossy().ends_with(is_separator);
    let made = match path.parent() {
        _ if path.exists() => Ok(()),
        Some(dir) if is_file => {
            fs::create_dir_all(dir).and_then(|()| fs::File::create(path).map(drop))
        }
        _ => fs::create_dir_all(path),
    };
    made.map_err(cannot(format!("make {} to bind it", quote_path(path))))
}
