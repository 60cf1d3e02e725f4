//! Black-box cases: each script of `acceptance/` builds a program as a user would, and judges it with LLVM's and
//! NVIDIA's tools alone. `acceptance/README.md` says how to write one.

use std::path::Path;

use offlink_tests::{Sandbox, TestFiles, toolchains};

const TIME_LIMIT_SECONDS: u32 = 300;

fn main() {
    let files = TestFiles {
        directory: "tests/acceptance",
        extension: "sh",
        llvm_directive: "#llvm ",
        default_llvm: "19 22",
        run,
    };
    files.main()
}

fn run(sandbox: &Sandbox, script: &Path) {
    // Clang would quietly take LLVM's wrapper instead.
    assert!(sandbox.path(sandbox.shims()).join("clang-linker-wrapper").exists());
    let variables = [
        ("SUPPORT", script.with_file_name("support")),
        ("LLVM_ROOT", toolchains::llvm(sandbox.llvm)),
        ("CUDA_12", toolchains::cuda(12)),
        ("CUDA_13", toolchains::cuda(13)),
        ("ROCM_DEVICE_LIBS", toolchains::rocm_libraries()),
    ];
    let variables = variables.map(|(name, path)| format!("{name}={path:?}")).join(" ");
    // No toolchain is on the path, so that each case says how its tools are found.
    sandbox.ok(&format!(
        "PATH=/usr/bin:/bin LLVM={} {variables} timeout -k 5 {TIME_LIMIT_SECONDS} bash {script:?}",
        sandbox.llvm
    ));
}
