//! SPIR-V for OpenMP, HIP and SYCL, beside upstream. No runtime here can load any of it.

use offlink_tests::Sandbox;

use crate::support::{images, main_calling};

/// Links with upstream and then with offlink, and returns what `read` makes of each `app`.
fn both<T>(sandbox: &Sandbox, arguments: &str, read: impl Fn() -> T) -> [T; 2] {
    let arguments = format!("{arguments} {} -o app", sandbox.recorder());
    [sandbox.upstream_link_line(&arguments), sandbox.link_line(&arguments)].map(|line| {
        sandbox.ok(&line);
        read()
    })
}

#[test]
fn openmp_for_intel_gets_upstream_s_container() {
    let sandbox = Sandbox::new();
    let source = "int total;\n#pragma omp declare target(total)\nvoid f(void) {\n#pragma omp target\ntotal++; }";
    sandbox.compile("f.c", source, "-fopenmp -fopenmp-targets=spirv64-intel -nogpulib");
    main_calling(&sandbox, &[]);
    // The device runtime for SPIR-V is not packaged.
    let arguments =
        "main.o f.o -Xoffload-linker --allow-partial-linkage -Wl,--unresolved-symbols=ignore-all";
    let [theirs, ours] =
        both(&sandbox, arguments, || (images(&sandbox, "app")[0].bytes(), sandbox.ok("./app")));
    assert!(theirs == ours);
    assert!(sandbox.ok("offlink check app").contains("spirv64-intel: 2 of 2"));
}

#[test]
fn hip_for_spirv_gets_upstream_s_fat_binary() {
    let sandbox = Sandbox::new();
    let flags = "--offload-arch=amdgcnspirv,gfx90a";
    sandbox.compile(
        "a.hip",
        "__device__ int helper(); __device__ int total; __global__ void k() { total = helper(); }",
        flags,
    );
    sandbox.compile("b.hip", "__device__ int helper() { return 1; }", flags);
    let arguments =
        "a.o b.o -Wl,--emit-fatbin-only,--device-compiler=spirv64-amd-amdhsa=-use-spirv-backend";
    let [theirs, ours] = both(&sandbox, arguments, || sandbox.read("app"));
    assert!(theirs == ours);
    assert!(
        sandbox
            .ok("offlink bundle -list -type=o -input=app")
            .contains("hip-spirv64-amd-amdhsa--amdgcnspirv\n")
    );
    assert!(sandbox.ok("offlink inspect --kernels --arch amdgcnspirv app").contains("k()"));
}

#[test]
fn sycl_s_runtime_gets_upstream_s_descriptor() {
    let sandbox = Sandbox::new();
    let launch = "template <class Name, class F> [[clang::sycl_kernel_entry_point(Name)]] void launch(F f) { f(); }\n";
    let first = "[[clang::sycl_external]] int helper(); extern \"C\" void first(int *p) { launch<class One>([=] { *p = helper(); }); }";
    let second = "[[clang::sycl_external]] int helper() { return 1; } void second(int *p) { launch<class Two>([=] { *p = 2; }); }";
    sandbox.compile("a.cpp", &format!("{launch}{first}"), "-fsycl");
    sandbox.compile("b.cpp", &format!("{launch}{second}"), "-fsycl");
    sandbox.compile("main.c", "void first(int *); int main(int n) { if (n > 1) first(&n); }", "-w");
    let [theirs, ours] = both(&sandbox, "main.o a.o b.o", || sandbox.ok("./app"));
    assert_eq!(theirs, ours);
    assert!(
        ours.contains("sycl kernel _ZTSZ5firstE3One")
            && ours.contains("Two")
            && ours.ends_with("sycl unregister\n"),
        "{ours}"
    );

    // Upstream links no device code here.
    sandbox.ok("llvm-ar rc lib.a a.o b.o");
    sandbox.link(&format!("main.o lib.a {} -o app", sandbox.recorder())).ok();
    assert_eq!(sandbox.ok("./app"), ours);
}
