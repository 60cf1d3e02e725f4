//! What nvcc's users rely on, compared with `nvcc -dlink`.

use offlink_formats::{CudaRelease, Presence};
use offlink_tests::{Sandbox, toolchains};

use crate::support::{LINKERS, extract_image, images, launcher, main_calling, targets};

pub const LTO_MAIN: &str = include_str!("nvcc/lto_main.cu");
pub const TWICE: &str = "__device__ float twice(float x) { return 2 * x; }";
const PTX_AND_IR: &str = "-gencode arch=compute_80,code=[compute_80,lto_80]";
const ONLY_IR: &str = "-gencode arch=compute_80,code=lto_80";

pub fn with_cuda(cuda: u32) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.cuda = cuda;
    sandbox
}

/// The recording runtime, and the real one for all else.
pub fn runtime(sandbox: &Sandbox) -> String {
    let lib = toolchains::cuda(sandbox.cuda).join("lib64");
    format!("-L{lib:?} -lcudadevrt {} -lcudart -Wl,-rpath,{lib:?} -lstdc++", sandbox.recorder())
}

/// Writes `dlink.o`.
fn nvcc_dlink(sandbox: &Sandbox, arguments: &str) {
    let root = toolchains::cuda(sandbox.cuda);
    let (lib, include) = (root.join("lib64"), root.join("include"));
    sandbox.ok(&format!(
        "nvcc -I{include:?} -L{lib:?} -Xcompiler -fPIC -arch=sm_80 -dlink {arguments} -o dlink.o"
    ));
}

/// The machine code of `main_kernel` in `file`, and what it takes.
#[track_caller]
fn main_kernel(sandbox: &Sandbox, file: &str) -> String {
    extract_image(sandbox, file);
    let code = sandbox.ok("cuobjdump -sass -fun main_kernel image");
    let usage = sandbox.ok("cuobjdump -res-usage image");
    let usage = usage.split_once("Function main_kernel:\n").unwrap().1.lines().next().unwrap();
    assert!(code.contains("EXIT"), "{code}");
    format!("{usage}\n{code}")
}

pub fn calls_twice(sandbox: &Sandbox, file: &str) -> bool {
    images(sandbox, file)[0].exports().unwrap().presence(b"_Z5twicef") != Presence::Absent
}

#[test]
fn lto_is_nvcc_s_and_only_when_it_is_asked_for() {
    for cuda in [12, 13] {
        let sandbox = with_cuda(cuda);
        let flags = format!("{PTX_AND_IR} --use_fast_math");
        sandbox.nvcc("main", LTO_MAIN, &flags);
        sandbox.nvcc("twice", TWICE, &flags);
        sandbox.ok("ar rc libtwice.a twice.o");
        let runtime = runtime(&sandbox);
        nvcc_dlink(&sandbox, "-dlto main.o libtwice.a");
        let expected = main_kernel(&sandbox, "dlink.o");

        for option in ["-Wl,--dlto", "-Xoffload-linker -dlto"] {
            let linked = sandbox.link(&format!("{option} main.o libtwice.a {runtime} -o app")).ok();
            assert_eq!(linked.messages, "");
            assert_eq!(main_kernel(&sandbox, "app"), expected, "CUDA {cuda}");
            assert!(!calls_twice(&sandbox, "app"));
        }
        let lib = toolchains::cuda(cuda).join("lib64");
        sandbox.ok(&format!(
            "offlink device-link -dlto -o device.o main.o libtwice.a -L{lib:?} -lcudadevrt"
        ));
        assert_eq!(main_kernel(&sandbox, "device.o"), expected);
        sandbox.link(&format!("main.o libtwice.a {runtime} -o app")).ok();
        assert!(calls_twice(&sandbox, "app"));

        // Beside other code: clang's, and the runtime that a kernel needs to launch one.
        let parent = "__global__ void child() {} __global__ void parent() { child<<<1, 1>>>(); }";
        sandbox.nvcc("parent", parent, &flags);
        launcher(&sandbox, "clang.cu", "");
        sandbox.link(&format!("-Wl,--dlto main.o twice.o parent.o clang.o {runtime} -o app")).ok();
        assert_eq!(sandbox.ok("./app").matches("cuda module").count(), 4);
        let exports = images(&sandbox, "app")[0].exports().unwrap();
        for name in ["main_kernel", "clang_kernel", "_Z5childv", "__cudaCDP2LaunchDeviceV2"] {
            assert_ne!(exports.presence(name.as_bytes()), Presence::Absent, "CUDA {cuda}: {name}");
        }

        sandbox.nvcc("main", LTO_MAIN, &format!("{ONLY_IR} --use_fast_math"));
        sandbox.link(&format!("main.o libtwice.a {runtime} -o app")).ok();
        assert_eq!(main_kernel(&sandbox, "app"), expected, "CUDA {cuda}");
        assert_eq!(sandbox.ok("./app").matches("cuda module").count(), 2);
        sandbox.link(&format!("main.o {runtime}")).fails_with(&["_Z5twicef"]);

        // Only nvlink can tell that this needs cudadevrt.
        sandbox.nvcc("parent", parent, &format!("{ONLY_IR} --use_fast_math"));
        sandbox.link(&format!("parent.o main.o libtwice.a {runtime} -o app")).ok();
        assert_eq!(sandbox.ok("./app").matches("cuda module").count(), 4);
    }
}

