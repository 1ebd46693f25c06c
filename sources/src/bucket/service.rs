//! The three storage services, their environment variables, and connections to them.

use std::{io, sync::Arc, time::Duration};

use object_store::{
    BackoffConfig, ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AwsCredentialProvider},
    azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder,
    list::PaginatedListStore,
};
use serde::{Deserialize, Serialize};

use super::http_layer::HttpLayer;
use crate::{Environment, error::other_error};

/// An object store that can list one page at a time.
pub(super) trait PagedStore: ObjectStore + PaginatedListStore {}
impl<T: ObjectStore + PaginatedListStore> PagedStore for T {}

/// A storage service. Saved specs hold the variant's position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Service {
    S3,
    Google,
    Azure,
}

/// The names of one service's variables. Each list is separated by spaces, and omits `prefix`.
struct VariableNames {
    prefix: &'static str,
    /// The variables that name a server other than the provider's, in order of precedence.
    endpoints: &'static str,
    /// The other variables that are saved with a workspace. None may hold a secret.
    settings: &'static str,
    /// The variables whose presence shows that the user has credentials.
    keys: &'static str,
}

impl Service {
    pub const ALL: [Self; 3] = [Self::S3, Self::Google, Self::Azure];

    pub fn scheme(self) -> &'static str {
        ["s3", "gs", "az"][self as usize]
    }

    fn variable_names(self) -> VariableNames {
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
        VariableNames { prefix, endpoints, settings, keys }
    }

    /// Returns the full name and the value of each variable in `list` that is set.
    fn set_variables<'a>(
        self,
        list: &'static str,
        environment: &'a Environment,
    ) -> impl Iterator<Item = (String, &'a str)> {
        let names =
            list.split(' ').map(move |name| format!("{}{name}", self.variable_names().prefix));
        names.filter_map(|name| environment.get(&name).map(|value| (name, value)))
    }

    /// Returns the URL of the custom server, if a variable names one.
    pub fn endpoint(self, environment: &Environment) -> Option<&str> {
        let (_, url) = self.set_variables(self.variable_names().endpoints, environment).next()?;
        Some(url.trim_end_matches('/'))
    }

    /// Returns the variables that say where a bucket is. These are saved.
    pub fn settings(self, environment: &Environment) -> Environment {
        let VariableNames { endpoints, settings, .. } = self.variable_names();
        self.set_variables(endpoints, environment)
            .take(1)
            .chain(self.set_variables(settings, environment))
            .collect()
    }

    pub fn has_keys(self, environment: &Environment) -> bool {
        self.set_variables(self.variable_names().keys, environment).next().is_some()
    }

    /// Returns the name of the most common credential variable, for advice in errors.
    pub fn main_key_variable(self) -> String {
        let VariableNames { prefix, keys, .. } = self.variable_names();
        format!("{prefix}{}", keys.split(' ').next().unwrap_or_default())
    }

    /// Returns the scheme, the endpoint and the Azure account as one text. Offered credentials are
    /// shared only between buckets of one realm.
    pub fn realm(self, environment: &Environment) -> String {
        let account =
            if self == Self::Azure { environment.get("AZURE_STORAGE_ACCOUNT_NAME") } else { None };
        format!(
            "{} {} {}",
            self.scheme(),
            self.endpoint(environment).unwrap_or_default(),
            account.unwrap_or_default()
        )
    }

    /// Returns the variables for a connection: the saved `settings`, and the service's other
    /// variables from `caller`.
    pub fn combine(self, settings: &Environment, caller: &Environment) -> Environment {
        let VariableNames { prefix, endpoints, settings: others, .. } = self.variable_names();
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

/// The clients that reach a bucket with one set of variables.
pub(super) struct Connection {
    pub variables: Environment,
    pub store: Arc<dyn PagedStore>,
    /// The same store with a longer read timeout, since a server is silent while it receives.
    pub uploader: Arc<dyn PagedStore>,
    /// The S3 store, for signing requests that object_store cannot make. It is `None` for other
    /// services and for unsigned access.
    pub s3: Option<AmazonS3>,
    pub options: ClientOptions,
}

impl Connection {
    /// Builds the clients. It reads key files and the system's certificates, and so may block.
    pub fn new(
        service: Service,
        bucket: &str,
        variables: Environment,
        profile: Option<AwsCredentialProvider>,
        http_layer: &HttpLayer,
    ) -> io::Result<Self> {
        #[allow(deprecated, reason = "the provider with post-quantum keys needs cmake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let endpoint = service.endpoint(&variables);
        let timeout = variables.network_timeout();
        let is_anonymous = endpoint.is_some() && !service.has_keys(&variables);
        let is_http = endpoint.is_some_and(|url| url.starts_with("http://"));
        let options = |read_timeout| {
            let options =
                ClientOptions::new().with_allow_http(is_http).with_no_system_certificates(is_http);
            options
                .with_timeout_disabled()
                .with_connect_timeout(timeout)
                .with_read_timeout(read_timeout)
        };
        let backoff = BackoffConfig {
            init_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(2),
            base: 3.0,
        };
        let retry = RetryConfig { backoff, max_retries: 3, retry_timeout: timeout };
        macro_rules! build {
            ($builder:expr, $read_timeout:expr) => {{
                let mut builder = $builder
                    .with_client_options(options($read_timeout))
                    .with_retry(retry.clone())
                    .with_http_connector(http_layer.clone())
                    .with_skip_signature(is_anonymous);
                for (name, value) in variables.iter() {
                    if let Ok(key) = name.to_ascii_lowercase().parse() {
                        builder = builder.with_config(key, value);
                    }
                }
                builder.build().map_err(other_error)?
            }};
        }
        let mut s3 = None;
        let mut store = |read_timeout| -> io::Result<Arc<dyn PagedStore>> {
            Ok(match service {
                Service::S3 => {
                    let mut builder = AmazonS3Builder::new().with_bucket_name(bucket);
                    if let Some(provider) = &profile {
                        builder = builder.with_credentials(provider.clone());
                    }
                    Arc::new(s3.insert(build!(builder, read_timeout)).clone())
                }
                Service::Google => Arc::new(build!(
                    GoogleCloudStorageBuilder::new().with_bucket_name(bucket),
                    read_timeout
                )),
                Service::Azure => Arc::new(build!(
                    MicrosoftAzureBuilder::new().with_container_name(bucket),
                    read_timeout
                )),
            })
        };
        let uploader = store(timeout * 10)?;
        let store = store(timeout)?;
        let options = options(timeout);
        if is_anonymous || variables.get("AWS_SKIP_SIGNATURE") == Some("true") {
            s3 = None;
        }
        Ok(Self { variables, store, uploader, s3, options })
    }
}
