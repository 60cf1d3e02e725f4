//! Finds the symbols that PTX text defines and refers to. Only ptxas understands the rest.

use bstr::ByteSlice;

use crate::{Symbol, SymbolState};

/// Whether `data` starts, after any comments, with the directive that every PTX file starts with.
pub(crate) fn is_ptx(data: &[u8]) -> bool {
    Tokens(data).next() == Some(b".version")
}

/// The number after `.version`.
pub(crate) fn version(text: &[u8]) -> &[u8] {
    Tokens(text).nth(1).unwrap_or_default()
}

/// The processor of `.target`, which follows `.version` and its number.
pub(crate) fn processor(text: &[u8]) -> &[u8] {
    Tokens(text).nth(3).unwrap_or_default()
}

/// Whether `debug` is among the options of `.target`.
pub(crate) fn is_debug(text: &[u8]) -> bool {
    Tokens(text).skip(3).take_while(|token| !token.starts_with(b".")).any(|token| token == b"debug")
}

/// Whether the text ends where a compiler could have ended it. Nothing marks the end of PTX.
pub(crate) fn ends_between_statements(text: &[u8]) -> bool {
    /// The directives that end with their line.
    const ONE_LINE: [&[u8]; 2] = [b".address_size", b".file"];
    let (mut depth, mut is_in_statement) = (0usize, false);
    let mut last_directive: &[u8] = b"";
    for token in Tokens(text) {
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
    let mut symbols = Vec::new();
    let mut declaration = Declaration::default();
    let mut depth = 0usize;
    for token in Tokens(text) {
        let at_top = depth == 0;
        match token[0] {
            b'(' | b'{' | b'[' => depth += 1,
            b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if !at_top {
            continue;
        }
        if matches!(token, b"{" | b";") {
            symbols.extend(declaration.finish(token == b"{"));
            declaration = Declaration::default();
        } else {
            declaration.add(token);
        }
    }
    symbols
}

#[derive(Default)]
struct Declaration<'text> {
    linkage: Option<&'text [u8]>,
    space: Option<&'text [u8]>,
    name: Option<&'text [u8]>,
}

impl<'text> Declaration<'text> {
    fn add(&mut self, token: &'text [u8]) {
        if self.name.is_some() {
            return;
        }
        match token {
            b".visible" | b".extern" | b".weak" | b".common" => self.linkage = Some(token),
            b".entry" | b".func" | b".global" | b".const" | b".shared" => self.space = Some(token),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', ..] if self.space.is_some() => {
                self.name = Some(token);
            }
            _ => {}
        }
    }

    fn finish(self, has_body: bool) -> Option<Symbol<'text>> {
        let kernel = self.space? == b".entry";
        let function = kernel || self.space? == b".func";
        let state = match self.linkage {
            Some(b".extern") => SymbolState::Undefined,
            _ if function && !has_body => return None, // a prototype of what follows
            Some(b".common") => SymbolState::Common,
            Some(_) => SymbolState::Defined,
            None => SymbolState::Local,
        };
        let weak = self.linkage == Some(b".weak");
        Some(Symbol { state, weak, function, kernel, ..Symbol::reference(self.name?) })
    }
}

/// Words and single punctuation marks, without comments and strings.
struct Tokens<'text>(&'text [u8]);

impl<'text> Iterator for Tokens<'text> {
    type Item = &'text [u8];

    fn next(&mut self) -> Option<&'text [u8]> {
        let after = |text: &'text [u8], end: &str| {
            text.split_once_str(end).map_or_default(|(_, rest)| rest)
        };
        loop {
            self.0 = match self.0.trim_ascii_start() {
                [] => return None,
                [b'/', b'/', rest @ ..] => after(rest, "\n"),
                [b'/', b'*', rest @ ..] => after(rest, "*/"),
                [b'"', rest @ ..] => after(rest, "\""),
                text => {
                    let in_word = |c: &&u8| c.is_ascii_alphanumeric() || b"_$.%".contains(c);
                    let (token, rest) =
                        text.split_at(text.iter().take_while(in_word).count().max(1));
                    self.0 = rest;
                    return Some(token);
                }
            };
        }
    }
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
