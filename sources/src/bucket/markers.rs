//! The empty objects `d/` that stand for empty directories. object_store has no path for them.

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

fn failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "S3", source: cause.into() }
}

impl Client {
    /// Puts or deletes the marker of a directory. Does nothing but on S3.
    pub(super) async fn mark(&self, method: Method, dir: &Path) -> io::Result<()> {
        let method = &method;
        self.ask(|it| async move {
            let Some(s3) = it.s3.as_ref().filter(|_| !dir.as_ref().is_empty()) else {
                return Ok(());
            };
            let mut url = s3.signed_url(method.clone(), dir, Duration::from_secs(1)).await?;
            url.set_query(None);
            let request = Request::builder()
                .method(method)
                .uri(format!("{url}/"))
                .header("content-length", 0);
            let mut request = request.body(HttpRequestBody::empty()).map_err(failed)?;
            let region = super::region::named_in(&it.variables);
            let credential = s3.credentials().get_credential().await?;
            AwsAuthorizer::new(&credential, "s3", region.unwrap_or("us-east-1"))
                .try_authorize(&mut request, None)?;
            let status =
                self.sieve.connect(&it.options)?.execute(request).await.map_err(failed)?.status();
            if status.is_success() { Ok(()) } else { Err(failed(format!("{status} for {dir}/"))) }
        })
        .await
    }
}
