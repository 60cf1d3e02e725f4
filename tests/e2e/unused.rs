//! What becomes of the kernels that a program cannot launch. The rules for host code are in `reach.rs`.

use offlink_tests::Sandbox;
use offlink_tests::kernels::kernels;
use offlink_tests::simulator::{Gpu, Language, Simulator, Way, pieces};

const FIRST: &str = r#"
    #include "check.h"
    extern "C" KERNEL(live) { out[TID] = TID + 1; }
    extern "C" KERNEL(dead) { for (u32 i = 0; i < out[0]; i++) out[TID] /= out[i]; }
    void call_dead() { dead<<<1, 1>>>(nullptr); }
    // Only the device's compilation instantiates this.
    template <int N> static KERNEL(only_on_device) { out[TID] = N; }
    #if defined __HIP_DEVICE_COMPILE__ || defined __CUDA_ARCH__
    template __global__ void only_on_device<3>(u32 *);
    #endif
    int main() { RUN(live, t + 1); return wrong; }"#;
const SECOND: &str = r#"
    #include "check.h"
    extern "C" KERNEL(second) { out[TID] = 2; }
    __attribute__((constructor)) static void keep() { static void (*volatile kept)(u32 *); kept = second; }"#;
const COLLECTING: &str = "-O2 a.o b.o -Wl,--gc-sections";
/// A trap and what ends a kernel.
const MOST_OF_A_TRAP: u64 = 12;

fn compile(sandbox: &Sandbox, simulator: &Simulator) {
    sandbox.write("a.cpp", FIRST);
    sandbox.write("b.cpp", SECOND);
    let headers = offlink_tests::repository().join("tests/programs");
    simulator.compile(&format!("-O2 -ffunction-sections -I{headers:?} a.cpp b.cpp")).ok();
}

/// Whether `dead` has its code in `file`, and whether the private kernel is there.
fn kept(sandbox: &Sandbox, file: &str) -> [bool; 2] {
    let kernels = kernels(sandbox, file);
    let has_private = kernels.keys().any(|name| name.contains("only_on_device"));
    [kernels["dead"].instructions > MOST_OF_A_TRAP, has_private]
}

#[test]
fn an_unreachable_kernel_traps_and_a_private_one_is_gone() {
    for llvm in [19, 22] {
        for (language, gpu) in [(Language::Hip, Gpu::Gfx90a), (Language::Cuda, Gpu::Sm80)] {
            let sandbox = Sandbox::with_llvm(llvm);
            let simulator = Simulator::new(&sandbox, language, &[gpu]);
            compile(&sandbox, &simulator);
            let link = simulator.link(Way::Split, &format!("{COLLECTING} -o app")).ok();
            assert!(!pieces(&link).is_empty(), "{}", link.messages);
            assert_eq!(kept(&sandbox, "app"), [false, false]);
            let code = match language {
                Language::Hip => sandbox.ok("llvm-objdump --disassemble-symbols=dead image"),
                _ => sandbox.ok("cuobjdump -sass -fun dead image"),
            };
            assert!(code.to_lowercase().contains("trap"), "{code}");
            sandbox.ok("offlink check app");
            simulator.run(gpu, "./app").ok();
        }
    }
}

#[test]
fn ptxas_does_not_miss_the_debug_information_of_a_trap() {
    let sandbox = Sandbox::new();
    let simulator = Simulator::new(&sandbox, Language::Cuda, &[Gpu::Sm80]);
    sandbox.write("a.cpp", FIRST);
    sandbox.write("b.cpp", "#include \"check.h\"\nKERNEL(alone) { out[TID] = 2; }");
    let headers = offlink_tests::repository().join("tests/programs");
    simulator.compile(&format!("-O0 -g -ffunction-sections -I{headers:?} a.cpp b.cpp")).ok();
    let link = simulator.link(Way::Split, "-O0 -g a.o b.o -Wl,--gc-sections -o app").ok();
    assert!(!pieces(&link).is_empty() && !link.messages.contains("warning"), "{}", link.messages);
    assert!(link.messages.contains("unused kernels: 3"), "{}", link.messages);
}

#[test]
fn kernels_stay_if_the_setting_says_so_or_the_link_is_not_final() {
    let sandbox = Sandbox::new();
    let simulator = Simulator::new(&sandbox, Language::Hip, &[Gpu::Gfx90a]);
    compile(&sandbox, &simulator);
    let link = |variables: &str, arguments: &str| {
        let line = simulator.link_line(Way::Split, &format!("{arguments} -o app"));
        sandbox.ok(&format!("{variables} {line}"));
        kept(&sandbox, "app")
    };
    // All share one cache, so none may get the image of another.
    assert_eq!(link("", COLLECTING), [false, false]);
    assert_eq!(link("OFFLINK_UNUSED_KERNELS=keep", COLLECTING), [true, true]);
    assert_eq!(link("", "-O2 a.o b.o"), [true, false]);
    assert_eq!(link("", &format!("{COLLECTING} -Wl,-u,_Z9call_deadv")), [true, false]);
    assert_eq!(link("", COLLECTING), [false, false]);

    sandbox.write("script", "SECTIONS { .mine : { KEEP(*(.mine)) } } INSERT AFTER .text;");
    assert_eq!(link("", &format!("{COLLECTING} -Wl,-T,script")), [true, true]);
    for command in ["device-link", "device-link -r"] {
        sandbox.ok(&format!("OFFLINK_SPLIT=max offlink {command} a.o b.o -o part.o"));
        assert_eq!(kept(&sandbox, "part.o"), [true, true], "{command}");
    }
    let partial = sandbox.link_line("-r -O2 a.o b.o -Wl,--gc-sections,-e,main -o part.o");
    sandbox.ok(&format!("OFFLINK_SPLIT=max {partial}"));
    assert_eq!(kept(&sandbox, "part.o"), [true, true]);

    let headers = offlink_tests::repository().join("tests/programs");
    simulator.compile(&format!("-O2 -flto -I{headers:?} a.cpp")).ok();
    assert_eq!(link("", &format!("{COLLECTING} -flto")), [true, true]);
}

#[test]
fn a_dry_run_and_explain_name_them() {
    let sandbox = Sandbox::new();
    let simulator = Simulator::new(&sandbox, Language::Hip, &[Gpu::Gfx90a]);
    compile(&sandbox, &simulator);
    let link = |arguments: &str| sandbox.ok(&simulator.link_line(Way::Split, arguments));
    let plan = link(&format!("{COLLECTING} -Wl,--dry-run"));
    let listed = Vec::from_iter(plan.lines().filter(|line| line.starts_with("# not compiled")));
    assert_eq!(listed.len(), 2, "{plan}");
    assert!(
        listed[0].ends_with("because no reachable host code refers to it: dead of a.o"),
        "{plan}"
    );
    assert!(listed[1].contains("not registered: void only_on_device<3>"), "{plan}");
    let plan: serde_json::Value =
        serde_json::from_str(&link(&format!("{COLLECTING} -Wl,--dry-run,--json"))).unwrap();
    assert_eq!(plan["jobs"][0]["unused_kernels"][0]["symbol"], "dead");

    link("-O2 a.o b.o");
    assert!(sandbox.ok("offlink explain").contains("help: compile with -ffunction-sections"));
    link(COLLECTING);
    let report = sandbox.ok("offlink explain");
    assert!(
        report.contains("no reachable host code refers to it") && !report.contains("help:"),
        "{report}"
    );
}
