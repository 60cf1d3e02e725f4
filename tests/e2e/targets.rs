//! Target settings reach the image, and no image hides a more complete one from its GPU.

use offlink_formats::{Image, Target};
use offlink_tests::{Sandbox, toolchains};

use crate::support::*;

const GENERIC: &str = "--offload-arch=gfx11-generic -mcode-object-version=6";
const SPECIFIC: &str = "--offload-arch=gfx1100 -mcode-object-version=6";

/// Makes `NAME.o`, whose AMDGPU bitcode has a constructor and a kernel.
fn with_constructor(sandbox: &Sandbox, name: &str, flags: &str) {
    let source = format!(
        "static volatile int seed;
         __attribute__((constructor)) static void start(void) {{ seed = 1; }}
         __attribute__((amdgpu_kernel, visibility(\"protected\"))) void {name}(int *p) {{ *p = seed; }}"
    );
    sandbox.write(format!("{name}.c"), source);
    sandbox.ok(&format!("clang --target=amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib -O1 -emit-llvm {flags} -c {name}.c"));
    let packager = toolchains::llvm(22).join("bin/llvm-offload-binary");
    sandbox.ok(&format!("{packager:?} -o package.bin --image=file={name}.bc,kind=openmp,triple=amdgcn-amd-amdhsa,arch=gfx1100"));
    sandbox.ok(&format!(
        "clang -x c /dev/null -c -Xclang -fembed-offload-object=package.bin -o {name}.o"
    ));
}

/// The wave size of the kernel that runs the constructors, and whether it is in WGP mode.
fn modes_of_init_kernel(sandbox: &Sandbox, file: &str) -> [String; 2] {
    extract_image(sandbox, file);
    let notes = sandbox.ok("llvm-readelf --notes image");
    let record = notes.split_once("amdgcn.device.init.kd").unwrap().1;
    [".wavefront_size:", ".workgroup_processor_mode:"]
        .map(|label| record.split_once(label).unwrap().1.split_whitespace().next().unwrap().into())
}

#[test]
fn the_constructors_kernel_has_the_modes_of_their_code() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        let link = |inputs: &str, split: &str| {
            sandbox.run(&format!(
                "OFFLINK_LOG=info OFFLINK_SPLIT={split} offlink device-link -o device.o {inputs}"
            ))
        };
        // One cache serves all, so a result for the other modes must not be found.
        for (flags, expected) in [("", ["32", "1"]), ("-mwavefrontsize64 -mcumode", ["64", "0"])] {
            with_constructor(&sandbox, "a", flags);
            with_constructor(&sandbox, "b", flags);
            for split in ["off", "max"] {
                assert_eq!(
                    link("a.o b.o", split).ok().messages.contains("cut into"),
                    split == "max"
                );
                assert_eq!(
                    modes_of_init_kernel(&sandbox, "device.o"),
                    expected,
                    "LLVM {llvm}, {split}"
                );
            }
        }
        with_constructor(&sandbox, "c", "-Dconstructor=unused");
        for split in ["off", "max"] {
            link("c.o a.o", split).ok();
            assert_eq!(modes_of_init_kernel(&sandbox, "device.o"), ["64", "1"]);
        }
        with_constructor(&sandbox, "c", "");
        link("a.o c.o", "off").fails_with(&["a.o has a wave size of 64 and c.o of 32"]);
    }
}

#[test]
fn a_call_between_wave_sizes_is_refused() {
    let sandbox = Sandbox::new();
    let caller = "extern \"C\" __device__ int f(); __global__ void k(int *p) { *p = f(); }";
    sandbox.compile("k.hip", caller, "--offload-arch=gfx1100 -mwavefrontsize64");
    sandbox.compile(
        "f.hip",
        "extern \"C\" __device__ int f() { return 1; }",
        "--offload-arch=gfx1100",
    );
    sandbox.link("-shared k.o f.o").fails_with(&["k.o has a wave size of 64", "calls f of f.o"]);
    let weak = "extern \"C\" __device__ __attribute__((weak)) int f() { return 1; }";
    sandbox.compile("weak.hip", weak, "--offload-arch=gfx1100");
    sandbox.link("-shared k.o weak.o").fails_with(&["calls f of weak.o"]);
}

#[test]
fn a_library_for_old_ptx_links_and_is_not_hidden_by_the_cache() {
    for (llvm, cuda) in [(19, 12), (22, 13)] {
        let mut sandbox = Sandbox::with_llvm(llvm);
        sandbox.cuda = cuda;
        let source =
            "extern \"C\" __device__ int value(int); __global__ void k(int *p) { *p = value(*p); }";
        sandbox.compile("k.cu", source, "--offload-arch=sm_80,sm_90");
        for mark in ["first-library", "second-library"] {
            sandbox.write("value.c", format!("int value(int i) {{ return \"{mark}\"[i]; }}"));
            sandbox.ok("clang --target=nvptx64-nvidia-cuda --cuda-feature=+ptx63 -nogpulib -flto -O1 -c value.c");
            sandbox.ok("llvm-ar rc libvalue.a value.o");
            sandbox
                .link("-shared k.o -Xoffload-linker -L. -Xoffload-linker -lvalue -o lib.so")
                .ok();
            let has_mark = |image: &Image| String::from_utf8_lossy(image.bytes()).contains(mark);
            assert_eq!(
                images(&sandbox, "lib.so").iter().filter(|image| has_mark(image)).count(),
                2
            );
        }
    }
}

/// Each image's target with its kernels.
fn contents(sandbox: &Sandbox, inputs: &str) -> String {
    sandbox.link(&format!("-shared {inputs} -o lib.so")).ok();
    sandbox.ok("offlink check lib.so");
    let describe = |image: &Image| {
        let kernels = image.kernels().unwrap();
        let mut names =
            Vec::from_iter(kernels.iter().map(|kernel| String::from_utf8_lossy(kernel.name)));
        names.sort();
        format!("{}: {}", image.target, names.join(" ").replace("_kernel", ""))
    };
    Vec::from_iter(images(sandbox, "lib.so").iter().map(describe)).join("; ")
}

#[test]
fn a_processor_s_image_has_the_generic_code_that_runs_on_it() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        launcher(&sandbox, "one.hip", SPECIFIC);
        launcher(&sandbox, "any.hip", GENERIC);
        launcher(&sandbox, "both.hip", &format!("{GENERIC} {SPECIFIC}"));
        let expected = "gfx1100: any both one; gfx11-generic: any both";
        for split in ["off", "max"] {
            assert_eq!(
                contents(&sandbox, &format!("-Wl,--offlink-split={split} one.o any.o both.o")),
                expected
            );
        }
        sandbox.ok("ld -r one.o any.o both.o -o joined.o");
        assert_eq!(contents(&sandbox, "joined.o"), expected);
        sandbox.ok("ar rc libk.a any.o both.o");
        assert_eq!(contents(&sandbox, "one.o -u any -u both libk.a"), "gfx1100: any both one");
        sandbox.ok("ar rc libone.a one.o");
        sandbox
            .link("-shared any.o -u one libone.a")
            .fails_with(&["one_kernel of libone.a(one.o) is in no device image"]);
    }
}

