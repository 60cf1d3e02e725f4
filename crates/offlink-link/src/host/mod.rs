//! The host side of a link.

pub mod dependency_file;
pub mod linker;
pub mod output;
pub mod run;
pub mod stand_ins;
pub mod triple;
