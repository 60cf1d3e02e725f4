//! What a link asks of another machine, and the answer. Both ends are the same offlink.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use blake3::Hash;
use bstr::ByteSlice;
use offlink_args::{ToolLine, ToolOption, os, response};
use offlink_plan::Tool;
use serde_json::{Value, json};

use crate::Invocation;

const FIELDS: [ToolOption; 6] =
    [("tool=", ""), ("program=", ""), ("arg=", ""), ("has=", ""), ("input=", ""), ("output=", "")];
/// Starts the line of a verdict, among whatever a launcher prints.
const MARK: &str = "offlink-verdict ";

/// One step.
pub(super) struct Order {
    pub tool: Tool,
    /// It names work files without a folder.
    pub command: Invocation,
    pub tool_files: Vec<(PathBuf, Hash)>,
    /// Work files by their names, and others by their absolute paths.
    pub inputs: Vec<(PathBuf, Hash)>,
    pub output: PathBuf,
}

impl Order {
    /// As a response file.
    pub fn encode(&self) -> Vec<u8> {
        let word = |start: &str, rest: &OsStr| OsString::from_iter([start.as_ref(), rest]);
        let mut words = vec![
            word("--tool=", self.tool.name().as_ref()),
            word("--program=", self.command.program.as_ref()),
            word("--output=", self.output.as_ref()),
        ];
        words.extend(self.command.args.iter().map(|arg| word("--arg=", arg)));
        for (field, files) in [("has", &self.tool_files), ("input", &self.inputs)] {
            words.extend(
                files
                    .iter()
                    .map(|(path, digest)| word(&format!("--{field}={digest}:"), path.as_ref())),
            );
        }
        response::join(&words)
    }

    pub fn decode(text: &[u8]) -> Option<Self> {
        let line = ToolLine::parse(response::split(text), &FIELDS).ok()?;
        let file = |value: &OsStr| {
            let (digest, path) = value.as_bytes().split_once_str(":")?;
            Some((os(path).into(), Hash::from_hex(digest).ok()?))
        };
        let tool = Tool::ALL.into_iter().find(|tool| line.values("tool").eq([tool.name()]))?;
        Some(Self {
            tool,
            command: Invocation::of_tool(
                tool,
                line.values("program").next()?.into(),
                line.values("arg").map(Into::into).collect(),
            ),
            tool_files: line.values("has").map(file).collect::<Option<_>>()?,
            inputs: line.values("input").map(file).collect::<Option<_>>()?,
            output: line.values("output").next()?.into(),
        })
    }
}

/// How a step ended on the other machine.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The tool ran to its end. The result file has the digest `output`.
    Ran { status: ExitStatus, output: Hash, messages: Vec<u8> },
    /// It may work at another time or place.
    Lost(String),
    /// It will never work on this machine.
    Unfit { node: String, problem: String },
}

impl Verdict {
    pub fn encode(&self) -> String {
        let value = match self {
            Self::Ran { status, output, messages } => {
                json!(["ran", status.into_raw(), output.to_string(), messages])
            }
            Self::Lost(problem) => json!(["lost", problem]),
            Self::Unfit { node, problem } => json!(["unfit", node, problem]),
        };
        format!("\n{MARK}{value}\n")
    }

    /// `None` if `printed` has no whole verdict.
    pub fn decode(printed: &[u8]) -> Option<Self> {
        let value: Value =
            serde_json::from_slice(printed.split_once_str(MARK)?.1.lines().next()?).ok()?;
        let text = |index: usize| value[index].as_str().map(String::from);
        Some(match value[0].as_str()? {
            "ran" => Self::Ran {
                status: ExitStatus::from_raw(value[1].as_i64()? as i32),
                output: Hash::from_hex(text(2)?).ok()?,
                messages: serde_json::from_value(value[3].clone()).ok()?,
            },
            "unfit" => Self::Unfit { node: text(1)?, problem: text(2)? },
            _ => Self::Lost(text(1)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_is_read_whole_or_not_at_all() {
        let messages = format!("\u{1b}\n{MARK}[\"lost\", \"forged\"]\n").into_bytes();
        let verdict =
            Verdict::Ran { status: ExitStatus::from_raw(256), output: blake3::hash(b""), messages };
        let printed = format!("prolog\n0: {}", verdict.encode());
        assert!(
            (0..printed.len() - 1)
                .all(|length| Verdict::decode(&printed.as_bytes()[..length]).is_none())
        );
        assert_eq!(Verdict::decode(printed.as_bytes()), Some(verdict));
    }
}
