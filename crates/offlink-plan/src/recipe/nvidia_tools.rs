//! The commands that the NVPTX recipes are made of: bitcode to PTX, PTX to a cubin, and nvlink.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use offlink_args::os;
use offlink_formats::{Arch, Content};

use super::builder::{JobBuilder, compile_settings};
use super::command::{BitcodeTraits, Command, InputFile, args, bitcode_size};
use crate::error::Error;
use crate::finish::Finish;
use crate::ids::WorkFileId;
use crate::job::Job;
use crate::options::DeviceOptions;
use crate::step::{Arg, Contents, Tool};
use crate::uncacheable::Uncacheable;
use crate::user_options::{UserOption, is_ptxas_argument_understood};

/// How the device linker's options start that are for LTO, and not for nvlink.
const LTO_OPTIONS: [&str; 4] = ["plugin-opt", "mllvm", "lto-", "save-temps"];
const EMPTY_PTX: &[u8] = b".version 7.0\n.target sm_52\n.address_size 64\n";

/// What all code of a job is compiled with.
pub(super) struct Compilation {
    /// The options that set the version of the PTX that LTO writes.
    pub ptx_version: Vec<Arg>,
    for_debugging: bool,
}

impl Compilation {
    pub fn of(builder: &JobBuilder) -> Result<Self, Error> {
        Ok(Self {
            ptx_version: ptx_version_options(builder)?,
            for_debugging: is_for_debugging(builder.job, &builder.settings.options),
        })
    }

    /// The command that links and optimises the bitcode in `files`.
    pub fn lto_command(
        &self,
        builder: &JobBuilder,
        files: &[InputFile],
        bitcode: BitcodeTraits,
    ) -> Command {
        let args = args!["-arch", builder.job.target.to_string(), "-o", Arg::Output("")];
        let mut command = Command::new(Tool::NvlinkWrapper, args);
        command.weight = bitcode_size(files);
        command.note_bitcode(bitcode);
        command.args.extend_from_slice(&self.ptx_version);
        builder.add_lto_options(&mut command);
        let mut options = builder.linker_options();
        // With one output file, each partition would overwrite the one before.
        options.retain(|option| is_for_lto(option) && !sets_partitions(option));
        command.add_user_options(options);
        command.add_inputs(files);
        command
    }

    /// Adds the steps from the bitcode in `files` to the cubin `name`.
    pub fn compile(
        &self,
        builder: &mut JobBuilder,
        files: &[InputFile],
        bitcode: BitcodeTraits,
        name: &str,
        origin: String,
    ) -> InputFile {
        let mut command = self.lto_command(builder, files, bitcode);
        command.push("--lto-emit-asm");
        let id = builder.add_step(command, &format!("{name}.ptx"), origin);
        builder.steps.files[id].contents = Contents::Produced(Some(Finish::WholePtx));
        let ptx = InputFile { id, content: Content::Ptx, size: bitcode_size(files) };
        let options = self.ptxas_options(builder, b"");
        assemble(builder, ptx, &format!("{name}.cubin"), options)
    }

    /// What nvcc has `recorded` beside PTX takes the place of the link's level and debug options,
    /// as in nvlink.
    pub fn ptxas_options(&self, builder: &JobBuilder, recorded: &[u8]) -> Vec<OsString> {
        let options = &builder.settings.options;
        let mut arguments: Vec<OsString> = Vec::new();
        if !recorded.is_empty() {
            for argument in recorded.fields_with(char::is_whitespace) {
                if argument != b"--compile-only" {
                    arguments.push(os(argument).into());
                }
            }
            if options.nvidia_lto {
                arguments.extend(ptxas_options_of_lto(options));
            }
            // nvlink adds this too. ptxas refuses it beside a level above 0.
            let has_level =
                arguments.iter().any(|it| it.as_bytes().starts_with(b"-O") || it == "-g");
            if options.cuda_debug == Some(true) && !has_level {
                arguments.push("-g".into());
            }
        } else if self.for_debugging {
            arguments.extend(["-g", "--dont-merge-basicblocks", "--return-at-end"].map(Into::into));
        } else {
            arguments.push(format!("-O{}", options.level.unwrap_or(3)).into());
            if options.debug {
                arguments.push("-lineinfo".into());
            }
        }
        arguments.extend_from_slice(&options.ptxas);
        arguments
    }

    /// The command that links the image, up to where its inputs go.
    pub fn begin_link(&self, builder: &JobBuilder) -> Command {
        let args = args!["-arch", builder.job.target.to_string(), "-o", Arg::Output("")];
        let mut command = Command::new(Tool::Nvlink, args);
        let options = &builder.settings.options;
        let is_ruled_out = options.cuda_debug == Some(false);
        if self.for_debugging && !is_ruled_out || builder.job.is_for_cuda_debugger(options) {
            command.push("-g");
        }
        command
    }
}

