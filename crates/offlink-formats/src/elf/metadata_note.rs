//! Rewrites the note in which an AMDGPU object lists its kernels.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::SectionHeader;
use rmpv::Value;

use super::{Elf, Section};
use crate::Result;
use crate::kernels::{MAX_METADATA_DEPTH, NT_AMDGPU_METADATA, damaged};

const NOTE_ALIGNMENT: usize = 4;

/// The contents of `section` after `edit` has changed the metadata; `None` unless it has AMD's notes.
pub(super) fn edited(
    file: &Elf,
    section: &Section,
    mut edit: impl FnMut(&mut Value),
) -> Result<Option<Vec<u8>>> {
    let Some(notes) = section.notes(LE, file.data)? else { return Ok(None) };
    if file.machine() != elf::EM_AMDGPU {
        return Ok(None);
    }
    let mut edited = Vec::new();
    for note in notes {
        let note = note?;
        let mut contents = note.desc().to_vec();
        if note.n_type(LE).0 == NT_AMDGPU_METADATA {
            let mut metadata =
                rmpv::decode::read_value_with_max_depth(&mut note.desc(), MAX_METADATA_DEPTH)
                    .map_err(damaged)?;
            edit(&mut metadata);
            contents.clear();
            rmpv::encode::write_value(&mut contents, &metadata).map_err(damaged)?;
        }
        let header = [note.n_namesz(LE), contents.len() as u32, note.n_type(LE).0];
        for part in [header.map(u32::to_le_bytes).as_flattened(), note.name_bytes(), &contents] {
            edited.extend_from_slice(part);
            edited.resize(edited.len().next_multiple_of(NOTE_ALIGNMENT), 0);
        }
    }
    Ok(Some(edited))
}
