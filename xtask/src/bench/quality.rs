//! Whether the GPU code of a job in pieces is as good as the whole link's.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use offlink_tests::Sandbox;
use offlink_tests::kernels::{Resources, kernels};

use crate::measure::{WrapperLine, once};

/// Links `app` both ways, writes each kernel's figures to `kernels.tsv`, and returns a summary.
pub fn compare(sandbox: &Sandbox, line: &WrapperLine) -> Result<String> {
    let link = |mode: &str| {
        once(sandbox, &line.offlink(&format!("OFFLINK_SPLIT={mode}")))
            .map(|_| kernels(sandbox, "app"))
    };
    summary(sandbox, &link("off")?, &link("auto")?)
}

/// The same for two links that have been made.
pub fn summary(
    sandbox: &Sandbox,
    whole: &BTreeMap<String, Resources>,
    cut: &BTreeMap<String, Resources>,
) -> Result<String> {
    ensure!(whole.keys().eq(cut.keys()) && !whole.is_empty(), "the kernels differ");
    let mut table = String::from(
        "kernel\tinstructions\tcut\tregisters\tcut\tspills\tcut\tscratch\tcut\tshared\tcut\n",
    );
    let fields = |r: &Resources| [r.instructions, r.registers, r.spills, r.scratch, r.shared];
    let (mut worst, mut worse) = (0f64, [0; 4]);
    for ((name, whole), cut) in whole.iter().zip(cut.values()) {
        let pairs: Vec<_> = fields(whole).into_iter().zip(fields(cut)).collect();
        table += &format!(
            "{name}{}\n",
            pairs.iter().map(|(whole, cut)| format!("\t{whole}\t{cut}")).collect::<String>()
        );
        worst = worst.max(cut.instructions as f64 / whole.instructions as f64 - 1.0);
        worse
            .iter_mut()
            .zip(&pairs[1..])
            .for_each(|(count, (whole, cut))| *count += usize::from(cut > whole));
    }
    sandbox.write("kernels.tsv", table);
    let [registers, spills, scratch, shared] = worse;
    Ok(format!(
        "of {} kernels, at most {:+.1}% instructions; {registers} with more registers, {spills} spills, {scratch} scratch, {shared} shared memory",
        whole.len(),
        worst * 100.0
    ))
}
