//! What the CUDA and HIP runtimes are given: `struct record` of the stencil.

use object::elf::SHT_PROGBITS;
use offlink_formats::{Chunks, OffloadKind, bundle, fatbin};

use crate::builder::Builder;
use crate::object_file::{POINTER_SIZE, SymbolId};

const CUDA_MAGIC: u32 = 0x4662_43b1;
const HIP_MAGIC: u32 = 0x4849_5046;
const PLAIN_VERSION: u32 = 1;
/// The version whose last field leads to the modules' own fat binaries.
const LINKED_VERSION: u32 = 2;

impl<'data> Builder<'data> {
    pub fn fat_binary_record(
        &mut self,
        kind: OffloadKind,
        contents: Chunks<'data>,
        has_modules: bool,
    ) -> SymbolId {
        let (name, record_name, magic, alignment) = match kind {
            OffloadKind::Cuda => (fatbin::SECTION, ".nvFatBinSegment", CUDA_MAGIC, POINTER_SIZE),
            _ => (bundle::HIP_SECTION, ".hipFatBinSegment", HIP_MAGIC, bundle::HIP_ALIGNMENT),
        };
        let section = self.image_section(name, SHT_PROGBITS, alignment);
        let start = self.object.label(section, format!("offlink.{}.fatbin", kind.name()));
        self.push_container(section, start, contents);

        let section = self.writable_section(record_name);
        let record = self.object.label(section, format!("offlink.{}.record", kind.name()));
        self.object.push_u32(section, magic);
        self.object.push_u32(section, if has_modules { LINKED_VERSION } else { PLAIN_VERSION });
        self.object.push_pointer(section, start, 0);
        // The list of modules, which the code fills in.
        self.object.push_null(section);
        record
    }
}
