//! The data of the registration object: the images, and the records that lead runtimes to them.

use object::elf::{self, SHT_PROGBITS};
use offlink_formats::entries::{Layout, Table};
use offlink_formats::offload_binary::{self, SHT_LLVM_OFFLOADING};
use offlink_formats::program::LARGE_INDEX;
use offlink_formats::{
    Chunks, Error, Hook, HookKind, ManagedVariable, OffloadKind, Result, Target, bundle, fatbin,
};

use crate::object_file::{ObjectFile, Reference, SectionId, SymbolId};
use crate::{LargeSection, Payload, Registration, stencil, total_size};

const READ_ONLY: u64 = elf::SHF_ALLOC.0;
pub(crate) const WRITABLE: u64 = elf::SHF_ALLOC.0 | elf::SHF_WRITE.0;

/// mold does not notice when an offset in its unwind tables overflows; exceptions then end the program.
const MOST_WITHOUT_LARGE_SECTION: u64 = 3 << 29;

pub(crate) fn build(registration: Registration) -> Result<ObjectFile> {
    let Registration {
        host,
        payloads,
        tables,
        entry_symbols,
        managed,
        hooks,
        needs_modules,
        relocatable,
        large_section,
    } = registration;
    let mut object = ObjectFile::new(host);
    // This object is the first input, and gold takes the segment of the first section that it keeps
    // for the start of the program. With a writable one, `-pg` programs crash.
    let strings =
        object.add_section(".rodata.offlink", SHT_PROGBITS, READ_ONLY | elf::SHF_GNU_RETAIN.0, 1);
    // Nothing refers to entries but the symbols at their section's ends, which lld does not count
    // as a use. Pointers from a retained section keep them under --gc-sections with every linker.
    let retained = object.add_section(
        ".data.rel.ro.offlink.retained",
        SHT_PROGBITS,
        WRITABLE | elf::SHF_GNU_RETAIN.0,
        8,
    );
    // A Windows linker drops only sections that are marked as optional.
    for name in entry_symbols.into_iter().filter(|_| !host.is_coff) {
        let symbol = object.external(name, Reference::WeakHidden);
        object.push_pointer(retained, symbol, 0);
    }
    let data = object.add_section(".data.rel.ro", SHT_PROGBITS, WRITABLE, 8);
    let size = total_size(&payloads);
    let large = match large_section.filter(|_| !host.is_coff) {
        Some(LargeSection::Unavailable) if size > MOST_WITHOUT_LARGE_SECTION => {
            return Err(Error(format!(
                "the device images take {size} bytes, and mold cannot place more than 1.5 GiB; link with lld, GNU ld or gold"
            )));
        }
        Some(LargeSection::Unavailable) | None => None,
        Some(LargeSection::ReadOnly) => Some((".lrodata", READ_ONLY)),
        Some(LargeSection::Writable) => Some((".ldata", WRITABLE)),
    };
    let large = large.map(|(name, flags)| Large {
        name,
        flags: flags | host.large_flag,
        index: object.add_section(LARGE_INDEX, SHT_PROGBITS, WRITABLE | elf::SHF_GNU_RETAIN.0, 8),
    });
    let mut builder = Builder { object, strings, data, retained, large };

    for payload in payloads {
        let kind = payload.kind();
        let own: Vec<Table> =
            tables.iter().filter(|used| used.0 == kind).map(|used| used.1).collect();
        let is_module =
            |hook: &&Hook| kind == OffloadKind::Cuda && hook.kind == HookKind::CudaModule;
        let modules = hooks.iter().filter(is_module).count();
        let unit = match payload {
            Payload::OpenMp(images) => {
                // The runtime takes one table, and that of LLVM 22 crashes on another kind's entries.
                // If need be, the code gathers a table at start-up.
                let is_shared = tables.iter().any(|used| used.0 != kind && own.contains(&used.1));
                let gathered = if is_shared || own.len() > 1 { &own[..] } else { &[] };
                let record = builder.openmp_descriptor(&images, own.first(), relocatable);
                builder.unit(kind, record, gathered, &[], 0)
            }
            Payload::Sycl { binaries, described } => {
                let record = builder.sycl_record(&binaries, described, relocatable)?;
                builder.unit(kind, record, &[], &[], 0)
            }
            Payload::FatBinary(_, contents) => {
                let record = builder.fat_binary_record(kind, contents, modules);
                builder.unit(kind, record, &own, &managed, modules)
            }
        };
        stencil::add_code(&mut builder.object, kind, unit)?;
    }
    for hook @ Hook { kind, name, .. } in hooks {
        let local = builder.object.local(match kind {
            HookKind::HipFatBinary => "offlink.hip.fatbin",
            HookKind::HipHandle => "offlink.hip.state",
            HookKind::CudaModule => "offlink_join_module",
        });
        local.into_iter().for_each(|local| builder.object.export(name, local));
        if let Some(record) = hook.module_record().filter(|_| needs_modules) {
            builder.object.external(&record, Reference::Ordinary);
        }
    }
    if !host.is_coff {
        builder.add_notes();
    }
    Ok(builder.object)
}

