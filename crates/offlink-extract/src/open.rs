//! Opens one file and scans what is in it. Files are independent, so many are opened at once.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use bstr::ByteSlice;
use foldhash::HashMap;
use offlink_args::os;
use offlink_files::map_file;
use offlink_formats::Content;
use offlink_formats::archive::{self, Location, Member};
use offlink_formats::elf::Identity;
use offlink_formats::entries::SYMBOL_PREFIX;
use rayon::prelude::*;

use crate::Error;
use crate::file_id::FileId;
use crate::inputs::{Place, Unit};

/// How deep archives may lie inside archives.
const MAX_DEPTH: usize = 16;
/// How many archives may lie inside one, at any depth.
const MAX_INNER_ARCHIVES: usize = 1000;

pub(crate) enum Opened {
    Object(Box<Unit>),
    Archive(&'static [u8], Vec<Unit>),
    Shared(&'static [u8]),
    /// Linkers read whatever else as a script.
    Script(&'static [u8]),
}

/// Which archives are looked into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    AllMembers,
    /// Only those whose index has one of [`MARKS`].
    MarkedMembers,
}

/// Each object that registers a kernel or a variable defines a name that starts with one of these.
const MARKS: [&[u8]; 4] = [SYMBOL_PREFIX, b".omp_offloading.entry.", b"__hip_", b"__fatbinwrap"];

/// As much of an index as repays handing it to another thread.
const STRETCH: usize = 1 << 20;

fn may_be_marked(archive: &[u8]) -> bool {
    let Some(names) = archive::index_names(archive) else { return true };
    let is_mark = |at: usize| MARKS.iter().any(|mark| names[at..].starts_with(mark));
    let has_mark = |(number, stretch): (usize, &[u8])| {
        stretch.find_iter("\0").any(|end| is_mark(number * STRETCH + end + 1))
    };
    is_mark(0)
        || match names.len() < 4 * STRETCH {
            true => has_mark((0, names)),
            false => names.par_chunks(STRETCH).enumerate().any(has_mark),
        }
}

pub(crate) fn open(
    path: &Path,
    id: FileId,
    contents: io::Result<&'static [u8]>,
    depth: Depth,
) -> Result<Opened, Error> {
    let origin = path.display().to_string();
    let bytes = contents.map_err(|error| Error::new(&origin, error))?;
    Ok(match Content::of(bytes) {
        Content::Archive if depth == Depth::MarkedMembers && !may_be_marked(bytes) => {
            Opened::Archive(bytes, Vec::new())
        }
        Content::Archive => {
            let scan = |part: Part| Unit::scan(part.origin, part.bytes, part.places);
            Opened::Archive(
                bytes,
                members(path, id, bytes)?.into_par_iter().with_min_len(16).map(scan).collect(),
            )
        }
        Content::Elf if Identity::of(bytes).is_some_and(|id| id.is_shared) => Opened::Shared(bytes),
        Content::Other | Content::Empty => Opened::Script(bytes),
        _ => Opened::Object(Unit::scan(origin, Ok(bytes), vec![Place::File(id)]).into()),
    })
}

/// A file that is no archive, or a member of one.
pub struct Part {
    /// Its name as the user knows it, such as `libk.a(k.o)`.
    pub origin: String,
    /// Its name in the archive.
    pub member: Option<&'static [u8]>,
    /// Its contents, or why a thin archive's member has none.
    pub bytes: Result<&'static [u8], String>,
    places: Vec<Place>,
}

/// What the file `path`, which holds `bytes`, consists of: its members at any depth, or else itself.
pub fn parts(path: &Path, bytes: &'static [u8]) -> Result<Vec<Part>, Error> {
    match Content::of(bytes) {
        Content::Archive => members(path, FileId::of(path).unwrap_or_default(), bytes),
        _ => Ok(vec![Part {
            origin: path.display().to_string(),
            member: None,
            bytes: Ok(bytes),
            places: Vec::new(),
        }]),
    }
}

fn members(path: &Path, id: FileId, bytes: &'static [u8]) -> Result<Vec<Part>, Error> {
    let (origin, opened) = (path.display().to_string(), &AtomicUsize::new(0));
    Archive { path: path.into(), origin, ids: vec![id], bytes, opened }.parts()
}

struct Archive<'a> {
    path: PathBuf,
    origin: String,
    /// This archive, after those that it lies in.
    ids: Vec<FileId>,
    bytes: &'static [u8],
    /// Counts the archives that have been opened for the outermost one.
    opened: &'a AtomicUsize,
}

/// An ordinary archive that a thin one points into, with its members by offset.
type Inner = Result<(FileId, HashMap<usize, Member<'static>>), String>;

impl Archive<'_> {
    fn parts(&self) -> Result<Vec<Part>, Error> {
        if self.ids.len() > MAX_DEPTH {
            return Err(self.error(format!("archives nest more than {MAX_DEPTH} deep")));
        }
        if self.opened.fetch_add(1, Ordering::Relaxed) > MAX_INNER_ARCHIVES {
            return Err(
                self.error(format!("more than {MAX_INNER_ARCHIVES} archives lie inside one"))
            );
        }
        let members: Vec<_> = archive::members(self.bytes)
            .collect::<Result<_, _>>()
            .map_err(|why| self.error(why))?;
        let mut inner = HashMap::default();
        for member in members.iter().filter(|m| matches!(m.location, Location::OtherArchive(_))) {
            inner.entry(member.name).or_insert_with(|| self.open_inner(member.name));
        }
        let located: Vec<_> =
            members.par_iter().with_min_len(64).map(|m| self.locate(m, &inner)).collect();
        let mut parts = Vec::with_capacity(located.len());
        located.into_iter().try_for_each(|found| found.map(|found| parts.extend(found)))?;
        Ok(parts)
    }

    fn locate(
        &self,
        member: &Member<'static>,
        inner: &HashMap<&[u8], Inner>,
    ) -> Result<Vec<Part>, Error> {
        let (mut name, mut ids, mut own_file) = (member.name, self.ids.clone(), None);
        let bytes = match member.location {
            Location::Inside(bytes) => Ok(bytes),
            Location::File => self.open_beside(name).map(|(id, bytes)| {
                own_file = Some(id);
                bytes
            }),
            Location::OtherArchive(offset) => {
                inner[name].as_ref().map_err(String::clone).and_then(|found| {
                    let Some(&Member {
                        name: inner_name, location: Location::Inside(bytes), ..
                    }) = found.1.get(&offset)
                    else {
                        return Err(format!("it has no member at offset {offset}"));
                    };
                    name = inner_name;
                    ids.push(found.0);
                    Ok(bytes)
                })
            }
        };
        let origin = format!("{}({})", self.origin, name.to_str_lossy());
        if let Ok(bytes) = bytes
            && Content::of(bytes) == Content::Archive
        {
            if own_file.is_some_and(|id| ids.contains(&id)) {
                return Err(Error::new(origin, "the archive contains itself"));
            }
            ids.push(own_file.unwrap_or(ids[ids.len() - 1]));
            return Self { path: self.beside(name), origin, ids, bytes, opened: self.opened }
                .parts();
        }
        let places =
            ids.iter().map(|&id| Place::Member(id, name.into())).chain(own_file.map(Place::File));
        Ok(vec![Part { origin, member: Some(name), bytes, places: places.collect() }])
    }

    fn open_inner(&self, name: &[u8]) -> Inner {
        let (id, bytes) = self.open_beside(name)?;
        let by_offset =
            archive::members(bytes).map(|member| member.map(|member| (member.offset, member)));
        Ok((id, by_offset.collect::<Result<_, _>>()?))
    }

    fn open_beside(&self, name: &[u8]) -> Result<(FileId, &'static [u8]), String> {
        let path = self.beside(name);
        let id = FileId::of(&path).ok_or_else(|| format!("there is no file {}", path.display()))?;
        Ok((id, map_file(&path).map_err(|error| error.to_string())?))
    }

    fn beside(&self, name: &[u8]) -> PathBuf {
        self.path.with_file_name("").join(os(name))
    }

    fn error(&self, problem: String) -> Error {
        Error::new(&self.origin, problem)
    }
}

#[cfg(test)]
mod tests {
    use offlink_formats::archive::NewMember;

    use super::*;

    fn is_marked(symbols: &[&[u8]]) -> bool {
        let contents = b"\x7fELF".to_vec().into();
        let member = NewMember { name: b"a.o".into(), contents, symbols: symbols.into() };
        may_be_marked(&archive::write(vec![member]).parts().collect::<Vec<_>>().concat())
    }

    #[test]
    fn a_mark_is_found_anywhere_in_an_index() {
        let tail = vec![b'x'; 4 * STRETCH];
        assert!(!is_marked(&[b"main", b"my__hip_helper", &tail]));
        for mark in MARKS {
            assert!(is_marked(&[mark]) && is_marked(&[b"main", mark]));
            for length in STRETCH - 3..STRETCH + 2 {
                assert!(is_marked(&[&tail[..length], mark, &tail]), "{length}");
            }
        }
    }
}
