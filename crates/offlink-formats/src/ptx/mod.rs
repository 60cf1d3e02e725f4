//! Reads PTX text as far as its declarations and the words of its instructions. Only ptxas understands the rest.

mod declarations;
mod instructions;
mod order;
mod tokens;

pub use self::declarations::{Declaration, Kind, Linkage, declarations};
pub use self::instructions::for_each_instruction;
pub use self::order::with_sorted_variables;
pub use self::tokens::Tokens;
use crate::{Symbol, SymbolState};

/// Whether `data` starts, after any comments, with the directive that every PTX file starts with.
pub(crate) fn is_ptx(data: &[u8]) -> bool {
    Tokens::new(data).next() == Some(b".version")
}

/// The number after `.version`.
pub(crate) fn version(text: &[u8]) -> &[u8] {
    Tokens::new(text).nth(1).unwrap_or_default()
}

/// The processor of `.target`, which follows `.version` and its number.
pub(crate) fn processor(text: &[u8]) -> &[u8] {
    Tokens::new(text).nth(3).unwrap_or_default()
}

/// Whether `debug` is among the options of `.target`.
pub(crate) fn is_debug(text: &[u8]) -> bool {
    Tokens::new(text)
        .skip(3)
        .take_while(|token| !token.starts_with(b"."))
        .any(|token| token == b"debug")
}

/// Whether the text ends where a compiler could have ended it. Nothing marks the end of PTX.
pub(crate) fn ends_between_statements(text: &[u8]) -> bool {
    /// The directives that end with their line.
    const ONE_LINE: [&[u8]; 2] = [b".address_size", b".file"];
    let (mut depth, mut is_in_statement) = (0usize, false);
    let mut last_directive: &[u8] = b"";
    for token in Tokens::new(text) {
        match token {
            b"{" => depth += 1,
            b"}" => depth = depth.saturating_sub(1),
            [b'.', ..] => last_directive = token,
            _ => {}
        }
        is_in_statement = !matches!(token, b"}" | b";");
    }
    let is_statement_over = !is_in_statement || ONE_LINE.contains(&last_directive);
    depth == 0 && is_statement_over && text.ends_with(b"\n")
}

/// What the file declares at its top level.
pub(crate) fn symbols(text: &[u8]) -> Vec<Symbol<'_>> {
    declarations(text).filter_map(|declaration| symbol(&declaration)).collect()
}

fn symbol<'text>(declaration: &Declaration<'text>) -> Option<Symbol<'text>> {
    let state = match declaration.linkage {
        _ if declaration.kind == Kind::Other => return None,
        Linkage::Extern => SymbolState::Undefined,
        _ if declaration.is_prototype() => return None,
        Linkage::Common => SymbolState::Common,
        Linkage::Visible | Linkage::Weak => SymbolState::Defined,
        Linkage::Local => SymbolState::Local,
    };
    Some(Symbol {
        state,
        weak: declaration.linkage == Linkage::Weak,
        function: declaration.is_code(),
        kernel: declaration.kind == Kind::Kernel,
        ..Symbol::reference(declaration.name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn top_level_declarations_are_found() {
        let text = b"// by hand\n.version 8.0\n.target sm_80\n.file 1 \"a;{.cu\"
            .extern .func (.param .b32 r) helper(.param .b32 x);
            .visible .func later();
            .visible .global .align 4 .b8 table[2] = {1, 2};
            .weak .entry fill(.param .u64 p) .maxntid 8, 1, 1 { .shared .b8 inner[4]; { ret; } }
            .visible .func later() { ret; } /* .entry no() {} */ .const .u32 mine;";
        assert!(is_ptx(text));
        let found: Vec<_> = symbols(text)
            .iter()
            .map(|s| (str::from_utf8(s.name).unwrap(), s.state, s.kernel))
            .collect();
        use SymbolState::*;
        let expected = [
            ("helper", Undefined, false),
            ("table", Defined, false),
            ("fill", Defined, true),
            ("later", Defined, false),
            ("mine", Local, false),
        ];
        assert_eq!(found, expected);
    }
}
