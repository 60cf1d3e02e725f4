//! The objects and archive members of a link, and tables with a value for each.

use std::ops::{Deref, Index, IndexMut, Range};

use offlink_files::keep;
use offlink_formats::{DeviceCode, HostObject, Origin};

use crate::error::{Error, Problem};
use crate::inode::Inode;

/// An object file or an archive member: what a linker takes or leaves as a whole.
#[derive(Debug)]
pub struct Unit {
    /// Where it came from.
    pub origin: Origin,
    /// Its contents.
    pub bytes: &'static [u8],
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
        let (HostObject { mut code, dependent_libraries }, damage) = match scanned {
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
        Self { origin, bytes, code, damage, required: false, dependent_libraries, places }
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

/// Which unit of a link. They are ordered as they are first named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId(u32);

impl UnitId {
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The ids in `range`.
    pub fn all_in(range: &Range<Self>) -> impl Iterator<Item = Self> + use<> {
        (range.start.0..range.end.0).map(Self)
    }
}

/// A value for each unit.
#[derive(Debug)]
pub struct ByUnit<T>(Vec<T>);

impl<T> ByUnit<T> {
    /// Each value with its unit.
    pub fn enumerate(&self) -> impl Iterator<Item = (UnitId, &T)> {
        (0..).map(UnitId).zip(&self.0)
    }

    /// Another table for the same units, with `value` for each.
    pub fn filled<U: Clone>(&self, value: U) -> ByUnit<U> {
        ByUnit(vec![value; self.0.len()])
    }

    /// The values, in order.
    pub fn into_vec(self) -> Vec<T> {
        self.0
    }

    /// The id that the next value will get.
    pub(crate) fn end(&self) -> UnitId {
        UnitId(self.0.len() as u32)
    }

    /// Appends `values`, and returns their ids.
    pub(crate) fn extend(&mut self, values: impl IntoIterator<Item = T>) -> Range<UnitId> {
        let start = self.end();
        self.0.extend(values);
        start..self.end()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }
}

impl<T> Default for ByUnit<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for ByUnit<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> Index<UnitId> for ByUnit<T> {
    type Output = T;

    fn index(&self, id: UnitId) -> &T {
        &self.0[id.0 as usize]
    }
}

impl<T> IndexMut<UnitId> for ByUnit<T> {
    fn index_mut(&mut self, id: UnitId) -> &mut T {
        &mut self.0[id.0 as usize]
    }
}

impl<'a, T> IntoIterator for &'a ByUnit<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
