//! Keeps the times and sizes of source files out of a cubin's line table.
//!
//! ptxas looks up each file that PTX names, unless the PTX gives it a time and a size that are not zero.
//! So those are given, and then set to zero in the cubin, which says that they are unknown.

use bstr::ByteSlice;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use crate::Result;
use crate::elf::Elf;

const STAMP: [u8; 2] = [1, 1];
/// Where the header of a DWARF 2 line table has the number of standard opcodes, plus one.
const OPCODE_BASE: usize = 14;

/// `ptx` with a made-up time and size in each `.file` directive.
pub fn pin(ptx: &[u8]) -> Vec<u8> {
    let mut pinned = Vec::with_capacity(ptx.len());
    for line in ptx.lines() {
        pinned.extend_from_slice(line);
        if line.trim_ascii_start().starts_with(b".file") && line.ends_with(b"\"") {
            pinned.extend(format!(", {}, {}", STAMP[0], STAMP[1]).bytes());
        }
        pinned.push(b'\n');
    }
    pinned
}

/// Removes what [`pin`] has made up from the `cubin` that ptxas has written.
pub fn clear(cubin: &mut [u8]) -> Result<()> {
    let file = Elf::parse(cubin)?;
    let Some((_, section)) = file.sections.section_by_name(LE, b".debug_line") else {
        return Ok(());
    };
    let start = section.sh_offset(LE) as usize;
    for offset in stamps(file.contents(section)?).unwrap_or_default() {
        cubin[start + offset..][..STAMP.len()].fill(0);
    }
    Ok(())
}

/// Their offsets in a line table. `None` if it has another form.
fn stamps(table: &[u8]) -> Option<Vec<usize>> {
    let after_text = |at: usize| Some(at + table.get(at..)?.find_byte(0)? + 1);
    let after_number =
        |at: usize| Some(at + table.get(at..)?.iter().position(|&byte| byte < 0x80)? + 1);
    let mut at = OPCODE_BASE + usize::from(*table.get(OPCODE_BASE)?);
    // The directories, and then the files, each end with an empty name.
    while *table.get(at)? != 0 {
        at = after_text(at)?;
    }
    at += 1;
    let mut offsets = Vec::new();
    while *table.get(at)? != 0 {
        let stamp = after_number(after_text(at)?)?;
        if table.get(stamp..)?.starts_with(&STAMP) {
            offsets.push(stamp);
        }
        at = after_number(after_number(stamp)?)?;
    }
    Some(offsets)
}
