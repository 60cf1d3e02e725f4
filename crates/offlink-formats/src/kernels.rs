//! The kernels of an image, with what each takes of the GPU.

use foldhash::HashMap;
use object::LittleEndian as LE;
use object::elf;
use object::read::SymbolIndex;
use object::read::elf::SectionHeader;
use offlink_bitcode::Bitcode;
use rmpv::ValueRef;

use crate::bytes::{Field, Fields};
use crate::elf::Elf;
use crate::{Content, Error, Image, Result, SymbolState};

pub(crate) const NT_AMDGPU_METADATA: u32 = 32;
/// AMD's metadata nests five deep.
pub(crate) const MAX_METADATA_DEPTH: usize = 64;

// A record of a cubin's `.nv.info`.
const FORMAT: Field = Field::u8(0);
const ATTRIBUTE: Field = Field::u8(1);
const VALUE_SIZE: Field = Field::u16(2);
const FUNCTION_SYMBOL: Field = Field::u32(4);
const FUNCTION_VALUE: Field = Field::u32(8);
/// The format of a record that states the size of its value.
const EIFMT_SVAL: u64 = 4;
const EIATTR_MIN_STACK_SIZE: u64 = 0x12;
const EIATTR_REGCOUNT: u64 = 0x2f;

/// One kernel. Only machine code has figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel<'data> {
    /// Its symbol.
    pub name: &'data [u8],
    /// The bytes of its own code, without the functions that it calls.
    pub code_size: Option<u64>,
    /// Its registers for each thread: on AMDGPU, the vector ones.
    pub registers: Option<u64>,
    /// AMDGPU's scalar registers.
    pub scalar_registers: Option<u64>,
    /// How many vector and scalar registers are spilled. Only AMDGPU's images say.
    pub spills: Option<u64>,
    /// The bytes of shared memory (LDS) that it takes before any is added at launch.
    pub shared: Option<u64>,
    /// The bytes of stack and local memory for each thread.
    pub scratch: Option<u64>,
}

impl<'data> Image<'data> {
    /// Its kernels; none if it is in a format that offlink does not read.
    pub fn kernels(&self) -> Result<Vec<Kernel<'data>>> {
        let named = |name| Kernel { name, ..Kernel::default() };
        if self.content() == Content::Bitcode {
            let modules = Bitcode::parse(self.bytes())?.modules()?;
            let globals = modules.iter().flat_map(|module| &module.globals);
            let kernels = globals.filter(|global| global.is_kernel() && global.is_definition());
            return Ok(kernels.map(|global| named(global.name)).collect());
        }
        let defined =
            self.symbols()?.iter().filter(|symbol| symbol.state != SymbolState::Undefined);
        let is_region = |name: &[u8]| name.starts_with(b"__omp_offloading_");
        let marked =
            defined.filter(|symbol| symbol.kernel || symbol.function && is_region(symbol.name));
        let mut kernels: Vec<_> = marked.map(|symbol| named(symbol.name)).collect();
        if self.content() == Content::Elf {
            let file = Elf::parse(self.bytes())?;
            match file.machine() {
                elf::EM_AMDGPU => kernels = amdgpu_kernels(&file)?,
                elf::EM_CUDA => add_cubin_resources(&file, &mut kernels)?,
                _ => {}
            }
            let sizes = function_sizes(&file)?;
            for kernel in &mut kernels {
                kernel.code_size = sizes.get(kernel.name).copied();
            }
        }
        Ok(kernels)
    }
}

fn function_sizes<'data>(file: &Elf<'data>) -> Result<HashMap<&'data [u8], u64>> {
    let mut sizes = HashMap::default();
    for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let table = file.symbols(kind)?;
        for symbol in table.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC) {
            sizes.insert(table.symbol_name(LE, symbol)?, symbol.st_size.get(LE));
        }
    }
    Ok(sizes)
}

fn amdgpu_kernels<'data>(file: &Elf<'data>) -> Result<Vec<Kernel<'data>>> {
    let mut kernels = Vec::new();
    for metadata in amdgpu_metadata(file)? {
        for record in amdgpu_records(&metadata)? {
            kernels.push(amdgpu_kernel(record).ok_or_else(|| damaged("a kernel has no name"))?);
        }
    }
    Ok(kernels)
}

