//! Errors that say what to do.

use offlink_tests::Sandbox;

use crate::support::*;

const USER: &str =
    "__device__ float reduce(float *, int); __global__ void cg(float *p) { *p = reduce(p, 4); }";

#[test]
fn an_undefined_symbol_names_its_user_and_the_near_miss() {
    let definition = "float reduce(float *p, int n) { return p[n]; }";
    for (extension, other_arch, lto) in
        [("hip", "gfx942", ""), ("cu", "sm_90", ""), ("cu", "sm_90", "-foffload-lto")]
    {
        let sandbox = Sandbox::new();
        sandbox.compile(&format!("cg.{extension}"), USER, lto);
        let only_for = format!("libblas.a(sum.o) defines it, but only for {other_arch}");
        for (qualifier, flags, explanation) in [
            ("__device__", format!("--offload-arch={other_arch}"), only_for.as_str()),
            (
                "",
                String::new(),
                "libblas.a(sum.o) defines it, but only for the host: is it missing `__device__`?",
            ),
            (
                "extern \"C\" __device__",
                String::new(),
                "libblas.a(sum.o) defines reduce: do the declarations agree",
            ),
            (
                "__global__ void k() {} __device__",
                "-fno-gpu-rdc --no-offload-new-driver".into(),
                "compiled without -fgpu-rdc",
            ),
        ] {
            sandbox.compile(
                &format!("sum.{extension}"),
                &format!("{qualifier} {definition}"),
                &flags,
            );
            sandbox.ok("ar rc libblas.a sum.o");
            let failure = sandbox.link("-shared cg.o libblas.a -o lib.so");
            let failure = failure.fails_with(&[
                "device link failed for",
                "exited with status",
                "reduce(float*, int) is needed by cg.o",
                explanation,
            ]);
            assert!(!failure.messages.contains("offlink-"), "{}", failure.messages);
        }
    }
}

#[test]
fn a_host_only_function_in_a_target_region_suggests_declare_target() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "user.omp",
        "int twice(int); void f(int x) {\n#pragma omp target\ntwice(x); }",
        "",
    );
    sandbox.compile("twice.omp", "int twice(int x) { return 2 * x; }", "");
    sandbox.link("-shared user.o twice.o").fails_with(&[
        "twice(int) is needed by user.o",
        "twice.o defines it, but only for the host: is it missing `declare target`?",
    ]);
}

#[test]
fn a_duplicate_names_both_files() {
    for (extension, flags) in [("hip", ""), ("cu", ""), ("cu", "-foffload-lto")] {
        let sandbox = Sandbox::new();
        for name in ["left", "right"] {
            sandbox.compile(
                &format!("{name}.{extension}"),
                "__device__ int clash(int x) { return x; }",
                flags,
            );
        }
        sandbox
            .link("-shared left.o right.o")
            .fails_with(&["clash(int) is defined in left.o and in right.o"]);
    }
}

#[test]
fn bitcode_that_disagrees_names_its_compilers() {
    let mut sandbox = Sandbox::with_llvm(19);
    launcher(&sandbox, "old.hip", "");
    sandbox.llvm = 22;
    launcher(&sandbox, "young.hip", "");
    sandbox
        .link("-shared old.o young.o")
        .fails_with(&["old.o is from LLVM 19, young.o is from LLVM 22", "-mcode-object-version"]);
}

#[test]
fn a_kernel_in_no_image_fails_the_link() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    let fails = |arguments: &str, parts: &[&str]| {
        sandbox.link(&format!("-shared one.o {arguments} -o lib.so")).fails_with(parts);
        assert!(!sandbox.path("lib.so").exists());
    };
    launcher(&sandbox, "two.hip", "--offload-arch=gfx942");
    sandbox.ok("ar rc libk.a two.o");
    fails(
        "-u two libk.a",
        &[
            "kernel two_kernel of libk.a(two.o) is in no device image",
            "only for gfx942",
            "--offload-arch=gfx90a",
        ],
    );
    launcher(&sandbox, "two.hip", "--offload-host-only");
    fails("two.o", &["kernel two_kernel of two.o", "compiled for the host only"]);
    sandbox.compile("two.hip", "#ifndef __HIP_DEVICE_COMPILE__\n__device__ int count;\n#endif", "");
    fails("two.o", &["variable count of two.o", "__HIP_DEVICE_COMPILE__"]);
    sandbox.write("hide", "{ local: *; };");
    fails(
        "-Xoffload-linker --version-script=hide",
        &["kernel one_kernel of one.o was lost in the device link for gfx90a"],
    );
    sandbox.ok("llvm-objcopy --wildcard --localize-symbol=.offloading.entry.* one.o");
    fails(
        "-fuse-ld=lld -Wl,--gc-sections",
        &["dropped the registration of kernel one_kernel of one.o"],
    );
}

#[test]
fn a_missing_runtime_is_named() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    main_calling(&sandbox, &[]);
    let failure = sandbox
        .link("main.o one.o")
        .fails_with(&["host link failed (ld exited with status 1)", "-lamdhip64"]);
    assert!(!failure.messages.contains("/tmp/offlink-"));
}
