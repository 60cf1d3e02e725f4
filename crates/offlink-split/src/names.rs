//! Takes out of names what changes while the code does not.
//!
//! Clang puts a hash of the source's path into the names of a file's `static` kernels and variables, and
//! the inode and line into that of an OpenMP kernel. LLVM numbers equal local names through the file.

use std::hash::Hasher;
use std::ops::Range;
use std::sync::LazyLock;

use bstr::{ByteSlice, Finder};
use foldhash::HashMap;
use offlink_bitcode::Linkage;
use offlink_formats::elf::Placeholders;

use crate::graph::Global;

/// Precedes the hash in the name that offlink gives a `static` which pieces share.
const SHARED_MARK: &str = "_offlink_";
/// Precede a hash of the source's path and options.
const UNIT_MARKS: [&str; 5] =
    ["__hip_cuid_", KERNEL_MARKS[0], ".static.", KERNEL_MARKS[1], "__static__"];
/// Those of them that end the name of a `static` kernel, in HIP and in CUDA.
const KERNEL_MARKS: [&str; 2] = [".intern.", "__intern__"];
/// Precedes `DEVICE_INODE_FUNCTION_lLINE`.
const REGION_MARK: &str = "__omp_offloading_";

/// Follows the inode in the name of the pointer to a `static` that OpenMP links to the host's.
const LINK_MARK: &str = "_decl_tgt_ref_ptr";
const HEX_DIGITS: &str = "0123456789abcdef";

/// One of these is in each mark that has no dot.
static MARK_STARTS: LazyLock<[Finder; 3]> =
    LazyLock::new(|| ["__", SHARED_MARK, LINK_MARK].map(Finder::new));

/// The same on every machine and in every version of Rust.
pub(crate) fn stable_hash(parts: &[&[u8]]) -> u64 {
    let mut hasher = siphasher::sip::SipHasher13::new();
    for part in parts {
        hasher.write(part);
        hasher.write(&[0]);
    }
    hasher.finish()
}

/// Whether `name` has only the characters that PTX allows.
pub(crate) fn is_plain(name: &[u8]) -> bool {
    name.iter().all(|&c| c.is_ascii_alphanumeric() || c == b'_')
}

/// A name that no other `name` or `scope` gives, in the only characters that PTX allows. Only `stem`
/// reaches a piece's key.
pub(crate) fn unique_name(stem: &[u8], name: &[u8], scope: &str) -> Vec<u8> {
    let plain = stem.iter().map(|&c| if c.is_ascii_alphanumeric() { c } else { b'_' });
    let drawn = stable_hash(&[scope.as_bytes(), name]);
    plain.chain(format!("{SHARED_MARK}{drawn:016x}").bytes()).collect()
}

/// The name of a local global without the number that LLVM has added. For NVPTX, that has no dot.
pub(crate) fn stem(global: &Global) -> &'static [u8] {
    let name = global.name;
    // For a global without a name, LLVM draws one from all that its file exports.
    if name.starts_with(b"anon.") {
        return b"anon";
    }
    let bare = &name[..name.rfind_not_byteset("0123456789").map_or(0, |last| last + 1)];
    let is_from_compiler = global.linkage == Linkage::Private
        || bare.starts_with(b".")
        || bare.starts_with(b"_omp_")
        || bare.ends_with(b"_outlined");
    let has_hash = volatile_parts(name).iter().any(|(_, part)| part.end == name.len());
    match bare.strip_suffix(b".") {
        _ if has_hash || bare.len() == name.len() => name,
        Some(stem) => stem,
        None if is_from_compiler => bare,
        None => name,
    }
}

/// The volatile parts of `name`, in order, each after the text by which its placeholder is drawn.
fn volatile_parts(name: &[u8]) -> Vec<(&[u8], Range<usize>)> {
    let run = |start: usize, set: &str| {
        start..name[start..].find_not_byteset(set).map_or(name.len(), |length| start + length)
    };
    let hex = |start: usize| run(start, HEX_DIGITS);
    let mut parts = Vec::new();
    // Mangled names are long, and most have no mark.
    if !name.contains(&b'.') && !MARK_STARTS.iter().any(|start| start.find(name).is_some()) {
        return parts;
    }
    if let Some(at) = name.find(REGION_MARK) {
        let device = hex(run(at + REGION_MARK.len(), "_").end);
        let inode = hex((device.end + 1).min(name.len()));
        parts.push((REGION_MARK.as_bytes(), device.start..inode.end));
        let lines = name.rfind_iter("_l").map(|at| run(at + 2, "0123456789"));
        let is_line = |line: &Range<usize>| !line.is_empty() && line.start > inode.end;
        parts.extend(lines.filter(is_line).map(|line| (&b"_l"[..], line)).take(1));
    }
    for mark in UNIT_MARKS {
        parts.extend(name.rfind(mark).map(|at| (mark.as_bytes(), hex(at + mark.len()))));
    }
    if let Some(end) = name.rfind(LINK_MARK)
        && let Some(before) =
            name[..end].rfind_not_byteset(HEX_DIGITS).filter(|&at| name[at] == b'_')
    {
        parts.push((LINK_MARK.as_bytes(), before + 1..end));
    }
    parts.sort_by_key(|(_, part)| part.start);
    if let Some(at) = name.rfind(SHARED_MARK) {
        let seed = if parts.is_empty() { &name[..at] } else { SHARED_MARK.as_bytes() };
        parts.push((seed, hex(at + SHARED_MARK.len())));
    }
    let mut end = 0;
    parts.retain(|(_, part)| {
        let is_usable = part.start >= end && (1..=Placeholders::LENGTH).contains(&part.len());
        if is_usable {
            end = part.end;
        }
        is_usable
    });
    parts
}

