//! A cache key: a list of all that a step reads, which can be hashed, and compared to explain a miss.

use std::collections::HashSet;
use std::path::Path;

use blake3::{Hash, Hasher};
use bstr::ByteSlice;

/// Changes whenever the same list would come to mean another result.
const KEY_VERSION: &str = "offlink step 1";
const MAX_NAMED: usize = 5;

/// The kinds of thing that a step reads, in the order in which they are blamed for a miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The program, or one of its shared libraries.
    Tool,
    /// An environment variable.
    Variable,
    /// A word of the command.
    Option,
    /// A file.
    Input,
}

impl Part {
    const ALL: [(Self, &str); 4] = [
        (Self::Tool, "tool changed"),
        (Self::Variable, "environment changed"),
        (Self::Option, "options changed"),
        (Self::Input, "input changed"),
    ];
}

/// Everything that one step reads.
#[derive(Clone, Debug)]
pub struct Key {
    /// What the step is, such as `gfx90a: ld.lld`.
    pub(crate) step: String,
    /// Tells it from other steps of the same link.
    place: String,
    hasher: Hasher,
    /// For each part, a short digest and what to call it. Names are no part of the key.
    lines: Vec<(Part, String, String)>,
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
            lines: Vec::new(),
        }
    }

    /// Adds `value`, which a log calls `name`.
    pub fn add(&mut self, part: Part, name: impl Into<String>, value: &[u8]) {
        self.add_digest(part, name, &blake3::hash(value));
    }

    /// Adds the bytes of several slices as one value.
    pub fn add_all<'a>(&mut self, part: Part, name: &str, slices: impl Iterator<Item = &'a [u8]>) {
        let digest = slices
            .fold(Hasher::new(), |mut hasher, slice| hasher.update_rayon(slice).clone())
            .finalize();
        self.add_digest(part, name, &digest);
    }

    pub(crate) fn add_digest(&mut self, part: Part, name: impl Into<String>, digest: &Hash) {
        self.add_unlisted(&[&[part as u8], &digest.as_bytes()[..]].concat());
        let name = name.into().replace('\n', " ");
        tracing::trace!("{}: reads {name}", self.step);
        self.lines.push((part, digest.to_hex()[..12].into(), name));
    }

    /// Adds what changes only when something listed does, such as the name of a work file.
    pub(crate) fn add_unlisted(&mut self, value: &[u8]) {
        self.hasher.update(&(value.len() as u64).to_le_bytes()).update(value);
    }

    pub(crate) fn digest(&self) -> Hash {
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

    pub(super) fn listing(&self) -> Vec<u8> {
        let lines = self
            .lines
            .iter()
            .map(|(part, digest, name)| format!("{} {digest} {name}\n", *part as u8));
        lines.collect::<String>().into()
    }

    /// The reason for a miss, given the step's previous listing, and the names that go with it.
    pub(super) fn difference(&self, previous: &[u8]) -> (&'static str, String) {
        let (now, before) = (self.listing(), previous);
        for (part, reason) in Part::ALL {
            let rows = |listing| -> Vec<(&[u8], &[u8])> {
                let own = <[u8]>::lines(listing)
                    .filter_map(|line| line.strip_prefix(&[b'0' + part as u8, b' ']));
                own.filter_map(|line| line.split_once_str(" ")).collect()
            };
            let (now, before) = (rows(&now), rows(before));
            if now.iter().map(|row| row.0).eq(before.iter().map(|row| row.0)) {
                continue;
            }
            let digests = |rows: &[(&'_ [u8], &[u8])]| {
                rows.iter().map(|row| row.0.to_vec()).collect::<HashSet<_>>()
            };
            let (digests_now, digests_before) = (digests(&now), digests(&before));
            let names_now: HashSet<_> = now.iter().map(|row| row.1).collect();
            let new = now
                .iter()
                .filter(|row| !digests_before.contains(row.0))
                .map(|row| row.1.as_bstr().to_string());
            let gone = before
                .iter()
                .filter(|row| !digests_now.contains(row.0) && !names_now.contains(row.1));
            let mut names: Vec<_> =
                new.chain(gone.map(|row| format!("no {} any more", row.1.as_bstr()))).collect();
            if names.len() > MAX_NAMED {
                let rest = names.drain(MAX_NAMED..).count();
                names.push(format!("and {rest} more"));
            }
            return (
                reason,
                format!(
                    ": {}",
                    if names.is_empty() { "their order".into() } else { names.join(", ") }
                ),
            );
        }
        ("entry evicted", String::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(parts: &[(Part, &str, &str)]) -> Key {
        let mut key = Key::new(String::new(), "");
        parts.iter().for_each(|(part, name, value)| key.add(*part, *name, value.as_bytes()));
        key
    }

    #[test]
    fn values_count_with_their_order_and_boundaries_and_names_do_not() {
        let digest = |values: &[&str], name| {
            key(&values.iter().map(|value| (Part::Option, name, *value)).collect::<Vec<_>>())
                .digest()
        };
        assert_eq!(digest(&["a", "b"], "x"), digest(&["a", "b"], "y"));
        assert_ne!(digest(&["a", "b"], "x"), digest(&["b", "a"], "x"));
        assert_ne!(digest(&["a", "b"], "x"), digest(&["ab", ""], "x"));
    }

    #[test]
    fn a_miss_names_what_changed() {
        let before =
            key(&[(Part::Input, "a.o", "1"), (Part::Input, "b.o", "2"), (Part::Input, "c.o", "3")]);
        let now = key(&[(Part::Input, "moved/a.o", "1"), (Part::Input, "b.o", "edited")]);
        assert_eq!(
            now.difference(&before.listing()),
            ("input changed", ": b.o, no c.o any more".into())
        );
        assert_eq!(now.difference(&now.listing()).0, "entry evicted");
    }
}
