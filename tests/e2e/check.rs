//! `offlink check`, on programs from offlink and from others.

use offlink_tests::{Sandbox, toolchains};

use crate::support::*;

#[test]
fn files_built_for_some_gpus_only_are_shown_and_pass() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "--offload-arch=gfx90a,gfx942");
    launcher(&sandbox, "two.hip", "--offload-arch=gfx942");
    for line in [
        sandbox.link_line("--offload-compress -Wl,--compress"),
        sandbox.upstream_link_line("-s -Wl,--compress"),
    ] {
        sandbox.ok(&format!("{line} -shared one.o two.o -o lib.so"));
        let expected = "lib.so: ok: 2 of 2 kernels and variables found\n  \
            HIP gfx942: 2 of 2\n  HIP gfx90a: 1 of 2\n    missing: kernel two_kernel\n";
        assert_eq!(sandbox.ok("offlink check lib.so"), expected);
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
