//! `clang-offload-packager` and `llvm-offload-binary`: packs images into offload binaries, and
//! extracts them from any file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bstr::ByteSlice;
use indexmap::IndexMap;
use offlink_args::{ToolLine, ToolOption, os};
use offlink_bitcode::Bitcode;
use offlink_extract::{FileOrMember, Problem, file_or_members};
use offlink_files::keep;
use offlink_formats::containers::{self, Format};
use offlink_formats::offload_binary::{self, Description, EXTENSIONS};
use offlink_formats::{Chunks, Content, OffloadKind, archive};
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_link::files::{self, in_file};
use rayon::prelude::*;

use crate::llvm_tool;
use crate::terminal::warn;

const USAGE: &str = "Packs device images into offload binaries, or extracts them.\n\n\
    Usage: offlink package -o OUTPUT --image=file=FILE,triple=TRIPLE,arch=ARCH,kind=KIND...\n       \
    offlink package INPUT [--archive] --image=[file=FILE,]KEY=VALUE...";

const OPTIONS: [ToolOption; 3] = [
    ("o=FILE", "Pack the images into this file"),
    ("image=KEY=VALUE,...", "An image to pack, or the keys of those to extract"),
    ("archive", "Put all images that match into the archive `file`"),
];

/// The order in which LLVM's hash table happens to hold the keys that clang writes.
const KEY_ORDER: [&str; 4] = ["feature", "arch", "triple", "symbols"];

/// The number of an image's or a runtime's kind that is not known.
const NO_KIND: u16 = 0;
const FIRST_LLVM_WITH_NEW_HIP_NUMBER: u32 = 21;
const FIRST_LLVM_WITH_SPIRV_NUMBER: u32 = 23;

/// One `--image`.
struct Keys<'line>(IndexMap<&'line [u8], Vec<u8>>);

/// An image in the input.
struct PackedImage {
    member: Option<&'static [u8]>,
    description: Description<'static>,
    bytes: &'static [u8],
}

pub fn run(arguments: Vec<OsString>) -> Result<()> {
    let Some(line) = llvm_tool::parse(arguments, USAGE, &OPTIONS)? else { return Ok(()) };
    let images: Vec<Keys> = line.values("image").map(Keys::parse).collect();
    match (&line.operands[..], line.values("o").last()) {
        ([], None) => llvm_tool::print_help(USAGE, &OPTIONS),
        ([], Some(output)) => files::replace(output.as_ref(), &pack(&images)?)?,
        ([input], None) => extract(input.as_ref(), &images, &line)?,
        ([_], Some(_)) => {
            return Err(Diagnostic::new(
                "Packaging to an output file and extracting from an input file are mutually exclusive.",
            ));
        }
        ([_, extra, ..], _) => {
            return Err(Diagnostic::new(format!(
                "'{}': only one input can be given",
                extra.display()
            )));
        }
    }
    Ok(())
}

impl<'line> Keys<'line> {
    /// The values of a repeated key are joined with commas.
    fn parse(text: &'line OsStr) -> Self {
        let mut keys: IndexMap<_, Vec<u8>> = IndexMap::new();
        for pair in text.as_bytes().split_str(",") {
            let (key, value) = pair.split_once_str("=").unwrap_or((pair, b""));
            if let Some(joined) = keys.get_mut(key) {
                joined.push(b',');
                joined.extend(value);
            } else {
                keys.insert(key, value.to_vec());
            }
        }
        Self(keys)
    }

    fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key.as_bytes()).map(Vec::as_slice)
    }

    fn kind(&self) -> Option<OffloadKind> {
        OffloadKind::from_name(self.get("kind")?)
    }

    /// The keys that are stored as strings.
    fn strings(&self) -> impl Iterator<Item = [&[u8]; 2]> {
        let pairs = self.0.iter().map(|(&key, value)| [key, value]);
        pairs.filter(|&[key, _]| !matches!(key, b"file" | b"kind"))
    }

    fn accept(&self, found: &PackedImage) -> bool {
        let agrees = |[key, value]: [&[u8]; 2]| match (key, found.member) {
            (b"member", Some(member)) => member == value,
            _ => found.description.value(key) == value,
        };
        let kind = OffloadKind::from_number(found.description.offload_kind.into());
        (self.get("kind").is_none() || self.kind() == kind) && self.strings().all(agrees)
    }
}

fn pack(images: &[Keys]) -> Result<Chunks<'static>> {
    let mut packed = Chunks::default();
    for keys in images {
        let paths = keys
            .get("file")
            .ok_or_else(|| Diagnostic::new("'file' is a required image arguments"))?;
        let mut strings: Vec<_> = keys.strings().collect();
        strings.sort_by_key(|&[key, _]| {
            KEY_ORDER.iter().position(|known| known.as_bytes() == key).unwrap_or(usize::MAX)
        });
        for path in paths.split_str(",").map(|path| Path::new(os(path))) {
            let bytes = files::read(path).map_err(|error| explain_comma(error, keys))?;
            let description = Description {
                image_kind: image_number(path, bytes)?,
                offload_kind: keys.kind().map_or(Ok(NO_KIND), |kind| kind_number(kind, bytes))?,
                strings: strings.clone(),
            };
            let (binary, _) = description.wrap(bytes);
            packed.append(binary);
        }
    }
    Ok(packed)
}

