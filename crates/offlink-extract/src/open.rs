//! Opens one file and scans what is in it. Files are independent, so many are opened at once.

use std::io;
use std::path::Path;

use bstr::ByteSlice;
use offlink_formats::elf::Identity;
use offlink_formats::entries::SYMBOL_PREFIX;
use offlink_formats::{Content, Origin, archive};
use rayon::prelude::*;

use crate::Error;
use crate::inode::Inode;
use crate::members::{FileOrMember, members};
use crate::unit::{Place, Unit};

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
    if is_mark(0) {
        return true;
    }
    if names.len() < 4 * STRETCH {
        return has_mark((0, names));
    }
    names.par_chunks(STRETCH).enumerate().any(has_mark)
}

pub(crate) fn open(
    path: &Path,
    id: Inode,
    contents: io::Result<&'static [u8]>,
    depth: Depth,
) -> Result<Opened, Error> {
    let origin = Origin::file(path);
    let bytes = contents.map_err(|error| Error::new(&origin, error))?;
    Ok(match Content::of(bytes) {
        Content::Archive if depth == Depth::MarkedMembers && !may_be_marked(bytes) => {
            Opened::Archive(bytes, Vec::new())
        }
        Content::Archive => {
            let scan =
                |member: FileOrMember| Unit::scan(member.origin, member.bytes, member.places);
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
