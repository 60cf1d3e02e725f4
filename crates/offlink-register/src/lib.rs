//! Writes the host object that holds the linked images and registers them at start-up.
//!
//! The object is a stencil of compiled code for each runtime (see `stencils/register.c`), joined
//! with the data that this link produces. Its symbols are local, but for those that objects of
//! other compilers ask for, so any number of such objects can meet in one program.
//!
//! Invariant: no tool runs here, and the same registrations give the same bytes.

mod build;
mod builder;
mod coff;
mod elf;
mod fat_binary;
mod host;
mod object_file;
mod openmp;
mod registration;
mod seal;
mod stencil;
mod sycl;

use offlink_formats::Chunks;

pub use build::build;
pub use host::{HOSTS, Host};
pub use object_file::ObjectFile;
pub use registration::{LargeSection, Payload, Registration, are_large};
pub use seal::seal;

/// Why the registration object cannot be written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)] // each has its message
pub enum Error {
    #[error(
        "the device images take {size} bytes, and mold cannot place more than 1.5 GiB; link with lld, GNU ld or gold"
    )]
    TooLargeForMold { size: u64 },
    #[error("cannot write the registration object: {0}")]
    WriteCoff(object::write::Error),
    #[error(transparent)]
    Format(#[from] offlink_formats::Error),
}

impl<'data> ObjectFile<'data> {
    /// The object's bytes, in its host's format.
    pub fn encode(self) -> Result<Chunks<'data>, Error> {
        if self.host.is_coff {
            coff::encode(self).map_err(Error::WriteCoff)
        } else {
            Ok(elf::encode(self)?)
        }
    }
}
