//! What OpenMP's runtime is given: `struct descriptor` and `struct image` of the stencil.

use offlink_formats::entries::Table;
use offlink_formats::{OffloadKind, Target, offload_binary};

use crate::builder::Builder;
use crate::object_file::{SectionId, SymbolId};

impl<'data> Builder<'data> {
    /// The runtime is given the images themselves; their wrapping is for tools that inspect programs.
    pub fn openmp_descriptor(
        &mut self,
        images: &[(&Target, &'data [u8])],
        table: Option<&Table>,
    ) -> SymbolId {
        let section = self.offload_binary_section();
        let data = self.writable_section(".data");
        let list = self.object.label(data, "offlink.openmp.images".into());
        for (number, &(target, bytes)) in images.iter().enumerate() {
            let start = self.object.label(section, format!("offlink.openmp.image.{number}"));
            let (binary, offset) = offload_binary::write(OffloadKind::OpenMp, target, bytes);
            self.push_container(section, start, binary);
            self.object.push_pointer(data, start, offset);
            self.object.push_pointer(data, start, offset + bytes.len() as u64);
            self.push_entries(data, table, list);
        }
        let descriptor = self.object.label(data, "offlink.openmp.descriptor".into());
        self.object.push_u32(data, images.len() as u32);
        self.object.align_for_pointer(data);
        self.object.push_pointer(data, list, 0);
        self.push_entries(data, table, list);
        descriptor
    }

    /// Appends both ends of `table`. Without one, an empty range at `anywhere` stands for it.
    fn push_entries(&mut self, data: SectionId, table: Option<&Table>, anywhere: SymbolId) {
        if let Some(table) = table {
            self.push_bounds(data, table);
        } else {
            self.object.push_pointer(data, anywhere, 0);
            self.object.push_pointer(data, anywhere, 0);
        }
    }
}
