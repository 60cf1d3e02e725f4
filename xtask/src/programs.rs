//! Checks a range of generated programs.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use offlink_tests::generator::{self, CUT_PERCENT, Language, Options, Outcome, Tally};

/// Some pools stay whole on purpose, so a shorter run may have too few programs that are cut.
const LONG_RUN: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// The first seed
    first: u64,
    /// The last seed
    last: u64,
    /// Check upstream's link and the whole link of every program, and not only after a failure
    #[arg(long)]
    all_ways: bool,
    /// Leave the sources, programs and logs in DIRECTORY/pool-N, where N is a tenth of the seed
    #[arg(long, value_name = "DIRECTORY")]
    keep: Option<PathBuf>,
    /// Give the programs these features and no others
    #[arg(long, value_name = "FEATURE", value_delimiter = ',')]
    only: Vec<String>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let seeds = Vec::from_iter(arguments.first..=arguments.last);
    ensure!(!seeds.is_empty(), "the last seed comes before the first");
    let keep = arguments.keep.map(std::path::absolute).transpose()?;
    for name in &arguments.only {
        ensure!(generator::feature_names().any(|known| known == name), "{name} is no feature");
    }
    let options = Options { all_ways: arguments.all_ways, keep, only: arguments.only };
    let outcomes = generator::check(&seeds, &options, show);

    for language in Language::ALL {
        let tally = Tally::of(outcomes.iter().filter(|outcome| outcome.language == language));
        println!("{:<11} {tally}", language.name());
    }
    let total = Tally::of(&outcomes);
    println!("{:<11} {total}", "all");
    ensure!(total.wrong == 0, "{} programs are wrong", total.wrong);
    ensure!(total.run < LONG_RUN || total.enough_are_cut(), "under {CUT_PERCENT}% were cut");
    Ok(())
}

fn show(outcome: &Outcome) {
    let (seed, language) = (outcome.seed, outcome.language.name());
    match (&outcome.failure, outcome.pieces) {
        (Some(failure), _) => println!("{failure}"),
        _ if outcome.is_refused => println!("seed {seed}: {language}, refused by LLVM"),
        (None, 1) => println!("seed {seed}: {language}, right, whole"),
        (None, pieces) => println!("seed {seed}: {language}, right in {pieces} pieces"),
    }
}
