//! Functions that never return are compiled once, and still get from their callers all that they need.

use bstr::ByteSlice;
use offlink_tests::kernels::kernels;
use offlink_tests::simulator::{Gpu, Language, STOPPED, Simulator, Way, pieces};
use offlink_tests::{Sandbox, toolchains};

/// How many functions of the image that [`kernels`] has left are called `name`.
fn copies(sandbox: &Sandbox, name: &str) -> usize {
    sandbox.ok("llvm-nm image").lines().filter(|line| line.ends_with(&format!(" {name}"))).count()
}

/// Links `inputs` whole and in pieces. No kernel may need more in pieces, and `function` must be there once.
fn link_both_ways(sandbox: &Sandbox, simulator: &Simulator, inputs: &str, function: &str) {
    simulator.link(Way::Whole, &format!("{inputs} -o whole")).ok();
    let link = simulator.link(Way::Split, &format!("{inputs} -o split")).ok();
    assert!(!pieces(&link).is_empty() && !link.messages.contains("warning"), "{}", link.messages);
    let (whole, split) = (kernels(sandbox, "whole"), kernels(sandbox, "split"));
    assert!(whole.keys().eq(split.keys()), "the kernels differ: {split:?}");
    for ((name, whole), split) in whole.iter().zip(split.values()) {
        let is_no_worse = split.registers <= whole.registers
            && split.spills <= whole.spills
            && split.scratch <= whole.scratch;
        assert!(is_no_worse, "{name} has {split:?} for {whole:?}");
    }
    assert_eq!(copies(sandbox, function), 1);
    assert!(!sandbox.ok("llvm-nm -D image").contains(function), "it is exported");
    assert!(!sandbox.read("image").contains_str(".llvmbc"));
}

#[test]
fn an_assertion_of_hip_s_own_headers_fires_with_its_message() {
    for (llvm, gpu) in [(19, Gpu::Gfx942), (22, Gpu::Gfx90a), (22, Gpu::Gfx1100)] {
        let sandbox = Sandbox::with_llvm(llvm);
        let simulator = Simulator::new(&sandbox, Language::Hip, &[gpu]);
        sandbox.write("a.cpp", include_str!("../support/asserts.hip"));
        sandbox.write(
            "b.cpp",
            "#include <hip/hip_runtime.h>
            __global__ void other(int *out, int bad) { assert(bad != threadIdx.x); *out += 2; }",
        );
        let flags = simulator.compile_flags().replace("-nogpuinc", "");
        let headers = format!("--rocm-path={:?}", toolchains::hip_root());
        sandbox.ok(&format!("{} {flags} {headers} -O2 -g -c a.cpp b.cpp", sandbox.clang()));
        link_both_ways(&sandbox, &simulator, "-O2 a.o b.o", "__assert_fail");

        assert_eq!(simulator.run(gpu, "./split 99 99").ok().output, "3\n");
        for (arguments, message) in [
            (
                "5 99",
                "a.cpp:6: void check(int): Device-side assertion `threadIdx.x != bad' failed.",
            ),
            ("99 0", "b.cpp:2: void other(int *, int): Device-side assertion"),
        ] {
            let ran = simulator.run(gpu, &format!("./split {arguments}"));
            assert_eq!(ran.status.code(), Some(STOPPED), "{}", ran.messages);
            let has_trapped = ran.messages.contains("the kernel trapped");
            assert!(has_trapped && ran.messages.contains(message), "{}", ran.messages);
        }
    }
}

