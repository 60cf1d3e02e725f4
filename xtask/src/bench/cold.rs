//! Links from scratch.

use anyhow::Result;
use offlink_tests::Sandbox;

use super::inputs::math_objects;
use super::{cores, remark, row, upstream_at_best};
use crate::demo;
use crate::measure::{WrapperLine, cold, duration, peak_total};

/// Compiles each two-file example in turn, and hands its link to `measure`.
pub fn for_two_files(
    sandbox: &Sandbox,
    measure: impl Fn(&str, &WrapperLine) -> Result<f64>,
) -> Result<f64> {
    let product = measure("OpenMP", &WrapperLine::new(sandbox, &demo::openmp(sandbox)?)?)?
        * measure("HIP", &WrapperLine::new(sandbox, &demo::gpu(sandbox, "hip", "gfx90a")?)?)?
        * measure("CUDA", &WrapperLine::new(sandbox, &demo::gpu(sandbox, "cu", "sm_80")?)?)?;
    Ok(product.cbrt())
}

pub fn two_files(sandbox: &mut Sandbox) -> Result<()> {
    let mean = for_two_files(sandbox, |name, line| {
        Ok(row(&format!("Two files, {name}"), cold(sandbox, line, 31)?, ""))
    })?;
    remark("Two files", &format!("geometric mean {mean:.2}x"));
    Ok(())
}

pub fn four_architectures(sandbox: &mut Sandbox) -> Result<()> {
    let objects = math_objects(sandbox, 8, "gfx906,gfx908,gfx90a,gfx942");
    let line =
        WrapperLine::new(sandbox, &format!("-O2 main.o {objects} {} -o app", sandbox.recorder()))?;
    let costs = cold(sandbox, &line, 5)?;
    let ideal = costs[0].cpu_seconds / cores().min(4) as f64;
    let also = format!(
        "{:+.0}% on upstream's CPU time per core, {}",
        (costs[1].seconds / ideal - 1.0) * 100.0,
        duration(ideal)
    );
    row("HIP, 32 kernels, 4 architectures", costs, &also);
    row("The same, upstream at its best", [upstream_at_best(sandbox, &line)?, costs[1]], "");
    Ok(())
}

pub fn large_image(sandbox: &mut Sandbox) -> Result<()> {
    sandbox
        .write("table.s", ".section .rodata\n.globl table\ntable: .fill 25000000, 8, 0x01020304\n");
    for (name, triple, arch, kind) in [
        ("HIP", "amdgcn-amd-amdhsa", "gfx90a", "hip"),
        ("OpenMP", "x86_64-pc-linux-gnu", "", "openmp"),
    ] {
        let processor =
            if arch.is_empty() { String::new() } else { format!("-mcpu={arch} -nogpulib") };
        sandbox.ok(&format!(
            "clang --target={triple} {processor} -Wa,--noexecstack -c table.s -o table.device.o"
        ));
        sandbox.ok(&format!("llvm-offload-binary -o table.bin --image=file=table.device.o,triple={triple},arch={arch},kind={kind}"));
        sandbox.ok("clang -x c /dev/null -c -Xclang -fembed-offload-object=table.bin -o table.o");
        let rest =
            if kind == "hip" { demo::gpu(sandbox, "hip", arch)? } else { demo::openmp(sandbox)? };
        let line = WrapperLine::new(sandbox, &format!("table.o {rest}"))?;
        let (upstream, offlink) = (
            peak_total(sandbox, &line.upstream(""))?,
            peak_total(sandbox, &line.offlink("OFFLINK_CACHE=off"))?,
        );
        let also = format!(
            "all processes together: {upstream:.0} MB and {offlink:.0} MB, {:.0}%",
            offlink / upstream * 100.0
        );
        row(&format!("One 200 MB image, {name}"), cold(sandbox, &line, 7)?, &also);
    }
    sandbox.ok("rm table.device.o table.bin table.o app");
    Ok(())
}
