//! What PTX has at its top level.

use std::ops::Range;

use super::Tokens;

/// One function, variable or directive.
#[derive(Clone, Debug)]
pub struct Declaration<'text> {
    /// Where it is in the file.
    pub range: Range<usize>,
    /// What it declares.
    pub kind: Kind,
    /// Who can refer to it.
    pub linkage: Linkage,
    /// Its name, or the first word of a [`Kind::Other`].
    pub name: &'text [u8],
    /// The text between its linkage and its name, such as `.global .align 4 .b8 `.
    pub before_name: &'text [u8],
    /// The text between its name and its body, such as `[16] ` or a function's parameters.
    pub after_name: &'text [u8],
    /// A function's code with its braces, or the value after a variable's `=`. Empty if it has neither.
    pub body: &'text [u8],
}

/// What a [`Declaration`] declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An `.entry`.
    Kernel,
    /// A `.func`.
    Function,
    /// A variable in `.global` or `.const` memory.
    Variable,
    /// A variable in `.shared` memory.
    GroupMemory,
    /// Anything else, such as `.file`, `.section` or `.alias`.
    Other,
}

/// The directive that starts a [`Declaration`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Linkage {
    Local,
    Visible,
    Weak,
    Common,
    Extern,
}

impl<'text> Declaration<'text> {
    /// Whether it is a kernel or a function.
    pub fn is_code(&self) -> bool {
        matches!(self.kind, Kind::Kernel | Kind::Function)
    }

    /// Whether it announces a function whose body follows later.
    pub fn is_prototype(&self) -> bool {
        self.is_code() && self.body.is_empty() && self.linkage != Linkage::Extern
    }

    /// The number after `.align`.
    pub fn alignment(&self) -> Option<u64> {
        number(self.alignment_digits()?)
    }

    /// The same as a part of [`Self::before_name`].
    pub fn alignment_digits(&self) -> Option<&'text [u8]> {
        Tokens::new(self.before_name).skip_while(|token| token != b".align").nth(1)
    }

    /// The bytes of a variable whose type is such as `.b8` or `.f64`, or an array of that.
    pub fn size(&self) -> Option<u64> {
        let bits = number(Tokens::new(self.before_name).last()?.get(2..)?)?;
        let mut lengths = Tokens::new(self.after_name).filter_map(number);
        lengths.try_fold(bits / 8, u64::checked_mul)
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// All that `text` has at its top level, but for an unfinished end.
pub fn declarations(text: &[u8]) -> impl Iterator<Item = Declaration<'_>> {
    let mut reader = Reader { text, tokens: Tokens::new(text) };
    std::iter::from_fn(move || reader.declaration())
}

/// What precedes a declaration's body.
struct Head<'text> {
    kind: Kind,
    name: Option<&'text [u8]>,
    /// The `;`, `=` or `{` that follows.
    end: &'text [u8],
}

struct Reader<'text> {
    text: &'text [u8],
    tokens: Tokens<'text>,
}

impl<'text> Reader<'text> {
    fn place(&self, token: &[u8]) -> Range<usize> {
        self.text.subslice_range(token).expect("tokens are parts of the text").into()
    }

    fn declaration(&mut self) -> Option<Declaration<'text>> {
        let first = self.tokens.peek()?;
        if matches!(first, b".version" | b".target" | b".address_size" | b".file") {
            return self.directive();
        }
        let linkage = match first {
            b".visible" => Linkage::Visible,
            b".weak" => Linkage::Weak,
            b".common" => Linkage::Common,
            b".extern" => Linkage::Extern,
            _ => Linkage::Local,
        };
        if linkage != Linkage::Local {
            self.tokens.next();
        }
        let start_of_head = self.place(self.tokens.peek()?).start;
        let Head { kind, name, end: end_of_head } = self.head()?;
        let (body, end) = self.body(end_of_head)?;
        let range = self.place(first).start..end;
        let Some(name) = name else { return Some(other(range, first)) };
        let before_name = &self.text[start_of_head..self.place(name).start];
        let after_name = &self.text[self.place(name).end..self.place(end_of_head).start];
        Some(Declaration { range, kind, linkage, name, before_name, after_name, body })
    }

    /// One that nothing ends: it has values for as long as there are commas.
    fn directive(&mut self) -> Option<Declaration<'text>> {
        let (first, mut last) = (self.tokens.next()?, self.tokens.next()?);
        while self.tokens.peek() == Some(b",") {
            last = self.tokens.nth(1)?;
        }
        Some(other(self.place(first).start..self.place(last).end, first))
    }

    fn head(&mut self) -> Option<Head<'text>> {
        let (mut kind, mut name) = (Kind::Other, None);
        loop {
            let token = self.tokens.next()?;
            match token {
                b";" | b"=" | b"{" => return Some(Head { kind, name, end: token }),
                b"(" => drop(self.closing(b"(", b")")?),
                _ if name.is_some() => {}
                b".entry" => kind = Kind::Kernel,
                b".func" => kind = Kind::Function,
                b".global" | b".const" => kind = Kind::Variable,
                b".shared" => kind = Kind::GroupMemory,
                [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', ..] if kind != Kind::Other => {
                    name = Some(token);
                }
                _ => {}
            }
        }
    }

    /// The body that `opening` starts, and where the declaration ends.
    fn body(&mut self, opening: &'text [u8]) -> Option<(&'text [u8], usize)> {
        let Range { start, end } = self.place(opening);
        match opening {
            b"{" => {
                let closing = self.closing(b"{", b"}")?;
                let end = self.place(closing).end;
                Some((&self.text[start..end], end))
            }
            b"=" => {
                let semicolon = self.tokens.find(|token| token == b";")?;
                let place = self.place(semicolon);
                Some((self.text[end..place.start].trim_ascii(), place.end))
            }
            _ => Some((b"", end)),
        }
    }

    fn closing(&mut self, open: &[u8], close: &[u8]) -> Option<&'text [u8]> {
        let mut depth = 1usize;
        self.tokens.find(|&token| {
            if token == open {
                depth += 1;
            } else if token == close {
                depth -= 1;
            }
            depth == 0
        })
    }
}

fn other(range: Range<usize>, name: &[u8]) -> Declaration<'_> {
    Declaration {
        range,
        kind: Kind::Other,
        linkage: Linkage::Local,
        name,
        before_name: b"",
        after_name: b"",
        body: b"",
    }
}
