//! Login nodes: many cores, and limits on processes and address space.

use offlink_tests::{Sandbox, build_offlink};

use crate::support::*;

const LINK: &str = "--linker-path=ld --offlink-split=max --offlink-cache=off -shared a.o b.o big.o";

/// A sandbox with three jobs of two pieces, enough other input for threads to pay, and a copy of
/// offlink that any user may run. Also returns the variable that shows it 192 cores.
fn on_a_large_machine() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    for name in ["a.hip", "b.hip"] {
        launcher(&sandbox, name, "--offload-arch=gfx90a,gfx942,gfx1100");
    }
    sandbox.compile("big.c", "char table[9 << 20] = {1};", "");
    sandbox.write("many_cores.c", include_str!("../support/many_cores.c"));
    sandbox.ok("cc -shared -fPIC many_cores.c -o many_cores.so");
    sandbox.ok(&format!("cp {:?} offlink", build_offlink("dev")));
    sandbox.ok("chmod 777 . tmp");
    sandbox.ok(&format!("offlink {LINK} -o right"));
    let variable = format!("LD_PRELOAD={:?}", sandbox.path("many_cores.so"));
    (sandbox, variable)
}

/// The start of a command that runs as a user who has no other process. Root has no such limit.
fn as_a_user(number: u32, processes: u32) -> String {
    let user = 1_000_000 + 4 * std::process::id() + number;
    format!("setpriv --reuid={user} --regid={user} --clear-groups prlimit --nproc={processes}")
}

#[test]
fn every_command_works_with_the_fewest_processes() {
    let (sandbox, cores) = on_a_large_machine();
    let bundle = "bundle --type=bc --compress --targets=host-x86_64-pc-linux-gnu --input=big.o";
    sandbox.ok("ln -s offlink ld.bfd");
    for (processes, command) in [
        (1, "offlink inspect a.o big.o right"),
        (1, "offlink check right"),
        (1, "offlink cache stats"),
        (1, "offlink package --image=file=big.o,triple=x86_64-pc-linux-gnu -o package"),
        (1, &format!("offlink {bundle} --output=bundle")),
        (1, "offlink bundle --type=bc --list --input=bundle"),
        (1, "ld.bfd -shared big.o -o plain"),
        (2, "offlink doctor"),
        (2, "offlink device-link a.o big.o -o device.o"),
        (2, "ld.bfd -shared a.o big.o -o with_kernels"),
        (2, &format!("offlink {LINK} -o lib.so")),
    ] {
        let ran = sandbox.run(&format!(
            "{cores} OFFLINK_CACHE_DIR=store {} ./{command}",
            as_a_user(0, processes)
        ));
        // That user cannot see the CUDA toolkits, which `doctor` minds.
        assert!(ran.status.success() || command.ends_with("doctor"), "{command}: {}", ran.messages);
        assert_eq!(ran.messages, "", "{command}");
    }
    assert!(sandbox.read("lib.so") == sandbox.read("right"));
}

/// The limit looks roomy, so offlink learns only from refusals, its own and those that lld gets.
#[test]
fn a_link_makes_do_with_what_other_processes_leave() {
    let (sandbox, cores) = on_a_large_machine();
    sandbox.script(
        "crowded",
        "count=$1; shift
         while [ $count -gt 0 ]; do sleep 60 & others=\"$others $!\"; count=$((count - 1)); done
         \"$@\"; status=$?; kill $others; wait; exit $status",
    );
    for (free, split) in [(2, "max"), (5, "max"), (4, "off"), (9, "off")] {
        let link = format!("{LINK} --offlink-split={split}");
        sandbox.ok(&format!("offlink {link} -o right"));
        let crowded = format!("{} ./crowded {}", as_a_user(1, 129), 128 - free);
        let ran = sandbox.run(&format!("{cores} {crowded} ./offlink {link} -o lib.so")).ok();
        assert_eq!(ran.messages, "");
        assert!(sandbox.read("lib.so") == sandbox.read("right"), "{free} free, split {split}");
    }
}

#[test]
fn a_limit_on_the_address_space_is_shared_or_named() {
    let (sandbox, cores) = on_a_large_machine();
    for mebibytes in [500, 2000] {
        let limit = format!("prlimit --as={}", mebibytes << 20);
        assert_eq!(sandbox.run(&format!("{cores} {limit} ./offlink {LINK}")).ok().messages, "");
        assert!(sandbox.read("a.out") == sandbox.read("right"));
    }
    // zstd keeps its result in memory, and random bytes do not shrink.
    sandbox.ok("dd if=/dev/urandom of=noise bs=1M count=70");
    let bundle =
        "bundle --type=bc --compress --compression-level=1 --targets=host-x86_64-pc-linux-gnu";
    sandbox
        .run(&format!(
            "prlimit --as={} ./offlink {bundle} --input=noise --output=bundle",
            200 << 20
        ))
        .fails_with(&["offlink: error: out of memory", "ulimit -v"]);
}

#[test]
fn threads_follow_the_work_and_the_job_count_and_end_before_the_host_link() {
    let (sandbox, cores) = on_a_large_machine();
    let count = "grep Threads: /proc/$PPID/status | cut -f2 >";
    let clang = toolchain_with(&sandbox, "ld.lld", &format!("{count} device; exec $REAL \"$@\""));
    sandbox.script("ld", &format!("{count} host; exec ld \"$@\""));
    launcher(&sandbox, "one.hip", "");
    for (settings, arguments, expected) in [
        ("", "", 1..=1),
        ("", "big.o", 2..=10),
        ("OFFLINK_JOBS=1", "big.o", 1..=1),
        ("OFFLINK_JOBS=1", "big.o --wrapper-jobs=2", 2..=2),
    ] {
        let link =
            format!("offlink --offlink-cache=off --linker-path=./ld -shared one.o {arguments}");
        sandbox.ok(&format!("{cores} {clang} {settings} {link}"));
        let [device, host] = ["device", "host"]
            .map(|file| sandbox.ok(&format!("cat {file}")).trim().parse().unwrap());
        assert!(
            expected.contains(&device) && host == 1,
            "{settings} {arguments}: {device}, {host}"
        );
    }
}

#[test]
fn many_jobs_give_the_same_bytes_within_any_limit_on_open_files() {
    let (sandbox, cores) = on_a_large_machine();
    let archs = "--offload-arch=gfx906,gfx908,gfx90a,gfx942,gfx1030,gfx1100,gfx1101,gfx1200";
    launcher(&sandbox, "a.hip", archs);
    launcher(&sandbox, "b.hip", archs);
    sandbox.ok(&format!("OFFLINK_JOBS=1 offlink {LINK} -o right"));
    // The first is a soft limit, which offlink may raise.
    for limit in ["24:1024", "40", "16"] {
        let start = format!("OFFLINK_JOBS=256 OFFLINK_LOG=info prlimit --nofile={limit}");
        let link = format!("./offlink {LINK} --offlink-cache=on -o out");
        sandbox.ok("offlink cache clear");
        let log = sandbox.run(&format!("{cores} {start} {link}")).ok().messages;
        assert!(!log.contains("open files") && !log.contains("to spare"), "{limit}: {log}");
        assert!(sandbox.read("out") == sandbox.read("right"), "{limit}");
    }
}
