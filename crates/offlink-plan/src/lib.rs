//! Groups device images into one link job per target, and gives each job its steps.
//!
//! An image built for plain `gfx90a` runs with XNACK on or off, so it can belong to several jobs.
//! Jobs therefore borrow their images, and the bytes stay in the mapped input.
//!
//! Invariant: no I/O happens here, and the same inputs give the same jobs and steps.

mod closest;
mod cuda_origin;
mod jobs;
mod options;
mod recipe;
pub mod split;
mod step;
mod targets;

use offlink_formats::DeviceCode;

pub use cuda_origin::CudaOrigin;
pub use jobs::{Job, JobInput, duplicates, plan_jobs, undefined};
pub use offlink_formats::CudaRelease;
pub use options::DeviceOptions;
pub use recipe::{Environment, HostRuntime, JobSettings, LIBNVVM, Plan, Planner, Way};
pub use step::{Arg, FileId, Step, Steps, Tool, WorkFile};

/// Something that device images come from.
#[derive(Clone, Copy, Debug)]
pub struct Source<'link> {
    /// Its name as the user knows it, such as `libk.a(k.o)`.
    pub name: &'link str,
    /// Its images, and what its host code registers.
    pub code: &'link DeviceCode<'static>,
    /// How it takes part in the link.
    pub role: Role,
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
    fn follows_host(self) -> bool {
        matches!(self, Self::Named | Self::Taken | Self::Forced)
    }
}

/// Why there can be no plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    fn in_image(
        source: &str,
        target: &offlink_formats::Target,
        problem: impl std::fmt::Display,
    ) -> Self {
        Self(format!("{source}: its device code for {target} is unusable: {problem}"))
    }
}
