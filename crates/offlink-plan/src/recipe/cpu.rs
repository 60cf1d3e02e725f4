//! A CPU as the device: the image is a shared library, linked against the program's own libraries.

use std::ffi::OsString;
use std::path::PathBuf;

use offlink_formats::{Arch, Triple};

use super::{Recipe, args, bitcode_size, clang, external, input_args};
use crate::Error;
use crate::step::{Arg, FileId, Tool};

/// `-Bsymbolic` keeps the image's variables apart from the program's own.
const OPTIONS: [&str; 3] = ["--no-undefined", "-shared", "-Bsymbolic"];

/// What the host line shows of the C runtime, which spares asking clang for it.
#[derive(Clone, Debug, Default)]
pub struct HostRuntime {
    /// `crti.o`, `crtbeginS.o`, `crtendS.o` and `crtn.o`, if the line leads to all four.
    pub start_files: Option<[PathBuf; 4]>,
    /// The archives and shared libraries, in order.
    pub libraries: Vec<PathBuf>,
    /// The archives among them, with their contents.
    pub archives: Vec<(PathBuf, &'static [u8])>,
    /// The contents of the others.
    pub shared_libraries: Vec<&'static [u8]>,
    /// The libraries that were found by `-l` and have no name of their own recorded in them.
    pub nameless: Vec<PathBuf>,
    /// Where libomp is, if the line is not that of a program or a shared library.
    pub openmp_folder: Option<PathBuf>,
    /// The values of `-rpath`.
    pub rpaths: Vec<OsString>,
    /// Why the contents of the libraries do not settle what the linker makes of them.
    pub doubt: Option<String>,
}

pub(super) fn link(recipe: &mut Recipe) -> Result<FileId, Error> {
    let files = recipe.input_files()?;
    let (options, environment) = (&recipe.settings.options, recipe.environment);
    let is_host = recipe.job.target.triple == environment.host;
    if !is_host || environment.host_runtime.start_files.is_none() || options.untranslated.is_some()
    {
        let mut libraries = if is_host { libraries(&environment.host_runtime) } else { Vec::new() };
        // A line that is not a whole program's lacks what compiled OpenMP code calls.
        if let Some(folder) = environment.host_runtime.openmp_folder.as_ref().filter(|_| is_host) {
            libraries.extend(args!["-L", folder, "--as-needed", "-lomp", "-lm"]);
        }
        return Ok(clang::link(
            recipe,
            &files,
            [Vec::from(OPTIONS.map(Arg::from)), libraries].concat(),
        ));
    }
    let weight = bitcode_size(&files);
    // The system's linker knows only the processor that it runs on.
    let is_cross = environment.host.architecture() != Triple::native_architecture();
    let tool = if weight > 0 || options.lto || is_cross { Tool::Lld } else { Tool::SystemLinker };
    let mut args = Vec::from_iter(input_args(&files).chain(recipe.linker_files()));
    if tool == Tool::Lld {
        args.extend(code_generation(recipe).into_iter().chain(recipe.lto_options()));
    }
    Ok(join(recipe, tool, args, weight))
}

pub(super) fn code_generation(recipe: &Recipe) -> Vec<Arg> {
    let arch = &recipe.job.target.arch;
    Vec::from_iter((*arch != Arch::Generic).then(|| format!("-plugin-opt=mcpu={arch}").into()))
}

/// Adds the step that links `inputs` with the host's start files and libraries.
pub(super) fn join(recipe: &mut Recipe, tool: Tool, inputs: Vec<Arg>, weight: u64) -> FileId {
    let runtime = &recipe.environment.host_runtime;
    let start_files: Vec<Arg> = runtime.start_files.iter().flatten().map(external).collect();
    let (before, after) = start_files.split_at(start_files.len() / 2);
    recipe.doubt = recipe.doubt.take().or(runtime.doubt.clone());
    let mut args = args!["--hash-style=gnu", "--build-id", "--eh-frame-hdr", "-o", Arg::Output("")];
    args.extend(
        OPTIONS
            .map(Arg::from)
            .into_iter()
            .chain((tool == Tool::Lld).then(|| "--no-dependent-libraries".into())),
    );
    args.extend(
        [before, &inputs, &libraries(runtime), &recipe.user_args(recipe.linker_options()), after]
            .concat(),
    );
    recipe.last_step(tool, args, weight)
}

/// Members are taken on demand only: the host's copy of a device function would clash.
fn libraries(runtime: &HostRuntime) -> Vec<Arg> {
    let mut args = Vec::from_iter(runtime.rpaths.iter().flat_map(|path| args!["-rpath", path]));
    args.push("--start-group".into());
    for library in &runtime.libraries {
        match library
            .parent()
            .zip(library.file_name())
            .filter(|_| runtime.nameless.contains(library))
        {
            // Given by path, it would be recorded with that path.
            Some((folder, name)) => args.extend(args![
                "-L",
                folder,
                "-l",
                [":".as_ref(), name].into_iter().collect::<OsString>()
            ]),
            None => args.push(external(library)),
        }
    }
    args.push("--end-group".into());
    args
}
