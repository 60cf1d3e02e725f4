//! Groups device images into one link job per target, and gives each job its steps.
//!
//! An image built for plain `gfx90a` runs with XNACK on or off, so it can belong to several jobs.
//! Jobs therefore borrow their images, and the bytes stay in the mapped input.
//!
//! Invariant: no I/O happens here, and the same inputs give the same jobs and steps.

mod closest;
mod cuda_origin;
mod environment;
mod error;
mod finish;
mod ids;
mod job;
mod jobs;
mod kept;
pub mod nvidia_ir;
mod options;
mod recipe;
mod source;
pub mod split;
mod step;
mod targets;
mod uncacheable;
mod user_options;

pub use cuda_origin::CudaOrigin;
pub use environment::{Environment, HostRuntime, JobSettings, LIBNVVM};
pub use error::{Error, ImageProblem};
pub use finish::{Finish, FinishError};
pub use ids::{JobId, SourceId, StepId, WorkFileId};
pub use job::{Job, JobInput, duplicates, undefined};
pub use jobs::plan_jobs;
pub use kept::kept;
pub use offlink_formats::{CudaRelease, define_id};
pub use options::DeviceOptions;
pub use recipe::{Plan, Planner, Strategy};
pub use source::{Role, Source};
pub use step::{Arg, Contents, Step, Steps, Tool, WorkFile};
pub use targets::Requested;
pub use uncacheable::Uncacheable;
pub use user_options::{Effect, UserOption};
