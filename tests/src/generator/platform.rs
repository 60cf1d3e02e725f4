//! The language, LLVM and device of a pool, and how its programs are built and executed there.

use std::fmt;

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
    /// For the host CPU as a device, with LTO.
    OpenMpCpu,
    /// For the simulator's AMD GPUs.
    OpenMpGpu,
}

impl Language {
    /// All four.
    pub const ALL: [Self; 4] = [Self::Hip, Self::Cuda, Self::OpenMpCpu, Self::OpenMpGpu];

    /// As the features and the reports spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hip => "hip",
            Self::Cuda => "cuda",
            Self::OpenMpCpu => "openmp-cpu",
            Self::OpenMpGpu => "openmp-gpu",
        }
    }
}

/// Pools take these languages and LLVM versions in turn.
pub(super) const ROTATION: [(Language, u32); 10] = [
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

#[derive(Clone, Copy, Debug)]
pub(super) struct Platform {
    pub language: Language,
    pub llvm: u32,
    /// None for the CPU device.
    pub gpu: Option<Gpu>,
}

impl Platform {
    pub fn of_pool(number: u64) -> Self {
        let (round, turn) = (number as usize / ROTATION.len(), number as usize % ROTATION.len());
        let (language, llvm) = ROTATION[turn];
        let gpu = match language {
            Language::Hip | Language::OpenMpGpu => {
                Some(Gpu::AMD[(round + turn / 3) % Gpu::AMD.len()])
            }
            Language::Cuda => Some(Gpu::Sm80),
            Language::OpenMpCpu => None,
        };
        Self { language, llvm, gpu }
    }

    fn simulator(self, sandbox: &Sandbox) -> Option<Simulator<'_>> {
        let language = match self.language {
            Language::Hip => simulator::Language::Hip,
            Language::Cuda => simulator::Language::Cuda,
            Language::OpenMpCpu | Language::OpenMpGpu => simulator::Language::OpenMp,
        };
        Some(Simulator::new(sandbox, language, &[self.gpu?]))
    }

    /// Clang's arguments that come before a source.
    pub fn compile_flags(self, sandbox: &Sandbox) -> String {
        let offloading = self
            .simulator(sandbox)
            .map_or(CPU_DEVICE.into(), |simulator| simulator.compile_flags());
        let more = match self.language {
            Language::Hip | Language::Cuda => "-nogpulib",
            // Otherwise a file may call a private copy of its own inline function, and not the winner.
            Language::OpenMpCpu | Language::OpenMpGpu => {
                "-mllvm -openmp-opt-disable-internalization"
            }
        };
        format!("{offloading} {more}")
    }

    /// The command line that links `arguments`, without a setting of `OFFLINK_SPLIT`.
    pub fn link_line(self, sandbox: &Sandbox, way: Way, arguments: &str) -> String {
        let runtime = match self.simulator(sandbox) {
            Some(simulator) => simulator.link_flags(),
            None => format!(
                "{CPU_DEVICE} -Qunused-arguments -fuse-ld=lld {} -lstdc++",
                sandbox.openmp_runtime()
            ),
        };
        if way == Way::Upstream {
            let ptx = simulator::upstream_ptx_version(sandbox);
            sandbox.upstream_link_line(&format!("{arguments} {runtime} {ptx}"))
        } else {
            sandbox.link_line(&format!("{arguments} {runtime}"))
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

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} with LLVM {}", self.language.name(), self.llvm)?;
        match self.gpu {
            Some(gpu) => write!(formatter, " on {gpu}"),
            None => Ok(()),
        }
    }
}
