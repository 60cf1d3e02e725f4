//! offlink as `clang-offload-bundler`, beside the real one.

use offlink_tests::Sandbox;

use crate::support::{launcher, targets};

const HOST: &str = "host-x86_64-pc-linux-gnu";
const HIP: &str = "hip-amdgcn-amd-amdhsa-";
const OPENMP: &str = "openmp-x86_64-pc-linux-gnu";

/// Runs both tools, which must write the same bytes to each of `outputs`.
#[track_caller]
fn same(sandbox: &Sandbox, arguments: &str, outputs: &str) {
    let results = ["clang-offload-bundler", "OFFLINK_CLANG=clang offlink bundle"].map(|tool| {
        sandbox.ok(&format!("rm -f {outputs}"));
        sandbox.ok(&format!("{tool} {arguments}"));
        Vec::from_iter(outputs.split(' ').map(|output| sandbox.read(output)))
    });
    assert!(results[0] == results[1], "LLVM {}: {arguments}", sandbox.llvm);
}

fn with_parts(llvm: u32) -> Sandbox {
    let sandbox = Sandbox::with_llvm(llvm);
    sandbox.write("h", "host\n");
    sandbox.write("a", "first, without a line end");
    sandbox.write("b", "");
    sandbox
}

#[test]
fn every_type_matches_upstream_in_any_order_and_in_part() {
    for llvm in 19..=22 {
        let sandbox = with_parts(llvm);
        let nvptx = "openmp-nvptx64-nvidia-cuda--sm_80";
        for kind in ["i", "ii", "cui", "hipi", "d", "s", "ll", "bc", "gch", "ast", "o"] {
            let inputs = "-input=a -input h --input=b -output=all -bundle-align=24";
            same(
                &sandbox,
                &format!(
                    "-type={kind} -targets={HIP}-gfx90a:xnack+,{HOST} -targets={nvptx} {inputs}"
                ),
                "all",
            );
            if llvm == 22 || kind == "o" {
                let unbundle = format!("-type={kind} -unbundle -input=all -output=x");
                same(
                    &sandbox,
                    &format!("{unbundle} -output=y -targets={HOST},{HIP}-gfx90a:xnack+"),
                    "x y",
                );
                assert_eq!(
                    [sandbox.read("x"), sandbox.read("y")],
                    [sandbox.read("h"), sandbox.read("a")]
                );
                same(&sandbox, &format!("{unbundle} -targets={nvptx}"), "x");
                let listed = sandbox.ok(&format!("offlink bundle -type={kind} -list -input=all"));
                assert!(
                    listed.starts_with(&format!("{HIP}-gfx90a:xnack+\n{HOST}-\nopenmp-nvptx64")),
                    "{listed}"
                );
            }
        }
    }
}

#[test]
fn objects_match_upstream_whoever_assembled_them() {
    let sandbox = with_parts(22);
    sandbox.write("f.cpp", "template <int> int t() { static int n; return n++; } thread_local char big[99];\nint f() { return t<1>() + big[2]; }");
    for compiler in [
        "clang -g -ffunction-sections",
        "g++ -g",
        "clang --target=i686-linux",
        "clang --target=x86_64-pc-windows-msvc",
    ] {
        sandbox.ok(&format!("{compiler} -c f.cpp"));
        let targets = format!("-type=o -targets={OPENMP},{HOST}");
        same(&sandbox, &format!("{targets} -input=a -input=f.o -output=all.o -compress"), "all.o");
        same(
            &sandbox,
            &format!("{targets} -unbundle -input=all.o -output=x -output=host.o"),
            "x host.o",
        );
    }
    let printed = sandbox.run(&format!("offlink bundle -type=o -targets={HOST},{OPENMP} -input=f.o -input=a -output=none.o -###")).ok().messages;
    let section = format!("__CLANG_OFFLOAD_BUNDLE__{OPENMP}-");
    assert!(printed.contains("llvm-objcopy\" \"--add-section="), "{printed}");
    assert!(printed.ends_with(&format!("\"--add-section={section}=a\" \"--set-section-flags={section}=readonly,exclude\" \"--\" \"f.o\" \"none.o\"\n")));
    assert!(!sandbox.path("none.o").exists() && sandbox.list("tmp").is_empty());

    // After `ld -r` the sections are in the middle, and have symbols.
    sandbox.ok("g++ -fPIC -c f.cpp");
    sandbox.ok(&format!(
        "offlink bundle -type=o -targets={HOST},{OPENMP} -input=f.o -input=a -output=all.o"
    ));
    sandbox.ok("ld -r all.o -o moved.o");
    sandbox.ok(&format!(
        "offlink bundle -type=o -targets={HOST} -unbundle -input=moved.o -output=host.o"
    ));
    assert_eq!(sandbox.ok("clang-offload-bundler -type=o -list -input=host.o"), "");
    sandbox.ok("cc -shared host.o");
}

