//! Executes GPU code in the simulator: one test for each program of `tests/programs`, LLVM release
//! and GPU, and one for each kind of damage that the simulator must notice.
//!
//! CI has time for one of AMD's GPUs for each program and release. The others are marked as ignored,
//! and `cargo xtask slow` runs them.

mod damage;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use offlink_tests::Sandbox;
use offlink_tests::programs::Program;
use offlink_tests::simulator::{Gpu, Language, Simulator, Way, pieces};

const FLAGS: &str = "-O2 -DSIMULATED";

fn main() -> ExitCode {
    let mut trials: Vec<_> = Program::all().iter().flat_map(program_trials).collect();
    for control in damage::CONTROLS {
        trials.push(trial(format!("damaged::{}::{}", control.gpu, control.name), || control.run()));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// A test that fails by panicking, as the sandbox does.
fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

fn program_trials(program: &Program) -> Vec<Trial> {
    let mut trials = Vec::new();
    for &language in &program.languages {
        let (releases, gpus): (&[u32], &[Gpu]) = match language {
            Language::Hip => (&[22, 19], &Gpu::AMD),
            Language::OpenMp => (&[19, 22], &Gpu::AMD),
            Language::Cuda => (&[22, 19], &[Gpu::Sm80]),
        };
        // By the name, so that a new program does not move the others to other GPUs.
        let first_turn: usize = program.name.bytes().map(usize::from).sum();
        for (turn, &llvm) in releases.iter().enumerate() {
            if program.pack_only.hold(language, llvm) {
                continue;
            }
            let chosen = gpus[(first_turn + turn) % gpus.len()];
            for &gpu in gpus {
                let is_in_ci = gpu == chosen || program.every_gpu.hold(language, llvm);
                let name = format!("programs::{}::llvm{llvm}::{gpu}", program.name);
                let program = program.clone();
                let test = move || agrees_three_ways(&program, language, llvm, gpu);
                trials.push(trial(name, test).with_ignored_flag(!is_in_ci));
            }
        }
    }
    trials
}

/// The program passes its own checks and prints the same, whoever links it.
fn agrees_three_ways(program: &Program, language: Language, llvm: u32, gpu: Gpu) {
    let sandbox = Sandbox::with_llvm(llvm);
    let simulator = Simulator::new(&sandbox, language, &[gpu]);
    let inputs = compile(program, &sandbox, &simulator, language);
    let mut reference = None;
    for way in Way::ALL {
        if way == Way::Upstream && program.upstream_fails.hold(language, llvm) {
            continue;
        }
        let link = simulator.link(way, &format!("-O2 {inputs} -o {way}")).ok();
        let is_cut = pieces(&link).iter().any(|&count| count > 1);
        let should_be_cut = way == Way::Split && !program.stays_whole.hold(language, llvm);
        assert_eq!(is_cut, should_be_cut, "whether {way} is cut\n{}", link.messages);

        let output = simulator.run(gpu, &format!("./{way}")).ok().output;
        let lines: Vec<_> =
            output.lines().filter(|line| !line.starts_with("time ")).map(String::from).collect();
        assert!(!lines.is_empty(), "{way} printed nothing");
        for line in &program.prints {
            assert!(lines.contains(line), "{way} did not print: {line}\n{output}");
        }
        assert_eq!(&lines, reference.get_or_insert(lines.clone()), "{way} printed something else");
    }
}

fn compile(
    program: &Program,
    sandbox: &Sandbox,
    simulator: &Simulator,
    language: Language,
) -> String {
    program.compile(sandbox, language, &format!("{} {FLAGS}", simulator.compile_flags()))
}
