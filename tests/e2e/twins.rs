//! Equal kernels are compiled once, and the image does not show it.

use offlink_tests::Sandbox;
use offlink_tests::kernels::kernels;
use offlink_tests::simulator::{Gpu, Language, Simulator, Way};

const TEMPLATE: &str = r#"
    __device__ int helper(int x);
    template <class Tag> static __global__ void step(int *p) {
      for (int i = 0; i < p[1]; i++) p[i] = helper(p[i + 2]) * 3;
    }"#;

/// Compiles three instances of one kernel, a fourth kernel, and the function that the instances call.
fn compile(sandbox: &Sandbox, flags: &str) {
    let first = "void first() { step<int><<<1, 1>>>(nullptr); step<char><<<1, 1>>>(nullptr); }";
    let second = "void second() { step<int><<<1, 1>>>(nullptr); }
        __global__ void other(int *p) { *p = 2; }";
    // A smaller job would not be sliced.
    let third = &format!(
        "__device__ char text[] = {:?};
        __device__ __attribute__((noinline)) int helper(int x) {{ return x * x + 1; }}",
        "padding ".repeat(2000)
    );
    for (file, code) in [("a.hip", first), ("b.hip", second), ("c.hip", third)] {
        sandbox.compile(
            file,
            &format!("{TEMPLATE}\n{code}"),
            &format!("-O2 -Xclang -cuid={file} {flags}"),
        );
    }
}

/// Links `lib.so`, and returns the log.
fn link(sandbox: &Sandbox, mode: &str, flags: &str) -> String {
    let line = sandbox.link_line(&format!("-O2 -shared a.o b.o c.o {flags} -o lib.so"));
    let log = sandbox.run(&format!("OFFLINK_SPLIT={mode} OFFLINK_LOG=info {line}")).ok().messages;
    assert!(!log.contains("linking again"), "{log}");
    log
}

#[test]
fn a_twin_has_its_own_code_descriptor_and_record() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        compile(&sandbox, "");
        link(&sandbox, "off", "");
        let whole = kernels(&sandbox, "lib.so");
        assert!(link(&sandbox, "auto", "").contains("equal ones: 2"));
        assert_eq!(kernels(&sandbox, "lib.so"), whole);
        sandbox.ok("offlink check lib.so");

        // The descriptor's third word is the distance to the code.
        let image = sandbox.read("image");
        let symbols = sandbox.ok("llvm-nm -D image");
        let address = |name: &str| {
            let line = symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
            usize::from_str_radix(&line[..16], 16).unwrap()
        };
        for name in whole.keys() {
            let descriptor = address(&format!("{name}.kd"));
            let distance = isize::from_le_bytes(*image[descriptor + 16..].first_chunk().unwrap());
            assert_eq!(descriptor.strict_add_signed(distance), address(name), "{name}");
            assert_eq!([descriptor % 64, address(name) % 256], [0, 0], "{name}");
        }
    }
}

#[test]
fn a_debugger_and_remarks_get_each_kernel_as_itself() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "");
    let log = link(
        &sandbox,
        "auto",
        "-Xoffload-linker -plugin-opt=-pass-remarks-analysis=kernel-resource-usage",
    );
    assert_eq!(log.matches("Function Name: _ZL4step").count(), 3, "{log}");

    compile(&sandbox, "-gline-tables-only");
    assert!(!link(&sandbox, "auto", "").contains("equal ones"));
}

#[test]
fn clangs_list_of_launched_kernels_may_name_twins() {
    let sandbox = Sandbox::new();
    let simulator = Simulator::new(&sandbox, Language::Hip, &[Gpu::Gfx90a]);
    let programs = offlink_tests::repository().join("tests/programs");
    let [main, others] = ["main.cpp", "others.cpp"].map(|file| programs.join("twins").join(file));
    simulator.compile(&format!("-O2 -I{programs:?} {main:?} {others:?}")).ok();
    let line = simulator.link_line(Way::Split, "-O2 main.o others.o -o app");
    // The list is in a piece of its own, and then in that of the kernels.
    for (mode, outcome, twins) in [("max", "cut into", 2), ("auto", "it is small", 3)] {
        let line = line.replace("OFFLINK_SPLIT=max", &format!("OFFLINK_SPLIT={mode}"));
        let log = sandbox.run(&format!("OFFLINK_LOG=info {line}")).ok().messages;
        assert!(log.contains(outcome) && log.contains(&format!("equal ones: {twins}")), "{log}");
        assert!(!log.contains("linking again"), "{log}");
        simulator.run(Gpu::Gfx90a, "./app").ok();
    }
}

#[test]
fn kernels_that_share_a_section_are_each_compiled() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "");
    let code = r#"
        #define KERNEL __attribute__((section(".text.mine"))) __global__ void
        KERNEL one(int *p) { *p = 1; }
        KERNEL same(int *p) { *p = 1; }
        KERNEL two(int *p) { *p = 2; }"#;
    sandbox.compile("d.hip", code, "-O2");
    assert!(link(&sandbox, "auto", "d.o").contains("equal ones: 2"));
}

#[test]
fn a_twin_that_is_edited_stops_being_one() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "");
    link(&sandbox, "auto", "");
    let edited = "template <class Tag> static __global__ void step(int *p) { *p = 7; }
        void second() { step<int><<<1, 1>>>(nullptr); }";
    sandbox.compile("b.hip", edited, "-O2");
    link(&sandbox, "off", "");
    let whole = kernels(&sandbox, "lib.so");
    assert!(link(&sandbox, "auto", "").contains("equal ones: 1"));
    assert_eq!(kernels(&sandbox, "lib.so"), whole);
}