#[test]
fn requests_are_matched_by_kind_and_features() {
    let sandbox = with_parts(22);
    same(
        &sandbox,
        &format!(
            "-type=bc -targets=hipv4-amdgcn-amd-amdhsa--gfx90a,{HIP}-gfx906:xnack- -input=a -input=h -output=all"
        ),
        "all",
    );
    let unbundle = "-type=bc -unbundle -input=all -output=x -allow-missing-bundles";
    for (request, expected) in [
        ("hip-amdgcn-amd-amdhsa--gfx90a:xnack+", "a"),
        ("hipv4-amdgcn-amd-amdhsa--gfx906:sramecc+:xnack-", "h"),
        ("hip-amdgcn-amd-amdhsa--gfx906", "b"),
        ("openmp-amdgcn-amd-amdhsa--gfx90a", "b"),
        ("openmp-amdgcn-amd-amdhsa--gfx90a -hip-openmp-compatible", "a"),
    ] {
        same(&sandbox, &format!("{unbundle} -targets={request}"), "x");
        assert_eq!(sandbox.read("x"), sandbox.read(expected), "{request}");
    }
    let both = format!("-targets={HIP}-gfx90a:xnack+,{HIP}-gfx90a:xnack- -output=x -output=y");
    sandbox
        .run(&format!("offlink bundle -type=bc -unbundle -input=all {both}"))
        .fails_with(&["Can't find bundles for", "xnack-"]);
    sandbox
        .ok(&format!("offlink bundle -type=bc -unbundle -input=all {both} -allow-missing-bundles"));
    assert_eq!([sandbox.read("x"), sandbox.read("y")], [sandbox.read("a"), sandbox.read("a")]);
    // Features conflict only within one kind.
    let kinds = format!("-targets={HOST},{HIP}-gfx90a:xnack+,openmp-amdgcn-amd-amdhsa--gfx90a");
    same(&sandbox, &format!("-type=bc {kinds} -input=h -input=a -input=h -output=x"), "x");

    sandbox.compile("plain.c", "int f;", "");
    for (kind, input) in [("i", "h"), ("bc", "h"), ("o", "plain.o")] {
        let arguments = format!(
            "-type={kind} -unbundle -input={input} -targets={HOST},{OPENMP} -output=x -output=y"
        );
        same(&sandbox, &format!("{arguments} -allow-missing-bundles"), "x y");
        assert_eq!(sandbox.read("x"), sandbox.read(input));
        assert_eq!(sandbox.ok(&format!("offlink bundle -type={kind} -list -input={input}")), "");
    }
    // Upstream crashes on this.
    sandbox.ok(&format!("offlink bundle -type=o -targets={HIP}-gfx90a -input=plain.o -output=all"));
    assert!(sandbox.read("all").starts_with(b"__CLANG_OFFLOAD_BUNDLE__"));
}

