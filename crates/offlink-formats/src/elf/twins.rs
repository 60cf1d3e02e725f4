//! Copies a kernel of an AMDGPU object under another name.
//!
//! A kernel is three things: its code, a descriptor that points to the code, and a record in the metadata. The twin
//! gets its own of each, so that no runtime, profiler or debugger can tell it from a kernel that was compiled.

use std::ops::Range;

use foldhash::HashMap;
use object::elf::{self, Rela64, Sym64};
use object::read::elf::{Rela, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex};
use rmpv::Value;

use super::{Editor, Elf, metadata_note};
use crate::{Error, Result};

const DESCRIPTOR_SUFFIX: &str = ".kd";

/// A kernel that equals another one in all but its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Twin {
    /// Its own symbol.
    pub name: &'static str,
    /// That of the kernel that is compiled.
    pub original: &'static str,
}

struct Copier<'a, 'data> {
    file: &'a Elf<'data>,
    editor: Editor<'data>,
    symbol_indices: HashMap<Vec<u8>, u32>,
    /// By the number of the section that they change.
    relocations_of: HashMap<usize, Relocations>,
}

struct Relocations {
    /// The number of the section that has them.
    table: usize,
    /// In the order of their offsets.
    entries: Vec<Rela64<LE>>,
}

impl Relocations {
    fn within(&self, range: &Range<u64>) -> Vec<Rela64<LE>> {
        let [first, end] = [range.start, range.end]
            .map(|offset| self.entries.partition_point(|entry| entry.r_offset(LE) < offset));
        self.entries[first..end].to_vec()
    }
}

/// `object` with `twins` added.
pub fn with_twins(object: &[u8], twins: &[Twin]) -> Result<Vec<u8>> {
    let file = Elf::parse(object)?;
    let mut copier = Copier::new(&file)?;
    for &Twin { name, original } in twins {
        let (code, new_code) = copier.copy_symbol(original, name, None)?;
        let [old, new] = [original, name].map(|kernel| format!("{kernel}{DESCRIPTOR_SUFFIX}"));
        copier.copy_symbol(&old, &new, Some((code, new_code)))?;
    }
    let mut editor = copier.editor;
    let mut added = 0;
    for (section, edited) in file.sections.iter().skip(1).zip(&mut editor.sections) {
        let add = |metadata: &mut Value| added += add_records(metadata, twins);
        if let Some(notes) = metadata_note::edited(&file, section, add)? {
            edited.contents = notes.into();
        }
    }
    if added != twins.len() {
        return Err(Error::NoTwin("the metadata does not list it"));
    }
    Ok(editor.finish()?.to_vec())
}

impl<'a, 'data> Copier<'a, 'data> {
    fn new(file: &'a Elf<'data>) -> Result<Self> {
        let editor = Editor::new(file)?;
        let symbol_indices =
            editor.symbols.iter().map(|(name, _)| name.to_vec()).zip(0..).collect();
        let mut relocations_of = HashMap::default();
        for (index, section) in file.sections.enumerate() {
            match section.sh_type(LE) {
                elf::SHT_RELA => {
                    let mut entries =
                        section.data_as_array::<Rela64<LE>, _>(LE, file.data)?.to_vec();
                    entries.sort_by_key(|entry| entry.r_offset(LE));
                    let relocations = Relocations { table: index.0, entries };
                    relocations_of.insert(section.sh_info(LE) as usize, relocations);
                }
                elf::SHT_REL | elf::SHT_CREL | elf::SHT_SYMTAB_SHNDX => {
                    return Err(Error::NoTwin("its object has an unusual form"));
                }
                _ => {}
            }
        }
        Ok(Self { file, editor, symbol_indices, relocations_of })
    }

    /// Appends the bytes of the symbol `old` to their section, with their relocations, as the symbol `new`. Returns the
    /// indices of both. A descriptor has `code`: the symbol that it refers to, and the one that its copy is to.
    fn copy_symbol(
        &mut self,
        old: &str,
        new: &str,
        code: Option<(u32, u32)>,
    ) -> Result<(u32, u32)> {
        let index = self.symbol_indices.get(old.as_bytes());
        let index = *index.ok_or(Error::NoTwin("its object lacks it"))?;
        let mut symbol: Sym64<LE> = self.editor.symbols[index as usize].1;
        let number = usize::from(symbol.st_shndx(LE).0);
        let section = self.file.sections.section(SectionIndex(number))?;
        let contents = self.file.contents(section)?;
        let start = symbol.st_value(LE);
        let range = start..start.saturating_add(symbol.st_size(LE));
        let bytes = contents.get(range.start as usize..range.end as usize);
        let bytes = bytes.ok_or(Error::PointerOutsideFile)?;
        // A call within a section has no relocation.
        if symbol.is_local() || code.is_none() && bytes.len() != contents.len() {
            return Err(Error::NoTwin("it has no symbol and section of its own"));
        }

        let edited = &mut self.editor.sections[number - 1].contents;
        edited.align(section.sh_addralign(LE).max(1));
        let new_start = edited.size();
        edited.push(bytes);
        symbol.st_value.set(LE, new_start);
        // The object may name it in a list.
        let new_index = match self.symbol_indices.get(new.as_bytes()) {
            Some(&declared) if self.editor.symbols[declared as usize].1.is_undefined(LE) => {
                self.editor.symbols[declared as usize].1 = symbol;
                declared
            }
            Some(_) => return Err(Error::NoTwin("its object has the name already")),
            None => {
                self.editor.symbols.push((new.as_bytes().to_vec().into(), symbol));
                self.editor.symbols.len() as u32 - 1
            }
        };

        let of_section = self.relocations_of.get(&number);
        let mut relocations = of_section.map_or_default(|all| all.within(&range));
        for relocation in &mut relocations {
            relocation.r_offset.set(LE, relocation.r_offset(LE) - start + new_start);
        }
        match (code, &mut relocations[..]) {
            (None, _) => {}
            (Some((code, new_code)), [only]) if only.r_sym(LE, false) == code => {
                only.set_r_info(LE, false, new_code, only.r_type(LE, false));
            }
            (Some(_), _) => return Err(Error::NoTwin("its descriptor does not name it")),
        }
        if let Some(Relocations { table, .. }) = of_section {
            let added = object::pod::bytes_of_slice(&relocations).to_vec();
            self.editor.sections[table - 1].contents.push(added);
        }
        Ok((index, new_index))
    }
}

/// Returns how many it has added.
fn add_records(metadata: &mut Value, twins: &[Twin]) -> usize {
    let Some(Value::Array(records)) = field(metadata, "amdhsa.kernels") else { return 0 };
    let name = |record: &Value| record[".name"].as_str().map(String::from);
    let positions: HashMap<_, _> = records.iter().map(name).zip(0..).collect();
    let count_before = records.len();
    for twin in twins {
        let Some(&position) = positions.get(&Some(twin.original.into())) else { continue };
        let mut record = records[position as usize].clone();
        for (key, suffix) in [(".name", ""), (".symbol", DESCRIPTOR_SUFFIX)] {
            if let Some(value) = field(&mut record, key) {
                *value = format!("{}{suffix}", twin.name).into();
            }
        }
        records.push(record);
    }
    records.len() - count_before
}

fn field<'a>(map: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    let Value::Map(pairs) = map else { return None };
    pairs.iter_mut().find(|(name, _)| name.as_str() == Some(key)).map(|(_, value)| value)
}
