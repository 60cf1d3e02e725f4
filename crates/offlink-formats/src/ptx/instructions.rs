//! The statements in the body of a PTX function.

use super::Tokens;

/// Calls `visit` with the tokens of each instruction or declaration in `body`, and with those of the labels,
/// braces and predicate before it. Source positions are left out.
pub fn for_each_instruction<'text>(
    body: &'text [u8],
    mut visit: impl FnMut(&[&'text [u8]], &[&'text [u8]]),
) {
    let mut statement = Vec::new();
    let mut tokens = Tokens::new(body);
    let mut finish = |statement: &mut Vec<&'text [u8]>| {
        let instruction = without_prefix(statement);
        visit(instruction, &statement[..statement.len() - instruction.len()]);
        statement.clear();
    };
    while let Some(token) = tokens.next() {
        match token {
            b".loc" => tokens.skip_line(),
            b";" => finish(&mut statement),
            _ => statement.push(token),
        }
    }
    finish(&mut statement);
}

fn without_prefix<'a, 'text>(mut tokens: &'a [&'text [u8]]) -> &'a [&'text [u8]] {
    loop {
        tokens = match tokens {
            [b"{" | b"}", rest @ ..] | [b"@", b"!", _, rest @ ..] | [b"@", _, rest @ ..] => rest,
            // An opcode such as `ld.shared::cta` is no label.
            [_, b":", b":", ..] => return tokens,
            [_, b":", rest @ ..] => rest,
            _ => return tokens,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opcodes_are_found_behind_labels_predicates_and_positions() {
        let body =
            b"{ .reg .b32 %r<2>;\n.loc 1 2 3, function_name $L__s\n$L__BB0_1: @!%p1 bra $L__BB0_1;
            { p: .callprototype _ ; } ld.shared::cta.u32 %r1, [x]; }";
        let mut opcodes = Vec::new();
        for_each_instruction(body, |instruction, _| opcodes.extend(instruction.first().copied()));
        assert_eq!(opcodes, [&b".reg"[..], b"bra", b".callprototype", b"ld.shared"]);
    }
}
