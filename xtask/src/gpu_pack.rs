//! `cargo xtask gpu-pack`: a folder of self-checking programs, for a machine that has a GPU.
//!
//! Each is linked three times: by upstream, by offlink whole, and by offlink in pieces. The programs
//! are those of `tests/programs`, and the script that runs them is `tests/gpu-pack/run`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use offlink_tests::programs::Program;
use offlink_tests::simulator::{Gpu, Language, Simulator, upstream_ptx_version};
use offlink_tests::{Sandbox, build_offlink, repository, target_folder, toolchains};

const MAX_MEGABYTES: u64 = 60;
/// How a HIP program ends without a GPU.
const NO_DEVICE: [&str; 2] = ["error 100 in", "allocation of managed memory"];
/// These stay the machine's own: an older copy in their place would keep the GPU's runtime from loading.
const SYSTEM_LIBRARIES: [&str; 8] = [
    "libstdc++.so",
    "libgcc_s.so",
    "libc.so",
    "libm.so",
    "libdl.so",
    "libpthread.so",
    "librt.so",
    "ld-linux",
];

pub fn run() -> Result<()> {
    build_offlink("release");
    let mut sandbox = Sandbox::at(&target_folder().join("gpu-pack-work"));
    sandbox.ok("rm -rf pack");
    sandbox.ok("mkdir -p pack/nvidia pack/amd pack/cpu pack/lib");
    cuda(&sandbox)?;
    hip(&sandbox)?;
    sandbox.llvm = 19;
    openmp(&sandbox)?;
    // A program's three links are nearly equal.
    for vendor in ["nvidia", "amd", "cpu"] {
        sandbox.ok(&format!(
            "tar -cJf pack/{vendor}.tar.xz -C pack --sort=name --remove-files {vendor}"
        ));
    }
    sandbox.ok(&format!("cp {:?} pack", repository().join("tests/gpu-pack/run")));

    let megabytes: u64 =
        sandbox.ok("du -sm --apparent-size pack").split('\t').next().unwrap_or_default().parse()?;
    ensure!(megabytes < MAX_MEGABYTES, "the pack has {megabytes} MB");
    print!("{}", sandbox.ok("./pack/run cpu"));
    let pack = target_folder().join("gpu-pack");
    sandbox.ok(&format!("rm -rf {pack:?}"));
    sandbox.ok(&format!("mv pack {pack:?}"));
    println!(
        "\n{} has {megabytes} MB. Copy it to the machine with the GPU, and start `./run nvidia` or `./run amd`.",
        pack.display()
    );
    Ok(())
}

fn programs_in(language: Language) -> impl Iterator<Item = Program> {
    Program::all().into_iter().filter(move |program| program.languages.contains(&language))
}

/// Compiles `program` for `pack/VENDOR`, and returns its name there and the arguments that link it.
fn prepare(
    sandbox: &Sandbox,
    vendor: &str,
    program: &Program,
    language: Language,
    flags: &str,
) -> (String, String) {
    let name = format!("{vendor}/{}", program.name);
    write_expected_lines(sandbox, &name, program);
    (name, program.compile(sandbox, language, flags))
}

fn write_expected_lines(sandbox: &Sandbox, name: &str, program: &Program) {
    let lines: String = program.prints.iter().map(|line| format!("{line}\n")).collect();
    sandbox.write(format!("pack/{name}.prints"), lines);
}

