//! offlink links the GPU code inside a program's object files, in place of `clang-linker-wrapper`.

mod as_linker;
mod bundler;
mod cache;
mod check;
mod cli;
mod collect2;
mod device_link;
mod diagnostic;
mod doctor;
mod files;
mod inspect;
mod link;
mod llvm_tool;
mod logging;
mod names;
mod out_of_memory;
mod packager;
mod settings;
mod shims;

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
    result.and_then(|code| diagnostic::check_printed().map(|()| code)).unwrap_or_else(
        |diagnostic| {
            diagnostic.print();
            ExitCode::FAILURE
        },
    )
}