#[test]
fn another_libnvvm_is_not_hidden_by_the_cache() {
    let sandbox = Sandbox::new();
    sandbox.nvcc("twice", TWICE, ONLY_IR);
    let real = toolchains::cuda(12);
    sandbox.ok("mkdir -p cuda/bin cuda/nvvm/lib64");
    sandbox.ok(&format!("cp {:?} cuda/bin", real.join("bin/nvlink")));
    sandbox.ok(&format!(
        "ln -s {:?} {:?} cuda/bin",
        real.join("bin/ptxas"),
        real.join("bin/fatbinary")
    ));
    let link = "offlink device-link --wrapper-verbose --cuda-path=cuda -o device.o twice.o";
    sandbox.run(link).fails_with(&["twice.o", "nvvm/lib64/libnvvm.so"]);

    sandbox.ok(&format!("ln -s {:?} cuda/nvvm/lib64", real.join("nvvm/lib64/libnvvm.so")));
    assert!(sandbox.run(link).ok().messages.contains("-dlto"));
    assert!(!sandbox.run(link).ok().messages.contains("-dlto"));
    sandbox.ok("rm cuda/nvvm/lib64/libnvvm.so");
    sandbox.write("cuda/nvvm/lib64/libnvvm.so", "no library");
    sandbox.run(link).fails_with(&["nvlink"]);
}

#[test]
fn recorded_options_are_obeyed_as_by_nvlink() {
    let source = include_str!("nvcc/registers.cu");
    for cuda in [12, 13] {
        let sandbox = with_cuda(cuda);
        let compare = |option: &str| {
            nvcc_dlink(&sandbox, &format!("{option} main.o"));
            sandbox.ok(&format!("offlink device-link {option} -o device.o main.o"));
            let code = main_kernel(&sandbox, "device.o");
            assert_eq!(code, main_kernel(&sandbox, "dlink.o"), "CUDA {cuda} {option}");
            code
        };
        sandbox.nvcc(
            "main",
            source,
            &format!("{PTX_AND_IR} -maxrregcount=32 -fmad=false -Xptxas -O1"),
        );
        for option in ["", "-dlto"] {
            assert!(compare(option).contains("REG:32 "));
        }
        sandbox.nvcc("main", source, "-arch=compute_80");
        assert!(compare("-dlto -maxrregcount=40 -Xptxas -O2").contains("REG:40 "));
        sandbox.nvcc("main", source, "-gencode arch=compute_80,code=compute_80 -G");
        compare("");

        sandbox.nvcc("empty", "", "-arch=compute_80");
        for inputs in ["empty.o main.o", "empty.o"] {
            let link = format!("OFFLINK_CACHE=off offlink device-link -v -o device.o {inputs}");
            assert_eq!(sandbox.run(&link).ok().messages.matches("/ptxas ").count(), 1);
        }
    }
}