/// An image that was linked from several objects has a note for each.
pub(crate) fn amdgpu_metadata<'data>(file: &Elf<'data>) -> Result<Vec<ValueRef<'data>>> {
    let mut notes = Vec::new();
    for section in file.sections.iter() {
        for note in section.notes(LE, file.data)?.into_iter().flatten() {
            let note = note?;
            if note.name() != b"AMDGPU" || note.n_type(LE).0 != NT_AMDGPU_METADATA {
                continue;
            }
            let metadata =
                rmpv::decode::read_value_ref_with_max_depth(&mut note.desc(), MAX_METADATA_DEPTH)
                    .map_err(damaged)?;
            notes.push(metadata);
        }
    }
    Ok(notes)
}

/// One for each kernel.
pub(crate) fn amdgpu_records<'a, 'data>(
    note: &'a ValueRef<'data>,
) -> Result<&'a [ValueRef<'data>]> {
    match field(note, "amdhsa.kernels") {
        Some(ValueRef::Array(records)) => Ok(records),
        _ => Err(damaged("it has no list of kernels")),
    }
}

pub(crate) fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::BadKernelMetadata(problem.to_string())
}

pub(crate) fn amdgpu_kernel<'data>(record: &ValueRef<'data>) -> Option<Kernel<'data>> {
    let number = |key| field(record, key)?.as_u64();
    let ValueRef::String(name) = field(record, ".name")? else { return None };
    Some(Kernel {
        name: name.into_str()?.as_bytes(),
        code_size: None,
        registers: number(".vgpr_count"),
        scalar_registers: number(".sgpr_count"),
        spills: [".vgpr_spill_count", ".sgpr_spill_count"]
            .into_iter()
            .filter_map(number)
            .reduce(u64::saturating_add),
        shared: number(".group_segment_fixed_size"),
        scratch: number(".private_segment_fixed_size"),
    })
}

pub(crate) fn field<'a, 'data>(map: &'a ValueRef<'data>, key: &str) -> Option<&'a ValueRef<'data>> {
    let ValueRef::Map(pairs) = map else { return None };
    pairs.iter().find(|(name, _)| *name == ValueRef::from(key)).map(|(_, value)| value)
}

fn add_cubin_resources<'data>(file: &Elf<'data>, kernels: &mut [Kernel<'data>]) -> Result<()> {
    let symbols = file.symbols(elf::SHT_SYMTAB)?;
    let (mut section_sizes, mut attributes) = (HashMap::default(), HashMap::default());
    for section in file.sections.iter() {
        let name = file.name(section)?;
        section_sizes.insert(name, section.sh_size(LE));
        if name != b".nv.info" {
            continue;
        }
        let info = Fields { data: file.contents(section)?, format: "the section .nv.info" };
        let mut at = 0;
        while at < info.data.len() as u64 {
            let format = info.number(FORMAT.at(at))?;
            let attribute = info.number(ATTRIBUTE.at(at))?;
            if format == EIFMT_SVAL {
                if matches!(attribute, EIATTR_MIN_STACK_SIZE | EIATTR_REGCOUNT) {
                    let index = SymbolIndex(info.number(FUNCTION_SYMBOL.at(at))? as usize);
                    let function = symbols.symbol_name(LE, symbols.symbol(index)?)?;
                    attributes.insert((function, attribute), info.number(FUNCTION_VALUE.at(at))?);
                }
                at += info.number(VALUE_SIZE.at(at))?;
            }
            at += VALUE_SIZE.end();
        }
    }
    for kernel in kernels {
        let size = |prefix: &str| {
            *section_sizes.get(&[prefix.as_bytes(), kernel.name].concat()[..]).unwrap_or(&0)
        };
        kernel.shared = Some(size(".nv.shared."));
        let stack = *attributes.get(&(kernel.name, EIATTR_MIN_STACK_SIZE)).unwrap_or(&0);
        // With recursion the linker cannot tell, and writes -1.
        if stack != u32::MAX.into() {
            kernel.scratch = Some(stack.saturating_add(size(".nv.local.")));
        }
        kernel.registers = attributes.get(&(kernel.name, EIATTR_REGCOUNT)).copied();
    }
    Ok(())
}
