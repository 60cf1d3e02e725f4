//! A 128-bit hash of a sequence of numbers, by which things in two modules are compared.

use std::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

#[derive(Default)]
pub(super) struct Digest(SipHasher13);

impl Digest {
    pub fn of_code(code: u64) -> Self {
        let mut digest = Self::default();
        digest.add_number(code);
        digest
    }

    pub fn of_numbers(numbers: &[u64]) -> u128 {
        let mut digest = Self::default();
        digest.add_numbers(numbers);
        digest.finish()
    }

    pub fn add_number(&mut self, number: u64) {
        self.0.write_u64(number);
    }

    pub fn add_numbers(&mut self, numbers: &[u64]) {
        self.add_number(numbers.len() as u64);
        for &number in numbers {
            self.add_number(number);
        }
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.add_number(bytes.len() as u64);
        self.0.write(bytes);
    }

    pub fn add_digest(&mut self, digest: u128) {
        self.0.write_u128(digest);
    }

    pub fn finish(self) -> u128 {
        self.0.finish128().as_u128()
    }
}
