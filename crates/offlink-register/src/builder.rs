//! The data that all runtimes share: sections for the images, and the record that the code reads.

use object::elf::{self, SHT_PROGBITS};
use offlink_formats::containers::LARGE_INDEX;
use offlink_formats::entries::{Layout, Table};
use offlink_formats::offload_binary::{self, SHT_LLVM_OFFLOADING};
use offlink_formats::{Chunks, Hook, ManagedVariable, OffloadKind, linked_modules, mark};

use crate::host::Host;
use crate::object_file::{ObjectFile, POINTER_SIZE, Reference, SectionId, SymbolId};

pub(crate) const READ_ONLY: u64 = elf::SHF_ALLOC.0;
pub(crate) const WRITABLE: u64 = elf::SHF_ALLOC.0 | elf::SHF_WRITE.0;
const RETAINED: u64 = elf::SHF_GNU_RETAIN.0;

/// What the code of one runtime registers besides its images.
#[derive(Clone, Copy, Default)]
pub(crate) struct UnitData<'a> {
    pub tables: &'a [Table],
    pub managed: &'a [ManagedVariable<'a>],
    /// How many objects from `nvcc -dc` will call it.
    pub modules: usize,
}

/// The object, with the sections that the runtimes' records share.
pub(crate) struct Builder<'data> {
    pub object: ObjectFile<'data>,
    pub strings: SectionId,
    data: SectionId,
    /// What this section points to is safe from garbage collection.
    retained: SectionId,
    /// Whether the host link is a relocatable one.
    relocatable: bool,
    /// Set if the images are too large to lie between the code and its data.
    large: Option<Large>,
}

/// The section that large images go into, and the one that lists them.
#[derive(Clone, Copy)]
struct Large {
    name: &'static str,
    flags: u64,
    index: SectionId,
}

impl<'data> Builder<'data> {
    pub fn new(host: &'static Host, relocatable: bool) -> Self {
        let mut object = ObjectFile::new(host);
        // This object is the first input, and gold takes the segment of the first section that it keeps
        // for the start of the program. With a writable one, `-pg` programs crash.
        let strings = object.add_section(".rodata.offlink", SHT_PROGBITS, READ_ONLY | RETAINED, 1);
        let retained = object.add_section(
            ".data.rel.ro.offlink.retained",
            SHT_PROGBITS,
            WRITABLE | RETAINED,
            POINTER_SIZE,
        );
        let data = object.add_section(".data.rel.ro", SHT_PROGBITS, WRITABLE, POINTER_SIZE);
        Self { object, strings, data, retained, relocatable, large: None }
    }

    /// Nothing refers to entries but the symbols at their section's ends, which lld does not count
    /// as a use. Pointers from a retained section keep them under --gc-sections with every linker.
    pub fn retain(&mut self, entry_symbols: &[&[u8]]) {
        for name in entry_symbols {
            let symbol = self.object.external(name, Reference::WeakHidden);
            self.object.push_pointer(self.retained, symbol, 0);
        }
    }

    /// Leaves the mark by which `offlink check` knows who linked the code for this runtime.
    pub fn mark(&mut self, kind: OffloadKind, drops_unused: bool) {
        let section = self.object.add_section(mark::SECTION, SHT_PROGBITS, READ_ONLY | RETAINED, 1);
        // Not every linker knows the flag.
        let start = self.object.label(section, format!("offlink.{}.mark", kind.name()));
        self.object.push_pointer(self.retained, start, 0);
        self.object.push_bytes(section, mark::text(kind));
        if drops_unused {
            self.object.push_bytes(section, [mark::UNUSED_DROPPED.as_bytes(), b"\0"].concat());
        }
    }

    /// Tells a later run of nvlink, as when nvcc links the program, to leave these modules alone.
    pub fn list_linked_modules(&mut self, hooks: &[Hook]) {
        let ids = Vec::from_iter(hooks.iter().filter_map(Hook::module_id));
        if !ids.is_empty() {
            let section =
                self.object.add_section(linked_modules::SECTION, SHT_PROGBITS, READ_ONLY, 1);
            self.object.push_bytes(section, linked_modules::write(&ids));
        }
    }

    /// Has all images go into sections of this name.
    pub fn use_large_section(&mut self, name: &'static str, flags: u64) {
        let index =
            self.object.add_section(LARGE_INDEX, SHT_PROGBITS, WRITABLE | RETAINED, POINTER_SIZE);
        self.large = Some(Large { name, flags: flags | self.object.host.large_flag, index });
    }

    /// A new section for records with pointers.
    pub fn writable_section(&mut self, name: &str) -> SectionId {
        self.object.add_section(name, SHT_PROGBITS, WRITABLE, POINTER_SIZE)
    }

    pub fn offload_binary_section(&mut self) -> SectionId {
        // In COFF nothing but the name says that these are finished. In ELF, LLVM's wrapper would
        // link whatever has the type again, and the program would not start.
        let (name, kind) = if self.relocatable || self.object.host.is_coff {
            (offload_binary::RELOCATABLE_SECTION, SHT_PROGBITS)
        } else {
            (offload_binary::SECTION, SHT_LLVM_OFFLOADING)
        };
        self.image_section(name, kind, POINTER_SIZE)
    }

