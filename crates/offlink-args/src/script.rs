//! The commands of a linker script that name files or symbols.
//!
//! The script goes to the host linker as it is, so this reader rejects nothing: a script that is
//! wrong gets the linker's own message. It is sure only of scripts that merely list files, such as
//! `libc.so`; the linkers' full languages differ, and can name files in many places.

use std::ffi::OsString;
use std::iter::Peekable;
use std::path::PathBuf;

use bstr::ByteSlice;

use crate::response::without_byte_order_mark;
use crate::{Assignment, InputName, os};

/// One thing that a script asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Command {
    Input {
        name: InputName,
        as_needed: bool,
    },
    StartGroup,
    EndGroup,
    Include(PathBuf),
    SearchDirectory(OsString),
    Extern(Vec<u8>),
    Entry(Vec<u8>),
    Assignment(Assignment),
    OutputFormat(Vec<u8>),
    /// A word that this reader does not follow. It may name a file, as `a.o(.text)` does in `SECTIONS`.
    Unknown,
}

/// The commands of `text`, in order.
pub fn parse(text: &[u8]) -> Vec<Command> {
    let text = without_byte_order_mark(text);
    let mut tokens = Tokens(&text).peekable();
    let mut commands = Vec::new();
    while let Some(token) = tokens.next() {
        let word = match token {
            Token::Word(word) => word,
            Token::Mark(b";" | b",") => continue,
            Token::Quoted(_) | Token::Mark(_) => b"",
        };
        match word {
            b"INCLUDE" => {
                if let Some(file) = tokens.next() {
                    commands.push(Command::Include(os(file.text()).into()));
                }
            }
            b"INPUT" | b"STARTUP" => commands.extend(inputs(&mut tokens)),
            b"GROUP" => {
                commands.push(Command::StartGroup);
                commands.extend(inputs(&mut tokens));
                commands.push(Command::EndGroup);
            }
            b"SEARCH_DIR" => {
                for directory in list(&mut tokens) {
                    commands.push(Command::SearchDirectory(os(directory).into()));
                }
            }
            b"EXTERN" => {
                for name in list(&mut tokens) {
                    commands.push(Command::Extern(name.into()));
                }
            }
            b"ENTRY" => {
                for name in list(&mut tokens) {
                    commands.push(Command::Entry(name.into()));
                }
            }
            b"OUTPUT_FORMAT" => {
                if let Some(name) = list(&mut tokens).next() {
                    commands.push(Command::OutputFormat(name.into()));
                }
            }
            // `PROVIDE` defines its symbol only if nothing else does, and then refers to others.
            // The `==` of `ASSERT` is no assignment, and no `;` has to follow it.
            b"PROVIDE" | b"PROVIDE_HIDDEN" | b"ASSERT" => {
                parenthesised(&mut tokens);
            }
            _ => {
                let is_assignment = word.contains(&b'=')
                    || tokens.peek().is_some_and(|next| next.text().starts_with(b"="));
                if is_assignment {
                    // Where the linker ends the statement is a guess.
                    commands.push(Command::Unknown);
                    if let Some((name, expression)) =
                        statement(word, &mut tokens).split_once_str("=")
                    {
                        commands.push(Command::Assignment(assignment(name, expression)));
                    }
                } else if commands.last() != Some(&Command::Unknown) {
                    commands.push(Command::Unknown);
                }
            }
        }
    }
    commands
}

/// `first` and the tokens up to the end of the statement, with spaces between.
fn statement(first: &[u8], tokens: &mut Peekable<Tokens>) -> Vec<u8> {
    let mut text = first.to_vec();
    for token in tokens {
        if matches!(token, Token::Mark(b";" | b"}")) {
            break;
        }
        text.push(b' ');
        text.extend(token.text());
    }
    text
}

/// `name = expression`, as in a script or in `--defsym`.
pub(crate) fn assignment(name: &[u8], expression: &[u8]) -> Assignment {
    let words =
        expression.split(|c| !c.is_ascii_alphanumeric() && !b"_.$".contains(c) && c.is_ascii());
    let references = words.filter(|word| word.first().is_some_and(|c| !c.is_ascii_digit()));
    Assignment { name: name.trim_ascii().into(), references: references.map(Vec::from).collect() }
}

