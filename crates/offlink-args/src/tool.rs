//! The command lines of LLVM's small tools: one dash or two, and `-name=value` or `-name value`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use bstr::ByteSlice;

use crate::{Error, ToolOptionProblem, os, response};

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
    /// The arguments that are no options.
    pub operands: Vec<OsString>,
}

impl ToolLine {
    /// Reads `arguments`, and the response files among them.
    pub fn parse(arguments: Vec<OsString>, known: &[ToolOption]) -> Result<Self, Error> {
        let mut line = Self::default();
        let mut arguments = response::expand(arguments)?.into_iter();
        while let Some(argument) = arguments.next() {
            let body = match argument.as_bytes() {
                b"--" => break,
                [b'-', b'-', body @ ..] | [b'-', body @ ..] if !body.is_empty() => body,
                _ => {
                    line.operands.push(argument);
                    continue;
                }
            };
            let (given, joined) =
                body.split_once_str("=").map_or((body, None), |(a, b)| (a, Some(os(b))));
            let Some(&(usage, _)) =
                known.iter().chain(&COMMON).find(|(usage, _)| name_of(usage).as_bytes() == given)
            else {
                return Err(Error::UnknownToolOption(argument.display().to_string()));
            };
            let name = name_of(usage);
            let takes_value = usage.contains('=');
            let value = match (takes_value, joined.map(OsStr::as_bytes)) {
                (true, Some(value)) => os(value).into(),
                (true, None) => {
                    arguments.next().ok_or_else(|| misuse(name, ToolOptionProblem::NoValue))?
                }
                (false, None | Some(b"" | b"1" | b"true" | b"True" | b"TRUE")) => "1".into(),
                (false, Some(b"0" | b"false" | b"False" | b"FALSE")) => "0".into(),
                (false, Some(other)) => {
                    return Err(misuse(
                        name,
                        ToolOptionProblem::NotABoolean(other.as_bstr().to_string()),
                    ));
                }
            };
            line.options.push((name, value));
        }
        line.operands.extend(arguments);
        Ok(line)
    }

    /// The value of each use of an option.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        self.options.iter().filter(move |(given, _)| *given == name).map(|(_, value)| &**value)
    }

    /// The same, split at commas.
    pub fn items(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        self.values(name).flat_map(|value| value.as_bytes().split_str(",").map(os))
    }

    /// The last value of an option that must be given.
    pub fn required(&self, name: &str) -> Result<&OsStr, Error> {
        self.values(name).last().ok_or_else(|| misuse(name, ToolOptionProblem::Missing))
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
        let Some(value) = self.values(name).last() else { return Ok(None) };
        let text = value.to_string_lossy();
        let from_hex =
            text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let decimal = from_hex.map_or(text.to_string(), |number| number.to_string());
        match decimal.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => Err(misuse(name, ToolOptionProblem::NotANumber(text.into()))),
        }
    }

    /// Whether the user asks for help.
    pub fn wants_help(&self) -> bool {
        COMMON.iter().any(|&(name, _)| name != "version" && self.has(name))
    }

    /// One line for each of the options.
    pub fn help(known: &[ToolOption]) -> String {
        let listed = known.iter().chain(&COMMON).filter(|(_, help)| !help.is_empty());
        listed.map(|(usage, help)| format!("  --{usage:28} {help}\n")).collect()
    }
}

fn name_of(usage: &str) -> &str {
    usage.split('=').next().unwrap_or(usage)
}

fn misuse(name: &str, problem: ToolOptionProblem) -> Error {
    Error::BadToolOption { name: name.into(), problem }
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
