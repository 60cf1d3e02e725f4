//! The sources that ten seeds share: a choice of features, spread over five files in two variants.
//!
//! Any choice of one variant for each file is a valid program, so most of the time goes into links.

use std::array;

use fastrand::Rng;

use super::expand::{Statement, expand};
use super::feature::{FEATURES, Feature, Files, Kind};
use super::platform::{Language, Platform};

/// `main.c` names as many.
pub(super) const FILES: usize = 5;
pub(super) const VARIANTS: usize = 2;
/// This file has no kernels, and owns more definitions than the others.
pub(super) const LIBRARY: usize = FILES - 1;
const KERNELS_PER_FILE: usize = 3;

/// Each variant gets one entry of each of these. -ffast-math has a known effect only when optimizing.
const OPTIMIZATION: [&str; 7] =
    ["-O0", "-O1", "-O2", "-O2", "-O3", "-O2 -ffast-math", "-O3 -ffast-math"];
const DEBUGGING: [&str; 4] = ["", "", "-g", "-gline-tables-only"];
const VISIBILITY: [&str; 4] = ["", "", "-fvisibility=default", "-fvisibility-inlines-hidden"];

pub(super) struct Pool {
    pub platform: Platform,
    pub features: Vec<&'static Feature>,
    /// The text of `features.h`.
    pub header: String,
    /// The source of the member without device code.
    pub host_member: String,
    pub files: [[Variant; VARIANTS]; FILES],
}

/// One form of one file.
#[derive(Default)]
pub(super) struct Variant {
    pub flags: Vec<&'static str>,
    /// The value of the macro `SALT`.
    pub salt: u32,
    definitions: String,
    kernels: String,
    /// The statements of the file's own kernels.
    statements: Vec<String>,
    /// What `main` can have the file do.
    pub steps: Vec<String>,
}

/// Every flag that a variant may get.
pub(super) fn flags() -> impl Iterator<Item = &'static str> {
    let rows = OPTIMIZATION.into_iter().chain(DEBUGGING).chain(VISIBILITY);
    rows.flat_map(str::split_whitespace)
}

/// Each feature has its own numbers, so that a new one changes only the pools that have it.
fn random_for(pool: u64, purpose: &str) -> Rng {
    let digest = blake3::hash(format!("{pool} {purpose}").as_bytes());
    Rng::with_seed(u64::from_le_bytes(*digest.as_bytes().first_chunk().expect("it has 32 bytes")))
}

impl Pool {
    /// If `only` names any features, the pool has just those.
    pub fn new(number: u64, only: &[String]) -> Self {
        let platform = Platform::of_pool(number);
        let mut chosen = Vec::new();
        for feature in FEATURES.iter() {
            let mut random = random_for(number, &feature.name);
            let (part, whole) = feature.chance;
            let is_drawn = random.u32(..whole) < part;
            let is_wanted = if only.is_empty() { is_drawn } else { only.contains(&feature.name) };
            if is_wanted && feature.platforms.contains(&(platform.language, platform.version)) {
                chosen.push((random.u64(..), feature, random));
            }
        }
        chosen.sort_by_key(|&(rank, ..)| rank);

        let mut pool = Self {
            platform,
            features: Vec::new(),
            header: String::new(),
            host_member: String::new(),
            files: array::from_fn(|_| Default::default()),
        };
        let mut statements = Vec::new();
        for (_, feature, mut random) in chosen {
            pool.add(feature, &mut statements, &mut random);
        }
        let (mut random, collects_garbage) =
            (random_for(number, "the files"), pool.collects_garbage());
        for (file, variants) in pool.files.iter_mut().enumerate() {
            for variant in variants {
                variant.choose_flags(platform.language, &mut random);
                if collects_garbage {
                    variant.flags.push("-ffunction-sections");
                }
                if file != LIBRARY {
                    variant.write_kernels(file, platform.language, &mut random);
                }
            }
        }
        pool
    }

    pub fn collects_garbage(&self) -> bool {
        self.features.iter().any(|feature| feature.collects_garbage)
    }