    pub fn image_section(
        &mut self,
        name: &str,
        kind: elf::SectionType,
        alignment: u64,
    ) -> SectionId {
        match self.large {
            Some(large) => {
                self.object.add_section(large.name, SHT_PROGBITS, large.flags, alignment)
            }
            None => self.object.add_section(name, kind, READ_ONLY, alignment),
        }
    }

    /// Appends `contents`, which `start` names.
    pub fn push_container(&mut self, section: SectionId, start: SymbolId, contents: Chunks<'data>) {
        if let Some(Large { index, .. }) = self.large {
            self.object.push_pointer(index, start, 0);
            self.object.push_u64(index, contents.size());
        }
        self.object.sections[section].contents.append(contents);
    }

    /// `struct unit` of the stencil.
    pub fn unit(&mut self, kind: OffloadKind, record: SymbolId, data: UnitData) -> SymbolId {
        let UnitData { tables, managed, modules } = data;
        let state = self.state(kind, modules);

        let tables_start = self.label(kind, "tables");
        for table in tables {
            self.push_bounds(self.data, table);
            let wanted_kind = if table.layout == Layout::Llvm21 { kind.number().into() } else { 0 };
            self.object.push_u32(self.data, table.layout.entry_size() as u32);
            self.object.push_u32(self.data, wanted_kind);
        }
        let managed_start = self.label(kind, "managed");
        for variable in managed {
            for name in [variable.initial_value, variable.pointer] {
                let symbol = self.object.external(name, Reference::Ordinary);
                self.object.push_pointer(self.data, symbol, 0);
            }
            self.object.push_u64(self.data, variable.alignment);
        }
        let unit = self.label(kind, "unit");
        // Each array ends where the next thing starts.
        let (tables_end, managed_end) = (managed_start, unit);
        for symbol in [record, tables_start, tables_end, managed_start, managed_end, state] {
            self.object.push_pointer(self.data, symbol, 0);
        }
        unit
    }

    /// `struct state` of the stencil.
    fn state(&mut self, kind: OffloadKind, modules: usize) -> SymbolId {
        let section = self.writable_section(".data");
        let state = self.object.label(section, format!("offlink.{}.state", kind.name()));
        self.object.push_null(section); // handle
        self.object.push_u32(section, modules as u32);
        self.object.push_u32(section, 0); // modules_joined
        // Each module's fat binary, a null, and each module's callback.
        self.object.push_bytes(section, vec![0; POINTER_SIZE as usize * (2 * modules + 1)]);
        state
    }

    /// Appends the addresses of both ends of `table`, as the host linker will have joined it.
    pub fn push_bounds(&mut self, data: SectionId, table: &Table) {
        if self.object.host.is_coff {
            // The linker sorts the parts of a section by their suffixes, and the entries have `$OE`.
            for suffix in ["$OA", "$OZ"] {
                let section = self.object.add_section(
                    &format!("{}{suffix}", table.section),
                    SHT_PROGBITS,
                    READ_ONLY,
                    POINTER_SIZE,
                );
                let bound =
                    self.object.label(section, format!("offlink.{}{suffix}", table.section));
                self.object.push_pointer(data, bound, 0);
            }
            return;
        }
        // The linker defines the bounds only if the section exists.
        if self.object.sections.iter().all(|section| section.name != table.section) {
            let section = self.object.add_section(table.section, SHT_PROGBITS, WRITABLE, 1);
            let anchor = self.object.label(section, format!("offlink.{}", table.section));
            self.object.push_pointer(self.retained, anchor, 0);
        }
        for end in ["start", "stop"] {
            let symbol = self
                .object
                .external(format!("__{end}_{}", table.section).as_bytes(), Reference::Hidden);
            self.object.push_pointer(data, symbol, 0);
        }
    }

    /// Without these, a linker makes the stack executable and turns control-flow protection off.
    pub fn add_notes(&mut self) {
        self.object.add_section(".note.GNU-stack", SHT_PROGBITS, 0, 1);
        let Some([property, value]) = self.object.host.protection else { return };
        let note = self.object.add_section(".note.gnu.property", elf::SHT_NOTE, READ_ONLY, 8);
        let owner = b"GNU\0";
        // The property's type, the size of its value, the value, and padding.
        let description = [property, size_of_val(&value) as u32, value, 0];
        self.object.push_u32(note, owner.len() as u32);
        self.object.push_u32(note, size_of_val(&description) as u32);
        self.object.push_u32(note, elf::NT_GNU_PROPERTY_TYPE_0.0);
        self.object.push_bytes(note, owner);
        for word in description {
            self.object.push_u32(note, word);
        }
    }

    fn label(&mut self, kind: OffloadKind, what: &str) -> SymbolId {
        self.object.label(self.data, format!("offlink.{}.{what}", kind.name()))
    }
}
