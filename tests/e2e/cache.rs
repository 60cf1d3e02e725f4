//! The cache never changes a result, and misses whenever anything that a step reads has changed.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use offlink_tests::{Sandbox, build_offlink, toolchains};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::*;

/// Objects whose link has a step for every tool.
fn with_all_tools() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "amd.hip", "");
    launcher(&sandbox, "nvidia.cu", "-foffload-lto");
    region(&sandbox, "cpu", 1, "");
    let arguments =
        format!("-shared amd.o nvidia.o cpu.o {} -Wl,--compress", sandbox.openmp_runtime());
    (sandbox, arguments)
}

fn with_one_kernel() -> Sandbox {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    sandbox
}

/// Links `lib.so`, and returns the log's lines about steps that did not come from the cache.
#[track_caller]
fn misses(sandbox: &Sandbox, variables: &str, arguments: &str) -> Vec<String> {
    let log = sandbox
        .run(&format!(
            "OFFLINK_LOG=info {variables} {}",
            sandbox.link_line(&format!("-o lib.so {arguments}"))
        ))
        .ok()
        .messages;
    let lines =
        log.lines().filter(|line| line.contains("cache miss") || line.contains("not cached"));
    lines.map(|line| line.split_once("offlink_run::cache: ").unwrap().1.into()).collect()
}

fn stats(sandbox: &Sandbox) -> serde_json::Value {
    serde_json::from_str(&sandbox.ok("offlink cache stats --json")).unwrap()
}

fn cache_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    sandbox
        .run("find cache/offlink -type f")
        .output
        .lines()
        .map(|path| sandbox.path(path))
        .collect()
}

#[test]
fn cold_warm_and_off_give_the_same_bytes_and_warnings() {
    let (sandbox, arguments) = with_all_tools();
    let link = |variables: &str| {
        let line = sandbox.link_line(&format!(
            "{arguments} -Xoffload-linker-amdgcn-amd-amdhsa -zunknown -o lib.so"
        ));
        (sandbox.run(&format!("{variables} {line}")).ok().messages, sandbox.read("lib.so"))
    };
    let off = link("OFFLINK_CACHE=off");
    assert!(!sandbox.path("cache").exists() && off.0.contains("unknown"));
    assert!(link("OFFLINK_CACHE=read-only") == off && !sandbox.path("cache").exists());
    for variables in ["", "", "OFFLINK_CACHE=read-only"] {
        assert!(link(variables) == off);
    }
    let stats = stats(&sandbox);
    assert!(
        stats["hits"] == 7
            && stats["miss_reasons"]["first link"] == 7
            && stats["seconds_saved"].as_f64() > Some(0.0),
        "{stats}"
    );
    sandbox.ok("offlink cache clear");
    assert!(sandbox.ok("offlink cache stats").contains("hits        0\n"));
}

#[test]
fn hits_cross_folders_and_names_and_warnings_name_the_new_files() {
    let sandbox = Sandbox::new();
    let source = "__device__ int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); } __global__ void k(int *p) { *p = f(*p); }";
    sandbox.compile("first.cu", source, "");
    let first = sandbox.link("-shared first.o -o first.so -Xoffload-linker -v").ok().messages;
    sandbox.write("other checkout/second.o", sandbox.read("first.o"));
    let second = sandbox
        .link("-shared 'other checkout/second.o' -o 'other checkout/lib.so' -Xoffload-linker -v")
        .ok()
        .messages;
    assert!(stats(&sandbox)["hits"] == 2 && !first.is_empty());
    assert_eq!(first.replace("first.o", "other checkout/second.o"), second);
}

#[test]
fn a_host_only_edit_runs_no_device_tool() {
    let (sandbox, arguments) = with_all_tools();
    for value in [1, 2] {
        sandbox.compile("host.c", &format!("int value = {value};"), "");
        assert_eq!(
            misses(&sandbox, "", &format!("{arguments} host.o")).len(),
            if value == 1 { 7 } else { 0 }
        );
    }
}

