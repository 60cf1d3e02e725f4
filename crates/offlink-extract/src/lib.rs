//! Finds the files and archive members that the host linker takes, and the device code in them.
//!
//! [`Inputs::load`] follows the linker's rules for finding files, and scans every object in
//! parallel. [`Resolver`] predicts which members the linker will take, and [`Trace`] reads which it
//! did take. [`Reach`] finds the kernels that no host code can launch.
//!
//! Invariant: an input that offlink cannot find or does not understand is the host linker's to
//! report. Only damage that could hide device code is an error here.

mod error;
mod host_linker;
mod inode;
mod inputs;
mod linked_already;
mod listings;
mod load;
mod members;
mod open;
mod reach;
mod resolve;
mod search;
mod seen;
mod trace;
mod unit;
mod walk;

pub use error::{Error, Problem};
pub use host_linker::{Flavor, HostLinker};
pub use inputs::{Evidence, GCC_LTO_MARK, Inputs, Library, LibraryId, RUNTIMES};
pub use members::{FileOrMember, file_or_members};
pub use reach::{Additions, Doubt, Reach};
pub use resolve::{Resolver, Why};
pub use trace::Trace;
pub use unit::{ByUnit, Unit, UnitId};
