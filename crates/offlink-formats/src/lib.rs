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
mod calls;
mod coff;
mod compile_settings;
mod complete;
pub mod compress;
pub mod containers;
mod content;
mod cuda_release;
mod device_code;
pub mod elf;
pub mod entries;
mod error;
pub mod fatbin;
mod hook;
mod host_info;
mod host_object;
mod id;
mod image;
mod kernels;
pub mod label;
pub mod linked_modules;
mod magic;
pub mod mark;
pub mod offload_binary;
mod offload_kind;
mod origin;
pub mod program;
pub mod ptx;
pub mod source_stamps;
pub mod spirv;
pub mod stand_in;
mod strings;
mod symbol;
mod symbol_table;
mod target;

pub use bytes::Chunks;
pub use compile_settings::CompileSettings;
pub use content::Content;
pub use cuda_release::CudaRelease;
pub use device_code::{DeviceCode, ManagedVariable};
pub use error::{Error, Result};
pub use hook::{Hook, HookKind};
pub use host_info::HostInfo;
pub use host_object::HostObject;
pub use image::{Exports, Image, Presence};
pub use kernels::Kernel;
pub use offload_kind::OffloadKind;
pub use origin::Origin;
pub use symbol::{Symbol, SymbolState};
pub use symbol_table::read_symbols;
pub use target::{Arch, Family, Sm, Target, Triple};

/// Stores computed bytes, such as those that are decompressed, for as long as the input lives.
pub type Keep<'data> = &'data (dyn Fn(Vec<u8>) -> &'data [u8] + Sync);