/// What follows a comma in a path is taken for a key without a value.
fn explain_comma(error: Diagnostic, keys: &Keys) -> Diagnostic {
    let is_rest_of_path =
        |[key, value]: [&[u8]; 2]| value.is_empty() && key.find_byteset("./").is_some();
    if keys.strings().any(is_rest_of_path) {
        return error.note("--image is split at commas, so a path in it cannot hold one");
    }
    error
}

fn image_number(path: &Path, image: &[u8]) -> Result<u16> {
    let extension = match Content::of(image) {
        Content::Bitcode => "bc".as_ref(),
        _ => path.extension().unwrap_or_default(),
    };
    if extension == "spv" && driver_version()? < Some(FIRST_LLVM_WITH_SPIRV_NUMBER) {
        return Ok(NO_KIND);
    }
    Ok(EXTENSIONS
        .iter()
        .position(|known| extension == *known)
        .map_or(NO_KIND, |index| index as u16))
}

/// The wrappers of LLVM 19 and 20 silently skip the later number for HIP, and later ones misread theirs.
fn kind_number(kind: OffloadKind, image: &[u8]) -> Result<u16> {
    if kind != OffloadKind::Hip {
        return Ok(kind.number());
    }
    let version = driver_version()?.or_else(|| Bitcode::parse(image).ok()?.llvm_version());
    Ok(if version.is_some_and(|version| version < FIRST_LLVM_WITH_NEW_HIP_NUMBER) {
        OffloadKind::OLD_HIP_NUMBER
    } else {
        kind.number()
    })
}

/// Finding it out can take a process, so that is done once for all images.
fn driver_version() -> Result<Option<u32>> {
    static VERSION: OnceLock<Option<u32>> = OnceLock::new();
    if let Some(&version) = VERSION.get() {
        return Ok(version);
    }
    let version = llvm_tool::toolchain()?.driver_version();
    Ok(*VERSION.get_or_init(|| version))
}

fn extract(input: &Path, requests: &[Keys], line: &ToolLine) -> Result<()> {
    let members = file_or_members(input, files::read(input)?)?;
    let by_member: Vec<_> = members.par_iter().with_min_len(64).map(images_in).collect();
    let mut found = Vec::new();
    for (member, images) in members.iter().zip(by_member) {
        found.extend(images.map_err(in_file(member.origin.as_str()))?);
    }
    let mut outputs: IndexMap<PathBuf, Chunks> = IndexMap::new();
    for keys in requests {
        let matches: Vec<&PackedImage> = found.iter().filter(|found| keys.accept(found)).collect();
        let Some(last) = matches.last() else { continue };
        match (keys.get("file").map(|path| PathBuf::from(os(path))), line.has("archive")) {
            (None, true) => return Err(Diagnostic::new("Image must have a 'file' argument.")),
            (Some(path), true) => {
                let member = |found: &&PackedImage| {
                    let name = found.member.unwrap_or(input.as_os_str().as_bytes());
                    archive::NewMember::new(name.into(), found.bytes)
                };
                outputs.insert(
                    path,
                    archive::write(matches.par_iter().with_min_len(64).map(member).collect()),
                );
            }
            (Some(path), false) => {
                if matches.len() > 1 {
                    warn(format!("Multiple inputs match to a single file, '{}'", path.display()));
                }
                outputs.insert(path, last.bytes.into());
            }
            (None, false) => {
                for (number, found) in matches.iter().enumerate() {
                    outputs.insert(made_up_name(input, found, number), found.bytes.into());
                }
            }
        }
    }
    files::replace_all(outputs.iter().map(|(path, contents)| (path.as_path(), contents)))
}

fn images_in(input: &FileOrMember) -> std::result::Result<Vec<PackedImage>, Problem> {
    let mut found = Vec::new();
    for container in containers::find(input.bytes.clone()?, &keep)? {
        if container.format == Format::OffloadBinary {
            for (description, bytes) in offload_binary::read_raw(container.bytes)? {
                found.push(PackedImage { member: input.member, description, bytes });
            }
        }
    }
    Ok(found)
}

/// `STEM-TRIPLE-ARCH.NUMBER.EXTENSION`, in the current directory whatever the input's strings say.
fn made_up_name(
    input: &Path,
    PackedImage { description, .. }: &PackedImage,
    number: usize,
) -> PathBuf {
    let stem = input.file_stem().unwrap_or_default().as_bytes();
    let extension = EXTENSIONS.get(usize::from(description.image_kind)).unwrap_or(&"");
    let start = [stem, description.value("triple"), description.value("arch")].join(&b'-');
    os(&[start.replace("/", "_"), format!(".{number}.{extension}").into()].concat()).into()
}
