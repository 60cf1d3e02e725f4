//! The words of PTX text.

use bstr::ByteSlice;

/// Whether each byte may be part of a word. An opcode with all its suffixes is one.
const IS_IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.' | b'%');
        byte += 1;
    }
    table
};

/// Words and single punctuation marks, without comments and strings.
#[derive(Clone)]
pub struct Tokens<'text> {
    rest: &'text [u8],
}

impl<'text> Tokens<'text> {
    /// Those of `text`.
    pub fn new(text: &'text [u8]) -> Self {
        Self { rest: text }
    }

    pub(super) fn peek(&self) -> Option<&'text [u8]> {
        self.clone().next()
    }

    pub(super) fn skip_line(&mut self) {
        self.rest = after(self.rest, "\n");
    }
}

impl<'text> Iterator for Tokens<'text> {
    type Item = &'text [u8];

    fn next(&mut self) -> Option<&'text [u8]> {
        loop {
            self.rest = match self.rest.trim_ascii_start() {
                [] => return None,
                [b'/', b'/', rest @ ..] => after(rest, "\n"),
                [b'/', b'*', rest @ ..] => after(rest, "*/"),
                [b'"', rest @ ..] => after(rest, "\""),
                text => {
                    let length = text.iter().take_while(|&&c| IS_IN_WORD[usize::from(c)]).count();
                    let (token, rest) = text.split_at(length.max(1));
                    self.rest = rest;
                    return Some(token);
                }
            };
        }
    }
}

fn after<'text>(text: &'text [u8], end: &str) -> &'text [u8] {
    text.split_once_str(end).map_or_default(|(_, rest)| rest)
}
