//! Compiles a pool's files, and links, executes and judges its programs.
//!
//! The right answer is what the same sources print as plain C++, linked by lld in the same order.

use std::cell::{Cell, LazyCell};
use std::fs;

use super::edit::Change;
use super::pool::Pool;
use super::program::Program;
use super::{Options, Outcome};
use crate::simulator::{self, Way};
use crate::{Ran, Sandbox};

/// For every source. Device code has no runtime for any of these.
const COMMON_FLAGS: &str =
    "-w -std=c++17 -fPIC -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-strict-aliasing";
/// What the log says when offlink gives up its pieces.
const FALL_BACK: &str = "linking again";
/// One program in this many is also linked without the cache, and must come out the same.
const SEEDS_PER_COLD_LINK: u64 = 3;
/// The directories of the objects with device code, and of those in plain C++.
const OFFLOAD: &str = "offload";
const PLAIN: &str = "plain";

/// A pool and its directory. Its programs share objects, and offlink's cache.
pub(super) struct Workshop<'a> {
    pool: Pool,
    sandbox: Sandbox,
    options: &'a Options,
    has_warm_cache: Cell<bool>,
}

impl<'a> Workshop<'a> {
    pub fn new(number: u64, options: &'a Options) -> Self {
        let pool = Pool::new(number, &options.only);
        let mut sandbox = match &options.keep {
            Some(directory) => {
                let root = directory.join(format!("pool-{number}"));
                if root.exists() {
                    fs::remove_dir_all(&root).expect("an earlier run's files can be removed");
                }
                Sandbox::at(&root)
            }
            None => Sandbox::new(),
        };
        pool.platform.choose_tools(&mut sandbox);
        sandbox.write("program.h", include_str!("program.h"));
        sandbox.write("features.h", &pool.header);
        sandbox.write("main.c", include_str!("main.c"));
        sandbox.write("host.cpp", format!("typedef unsigned u32;\n{}", pool.host_member));
        sandbox.ok(&format!("mkdir {OFFLOAD} {PLAIN}"));
        sandbox.ok(&format!("{} -O1 -fPIC -c main.c host.cpp", sandbox.clang()));
        sandbox.ok("ar rc libhost.a host.o");
        Self { pool, sandbox, options, has_warm_cache: false.into() }
    }

    pub fn check(&self, seed: u64) -> Outcome {
        let program = Program::new(&self.pool, seed);
        let mut outcome = Outcome {
            seed,
            language: self.pool.platform.language,
            pieces: 1,
            is_refused: false,
            failure: None,
        };
        let built = self.warm_cache(&program, seed).and_then(|()| self.compile(&program));
        let answer = match built.and_then(|()| self.answer(&program, seed)) {
            Ok(answer) => answer,
            Err(ran) => {
                let problem = format!("  it does not build:\n{:.2000}", ran.messages);
                outcome.failure = Some(self.report(&program, seed, &problem));
                return outcome;
            }
        };

        let inputs = self.inputs(&program, OFFLOAD, seed);
        let link = |way| self.link(&program, way, &inputs, seed);
        let upstream = LazyCell::new(|| link(Way::Upstream));
        let judge = |way, link: &Ran| {
            // LLVM warns of an exported function with `__shared__` memory that no kernel calls, so a
            // few programs have a warning however they are linked.
            let is_new = |line: &&str| !warnings(&upstream).any(|known| line.contains(known));
            if !link.status.success() {
                let cause = lines_with(link, &["panicked", "error", "ERROR", "fatal"]).next();
                Some(format!("the link fails: {}", cause.unwrap_or_default()))
            } else if let Some(line) = lines_with(link, &[FALL_BACK, "warning"]).find(is_new) {
                Some(format!("the link says: {}", line.trim()))
            } else {
                self.run_problem(&program, &format!("{way}-{seed}"), &answer)
            }
        };

        let split = link(Way::Split);
        if !split.status.success()
            && !upstream.status.success()
            && !link(Way::Whole).status.success()
        {
            outcome.is_refused = true;
            return outcome;
        }
        if !split.messages.contains(FALL_BACK) {
            outcome.pieces = simulator::pieces(&split).first().copied().unwrap_or(1);
        }
        let split = judge(Way::Split, &split)
            .or_else(|| self.difference_from_cold(&program, &inputs, seed));
        if split.is_some() || self.options.all_ways {
            let problems =
                [judge(Way::Upstream, &upstream), judge(Way::Whole, &link(Way::Whole)), split];
            if problems.iter().any(Option::is_some) {
                let mut verdicts = String::new();
                for (way, problem) in Way::ALL.iter().zip(&problems) {
                    verdicts += &format!("  {way}: {}\n", problem.as_deref().unwrap_or("right"));
                }
                outcome.failure = Some(self.report(&program, seed, &verdicts));
            }
        }
        outcome
    }

