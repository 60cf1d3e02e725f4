//! Reads the features in `features/`: C++ with directives, one family to a file.
//!
//! A directive is a line that starts with `////`, and its section is the code up to the next one.
//!
//! | Directive | Its section |
//! | --- | --- |
//! | `feature NAME 1/3 [PLATFORM...]` | Starts a feature, which a third of the pools have. A platform is such as `hip` or `hip-22` |
//! | `large` | None. The feature makes a job large enough for `OFFLINK_SPLIT=auto` |
//! | `whole` | None. The feature keeps a job whole, and must be rare |
//! | `collected` | None. The pool is compiled with `-ffunction-sections`, and linked with `--gc-sections` |
//! | `header` | Is in every file, and may be different in each through the macro `SALT` |
//! | `in FILES` | Device definitions |
//! | `kernels FILES` | Kernels and host code |
//! | `step` | A host statement that `main` runs in the files of the section before it |
//! | `host archive` | Is a member of an archive without device code |
//! | `use` | A statement that may be anywhere in device code, and mixes what it sees into `x` |
//! | `use NUMBER...` | One that is only in the kernels of those files |
//!
//! `FILES` are numbers or a [`Files`] in lower case. [`super::expand`] has the placeholders.

use std::fs;
use std::sync::LazyLock;

use super::platform::{self, Language};
use crate::repository;

/// Something that a program may have, such as a pointer into a literal.
#[derive(Debug)]
pub(super) struct Feature {
    pub name: String,
    /// The share of pools that have it, as a numerator and a denominator.
    pub chance: (u32, u32),
    /// The languages and compiler versions that it is for.
    pub platforms: Vec<(Language, u32)>,
    pub is_large: bool,
    pub keeps_whole: bool,
    pub collects_garbage: bool,
    pub sections: Vec<Section>,
}

#[derive(Debug)]
pub(super) struct Section {
    pub kind: Kind,
    pub code: String,
}

/// Where a section goes.
#[derive(Debug)]
pub(super) enum Kind {
    Header,
    Definitions(Files),
    Kernels(Files),
    Step,
    HostArchive,
    /// With the files to whose kernels it is confined, if it is.
    Use(Vec<usize>),
}

/// Which files have a section. The pool draws an owner for each section.
#[derive(Debug)]
pub(super) enum Files {
    All,
    Numbered(Vec<usize>),
    Owner,
    /// The owner, and some variants of the other files.
    Rivals,
    /// Some variants of the files that did not own the section before this one.
    Others,
    /// Some variants of the owner.
    Perhaps,
}

/// All features, in the order of their files' names.
pub(super) static FEATURES: LazyLock<Vec<Feature>> = LazyLock::new(|| {
    let directory = repository().join("tests/src/generator/features");
    let entries = fs::read_dir(directory).expect("the features are in the repository");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("it can be listed").path()).collect();
    paths.sort();
    paths.iter().flat_map(|path| parse(&fs::read_to_string(path).expect("it is text"))).collect()
});

/// The name of each feature.
pub fn feature_names() -> impl Iterator<Item = &'static str> {
    FEATURES.iter().map(|feature| feature.name.as_str())
}

fn parse(text: &str) -> Vec<Feature> {
    let mut features: Vec<Feature> = Vec::new();
    for block in text.split("\n//// ").skip(1) {
        let mut lines = block.lines();
        let directive = lines.next().unwrap_or_default();
        let words: Vec<&str> = directive.split_whitespace().collect();
        if let ["feature", name, chance, platforms @ ..] = &words[..] {
            features.push(Feature::new(name, chance, platforms));
            continue;
        }
        let feature = features.last_mut().expect("a family starts with a feature");
        let kind = match &words[..] {
            ["large"] => {
                feature.is_large = true;
                continue;
            }
            ["whole"] => {
                feature.keeps_whole = true;
                continue;
            }
            ["collected"] => {
                feature.collects_garbage = true;
                continue;
            }
            ["header"] => Kind::Header,
            ["in", files @ ..] => Kind::Definitions(Files::parse(files)),
            ["kernels", files @ ..] => Kind::Kernels(Files::parse(files)),
            ["step"] => Kind::Step,
            ["host", "archive"] => Kind::HostArchive,
            ["use", files @ ..] => Kind::Use(numbers(files)),
            _ => panic!("{}: unknown directive `{directive}`", feature.name),
        };
        // A comment at the margin is about the next feature.
        let code = lines.filter(|line| !line.is_empty() && !line.starts_with("//"));
        feature.sections.push(Section { kind, code: code.flat_map(|line| [line, "\n"]).collect() });
    }
    features
}

impl Feature {
    fn new(name: &str, chance: &str, platforms: &[&str]) -> Self {
        let fraction = chance
            .split_once('/')
            .and_then(|(part, whole)| part.parse().ok().zip(whole.parse().ok()));
        let named = |word: &&str| {
            let is_named = |&(language, version): &(Language, u32)| {
                *word == language.name() || *word == format!("{}-{version}", language.name())
            };
            let named = Vec::from_iter(platform::all().filter(is_named));
            assert!(!named.is_empty(), "{name}: `{word}` is no platform");
            named
        };
        Self {
            name: name.into(),
            chance: fraction.unwrap_or_else(|| panic!("{name}: `{chance}` is no fraction")),
            platforms: match platforms {
                [] => platform::all().collect(),
                words => words.iter().flat_map(named).collect(),
            },
            is_large: false,
            keeps_whole: false,
            collects_garbage: false,
            sections: Vec::new(),
        }
    }
}

impl Files {
    fn parse(words: &[&str]) -> Self {
        match words {
            ["all"] => Self::All,
            ["owner"] => Self::Owner,
            ["rivals"] => Self::Rivals,
            ["others"] => Self::Others,
            ["perhaps"] => Self::Perhaps,
            _ => Self::Numbered(numbers(words)),
        }
    }
}

fn numbers(words: &[&str]) -> Vec<usize> {
    let number = |word: &&str| word.parse().unwrap_or_else(|_| panic!("`{word}` names no file"));
    words.iter().map(number).collect()
}
