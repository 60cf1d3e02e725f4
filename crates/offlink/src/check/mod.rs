//! `offlink check`: whether each kernel and variable that a program registers is in its images,
//! whether any image hides a more complete one from its GPU, and who did the device link.

mod report;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;

use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_link::files::in_file;

use self::report::FileJson;
use crate::terminal::{print, print_json};

/// The options of `offlink check`.
#[derive(clap::Args)]
pub struct Options {
    /// Finished programs or shared libraries
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Also fail unless offlink did the device link of each file
    #[arg(long)]
    require_offlink: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut verdicts = Vec::new();
    for file in &options.files {
        let verdict = verdict::judge(file).map_err(|error| in_file(file)(error.message()))?;
        verdicts.push((file, verdict));
    }
    if options.json {
        print_json(&Vec::from_iter(
            verdicts.iter().map(|(file, verdict)| FileJson::of(file, verdict)),
        ));
    } else {
        for (file, verdict) in &verdicts {
            print(report::to_text(file, verdict));
        }
    }
    if options.require_offlink
        && let Some((file, _)) = verdicts.iter().find(|(_, it)| !it.is_linked_by_offlink())
    {
        let message = format!("offlink did not do the device link of {}", file.display());
        return Err(Diagnostic::new(message)
            .help("look for -B in its link command; OFFLINK_LOG=info shows what offlink links"));
    }
    let all_good = verdicts.iter().all(|(_, verdict)| verdict.is_good());
    Ok(if all_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
