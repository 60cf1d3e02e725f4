//! A few programs of the generator, linked in pieces and executed. `cargo xtask programs` runs more.

use offlink_tests::generator::{self, CUT_PERCENT, Options};

/// Together they have everything that a program may have. The costly ones come first.
const SEEDS: [u64; 17] = [
    100_000, 100_030, 1122, 1106, 2855, 210, 477, 530, 1047, 1510, 1740, 1830, 2338, 2519, 2935,
    2963, 90,
];

#[test]
fn programs_in_pieces_print_what_plain_cpp_does() {
    let outcomes = generator::check(&SEEDS, &Options::default(), |_| {});
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.failure.clone()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(outcomes.len(), SEEDS.len());
    for outcome in outcomes {
        let seed = outcome.seed;
        assert!(!outcome.is_refused, "seed {seed} does not link");
        assert!(outcome.pieces > 1 || generator::stays_whole(seed), "seed {seed} was not cut");
    }
}

#[test]
fn the_seeds_have_every_feature_flag_and_platform() {
    let mut missing = generator::all_traits();
    for name in SEEDS.into_iter().flat_map(generator::traits) {
        missing.remove(&name);
    }
    let seed_with = |name| {
        (0..10_000).chain(100_000..101_000).find(|&seed| generator::traits(seed).contains(name))
    };
    let hints: Vec<_> = missing.iter().map(|name| (name, seed_with(name))).collect();
    assert!(hints.is_empty(), "no seed has these; beside each is one that does: {hints:?}");
}

#[test]
fn features_that_keep_a_job_whole_are_rare() {
    let may_be_cut = (0..1000).filter(|&seed| !generator::stays_whole(seed)).count();
    assert!(may_be_cut >= 10 * CUT_PERCENT, "only {may_be_cut} of 1000 programs can be cut");
}
