//! Sharing the machine: job slots and memory.

use std::io::{Read, Write};

use offlink_tests::{Sandbox, build_offlink};

use crate::support::*;

/// Six jobs, whose linker is `script` between two lines in `log`. Returns the command that links them.
fn six_jobs(sandbox: &Sandbox, script: &str) -> String {
    launcher(sandbox, "one.hip", "--offload-arch=gfx906,gfx908,gfx90a,gfx942,gfx1030,gfx1100");
    let clang = toolchain_with(
        sandbox,
        "ld.lld",
        &format!("echo + >> log\n{script}\necho - >> log\nexec $REAL \"$@\""),
    );
    format!("env {clang} {} --linker-path=ld -shared one.o", build_offlink("dev").display())
}

fn most_at_once(sandbox: &Sandbox) -> i32 {
    let changes = sandbox
        .read("log")
        .into_iter()
        .filter(|&c| c != b'\n')
        .map(|c| if c == b'+' { 1 } else { -1 });
    sandbox.write("log", "");
    changes.fold((0, 0), |(now, most), change| (now + change, most.max(now + change))).1
}

#[test]
fn links_under_make_share_its_slots() {
    let sandbox = Sandbox::new();
    let link = six_jobs(&sandbox, "sleep 0.4");
    sandbox.write("Makefile", format!("all: a b\na b:\n\t+{link} -o $@.so\n"));
    for (slots, goal) in [(4, "a"), (3, "all")] {
        assert_eq!(sandbox.run(&format!("make -s -j{slots} {goal}")).ok().messages, "");
        assert_eq!(most_at_once(&sandbox), slots);
    }
}

/// The form that ninja and make 4.4 use.
#[test]
fn tokens_of_a_named_pipe_come_back_also_after_a_failure() {
    let sandbox = Sandbox::new();
    let link = six_jobs(&sandbox, "sleep 0.4; test -e fail && exit 1");
    sandbox.ok("mkfifo slots");
    let mut pipe =
        std::fs::File::options().read(true).write(true).open(sandbox.path("slots")).unwrap();
    let line =
        format!("'MAKEFLAGS=-j3 --jobserver-auth=fifo:{}' {link}", sandbox.path("slots").display());
    for fails in [false, true] {
        pipe.write_all(b"ab").unwrap();
        assert_eq!(sandbox.run(&line).status.success(), !fails);
        assert_eq!(most_at_once(&sandbox), 3);
        let mut tokens = [0; 9];
        pipe.write_all(b".").unwrap();
        let count = pipe.read(&mut tokens).unwrap();
        tokens[..count].sort();
        assert_eq!(&tokens[..count], b".ab");
        sandbox.write("fail", "");
    }
}

#[test]
fn a_jobserver_that_was_not_passed_on_is_ignored() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("'MAKEFLAGS=-j9 --jobserver-auth=3,4' {}", six_jobs(&sandbox, "")));
}

/// Runs `line` with the file `meminfo` in place of the kernel's.
fn with_meminfo(sandbox: &Sandbox, line: &str) -> String {
    sandbox.run(&format!("OFFLINK_LOG=info unshare -rm sh -c 'mount --bind meminfo /proc/meminfo && exec \"$@\"' - {line}")).ok().messages
}

#[test]
fn no_more_tools_start_than_memory_holds() {
    let sandbox = Sandbox::new();
    let link = six_jobs(&sandbox, "sleep 0.3");
    for (available, expected) in [(1_000, 1), (220_000, 2), (900_000, 6)] {
        sandbox.write("meminfo", format!("MemTotal: 1000000 kB\nMemAvailable: {available} kB\n"));
        with_meminfo(&sandbox, &format!("{link} --wrapper-jobs=6"));
        assert_eq!(most_at_once(&sandbox), expected);
    }
}

#[test]
fn when_memory_runs_short_the_link_goes_on_with_one_tool() {
    let sandbox = Sandbox::new();
    let link =
        six_jobs(&sandbox, "sleep 0.2; printf 'MemAvailable: 0000001' 1<> meminfo; sleep 0.5");
    sandbox.write("meminfo", "MemAvailable: 9000000 kB\nMemTotal: 9000000 kB\n");
    let log = with_meminfo(&sandbox, &format!("{link} --wrapper-jobs=3"));
    assert!(log.contains("going on with 1 at once"), "{log}");
    assert_eq!(images(&sandbox, "a.out").len(), 6);
}

#[test]
fn a_tool_that_the_kernel_kills_beside_others_runs_again_alone() {
    let sandbox = Sandbox::new();
    let link = six_jobs(
        &sandbox,
        "sleep 0.3; if [ $(cat /proc/$$/oom_score_adj) = 1000 ]; then touch killed; kill -9 $$; fi",
    );
    sandbox.ok(&format!("{link} --wrapper-jobs=2"));
    assert!(sandbox.path("killed").exists() && images(&sandbox, "a.out").len() == 6);
}
