//! `offlink doctor`: the tools that a link would use, and how to get the missing ones.

use std::path::PathBuf;
use std::process::ExitCode;

use bstr::ByteSlice;
use offlink_link::diagnostic::Result;
use offlink_link::{OLDEST_LLVM, Settings, remedy};
use offlink_plan::Tool;
use offlink_run::{FoundTool, Hints, Toolchain, ask};
use serde_json::json;

use crate::terminal::print;

/// What `tool` is needed for.
fn purpose(tool: Tool) -> &'static str {
    match tool {
        Tool::Clang => "targets and options that have no direct recipe",
        Tool::Lld => "AMD GPUs, and -foffload-lto on the host CPU",
        Tool::NvlinkWrapper => "NVIDIA GPUs with -foffload-lto or OpenMP",
        Tool::Ptxas | Tool::Nvlink => "NVIDIA GPUs",
        Tool::Fatbinary => "CUDA",
        Tool::SystemLinker => "OpenMP on the host CPU",
    }
}

pub fn run(settings: &Settings, cuda_path: Option<PathBuf>, as_json: bool) -> Result<ExitCode> {
    let hints = Hints {
        clang: settings.clang.clone(),
        cuda_path,
        neighbours: std::env::current_exe().into_iter().collect(),
    };
    let toolchain = Toolchain::new(hints)?;
    // A link takes all of LLVM's tools from the clang that runs it, so show one version's.
    let clang_version = toolchain.find(Tool::Clang, None).ok().and_then(|clang| clang.version);
    let found =
        Tool::ALL.map(|tool| (tool, toolchain.find(tool, clang_version.max(Some(OLDEST_LLVM)))));
    if as_json {
        let rows = found.iter().map(|(tool, found)| match found {
            Ok(found) => json!({ "tool": tool.name(), "path": found.path.to_string_lossy(), "version": version(found) }),
            Err(problem) => json!({ "tool": tool.name(), "problem": problem.to_string(), "needed_for": purpose(*tool), "help": remedy(*tool, clang_version) }),
        });
        print(format!("{:#}\n", json!({ "tools": rows.collect::<Vec<_>>() })));
    } else {
        for (tool, found) in &found {
            print(match found {
                Ok(found) => format!(
                    "{:21} {:9} {}\n",
                    tool.name(),
                    version(found).unwrap_or("?".into()),
                    found.path.display()
                ),
                Err(problem) => format!(
                    "{:21} {:9} {problem}\n{:31} needed for {}; {}\n",
                    tool.name(),
                    "missing",
                    "",
                    purpose(*tool),
                    remedy(*tool, clang_version)
                ),
            });
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The first word of a tool's answer that looks like a version.
fn version(found: &FoundTool) -> Option<String> {
    let answer = ask(&found.path, &["--version"]);
    let mut words = answer.split(|c| c.is_ascii_whitespace() || *c == b',');
    let word =
        words.find(|word| word.first().is_some_and(u8::is_ascii_digit) && word.contains(&b'.'))?;
    Some(word.to_str_lossy().into())
}
