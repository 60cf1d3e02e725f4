//! Finds the members of an archive, through thin archives and archives inside archives.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use offlink_args::os;
use offlink_files::map_file;
use offlink_formats::archive::{self, Location, Member};
use offlink_formats::{Content, Origin};
use rayon::prelude::*;

use crate::error::{Error, Problem};
use crate::inode::Inode;
use crate::unit::Place;

/// How deep archives may lie inside archives.
const MAX_DEPTH: usize = 16;
/// How many archives may lie inside one, at any depth.
const MAX_INNER_ARCHIVES: usize = 1000;

/// A file that is no archive, or a member of one.
pub struct FileOrMember {
    /// Where it came from.
    pub origin: Origin,
    /// Its name in the archive.
    pub member: Option<&'static [u8]>,
    /// Its contents, or why a thin archive's member has none.
    pub bytes: Result<&'static [u8], Problem>,
    pub(crate) places: Vec<Place>,
}

/// What the file `path`, which holds `bytes`, consists of: its members at any depth, or else itself.
pub fn file_or_members(path: &Path, bytes: &'static [u8]) -> Result<Vec<FileOrMember>, Error> {
    if Content::of(bytes) == Content::Archive {
        return members(path, Inode::of(path).unwrap_or_default(), bytes);
    }
    let origin = Origin::file(path);
    Ok(vec![FileOrMember { origin, member: None, bytes: Ok(bytes), places: Vec::new() }])
}

pub(crate) fn members(
    path: &Path,
    id: Inode,
    bytes: &'static [u8],
) -> Result<Vec<FileOrMember>, Error> {
    let opened = &AtomicUsize::new(0);
    Archive { path: path.into(), origin: Origin::file(path), ids: vec![id], bytes, opened }
        .members()
}

struct Archive<'a> {
    path: PathBuf,
    origin: Origin,
    /// This archive, after those that it lies in.
    ids: Vec<Inode>,
    bytes: &'static [u8],
    /// Counts the archives that have been opened for the outermost one.
    opened: &'a AtomicUsize,
}

/// An ordinary archive that a thin one points into.
struct OtherArchive {
    id: Inode,
    by_offset: HashMap<usize, Member<'static>>,
}

/// Those of one thin archive, by its names for them.
type OtherArchives = HashMap<&'static [u8], Result<OtherArchive, Problem>>;

impl Archive<'_> {
    fn members(&self) -> Result<Vec<FileOrMember>, Error> {
        if self.ids.len() > MAX_DEPTH {
            return Err(Error::new(&self.origin, Problem::ArchivesTooDeep { limit: MAX_DEPTH }));
        }
        let opened_before = self.opened.fetch_add(1, Ordering::Relaxed);
        if opened_before > MAX_INNER_ARCHIVES {
            return Err(Error::new(
                &self.origin,
                Problem::TooManyArchives { limit: MAX_INNER_ARCHIVES },
            ));
        }
        let mut listed = Vec::new();
        for member in archive::members(self.bytes) {
            listed.push(member.map_err(|error| Error::new(&self.origin, error))?);
        }
        let mut others = OtherArchives::default();
        for member in &listed {
            if matches!(member.location, Location::OtherArchive(_)) {
                others.entry(member.name).or_insert_with(|| self.open_other(member.name));
            }
        }
        let located: Vec<_> =
            listed.par_iter().with_min_len(64).map(|member| self.locate(member, &others)).collect();
        let mut members = Vec::with_capacity(located.len());
        for found in located {
            members.extend(found?);
        }
        Ok(members)
    }

    /// `member` with its contents, or its own members if it is an archive.
    fn locate(
        &self,
        member: &Member<'static>,
        others: &OtherArchives,
    ) -> Result<Vec<FileOrMember>, Error> {
        let mut name = member.name;
        let mut ids = self.ids.clone();
        let mut own_file = None;
        let bytes = match member.location {
            Location::Inside(bytes) => Ok(bytes),
            Location::File => match self.open_beside(name) {
                Ok((id, bytes)) => {
                    own_file = Some(id);
                    Ok(bytes)
                }
                Err(problem) => Err(problem),
            },
            Location::OtherArchive(offset) => match &others[name] {
                Ok(other) => match other.by_offset.get(&offset) {
                    Some(&Member {
                        name: real_name, location: Location::Inside(bytes), ..
                    }) => {
                        name = real_name;
                        ids.push(other.id);
                        Ok(bytes)
                    }
                    _ => Err(Problem::NoMemberAt(offset)),
                },
                Err(problem) => Err(problem.clone()),
            },
        };
        let origin = self.origin.member(name);
        if let Ok(bytes) = bytes
            && Content::of(bytes) == Content::Archive
        {
            if own_file.is_some_and(|id| ids.contains(&id)) {
                return Err(Error::new(&origin, Problem::ArchiveContainsItself));
            }
            ids.push(own_file.unwrap_or(ids[ids.len() - 1]));
            return Self { path: self.beside(name), origin, ids, bytes, opened: self.opened }
                .members();
        }
        let mut places: Vec<_> = ids.iter().map(|&id| Place::Member(id, name.into())).collect();
        if let Some(id) = own_file {
            places.push(Place::File(id));
        }
        Ok(vec![FileOrMember { origin, member: Some(name), bytes, places }])
    }

    fn open_other(&self, name: &[u8]) -> Result<OtherArchive, Problem> {
        let (id, bytes) = self.open_beside(name)?;
        let mut by_offset = HashMap::default();
        for member in archive::members(bytes) {
            let member = member?;
            by_offset.insert(member.offset, member);
        }
        Ok(OtherArchive { id, by_offset })
    }

    fn open_beside(&self, name: &[u8]) -> Result<(Inode, &'static [u8]), Problem> {
        let path = self.beside(name);
        let Some(id) = Inode::of(&path) else { return Err(Problem::NoMemberFile(path)) };
        Ok((id, map_file(&path)?))
    }

    fn beside(&self, name: &[u8]) -> PathBuf {
        self.path.with_file_name("").join(os(name))
    }
}