    /// Links the first program as it was before its edit. Later ones find what the earlier have left.
    fn warm_cache(&self, program: &Program, seed: u64) -> Result<(), Ran> {
        if !self.has_warm_cache.replace(true) {
            let unedited = Program { edit: None, ..program.clone() };
            self.compile(&unedited)?;
            self.link(&unedited, Way::Split, &self.inputs(&unedited, OFFLOAD, seed), seed);
        }
        Ok(())
    }

    fn difference_from_cold(&self, program: &Program, inputs: &str, seed: u64) -> Option<String> {
        if !seed.is_multiple_of(SEEDS_PER_COLD_LINK) {
            return None;
        }
        let name = format!("{}-{seed}", Way::Split);
        let warm = self.sandbox.read(&name);
        let line = self.link_line(program, Way::Split, inputs, seed);
        let cold = self.sandbox.run(&format!("OFFLINK_CACHE=off {line}"));
        let is_same = cold.status.success() && self.sandbox.read(&name) == warm;
        (!is_same).then(|| "a link without the cache gives other bytes".into())
    }

    /// Compiles the variants that no earlier program had, in both forms.
    fn compile(&self, program: &Program) -> Result<(), Ran> {
        let (sandbox, clang) = (&self.sandbox, self.sandbox.clang());
        for (file, &number) in program.variants.iter().enumerate() {
            let (variant, name) = (&self.pool.files[file][number], stem(program, file));
            if sandbox.path(format!("{OFFLOAD}/{name}.o")).exists() {
                continue;
            }
            let (edit, unit) = (program.edit_of(file), unit_name(program, file));
            let source = variant.source(file);
            // As an editor saves it: under a new inode.
            sandbox.write("saved", edit.map_or(source.clone(), |edit| edit.apply(&source)));
            fs::rename(sandbox.path("saved"), sandbox.path(format!("{unit}.cpp")))
                .expect("it is ours");
            let has_moved = edit.is_some_and(|edit| edit.change == Change::OtherCheckout);
            let id = if has_moved { &name } else { &unit };
            // Without an id of its own, clang 19 may name a static kernel differently on the host.
            let flags = format!("{COMMON_FLAGS} -Xclang -cuid={id} {}", variant.flags.join(" "));
            let language = format!("-DLANGUAGE_{:?}", self.pool.platform.language).to_uppercase();
            // Host code is optimized only where that changes the answer, since it takes time.
            let plain_flags = if flags.contains("-ffast-math") { "-g0 -O1" } else { "-g0 -O0" };
            let plain = format!("{clang} {flags} {plain_flags}");
            let offload = self.pool.platform.compiler(sandbox, &flags, variant);
            for (directory, compiler) in [(PLAIN, plain), (OFFLOAD, offload)] {
                let files = format!("-c {unit}.cpp -o {directory}/{name}.o");
                succeeded(sandbox.run(&format!("{compiler} {language} {files}")))?;
            }
        }
        Ok(())
    }

    /// Makes the program's archives from the objects in `directory`, and returns all inputs.
    fn inputs(&self, program: &Program, directory: &str, seed: u64) -> String {
        let objects = |files: &[usize]| {
            let paths = files.iter().map(|&file| format!("{directory}/{}.o", stem(program, file)));
            paths.collect::<Vec<_>>().join(" ")
        };
        let mut inputs = format!("main.o {}", objects(&program.objects));
        for (number, members) in program.archives.iter().enumerate() {
            // The name has no seed in it, so that later programs find pieces in the cache.
            let archive = format!("{directory}/{seed}/lib{number}.a");
            self.sandbox.write(&archive, "!<arch>\n");
            self.sandbox.ok(&format!("ar rc {archive} {}", objects(members)));
            inputs += &format!(" {archive}");
        }
        if !self.pool.host_member.is_empty() {
            inputs += " -L. -lhost";
        }
        inputs
    }

