//! The settings that have both an option and an environment variable. The option wins.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use etcetera::BaseStrategy;
use offlink_link::Settings;
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_plan::split::SplitMode;
use offlink_run::{CacheSettings, Launcher};
use tracing_subscriber::filter::Targets;

pub const HELP: &str = "\
Environment:
  OFFLINK_CLANG       The clang whose device tools are used (default: the one that runs offlink)
  OFFLINK_LINKER      The real linker, when offlink runs as one (default: the next of its name)
  OFFLINK_JOBS        Tools and threads at once (default: make's job slots, or the usable cores)
  OFFLINK_CACHE       on (default), off or read-only
  OFFLINK_CACHE_DIR   The cache's folder (default: ~/.cache/offlink)
  OFFLINK_CACHE_SIZE  Its limit, such as 500MB or 20GiB (default: 2GiB)
  OFFLINK_SPLIT       auto (default) cuts jobs into pieces where that pays; off; max
  OFFLINK_LAUNCHER    A command such as srun that runs long steps on other machines
  OFFLINK_LAUNCHER_JOBS  Those at once (default: the allocation's CPUs, or 64)
  OFFLINK_LOG         `info` explains cache misses and whole jobs; `debug` also lists hits";

const DEFAULT_CACHE_SIZE: ByteSize = ByteSize::gib(2);

pub fn read(options: &[(&'static str, OsString)]) -> Result<Settings> {
    let given = Given(options);
    let jobs =
        |text: &str| if text == "jobserver" { Some(None) } else { text.parse().ok().map(Some) };
    let mode = |text: &str| ["on", "off", "read-only"].into_iter().find(|mode| *mode == text);
    let mode = given.parsed("cache", "on, off or read-only", mode)?;
    let size =
        given.parsed("cache-size", "a size such as 500MB or 2GiB", |text| text.parse().ok())?;
    let default_folder = || {
        Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("offlink"))
            .filter(|path| path.is_absolute())
    };
    let cache =
        given.text("cache-dir").map(PathBuf::from).or_else(default_folder).map(|directory| {
            CacheSettings {
                directory,
                size_limit: size.unwrap_or(DEFAULT_CACHE_SIZE).0,
                read_only: mode == Some("read-only"),
            }
        });
    let modes = [("off", SplitMode::Off), ("auto", SplitMode::Auto), ("max", SplitMode::Max)];
    let split = |text: &str| modes.iter().find(|mode| mode.0 == text).map(|mode| mode.1);
    let limit = given.parsed("launcher-jobs", "a number above 0", |text| text.parse().ok())?;
    let launcher = |text: &str| Launcher::new(text.as_bytes(), limit);
    let jobs = given.parsed("jobs", "a number above 0, or `jobserver`", jobs)?.flatten();
    offlink_threads::set_jobs(jobs);
    Ok(Settings {
        launcher: given.parsed("launcher", "a command, quoted as for a shell", launcher)?,
        split: given.parsed("split", "auto, off or max", split)?.unwrap_or(SplitMode::Auto),
        cache,
        use_cache: mode != Some("off"),
        clang: given.text("clang").map(Into::into),
        linker: given.text("linker").map(Into::into),
        jobs,
        is_logging: log_filter(options)?.is_some(),
    })
}

pub fn log_filter(options: &[(&'static str, OsString)]) -> Result<Option<Targets>> {
    Given(options).parsed("log", "a filter such as `debug`", |text| text.parse().ok())
}

/// `OFFLINK_JOBS`, for the commands that have no other settings.
pub fn jobs_in_environment() -> Option<NonZeroUsize> {
    Given(&[]).text("jobs")?.to_str()?.parse().ok()
}

struct Given<'a>(&'a [(&'static str, OsString)]);

impl Given<'_> {
    /// An empty value is no value, as is usual for variables.
    fn text(&self, name: &str) -> Option<OsString> {
        let option = self.0.iter().rfind(|option| option.0 == name).map(|option| option.1.clone());
        option.or_else(|| std::env::var_os(variable(name))).filter(|value| !value.is_empty())
    }

    fn parsed<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let also =
            if name == "jobs" { "--wrapper-jobs".into() } else { format!("--offlink-{name}") };
        let value = text.to_str().and_then(parse).ok_or_else(|| {
            Diagnostic::new(format!(
                "{} or {also} is '{}'; expected {expected}",
                variable(name),
                text.display()
            ))
        });
        value.map(Some)
    }
}

fn variable(name: &str) -> String {
    format!("OFFLINK_{}", name.to_uppercase().replace('-', "_"))
}
