//! Builds the solver in a directory as make would. Every object is kept, so a second run compiles nothing.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use offlink_tests::{Sandbox, toolchains};
use rayon::prelude::*;

use super::sources::{MAIN, Sources};
use crate::bench::partition_counts;
use crate::measure::{Cost, WrapperLine, once};

/// How the solver is built for one programming model.
pub struct Platform {
    pub name: &'static str,
    pub species_count: usize,
    is_for_nvcc: bool,
    compile_flags: String,
    link_flags: String,
    /// Options without which upstream's wrapper cannot link it.
    pub upstream_needs: String,
    /// The numbers of LTO partitions that upstream is tried with.
    pub partition_counts: BTreeSet<usize>,
}

impl Platform {
    pub fn hip() -> Self {
        Self::hip_by("HIP", "--offload-new-driver")
    }

    pub fn hip_by_old_driver() -> Self {
        Self::hip_by("HIP by the old driver", "--no-offload-new-driver")
    }

    fn hip_by(name: &'static str, driver: &str) -> Self {
        let flags = format!("-fgpu-rdc {driver} {}", amd_flags());
        Self {
            name,
            species_count: 12,
            is_for_nvcc: false,
            compile_flags: format!("-x hip {flags}"),
            link_flags: format!("--hip-link {flags} -Wl,--allow-shlib-undefined"),
            upstream_needs: String::new(),
            partition_counts: partition_counts(),
        }
    }

    pub fn hip_with_gc_sections() -> Self {
        let hip = Self::hip();
        Self {
            name: "HIP with unused loops",
            compile_flags: format!("{} -ffunction-sections", hip.compile_flags),
            link_flags: format!("{} -Wl,--gc-sections", hip.link_flags),
            // Otherwise lld drops its table of kernels.
            upstream_needs: "-z nostart-stop-gc".into(),
            ..hip
        }
    }

    pub fn hip_without_rdc() -> Self {
        Self {
            name: "HIP without RDC",
            species_count: 10,
            compile_flags: format!("-x hip --offload-new-driver {}", amd_flags()),
            ..Self::hip()
        }
    }

    pub fn thrust() -> Self {
        let cuda = toolchains::cuda(12);
        let flags = format!("-foffload-lto --cuda-path={cuda:?}");
        // Thrust's kernels are hidden by default, and upstream's LTO drops hidden kernels.
        let visible = "-DCCCL_DETAIL_KERNEL_ATTRIBUTES=__global__";
        Self {
            name: "Thrust",
            species_count: 4,
            is_for_nvcc: false,
            compile_flags: format!(
                "-x cuda -fgpu-rdc --offload-new-driver --offload-arch=sm_80 {flags} {visible}"
            ),
            link_flags: format!("{flags} -L{:?} -lcudart", cuda.join("lib64")),
            // It would write a later PTX version than this ptxas reads.
            upstream_needs: format!(
                "--device-compiler=--cuda-path={cuda:?} --device-compiler=--cuda-feature=+ptx84"
            ),
            // In several partitions, it gives the asserts' strings names that ptxas refuses.
            partition_counts: [1].into(),
        }
    }

    /// 48 files. `flags` say what they are compiled to.
    pub fn nvcc(name: &'static str, flags: &str) -> Self {
        Self {
            name,
            species_count: 45,
            is_for_nvcc: true,
            compile_flags: format!("-x cu -rdc=true --extended-lambda -lineinfo -w {flags}"),
            link_flags: String::new(),
            upstream_needs: String::new(),
            partition_counts: BTreeSet::new(),
        }
    }

    pub fn openmp() -> Self {
        let flags = format!("-fopenmp -foffload-lto {}", amd_flags());
        let runtime = toolchains::openmp_device_runtime_22().join("amdgcn-amd-amdhsa");
        let libraries = toolchains::llvm(22).join("lib");
        Self {
            name: "OpenMP",
            species_count: 8,
            is_for_nvcc: false,
            link_flags: format!("{flags} -Xoffload-linker -L{runtime:?} -L{libraries:?}"),
            compile_flags: flags,
            upstream_needs: String::new(),
            partition_counts: partition_counts(),
        }
    }
}

fn amd_flags() -> String {
    format!(
        "--offload-arch=gfx90a -mcode-object-version=5 --rocm-path={:?}",
        toolchains::hip_root()
    )
}

