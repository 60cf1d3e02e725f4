//! A linker for x86-64 that searches no directories of its own.

use std::ffi::OsString;

use offlink_extract::{Flavor, HostLinker};

pub struct Linker(pub Flavor);

impl HostLinker for Linker {
    fn flavor(&self) -> Flavor {
        self.0
    }

    fn default_directories(&self) -> &[OsString] {
        &[]
    }

    fn machine(&self) -> Option<object::elf::Machine> {
        Some(object::elf::EM_X86_64)
    }
}