#[test]
fn members_that_nothing_names_are_taken_as_by_nvcc() {
    let sandbox = Sandbox::new();
    sandbox.nvcc(
        "first",
        "__global__ void k() {} extern \"C\" int first() { k<<<1, 1>>>(); return 0; }",
        "-arch=sm_80",
    );
    sandbox.nvcc(
        "plugin",
        include_str!("nvcc/plugin.cu"),
        "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90",
    );
    sandbox.nvcc("twice", TWICE, "-arch=sm_80");
    sandbox.nvcc("other", "__global__ void other() {}", "-arch=sm_90");
    sandbox.compile("host.c", "int host(void) { return 5; }", "");
    sandbox.ok("ar rc libplugins.a plugin.o twice.o host.o");
    sandbox.ok("ar rc libothers.a first.o other.o");
    sandbox.ok("offlink shims --linker linker");
    main_calling(&sandbox, &["first"]);
    let runtime = runtime(&sandbox);
    let run = || {
        let mut lines = Vec::from_iter(sandbox.ok("./app").lines().map(String::from));
        lines.sort();
        lines
    };

    nvcc_dlink(&sandbox, "first.o libplugins.a");
    sandbox.ok(&format!("cc main.o first.o dlink.o libplugins.a {runtime} -o app"));
    let expected = run();
    assert!(expected.contains(&"the plugin is here".into()));
    let mut links = Vec::from(
        LINKERS.map(|linker| sandbox.link_line(&format!("-fuse-ld={linker} main.o first.o"))),
    );
    sandbox.ok("offlink device-link -o device.o first.o libplugins.a");
    links.extend(["cc -B linker main.o first.o", "cc main.o first.o device.o"].map(String::from));
    links.push(sandbox.link_line("main.o libothers.a"));
    for link in links {
        sandbox.ok(&format!("{link} libplugins.a {runtime} -o app"));
        assert_eq!(run(), expected, "{link}");
        assert_eq!(targets(&sandbox, "app"), "sm_80");
    }

    // The plugin alone has kernels; and a program without CUDA uses the same archive.
    main_calling(&sandbox, &["host"]);
    sandbox.ok(&format!("cc -B linker main.o libplugins.a {runtime} -o app"));
    assert!(sandbox.ok("./app").contains("kernel plugin_kernel"));
    sandbox.ok("cc -B linker main.o libplugins.a -o app");
    assert_eq!(sandbox.ok("./app"), "5\n");

    launcher(&sandbox, "old.cu", "--offload-arch=sm_75");
    sandbox
        .link(&format!("-shared old.o libplugins.a {runtime}"))
        .fails_with(&["plugin_kernel of libplugins.a(plugin.o)"]);
}

pub fn release_of_image(sandbox: &Sandbox, file: &str) -> String {
    images(sandbox, file)[0].cuda_release().as_ref().map(CudaRelease::to_string).unwrap()
}

#[test]
fn the_toolkit_is_that_of_the_objects_or_of_the_runtime() {
    let bin = |cuda| toolchains::cuda(cuda).join("bin").display().to_string();
    for (own, other, release) in [(12, 13, "12.4"), (13, 12, "13.2")] {
        let sandbox = with_cuda(own);
        let link = |path: String, more: &str| {
            let linked = sandbox
                .run(&format!("PATH={path:?} offlink device-link -o device.o twice.o {more}"))
                .ok();
            (release_of_image(&sandbox, "device.o"), linked.messages)
        };
        let expected = (release.to_owned(), String::new());
        for code in ["compute_80", "sm_80"] {
            sandbox.nvcc("twice", TWICE, &format!("-gencode arch=compute_80,code={code}"));
            assert_eq!(link(format!("{}:{}", bin(other), bin(own)), ""), expected);
        }
        if own < other {
            sandbox.nvcc("ir", "__device__ int one() { return 1; }", ONLY_IR);
            for more in ["", "ir.o"] {
                let messages = link(bin(other), more).1;
                assert_eq!(messages.matches("the objects are from CUDA 12.4").count(), 1);
            }
        }
        sandbox.nvcc("twice", TWICE, ONLY_IR);
        let runtime = format!("-L{:?} -lcudart", toolchains::cuda(own).join("lib64"));
        assert_eq!(link(bin(other), &runtime), expected);
    }
}

/// Compiles `NAME.o` with 40 KB of constants for a kernel that nothing launches. Its name, and the table's,
/// hold names that the host does use.
fn with_spare_kernel(sandbox: &Sandbox, name: &str, value: i32) {
    let source = format!(
        "__device__ int {name}_t; __constant__ float {name}_table[10000];
         extern \"C\" __global__ void {name}_kernel_spare(float *p) {{ *p = {name}_table[(int)*p]; }}
         extern \"C\" __global__ void {name}_kernel(float *p) {{ *p = 1; }}
         extern \"C\" int {name}() {{
           cudaMemcpyToSymbol({name}_t, \"abc\", 4); {name}_kernel<<<1, 1>>>(nullptr); return {value};
         }}"
    );
    sandbox.nvcc(name, &source, "-arch=sm_80");
}