#[test]
fn generic_openmp_code_joins_too_and_generic_machine_code_is_refused() {
    let sandbox = Sandbox::new();
    region(&sandbox, "one", 1, &format!("{SPECIFIC} -nogpulib"));
    region(&sandbox, "any", 2, &format!("{GENERIC} -nogpulib"));
    let runtime = "-Xoffload-linker --unresolved-symbols=ignore-all";
    let linked = contents(&sandbox, &format!("{runtime} one.o any.o"));
    let regions =
        Vec::from_iter(linked.split("; ").map(|image| image.matches("__omp_offloading").count()));
    assert_eq!(regions, [2, 1], "{linked}");

    sandbox.write("f.c", "int f(void) { return 1; }");
    sandbox.ok("clang --target=amdgcn-amd-amdhsa -mcpu=gfx11-generic -nogpulib -c f.c");
    package(&sandbox, "code.o", "f.o", "kind=openmp,triple=amdgcn-amd-amdhsa,arch=gfx11-generic");
    sandbox.link("-shared one.o code.o").fails_with(&[
        "code.o",
        "generic machine code",
        "rebuild it for gfx1100",
    ]);
}

#[test]
fn an_older_gpu_s_kernels_are_in_the_newer_one_s_image_or_the_link_fails() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "old.cu", "--offload-arch=sm_80");
    launcher(&sandbox, "recent.cu", "--offload-arch=sm_86");
    sandbox.ok("ld -r old.o recent.o -o joined.o");
    assert_eq!(contents(&sandbox, "joined.o"), "sm_86: old recent; sm_80: old");

    let function = "__device__ int f() { return 1; }";
    sandbox.compile(
        "old.cu",
        &format!("{function} extern \"C\" __global__ void k(int *p) {{ *p = f(); }}"),
        "--offload-arch=sm_80",
    );
    sandbox.compile("recent.cu", function, "--offload-arch=sm_86");
    sandbox
        .link("-shared old.o recent.o")
        .fails_with(&["the image for sm_86 would lack the kernel k of old.o"]);
}

