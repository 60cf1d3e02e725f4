//! Where an input came from.

use std::fmt;
use std::path::Path;

use bstr::ByteSlice;

/// A file, or a member of an archive. It prints as `a.o` or as `libk.a(k.o)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// As it prints. Most uses are messages and names, which borrow this.
    text: String,
    /// For a member, how much of the text is its archive's.
    archive_length: Option<usize>,
}

impl Origin {
    /// The file at `path`.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self { text: path.as_ref().display().to_string(), archive_length: None }
    }

    /// The member `name` of this archive, which may be a member itself.
    pub fn member(&self, name: &[u8]) -> Self {
        let text = format!("{}({})", self.text, name.to_str_lossy());
        Self { text, archive_length: Some(self.text.len()) }
    }

    /// The archive that it is a member of, as that prints.
    pub fn archive(&self) -> Option<&str> {
        Some(&self.text[..self.archive_length?])
    }

    /// A member's name in its archive, or a file's path.
    pub fn name(&self) -> &str {
        match self.archive_length {
            Some(length) => &self.text[length + "(".len()..self.text.len() - ")".len()],
            None => &self.text,
        }
    }

    /// As it prints.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parentheses_in_names_are_only_characters() {
        let file = Origin::file("copy(1)");
        assert_eq!((file.archive(), file.name()), (None, "copy(1)"));
        let member = file.member(b"inner.a").member(b"k(2).o");
        assert_eq!(member.to_string(), "copy(1)(inner.a)(k(2).o)");
        assert_eq!((member.archive(), member.name()), (Some("copy(1)(inner.a)"), "k(2).o"));
    }
}