#[test]
fn archives_match_upstream() {
    for llvm in [19, 22] {
        let sandbox = with_parts(llvm);
        launcher(
            &sandbox,
            "a_long_member_name.hip",
            "--no-offload-new-driver --offload-arch=gfx90a,gfx908",
        );
        launcher(&sandbox, "x.hip", "--no-offload-new-driver --offload-arch=gfx90a:xnack+");
        sandbox.compile("plain.c", "int f;", "");
        let cpu = format!(
            "-type=o -targets={HOST},{OPENMP} -input=plain.o -input=plain.o -output=cpu.obj"
        );
        sandbox.ok(&format!("offlink bundle {cpu}"));
        sandbox.ok(&format!(
            "offlink bundle -type=bc -compress -targets={HIP}-gfx90a -input=a -output=packed.bc"
        ));
        sandbox.ok("llvm-ar rc lib.a a_long_member_name.o plain.o x.o cpu.obj packed.bc");
        sandbox.ok("llvm-ar rcT thin.a a_long_member_name.o x.o");
        let targets =
            format!("-targets={HIP}-gfx90a:xnack+,{HIP}-gfx908,{HIP}-gfx942,{OPENMP},{HOST}");
        let outputs = "-output=1.a -output=2.a -output=3.a -output=4.a -output=5.a";
        let arguments = format!("-type=a -unbundle -check-input-archive {targets} {outputs}");
        for archive in ["lib.a", "thin.a"] {
            same(
                &sandbox,
                &format!("{arguments} -input={archive} -allow-missing-bundles"),
                "1.a 2.a 3.a 4.a 5.a",
            );
        }
        assert_eq!(sandbox.read("3.a"), b"!<arch>\n");
        sandbox.ok("rm 1.a");
        sandbox.run(&format!("offlink bundle {arguments} -input=lib.a")).fails_with(&[&format!(
            "no compatible code object found for the target '{HIP}-gfx942' in heterogeneous archive library: lib.a"
        )]);
        assert!(!sandbox.path("1.a").exists());

        let section = format!("__CLANG_OFFLOAD_BUNDLE__{HIP}-gfx90a");
        sandbox.ok(&format!("llvm-objcopy --add-section={section}=a x.o clash.o"));
        sandbox.ok("llvm-ar rc clash.a clash.o");
        sandbox.run(&format!("offlink bundle {arguments} -input=clash.a")).fails_with(&[
            "conflicting TargetIDs [gfx90a, gfx90a:xnack+] found in clash.o of clash.a",
        ]);
    }
}

#[test]
fn each_tool_reads_what_the_other_compresses() {
    for llvm in 19..=22 {
        let sandbox = with_parts(llvm);
        sandbox.write("a", "a kernel\n".repeat(if llvm == 22 { 1_000_000 } else { 100 }));
        let tools = ["clang-offload-bundler", "offlink bundle"];
        for (kind, writer, reader) in [("o", 0, 1), ("o", 1, 0), ("hipi", 0, 1), ("hipi", 1, 0)] {
            let common = format!("-type={kind} -targets={HIP}-gfx90a");
            sandbox.ok(&format!("{} {common} -input=a -output=all -compress -compression-level=9 -bundle-align=4096", tools[writer]));
            assert!(sandbox.read("all").starts_with(b"CCOB") && sandbox.read("all").len() < 4000);
            let read = sandbox
                .run(&format!("{} {common} -unbundle -input=all -output=x -verbose", tools[reader]))
                .ok();
            assert!(read.messages.contains("Hashes match: Yes"), "{}", read.messages);
            assert!(sandbox.read("x") == sandbox.read("a"));
        }
    }
}

