//! Converts the saved fields of a source to and from a [`SourceSpec`], with postcard.

use std::io;

use sandfs_core::SourceSpec;
use serde::{Serialize, de::DeserializeOwned};

/// Returns a spec of this kind that holds `saved`.
pub(crate) fn encode(kind: &str, saved: &impl Serialize) -> Option<SourceSpec> {
    Some(SourceSpec { kind: kind.into(), data: postcard::to_stdvec(saved).ok()?.into() })
}

/// Returns the value that [`encode`] put into a spec. It does not check the spec's kind.
pub(crate) fn decode<T: DeserializeOwned>(spec: &SourceSpec) -> io::Result<T> {
    postcard::from_bytes(&spec.data).map_err(|cause| {
        let message = format!("the saved {} source cannot be read: {cause}", spec.kind);
        io::Error::new(io::ErrorKind::InvalidData, message)
    })
}
