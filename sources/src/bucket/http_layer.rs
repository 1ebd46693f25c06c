//! An HTTP layer between object_store and the network, which makes up for three of its gaps.
//!
//! object_store fails a whole listing for one key that is not a valid path, so this layer removes
//! such keys first. object_store cannot complete a multipart upload on a condition, so this layer
//! adds the header. It also reads the header that names a bucket's region, which object_store
//! drops.

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderName, HeaderValue, Method, header::CONTENT_LENGTH};
use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
        ReqwestConnector,
    },
};
use sandfs_core::Name;

use super::region::DiscoveredRegion;
use crate::warnings::Warnings;

/// The XML elements of a listing that stand for one entry, each with the child that holds its key.
const ENTRIES: [(&str, &str); 4] =
    [("Contents", "Key"), ("CommonPrefixes", "Prefix"), ("Blob", "Name"), ("BlobPrefix", "Name")];

tokio::task_local! {
    /// The precondition header to add to the request that completes a multipart upload.
    pub(super) static CONDITION: Option<(HeaderName, HeaderValue)>;
}

/// Returns whether a key, or a prefix with its last slash, can be a workspace path.
pub(super) fn is_valid_key(key: &str) -> bool {
    let parts = key.strip_suffix('/').unwrap_or(key).split('/');
    parts.map(Name::new).all(|name| name.is_ok()) && !key.contains(|c: char| c.is_ascii_control())
}

/// Returns the text before, inside and after the first element `tag`. A plain search is enough,
/// because text in XML holds no `<`.
fn element<'a>(xml: &'a str, tag: &str) -> Option<(&'a str, &'a str, &'a str)> {
    let (before, rest) = xml.split_once(&format!("<{tag}>"))?;
    let (inside, after) = rest.split_once(&format!("</{tag}>"))?;
    Some((before, inside, after))
}

/// Removes each entry whose key cannot be a path from a listing, with a warning.
fn filter_listing(mut xml: String, warnings: &Warnings) -> String {
    for (tag, key_tag) in ENTRIES {
        let mut kept = String::new();
        let mut rest = &xml[..];
        while let Some((before, entry, after)) = element(rest, tag) {
            let raw = element(entry, key_tag).map_or("", |found| found.1);
            match quick_xml::escape::unescape(raw) {
                Ok(key) if is_valid_key(&key) => kept += &rest[..rest.len() - after.len()],
                key => {
                    warnings.left_out(
                        key.as_deref().unwrap_or(raw).as_bytes(),
                        "no path can stand for that key",
                    );
                    kept += before;
                }
            }
            rest = after;
        }
        xml = kept + rest;
    }
    xml
}

/// The connector that adds this layer to each HTTP client of a bucket, and what the layer finds
/// out.
#[derive(Clone, Debug, Default)]
pub(super) struct HttpLayer {
    pub warnings: Arc<Warnings>,
    pub region: Arc<DiscoveredRegion>,
}

/// An HTTP client with the layer around it.
#[derive(Debug)]
struct LayeredClient(HttpClient, HttpLayer);

impl HttpConnector for HttpLayer {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(LayeredClient(
            ReqwestConnector::default().connect(options)?,
            self.clone(),
        )))
    }
}

#[async_trait]
impl HttpService for LayeredClient {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let query = request.uri().query().unwrap_or_default();
        let is_listing = query.split('&').any(|pair| matches!(pair, "list-type=2" | "comp=list"));
        if request.method() == Method::POST && query.starts_with("uploadId=") {
            request.headers_mut().extend(CONDITION.try_with(Clone::clone).ok().flatten());
        }
        let response = self.0.execute(request).await?;
        self.1.region.learn_from(&response);
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (mut head, body) = response.into_parts();
        let xml = String::from_utf8_lossy(&body.bytes().await?).into_owned();
        head.headers.remove(CONTENT_LENGTH);
        Ok(HttpResponse::from_parts(head, filter_listing(xml, &self.1.warnings).into()))
    }
}

#[test]
fn keys_that_are_no_paths_leave_a_listing() {
    let blob = |tag, name| format!("<{tag}><Name>{name}</Name></{tag}>");
    let good = blob("Blob", "a&amp;b") + &blob("BlobPrefix", "d/");
    let bad = blob("BlobPrefix", "p//") + &blob("Blob", "../x") + &blob("Blob", "a&#x1;");
    let warnings = Warnings::default();
    assert_eq!(
        filter_listing(format!("<Blobs>{bad}{good}</Blobs>"), &warnings),
        format!("<Blobs>{good}</Blobs>")
    );
    assert_eq!(warnings.take().len(), 3);
}
