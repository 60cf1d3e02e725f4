//! Reads and edits LLVM bitcode, for LLVM 19 to 23, without LLVM.
//!
//! A bitcode file is a tree of blocks that hold records of integers. Blocks state their length, so
//! a reader skips what it does not need, and an editor copies it as bytes.
//!
//! Invariant: no input makes this crate panic, or allocate more than a multiple of its size.

mod bits;
mod codes;
mod file;
mod global;
mod graph;
mod module;
mod rewrite;
mod stream;
mod symtab;

pub use file::{Bitcode, is_bitcode};
pub use global::{Global, GlobalKind, Linkage, Visibility};
pub use graph::{Fingerprint, Graph, Metadata, Node, Operand, Use};
pub use module::Module;
pub use rewrite::ListFilter;
pub use symtab::Symbol;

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

type Result<T> = std::result::Result<T, Error>;

/// The part of `data` that an offset and a length from the file name.
fn slice(data: &[u8], offset: u64, length: u64) -> Result<&[u8]> {
    let end = offset.checked_add(length).filter(|&end| end <= data.len() as u64);
    Ok(&data[..end.ok_or(Error::Malformed("it is cut short"))? as usize][offset as usize..])
}

/// The little-endian word number `index` of `data`.
fn word(data: &[u8], index: u64) -> Result<u64> {
    let bytes = slice(data, index * 4, 4)?;
    Ok(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]).into())
}
