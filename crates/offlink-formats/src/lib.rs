//! The byte formats that GPU code comes in, and the names of the targets that it is built for.
//!
//! Readers borrow from their input and check every offset. Writers return [`Chunks`], so that an
//! image is never copied on its way to a file.
//!
//! Invariant: nothing here touches a file or a process.

pub mod amdgpu;
pub mod bundle;
mod bytes;
pub mod compress;
pub mod elf;
pub mod entries;
pub mod fatbin;
mod host_object;
mod image;
mod kind;
pub mod label;
pub mod offload_binary;
pub mod program;
mod ptx;
mod symbol;
mod target;

pub use bytes::Chunks;
pub use host_object::{DeviceCode, Foreign, HostObject, ManagedVariable};
pub use image::{Exports, Image, Presence};
pub use kind::{Content, OffloadKind};
pub use symbol::{Symbol, SymbolState, read_symbols};
pub use target::{Arch, Family, Sm, Target, Triple};

/// What is wrong with some bytes. The caller adds whose bytes they are.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// The result of reading a format.
pub type Result<T> = std::result::Result<T, Error>;

impl From<offlink_bitcode::Error> for Error {
    fn from(error: offlink_bitcode::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<object::read::Error> for Error {
    fn from(error: object::read::Error) -> Self {
        Self(format!("the file is damaged or cut short ({error})"))
    }
}
