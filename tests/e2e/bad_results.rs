//! A tool's bad result is never used, and never outlives the link that finds it out.

use offlink_formats::Content;
use offlink_tests::Sandbox;

use crate::support::*;

/// Sets `$output` in a script that stands in for a tool.
const FIND_OUTPUT: &str = "for word; do
      case $previous in -o | --create) output=$word;; esac
      case $word in --lto-obj-path=*) output=${word#*=};; esac
      previous=$word
    done";

/// Returns the variables with which `script` runs in place of `tool`. See `support/sabotage.c`.
fn sabotaged(sandbox: &Sandbox, tool: &str, script: &str) -> String {
    if !sandbox.path("sabotage.so").exists() {
        sandbox.write("sabotage.c", include_str!("../support/sabotage.c"));
        sandbox.ok("cc -shared -fPIC sabotage.c -o sabotage.so");
    }
    sandbox.script("sabotage", &format!("HERE={:?}\n{FIND_OUTPUT}\n{script}", sandbox.path("")));
    let [library, script] = ["sabotage.so", "sabotage"].map(|name| sandbox.path(name));
    format!("LD_PRELOAD={library:?} SABOTAGE={script:?} SABOTAGED={tool}")
}

/// The variables of [`sabotaged`] that give the same keys, with all tools well.
fn well(sandbox: &Sandbox) -> String {
    sabotaged(sandbox, "none", "")
}

fn image_for(sandbox: &Sandbox, file: &str, target: &str) -> &'static [u8] {
    images(sandbox, file).iter().find(|image| image.target.to_string() == target).unwrap().bytes()
}

#[test]
fn every_cut_off_output_is_told_from_a_whole_one() {
    let mut sandbox = Sandbox::new();
    launcher(&sandbox, "amd.hip", "");
    let source = "__device__ char zeros[99999]; __global__ void k(char *p) { __shared__ volatile char s[9999]; s[*p] = 1; *p = s[1] + zeros[*p]++; }";
    sandbox.compile("nvidia.cu", source, "-g -foffload-lto");
    for cuda in [12, 13] {
        sandbox.cuda = cuda;
        sandbox
            .ok("offlink --linker-path=ld -shared amd.o nvidia.o --save-temps --compress -o lib");
        for name in
            ["gfx90a.img", "gfx90a.0.bc", "sm_80.lto.cubin", "sm_80.img", "sm_80.img.fatbin"]
        {
            let whole = sandbox.read(format!("lib.offlink/{name}"));
            let content = Content::of(&whole);
            assert_eq!(content.check_complete(&whole), Ok(()), "{name}");
            let taken = (4..whole.len()).find(|&end| content.check_complete(&whole[..end]).is_ok());
            assert_eq!(taken, None, "{name} has {} bytes", whole.len());
        }
    }
    let ptx = String::from_utf8(sandbox.read("lib.offlink/sm_80.lto.ptx")).unwrap();
    assert_eq!(Content::Ptx.check_complete(ptx.as_bytes()), Ok(()));
    let kernel = ptx.find(".entry").unwrap();
    for end in kernel..kernel + ptx[kernel..].find("\n}").unwrap() + 2 {
        assert!(Content::Ptx.check_complete(&ptx.as_bytes()[..end]).is_err(), "{}", &ptx[..end]);
    }
}

#[test]
fn a_cut_off_output_fails_its_link_and_no_later_one() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "amd.hip", "");
    // Enough code to be launched.
    let body: String = (0..900).map(|n| format!("p[{n}] = p[{}] + {n};", n * 7 % 61)).collect();
    sandbox.compile(
        "nvidia.cu",
        &format!("__global__ void k(volatile int *p) {{ {body} }}"),
        "-foffload-lto",
    );
    let link = "offlink --linker-path=ld -shared amd.o nvidia.o";
    sandbox.ok(&format!("OFFLINK_CACHE=off {link} -o right"));
    sandbox.script("launch", "touch launched; exec \"$@\"");
    for (tool, settings) in [
        ("ld.lld", "OFFLINK_CACHE=off"),
        ("clang-nvlink-wrapper", ""),
        ("ptxas", "OFFLINK_LAUNCHER=./launch"),
        ("nvlink", ""),
        ("fatbinary", ""),
    ] {
        let variables = sabotaged(&sandbox, tool, "\"$@\"; truncate -s -8 $output");
        sandbox.run(&format!("{variables} {settings} {link} -o lib.so")).fails_with(&[
            &format!("{tool} succeeded but its output for"),
            "cut off",
            "TMPDIR",
        ]);
    }
    sandbox.ok(&format!("{} {link} -o lib.so", well(&sandbox)));
    assert!(sandbox.read("lib.so") == sandbox.read("right"));
    assert!(sandbox.path("launched").exists());
}

#[test]
fn an_image_that_fails_a_check_leaves_the_cache() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    let link = "OFFLINK_LOG=info offlink --linker-path=ld -shared one.o";
    sandbox.write("hide", "{ local: *; };");
    for (option, message) in [
        ("--version-script=hide --strip-all", "was lost"),
        ("-plugin-opt=mcpu=gfx908", "labelled gfx908"),
    ] {
        let variables = sabotaged(&sandbox, "ld.lld", &format!("exec \"$@\" {option}"));
        sandbox.run(&format!("{variables} {link}")).fails_with(&[message]);
        let log = sandbox.run(&format!("{} {link}", well(&sandbox))).ok().messages;
        assert!(log.contains("cache miss") && !log.contains("linking again"), "{log}");
        sandbox.ok("offlink cache clear");
    }
}

