//! `offlink explain`, and what else tells a user where the time goes.

use offlink_tests::{Sandbox, build_offlink};
use serde_json::Value;

use crate::support::*;

fn explained(sandbox: &Sandbox, output: &str) -> Value {
    serde_json::from_str(&sandbox.ok(&format!("offlink explain --json {output}"))).unwrap()
}

/// The `field` of each element of `array`.
fn each<'a>(array: &'a Value, field: &str) -> Vec<&'a str> {
    array.as_array().unwrap().iter().map(|element| element[field].as_str().unwrap()).collect()
}

/// Compiles `slow.o`, whose bitcode is small and whose kernel takes long, as its loop is unrolled late.
fn slow_kernel(sandbox: &Sandbox, file: &str, factor: u32, flags: &str) {
    let source = format!(
        "__device__ int count();
         static __global__ void heavy(volatile float *p) {{
           #pragma unroll
           for (int i = 0; i < count(); i++) p[i] = p[i + 1] / (p[i + 2] + {factor});
         }}
         extern \"C\" int slow() {{ heavy<<<1, 1>>>(nullptr); return 0; }}"
    );
    sandbox.compile(file, &source, &format!("-w -O2 -Xclang -disable-llvm-passes {flags}"));
    let count = "__device__ int count() { return 250; }";
    sandbox.compile(&file.replace("slow", "count"), count, flags);
}

#[test]
fn it_names_the_slowest_kernel_what_changed_and_what_is_left_out() {
    for (extension, flags) in [("hip", ""), ("cu", "-foffload-lto")] {
        let sandbox = Sandbox::new();
        sandbox.run("offlink explain").fails_with(&["no record"]);
        for name in ["quick", "unused"] {
            launcher(&sandbox, &format!("{name}.{extension}"), flags);
        }
        slow_kernel(&sandbox, &format!("slow.{extension}"), 2, flags);
        sandbox.ok("ar rc libk.a slow.o unused.o");
        let link = |variables: &str| {
            let line = sandbox.link_line("-O2 -shared -u slow quick.o count.o libk.a -o out.so");
            sandbox.ok(&format!("OFFLINK_SPLIT=max {variables} {line}"));
            sandbox.read("out.so")
        };
        link("");
        let cold = explained(&sandbox, "");
        let kernels = &cold["jobs"][0]["slowest_kernels"];
        assert_eq!(each(kernels, "name"), ["heavy(float volatile*)", "quick_kernel"]);
        assert_eq!(each(kernels, "file"), ["libk.a(slow.o)", "quick.o"]);
        assert_eq!(each(&cold["left_out"], "name"), ["libk.a(unused.o)"]);
        let seconds = |field: &str| cold[field].as_f64().unwrap();
        assert!(seconds("device_seconds") + seconds("host_seconds") < seconds("seconds"));
        let text = sandbox.ok("offlink explain");
        assert!(text.contains("libk.a(slow.o)  heavy(float volatile*)"), "{text}");

        slow_kernel(&sandbox, &format!("slow.{extension}"), 3, flags);
        sandbox.ok("ar rc libk.a slow.o");
        let edited = link("");
        let job = &explained(&sandbox, "tmp/../out.so")["jobs"][0];
        assert_eq!(each(&job["slowest_kernels"], "file"), ["libk.a(slow.o)"]);
        assert!(each(&job["steps"], "why").contains(&"input changed: libk.a(slow.o)"), "{job}");

        assert!(link("") == edited && link("OFFLINK_CACHE=off") == edited);
        assert!(sandbox.ok("offlink explain out.so").contains("all came from the cache"));
        sandbox.run("offlink explain other.so").fails_with(&["no record of a link of other.so"]);
    }
}

#[test]
fn it_says_what_kept_a_job_whole_or_uncached() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    let script = toolchain_with(&sandbox, "ld.lld", "exec $REAL \"$@\"");
    for (variables, option, expected) in [
        (
            "",
            "-Wl,--device-linker=-Map=map",
            "whole, because of the option -Map=map\n    help: leave",
        ),
        ("LLD_REPRODUCE=repro.tar", "", "because of the variable LLD_REPRODUCE\n    help: unset"),
        (&script, "", "in place of ld.lld\n    help: point OFFLINK_CLANG"),
    ] {
        sandbox
            .ok(&format!("{variables} {}", sandbox.link_line(&format!("-shared one.o {option}"))));
        let text = sandbox.ok("offlink explain a.out");
        assert!(text.contains(expected) && text.contains("not cached"), "{text}");
    }
    sandbox.link("one.o -o failed").fails_with(&["main"]);
    assert!(sandbox.ok("offlink explain").starts_with("failed: FAILED after"));
}

