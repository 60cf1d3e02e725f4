//! Compressed fat binaries, and images past 2 GB.

use offlink_tests::Sandbox;

use crate::support::{images, launcher, linked_kernels, main_calling, region};

#[test]
fn compressed_fat_binaries_hold_the_same_images_and_come_from_the_cache() {
    for (file, archs, cuda) in
        [("k.hip", "gfx90a,gfx908", 12), ("k.cu", "sm_80,sm_90", 12), ("k.cu", "sm_90,sm_120", 13)]
    {
        let mut sandbox = Sandbox::new();
        sandbox.cuda = cuda;
        let ptx = if cuda == 13 { "--cuda-feature=+ptx87" } else { "" };
        launcher(&sandbox, file, &format!("--offload-arch={archs} {ptx}"));
        main_calling(&sandbox, &["k"]);
        let [plain, packed] = ["", "-Wl,--compress"].map(|option| {
            assert_eq!(linked_kernels(&sandbox, &format!("main.o k.o {option}")), "k_kernel");
            sandbox.link(&format!("k.o {option} -Wl,--emit-fatbin-only -o fat")).ok();
            (
                Vec::from_iter(images(&sandbox, "app").iter().map(|image| image.bytes())),
                sandbox.read("fat"),
            )
        });
        assert!(
            plain.0 == packed.0 && plain.0.len() == 2 && packed.1.len() < plain.1.len() * 2 / 3,
            "{archs}"
        );
        let log = sandbox
            .link("k.o -Wl,--compress,--emit-fatbin-only,--offlink-log=debug -o fat")
            .ok()
            .messages;
        assert!(log.contains(": hit") && !log.contains("miss"), "{log}");

        if file == "k.cu" {
            let mut line = "fatbinary -64 --compress-all --create theirs".to_owned();
            for (number, image) in images(&sandbox, "app").iter().enumerate() {
                sandbox.write(format!("{number}.cubin"), image.bytes());
                line += &format!(
                    " --image3=kind=elf,sm={},file={number}.cubin",
                    &image.target.to_string()[3..]
                );
            }
            sandbox.ok(&line);
            assert!(sandbox.read("theirs") == packed.1, "{archs}");
        }
    }
}

#[test]
#[ignore = "writes 12 GB"]
fn images_past_2_gb_link_and_run_in_little_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("table.s", ".section .rodata\n.globl table\ntable: .zero 1150000000\n");
    for arch in ["gfx90a", "gfx908"] {
        sandbox.ok(&format!("clang --target=amdgcn-amd-amdhsa -mcpu={arch} -nogpulib -c table.s"));
        crate::support::package(
            &sandbox,
            &format!("{arch}.o"),
            "table.o",
            &format!("triple=amdgcn-amd-amdhsa,arch={arch},kind=hip"),
        );
    }
    sandbox.ok("rm table.o package.bin");
    launcher(&sandbox, "k.hip", "--offload-arch=gfx90a,gfx908");
    region(&sandbox, "cpu", 7, "");
    // Unwinding shows that the program's own sections are still within reach of each other.
    let main = "extern \"C\" int k(), cpu(), printf(const char *, ...);
        int main() { try { throw k() + cpu(); } catch (int sum) { printf(\"caught %d\\n\", sum); } }";
    sandbox.compile("main.cpp", main, "");
    // The host linker's parent is offlink, whose peak is known by then.
    let inputs = format!(
        "main.o k.o cpu.o gfx90a.o gfx908.o {} {} -lstdc++ -o app",
        sandbox.openmp_runtime(),
        sandbox.recorder()
    );
    sandbox.link(&format!("-fuse-ld=mold {inputs}")).fails_with(&["mold cannot place more than"]);
    for linker in ["bfd", "gold", "lld"] {
        sandbox.script(
            "ld",
            &format!("grep VmHWM /proc/$PPID/status > peak; exec ld.{linker} \"$@\""),
        );
        sandbox.link(&format!("--ld-path=./ld {inputs}")).ok();
        let calls = sandbox.ok("./app");
        assert!(
            calls.contains("hip fatbin 0 magic=48495046 version=1 start=4c435f5f")
                && calls.ends_with("caught 7\nhip unregister 0\n"),
            "{calls}"
        );
        assert!(sandbox.ok("offlink check app").contains("HIP gfx908: 1 of 1"));
        assert!(sandbox.path("app").metadata().unwrap().len() > 2_300_000_000);
        let peak = sandbox.ok("cat peak");
        assert!(
            peak.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() < 200_000,
            "{peak}"
        );
    }
}
