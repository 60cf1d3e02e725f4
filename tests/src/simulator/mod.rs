//! Compiles, links and executes GPU programs without a GPU.
//!
//! The simulator itself is in `tests/simulator`, whose README says what is real and what is not.
//!
//! ```no_run
//! # use offlink_tests::Sandbox;
//! # use offlink_tests::simulator::{Gpu, Language, Simulator, Way};
//! let sandbox = Sandbox::with_llvm(19);
//! let simulator = Simulator::new(&sandbox, Language::Hip, &[Gpu::Gfx942]);
//! simulator.compile("-O2 a.cpp b.cpp").ok();
//! simulator.link(Way::Split, "-O2 a.o b.o -o app").ok();
//! simulator.run(Gpu::Gfx942, "./app").ok();
//! ```

mod build;
mod topology;

use std::fmt;

use crate::{Ran, Sandbox, repository, toolchains};

/// The exit status of a program that the simulator stopped.
pub const STOPPED: i32 = 70;
/// How long a program may run. After that its exit status is `timeout`'s 124.
const TIME_LIMIT_SECONDS: u32 = 120;

/// A GPU that the simulator can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpu {
    /// AMD's MI200.
    Gfx90a,
    /// AMD's MI300.
    Gfx942,
    /// AMD's RDNA 3, with waves of 32.
    Gfx1100,
    /// NVIDIA's A100.
    Sm80,
}

impl Gpu {
    /// Those that run HIP and OpenMP.
    pub const AMD: [Self; 3] = [Self::Gfx90a, Self::Gfx942, Self::Gfx1100];
}

impl fmt::Display for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx1100 => "gfx1100",
            Self::Sm80 => "sm_80",
        })
    }
}

/// What C++ sources are compiled as. None of them gets a vendor's headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// For AMD's GPUs, with its device libraries.
    Hip,
    /// For AMD's GPUs. LLVM 19 and 22 have their device runtimes installed.
    OpenMp,
    /// For sm_80, with LTO and without libdevice.
    Cuda,
}

/// Who links the device code, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// `clang-linker-wrapper`.
    Upstream,
    /// offlink, with each job in one piece.
    Whole,
    /// offlink, with each job in as many pieces as its rules allow.
    Split,
}

impl Way {
    /// All three, the reference first.
    pub const ALL: [Self; 3] = [Self::Upstream, Self::Whole, Self::Split];
}

impl fmt::Display for Way {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Upstream => "upstream",
            Self::Whole => "whole",
            Self::Split => "split",
        })
    }
}

/// Builds programs in a sandbox, with that sandbox's LLVM, and executes them.
pub struct Simulator<'a> {
    sandbox: &'a Sandbox,
    language: Language,
    gpus: Vec<Gpu>,
}

impl<'a> Simulator<'a> {
    /// One whose programs have code for each of `gpus`.
    #[track_caller]
    pub fn new(sandbox: &'a Sandbox, language: Language, gpus: &[Gpu]) -> Self {
        for &gpu in gpus {
            assert_eq!(gpu == Gpu::Sm80, language == Language::Cuda, "{language:?} on {gpu}");
        }
        assert!(
            language != Language::OpenMp || matches!(sandbox.llvm, 19 | 22),
            "OpenMP needs LLVM 19 or 22"
        );
        Self { sandbox, language, gpus: gpus.to_vec() }
    }

    /// Clang's arguments that come before the sources. They set no optimization level.
    pub fn compile_flags(&self) -> String {
        let (gpus, rocm) = (self.offload_arch(), toolchains::rocm_flags());
        let relocatable = "--offload-new-driver -fgpu-rdc -nogpuinc";
        let language = match self.language {
            Language::Hip => format!("-x hip {relocatable} -fgpu-allow-device-init {rocm}"),
            Language::OpenMp => format!("-x c++ -fopenmp -foffload-lto {rocm}"),
            Language::Cuda => format!(
                "-x cuda {relocatable} -foffload-lto -nogpulib --cuda-path={:?} \
                 --cuda-feature=+ptx80 -Xclang -target-sdk-version=12.0",
                toolchains::cuda(self.sandbox.cuda)
            ),
        };
        format!("{language} {gpus} -w -std=c++17 -fPIC")
    }

