//! Makes the PTX that nvlink has written for a piece define just what the piece owns.
//!
//! nvlink keeps each kernel and variable whose name contains one that it is told to keep, so it may write more.
//! It also defines every variable whose file it has seen.

use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use offlink_formats::ptx::{self, Declaration, Kind, Linkage, Tokens};

use super::summary::{is_literal, shared_alignment};
use super::uses::is_name;

/// A variable that one piece defines for the others, as it defines it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub size: u64,
    pub alignment: u64,
}

/// What one piece's PTX is to define.
#[derive(Clone, Debug)]
pub struct PieceEdit {
    pub(super) kernels: Vec<String>,
    pub(super) variables: Vec<String>,
    /// All variables of the job that one piece defines for the others, by name.
    pub(super) shared: Arc<HashMap<String, Layout>>,
}

/// How a piece's PTX differs from the plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)] // the messages say it
pub enum Mismatch {
    #[error("nvlink has left out {0}")]
    Missing(String),
    #[error("nvlink has changed the alignment of {0}")]
    Alignment(String),
}

impl PieceEdit {
    /// The edited `text`.
    pub fn apply(&self, text: &[u8]) -> Result<Vec<u8>, Mismatch> {
        let declarations = Vec::from_iter(ptx::declarations(text));
        let mut by_name = HashMap::default();
        for declaration in declarations.iter().filter(|each| each.kind != Kind::Other) {
            by_name.insert(declaration.name, declaration);
        }
        let needed = self.needed(&by_name)?;
        let literals = needed.iter().map(|name| by_name[name]).filter(|each| is_literal(each));
        let new_names = HashMap::from_iter(literals.map(|each| (each.name, literal_name(each))));

        let mut edited = Vec::with_capacity(text.len());
        let (mut copied, mut written_literals) = (0, HashSet::default());
        for declaration in declarations.iter().filter(|each| each.kind != Kind::Other) {
            edited.extend_from_slice(&text[copied..declaration.range.start]);
            copied = declaration.range.end;
            if !needed.contains(declaration.name) {
                continue;
            }
            if let Some(name) = new_names.get(declaration.name) {
                if written_literals.insert(name) {
                    let alignment = shared_alignment(declaration);
                    let head = variable_head(".weak", alignment, declaration, name.as_bytes());
                    edited.extend(with_value(head, declaration.body));
                }
            } else {
                let own = self.rewrite(declaration, &text[declaration.range.clone()])?;
                add_with_new_names(&mut edited, &own, &new_names);
            }
        }
        edited.extend_from_slice(&text[copied..]);
        Ok(edited)
    }

    /// The names of what the piece owns, and of all that this reaches.
    fn needed<'text>(
        &self,
        by_name: &HashMap<&'text [u8], &Declaration<'text>>,
    ) -> Result<HashSet<&'text [u8]>, Mismatch> {
        let mut pending = Vec::new();
        for name in self.kernels.iter().chain(&self.variables) {
            // A piece without kernels has a variable only if nvlink does protect it.
            match by_name.get(name.as_bytes()) {
                Some(&own) if own.linkage != Linkage::Extern => pending.push(own),
                _ => return Err(Mismatch::Missing(name.clone())),
            }
        }
        let mut needed = HashSet::from_iter(pending.iter().map(|own| own.name));
        while let Some(user) = pending.pop() {
            if self.is_defined_elsewhere(user) {
                continue;
            }
            let words = Tokens::new(user.body).filter(|word| is_name(word));
            for &used in words.filter_map(|word| by_name.get(word)) {
                if needed.insert(used.name) {
                    pending.push(used);
                }
            }
        }
        Ok(needed)
    }

    fn planned_layout(&self, declaration: &Declaration) -> Option<Layout> {
        self.shared.get(declaration.name.to_str().ok()?).copied()
    }

    fn is_defined_elsewhere(&self, declaration: &Declaration) -> bool {
        self.planned_layout(declaration).is_some()
            && self.variables.binary_search_by(|own| own.as_bytes().cmp(declaration.name)).is_err()
    }

    /// The new form of `declaration`, whose text is `original`.
    fn rewrite(&self, declaration: &Declaration, original: &[u8]) -> Result<Vec<u8>, Mismatch> {
        if let Some(layout) = self.planned_layout(declaration) {
            if declaration.alignment().is_some_and(|assumed| assumed > layout.alignment) {
                return Err(Mismatch::Alignment(declaration.name.to_str_lossy().into()));
            }
            if self.is_defined_elsewhere(declaration) {
                return Ok(declared(declaration, layout));
            }
            let head = variable_head(".visible", layout.alignment, declaration, declaration.name);
            return Ok(with_value(head, declaration.body));
        }
        let is_copy = declaration.kind != Kind::Kernel
            && !matches!(declaration.linkage, Linkage::Extern | Linkage::Local);
        if is_copy {
            let start =
                original.subslice_range(declaration.before_name).map_or(0, |part| part.start);
            return Ok(original[start..].into());
        }
        Ok(original.into())
    }
}

/// An array may be declared without its length, and a struct without its members. `ptxas -ewp` refuses both.
fn declared(variable: &Declaration, layout: Layout) -> Vec<u8> {
    let element = Declaration { after_name: b"", ..variable.clone() };
    let mut head = variable_head(".extern", layout.alignment, &element, variable.name);
    if variable.after_name.contains(&b'[') {
        head.extend(format!("[{}]", layout.size / element.size().unwrap_or(1).max(1)).bytes());
    }
    with_value(head, b"")
}

/// Equal literals get one name in all pieces, and the last link keeps one weak definition of it.
fn literal_name(literal: &Declaration) -> String {
    let alignment = shared_alignment(literal);
    let whole = with_value(variable_head("", alignment, literal, b""), literal.body);
    format!("__offlink_literal_{}", &blake3::hash(&whole).to_hex()[..32])
}

fn variable_head(linkage: &str, alignment: u64, variable: &Declaration, name: &[u8]) -> Vec<u8> {
    let before_name = variable.before_name;
    let mut head = format!("{linkage} ").into_bytes();
    match variable.alignment_digits() {
        Some(number) => {
            let place = before_name.subslice_range(number).expect("tokens are parts of the text");
            head.extend_from_slice(&before_name[..place.start]);
            head.extend(alignment.to_string().bytes());
            head.extend_from_slice(&before_name[place.end..]);
        }
        None => head.extend_from_slice(before_name),
    }
    [&head, name, variable.after_name.trim_ascii_end()].concat()
}

fn with_value(head: Vec<u8>, value: &[u8]) -> Vec<u8> {
    let equals: &[u8] = if value.is_empty() { b"" } else { b" = " };
    [&head, equals, value, b";"].concat()
}

fn add_with_new_names(edited: &mut Vec<u8>, text: &[u8], new_names: &HashMap<&[u8], String>) {
    let mut copied = 0;
    if !new_names.is_empty() {
        for word in Tokens::new(text).filter(|word| is_name(word)) {
            if let Some(name) = new_names.get(word) {
                let place = text.subslice_range(word).expect("tokens are parts of the text");
                edited.extend_from_slice(&text[copied..place.start]);
                edited.extend_from_slice(name.as_bytes());
                copied = place.end;
            }
        }
    }
    edited.extend_from_slice(&text[copied..]);
}
