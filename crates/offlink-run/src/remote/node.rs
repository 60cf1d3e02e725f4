//! `offlink run-step`: one step, on the machine that the launcher has chosen.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use blake3::Hash;
use offlink_plan::Tool;
use signal_hook::consts::{SIGKILL, SIGTERM};

use super::protocol::{Request, Response};
use super::shared_files::{Awaited, NotArrived};
use crate::cache::{Cache, CacheSettings};
use crate::command::Invocation;
use crate::directory::{WorkDirectory, create_anew};
use crate::error::Error;
use crate::fingerprint::{Fingerprint, NamedDigest};
use crate::launcher::node_name;
use crate::process::Capture;
use crate::signals;

/// Why this attempt has no result.
#[derive(Debug, thiserror::Error)]
enum Loss {
    #[error("it has another version of offlink")]
    OtherVersion,
    #[error("{} was ended by signal {signal}, perhaps for lack of memory", tool.name())]
    Killed { tool: Tool, signal: i32 },
    #[error(transparent)]
    BadDigest(#[from] blake3::HexError),
    #[error(transparent)]
    NotArrived(#[from] NotArrived),
    #[error(transparent)]
    Run(#[from] Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Runs the step in the file `request`, which has the digest `digest`, and writes the tool's
/// output to `result`. Returns the line to print.
pub fn run_step(request: &Path, digest: &str, result: &Path) -> String {
    let response = match attempt(request, digest, result) {
        Ok(response) => response,
        Err(loss) => Response::Lost { problem: format!("on {}: {loss}", node_name()) },
    };
    response.encode()
}

fn attempt(request_file: &Path, digest: &str, result: &Path) -> Result<Response, Loss> {
    signals::watch()?;
    let shared = request_file.parent().unwrap_or(request_file);
    let request = Awaited::new(request_file.into(), Hash::from_hex(digest)?).wait()?;
    let request = Request::decode(&request).ok_or(Loss::OtherVersion)?;
    if let Some(problem) = difference(&request, shared) {
        return Ok(Response::Unfit { node: node_name(), problem });
    }

    // A directory of its own keeps a step that was given up for lost away from the next attempt.
    let directory = WorkDirectory::temporary(None);
    for input in &request.inputs {
        let path = Path::new(&input.name);
        let bytes = Awaited::new(shared.join(path), input.digest).wait()?;
        if path.is_relative() {
            directory.write(path, |file| file.write_all(&bytes))?;
        }
    }
    let tool = request.tool;
    let mut command = Invocation::of_tool(tool, request.program.into(), request.args);
    command.directory = Some(directory.path()?.into());
    let finished = command.run(tool.name(), Capture::Together, &directory)?;
    if let Some(signal @ (SIGKILL | SIGTERM)) = finished.status.signal() {
        return Err(Loss::Killed { tool, signal });
    }

    let output = std::fs::read(directory.path()?.join(&request.output)).unwrap_or_default();
    create_anew(result)?.write_all(&output)?;
    Ok(Response::Ran {
        wait_status: finished.status.into_raw(),
        output: blake3::hash(&output),
        messages: finished.messages,
    })
}

/// How this machine's tool differs from the one that the link would run itself.
fn difference(request: &Request, shared: &Path) -> Option<String> {
    let program = Path::new(&request.program);
    let own = tool_cache(shared).map(|cache| Fingerprint::of(&cache, request.tool, program));
    let Some(Ok(own)) = own else {
        return Some(format!("{} is missing, or is another program", program.display()));
    };
    let own = own.into_list();
    let changed = first_missing(&own, &request.fingerprint)
        .or_else(|| first_missing(&request.fingerprint, &own))?;
    Some(format!("{} differs", changed.name.display()))
}

/// The first of `items` whose digest none of `others` has.
fn first_missing<'a>(items: &'a [NamedDigest], others: &[NamedDigest]) -> Option<&'a NamedDigest> {
    items.iter().find(|item| others.iter().all(|other| other.digest != item.digest))
}

/// A cache in the work directory, so that each machine hashes its tools once for a link.
pub(super) fn tool_cache(work_directory: &Path) -> Option<Cache> {
    let directory = work_directory.join(format!("tools-{}", node_name().replace('/', "_")));
    let settings = CacheSettings { directory, size_limit: u64::MAX, read_only: false };
    Cache::open(&settings, work_directory)
}
