//! SPIR-V: the names that a module shares, and the ELF file that Intel's OpenMP runtime wants around it.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use object::elf;
use object::write::elf::{FileHeader, SectionHeader};

use crate::bytes::{Field, Fields};
use crate::elf::{Elf, lay_out};
use crate::strings::StringTable;
use crate::{Chunks, Result, Symbol, SymbolState};

const HEADER_SIZE: u64 = 20;
const WORD_SIZE: u64 = 4;
// The first word of an instruction.
const OPCODE: Field = Field::u16(0);
const WORD_COUNT: Field = Field::u16(2);

const OP_NAME: u64 = 5;
const OP_ENTRY_POINT: u64 = 15;
const OP_FUNCTION: u64 = 54;
const OP_VARIABLE: u64 = 59;
const OP_DECORATE: u64 = 71;
const LINKAGE_ATTRIBUTES: u64 = 41;
/// The storage class of a device's global memory.
const CROSS_WORKGROUP: u64 = 5;
const IMPORT: u64 = 1;
const LINK_ONCE: u64 = 2;

const INTEL_GPU: elf::Machine = elf::Machine(205);
const INTEL_SECTION: &str = "__openmp_offload_spirv_0";
const INTEL_OWNER: &[u8] = b"INTELONEOMPOFFLOAD\0";
/// By type: the version; image 0 is SPIR-V and has no options; there is one image.
const INTEL_NOTES: [(u32, &[u8]); 3] = [(1, b"1.0"), (3, b"0\x001\0\0"), (2, b"1")];

/// The kernels, and what the module imports and exports.
pub(crate) fn symbols(data: &[u8]) -> Result<Vec<Symbol<'_>>> {
    let module = Fields { data, format: "the SPIR-V module" };
    let (mut kernels, mut linked, mut functions) = (Vec::new(), Vec::new(), HashSet::default());
    let (mut names, mut variables) = (HashMap::default(), Vec::new());
    let mut at = HEADER_SIZE;
    while at < data.len() as u64 {
        let instruction = module.part(at, WORD_SIZE * module.number(WORD_COUNT.at(at))?)?;
        let size = instruction.data.len() as u64;
        at += size;
        // Counted from the word of the opcode, as in the specification.
        let word = |index: u64| instruction.number(Field::u32(index * WORD_SIZE));
        let string_at = |index: u64| instruction.c_string(index * WORD_SIZE);
        match instruction.number(OPCODE)? {
            // The execution model, the function, its name.
            OP_ENTRY_POINT => kernels.push(string_at(3)?),
            // The id, its name.
            OP_NAME => {
                names.insert(word(1)?, string_at(2)?);
            }
            // The type, the id, the storage class.
            OP_VARIABLE if word(3)? == CROSS_WORKGROUP => variables.push(word(2)?),
            // The type, the id.
            OP_FUNCTION => {
                functions.insert(word(2)?);
            }
            // The id, the decoration, the name, and last the type of linkage.
            OP_DECORATE if word(2)? == LINKAGE_ATTRIBUTES => {
                let linkage = word(size / WORD_SIZE - 1)?;
                linked.push((word(1)?, string_at(3)?, linkage));
            }
            _ => {}
        }
    }
    let defined = |name| Symbol { state: SymbolState::Defined, ..Symbol::reference(name) };
    // A linked module exports nothing, and its driver finds variables by their names for debugging.
    for (id, ..) in &linked {
        names.remove(id);
    }
    let variables = variables
        .iter()
        .filter_map(|id| Some(Symbol { state: SymbolState::Local, ..defined(names.get(id)?) }));
    let linked = linked.into_iter().map(|(id, name, linkage)| match linkage {
        IMPORT => Symbol { weak: name.starts_with_str("__spirv_"), ..Symbol::reference(name) },
        _ => Symbol {
            weak: linkage == LINK_ONCE,
            function: functions.contains(&id),
            ..defined(name)
        },
    });
    // Only SYCL's linker sees two of a kernel, and it keeps one.
    let kernels = kernels.into_iter().map(|name| Symbol {
        weak: true,
        function: true,
        kernel: true,
        ..defined(name)
    });
    Ok(linked.chain(kernels).chain(variables).collect())
}

/// `module` as an image for Intel's OpenMP runtime.
pub fn wrap_for_intel(module: &[u8]) -> Result<Chunks<'_>> {
    let mut notes = Chunks::default();
    for (kind, text) in INTEL_NOTES {
        let sizes = [INTEL_OWNER.len() as u32, text.len() as u32, kind];
        for part in [sizes.map(u32::to_le_bytes).as_flattened(), INTEL_OWNER, text] {
            notes.push(part.to_vec());
            notes.align(4);
        }
    }
    let names =
        [".note.inteloneompoffload", INTEL_SECTION, ".strtab", ".shstrtab"].map(str::as_bytes);
    let table = StringTable::new(names);
    let parts = [
        (elf::SHT_NOTE, 0, notes),
        (elf::SHT_PROGBITS, 0, module.into()),
        (elf::SHT_STRTAB, 1, b"\0".into()),
        (elf::SHT_STRTAB, 1, table.bytes.clone().into()),
    ];
    let sections = names.into_iter().zip(parts).map(|(name, (sh_type, sh_addralign, contents))| {
        let sh_name = table.offset(name) as u32;
        (SectionHeader { sh_name, sh_type, sh_addralign, ..SectionHeader::default() }, contents)
    });
    let shstrtab_index = names.len() as u32;
    let header = FileHeader { e_type: elf::ET_DYN, e_machine: INTEL_GPU, ..FileHeader::default() };
    lay_out(&header, sections.collect(), shstrtab_index)
}

/// The module inside such an image; `None` if `file` is another.
pub(crate) fn inside<'data>(file: &Elf<'data>) -> Option<&'data [u8]> {
    if file.machine() != INTEL_GPU {
        return None;
    }
    file.contents_by_name(INTEL_SECTION)
}
