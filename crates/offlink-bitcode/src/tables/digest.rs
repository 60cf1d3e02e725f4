//! A 128-bit hash of a sequence of numbers, by which things in two modules are compared.

use siphasher::sip128::SipHasher13;

/// Most numbers are small, so they are gathered in as few bytes as they need, and hashed at once.
#[derive(Default)]
pub struct Digest(Vec<u8>);

impl Digest {
    pub fn of_code(code: u64) -> Self {
        let mut digest = Self(Vec::with_capacity(64));
        digest.add_number(code);
        digest
    }

    #[inline]
    pub fn add_number(&mut self, number: u64) {
        match u8::try_from(number) {
            Ok(small) if small < u8::MAX => self.0.push(small),
            _ => {
                self.0.push(u8::MAX);
                self.0.extend(number.to_le_bytes());
            }
        }
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.add_number(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    pub fn add_digest(&mut self, digest: u128) {
        self.0.extend(digest.to_le_bytes());
    }

    pub fn finish(self) -> u128 {
        SipHasher13::new().hash(&self.0).as_u128()
    }
}
