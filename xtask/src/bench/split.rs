//! Jobs in pieces.

use std::cell::Cell;

use anyhow::Result;
use offlink_tests::{Sandbox, toolchains};

use super::inputs::{compile_all, math_flags, math_kernels, math_objects, math_source};
use super::{quality, remark, row, upstream_at_best};
use crate::measure::{Cost, WrapperLine, duration, medians, once, peak_total};

const COLD: &str = "OFFLINK_CACHE=off";

pub fn kernel_edit(sandbox: &mut Sandbox) -> Result<()> {
    let line = WrapperLine::new(
        sandbox,
        &format!(
            "-O2 main.o {} {} -o app",
            math_objects(sandbox, 64, "gfx90a"),
            sandbox.recorder()
        ),
    )?;
    let upstream = upstream_at_best(sandbox, &line)?;
    sandbox.ok("offlink cache clear");
    let cold = once(sandbox, &line.offlink(""))?;
    row("HIP, 256 kernels, cold", [upstream, cold], &quality::compare(sandbox, &line)?);
    let edits = Cell::new(0);
    let relink = || {
        let edit = edits.replace(edits.get() + 1) + 1;
        sandbox.compile(
            &format!("math{}.hip", edit * 7),
            &math_source(edit * 7, edit),
            &math_flags("gfx90a"),
        );
        once(sandbox, &line.offlink(""))
    };
    row("HIP, 256 kernels, after editing one", [upstream, medians(9, [&relink])?[0]], "");
    Ok(())
}

pub fn many_programs(sandbox: &mut Sandbox) -> Result<()> {
    sandbox.ok(&format!("llvm-ar rc libmath.a {}", math_objects(sandbox, 32, "gfx90a")));
    let program = |file| (format!("own{file}.hip"), math_kernels(file, 1, 0));
    let programs = compile_all(sandbox, (32..52).map(program).collect(), &math_flags("gfx90a"));
    sandbox.ok("offlink cache clear");
    let mut totals = [Cost::default(); 2];
    for own in programs.split_whitespace() {
        let library = "-Wl,--whole-archive libmath.a -Wl,--no-whole-archive";
        let line = WrapperLine::new(
            sandbox,
            &format!("-O2 main.o {own} {library} {} -o app", sandbox.recorder()),
        )?;
        let upstream =
            line.upstream(&format!("--device-linker=--lto-partitions={}", super::cores()));
        for (total, line) in totals.iter_mut().zip([upstream, line.offlink("")]) {
            let cost = once(sandbox, &line)?;
            *total = Cost {
                seconds: total.seconds + cost.seconds,
                megabytes: total.megabytes.max(cost.megabytes),
                ..cost
            };
        }
    }
    row("20 HIP programs over one 32-file library, in total", totals, "");
    Ok(())
}

/// Compiles files of OpenMP kernels with LLVM 19, which has the device runtime.
fn openmp(
    sandbox: &mut Sandbox,
    arch: &str,
    files: usize,
    source: fn(usize) -> String,
) -> Result<WrapperLine> {
    sandbox.llvm = 19;
    let (cuda, lib) = (toolchains::cuda(12), toolchains::llvm(19).join("lib"));
    let flags = format!(
        "-O2 -w -foffload-lto --offload-arch={arch} -nogpuinc --cuda-path={cuda:?} {}",
        toolchains::rocm_flags()
    );
    let objects = compile_all(
        sandbox,
        (0..files).map(|file| (format!("{arch}_{file}.omp"), source(file))).collect(),
        &flags,
    );
    WrapperLine::new(sandbox, &format!("-fopenmp {flags} -shared {objects} -L{lib:?} -o app"))
}

fn reductions(file: usize) -> String {
    let kernel = |n: usize| {
        format!(
            "double sum_{file}_{n}(double *p, int n) {{ double s = 0;
             #pragma omp target teams distribute parallel for reduction(+ : s) map(p[:n])
             for (int i = 0; i < n; i++) s += p[i] * p[i] + {file}.{n};
             return s; }}\n"
        )
    };
    (0..4).map(kernel).collect()
}

pub fn light_kernels(file: usize) -> String {
    let kernel = |n: usize| {
        format!(
            "void scale_{file}_{n}(double *p, int n) {{
             #pragma omp target teams distribute parallel for map(p[:n])
             for (int i = 0; i < n; i++) p[i] = p[i] * {file}.{n} + i; }}\n"
        )
    };
    (0..4).map(kernel).collect()
}

