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
/// From this size on, several threads hash an output sooner than one.
const SMALLEST_SHARED: usize = 1 << 20;

/// The part of an entry that has a fixed size.
struct Header {
    magic: [u8; MAGIC.len()],
    checksum: Hash,
    digest: Hash,
    microseconds: u64,
    messages_length: u64,
}

impl Header {
    const SIZE: usize = MAGIC.len() + 2 * blake3::OUT_LEN + 2 * size_of::<u64>();

    fn parse(bytes: &[u8; Self::SIZE]) -> Option<Self> {
        let (&magic, rest) = bytes.split_first_chunk()?;
        let (&checksum, rest) = rest.split_first_chunk()?;
        let (&digest, rest) = rest.split_first_chunk()?;
        let (&microseconds, rest) = rest.split_first_chunk()?;
        let &messages_length = rest.first_chunk()?;
        Some(Self {
            magic,
            checksum: Hash::from_bytes(checksum),
            digest: Hash::from_bytes(digest),
            microseconds: u64::from_le_bytes(microseconds),
            messages_length: u64::from_le_bytes(messages_length),
        })
    }
}

/// The result of one step.
#[derive(Debug, PartialEq, Eq)]
pub struct CacheEntry {
    pub output: Vec<u8>,
    pub digest: Hash,
    /// The tool's warnings, which name work files without their directory.
    pub messages: Vec<u8>,
    pub duration: Duration,
}

impl CacheEntry {
    pub fn new(output: Vec<u8>, messages: Vec<u8>, duration: Duration) -> Self {
        let digest = if output.len() < SMALLEST_SHARED {
            blake3::hash(&output)
        } else {
            Hasher::new().update_rayon(&output).finalize()
        };
        Self { digest, output, messages, duration }
    }

    /// All that lies between the checksum and the output.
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
        let mut header = [0; Header::SIZE];
        file.read_exact(&mut header).ok()?;
        let header = Header::parse(&header)?;
        let mut messages = Vec::new();
        file.by_ref().take(header.messages_length).read_to_end(&mut messages).ok()?;
        let mut output = Vec::new();
        file.read_to_end(&mut output).ok()?;

        let entry = Self::new(output, messages, Duration::from_micros(header.microseconds));
        let is_intact = header.magic == *MAGIC
            && header.checksum == entry.checksum(name)
            && header.digest == entry.digest
            && header.messages_length == entry.messages.len() as u64;
        if is_intact { Some(entry) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_to_an_entry_is_noticed() {
        let (name, entry) = (
            blake3::hash(b"key"),
            CacheEntry::new("image".into(), "warning".into(), Duration::from_secs(2)),
        );
        let mut bytes = Vec::new();
        entry.write(&name, &mut bytes).unwrap();
        assert_eq!(CacheEntry::read(&name, &bytes[..]), Some(entry));
        assert_eq!(CacheEntry::read(&blake3::hash(b"other"), &bytes[..]), None);
        for at in 0..bytes.len() {
            assert_eq!(CacheEntry::read(&name, &bytes[..at]), None);
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert_eq!(CacheEntry::read(&name, &flipped[..]), None);
        }
    }
}
