//! What device code is built for: a triple and an architecture, parsed once.

use std::fmt;

use crate::amdgpu::TargetId;
use crate::{Error, Result};

/// The longest name of a triple or an architecture.
const MAX_NAME_SIZE: usize = 99;

/// The kinds of target that are linked in different ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Family {
    /// AMD GPUs.
    Amdgpu,
    /// NVIDIA GPUs.
    Nvptx,
    /// A processor that also runs programs, used as a device.
    Cpu,
    /// SPIR-V, and whatever offlink does not know.
    Other,
}

/// A target triple. Spellings of one target, such as `amdgcn` and `amdgcn--amdhsa`, are equal.
#[derive(Clone, Debug)]
pub struct Triple {
    spelling: String,
    identity: String,
}

impl Triple {
    const CPUS: [&str; 11] = [
        "x86_64",
        "i386",
        "i686",
        "aarch64",
        "aarch64_be",
        "powerpc64",
        "powerpc64le",
        "s390x",
        "loongarch64",
        "riscv64",
        "arm",
    ];

    /// Reads any text as a triple.
    pub fn new(text: &str) -> Self {
        let gpu = |name: &str| Self { spelling: name.into(), identity: name.into() };
        let (arch, rest) = text.split_once('-').unwrap_or((text, ""));
        let arch = match arch {
            "amdgcn" => return gpu("amdgcn-amd-amdhsa"),
            // Clang 23 also takes `amdgpu`, with or without a processor.
            _ if arch.starts_with("amdgpu") => return gpu("amdgcn-amd-amdhsa"),
            "nvptx64" => return gpu("nvptx64-nvidia-cuda"),
            "amd64" => "x86_64",
            "arm64" => "aarch64",
            "ppc64" => "powerpc64",
            "ppc64le" => "powerpc64le",
            other => other,
        };
        // The vendor of a Linux target changes nothing in its code.
        let on_linux = Self::CPUS.contains(&arch) && (rest.is_empty() || rest.contains("linux"));
        let identity = if on_linux { format!("{arch}-linux") } else { text.to_owned() };
        Self { spelling: text.to_owned(), identity }
    }

    /// The architecture that offlink runs on.
    pub fn native_architecture() -> &'static str {
        if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
            "powerpc64le"
        } else {
            std::env::consts::ARCH
        }
    }

    /// The triple as tools and runtimes are given it.
    pub fn as_str(&self) -> &str {
        &self.spelling
    }

    /// The names of the directories in which an LLVM may keep its libraries for this triple.
    pub fn directory_names(&self) -> Vec<&str> {
        let mut names = vec![self.as_str()];
        if self.family() == Family::Amdgpu {
            names.push("amdgpu-amd-amdhsa");
        }
        names
    }

    /// The first part, such as `x86_64`.
    pub fn architecture(&self) -> &str {
        self.identity.split('-').next().unwrap_or_default()
    }

    /// How code for this triple is linked.
    pub fn family(&self) -> Family {
        match self.architecture() {
            "amdgcn" => Family::Amdgpu,
            "nvptx64" => Family::Nvptx,
            arch if Self::CPUS.contains(&arch) => Family::Cpu,
            _ => Family::Other,
        }
    }

    /// Whether its objects are COFF.
    pub fn is_windows(&self) -> bool {
        ["windows", "mingw"].iter().any(|os| self.spelling.contains(os))
    }

    /// Whether the first part names an architecture, so that the text is meant as a triple.
    pub fn is_known(&self) -> bool {
        self.family() != Family::Other
            || ["spirv", "nvptx"].iter().any(|arch| self.identity.starts_with(arch))
    }
}

impl PartialEq for Triple {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Triple {}

impl std::hash::Hash for Triple {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}

impl fmt::Display for Triple {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.spelling)
    }
}

/// An NVIDIA architecture, such as `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sm {
    /// Ten times the major version plus the minor.
    pub number: u32,
    /// `a` for code that needs exactly this GPU, `f` for code that needs its family.
    pub suffix: Option<char>,
}

impl Sm {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix("sm_")?;
        let digits = text.trim_suffix(['a', 'f']);
        Some(Self { number: digits.parse().ok()?, suffix: text[digits.len()..].chars().next() })
    }

    /// The first PTX version that has it: 70 for 7.0.
    pub fn oldest_ptx(self) -> u32 {
        match (self.number, self.suffix) {
            (..=53, _) => 42,
            (..=62, _) => 50,
            (70, _) => 60,
            (72, _) => 61,
            (75, _) => 63,
            (80, _) => 70,
            (86, _) => 71,
            (87, _) => 74,
            (89 | 90, None) => 78,
            (90, _) => 80,
            (100 | 101 | 120, Some('f')) | (103 | 121, _) => 88,
            (100 | 101, _) => 86,
            (120, _) => 87,
            _ => 90,
        }
    }

    /// nvlink 13's rule: the same major version and no later minor; `a` code only in its own link.
    fn fits(self, job: Self) -> bool {
        // These Tegra processors, which only earlier toolkits know, share no code with their relatives.
        let stands_alone = |sm: Self| matches!(sm.number, 53 | 62 | 72 | 101);
        let related = self.number / 10 == job.number / 10
            && self.number < job.number
            && !stands_alone(self)
            && !stands_alone(job);
        self == job || self.suffix != Some('a') && (self.number == job.number || related)
    }
}

