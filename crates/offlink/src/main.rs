//! offlink links the GPU code inside a program's object files, in place of `clang-linker-wrapper`.

mod as_linker;
mod as_lld;
mod bundler;
mod cache;
mod check;
mod cli;
mod device_link;
mod doctor;
mod dry_run;
mod explain;
mod inspect;
mod link;
mod llvm_tool;
mod logging;
mod nvcc;
mod out_of_memory;
mod packager;
mod settings;
mod shims;
mod table;
mod terminal;
mod time_trace;

use std::process::ExitCode;

fn main() -> ExitCode {
    // SAFETY: nothing has been opened yet.
    unsafe { offlink_run::join_jobserver() };
    out_of_memory::watch();
    offlink_threads::init();
    offlink_threads::set_jobs(settings::jobs_in_environment());
    // Cleaning up is done by `Drop`, so the process ends only here.
    let result = cli::run(std::env::args_os().collect());
    offlink_run::signals::resend();
    match result.and_then(|code| terminal::check_printed().map(|()| code)) {
        Ok(code) => code,
        Err(error) => {
            terminal::print_error(&error);
            ExitCode::FAILURE
        }
    }
}
