//! Runs a link for any of offlink's roles, with its settings, log and reports.

use std::path::Path;

use offlink_args::CommandLine;
use offlink_link::diagnostic::Result;
use offlink_link::{Outcome, Purpose, Request};

use crate::terminal::Terminal;
use crate::{dry_run, logging, settings};

pub fn run(program: &Path, command_line: &CommandLine, purpose: Purpose) -> Result<Outcome> {
    let options = &command_line.wrapper;
    let settings = settings::read(&options.settings)?;
    let time_trace = logging::start(settings::log_filter(&options.settings)?, options);
    let result = offlink_link::link(Request {
        program,
        command_line,
        purpose,
        settings,
        console: &Terminal,
    });
    match &result {
        Ok(Outcome::NotNeeded) => return result,
        Ok(Outcome::DryRun(plan)) => dry_run::print_plan(plan, options.json),
        Ok(Outcome::Done) | Err(_) => {}
    }
    let trace_written = time_trace.map_or(Ok(()), |trace| trace.write());
    let outcome = result?;
    trace_written?;
    Ok(outcome)
}