/// The architecture part of a target.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// None is named. Such code fits every job of its triple.
    Generic,
    /// An AMD GPU.
    Amdgpu(TargetId),
    /// An NVIDIA GPU.
    Nvptx(Sm),
    /// Any other name.
    Named(String),
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Generic => Ok(()),
            Self::Amdgpu(id) => id.fmt(f),
            Self::Nvptx(Sm { number, suffix: None }) => write!(f, "sm_{number}"),
            Self::Nvptx(Sm { number, suffix: Some(suffix) }) => write!(f, "sm_{number}{suffix}"),
            Self::Named(name) => f.write_str(name),
        }
    }
}

/// What one device image, or one job, is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The triple.
    pub triple: Triple,
    /// The architecture.
    pub arch: Arch,
}

impl Target {
    /// Reads the two strings that containers store.
    pub fn parse(triple: &str, arch: &str) -> Result<Self> {
        // Both become parts of file names and of the tools' options.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+:.".contains(c);
        for name in [triple, arch] {
            if name.len() > MAX_NAME_SIZE || !name.chars().all(is_plain) {
                return Err(Error::BadTargetName(name.into()));
            }
        }
        let triple = Triple::new(triple);
        let arch = match (triple.family(), arch) {
            (_, "" | "generic") => Arch::Generic,
            (Family::Amdgpu, _) => Arch::Amdgpu(TargetId::parse(arch)?),
            (Family::Nvptx, _) if let Some(sm) = Sm::parse(arch) => Arch::Nvptx(sm),
            _ => Arch::Named(arch.to_owned()),
        };
        Ok(Self { triple, arch })
    }

    /// Whether code built for `self` may be linked into an image for `job`.
    pub fn fits(&self, job: &Self) -> bool {
        self.triple == job.triple
            && match (&self.arch, &job.arch) {
                (Arch::Generic, _) => true,
                (Arch::Amdgpu(own), Arch::Amdgpu(job)) => own.fits(job),
                (Arch::Nvptx(own), Arch::Nvptx(job)) => own.fits(*job),
                (own, job) => own == job,
            }
    }

    /// Whether it names another GPU than `job`, as code for an older or a generic one does.
    pub fn is_for_other_gpu(&self, job: &Self) -> bool {
        match (&self.arch, &job.arch) {
            (Arch::Amdgpu(own), Arch::Amdgpu(job)) => !own.is_same_processor(job),
            (Arch::Nvptx(own), Arch::Nvptx(job)) => own != job,
            _ => false,
        }
    }

    /// Whether code built for `self` fits `job`, or would once `job` set more features.
    pub fn could_fit(&self, job: &Self) -> bool {
        match (&self.arch, &job.arch) {
            (Arch::Amdgpu(own), Arch::Amdgpu(job)) => own.could_fit(job),
            _ => self.fits(job),
        }
    }
}

/// The architecture, or the triple if there is none.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.arch {
            Arch::Generic => self.triple.fmt(f),
            arch => f.pad(&arch.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(triple: &str, code: &str, job: &str) -> bool {
        Target::parse(triple, code).unwrap().fits(&Target::parse(triple, job).unwrap())
    }

    #[test]
    fn amdgpu_code_fits_jobs_that_are_at_least_as_specific() {
        assert!(fits("amdgcn", "gfx90a", "gfx90a:xnack+"));
        assert!(fits("amdgcn", "gfx90a:xnack+:sramecc-", "gfx90a:sramecc-:xnack+"));
        assert!(fits("amdgcn", "fiji", "gfx803"));
        assert!(fits("amdgcn", "generic", "gfx942"));
        assert!(!fits("amdgcn", "gfx90a:xnack+", "gfx90a"));
        assert!(!fits("amdgcn", "gfx90a:xnack+", "gfx90a:xnack-"));
        assert!(fits("amdgcn", "gfx9-generic", "gfx900:xnack+"));
        assert!(!fits("amdgcn", "gfx9-generic", "gfx90a"));
        assert!(!fits("amdgcn", "gfx11-generic", "gfx1170"));
        assert!(!fits("amdgcn", "gfx900", "gfx9-generic"));
    }

    #[test]
    fn nvptx_code_fits_later_members_of_its_family() {
        assert!(fits("nvptx64", "sm_80", "sm_86"));
        assert!(fits("nvptx64", "sm_90", "sm_90a"));
        assert!(!fits("nvptx64", "sm_90a", "sm_90"));
        assert!(!fits("nvptx64", "sm_86", "sm_80"));
        assert!(!fits("nvptx64", "sm_80", "sm_90"));
    }

    #[test]
    fn spellings_of_a_triple_are_one_target() {
        assert_eq!(Triple::new("x86_64-linux-gnu"), Triple::new("x86_64-pc-linux-gnu"));
        assert_eq!(Triple::new("amdgpu9.0a-amd-amdhsa"), Triple::new("amdgcn--amdhsa"));
        assert_ne!(Triple::new("spirv64-intel"), Triple::new("spirv64-amd-amdhsa"));
    }

    #[test]
    fn bad_names_are_refused() {
        for arch in ["gfx90a:xnack", "gfx90a:xnack+:xnack-", "gfx90a:wave+", "../gfx90a", "a,b"] {
            assert!(Target::parse("amdgcn", arch).is_err(), "{arch}");
        }
    }
}