    /// Clang's arguments that come after the objects, with the runtime.
    pub fn link_flags(&self) -> String {
        let runtime = match self.language {
            Language::Hip => format!("-L{:?} -lamdhip64", toolchains::hip_runtime().join("lib")),
            Language::OpenMp => format!(
                "-fopenmp -foffload-lto {} {} {} -Xoffload-linker -L{:?}",
                self.offload_arch(),
                toolchains::rocm_flags(),
                self.sandbox.openmp_runtime(),
                toolchains::openmp_device_runtime_22().join("amdgcn-amd-amdhsa")
            ),
            Language::Cuda => format!(
                "-foffload-lto --cuda-path={:?} -L{:?} -lcudart",
                toolchains::cuda(self.sandbox.cuda),
                build::nvidia()
            ),
        };
        format!("-w -fuse-ld=lld {runtime} -lstdc++")
    }

    fn offload_arch(&self) -> String {
        let names: Vec<_> = self.gpus.iter().map(Gpu::to_string).collect();
        format!("--offload-arch={}", names.join(","))
    }

    /// Compiles the sources in `arguments` to objects.
    pub fn compile(&self, arguments: &str) -> Ran {
        let (clang, flags) = (self.sandbox.clang(), self.compile_flags());
        self.sandbox.run(&format!("{clang} {flags} -c {arguments}"))
    }

    /// The command line that links `arguments`, which name the inputs and the output.
    pub fn link_line(&self, way: Way, arguments: &str) -> String {
        let arguments = format!("{arguments} {}", self.link_flags());
        match way {
            Way::Upstream => {
                let ptx = upstream_ptx_version(self.sandbox);
                self.sandbox.upstream_link_line(&format!("{arguments} {ptx}"))
            }
            Way::Whole => format!("OFFLINK_SPLIT=off {}", self.sandbox.link_line(&arguments)),
            Way::Split => format!("OFFLINK_SPLIT=max {}", self.sandbox.link_line(&arguments)),
        }
    }

    /// Links without the cache. The messages have offlink's log, which [`pieces`] reads.
    pub fn link(&self, way: Way, arguments: &str) -> Ran {
        let line = self.link_line(way, arguments);
        self.sandbox.run(&format!("OFFLINK_CACHE=off OFFLINK_LOG=info {line}"))
    }

    /// Runs `command_line`, such as `./app`, on a machine that has `gpu`.
    pub fn run(&self, gpu: Gpu, command_line: &str) -> Ran {
        let variables = if gpu == Gpu::Sm80 {
            format!(
                "LD_LIBRARY_PATH={:?} PYTHONPATH={:?} PYTHONHOME=/usr PYTHONDONTWRITEBYTECODE=1",
                build::nvidia(),
                repository().join("tests/simulator/nvidia")
            )
        } else {
            // The driver has no DMA queues and no images.
            format!(
                "LD_PRELOAD={:?} LD_LIBRARY_PATH={:?} SIMULATOR_ARCH={gpu} SIMULATOR_TOPOLOGY={:?} \
                 HSA_ENABLE_SDMA=0 HSA_DISABLE_IMAGE=1",
                build::amd().join("libsimulator.so"),
                toolchains::hip_runtime().join("lib"),
                topology::write(self.sandbox, gpu)
            )
        };
        let limits = format!("timeout --kill-after=5 {TIME_LIMIT_SECONDS} prlimit --core=0");
        self.sandbox.run(&format!("{limits} env {variables} {command_line}"))
    }
}

/// The argument without which upstream 22 takes a PTX version that CUDA 12.4 does not know.
pub fn upstream_ptx_version(sandbox: &Sandbox) -> &'static str {
    if sandbox.llvm > 19 {
        "-Wl,--device-compiler=nvptx64-nvidia-cuda=--cuda-feature=+ptx84"
    } else {
        ""
    }
}

/// The number of pieces of each job that the log of `link` reports as cut. A job that was then
/// linked again whole does not count.
pub fn pieces(link: &Ran) -> Vec<usize> {
    let mut counts = Vec::new();
    for (before, after) in link.messages.lines().filter_map(|line| line.split_once(": cut into ")) {
        let target = before.rsplit(' ').next().unwrap_or_default();
        let fell_back = |line: &str| line.contains(target) && line.contains("whole, because");
        if !link.messages.lines().any(fell_back) {
            let count = after.split(' ').next().and_then(|number| number.parse::<usize>().ok());
            counts.push(count.expect("a number follows"));
        }
    }
    counts
}
