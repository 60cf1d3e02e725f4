//! The format of a cache entry.
//!
//! | Bytes | Field |
//! | --- | --- |
//! | 8 | `offlink` and the version, 2 |
//! | 32 | BLAKE3 of the entry's name, the next three fields and the messages |
//! | 32 | BLAKE3 of the output |
//! | 8 | how long the step took, in microseconds |
//! | 8 | the length of the messages |
//! | | the messages, then the output |
//!
//! The name is in the checksum, so an entry that lands under another name is refused too.

use std::io::{self, Read, Write};
use std::time::Duration;

use blake3::{Hash, Hasher};

pub(super) const MAGIC: &[u8; 8] = b"offlink\x02";

/// The result of one step.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub output: Vec<u8>,
    pub digest: Hash,
    /// The tool's warnings, which name work files without their folder.
    pub messages: Vec<u8>,
    pub duration: Duration,
}

impl Entry {
    pub fn new(output: Vec<u8>, messages: Vec<u8>, duration: Duration) -> Self {
        Self { digest: blake3::hash(&output), output, messages, duration }
    }

    fn fields(&self) -> Vec<u8> {
        let numbers =
            [self.duration.as_micros() as u64, self.messages.len() as u64].map(u64::to_le_bytes);
        [self.digest.as_bytes(), numbers.as_flattened(), &self.messages].concat()
    }

    fn checksum(&self, name: &Hash) -> Hash {
        Hasher::new().update(name.as_bytes()).update(&self.fields()).finalize()
    }

    pub fn write(&self, name: &Hash, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&[MAGIC, &self.checksum(name).as_bytes()[..], &self.fields()].concat())?;
        out.write_all(&self.output)
    }

    /// `None` unless `file` holds exactly what was written under `name`.
    pub fn read(name: &Hash, mut file: impl Read) -> Option<Self> {
        let mut head = [0; 88];
        file.read_exact(&mut head).ok()?;
        let number = |at: usize| head[at..].first_chunk().copied().map(u64::from_le_bytes);
        let (mut messages, mut output) = (Vec::new(), Vec::new());
        file.by_ref().take(number(80)?).read_to_end(&mut messages).ok()?;
        file.read_to_end(&mut output).ok()?;
        let entry = Self::new(output, messages, Duration::from_micros(number(72)?));
        let expected =
            [MAGIC, &entry.checksum(name).as_bytes()[..], &entry.fields()[..48]].concat();
        (expected == head).then_some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_to_an_entry_is_noticed() {
        let (name, entry) = (
            blake3::hash(b"key"),
            Entry::new("image".into(), "warning".into(), Duration::from_secs(2)),
        );
        let mut bytes = Vec::new();
        entry.write(&name, &mut bytes).unwrap();
        assert_eq!(Entry::read(&name, &bytes[..]), Some(entry));
        assert_eq!(Entry::read(&blake3::hash(b"other"), &bytes[..]), None);
        for at in 0..bytes.len() {
            assert_eq!(Entry::read(&name, &bytes[..at]), None);
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert_eq!(Entry::read(&name, &flipped[..]), None);
        }
    }
}
