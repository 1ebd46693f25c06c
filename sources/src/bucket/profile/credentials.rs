//! Gets a profile's keys: from its files, or from the `aws` program for SSO, roles and processes.

use std::{fmt, io, process::Stdio, sync::Arc};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::{CredentialProvider, aws::AwsCredential};
use tokio::{process::Command, sync::Mutex};

use super::{PROFILE, Profile};
use crate::{Environment, Opener, blocking::run_blocking};

/// Keys are renewed this long before they expire.
const RENEWAL_MARGIN: TimeDelta = TimeDelta::minutes(5);
/// The longest time for which the keys from the `aws` program are reused.
const MAX_KEY_AGE: TimeDelta = TimeDelta::minutes(15);

/// Supplies object_store with the keys of the profile that `caller` names.
pub(super) struct ProfileCredentials {
    caller: Environment,
    opener: Opener,
    /// The keys that the `aws` program last printed, and when to renew them. The lock makes
    /// concurrent requests share one run of it.
    exported: Mutex<Option<(Arc<AwsCredential>, DateTime<Utc>)>>,
}

impl fmt::Debug for ProfileCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ProfileCredentials")
    }
}

/// Builds a credential. `get` looks a value up by its name in the credentials file.
fn keys<'a>(get: impl Fn(&str) -> Option<&'a str>) -> io::Result<Arc<AwsCredential>> {
    let required = |name| get(name).ok_or_else(|| io::Error::other(format!("it has no {name}")));
    Ok(Arc::new(AwsCredential {
        key_id: required("aws_access_key_id")?.into(),
        secret_key: required("aws_secret_access_key")?.into(),
        token: get("aws_session_token").map(Into::into),
    }))
}

impl ProfileCredentials {
    pub fn new(caller: Environment, opener: Opener) -> Self {
        Self { caller, opener, exported: Mutex::default() }
    }

    fn name(&self) -> &str {
        self.caller.get(PROFILE).unwrap_or_default()
    }

    /// Returns the present keys. The files are read for each request, since login tools rewrite the
    /// keys in them.
    async fn current(&self) -> io::Result<Arc<AwsCredential>> {
        let caller = self.caller.clone();
        let opener = self.opener.clone();
        let profile = run_blocking(move || Profile::read(&caller, &opener)).await?;
        if !profile.needs_aws_program() {
            return keys(|name| profile.get(name));
        }
        let mut exported = self.exported.lock().await;
        if let Some((keys, renewal)) = &*exported
            && Utc::now() < *renewal
        {
            return Ok(keys.clone());
        }
        let variables = self.export().await?;
        let keys = keys(|name| variables.get(&name.to_ascii_uppercase()))?;
        let mut renewal = Utc::now() + MAX_KEY_AGE;
        if let Some(text) = variables.get("AWS_CREDENTIAL_EXPIRATION")
            && let Ok(expiry) = DateTime::parse_from_rfc3339(text)
        {
            renewal = renewal.min(expiry.to_utc() - RENEWAL_MARGIN);
        }
        *exported = Some((keys.clone(), renewal));
        Ok(keys)
    }

    /// Runs `aws configure export-credentials`, and returns the variables that it prints.
    async fn export(&self) -> io::Result<Environment> {
        let mut command = Command::new("aws");
        command.args(["configure", "export-credentials", "--format", "env-no-export"]);
        command.env_clear().envs(self.caller.iter());
        command.env("PATH", self.caller.search_path(self.opener.classifier()));
        command.stdin(Stdio::null()).kill_on_drop(true);
        let timeout = self.caller.network_timeout();
        let output = match tokio::time::timeout(timeout, command.output()).await {
            Ok(Ok(output)) => output,
            Ok(Err(cause)) => {
                return Err(io::Error::other(format!(
                    "its keys come from the aws program, which cannot be started ({cause}); \
                     install version 2 of the AWS command line"
                )));
            }
            Err(_) => return Err(io::Error::other(format!("aws gave no answer in {timeout:?}"))),
        };
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let last = stderr.lines().map(str::trim).rfind(|line| !line.is_empty());
            let reason =
                last.map_or(output.status.to_string(), |it| it.replace(char::is_control, " "));
            return Err(io::Error::other(format!(
                "\"aws configure export-credentials\" failed: {reason}"
            )));
        }
        let stdout = String::from_utf8_lossy(&output.stdout);
        Ok(stdout.lines().filter_map(|line| line.trim().split_once('=')).collect())
    }
}

#[async_trait]
impl CredentialProvider for ProfileCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.current().await.map_err(|cause| object_store::Error::Unauthenticated {
            path: format!("{PROFILE}={}", self.name()),
            source: cause.into(),
        })
    }
}
