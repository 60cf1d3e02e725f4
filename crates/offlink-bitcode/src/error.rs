//! What can be wrong with bitcode.

/// Why some bytes are not usable bitcode.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// They break the format's rules.
    #[error("bad bitcode: {0}")]
    Malformed(&'static str),
    /// They hold something that this crate cannot follow.
    #[error("its bitcode has {0}")]
    Unsupported(&'static str),
    /// They hold a record that may take a number, without which all later numbers would be wrong.
    #[error("its bitcode has {what} record of code {code}, which offlink does not know")]
    UnknownRecord {
        /// The kind of record, with its article.
        what: &'static str,
        /// Its code.
        code: u64,
    },
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
