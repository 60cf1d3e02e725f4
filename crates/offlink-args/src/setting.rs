//! The settings that have both an option and an environment variable, as builds often cannot pass options.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use crate::os;

/// One setting. That named `cache-dir` has the option `--offlink-cache-dir=` and the variable
/// `OFFLINK_CACHE_DIR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    name: &'static str,
    /// What stands for its value in the help.
    placeholder: &'static str,
    help: &'static str,
}

const OPTION_PREFIX: &str = "--offlink-";

#[allow(missing_docs)] // each has its help
#[rustfmt::skip]
impl Setting {
    pub const CLANG: Self = Self::new("clang", "PATH", "The clang whose device tools are used (default: the one that runs offlink)");
    pub const LINKER: Self = Self::new("linker", "PATH", "The real linker, when offlink runs as one (default: the next of its name)");
    pub const JOBS: Self = Self::new("jobs", "N", "Tools and threads at once (default: make's job slots, or the usable cores)");
    pub const CACHE: Self = Self::new("cache", "MODE", "on (default), off or read-only");
    pub const CACHE_DIR: Self = Self::new("cache-dir", "DIR", "The cache's directory (default: ~/.cache/offlink)");
    pub const CACHE_SIZE: Self = Self::new("cache-size", "SIZE", "Its limit, such as 500MB or 20GiB (default: 2GiB)");
    pub const SPLIT: Self = Self::new("split", "MODE", "auto (default) cuts jobs into pieces where that pays; off; max");
    pub const UNUSED_KERNELS: Self = Self::new("unused-kernels", "MODE", "drop (default) compiles no kernel that the program cannot launch; keep");
    pub const LAUNCHER: Self = Self::new("launcher", "COMMAND", "A command such as srun that runs long steps on other machines");
    pub const LAUNCHER_JOBS: Self = Self::new("launcher-jobs", "N", "Those at once (default: the allocation's CPUs, or 64)");
    pub const LOG: Self = Self::new("log", "FILTER", "`info` explains cache misses and whole jobs; `debug` also lists hits");

    const ALL: [Self; 11] = [
        Self::CLANG, Self::LINKER, Self::JOBS, Self::CACHE, Self::CACHE_DIR, Self::CACHE_SIZE,
        Self::SPLIT, Self::UNUSED_KERNELS, Self::LAUNCHER, Self::LAUNCHER_JOBS, Self::LOG,
    ];
}

impl Setting {
    const fn new(name: &'static str, placeholder: &'static str, help: &'static str) -> Self {
        Self { name, placeholder, help }
    }

    /// The setting that `argument` is the option of, with its value.
    pub(crate) fn of_option(argument: &OsStr) -> Option<(Self, &OsStr)> {
        let rest = argument.as_bytes().strip_prefix(OPTION_PREFIX.as_bytes())?;
        let (name, value) = rest.split_once_str("=")?;
        let setting = Self::ALL.into_iter().find(|setting| setting.name.as_bytes() == name)?;
        Some((setting, os(value)))
    }

    /// Its option, without the `=`.
    pub fn option(self) -> String {
        format!("{OPTION_PREFIX}{}", self.name)
    }

    /// Its environment variable.
    pub fn variable(self) -> String {
        format!("OFFLINK_{}", self.name.to_uppercase().replace('-', "_"))
    }
}

/// Two lines for each setting.
pub fn settings_help() -> String {
    let mut text = String::new();
    for setting in Setting::ALL {
        let Setting { placeholder, help, .. } = setting;
        text += &format!(
            "  {} or {}={placeholder}\n      {help}\n",
            setting.variable(),
            setting.option()
        );
    }
    text
}
