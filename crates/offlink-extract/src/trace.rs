//! Asks the host linker which members it took, and reads its answer.
//!
//! | Linker | Asked with | Prints a member as |
//! | --- | --- | --- |
//! | GNU ld | `-t -t` | `(libk.a)k.o`, or the path of a thin archive's member |
//! | gold, lld | `-t` | `libk.a(k.o)` |
//! | mold | `-y SYMBOL` | `trace-symbol: libk.a(k.o): definition of SYMBOL` |
//!
//! mold's `--trace` lists every member, taken or not, so it is asked about one symbol of each.
//! gold does not name bitcode, so there the prediction stands.

use std::ffi::OsString;
use std::path::Path;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use offlink_args::os;
use offlink_formats::{Content, read_symbols};

use crate::inode::Inode;
use crate::inputs::Inputs;
use crate::unit::{ByUnit, Place, Unit, UnitId};
use crate::{Error, Flavor};

/// What a linker reported.
#[derive(Debug, Default)]
pub struct Trace {
    /// How often each file or member was named.
    counts: HashMap<Place, usize>,
    /// Whether files that were not named can still have been taken.
    partial: bool,
    /// Whether it says nothing of the files that went to an LTO plugin.
    omits_bitcode: bool,
    /// The lines that are not part of the answer.
    pub other_output: Vec<u8>,
}

impl Trace {
    /// The options that make a linker report; `None` if it has none that offlink knows.
    pub fn request(inputs: &Inputs, flavor: Flavor) -> Option<Vec<OsString>> {
        Some(match flavor {
            Flavor::Bfd => vec!["-t".into(), "-t".into()],
            Flavor::Gold | Flavor::Lld => vec!["-t".into()],
            Flavor::Mold => {
                let optional = inputs.units.iter().filter(|unit| !unit.required && unit.matters());
                optional
                    .filter_map(witness)
                    .flat_map(|name| ["-y".into(), os(name).into()])
                    .collect()
            }
            Flavor::Unknown => return None,
        })
    }

    /// Reads the linker's standard output. Files that `inputs` lacks are added to it.
    pub fn read(output: &[u8], inputs: &mut Inputs, flavor: Flavor) -> Result<Self, Error> {
        let mut trace = Self {
            partial: flavor == Flavor::Mold,
            omits_bitcode: flavor == Flavor::Gold,
            ..Self::default()
        };
        let mut files: HashMap<&[u8], Option<Inode>> = HashMap::default();
        let mut id_of = |path| *files.entry(path).or_insert_with(|| Inode::of(Path::new(os(path))));
        let places: HashSet<&Place> = inputs.units.iter().flat_map(|unit| &unit.places).collect();
        let mut unknown = Vec::new();
        for line in output.lines_with_terminator() {
            let mut name = line.trim_suffix(b"\n");
            if flavor == Flavor::Mold {
                let Some(report) = name.strip_prefix(b"trace-symbol: ") else {
                    trace.other_output.extend(line);
                    continue;
                };
                let Some((file, _)) = report.rsplit_once_str(": definition of ") else { continue };
                name = file;
            }
            let found =
                readings(name).find_map(|(path, member)| Some((path, id_of(path)?, member)));
            let Some((path, id, member)) = found else {
                // What an LTO plugin compiles is traced too, and is gone by now.
                let is_temporary = name.ends_with(b".o")
                    && (name.contains_str("lto-llvm") || name.contains_str(".ltrans"));
                if !is_temporary {
                    trace.other_output.extend(line);
                }
                continue;
            };
            if !inputs.known.contains_key(&id) {
                unknown.push((path, id));
            }
            let mut place = Place::File(id);
            if let Some(member) = member {
                place = Place::Member(id, member.into());
                // gold and mold print a thin archive's member by its path from here.
                if !places.contains(&place)
                    && let Some(file) = id_of(member)
                    && places.contains(&Place::File(file))
                {
                    place = Place::File(file);
                }
            }
            let count = trace.counts.entry(place).or_default();
            *count = if trace.partial { 1 } else { *count + 1 };
        }
        // GNU ld names a thin archive's members by their own paths, and those are known.
        unknown.retain(|&(_, id)| !places.contains(&Place::File(id)));
        for (path, id) in unknown {
            inputs.discover(Path::new(os(path)), id)?;
        }
        Ok(trace)
    }

    /// The units that matter to the device link and were taken against the prediction (`true`), or
    /// left against it (`false`).
    ///
    /// A trace does not tell members of one name apart. Of those, the ones count as taken that
    /// `is_in_output` accepts, and then the predicted ones.
    pub fn mispredictions(
        &self,
        inputs: &Inputs,
        predicted: impl Fn(UnitId) -> bool,
        is_in_output: impl Fn(&Unit) -> bool,
    ) -> Vec<(UnitId, bool)> {
        let mut namesakes: HashMap<&Place, Vec<UnitId>> = HashMap::default();
        for (id, unit) in inputs.units.iter_enumerated() {
            for place in unit.places.iter().filter(|place| self.counts.contains_key(place)) {
                namesakes.entry(place).or_default().push(id);
            }
        }
        let mut taken = ByUnit::from(vec![false; inputs.units.len()]);
        for (place, mut units) in namesakes {
            let mut count = self.counts[place];
            if units.len() > count {
                units.sort_by_cached_key(|&id| (!is_in_output(&inputs.units[id]), !predicted(id)));
            }
            if self.partial {
                count = units.iter().filter(|&&id| predicted(id)).count().max(count);
            }
            for id in units.into_iter().take(count) {
                taken[id] = true;
            }
        }
        let mut mispredictions = Vec::new();
        for (id, unit) in inputs.units.iter_enumerated() {
            if taken[id] != predicted(id) && unit.matters() && self.covers(unit) {
                mispredictions.push((id, taken[id]));
            }
        }
        mispredictions
    }

    /// Whether the linker would have named `unit` if it took it.
    fn covers(&self, unit: &Unit) -> bool {
        if self.partial {
            return !unit.required && witness(unit).is_some();
        }
        !self.omits_bitcode || Content::of(unit.bytes) != Content::Bitcode
    }
}

/// A symbol by which mold can be asked about `unit`.
fn witness(unit: &Unit) -> Option<&'static [u8]> {
    let symbols = read_symbols(unit.bytes).ok()??;
    symbols.iter().find(|symbol| symbol.provides()).map(|symbol| symbol.name)
}

/// The ways to read `name` as a file and perhaps a member. Paths may hold parentheses themselves.
fn readings(name: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    let member_last = name.strip_suffix(b")").map(|body| (body, "("));
    let archive_first = name.strip_prefix(b"(").map(|body| (body, ")"));
    let splits = member_last.into_iter().chain(archive_first).flat_map(|(body, mark)| {
        body.find_iter(mark).map(move |at| (&body[..at], Some(&body[at + 1..])))
    });
    splits.chain([(name, None)])
}
