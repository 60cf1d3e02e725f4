//! What a job's cut depends on, for either kind of code that can be cut.

use blake3::Hash;
use offlink_plan::split::{self, SplitMode, WholeReason};
use offlink_plan::{JobId, Planner, nvidia_ir};

pub enum Request<'link> {
    Bitcode(split::Request<'link>),
    NvidiaIr(nvidia_ir::Request),
}

impl<'link> Request<'link> {
    /// Fails for a cause that takes no reading of the job's code.
    pub fn new(planner: &Planner<'link>, id: JobId, mode: SplitMode) -> Result<Self, WholeReason> {
        if mode == SplitMode::Off {
            return Err(WholeReason::Off);
        }
        let (job, settings) = planner.jobs[id];
        if job.uses_nvidia_lto(&settings.options) {
            nvidia_ir::Request::new(planner, id, mode).map(Self::NvidiaIr)
        } else {
            split::request(planner, id, mode).map(Self::Bitcode)
        }
    }

    /// Requests with one digest give the same cut.
    pub fn digest(&self) -> Hash {
        match self {
            Self::Bitcode(request) => request.digest(),
            Self::NvidiaIr(request) => request.digest(),
        }
    }
}
