//! What a link's inputs show of the CUDA toolkit that they are from.

use std::path::PathBuf;

use offlink_formats::{CudaRelease, Family};

use crate::job::Job;

/// The clues by which a toolkit is chosen.
#[derive(Clone, Debug, Default)]
pub struct CudaOrigin {
    /// The newest release that compiled any image of a job.
    pub release: Option<CudaRelease>,
    /// The CUDA runtime's libraries on the command line.
    pub runtimes: Vec<PathBuf>,
}

impl CudaOrigin {
    /// Reads the inputs of `jobs`, and the names of the host link's `libraries`.
    pub fn new<'a>(jobs: &[Job], libraries: impl Iterator<Item = &'a PathBuf>) -> Self {
        let nvptx_jobs = jobs.iter().filter(|job| job.target.triple.family() == Family::Nvptx);
        let inputs = nvptx_jobs.flat_map(|job| &job.inputs);
        let is_runtime = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            name.starts_with(b"libcudart") || name.starts_with(b"libcudadevrt")
        };
        Self {
            release: inputs.filter_map(|input| input.image.cuda_release()).max(),
            runtimes: libraries.filter(is_runtime).cloned().collect(),
        }
    }
}
