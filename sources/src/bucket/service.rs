//! The three services, and which of their variables say where a bucket is and who asks.

use std::{io, sync::Arc, time::Duration};

use object_store::{
    BackoffConfig, ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AwsCredentialProvider},
    azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder,
    list::PaginatedListStore,
};
use serde::{Deserialize, Serialize};

use super::sieve::Sieve;
use crate::{Environment, contract::trouble};

pub(super) trait Store: ObjectStore + PaginatedListStore {}
impl<T: ObjectStore + PaginatedListStore> Store for T {}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Service {
    S3,
    Google,
    Azure,
}

/// Variables, each without its service's prefix, between spaces.
struct Vocabulary {
    prefix: &'static str,
    /// Those that name a server other than the provider's, the strongest first.
    endpoints: &'static str,
    /// The others that are saved with a workspace. None may hold a secret.
    settings: &'static str,
    /// Those that say who asks.
    keys: &'static str,
}

impl Service {
    pub const ALL: [Self; 3] = [Self::S3, Self::Google, Self::Azure];

    pub fn scheme(self) -> &'static str {
        ["s3", "gs", "az"][self as usize]
    }

    fn vocabulary(self) -> Vocabulary {
        let (prefix, endpoints, settings, keys) = match self {
            Self::S3 => (
                "AWS_",
                "ENDPOINT_URL_S3 ENDPOINT_URL ENDPOINT",
                "REGION DEFAULT_REGION VIRTUAL_HOSTED_STYLE_REQUEST SKIP_SIGNATURE REQUEST_PAYER \
                 S3_EXPRESS SERVER_SIDE_ENCRYPTION SSE_KMS_KEY_ID",
                "ACCESS_KEY_ID WEB_IDENTITY_TOKEN_FILE CONTAINER_CREDENTIALS_RELATIVE_URI \
                 CONTAINER_CREDENTIALS_FULL_URI PROFILE",
            ),
            Self::Google => (
                "GOOGLE_",
                "BASE_URL",
                "SKIP_SIGNATURE",
                "APPLICATION_CREDENTIALS SERVICE_ACCOUNT SERVICE_ACCOUNT_PATH SERVICE_ACCOUNT_KEY \
                 BEARER_TOKEN",
            ),
            Self::Azure => (
                "AZURE_",
                "STORAGE_ENDPOINT ENDPOINT",
                "STORAGE_ACCOUNT_NAME STORAGE_USE_EMULATOR SKIP_SIGNATURE",
                "STORAGE_ACCOUNT_KEY STORAGE_ACCESS_KEY STORAGE_SAS_KEY STORAGE_SAS_TOKEN \
                 STORAGE_TOKEN CLIENT_SECRET FEDERATED_TOKEN_FILE USE_AZURE_CLI",
            ),
        };
        Vocabulary { prefix, endpoints, settings, keys }
    }

    /// Those of the variables in `list` that are set.
    fn among<'a>(
        self,
        list: &'static str,
        all: &'a Environment,
    ) -> impl Iterator<Item = (String, &'a str)> {
        let names = list.split(' ').map(move |name| format!("{}{name}", self.vocabulary().prefix));
        names.filter_map(|name| all.get(&name).map(|value| (name, value)))
    }

    pub fn endpoint(self, all: &Environment) -> Option<&str> {
        let (_, url) = self.among(self.vocabulary().endpoints, all).next()?;
        Some(url.trim_end_matches('/'))
    }

    /// The variables that say where a bucket is.
    pub fn settings(self, all: &Environment) -> Environment {
        let Vocabulary { endpoints, settings, .. } = self.vocabulary();
        self.among(endpoints, all).take(1).chain(self.among(settings, all)).collect()
    }

    pub fn has_keys(self, all: &Environment) -> bool {
        self.among(self.vocabulary().keys, all).next().is_some()
    }

    pub fn usual_key(self) -> String {
        let Vocabulary { prefix, keys, .. } = self.vocabulary();
        format!("{prefix}{}", keys.split(' ').next().unwrap_or_default())
    }

    /// The same for all buckets that may be shown the same keys.
    pub fn realm(self, all: &Environment) -> String {
        let account = all.get("AZURE_STORAGE_ACCOUNT_NAME").filter(|_| self == Self::Azure);
        format!(
            "{} {} {}",
            self.scheme(),
            self.endpoint(all).unwrap_or_default(),
            account.unwrap_or_default()
        )
    }

    /// The service's variables: where from `settings`, and all else from `caller`.
    pub fn combine(self, settings: &Environment, caller: &Environment) -> Environment {
        let Vocabulary { prefix, endpoints, settings: others, .. } = self.vocabulary();
        let is_own = |name: &str| {
            let is_saved =
                |rest| endpoints.split(' ').chain(others.split(' ')).any(|it| it == rest);
            name.strip_prefix(prefix).is_some_and(|rest| !is_saved(rest))
                || name == "SANDFS_NETWORK_TIMEOUT"
                // A profile's keys may come from a program.
                || (name == "PATH" && caller.get(super::profile::PROFILE).is_some())
        };
        let own = caller.iter().filter(|(name, value)| is_own(name) && !value.is_empty());
        own.chain(settings.iter()).collect()
    }
}