#[test]
fn each_change_is_a_miss_that_the_log_explains() {
    let sandbox = with_one_kernel();
    let reason = |variables: &str, arguments: &str| {
        misses(&sandbox, variables, &format!("-shared one.o {arguments}")).concat()
    };
    assert_eq!(reason("", ""), "gfx90a: ld.lld: cache miss: first link");
    let changed = reason("", "-Wl,--opt-level=O1");
    assert!(changed.contains("options changed: --lto-CGO1, -plugin-opt=O1"), "{changed}");
    assert!(reason("LLD_VERSION=x", "").ends_with("environment changed: LLD_VERSION"));
    assert_eq!(reason("", ""), "");
    launcher(&sandbox, "one.hip", "-O0");
    assert!(reason("", "").ends_with("input changed: one.o"));

    // Files that options name. The archive keeps its size and date.
    let options = "-Xoffload-linker --version-script=names -Xoffload-linker -Lfirst -Xoffload-linker -L. -Xoffload-linker -ldev";
    let library = |path: &str, value: i32| {
        sandbox.compile(
            "dev.hip",
            &format!("__device__ int v = {value};"),
            "-fuse-cuid=none --offload-device-only -emit-llvm --no-gpu-bundle-output",
        );
        sandbox.ok(&format!("llvm-ar rc {path} dev.o"));
        sandbox.ok(&format!("touch -d 2020-01-01 {path}"));
    };
    sandbox.write("names", "{ global: *; };");
    library("libdev.a", 1);
    reason("", options);
    assert_eq!(reason("", options), "");
    sandbox.write("names", "{ global: *; local: x*; };");
    assert!(reason("", options).ends_with("input changed: names"));
    library("libdev.a", 2);
    assert!(reason("", options).ends_with("input changed: ./libdev.a"));
    sandbox.ok("mkdir first");
    library("first/libdev.a", 3);
    assert!(reason("", options).contains("input changed: first/libdev.a"));
}

#[test]
fn a_changed_tool_or_library_of_a_tool_is_a_miss() {
    let sandbox = with_one_kernel();
    let clang = toolchain_with(&sandbox, "ld.lld", "exec $REAL \"$@\"");
    let reason = |variables: &str| {
        misses(&sandbox, &format!("{clang} {variables}"), "-shared one.o").concat()
    };
    assert!(reason("").ends_with("not cached because of a script or launcher in place of ld.lld"));

    sandbox.ok(&format!("cp {:?} fake/bin/ld.lld", toolchains::llvm(22).join("bin/lld")));
    sandbox.ok("mkdir libraries");
    // Only what has stood still for a while is remembered, and that is the path to test.
    let settle = |variables: &str| {
        std::thread::sleep(Duration::from_millis(3100));
        reason(variables);
        assert_eq!(reason(variables), "");
    };
    let append = |file: &str| {
        sandbox.ok(&format!("sh -c 'touch -r {file} date; echo >> {file}; touch -r date {file}'"))
    };
    let path = "LD_LIBRARY_PATH=libraries";
    settle(path);
    append("fake/bin/ld.lld");
    assert!(reason(path).contains("tool changed") && reason(path).is_empty());
    settle(path);
    sandbox.ok("cp /usr/lib/x86_64-linux-gnu/libz.so.1 libraries");
    append("libraries/libz.so.1");
    assert!(reason(path).contains("tool changed: libraries/libz.so.1"));
}

