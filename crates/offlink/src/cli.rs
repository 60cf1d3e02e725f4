//! Picks the role from the name that offlink is run by, and from its first argument.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use offlink_args::{CommandLine, Meaning, response};
use offlink_link::diagnostic::{Diagnostic, Result};

use crate::settings;
use crate::shims::ProgramRole;
use crate::terminal::{SPEAKER, print};
use crate::{
    as_linker, as_lld, bundler, cache, check, device_link, doctor, explain, inspect, link, nvcc,
    packager, shims,
};

/// Links the GPU code inside object files, in place of clang-linker-wrapper.
#[derive(Parser)]
#[command(
    name = "offlink",
    version,
    override_usage = "offlink --linker-path=LD [LINK OPTIONS] [--] LINKER ARGUMENTS\n       offlink <COMMAND>",
    after_help = format!(
        "Link options (all others go to the host linker):\n{}\nSettings:\n{}",
        offlink_args::options_help(),
        offlink_args::settings_help(),
    ),
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Fill a directory with the tool names that `clang -B DIR` looks for
    Shims {
        /// The directory; it is made if need be
        dir: PathBuf,
        /// Also stand in for ld, ld.lld and the like, for gcc, gfortran, mpicc, rustc and CMake, and for nvcc
        #[arg(long)]
        linker: bool,
    },
    /// Link only the device code, into one object for any linker
    #[command(disable_help_flag = true, override_help = device_link::HELP)]
    DeviceLink(Unparsed),
    /// Say whether each kernel that a program or library registers is in its images, and who linked them
    Check(check::Options),
    /// Say where the time of a link went, what it compiled and why, and what would make it faster
    Explain(explain::Options),
    /// Show the device code in any file: images, targets, sizes and kernels
    Inspect(inspect::Options),
    /// Do the job of clang-offload-bundler, with its options
    #[command(disable_help_flag = true)]
    Bundle(Unparsed),
    /// Do the job of clang-offload-packager and llvm-offload-binary, with their options
    #[command(disable_help_flag = true)]
    Package(Unparsed),
    /// Look at the link cache, or empty it
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Show the device tools that are found, and what is missing
    Doctor {
        /// The CUDA toolkit, as a link would be given it
        #[arg(long, value_name = "DIR")]
        cuda_path: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
    /// What a launcher runs on another machine
    #[command(hide = true)]
    RunStep { order: PathBuf, digest: String, result: PathBuf },
}

