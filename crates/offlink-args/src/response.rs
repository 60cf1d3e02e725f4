//! Response files (`@FILE`), with the quoting that GNU tools and LLVM share.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::{Error, ResponseFileProblem, os};

/// How deep response files may nest.
pub const MAX_DEPTH: usize = 64;
/// How much all response files of a link may hold, counting each time that one is named.
pub const MAX_BYTES: u64 = 256 << 20;
/// What opening a file counts as, so that tiny files which name each other also reach the limit.
const BYTES_PER_FILE: u64 = 1024;

/// `arguments` with each `@FILE` replaced by the file's arguments. A missing file stays as an argument.
pub fn expand(arguments: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>, Error> {
    let mut expansion = Expansion { arguments: Vec::new(), open: Vec::new(), budget: MAX_BYTES };
    for argument in arguments {
        expansion.add(argument)?;
    }
    Ok(expansion.arguments)
}

/// Whether one of `arguments` is a response file that can be read only once, such as a pipe.
pub fn names_a_stream(arguments: &[OsString]) -> bool {
    let paths = arguments.iter().filter_map(|argument| argument.as_bytes().strip_prefix(b"@"));
    paths.map(|path| Path::new(os(path))).any(|path| path.exists() && !path.is_file())
}

struct Expansion {
    arguments: Vec<OsString>,
    /// The device and inode of each file being read.
    open: Vec<(u64, u64)>,
    budget: u64,
}

impl Expansion {
    fn add(&mut self, argument: OsString) -> Result<(), Error> {
        let Some(path) = argument.as_bytes().strip_prefix(b"@").map(|path| Path::new(os(path)))
        else {
            self.arguments.push(argument);
            return Ok(());
        };
        let fail = |problem| Error::BadResponseFile { path: path.into(), problem };
        let file = match File::open(path) {
            Ok(file) => file,
            Err(error) if is_missing(&error) => {
                self.arguments.push(argument);
                return Ok(());
            }
            Err(error) => return Err(fail(error.into())),
        };
        for argument in words(&self.enter(file).map_err(fail)?) {
            self.add(argument)?;
        }
        self.open.pop();
        Ok(())
    }

    /// Returns the text of `file`, which then counts as open.
    fn enter(&mut self, file: File) -> Result<Vec<u8>, ResponseFileProblem> {
        let metadata = file.metadata()?;
        let identity = (metadata.dev(), metadata.ino());
        if self.open.contains(&identity) {
            return Err(ResponseFileProblem::IncludesItself);
        }
        if self.open.len() == MAX_DEPTH {
            return Err(ResponseFileProblem::TooDeep { limit: MAX_DEPTH });
        }
        let mut bytes = Vec::new();
        file.take(self.budget).read_to_end(&mut bytes)?;
        let cost = bytes.len() as u64 + BYTES_PER_FILE;
        if cost > self.budget {
            return Err(ResponseFileProblem::TooLarge { limit_mib: MAX_BYTES >> 20 });
        }
        self.budget -= cost;
        let text = without_byte_order_mark(&bytes).into_owned();
        if text.contains(&0) {
            return Err(ResponseFileProblem::NotText);
        }
        self.open.push(identity);
        Ok(text)
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Text with a byte order mark becomes UTF-8. Without one, the bytes are file names as they stand.
pub(crate) fn without_byte_order_mark(bytes: &[u8]) -> Cow<'_, [u8]> {
    match bytes {
        [0xff, 0xfe, text @ ..] => String::from_utf16le_lossy(text).into_bytes().into(),
        [0xfe, 0xff, text @ ..] => String::from_utf16be_lossy(text).into_bytes().into(),
        [0xef, 0xbb, 0xbf, text @ ..] | text => text.into(),
    }
}

/// The arguments of `text`. A backslash takes the next byte as it is, also inside single quotes.
pub fn split(text: &[u8]) -> Vec<OsString> {
    words(text).collect()
}

fn words(text: &[u8]) -> impl Iterator<Item = OsString> {
    let (mut bytes, mut word) = (text.iter().copied(), Vec::new());
    std::iter::from_fn(move || {
        let mut quote = None;
        word.clear();
        while let Some(byte) = bytes.next() {
            match (byte, quote) {
                (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
                (_, Some(open)) if byte == open => quote = None,
                (b'"' | b'\'', None) => quote = Some(byte),
                (b' ' | b'\t' | b'\r' | b'\n', None) if word.is_empty() => {}
                (b' ' | b'\t' | b'\r' | b'\n', None) => break,
                _ => word.push(byte),
            }
        }
        (!word.is_empty()).then(|| os(&word).into())
    })
}

/// The text of a response file that GNU ld, gold, lld, mold and clang read as `arguments`.
pub fn join(arguments: &[impl AsRef<OsStr>]) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument.as_ref().as_bytes() {
            if matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::ffi::OsStringExt;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn joined_arguments_split_back(arguments in vec(vec(1..=255u8, 1..9), 0..9)) {
            let arguments: Vec<_> = arguments.into_iter().map(OsString::from_vec).collect();
            prop_assert_eq!(split(&join(&arguments)), arguments);
        }
    }

    #[test]
    fn quotes_group_and_backslashes_escape() {
        assert_eq!(split(b"a\\ b 'c\\'d'e \"\" #f\r\ng"), ["a b", "c'de", "#f", "g"]);
    }

    /// Expands the first of `files`, in which `DIR` stands for their directory.
    fn expanded(files: &[(&str, &[u8])]) -> Result<Vec<OsString>, Error> {
        use bstr::ByteSlice;
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(dir.path().join(name), text.replace("DIR", dir.path().to_str().unwrap()))
                .unwrap();
        }
        expand([format!("@{}/{}", dir.path().display(), files[0].0).into()])
    }

    #[test]
    fn files_as_editors_save_them_give_the_same_arguments() {
        let utf16: Vec<u8> =
            "\u{feff}é.o\r\nb.o".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for text in ["é.o\nb.o\n".as_bytes(), "\u{feff}é.o\r\nb.o".as_bytes(), &utf16] {
            assert_eq!(expanded(&[("a", text)]).unwrap(), ["é.o", "b.o"]);
        }
        assert_eq!(expanded(&[("a", b"\xe9.o @none")]).unwrap(), [os(b"\xe9.o"), os(b"@none")]);
    }

    #[test]
    fn endless_files_are_refused() {
        let cycle = expanded(&[("a", b"@DIR/b"), ("b", b"x @DIR/a")]);
        assert!(cycle.unwrap_err().to_string().ends_with("/a: it includes itself"));
        let wide = |next: &str| format!("@DIR/{next} ").repeat(1000);
        let bomb =
            expanded(&[("a", wide("b").as_bytes()), ("b", wide("c").as_bytes()), ("c", b"")]);
        assert!(bomb.unwrap_err().to_string().contains("more than 256 MiB"));
    }
}