#[test]
fn compression_obeys_its_variables_and_old_and_joined_bundles_are_read() {
    let sandbox = with_parts(22);
    let bundle = |variables: &str, arch: &str| {
        let line = format!(
            "{variables} offlink bundle -type=bc -targets={HIP}-{arch} -input=a -output={arch}"
        );
        (sandbox.run(&line).ok().messages, sandbox.read(arch))
    };
    let on = "OFFLOAD_BUNDLER_COMPRESS=1 OFFLOAD_BUNDLER_VERBOSE=1";
    let (said, third) = bundle(
        &format!("{on} OFFLOAD_BUNDLER_COMPRESSION_LEVEL=7 COMPRESSED_BUNDLE_FORMAT_VERSION=3"),
        "gfx906",
    );
    assert!(
        said.contains("format version: 3\n") && said.contains("Compression level: 7\n"),
        "{said}"
    );
    let (said, second) = bundle(&format!("{on} OFFLOAD_BUNDLER_COMPRESSION_LEVEL=x"), "gfx908");
    assert!(
        said.contains("Invalid value")
            && said.contains("format version: 2\n")
            && said.contains("level: 3\n"),
        "{said}"
    );
    let (said, plain) = bundle(&format!("{on} OFFLOAD_BUNDLER_IGNORE_ENV_VAR=1"), "gfx90a");
    assert!(said.is_empty() && plain.starts_with(b"__CLANG"));
    sandbox.write("joined", [&third[..], &[0; 9], &second, &plain].concat());
    let expected = ["gfx906", "gfx908", "gfx90a"].map(|arch| format!("{HIP}-{arch}\n")).concat();
    assert_eq!(sandbox.ok("offlink bundle -type=o -list -input=joined"), expected);

    // Version 1 with zlib, which no installed tool writes.
    let mut old = [&b"CCOB\x01\0\0\0"[..], &(plain.len() as u32).to_le_bytes(), &[0; 8]].concat();
    std::io::copy(&mut flate2::read::ZlibEncoder::new(&plain[..], Default::default()), &mut old)
        .unwrap();
    sandbox.write("old", old);
    same(&sandbox, &format!("-type=bc -unbundle -targets={HIP}-gfx90a -input=old -output=x"), "x");
}

#[test]
fn the_driver_s_separate_steps_give_the_same_files() {
    for llvm in 19..=22 {
        let sandbox = Sandbox::with_llvm(llvm);
        sandbox.write(
            "k.hip",
            "#include \"gpu.h\"\n__global__ void k() {}\nint main() { k<<<1, 1>>>(); }",
        );
        let gpus = "--no-offload-new-driver -fgpu-rdc -nogpuinc -nogpulib --offload-arch=gfx90a,gfx1100 -cuid=1";
        let steps = [
            "-E k.hip -o k.hipi",
            "-M k.hip -o k.d",
            "-S k.hip -o k.s",
            "-S -emit-llvm k.hip -o k.ll",
            "-c -emit-llvm k.hip -o k.bc",
            "-c k.hipi -o k.o",
        ];
        for step in steps.into_iter().step_by(if llvm == 22 { 1 } else { 5 }) {
            let output = step.rsplit(' ').next().unwrap();
            let files = [String::new(), format!("-B {}", sandbox.shims())].map(|tools| {
                let ran =
                    sandbox.run(&format!("{} {tools} -v {gpus} {step}", sandbox.clang())).ok();
                assert_eq!(
                    ran.messages.contains("shims/clang-offload-bundler"),
                    !tools.is_empty(),
                    "{step}"
                );
                sandbox.read(output)
            });
            assert!(files[0] == files[1], "LLVM {llvm}: {step}");
        }
        sandbox.ok(&format!(
            "{} -B shims {gpus} --hip-link -no-hip-rt k.o {} -o app",
            sandbox.clang(),
            sandbox.recorder()
        ));
        // Clang 21's old driver drops all but one GPU before it calls any tool.
        let expected = if llvm == 21 { "gfx90a" } else { "gfx1100 gfx90a" };
        assert_eq!(targets(&sandbox, "app"), expected);
    }
}

#[test]
fn streams_and_odd_paths_work() {
    let sandbox = with_parts(22);
    sandbox.write("a, b", "device");
    sandbox.write("args", format!("-type=i\r\n-targets={HOST},{OPENMP}\r\n"));
    sandbox.script(
        "pipe",
        &format!(
            "echo host | ./{}/clang-offload-bundler @args -input=- '-input=a, b' -output=- |
        ./shims/clang-offload-bundler @args -unbundle -inputs=- -outputs=/dev/null,-",
            sandbox.shims()
        ),
    );
    let ran = sandbox.run("./pipe").ok();
    assert_eq!(ran.output, "device");
    assert!(ran.messages.contains("warning: -inputs is deprecated, use -input instead"));
    assert!(sandbox.ok("offlink bundle --help").contains("--allow-missing-bundles"));
}

