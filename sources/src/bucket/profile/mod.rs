//! The profile that `AWS_PROFILE` names in the files of the AWS command line.

mod credentials;
mod file;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use object_store::aws::AwsCredentialProvider;
use sandfs_core::quote;

use self::{credentials::ProfileCredentials, file::Settings};
use super::service::Service;
use crate::{Environment, Opener};

pub(super) const PROFILE: &str = "AWS_PROFILE";
const CONFIG_FILE: &str = "AWS_CONFIG_FILE";
const CREDENTIALS_FILE: &str = "AWS_SHARED_CREDENTIALS_FILE";

/// A profile with one of these settings gets its keys only through the `aws` program.
const AWS_PROGRAM_SETTINGS: [&str; 5] =
    ["role_arn", "sso_session", "sso_start_url", "login_session", "credential_process"];

/// One profile's settings from both files.
struct Profile(Settings);

/// Returns the path that `variable` holds, or else that of `name` in `~/.aws`. It uses the caller's
/// working directory and home, which need not be this process's.
fn locate(caller: &Environment, variable: &str, name: &str) -> PathBuf {
    let home = caller.get(if cfg!(windows) { "USERPROFILE" } else { "HOME" });
    let home = home.map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_default();
    match caller.get(variable).map(Path::new) {
        Some(path) => match path.strip_prefix("~") {
            Ok(rest) => home.join(rest),
            Err(_) => Path::new(caller.get("PWD").unwrap_or_default()).join(path),
        },
        None => home.join(".aws").join(name),
    }
}

impl Profile {
    /// Reads the profile that the caller's `AWS_PROFILE` names. Blocks.
    fn read(caller: &Environment, opener: &Opener) -> io::Result<Self> {
        let name = caller.get(PROFILE).unwrap_or_default();
        let config_path = locate(caller, CONFIG_FILE, "config");
        let credentials_path = locate(caller, CREDENTIALS_FILE, "credentials");
        let mut config = file::read(&config_path, opener.classifier())?;
        let mut from_config = config.remove(&format!("profile {name}"));
        if name == "default" {
            from_config = from_config.or_else(|| config.remove(name));
        }
        let from_credentials = file::read(&credentials_path, opener.classifier())?.remove(name);
        if from_config.is_none() && from_credentials.is_none() {
            return Err(io::Error::other(format!(
                "the profile {} is in neither {} nor {}; correct {PROFILE}, or unset it",
                quote(name.as_bytes()),
                config_path.display(),
                credentials_path.display()
            )));
        }
        let mut settings: Settings =
            from_config.into_iter().chain(from_credentials).flatten().collect();
        let services = settings.get("services").map(|name| format!("services {name}"));
        let endpoint = services.and_then(|name| config.remove(&name)?.remove("s3.endpoint_url"));
        settings.extend(endpoint.map(|url| ("endpoint_url".into(), url)));
        Ok(Self(settings))
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn needs_aws_program(&self) -> bool {
        AWS_PROGRAM_SETTINGS.iter().any(|key| self.get(key).is_some())
    }
}

/// Adds the region and the endpoint of the caller's profile, where no variable gives them.
///
/// The result has `AWS_PROFILE` only if the keys must come from the profile. As in the AWS command
/// line, keys in variables win. Blocks.
pub(super) fn expand(caller: &Environment, opener: &Opener) -> io::Result<Environment> {
    if caller.get(PROFILE).is_none() {
        return Ok(caller.clone());
    }
    let mut expanded = caller.with(PROFILE, "");
    let has_own_keys = Service::S3.has_keys(&expanded);
    let profile = match Profile::read(caller, opener) {
        Err(_) if has_own_keys => return Ok(expanded),
        profile => profile?,
    };
    if !has_own_keys && (profile.needs_aws_program() || profile.get("aws_access_key_id").is_some())
    {
        // With the paths, profiles of one name in different files get different connections.
        expanded = caller
            .with(CONFIG_FILE, &locate(caller, CONFIG_FILE, "config").to_string_lossy())
            .with(
                CREDENTIALS_FILE,
                &locate(caller, CREDENTIALS_FILE, "credentials").to_string_lossy(),
            );
    }
    if let Some(region) = profile.get("region")
        && super::region::named_in(caller).is_none()
    {
        expanded = expanded.with(super::region::REGION, region);
    }
    if let Some(url) = profile.get("endpoint_url")
        && Service::S3.endpoint(caller).is_none()
    {
        expanded = expanded.with("AWS_ENDPOINT_URL", url);
    }
    Ok(expanded)
}

/// Returns the provider of keys for an [expanded](expand) environment, if they come from its
/// profile.
pub(super) fn provider(caller: &Environment, opener: &Opener) -> Option<AwsCredentialProvider> {
    caller.get(PROFILE)?;
    Some(Arc::new(ProfileCredentials::new(caller.clone(), opener.clone())))
}

#[test]
fn the_endpoint_comes_from_a_variable_or_else_from_the_profile() {
    let home = tempfile::tempdir().unwrap();
    let config = home.path().join("config");
    let caller = Environment::from_iter([
        (PROFILE, "dev"),
        (CONFIG_FILE, config.to_str().unwrap()),
        (CREDENTIALS_FILE, home.path().join("absent").to_str().unwrap()),
    ]);
    let endpoint = |caller: &Environment, settings: &str| {
        std::fs::write(&config, format!("[profile dev]\nendpoint_url = own\n{settings}")).unwrap();
        Service::S3.endpoint(&expand(caller, &Opener::default()).unwrap()).unwrap().to_owned()
    };
    assert_eq!(endpoint(&caller, ""), "own");
    let services =
        "services = all\n[services all]\ns3 =\n  endpoint_url = s3\nsts =\n  endpoint_url = x";
    assert_eq!(endpoint(&caller, services), "s3");
    assert_eq!(endpoint(&caller.with("AWS_ENDPOINT", "variable"), services), "variable");
}
