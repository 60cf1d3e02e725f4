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
