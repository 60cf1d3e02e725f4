//! What SYCL's runtime is given. It has no table from the compiler: the linker lists the kernels.

use bstr::ByteSlice;
use offlink_formats::offload_binary::{self, Description};
use offlink_formats::{Chunks, OffloadKind, Result};

use crate::builder::Builder;
use crate::object_file::{SectionId, SymbolId};

const DESCRIPTOR_VERSION: u16 = 1;
const IMAGE_VERSION: u16 = 3;
const ENTRY_VERSION: u16 = 1;

impl<'data> Builder<'data> {
    /// `struct span` of the stencil.
    pub fn sycl_record(&mut self, binaries: &[&'data [u8]], described: bool) -> Result<SymbolId> {
        let section = self.offload_binary_section();
        let start = self.object.label(section, "offlink.sycl.binaries".into());
        let data = self.writable_section(".data.rel.ro");
        let mut contents = Chunks::default();
        for &binary in binaries {
            contents.push(binary);
        }
        let size = contents.size();
        self.push_container(section, start, contents);

        let given = if described { self.descriptor(binaries, start, data)? } else { start };
        let record = self.object.label(data, "offlink.sycl.record".into());
        self.object.push_pointer(data, given, 0);
        self.object.push_u64(data, size);
        Ok(record)
    }

    /// Writes the list of the images in `binaries`, which lie at `start`, and what leads to it.
    fn descriptor(
        &mut self,
        binaries: &[&[u8]],
        start: SymbolId,
        data: SectionId,
    ) -> Result<SymbolId> {
        let entries = self.writable_section(".data.rel.ro");
        let list = self.object.label(data, "offlink.sycl.images".into());
        let mut count = 0usize;
        let mut binary_offset = 0;
        for binary in binaries {
            for (description, image) in offload_binary::read_raw(binary)? {
                let first_entry =
                    self.object.label(entries, format!("offlink.sycl.entries.{count}"));
                for name in description.value("symbols").lines().filter(|name| !name.is_empty()) {
                    self.push_entry(entries, name);
                }
                let entries_end =
                    self.object.label(entries, format!("offlink.sycl.entries.{count}.end"));

                let range = binary.subslice_range(image).expect("an image lies in its binary");
                self.push_description(data, &description);
                self.object.push_pointer(data, start, (binary_offset + range.start) as u64);
                self.object.push_pointer(data, start, (binary_offset + range.end) as u64);
                self.object.push_pointer(data, first_entry, 0);
                self.object.push_pointer(data, entries_end, 0);
                self.push_empty_range(data); // properties
                count += 1;
            }
            binary_offset += binary.len();
        }
        let descriptor = self.object.label(data, "offlink.sycl.descriptor".into());
        self.object.push_u16(data, DESCRIPTOR_VERSION);
        self.object.push_u16(data, count as u16);
        self.object.align_for_pointer(data);
        self.object.push_pointer(data, list, 0);
        self.push_empty_range(data); // the host's entries
        Ok(descriptor)
    }

    /// The start of the record of an image.
    fn push_description(&mut self, data: SectionId, description: &Description) {
        self.object.push_u16(data, IMAGE_VERSION);
        self.object.push_u8(data, OffloadKind::Sycl.number() as u8);
        self.object.push_u8(data, description.image_kind as u8);
        self.object.align_for_pointer(data);
        for key in ["triple", "compile-opts", "link-opts"] {
            self.push_text(data, description.value(key));
        }
    }

    /// `struct entry` of the stencil, for the kernel `name`.
    fn push_entry(&mut self, entries: SectionId, name: &[u8]) {
        self.object.push_u64(entries, 0); // reserved
        self.object.push_u16(entries, ENTRY_VERSION);
        self.object.push_u16(entries, OffloadKind::Sycl.number());
        self.object.push_u32(entries, 0); // flags
        self.object.push_null(entries); // address
        self.push_text(entries, name);
        self.object.push_u64(entries, 0); // size
        self.object.push_u64(entries, 0); // data
        self.object.push_null(entries); // pointer
    }

    fn push_empty_range(&mut self, section: SectionId) {
        self.object.push_null(section);
        self.object.push_null(section);
    }

    /// Appends a pointer to a copy of `text`.
    fn push_text(&mut self, section: SectionId, text: &[u8]) {
        let label = self.object.label(self.strings, "offlink.text".into());
        self.object.push_bytes(self.strings, [text, b"\0"].concat());
        self.object.push_pointer(section, label, 0);
    }
}