#[test]
fn steps_in_doubt_are_not_cached_and_write_their_side_outputs() {
    let sandbox = with_one_kernel();
    for (variables, arguments, side_output) in [
        ("", "-Xoffload-linker -Map=map", "map"),
        (
            "",
            "-Wl,--device-compiler=-fsave-optimization-record",
            "lib.so.amdgcn.gfx90a.img.opt.ld.yaml",
        ),
        ("LLD_REPRODUCE=all.tar", "", "all.tar"),
    ] {
        for _ in 0..2 {
            assert!(
                misses(&sandbox, variables, &format!("-shared one.o {arguments}"))
                    .concat()
                    .contains("not cached")
            );
            sandbox.ok(&format!("rm {side_output}"));
        }
    }
    assert_eq!(stats(&sandbox)["uncached_reasons"]["the option -Map"], 2);
}

/// Every file that a tool opens must be a work file, in the key, or of a kind that cannot matter.
#[test]
fn the_keys_cover_every_file_that_the_tools_open() {
    for (llvm, cuda, lto) in [(22, 12, ""), (19, 13, "-foffload-lto")] {
        let mut sandbox = Sandbox::with_llvm(llvm);
        launcher(&sandbox, "amd.hip", "-g");
        launcher(&sandbox, "nvidia.cu", "-g -foffload-lto");
        region(&sandbox, "cpu", 1, lto);
        sandbox.cuda = cuda;
        sandbox.script("ld", "true");
        let link = sandbox.link_line(&format!(
            "--ld-path=./ld -shared amd.o nvidia.o cpu.o {} -lm",
            sandbox.openmp_runtime()
        ));
        let log = sandbox.run(&format!("OFFLINK_JOBS=1 OFFLINK_LOG=trace strace -f -qq -z -y -e trace=open,openat,execve -o calls {link}")).ok().messages;

        let real = |path: &str| sandbox.path(path).canonicalize().unwrap_or(path.into());
        let calls = String::from_utf8(sandbox.read("calls")).unwrap();
        let mut checked = BTreeSet::new();
        for start in
            calls.lines().filter(|line| line.contains("execve(") && !line.contains("\"--version\""))
        {
            let tool =
                Path::new(start.split('"').nth(1).unwrap()).file_name().unwrap().to_str().unwrap();
            let reads = log
                .lines()
                .filter_map(|line| line.split_once(&format!(": {tool}: reads ")))
                .map(|parts| real(parts.1));
            let in_key: BTreeSet<_> = reads.collect();
            if in_key.is_empty() || start.contains("./ld") {
                continue;
            }
            checked.insert(tool.to_owned());
            let pid = start.split(' ').next().unwrap();
            let opens = calls
                .lines()
                .filter(|line| line.split(' ').next() == Some(pid) && line.contains(" open"));
            for path in opens.filter_map(|line| line.rsplit_once('<')?.1.split('>').next()) {
                let is_harmless = ["/proc/", "/sys/", "/dev/", "/etc/ld.so.cache"]
                    .iter()
                    .any(|start| path.starts_with(start));
                let is_work_file = Path::new(path).starts_with(sandbox.path("tmp"));
                assert!(
                    is_harmless || is_work_file || in_key.contains(Path::new(path)),
                    "{tool} opens {path}"
                );
            }
        }
        assert_eq!(checked.len(), if lto.is_empty() { 6 } else { 5 }, "{checked:?}");
    }
}

