//! Reads and edits LLVM bitcode, for LLVM 19 to 23, without LLVM.
//!
//! A bitcode file is a tree of blocks that hold records of integers. Blocks state their length, so
//! a reader skips what it does not need, and an editor copies it as bytes.
//!
//! Invariant: no input makes this crate panic, or allocate more than a multiple of its size.

mod bits;
mod codes;
mod error;
mod file;
mod global;
mod graph;
mod module;
mod rewrite;
mod stream;
mod symtab;

pub use error::Error;
use error::Result;
pub use file::{Bitcode, is_bitcode};
pub use global::{GROUP_MEMORY, Global, GlobalKind, Linkage, Visibility};
pub use graph::{Fingerprint, Graph, Metadata, Node, Operand, Use};
pub use module::Module;
pub use rewrite::ListFilter;
pub use symtab::Symbol;
