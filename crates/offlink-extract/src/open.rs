//! Opens one file and scans what is in it. Files are independent, so many are opened at once.

use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_formats::elf::Identity;
use offlink_formats::entries::SYMBOL_PREFIX;
use offlink_formats::{Content, Origin, archive};
use rayon::prelude::*;

use crate::Error;
use crate::inode::Inode;
use crate::inputs::is_runtime;
use crate::members::{FileOrMember, members};
use crate::unit::{Place, Unit};

pub(crate) enum Opened {
    Binary(Contents),
    /// Linkers read whatever else as a script.
    Script(&'static [u8]),
}

pub(crate) enum Contents {
    Object(Box<Unit>),
    Archive(&'static [u8]),
    Shared(&'static [u8]),
}

/// An object, an archive or a shared library.
pub(crate) struct File {
    pub path: PathBuf,
    pub id: Inode,
    /// Whether it was found by `-l`.
    pub searched: bool,
    pub contents: Contents,
}

pub(crate) fn open(
    path: &Path,
    id: Inode,
    contents: io::Result<&'static [u8]>,
) -> Result<Opened, Error> {
    let origin = Origin::file(path);
    let bytes = contents.map_err(|error| Error::new(&origin, error))?;
    Ok(Opened::Binary(match Content::of(bytes) {
        Content::Other | Content::Empty => return Ok(Opened::Script(bytes)),
        Content::Archive => Contents::Archive(bytes),
        Content::Elf if Identity::of(bytes).is_some_and(|id| id.is_shared) => {
            Contents::Shared(bytes)
        }
        _ => {
            offlink_threads::expect_file(bytes.len() as u64);
            Contents::Object(Unit::scan(origin, Ok(bytes), vec![Place::File(id)]).into())
        }
    }))
}

impl File {
    /// An archive is judged by its index. An offload runtime counts as device code.
    pub fn may_have_device_code(&self) -> bool {
        match &self.contents {
            Contents::Object(unit) => unit.matters(),
            Contents::Archive(bytes) => is_runtime(&self.path) || may_be_marked(bytes),
            Contents::Shared(_) => is_runtime(&self.path),
        }
    }

    /// Whether it is an object with `#pragma comment(lib, NAME)`.
    pub fn names_libraries(&self) -> bool {
        matches!(&self.contents, Contents::Object(unit) if !unit.dependent_libraries.is_empty())
    }

    /// Starts the threads that a library is worth, once it is clear that more than its index will be read.
    pub fn expect_to_be_read(&self) {
        if let Contents::Archive(bytes) | Contents::Shared(bytes) = self.contents {
            offlink_threads::expect_file(bytes.len() as u64);
        }
    }

    /// Empty unless it is an archive.
    pub fn scan_members(&self) -> Result<Vec<Unit>, Error> {
        let Contents::Archive(bytes) = self.contents else { return Ok(Vec::new()) };
        let scan = |member: FileOrMember| Unit::scan(member.origin, member.bytes, member.places);
        let members = members(&self.path, self.id, bytes)?;
        Ok(members.into_par_iter().with_min_len(16).map(scan).collect())
    }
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
    if is_mark(0) {
        return true;
    }
    if names.len() < 4 * STRETCH {
        return has_mark((0, names));
    }
    offlink_threads::expect_file(names.len() as u64);
    names.par_chunks(STRETCH).enumerate().any(has_mark)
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
