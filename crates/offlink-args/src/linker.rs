//! A linker's command line: its arguments, untouched, and what they say about its inputs.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use crate::input::{Input, InputName, Item, State};
use crate::linker_options::{self, Meaning};
use crate::{Error, coff_options, os, script};

/// A linker's arguments.
#[derive(Clone, Debug, Default)]
pub struct LinkerLine {
    /// Every argument, as given.
    pub arguments: Vec<OsString>,
    /// The inputs, in order.
    pub items: Vec<Item>,
    /// Whether it is a line for `lld-link`.
    pub is_coff: bool,
    options: Vec<ParsedOption>,
    state: State,
    saved_states: Vec<State>,
    inputs_are_raw_data: bool,
}

/// One option or operand. It is small, as a response file may have millions.
#[derive(Clone, Debug)]
struct ParsedOption {
    meaning: Meaning,
    /// Its first argument, and how many it has.
    start: u32,
    length: u8,
    /// Where its value is in its last argument.
    value: Range<u32>,
}

impl ParsedOption {
    fn span(&self) -> Range<usize> {
        self.start as usize..self.start as usize + usize::from(self.length)
    }

    fn value<'line>(&self, arguments: &'line [OsString]) -> &'line OsStr {
        let last = arguments[self.span().end - 1].as_bytes();
        os(&last[self.value.start as usize..self.value.end as usize])
    }
}

impl LinkerLine {
    /// Reads a line that has no wrapper options.
    pub fn parse(mut arguments: &[OsString]) -> Result<Self, Error> {
        let mut line = Self::default();
        while !arguments.is_empty() {
            arguments = &arguments[line.take_one(arguments)?..];
        }
        Ok(line)
    }

    /// Takes one option or operand from the start of `arguments`, and returns its length.
    pub(crate) fn take_one(&mut self, arguments: &[OsString]) -> Result<usize, Error> {
        let parsed = if self.is_coff {
            coff_options::parse(&arguments[0])
        } else {
            linker_options::parse(arguments)
        };
        let span = self.arguments.len()..self.arguments.len() + parsed.length;
        self.arguments.extend_from_slice(&arguments[..parsed.length]);
        let meaning = parsed.meaning;
        let value = match parsed.value {
            Some(value) => value,
            // This linker may know it as a flag.
            None if meaning == Meaning::Other => OsStr::new(""),
            None => return Err(Error::MissingArgument(arguments[0].to_string_lossy().into())),
        };
        self.apply(meaning, value, span.clone());
        // A value is a part of the last argument, unless it is empty.
        let last = arguments[parsed.length - 1].as_bytes();
        let offset = value.as_bytes().first().map_or(0, |first| {
            last.element_offset(first).expect("the parsers make no text of their own")
        });
        self.options.push(ParsedOption {
            meaning,
            start: span.start as u32,
            length: parsed.length as u8,
            value: offset as u32..(offset + value.len()) as u32,
        });
        Ok(parsed.length)
    }

    fn apply(&mut self, meaning: Meaning, value: &OsStr, arguments: Range<usize>) {
        let state = self.state;
        let input = |name| Item::Input(Input { name, state, arguments: arguments.clone() });
        match meaning {
            Meaning::File if self.inputs_are_raw_data => {}
            Meaning::File => self.items.push(input(InputName::Path(value.into()))),
            Meaning::WholeLibrary => {
                let (name, state) =
                    (InputName::Path(value.into()), State { whole_archive: true, ..state });
                self.items.push(Item::Input(Input { name, state, arguments }));
            }
            Meaning::Library => self.items.push(input(InputName::Library(value.into()))),
            Meaning::Script => self.items.push(input(InputName::Script(value.into()))),
            Meaning::StartGroup => self.items.push(Item::StartGroup),
            Meaning::EndGroup => self.items.push(Item::EndGroup),
            Meaning::StartLib => self.items.push(Item::StartLib),
            Meaning::EndLib => self.items.push(Item::EndLib),
            Meaning::Defsym => {
                if let Some((name, expression)) = value.as_bytes().split_once_str("=") {
                    self.items.push(Item::Assignment(script::assignment(name, expression)));
                }
            }
            Meaning::Static => self.state.static_only = true,
            Meaning::Dynamic => self.state.static_only = false,
            Meaning::WholeArchive => self.state.whole_archive = true,
            Meaning::NoWholeArchive => self.state.whole_archive = false,
            Meaning::AsNeeded => self.state.as_needed = true,
            Meaning::NoAsNeeded => self.state.as_needed = false,
            Meaning::PushState => self.saved_states.push(state),
            Meaning::PopState => self.state = self.saved_states.pop().unwrap_or(state),
            // `-bfoo` may as well be a flag that the table lacks, so only known names count.
            Meaning::Format if value == "binary" => self.inputs_are_raw_data = true,
            Meaning::Format if value == "default" || value.as_bytes().starts_with(b"elf") => {
                self.inputs_are_raw_data = false;
            }
            _ => {}
        }
    }

