//! A cache key: a list of all that a step reads, which can be hashed, and compared to explain a miss.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use blake3::{Hash, Hasher};
use bstr::ByteSlice;

/// Changes whenever the same list would come to mean another result.
const KEY_VERSION: &str = "offlink step 1";
/// The most changes that the log names for one miss.
const MAX_NAMED: usize = 5;
/// How many hexadecimal digits of each digest a listing has.
const LISTED_DIGITS: usize = 12;

/// The kinds of thing that a step reads, in the order in which they are blamed for a miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyField {
    /// The program, or one of its shared libraries.
    Tool,
    /// An environment variable.
    Variable,
    /// An argument of the command.
    Option,
    /// A file.
    Input,
}

impl KeyField {
    const ALL: [Self; 4] = [Self::Tool, Self::Variable, Self::Option, Self::Input];
}

/// Why the cache has no result under a key.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Miss {
    FirstLink,
    Damaged,
    /// The step's last link had the same key.
    Evicted,
    /// With the names of what has changed; none if only the order has.
    Changed(KeyField, Vec<String>),
}

impl Miss {
    /// What the statistics count it under.
    pub fn category(&self) -> &'static str {
        match self {
            Self::FirstLink => "first link",
            Self::Damaged => "damaged entry",
            Self::Evicted => "entry evicted",
            Self::Changed(KeyField::Tool, _) => "tool changed",
            Self::Changed(KeyField::Variable, _) => "environment changed",
            Self::Changed(KeyField::Option, _) => "options changed",
            Self::Changed(KeyField::Input, _) => "input changed",
        }
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.category())?;
        let Self::Changed(_, names) = self else { return Ok(()) };
        match names.len() {
            0 => f.write_str(": their order"),
            1..=MAX_NAMED => write!(f, ": {}", names.join(", ")),
            count => {
                write!(f, ": {}, and {} more", names[..MAX_NAMED].join(", "), count - MAX_NAMED)
            }
        }
    }
}

/// Everything that one step reads.
#[derive(Clone, Debug)]
pub struct Key {
    /// What the step is, such as `gfx90a: ld.lld`.
    pub(crate) step: String,
    /// Tells it from other steps of the same link.
    place: String,
    hasher: Hasher,
    /// A line for each value: the number of its field, a short digest, and what to call it. Names
    /// are no part of the key.
    listing: String,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Key {
    /// An empty key for `step`, which writes the work file `place`.
    pub fn new(step: String, place: &str) -> Self {
        Self {
            step,
            place: place.into(),
            hasher: Hasher::new_derive_key(KEY_VERSION),
            listing: String::new(),
        }
    }

    /// Adds `value`, which a log calls `name`.
    pub fn add(&mut self, field: KeyField, name: impl Into<String>, value: &[u8]) {
        self.add_digest(field, name, &blake3::hash(value));
    }

    /// Adds the bytes of several slices as one value.
    pub fn add_all<'a>(
        &mut self,
        field: KeyField,
        name: &str,
        slices: impl Iterator<Item = &'a [u8]>,
    ) {
        let mut hasher = Hasher::new();
        for slice in slices {
            hasher.update_rayon(slice);
        }
        self.add_digest(field, name, &hasher.finalize());
    }

    pub(crate) fn add_digest(&mut self, field: KeyField, name: impl Into<String>, digest: &Hash) {
        self.add_unlisted(&[&[field as u8], &digest.as_bytes()[..]].concat());
        let name = name.into().replace('\n', " ");
        tracing::trace!("{}: reads {name}", self.step);
        let digits = &digest.to_hex()[..LISTED_DIGITS];
        self.listing += &format!("{} {digits} {name}\n", field as u8);
    }

    /// Adds what changes only when something listed does, such as the name of a work file.
    pub(crate) fn add_unlisted(&mut self, value: &[u8]) {
        self.hasher.update(&(value.len() as u64).to_le_bytes()).update(value);
    }

    /// The name of its entry.
    pub fn digest(&self) -> Hash {
        self.hasher.finalize()
    }

    /// The name of the entry that holds this step's last listing for `subject`.
    pub(super) fn slot(&self, subject: &Path) -> Hash {
        let mut hasher = Hasher::new_derive_key("offlink listing 1");
        hasher
            .update(subject.as_os_str().as_encoded_bytes())
            .update(b"\0")
            .update(self.place.as_bytes())
            .finalize()
    }

    pub(super) fn listing(&self) -> &[u8] {
        self.listing.as_bytes()
    }

    /// The reason for a miss, given the step's previous listing.
    pub(super) fn difference(&self, previous: &[u8]) -> Miss {
        for field in KeyField::ALL {
            let now = rows(self.listing(), field);
            let before = rows(previous, field);
            if !now.iter().map(|row| row.digest).eq(before.iter().map(|row| row.digest)) {
                return Miss::Changed(field, changed_names(&now, &before));
            }
        }
        Miss::Evicted
    }
}

/// One line of a listing.
struct Row<'a> {
    digest: &'a [u8],
    name: &'a [u8],
}

fn rows(listing: &[u8], field: KeyField) -> Vec<Row<'_>> {
    let prefix = format!("{} ", field as u8);
    let mut rows = Vec::new();
    for line in listing.lines() {
        if let Some(rest) = line.strip_prefix(prefix.as_bytes())
            && let Some((digest, name)) = rest.split_once_str(" ")
        {
            rows.push(Row { digest, name });
        }
    }
    rows
}

fn changed_names(now: &[Row], before: &[Row]) -> Vec<String> {
    let digests_before: HashSet<_> = before.iter().map(|row| row.digest).collect();
    let digests_now: HashSet<_> = now.iter().map(|row| row.digest).collect();
    let names_now: HashSet<_> = now.iter().map(|row| row.name).collect();
    let mut names = Vec::new();
    for row in now {
        if !digests_before.contains(row.digest) {
            names.push(row.name.as_bstr().to_string());
        }
    }
    for row in before {
        if !digests_now.contains(row.digest) && !names_now.contains(row.name) {
            names.push(format!("no {} any more", row.name.as_bstr()));
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(values: &[(KeyField, &str, &str)]) -> Key {
        let mut key = Key::new(String::new(), "");
        for &(field, name, value) in values {
            key.add(field, name, value.as_bytes());
        }
        key
    }

    #[test]
    fn values_count_with_their_order_and_boundaries_and_names_do_not() {
        let digest = |values: &[&str], name| {
            key(&values.iter().map(|value| (KeyField::Option, name, *value)).collect::<Vec<_>>())
                .digest()
        };
        assert_eq!(digest(&["a", "b"], "x"), digest(&["a", "b"], "y"));
        assert_ne!(digest(&["a", "b"], "x"), digest(&["b", "a"], "x"));
        assert_ne!(digest(&["a", "b"], "x"), digest(&["ab", ""], "x"));
    }

    #[test]
    fn a_miss_names_what_changed() {
        let before = key(&[
            (KeyField::Input, "a.o", "1"),
            (KeyField::Input, "b.o", "2"),
            (KeyField::Input, "c.o", "3"),
        ]);
        let now = key(&[(KeyField::Input, "moved/a.o", "1"), (KeyField::Input, "b.o", "edited")]);
        assert_eq!(
            now.difference(before.listing()).to_string(),
            "input changed: b.o, no c.o any more"
        );
        assert_eq!(now.difference(now.listing()).to_string(), "entry evicted");
    }
}
