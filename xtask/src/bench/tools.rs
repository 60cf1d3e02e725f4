//! The bundler, the packager, the old driver's link and `inspect`, each beside the tool it replaces.

use anyhow::Result;
use offlink_tests::{Sandbox, toolchains};

use super::inputs::{NUMBER, compile_all, compile_once, math_flags, math_source, numbered_archive};
use super::row;
use crate::measure::{medians, once};

const HOST: &str = "host-x86_64-pc-linux-gnu";
const GPU: &str = "hip-amdgcn-amd-amdhsa--gfx90a";
const KEYS: &str = "triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip";

/// Times one command of LLVM's `tool` and of offlink, which writes `out1` and perhaps `out2`.
fn compare(
    sandbox: &Sandbox,
    work: &str,
    rounds: usize,
    tool: &str,
    arguments: &str,
) -> Result<()> {
    let run = |folder: &str| {
        sandbox.ok("rm -f out1 out2");
        once(sandbox, &format!("{folder}{tool} {arguments}"))
    };
    let shims = format!("./{}/", sandbox.shims());
    row(work, medians(rounds, [&|| run(""), &|| run(&shims)])?, "");
    Ok(())
}

/// Each tool's work on the device code `image` and the object `main.o`.
fn each_tool(sandbox: &Sandbox, size: &str, rounds: usize) -> Result<()> {
    compile_once(sandbox, "main.c", "int main(void) { return 0; }", "");
    let bundler = |work: &str, arguments: &str| {
        let arguments = format!("-type=o -targets={HOST},{GPU} {arguments}");
        compare(
            sandbox,
            &format!("Bundler, {size}: {work}"),
            rounds,
            "clang-offload-bundler",
            &arguments,
        )
    };
    let (bundle, unbundle) =
        ("-input=image -output=out1", "-unbundle -input=bundle -output=out1 -output=out2");
    for (what, host) in [
        ("an object", "-input=main.o"),
        ("a fat binary", "-input=/dev/null -bundle-align=4096"),
        ("a compressed one", "-input=/dev/null -compress"),
    ] {
        bundler(&format!("bundle {what}"), &format!("{host} {bundle}"))?;
        sandbox.ok("mv out1 bundle");
        bundler(&format!("unbundle {what}"), unbundle)?;
    }
    let packager = |work: &str, arguments: &str| {
        compare(
            sandbox,
            &format!("Packager, {size}: {work}"),
            rounds,
            "llvm-offload-binary",
            arguments,
        )
    };
    packager("pack", &format!("-o out1 --image=file=image,{KEYS}"))?;
    sandbox.ok("mv out1 bundle");
    packager("extract", &format!("bundle --image=file=out1,{KEYS}"))?;
    sandbox.ok("rm out1 bundle image");
    Ok(())
}

pub fn small_files(sandbox: &mut Sandbox) -> Result<()> {
    compile_once(sandbox, "k.hip", &math_source(0, 0), &math_flags("gfx90a"));
    sandbox.ok("llvm-offload-binary k.o --image=file=image");
    each_tool(sandbox, "small", 51)
}

pub fn large_files(sandbox: &mut Sandbox) -> Result<()> {
    let [a, b] = [12, 13].map(|cuda| toolchains::cuda(cuda).join("lib64/libcurand.so"));
    sandbox.script("real-code", &format!("cat {a:?} {b:?} | tail -c 200000000 > image"));
    sandbox.ok("./real-code");
    each_tool(sandbox, "200 MB", 9)
}

pub fn archives(sandbox: &mut Sandbox) -> Result<()> {
    let source = format!("__global__ void kernel_{NUMBER}(int *p) {{ *p = 1; }}");
    for (driver, work, tool, arguments) in [
        (
            "--no-offload-new-driver",
            "Bundler",
            "clang-offload-bundler",
            format!("-type=a -unbundle -targets={GPU} -input=lib.a -output=out1"),
        ),
        (
            "",
            "Packager",
            "llvm-offload-binary",
            format!("lib.a --archive --image=file=out1,{KEYS}"),
        ),
    ] {
        compile_once(
            sandbox,
            "member.hip",
            &source,
            &format!("{driver} --offload-arch=gfx90a,gfx942"),
        );
        numbered_archive(sandbox, "lib.a", &sandbox.read("member.o"), 1000)?;
        compare(sandbox, &format!("{work}: an archive of 1,000 members"), 21, tool, &arguments)?;
    }
    Ok(())
}

pub fn old_driver(sandbox: &mut Sandbox) -> Result<()> {
    [19, 22].into_iter().try_for_each(|llvm| {
        let mut sandbox = Sandbox::at(&sandbox.path(llvm.to_string()));
        sandbox.llvm = llvm;
        link_old_objects(&sandbox)
    })
}

fn link_old_objects(sandbox: &Sandbox) -> Result<()> {
    compile_once(sandbox, "main.c", "int main(void) { return 0; }", "");
    let flags = format!("--no-offload-new-driver {}", math_flags("gfx906,gfx908,gfx90a,gfx942"));
    let sources = (0..8).map(|file| (format!("math{file}.hip"), math_source(file, 0)));
    let inputs = format!(
        "main.o {} {} -o app",
        compile_all(sandbox, sources.collect(), &flags),
        sandbox.recorder()
    );
    let old_driver = format!(
        "{} {flags} -fuse-ld=lld --hip-link -fgpu-rdc -no-hip-rt {inputs}",
        sandbox.clang()
    );
    // Both sides include the driver, as the old one is the linker.
    let ours = |variables: &str| {
        once(
            sandbox,
            &format!("{variables} {}", sandbox.link_line(&format!("-O2 -fuse-ld=lld {inputs}"))),
        )
    };
    ours("")?;
    let [upstream, cold, warm] =
        medians(5, [&|| once(sandbox, &old_driver), &|| ours("OFFLINK_CACHE=off"), &|| ours("")])?;
    row(
        &format!("Old-driver HIP of LLVM {}, 32 kernels, 4 architectures", sandbox.llvm),
        [upstream, cold],
        "",
    );
    row("The same, warm", [upstream, warm], "");

    let as_lld = |variables: &str| {
        once(sandbox, &format!("{variables} {old_driver} -B {}", sandbox.shims()))
    };
    as_lld("")?;
    let [cold, warm] = medians(5, [&|| as_lld("OFFLINK_CACHE=off"), &|| as_lld("")])?;
    row("The same, by the old driver with only -B", [upstream, cold], "");
    row("The same, warm", [upstream, warm], "");
    Ok(())
}

pub fn inspect(sandbox: &mut Sandbox) -> Result<()> {
    sandbox.cuda = 13;
    let library = toolchains::cuda(13).join("lib64/libcurand.so");
    for (work, theirs, ours, rounds) in
        [("list", "-lelf", "", 21), ("kernels' resources", "-res-usage", "--kernels", 3)]
    {
        let lines = [
            format!("cuobjdump {theirs} {library:?}"),
            format!("offlink inspect {ours} {library:?}"),
        ];
        let costs = medians(rounds, [&|| once(sandbox, &lines[0]), &|| once(sandbox, &lines[1])])?;
        row(&format!("Inspect libcurand.so: {work}"), costs, &format!("beside cuobjdump {theirs}"));
    }
    Ok(())
}
