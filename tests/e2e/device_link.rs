//! The device links: their results beside upstream's, and the options that steer them.

use bstr::ByteSlice;
use offlink_tests::{Sandbox, toolchains};

use crate::support::*;

const CALLER: &str = "__device__ int helper(int); __global__ void k(int *p) { *p = helper(*p); }";
const HELPER: &str = "__device__ int helper(int x) { return x * x; }";

fn caller_and_helper(sandbox: &Sandbox, extension: &str, flags: &str) {
    sandbox.compile(&format!("caller.{extension}"), CALLER, flags);
    sandbox.compile(&format!("helper.{extension}"), HELPER, flags);
}

#[test]
fn amdgpu_images_equal_upstream_s_directly_and_through_clang() {
    let sandbox = Sandbox::new();
    caller_and_helper(&sandbox, "hip", "--offload-arch=gfx90a:sramecc-:xnack+");
    for options in [
        "-O0",
        "-O3",
        "-Os --device-compiler=-flto-partitions=2",
        "-O2 --device-compiler=-fno-slp-vectorize",
    ] {
        let line = format!(
            "--linker-path=none --emit-fatbin-only caller.o helper.o --device-compiler={options}"
        );
        sandbox.ok(&format!("clang-linker-wrapper {line} -o theirs"));
        let commands =
            sandbox.run(&format!("offlink {line} --wrapper-verbose -o ours")).ok().messages;
        assert!(sandbox.read("ours") == sandbox.read("theirs"), "{options}");
        assert_eq!(commands.contains("--target=amdgcn"), options.contains("slp"), "{commands}");
    }
}

#[test]
fn an_unknown_compiler_option_sends_any_target_through_clang() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.cu", "-foffload-lto");
    region(&sandbox, "two", 2, "-foffload-lto");
    main_calling(&sandbox, &["one", "two"]);
    let runtimes = format!("{} {}", sandbox.openmp_runtime(), sandbox.recorder());
    sandbox
        .link(&format!(
            "main.o one.o two.o {runtimes} -Wl,--device-compiler=-fno-slp-vectorize -o app"
        ))
        .ok();
    assert!(sandbox.ok("./app").contains("one_kernel\n0\n2\n"));
}

#[test]
fn thrust_keeps_every_kernel_on_every_path() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "sort.cu",
        "#include <thrust/device_vector.h>\n#include <thrust/reduce.h>\n#include <thrust/sort.h>
         int main() { thrust::device_vector<int> v(99); thrust::sort(v.begin(), v.end()); return thrust::reduce(v.begin(), v.end()); }",
    );
    let cuda = toolchains::cuda(12);
    for lto in ["", "-foffload-lto"] {
        let flags = format!("-O2 -w --cuda-path={cuda:?} {lto}");
        sandbox.ok(&format!("clang++ {flags} --offload-arch=sm_80,sm_90 -fgpu-rdc -c sort.cu"));
        sandbox
            .link(&format!("{flags} sort.o -L{:?} -lcudart -lstdc++ -o app", cuda.join("lib64")))
            .ok();
        // Counted by other tools than offlink.
        let registered = sandbox.ok("llvm-nm sort.o").matches(".offloading.entry._Z").count();
        assert!(registered > 10);
        for arch in ["sm_80", "sm_90"] {
            let symbols = sandbox.ok(&format!("cuobjdump -arch {arch} -symbols app"));
            assert_eq!(symbols.matches("STO_ENTRY").count(), registered, "{arch} {lto}");
        }
    }
}

