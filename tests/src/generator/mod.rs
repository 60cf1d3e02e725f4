//! Seeded HIP, CUDA and OpenMP programs with known answers, which attack the splitter's rules.
//!
//! ```text
//! features/*.cpp -> pool (seed / 10) -> program (seed) -> outcome
//!    C++ with        five files in       variants, order,   linked warm, executed,
//!   directives       two variants        archives, an edit  and compared with plain C++
//! ```
//!
//! Invariant: a seed gives the same sources and command lines on every machine, and its answer owes
//! nothing to offlink.

mod edit;
mod expand;
mod feature;
mod platform;
mod pool;
mod program;
mod workshop;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{fmt, thread};

pub use self::feature::feature_names;
pub use self::platform::Language;
use self::pool::Pool;
use self::program::Program;
pub use self::program::all_traits;
use self::workshop::Workshop;

/// This many consecutive seeds share their compiled files.
const SEEDS_PER_POOL: u64 = 10;
/// A program that stays whole tests little, so at least this share of a long run must be cut.
pub const CUT_PERCENT: usize = 90;

/// How to check programs.
#[derive(Default)]
pub struct Options {
    /// Also check upstream's link and the whole link of a program whose pieces are right.
    pub all_ways: bool,
    /// An absolute path under which to leave each pool's sources, programs and logs.
    pub keep: Option<PathBuf>,
    /// The features that every pool has, in place of those that it draws. This reduces a failure.
    pub only: Vec<String>,
}

/// How one program did.
pub struct Outcome {
    /// Its seed.
    pub seed: u64,
    /// Its language.
    pub language: Language,
    /// How many pieces its job was cut into, or 1.
    pub pieces: usize,
    /// Whether LLVM's back end refuses it in upstream's link too, so that it tests nothing.
    pub is_refused: bool,
    /// Which links went wrong and how, with the command that repeats it.
    pub failure: Option<String>,
}

/// Checks the programs of `seeds` on all cores, and passes each outcome to `notify` as it comes.
pub fn check(seeds: &[u64], options: &Options, notify: impl Fn(&Outcome) + Sync) -> Vec<Outcome> {
    let pools = Mutex::new(seeds.chunk_by(|a, b| a / SEEDS_PER_POOL == b / SEEDS_PER_POOL));
    let next_pool = || pools.lock().expect("nothing panics under the lock").next();
    let work = || {
        let mut outcomes = Vec::new();
        while let Some(seeds) = next_pool() {
            let workshop = Workshop::new(seeds[0] / SEEDS_PER_POOL, options);
            for &seed in seeds {
                let outcome = workshop.check(seed);
                notify(&outcome);
                outcomes.push(outcome);
            }
        }
        outcomes
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut outcomes: Vec<Outcome> = thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("the tools can be run"))
            .collect()
    });
    outcomes.sort_by_key(|outcome| outcome.seed);
    outcomes
}

/// Which of [`all_traits`] the program of `seed` has. This compiles nothing.
pub fn traits(seed: u64) -> BTreeSet<String> {
    let pool = Pool::new(seed / SEEDS_PER_POOL, &[]);
    Program::new(&pool, seed).traits(&pool)
}

/// Whether the program of `seed` has a feature that keeps its job whole.
pub fn stays_whole(seed: u64) -> bool {
    Pool::new(seed / SEEDS_PER_POOL, &[]).features.iter().any(|feature| feature.keeps_whole)
}

/// The counts of some outcomes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// All programs.
    pub run: usize,
    /// Those in several pieces.
    pub cut: usize,
    /// Those that upstream cannot link either.
    pub refused: usize,
    /// Those that failed.
    pub wrong: usize,
}

impl Tally {
    /// Counts `outcomes`.
    pub fn of<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        let mut tally = Self::default();
        for outcome in outcomes {
            tally.run += 1;
            tally.cut += usize::from(outcome.pieces > 1);
            tally.refused += usize::from(outcome.is_refused);
            tally.wrong += usize::from(outcome.failure.is_some());
        }
        tally
    }

    /// Whether [`CUT_PERCENT`] of the programs were cut.
    pub fn enough_are_cut(self) -> bool {
        self.cut * 100 >= self.run * CUT_PERCENT
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run, cut, refused, wrong } = self;
        write!(formatter, "{run} run, {cut} cut, {refused} refused by LLVM, {wrong} wrong")
    }
}
