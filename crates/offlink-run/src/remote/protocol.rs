//! What a link asks of another machine, and the answer. Both ends are the same offlink.

use std::ffi::OsString;

use blake3::Hash;
use bstr::ByteSlice;
use offlink_plan::Tool;
use serde::{Deserialize, Serialize};

use crate::fingerprint::NamedDigest;

/// Starts a request, whose encoding does not describe itself. Change it with the types below.
const REQUEST_MAGIC: &[u8] = b"offlink request 1\n";
/// Starts the line of a response, among whatever a launcher prints.
const RESPONSE_MARK: &str = "offlink-response ";

/// One step. Paths are `OsString`s, as serde refuses a `PathBuf` that is not UTF-8.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Request {
    pub tool: Tool,
    pub program: OsString,
    /// They name work files without a directory.
    pub args: Vec<OsString>,
    /// The tool, as it is on the link's own machine.
    pub fingerprint: Vec<NamedDigest>,
    /// Work files by their names, and others by their absolute paths.
    pub inputs: Vec<NamedDigest>,
    /// The name of the work file that the tool writes.
    pub output: String,
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = REQUEST_MAGIC.to_vec();
        postcard::to_extend(self, &mut bytes).expect("a `Vec` has room");
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(REQUEST_MAGIC)?).ok()
    }
}

/// How a step ended on the other machine.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Response {
    /// The tool ran to its end. The result file has the digest `output`.
    Ran { wait_status: i32, output: Hash, messages: Vec<u8> },
    /// It may work at another time or place.
    Lost { problem: String },
    /// It will never work on this machine.
    Unfit { node: String, problem: String },
}

impl Response {
    /// One line of text, as launchers may put a label before each line.
    pub fn encode(&self) -> String {
        let json = serde_json::to_string(self).expect("JSON can hold any response");
        format!("\n{RESPONSE_MARK}{json}\n")
    }

    /// `None` if `printed` has no whole response.
    pub fn decode(printed: &[u8]) -> Option<Self> {
        let (_, rest) = printed.split_once_str(RESPONSE_MARK)?;
        serde_json::from_slice(rest.lines().next()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use offlink_args::os;

    use super::*;

    #[test]
    fn a_response_is_read_whole_or_not_at_all() {
        let messages = Response::Lost { problem: "\u{1b}forged".into() }.encode().into_bytes();
        let response = Response::Ran { wait_status: 256, output: blake3::hash(b""), messages };
        let printed = format!("prolog\n0: {}", response.encode()).into_bytes();
        for length in 0..printed.len() - 1 {
            assert_eq!(Response::decode(&printed[..length]), None);
        }
        assert_eq!(Response::decode(&printed), Some(response));
    }

    #[test]
    fn a_request_keeps_any_bytes_and_is_read_whole_or_not_at_all() {
        let path = OsString::from(os(b"/not utf-8 \xff\n"));
        let files = vec![NamedDigest { name: path.clone(), digest: blake3::hash(b"") }];
        let request = Request {
            tool: Tool::Ptxas,
            program: path.clone(),
            args: vec![OsString::new(), path],
            fingerprint: files.clone(),
            inputs: files,
            output: "a.cubin".into(),
        };
        let bytes = request.encode();
        for length in 0..bytes.len() {
            assert_eq!(Request::decode(&bytes[..length]), None);
        }
        assert_eq!(Request::decode(&bytes), Some(request));
    }
}