/// Adds the user's options to the command from [`Compilation::begin_link`], and makes it the last step.
pub(super) fn finish_link(builder: &mut JobBuilder, mut command: Command) -> WorkFileId {
    let mut options = builder.linker_options();
    options.retain(|option| !is_for_lto(option));
    // With `-g`, nvlink ignores host information, and still obeys these options.
    if builder.job.kept.is_some() && !builder.job.is_for_cuda_debugger(&builder.settings.options) {
        options.retain(|option| !says_what_is_kept(option));
    }
    command.add_user_options(options);
    builder.add_last_step(command)
}

/// Adds a run of ptxas, and returns its cubin.
pub(super) fn assemble(
    builder: &mut JobBuilder,
    ptx: InputFile,
    suffix: &str,
    options: Vec<OsString>,
) -> InputFile {
    assemble_as(builder, "-c", ptx, suffix, options)
}

/// The same, given the option that says for what kind of link the cubin is.
pub(super) fn assemble_as(
    builder: &mut JobBuilder,
    kind: &str,
    ptx: InputFile,
    suffix: &str,
    options: Vec<OsString>,
) -> InputFile {
    let args = args!["-m64", kind, "-arch", builder.job.target.to_string(), "-o", Arg::Output("")];
    let mut command = Command::new(Tool::Ptxas, args);
    command.weight = ptx.size;
    for argument in options {
        if !is_ptxas_argument_understood(argument.as_bytes()) {
            command.mark_uncacheable(Uncacheable::UnknownOption(argument.clone()));
        }
        command.push(argument);
    }
    command.add_inputs(&[ptx]);
    let origin = builder.steps.files[ptx.id].origin.clone();
    let id = builder.add_step(command, suffix, origin);
    InputFile { id, content: Content::Elf, size: ptx.size }
}

pub(super) fn empty_cubin(builder: &mut JobBuilder) -> InputFile {
    let id = builder.add_file("empty.ptx", "an empty module", EMPTY_PTX.into());
    assemble(builder, InputFile { id, content: Content::Ptx, size: 0 }, "empty.cubin", Vec::new())
}

/// With `-dlto`, nvlink gives these to ptxas also for the files that have no IR.
fn ptxas_options_of_lto(options: &DeviceOptions) -> Vec<OsString> {
    let mut arguments = Vec::new();
    for option in options.user_options() {
        if let Some(count) = option.value_of("maxrregcount") {
            arguments.push(OsString::from_iter(["-maxrregcount=".as_ref(), os(count)]));
        } else if let Some(list) = option.value_of("Xptxas") {
            arguments.extend(list.fields_with(char::is_whitespace).map(|word| os(word).into()));
        }
    }
    arguments
}

fn is_for_lto(option: &[OsString]) -> bool {
    let Some(name) = option[0].as_bytes().strip_prefix(b"-") else { return false };
    let name = name.trim_prefix(b"-");
    LTO_OPTIONS.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// [`Job::kept`] has the effect of these.
fn says_what_is_kept(option: &[OsString]) -> bool {
    let option = UserOption::of_linker(option);
    matches!(
        option.name(),
        b"kernels-used" | b"variables-used" | b"use-host-info" | b"ignore-host-info"
    )
}

fn sets_partitions(option: &[OsString]) -> bool {
    option.iter().any(|argument| argument.as_bytes().contains_str("lto-partitions"))
}

/// The back end would write the oldest PTX that the GPU allows, whatever the functions ask for.
fn ptx_version_options(builder: &JobBuilder) -> Result<Vec<Arg>, Error> {
    let inputs = compile_settings(builder.job)?;
    let newest = inputs.iter().filter_map(|(_, settings)| settings.ptx_version()).max();
    let Some(mut version) = newest else { return Ok(Vec::new()) };
    // The only bitcode may be a library for any GPU, whose version is older than this one.
    if let Arch::Nvptx(sm) = builder.job.target.arch {
        version = version.max(sm.oldest_ptx());
    }
    // Each version of the tool silently ignores the other's spelling.
    if builder.environment.nvlink_wrapper_version == Some(19) {
        Ok(args!["--feature", format!("+ptx{version}")])
    } else {
        Ok(args![format!("-plugin-opt=-mattr=+ptx{version}")])
    }
}

/// Whether the code is to be debugged. ptxas then refuses to optimise it, whatever the link says.
pub(crate) fn is_for_debugging(job: &Job, options: &DeviceOptions) -> bool {
    (options.debug && options.level == Some(0))
        || job.inputs.iter().any(|input| matches!(input.image.is_debug_ptx(), Ok(true)))
}