/// The arguments of a command that has a parser of its own.
#[derive(clap::Args)]
struct Unparsed {
    /// See --help
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[derive(Subcommand)]
enum CacheCommand {
    /// Show its size, the hits and misses with their reasons, and the time saved
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove all entries, and reset the counts
    Clear,
}

/// `arguments` starts with the program's name.
pub fn run(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let program = PathBuf::from(arguments.first().cloned().unwrap_or_default());
    let mut role = ProgramRole::of(&program);
    if role.is_none() && is_link(arguments.get(1..).unwrap_or_default()) {
        role = Some(ProgramRole::Wrapper);
    }
    let Some(role) = role else {
        return run_command(&program, Cli::parse_from(arguments).command);
    };
    arguments.remove(0);
    if matches!(role, ProgramRole::Bundler | ProgramRole::Packager) {
        SPEAKER.set(program.to_string_lossy().into()).ok();
    }
    match role {
        ProgramRole::Wrapper => run_wrapper(&program, arguments)?,
        ProgramRole::Linker => as_linker::run(&program, arguments)?,
        ProgramRole::Lld => as_lld::run(&program, arguments)?,
        ProgramRole::Nvcc => nvcc::run(&program, arguments)?,
        ProgramRole::Bundler => bundler::run(arguments)?,
        ProgramRole::Packager => packager::run(arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether `arguments` start with an option or a file, and so with no command.
fn is_link(arguments: &[OsString]) -> bool {
    match arguments {
        [] => false,
        [only] if only == "-h" || only == "-V" => false,
        [first, ..] => {
            matches!(first.as_encoded_bytes(), [b'-' | b'@', ..])
                || Path::new(first).extension().is_some()
        }
    }
}

fn run_command(program: &Path, command: Command) -> Result<ExitCode> {
    match command {
        Command::Shims { dir, linker } => shims::install(&dir, linker)?,
        Command::DeviceLink(Unparsed { arguments }) => device_link::run(program, arguments)?,
        Command::Check(options) => return check::run(&options),
        Command::Explain(options) => explain::run(&options)?,
        Command::Inspect(options) => inspect::run(&options)?,
        Command::Bundle(Unparsed { arguments }) => bundler::run(arguments)?,
        Command::Package(Unparsed { arguments }) => packager::run(arguments)?,
        Command::Cache(command) => {
            let Some(settings) = settings::read(&[])?.cache else {
                let error = Diagnostic::new("there is no home directory for the cache");
                return Err(error.help("set OFFLINK_CACHE_DIR"));
            };
            match command {
                CacheCommand::Stats { json } => cache::print_stats(&settings, json),
                CacheCommand::Clear => cache::clear(&settings)?,
            }
        }
        Command::Doctor { cuda_path, json } => doctor::run(&settings::read(&[])?, cuda_path, json)?,
        Command::Completions { shell } => {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "offlink", &mut text);
            print(text);
        }
        Command::Man => print(man_page()?),
        Command::RunStep { order, digest, result } => {
            print(offlink_run::run_step(&order, &digest, &result))
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// One page for offlink and all its commands.
fn man_page() -> std::io::Result<Vec<u8>> {
    let command = Cli::command().disable_help_subcommand(true);
    let mut page = Vec::new();
    let man = clap_mangen::Man::new(command.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    let mut sections = vec![("SYNOPSIS".to_owned(), command.clone().render_help())];
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        let name = format!("offlink {}", subcommand.get_name());
        sections.push((name.to_uppercase(), subcommand.clone().bin_name(name).render_help()));
    }
    for (title, help) in sections {
        let mut text = clap_mangen::roff::Roff::new();
        text.control("SH", [&*title])
            .control("nf", [])
            .text([clap_mangen::roff::roman(help.to_string())])
            .control("fi", []);
        page.extend(text.to_roff().bytes());
    }
    Ok(page)
}

fn run_wrapper(program: &Path, arguments: Vec<OsString>) -> Result<()> {
    let mut line =
        CommandLine::parse(&nvcc::with_device_link_options(response::expand(arguments)?)?)?;
    if is_for_hipstdpar() {
        line.wrapper.device_compiler.push("amdgcn-amd-amdhsa=--hipstdpar".into());
    }
    // With a host linker, such questions are a build system's, and meant for that linker.
    let asks = |names: &[&str]| {
        line.wrapper.linker_path.is_none()
            && line.host.arguments.iter().any(|argument| names.iter().any(|name| argument == name))
    };
    if line.wrapper.help || asks(&["--help", "-help"]) {
        print(Cli::command().render_help().to_string());
    } else if asks(&["--version", "-version"]) || asks(&["-v"]) && !line.host.has(Meaning::File) {
        print(Cli::command().render_version());
    } else {
        link::run(program, &line, offlink_link::Purpose::Wrapper)?;
    }
    Ok(())
}

/// With that option all host code is compiled for the GPU too, and the device link has to drop what
/// no kernel reaches. Clang's new driver does not pass it on, and the bitcode does not show it.
fn is_for_hipstdpar() -> bool {
    let mut arguments = offlink_run::driver_arguments();
    if !response::names_a_stream(&arguments) {
        arguments = response::expand(arguments.clone()).unwrap_or(arguments);
    }
    arguments.iter().any(|argument| argument == "--hipstdpar")
}
