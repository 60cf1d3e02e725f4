//! Lets each measured link find the cache as the cold link left it.

use std::path::PathBuf;

use anyhow::Result;
use offlink_tests::Sandbox;

use super::MOST_ROUNDS;
use crate::measure::{Cost, medians, once};

/// An edit is measured as often as fits into this time, up to [`MOST_ROUNDS`].
const SECONDS_PER_EDIT: f64 = 3.0;

/// The cache that all checkouts of a workload share, and a copy of it to go back to.
pub struct Cache<'a> {
    sandbox: &'a Sandbox,
    directory: PathBuf,
}

impl<'a> Cache<'a> {
    pub fn empty(sandbox: &'a Sandbox) -> Self {
        sandbox.ok("rm -rf live-cache saved-cache");
        Self { sandbox, directory: sandbox.path("live-cache") }
    }

    pub fn variable(&self) -> String {
        format!("OFFLINK_CACHE_DIR={:?}", self.directory)
    }

    pub fn clear(&self) {
        self.sandbox.ok("rm -rf live-cache");
    }

    pub fn save(&self) {
        self.sandbox.ok("cp -a live-cache saved-cache");
    }

    pub fn restore(&self) {
        self.clear();
        self.sandbox.ok("cp -a saved-cache live-cache");
    }

    /// The median cost of `line`, given variables, with the saved cache and after `prepare`, and how many steps missed.
    pub fn first_sight(
        &self,
        sandbox: &Sandbox,
        line: impl Fn(&str) -> String,
        prepare: impl Fn() -> Result<()>,
    ) -> Result<(Cost, String)> {
        let link = |variables: &str| {
            self.restore();
            prepare()?;
            once(sandbox, &line(&format!("{} {variables}", self.variable())))
        };
        let logged = link("OFFLINK_LOG=info")?;
        let misses = String::from_utf8_lossy(&sandbox.read("log")).matches("cache miss").count();
        let rounds = ((SECONDS_PER_EDIT / logged.seconds) as usize).min(MOST_ROUNDS);
        // The log adds nothing that shows in a link of seconds.
        let [cost] = if rounds == 0 { [logged] } else { medians(rounds, [&|| link("")])? };
        Ok((cost, format!("steps that missed: {misses}")))
    }
}
