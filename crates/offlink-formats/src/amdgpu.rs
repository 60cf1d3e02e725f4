//! AMDGPU target ids, such as `gfx90a:sramecc-:xnack+`.
//!
//! A feature is on, off, or left open. Code that leaves it open runs either way, so it may join a
//! link that sets it. The converse is wrong: that image could be loaded in the other mode.
//! Likewise, code for a generic processor such as `gfx11-generic` may join a link for any processor
//! of its family.

use std::fmt;

use crate::{Error, Result};

/// The features that a target id can name, in the order of its canonical form.
pub const FEATURES: [&str; 2] = ["sramecc", "xnack"];

// The parts of a code object's `e_flags`. Each feature has two bits.
const EF_AMDGPU_MACH: u32 = 0xff;
const XNACK_SHIFT: u32 = 8;
const SRAMECC_SHIFT: u32 = 10;
const FEATURE_MASK: u32 = 0b11;
const FEATURE_OFF: u32 = 2;
const FEATURE_ON: u32 = 3;

/// How the name starts that stands for an unknown `EF_AMDGPU_MACH`.
const ONLY_A_NUMBER: &str = "processor-";
/// LLVM 21 dropped these.
const RETIRED: [&str; 2] = ["gfx940", "gfx941"];
/// Their target ids cannot name XNACK, though the code objects of newer LLVMs say that it is on.
const XNACK_ALWAYS_ON: [&str; 3] = ["gfx1250", "gfx1251", "gfx12-5-generic"];

/// What a target id says about one feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Setting {
    Any,
    On,
    Off,
}

impl Setting {
    fn sign(self) -> Option<char> {
        match self {
            Self::Any => None,
            Self::On => Some('+'),
            Self::Off => Some('-'),
        }
    }
}

/// A processor with a setting for each of [`FEATURES`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId {
    /// The processor's name. Unknown ones pass, as the list grows with every LLVM release.
    pub processor: String,
    /// One setting per feature.
    pub settings: [Setting; 2],
}

impl TargetId {
    /// Reads an id with its features in any order.
    pub fn parse(text: &str) -> Result<Self> {
        let bad = |problem| Error::BadTargetId { text: text.into(), problem };
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let alias = OLD_NAMES.iter().find(|(old, _)| *old == name);
        let processor = alias.map_or(name, |(_, current)| current).to_owned();
        let mut settings = [Setting::Any; 2];
        for part in parts {
            let (feature, setting) = match (part.strip_suffix('+'), part.strip_suffix('-')) {
                (Some(feature), _) => (feature, Setting::On),
                (_, Some(feature)) => (feature, Setting::Off),
                _ => return Err(bad("a feature needs + or -")),
            };
            let Some(index) = FEATURES.iter().position(|known| *known == feature) else {
                return Err(bad("the features are sramecc and xnack"));
            };
            if settings[index] != Setting::Any {
                return Err(bad("a feature is named twice"));
            }
            settings[index] = setting;
        }
        Ok(Self { processor, settings })
    }

    /// Whether code built for `self` may be linked into an image for `job`.
    pub fn fits(&self, job: &Self) -> bool {
        let mut pairs = self.settings.into_iter().zip(job.settings);
        self.runs_on(job) && pairs.all(|(own, job)| own == Setting::Any || own == job)
    }

    /// Whether it fits `job`, or would once `job` set more features.
    pub fn could_fit(&self, job: &Self) -> bool {
        let mut pairs = self.settings.into_iter().zip(job.settings);
        self.runs_on(job) && pairs.all(|(a, b)| a == b || a == Setting::Any || b == Setting::Any)
    }

    fn runs_on(&self, job: &Self) -> bool {
        let processor = job.processor.as_str();
        self.is_same_processor(job)
            || GENERIC_PROCESSORS
                .iter()
                .any(|(generic, family)| *generic == self.processor && family.contains(&processor))
    }

    /// Machine code for a GPU that offlink does not know has only a number. It is taken to be for
    /// any `job` with an unknown name; lld refuses to join different numbers.
    pub(crate) fn is_same_processor(&self, job: &Self) -> bool {
        self.processor == job.processor
            || self.processor.starts_with(ONLY_A_NUMBER) && !job.is_known()
    }

    /// The wave size of code that asks for none: 64 before gfx10, and 32 from then on.
    pub fn default_wave_size(&self) -> u32 {
        if matches!(self.processor.as_bytes(), [b'g', b'f', b'x', b'6'..=b'9', ..]) {
            64
        } else {
            32
        }
    }

    /// The features that are set, each with its sign.
    pub fn features(&self) -> impl Iterator<Item = (&'static str, char)> {
        FEATURES.into_iter().zip(self.settings).filter_map(|(name, s)| Some((name, s.sign()?)))
    }

    fn is_known(&self) -> bool {
        let name = self.processor.strip_prefix("gfx");
        MACHINES.iter().any(|(known, _)| Some(*known) == name)
    }

    /// Whether an image with this label is right for `job`.
    pub(crate) fn labels(&self, job: &Self) -> bool {
        if job.is_known() {
            return self == job;
        }
        // A GPU that is newer than offlink has a new number, one that LLVM has given up, or as
        // `gfx1250-strict` might, that of the processor in its name. It may have a feature always on.
        let is_its_number = self.is_same_processor(job)
            || RETIRED.contains(&self.processor.as_str())
            || job.processor.starts_with(&format!("{}-", self.processor));
        let mut settings = job.settings.into_iter().zip(self.settings);
        is_its_number && settings.all(|(job, label)| job == Setting::Any || job == label)
    }

