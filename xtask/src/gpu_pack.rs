//! `cargo xtask gpu-pack`: a folder of self-checking programs, for a machine that has a GPU.
//!
//! Each is linked three times: by upstream, by offlink whole, and by offlink in pieces. The sources
//! and the script are in `tests/gpu-pack`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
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

/// Each program's name, and what it is linked from.
const PROGRAMS: [(&str, &str); 8] = [
    ("files", "files.o mix.o"),
    ("archives", "files.o libmix.a"),
    ("variables", "variables.o add_factors.o mix.o"),
    ("managed", "managed.o mix.o"),
    ("constructors", "constructors.o mix.o"),
    ("printf", "printf.o mix.o"),
    ("pointers", "pointers.o mix.o"),
    ("compressed", "files.o mix.o -Wl,--compress"),
];
const SOURCES: &str =
    "files.cpp mix.cpp variables.cpp add_factors.cpp constructors.cpp printf.cpp pointers.cpp";

pub fn run() -> Result<()> {
    build_offlink("release");
    let mut sandbox = Sandbox::at(&target_folder().join("gpu-pack-work"));
    sandbox.ok(&format!("cp -r {:?} .", repository().join("tests/gpu-pack/.")));
    sandbox.ok("rm -rf pack");
    sandbox.ok("mkdir -p pack/nvidia pack/amd pack/cpu pack/lib");
    cuda(&sandbox)?;
    hip(&sandbox)?;
    sandbox.llvm = 19;
    openmp(&sandbox)?;
    sandbox.ok("cp run pack");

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

fn cuda(sandbox: &Sandbox) -> Result<()> {
    let root = toolchains::cuda(12);
    let flags = format!("-O2 -w --cuda-path={root:?} -foffload-lto");
    let compile = format!("clang++ {flags} -x cuda --offload-arch=sm_90 -fgpu-rdc -fPIC -c");
    sandbox.ok(&format!("{compile} {SOURCES} thrust.cpp"));
    sandbox.ok("llvm-ar rc libmix.a mix.o");
    // Clang has managed variables only for HIP.
    for name in ["managed", "mix"] {
        sandbox.nvcc(
            &format!("nvcc_{name}"),
            &format!("#include \"{name}.cpp\""),
            "-O2 -arch=sm_90",
        );
    }
    sandbox.ok("cp nvcc_managed.o managed.o");
    sandbox.ok(&format!("cp -L {:?} pack/lib", root.join("lib64/libcudart.so.12")));
    let own = [
        ("thrust", "thrust.o mix.o"),
        ("nvcc", "nvcc_managed.o nvcc_mix.o"),
        ("nvcc-mixed", "files.o nvcc_mix.o"),
    ];
    let runtime = format!("{flags} -L{:?} -lcudart -lstdc++", root.join("lib64"));
    for (name, inputs) in PROGRAMS.into_iter().chain(own) {
        link_three_ways(sandbox, &format!("nvidia/{name}"), &format!("{inputs} {runtime}"))?;
    }
    // Upstream needs nvcc's own device link for these.
    let folders = format!("-I{:?} -L{:?}", root.join("include"), root.join("lib64"));
    sandbox.ok(&format!("nvcc {folders} -arch=sm_90 -dlink nvcc_managed.o nvcc_mix.o -o dlink.o"));
    sandbox.ok(&sandbox.upstream_link_line(&format!(
        "nvcc_managed.o nvcc_mix.o dlink.o {runtime} -o pack/nvidia/nvcc.upstream"
    )));
    Ok(())
}

fn hip(sandbox: &Sandbox) -> Result<()> {
    let compile = format!(
        "clang++ -O2 -w -x hip --offload-arch=gfx90a,gfx942,gfx1100 -fgpu-rdc -nogpuinc {} -fPIC -c",
        toolchains::rocm_flags()
    );
    sandbox.ok(&format!("{compile} --offload-new-driver {SOURCES} managed.cpp"));
    sandbox.ok(&format!("{compile} --no-offload-new-driver mix.cpp -o old_mix.o"));
    sandbox.ok("llvm-ar rc libmix.a mix.o");
    // An empty library stands in for AMD's while linking, so that any version of it serves.
    sandbox.ok("cc -shared -x c /dev/null -Wl,-soname,libamdhip64.so -o libamdhip64.so");
    let runtime = "-O2 -fuse-ld=lld -L. -lamdhip64 -lstdc++ -Wl,--unresolved-symbols=ignore-all";
    for (name, inputs) in PROGRAMS.into_iter().chain([("old-driver", "files.o old_mix.o")]) {
        link_three_ways(sandbox, &format!("amd/{name}"), &format!("{inputs} {runtime}"))?;
        let real =
            format!("LD_BIND_NOW=1 LD_LIBRARY_PATH={:?}", toolchains::hip_runtime().join("lib"));
        let ran = sandbox.run(&format!("{real} ./pack/amd/{name}.split"));
        let said = ran.output + &ran.messages;
        ensure!(
            ran.status.success() || NO_DEVICE.iter().any(|text| said.contains(text)),
            "amd/{name} with ROCm: {said}"
        );
    }
    Ok(())
}

/// Only LLVM 19 has the device runtime here.
fn openmp(sandbox: &Sandbox) -> Result<()> {
    let lib = toolchains::llvm(19).join("lib");
    for (vendor, target) in [
        ("nvidia", format!("--offload-arch=sm_90 --cuda-path={:?}", toolchains::cuda(12))),
        ("amd", format!("--offload-arch=gfx90a,gfx942,gfx1100 {}", toolchains::rocm_flags())),
        ("cpu", "-fopenmp-targets=x86_64-pc-linux-gnu".into()),
    ] {
        let flags = format!("-O2 -w -fopenmp -foffload-lto {target}");
        sandbox.ok(&format!("clang++ {flags} -fPIC -c openmp.cpp openmp_mix.cpp"));
        link_three_ways(
            sandbox,
            &format!("{vendor}/openmp"),
            &format!("{flags} openmp.o openmp_mix.o -L{lib:?} -lstdc++"),
        )?;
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

/// Also holds what offlink's programs register against what their images have, and against upstream's.
fn link_three_ways(sandbox: &Sandbox, program: &str, arguments: &str) -> Result<()> {
    let output = |way: &str| format!("{arguments} -o pack/{program}.{way}");
    // Upstream would take a PTX version that this toolkit does not know.
    let ptx = if sandbox.llvm > 19 {
        "-Wl,--device-compiler=nvptx64-nvidia-cuda=--cuda-feature=+ptx84"
    } else {
        ""
    };
    let upstream_links = sandbox
        .run(&sandbox.upstream_link_line(&format!("{} {ptx}", output("upstream"))))
        .status
        .success();
    let mut pieces = String::new();
    for (way, split) in [("whole", "off"), ("split", "max")] {
        let line = sandbox.link_line(&output(way));
        let log = sandbox
            .run(&format!("OFFLINK_CACHE=off OFFLINK_LOG=info OFFLINK_SPLIT={split} {line}"))
            .ok()
            .messages;
        pieces = log
            .lines()
            .rfind(|line| line.contains("INFO"))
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
        program.ends_with("openmp") || whole.iter().any(|call| call.starts_with("kernel ")),
        "{program} registers no kernel"
    );
    println!(
        "{program:20} {pieces}{}",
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
