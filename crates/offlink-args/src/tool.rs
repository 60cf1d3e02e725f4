//! The command lines of LLVM's small tools: one dash or two, and `-name=value` or `-name value`.
//!
//! The texts of the errors are LLVM's, as scripts and test suites look for them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use bstr::ByteSlice;

use crate::{Error, os, response};

/// An option's usage, such as `input=FILE` or `list`, and its help.
pub type ToolOption = (&'static str, &'static str);

const COMMON: [ToolOption; 6] = [
    ("help", "Print this help"),
    ("version", "Print the version"),
    ("h", ""),
    ("help-hidden", ""),
    ("help-list", ""),
    ("help-list-hidden", ""),
];

/// A tool's arguments.
#[derive(Debug, Default)]
pub struct ToolLine {
    options: Vec<(&'static str, OsString)>,
    /// The words that are no options.
    pub operands: Vec<OsString>,
}

impl ToolLine {
    /// Reads `words`, and the response files among them.
    pub fn parse(words: Vec<OsString>, known: &[ToolOption]) -> Result<Self, Error> {
        let (mut line, mut words) = (Self::default(), response::expand(words)?.into_iter());
        while let Some(word) = words.next() {
            let body = match word.as_bytes() {
                b"--" => break,
                [b'-', b'-', body @ ..] | [b'-', body @ ..] if !body.is_empty() => body,
                _ => {
                    line.operands.push(word);
                    continue;
                }
            };
            let (given, joined) =
                body.split_once_str("=").map_or((body, None), |(a, b)| (a, Some(os(b))));
            let mut rows =
                known.iter().chain(&COMMON).map(|row| (name_of(row), row.0.contains('=')));
            let unknown = || {
                Error::Usage(format!(
                    "Unknown command line argument '{}'. Try --help",
                    word.display()
                ))
            };
            let (name, takes_value) =
                rows.find(|row| row.0.as_bytes() == given).ok_or_else(unknown)?;
            let value = match (takes_value, joined.map(OsStr::as_bytes)) {
                (true, Some(value)) => os(value).into(),
                (true, None) => words.next().ok_or_else(|| misuse(name, "requires a value!"))?,
                (false, None | Some(b"" | b"1" | b"true" | b"True" | b"TRUE")) => "1".into(),
                (false, Some(b"0" | b"false" | b"False" | b"FALSE")) => "0".into(),
                (false, Some(other)) => {
                    return Err(misuse(name, &format!("'{}' is neither 0 nor 1", other.as_bstr())));
                }
            };
            line.options.push((name, value));
        }
        line.operands.extend(words);
        Ok(line)
    }

    /// The value of each use of an option.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        self.options.iter().filter(move |option| option.0 == name).map(|option| &*option.1)
    }

    /// The same, split at commas.
    pub fn items(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        self.values(name).flat_map(|value| value.as_bytes().split_str(",").map(os))
    }

    /// The last value of an option that must be given.
    pub fn required(&self, name: &str) -> Result<&OsStr, Error> {
        self.values(name).last().ok_or_else(|| misuse(name, "must be specified at least once!"))
    }

    /// What the last use of an option without a value says.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.values(name).last().map(|value| value == "1")
    }

    /// Whether such an option is on.
    pub fn has(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }

    /// The last value of an option that takes a number.
    pub fn number<Number: FromStr>(&self, name: &str) -> Result<Option<Number>, Error> {
        let parse = |value: &OsStr| {
            let text = value.to_string_lossy();
            let from_hex =
                text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
            let decimal = from_hex.map_or(text.to_string(), |number| number.to_string());
            decimal
                .parse()
                .map_err(|_| misuse(name, &format!("'{text}' value invalid for this argument!")))
        };
        self.values(name).last().map(parse).transpose()
    }

    /// Whether the user asks for help.
    pub fn wants_help(&self) -> bool {
        COMMON.iter().any(|option| option.0 != "version" && self.has(option.0))
    }

    /// One line for each of the options.
    pub fn help(known: &[ToolOption]) -> String {
        let listed = known.iter().chain(&COMMON).filter(|option| !option.1.is_empty());
        listed.map(|(usage, help)| format!("  --{usage:28} {help}\n")).collect()
    }
}

fn name_of(option: &ToolOption) -> &'static str {
    option.0.split('=').next().unwrap_or(option.0)
}

fn misuse(name: &str, problem: &str) -> Error {
    Error::Usage(format!("for the --{name} option: {problem}"))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_gives_the_same_values(
            uses in vec((select(vec!["-in=", "--in=", "-in ", "--in "]), "[a-z=,-]{1,6}"), 0..6),
        ) {
            let text: String = uses.iter().map(|(start, value)| format!("-x {start}{value} ")).collect();
            let line = ToolLine::parse(response::split(text.as_bytes()), &[("in=FILE", ""), ("x", "")])?;
            prop_assert!(line.values("in").eq(uses.iter().map(|given| OsStr::new(&given.1))));
            prop_assert_eq!(line.has("x"), !uses.is_empty());
            prop_assert!(line.operands.is_empty());
        }
    }
}