#[test]
fn nvptx_lto_loses_nothing() {
    const HIDDEN: &str = "template <class T> __attribute__((visibility(\"hidden\"))) __global__ void fill(T *p) { *p = 1; }
        __attribute__((visibility(\"hidden\"))) __device__ int helper(int x) { return x; }
        void launch() { fill<<<1, 1>>>((int *)0); }";
    for (compiler, linker, flags) in
        [(19, 19, ""), (19, 22, ""), (20, 20, ""), (21, 21, ""), (22, 22, "=thin")]
    {
        let mut sandbox = Sandbox::with_llvm(compiler);
        sandbox.compile("hidden.cu", HIDDEN, &format!("-foffload-lto{flags}"));
        launcher(&sandbox, "one.cu", &format!("-foffload-lto{flags}"));
        sandbox.compile("cubin.cu", CALLER, "");
        sandbox.llvm = linker;
        sandbox.link("-shared hidden.o one.o cubin.o -o lib.so -Wl,--save-temps").ok();
        assert_eq!(
            sandbox.ok("cuobjdump -symbols lib.so").matches("STO_ENTRY").count(),
            3,
            "{compiler} {linker}"
        );
        assert!(
            sandbox.read("lib.so.offlink/sm_80.lto.ptx").contains_str(".version 8."),
            "{linker}"
        );
    }
}

#[test]
fn the_ptx_version_comes_from_the_bitcode_when_its_package_has_none() {
    let sandbox = Sandbox::new();
    let source = "__global__ void k(int *p) { *p = __nvvm_redux_sync_add(*p, -1) + __nvvm_read_ptx_sreg_clusterid_x(); }";
    sandbox.compile("k.cu", source, "--offload-arch=sm_90 --offload-device-only -emit-llvm");
    package(&sandbox, "packaged.o", "k.o", "triple=nvptx64-nvidia-cuda,arch=sm_90,kind=cuda");
    sandbox.link("-shared packaged.o -o lib.so -Wl,--save-temps").ok();
    assert!(sandbox.read("lib.so.offlink/sm_90.lto.ptx").contains_str(".version 8."));
}

#[test]
fn a_job_of_empty_images_still_gives_an_image() {
    for cuda in [12, 13] {
        let mut sandbox = Sandbox::new();
        sandbox.cuda = cuda;
        sandbox.write("empty.cubin", "");
        package(
            &sandbox,
            "empty.o",
            "empty.cubin",
            "triple=nvptx64-nvidia-cuda,arch=sm_90,kind=cuda",
        );
        sandbox.link("-shared empty.o -o lib.so").ok();
        assert_eq!(targets(&sandbox, "lib.so"), "sm_90");
    }
}

#[test]
fn embedded_bitcode_keeps_the_processor_and_features() {
    for (extension, arch, attribute) in
        [("hip", "gfx90a:xnack+", "+xnack"), ("cu", "sm_90", "+ptx8")]
    {
        let sandbox = Sandbox::new();
        caller_and_helper(
            &sandbox,
            extension,
            &format!(
                "--offload-arch={arch} --offload-device-only -emit-llvm --no-gpu-bundle-output"
            ),
        );
        let triple = if extension == "hip" { "amdgcn-amd-amdhsa" } else { "nvptx64-nvidia-cuda" };
        for name in ["caller", "helper"] {
            package(
                &sandbox,
                &format!("{name}.host.o"),
                &format!("{name}.o"),
                &format!("triple={triple},arch={arch},kind=openmp"),
            );
        }
        sandbox.link("-shared caller.host.o helper.host.o -Wl,--embed-bitcode -o lib.so").ok();
        extract_image(&sandbox, "lib.so");
        let module = sandbox.ok("llvm-dis image -o -");
        let processor = format!("\"target-cpu\"=\"{}\"", arch.split(':').next().unwrap());
        assert!(
            module.contains(&processor) && module.contains(attribute) && module.contains("@_Z1kPi"),
            "{module}"
        );
        assert!(!module.lines().any(|line| line.starts_with("declare") && line.contains("helper")));
    }
}

#[test]
fn device_libraries_give_the_members_that_are_needed() {
    for (extension, form) in
        [("hip", "-emit-llvm --no-gpu-bundle-output"), ("cu", "-emit-llvm"), ("cu", "")]
    {
        let sandbox = Sandbox::new();
        sandbox.compile(&format!("caller.{extension}"), CALLER, "");
        sandbox.compile(
            &format!("helper.{extension}"),
            HELPER,
            &format!("--offload-device-only {form}"),
        );
        let broken = "__device__ int nowhere(); __global__ void unused(int *p) { *p = nowhere(); }";
        sandbox.compile(
            &format!("unused.{extension}"),
            broken,
            &format!("--offload-device-only {form}"),
        );
        sandbox.ok("llvm-ar rc libdevice-only.a unused.o helper.o");
        sandbox
            .link("-shared caller.o -Xoffload-linker -ldevice-only -o lib.so")
            .fails_with(&["cannot find -ldevice-only"]);
        sandbox
            .link("-shared caller.o -Xoffload-linker -L. -Xoffload-linker -ldevice-only -o lib.so")
            .ok();
        sandbox.link("-shared caller.o -Xoffload-linker helper.o -o lib.so").ok();
    }
}

#[test]
fn openmp_19_for_gpus_exports_what_upstream_s_images_export() {
    let lib = toolchains::llvm(19).join("lib");
    exports_what_upstream_does(&Sandbox::with_llvm(19), &lib, "");
}

#[test]
fn openmp_22_for_gpus_exports_what_upstream_s_images_export() {
    let (sandbox, runtime) = (Sandbox::new(), toolchains::openmp_device_runtime_22());
    sandbox.ok(&format!("llvm-ar x {runtime:?}/nvptx64-nvidia-cuda/libompdevice.a"));
    let directories = ["amdgcn-amd-amdhsa", "nvptx64-nvidia-cuda"]
        .map(|triple| format!("-Xoffload-linker-{triple} -L{runtime:?}/{triple}"));
    exports_what_upstream_does(&sandbox, &sandbox.path(""), &directories.join(" "));
}

/// `bitcode` is the directory of the runtime that clang compiles into NVPTX code.
fn exports_what_upstream_does(sandbox: &Sandbox, bitcode: &std::path::Path, link_flags: &str) {
    let lib = toolchains::llvm(sandbox.llvm).join("lib");
    let flags = format!(
        "-O2 --offload-arch=gfx90a,sm_80 -nogpuinc -w --cuda-path={:?} {}",
        toolchains::cuda(12),
        toolchains::rocm_flags()
    );
    let source = "int main() { int s = 0;\n#pragma omp target teams distribute parallel for reduction(+ : s)\nfor (int i = 0; i < 9; i++) s += i;\nreturn s; }";
    sandbox.compile(
        "main.omp",
        source,
        &format!("{flags} --libomptarget-nvptx-bc-path={bitcode:?}"),
    );
    let line = format!("-fopenmp {flags} main.o -L{lib:?} {link_flags}");
    sandbox.ok(&sandbox.upstream_link_line(&format!("{line} -o theirs")));
    sandbox.link(&format!("{line} -o ours")).ok();
    let exports = |file| -> Vec<Vec<_>> {
        let names = |image: &offlink_formats::Image<'static>| {
            let symbols = image
                .symbols()
                .unwrap()
                .iter()
                .filter(|symbol| symbol.provides() && !symbol.function);
            let mut names: Vec<_> =
                symbols.map(|symbol| symbol.name.to_str_lossy().into_owned()).collect();
            names.sort();
            names
        };
        images(sandbox, file).iter().map(names).collect()
    };
    assert_eq!(exports("ours"), exports("theirs"));
    assert_eq!(targets(sandbox, "ours"), "sm_80 gfx90a");
}

#[test]
fn debug_information_survives() {
    let sandbox = Sandbox::new();
    for (extension, flags, section) in [
        ("hip", "-O1 -g", ".debug_info"),
        ("cu", "-O0 -g -foffload-lto", ".debug_info"),
        ("cu", "-O2 -g -foffload-lto", ".debug_line"),
        ("cu", "-O0 -g", ".debug_info"),
    ] {
        caller_and_helper(&sandbox, extension, flags);
        for link_flags in [flags, ""] {
            sandbox.link(&format!("{link_flags} -shared caller.o helper.o -o lib.so")).ok();
            extract_image(&sandbox, "lib.so");
            assert!(sandbox.ok("llvm-readelf -S image").contains(section), "{extension} {flags}");
        }
    }
}

#[test]
fn remarks_records_and_ptxas_options_arrive() {
    for (llvm, extension, report) in
        [(22, "hip", "amdgcn.gfx90a"), (22, "cu", "nvptx64.sm_80"), (19, "cu", "nvptx64.sm_80")]
    {
        let sandbox = Sandbox::with_llvm(llvm);
        caller_and_helper(&sandbox, extension, "-foffload-lto");
        let options =
            "--pass-remarks=inline,--ptxas-arg=-v,--device-compiler=-fsave-optimization-record";
        let messages = sandbox
            .link(&format!("-shared caller.o helper.o -Wl,{options} -o lib.so"))
            .ok()
            .messages;
        assert!(messages.contains("inlined into"), "{llvm} {extension}: {messages}");
        assert_eq!(messages.contains("registers"), extension == "cu", "{messages}");
        assert!(sandbox.read(format!("lib.so.{report}.img.opt.ld.yaml")).contains_str("Inlined"));
    }
}

#[test]
fn a_mislabelled_image_is_an_error() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "--offload-arch=gfx90a:xnack+");
    for (option, label) in
        [("mcpu=gfx942", "gfx942:xnack+"), ("-mattr=-sramecc", "gfx90a:sramecc-:xnack+")]
    {
        let linked =
            sandbox.link(&format!("-shared one.o -Xoffload-linker -plugin-opt={option} -o lib.so"));
        linked.fails_with(&["gfx90a:xnack+ is wrong", label, "one.o"]);
    }
}

