//! The objects and archive members of a link, and tables with a value for each.

use std::ops::Range;

use offlink_files::keep;
use offlink_formats::{DeviceCode, HostObject, Origin, define_id};
use typed_index_collections::TiVec;

use crate::error::{Error, Problem};
use crate::inode::Inode;

/// An object file or an archive member: what a linker takes or leaves as a whole.
#[derive(Debug)]
pub struct Unit {
    /// Where it came from.
    pub origin: Origin,
    /// Its contents, or their host code if it is bundled.
    pub bytes: &'static [u8],
    /// Whether it is a bundle of its host code and its device code, which no linker reads.
    pub is_bundled: bool,
    /// Its device code; empty if it is damaged.
    pub code: DeviceCode<'static>,
    /// Why it could not be read. That is an error only if the linker takes it.
    pub damage: Option<Problem>,
    /// Whether the linker takes it whatever it defines.
    pub required: bool,
    pub(crate) dependent_libraries: Vec<&'static [u8]>,
    /// The ways in which a linker's trace may name it.
    pub(crate) places: Vec<Place>,
}

/// A file, or a member's name in an archive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    File(Inode),
    Member(Inode, Vec<u8>),
}

impl Unit {
    /// Scans `bytes`, or records why there are none.
    pub(crate) fn scan(
        origin: Origin,
        bytes: Result<&'static [u8], Problem>,
        places: Vec<Place>,
    ) -> Self {
        let (bytes, scanned) = match bytes {
            Ok(bytes) => (bytes, HostObject::scan(bytes, &keep).map_err(Problem::from)),
            Err(problem) => (&[][..], Err(problem)),
        };
        let (HostObject { mut code, dependent_libraries, unbundled }, damage) = match scanned {
            Ok(object) => (object, None),
            Err(problem) => (HostObject::default(), Some(problem)),
        };
        // These are read after the device link too, when each would have to come from the disk again.
        for entry in &mut code.entries {
            entry.name = keep(entry.name.to_vec());
        }
        for name in &mut code.entry_symbols {
            *name = keep(name.to_vec());
        }
        let (bytes, is_bundled) = (unbundled.unwrap_or(bytes), unbundled.is_some());
        Self {
            origin,
            bytes,
            is_bundled,
            code,
            damage,
            required: false,
            dependent_libraries,
            places,
        }
    }

    /// Whether it could matter to the device link that the linker takes it.
    pub fn matters(&self) -> bool {
        self.code.matters() || self.damage.is_some()
    }

    /// Fails if it is damaged.
    pub fn check(&self) -> Result<(), Error> {
        match &self.damage {
            Some(problem) => Err(Error::new(&self.origin, problem.clone())),
            None => Ok(()),
        }
    }
}

define_id! {
    /// Which unit of a link. They are ordered as they are first named.
    pub struct UnitId;
}

impl UnitId {
    /// The ids in `range`.
    pub fn all_in(range: &Range<Self>) -> impl Iterator<Item = Self> + use<> {
        (range.start.0..range.end.0).map(Self)
    }
}

/// A value for each unit.
pub type ByUnit<T> = TiVec<UnitId, T>;
