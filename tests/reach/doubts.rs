//! One idle kernel, and each thing that has to keep it.

use offlink_tests::Sandbox;

use crate::{Marked, assemble};

/// A kernel whose handle `launch` uses, with its entry as LLVM 19 writes it.
fn kernel(launch: &str, flags: u32) -> String {
    format!(
        ".section .text.launch,\"ax\"\n.globl {launch}\n{launch}: lea handle(%rip), %rdi
         .section .data.handle,\"aw\"\nhandle: .quad 0
         .section .rodata.name,\"a\"\nname: .asciz \"kernel\"
         .section hip_offloading_entries,\"aw\"\nentry: .quad handle, name, 0, {flags}\n"
    )
}

const ALIAS: &str = ".globl handle\n.section .data.handle\nalias:";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    assemble(&sandbox, "start", ".globl _start\n_start: call wanted");
    assemble(&sandbox, "k", &kernel("launch", 0));
    assert_eq!(verdict(&sandbox, ""), "dropped");
    sandbox
}

/// What becomes of the kernel with these further arguments: "dropped", "kept", or a doubt.
fn verdict(sandbox: &Sandbox, arguments: &str) -> String {
    match Marked::new(sandbox, &format!("--gc-sections ./start.o ./k.o {arguments}")) {
        Ok(marked) if marked.unreachable_kernels().is_empty() => "kept".into(),
        Ok(_) => "dropped".into(),
        Err(doubt) => doubt.to_string(),
    }
}

#[track_caller]
fn check(sandbox: &Sandbox, arguments: &str, expected: &str) {
    let verdict = verdict(sandbox, arguments);
    assert!(verdict.contains(expected), "{arguments}: {verdict}");
}

#[test]
fn options_and_scripts() {
    let sandbox = sandbox();
    sandbox.write("list.ld", "OUTPUT_FORMAT(elf64-x86-64) GROUP(k.o)");
    sandbox.write("extern.ld", "EXTERN(launch)");
    sandbox.write("keep.ld", "SECTIONS { .text : { KEEP(*(.text.*)) } }");
    sandbox.write("provide.ld", "PROVIDE(wanted = launch);");
    for (arguments, expected) in [
        ("./list.ld -z now --build-id --icf=none", "dropped"),
        ("./extern.ld", "kept"),
        ("-e launch", "kept"),
        ("--defsym wanted=launch", "kept"),
        ("--undefined-glob laun*", "kept"),
        ("-T ./keep.ld", "linker script"),
        ("./provide.ld", "linker script"),
        ("--no-gc-sections", "no --gc-sections"),
        ("-r", "more host code may follow"),
        ("--icf=all", "option --icf=all"),
        ("-e 0x401000", "entry point"),
        ("-export-dyn", "entry point"),
        ("-lnowhere", "-lnowhere was not found"),
    ] {
        check(&sandbox, arguments, expected);
    }
}

#[test]
fn objects() {
    let sandbox = sandbox();
    let entry = ".section .rodata\nname: .asciz \"other\"\n.section hip_offloading_entries,\"aw\"";
    for (text, expected) in [
        (".quad __start_hip_offloading_entries", "reads the table"),
        (&(kernel("second", 0) + ".section .init_array\n.quad entry"), "reads the table"),
        ("call cuFuncGetModule", "uses cuFuncGetModule"),
        (".quad __hip_fatbin_1", "uses __hip_fatbin_1"),
        (&format!("{entry}\n.quad elsewhere, name, 0, 0"), "no object defines"),
        (&format!("{entry}\n.quad 0, name, 0, 0"), "no object defines"),
        // A second registration of the name, which is used, or which the runtime may run by itself.
        (&kernel("wanted", 0), "kept"),
        (&kernel("second", 2), "kept"),
        (&kernel("second", 0), "dropped"),
        // A global handle, which is used under another name.
        (&(kernel("wanted", 0).replace("handle(%rip)", "alias(%rip)") + ALIAS), "kept"),
        // A variable, whose initial value the runtime copies.
        (&format!(".data\nvalue: .quad launch\n{entry}\n.quad value, name, 8, 1"), "kept"),
        (".type resolver, @gnu_indirect_function\nresolver: call launch", "kept"),
        (".globl old\nold: call launch\n.symver old, wanted@V1", "kept"),
    ] {
        assemble(&sandbox, "more", text);
        let verdict = verdict(&sandbox, "./more.o");
        assert!(verdict.contains(expected), "{text}: {verdict}");
    }
    sandbox.write("cut.o", &sandbox.read("start.o")[..100]);
    check(&sandbox, "./cut.o", "cut.o cannot be read");
}

#[test]
fn host_lto() {
    let sandbox = sandbox();
    sandbox.write("lto.c", "void launch(void); void wanted(void) { launch(); }");
    for compiler in ["clang", "clang -ffat-lto-objects", "gcc", "gcc -ffat-lto-objects"] {
        sandbox.ok(&format!("{compiler} -flto -c lto.c"));
        sandbox.ok("ar rc lto.a lto.o");
        check(&sandbox, "./lto.o", "host code for LTO");
        check(&sandbox, "./lto.a", "host code for LTO");
    }
}

/// Which of two members a linker takes depends on the linker and the order. Either may launch.
#[test]
fn any_member_that_a_linker_could_take_may_launch() {
    let sandbox = sandbox();
    let launcher = ".section .init_array\n.quad launch";
    for (name, text) in [
        ("quiet", ".globl wanted\nwanted: ret".into()),
        ("loud", format!(".globl wanted\nwanted: ret\n{launcher}")),
        ("leading", ".globl wanted\nwanted: ret\n.section .unused,\"a\"\n.quad next".into()),
        ("common", ".comm next, 8".into()),
        ("next", format!(".data\n.globl next\nnext: .quad 0\n{launcher}")),
    ] {
        let text: String = text;
        assemble(&sandbox, name, &text);
        sandbox.ok(&format!("ar rc {name}.a {name}.o"));
    }
    sandbox.ok("ld.bfd -shared leading.o -z notext -o leading.so");
    check(&sandbox, "./quiet.a ./next.a", "dropped");
    for arguments in [
        "./quiet.a ./loud.a",
        "./loud.a ./quiet.o",
        "./next.a ./leading.a",
        "./leading.so ./next.a",
        "./common.o ./next.a",
        "-u next ./next.a",
    ] {
        check(&sandbox, arguments, "kept");
    }
}