/// A directory with the sources, their objects, `libsolver.a` and `app`.
pub struct Checkout<'a> {
    pub sandbox: Sandbox,
    platform: &'a Platform,
    root: PathBuf,
    compiler_version: String,
}

impl<'a> Checkout<'a> {
    pub fn at(directory: &Path, platform: &'a Platform) -> Result<Self> {
        fs::create_dir_all(directory.join("kept"))?;
        // The prefix map must name the directory as the compiler sees it.
        let root = directory.canonicalize()?;
        let mut sandbox = Sandbox::at(&root);
        if platform.is_for_nvcc {
            sandbox.cuda = 13;
        }
        let compiler_version =
            sandbox.ok(if platform.is_for_nvcc { "nvcc --version" } else { "clang --version" });
        Ok(Self { sandbox, platform, root, compiler_version })
    }

    /// The command that compiles `unit`. It names the file by its full path, as CMake does.
    pub fn compile_line(&self, unit: &str) -> String {
        let compiler = if self.platform.is_for_nvcc {
            self.sandbox.nvcc_driver()
        } else {
            format!("{} -ffile-prefix-map={:?}=.", self.sandbox.clang(), self.root)
        };
        format!("{compiler} {} -O2 -g -c {:?}", self.platform.compile_flags, self.root.join(unit))
    }

    pub fn link_line(&self) -> Result<WrapperLine> {
        WrapperLine::new(&self.sandbox, &self.link_arguments())
    }

    /// The whole link command, for a driver that runs no wrapper.
    pub fn driver_line(&self) -> String {
        format!("{} -fuse-ld=lld {}", self.sandbox.clang(), self.link_arguments())
    }

    fn link_arguments(&self) -> String {
        format!("-O2 -g main.o libsolver.a {} -lstdc++ -lm -o app", self.platform.link_flags)
    }

    pub fn write(&self, sources: &Sources) {
        for (name, text) in &sources.0 {
            self.write_if_changed(name, text.as_bytes());
        }
    }

    /// Brings the objects and the library up to date, and leaves alone those that do not change.
    pub fn build(&self, sources: &Sources) -> Result<()> {
        self.write(sources);
        let units = sources.units();
        let objects: Vec<_> =
            units.par_iter().map(|unit| self.object(sources, unit)).collect::<Result<_>>()?;
        let mut library_is_stale = !self.sandbox.path("libsolver.a").exists();
        for (unit, object) in units.iter().zip(objects) {
            let changed = self.write_if_changed(&object_name(unit), &object);
            library_is_stale |= changed && *unit != MAIN;
        }
        if library_is_stale {
            self.archive(sources)?;
        }
        Ok(())
    }

    /// Really compiles the files in which `edited` differs from `before`, makes the library, and returns the time of both.
    pub fn time_rebuild(&self, before: &Sources, edited: &Sources) -> Result<f64> {
        self.write(edited);
        let mut seconds = 0.0;
        for unit in edited.units() {
            if edited.text_of(unit) != before.text_of(unit) {
                seconds += once(&self.sandbox, &self.compile_line(unit))?.seconds;
            }
        }
        Ok(seconds + self.archive(edited)?.seconds)
    }

    fn object(&self, sources: &Sources, unit: &str) -> Result<Vec<u8>> {
        let line = self.compile_line(unit);
        let inputs = [self.compiler_version.as_str(), &line, &sources.text_of(unit)].join("\0");
        let kept = self.root.join("kept").join(format!("{}.o", blake3::hash(inputs.as_bytes())));
        if !kept.exists() {
            self.sandbox.ok(&format!("{line} -o {kept:?}"));
        }
        Ok(fs::read(kept)?)
    }

    fn archive(&self, sources: &Sources) -> Result<Cost> {
        let members = sources.units().into_iter().filter(|unit| *unit != MAIN).map(object_name);
        self.sandbox.ok("rm -f libsolver.a");
        once(
            &self.sandbox,
            &format!("llvm-ar rcs libsolver.a {}", Vec::from_iter(members).join(" ")),
        )
    }

    fn write_if_changed(&self, name: &str, contents: &[u8]) -> bool {
        if fs::read(self.root.join(name)).is_ok_and(|old| old == contents) {
            return false;
        }
        self.sandbox.write(name, contents);
        true
    }
}

fn object_name(unit: &str) -> String {
    unit.replace(".cpp", ".o")
}
