//! Reads each setting from its option, or else from its environment variable.

#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod static_glibc;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use etcetera::BaseStrategy;
use offlink_args::Setting;
use offlink_link::Settings;
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_plan::split::SplitMode;
use offlink_run::{CacheSettings, Launcher};
use tracing_subscriber::filter::Targets;

const DEFAULT_CACHE_SIZE: ByteSize = ByteSize::gib(2);

/// The settings that the command line has.
type Options = [(Setting, OsString)];

#[derive(Clone, Copy, PartialEq, Eq)]
enum CacheMode {
    On,
    Off,
    ReadOnly,
}

pub fn read(options: &Options) -> Result<Settings> {
    let cache_mode = cache_mode(options)?;
    let cache = cache(options, cache_mode)?;
    let jobs = jobs(options)?;
    offlink_threads::set_jobs(jobs);
    Ok(Settings {
        clang: text(options, Setting::CLANG).map(PathBuf::from),
        linker: text(options, Setting::LINKER).map(PathBuf::from),
        jobs,
        cache,
        use_cache: cache_mode != CacheMode::Off,
        launcher: launcher(options)?,
        split: split_mode(options)?,
        drops_unused_kernels: drops_unused_kernels(options)?,
        is_logging: log_filter(options)?.is_some(),
    })
}

pub fn log_filter(options: &Options) -> Result<Option<Targets>> {
    parsed(options, Setting::LOG, "a filter such as `debug`", |text| text.parse().ok())
}

/// `OFFLINK_JOBS`, for the commands that have no other settings.
pub fn jobs_in_environment() -> Option<NonZeroUsize> {
    jobs(&[]).ok()?
}

fn jobs(options: &Options) -> Result<Option<NonZeroUsize>> {
    if text(options, Setting::JOBS).is_some_and(|text| text == "jobserver") {
        return Ok(None);
    }
    parsed(options, Setting::JOBS, "a number above 0, or `jobserver`", |text| text.parse().ok())
}

fn cache_mode(options: &Options) -> Result<CacheMode> {
    let mode = parsed(options, Setting::CACHE, "on, off or read-only", |text| match text {
        "on" => Some(CacheMode::On),
        "off" => Some(CacheMode::Off),
        "read-only" => Some(CacheMode::ReadOnly),
        _ => None,
    })?;
    Ok(mode.unwrap_or(CacheMode::On))
}

/// `None` if there is no directory for it.
fn cache(options: &Options, mode: CacheMode) -> Result<Option<CacheSettings>> {
    let expected = "a size such as 500MB or 2GiB";
    let size = parsed(options, Setting::CACHE_SIZE, expected, |text| text.parse().ok())?;
    let directory = text(options, Setting::CACHE_DIR).map(PathBuf::from);
    Ok(directory.or_else(default_cache_directory).map(|directory| CacheSettings {
        directory,
        size_limit: size.unwrap_or(DEFAULT_CACHE_SIZE).0,
        read_only: mode == CacheMode::ReadOnly,
    }))
}

fn default_cache_directory() -> Option<PathBuf> {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    static_glibc::use_no_modules();
    let directory = etcetera::choose_base_strategy().ok()?.cache_dir().join("offlink");
    directory.is_absolute().then_some(directory)
}

fn launcher(options: &Options) -> Result<Option<Launcher>> {
    let limit =
        parsed(options, Setting::LAUNCHER_JOBS, "a number above 0", |text| text.parse().ok())?;
    parsed(options, Setting::LAUNCHER, "a command, quoted as for a shell", |text| {
        Launcher::new(text.as_bytes(), limit)
    })
}

fn split_mode(options: &Options) -> Result<SplitMode> {
    let mode = parsed(options, Setting::SPLIT, "auto, off or max", |text| match text {
        "auto" => Some(SplitMode::Auto),
        "off" => Some(SplitMode::Off),
        "max" => Some(SplitMode::Max),
        _ => None,
    })?;
    Ok(mode.unwrap_or(SplitMode::Auto))
}

fn drops_unused_kernels(options: &Options) -> Result<bool> {
    let drops = parsed(options, Setting::UNUSED_KERNELS, "drop or keep", |text| match text {
        "drop" => Some(true),
        "keep" => Some(false),
        _ => None,
    })?;
    Ok(drops.unwrap_or(true))
}

/// An empty value is no value, as is usual for variables.
fn text(options: &Options, setting: Setting) -> Option<OsString> {
    let value = match options.iter().rfind(|(given, _)| *given == setting) {
        Some((_, value)) => value.clone(),
        None => std::env::var_os(setting.variable())?,
    };
    (!value.is_empty()).then_some(value)
}

fn parsed<T>(
    options: &Options,
    setting: Setting,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let Some(text) = text(options, setting) else { return Ok(None) };
    if let Some(value) = text.to_str().and_then(parse) {
        return Ok(Some(value));
    }
    // Upstream's name is the one that drivers pass.
    let option = if setting == Setting::JOBS { "--wrapper-jobs".into() } else { setting.option() };
    let (variable, text) = (setting.variable(), text.display());
    Err(Diagnostic::new(format!("{variable} or {option} is '{text}'; expected {expected}")))
}
