//! Maps input files, and writes outputs so that none is ever half there.

mod checksums;
mod map;
mod write;

pub use checksums::block_checksums;
pub use map::{keep, map_file, map_file_in_passing, read_any, release, release_pages};
pub use write::{Aside, reserve, write_aside, write_file};
