//! A linker's command line: its words, untouched, and what they say about its inputs.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::linker_options::{self, Meaning};
use crate::{Error, coff_options, script};

/// The options that apply to the inputs after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// `-l` finds archives only.
    pub static_only: bool,
    /// Every member of an archive is taken.
    pub whole_archive: bool,
    /// A shared library counts only if it resolves a reference.
    pub as_needed: bool,
}

/// How an input is named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InputName {
    /// By its path.
    Path(PathBuf),
    /// By `-l`. A leading colon makes it an exact file name.
    Library(OsString),
    /// By `-T`, which also looks in the search directories.
    Script(PathBuf),
}

/// A file to link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// Its name.
    pub name: InputName,
    /// The options in force at its position.
    pub state: State,
    /// Where it stands among the line's words.
    pub words: Range<usize>,
}

/// The inputs, and the brackets around them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Item {
    Input(Input),
    StartGroup,
    EndGroup,
    StartLib,
    EndLib,
    /// `--defsym`, whose position matters to GNU ld.
    Assignment(Assignment),
}

/// A symbol that is defined by an expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The symbol that it defines.
    pub name: Vec<u8>,
    /// The symbols in the expression.
    pub references: Vec<Vec<u8>>,
}

/// A linker's arguments.
#[derive(Clone, Debug, Default)]
pub struct LinkerLine {
    /// Every word, as given.
    pub words: Vec<OsString>,
    /// The inputs, in order.
    pub items: Vec<Item>,
    /// Whether it is a line for `lld-link`.
    pub is_coff: bool,
    options: Vec<(Meaning, OsString, Range<usize>)>,
    state: State,
    saved_states: Vec<State>,
    inputs_are_raw_data: bool,
}

impl LinkerLine {
    /// Reads a line that has no wrapper options.
    pub fn parse(mut words: &[OsString]) -> Result<Self, Error> {
        let mut line = Self::default();
        while !words.is_empty() {
            words = &words[line.take_one(words)?..];
        }
        Ok(line)
    }

    /// Takes one option or operand from the start of `words`, and returns its length.
    pub(crate) fn take_one(&mut self, words: &[OsString]) -> Result<usize, Error> {
        let parsed = if self.is_coff {
            coff_options::parse(&words[0])
        } else {
            linker_options::parse(words)
        };
        let span = self.words.len()..self.words.len() + parsed.length;
        self.words.extend_from_slice(&words[..parsed.length]);
        match parsed.value {
            Some(value) => {
                self.apply(parsed.meaning, value, span.clone());
                self.options.push((parsed.meaning, value.into(), span));
            }
            // This linker may know it as a flag.
            None if parsed.meaning == Meaning::Other => {
                self.options.push((Meaning::Other, "".into(), span))
            }
            None => return Err(Error::MissingArgument(words[0].to_string_lossy().into())),
        }
        Ok(parsed.length)
    }

    fn apply(&mut self, meaning: Meaning, value: &OsStr, words: Range<usize>) {
        let state = self.state;
        let input = |name| Item::Input(Input { name, state, words: words.clone() });
        match meaning {
            Meaning::File if self.inputs_are_raw_data => {}
            Meaning::File => self.items.push(input(InputName::Path(value.into()))),
            Meaning::WholeLibrary => {
                let (name, state) =
                    (InputName::Path(value.into()), State { whole_archive: true, ..state });
                self.items.push(Item::Input(Input { name, state, words }));
            }
            Meaning::Library => self.items.push(input(InputName::Library(value.into()))),
            Meaning::Script => self.items.push(input(InputName::Script(value.into()))),
            Meaning::StartGroup => self.items.push(Item::StartGroup),
            Meaning::EndGroup => self.items.push(Item::EndGroup),
            Meaning::StartLib => self.items.push(Item::StartLib),
            Meaning::EndLib => self.items.push(Item::EndLib),
            Meaning::Defsym => {
                let parts = value.as_bytes().split_once_str("=");
                let assignment =
                    parts.map(|(name, value)| script::assignment(name.trim_ascii(), value));
                self.items.extend(assignment.map(Item::Assignment));
            }
            Meaning::Static | Meaning::Dynamic => {
                self.state.static_only = meaning == Meaning::Static
            }
            Meaning::WholeArchive => self.state.whole_archive = true,
            Meaning::NoWholeArchive => self.state.whole_archive = false,
            Meaning::AsNeeded | Meaning::NoAsNeeded => {
                self.state.as_needed = meaning == Meaning::AsNeeded
            }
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
        self.options.iter().filter(move |option| option.0 == meaning).map(|option| &*option.1)
    }

    /// The value of the last option that has this meaning.
    pub fn last(&self, meaning: Meaning) -> Option<&OsStr> {
        self.values(meaning).last()
    }

    /// Whether some option has this meaning.
    pub fn has(&self, meaning: Meaning) -> bool {
        self.values(meaning).next().is_some()
    }

    /// Each option or operand with its words.
    pub fn options(&self) -> impl Iterator<Item = (Meaning, &[OsString])> {
        self.options.iter().map(|(meaning, _, span)| (*meaning, &self.words[span.clone()]))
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

    /// The words that make the linker look for `symbol`.
    pub fn option_to_need(&self, symbol: &OsStr) -> Vec<OsString> {
        match self.is_coff {
            true => vec![["-include:".as_ref(), symbol].into_iter().collect()],
            false => vec!["-u".into(), symbol.into()],
        }
    }

    /// The words with `extra` ahead of every input, so that all libraries can resolve its
    /// references, and ahead of every option that would change how it is read.
    pub fn with_leading_inputs(&self, extra: &[OsString]) -> Vec<OsString> {
        use Meaning::*;
        if self.is_coff {
            // lld-link finds symbols in any order, and may name the output after the first input.
            return [&self.words, extra].concat();
        }
        let mut options = self.options.iter();
        let first =
            options.find(|option| matches!(option.0, File | Library | Script | StartLib | Format));
        let (before, after) =
            self.words.split_at(first.map_or(self.words.len(), |option| option.2.start));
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
        let words =
            parse("-m x --start-lib a.o --end-lib -o app").with_leading_inputs(&["r.o".into()]);
        assert_eq!(words, ["-m", "x", "r.o", "--start-lib", "a.o", "--end-lib", "-o", "app"]);
    }
}