    /// The value of each option that has this meaning, in order.
    pub fn values(&self, meaning: Meaning) -> impl Iterator<Item = &OsStr> {
        self.options
            .iter()
            .filter(move |option| option.meaning == meaning)
            .map(|option| option.value(&self.arguments))
    }

    /// The value of the last option that has this meaning.
    pub fn last(&self, meaning: Meaning) -> Option<&OsStr> {
        self.values(meaning).last()
    }

    /// Whether some option has this meaning.
    pub fn has(&self, meaning: Meaning) -> bool {
        self.values(meaning).next().is_some()
    }

    /// Each option or operand with its arguments.
    pub fn options(&self) -> impl Iterator<Item = (Meaning, &[OsString])> {
        self.options.iter().map(|option| (option.meaning, &self.arguments[option.span()]))
    }

    /// The named inputs, without brackets.
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.items.iter().filter_map(|item| match item {
            Item::Input(input) => Some(input),
            _ => None,
        })
    }

    /// The file that the linker writes.
    pub fn output(&self) -> &Path {
        Path::new(self.last(Meaning::Output).unwrap_or(OsStr::new("a.out")))
    }

    /// Whether the user expects something from the linker on standard output.
    pub fn uses_standard_output(&self) -> bool {
        let mut files = self.values(Meaning::Report).chain(self.values(Meaning::Output));
        self.has(Meaning::Chatty) || files.any(|file| file == "-" || file == "/dev/stdout")
    }

    /// The arguments that make the linker look for `symbol`.
    pub fn option_to_need(&self, symbol: &OsStr) -> Vec<OsString> {
        if self.is_coff {
            vec![["-include:".as_ref(), symbol].into_iter().collect()]
        } else {
            vec!["-u".into(), symbol.into()]
        }
    }

    /// The arguments with `extra` ahead of every input, so that all libraries can resolve its
    /// references, and ahead of every option that would change how it is read.
    pub fn with_leading_inputs(&self, extra: &[OsString]) -> Vec<OsString> {
        use Meaning::*;
        if self.is_coff {
            // lld-link finds symbols in any order, and may name the output after the first input.
            return [&self.arguments, extra].concat();
        }
        let mut options = self.options.iter();
        let first = options
            .find(|option| matches!(option.meaning, File | Library | Script | StartLib | Format));
        let (before, after) = self
            .arguments
            .split_at(first.map_or(self.arguments.len(), |option| option.span().start));
        [before, extra, after].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> LinkerLine {
        LinkerLine::parse(&crate::response::split(text.as_bytes())).unwrap()
    }

    /// The inputs, each followed by `s` for static only and `w` for whole archive.
    fn inputs(text: &str) -> String {
        let show = |Input { name, state, .. }: &Input| {
            let name = match name {
                InputName::Path(path) | InputName::Script(path) => path.display().to_string(),
                InputName::Library(name) => format!("-l{}", name.display()),
            };
            name + if state.static_only { "/s" } else { "" }
                + if state.whole_archive { "/w" } else { "" }
        };
        parse(text).inputs().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn option_values_are_not_inputs() {
        assert_eq!(
            inputs("-Map junk.o a.o -z now -R b.o --version-script v -soname=x c.o"),
            "a.o c.o"
        );
        assert_eq!(inputs("-b binary blob.o -b default a.o --trace b.o"), "a.o b.o");
    }

    #[test]
    fn long_options_with_one_dash_are_not_short_ones() {
        let line = parse(
            "-o app -omagic -orphan-handling=warn -lto-O2 -export-dynamic -L=/lib --library=x",
        );
        assert_eq!(line.output(), Path::new("app"));
        assert_eq!(line.last(Meaning::Entry), None);
        assert_eq!(line.last(Meaning::SearchDirectory).unwrap(), "=/lib");
        assert_eq!(line.inputs().count(), 1);
    }

    #[test]
    fn state_follows_position() {
        let line = "-la --push-state -Bstatic --whole -l:b.a --pop-state c.a -static -l d";
        assert_eq!(inputs(line), "-la -l:b.a/s/w c.a -ld/s");
    }

    #[test]
    fn added_objects_come_before_all_inputs() {
        let arguments =
            parse("-m x --start-lib a.o --end-lib -o app").with_leading_inputs(&["r.o".into()]);
        assert_eq!(arguments, ["-m", "x", "r.o", "--start-lib", "a.o", "--end-lib", "-o", "app"]);
    }
}
