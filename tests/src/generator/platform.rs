//! The language, LLVM and device of a pool, and how its programs are built and executed there.

use std::fmt;

use super::pool::Variant;
use crate::simulator::{self, Gpu, Simulator, Way};
use crate::{Ran, Sandbox};

const CPU_DEVICE: &str = "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -foffload-lto";

/// What the sources are compiled as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    /// For the simulator's AMD GPUs.
    Hip,
    /// For the simulator's sm_80, with LTO.
    Cuda,
    /// The same, compiled by nvcc to its LTO IR.
    Nvcc,
    /// For the host CPU as a device, with LTO.
    OpenMpCpu,
    /// For the simulator's AMD GPUs.
    OpenMpGpu,
}

impl Language {
    /// All five.
    pub const ALL: [Self; 5] =
        [Self::Hip, Self::Cuda, Self::Nvcc, Self::OpenMpCpu, Self::OpenMpGpu];

    /// As the features and the reports spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hip => "hip",
            Self::Cuda => "cuda",
            Self::Nvcc => "nvcc",
            Self::OpenMpCpu => "openmp-cpu",
            Self::OpenMpGpu => "openmp-gpu",
        }
    }
}

/// Pools take these languages and versions of their compiler in turn.
const ROTATION: [(Language, u32); 10] = [
    (Language::Hip, 22),
    (Language::OpenMpCpu, 22),
    (Language::Cuda, 22),
    (Language::Hip, 19),
    (Language::OpenMpCpu, 19),
    (Language::OpenMpGpu, 19),
    (Language::Hip, 22),
    (Language::Cuda, 19),
    (Language::OpenMpCpu, 22),
    (Language::Hip, 19),
];

/// Those from [`FIRST_NVCC_POOL`] on take these. nvcc is too slow to be in every run.
const NVCC_ROTATION: [(Language, u32); 2] = [(Language::Nvcc, 13), (Language::Nvcc, 12)];
const FIRST_NVCC_POOL: u64 = 10_000;

/// Each language with each version of its compiler.
pub(super) fn all() -> impl Iterator<Item = (Language, u32)> {
    ROTATION.into_iter().chain(NVCC_ROTATION)
}

/// Such as `hip with LLVM 22`.
pub(super) fn describe(language: Language, version: u32) -> String {
    let compiler = if language == Language::Nvcc { "CUDA" } else { "LLVM" };
    format!("{} with {compiler} {version}", language.name())
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Platform {
    pub language: Language,
    /// Of LLVM, or for nvcc of CUDA.
    pub version: u32,
    /// None for the CPU device.
    pub gpu: Option<Gpu>,
}

impl Platform {
    pub fn of_pool(number: u64) -> Self {
        let rotation: &[_] = if number < FIRST_NVCC_POOL { &ROTATION } else { &NVCC_ROTATION };
        let (round, turn) = (number as usize / rotation.len(), number as usize % rotation.len());
        let (language, version) = rotation[turn];
        let gpu = match language {
            Language::Hip | Language::OpenMpGpu => {
                Some(Gpu::AMD[(round + turn / 3) % Gpu::AMD.len()])
            }
            Language::Cuda | Language::Nvcc => Some(Gpu::Sm80),
            Language::OpenMpCpu => None,
        };
        Self { language, version, gpu }
    }

    pub fn choose_tools(self, sandbox: &mut Sandbox) {
        if self.language == Language::Nvcc {
            sandbox.cuda = self.version;
        } else {
            sandbox.llvm = self.version;
        }
    }

    fn simulator(self, sandbox: &Sandbox) -> Option<Simulator<'_>> {
        let language = match self.language {
            Language::Hip => simulator::Language::Hip,
            Language::Cuda | Language::Nvcc => simulator::Language::Cuda,
            Language::OpenMpCpu | Language::OpenMpGpu => simulator::Language::OpenMp,
        };
        Some(Simulator::new(sandbox, language, &[self.gpu?]))
    }

    /// The command that compiles a source with device code. `flags` are for clang.
    pub fn compiler(self, sandbox: &Sandbox, flags: &str, variant: &Variant) -> String {
        let more = match self.language {
            Language::Nvcc => return nvcc(sandbox, variant),
            Language::Hip | Language::Cuda => "-nogpulib",
            // Otherwise a file may call a private copy of its own inline function, and not the winner.
            Language::OpenMpCpu | Language::OpenMpGpu => {
                "-mllvm -openmp-opt-disable-internalization"
            }
        };
        let offloading = self
            .simulator(sandbox)
            .map_or(CPU_DEVICE.into(), |simulator| simulator.compile_flags());
        format!("{} {flags} {offloading} {more} -Xarch_host -O0", sandbox.clang())
    }

    /// The command line that links `inputs`, without a setting of `OFFLINK_SPLIT`.
    pub fn link_line(
        self,
        sandbox: &Sandbox,
        way: Way,
        level: &str,
        inputs: &str,
        output: &str,
    ) -> String {
        let runtime = match self.simulator(sandbox) {
            Some(simulator) => simulator.link_flags(),
            None => format!(
                "{CPU_DEVICE} -Qunused-arguments -fuse-ld=lld {} -lstdc++",
                sandbox.openmp_runtime()
            ),
        };
        let arguments = format!("{level} {inputs} -o {output} {runtime}");
        match (self.language, way) {
            (Language::Nvcc, Way::Upstream) => {
                let device_link = format!(
                    "{} -arch=sm_80 -dlto -dlink {inputs} -o {output}.o",
                    sandbox.nvcc_driver()
                );
                let host_link = format!("{} {output}.o {arguments}", sandbox.clang());
                let both = format!("{device_link} && {host_link}");
                format!("sh -c {}", shlex::try_quote(&both).expect("it has no NUL"))
            }
            (Language::Nvcc, _) => {
                sandbox.link_line(&format!("{arguments} -Xoffload-linker -dlto"))
            }
            (_, Way::Upstream) => {
                let ptx = simulator::upstream_ptx_version(sandbox);
                sandbox.upstream_link_line(&format!("{arguments} {ptx}"))
            }
            _ => sandbox.link_line(&arguments),
        }
    }

    pub fn run(self, sandbox: &Sandbox, command_line: &str) -> Ran {
        match self.simulator(sandbox).zip(self.gpu) {
            Some((simulator, gpu)) => simulator.run(gpu, command_line),
            // Threads that spin between regions would take most of the time.
            None => sandbox.run(&format!("KMP_BLOCKTIME=0 timeout 120 {command_line}")),
        }
    }
}

/// Half of the files have nothing but IR, as CMake compiles them for `80-real`.
fn nvcc(sandbox: &Sandbox, variant: &Variant) -> String {
    let code = if variant.salt.is_multiple_of(2) { "lto_80" } else { "[compute_80,lto_80]" };
    let lines =
        if variant.flags.iter().any(|flag| flag.starts_with("-g")) { "-lineinfo" } else { "" };
    format!(
        "{} -x cu -rdc=true -w -std=c++17 -gencode arch=compute_80,code={code} {lines} \
         -Xcompiler -fPIC,-fno-strict-aliasing",
        sandbox.nvcc_driver()
    )
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&describe(self.language, self.version))?;
        match self.gpu {
            Some(gpu) => write!(formatter, " on {gpu}"),
            None => Ok(()),
        }
    }
}
