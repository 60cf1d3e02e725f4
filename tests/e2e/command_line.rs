//! The wrapper's options, and what reaches the host linker.

use std::os::unix::ffi::OsStrExt;

use offlink_tests::Sandbox;

use crate::support::*;

/// A sandbox with `./ld`, which prints its arguments, one on each line.
fn with_printing_linker() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.script("ld", r#"printf '%s\n' "$@""#);
    sandbox
}

#[test]
fn other_words_reach_the_linker_unchanged_and_in_order() {
    let sandbox = with_printing_linker();
    sandbox.write("more.rsp", "\u{feff}--save-temps -omagic\r\n'a b.o'");
    let line = "offlink --linker-path=./ld -- -oapp -Ldir --library=:x --compress @more.rsp -rpath=/a -r -compress";
    let printed = sandbox.ok(&format!("{line} -nostdlib"));
    assert_eq!(printed, "-oapp\n-Ldir\n--library=:x\n-omagic\na b.o\n-rpath=/a\n-r\n-nostdlib\n");
}

/// Whether nothing of these arguments reaches the host linker.
fn is_consumed(arguments: &str) -> bool {
    let arguments = Vec::from_iter(arguments.split(' ').map(Into::into));
    offlink_args::CommandLine::parse(&arguments).is_ok_and(|line| line.host.arguments.is_empty())
}

#[test]
fn every_option_of_every_upstream_version_is_consumed() {
    for llvm in [19, 20, 21, 22] {
        let help = Sandbox::with_llvm(llvm).ok("clang-linker-wrapper --help-hidden");
        let names =
            help.lines().filter_map(|line| line.strip_prefix("  -")?.split([' ', '=']).next());
        let for_the_host = [
            "o",
            "-output",
            "L",
            "l",
            "r",
            "-relocatable",
            "-library",
            "-library-path",
            "-sysroot",
            "v",
            "-v",
            "-",
            "-help",
            "help",
            "-version",
            "-rpath",
            "rpath",
        ];
        let names: Vec<_> = names
            .filter(|name| !for_the_host.contains(name) && !name.ends_with("whole-archive"))
            .collect();
        assert!(names.len() > 20);
        for name in names {
            let forms = ["", "=1", "=O1", " value"].map(|value| format!("-{name}{value}"));
            assert!(forms.iter().any(|form| is_consumed(form)), "LLVM {llvm} has -{name}");
        }
    }
}

#[test]
fn version_and_help_are_offlink_s_only_without_a_linker() {
    let sandbox = with_printing_linker();
    assert!(sandbox.ok("offlink --version").starts_with("offlink 0."));
    assert_eq!(sandbox.ok("offlink --linker-path=./ld --version"), "--version\n");
    sandbox.ok("offlink shims bin");
    assert!(sandbox.ok("./bin/clang-linker-wrapper --help").contains("--wrapper-jobs"));
    sandbox.run("./bin/clang-linker-wrapper a.o").fails_with(&["--linker-path"]);
    sandbox
        .run("offlink --linker-path=./ld --wrapper-jobs=0")
        .fails_with(&["--wrapper-jobs is '0'"]);
}

#[test]
fn shims_can_be_renewed_but_replace_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.ok("offlink shims bin");
    sandbox.ok("offlink shims bin");
    sandbox.write("llvm/clang-linker-wrapper", "LLVM's");
    sandbox.run("offlink shims llvm").fails_with(&["is not a link to offlink"]);
    assert_eq!(sandbox.read("llvm/clang-linker-wrapper"), b"LLVM's");
}

#[test]
fn a_dry_run_says_why_members_are_in_and_writes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "user.hip",
        "__device__ int helper(); __global__ void k(int *p) { *p = helper(); }",
        "",
    );
    sandbox.compile("helper.hip", "__device__ int helper() { return 1; }", "");
    launcher(&sandbox, "one.hip", "");
    main_calling(&sandbox, &["one"]);
    sandbox.ok("llvm-ar rc 'lib $(x).a' helper.o one.o");
    let line = sandbox.link_line(
        "main.o user.o 'lib $(x).a' -o app -Wl,--dry-run,--save-temps,--wrapper-time-trace=t",
    );
    let before = sandbox.list(".");

    let plan = sandbox.ok(&line);
    let job = "# job gfx90a (HIP)\n#   user.o\n#   lib $(x).a(one.o): the host needs one\n\
        #   lib $(x).a(helper.o): device code needs helper()\n";
    assert!(plan.starts_with(job), "{plan}");
    assert!(plan.contains(" 'lib $(x).a' "), "{plan}");
    let json: serde_json::Value =
        serde_json::from_str(&sandbox.ok(&format!("{line},--json"))).unwrap();
    assert_eq!(json["jobs"][0]["inputs"][1]["name"], "lib $(x).a(one.o)");
    assert_eq!((sandbox.list("."), sandbox.list("tmp")), (before, vec![]));
}

#[test]
fn saved_files_let_the_printed_commands_run_again() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.cu", "-foffload-lto");
    main_calling(&sandbox, &["one"]);
    let commands = sandbox
        .link(&format!(
            "main.o one.o {} -o app -Wl,--save-temps,--wrapper-verbose",
            sandbox.recorder()
        ))
        .ok()
        .messages;
    let (program, image) = (sandbox.read("app"), sandbox.read("app.offlink/sm_80.img"));
    sandbox.ok("rm app app.offlink/sm_80.img app.offlink/sm_80.lto.ptx");
    sandbox.write("replay.sh", commands);
    sandbox.ok("sh -e replay.sh");
    assert!(sandbox.read("app") == program && sandbox.read("app.offlink/sm_80.img") == image);
}

