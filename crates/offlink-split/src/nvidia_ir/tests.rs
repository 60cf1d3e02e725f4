//! The rules of the cut, on PTX that is written by hand or drawn at random.

use std::collections::BTreeMap;

use offlink_formats::HostInfo;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Cut, File, Mismatch, Summary, cut};
use crate::{SplitMode, WholeReason};

/// Cuts files of PTX, whose host code names all kernels and no variable.
fn cut_of(texts: &[&str]) -> Result<Cut, WholeReason> {
    let summaries = Vec::from_iter(texts.iter().map(|text| Summary::of(text.as_bytes())));
    let files = Vec::from_iter(summaries.iter().map(|summary| File { name: "k.o", summary }));
    let mut host = HostInfo::default();
    host.add_kernel(b"*");
    cut(&files, Some(&host), SplitMode::Max)
}

/// Each piece as its kernels, its files and its protected variables.
fn pieces(texts: &[&str]) -> Vec<String> {
    let pieces = cut_of(texts).unwrap().pieces.into_iter();
    let show = |piece: super::Piece| {
        format!("{} {:?} {}", piece.kernels.join("+"), piece.files, piece.protected.join("+"))
    };
    pieces.map(|piece| show(piece).trim().into()).collect()
}

fn kernel(name: &str, body: &str) -> String {
    format!(".visible .entry {name}() {{ {body} }}\n")
}

/// Two kernels in two files, which both call `f` in a third, and a kernel that calls nothing.
fn callers_of(library: &str) -> Vec<String> {
    let caller = |name| format!(".extern .func f(); {}", kernel(name, "call f;"));
    pieces(&[&caller("a"), &caller("b"), library, &kernel("c", "")])
}

#[test]
fn a_static_that_is_only_loaded_from_ties_nothing() {
    let reads = "mov.u64 %rd1, _ZZ1fvE1t; add.s64 %rd2, %rd1, 8; setp.ne.s64 %p1, %rd1, %rd2; ld.u32 %r1, [%rd2];";
    let with = |more: &str| {
        callers_of(&format!(
            ".global .b8 _ZZ1fvE1t[16] = {{1}}; .visible .func f() {{ {reads} {more} }}"
        ))
    };
    assert_eq!(with(""), ["a [0, 2]", "b [1, 2]", "c [3]"]);
    for escape in [
        "st.u32 [%rd2], 1;",
        "st.param.b64 [param0], %rd2;",
        "atom.add.u32 %r2, [_ZZ1fvE1t+4], 1;",
        "selp.b64 %rd3, %rd9, %rd2, %p1; @%p1 st.u64 [%rd9], %rd3;",
        "mov.b64 {%r3, %r4}, %rd1;",
        "xor.b64 %rd3, %rd1, 1;",
    ] {
        assert_eq!(with(escape), ["c [3]", "a+b [0, 1, 2]"], "{escape}");
    }
}

#[test]
fn a_variable_that_is_written_is_protected_and_has_one_owner() {
    let library = ".visible .global .u32 v; .visible .func f() { st.u32 [v], 1; }";
    assert_eq!(callers_of(library), ["a [0, 2] v", "b [1, 2] v", "c [3]", "[2] v"]);
    let sole_user = format!(".extern .func f(); {}", kernel("a", "call f;"));
    assert_eq!(pieces(&[&sole_user, library, &kernel("c", "")]), ["a [0, 1]", "c [2]"]);
}

#[test]
fn pointers_to_functions_are_all_in_one_piece() {
    let takes = format!(".func g() {{ }} {}", kernel("a", "mov.u64 %rd1, g;"));
    let calls = kernel("b", "p: .callprototype _; call %rd1, (), p;");
    assert_eq!(pieces(&[&takes, &calls, &kernel("c", "")]), ["c [2]", "a+b [0, 1]"]);
}

#[test]
fn a_file_has_its_own_inline_function_only_if_that_equals_the_winner() {
    let file = |name, label: u32, text: &str| {
        let function = format!("$L__BB{label}_1: mov.u64 %rd1, $str${label}; bra $L__BB{label}_1;");
        let user = kernel(name, "call f;");
        format!(".global .b8 $str${label}[2] = {{{text}}}; .weak .func f() {{ {function} }} {user}")
    };
    assert_eq!(pieces(&[&file("a", 1, "65"), &file("b", 7, "65")]), ["a [0]", "b [1]"]);
    assert_eq!(pieces(&[&file("a", 1, "65"), &file("b", 7, "66")]), ["a [0]", "b [0, 1]"]);
}