#[test]
fn a_record_is_not_written_through_a_link_to_another_file() {
    for option in ["-l", "-s"] {
        let sandbox = Sandbox::new();
        launcher(&sandbox, "one.hip", "");
        sandbox.link("-shared one.o").ok();
        sandbox.ok("mv cache copy");
        sandbox.ok(&format!("cp -r {option} {:?} cache", sandbox.path("copy")));
        sandbox.link("-shared one.o").ok();
        assert!(sandbox.ok("offlink explain").contains("all came from the cache"));
        assert!(
            sandbox.ok("OFFLINK_CACHE_DIR=copy/offlink offlink explain").contains("1 step ran")
        );
    }
}

#[test]
fn it_has_all_gpus_of_the_old_driver_and_of_a_compile() {
    let sandbox = Sandbox::new();
    let gpus = "--offload-arch=gfx90a,gfx1100";
    launcher(&sandbox, "one.hip", &format!("--no-offload-new-driver {gpus}"));
    let clang = format!("{} -B {} {gpus}", sandbox.clang(), sandbox.shims());
    let link = format!("{clang} --hip-link -fgpu-rdc -no-hip-rt -shared one.o -o out.so");
    let compile = "--offload-new-driver -nogpuinc -nogpulib -include gpu.h -c one.hip -o out.o";
    for (line, output) in [(&link, "out.so"), (&link, ""), (&format!("{clang} {compile}"), "out.o")]
    {
        sandbox.ok(line);
        let record = explained(&sandbox, output);
        let mut targets = each(&record["jobs"], "arch");
        targets.sort_unstable();
        assert_eq!(targets, ["gfx1100", "gfx90a"], "{line}");
    }
    sandbox.ok(&format!("{link} -save-temps"));
    let text = sandbox.ok("offlink explain out.so");
    assert!(text.contains("real lld just now, because of the option -save-temps"), "{text}");
}

#[test]
fn a_terminal_names_the_kernel_and_an_option_that_made_the_link_slow() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    let clang = toolchain_with(&sandbox, "ld.lld", "sleep 5; exec $REAL \"$@\"");
    let offlink = build_offlink("dev").display();
    let link = format!("{offlink} --linker-path=ld -shared one.o --device-linker=--wrap=f");
    let (log, screen) = std::thread::scope(|scope| {
        let log = scope.spawn(|| sandbox.run(&format!("{clang} {link} -o other")).ok().messages);
        let terminal = format!("script -qec 'stty cols 100 rows 30; {link}' /dev/null");
        let screen = sandbox.ok(&format!("{clang} TERM=xterm {terminal}"));
        (log.join().unwrap(), screen)
    });
    assert_eq!(log, "");
    assert!(screen.contains("ld.lld: one_kernel"), "{screen:?}");
    assert!(screen.contains("s in one piece, because of the option --wrap=f"), "{screen:?}");
}

#[test]
fn the_piece_that_took_longest_starts_first_next_time() {
    let sandbox = Sandbox::new();
    slow_kernel(&sandbox, "slow.hip", 2, "");
    // More bitcode, which is soon found to be dead.
    let dead = "if (count() == 0) { *p += 1; }".repeat(150);
    let large = format!("__device__ int count(); __global__ void k(volatile int *p) {{ {dead} }}");
    sandbox.compile("large.hip", &large, "");
    let link = |variables: &str, option: &str| {
        let line = format!("-O2 -shared slow.o large.o count.o -Wl,--device-linker={option}");
        let settings = "OFFLINK_SPLIT=max OFFLINK_JOBS=1 OFFLINK_LOG=info";
        let log = sandbox.run(&format!("{settings} {variables} {}", sandbox.link_line(&line))).ok();
        let first = log.messages.lines().find(|line| line.contains("cache miss")).unwrap();
        (first.contains("(slow.o"), sandbox.read("a.out"))
    };
    assert!(!link("", "--lto-O2").0);
    let (is_slow_first, bytes) = link("", "--lto-O3");
    assert!(is_slow_first);
    assert!(link("OFFLINK_CACHE_DIR=empty", "--lto-O3") == (false, bytes));
}
