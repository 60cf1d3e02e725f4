//! Reads an input of the bundler in whichever form it has.

use std::path::Path;

use offlink_files::keep;
use offlink_formats::bundle::{self, BundleEntry, sections, text};
use offlink_formats::{Chunks, Content};
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_link::files::in_file;

use super::objcopy;
use super::request::{Form, Request};

/// A file that is read as a bundle. Any other file is one without entries.
pub struct Bundle {
    /// The whole of it, decompressed.
    pub bytes: &'static [u8],
    pub entries: Vec<BundleEntry<'static>>,
    is_object: bool,
}

impl Bundle {
    pub fn read(stored: &'static [u8], name: &Path, request: &Request) -> Result<Self> {
        let bytes = request.compression.undo(stored).map_err(|error| {
            Diagnostic::new(format!("Failed to decompress input: '{}': {error}", name.display()))
        })?;
        let is_object =
            matches!(request.form, Form::Object | Form::Archive) && sections::is_object(bytes);
        let entries = if let Form::Text(comment) = request.form {
            text::read(bytes, comment)
        } else if is_object {
            sections::read(bytes)
        } else if Content::of(bytes) == Content::Bundle {
            bundle::read_all(bytes, &keep)
        } else {
            Ok(Vec::new())
        };
        Ok(Self { bytes, entries: entries.map_err(in_file(name))?, is_object })
    }

    pub fn contents(
        &self,
        entry: &BundleEntry<'static>,
        name: &Path,
        request: &Request,
    ) -> Result<Chunks<'static>> {
        if !self.is_object || entry.bytes != sections::HOST_PLACEHOLDER {
            Ok(entry.bytes.into())
        } else if request.only_print || !sections::is_editable(self.bytes) {
            objcopy::remove(self.bytes, request)
        } else {
            sections::remove(self.bytes).map_err(in_file(name))
        }
    }
}