pub fn openmp_reductions(sandbox: &mut Sandbox) -> Result<()> {
    let line = openmp(sandbox, "gfx90a", 16, reductions)?;
    let costs = [upstream_at_best(sandbox, &line)?, once(sandbox, &line.offlink(COLD))?];
    let together = peak_total(sandbox, &line.offlink(COLD))?;
    let also = format!(
        "offlink's processes together: {together:.0} MB; {}",
        quality::compare(sandbox, &line)?
    );
    row("OpenMP on gfx90a, 64 reductions, cold", costs, &also);
    Ok(())
}

pub fn openmp_light(sandbox: &mut Sandbox) -> Result<()> {
    let line = openmp(sandbox, "sm_90", 24, light_kernels)?;
    let costs =
        medians(3, [&|| upstream_at_best(sandbox, &line), &|| once(sandbox, &line.offlink(COLD))])?;
    row("OpenMP on sm_90, 96 light kernels, cold", costs, &quality::compare(sandbox, &line)?);
    Ok(())
}

pub fn thrust(sandbox: &mut Sandbox) -> Result<()> {
    let flags = format!("-O2 -w -foffload-lto --cuda-path={:?}", toolchains::cuda(12));
    let mut objects = String::new();
    for (file, element) in ["int", "float", "double", "long", "short", "int"].iter().enumerate() {
        let source = format!(
            "#include <thrust/device_vector.h>\n#include <thrust/reduce.h>\n#include <thrust/sort.h>
             double run{file}(thrust::device_vector<{element}> &v) {{ thrust::sort(v.begin(), v.end()); return thrust::reduce(v.begin(), v.end()); }}"
        );
        if !sandbox.path(format!("thrust{file}.o")).exists() {
            sandbox.write(format!("thrust{file}.cu"), source);
            sandbox.ok(&format!(
                "clang++ {flags} --offload-arch=sm_80 -fgpu-rdc -fPIC -c thrust{file}.cu"
            ));
        }
        objects += &format!("thrust{file}.o ");
    }
    let line = WrapperLine::new(sandbox, &format!("{flags} -shared {objects} -o app"))?;
    // Upstream drops these kernels, so there is nothing of its to time.
    let [whole, cut] = medians(
        1,
        [&|| once(sandbox, &line.offlink(&format!("{COLD} OFFLINK_SPLIT=off"))), &|| {
            once(sandbox, &line.offlink(COLD))
        }],
    )?;
    let text = format!(
        "{} whole, {} in pieces; {}",
        duration(whole.seconds),
        duration(cut.seconds),
        quality::compare(sandbox, &line)?
    );
    remark("Thrust on sm_80, 6 files, cold", &text);
    Ok(())
}

/// One job that cannot be cut, and one whose small files all call one large function.
pub fn unsuited(sandbox: &mut Sandbox) -> Result<()> {
    let objects = math_objects(sandbox, 8, "gfx90a");
    compile_all(
        sandbox,
        vec![(
            "assembly.hip".into(),
            "#ifdef __HIP_DEVICE_COMPILE__\nasm(\".text\");\n#endif".into(),
        )],
        &math_flags("gfx90a"),
    );
    let large = math_source(99, 0)
        .replace("__global__", "__device__ __attribute__((noinline))")
        .replace("math_99_0<<<1, 64>>>(nullptr, 0);", "");
    let caller = |file| {
        (
            format!("caller{file}.hip"),
            format!(
                "__device__ void math_99_0(double *, int), math_99_1(double *, int); __global__ void k{file}(double *p) {{ math_99_0(p, {file}); math_99_1(p, {file}); }}"
            ),
        )
    };
    let callers = compile_all(
        sandbox,
        (0..24).map(caller).chain([("large.hip".into(), large)]).collect(),
        &math_flags("gfx90a"),
    );
    for (work, objects) in [
        ("HIP, 32 kernels that must stay whole, cold", format!("{objects} assembly.o")),
        ("HIP, 24 callers of large functions, cold", callers),
    ] {
        let line = WrapperLine::new(sandbox, &format!("-O2 -shared {objects} -o app"))?;
        row(
            work,
            medians(
                3,
                [&|| upstream_at_best(sandbox, &line), &|| once(sandbox, &line.offlink(COLD))],
            )?,
            "",
        );
    }
    Ok(())
}

pub fn tenfold(sandbox: &mut Sandbox) -> Result<()> {
    let time = |files| {
        once(
            sandbox,
            &WrapperLine::new(
                sandbox,
                &format!("-O2 -shared {} -o app", math_objects(sandbox, files, "gfx90a")),
            )?
            .offlink(COLD),
        )
    };
    let (small, large) = (medians(3, [&|| time(8)])?[0].seconds, time(80)?.seconds);
    remark(
        "HIP, 8 and 80 files, cold",
        &format!("{} and {}: {:.1}x the time", duration(small), duration(large), large / small),
    );
    Ok(())
}
