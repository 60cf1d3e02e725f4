//! offlink as `clang-offload-packager` and `llvm-offload-binary`, beside the real ones.

use offlink_tests::Sandbox;

use crate::support::{launcher, region};

/// Runs both tools, each in a new folder, where they must write the same files. Returns their names.
#[track_caller]
fn same(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let results = ["clang-offload-packager", "OFFLINK_CLANG=clang offlink package"].map(|tool| {
        sandbox.ok("rm -rf out");
        sandbox.ok("mkdir out");
        let status = sandbox
            .command(&format!("{tool} {arguments}"))
            .current_dir(sandbox.path("out"))
            .output()
            .unwrap();
        assert!(status.status.success(), "{tool} {arguments}: {status:?}");
        Vec::from_iter(
            sandbox.list("out").into_iter().map(|name| (sandbox.read(format!("out/{name}")), name)),
        )
    });
    assert!(results[0] == results[1], "LLVM {}: {arguments}", sandbox.llvm);
    sandbox.list("out")
}

#[test]
fn packages_match_those_of_each_llvm() {
    for llvm in 19..=22 {
        let sandbox = Sandbox::with_llvm(llvm);
        sandbox.compile("code.c", "int f;", "-flto");
        for name in ["a.cubin", "b.ptx", "c.s", "d.fatbin", "e.spv"] {
            sandbox.write(name, name);
        }
        let images = [
            "file=../code.o,triple=amdgcn-amd-amdhsa,arch=gfx90a:xnack+,kind=hip,feature=+a,feature=+b",
            "kind=cuda,arch=sm_80,triple=nvptx64-nvidia-cuda,file=../a.cubin,file=../b.ptx",
            "file=../c.s,triple=x86_64-pc-linux-gnu,arch=,kind=openmp",
            "file=../e.spv,triple=spirv64-intel,kind=openmp",
            "file=../d.fatbin,triple=x,kind=unheard-of",
        ];
        same(&sandbox, &format!("-o all.bin --image={}", images.join(" --image ")));
        sandbox.ok("mv out/all.bin .");
        let names = same(
            &sandbox,
            "../all.bin --image=kind=cuda --image=triple=x --image=file=hip,kind=hip --image=arch=none",
        );
        assert_eq!(
            names,
            [
                "all-nvptx64-nvidia-cuda-sm_80.0.cubin",
                "all-nvptx64-nvidia-cuda-sm_80.1.",
                "all-x-.0.fatbin",
                "hip"
            ]
        );
        same(&sandbox, "-o empty.bin");
    }
}

#[test]
fn images_are_extracted_from_objects_bitcode_archives_and_programs() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "--offload-arch=gfx90a,gfx908");
    launcher(&sandbox, "two.hip", "-flto");
    region(&sandbox, "three", 3, "");
    sandbox.ok("llvm-ar rc lib.a one.o two.o three.o");
    sandbox.link(&format!("-shared three.o {} -o lib.so", sandbox.recorder())).ok();
    sandbox.ok("llvm-offload-binary -o p.bin --image=file=one.hip,triple=t,arch=gfx90a");
    sandbox.ok("clang --target=x86_64-pc-windows-msvc -x c /dev/null -c -Xclang -fembed-offload-object=p.bin -o coff.obj");
    for (input, count) in
        [("one.o", 1), ("two.o", 1), ("lib.a", 3), ("lib.so", 1), ("coff.obj", 1), ("gpu.h", 0)]
    {
        assert_eq!(
            same(&sandbox, &format!("../{input} --image=arch=gfx90a --image=kind=openmp")).len(),
            count,
            "{input}"
        );
    }
    for input in ["one.o", "lib.a"] {
        assert_eq!(
            same(&sandbox, &format!("../{input} --archive --image=file=hip.a,kind=hip")),
            ["hip.a"]
        );
    }
    let warned = sandbox.run("offlink package lib.a --image=file=last,arch=gfx90a").ok().messages;
    assert!(warned.contains("Multiple inputs match to a single file, 'last'"));
    assert_eq!(
        sandbox.run("offlink package lib.a --image=file=named,member=two.o").ok().messages,
        ""
    );
    assert_eq!(sandbox.read("named"), sandbox.read("last"));
}

#[test]
fn the_driver_writes_the_same_objects_with_either_tool() {
    for llvm in 19..=23 {
        let sandbox = Sandbox::with_llvm(llvm);
        let objects = [String::new(), format!("-B {}", sandbox.shims())].map(|tools| {
            launcher(
                &sandbox,
                "k.hip",
                &format!("{tools} -cuid=1 --offload-arch=gfx90a:xnack+,gfx1100"),
            );
            sandbox.read("k.o")
        });
        assert!(objects[0] == objects[1], "LLVM {llvm}");
    }
}

#[test]
fn bad_requests_and_files_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.ok("offlink package -o p.bin --image=file=gpu.h,triple=../up,mine=1");
    sandbox.ok("offlink package p.bin --image=mine=1");
    assert_eq!(sandbox.read("p-.._up-.0."), sandbox.read("gpu.h"));
    sandbox.write("cut.bin", &sandbox.read("p.bin")[..200]);
    for (arguments, message) in [
        (
            "p.bin -o x",
            "Packaging to an output file and extracting from an input file are mutually exclusive.",
        ),
        ("-o x --image=triple=t", "'file' is a required image arguments"),
        ("-o x --image=file=none", "'none': No such file or directory"),
        ("-o x --image=file=a,b.o", "cannot hold one"),
        ("p.bin --archive --image=mine=1", "must have a 'file'"),
        ("cut.bin --image=file=x", "'cut.bin': the embedded device code is cut short"),
    ] {
        sandbox.run(&format!("offlink package {arguments}")).fails_with(&[message]);
    }
    assert!(!sandbox.path("x").exists());
    assert!(sandbox.ok("offlink package").contains("--archive"));
}
