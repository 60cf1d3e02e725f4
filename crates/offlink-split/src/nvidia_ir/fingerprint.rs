//! Tells whether two files' copies of an inline function, or of a weak variable, are the same.
//!
//! A fingerprint covers a definition's text, and that of the `static` functions and constants that it reaches.
//! It leaves out what depends only on the place in the file: the numbers in labels, and the names of locals.

use foldhash::HashMap;
use offlink_formats::ptx::{self, Declaration, Tokens};

use super::summary::{Binding, Declarations, Global, Kind};
use super::uses::is_name;

pub(super) type Fingerprint = blake3::Hash;

/// How the names start that NVVM numbers through a file.
const NUMBERED_NAMES: [&[u8]; 3] = [b"$L__", b"__local_depot", b"prototype_"];

#[derive(Clone, Copy)]
enum Progress {
    Unseen,
    /// `None` also while its callees are being read, so recursion among locals gives no fingerprint.
    Read(Option<Fingerprint>),
}

/// One for each of `globals`. There is none for what reaches state of the file's own.
pub(super) fn of_weak_definitions(
    globals: &[Global],
    declarations: &Declarations,
) -> Vec<Option<Fingerprint>> {
    let mut is_only_read = vec![true; globals.len()];
    for each in globals.iter().flat_map(|global| &global.uses).filter(|each| each.takes_address) {
        is_only_read[each.global] = false;
    }
    let has_no_identity = |index: usize| match globals[index].kind {
        Kind::Literal => true,
        Kind::Function => is_only_read[index] && !globals[index].has_own_variable,
        // The host can write one that is outside functions.
        Kind::Variable | Kind::ConstantMemory => {
            is_only_read[index] && !super::program::can_be_protected(&globals[index])
        }
        Kind::Kernel | Kind::Managed | Kind::GroupMemory => false,
    };
    let is_wanted =
        |global: &Global| global.binding == Binding::Weak && global.kind != Kind::Kernel;
    let is_local = |index: &usize| globals[*index].binding == Binding::Local;

    let mut progress = vec![Progress::Unseen; globals.len()];
    let wanted = (0..globals.len()).filter(|&index| is_wanted(&globals[index]));
    let mut pending = Vec::from_iter(wanted.map(|index| (index, false)));
    while let Some((index, are_callees_read)) = pending.pop() {
        if are_callees_read {
            progress[index] = Progress::Read(hash(&declarations[index], &|word| {
                let local = declarations.get_index_of(word).filter(is_local)?;
                Some(progress[local].fingerprint())
            }));
        } else if let Progress::Unseen = progress[index] {
            progress[index] = Progress::Read(None);
            if !is_local(&index) || has_no_identity(index) {
                pending.push((index, true));
                let used = globals[index].uses.iter().map(|each| each.global);
                pending.extend(used.filter(is_local).map(|local| (local, false)));
            }
        }
    }
    let of_wanted = |(global, progress): (&Global, Progress)| {
        if is_wanted(global) { progress.fingerprint() } else { None }
    };
    globals.iter().zip(progress).map(of_wanted).collect()
}

impl Progress {
    fn fingerprint(self) -> Option<Fingerprint> {
        match self {
            Self::Unseen => None,
            Self::Read(fingerprint) => fingerprint,
        }
    }
}

/// `of_local` gives something for a word that names a local global: its fingerprint, if it has one.
fn hash<'text>(
    declaration: &Declaration<'text>,
    of_local: &dyn Fn(&[u8]) -> Option<Option<Fingerprint>>,
) -> Option<Fingerprint> {
    let mut text = Vec::with_capacity(declaration.range.len());
    let mut numbers: HashMap<&[u8], usize> = HashMap::default();
    let mut is_complete = true;
    let mut add = |word: &'text [u8]| {
        if !is_name(word) {
            text.extend_from_slice(word);
        } else if NUMBERED_NAMES.iter().any(|start| word.starts_with(start)) {
            let next = numbers.len();
            text.extend(numbers.entry(word).or_insert(next).to_le_bytes());
        } else if let Some(local) = of_local(word) {
            is_complete &= local.is_some();
            text.extend(local.iter().flat_map(Fingerprint::as_bytes));
        } else {
            // Parameters are named after their function.
            text.extend_from_slice(word.trim_prefix(declaration.name));
        }
        text.push(b' ');
    };
    Tokens::new(declaration.before_name)
        .chain(Tokens::new(declaration.after_name))
        .for_each(&mut add);
    if declaration.is_code() {
        ptx::for_each_instruction(declaration.body, |instruction, prefix| {
            // A debugger's labels come and go with the line information.
            let prefix = without_line_labels(prefix);
            prefix.chain(instruction.iter().copied()).chain([&b";"[..]]).for_each(&mut add);
        });
    } else {
        Tokens::new(declaration.body).for_each(&mut add);
    }
    if is_complete { Some(blake3::hash(&text)) } else { None }
}

fn without_line_labels<'text>(prefix: &[&'text [u8]]) -> impl Iterator<Item = &'text [u8]> {
    let is_for_lines = |word: &[u8]| {
        word == b":" || word.starts_with(b"$L__tmp") || word.starts_with(b"$L__func_")
    };
    prefix.iter().copied().filter(move |word| !is_for_lines(word))
}
