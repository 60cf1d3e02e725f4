//! Why there can be no plan.

use std::ffi::OsString;

use offlink_formats::Target;

/// Why there can be no plan. Files are named as the user knows them.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("--device-linker: {0}")]
    DeviceLinkerArguments(offlink_args::Error),
    #[error("{file}: its device code for {target} is unusable: {problem}")]
    UnusableImage { file: String, target: Box<Target>, problem: ImageProblem },
    /// `rival` has taken the place of `file` in the job, but lacks a kernel or variable of it.
    #[error(
        "the image for {job} would lack the {noun} {symbol} of {file}: its code for {target} \
         cannot join {rival}, which defines the same symbols; rebuild {file} for {job}"
    )]
    SupersededEntry {
        job: Box<Target>,
        noun: &'static str,
        symbol: String,
        file: String,
        target: Box<Target>,
        rival: String,
    },
    #[error(
        "{caller} has a wave size of {caller_size} on {job}, but calls {function} of {callee}, \
         which has one of {callee_size}; compile both with -mwavefrontsize64, or neither"
    )]
    CallAcrossWaveSizes {
        job: Box<Target>,
        caller: String,
        caller_size: u32,
        function: String,
        callee: String,
        callee_size: u32,
    },
    #[error(
        "one kernel runs all device constructors and destructors for {job}, but {first} has a wave \
         size of {first_size} and {other} of {other_size}; compile both with -mwavefrontsize64, or \
         neither"
    )]
    ConstructorWaveSizes {
        job: Box<Target>,
        first: String,
        first_size: u32,
        other: String,
        other_size: u32,
    },
    #[error("{first} and {second} would both be the work file {name}")]
    WorkFileClash { first: String, second: String, name: String },
}

/// What is wrong with one input image.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ImageProblem {
    #[error(transparent)]
    Format(#[from] offlink_formats::Error),
    #[error(transparent)]
    Bitcode(#[from] offlink_bitcode::Error),
    #[error(transparent)]
    Unfinished(crate::finish::FinishError),
    #[error("--embed-bitcode needs bitcode; compile with -fopenmp-target-jit")]
    JitNeedsBitcode,
    #[error("it is neither an object file nor bitcode")]
    UnknownContent,
    #[error("it is not a cubin")]
    NotCubin,
    #[error(
        "a {job} would load only the image for {job}, which generic machine code cannot join; \
         rebuild it for {job}, or as bitcode"
    )]
    GenericMachineCode { job: Box<Target> },
    #[error("NVIDIA's LTO cannot be done through clang, which the option {} needs", option.display())]
    NvidiaLtoThroughClang { option: OsString },
    #[error(
        "its LTO needs nvvm/{library}, which the CUDA toolkit of nvlink lacks; name another with \
         --cuda-path"
    )]
    MissingNvvm { library: &'static str },
}

impl Error {
    pub(crate) fn in_image(file: &str, target: &Target, problem: impl Into<ImageProblem>) -> Self {
        let target = Box::new(target.clone());
        Self::UnusableImage { file: file.into(), target, problem: problem.into() }
    }
}
