//! Puts the variables of LLVM's PTX into an order that follows from the variables alone.
//!
//! The back end writes a variable after those that its value names, and takes these in the order of their
//! addresses in its own memory, which differs from run to run. `llvm.used` counts as such a variable.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Declaration, Kind, Tokens, declarations};

/// `text` with each run of variables sorted.
pub fn with_sorted_variables(text: &[u8]) -> Vec<u8> {
    // LLVM writes them all before the first body.
    let all =
        Vec::from_iter(declarations(text).take_while(|of| !of.is_code() || of.body.is_empty()));
    let is_variable = |of: &Declaration| matches!(of.kind, Kind::Variable | Kind::GroupMemory);
    let (mut sorted, mut done) = (Vec::with_capacity(text.len()), 0);
    for run in all.chunk_by(|a, b| is_variable(a) && is_variable(b)) {
        if run.len() == 1 {
            continue;
        }
        // What lies between them is white space and comments.
        sorted.extend_from_slice(&text[done..run[0].range.start]);
        let lines = in_order(run).into_iter().map(|variable| &text[variable.range.clone()]);
        sorted.extend(bstr::join("\n", lines));
        done = run[run.len() - 1].range.end;
    }
    sorted.extend_from_slice(&text[done..]);
    sorted
}

/// The most aligned come first, which needs the least padding. Each still follows those that it names.
fn in_order<'a, 'text>(variables: &'a [Declaration<'text>]) -> Vec<&'a Declaration<'text>> {
    let mut by_name = Vec::from_iter(variables);
    by_name.sort_by_cached_key(|variable| (Reverse(variable.alignment()), variable.name));
    let positions: HashMap<_, _> = by_name.iter().map(|variable| variable.name).zip(0..).collect();
    let mut is_started = vec![false; by_name.len()];
    let mut pending = Vec::from_iter((0..by_name.len()).rev().map(|position| (position, false)));
    let mut ordered = Vec::with_capacity(by_name.len());
    while let Some((position, is_due)) = pending.pop() {
        if is_due {
            ordered.push(by_name[position]);
        } else if !std::mem::replace(&mut is_started[position], true) {
            pending.push((position, true));
            let words =
                Tokens::new(by_name[position].body).filter(|word| !word[0].is_ascii_digit());
            pending.extend(words.filter_map(|word| Some((*positions.get(word)?, false))));
        }
    }
    ordered
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SORTED: [&str; 5] = [
        ".extern .global .align 1 .b8 text[5];",
        ".global .align 8 .u64 pointer = generic(text)+1;",
        ".visible .global .align 8 .u64 list[2] = {kernel, generic(pointer)};",
        ".visible .const .align 4 .u32 setting = 7;",
        ".shared .align 4 .b8 tile[8];",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_order_gives_the_same_text(variables in Just(SORTED.to_vec()).prop_shuffle()) {
            let file = |variables: &[&str], between: &str| {
                let variables = variables.join(between);
                format!(".version 8.0\n.entry kernel();\n{variables}\n.entry kernel() {{ .shared .b8 z; }}\n")
            };
            let sorted = with_sorted_variables(file(&variables, "\n// demoted\n").as_bytes());
            prop_assert_eq!(String::from_utf8(sorted).unwrap(), file(&SORTED, "\n"));
        }
    }
}
