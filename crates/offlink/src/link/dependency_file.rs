//! Takes offlink's temporary files out of the list that `--dependency-file` writes.
//! A build system that finds a missing file there links again at every run.

use std::path::Path;

use bstr::ByteSlice;
use offlink_args::Meaning;

use super::Link;
use crate::diagnostic::Result;
use crate::files;

pub fn clean(link: &Link) -> Result<()> {
    let (Some(path), Some(folder)) =
        (link.line.last(Meaning::DependencyFile), link.folder.doomed_path())
    else {
        return Ok(());
    };
    let path = Path::new(path);
    let Some(text) = path.is_file().then(|| std::fs::read(path).ok()).flatten() else {
        return Ok(());
    };
    files::replace(path, &without_folder(&text, folder).into())
}

/// Linkers write one rule with all inputs, then an empty rule for each. lld escapes spaces, `#` and
/// `$` and tidies the path; the others write it as they were given it.
fn without_folder(text: &[u8], folder: &Path) -> Vec<u8> {
    let file = folder.join(super::payloads::REGISTRATION_OBJECT);
    let plain = file.as_os_str().as_encoded_bytes();
    let tidy: std::path::PathBuf =
        file.components().fold(Default::default(), |mut path: std::path::PathBuf, part| {
            match part {
                std::path::Component::ParentDir => drop(path.pop()),
                part => path.push(part),
            }
            path
        });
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
