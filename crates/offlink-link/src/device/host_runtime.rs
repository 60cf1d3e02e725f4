//! What a CPU device's image is linked against, read off the host's line.

use std::path::{Path, PathBuf};

use offlink_args::{InputName, LinkerLine, Meaning};
use offlink_bitcode::Bitcode;
use offlink_extract::{Inputs, Library};
use offlink_plan::{HostRuntime, Uncacheable};

use crate::context::Link;
use crate::device_inputs::why_uncacheable;
use crate::host::run::runtime_folder;
use crate::selection::Selection;

pub fn of(link: &Link, selection: &Selection) -> HostRuntime {
    let (line, inputs) = (link.line, selection.inputs);
    let start_files = start_files(line);
    let nameless = inputs
        .libraries
        .iter()
        .filter(|library| library.shared && library.searched && library.soname().is_none());
    let (shared, archives): (Vec<_>, Vec<_>) =
        inputs.libraries.iter().partition(|library| library.shared);
    let mut uncacheable = inputs.libraries.iter().find_map(why_uncacheable);
    if uncacheable.is_none()
        && archives.iter().any(|archive| any_member_includes_a_file(inputs, archive))
    {
        uncacheable = Some(Uncacheable::AssemblyInclude);
    }
    HostRuntime {
        archives: archives.iter().map(|archive| (archive.path.clone(), archive.bytes)).collect(),
        shared_libraries: shared.iter().map(|library| library.bytes).collect(),
        openmp_directory: if start_files.is_none() {
            link.toolchain().ok().and_then(|toolchain| runtime_folder(toolchain, selection, "omp"))
        } else {
            None
        },
        start_files,
        libraries: inputs.libraries.iter().map(|library| library.path.clone()).collect(),
        nameless: nameless.map(|library| library.path.clone()).collect(),
        uncacheable,
        rpaths: line.values(Meaning::Rpath).map(Into::into).collect(),
    }
}

/// The linker compiles a member that is bitcode, and its assembly code may then read any file.
fn any_member_includes_a_file(inputs: &Inputs, archive: &Library) -> bool {
    inputs.units[archive.members.clone()].iter().any(|member| {
        let modules = Bitcode::parse(member.bytes).and_then(|file| file.modules());
        modules.unwrap_or_default().iter().any(|module| module.includes_a_file().unwrap_or(true))
    })
}

/// A program that is not position-independent has other start files, which lie beside these.
fn start_files(line: &LinkerLine) -> Option<[PathBuf; 4]> {
    let paths = line.inputs().filter_map(|input| match &input.name {
        InputName::Path(path) => Some(path.as_path()),
        _ => None,
    });
    let paths: Vec<&Path> = paths.collect();
    let find = |start: &str, shared: &str| {
        let path = paths.iter().find_map(|path| {
            let name = path.file_name()?.to_str()?;
            match name.strip_prefix("clang_rt.") {
                // compiler-rt has one version for all kinds of output.
                Some(rest) => rest.starts_with(start).then(|| path.to_path_buf()),
                None => name.starts_with(start).then(|| path.with_file_name(shared)),
            }
        })?;
        path.is_file().then_some(path)
    };
    Some([
        find("crti.o", "crti.o")?,
        find("crtbegin", "crtbeginS.o")?,
        find("crtend", "crtendS.o")?,
        find("crtn.o", "crtn.o")?,
    ])
}
