//! Whole links that look for kernels which cannot be launched. `tests/reach` has the rules.

use offlink_tests::Sandbox;

use crate::support::{LINKERS, launcher, main_calling};

/// `used` and `plugin` each launch a kernel, and `main` calls only the first.
fn program() -> Sandbox {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "used.hip", "-ffunction-sections");
    launcher(&sandbox, "plugin.hip", "-ffunction-sections");
    main_calling(&sandbox, &["used"]);
    sandbox.recorder();
    sandbox
}

/// What each attempt of a link says of its kernels.
fn verdicts(sandbox: &Sandbox, variables: &str, arguments: &str) -> Vec<String> {
    let line = sandbox.link_line(&format!("main.o used.o plugin.o ./librecorder.so {arguments}"));
    let log = sandbox.run(&format!("OFFLINK_LOG=info {variables} {line}")).ok().messages;
    let about_kernels = log.lines().filter_map(|line| line.split_once("unreachable: "));
    about_kernels.map(|(_, text)| text.rsplit([':', ',']).next().unwrap().trim().into()).collect()
}

#[test]
fn a_link_says_what_it_finds_or_why_it_does_not_look() {
    let sandbox = program();
    for linker in LINKERS {
        assert_eq!(verdicts(&sandbox, "", &format!("-Wl,--gc-sections -fuse-ld={linker}")), ["1"]);
    }
    assert_eq!(verdicts(&sandbox, "", "-Wl,--gc-sections -rdynamic"), ["0"]);
    assert_eq!(verdicts(&sandbox, "", ""), ["because the link has no --gc-sections"]);
    assert_eq!(
        verdicts(&sandbox, "OFFLINK_UNUSED_KERNELS=keep", "-Wl,--gc-sections"),
        ["because OFFLINK_UNUSED_KERNELS is 'keep'"]
    );
}

/// GNU ld exports `plugin` for a library that is not on its command line.
#[test]
fn an_export_for_an_indirect_library_keeps_its_kernel() {
    let sandbox = program();
    let calls_plugin = "int plugin(void); void inner(void) { plugin(); }";
    sandbox.compile("inner.c", calls_plugin, "");
    sandbox.compile("outer.c", "void inner(void); void outer(void) { inner(); }", "");
    sandbox.ok("ld.bfd -shared inner.o -o libinner.so");
    sandbox.ok("ld.bfd -shared outer.o -L. -linner -rpath $ORIGIN -o libouter.so");
    let arguments = "-fuse-ld=bfd -Wl,--gc-sections ./libouter.so";
    let again = "the host linker exports a symbol that leads to a kernel";
    assert_eq!(verdicts(&sandbox, "", arguments), ["1", again, "0"]);
    assert_eq!(verdicts(&sandbox, "", &format!("{arguments} -L. -linner")), ["0"]);

    // An export that leads to no kernel costs no second link.
    sandbox.compile("inner.c", &calls_plugin.replace("plugin", "main"), "");
    sandbox.ok("ld.bfd -shared inner.o -o libinner.so");
    assert_eq!(verdicts(&sandbox, "", arguments), ["1"]);
}