/// Whether clang has made `name` for a kernel that is private to its file, so that the file's host code can register it.
pub(crate) fn is_of_a_static_kernel(name: &[u8]) -> bool {
    // Where a file has no id of its own, the hash has two parts.
    let is_hash = |text: &[u8]| {
        !text.is_empty() && text.iter().all(|&c| c == b'_' || HEX_DIGITS.contains(char::from(c)))
    };
    let ends_in_hash = |mark| name.rsplit_once_str(mark).is_some_and(|(_, rest)| is_hash(rest));
    name.starts_with(b"_Z") && KERNEL_MARKS.iter().any(ends_in_hash)
}

pub(crate) fn is_volatile(name: &[u8]) -> bool {
    !volatile_parts(name).is_empty()
}

/// `name` from its first mark to the end of its last volatile part.
pub(crate) fn volatile_span(name: &[u8]) -> Option<&[u8]> {
    let parts = volatile_parts(name);
    let ((mark, first), (_, last)) = (parts.first()?, parts.last()?);
    Some(&name[name[..first.start].rfind(mark)?..last.end])
}

/// `name` with each volatile part replaced by what `replacement` gives for its seed and its text.
fn replace_parts(name: &[u8], mut replacement: impl FnMut(&[u8], &[u8]) -> Vec<u8>) -> Vec<u8> {
    let (mut replaced, mut done) = (Vec::with_capacity(name.len()), 0);
    for (seed, part) in volatile_parts(name) {
        replaced.extend_from_slice(&name[done..part.start]);
        replaced.extend(replacement(seed, &name[part.clone()]));
        done = part.end;
    }
    replaced.extend_from_slice(&name[done..]);
    replaced
}

pub(crate) fn without_volatile_parts(name: &[u8]) -> Vec<u8> {
    replace_parts(name, |_, _| Vec::new())
}

/// Gives out the placeholders of one piece, in order of first use.
///
/// Each stands for one text, and all have one length. So names stay equal or different, and filling them
/// in gives back the real name even where some other text was taken for volatile.
#[derive(Default)]
pub(crate) struct Disguises {
    pub placeholders: Placeholders,
    /// By seed, and then by real text.
    given: HashMap<Vec<u8>, HashMap<Vec<u8>, Vec<u8>>>,
}

impl Disguises {
    /// `None` if `name` needs no placeholder.
    pub fn of(&mut self, name: &[u8]) -> Option<Vec<u8>> {
        let disguised = replace_parts(name, |seed, real| self.placeholder(seed, real));
        (disguised != name).then_some(disguised)
    }

    fn placeholder(&mut self, seed: &[u8], real: &[u8]) -> Vec<u8> {
        let given = self.given.entry(seed.into()).or_default();
        if let Some(known) = given.get(real) {
            return known.clone();
        }
        let mut draw = stable_hash(&[seed, &given.len().to_le_bytes()]);
        loop {
            if let Some(placeholder) = self.placeholders.add(draw, real) {
                given.insert(real.into(), placeholder.clone());
                return placeholder;
            }
            draw = draw.wrapping_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_path_an_inode_and_a_line_do_not_show() {
        for (one, other) in [
            ("__hip_cuid_9f3a77c0d1e2b455", "__hip_cuid_1b2"),
            ("_ZL1kPf.intern.9f3a77c0d1e2b455", "_ZL1kPf.intern.77"),
            ("_ZL1v_1a2b_decl_tgt_ref_ptr", "_ZL1v_9f3a77_decl_tgt_ref_ptr"),
            ("_ZL1v__static__9f3a", "_ZL1v__static__0c0c0c"),
            ("__omp_offloading_fe00_1a2b_my_l2_l99", "__omp_offloading_802_9f3a77_my_l2_l100"),
            ("__omp_offloading_1_2_f_l9_exec_mode", "__omp_offloading_1_34_f_l10_exec_mode"),
        ] {
            let disguise = |name: &str| Disguises::default().of(name.as_bytes()).unwrap();
            assert_eq!(disguise(one), disguise(other), "{one}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn disguised_names_stay_apart_and_are_filled_in_again(
            names in prop::collection::vec(
                r"(__omp_offloading_|\.intern\.|__static__|_offlink_|_l|_|[0-9a-g]{1,14}){0,8}",
                1..6,
            ),
        ) {
            let mut disguises = Disguises::default();
            let mut disguise = |name: &String| disguises.of(name.as_bytes()).unwrap_or(name.clone().into());
            let disguised = Vec::from_iter(names.iter().map(&mut disguise));
            prop_assert_eq!(&disguised, &Vec::from_iter(names.iter().map(&mut disguise)));
            for (name, disguised) in names.iter().zip(&disguised) {
                prop_assert_eq!(disguises.placeholders.fill_text(disguised), name.as_bytes());
            }
        }
    }
}