#[test]
fn what_no_piece_can_have_keeps_the_job_whole() {
    let reason = |text: &str| cut_of(&[text, &kernel("b", "")]).unwrap_err().to_string();
    let launches = format!(".extern .entry b(); {}", kernel("a", "mov.u64 %rd1, b;"));
    assert_eq!(reason(&launches), "device code refers to the kernel b");
    assert_eq!(reason(&kernel("b", "")), "b is defined twice");
    assert_eq!(reason(".alias f, g;"), "k.o has the PTX directive .alias");
    assert_eq!(
        reason(".section .debug_info { }"),
        "k.o has the PTX directive .section .debug_info"
    );
    let needs = format!(".extern .func f(); {}", kernel("a", "call f;"));
    assert_eq!(reason(&needs), "device code needs f, which no LTO IR defines");
}

#[test]
fn a_piece_is_edited_to_define_only_what_it_owns() {
    let variable = ".visible .global .align 4 .b8 v[8] = {1};";
    let first = format!("{variable} {}", kernel("a", "st.u32 [v], 1;"));
    let second = format!(".extern .global .b8 v[8]; {}", kernel("b", "st.u32 [v], 2;"));
    let pieces = cut_of(&[&first, &second]).unwrap().pieces;
    let edited = |piece: usize, text: &str| {
        pieces[piece].edit.apply(text.as_bytes()).map(|text| String::from_utf8(text).unwrap())
    };
    let with_more = format!("{first}.visible .global .u32 v2; {}", kernel("a2", "st.u32 [v2], 1;"));
    let code = edited(0, &with_more).unwrap();
    assert_eq!(
        code.trim(),
        ".extern .global .align 16 .b8 v[8]; .visible .entry a() { st.u32 [v], 1; }"
    );
    assert_eq!(edited(2, &with_more).unwrap().trim(), ".visible .global .align 16 .b8 v[8] = {1};");
    assert_eq!(edited(2, ".version 8.0"), Err(Mismatch::Missing("v".into())));
    assert_eq!(
        edited(0, &first.replace("align 4", "align 32")),
        Err(Mismatch::Alignment("v".into()))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 300, ..Default::default() })]

    /// Function `n` calls others, and may write the static `n`, which no other names.
    #[test]
    fn all_kernels_that_reach_a_written_static_share_a_piece(
        functions in vec((vec(0..8usize, 0..3), prop::bool::weighted(0.3)), 8),
        kernels in vec(0..8usize, 2..6),
    ) {
        let mut library = String::new();
        for (n, (callees, writes)) in functions.iter().enumerate() {
            let calls: String = callees.iter().map(|callee| format!("call f{callee};")).collect();
            let access = if *writes { format!("st.u32 [_ZZ{n}], 1;") } else { format!("ld.u32 %r1, [_ZZ{n}];") };
            library += &format!(".global .u32 _ZZ{n}; .visible .func f{n}() {{ {calls} {access} }}");
        }
        let mut texts = vec![library, kernel("alone", "")];
        for (k, n) in kernels.iter().enumerate() {
            texts.push(format!(".extern .func f{n}(); {}", kernel(&format!("k{k}"), &format!("call f{n};"))));
        }
        let pieces = cut_of(&Vec::from_iter(texts.iter().map(String::as_str))).unwrap().pieces;
        prop_assert_eq!(pieces.iter().map(|piece| piece.kernels.len()).sum::<usize>(), kernels.len() + 1);

        let mut piece_of_static = BTreeMap::new();
        for (k, &first) in kernels.iter().enumerate() {
            let piece = pieces.iter().position(|piece| piece.kernels.contains(&format!("k{k}")));
            let (mut pending, mut seen) = (vec![first], [false; 8]);
            while let Some(n) = pending.pop() {
                if !std::mem::replace(&mut seen[n], true) {
                    pending.extend(&functions[n].0);
                    if functions[n].1 {
                        prop_assert_eq!(*piece_of_static.entry(n).or_insert(piece), piece);
                    }
                }
            }
        }
    }

    #[test]
    fn no_text_makes_the_cut_or_the_edit_panic(words in vec(prop::sample::select(WORDS), 0..40)) {
        let text = words.join(" ");
        for piece in cut_of(&[&text, &kernel("a", ""), &kernel("b", "")]).map_or_default(|cut| cut.pieces) {
            piece.edit.apply(format!("{text} {}", kernel("a", "")).as_bytes()).ok();
        }
    }
}

const WORDS: &[&str] = &[
    ".weak", ".visible", ".extern", ".func", ".entry", ".global", ".const", ".align", ".file",
    ".loc", "\n", "a", "f", "$str", "4", "{", "}", "(", ")", "[", "]", ";", ",", "=", ":", "@",
    "mov", "call", "\"", "/*",
];
