//! Takes offlink's temporary files out of the list that `--dependency-file` writes.
//! A build system that finds a missing file there links again at every run.

use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use offlink_args::{LinkerLine, Meaning};
use offlink_run::WorkDirectory;

use crate::diagnostic::Result;
use crate::files;
use crate::payloads::REGISTRATION_OBJECT;

pub fn clean(line: &LinkerLine, directory: &WorkDirectory) -> Result<()> {
    let (Some(path), Some(folder)) = (line.last(Meaning::DependencyFile), directory.doomed_path())
    else {
        return Ok(());
    };
    let path = Path::new(path);
    if !path.is_file() {
        return Ok(());
    }
    let Ok(text) = std::fs::read(path) else { return Ok(()) };
    files::replace(path, &without_folder(&text, folder).into())
}

/// Linkers write one rule with all inputs, then an empty rule for each. lld escapes spaces, `#` and
/// `$` and tidies the path; the others write it as they were given it.
fn without_folder(text: &[u8], folder: &Path) -> Vec<u8> {
    let file = folder.join(REGISTRATION_OBJECT);
    let plain = file.as_os_str().as_encoded_bytes();
    let mut tidy = PathBuf::new();
    for component in file.components() {
        if component == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(component);
        }
    }
    let tidy = tidy.as_os_str().as_encoded_bytes();
    let escaped = tidy.replace(" ", "\\ ").replace("#", "\\#").replace("$", "$$");
    let mut text = text.to_vec();
    for name in [&escaped[..], plain, tidy] {
        for (before, after) in [("\n", ":\n"), (" \\\n  ", ""), (" \\\n ", ""), (" ", "")] {
            text = text.replace([before.as_bytes(), name, after.as_bytes()].concat(), "");
        }
    }
    text
}
