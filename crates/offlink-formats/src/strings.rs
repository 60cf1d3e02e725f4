//! A table of NUL-terminated strings, laid out as LLVM's tools lay out theirs.

use foldhash::HashMap;

/// The strings, of which one that ends another shares its bytes.
pub(crate) struct StringTable<'text> {
    pub bytes: Vec<u8>,
    offsets: HashMap<&'text [u8], u64>,
}

impl<'text> StringTable<'text> {
    pub fn new(strings: impl IntoIterator<Item = &'text [u8]>) -> Self {
        let mut strings = Vec::from_iter(strings);
        // Read backwards and in falling order, each string follows those that it is the end of.
        strings.sort_unstable_by(|a, b| b.iter().rev().cmp(a.iter().rev()));
        let mut table = Self { bytes: vec![0], offsets: HashMap::default() };
        let mut last: &[u8] = b"";
        for text in strings.into_iter().filter(|text| !text.is_empty()) {
            if !last.ends_with(text) {
                table.bytes.extend_from_slice(text);
                table.bytes.push(0);
                last = text;
            }
            table.offsets.insert(text, (table.bytes.len() - 1 - text.len()) as u64);
        }
        table
    }

    /// Where one of the table's strings starts.
    pub fn offset(&self, text: &[u8]) -> u64 {
        if text.is_empty() { 0 } else { self.offsets[text] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endings_are_shared() {
        let table = StringTable::new([".text", "", ".rela.text", "a", ".text"].map(str::as_bytes));
        assert_eq!(table.bytes, b"\0.rela.text\0a\0");
        assert_eq!([&b".text"[..], b"", b"a"].map(|text| table.offset(text)), [6, 0, 12]);
    }
}
