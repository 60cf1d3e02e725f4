//! What all recipes share: the names of a job's files, its steps, and its common options.

use std::borrow::Cow;
use std::ffi::OsString;

use foldhash::HashSet;
use offlink_args::Meaning;
use offlink_formats::{CompileSettings, Family};
use rayon::prelude::*;

use super::command::{Command, external, joined};
use crate::environment::{Environment, JobSettings};
use crate::error::Error;
use crate::ids::{JobId, WorkFileId};
use crate::job::{Job, JobInput};
use crate::step::{Arg, Steps};
use crate::uncacheable::Uncacheable;
use crate::user_options::UserOption;

/// One job, while its steps are being added. Only `steps` changes.
pub(super) struct JobBuilder<'a> {
    pub id: JobId,
    pub job: &'a Job<'a>,
    pub settings: &'a JobSettings,
    pub registered: &'a HashSet<&'a [u8]>,
    pub environment: &'a Environment,
    /// Whether the image stays bitcode.
    pub jit: bool,
    pub uses_nvidia_lto: bool,
    /// The AMDGPU features of all LTO runs of the job.
    pub features: Vec<String>,
    pub steps: &'a mut Steps,
}

impl<'a> JobBuilder<'a> {
    pub fn family(&self) -> Family {
        self.job.target.triple.family()
    }

    /// Whether `input` reaches nvlink as IR, for NVIDIA's LTO.
    pub fn is_nvidia_lto_input(&self, input: &JobInput) -> bool {
        self.uses_nvidia_lto && input.nvidia_ir(&self.job.target).is_some()
    }

    pub fn image_origin(&self) -> String {
        format!("the {} image", self.job.target)
    }

    pub fn file_name(&self, suffix: &str) -> String {
        let target = &self.job.target;
        let stem = match self.family() {
            Family::Amdgpu | Family::Nvptx => target.to_string(),
            _ => format!("{}-{}", target.triple, target.arch).trim_end_matches('-').into(),
        };
        format!("{}.{suffix}", stem.replace(':', "-"))
    }

    /// Adds a work file with known contents.
    pub fn add_file(
        &mut self,
        suffix: &str,
        origin: &str,
        contents: Cow<'static, [u8]>,
    ) -> WorkFileId {
        self.steps.given(self.file_name(suffix), origin, contents)
    }

    /// Adds a step, and returns the file that it writes.
    pub fn add_step(&mut self, command: Command, suffix: &str, origin: String) -> WorkFileId {
        let output = self.steps.produced(self.file_name(suffix), origin);
        let label = self.job.target.to_string();
        self.steps.steps.push(command.into_step(Some(self.id), label, output));
        output
    }

    /// Adds the step that writes the job's image.
    pub fn add_last_step(&mut self, command: Command) -> WorkFileId {
        self.add_step(command, "img", self.image_origin())
    }

    /// The start of the names of the reports that the user asks tools for, as upstream has it.
    pub fn report_prefix(&self) -> OsString {
        let target = &self.job.target;
        let mut prefix = OsString::from(&self.environment.output);
        prefix.push(format!(".{}.{}.img.", target.triple.architecture(), target.arch));
        prefix
    }

    /// Adds the LTO options that lld and `clang-nvlink-wrapper` share.
    pub fn add_lto_options(&self, command: &mut Command) {
        self.add_own_lto_options(command);
        for option in &self.settings.options.llvm {
            command.add_user_option(UserOption::of_llvm(option));
        }
    }

    /// The same, without the user's options for LLVM.
    pub fn add_own_lto_options(&self, command: &mut Command) {
        let options = &self.settings.options;
        if let Some(level) = options.level {
            command.push(format!("-plugin-opt=O{level}"));
        }
        if let Some(format) = &options.record_format {
            command.mark_uncacheable(Uncacheable::OptimisationRecord);
            let mut file = self.report_prefix();
            file.push("opt.ld.");
            file.push(format);
            if self.family() == Family::Nvptx && self.environment.nvlink_wrapper_version < Some(22)
            {
                command.push(joined("-plugin-opt=-pass-remarks-output=", file));
                command.push(joined("-plugin-opt=-pass-remarks-format=", format));
            } else {
                command.push(joined("-plugin-opt=opt-remarks-filename=", file));
                command.push(joined("-plugin-opt=opt-remarks-format=", format));
            }
        }
        if self.jit {
            command.push("--lto-emit-llvm");
        }
        if self.environment.save_temps {
            command.push("--save-temps");
        }
    }

    /// The user's options for the device linker, but for those that say which inputs it gets.
    pub fn linker_options(&self) -> Vec<&'a [OsString]> {
        let line = &self.settings.options.linker;
        let mut options = Vec::new();
        for (meaning, option) in line.options() {
            match meaning {
                Meaning::File
                | Meaning::Library
                | Meaning::WholeArchive
                | Meaning::NoWholeArchive
                | Meaning::StartLib
                | Meaning::EndLib
                | Meaning::StartGroup
                | Meaning::EndGroup => {}
                Meaning::SearchDirectory if !line.has(Meaning::Script) => {}
                _ => options.push(option),
            }
        }
        options
    }

    /// Adds the libraries and other files that the user gave the device linker.
    pub fn add_linker_files(&mut self, command: &mut Command) {
        if let Some(reason) = &self.settings.uncacheable {
            command.mark_uncacheable(reason.clone());
        }
        for path in self.settings.other_files.iter().chain(&self.settings.libraries) {
            command.push(external(path));
        }
        for (number, (origin, bytes)) in self.settings.archives.iter().enumerate() {
            let id = self.add_file(&format!("{number}.a"), origin, Cow::Borrowed(bytes));
            command.push(Arg::Input(String::new(), id));
        }
    }
}

/// Reads the target settings of all inputs of `job`.
pub(super) fn compile_settings<'a>(
    job: &'a Job,
) -> Result<Vec<(&'a JobInput<'a>, &'a CompileSettings)>, Error> {
    let read = |input: &'a JobInput| {
        let settings = input.image.compile_settings().map_err(|error| input.unusable(error))?;
        Ok((input, settings))
    };
    // Collected in two stages, so that the error is that of the first input in link order.
    let results: Vec<_> = job.inputs.par_iter().with_min_len(16).map(read).collect();
    results.into_iter().collect()
}