/// A bucket, as one set of variables reaches it.
pub(super) struct Connection {
    pub variables: Environment,
    pub store: Arc<dyn Store>,
    /// With more patience, since a server is silent while it receives.
    pub uploader: Arc<dyn Store>,
    /// For signing what object_store cannot ask.
    pub s3: Option<AmazonS3>,
    pub options: ClientOptions,
}

impl Connection {
    /// Reads key files and the system's certificates, and so may block.
    pub fn new(
        service: Service,
        bucket: &str,
        variables: Environment,
        profile: Option<AwsCredentialProvider>,
        sieve: &Sieve,
    ) -> io::Result<Self> {
        #[allow(deprecated, reason = "the provider with post-quantum keys needs cmake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (endpoint, patience) = (service.endpoint(&variables), variables.patience());
        let is_anonymous = endpoint.is_some() && !service.has_keys(&variables);
        let is_plain = endpoint.is_some_and(|url| url.starts_with("http://"));
        let options = |silence| {
            let options = ClientOptions::new()
                .with_allow_http(is_plain)
                .with_no_system_certificates(is_plain);
            options
                .with_timeout_disabled()
                .with_connect_timeout(patience)
                .with_read_timeout(silence)
        };
        let backoff = BackoffConfig {
            init_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(2),
            base: 3.0,
        };
        let retry = RetryConfig { backoff, max_retries: 3, retry_timeout: patience };
        macro_rules! build {
            ($builder:expr, $silence:expr) => {{
                let mut builder = $builder
                    .with_client_options(options($silence))
                    .with_retry(retry.clone())
                    .with_http_connector(sieve.clone())
                    .with_skip_signature(is_anonymous);
                for (name, value) in variables.iter() {
                    if let Ok(key) = name.to_ascii_lowercase().parse() {
                        builder = builder.with_config(key, value);
                    }
                }
                builder.build().map_err(trouble)?
            }};
        }
        let mut s3 = None;
        let mut store = |silence| -> io::Result<Arc<dyn Store>> {
            Ok(match service {
                Service::S3 => {
                    let mut builder = AmazonS3Builder::new().with_bucket_name(bucket);
                    if let Some(provider) = &profile {
                        builder = builder.with_credentials(provider.clone());
                    }
                    Arc::new(s3.insert(build!(builder, silence)).clone())
                }
                Service::Google => Arc::new(build!(
                    GoogleCloudStorageBuilder::new().with_bucket_name(bucket),
                    silence
                )),
                Service::Azure => Arc::new(build!(
                    MicrosoftAzureBuilder::new().with_container_name(bucket),
                    silence
                )),
            })
        };
        let (uploader, store, options) =
            (store(patience * 10)?, store(patience)?, options(patience));
        let s3 =
            s3.filter(|_| !is_anonymous && variables.get("AWS_SKIP_SIGNATURE") != Some("true"));
        Ok(Self { variables, store, uploader, s3, options })
    }
}