    fn answer(&self, program: &Program, seed: u64) -> Result<String, Ran> {
        let (clang, inputs) = (self.sandbox.clang(), self.inputs(program, PLAIN, seed));
        succeeded(self.sandbox.run(&format!("{clang} -fuse-ld=lld {inputs} -o plain-{seed}")))?;
        let ran = self.sandbox.run(&format!("./plain-{seed} {}", program.schedule.join(" ")));
        Ok(succeeded(ran)?.output)
    }

    fn link_line(&self, program: &Program, way: Way, inputs: &str, seed: u64) -> String {
        let (level, output) = (program.link_level, format!("{way}-{seed}"));
        let mut line = self.pool.platform.link_line(&self.sandbox, way, level, inputs, &output);
        if self.pool.collects_garbage() {
            line += " -Wl,--gc-sections";
            // Otherwise lld drops upstream's tables of kernels.
            if way == Way::Upstream {
                line += ",-z,nostart-stop-gc";
            }
        }
        let mode = if way == Way::Split { program.mode } else { "off" };
        format!("OFFLINK_SPLIT={mode} OFFLINK_LOG=info {line}")
    }

    /// Links the program `WAY-SEED`, and writes the command lines and messages to `WAY-SEED.log`.
    fn link(&self, program: &Program, way: Way, inputs: &str, seed: u64) -> Ran {
        let line = self.link_line(program, way, inputs, seed);
        let link = self.sandbox.run(&line);
        let run = format!("./{way}-{seed} {}", program.schedule.join(" "));
        self.sandbox
            .write(format!("{way}-{seed}.log"), format!("{line}\n{}{run}\n", link.messages));
        link
    }

    /// What is wrong with the run of the executable `name`.
    fn run_problem(&self, program: &Program, name: &str, answer: &str) -> Option<String> {
        let command_line = format!("./{name} {}", program.schedule.join(" "));
        let ran = self.pool.platform.run(&self.sandbox, &command_line);
        let mut printed = ran.output.lines();
        for wanted in answer.lines() {
            match printed.next() {
                Some(line) if line == wanted => {}
                Some(line) => return Some(format!("prints `{line}` for `{wanted}`")),
                None => break,
            }
        }
        if !ran.status.success() || ran.output != answer {
            let cause = ran.messages.lines().last().unwrap_or_default();
            let lines = ran.output.lines().count();
            return Some(format!("ends after {lines} lines with {}: {cause:.300}", ran.status));
        }
        None
    }

    fn report(&self, program: &Program, seed: u64, problem: &str) -> String {
        let features: Vec<_> = self.pool.features.iter().map(|feature| &*feature.name).collect();
        format!(
            "seed {seed}: {}, OFFLINK_SPLIT={}\n{problem}  features: {}\n  \
             to repeat it and keep its files: cargo xtask programs {seed} {seed} --keep DIRECTORY",
            self.pool.platform,
            program.mode,
            features.join(" ")
        )
    }
}

fn lines_with<'a>(link: &'a Ran, words: &[&str]) -> impl Iterator<Item = &'a str> {
    link.messages.lines().filter(|line| words.iter().any(|word| line.contains(word)))
}

/// The text of each warning, without the name of the tool or the place in the source.
fn warnings(link: &Ran) -> impl Iterator<Item = &str> {
    let texts = link.messages.lines().filter_map(|line| Some(line.split_once("warning")?.1));
    texts.map(|text| text.find("in function ").map_or(text, |start| &text[start..]))
}

/// The name of the program's variant of `file`, without an extension.
fn unit_name(program: &Program, file: usize) -> String {
    format!("file{file}{}", char::from(b'a' + program.variants[file] as u8))
}

/// The name of its objects.
fn stem(program: &Program, file: usize) -> String {
    unit_name(program, file) + &program.edit_of(file).map_or_default(|edit| edit.suffix())
}

fn succeeded(ran: Ran) -> Result<Ran, Ran> {
    if ran.status.success() { Ok(ran) } else { Err(ran) }
}
