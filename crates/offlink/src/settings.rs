//! The settings that have both an option and an environment variable. The option wins.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::diagnostic::{Diagnostic, Result};

pub const HELP: &str = "\
Environment:
  OFFLINK_CLANG   The clang whose device tools are used (default: the one that runs offlink)
  OFFLINK_JOBS    Processes at once (default: the usable cores)
  OFFLINK_LOG     What to log, such as `debug`";

#[derive(Debug)]
pub struct Settings {
    pub clang: Option<PathBuf>,
    /// `None` leaves it to the machine.
    pub jobs: Option<NonZeroUsize>,
    pub log: Option<tracing_subscriber::filter::Targets>,
}

impl Settings {
    pub fn new(options: &[(&'static str, OsString)]) -> Result<Self> {
        let given = Given(options);
        let jobs =
            |text: &str| if text == "jobserver" { Some(None) } else { text.parse().ok().map(Some) };
        Ok(Self {
            clang: given.text("clang").map(Into::into),
            jobs: given.parsed("jobs", "a number above 0, or `jobserver`", jobs)?.flatten(),
            log: given.parsed("log", "a filter such as `debug`", |text| text.parse().ok())?,
        })
    }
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
