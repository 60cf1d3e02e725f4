//! Tells apart the handles that share a data section, on x86-64.
//!
//! Without `-fdata-sections`, a file's local HIP handles lie side by side in `.data.rel.ro`, and its
//! OpenMP handles among the constants of `.rodata`. Each becomes a node of its own, which leads to the
//! section. The section does not lead back, so a live neighbour keeps no handle.
//!
//! An assembler writes a reference to a local symbol as its section and an offset. Where that offset
//! is exact, it names one handle or none. Where it is not, it leads to all handles that are not weak;
//! a weak one may be replaced, and so is always referred to by name.
//!
//! Other processors reach neighbours from a common base, so there sections stay whole.

use std::collections::BTreeMap;
use std::ops::Range;

use object::elf;
use object::read::elf::Crel;

use super::object::Node;

/// The handles in one section.
pub(super) struct Handles {
    section: Node,
    section_size: u64,
    /// Leads to the section, and to each handle that an offset may mean.
    any: Node,
    /// By where they start.
    handles: BTreeMap<u64, Handle>,
}

struct Handle {
    end: u64,
    node: Node,
}

/// The sizes of OpenMP's and of HIP's handles.
pub(super) const SIZES: [u64; 2] = [1, 8];

/// In an instruction without an immediate operand, a displacement counts from its own end.
const DISPLACEMENT_SIZE: i64 = 4;

impl Handles {
    pub fn new(section: Node, section_size: u64, any: Node) -> Self {
        Self { section, section_size, any, handles: BTreeMap::new() }
    }

    pub fn any(&self) -> Node {
        self.any
    }

    pub fn add(&mut self, place: Range<u64>, node: Node) {
        self.handles.insert(place.start, Handle { end: place.end, node });
    }

    pub fn starting_at(&self, offset: u64) -> Option<Node> {
        Some(self.handles.get(&offset)?.node)
    }

    /// The handle or the section whose contents are at `offset`. A HIP handle points to its stub.
    pub fn owner(&self, offset: u64) -> Node {
        self.overlapping(offset..offset.saturating_add(1)).next().unwrap_or(self.section)
    }

    /// The handles that have a byte in `place`.
    pub fn overlapping(&self, place: Range<u64>) -> impl Iterator<Item = Node> {
        let before_end = self.handles.range(..place.end).rev();
        before_end.take_while(move |(_, it)| it.end > place.start).map(|(_, it)| it.node)
    }

    /// What a relocation against the section's own symbol refers to.
    pub fn by_offset(&self, relocation: &Crel, is_from_code: bool) -> Node {
        let offset = match relocation.r_type {
            elf::R_X86_64_64 | elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_X86_64_GOTOFF64 => {
                relocation.r_addend
            }
            elf::R_X86_64_PC32 if is_from_code => {
                relocation.r_addend.wrapping_add(DISPLACEMENT_SIZE)
            }
            // In a table of relative addresses, the addend includes the entry's place in the table.
            _ => return self.any,
        } as u64;
        if let Some(handle) = self.starting_at(offset) {
            return handle;
        }
        // Arithmetic has been folded into the offset, or an immediate operand follows.
        if offset >= self.section_size || self.owner(offset) != self.section {
            return self.any;
        }
        self.section
    }
}
