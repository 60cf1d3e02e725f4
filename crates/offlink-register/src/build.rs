//! Puts the registration object together: for each runtime, its data and then its code.

use offlink_formats::entries::Table;
use offlink_formats::{Hook, HookKind, OffloadKind};

use crate::builder::{Builder, READ_ONLY, UnitData, WRITABLE};
use crate::object_file::{ObjectFile, Reference};
use crate::registration::{LargeSection, Payload, Registration, total_size};
use crate::{Error, stencil};

/// mold does not notice when an offset in its unwind tables overflows; exceptions then end the program.
const MOST_WITHOUT_LARGE_SECTION: u64 = 3 << 29;

/// Builds the object.
pub fn build(registration: Registration) -> Result<ObjectFile, Error> {
    let Registration {
        host,
        payloads,
        tables,
        entry_symbols,
        managed,
        hooks,
        needs_modules,
        drops_unused,
        relocatable,
        large_section,
    } = registration;
    let mut builder = Builder::new(host, relocatable);
    // A Windows linker drops only sections that are marked as optional, and has no large ones.
    if !host.is_coff {
        builder.retain(&entry_symbols);
        match large_section {
            Some(LargeSection::ReadOnly) => builder.use_large_section(".lrodata", READ_ONLY),
            Some(LargeSection::Writable) => builder.use_large_section(".ldata", WRITABLE),
            Some(LargeSection::Unavailable) => {
                let size = total_size(&payloads);
                if size > MOST_WITHOUT_LARGE_SECTION {
                    return Err(Error::TooLargeForMold { size });
                }
            }
            None => {}
        }
    }

    for payload in payloads {
        let kind = payload.kind();
        builder.mark(kind, drops_unused && kind == OffloadKind::Cuda);
        let own_tables: Vec<Table> =
            tables.iter().filter(|(user, _)| *user == kind).map(|(_, table)| *table).collect();
        let mut data = UnitData::default();
        let record = match payload {
            Payload::OpenMp(images) => {
                // The runtime takes one table, and that of LLVM 22 crashes on another kind's entries.
                // If need be, the code gathers a table at start-up.
                let is_shared =
                    tables.iter().any(|(user, table)| *user != kind && own_tables.contains(table));
                if is_shared || own_tables.len() > 1 {
                    data.tables = &own_tables;
                }
                builder.openmp_descriptor(&images, own_tables.first())
            }
            Payload::Sycl { binaries, described } => builder.sycl_record(&binaries, described)?,
            Payload::FatBinary(_, contents) => {
                data.tables = &own_tables;
                data.managed = &managed;
                if kind == OffloadKind::Cuda {
                    data.modules =
                        hooks.iter().filter(|hook| hook.kind == HookKind::CudaModule).count();
                }
                builder.fat_binary_record(kind, contents, data.modules > 0)
            }
        };
        let unit = builder.unit(kind, record, data);
        stencil::add_code(&mut builder.object, kind, unit)?;
    }
    for hook in &hooks {
        define_hook(&mut builder.object, hook);
        if needs_modules && let Some(record) = hook.module_record() {
            builder.object.external(&record, Reference::Ordinary);
        }
    }
    if !host.is_coff {
        builder.list_linked_modules(&hooks);
        builder.add_notes();
    }
    Ok(builder.object)
}

/// The hook stays undefined if the object has nothing for its runtime.
fn define_hook(object: &mut ObjectFile, hook: &Hook) {
    let local_name = match hook.kind {
        HookKind::HipFatBinary => "offlink.hip.fatbin",
        HookKind::HipHandle => "offlink.hip.state",
        HookKind::CudaModule => "offlink_join_module",
    };
    if let Some(local) = object.local(local_name) {
        object.export(hook.name, local);
    }
}
