//! The bitcode reader and editor, against LLVM's own tools, on real libraries of each version.

use bstr::ByteSlice;
use offlink_bitcode::{Bitcode, Global, Node, Source, Use};
use offlink_tests::{Sandbox, toolchains};

pub fn samples(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    let source = "#include <iostream>\n#include <map>\n__attribute__((weak)) int w; extern int u __attribute__((weak));
        extern \"C\" int f() { std::map<int, std::string> m; std::cout << m[u + w]; return 0; } int g() __attribute__((alias(\"f\")));";
    sandbox.compile("sample.cpp", source, "-flto=thin -g");
    let libraries = [
        toolchains::rocm_libraries().join("ockl.bc"),
        toolchains::llvm(19).join("lib/libomptarget-nvptx-sm_80.bc"),
    ];
    libraries.iter().map(|path| sandbox.read(path)).chain([sandbox.read("sample.o")]).collect()
}

/// Each global symbol as `llvm-nm` would put it, without the difference between code and data.
fn listing(file: &Bitcode) -> Vec<String> {
    let line = |symbol: &offlink_bitcode::Symbol| {
        let letter = match (symbol.undefined, symbol.weak) {
            (true, true) => 'w',
            (true, false) => 'U',
            (false, true) => 'W',
            (false, false) => 'T',
        };
        format!("{letter} {}", symbol.name.as_bstr())
    };
    let mut lines: Vec<_> = file.symbols().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn symbols_agree_with_llvm_nm_and_edited_copies_verify() {
    for llvm in [19, 20, 21, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        for sample in samples(&sandbox) {
            sandbox.write("in.bc", &sample);
            let printed = sandbox.ok("llvm-nm --extern-only in.bc");
            let mut expected: Vec<_> = printed
                .lines()
                .map(|line| line[line.rfind(' ').unwrap() - 1..].replace("D ", "T "))
                .collect();
            expected.sort();
            let file = Bitcode::parse(&sample).unwrap();
            assert_eq!(listing(&file), expected);

            // A copy has no symbol table, so this reads the module instead.
            let copy = file.rewrite(|_| {}).unwrap();
            assert_eq!(listing(&Bitcode::parse(&copy).unwrap()), expected);
            let export = |global: &mut Global| {
                if global.is_definition() && !global.linkage().is_local() {
                    global.export();
                }
            };
            sandbox.write("out.bc", file.rewrite(export).unwrap());
            let module = sandbox.ok("opt -passes=verify -S out.bc");
            assert!(!module.lines().any(|line| line.starts_with("define")
                && (line.contains(" hidden ") || line.contains("linkonce"))));
        }
    }
}

#[test]
fn bitcode_of_llvm_23_is_read() {
    let sandbox = Sandbox::with_llvm(23);
    sandbox.compile("k.hip", "__device__ int v; int c; __global__ void k() { v = 1; }", "-flto");
    let object = offlink_formats::HostObject::scan(
        offlink_files::keep(sandbox.read("k.o")),
        &offlink_files::keep,
    )
    .unwrap();
    let names: Vec<_> = object.code.entries.iter().map(|entry| entry.name.as_bstr()).collect();
    assert_eq!(names, ["_Z1kv", "v"]);
    assert_eq!(object.code.images[0].llvm_version(), Some(23));
    assert!(object.code.images[0].exports().unwrap().may_hold(b"_Z1kv"));
}

#[test]
fn every_code_has_the_value_that_llvm_gives_its_name() {
    let codes = include_str!("../../crates/offlink-bitcode/src/codes.rs");
    let (in_22, _) = codes.split_once("// Added by LLVM 23.").unwrap();
    let mut source = include_str!("../support/bitcode_codes.h").to_owned();
    for line in in_22.lines().filter_map(|line| line.strip_prefix("pub const ")) {
        let (name, value) = line.split_once(": u64 = ").unwrap();
        source += &format!("CHECK({name}, {})\n", value.replace(['_', ';'], ""));
    }
    assert!(source.matches("CHECK(").count() > 100);
    let include = toolchains::llvm(22).join("include");
    Sandbox::new().compile("codes.cpp", &source, &format!("-I{include:?}"));
}

/// The graph's node for `@f` in a module of LLVM's assembly language.
fn node_of_f(sandbox: &Sandbox, text: &str) -> (Node, Vec<String>) {
    sandbox.write("in.ll", text);
    sandbox.ok("llvm-as in.ll");
    let bytes = sandbox.read("in.bc");
    let module = Bitcode::parse(&bytes).unwrap().modules().unwrap().remove(0);
    let names: Vec<_> =
        module.globals.iter().map(|global| global.name.as_bstr().to_string()).collect();
    let index = names.iter().position(|name| name == "f").unwrap();
    (Source::read(module).unwrap().graph().unwrap().nodes.remove(index), names)
}

#[test]
fn a_fingerprint_ignores_the_rest_of_its_module_and_nothing_of_its_function() {
    let text = include_str!("../support/fingerprint.ll");
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        let fingerprint = |text: &str| {
            let (node, names) = node_of_f(&sandbox, text);
            let fingerprint = node.fingerprint.unwrap();
            let globals = fingerprint.globals.iter().map(|&index| names[index as usize].clone());
            (fingerprint.digest, Vec::from_iter(globals))
        };
        let original = fingerprint(text);
        assert_eq!(fingerprint(&text.replace(";neighbour ", "")), original);
        let code = Vec::from_iter(text.lines().filter(|line| !line.starts_with(';'))).join("\n");
        let changes = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix(";change ")));
        assert!(changes.len() > 20);
        for change in changes {
            let (old, new) = change.split_once(" => ").unwrap();
            assert_ne!(fingerprint(&code.replacen(old, new, 1)), original, "{change}");
        }
    }
}

#[test]
fn a_pointer_into_a_global_is_followed_to_where_it_is_used() {
    let (node, names) = node_of_f(&Sandbox::new(), include_str!("../support/pointer_uses.ll"));
    let variables = names.iter().enumerate().filter(|(_, name)| name.contains('_'));
    assert_eq!(variables.clone().count(), 10);
    for (index, name) in variables {
        let mut uses = node.uses.iter().filter(|used| used.0 as usize == index).peekable();
        assert!(uses.peek().is_some(), "{name}");
        assert_eq!(uses.all(|used| used.1 == Use::Load), name.starts_with("read_"), "{name}");
    }
}