#[test]
fn the_keys_cover_every_variable_that_the_tools_ask_for() {
    const SPY: &str = r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        char *getenv(const char *name) {
          dprintf(2, "asks %s\n", name);
          return ((char *(*)(const char *))dlsym(RTLD_NEXT, "getenv"))(name);
        }"#;
    // Where temporary files go, where nvlink would look for -l, and how a checksum is computed.
    const HARMLESS: [&str; 3] = ["TMPDIR", "LIBRARY_PATH", "OPENSSL_ia32cap"];
    let (mut sandbox, arguments) = with_all_tools();
    sandbox.write("spy.c", SPY);
    sandbox.ok("cc -shared -fPIC spy.c -o spy.so");
    let mut names = BTreeSet::new();
    for cuda in [12, 13] {
        sandbox.cuda = cuda;
        let commands =
            sandbox.link(&format!("{arguments} -Wl,--save-temps,--wrapper-verbose")).ok().messages;
        for command in commands.lines().filter(|line| !line.contains("offlink-registration.o")) {
            let spied = command.replacen(
                " && ",
                &format!(" && LD_PRELOAD={:?} ", sandbox.path("spy.so")),
                1,
            );
            sandbox.write(
                "step.sh",
                if command.starts_with('(') {
                    spied
                } else {
                    format!("LD_PRELOAD=./spy.so {command}")
                },
            );
            names.extend(
                sandbox
                    .run("sh step.sh")
                    .ok()
                    .messages
                    .lines()
                    .filter_map(|line| line.strip_prefix("asks ").map(String::from)),
            );
        }
    }
    assert!(names.contains("LLD_VERSION") && names.contains("GNUTARGET"), "{names:?}");
    misses(&sandbox, "", &arguments);
    for name in names.iter().filter(|name| !HARMLESS.contains(&name.as_str())) {
        // A made-up value may well fail the link; the log comes first.
        let log = sandbox
            .run(&format!(
                "OFFLINK_LOG=info {name}=1 {}",
                sandbox.link_line(&format!("-o lib.so {arguments}"))
            ))
            .messages;
        assert!(
            log.contains(&format!("changed: {name}"))
                || log.contains(&format!("the variable {name}")),
            "{name}: {log}"
        );
    }
}

#[test]
fn damaged_entries_are_replaced() {
    let (sandbox, arguments) = with_all_tools();
    misses(&sandbox, "", &arguments);
    let expected = sandbox.read("lib.so");
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.iter_mut().rev().take(1).for_each(|b| *b ^= 1),
        |bytes| bytes.fill(0),
    ];
    for damage in damages {
        for path in cache_files(&sandbox) {
            let mut bytes = sandbox.read(&path);
            damage(&mut bytes);
            sandbox.write(path, bytes);
        }
        let reasons = misses(&sandbox, "", &arguments);
        assert!(
            reasons.len() == 7 && reasons.iter().all(|reason| reason.ends_with("damaged entry")),
            "{reasons:?}"
        );
        assert!(sandbox.read("lib.so") == expected && misses(&sandbox, "", &arguments).is_empty());
    }
}

#[test]
fn a_missing_read_only_or_full_home_costs_only_time() {
    let sandbox = with_one_kernel();
    let link = sandbox.link_line("-shared one.o -o lib.so");
    sandbox.ok(&format!("OFFLINK_CACHE=off {link}"));
    let expected = sandbox.read("lib.so");
    sandbox.ok("mkdir small");
    // A private mount gives a full and a read-only disk, also to root.
    let mounted = |options: &str| {
        format!(
            "unshare -rm sh -c 'mount -t tmpfs -o {options} none small && exec \"$@\"' - env OFFLINK_CACHE_DIR=small"
        )
    };
    let homes = [
        "XDG_CACHE_HOME= HOME=/proc/none".into(),
        "OFFLINK_CACHE_DIR=one.o".into(),
        mounted("size=8k"),
        mounted("nr_inodes=4"),
        mounted("ro"),
    ];
    for home in homes {
        let ran = sandbox.run(&format!("{home} {link}")).ok();
        assert!(ran.messages.is_empty() && sandbox.read("lib.so") == expected, "{home}");
    }
}

#[test]
fn a_cache_is_private_unless_its_folder_is_shared() {
    let sandbox = with_one_kernel();
    sandbox.ok("mkdir -m 755 own");
    sandbox.ok("mkdir -m 2770 team");
    for (folder, expected) in
        [("new", [0o600, 0o700]), ("own", [0o600, 0o700]), ("team", [0o660, 0o2770])]
    {
        misses(&sandbox, &format!("OFFLINK_CACHE_DIR={folder}"), "-shared one.o");
        let paths = sandbox.ok(&format!("find {folder} -mindepth 1"));
        let modes: BTreeSet<_> = paths
            .lines()
            .map(|path| sandbox.path(path).metadata().unwrap().permissions().mode() & 0o7777)
            .collect();
        assert_eq!(modes, expected.into(), "{folder}");
    }
    sandbox.write("team/notes", "");
    sandbox.ok("OFFLINK_CACHE_DIR=team offlink cache clear");
    assert_eq!(sandbox.list("team"), ["notes"]);
}

