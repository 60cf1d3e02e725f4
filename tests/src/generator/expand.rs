//! Fills in the placeholders of a feature's code, anew wherever the code is put.
//!
//! | Placeholder | Becomes |
//! | --- | --- |
//! | `$N` | A number |
//! | `$(a\|b\|)` | One of the alternatives, which may be empty |
//! | `$USE` | A statement of an earlier feature of the pool, so that no call goes in a circle |

use fastrand::Rng;

/// A `use` section that may go anywhere.
#[derive(Clone, Copy)]
pub(super) struct Statement {
    pub code: &'static str,
    /// How many statements the features before its own have.
    pub earlier: usize,
}

/// `$USE` is drawn from `statements`.
pub(super) fn expand(code: &str, statements: &[Statement], random: &mut Rng) -> String {
    let mut output = String::new();
    let mut rest = code;
    while let Some((before, after)) = rest.split_once('$') {
        output += before;
        if let Some(after) = after.strip_prefix("USE") {
            if let Some(statement) = random.choice(statements) {
                output += expand(statement.code, &statements[..statement.earlier], random).trim();
            }
            rest = after;
        } else if let Some(after) = after.strip_prefix('N') {
            output += &random.u32(2..1_000_000).to_string();
            rest = after;
        } else if let Some((choices, after)) = after.strip_prefix('(').and_then(alternatives) {
            output += &expand(choices[random.usize(..choices.len())], statements, random);
            rest = after;
        } else {
            panic!("unknown placeholder: ${after:.20}");
        }
    }
    output + rest
}

/// The alternatives up to the closing parenthesis, and the text after that.
fn alternatives(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut choices, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        match character {
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            '|' | ')' if depth == 0 => {
                choices.push(&text[start..at]);
                start = at + 1;
                if character == ')' {
                    return Some((choices, &text[start..]));
                }
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_alternative_and_each_earlier_statement_is_drawn() {
        let statements =
            [Statement { code: "a$USE", earlier: 0 }, Statement { code: "b$USE", earlier: 1 }];
        let outputs: BTreeSet<_> = (0..100)
            .map(|seed| expand("<$(f(1|2)||$USE)>", &statements, &mut Rng::with_seed(seed)))
            .collect();
        assert_eq!(Vec::from_iter(outputs), ["<>", "<a>", "<ba>", "<f(1|2)>"]);
    }
}
