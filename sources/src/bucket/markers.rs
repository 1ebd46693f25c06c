//! Directory markers: the empty objects named `d/` that stand for empty directories.
//!
//! object_store's paths cannot end in a slash, so these requests are built and signed here.

use std::{io, time::Duration};

use http::{Method, Request};
use object_store::{
    Error,
    aws::AwsAuthorizer,
    client::{HttpConnector, HttpRequestBody},
    path::Path,
    signer::Signer,
};

use super::client::Client;

fn s3_error(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "S3", source: cause.into() }
}

impl Client {
    /// Puts or deletes the marker of a directory. It does nothing unless the connection is a signed
    /// one to S3.
    pub(super) async fn send_marker(&self, method: Method, dir: &Path) -> io::Result<()> {
        let method = &method;
        self.send(|connection| async move {
            let Some(s3) = &connection.s3 else { return Ok(()) };
            if dir.as_ref().is_empty() {
                return Ok(());
            }
            let mut url = s3.signed_url(method.clone(), dir, Duration::from_secs(1)).await?;
            url.set_query(None);
            let request = Request::builder()
                .method(method)
                .uri(format!("{url}/"))
                .header("content-length", 0);
            let mut request = request.body(HttpRequestBody::empty()).map_err(s3_error)?;
            let region = super::region::named_in(&connection.variables);
            let credential = s3.credentials().get_credential().await?;
            AwsAuthorizer::new(&credential, "s3", region.unwrap_or("us-east-1"))
                .try_authorize(&mut request, None)?;
            let status = self
                .http_layer
                .connect(&connection.options)?
                .execute(request)
                .await
                .map_err(s3_error)?
                .status();
            if status.is_success() { Ok(()) } else { Err(s3_error(format!("{status} for {dir}/"))) }
        })
        .await
    }
}
