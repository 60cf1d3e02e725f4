//! The project's chores: `cargo xtask --help` lists them.

mod bench;
mod demo;
mod dist;
mod gpu_pack;
mod measure;
mod mutants;
mod programs;
mod setup;

use anyhow::Result;
use clap::Parser;
use offlink_tests::{repository, target_folder};
use xshell::{Shell, cmd};

/// The project's chores.
#[derive(Parser)]
enum Task {
    /// Install the compilers and device tools that the tests use
    Setup,
    /// Link and run the examples, beside clang-linker-wrapper
    Demo,
    /// Set up, then run all tests
    Test,
    /// Set up, then run the tests that take minutes or gigabytes, which CI leaves out
    Slow {
        /// Run only the tests whose names hold one of these
        filters: Vec<String>,
    },
    /// Set up, then link generated programs in pieces, execute them, and check their answers
    Programs(programs::Arguments),
    /// Set up, then break each rule of tests/mutants in turn, and check that a test notices
    Mutants {
        /// Try only the mutants whose file or title holds one of these
        filters: Vec<String>,
    },
    /// Time offlink beside clang-linker-wrapper
    Bench {
        /// Run only the workloads whose names start with one of these; `chart` runs those of docs/speed.svg
        filters: Vec<String>,
    },
    /// Build a tarball, a Debian package and a Python wheel into target/dist
    Dist,
    /// Build target/gpu-pack, a folder of self-checking programs to run on a GPU
    GpuPack,
    /// Fuzz the parsers, starting from tests/fuzz/corpus
    Fuzz {
        /// For how long
        #[arg(default_value_t = 600)]
        seconds: u32,
    },
    /// Compile the registration code again, after a change to its source
    Stencils,
}

fn main() -> Result<()> {
    let shell = Shell::new()?;
    match Task::parse() {
        Task::Setup => setup::everything(&shell),
        Task::Demo => {
            setup::for_demo(&shell)?;
            demo::run()
        }
        Task::Test => {
            setup::everything(&shell)?;
            shell.change_dir(repository());
            Ok(cmd!(shell, "cargo test --workspace").run()?)
        }
        Task::Slow { filters } => {
            setup::for_slow_tests(&shell)?;
            slow_tests(&shell, &filters)
        }
        Task::Programs(arguments) => {
            setup::everything(&shell)?;
            programs::run(arguments)
        }
        Task::Mutants { filters } => {
            setup::everything(&shell)?;
            mutants::run(&shell, &filters)
        }
        Task::Bench { filters } => bench::run(&shell, &filters),
        Task::Dist => dist::run(&shell),
        Task::GpuPack => {
            setup::everything(&shell)?;
            gpu_pack::run()
        }
        Task::Fuzz { seconds } => fuzz(&shell, seconds),
        Task::Stencils => {
            setup::for_demo(&shell)?;
            offlink_tests::stencils::compile()
                .into_iter()
                .try_for_each(|(path, bytes)| Ok(shell.write_file(path, bytes)?))
        }
    }
}

fn slow_tests(shell: &Shell, filters: &[String]) -> Result<()> {
    shell.change_dir(repository());
    let test = || cmd!(shell, "cargo test --package=offlink-tests");
    test().args(["--test=e2e", "--", "--ignored", "--test-threads=1"]).args(filters).run()?;
    // This harness takes one filter at a time, and an empty one matches all.
    let everything = [String::new()];
    for filter in if filters.is_empty() { &everything } else { filters } {
        test().args(["--test=execute", "--", "--ignored", filter]).run()?;
    }
    Ok(())
}

/// libFuzzer, with the coverage flags that a stable compiler accepts.
fn fuzz(shell: &Shell, seconds: u32) -> Result<()> {
    let (source, work) = (repository().join("tests/fuzz"), target_folder().join("fuzz"));
    let coverage = ["level=4", "inline-8bit-counters", "pc-table", "trace-compares"];
    let flags = coverage.map(|flag| format!(" -Cllvm-args=-sanitizer-coverage-{flag}")).concat();
    shell.change_dir(shell.create_dir(work.join("found"))?);
    let build = "run --release --target=x86_64-unknown-linux-gnu".split(' ');
    let limits =
        [format!("-max_total_time={seconds}"), "-timeout=5".into(), "-rss_limit_mb=2000".into()];
    let run = cmd!(
        shell,
        "cargo {build...} --manifest-path={source}/Cargo.toml --target-dir={work} -- . {source}/corpus {limits...} -artifact_prefix={work}/"
    );
    Ok(run.env("RUSTFLAGS", format!("-Cpasses=sancov-module{flags}")).run()?)
}