fn kernels(sandbox: &Sandbox, file: &str) -> String {
    let kernels = images(sandbox, file)[0].kernels().unwrap();
    let mut names = Vec::from_iter(kernels.iter().map(|it| String::from_utf8_lossy(it.name)));
    names.sort();
    names.join(" ")
}

#[test]
fn what_no_host_code_can_name_is_dropped() {
    let sandbox = Sandbox::new();
    with_spare_kernel(&sandbox, "a", 0);
    with_spare_kernel(&sandbox, "b", 0);
    main_calling(&sandbox, &["a"]);
    launcher(&sandbox, "clang.cu", "");
    sandbox.compile("user.c", "void a_kernel_spare(); void *kernel = a_kernel_spare;", "");
    sandbox.ok("cc -flto -fPIC -c user.c -o slim.o");
    sandbox.ok("cc -shared user.o -o libuser.so");
    sandbox.ok("cp user.o crtp_test.o");
    sandbox.ok("offlink shims --linker linker");
    let runtime = runtime(&sandbox).replace("-rdynamic", "");
    let link = |inputs: &str| {
        let linked =
            sandbox.run(&format!("OFFLINK_LOG=info cc -B linker {inputs} {runtime} -o app")).ok();
        sandbox.ok("offlink check app");
        (kernels(&sandbox, "app"), linked.messages.matches("cache miss").count())
    };
    assert_eq!(link("main.o a.o b.o"), ("a_kernel b_kernel".into(), 2));
    with_spare_kernel(&sandbox, "a", 77);
    assert_eq!(link("main.o a.o b.o"), ("a_kernel b_kernel".into(), 0));
    for (inputs, expected) in [
        ("main.o a.o b.o clang.o", "a_kernel b_kernel clang_kernel"),
        ("-shared a.o b.o", "a_kernel b_kernel"),
        ("-shared main.o a.o b.o -Wl,--device-linker=--use-host-info", "a_kernel b_kernel"),
        ("main.o a.o b.o user.o", "a_kernel a_kernel_spare b_kernel"),
        ("main.o a.o b.o crtp_test.o", "a_kernel a_kernel_spare b_kernel"),
        ("main.o a.o b.o ./libuser.so", "a_kernel a_kernel_spare b_kernel"),
        // Of these offlink cannot tell, and nvlink does not try.
        ("-flto main.o a.o slim.o", "a_kernel a_kernel_spare"),
        ("-shared main.o a.o", "a_kernel a_kernel_spare"),
        ("-rdynamic main.o a.o", "a_kernel a_kernel_spare"),
    ] {
        assert_eq!(link(inputs).0, expected, "{inputs}");
    }
}

#[test]
fn a_vendor_s_library_adds_no_target_wherever_it_stands() {
    let sandbox = with_cuda(13);
    let source = |name| {
        format!(
            "extern \"C\" __global__ void {name}_kernel() {{}} extern \"C\" int {name}() {{ {name}_kernel<<<1, 1>>>(); return 0; }}"
        )
    };
    sandbox.nvcc("mine", &source("mine"), "-gencode arch=compute_90a,code=sm_90a");
    sandbox.nvcc(
        "vendor",
        &source("vendor"),
        "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90",
    );
    sandbox.ok("ar rc libmine.a mine.o");
    sandbox.ok("ar rc libvendor.a vendor.o");
    main_calling(&sandbox, &["mine", "vendor"]);
    for (inputs, warns) in [
        ("libmine.a libvendor.a", false),
        ("libvendor.a libmine.a", true),
        ("-Wl,--whole-archive libvendor.a -Wl,--no-whole-archive mine.o", false),
    ] {
        let said =
            sandbox.link(&format!("main.o {inputs} {} -o app", runtime(&sandbox))).ok().messages;
        assert_eq!(
            said.contains("libvendor.a has code for sm_80, sm_90, which is left out"),
            warns,
            "{said}"
        );
        assert_eq!(targets(&sandbox, "app"), "sm_90a", "{inputs}");
        assert_eq!(kernels(&sandbox, "app"), "mine_kernel vendor_kernel");
    }
    let both =
        "offlink device-link -o device.o mine.o libvendor.a -arch=compute_80 -code=sm_80,sm_90a";
    assert!(sandbox.run(both).ok().messages.contains("there is no code for sm_80 in mine.o"));
    assert_eq!(targets(&sandbox, "device.o"), "sm_90a sm_80");
    sandbox.run(&format!("{both} -Werror all-warnings")).fails_with(&["no code for sm_80"]);
    let other = sandbox.run("offlink device-link -o device.o mine.o libvendor.a -arch=sm_80");
    other.fails_with(&["mine_kernel of mine.o", "-gencode arch=compute_80,code=sm_80"]);

    // After nvcc's device link, the second library would call the first one's hook, and register nothing.
    sandbox.ok("offlink device-link -o device.o libvendor.a");
    for name in ["one", "two"] {
        sandbox.ok(&format!("cc -shared device.o libvendor.a -o lib{name}.so"));
    }
    main_calling(&sandbox, &[]);
    sandbox.ok(&format!(
        "cc main.o -Wl,--no-as-needed ./libone.so ./libtwo.so {} -o app",
        runtime(&sandbox)
    ));
    assert_eq!(sandbox.ok("./app").matches("cuda kernel vendor_kernel").count(), 2);
}

