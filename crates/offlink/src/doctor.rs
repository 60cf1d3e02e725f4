//! `offlink doctor`: the tools that a link would use, and how to get the missing ones.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_link::diagnostic::Result;
use offlink_link::{OLDEST_LLVM, Settings, remedy};
use offlink_plan::Tool;
use offlink_run::{Hints, Toolchain, ask};
use serde::Serialize;

use crate::terminal::{print, print_json};

/// The report. `docs/json.md` describes it.
#[derive(Serialize)]
struct Report {
    tools: Vec<ToolReport>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ToolReport {
    Present { path: String, tool: &'static str, version: Option<String> },
    Missing { help: String, needed_for: &'static str, problem: String, tool: &'static str },
}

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

pub fn run(settings: &Settings, cuda_path: Option<PathBuf>, as_json: bool) -> Result<()> {
    let hints = Hints {
        clang: settings.clang.clone(),
        cuda_path,
        neighbours: std::env::current_exe().into_iter().collect(),
    };
    let toolchain = Toolchain::new(hints)?;
    // A link takes all of LLVM's tools from the clang that runs it, so show one version's.
    let clang_version = toolchain.find(Tool::Clang, None).ok().and_then(|clang| clang.version);
    let mut tools = Vec::new();
    for tool in Tool::ALL {
        tools.push(match toolchain.find(tool, clang_version.max(Some(OLDEST_LLVM))) {
            Ok(found) => ToolReport::Present {
                path: found.path.to_string_lossy().into(),
                tool: tool.name(),
                version: version(&found.path),
            },
            Err(problem) => ToolReport::Missing {
                help: remedy(tool, clang_version),
                needed_for: purpose(tool),
                problem: problem.to_string(),
                tool: tool.name(),
            },
        });
    }
    if as_json {
        print_json(&Report { tools });
    } else {
        print(tools.iter().map(to_text).collect::<String>());
    }
    Ok(())
}

fn to_text(report: &ToolReport) -> String {
    match report {
        ToolReport::Present { path, tool, version } => {
            format!("{tool:21} {:9} {path}\n", version.as_deref().unwrap_or("?"))
        }
        ToolReport::Missing { help, needed_for, problem, tool } => {
            format!(
                "{tool:21} {:9} {problem}\n{:31} needed for {needed_for}; {help}\n",
                "missing", ""
            )
        }
    }
}

/// The first word of a tool's answer that looks like a version.
fn version(program: &Path) -> Option<String> {
    let answer = ask(program, &["--version"]);
    let mut words = answer.split(|c| c.is_ascii_whitespace() || *c == b',');
    let word =
        words.find(|word| word.first().is_some_and(u8::is_ascii_digit) && word.contains(&b'.'))?;
    Some(word.to_str_lossy().into())
}
