//! Serves the page and its calls over HTTP, to its own tab and to nobody else.

use std::{
    convert::Infallible,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind, Remedy, Result};
use sandfs_mcp::{AccessCheck, Token};
use serde_json::{Value, json};

use super::{Review, calls};
use crate::{
    client::uncancellable,
    platform::{cannot, into_async, listen},
};

const MAX_BODY: usize = 32 << 20;
/// The longest body that is read from a caller without the token.
const MAX_CODE: usize = 256;

/// The page may load only its own scripts and styles, and pictures only from its own data. It
/// cannot turn a string into markup at all.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

macro_rules! page_files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &page_files![
    "index.html",
    "style.css",
    "api.js",
    "browser.js",
    "comments.js",
    "conflicts.js",
    "dom.js",
    "file.js",
    "images.js",
    "lines.js",
    "list.js",
    "main.js",
    "overview.js",
    "picks.js",
    "preview.js",
    "state.js",
    "tables.js",
    "timeline.js",
    "words.js",
];

type Reply = Response<Full<Bytes>>;

fn reply(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    for (name, value) in HEADERS.into_iter().chain([("content-type", media_type)]) {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    reply
}

fn json_reply(status: StatusCode, value: &Value) -> Reply {
    reply(status, "application/json", value.to_string())
}

fn refusal(status: StatusCode, message: &str) -> Reply {
    json_reply(status, &json!({ "message": message }))
}

fn failure(error: Error) -> Reply {
    let can_force = error.remedy() == Some(Remedy::ReplaceOpenFile);
    let error = error.word_remedy(|remedy| match remedy {
        Remedy::ReplaceOpenFile => "otherwise that program's later writes may be lost".into(),
        Remedy::ApplyToBranch => "use \"sandfs apply --branch\"".into(),
        Remedy::ApplyToFolder => "use \"sandfs apply --to\"".into(),
        other => other.to_string(),
    });
    let status = match error.kind() {
        ErrorKind::NotFound | ErrorKind::Stale => StatusCode::NOT_FOUND,
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        _ => StatusCode::CONFLICT,
    };
    json_reply(status, &json!({ "message": error.to_string(), "can_force": can_force }))
}

fn page_file(path: &str) -> Reply {
    let wanted = if path == "/" { "index.html" } else { path.trim_start_matches('/') };
    let Some((name, text)) = FILES.iter().find(|(name, _)| *name == wanted) else {
        return refusal(StatusCode::NOT_FOUND, "there is no such page");
    };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "text/javascript; charset=utf-8",
    };
    reply(StatusCode::OK, media_type, *text)
}

/// What the server's connections share.
struct Site {
    review: Arc<Review>,
    token: Token,
    access: AccessCheck,
    /// The code that can be exchanged for the token once.
    code: Mutex<Option<Token>>,
}

/// Returns whether a request comes from this very page, or from no page. Another server on the
/// loopback address, such as an agent's, is as foreign as any.
fn is_same_origin(request: &Request<Incoming>) -> bool {
    let value = |name| request.headers().get(name).map(HeaderValue::as_bytes);
    value(header::ORIGIN)
        .is_none_or(|origin| origin.strip_prefix(b"http://") == value(header::HOST))
}

async fn read_body(request: Request<Incoming>, limit: usize) -> Option<Bytes> {
    Some(Limited::new(request.into_body(), limit).collect().await.ok()?.to_bytes())
}

impl Site {
    async fn exchange_code(&self, request: Request<Incoming>) -> Reply {
        let given = read_body(request, MAX_CODE).await.unwrap_or_default();
        match self.code.lock().take_if(|code| code.matches(&String::from_utf8_lossy(&given))) {
            Some(_) => json_reply(StatusCode::OK, &json!({ "token": self.token.as_str() })),
            None => refusal(StatusCode::UNAUTHORIZED, "this link was used already"),
        }
    }

    async fn answer(&self, request: Request<Incoming>, local: IpAddr) -> Reply {
        if !self.access.accepts_host(&request, local) {
            return refusal(StatusCode::FORBIDDEN, "this server does not accept that Host header");
        }
        if !is_same_origin(&request) {
            return refusal(StatusCode::FORBIDDEN, "pages of that Origin may not call");
        }
        let path = request.uri().path().to_owned();
        let name = match (request.method(), path.strip_prefix("/api/")) {
            (&Method::GET, None) => return page_file(&path),
            (&Method::POST, Some("session")) => return self.exchange_code(request).await,
            (&Method::POST, Some(name)) => name.to_owned(),
            _ => return refusal(StatusCode::METHOD_NOT_ALLOWED, "pages take GET, and calls POST"),
        };
        if !self.access.has_token(&request) {
            return refusal(
                StatusCode::UNAUTHORIZED,
                "open the link that \"sandfs review\" printed",
            );
        }
        let Some(body) = read_body(request, MAX_BODY).await else {
            return refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the call is over 32 MiB, or was cut off",
            );
        };
        // A tab that is closed must not stop an apply between its steps.
        let review = self.review.clone();
        match uncancellable(async move { calls::call(&review, &name, &body).await }).await {
            Ok(value) => json_reply(StatusCode::OK, &value),
            Err(error) => failure(error),
        }
    }
}

/// The socket of a review page, with its secrets.
pub(crate) struct ReviewServer {
    listener: TcpListener,
    address: SocketAddr,
    token: Token,
    code: Token,
}

impl ReviewServer {
    /// Listens on the loopback address. Port 0 picks a free one.
    pub fn bind(port: u16) -> Result<Self> {
        let bound = listen((Ipv4Addr::LOCALHOST, port).into());
        let (address, listener) =
            bound.and_then(|it| Ok((it.local_addr()?, it))).map_err(|cause| {
                let message = format!("cannot listen on port {port}: {cause}; give --port another");
                Error::new(ErrorKind::Busy, message)
            })?;
        Ok(Self { listener, address, token: Token::new(None)?, code: Token::new(None)? })
    }

    pub fn token(&self) -> &str {
        self.token.as_str()
    }

    /// Returns the page's address. The token is in its fragment, which a browser never sends.
    pub fn url(&self) -> String {
        format!("http://{}/#token={}", self.address, self.token())
    }

    /// Returns an address that works once. Other users can read a browser's command line, so the
    /// token itself must not be in it.
    pub fn single_use_url(&self) -> String {
        format!("http://{}/#code={}", self.address, self.code.as_str())
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, review: Arc<Review>) -> Result<()> {
        let listener = into_async(self.listener).map_err(cannot("listen"))?;
        let access = AccessCheck::new(self.token.clone(), Vec::new());
        let site =
            Arc::new(Site { review, token: self.token, access, code: Some(self.code).into() });
        let local = self.address.ip();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let site = site.clone();
            let handler = service_fn(move |request| {
                let site = site.clone();
                async move { Ok::<_, Infallible>(site.answer(request, local).await) }
            });
            let mut builder = http1::Builder::new();
            tokio::spawn(
                builder.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), handler),
            );
        }
    }
}
