//! nvcc's host information: the kernels and variables that the host code of an object names.
//!
//! `nvcc -dc` writes six sections of patterns, in which `*` stands for any text. If all its inputs
//! have them, nvlink drops the kernels that no pattern matches and no other kernel launches, and then
//! the data that nothing uses.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use object::write::Object;
use object::{Architecture, BinaryFormat, Endianness, SectionKind};

use crate::elf::Elf;
use crate::entries::OffloadEntry;
use crate::{Result, fatbin, read_symbols};

/// For kernels, `__device__` variables and `__constant__` ones: first external, then internal.
const SECTIONS: [&str; 6] = [".nvHRKE", ".nvHRKI", ".nvHRDE", ".nvHRDI", ".nvHRCE", ".nvHRCI"];
/// How many of those are for kernels.
const KERNEL_SECTIONS: usize = 2;
/// nvlink passes over an object without this section, and does not read it.
const RECORD_SECTION: &str = ".nvFatBinSegment";
const RECORD_SIZE: usize = 24;

/// Patterns for the kernels and variables that host code names, each in sorted order.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct HostInfo {
    lists: [BTreeSet<Vec<u8>>; SECTIONS.len()],
}

impl HostInfo {
    /// Reads an object or a program. `None` if it has no host information, as all but `nvcc -dc`
    /// from CUDA 11.7 on leave it out: its code may then use anything.
    pub fn read(data: &[u8]) -> Option<Self> {
        let file = Elf::parse(data).ok()?;
        let mut info = None;
        for section in file.sections.iter() {
            let name = file.name(section).ok()?;
            if let Some(list) = SECTIONS.iter().position(|known| known.as_bytes() == name) {
                let patterns = file.contents(section).ok()?.split_str("\0");
                let lists = &mut info.get_or_insert_with(Self::default).lists;
                lists[list].extend(patterns.filter(|text| !text.is_empty()).map(Vec::from));
            }
        }
        info
    }

    /// Adds what another object names.
    pub fn merge(&mut self, other: Self) {
        for (list, more) in self.lists.iter_mut().zip(other.lists) {
            list.extend(more);
        }
    }

    /// Adds a pattern for kernels of any linkage.
    pub fn add_kernel(&mut self, pattern: &[u8]) {
        for list in &mut self.lists[..KERNEL_SECTIONS] {
            list.insert(pattern.into());
        }
    }

    /// Adds a pattern for variables of any linkage and memory.
    pub fn add_variable(&mut self, pattern: &[u8]) {
        for list in &mut self.lists[KERNEL_SECTIONS..] {
            list.insert(pattern.into());
        }
    }

    /// Adds the kernels and variables of nvcc's `object` whose host symbols are wanted. Each has the
    /// name of its symbol, and the object has that name as a string to register it by.
    pub fn add_registered_among(
        &mut self,
        object: &[u8],
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        let file = Elf::parse(object)?;
        let mut constants = Vec::new();
        for section in file.sections.iter() {
            if file.name(section)?.starts_with(b".rodata") {
                constants.push(file.contents(section)?);
            }
        }
        let symbols = read_symbols(object)?.unwrap_or_default();
        for symbol in symbols.iter().filter(|symbol| symbol.provides() && is_wanted(symbol.name)) {
            let string = [symbol.name, b"\0"].concat();
            if !constants.iter().any(|section| section.contains_str(&string)) {
                continue;
            }
            if symbol.function {
                self.add_kernel(symbol.name);
            } else {
                self.add_variable(symbol.name);
            }
        }
        Ok(())
    }

    /// The patterns for kernels. nvlink's `--kernels-used` takes them too, but matches them anywhere in
    /// a name, and so keeps more.
    pub fn kernels(&self) -> impl Iterator<Item = &[u8]> {
        self.lists[..KERNEL_SECTIONS].iter().flatten().map(Vec::as_slice)
    }