#[test]
fn eviction_keeps_the_limit_and_what_is_in_use() {
    let sandbox = with_one_kernel();
    let link = |variant: usize| {
        misses(
            &sandbox,
            "OFFLINK_CACHE_SIZE=100KiB",
            &format!("-shared one.o -Xoffload-linker --defsym=x={variant}"),
        )
    };
    link(0);
    for variant in 1..25 {
        link(variant);
        assert_eq!(link(0), [""; 0]);
        assert!(stats(&sandbox)["bytes"].as_u64() <= Some(100 << 10));
    }
    assert!(!link(1).is_empty());
}

/// `slow.o`, whose device link takes about a second.
fn slow_object(sandbox: &Sandbox) {
    let body = "_Pragma(\"unroll\") for (int i = 0; i < 250; i++) p[i] = p[i] / (p[i + 1] + p[i + 2] * i);";
    sandbox.compile(
        "slow.hip",
        &(0..2)
            .map(|n| format!("__global__ void k{n}(double *p) {{ {body} }}\n"))
            .collect::<String>(),
        "",
    );
}

/// Starts offlink in a process group of its own, with its messages in `NAME.log`.
fn start(sandbox: &Sandbox, variables: &str, arguments: &str, name: &str) -> Child {
    let mut command = sandbox.command(&format!(
        "{variables} offlink --linker-path=ld --wrapper-verbose -shared {arguments} -o {name}"
    ));
    let log = std::fs::File::create(sandbox.path(format!("{name}.log"))).unwrap();
    command.stdout(Stdio::null()).stderr(log).process_group(0).spawn().unwrap()
}

fn ran_lld(sandbox: &Sandbox, name: &str) -> bool {
    String::from_utf8_lossy(&sandbox.read(format!("{name}.log"))).contains("ld.lld")
}

#[test]
fn of_twenty_links_one_does_the_step_and_a_killed_one_is_replaced() {
    let sandbox = Sandbox::new();
    slow_object(&sandbox);
    let mut first = start(&sandbox, "", "slow.o", "first");
    wait_for("the first link's step", || ran_lld(&sandbox, "first"));
    kill_process_group(Pid::from_child(&first), Signal::STOP).unwrap();
    let names: Vec<_> = (0..20).map(|n| format!("out{n}")).collect();
    let links: Vec<_> = names.iter().map(|name| start(&sandbox, "", "slow.o", name)).collect();
    std::thread::sleep(Duration::from_secs(1));
    assert!(!names.iter().any(|name| ran_lld(&sandbox, name)));

    kill_process_group(Pid::from_child(&first), Signal::KILL).unwrap();
    assert!(
        links.into_iter().all(|mut link| link.wait().unwrap().success())
            && !first.wait().unwrap().success()
    );
    assert_eq!(names.iter().filter(|name| ran_lld(&sandbox, name)).count(), 1);
    assert!(names.iter().all(|name| sandbox.read(name) == sandbox.read("out0")));
}

#[test]
fn a_claim_from_another_machine_is_taken_over_when_it_stands_still() {
    let sandbox = with_one_kernel();
    misses(&sandbox, "", "-shared one.o");
    for path in cache_files(&sandbox)
        .iter()
        .filter(|path| bstr::ByteSlice::contains_str(&sandbox.read(path)[..], b"\x7fELF"))
    {
        std::fs::remove_file(path).unwrap();
        sandbox.write(path.with_extension("claim"), "another machine 1\n");
    }
    assert_eq!(
        misses(&sandbox, "", "-shared one.o"),
        ["gfx90a: ld.lld: cache miss: entry evicted"]
    );
    assert!(cache_files(&sandbox).iter().all(|path| path.extension().is_none()));
}