#[test]
fn errors_have_upstream_s_texts_and_leave_nothing() {
    let sandbox = with_parts(22);
    sandbox.write("packed", b"CCOB\x02\0\x01\0\x20\0\0\0\x20\0\0\0damaged damaged!");
    sandbox.ok(&format!("offlink bundle -type=bc -targets={HOST} -input=a -output=whole"));
    sandbox.write("cut", &sandbox.read("whole")[..70]);
    let before = (sandbox.shims(), sandbox.list(".")).1;
    let cases = "\
        -list => for the --type option: must be specified at least once!
        -type=xx -list -input=a => 'xx': invalid file type specified
        -type=i -nonsense => Unknown command line argument '-nonsense'
        -type=i -input=a -targets=H => no output file specified!
        -type=i -input=a -output=x => for the --targets option: must be specified at least once!
        -type=i -input=none -output=x -targets=H => 'none': No such file or directory
        -type=i -input=a -output=none/x -targets=H => 'none/x': No such file or directory
        -type=bc -unbundle -allow-missing-bundles -input=whole -output=x -output=none/y -targets=H,O => 'none/y'
        -type=i -input=a -inputs=b => -inputs and -input cannot be used together, use only -input instead
        -type=i -output=a -outputs=b => -outputs and -output cannot be used together
        -type=i -input=a -output=x -targets=H,O => number of input files and targets should match in bundling mode
        -type=i -input=a -output=x -output=y -targets=H => only one output file supported in bundling mode
        -type=i -unbundle -input=a -output=x -targets=H,O => number of output files and targets should match in unbundling mode
        -type=i -unbundle -input=a -input=b -output=x -targets=H => only one input file supported in unbundling mode
        -type=i -list -unbundle -input=a => -unbundle and -list cannot be used together
        -type=i -list -input=a -input=b => only one input file supported for -list
        -type=i -list -input=a -output=x => -outputs option is invalid for -list
        -type=i -list -input=a -targets=H => -targets option is invalid for -list
        -type=a -input=a -output=x -targets=H => Archive files are only supported for unbundling
        -type=i -inputs=a,b -output=x -targets=H,H => Duplicate targets are not allowed
        -type=i -input=a -output=x -targets=cuda-x86_xx-a-b => invalid target 'cuda-x86_xx-a-b', unknown offloading kind 'cuda', unknown target triple 'x86_xx-a-b'
        -type=i -input=a -output=x -targets=host-x86_64 => Targets need to follow the format
        -type=i -input=a -output=x -targets=O => expecting exactly one host target but got 0
        -type=i -inputs=a,b -output=x -targets=G,G:xnack+ => Cannot bundle inputs with conflicting targets: 'G' and 'G:xnack+'
        -type=i -unbundle -input=a -outputs=x,y -targets=O,H => Can't find bundles for H- and O-
        -type=i -unbundle -input=a -outputs=x,y,z -targets=O,H,G => Can't find bundles for G, H-, and O-
        -type=bc -list -input=packed => Failed to decompress input:
        -type=bc -unbundle -allow-missing-bundles -input=cut -output=x -targets=H => 'cut': an offload bundle is cut short
        -type=bc -input=a -output=x -targets=H -bundle-align=0 => for the --bundle-align option";
    for case in cases.lines() {
        let case =
            case.replace('H', HOST).replace('O', OPENMP).replace('G', &format!("{HIP}-gfx90a"));
        let (arguments, message) = case.split_once(" => ").unwrap();
        sandbox
            .run(&format!("./shims/clang-offload-bundler {arguments}"))
            .fails_with(&["clang-offload-bundler: error: ", message]);
    }
    assert_eq!(sandbox.list("."), before);
}