    /// The same for variables, and `--variables-used`.
    pub fn variables(&self) -> impl Iterator<Item = &[u8]> {
        self.lists[KERNEL_SECTIONS..].iter().flatten().map(Vec::as_slice)
    }

    /// Whether host code may use `entry`.
    pub fn names(&self, entry: &OffloadEntry) -> bool {
        let (kernels, variables) = self.lists.split_at(KERNEL_SECTIONS);
        let has_match = |list| has_match(list, entry.name);
        entry.is_kernel != Some(false) && kernels.iter().any(has_match)
            || entry.is_kernel != Some(true) && variables.iter().any(has_match)
    }

    /// An object for nvlink that has only this information and `fat_binary`. nvlink joins the
    /// information of all objects, so all but one can have [`Self::default`].
    pub fn object_with(&self, fat_binary: &[u8]) -> Result<Vec<u8>> {
        // nvlink looks at the processor only if it is told one.
        let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
        let lists = self.lists.each_ref().map(|list| {
            let mut text = bstr::join("\0", list);
            text.push(0);
            text
        });
        let fixed =
            [(fatbin::RELOCATABLE_SECTION, fat_binary), (RECORD_SECTION, &[0; RECORD_SIZE])];
        let named = SECTIONS.into_iter().zip(lists.iter().map(Vec::as_slice));
        for (name, contents) in fixed.into_iter().chain(named) {
            let id = object.add_section(Vec::new(), name.into(), SectionKind::ReadOnlyData);
            object.set_section_data(id, contents, 8);
        }
        Ok(object.write()?)
    }
}

/// Whether one of `patterns` matches `name`. Only those are tried whose text before a `*` starts the name,
/// as a large program has thousands of both.
fn has_match(patterns: &BTreeSet<Vec<u8>>, name: &[u8]) -> bool {
    let starting_with = |start: &[u8]| {
        let start = start.to_vec();
        patterns.range(start.clone()..).take_while(move |pattern| pattern.starts_with(&start))
    };
    for length in 0..=name.len() {
        let start = &name[..length];
        if starting_with(start).next().is_none() {
            return false;
        }
        if starting_with(&[start, b"*"].concat()).any(|pattern| matches(pattern, name)) {
            return true;
        }
    }
    patterns.contains(name)
}

/// Whether all of `name` matches `pattern`.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let Some((start, rest)) = pattern.split_once_str("*") else { return pattern == name };
    let (middle, end) = rest.rsplit_once_str("*").unwrap_or((b"", rest));
    let Some(mut name) = name.strip_prefix(start).and_then(|name| name.strip_suffix(end)) else {
        return false;
    };
    for part in middle.split_str("*") {
        let Some((_, after)) = name.split_once_str(part) else { return false };
        name = after;
    }
    true
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matches_slowly(pattern: &[u8], name: &[u8]) -> bool {
        match pattern {
            [] => name.is_empty(),
            [b'*', rest @ ..] => (0..=name.len()).any(|at| matches_slowly(rest, &name[at..])),
            [first, rest @ ..] => name.first() == Some(first) && matches_slowly(rest, &name[1..]),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn a_star_is_any_text_and_the_ends_count(patterns in vec("[ab*]{0,6}", 0..4), name in "[ab]{0,6}") {
            let patterns = BTreeSet::from_iter(patterns.into_iter().map(String::into_bytes));
            let expected = patterns.iter().any(|pattern| matches_slowly(pattern, name.as_bytes()));
            prop_assert_eq!(has_match(&patterns, name.as_bytes()), expected);
        }

        #[test]
        fn what_is_written_is_read(kernels in vec("[a*]{1,3}", 0..3), variables in vec("[b*]{1,3}", 0..3)) {
            let mut info = HostInfo::default();
            kernels.iter().for_each(|pattern| info.add_kernel(pattern.as_bytes()));
            variables.iter().for_each(|pattern| info.add_variable(pattern.as_bytes()));
            prop_assert_eq!(HostInfo::read(&info.object_with(b"code")?), Some(info));
        }
    }
}