#[test]
fn check_finds_an_image_that_hides_a_more_complete_one() {
    let sandbox = Sandbox::new();
    for (language, older, newer) in
        [("hip", GENERIC, SPECIFIC), ("cu", "--offload-arch=sm_80", "--offload-arch=sm_86")]
    {
        launcher(&sandbox, &format!("old.{language}"), older);
        launcher(&sandbox, &format!("recent.{language}"), newer);
        sandbox.ok(&sandbox.upstream_link_line("-shared old.o recent.o -o lib.so"));
        let report = sandbox.run("offlink check lib.so").fails_with(&[]).output;
        assert!(report.contains("this one hides: kernel old_kernel"), "{report}");
        assert!(!report.contains("this one hides: kernel recent_kernel"), "{report}");

        // Images of separate device links are registered apart.
        sandbox.link("-r recent.o -o sealed.o").ok();
        sandbox.link("-shared old.o sealed.o -o lib.so").ok();
        sandbox.ok("offlink check lib.so");
    }
}

#[test]
fn unreadable_kernel_metadata_fails_the_link() {
    let sandbox = Sandbox::new();
    sandbox.nvcc(
        "k",
        "__global__ void k() {}",
        "-gencode arch=compute_80,code=sm_80 --no-compress",
    );
    sandbox.ok("offlink device-link -o device.o k.o");

    // The record of the kernel's registers is made to name a symbol that does not exist.
    let mut object = sandbox.read("k.o");
    let record = [0x04, 0x2f, 0x08, 0x00];
    let at =
        object.windows(record.len()).position(|window| window == record).unwrap() + record.len();
    object[at..at + 4].fill(0x7f);
    sandbox.write("k.o", object);
    sandbox
        .run("offlink device-link -o device.o k.o")
        .fails_with(&["k.o: its device code for sm_80 is unusable"]);
}

#[test]
fn a_cubin_joins_the_jobs_that_nvlink_takes_it_for() {
    let all = "80 86 87 88 89 90 90a 100 100a 100f 103 103a 103f 120 120f 121 121a";
    for (cuda, ptx, names) in [(13, "9.0", all), (12, "8.4", "80 86 87 89")] {
        let mut sandbox = Sandbox::new();
        sandbox.cuda = cuda;
        let target = |name| Target::parse("nvptx64", &format!("sm_{name}")).unwrap();
        let major = |name: &str| name.trim_end_matches(['a', 'f']).parse::<u32>().unwrap() / 10;
        for own in names.split(' ') {
            let source = format!(".version {ptx}\n.target sm_{own}\n.address_size 64\n");
            sandbox.write("k.ptx", source + ".visible .entry k() { ret; }");
            sandbox.ok(&format!("ptxas -c -arch sm_{own} k.ptx -o k.cubin"));
            let cubin = sandbox.read("k.cubin");
            for job in names.split(' ').filter(|job| major(job) == major(own)) {
                let nvlink = sandbox.run(&format!("nvlink -arch sm_{job} k.cubin -o image"));
                let is_taken = nvlink.status.success() && nvlink.messages.is_empty();
                let fits = Image::new(None, target(own), &cubin).fits(&target(job));
                assert_eq!(fits, is_taken, "CUDA {cuda}: sm_{own} in sm_{job}");
            }
        }
    }
}

/// Assembles `NAME.device.o` from `text` for gfx1250, and gives it other `e_flags`.
fn machine_code(sandbox: &Sandbox, name: &str, text: &str, flags: u32) {
    const E_FLAGS: usize = 48;
    let file = format!("{name}.device.o");
    sandbox.write("code.s", format!(".globl {name}\n.protected {name}\n{name}:\n{text}\n"));
    sandbox.ok(&format!("clang --target=amdgcn-amd-amdhsa -mcpu=gfx1250 -c code.s -o {file}"));
    let mut object = sandbox.read(&file);
    object[E_FLAGS..][..4].copy_from_slice(&flags.to_le_bytes());
    sandbox.write(file, object);
}

#[test]
fn gpus_of_later_compilers_link_with_their_libraries() {
    let sandbox = Sandbox::new();
    // XNACK is on in gfx1250's label. No GPU has the second number yet.
    for (arch, flags) in [("gfx1250", 0x349), ("gfx1400", 0x7e)] {
        machine_code(&sandbox, "caller", ".data\n.quad callee", flags);
        machine_code(&sandbox, "callee", "s_endpgm", flags);
        sandbox.ok("llvm-ar rc libcallee.a callee.device.o");
        let keys = format!("kind=hip,triple=amdgpu-amd-amdhsa,arch={arch}");
        package(&sandbox, "k.o", "caller.device.o", &keys);
        sandbox.link("-shared k.o -Xoffload-linker libcallee.a -o lib.so").ok();
        assert_eq!(targets(&sandbox, "lib.so"), arch);
        assert!(images(&sandbox, "lib.so")[0].exports().unwrap().may_hold(b"callee"));
    }
}
