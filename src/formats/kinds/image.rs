//! Pictures, of which only the dimensions are read.

use crate::{
    Problem,
    document::Document,
    format::{Description, Format, Outcome, Sample, fingerprint},
};

pub(crate) struct Picture;

/// Returns a picture's dimensions, such as `640 x 480 pixels`.
pub(super) fn dimensions(bytes: &[u8]) -> Outcome<String> {
    let size = imagesize::blob_size(bytes).map_err(Problem::damaged)?;
    Ok(format!("{} x {} pixels", size.width, size.height))
}

impl Format for Picture {
    fn describe(&self) -> Description {
        Description { name: "image", leaves_out: "the pixels", merges_by: None, is_generic: true }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        // The signature of an icon is too short to tell by itself.
        imagesize::image_type(sample.head)
            .is_ok_and(|kind| kind != imagesize::ImageType::Ico || sample.is_named(&["ico"]))
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        let mut document = Document::default();
        document.add_lines("", vec![dimensions(bytes)?, fingerprint(bytes)]);
        Ok(document)
    }
}
