//! The user's names behind the driver's temporary ones, which differ in every link.
//!
//! | The driver's | Stands for |
//! | --- | --- |
//! | `/tmp/main-gfx90a-0b8dde.o` | `main.o` |
//! | `/tmp/libbc-k-amdgcn-gfx90a-8566bb.a` | `libk.a`, from `-lk` |
//! | its member `k-hip-amdgcn-amd-amdhsa--gfx90a.bc` | `k.o` |

use std::path::{Path, PathBuf};

use offlink_formats::Origin;

const RANDOM_DIGITS: usize = 6;

/// The name of a temporary file without its random part, and its extension.
pub fn split_temporary(path: &str) -> Option<(&str, &str)> {
    let (stem, extension) = path.rsplit('/').next()?.rsplit_once('.')?;
    let (name, random) = stem.rsplit_once('-')?;
    let is_random =
        random.len() == RANDOM_DIGITS && random.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_random.then_some((name, extension))
}

/// The name of a file that the driver has made for one GPU.
fn without_gpu(path: &str) -> Option<&str> {
    let (name, _) = split_temporary(path)?;
    Some(name.rsplit_once("-gfx")?.0)
}

pub fn of_input(origin: &Origin) -> Origin {
    let Some(archive) = origin.archive() else {
        let name = without_gpu(origin.name());
        return name.map_or_else(|| origin.clone(), |name| Origin::file(format!("{name}.o")));
    };
    let member = match origin.name().rsplit_once("-hip-amdgcn-") {
        Some((name, _)) => &format!("{name}.o"),
        None => origin.name(),
    };
    Origin::file(of_archive(archive)).member(member.as_bytes())
}

pub fn of_archive(path: &str) -> String {
    let name = without_gpu(path).and_then(|name| name.strip_prefix("libbc-"));
    match name.map(|name| name.trim_suffix("-amdgcn").trim_prefix(":")) {
        Some(file) if file.ends_with(".a") => file.into(),
        Some(library) => format!("lib{library}.a"),
        None => path.into(),
    }
}

/// What the user calls the file that the image or fat binary at `path` ends up in: the driver's `-o`, or
/// else a name that is the same each time.
pub fn of_output(path: &Path) -> PathBuf {
    let arguments = offlink_run::driver_arguments();
    if let Some([_, output]) = arguments.array_windows().rfind(|[option, _]| option == "-o") {
        return output.into();
    }
    split_temporary(&path.to_string_lossy()).map_or_else(|| path.into(), |(name, _)| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_driver_s_names_are_changed() {
        let name = |file: &str, member: Option<&str>| {
            let file = Origin::file(file);
            of_input(&member.map_or(file.clone(), |name| file.member(name.as_bytes()))).to_string()
        };
        assert_eq!(name("/tmp/a-gfx-gfx11-generic-0b8dde.bc", None), "a-gfx.o");
        assert_eq!(name("/src/table-decade.o", None), "/src/table-decade.o");
        let member = Some("k.cpp-hip-amdgcn-amd-amdhsa--gfx90a_xnack+k.bc");
        for library in ["k", "libk.a", ":libk.a"] {
            let archive = format!("/tmp/libbc-{library}-amdgcn-gfx90a:xnack+-34e33d.a");
            assert_eq!(name(&archive, member), "libk.a(k.cpp.o)");
        }
        assert_eq!(name("/lib/libm.a", Some("sin.o")), "/lib/libm.a(sin.o)");
    }
}
