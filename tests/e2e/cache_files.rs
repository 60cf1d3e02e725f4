//! The cache among other files: what it believes of them, and what it removes.

use offlink_tests::{Sandbox, build_offlink};

use crate::support::*;

#[test]
fn two_images_with_equal_metadata_are_told_apart() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    sandbox.write("in_image.sh", include_str!("../support/in_image.sh"));
    for version in [1, 2] {
        // Both are large enough for their digests to be remembered.
        let script = format!("VERSION_{version} {{ global: *; }};{}", " ".repeat(40_000));
        sandbox.write(format!("root{version}/script"), script);
        sandbox.write("library.c", format!("char table[40000] = {{{version}}};"));
        sandbox.ok(&format!("cc -shared -fPIC library.c -o root{version}/library.so"));
    }
    let link = format!(
        "LD_PRELOAD=$PWD/opt/library.so {:?} --linker-path=ld -shared one.o",
        build_offlink("dev")
    );
    sandbox.script(
        "links",
        &format!(
            "set -e; export OFFLINK_LOG=debug
             {link} --device-linker=--version-script=opt/script -o with_script 2> first
             {link} -o plain 2> second"
        ),
    );
    for kind in ["squashfs", "erofs", "overlay-squashfs", "overlay-erofs", "squashfuse", "ext4"] {
        for version in [1, 2] {
            sandbox.ok(&format!(
                "OFFLINK_CACHE_DIR={kind} unshare -m sh in_image.sh {kind} root{version} ./links"
            ));
            let image = String::from_utf8_lossy(images(&sandbox, "with_script")[0].bytes());
            assert!(image.contains(&format!("VERSION_{version}")), "{kind}");
            let log = sandbox.ok("cat second");
            assert!(log.contains("cache miss"), "{kind}: a library of lld has changed\n{log}");
            // For the others, that takes a recent kernel.
            if matches!(kind, "squashfs" | "erofs") {
                let rehashes = |line: &str| line.contains("hashing") && line.contains("opt/");
                assert!(!log.lines().any(rehashes), "{kind}\n{log}");
            }
        }
    }
}

#[test]
fn eviction_and_clearing_remove_only_what_offlink_wrote() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    let digest = "ab".repeat(31);
    let mut others = Vec::new();
    for version in ["v1", "offlink-v2"] {
        for name in [
            "results.csv",
            "01/notes.txt",
            "01/notes",
            "01/a.claim",
            "01/new.c",
            &format!("01/{digest}"),
        ] {
            others.push(format!("cache/offlink/{version}/{name}"));
        }
    }
    others.extend(["cache/offlink/v1/stats", "elsewhere/notes", "precious"].map(String::from));
    for path in &others {
        sandbox.write(path, "the user's");
        sandbox.ok(&format!("touch -d 2001-01-01 {path}"));
    }
    sandbox.ok("ln -s ../../../elsewhere cache/offlink/offlink-v2/02");
    sandbox.ok("ln -s ../../../precious cache/offlink/offlink-v2/stats");
    let released = format!("cache/offlink/v1/03/{digest}");
    sandbox.write(&released, "offlink\x01 and an entry");

    for variant in 0..4 {
        sandbox.ok(&format!(
            "OFFLINK_CACHE_SIZE=40KiB offlink --linker-path=ld -shared one.o --device-linker=--defsym=x={variant}"
        ));
    }
    sandbox.ok("offlink cache clear");
    let left = sandbox.ok("find cache elsewhere precious -type f");
    others.sort();
    assert_eq!(Vec::from_iter(std::collections::BTreeSet::from_iter(left.lines())), others);
    assert!(others.iter().all(|path| sandbox.read(path) == b"the user's"));
}

#[test]
fn saved_files_are_not_written_through_links() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    sandbox.write("precious", "the user's");
    sandbox.write("lib.offlink/notes", "the user's");
    for name in ["gfx90a.0.bc", "gfx90a.img", "offlink-registration.o"] {
        sandbox.ok(&format!("ln -s ../precious lib.offlink/{name}"));
    }
    sandbox.ok("offlink --linker-path=ld -shared one.o --save-temps -o lib");
    assert!(
        ["precious", "lib.offlink/notes"].iter().all(|path| sandbox.read(path) == b"the user's")
    );
}

#[test]
fn shims_replace_their_own_cmake_module_and_no_other() {
    let sandbox = Sandbox::new();
    sandbox.ok("offlink shims bin --linker");
    let current = sandbox.read("bin/offlink.cmake");
    sandbox.write("bin/offlink.cmake", [&current[..], b"# of another version"].concat());
    sandbox.ok("offlink shims bin --linker");
    assert!(sandbox.read("bin/offlink.cmake") == current);
    sandbox.write("bin/offlink.cmake", "the user's");
    sandbox.run("offlink shims bin --linker").fails_with(&["offlink.cmake exists"]);
    assert_eq!(sandbox.read("bin/offlink.cmake"), b"the user's");
}
