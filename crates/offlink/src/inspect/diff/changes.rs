//! Pairs the kernels of two builds.
//!
//! Symbols will not do for that: those of `static` kernels and target regions change with the source's
//! path or line. So several kernels may have one name, and among them equal figures pair up first.

use std::collections::HashMap;

use indexmap::IndexMap;
use offlink_formats::{Content, Kernel, Target};
use offlink_link::names::lasting;
use serde::Serialize;

use crate::inspect::report::Report;

/// What may count as a regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Figure {
    Code,
    Registers,
    Spills,
    Scratch,
    #[value(alias = "lds")]
    Shared,
}

/// By target and name.
pub type Kernels = IndexMap<(Target, String), Vec<Kernel<'static>>>;

/// A kernel whose figures differ, or that one build lacks.
#[derive(Debug)]
pub struct Change {
    pub target: Target,
    pub name: String,
    pub old: Option<Kernel<'static>>,
    pub new: Option<Kernel<'static>>,
}

/// The kernels in machine code. A program from nvcc also keeps the code from before its device link.
pub fn kernels_of(report: &Report) -> Kernels {
    let is_linked = report.images.iter().any(|found| found.container.is_linked);
    let mut kernels = Kernels::new();
    for found in &report.images {
        if found.container.is_linked == is_linked && found.image.content() == Content::Elf {
            for kernel in found.kernels.iter().flatten() {
                let key = (found.image.target.clone(), lasting(kernel.name));
                kernels.entry(key).or_default().push(*kernel);
            }
        }
    }
    kernels
}

/// The changes, by target and name, and the number of kernels that have none.
pub fn compare(mut old: Kernels, mut new: Kernels) -> (Vec<Change>, usize) {
    for key in old.keys() {
        new.entry(key.clone()).or_default();
    }
    new.sort_by_cached_key(|(target, name), _| (target.to_string(), name.clone()));
    let (mut changes, mut unchanged) = (Vec::new(), 0);
    for (key, new) in new {
        let old = old.swap_remove(&key).unwrap_or_default();
        let (only_old, only_new) = (without_equals(&old, &new), without_equals(&new, &old));
        unchanged += new.len() - only_new.len();
        for at in 0..only_old.len().max(only_new.len()) {
            let ((target, name), old, new) = (key.clone(), only_old.get(at), only_new.get(at));
            changes.push(Change { target, name, old: old.copied(), new: new.copied() });
        }
    }
    (changes, unchanged)
}

/// `kernels` less one for each of `others` that has the same figures, the largest first.
fn without_equals(kernels: &[Kernel<'static>], others: &[Kernel]) -> Vec<Kernel<'static>> {
    let mut counts: HashMap<_, usize> = HashMap::new();
    for other in others {
        *counts.entry(Kernel { name: b"", ..*other }).or_default() += 1;
    }
    let mut rest = Vec::new();
    for kernel in kernels {
        match counts.get_mut(&Kernel { name: b"", ..*kernel }) {
            Some(count @ 1..) => *count -= 1,
            _ => rest.push(*kernel),
        }
    }
    rest.sort_by_key(|kernel| std::cmp::Reverse(kernel.code_size));
    rest
}

impl Change {
    pub fn status(&self) -> &'static str {
        match (self.old, self.new) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        }
    }

    /// Whether both builds have the kernel, and `figure` has grown by more than `percent`.
    pub fn has_grown(&self, figure: Figure, percent: u32) -> bool {
        let (Some(old), Some(new)) = (self.old, self.new) else { return false };
        let exceeds = |old: Option<u64>, new: Option<u64>| {
            old.zip(new).is_some_and(|(old, new)| {
                u128::from(new) * 100 > u128::from(old) * (100 + u128::from(percent))
            })
        };
        match figure {
            Figure::Code => exceeds(old.code_size, new.code_size),
            Figure::Registers => {
                exceeds(old.registers, new.registers)
                    || exceeds(old.scalar_registers, new.scalar_registers)
            }
            Figure::Spills => exceeds(old.spills, new.spills),
            // A cubin states no size for a stack that recursion leaves without a bound.
            Figure::Scratch => exceeds(old.scratch, new.scratch.or(Some(u64::MAX))),
            Figure::Shared => exceeds(old.shared, new.shared),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(sizes: &[u64]) -> Kernels {
        let target = Target::parse("amdgcn-amd-amdhsa", "gfx90a").unwrap();
        let kernel = |&size: &u64| Kernel { code_size: Some(size), ..Kernel::default() };
        [((target, "k".into()), sizes.iter().map(kernel).collect())].into()
    }

    #[test]
    fn kernels_of_one_name_pair_up_by_their_figures() {
        let (changes, unchanged) = compare(build(&[8, 100, 8, 50]), build(&[110, 8, 52, 8, 8]));
        let size = |kernel: Option<Kernel>| kernel?.code_size;
        let pairs = Vec::from_iter(changes.iter().map(|it| (size(it.old), size(it.new))));
        assert_eq!(pairs, [(Some(100), Some(110)), (Some(50), Some(52)), (None, Some(8))]);
        assert_eq!(unchanged, 2);
        let grown =
            |percent| changes.iter().filter(|it| it.has_grown(Figure::Code, percent)).count();
        assert_eq!([0, 4, 10].map(grown), [2, 1, 0]);
    }
}