fn cuda(sandbox: &Sandbox) -> Result<()> {
    let root = toolchains::cuda(12);
    let flags = format!("-O2 -w --cuda-path={root:?} -foffload-lto");
    let compile = format!("{flags} -x cuda --offload-arch=sm_90 -fgpu-rdc -fPIC");
    let runtime = format!("{flags} -L{:?} -lcudart -lstdc++", root.join("lib64"));
    sandbox.ok(&format!("cp -L {:?} pack/lib", root.join("lib64/libcudart.so.12")));
    for program in programs_in(Language::Cuda) {
        let (name, inputs) = prepare(sandbox, "nvidia", &program, Language::Cuda, &compile);
        if program.is_all_nvcc() {
            link_with_nvcc(sandbox, &name, &inputs, "", &runtime);
            link_with_offlink(sandbox, &name, &format!("{inputs} {runtime}"))?;
        } else {
            link_three_ways(sandbox, &name, &format!("{inputs} {runtime}"))?;
        }
        if !program.needs_clang {
            let (name, inputs) =
                (format!("{name}-nvcc-lto"), program.compile_to_nvidia_ir(sandbox));
            write_expected_lines(sandbox, &name, &program);
            link_with_nvcc(sandbox, &name, &inputs, "-dlto", &runtime);
            link_with_offlink(
                sandbox,
                &name,
                &format!("{inputs} {runtime} -Xoffload-linker -dlto"),
            )?;
        }
    }
    Ok(())
}

/// For nvcc's objects, its own device link takes the place of upstream's.
fn link_with_nvcc(sandbox: &Sandbox, name: &str, inputs: &str, options: &str, runtime: &str) {
    sandbox
        .ok(&format!("{} -arch=sm_90 {options} -dlink {inputs} -o dlink.o", sandbox.nvcc_driver()));
    sandbox.ok(&format!("{} dlink.o {inputs} {runtime} -o pack/{name}.upstream", sandbox.clang()));
}

fn hip(sandbox: &Sandbox) -> Result<()> {
    let compile =
        format!("-O2 {}", Simulator::new(sandbox, Language::Hip, &Gpu::AMD).compile_flags());
    // An empty library stands in for AMD's while linking, so that any version of it serves.
    sandbox.ok("cc -shared -x c /dev/null -Wl,-soname,libamdhip64.so -o libamdhip64.so");
    let runtime = "-O2 -fuse-ld=lld -L. -lamdhip64 -lstdc++ -Wl,--unresolved-symbols=ignore-all";
    for program in programs_in(Language::Hip) {
        let (name, inputs) = prepare(sandbox, "amd", &program, Language::Hip, &compile);
        link_three_ways(sandbox, &name, &format!("{inputs} {runtime}"))?;
        let real =
            format!("LD_BIND_NOW=1 LD_LIBRARY_PATH={:?}", toolchains::hip_runtime().join("lib"));
        let ran = sandbox.run(&format!("{real} ./pack/{name}.split"));
        let said = ran.output + &ran.messages;
        ensure!(
            ran.status.success() || NO_DEVICE.iter().any(|text| said.contains(text)),
            "{name} with ROCm: {said}"
        );
    }
    Ok(())
}

/// The pack has the runtimes of LLVM 19.
fn openmp(sandbox: &Sandbox) -> Result<()> {
    let lib = toolchains::llvm(19).join("lib");
    for (vendor, target) in [
        ("nvidia", format!("--offload-arch=sm_90 --cuda-path={:?}", toolchains::cuda(12))),
        ("amd", format!("--offload-arch=gfx90a,gfx942,gfx1100 {}", toolchains::rocm_flags())),
        ("cpu", "-fopenmp-targets=x86_64-pc-linux-gnu".into()),
    ] {
        let flags = format!("-O2 -w -fopenmp -foffload-lto {target}");
        for program in programs_in(Language::OpenMp) {
            // One program shows that the pack works; the others are written for GPUs.
            if vendor == "cpu" && program.name != "openmp" {
                continue;
            }
            let compile = format!("{flags} -fPIC");
            let (name, inputs) = prepare(sandbox, vendor, &program, Language::OpenMp, &compile);
            link_three_ways(sandbox, &name, &format!("{flags} {inputs} -L{lib:?} -lstdc++"))?;
        }
    }

    let archive = "openmp-runtime.tar.xz";
    if !sandbox.path(archive).exists() {
        let loaded = sandbox.ok(&format!("LD_LIBRARY_PATH={lib:?} ldd pack/cpu/openmp.whole"));
        let paths = loaded.lines().filter_map(|line| line.split_once("=> ")?.1.split(" (").next());
        sandbox.ok("rm -rf runtime");
        sandbox.ok("mkdir runtime");
        for path in paths.filter(|path| !SYSTEM_LIBRARIES.iter().any(|name| path.contains(name))) {
            sandbox.ok(&format!("cp -L {path:?} runtime"));
        }
        // The runtime's parts also open each other by these names.
        sandbox.ok("ln -sf libomp.so.5 runtime/libomp.so");
        sandbox.ok("ln -sf libomptarget.so.19.1 runtime/libomptarget.so");
        sandbox.ok("XZ_OPT='-4 -T0' tar -cJf unfinished -C runtime .");
        sandbox.ok(&format!("mv unfinished {archive}"));
    }
    sandbox.ok(&format!("cp {archive} pack"));
    Ok(())
}

