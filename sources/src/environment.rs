//! Environment variables that hold a user's credentials. They are kept only in memory.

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
    /// Returns this process's variables, without those that are not valid Unicode.
    pub fn current() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(text).collect()
    }

    /// Returns a variable's value, if it is set and not empty.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&name[..], &value[..]))
    }

    /// Returns a copy in which one variable is set.
    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        self.iter().chain([(name, value)]).collect()
    }

    /// Returns the `PATH` for a program that a source starts. It leaves out relative folders, and
    /// sandfs's own mounts, in which the daemon would wait on itself.
    pub(crate) fn search_path(&self, classifier: &dyn PathClassifier) -> OsString {
        let folders =
            std::env::split_paths(self.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin"));
        let folders =
            folders.filter(|it| it.is_absolute() && classifier.at(it) != PathClass::Skipped);
        std::env::join_paths(folders).unwrap_or_default()
    }

    /// Returns how long a server may be silent: `SANDFS_NETWORK_TIMEOUT` seconds, 30 by default and
    /// an hour at most.
    pub(crate) fn network_timeout(&self) -> Duration {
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

/// The environments from which sources take credentials.
///
/// Under a source's key it has the environment with which that source was last named. Under a
/// service's key it has the environment that was last offered for that service.
#[derive(Default)]
pub(crate) struct Keyring(Mutex<HashMap<String, Environment>>);

impl Keyring {
    pub fn insert(&self, key: &str, environment: &Environment) {
        self.0.lock().insert(key.into(), environment.clone());
    }

    /// Returns the environment that was last offered for git, or else this process's.
    pub fn for_git(&self) -> Environment {
        self.0.lock().get(crate::GitSource::KIND).cloned().unwrap_or_else(Environment::current)
    }

    /// Returns the environments to try in order: the source's own, and then the service's if that
    /// differs.
    pub fn candidates(&self, source: &str, service: &str) -> Vec<Environment> {
        let all = self.0.lock();
        let mut found =
            Vec::from_iter([source, service].iter().filter_map(|it| all.get(*it).cloned()));
        found.dedup();
        found
    }
}