#[test]
fn links_that_finish_amid_kills_damage_and_eviction_have_the_right_bytes() {
    let sandbox = Sandbox::new();
    let variants = 4;
    for variant in 0..variants {
        launcher(&sandbox, &format!("amd{variant}.hip"), "--offload-arch=gfx90a,gfx1100");
        launcher(&sandbox, &format!("nvidia{variant}.cu"), "");
        assert!(
            start(
                &sandbox,
                "OFFLINK_CACHE=off",
                &format!("amd{variant}.o nvidia{variant}.o"),
                &format!("right{variant}")
            )
            .wait()
            .unwrap()
            .success()
        );
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut finished = 0;
    for _ in 0..3 {
        let arguments = |n: usize| format!("amd{0}.o nvidia{0}.o", n % variants);
        let mut links: Vec<_> = (0..32)
            .map(|n| {
                start(&sandbox, "OFFLINK_CACHE_SIZE=200KiB", &arguments(n), &format!("out{n}"))
            })
            .collect();
        let victims = random.choose_multiple(0..32, 10);
        for &victim in &victims {
            std::thread::sleep(Duration::from_millis(random.u64(0..60)));
            kill_process_group(Pid::from_child(&links[victim]), Signal::KILL).ok();
            if let Some(file) = random
                .choice(cache_files(&sandbox))
                .and_then(|path| std::fs::File::options().write(true).open(path).ok())
            {
                file.set_len(random.u64(0..3000)).ok();
            }
        }
        for (n, link) in links.iter_mut().enumerate() {
            let succeeded = link.wait().unwrap().success();
            assert!(
                succeeded || victims.contains(&n),
                "{}",
                String::from_utf8_lossy(&sandbox.read(format!("out{n}.log")))
            );
            assert!(
                !succeeded
                    || sandbox.read(format!("out{n}"))
                        == sandbox.read(format!("right{}", n % variants))
            );
            finished += usize::from(succeeded);
        }
    }
    assert!(finished >= 66);
}

#[test]
fn a_long_link_shows_progress_on_a_terminal_only() {
    let sandbox = with_one_kernel();
    let clang = toolchain_with(&sandbox, "ld.lld", "sleep 1.5; exec $REAL \"$@\"");
    let link = format!("{} --linker-path=ld -shared one.o", build_offlink("dev").display());
    assert_eq!(sandbox.run(&format!("{clang} {link}")).ok().messages, "");
    let screen = sandbox
        .ok(&format!("{clang} TERM=xterm script -qec 'stty cols 100 rows 30; {link}' /dev/null"));
    assert!(
        screen.contains("offlink: gfx90a")
            && screen.contains("0/1 steps")
            && screen.contains("ld.lld"),
        "{screen:?}"
    );
    assert!(!screen.rsplit("\u{1b}[2K").next().unwrap().contains("offlink"), "{screen:?}");
}

#[test]
fn a_file_that_assembly_code_includes_is_read_at_each_link() {
    let sandbox = with_one_kernel();
    let source =
        r#"__global__ void k() { asm(".pushsection .rodata\n.INCBIN \"data\"\n.popsection"); }"#;
    sandbox.compile("k.hip", source, "");
    for split in ["off", "max"] {
        for text in ["the first text", "the second text"] {
            sandbox.write("data", text);
            misses(&sandbox, &format!("OFFLINK_SPLIT={split}"), "-shared k.o one.o");
            let image = String::from_utf8_lossy(images(&sandbox, "lib.so")[0].bytes());
            assert!(image.contains(text), "{split}: {text}");
        }
    }
}