fn link_three_ways(sandbox: &Sandbox, program: &str, arguments: &str) -> Result<()> {
    let ptx = upstream_ptx_version(sandbox);
    // Upstream cannot link them all.
    sandbox
        .run(&sandbox.upstream_link_line(&format!("{arguments} {ptx} -o pack/{program}.upstream")));
    link_with_offlink(sandbox, program, arguments)
}

/// Whole and in pieces. Also holds what they register against what their images have, and against upstream's.
fn link_with_offlink(sandbox: &Sandbox, program: &str, arguments: &str) -> Result<()> {
    let output = |way: &str| format!("{arguments} -o pack/{program}.{way}");
    let upstream_links = sandbox.path(format!("pack/{program}.upstream")).exists();
    let mut pieces = String::new();
    for (way, split) in [("whole", "off"), ("split", "max")] {
        let line = sandbox.link_line(&output(way));
        let log = sandbox
            .run(&format!("OFFLINK_CACHE=off OFFLINK_LOG=info OFFLINK_SPLIT={split} {line}"))
            .ok()
            .messages;
        pieces = log
            .lines()
            .rfind(|line| line.contains("cut into") || line.contains(" whole"))
            .and_then(|line| line.rsplit(": ").next())
            .unwrap_or_default()
            .into();
        sandbox.ok(&format!("offlink check pack/{program}.{way}"));
    }
    let [upstream, whole, split] = ["upstream", "whole", "split"]
        .map(|way| registered(sandbox, &format!("pack/{program}.{way}")));
    ensure!(
        whole == split && upstream.is_subset(&whole),
        "{program} registers {upstream:?}, {whole:?} and {split:?}"
    );
    let kernels = sandbox.ok(&format!("offlink inspect --kernels --json pack/{program}.split"));
    for name in whole.iter().filter_map(|call| call.strip_prefix("kernel ")) {
        ensure!(kernels.contains(&format!("\"{name}\"")), "{program} has no code for {name}");
    }
    ensure!(
        program.contains("openmp") || whole.iter().any(|call| call.starts_with("kernel ")),
        "{program} registers no kernel"
    );
    println!(
        "{program:36} {pieces}{}",
        if upstream_links { "" } else { "; upstream cannot link it" }
    );
    Ok(())
}

/// The kernels and variables that a HIP or CUDA program announces to the recording runtime.
fn registered(sandbox: &Sandbox, program: &str) -> BTreeSet<String> {
    if !sandbox.path(program).exists() || program.contains("openmp") {
        return BTreeSet::new();
    }
    sandbox.recorder();
    let calls = sandbox
        .run(&format!(
            "LD_PRELOAD=./librecorder.so LD_LIBRARY_PATH=.:pack/lib stdbuf -o0 {program}"
        ))
        .output;
    let announced = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, what @ ("kernel" | "variable" | "managed"), name, ..] => Some(format!("{what} {name}")),
        _ => None,
    };
    calls.lines().filter_map(announced).collect()
}
