//! Failures and signals leave no file, no process, and no output that looks finished.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use offlink_tests::Sandbox;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// A tool that has a child, ignores SIGTERM, and does not end.
const HANG: &str = "trap '' TERM; sleep 600 & echo $! > pid.new; mv pid.new pid; wait";

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    assert_eq!(sandbox.list("tmp"), [""; 0]);
    assert!(!sandbox.path("lib.so").exists());
    if let Ok(pid) = std::fs::read_to_string(sandbox.path("pid")) {
        let state = std::fs::read_to_string(Path::new("/proc").join(pid.trim()).join("stat"))
            .unwrap_or_default();
        assert!(state.is_empty() || state.contains(") Z "), "{state}");
    }
}

#[test]
fn a_failed_job_stops_the_others() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "--offload-arch=gfx90a,gfx1100");
    let script = format!(
        "case $* in *gfx1100*) {HANG};; esac\nuntil [ -e pid ]; do sleep 0.01; done; echo its own words; exit 3"
    );
    let clang = toolchain_with(&sandbox, "ld.lld", &script);
    let failure = sandbox
        .run(&format!("{clang} OFFLINK_JOBS=2 {}", sandbox.link_line("-shared one.o -o lib.so")));
    failure.fails_with(&["device link failed for gfx90a (ld.lld exited with status 3)\n  its own words\n  note: its inputs are one.o"]);
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_signal_to_offlink_alone_ends_its_tools() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        for in_host_link in [false, true] {
            let sandbox = Sandbox::new();
            launcher(&sandbox, "one.hip", "");
            sandbox.script("ld", &format!("echo half > lib.so; {HANG}"));
            let clang =
                if in_host_link { String::new() } else { toolchain_with(&sandbox, "ld.lld", HANG) };
            // A test run in the background inherits SIGINT as ignored.
            let offlink = offlink_tests::build_offlink("dev");
            let line = format!(
                "{clang} env --default-signal {offlink:?} --linker-path=./ld one.o -o lib.so"
            );
            let mut link = sandbox.command(&line).spawn().unwrap();
            wait_for("the tool", || sandbox.path("pid").exists());
            kill_process(Pid::from_child(&link), signal).unwrap();
            assert_eq!(link.wait().unwrap().signal(), Some(signal.as_raw()));
            assert_nothing_is_left(&sandbox);
        }
    }
}

#[test]
fn a_killed_or_idle_tool_is_an_error() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    for (script, message) in [
        ("kill -SEGV $$", "ld.lld was killed by signal 11, SIGSEGV"),
        ("kill -9 $$", "memory"),
        ("true", "did not write the gfx90a image"),
    ] {
        let clang = toolchain_with(&sandbox, "ld.lld", script);
        sandbox
            .run(&format!("{clang} {}", sandbox.link_line("-shared one.o -o lib.so")))
            .fails_with(&[message]);
    }
    sandbox.script("ld", "echo half > lib.so; kill -9 $$");
    sandbox
        .run("offlink --linker-path=./ld one.o -o lib.so")
        .fails_with(&["host link failed (ld was killed by signal 9"]);
    sandbox.run("offlink --linker-path=./none one.o -o lib.so").fails_with(&["cannot run ./none"]);
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_full_or_missing_temporary_folder_is_an_error() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    let line = "--linker-path=ld -shared one.o -o lib.so";
    sandbox
        .run(&format!("TMPDIR=/proc/none offlink {line}"))
        .fails_with(&["(see TMPDIR) in /proc/none"]);
    // The limits stop the first file, and then the registration object.
    for bytes in [1000, 8000] {
        let offlink = offlink_tests::build_offlink("dev");
        sandbox
            .run(&format!("prlimit --fsize={bytes} {offlink:?} {line}"))
            .fails_with(&["cannot write", "File too large"]);
    }
    assert_nothing_is_left(&sandbox);
}

#[test]
fn an_input_that_is_also_the_output_survives_a_failure() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "one.hip",
        "__device__ int nowhere(); __global__ void k(int *p) { *p = nowhere(); }",
        "",
    );
    let before = sandbox.read("one.o");
    sandbox.run("offlink --linker-path=ld.lld -r one.o -o one.o").fails_with(&["nowhere()"]);
    assert!(sandbox.read("one.o") == before);
}

#[test]
fn other_users_cannot_read_the_work_folder() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "k.hip", "");
    sandbox.script("linker", "stat -c %a tmp/offlink-* > mode; exec ld \"$@\"");
    sandbox.ok("offlink --linker-path=./linker -shared k.o -o lib.so");
    assert_eq!(sandbox.read("mode"), b"700\n");
}

#[test]
fn a_report_that_cannot_be_written_is_a_failure_unless_its_reader_has_left() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "k.hip", "");
    let full = std::fs::File::create("/dev/full").unwrap();
    let ran = sandbox.command("offlink inspect --json k.o").stdout(full).output().unwrap();
    assert!(!ran.status.success() && String::from_utf8_lossy(&ran.stderr).contains("No space"));
    let (_, unread) = std::io::pipe().unwrap();
    assert!(sandbox.command("offlink inspect k.o").stdout(unread).status().unwrap().success());
}