#[test]
fn an_assertion_fires_in_a_file_without_rdc() {
    let sandbox = Sandbox::new();
    let simulator = Simulator::new(&sandbox, Language::Hip, &[Gpu::Gfx90a]);
    let other =
        "__global__ void other(int *out, int bad) { assert(bad != threadIdx.x); *out += 2; }";
    // Enough code for the job to be cut.
    let more = "template <int N> __global__ void more(int *p) { assert(*p != N); *p *= N; }
        template <int... N> auto all(std::integer_sequence<int, N...>) { return std::array{more<N>...}; }
        auto kept = all(std::make_integer_sequence<int, 40>());";
    sandbox.write(
        "a.cpp",
        [include_str!("../support/asserts.hip"), other, "\n#include <array>", more].join("\n"),
    );
    let flags = simulator.compile_flags().replace("-fgpu-rdc -nogpuinc", "");
    let (clang, headers, shims) = (sandbox.clang(), toolchains::hip_root(), sandbox.shims());
    let compile = format!("{clang} {flags} --rocm-path={headers:?} -B {shims} -O2 -g -c a.cpp");
    let log = sandbox.run(&format!("OFFLINK_LOG=info {compile}")).ok();
    assert!(!pieces(&log).is_empty() && log.messages.contains("a stand-in"), "{}", log.messages);
    sandbox.ok(&format!("{clang} a.o {} -o app", simulator.link_flags()));
    assert_eq!(simulator.run(Gpu::Gfx90a, "./app 99 99").ok().output, "3\n");
    let ran = simulator.run(Gpu::Gfx90a, "./app 99 0");
    assert!(ran.messages.contains("assertion `bad != threadIdx.x' failed"), "{}", ran.messages);
}

/// The simulator stops a kernel that has too few registers or too little stack, and poisons inputs that it lacks.
#[test]
fn callers_give_a_dead_end_its_registers_stack_and_inputs() {
    for (llvm, gpu, flags) in [
        (22, Gpu::Gfx942, "-O2 -DREGISTER=v77 -DWORDS=50"),
        (22, Gpu::Gfx90a, "-O2 -DREGISTER=a9 -DWORDS=0"),
        (22, Gpu::Gfx1100, "-O1 -DREGISTER=s70 -DWORDS=9 -DRECURSIVE"),
        (21, Gpu::Gfx90a, "-O3 -DREGISTER=v60 -DWORDS=9"),
        (20, Gpu::Gfx1100, "-O2 -DREGISTER=v41 -DWORDS=0"),
        (19, Gpu::Gfx90a, "-O2 -DREGISTER=v90 -DWORDS=9 -DRECURSIVE"),
    ] {
        let sandbox = Sandbox::with_llvm(llvm);
        let simulator = Simulator::new(&sandbox, Language::Hip, &[gpu]);
        sandbox.write("dead_end.cpp", include_str!("../support/dead_end.hip"));
        for part in 0..2 {
            simulator.compile(&format!("{flags} -DPART={part} dead_end.cpp -o {part}.o")).ok();
        }
        link_both_ways(&sandbox, &simulator, &format!("{} 0.o 1.o", &flags[..3]), "finish");
        let [whole, split] = ["./whole", "./split"].map(|app| simulator.run(gpu, app).ok().output);
        assert_eq!(split, whole, "LLVM {llvm}, {flags}");
        assert!(split.ends_with("0 wrong\n"), "{split}");
    }
}

#[test]
fn an_edit_compiles_only_the_caller_or_only_the_dead_end() {
    let sandbox = Sandbox::new();
    let simulator = Simulator::new(&sandbox, Language::Hip, &[Gpu::Gfx90a]);
    let misses = |old: &str, new: &str| {
        sandbox.write("dead_end.cpp", include_str!("../support/dead_end.hip").replace(old, new));
        for part in 0..2 {
            let flags = format!("-O2 -DREGISTER=v60 -DWORDS=9 -DPART={part} -Xclang -cuid={part}");
            simulator.compile(&format!("{flags} dead_end.cpp -o {part}.o")).ok();
        }
        let line = simulator.link_line(Way::Split, "0.o 1.o -o app");
        sandbox.ok(&format!("OFFLINK_CACHE=off {line}"));
        let cold = sandbox.read("app");
        let log = sandbox.run(&format!("OFFLINK_LOG=info {line}")).ok().messages;
        assert!(sandbox.read("app") == cold, "the warm link differs:\n{log}");
        crate::relink::compiled(&log)
    };
    // Two callers, the function, and the trial of its stand-in.
    assert_eq!(misses("", ""), 4);
    assert_eq!(misses("SECOND = 2", "SECOND = 6"), 1);
    assert_eq!(misses("ROUND(7)", "ROUND(9)"), 1);
    assert_eq!(misses("OCCUPY(REGISTER)", "OCCUPY(v99)"), 4);
}
