//! The review page: a server on the loopback address, and the page itself in the folder `page`.
//!
//! The server runs in the command's process, and turns each call of the page into
//! [requests](crate::api) to the daemon. A `GET` returns only the page's own files. Every call is a
//! `POST` of JSON to `/api/NAME`, with the token.

mod calls;
mod comments;
mod conflicts;
mod highlight;
mod landing;
mod review;
mod server;
mod timeline;
mod views;

pub(crate) use self::{
    review::{Choose, Review, is_internal},
    server::ReviewServer,
};