#[test]
fn a_bad_hit_ends_in_a_right_link_also_if_the_cache_is_read_only() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.cu", "-foffload-lto");
    let link = "OFFLINK_LOG=info offlink --linker-path=ld -shared one.o";
    sandbox.ok(&format!("OFFLINK_CACHE=off {link} -o right"));
    // The first is whole PTX that ptxas refuses. The second has lost its kernel, which shows only
    // in the image, and that link ends before.
    for script in
        ["\"$@\"; echo 'nonsense;' >> $output", "\"$@\"; sed -i s/one_kernel/other/ $output"]
    {
        let variables = sabotaged(&sandbox, "clang-nvlink-wrapper", script);
        let stop_early = "--device-linker=--no-such-option";
        sandbox
            .run(&format!("{variables} {link} {stop_early}"))
            .fails_with(&["device link failed"]);
        for (mode, finds_it) in [("read-only", true), ("on", true), ("on", false)] {
            let line = format!("{} OFFLINK_CACHE={mode} {link} -o lib.so", well(&sandbox));
            let log = sandbox.run(&line).ok().messages;
            assert_eq!(log.contains("linking again without the cache"), finds_it, "{log}");
            assert!(sandbox.read("lib.so") == sandbox.read("right"));
        }
        sandbox.ok("offlink cache clear");
    }
}

/// Returns the command that links two files for two GPUs. `whole.so` and `cut.so` are its right results.
fn two_jobs_of_two_pieces(sandbox: &Sandbox) -> &'static str {
    launcher(sandbox, "a.hip", "--offload-arch=gfx90a,gfx1100");
    // Equal kernels would be compiled once.
    let other = "extern \"C\" __global__ void b_kernel(int *p) { *p = 77; }";
    sandbox.compile("b.hip", other, "--offload-arch=gfx90a,gfx1100");
    let link = "OFFLINK_SPLIT=max OFFLINK_JOBS=4 offlink --linker-path=ld -shared a.o b.o";
    sandbox.ok(&format!("OFFLINK_CACHE=off {link} --offlink-split=off -o whole.so"));
    sandbox.ok(&format!("OFFLINK_CACHE=off {link} -o cut.so"));
    link
}

#[test]
fn whatever_befalls_a_cut_job_it_alone_is_linked_whole() {
    let sandbox = Sandbox::new();
    let link = two_jobs_of_two_pieces(&sandbox);
    sandbox.write("hide", "{ local: a_kernel*; };");
    sandbox.write("other", image_for(&sandbox, "cut.so", "gfx1100"));
    let (piece, join) = ("*--lto-obj-path*gfx90a*", "*gfx90a.img*.o*");
    for (step, mishap) in [
        (piece, "echo no; exit 1"),
        (piece, "kill -SEGV $$"),
        (piece, "exit 0"),
        (piece, "\"$@\"; truncate -s -8 $output"),
        (piece, "\"$@\"; echo warning: false alarm"),
        (piece, "\"$@\"; llvm-objcopy --strip-symbol=a_kernel.kd $output"),
        (join, "exit 1"),
        (join, "cp other $output"),
        (join, "\"$@\" --version-script=hide --strip-all"),
    ] {
        // The other job's tools are still running when this one fails.
        let script = format!(
            "case $* in {step}) {mishap};; *gfx1100*) echo >> runs; sleep 0.1; \"$@\";; *) \"$@\";; esac"
        );
        let variables = sabotaged(&sandbox, "ld.lld", &script);
        sandbox.write("runs", "");
        let ran = sandbox.run(&format!("{variables} OFFLINK_CACHE=off {link} -o lib.so")).ok();
        assert_eq!((&*ran.messages, sandbox.read("runs").len()), ("", 4), "{mishap}");
        for (target, right) in [("gfx90a", "whole.so"), ("gfx1100", "cut.so")] {
            let is_right =
                image_for(&sandbox, "lib.so", target) == image_for(&sandbox, right, target);
            assert!(is_right, "{mishap}: {target}");
        }
    }
}

#[test]
fn a_passing_mishap_of_a_cut_job_leaves_no_trace_in_the_cache() {
    let sandbox = Sandbox::new();
    let link = two_jobs_of_two_pieces(&sandbox);
    let script = "\"$@\"; case $* in *--lto-obj-path*) truncate -s -8 $output;; esac";
    sandbox.ok(&format!("{} {link} -o lib.so", sabotaged(&sandbox, "ld.lld", script)));
    assert!(sandbox.read("lib.so") == sandbox.read("whole.so"));
    sandbox.ok(&format!("{} {link} -o lib.so", well(&sandbox)));
    assert!(sandbox.read("lib.so") == sandbox.read("cut.so"));
}

#[test]
fn a_panic_over_a_cut_job_is_a_silent_whole_link() {
    let sandbox = Sandbox::new();
    let link = two_jobs_of_two_pieces(&sandbox);
    for activity in ["judging", "cutting", "planning", "checking"] {
        let line = format!("OFFLINK_CACHE=off OFFLINK_PANIC_WHILE={activity} {link} -o lib.so");
        assert_eq!(sandbox.run(&line).ok().messages, "");
        assert!(sandbox.read("lib.so") == sandbox.read("whole.so"), "{activity}");
    }
}

#[test]
fn a_cut_job_warns_as_the_whole_link_does_and_is_not_cut_twice() {
    let sandbox = Sandbox::new();
    let link = two_jobs_of_two_pieces(&sandbox);
    let variables = sabotaged(&sandbox, "ld.lld", "\"$@\"; case $* in *gfx90a*) echo once;; esac");
    for _ in 0..2 {
        assert_eq!(sandbox.run(&format!("{variables} {link}")).ok().messages, "once\n");
    }
    let log = sandbox.run(&format!("{variables} OFFLINK_LOG=info {link}")).ok().messages;
    assert!(!log.contains("cut into") && !log.contains("cache miss"), "{log}");
}
