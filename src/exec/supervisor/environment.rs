//! The variables that a sandbox adds to a command's own.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{Confinement, Plan};
use crate::platform::system;

/// The variables that redirect tools when the home directory is not writable, each with the name of
/// its folder.
const CACHES: [(&str, &str); 13] = [
    ("XDG_CACHE_HOME", "cache"),
    ("XDG_STATE_HOME", "state"),
    ("CARGO_HOME", "cargo"),
    // On macOS these two tools ignore `XDG_CACHE_HOME`.
    ("CLANG_MODULE_CACHE_PATH", "cache/clang/ModuleCache"),
    ("GOCACHE", "cache/go-build"),
    ("GOMODCACHE", "go"),
    // Go writes the state of its checksum database there for each new module.
    ("GOPATH", "gopath"),
    ("GRADLE_USER_HOME", "gradle"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("UV_TOOL_DIR", "uv-tools"),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm"),
];

/// Creates the folder `to`, with a symlink to each of `names` that exists in the user's `own`
/// folder.
fn link_into(to: &Path, own: Option<PathBuf>, names: &[&str]) {
    let _ = fs::create_dir_all(to);
    for name in names {
        if let Some(own) = own.as_ref().map(|dir| dir.join(name)).filter(|it| it.exists()) {
            let _ = system::link_dir(own, to.join(name));
        }
    }
}

/// Points the tools' caches to folders under `to`.
fn move_caches(command: &mut Command, to: &Path) {
    let in_home = |name| Some(env::home_dir()?.join(name));
    // Cargo and Go have settings and programs in the same folder as their downloads.
    let cargo = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| in_home(".cargo"));
    link_into(&to.join("cargo"), cargo, &["config.toml", "credentials.toml", "bin"]);
    let go = env::var_os("GOPATH").and_then(|list| env::split_paths(&list).next());
    link_into(&to.join("gopath"), go.or_else(|| in_home("go")), &["bin", "src"]);
    command.envs(CACHES.map(|(variable, name)| (variable, to.join(name))));
}

/// Returns the store from which pnpm installed the workspace's packages, or else its default store.
/// Left to itself pnpm would choose another, because it cannot link from the home directory into
/// the workspace.
fn pnpm_store(root: &Path) -> Option<PathBuf> {
    if let Ok(text) = fs::read_to_string(root.join("node_modules/.modules.yaml")) {
        let line = text
            .lines()
            .find_map(|line| line.trim_start_matches([' ', '"']).strip_prefix("storeDir"))?;
        return Some(Path::new(line.trim_matches([' ', '"', '\'', ':', ','])).parent()?.into());
    }
    let data = env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".local/share")));
    Some(
        env::var_os("PNPM_HOME")
            .map(PathBuf::from)
            .or(data.map(|it| it.join("pnpm")))?
            .join("store"),
    )
}

/// Adds the sandbox's variables to `command`. Call it inside the sandbox.
pub(super) fn set(plan: &Plan, command: &mut Command) {
    let sandbox = &plan.sandbox;
    command
        .env("SANDFS_ROOT", &*sandbox.root)
        .envs(sandbox.port.map(|port| ("SANDFS_PORT", port.to_string())));
    match (&plan.confinement, &sandbox.init) {
        (Confinement::None(_), _) => {}
        (_, Ok(init)) => {
            command.envs(env::var_os("TMPDIR").map(|_| ("TMPDIR", "/tmp")));
            let is_chosen = ["pnpm_config_store_dir", "npm_config_store_dir"]
                .iter()
                .any(|it| env::var_os(it).is_some());
            if init.private_home.is_none() && init.root.parent().is_some() {
                move_caches(command, "/tmp/.cache".as_ref());
            } else if !is_chosen && let Some(store) = pnpm_store(&sandbox.root) {
                command.env("pnpm_config_store_dir", &store);
                // pnpm before 11 reads only this variable. npm warns about it, so it is set only
                // for pnpm projects.
                if sandbox.root.join("pnpm-lock.yaml").exists() {
                    command.env("npm_config_store_dir", store);
                }
            }
        }
        (_, Err(_)) => {
            command.env("TMPDIR", sandbox.folder.join("tmp"));
            if cfg!(target_os = "macos") {
                // zsh puts here-documents there, and not in `TMPDIR`.
                command.env("TMPPREFIX", sandbox.folder.join("tmp/zsh"));
            }
            move_caches(command, &sandbox.caches);
        }
    }
}
