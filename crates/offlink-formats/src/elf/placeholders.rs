//! Stand-ins for the parts of names that change while the code does not, and how they become real again.
//!
//! A placeholder is all digits, and no shorter than what it stands for. So an object is edited in place,
//! and no other name in a string table can be a tail that starts inside one.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use object::LittleEndian as LE;
use object::elf::{self, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader};
use rmpv::Value;

use super::{Elf, Section, metadata_note};

const PREFIX: &str = "70771145";

/// Why an object cannot be given its real names.
#[derive(Debug, thiserror::Error)]
pub enum FillError {
    /// A name has reached a place whose length cannot change.
    #[error("a placeholder for a name is in its data")]
    InData,
    /// It is damaged.
    #[error(transparent)]
    Format(#[from] crate::Error),
    /// Its headers are.
    #[error(transparent)]
    Elf(#[from] object::Error),
}

type Result<T> = std::result::Result<T, FillError>;

/// What each placeholder of one object stands for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placeholders(BTreeMap<Vec<u8>, Vec<u8>>);

/// The offsets in a string table from which the text has moved back, each with how far.
type Shifts = Vec<(usize, usize)>;

impl Placeholders {
    /// The length of a placeholder.
    pub const LENGTH: usize = PREFIX.len() + 16;

    /// Takes the placeholder that `draw` gives for `real`. `None` if it is taken, or `real` is too long.
    pub fn add(&mut self, draw: u64, real: &[u8]) -> Option<Vec<u8>> {
        let placeholder = format!("{PREFIX}{:016}", draw % 10u64.pow(16)).into_bytes();
        if real.len() > Self::LENGTH || self.0.contains_key(&placeholder) {
            return None;
        }
        self.0.insert(placeholder.clone(), real.into());
        Some(placeholder)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The offset of each placeholder in `text`, with what it stands for.
    fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (usize, &'a [u8])> {
        let real = |at: usize| self.0.get(text.get(at..at + Self::LENGTH)?);
        text.find_iter(PREFIX).filter_map(move |at| Some((at, real(at)?.as_slice())))
    }

    /// `text` with the real names.
    pub fn fill_text(&self, text: &[u8]) -> Vec<u8> {
        let (mut filled, mut done) = (Vec::with_capacity(text.len()), 0);
        for (at, real) in self.find(text) {
            filled.extend_from_slice(&text[done.min(at)..at]);
            filled.extend_from_slice(real);
            done = at + Self::LENGTH;
        }
        filled.extend_from_slice(&text[done..]);
        filled
    }

    /// `object` with the real names in its symbols, sections, debug strings and AMD's list of kernels.
    pub fn fill_object(&self, object: &[u8]) -> Result<Vec<u8>> {
        let file = Elf::parse(object)?;
        let mut filled = object.to_vec();
        for (index, section) in file.sections.iter().enumerate() {
            // Some of NVIDIA's own types take no room in the file, whatever their size. None has names.
            if file.machine() == elf::EM_CUDA && section.sh_type(LE).0 >= elf::SHT_LOPROC {
                continue;
            }
            let contents = file.contents(section)?;
            if self.find(contents).next().is_none() {
                continue;
            }
            let place = &mut filled[section.sh_offset(LE) as usize..][..contents.len()];
            if section.sh_type(LE) == elf::SHT_STRTAB || file.name(section)? == b".debug_str" {
                let shifts = self.fill_strings(place);
                follow_shifts(&file, index, &shifts, &mut filled)?;
            } else if file.name(section)?.starts_with(b".nv_debug_ptx_txt") {
                self.fill_lines(place);
            } else if let Some(notes) = self.filled_notes(&file, section)? {
                place.fill(0);
                place[..notes.len()].copy_from_slice(&notes);
                headers(&file, &mut filled)?[index].sh_size.set(LE, notes.len() as u64);
            } else {
                return Err(FillError::InData);
            }
        }
        Ok(filled)
    }

    /// Each string keeps its start, and is padded with zeros.
    fn fill_strings(&self, table: &mut [u8]) -> Shifts {
        let (mut shifts, mut start) = (Shifts::new(), 0);
        for string in table.split_inclusive_mut(|&byte| byte == 0) {
            let mut distance = 0;
            for (at, real) in self.find(string) {
                distance += Self::LENGTH - real.len();
                shifts.push((start + at + Self::LENGTH, distance));
            }
            start += string.len();
            if shifts.last().is_some_and(|&(from, _)| from > start - string.len()) {
                let filled = self.fill_text(string);
                string.fill(0);
                string[..filled.len()].copy_from_slice(&filled);
                shifts.push((start, 0));
            }
        }
        shifts
    }

    /// A zero ends each line, and lines are counted. So they are padded with spaces.
    fn fill_lines(&self, text: &mut [u8]) {
        for line in text.split_mut(|&byte| byte == 0) {
            let filled = self.fill_text(line);
            line.fill(b' ');
            line[..filled.len()].copy_from_slice(&filled);
        }
    }

    /// `None` unless `section` has AMD's metadata.
    fn filled_notes(&self, file: &Elf, section: &Section) -> Result<Option<Vec<u8>>> {
        let fill = |metadata: &mut Value| self.fill_value(metadata);
        let Some(filled) = metadata_note::edited(file, section, fill)? else { return Ok(None) };
        if filled.len() as u64 > section.sh_size(LE) || self.find(&filled).next().is_some() {
            return Err(FillError::InData);
        }
        Ok(Some(filled))
    }

    fn fill_value(&self, value: &mut Value) {
        match value {
            Value::String(text)
                if let Ok(filled) = String::from_utf8(self.fill_text(text.as_bytes())) =>
            {
                *text = filled.into();
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_value(item)),
            Value::Map(pairs) => pairs.iter_mut().for_each(|(_, item)| self.fill_value(item)),
            _ => {}
        }
    }
}

/// Mends the names that are tails of longer ones in the string table with the index `table`.
fn follow_shifts(file: &Elf, table: usize, shifts: &Shifts, filled: &mut [u8]) -> Result<()> {
    let follow = |name: &mut object::U32<LE>| {
        let offset = name.get(LE) as usize;
        if let Some((_, distance)) =
            shifts[..shifts.partition_point(|&(from, _)| from <= offset)].last()
        {
            name.set(LE, (offset - distance) as u32);
        }
    };
    for section in file.sections.iter() {
        if section.sh_type(LE) == elf::SHT_SYMTAB && section.sh_link(LE) as usize == table {
            let count = section.data_as_array::<Sym64<LE>, _>(LE, file.data)?.len();
            for symbol in records::<Sym64<LE>>(filled, section.sh_offset(LE), count)? {
                follow(&mut symbol.st_name);
            }
        }
    }
    if file.header.shstrndx(LE, file.data)? as usize == table {
        for header in headers(file, filled)? {
            follow(&mut header.sh_name);
        }
    }
    Ok(())
}

fn headers<'a>(file: &Elf, filled: &'a mut [u8]) -> Result<&'a mut [SectionHeader64<LE>]> {
    records(filled, file.header.e_shoff(LE), file.sections.len())
}

fn records<T: object::Pod>(data: &mut [u8], offset: u64, count: usize) -> Result<&mut [T]> {
    let rest = data.get_mut(offset as usize..).unwrap_or_default();
    let (records, _) =
        object::pod::slice_from_bytes_mut(rest, count).map_err(|()| FillError::InData)?;
    Ok(records)
}
