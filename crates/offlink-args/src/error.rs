//! What can be wrong with a command line.

use std::io;
use std::path::PathBuf;

/// Why a command line cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)] // each has its message
pub enum Error {
    #[error("{option}: {problem}")]
    BadOption { option: String, problem: BadValue },
    #[error(
        "{0}: only Intel's clang-linker-wrapper can do this SYCL link; link without offlink's -B"
    )]
    IntelSyclOption(String),
    #[error("-dlto cannot be combined with -G")]
    LtoWithDebug,
    #[error("{0}: missing argument")]
    MissingArgument(String),
    #[error("response file {}: {problem}", path.display())]
    BadResponseFile { path: PathBuf, problem: ResponseFileProblem },
    #[error("Unknown command line argument '{0}'. Try --help")]
    UnknownToolOption(String),
    #[error("for the --{name} option: {problem}")]
    BadToolOption { name: String, problem: ToolOptionProblem },
}

/// What the value of one of the wrapper's options should have been.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum BadValue {
    #[error("expected O0, O1, O2 or O3")]
    NotALevel,
    #[error("expected a number")]
    NotANumber,
    #[error("expected an architecture such as sm_80")]
    NotAnArchitecture,
    #[error("expected arch=compute_NN,code=sm_NN")]
    NotAGencode,
    #[error("offlink cannot do a device link with this option of nvcc; leave this link to nvcc")]
    NotSupported,
}

/// Why a response file cannot be expanded.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ResponseFileProblem {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it includes itself")]
    IncludesItself,
    #[error("response files nest more than {limit} deep")]
    TooDeep { limit: usize },
    #[error("the response files expand to more than {limit_mib} MiB")]
    TooLarge { limit_mib: u64 },
    #[error("it is not text (it holds a NUL byte)")]
    NotText,
}

/// What is wrong with an option of one of LLVM's small tools. The texts are LLVM's, as scripts and
/// test suites look for them.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ToolOptionProblem {
    #[error("must be specified at least once!")]
    Missing,
    #[error("requires a value!")]
    NoValue,
    #[error("'{0}' is neither 0 nor 1")]
    NotABoolean(String),
    #[error("'{0}' value invalid for this argument!")]
    NotANumber(String),
}
