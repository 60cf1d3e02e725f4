//! What one seed makes of its pool: which variants, in which order and archives, and what `main` runs.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::edit::{Change, Edit};
use super::feature::feature_names;
use super::platform::{self, Language};
use super::pool::{self, FILES, LIBRARY, Pool, VARIANTS};
use crate::simulator::Gpu;

/// Each step runs this often, so that every store is followed by every load.
const ROUNDS: usize = 3;
const LINK_LEVELS: [&str; 5] = ["-O1", "-O2", "-O2", "-O2", "-O3"];

#[derive(Clone)]
pub(super) struct Program {
    /// The variant of each file.
    pub variants: [usize; FILES],
    /// The files that are on the command line, in order.
    pub objects: Vec<usize>,
    /// The members of each archive. They follow the objects, which is the only order that upstream has.
    pub archives: Vec<Vec<usize>>,
    pub link_level: &'static str,
    /// The value of `OFFLINK_SPLIT`.
    pub mode: &'static str,
    /// The arguments of `main`.
    pub schedule: Vec<String>,
    /// What has happened to one file since an earlier link.
    pub edit: Option<Edit>,
}

impl Program {
    pub fn new(pool: &Pool, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let variants = [(); FILES].map(|()| random.usize(..VARIANTS));

        let mut objects = Vec::from_iter(0..LIBRARY);
        random.shuffle(&mut objects);
        let mut archives = Vec::new();
        for _ in 0..random.usize(..=2) {
            if objects.len() > 1 {
                archives.push(objects.split_off(random.usize(1..objects.len())));
            }
        }
        // Upstream 19 takes a member without kernels only on demand, and so out of the host's order.
        objects.insert(random.usize(..=objects.len()), LIBRARY);

        let mut schedule = Vec::new();
        for _ in 0..ROUNDS {
            let mut round = Vec::new();
            for (file, &variant) in variants.iter().enumerate() {
                for step in 0..pool.files[file][variant].steps.len() {
                    round.push(format!("{file}:{step}:{}", random.u32(..)));
                }
            }
            random.shuffle(&mut round);
            schedule.extend(round);
        }

        let is_large = pool.features.iter().any(|feature| feature.is_large);
        let mode = if random.bool() && is_large { "auto" } else { "max" };
        let mut link_level = LINK_LEVELS[random.usize(..LINK_LEVELS.len())];
        // LLVM 19's code generator crashes on some of OpenMP's runtime that -O1 leaves.
        if pool.platform.language == Language::OpenMpGpu && link_level == "-O1" {
            link_level = "-O2";
        }
        let edit = Some(Edit::new(&mut random));
        Self { variants, objects, archives, link_level, mode, schedule, edit }
    }

    pub fn edit_of(&self, file: usize) -> Option<Edit> {
        self.edit.filter(|edit| edit.file == file)
    }

    /// Its part of [`all_traits`].
    pub fn traits(&self, pool: &Pool) -> BTreeSet<String> {
        let platform = pool.platform;
        let mut traits = BTreeSet::from([
            platform::describe(platform.language, platform.version),
            format!("OFFLINK_SPLIT={}", self.mode),
            format!("{} archives", self.archives.len()),
        ]);
        traits.extend(self.edit.map(|edit| format!("{:?}", edit.change)));
        traits.extend(platform.gpu.map(|gpu| gpu.to_string()));
        traits.extend(pool.features.iter().map(|feature| feature.name.clone()));
        for (file, &variant) in self.variants.iter().enumerate() {
            traits.extend(pool.files[file][variant].flags.iter().map(ToString::to_string));
        }
        traits
    }
}

/// All that a program may have: each feature, compiler flag, edit, platform, mode and number of archives.
pub fn all_traits() -> BTreeSet<String> {
    let mut traits = BTreeSet::from_iter(feature_names().map(String::from));
    traits.extend(platform::all().map(|(language, version)| platform::describe(language, version)));
    traits.extend(["auto", "max"].map(|mode| format!("OFFLINK_SPLIT={mode}")));
    traits.extend(Change::ALL.map(|change| format!("{change:?}")));
    traits.extend((0..=2).map(|count| format!("{count} archives")));
    traits.extend(Gpu::AMD.into_iter().chain([Gpu::Sm80]).map(|gpu| gpu.to_string()));
    traits.extend(pool::flags().map(String::from));
    traits
}
