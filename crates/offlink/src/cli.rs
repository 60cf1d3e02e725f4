//! Picks the role from the name that offlink is run by, and from its first argument.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use offlink_args::{CommandLine, Meaning, response};
use offlink_link::diagnostic::{Diagnostic, Result};

use crate::settings;
use crate::shims::Role;
use crate::terminal::{SPEAKER, print};
use crate::{
    as_linker, bundler, cache, check, device_link, doctor, inspect, link, packager, shims,
};

/// Links the GPU code inside object files, in place of clang-linker-wrapper.
#[derive(Parser)]
#[command(
    name = "offlink",
    version,
    override_usage = "offlink --linker-path=LD [LINK OPTIONS] [--] LINKER ARGUMENTS\n       offlink <COMMAND>",
    after_help = format!(
        "Link options (all others go to the host linker):\n{}\n{}",
        offlink_args::options_help(),
        crate::settings::HELP,
    ),
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Fill a folder with the tool names that `clang -B DIR` looks for
    Shims {
        /// The folder; it is made if need be
        dir: PathBuf,
        /// Also stand in for ld, ld.lld and the like, for gcc, gfortran, mpicc, rustc and CMake
        #[arg(long)]
        linker: bool,
    },
    /// Link only the device code, into one object for any linker
    #[command(disable_help_flag = true)]
    DeviceLink(Words),
    /// Say whether each kernel that a program or library registers is in its images
    Check {
        /// Finished programs or shared libraries
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the device code in any file: images, targets, sizes and kernels
    Inspect(inspect::Options),
    /// Do the job of clang-offload-bundler, with its options
    #[command(disable_help_flag = true)]
    Bundle(Words),
    /// Do the job of clang-offload-packager and llvm-offload-binary, with their options
    #[command(disable_help_flag = true)]
    Package(Words),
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
struct Words {
    /// See --help
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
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

pub fn run(mut words: Vec<OsString>) -> Result<ExitCode> {
    let program = PathBuf::from(words.first().cloned().unwrap_or_default());
    let role = Role::of(&program);
    let is_link = |first: &OsString| {
        first.as_encoded_bytes().starts_with(b"-")
            || first.as_encoded_bytes().starts_with(b"@")
            || Path::new(first).extension().is_some()
    };
    let asks_about_offlink =
        words.len() == 2 && ["-h", "-V"].iter().any(|option| words[1] == *option);
    let unnamed_link =
        (words.get(1).is_some_and(is_link) && !asks_about_offlink).then_some(Role::Wrapper);
    if let Some(role) = role.or(unnamed_link) {
        let words = words.split_off(1.min(words.len()));
        if matches!(role, Role::Bundler | Role::Packager) {
            SPEAKER.set(program.to_string_lossy().into()).ok();
        }
        return match role {
            Role::Wrapper => run_wrapper(&program, words),
            Role::Linker => as_linker::run(&program, words),
            Role::Bundler => bundler::run(words),
            Role::Packager => packager::run(words),
        }
        .map(|()| ExitCode::SUCCESS);
    }
    match Cli::parse_from(words).command {
        Command::Shims { dir, linker } => shims::install(&dir, linker).map(|()| ExitCode::SUCCESS),
        Command::DeviceLink(Words { words }) => {
            device_link::run(&program, words).map(|()| ExitCode::SUCCESS)
        }
        Command::Check { files, json } => check::run(&files, json),
        Command::Inspect(options) => inspect::run(&options).map(|()| ExitCode::SUCCESS),
        Command::Bundle(Words { words }) => bundler::run(words).map(|()| ExitCode::SUCCESS),
        Command::Package(Words { words }) => packager::run(words).map(|()| ExitCode::SUCCESS),
        Command::Cache(command) => {
            let no_home = || {
                Diagnostic::new("there is no home folder for the cache")
                    .help("set OFFLINK_CACHE_DIR")
            };
            let settings = settings::read(&[])?.cache.ok_or_else(no_home)?;
            match command {
                CacheCommand::Stats { json } => cache::print_stats(&settings, json),
                CacheCommand::Clear => cache::clear(&settings)?,
            }
            Ok(ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "offlink", &mut text);
            print(text);
            Ok(ExitCode::SUCCESS)
        }
        Command::RunStep { order, digest, result } => {
            print(offlink_run::run_step(&order, &digest, &result));
            Ok(ExitCode::SUCCESS)
        }
        Command::Man => {
            print(man_page()?);
            Ok(ExitCode::SUCCESS)
        }
        Command::Doctor { cuda_path, json } => doctor::run(&settings::read(&[])?, cuda_path, json),
    }
}

/// One page for offlink and all its commands.
fn man_page() -> std::io::Result<Vec<u8>> {
    let (command, mut page) = (Cli::command().disable_help_subcommand(true), Vec::new());
    let man = clap_mangen::Man::new(command.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    let own = [("SYNOPSIS".to_owned(), command.clone().render_help())];
    let commands = command.get_subcommands().filter(|part| !part.is_hide_set()).map(|part| {
        let name = format!("offlink {}", part.get_name());
        (name.to_uppercase(), part.clone().bin_name(name).render_help())
    });
    for (title, help) in own.into_iter().chain(commands) {
        let mut text = clap_mangen::roff::Roff::new();
        text.control("SH", [&*title])
            .control("nf", [])
            .text([clap_mangen::roff::roman(help.to_string())])
            .control("fi", []);
        page.extend(text.to_roff().bytes());
    }
    Ok(page)
}

fn run_wrapper(program: &Path, words: Vec<OsString>) -> Result<()> {
    let line = CommandLine::parse(&response::expand(words)?)?;
    // With a host linker, such questions are a build system's, and meant for that linker.
    let asks = |names: &[&str]| {
        line.wrapper.linker_path.is_none()
            && line.host.words.iter().any(|word| names.iter().any(|name| word == name))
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
