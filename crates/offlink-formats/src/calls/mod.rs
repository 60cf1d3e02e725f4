//! Reads what a finished program registers by calls, as code from nvcc, from clang's old driver and
//! from any build without `-fgpu-rdc` does. Such code has no table, only a constructor like this:
//!
//! ```c
//! __cudaRegisterFunction(handle, stub, "_Z4kernv", "_Z4kernv", -1, 0, ...);
//! __cudaRegisterVar(handle, &count, "count", "count", 0, sizeof count, ...);
//! ```
//!
//! The callee has no name in a stripped program with a static runtime. So it is known by its calls:
//! most of them pass one string as both the third and the fourth argument, and one of those strings
//! names something in an image, or comes with the arguments that only a kernel has.

mod aarch64;
mod x86_64;

use foldhash::HashMap;
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::SectionHeader;

use crate::elf::{Elf, is_allocated};
use crate::entries::OffloadEntry;
use crate::{Image, OffloadKind, Result, SymbolState};

/// The sections with the records that such a constructor hands to the runtime.
const RECORD_SECTIONS: [&str; 2] = [".hipFatBinSegment", ".nvFatBinSegment"];

/// One call, with the arguments that the code just before it sets to constants.
struct Call {
    /// The address of the function, or of the pointer to it.
    callee: u64,
    /// The third to the sixth.
    arguments: [Option<u64>; 4],
}

/// How one function is called.
#[derive(Default)]
struct Callee<'data> {
    /// The strings that calls pass twice.
    names: Vec<&'data [u8]>,
    /// How many calls are known to pass something else. A loop over a table passes nothing known.
    other_calls: usize,
    /// Whether a call with a name goes on with "no limit on threads" and a null pointer.
    takes_kernels: bool,
}

/// What the code of `file` registers. Empty for a processor whose code offlink cannot read.
pub(crate) fn registered<'data>(
    file: &Elf<'data>,
    images: &[Image<'data>],
) -> Result<Vec<OffloadEntry<'data>>> {
    if RECORD_SECTIONS.iter().all(|name| file.contents_by_name(name).is_none()) {
        return Ok(Vec::new());
    }
    let mut callees = callees(file)?;
    callees.retain(|callee| callee.names.len() >= callee.other_calls);
    if callees.is_empty() {
        return Ok(Vec::new());
    }
    let defined = defined_in(images)?;
    let mut entries = Vec::new();
    for Callee { names, takes_kernels, .. } in callees {
        let known: Vec<_> = names.iter().filter_map(|name| defined.get(name)).collect();
        if known.is_empty() && !takes_kernels {
            continue;
        }
        // A name that both runtimes have does not tell which this function belongs to.
        let kind = known.iter().find_map(|definition| definition.kind);
        let is_kernel = Some(takes_kernels || known.iter().all(|definition| definition.is_kernel));
        entries.extend(names.into_iter().map(|name| OffloadEntry::new(name, kind, is_kernel)));
    }
    Ok(entries)
}

/// The functions that are passed a string twice, in the order of their addresses.
fn callees<'data>(file: &Elf<'data>) -> Result<Vec<Callee<'data>>> {
    let (mut code, mut data) = (Vec::new(), Vec::new());
    for section in file.sections.iter().filter(|section| is_allocated(section)) {
        let is_code = section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 != 0;
        let list = if is_code { &mut code } else { &mut data };
        list.push((section.sh_addr(LE), file.contents(section)?));
    }
    let string_at = |address: u64| {
        let rest = data.iter().find_map(|&(start, bytes): &(u64, &'data [u8])| {
            bytes.get(address.checked_sub(start)? as usize..).filter(|rest| !rest.is_empty())
        })?;
        let text = &rest[..rest.iter().position(|byte| !byte.is_ascii_graphic())?];
        Some(text).filter(|text| !text.is_empty() && rest[text.len()] == 0)
    };

    let mut callees: HashMap<u64, Callee> = HashMap::default();
    let mut note = |Call { callee, arguments: [third, fourth, fifth, sixth] }: Call| {
        if third.is_none() && fourth.is_none() {
            return;
        }
        let callee = callees.entry(callee).or_default();
        if let Some((third, fourth)) = third.zip(fourth)
            && let Some(name) = string_at(third)
            && string_at(fourth) == Some(name)
        {
            callee.names.push(name);
            callee.takes_kernels |= fifth.map(|limit| limit as i32) == Some(-1) && sixth == Some(0);
        } else {
            callee.other_calls += 1;
        }
    };
    for (address, bytes) in code {
        match file.machine() {
            elf::EM_X86_64 => x86_64::for_each_call(bytes, address, &mut note),
            elf::EM_AARCH64 => aarch64::for_each_call(bytes, address, &mut note),
            _ => {}
        }
    }
    let mut callees = Vec::from_iter(callees.into_iter().filter(|(_, it)| !it.names.is_empty()));
    callees.sort_by_key(|(address, _)| *address);
    Ok(callees.into_iter().map(|(_, callee)| callee).collect())
}

/// What the images say of a name.
struct Definition {
    /// `None` if more than one runtime has it.
    kind: Option<OffloadKind>,
    is_kernel: bool,
}

fn defined_in<'data>(images: &[Image<'data>]) -> Result<HashMap<&'data [u8], Definition>> {
    let mut defined: HashMap<_, Definition> = HashMap::default();
    for image in images {
        for symbol in image.symbols()?.iter().filter(|it| it.state != SymbolState::Undefined) {
            let new = Definition { kind: image.kind, is_kernel: symbol.function || symbol.kernel };
            let definition = defined.entry(symbol.name).or_insert(new);
            if definition.kind != image.kind {
                definition.kind = None;
            }
        }
    }
    Ok(defined)
}
