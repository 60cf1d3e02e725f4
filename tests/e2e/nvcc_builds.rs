//! Builds in which nvcc still drives, and offlink does the device link.

use offlink_tests::{Sandbox, toolchains};

use crate::nvcc::{LTO_MAIN, TWICE, calls_twice, release_of_image, runtime, with_cuda};
use crate::support::targets;

/// A folder that nvcc's splitting at commas, or its shell, would break.
const SHIMS: &str = "off link,(1)";

fn with_sources(cuda: u32) -> Sandbox {
    let sandbox = with_cuda(cuda);
    sandbox.write("lto_main.cu", LTO_MAIN);
    sandbox.write("twice.cu", TWICE);
    sandbox.ok("offlink shims --linker linker");
    sandbox
}

#[test]
fn a_makefile_adopts_offlink_by_a_variable_or_by_the_shim() {
    let sandbox = with_sources(13);
    sandbox.write("Makefile", include_str!("nvcc/Makefile"));
    sandbox.ok(&format!("offlink shims --linker '{SHIMS}'"));
    let variable =
        format!("NVCC_APPEND_FLAGS='-nodlink -Xcompiler -B{}'", sandbox.path("linker").display());
    let shim = format!("NVCC=\"'./{SHIMS}/nvcc'\"");
    for (make, programs) in [
        (format!("{variable} make"), &["whole", "at_once"][..]),
        (format!("make {shim}"), &["whole", "in_steps"]),
    ] {
        for &program in programs {
            sandbox.ok(&format!("rm -f {program}"));
            assert_eq!(sandbox.run(&format!("{make} -s {program}")).ok().messages, "");
            sandbox.ok(&format!("offlink check --require-offlink {program}"));
            assert_eq!(calls_twice(&sandbox, program), program != "whole", "{make} {program}");
            assert_eq!(
                targets(&sandbox, program),
                if program == "at_once" { "sm_90" } else { "sm_80" }
            );
        }
    }
    // As ccache does, this runs the first other nvcc on PATH, which is the shim again.
    sandbox.script("script/nvcc", "exec linker/nvcc \"$@\"");
    let path = format!("PATH=linker:script:{}", toolchains::cuda(13).join("bin").display());
    assert_eq!(
        sandbox.ok(&format!("{path} ./linker/nvcc --version")),
        sandbox.ok("nvcc --version")
    );
    let refused = sandbox.run("./linker/nvcc -arch=sm_80 -Xnvlink -r lto_main.o twice.o");
    refused.fails_with(&["-Xnvlink -r"]);

    // Unchanged, nvcc links what offlink has linked, and links none of it again.
    sandbox.ok("offlink device-link -arch=sm_80 -r lto_main.o twice.o -o libclosed.a");
    for inputs in ["lto_main.o twice.o dlink.o", "libclosed.a"] {
        sandbox.ok(&format!("nvcc -arch=sm_80 {inputs} -o app"));
        assert_eq!(sandbox.ok("cuobjdump -sass app").matches("Function : main_kernel").count(), 1);
        sandbox.ok("offlink check --require-offlink app");
    }
}

#[test]
fn a_pytorch_extension_links_with_the_shim() {
    // PyTorch's toolkit is that of CUDA_HOME, whichever is on PATH.
    let mut sandbox = with_sources(12);
    sandbox.nvcc("twice", TWICE, "-gencode arch=compute_80,code=[sm_80,lto_80]");
    sandbox.ok("ar rc libtwice.a twice.o");
    sandbox.compile("bindings.cpp", "int bindings;", "");
    let shim = sandbox.path("linker/nvcc");
    sandbox.write(
        "build.ninja",
        format!("nvcc = {}\n{}", shim.display(), include_str!("nvcc/torch.ninja")),
    );
    sandbox.cuda = 13;
    sandbox.ok(&format!("PYTORCH_NVCC={shim:?} CUDA_HOME={:?} ninja", toolchains::cuda(12)));
    sandbox.ok("offlink check --require-offlink extension.so");
    assert_eq!(release_of_image(&sandbox, "extension.so"), "12.4");
    assert!(!calls_twice(&sandbox, "extension.so"));
}

#[test]
fn cmake_keeps_resolved_libraries_architectures_and_device_link_options() {
    let sandbox = with_sources(12);
    sandbox.write("CMakeLists.txt", include_str!("nvcc/resolved.cmake"));
    sandbox.ok(&format!("offlink shims --linker '{SHIMS}'"));
    let nvcc = toolchains::cuda(12).join("bin/nvcc").canonicalize().unwrap();
    let module = sandbox.path(SHIMS).join("offlink.cmake");
    sandbox.ok(&format!(
        "cmake -S . -B build -DCMAKE_CUDA_COMPILER={nvcc:?} -DCMAKE_PROJECT_INCLUDE={module:?}"
    ));
    let said = sandbox.run("make -C build").ok().messages;
    assert!(said.contains("Function properties for 'main_kernel'"), "{said}");
    assert_eq!(targets(&sandbox, "build/narrow"), "sm_90");
    sandbox.ok(&format!("cc build/libclosed.a {} -o app", runtime(&sandbox)));
    assert!(sandbox.ok("./app").contains("cuda kernel main_kernel"));
    for program in ["app", "build/narrow"] {
        sandbox.ok(&format!("offlink check --require-offlink {program}"));
    }
}