#[test]
fn the_time_trace_has_a_lane_for_each_process() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "--offload-arch=gfx90a,gfx1100");
    sandbox.link("-shared one.o -o lib.so -Wl,--wrapper-time-trace=trace.json").ok();
    let trace: serde_json::Value = serde_json::from_slice(&sandbox.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let lanes = events.iter().filter(|event| event["ph"] == "M");
    let mut names: Vec<_> =
        lanes.clone().map(|lane| lane["args"]["name"].as_str().unwrap()).collect();
    names.sort();
    assert_eq!(names, ["ld", "ld.lld gfx1100", "ld.lld gfx90a", "offlink"]);
    for lane in lanes {
        assert!(events.iter().any(|event| event["ph"] == "X"
            && event["pid"] == lane["pid"]
            && event["dur"].as_u64() > Some(0)));
    }
}

#[test]
fn a_fat_binary_alone_has_upstream_s_bytes() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "amd.hip", "--offload-arch=gfx90a:xnack+,gfx90a:xnack-,gfx1100");
    launcher(&sandbox, "nvidia.cu", "--offload-arch=sm_80,sm_90");
    for input in ["amd.o", "nvidia.o"] {
        sandbox.ok(&format!(
            "clang-linker-wrapper --emit-fatbin-only --linker-path=none {input} -o theirs"
        ));
        sandbox.ok(&format!("offlink --emit-fatbin-only {input} -o ours"));
        assert!(sandbox.read("ours") == sandbox.read("theirs"), "{input}");
    }
}

#[test]
fn an_overriding_image_is_registered_as_it_is() {
    let sandbox = Sandbox::new();
    region(&sandbox, "one", 1, "");
    main_calling(&sandbox, &["one"]);
    let rest = format!("main.o one.o {}", sandbox.openmp_runtime());
    sandbox.link(&format!("{rest} -o first")).ok();
    extract_image(&sandbox, "first");
    region(&sandbox, "one", 2, "");
    sandbox.link(&format!("{rest} -Wl,--override-image=openmp=image -o app")).ok();
    assert_eq!(sandbox.ok("./app"), "1\n");
}

#[test]
fn llvm_19_s_bitcode_options_add_to_jobs() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "user.hip",
        "__device__ int helper(); __global__ void k(int *p) { *p = helper(); }",
        "",
    );
    sandbox.compile(
        "helper.hip",
        "__device__ int helper() { return 1; }",
        "--offload-device-only -emit-llvm --no-gpu-bundle-output",
    );
    for option in [
        "--bitcode-library=hip-amdgcn-amd-amdhsa-gfx90a=helper.o",
        "--builtin-bitcode=amdgcn-amd-amdhsa=helper.o",
    ] {
        sandbox.link(&format!("-shared user.o -Wl,{option} -o lib.so")).ok();
    }
}

#[test]
fn names_need_not_be_utf_8() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.cu", "");
    let [folder, object] = [&b"t\xe9, m=p"[..], b"\xff \"o\".o"].map(std::ffi::OsStr::from_bytes);
    sandbox.write(object, sandbox.read("one.o"));
    std::fs::create_dir(sandbox.path(folder)).unwrap();
    let mut link = sandbox.command(&sandbox.link_line("-shared -o lib.so"));
    assert!(link.arg(object).env("TMPDIR", folder).status().unwrap().success());
    assert_eq!(targets(&sandbox, "lib.so"), "sm_80");
}

#[test]
fn a_line_too_long_for_the_kernel_works_with_every_linker() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    sandbox.ok(r#"cp one.o 'a "b" \c.o'"#);
    let padding = format!("-L{}\n", "x".repeat(200)).repeat(40_000);
    sandbox.write("long.rsp", padding + r#"'a "b" \\c.o'"#);
    for linker in LINKERS {
        sandbox.link(&format!("-fuse-ld={linker} -shared -nostdlib -Wl,@long.rsp -o lib.so")).ok();
        assert_eq!(targets(&sandbox, "lib.so"), "gfx90a");
    }
}

#[test]
fn llvm_s_own_help_is_lld_s() {
    let sandbox = Sandbox::new();
    for option in ["-mllvm --help", "--offload-opt=--help"] {
        assert!(
            sandbox.ok(&format!("offlink --linker-path=ld {option}")).contains("--amdgpu-"),
            "{option}"
        );
    }
}

#[test]
fn tools_are_found_beside_a_link_to_offlink_only_on_request() {
    let sandbox = Sandbox::new();
    crate::support::launcher(&sandbox, "k.hip", "");
    sandbox.shims();
    sandbox.script("shims/ld.lld", "echo LLD 22.0.0");
    let plan = |option| {
        sandbox.ok(&format!("./shims/clang-linker-wrapper --linker-path=ld --dry-run k.o {option}"))
    };
    assert!(
        plan("--no-canonical-prefixes").contains("shims/ld.lld")
            && !plan("").contains("shims/ld.lld")
    );
}

#[test]
fn an_offload_binary_of_a_later_version_is_refused_by_its_number() {
    let sandbox = Sandbox::new();
    sandbox.ok("offlink package -o k.bin --image=file=gpu.h,triple=amdgcn,arch=gfx90a,kind=hip");
    let mut bytes = sandbox.read("k.bin");
    bytes[4] = 3;
    sandbox.write("k.bin", bytes);
    sandbox.run("offlink --emit-fatbin-only k.bin -o out").fails_with(&["k.bin", "has version 3"]);
}
