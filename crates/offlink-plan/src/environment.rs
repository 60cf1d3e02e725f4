//! What the caller has found out about the machine and the host link, so that planning needs no I/O.

use std::ffi::OsString;
use std::path::PathBuf;

use offlink_formats::Triple;

use crate::options::DeviceOptions;
use crate::uncacheable::Uncacheable;

/// The optimiser that nvlink loads, below the toolkit's `nvvm` directory.
pub const LIBNVVM: &str = "lib64/libnvvm.so";

/// What the steps of all jobs depend on.
#[derive(Clone, Debug)]
pub struct Environment {
    /// The major version of `clang-nvlink-wrapper`, whose options change between them.
    pub nvlink_wrapper_version: Option<u32>,
    /// The CUDA toolkit, for a clang that has to find it.
    pub cuda_path: Option<PathBuf>,
    /// The directory of NVIDIA's optimiser, if a job needs it and the toolkit has it.
    pub nvvm: Option<PathBuf>,
    /// The host's triple.
    pub host: Triple,
    /// What the host program is linked with.
    pub host_runtime: HostRuntime,
    /// The program being linked. Reports are named after it.
    pub output: PathBuf,
    /// Whether OpenMP images stay bitcode, for the JIT.
    pub embed_bitcode: bool,
    /// Whether fat binaries are compressed.
    pub compress: bool,
    /// Whether tools are to keep their intermediate files too.
    pub save_temps: bool,
}

/// What the steps of one job depend on.
#[derive(Clone, Debug, Default)]
pub struct JobSettings {
    /// The options for its triple.
    pub options: DeviceOptions,
    /// The libraries of those options that the device linker is to search itself.
    pub libraries: Vec<PathBuf>,
    /// More archives for lld to search, each with its name in messages. Their paths differ in each link.
    pub archives: Vec<(String, &'static [u8])>,
    /// Files among those options that offlink cannot read, such as scripts.
    pub other_files: Vec<PathBuf>,
    /// Why the contents of those files do not settle what the linker makes of them.
    pub uncacheable: Option<Uncacheable>,
}

/// What the host's command line shows of the C runtime, which spares asking clang for it.
#[derive(Clone, Debug, Default)]
pub struct HostRuntime {
    /// `crti.o`, `crtbeginS.o`, `crtendS.o` and `crtn.o`, if the command line leads to all four.
    pub start_files: Option<[PathBuf; 4]>,
    /// The archives and shared libraries, in order.
    pub libraries: Vec<PathBuf>,
    /// The archives among them, with their contents.
    pub archives: Vec<(PathBuf, &'static [u8])>,
    /// The contents of the others.
    pub shared_libraries: Vec<&'static [u8]>,
    /// The libraries that were found by `-l` and have no name of their own recorded in them.
    pub nameless: Vec<PathBuf>,
    /// Where libomp is, if the command line is not that of a program or a shared library.
    pub openmp_directory: Option<PathBuf>,
    /// The values of `-rpath`.
    pub rpaths: Vec<OsString>,
    /// Why the contents of the libraries do not settle what the linker makes of them.
    pub uncacheable: Option<Uncacheable>,
}