    /// The id that the `e_flags` of a code object state, from code object version 4 on.
    pub(crate) fn from_flags(flags: u32) -> Self {
        let machine = flags & EF_AMDGPU_MACH;
        let processor = match MACHINES.iter().find(|(_, number)| *number == machine) {
            Some((name, _)) => format!("gfx{name}"),
            None if machine == 0 => "no-processor".into(),
            None => format!("{ONLY_A_NUMBER}{machine:#x}"),
        };
        let setting = |shift: u32| match (flags >> shift) & FEATURE_MASK {
            FEATURE_ON => Setting::On,
            FEATURE_OFF => Setting::Off,
            _ => Setting::Any,
        };
        let xnack = match setting(XNACK_SHIFT) {
            Setting::On if XNACK_ALWAYS_ON.contains(&processor.as_str()) => Setting::Any,
            setting => setting,
        };
        Self { processor, settings: [setting(SRAMECC_SHIFT), xnack] }
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.processor)?;
        for (name, sign) in self.features() {
            write!(f, ":{name}{sign}")?;
        }
        Ok(())
    }
}

/// The `EF_AMDGPU_MACH` of each processor, by its name after `gfx`.
#[rustfmt::skip]
const MACHINES: &[(&str, u32)] = &[
    ("600", 0x20), ("601", 0x21), ("602", 0x3a), ("700", 0x22), ("701", 0x23), ("702", 0x24),
    ("703", 0x25), ("704", 0x26), ("705", 0x3b), ("801", 0x28), ("802", 0x29), ("803", 0x2a),
    ("805", 0x3c), ("810", 0x2b), ("900", 0x2c), ("902", 0x2d), ("904", 0x2e), ("906", 0x2f),
    ("908", 0x30), ("909", 0x31), ("90a", 0x3f), ("90c", 0x32), ("940", 0x40), ("941", 0x4b),
    ("942", 0x4c), ("950", 0x4f), ("1010", 0x33), ("1011", 0x34), ("1012", 0x35), ("1013", 0x42),
    ("1030", 0x36), ("1031", 0x37), ("1032", 0x38), ("1033", 0x39), ("1034", 0x3e), ("1035", 0x3d),
    ("1036", 0x45), ("1100", 0x41), ("1101", 0x46), ("1102", 0x47), ("1103", 0x44), ("1150", 0x43),
    ("1151", 0x4a), ("1152", 0x55), ("1153", 0x58), ("1154", 0x57), ("1170", 0x5d), ("1171", 0x5e),
    ("1172", 0x5c), ("1200", 0x48), ("1201", 0x4e), ("1250", 0x49), ("1251", 0x5a), ("1310", 0x50),
    ("9-generic", 0x51), ("9-4-generic", 0x5f), ("10-1-generic", 0x52), ("10-3-generic", 0x53),
    ("11-generic", 0x54), ("11-7-generic", 0x62), ("12-generic", 0x59), ("12-5-generic", 0x5b),
    ("13-generic", 0x63),
];

/// The processors that run the code of each generic one, as LLVM's AMDGPU guide lists them.
#[rustfmt::skip]
const GENERIC_PROCESSORS: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx940", "gfx941", "gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx1010", "gfx1011", "gfx1012", "gfx1013"]),
    ("gfx10-3-generic", &["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"]),
    ("gfx11-generic", &["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx1154"]),
    ("gfx11-7-generic", &["gfx1170", "gfx1171", "gfx1172"]),
    ("gfx12-generic", &["gfx1200", "gfx1201"]),
    ("gfx12-5-generic", &["gfx1250", "gfx1251"]),
    ("gfx13-generic", &["gfx1310"]),
];

/// Names that clang still accepts for `--offload-arch`, and passes on as typed.
#[rustfmt::skip]
const OLD_NAMES: &[(&str, &str)] = &[
    ("tahiti", "gfx600"), ("pitcairn", "gfx601"), ("verde", "gfx601"), ("hainan", "gfx602"),
    ("oland", "gfx602"), ("kaveri", "gfx700"), ("hawaii", "gfx701"), ("kabini", "gfx703"),
    ("mullins", "gfx703"), ("bonaire", "gfx704"), ("carrizo", "gfx801"), ("iceland", "gfx802"),
    ("tonga", "gfx802"), ("fiji", "gfx803"), ("polaris10", "gfx803"), ("polaris11", "gfx803"),
    ("tongapro", "gfx805"), ("stoney", "gfx810"),
];

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(flags: u32, job: &str) -> bool {
        TargetId::from_flags(flags).labels(&TargetId::parse(job).unwrap())
    }

    #[test]
    fn a_feature_that_is_always_on_needs_no_name() {
        for (machine, job) in [(0x49, "gfx1250"), (0x5a, "gfx1251"), (0x5b, "gfx12-5-generic")] {
            assert!(labels(0x300 | machine, job) && labels(0x100 | machine, job));
            assert!(!labels(0x200 | machine, job));
        }
        assert!(!labels(0x33f, "gfx90a"));
    }

    #[test]
    fn an_unknown_gpu_has_no_other_gpu_s_label() {
        assert!(labels(0x70, "gfx1400") && labels(0x370, "gfx1400") && labels(0x40, "gfx1400"));
        assert!(labels(0x349, "gfx1250-strict"));
        assert!(!labels(0, "gfx1400") && !labels(0x3f, "gfx1400") && !labels(0x70, "gfx90a"));
        assert!(!labels(0x170, "gfx1400:xnack+"));
    }

    #[test]
    fn later_gpus_have_waves_of_32() {
        let size = |name| TargetId::parse(name).unwrap().default_wave_size();
        assert_eq!(["gfx90a", "gfx9-generic", "gfx1010", "gfx2000"].map(size), [64, 64, 32, 32]);
    }
}
