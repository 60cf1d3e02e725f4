//! Reads, edits and slices LLVM bitcode, for LLVM 19 to 23, without LLVM.
//!
//! A bitcode file is a tree of blocks that hold records of integers. Blocks state their length, so
//! a reader skips what it does not need, and an editor copies it as bytes. Only a [`Source`] gives
//! each integer its meaning, which its [`Graph`] and its [`Slice`]s need.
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
mod slice;
mod source;
mod stream;
mod symtab;
mod tables;

pub use error::Error;
use error::Result;
pub use file::{Bitcode, is_bitcode};
pub use global::{GROUP_MEMORY, Global, GlobalKind, Linkage, Visibility};
pub use graph::{Fingerprint, Graph, Metadata, Node, Operand, Use};
pub use module::Module;
pub use slice::{Description, Member, Reservation, Slice, StandIn};
pub use source::Source;
pub use symtab::Symbol;
