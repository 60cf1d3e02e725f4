//! Damaged and endless inputs, each tried under a cap on memory and time.

use bstr::ByteSlice;
use offlink_tests::{Ran, Sandbox, build_offlink, repository};

use crate::support::*;

fn capped(sandbox: &Sandbox, arguments: &str) -> Ran {
    sandbox
        .run(&format!("prlimit --data=1000000000 --cpu=20 {:?} {arguments}", build_offlink("dev")))
}

fn link(sandbox: &Sandbox, inputs: &str) -> Ran {
    let ran = capped(sandbox, &format!("--linker-path=ld.lld -shared {inputs} -o lib.so"));
    assert_eq!(sandbox.path("lib.so").exists(), ran.status.success());
    std::fs::remove_file(sandbox.path("lib.so")).ok();
    ran
}

#[test]
fn a_cut_file_is_an_error_that_names_it() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "object.hip", "");
    launcher(&sandbox, "bitcode.hip", "-flto");
    sandbox.ok("ar rc archive.o object.o");
    for name in ["object.o", "bitcode.o", "archive.o"] {
        let whole = sandbox.read(name);
        for length in [12, 70, whole.len() / 3, whole.len() / 2, whole.len() - 40] {
            sandbox.write("cut.o", &whole[..length]);
            link(&sandbox, "-u object cut.o").fails_with(&["cut.o"]);
        }
    }
}

#[test]
fn a_damaged_image_is_an_error_that_names_its_object() {
    let sandbox = Sandbox::new();
    for (extension, keys) in [
        ("hip", "triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip"),
        ("cu", "triple=nvptx64-nvidia-cuda,arch=sm_80,kind=cuda"),
    ] {
        launcher(
            &sandbox,
            &format!("one.{extension}"),
            "--offload-device-only --no-gpu-bundle-output",
        );
        let image = sandbox.read("one.o");
        for bytes in [&image[..image.len() / 2], b"not code at all"] {
            sandbox.write("image.o", bytes);
            package(&sandbox, "damaged.o", "image.o", keys);
            link(&sandbox, "damaged.o").fails_with(&["damaged.o"]);
        }
    }
}

#[test]
fn files_that_include_themselves_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("loop.rsp", "@./loop.rsp");
    link(&sandbox, "@loop.rsp").fails_with(&["loop.rsp: it includes itself"]);
    link(&sandbox, "@/dev/zero").fails_with(&["/dev/zero", "256 MiB"]);
    sandbox.write("a.ld", "INPUT(b.ld)");
    sandbox.write("b.ld", "INCLUDE a.ld");
    link(&sandbox, "a.ld").fails_with(&["a.ld: the linker script includes itself"]);
    sandbox.write("self.a", format!("!<thin>\n{:48}{:<10}`\n", "self.a/", 68));
    link(&sandbox, "self.a").fails_with(&["self.a(self.a): the archive contains itself"]);
}

#[test]
fn nesting_past_the_limits_is_refused() {
    let sandbox = Sandbox::new();
    let member = |name: &str, size: usize| format!("{name:48}{size:<10}`\n");
    for level in 0..70 {
        let next = level + 1;
        sandbox.write(format!("{level}.rsp"), format!("@{next}.rsp"));
        sandbox.write(format!("{level}.ld"), format!("INPUT({next}.ld)"));
        sandbox.write(format!("wide{level}.ld"), format!("INPUT(wide{next}.ld wide{next}.ld)"));
        sandbox.write(
            format!("{level}.a"),
            format!("!<thin>\n{}", member(&format!("{next}.a/"), 8).repeat(8)),
        );
    }
    link(&sandbox, "@0.rsp").fails_with(&["nest more than 64 deep"]);
    link(&sandbox, "0.ld").fails_with(&["nest more than 64 deep"]);
    link(&sandbox, "wide20.ld").fails_with(&["expand to more than"]);
    link(&sandbox, "0.a").fails_with(&["0.a(1.a)", "archives"]);
}

#[test]
fn a_compressed_image_cannot_claim_memory() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    sandbox.ok(&sandbox.upstream_link_line("-shared one.o -Wl,--compress -o good.so"));
    let mut bytes = sandbox.read("good.so");
    let size_at = bytes.find("CCOB\x03").unwrap() + 16;
    for (claim, message) in
        [(u64::MAX, "the limit is"), (15 << 30, "the limit is"), (1 << 20, "does not hold")]
    {
        bytes[size_at..size_at + 8].copy_from_slice(&claim.to_le_bytes());
        sandbox.write("bad.so", &bytes);
        capped(&sandbox, "check bad.so").fails_with(&["bad.so", message]);
    }
}

/// What fuzzing has found, and the inputs that it starts from.
#[test]
fn no_parser_panics_on_the_fuzzing_corpus() {
    let files: Vec<_> = std::fs::read_dir(repository().join("tests/fuzz/corpus"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let accepted: usize = files
        .iter()
        .map(|path| crate::parsers::read_as_everything(&std::fs::read(path).unwrap()))
        .sum();
    assert!(accepted >= files.len() / 2, "{accepted}");
}
