//! The variables that hold a user's credentials, which stay in memory.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    fmt,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{PathClass, PathClassifier};

/// The environment of the program that named a source. Its `Debug` form shows no value.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment(Arc<BTreeMap<String, String>>);

impl Environment {
    /// This process's variables, as far as they are Unicode.
    pub fn current() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(text).collect()
    }

    /// A variable that is set and not empty.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&name[..], &value[..]))
    }

    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        self.iter().chain([(name, value)]).collect()
    }

    /// The `PATH` for a program that a source starts. It lacks sandfs's own mounts, in which the
    /// daemon would wait on itself.
    pub(crate) fn search_path(&self, terrain: &dyn PathClassifier) -> OsString {
        let folders =
            std::env::split_paths(self.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin"));
        let folders = folders.filter(|it| it.is_absolute() && terrain.at(it) != PathClass::Skipped);
        std::env::join_paths(folders).unwrap_or_default()
    }

    /// How long a server may be silent.
    pub(crate) fn patience(&self) -> Duration {
        let seconds = self.get("SANDFS_NETWORK_TIMEOUT").and_then(|text| text.parse::<f64>().ok());
        Duration::from_secs_f64(seconds.filter(|it| *it > 0.0).unwrap_or(30.0).min(3600.0))
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(all: I) -> Self {
        Self(Arc::new(all.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} variables", self.0.len())
    }
}

/// The environment with which each source was last named, and the latest for each service.
#[derive(Default)]
pub(crate) struct Keyring(Mutex<HashMap<String, Environment>>);

impl Keyring {
    pub fn keep(&self, holder: &str, environment: &Environment) {
        self.0.lock().insert(holder.into(), environment.clone());
    }

    /// The environment of the program that last used git, or else this process's.
    pub fn for_git(&self) -> Environment {
        self.0.lock().get(crate::GitSource::KIND).cloned().unwrap_or_else(Environment::current)
    }

    /// What to try, in turn: the source's own, then the service's if that is another.
    pub fn candidates(&self, source: &str, service: &str) -> Vec<Environment> {
        let all = self.0.lock();
        let mut found =
            Vec::from_iter([source, service].iter().filter_map(|it| all.get(*it).cloned()));
        found.dedup();
        found
    }
}