pub(crate) struct Builder<'data> {
    pub object: ObjectFile<'data>,
    pub strings: SectionId,
    data: SectionId,
    retained: SectionId,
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
    /// The runtime is given the images themselves; their wrapping is for tools that inspect programs.
    fn openmp_descriptor(
        &mut self,
        images: &[(&Target, &'data [u8])],
        table: Option<&Table>,
        relocatable: bool,
    ) -> SymbolId {
        let section = self.offload_binary_section(relocatable);
        let data = self.object.add_section(".data", SHT_PROGBITS, WRITABLE, 8);
        let list = self.object.label(data, "offlink.openmp.images".into());
        let push_entries = |builder: &mut Self| match table {
            Some(table) => builder.push_bounds(data, table),
            None => (0..2).for_each(|_| builder.object.push_pointer(data, list, 0)),
        };
        for (number, &(target, bytes)) in images.iter().enumerate() {
            let start = self.object.label(section, format!("offlink.openmp.image.{number}"));
            let (binary, offset) = offload_binary::write(OffloadKind::OpenMp, target, bytes);
            self.push_container(section, start, binary);
            self.object.push_pointer(data, start, offset);
            self.object.push_pointer(data, start, offset + bytes.len() as u64);
            push_entries(self);
        }
        let descriptor = self.object.label(data, "offlink.openmp.descriptor".into());
        self.object.push_words(data, &[images.len() as u32, 0]);
        self.object.push_pointer(data, list, 0);
        push_entries(self);
        descriptor
    }

    fn fat_binary_record(
        &mut self,
        kind: OffloadKind,
        contents: Chunks<'data>,
        modules: usize,
    ) -> SymbolId {
        let (name, record_name, magic, alignment) = match kind {
            OffloadKind::Cuda => (fatbin::SECTION, ".nvFatBinSegment", 0x4662_43b1, 8),
            _ => (bundle::HIP_SECTION, ".hipFatBinSegment", 0x4849_5046, bundle::HIP_ALIGNMENT),
        };
        let section = self.image_section(name, SHT_PROGBITS, alignment);
        let start = self.object.label(section, format!("offlink.{}.fatbin", kind.name()));
        self.push_container(section, start, contents);

        let section = self.object.add_section(record_name, SHT_PROGBITS, WRITABLE, 8);
        let record = self.object.label(section, format!("offlink.{}.record", kind.name()));
        // In version 2 the last field leads to the modules' own fat binaries. The code fills it in.
        self.object.push_words(section, &[magic, if modules > 0 { 2 } else { 1 }]);
        self.object.push_pointer(section, start, 0);
        self.object.push_words(section, &[0, 0]);
        record
    }

    pub fn offload_binary_section(&mut self, relocatable: bool) -> SectionId {
        // In COFF nothing but the name says that these are finished. In ELF, LLVM's wrapper would
        // link whatever has the type again, and the program would not start.
        match relocatable || self.object.host.is_coff {
            true => self.image_section(offload_binary::RELOCATABLE_SECTION, SHT_PROGBITS, 8),
            false => self.image_section(offload_binary::SECTION, SHT_LLVM_OFFLOADING, 8),
        }
    }

    fn image_section(&mut self, name: &str, kind: elf::SectionType, alignment: u64) -> SectionId {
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
            self.object.sections[index].contents.push(contents.size().to_le_bytes().to_vec());
        }
        self.object.sections[section].contents.append(contents);
    }

    /// `struct unit` of the stencil.
    fn unit(
        &mut self,
        kind: OffloadKind,
        record: SymbolId,
        tables: &[Table],
        managed: &[ManagedVariable],
        modules: usize,
    ) -> SymbolId {
        let state = self.object.add_section(".data", SHT_PROGBITS, WRITABLE, 8);
        let state_start = self.object.label(state, format!("offlink.{}.state", kind.name()));
        self.object.push_words(state, &[0, 0, modules as u32, 0]);
        self.object.sections[state].contents.push(vec![0; 8 * (2 * modules + 1)]);

        let tables_start = self.label(kind, "tables");
        for table in tables {
            self.push_bounds(self.data, table);
            let wanted_kind = if table.layout == Layout::Llvm21 { kind.number().into() } else { 0 };
            self.object.push_words(self.data, &[table.layout.entry_size() as u32, wanted_kind]);
        }
        let managed_start = self.label(kind, "managed");
        for variable in managed {
            for name in [variable.initial_value, variable.pointer] {
                let symbol = self.object.external(name, Reference::Ordinary);
                self.object.push_pointer(self.data, symbol, 0);
            }
            self.object.sections[self.data]
                .contents
                .push(variable.alignment.to_le_bytes().to_vec());
        }
        let unit = self.label(kind, "unit");
        for symbol in [record, tables_start, managed_start, managed_start, unit, state_start] {
            self.object.push_pointer(self.data, symbol, 0);
        }
        unit
    }

    /// Appends the addresses of both ends of `table`, as the host linker will have joined it.
    fn push_bounds(&mut self, data: SectionId, table: &Table) {
        if self.object.host.is_coff {
            // The linker sorts the parts of a section by their suffixes, and the entries have `$OE`.
            for suffix in ["$OA", "$OZ"] {
                let section = self.object.add_section(
                    &format!("{}{suffix}", table.section),
                    SHT_PROGBITS,
                    READ_ONLY,
                    8,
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
    fn add_notes(&mut self) {
        self.object.add_section(".note.GNU-stack", SHT_PROGBITS, 0, 1);
        let Some([property, value]) = self.object.host.protection else { return };
        let note = self.object.add_section(".note.gnu.property", elf::SHT_NOTE, READ_ONLY, 8);
        let owner = u32::from_le_bytes(*b"GNU\0");
        self.object.push_words(
            note,
            &[4, 16, elf::NT_GNU_PROPERTY_TYPE_0.0, owner, property, 4, value, 0],
        );
    }

    fn label(&mut self, kind: OffloadKind, what: &str) -> SymbolId {
        self.object.label(self.data, format!("offlink.{}.{what}", kind.name()))
    }
}
