//! `offlink check`, on programs from offlink and from others.

use offlink_formats::{OffloadKind, mark};
use offlink_tests::{Sandbox, toolchains};

use crate::support::*;

#[test]
fn files_built_for_some_gpus_only_are_shown_and_pass() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "--offload-arch=gfx90a,gfx942");
    launcher(&sandbox, "two.hip", "--offload-arch=gfx942");
    for (line, linker) in [
        (sandbox.link_line("--offload-compress -Wl,--compress"), "offlink"),
        (sandbox.upstream_link_line("-s -Wl,--compress"), "another tool"),
    ] {
        sandbox.ok(&format!("{line} -shared one.o two.o -o lib.so"));
        let expected = "lib.so: ok: 2 of 2 kernels and variables found\n  \
            HIP gfx942: 2 of 2\n  HIP gfx90a: 1 of 2\n    missing: kernel two_kernel\n";
        assert_eq!(
            sandbox.ok("offlink check lib.so"),
            format!("{expected}  device link: by {linker}\n")
        );
    }
}

#[test]
fn upstream_s_silent_losses_are_found() {
    for llvm in [19, 20, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        launcher(&sandbox, "one.cu", "");
        region(&sandbox, "two", 2, "");
        sandbox.ok("ar rc libk.a one.o two.o");
        sandbox.ok(&sandbox.upstream_link_line("-shared -u one -u two libk.a -o lib.so"));
        let verdict = sandbox.run("offlink check --json lib.so").fails_with(&[]);
        let verdict: serde_json::Value = serde_json::from_str(&verdict.output).unwrap();
        let lost = verdict[0]["in_no_image"].to_string();
        assert!(
            verdict[0]["ok"] == false
                && lost.contains("one_kernel")
                && lost.contains("target region in two"),
            "{verdict}"
        );
    }
}

#[test]
fn compressed_fat_binaries_of_both_toolkits_are_read() {
    for cuda in [12, 13] {
        let mut sandbox = Sandbox::new();
        sandbox.cuda = cuda;
        launcher(&sandbox, "one.cu", "");
        let real = toolchains::cuda(cuda).join("bin");
        sandbox.script(
            "cuda/bin/fatbinary",
            &format!("exec {:?} --compress-all \"$@\"", real.join("fatbinary")),
        );
        sandbox.ok(&format!("ln -s {:?} cuda/bin", real.join("nvlink")));
        sandbox.link("-shared one.o -Wl,--cuda-path=cuda -o packed.so").ok();
        sandbox.link("-shared one.o -o plain.so").ok();
        assert!(sandbox.ok("cuobjdump -elf packed.so").contains("compressed"));
        assert!(sandbox.ok("offlink check packed.so").contains("CUDA sm_80: 1 of 1"));
    }
}

#[test]
fn other_files_get_a_clear_answer() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    assert_eq!(
        sandbox.ok("offlink check /usr/bin/env"),
        "/usr/bin/env: ok: it has no device code\n"
    );
    sandbox
        .run("offlink check one.o")
        .fails_with(&["'one.o': it is an object whose device code has not been linked"]);
    sandbox.run("offlink check gpu.h").fails_with(&["'gpu.h': it is not an ELF"]);
    sandbox.link("-shared one.o -o lib.so").ok();
    sandbox.ok("llvm-strip --strip-sections lib.so");
    for command in ["check", "inspect"] {
        sandbox
            .run(&format!("offlink {command} lib.so"))
            .fails_with(&["'lib.so': it has no section headers"]);
    }
    sandbox.run("offlink check none").fails_with(&["'none': No such file"]);
}

/// Two kernels and a variable, and a third kernel that only the host's compilation sees if `LOST` is defined.
const SELF_REGISTERING: &str = "__device__ int count;
    template <class T> __global__ void fill(T *p) { *p = count++; }
    static __global__ void local() {}
    void launch() { fill<<<1, 1>>>((float *)0); local<<<1, 1>>>(); }
    #if defined(LOST) && !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
    __global__ void lost() {}
    #endif";

#[test]
fn the_calls_of_clang_s_code_are_read() {
    let sandbox = Sandbox::new();
    for (file, flags) in [
        ("k.hip", "-O0"),
        ("k.hip", "-O2 -fno-plt"),
        ("k.hip", "-O2 -mcmodel=large"),
        ("k.hip", "-O0 --target=aarch64-linux-gnu"),
        ("k.hip", "-O2 --target=aarch64-linux-gnu"),
        ("k.cu", "-Os"),
    ] {
        let flags = format!("{flags} --no-offload-new-driver -fno-gpu-rdc -DLOST");
        sandbox.compile(file, SELF_REGISTERING, &flags);
        sandbox.ok("ld.lld -shared -s k.o -o lib.so");
        let report = sandbox.run("offlink check lib.so").fails_with(&[]).output;
        for part in ["BROKEN: 1 of 4", "in no image: kernel lost()", "device link: none"] {
            assert!(report.contains(part), "{file} {flags}\n{report}");
        }
    }
}

