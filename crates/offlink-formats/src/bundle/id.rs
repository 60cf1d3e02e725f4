//! What one entry of a bundle is for: `KIND-ARCH-VENDOR-OS-ENVIRONMENT-TARGETID`.
//!
//! Drivers disagree on whether a triple has three parts or four, so the processor is found by its
//! shape.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use crate::{OffloadKind, Result, Target, Triple};

const PROCESSOR_SHAPES: [&str; 3] = ["-gfx", "-sm_", "-amdgcnspirv"];
/// LLVM takes any other vendor for `unknown`.
const VENDORS: [&str; 8] = ["pc", "amd", "nvidia", "ibm", "apple", "intel", "mesa", "suse"];
/// How the names of the architectures start that offlink can bundle code for, but not link.
const OTHER_ARCHITECTURES: [&str; 12] = [
    "i486", "i586", "arm", "thumb", "powerpc", "ppc", "mips", "riscv", "sparc", "spir", "wasm",
    "r600",
];

/// An id, in its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Id {
    /// `host`, `openmp`, `hip` or `hipv4`, if the id is valid.
    pub kind: String,
    /// The triple, as given.
    pub triple: String,
    /// The processor with its features; empty if there is none.
    pub target_id: String,
}

impl Id {
    /// Reads any text as an id.
    pub fn parse(text: &[u8]) -> Self {
        let text = text.to_str_lossy();
        let (kind, rest) = text.split_once('-').unwrap_or((&text, ""));
        let by_shape = PROCESSOR_SHAPES.iter().find_map(|shape| rest.find(shape));
        let end = by_shape.or_else(|| Some(rest.match_indices('-').nth(3)?.0));
        let (triple, target_id) = end.map_or((rest, ""), |at| (&rest[..at], &rest[at + 1..]));
        Self {
            kind: kind.into(),
            triple: triple.into(),
            target_id: target_id.trim_start_matches('-').into(),
        }
    }

    /// Whether it is the host's.
    pub fn is_host(&self) -> bool {
        self.kind == "host"
    }

    /// The runtime that it is for.
    pub fn offload_kind(&self) -> Option<OffloadKind> {
        OffloadKind::from_name(if self.kind == "hipv4" { b"hip" } else { self.kind.as_bytes() })
    }

    /// Whether its triple starts with an architecture.
    pub fn has_known_triple(&self) -> bool {
        Triple::new(&self.triple).is_known()
            || OTHER_ARCHITECTURES.iter().any(|start| self.triple.starts_with(start))
    }

    /// Its kind and target; `None` unless it is a device's.
    pub fn device(&self) -> Result<Option<(OffloadKind, Target)>> {
        let triple = self.triple.trim_end_matches("-unknown").trim_end_matches('-');
        let Some(kind) = self.offload_kind() else { return Ok(None) };
        Ok(Some((kind, Target::parse(triple, &self.target_id)?)))
    }

    /// The text that is stored. LLVM 21 and later write `unknown` for an empty part of a triple.
    pub fn stored(&self, fills_triple: bool) -> String {
        let mut parts = self.parts();
        let [_, _, os, environment] = &mut parts;
        if *os == "amdhsa" {
            // AMD's runtime compares the text.
            *environment = "";
        } else if fills_triple {
            parts = parts.map(|part| if part.is_empty() { "unknown" } else { part });
        }
        format!("{}-{}-{}", self.kind, parts.join("-"), self.target_id)
    }

    /// Whether an entry with this id answers `request`.
    pub fn serves(&self, request: &Self, openmp_is_hip: bool) -> bool {
        let kinds_agree = match (self.offload_kind(), request.offload_kind()) {
            (Some(own), Some(wanted)) => own == wanted || openmp_is_hip,
            _ => self.kind == request.kind,
        };
        kinds_agree
            && self.platform() == request.platform()
            && self.processor() == request.processor()
            && self.features().all(|own| request.features().any(|wanted| wanted == own))
    }

    /// Whether a runtime could not choose between the two: for one processor, only one sets a feature.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let names = |id: &Self| -> BTreeSet<String> {
            id.features().map(|feature| feature.trim_end_matches(['+', '-']).into()).collect()
        };
        self.processor() == other.processor() && names(self) != names(other)
    }

    /// The processor, without its features.
    pub fn processor(&self) -> &str {
        self.target_id.split(':').next().unwrap_or_default()
    }

    fn features(&self) -> impl Iterator<Item = &str> {
        self.target_id.split(':').skip(1)
    }

    /// The architecture, the vendor, the system and the environment.
    fn parts(&self) -> [&str; 4] {
        let mut parts = self.triple.splitn(4, '-');
        std::array::from_fn(|_| parts.next().unwrap_or_default())
    }

    /// The triple, without what differs between spellings of it.
    fn platform(&self) -> (String, [&str; 3]) {
        let [architecture, vendor, os, environment] =
            self.parts().map(|part| if part == "unknown" { "" } else { part });
        let vendor = if VENDORS.contains(&vendor) { vendor } else { "" };
        // A system or an environment may end in its version, as in `msvc19.33`.
        let [os, environment] = [os, environment]
            .map(|part| part.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
        (Triple::new(architecture).architecture().into(), [vendor, os, environment])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> Id {
        Id::parse(text.as_bytes())
    }

    #[test]
    fn every_driver_s_spelling_names_the_same_target() {
        let expected = Target::parse("amdgcn-amd-amdhsa", "gfx9-generic:xnack-").unwrap();
        for start in
            ["hip-amdgcn-amd-amdhsa", "hip-amdgcn-amd-amdhsa-", "hip-amdgcn-amd-amdhsa-unknown"]
        {
            let id = id(&format!("{start}-gfx9-generic:xnack-"));
            assert_eq!(id.device(), Ok(Some((OffloadKind::Hip, expected.clone()))));
            assert_eq!(id.stored(true), "hip-amdgcn-amd-amdhsa--gfx9-generic:xnack-");
        }
        assert_eq!(id("host-x86_64-pc-linux-gnu-").device(), Ok(None));
        assert_eq!(id("host-x86_64-unknown-linux").stored(false), "host-x86_64-unknown-linux--");
    }

    #[test]
    fn an_entry_serves_requests_that_are_at_least_as_specific() {
        let serves = |stored: &str, wanted: &str| {
            let stored = id(&format!("hipv4-amdgcn-amd-amdhsa--{stored}"));
            stored.serves(&id(&format!("hip-amdgcn-amd-amdhsa-unknown-{wanted}")), false)
        };
        assert!(serves("gfx90a", "gfx90a:xnack+"));
        assert!(serves("gfx90a:xnack+:sramecc-", "gfx90a:sramecc-:xnack+"));
        assert!(!serves("gfx90a:xnack+", "gfx90a"));
        assert!(!serves("gfx90a:xnack+", "gfx90a:xnack-"));
        assert!(!serves("gfx908", "gfx90a"));
    }
}
