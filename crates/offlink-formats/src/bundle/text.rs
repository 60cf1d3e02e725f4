//! Bundles of text, in which comments mark the start and the end of each entry.

use bstr::ByteSlice;

use super::BundleEntry;
use crate::{Chunks, Error, Result};

fn marks(comment: &str) -> [String; 2] {
    ["START", "END"].map(|end| format!("\n{comment} __CLANG_OFFLOAD_BUNDLE____{end}__ "))
}

/// A bundle of `entries`, in a language whose comments start with `comment`.
pub fn write<'data>(entries: &[BundleEntry<'data>], comment: &str) -> Chunks<'data> {
    let mut chunks = Chunks::default();
    for BundleEntry { id, bytes } in entries {
        let [start, end] = marks(comment).map(|mark| [mark.as_bytes(), id, b"\n"].concat());
        chunks.push(start);
        chunks.push(*bytes);
        chunks.push(end);
    }
    chunks
}

/// The entries of `text`; none if it is no bundle.
pub fn read<'data>(mut text: &'data [u8], comment: &str) -> Result<Vec<BundleEntry<'data>>> {
    let [start, end] = marks(comment);
    let mut entries = Vec::new();
    while let Some((_, rest)) = text.split_once_str(&start) {
        let (line, rest) = rest.split_once_str("\n").unwrap_or((rest, b""));
        let id = line.trim_ascii_end();
        let Some((bytes, rest)) = rest.split_once_str(&end) else {
            return Err(Error::UnendedBundleEntry { id: id.to_str_lossy().into() });
        };
        // If the marks' lines end in CRLF, so does the one before the end mark.
        let bytes = bytes.trim_suffix(&line[id.len()..]);
        entries.push(BundleEntry { id: id.into(), bytes });
        text = rest;
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn text_reads_back(parts in vec(("[a-z:+-]{1,9}", "[a\\n\\r #_]{0,30}"), 0..4)) {
            let entries: Vec<_> =
                parts.iter().map(|(id, text)| BundleEntry { id: id.clone().into(), bytes: text.as_bytes() }).collect();
            let written = write(&entries, "#").to_vec();
            prop_assert_eq!(read(&written, "#")?, entries);
        }
    }

    #[test]
    fn crlf_changes_only_the_line_ends() {
        let text = write(&[BundleEntry { id: "a".into(), bytes: b"x\n" }], ";")
            .to_vec()
            .replace("\n", "\r\n");
        assert_eq!(read(&text, ";"), Ok(vec![BundleEntry { id: "a".into(), bytes: b"x\r\n" }]));
    }
}
