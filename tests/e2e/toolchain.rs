//! Which tools are used.

use offlink_tests::{Sandbox, toolchains};

use crate::support::*;

const PLAN: &str = "--linker-path=/usr/bin/ld --dry-run one.o";

#[test]
fn the_tools_are_the_driver_s_else_the_producer_s() {
    let mut sandbox = Sandbox::with_llvm(19);
    launcher(&sandbox, "one.hip", "");
    assert!(sandbox.ok(&format!("PATH=/usr/bin offlink {PLAN}")).contains("/llvm-19/bin/ld.lld"));
    sandbox.llvm = 21;
    assert!(sandbox.link("-Wl,--dry-run one.o").ok().output.contains("/llvm-21/bin/ld.lld"));
    assert!(
        sandbox
            .link("-Wl,--dry-run,--offlink-clang=clang-22 one.o")
            .ok()
            .output
            .contains("/llvm-22/bin/ld.lld")
    );
}

#[test]
fn bitcode_never_goes_to_an_older_lld() {
    let mut sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    sandbox.llvm = 19;
    assert!(sandbox.link("-Wl,--dry-run one.o").ok().output.contains("/llvm-22/bin/ld.lld"));
    let failure = sandbox.link("-shared -Wl,--offlink-clang=clang-19 one.o");
    failure.fails_with(&[
        "needs ld.lld 22 or later, as one.o is from LLVM 22",
        "ld.lld is from LLVM 19",
        "offlink doctor",
    ]);
}

#[test]
fn the_cuda_path_is_obeyed() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.cu", "");
    let plan = sandbox.ok(&format!("offlink {PLAN} --cuda-path={:?}", toolchains::cuda(13)));
    assert!(plan.contains("cuda-13.2/bin/nvlink") && plan.contains("cuda-13.2/bin/fatbinary"));
    sandbox
        .link("-shared one.o -Wl,--cuda-path=/none")
        .fails_with(&["sm_80 needs nvlink", "/none, which has no bin/nvlink"]);
}

#[test]
fn the_doctor_shows_what_is_there_and_what_is_missing() {
    let sandbox = Sandbox::new();
    let report = sandbox.ok("offlink doctor");
    assert!(
        report.contains("llvm-22/bin/ld.lld")
            && report.contains("12.4")
            && !report.contains("missing"),
        "{report}"
    );
    let report: serde_json::Value =
        serde_json::from_str(&sandbox.ok("offlink doctor --json --cuda-path=/none")).unwrap();
    let nvlink =
        report["tools"].as_array().unwrap().iter().find(|row| row["tool"] == "nvlink").unwrap();
    assert!(nvlink["help"].as_str().unwrap().contains("CUDA toolkit"));
}

#[test]
fn a_gpu_s_libraries_are_found_where_the_driver_has_them() {
    let mut sandbox = Sandbox::new();
    sandbox.cuda = 13;
    let llvm = toolchains::llvm(22);
    sandbox.ok("offlink shims --linker as");
    for (triple, directory, arch) in [
        ("amdgcn-amd-amdhsa", "amdgcn-amd-amdhsa", "gfx90a"),
        ("amdgcn-amd-amdhsa", "amdgpu-amd-amdhsa", "gfx90a"),
        ("nvptx64-nvidia-cuda", "nvptx64-nvidia-cuda", "sm_80"),
    ] {
        let (own, resources) =
            (format!("llvm/lib/{directory}"), format!("llvm/lib/clang/22/lib/{directory}"));
        sandbox.ok("rm -rf llvm");
        sandbox.ok(&format!("mkdir -p llvm/bin {own} {resources}"));
        sandbox.script("llvm/bin/clang", "exit 1");
        sandbox
            .ok(&format!("ln -s {llvm:?}/bin/ld.lld {llvm:?}/bin/clang-nvlink-wrapper llvm/bin"));
        let compile = format!("clang --target={triple} -nogpulib -flto -O1 -c");
        let (mut calls, mut options) = (String::new(), String::new());
        for (place, library) in [
            (&own, "ompdevice"),
            (&own, "c"),
            (&own, "m"),
            (&resources, "clang_rt.builtins"),
            (&resources, "flang_rt.runtime"),
        ] {
            let function = format!("from_{}", library.replace('.', "_"));
            sandbox.write(
                "f.c",
                format!("char {function}(int i) {{ return \"in lib{library}.a\"[i]; }}"),
            );
            sandbox.ok(&format!("{compile} f.c"));
            sandbox.ok(&format!("llvm-ar rc {place}/lib{library}.a f.o"));
            calls += &format!("char {function}(int); *p++ = {function}(i);");
            options += &format!(" --device-linker={directory}=-l{library}");
        }
        let kernel =
            "__attribute__((device_kernel, visibility(\"protected\"))) void k(char *p, int i)";
        sandbox.write("f.c", format!("{kernel} {{ {calls} }}"));
        sandbox.ok(&format!("{compile} f.c"));
        package(&sandbox, "k.o", "f.o", &format!("kind=openmp,triple={directory},arch={arch}"));
        // The driver names the libraries to the wrapper, and nobody names them to the linker.
        for link in [format!("offlink --linker-path=/usr/bin/ld {options}"), "./as/ld".into()] {
            sandbox.ok(&format!("OFFLINK_CLANG=llvm/bin/clang {link} -shared k.o -o lib.so"));
            let image = String::from_utf8_lossy(images(&sandbox, "lib.so")[0].bytes()).into_owned();
            assert!(image.contains("in libc.a") && image.contains("in libflang_rt.runtime.a"));
        }
    }
}
