//! A CPU as the device: the image is a shared library, linked against the program's own libraries.

use std::ffi::OsString;
use std::path::PathBuf;

use offlink_formats::Arch;

use super::{Recipe, args, bitcode_size, clang, external, input_args};
use crate::Error;
use crate::step::{Arg, FileId, Tool};

/// What the host line shows of the C runtime, which spares asking clang for it.
#[derive(Clone, Debug, Default)]
pub struct HostRuntime {
    /// `crti.o`, `crtbeginS.o`, `crtendS.o` and `crtn.o`, if the line leads to all four.
    pub start_files: Option<[PathBuf; 4]>,
    /// The archives and shared libraries, in order.
    pub libraries: Vec<PathBuf>,
    /// The libraries that were found by `-l` and have no name of their own recorded in them.
    pub nameless: Vec<PathBuf>,
    /// The values of `-rpath`.
    pub rpaths: Vec<OsString>,
    /// Why the contents of the libraries do not settle what the linker makes of them.
    pub doubt: Option<String>,
}

pub(super) fn link(recipe: &mut Recipe) -> Result<FileId, Error> {
    let files = recipe.input_files()?;
    let (options, environment, target) =
        (&recipe.settings.options, recipe.environment, &recipe.job.target);
    let is_host = target.triple == environment.host;
    let runtime = &environment.host_runtime;

    // -Bsymbolic keeps the image's variables apart from the program's own.
    let mut common = args!["--no-undefined", "-shared", "-Bsymbolic"];
    if is_host {
        common.extend(runtime.rpaths.iter().flat_map(|path| args!["-rpath", path]));
        // Members are taken on demand only: the host's copy of a device function would clash.
        common.push("--start-group".into());
        for library in &runtime.libraries {
            match library
                .parent()
                .zip(library.file_name())
                .filter(|_| runtime.nameless.contains(library))
            {
                // Given by path, it would be recorded with that path.
                Some((folder, name)) => common.extend(args![
                    "-L",
                    folder,
                    "-l",
                    [":".as_ref(), name].into_iter().collect::<OsString>()
                ]),
                None => common.push(external(library)),
            }
        }
        common.push("--end-group".into());
    }
    let Some([crti, begin, end, crtn]) =
        runtime.start_files.as_ref().filter(|_| is_host && options.untranslated.is_none())
    else {
        return Ok(clang::link(recipe, &files, common));
    };

    recipe.doubt = runtime.doubt.clone();
    let mut args = args!["--hash-style=gnu", "--build-id", "--eh-frame-hdr", "-o", Arg::Output];
    let weight = bitcode_size(&files);
    let tool = if weight > 0 || options.lto { Tool::Lld } else { Tool::SystemLinker };
    if tool == Tool::Lld {
        args.push("--no-dependent-libraries".into());
        args.extend(recipe.lto_options());
        args.extend(
            (target.arch != Arch::Generic)
                .then(|| format!("-plugin-opt=mcpu={}", target.arch).into()),
        );
    }
    args.extend([crti, begin].map(external));
    args.extend(input_args(&files).chain(recipe.linker_files()).chain(common));
    args.extend(recipe.user_args(recipe.linker_options()));
    args.extend([end, crtn].map(external));
    Ok(recipe.last_step(tool, args, weight))
}
