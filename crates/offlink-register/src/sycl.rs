//! What SYCL's runtime is given. It has no table from the compiler: the linker lists the kernels.

use bstr::ByteSlice;
use object::elf::SHT_PROGBITS;
use offlink_formats::{Chunks, OffloadKind, Result, offload_binary};

use crate::object_file::{SectionId, SymbolId};
use crate::unit::{Builder, WRITABLE};

const DESCRIPTOR_VERSION: u32 = 1;
const IMAGE_VERSION: u32 = 3;
const ENTRY_VERSION: u32 = 1;

impl<'data> Builder<'data> {
    /// `struct span` of the stencil.
    pub fn sycl_record(
        &mut self,
        binaries: &[&'data [u8]],
        described: bool,
        relocatable: bool,
    ) -> Result<SymbolId> {
        let section = self.offload_binary_section(relocatable);
        let start = self.object.label(section, "offlink.sycl.binaries".into());
        let data = self.object.add_section(".data.rel.ro", SHT_PROGBITS, WRITABLE, 8);
        let mut contents = Chunks::default();
        binaries.iter().for_each(|bytes| contents.push(*bytes));
        let size = contents.size();
        self.push_container(section, start, contents);

        let given = if described { self.descriptor(binaries, start, data)? } else { start };
        let record = self.object.label(data, "offlink.sycl.record".into());
        self.object.push_pointer(data, given, 0);
        self.object.push_words(data, &[size as u32, (size >> 32) as u32]);
        Ok(record)
    }

    fn descriptor(
        &mut self,
        binaries: &[&[u8]],
        start: SymbolId,
        data: SectionId,
    ) -> Result<SymbolId> {
        let entries = self.object.add_section(".data.rel.ro", SHT_PROGBITS, WRITABLE, 8);
        let (list, kind) = (
            self.object.label(data, "offlink.sycl.images".into()),
            u32::from(OffloadKind::Sycl.number()),
        );
        let (mut count, mut binary_at) = (0, 0);
        for binary in binaries {
            let offset =
                |part: &[u8]| binary_at + (part.as_ptr().addr() - binary.as_ptr().addr()) as u64;
            for (description, image) in offload_binary::read_raw(binary)? {
                let triple = description.value("triple");
                let first_entry =
                    self.object.label(entries, format!("offlink.sycl.entries.{count}"));
                for name in description.value("symbols").lines().filter(|name| !name.is_empty()) {
                    self.object.push_words(entries, &[0, 0, ENTRY_VERSION | kind << 16, 0, 0, 0]);
                    self.push_text(entries, name);
                    self.object.push_words(entries, &[0; 6]);
                }
                let last_entry =
                    self.object.label(entries, format!("offlink.sycl.entries.{count}.end"));
                self.object.push_words(
                    data,
                    &[IMAGE_VERSION | kind << 16 | u32::from(description.image_kind) << 24, 0],
                );
                for text in
                    [triple, description.value("compile-opts"), description.value("link-opts")]
                {
                    self.push_text(data, text);
                }
                self.object.push_pointer(data, start, offset(image));
                self.object.push_pointer(data, start, offset(image) + image.len() as u64);
                self.object.push_pointer(data, first_entry, 0);
                self.object.push_pointer(data, last_entry, 0);
                self.object.push_words(data, &[0; 4]);
                count += 1;
            }
            binary_at += binary.len() as u64;
        }
        let descriptor = self.object.label(data, "offlink.sycl.descriptor".into());
        self.object.push_words(data, &[DESCRIPTOR_VERSION | count << 16, 0]);
        self.object.push_pointer(data, list, 0);
        self.object.push_words(data, &[0; 4]);
        Ok(descriptor)
    }

    /// Appends a pointer to a copy of `text`.
    fn push_text(&mut self, section: SectionId, text: &[u8]) {
        let label = self.object.label(self.strings, "offlink.text".into());
        self.object.sections[self.strings].contents.push([text, b"\0"].concat());
        self.object.push_pointer(section, label, 0);
    }
}