#[test]
fn kernels_are_counted_in_the_images_where_the_calls_cannot_be_read() {
    let sandbox = Sandbox::new();
    let flags = "--no-offload-new-driver -fno-gpu-rdc --target=powerpc64le-linux-gnu";
    sandbox.compile("k.hip", SELF_REGISTERING, flags);
    sandbox.ok("ld.lld -shared k.o -o lib.so");
    let report = sandbox.ok("offlink check lib.so");
    assert!(report.contains("ok: 2 of 2") && report.contains("counted in the images"), "{report}");
}

#[test]
fn the_calls_of_nvcc_s_code_are_read() {
    let sandbox = Sandbox::new();
    let toolkit = toolchains::cuda(12);
    let link = format!(
        "nvcc -arch=sm_80 -L{:?} -shared -Xcompiler -s k.o -o lib.so",
        toolkit.join("lib64")
    );
    sandbox.write(
        "k.cu",
        format!("{SELF_REGISTERING}\n__global__ __launch_bounds__(64) void unused() {{}}"),
    );
    let compile = format!("nvcc -arch=sm_80 -I{:?} -Xcompiler -fPIC k.cu", toolkit.join("include"));
    sandbox.ok(&format!("{compile} -c"));
    sandbox.ok(&link);
    let report = sandbox.ok("offlink check lib.so");
    assert!(report.contains("CUDA sm_80: 4 of 4\n  device link: none"), "{report}");

    sandbox.ok(&format!("{compile} -O2 -dc"));
    sandbox.ok(&link);
    let ran = sandbox.run("offlink check --require-offlink lib.so");
    let report = ran.fails_with(&["offlink did not do the device link of lib.so"]).output;
    let end = "ok: 3 of 3 kernels and variables found\n  CUDA sm_80: 3 of 3\n  \
        not counted, as nvlink drops what is unused: kernel unused()\n  device link: by another tool\n";
    assert!(report.ends_with(end), "{report}");
    sandbox.link("-shared -s k.o -o lib.so").ok();
    let report = sandbox.ok("offlink check --require-offlink lib.so");
    assert!(report.ends_with(&end.replace("another tool", "offlink")), "{report}");
    sandbox.link("-shared -s -Xoffload-linker --kernels-used=unused k.o -o lib.so").ok();
    sandbox.run("offlink check lib.so").fails_with(&[]);
}

#[test]
fn the_mark_outlives_every_linker_and_strip() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    for linker in LINKERS {
        sandbox.link(&format!("-fuse-ld={linker} -Wl,--gc-sections -shared one.o -o lib.so")).ok();
        sandbox.ok("llvm-strip lib.so");
        let report = sandbox.ok("offlink check --require-offlink --json lib.so");
        assert!(report.contains("\"linked_by_offlink\": true"), "{linker}: {report}");
    }
}

#[test]
fn a_device_link_that_passed_offlink_by_is_found_beside_one_that_did_not() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "--no-offload-new-driver");
    region(&sandbox, "two", 2, "");
    sandbox.ok("offlink device-link -o device.o two.o");
    let driver = "clang --hip-link --no-offload-new-driver -fgpu-rdc -no-hip-rt -nogpulib --offload-arch=gfx90a";
    sandbox.ok(&format!("{driver} -shared -s one.o two.o device.o -o lib.so"));
    let report = sandbox.run("offlink check --require-offlink lib.so").fails_with(&[]).output;
    assert!(report.contains("ok: 2 of 2"), "{report}");
    assert!(report.contains("device link: OpenMP by offlink, HIP by another tool"), "{report}");
}

#[test]
fn a_marked_image_keeps_all_that_it_had() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    sandbox.link("-shared one.o -o lib.so").ok();
    extract_image(&sandbox, "lib.so");
    let image = sandbox.read("image");
    sandbox.write("marked", mark::add_to_image(&image, OffloadKind::Hip).unwrap().to_vec());
    let contents = |file: &str| {
        let ran = sandbox.run(&format!("llvm-readelf -l -s -n -r -d -x .text {file}")).ok();
        (ran.output, ran.messages)
    };
    assert_eq!(contents("marked").0.replace(" .offlink ", " "), contents("image").0);
    assert_eq!(contents("marked").1, "");
    assert!(sandbox.ok("llvm-readelf -p .offlink marked").contains("hip"));
}