fn inputs(tokens: &mut Peekable<Tokens>) -> Vec<Command> {
    let files =
        parenthesised(tokens).into_iter().filter(|(token, _)| *token != Token::Word(b"AS_NEEDED"));
    let input = |(token, depth): (Token, usize)| {
        let name = match token {
            Token::Word([b'-', b'l', name @ ..]) => InputName::Library(os(name).into()),
            _ => InputName::Path(os(token.text()).into()),
        };
        Command::Input { name, as_needed: depth > 1 }
    };
    files.map(input).collect()
}

fn list<'text>(tokens: &mut Peekable<Tokens<'text>>) -> impl Iterator<Item = &'text [u8]> {
    parenthesised(tokens).into_iter().map(|(token, _)| token.text())
}

/// The words between the next parenthesis and its partner, each with its depth.
fn parenthesised<'text>(tokens: &mut Peekable<Tokens<'text>>) -> Vec<(Token<'text>, usize)> {
    let mut words = Vec::new();
    if tokens.next_if_eq(&Token::Mark(b"(")).is_none() {
        return words;
    }
    let mut depth = 1;
    while depth > 0
        && let Some(token) = tokens.next()
    {
        match token {
            Token::Mark(b"(") => depth += 1,
            Token::Mark(b")") => depth -= 1,
            Token::Mark(_) => {}
            word => words.push((word, depth)),
        }
    }
    words
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token<'text> {
    Word(&'text [u8]),
    Quoted(&'text [u8]),
    Mark(&'text [u8]),
}

impl<'text> Token<'text> {
    fn text(self) -> &'text [u8] {
        let (Self::Word(text) | Self::Quoted(text) | Self::Mark(text)) = self;
        text
    }
}

struct Tokens<'text>(&'text [u8]);

impl<'text> Iterator for Tokens<'text> {
    type Item = Token<'text>;

    fn next(&mut self) -> Option<Token<'text>> {
        const MARKS: &[u8] = b"(){},;";
        let until = |text: &'text [u8], end: &str| text.split_once_str(end).unwrap_or((text, &[]));
        loop {
            let text = self.0.trim_ascii_start();
            let (token, rest) = match text {
                [] => return None,
                [b'/', b'*', rest @ ..] => (None, until(rest, "*/").1),
                [b'#', rest @ ..] => (None, until(rest, "\n").1),
                [b'"', rest @ ..] => {
                    let (inside, rest) = until(rest, "\"");
                    (Some(Token::Quoted(inside)), rest)
                }
                [mark, rest @ ..] if MARKS.contains(mark) => (Some(Token::Mark(&text[..1])), rest),
                _ => {
                    let ends = |c: &u8| c.is_ascii_whitespace() || MARKS.contains(c) || *c == b'"';
                    let (word, rest) =
                        text.split_at(text.iter().position(ends).unwrap_or(text.len()));
                    (Some(Token::Word(word)), rest)
                }
            };
            self.0 = rest;
            if token.is_some() {
                return token;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn file(path: &str) -> Command {
        Command::Input { name: InputName::Path(path.into()), as_needed: false }
    }

    #[test]
    fn files_directories_and_symbols_are_found() {
        let text = "\u{feff}/* INPUT(no.o) */ SEARCH_DIR(\"=/my lib\");\r\n\
            GROUP ( a.o, \"é (1).o\" AS_NEEDED ( -lm ) )\r\nEXTERN(keep) PROVIDE(x = y); alias = real + 4;";
        let expected = [
            Command::SearchDirectory("=/my lib".into()),
            Command::StartGroup,
            file("a.o"),
            file("é (1).o"),
            Command::Input { name: InputName::Library("m".into()), as_needed: true },
            Command::EndGroup,
            Command::Extern("keep".into()),
            Command::Unknown,
            Command::Assignment(Assignment {
                name: "alias".into(),
                references: vec!["real".into()],
            }),
        ];
        assert_eq!(parse(text.as_bytes()), expected);
    }

    #[test]
    fn an_assertion_hides_no_file_and_a_section_is_not_taken_for_understood() {
        assert_eq!(parse(b"ASSERT((1 == 1), \"x)\") INPUT(a.o);"), [file("a.o")]);
        assert_eq!(parse(b"SECTIONS { .text : { a.o(.text) } }"), [Command::Unknown]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn layout_does_not_change_the_inputs(
            names in vec("[a-zé/][a-z0-9é._]{0,6}", 0..6),
            gap in prop::sample::select(vec![" ", "\r\n", " , ", " /* x */ ", "\t"]),
        ) {
            let text = format!("INPUT({}){gap}", names.join(gap));
            prop_assert_eq!(parse(text.as_bytes()), names.iter().map(|name| file(name)).collect::<Vec<_>>());
        }
    }
}