#[test]
fn a_debug_image_is_marked_as_by_fatbinary() {
    let sandbox = Sandbox::new();
    sandbox.nvcc("twice", TWICE, "-arch=sm_80 -G");
    sandbox.ok("offlink device-link --emit-fatbin-only twice.o -o own.fatbin");
    sandbox.ok("offlink device-link twice.o -o device.o");
    extract_image(&sandbox, "device.o");
    sandbox.ok("fatbinary -64 -g --compress=false --create theirs.fatbin --image3=kind=elf,sm=80,file=image");
    assert!(sandbox.read("own.fatbin") == sandbox.read("theirs.fatbin"));
}

#[test]
fn errors_name_the_true_cause() {
    let sandbox = Sandbox::new();
    sandbox.nvcc("main", LTO_MAIN, "-arch=sm_80");
    sandbox.nvcc("twice", &format!("__host__ {TWICE}"), "-arch=sm_80");
    sandbox.ok("nvcc -arch=sm_80 -c twice.cu -o whole.o");
    nvcc_dlink(&sandbox, "twice.o");
    sandbox.ok("ar rc libtwice.a twice.o dlink.o");
    for (arguments, parts) in [
        (
            "libtwice.a",
            &[
                "libtwice.a(twice.o) defines it, but libtwice.a(dlink.o) has linked that code already",
            ][..],
        ),
        (
            "whole.o",
            &["whole.o defines it, but only for the host: it was compiled without -rdc=true"],
        ),
        ("twice.o lost.o", &["cannot read lost.o"]),
        ("twice.cu", &["twice.cu: device-link compiles nothing"]),
        ("twice.o --dlink-opt", &["no option --dlink-opt"]),
        ("twice.o -arch sm80", &["-arch sm80: expected an architecture"]),
        ("twice.o -arch sm_99", &["sm_99"]),
        ("twice.o -optf lost.txt", &["lost.txt"]),
    ] {
        sandbox
            .run(&format!("offlink device-link -o device.o main.o {arguments}"))
            .fails_with(parts);
        assert!(!sandbox.path("device.o").exists());
    }
}

#[test]
fn cmake_passes_on_its_toolkit_and_each_target_s_lto() {
    let sandbox = with_cuda(13);
    sandbox.write("CMakeLists.txt", include_str!("nvcc/CMakeLists.txt"));
    sandbox.write("lto_main.cu", LTO_MAIN);
    sandbox.write("twice.cu", TWICE);
    sandbox.write("host_only.cpp", "int main() {}");
    sandbox.ok("offlink shims --linker linker");
    let nvcc = toolchains::cuda(12).join("bin/nvcc").canonicalize().unwrap();
    sandbox.ok(&format!(
        "cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_COMPILER={nvcc:?} -DCMAKE_PROJECT_INCLUDE={:?}",
        sandbox.path("linker/offlink.cmake")
    ));
    sandbox.ok("ninja -C build");
    for name in ["ipo", "ipo_in_release", "by_library", "plain", "ipo_but_in_release", "for_debug"]
    {
        let file = format!("build/{name}");
        let has_lto = ["ipo", "ipo_in_release", "by_library"].contains(&name);
        assert_eq!(calls_twice(&sandbox, &file), !has_lto, "{name}");
        assert_eq!(release_of_image(&sandbox, &file), "12.4");
    }
    sandbox.ok("./build/host_only");
}
