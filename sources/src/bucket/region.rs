//! Finds the region of an S3 bucket. A server refuses a request that is sent to the wrong region,
//! and names the right one in a header.

use http::StatusCode;
use object_store::client::HttpResponse;
use parking_lot::Mutex;

use crate::Environment;

pub(super) const REGION: &str = "AWS_REGION";

/// Returns the region that the variables set.
pub(super) fn named_in(variables: &Environment) -> Option<&str> {
    variables.get(REGION).or(variables.get("AWS_DEFAULT_REGION"))
}

/// The region that a bucket's server named last. It is not saved, so the first request after a
/// restart finds it again.
#[derive(Debug, Default)]
pub(super) struct DiscoveredRegion(Mutex<Option<String>>);

impl DiscoveredRegion {
    /// Remembers the region that a redirect or a refusal names.
    pub fn learn_from(&self, response: &HttpResponse) {
        if !matches!(response.status(), StatusCode::MOVED_PERMANENTLY | StatusCode::BAD_REQUEST) {
            return;
        }
        // The name is validated because it becomes part of a host name that gets signed requests.
        let is_plain = |name: &&str| {
            !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        let header = response.headers().get("x-amz-bucket-region");
        if let Some(name) = header.and_then(|it| it.to_str().ok()).filter(is_plain) {
            *self.0.lock() = Some(name.into());
        }
    }

    /// Returns the variables with the discovered region, if there is one, in place of their own.
    pub fn correct(&self, variables: &Environment) -> Environment {
        match self.0.lock().as_deref() {
            Some(name) if Some(name) != named_in(variables) => variables.with(REGION, name),
            _ => variables.clone(),
        }
    }
}