#[test]
fn every_processor_that_clang_knows_passes_the_label_check() {
    let sandbox = Sandbox::new();
    let listing =
        sandbox.run("clang --target=amdgcn-amd-amdhsa -nogpulib -mcpu=help").ok().messages;
    let processors: Vec<_> =
        listing.split_whitespace().filter(|word| word.starts_with("gfx")).collect();
    assert!(processors.len() > 40);
    sandbox.write("empty.ll", "target triple = \"amdgcn-amd-amdhsa\"");
    sandbox.ok("clang --target=amdgcn-amd-amdhsa -nogpulib -w -c -emit-llvm empty.ll");
    let images: String = processors
        .iter()
        .map(|arch| format!(" --image=file=empty.bc,triple=amdgcn-amd-amdhsa,arch={arch},kind=hip"))
        .collect();
    sandbox.ok(&format!("llvm-offload-binary -o all.bin {images}"));
    sandbox.ok("offlink --emit-fatbin-only all.bin -o all.hipfb");
    assert_eq!(
        sandbox.ok("clang-offload-bundler --type=o --list --input=all.hipfb").lines().count(),
        processors.len() + 1
    );
}

#[test]
fn output_depends_on_no_folder_and_no_job_count() {
    for (llvm, cuda, flags) in [(22, 13, "-foffload-lto -O0 -g"), (19, 12, "-foffload-lto=thin -g")]
    {
        let mut sandbox = Sandbox::with_llvm(llvm);
        sandbox.cuda = cuda;
        launcher(&sandbox, "one.cu", &format!("--offload-arch=sm_80,sm_90 {flags}"));
        launcher(&sandbox, "two.hip", &format!("--offload-arch=gfx90a,gfx1100 {flags}"));
        region(&sandbox, "three", 3, flags);
        sandbox.ok("mkdir -p other/tmp");
        sandbox.ok("cp one.o two.o three.o other");
        let line = |folder: &str| {
            sandbox.link_line(&format!(
                "{flags} -shared {folder}/one.o {folder}/two.o {folder}/three.o -o {folder}/lib.so"
            ))
        };
        sandbox.ok(&format!("OFFLINK_CACHE=off OFFLINK_JOBS=1 {}", line(".")));
        sandbox.ok(&format!("OFFLINK_CACHE=off OFFLINK_JOBS=5 TMPDIR=other/tmp {}", line("other")));
        assert!(sandbox.read("lib.so") == sandbox.read("other/lib.so"), "{llvm}");
    }
}

#[test]
fn jobs_run_at_once_within_the_limit_and_longest_first() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "--offload-arch=gfx1100,gfx908,gfx90a");
    launcher(&sandbox, "two.hip", "--offload-arch=gfx90a");
    let log = r#"for word; do case $word in *mcpu=*) echo "${word##*=}" >> log;; esac; done; sleep 0.5; echo end >> log; exec $REAL "$@""#;
    let clang = toolchain_with(&sandbox, "ld.lld", log);
    let starts = |jobs: usize| {
        sandbox.write("log", "");
        sandbox.ok(&format!(
            "{clang} OFFLINK_CACHE=off OFFLINK_JOBS={jobs} {}",
            sandbox.link_line("-shared one.o two.o -o lib.so")
        ));
        String::from_utf8(sandbox.read("log")).unwrap()
    };
    assert!(starts(1).starts_with("gfx90a\nend\n"));
    assert_eq!(starts(2).lines().position(|line| line == "end"), Some(2));
}