    /// Puts the sections of `feature` in their places, and its free statements in `statements`.
    fn add(
        &mut self,
        feature: &'static Feature,
        statements: &mut Vec<Statement>,
        random: &mut Rng,
    ) {
        self.features.push(feature);
        let earlier = statements.clone();
        let fill = |code, random: &mut Rng| expand(code, &earlier, random);
        let (mut owner, mut places) = (0, Vec::new());
        for section in &feature.sections {
            let code = section.code.as_str();
            match &section.kind {
                Kind::Header => self.header += &fill(code, random),
                Kind::HostArchive => self.host_member += &fill(code, random),
                Kind::Definitions(files) => {
                    places = choose_places(files, &mut owner, random);
                    for &(file, variant) in &places {
                        self.files[file][variant].definitions += &fill(code, random);
                    }
                }
                Kind::Kernels(files) => {
                    places = choose_places(files, &mut owner, random);
                    for &(file, variant) in &places {
                        self.files[file][variant].kernels += &fill(code, random);
                    }
                }
                Kind::Step => {
                    for &(file, variant) in &places {
                        self.files[file][variant].steps.push(fill(code, random));
                    }
                }
                Kind::Use(confined_to) => {
                    let mut files = confined_to.clone();
                    if files.is_empty() {
                        statements.push(Statement { code, earlier: earlier.len() });
                        files.extend(0..LIBRARY);
                    }
                    // In two files of every program, so that two pieces can disagree about it.
                    random.shuffle(&mut files);
                    for &file in files.iter().take(2) {
                        for variant in &mut self.files[file] {
                            variant.statements.push(fill(code, random));
                        }
                    }
                }
            }
        }
    }
}

/// The file and variant of each place that gets a section. Draws a new `owner` if `files` has one.
fn choose_places(files: &Files, owner: &mut usize, random: &mut Rng) -> Vec<(usize, usize)> {
    if matches!(files, Files::Owner | Files::Rivals | Files::Perhaps) {
        *owner = random.usize(..FILES + 2).min(LIBRARY);
    }
    let mut places = Vec::new();
    for file in 0..FILES {
        for variant in 0..VARIANTS {
            let has_it = match files {
                Files::All => true,
                Files::Numbered(numbers) => numbers.contains(&file),
                Files::Owner => file == *owner,
                Files::Rivals => file == *owner || random.bool(),
                Files::Others => file != *owner && random.bool(),
                Files::Perhaps => file == *owner && random.bool(),
            };
            if has_it {
                places.push((file, variant));
            }
        }
    }
    places
}

impl Variant {
    fn choose_flags(&mut self, language: Language, random: &mut Rng) {
        self.salt = random.u32(..1 << 30);
        for row in [&OPTIMIZATION[..], &DEBUGGING, &VISIBILITY] {
            self.flags.extend(row[random.usize(..row.len())].split_whitespace());
        }
        // nvcc has no such option.
        if language == Language::Nvcc {
            self.flags.retain(|&flag| flag != "-ffast-math");
        }
        // That asks ptxas for debugging, which it refuses to do in an optimized link.
        if language == Language::Cuda && self.flags.contains(&"-O0") {
            self.flags.retain(|flag| !flag.starts_with("-g"));
        }
    }

    /// Deals the statements out to the file's kernels.
    fn write_kernels(&mut self, file: usize, language: Language, random: &mut Rng) {
        random.shuffle(&mut self.statements);
        // Each OpenMP kernel for a GPU has the runtime inlined into it, which takes long.
        let count = if language == Language::OpenMpGpu { 1 } else { KERNELS_PER_FILE };
        for number in 0..count {
            let body: String =
                self.statements.iter().skip(number).step_by(count).cloned().collect();
            let (linkage, name) = if random.u8(..4) == 0 {
                ("static ", format!("kernel_{number}"))
            } else {
                ("", format!("kernel_{number}_of_{file}"))
            };
            self.kernels += &format!("{linkage}KERNEL({name})\n{body}END_KERNEL\n");
            self.steps.push(format!("LAUNCH({name});\n"));
        }
    }

    /// The text of the source file, which is the same for every language.
    pub fn source(&self, file: usize) -> String {
        let case = |(number, step)| format!("case {number}: {{\n{step}}} break;\n");
        let steps: String = self.steps.iter().enumerate().map(case).collect();
        include_str!("file.cpp.in")
            .replace("@FLAGS@", &self.flags.join(" "))
            .replace("@FILE@", &file.to_string())
            .replace("@SALT@", &self.salt.to_string())
            .replace("@DEFINITIONS@", &self.definitions)
            .replace("@KERNELS@", &self.kernels)
            .replace("@STEPS@", &steps)
    }
}
