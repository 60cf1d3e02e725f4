//! `offlink run-step`: one step, on the machine that the launcher has chosen.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use blake3::Hash;
use signal_hook::consts::{SIGKILL, SIGTERM};

use super::launcher::node_name;
use super::order::{Order, Verdict};
use super::shared_files::Awaited;
use super::{fingerprint, memo};
use crate::folder::create_anew;
use crate::{Capture, WorkFolder, signals};

/// Carries out the order in the file `order`, which has the digest `digest`, and writes the tool's
/// output to `result`. Returns the line to print.
pub fn run_step(order: &Path, digest: &str, result: &Path) -> String {
    let lost = |problem: String| Verdict::Lost(format!("on {}: {problem}", node_name()));
    attempt(order, digest, result).unwrap_or_else(|problem| lost(problem.to_string())).encode()
}

fn attempt(
    order: &Path,
    digest: &str,
    result: &Path,
) -> Result<Verdict, Box<dyn std::error::Error>> {
    signals::watch()?;
    let await_file = |path: &Path, digest| Awaited::new(path.into(), digest).wait();
    let shared = order.parent().unwrap_or(order);
    let mut order = Order::decode(&await_file(order, Hash::from_hex(digest)?)?)
        .ok_or("it has another version of offlink")?;
    if let Some(problem) = difference(&order, shared) {
        return Ok(Verdict::Unfit { node: node_name(), problem });
    }
    // A folder of its own keeps a step that was given up for lost away from the next attempt.
    let folder = WorkFolder::temporary(None);
    for (name, digest) in &order.inputs {
        let bytes = await_file(&shared.join(name), *digest)?;
        if name.is_relative() {
            folder.write(name, |file| file.write_all(&bytes))?;
        }
    }
    order.command.directory = Some(folder.path()?.into());
    let finished = order.command.run(order.tool.name(), Capture::Together, &folder)?;
    if let Some(signal @ (SIGKILL | SIGTERM)) = finished.status.signal() {
        return Err(format!(
            "{} was ended by signal {signal}, perhaps for lack of memory",
            order.tool.name()
        )
        .into());
    }
    let output = std::fs::read(folder.path()?.join(&order.output)).unwrap_or_default();
    create_anew(result)?.write_all(&output)?;
    Ok(Verdict::Ran {
        status: finished.status,
        output: blake3::hash(&output),
        messages: finished.messages,
    })
}

/// How this machine's tool differs from the one that the link would run itself.
fn difference(order: &Order, shared: &Path) -> Option<String> {
    let program = &order.command.program;
    let Some(own) = memo(shared).and_then(|cache| fingerprint(&cache, order.tool, program).ok())
    else {
        return Some(format!("{} is missing, or is another program", program.display()));
    };
    let lacks = |files: &[(_, Hash)], file: &&(std::path::PathBuf, Hash)| {
        files.iter().all(|other| other.1 != file.1)
    };
    let changed = own
        .iter()
        .find(|file| lacks(&order.tool_files, file))
        .or(order.tool_files.iter().find(|file| lacks(&own, file)));
    changed.map(|(path, _)| format!("{} differs", path.display()))
}
