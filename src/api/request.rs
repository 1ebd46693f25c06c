//! The traits that connect a request with its reply and with whoever carries it out.

use std::pin::Pin;

use sandfs_core::{Error, ErrorKind, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::{AnyReply, AnyRequest};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// An operation that a host carries out.
pub trait Request: Send + 'static {
    /// The result of the operation.
    type Reply: Serialize + DeserializeOwned + Send + 'static;

    /// Sends the request to `handler`, and waits for the reply.
    fn run(self, handler: &mut dyn Handler) -> impl Future<Output = Result<Self::Reply>> + Send
    where
        Self: Sized,
    {
        let reply = handler.handle_any(self.into_any());
        async { reply_to::<Self>(reply.await?) }
    }

    #[doc(hidden)]
    fn into_any(self) -> AnyRequest;

    /// Returns `None` for the reply to another kind of request.
    #[doc(hidden)]
    fn from_any(reply: AnyReply) -> Option<Self::Reply>;
}

/// Takes requests one at a time. It is a [`Session`](crate::host::Session) in this process, or a
/// [`Connection`](crate::client::Connection) to a daemon.
pub trait Handler: Send {
    /// The future is boxed, so that a crate which sends requests does not compile the host again.
    #[doc(hidden)]
    fn handle_any(&mut self, request: AnyRequest) -> BoxFuture<'_, Result<AnyReply>>;
}

impl<H: Handler + ?Sized> Handler for Box<H> {
    fn handle_any(&mut self, request: AnyRequest) -> BoxFuture<'_, Result<AnyReply>> {
        (**self).handle_any(request)
    }
}

/// The host's side of one kind of request. The host does not compile unless it implements this
/// trait for every request in the table.
pub(crate) trait Handles<R: Request> {
    fn handle(&mut self, request: R) -> impl Future<Output = Result<R::Reply>> + Send;
}

/// Unwraps the reply to a request of type `R`.
pub(crate) fn reply_to<R: Request>(reply: AnyReply) -> Result<R::Reply> {
    R::from_any(reply).ok_or_else(wrong_reply)
}

fn wrong_reply() -> Error {
    Error::new(ErrorKind::Io, "the daemon replied to another request; connect again")
}

/// Declares each request as a struct with its reply, and the two enums that carry any of them.
macro_rules! requests {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($field:ident: $type:ty),* $(,)? } -> $reply:ty;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Serialize, Deserialize)]
            #[allow(missing_docs, reason = "the request's own text describes its fields")]
            pub struct $name { $(pub $field: $type),* }

            impl Request for $name {
                type Reply = $reply;

                fn into_any(self) -> AnyRequest {
                    AnyRequest::$name(self)
                }

                fn from_any(reply: AnyReply) -> Option<$reply> {
                    if let AnyReply::$name(reply) = reply { Some(reply) } else { None }
                }
            }
        )*

        #[doc(hidden)]
        #[derive(Serialize, Deserialize)]
        pub enum AnyRequest { $($name($name)),* }

        #[doc(hidden)]
        #[derive(Serialize, Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "a reply is unwrapped at once")]
        pub enum AnyReply { $($name($reply)),* }

        impl AnyRequest {
            /// Passes the request to the host's handler for its type.
            pub(crate) fn dispatch<H>(self, host: &mut H) -> BoxFuture<'_, Result<AnyReply>>
            where
                H: Send $(+ Handles<$name>)*,
            {
                match self {
                    $(Self::$name(request) => {
                        Box::pin(async { host.handle(request).await.map(AnyReply::$name) })
                    })*
                }
            }
        }
    };
}
pub(super) use requests;
