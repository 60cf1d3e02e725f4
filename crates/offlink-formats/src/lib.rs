//! The byte formats that GPU code comes in, and the names of the targets that it is built for.
//!
//! Readers borrow from their input and check every offset. Writers return [`Chunks`], so that an
//! image is never copied on its way to a file.
//!
//! Invariant: nothing here touches a file or a process.

pub mod amdgpu;
pub mod archive;
pub mod bundle;
mod bytes;
mod coff;
mod compile_settings;
pub mod compress;
pub mod containers;
mod cuda_release;
pub mod elf;
pub mod entries;
pub mod fatbin;
mod host_object;
mod image;
mod kernels;
mod kind;
pub mod label;
pub mod offload_binary;
pub mod program;
mod ptx;
mod self_registering;
pub mod spirv;
mod strings;
mod symbol;
mod target;

pub use bytes::Chunks;
pub use compile_settings::CompileSettings;
pub use cuda_release::CudaRelease;
pub use host_object::{DeviceCode, HostObject, ManagedVariable};
pub use image::{Exports, Image, Presence};
pub use kernels::Kernel;
pub use kind::{Content, OffloadKind};
pub use self_registering::{Hook, HookKind};
pub use symbol::{Symbol, SymbolState, read_symbols};
pub use target::{Arch, Family, Sm, Target, Triple};

/// Stores computed bytes, such as those that are decompressed, for as long as the input lives.
pub type Keep<'data> = &'data (dyn Fn(Vec<u8>) -> &'data [u8] + Sync);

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
