//! The files that device images come from.

use offlink_formats::{DeviceCode, Origin};

/// Something that device images come from.
#[derive(Clone, Copy, Debug)]
pub struct Source<'link> {
    /// The file or the archive member that it is.
    pub origin: &'link Origin,
    /// Its images, and what its host code registers.
    pub code: &'link DeviceCode<'static>,
    /// How it takes part in the link.
    pub role: Role,
}

impl<'link> Source<'link> {
    /// Its name as the user knows it, such as `libk.a(k.o)`.
    pub fn name(&self) -> &'link str {
        self.origin.as_str()
    }
}

/// How a source takes part in the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The user named it, so it says which targets the program is for.
    Named,
    /// An archive member that the host linker takes. It joins the program's targets.
    Taken,
    /// One that the host linker is made to take, because device code needs it or
    /// `nvcc -dlink` would take it. It chooses no target, unless nothing else does for CUDA.
    Forced,
    /// An archive member that joins a job only if device code needs one of its symbols.
    Available,
    /// Like `Available`, from a library that was given to the device linker.
    DeviceLibrary,
}

impl Role {
    /// Whether its host code is in the program, so that its device code has to be.
    pub(crate) fn follows_host(self) -> bool {
        matches!(self, Self::Named | Self::Taken | Self::Forced)
    }
}
