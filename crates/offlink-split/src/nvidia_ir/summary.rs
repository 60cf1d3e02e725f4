//! What one file defines and refers to, as its unoptimised PTX shows it.

use bstr::ByteSlice;
use indexmap::IndexMap;
use offlink_formats::ptx::{self, Declaration, Tokens};
use offlink_formats::{Symbol, SymbolState};
use serde::{Deserialize, Serialize};

use super::fingerprint::{self, Fingerprint};
use super::uses::{self, Use};

/// How NVVM's names for string literals start.
const LITERAL_NAMES: [&str; 2] = ["$str", "__unnamed_"];
/// What the top level may have besides functions and variables. `.debug_str` holds names for `.loc`.
const PLAIN_DIRECTIVES: [&str; 5] =
    [".version", ".target", ".address_size", ".file", ".section .debug_str"];
/// The types of variables that are handles, and no memory.
const OPAQUE_TYPES: [&str; 3] = [".texref", ".surfref", ".samplerref"];

const WIDEST_LOAD: u64 = 16;

/// The globals of one file. It is small, so it is what the cache keeps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub(super) globals: Vec<Global>,
    /// A directive that no piece can be edited around.
    pub(super) obstacle: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Global {
    pub name: String,
    pub kind: Kind,
    pub binding: Binding,
    pub uses: Vec<Use>,
    /// The instructions of code, or the bytes of a variable.
    pub size: u64,
    /// That which a variable has if pieces share it.
    pub alignment: u64,
    pub has_initial_value: bool,
    pub calls_through_pointer: bool,
    /// Whether assembly code declares a variable inside it.
    pub has_own_variable: bool,
    /// Weak definitions with one fingerprint can stand in for each other.
    pub fingerprint: Option<Fingerprint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kind {
    Kernel,
    Function,
    Variable,
    ConstantMemory,
    Managed,
    Literal,
    GroupMemory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Binding {
    Local,
    Weak,
    Strong,
    Undefined,
}

/// The declarations of a file by name, each in its fullest form.
pub(super) type Declarations<'text> =
    IndexMap<&'text [u8], Declaration<'text>, foldhash::fast::RandomState>;

impl Summary {
    /// Reads what `nvlink -r --emit-ptx` has written for one file.
    pub fn of(text: &[u8]) -> Self {
        let (mut declarations, mut obstacle) = (Declarations::default(), None);
        for declaration in ptx::declarations(text) {
            if let Some(directive) = obstacle_in(&declaration, text) {
                obstacle.get_or_insert(directive);
            } else if declaration.kind != ptx::Kind::Other {
                // A body comes after its prototype, and takes its place.
                declarations.insert(declaration.name, declaration);
            }
        }
        let mut globals =
            Vec::from_iter(declarations.values().map(|each| Global::of(each, &declarations)));
        let fingerprints = fingerprint::of_weak_definitions(&globals, &declarations);
        for (global, fingerprint) in globals.iter_mut().zip(fingerprints) {
            global.fingerprint = fingerprint;
        }
        Self { globals, obstacle }
    }

    /// What other files and the runtime can see of it.
    pub fn symbols(&self) -> Vec<Symbol<'_>> {
        self.globals.iter().filter_map(Global::symbol).collect()
    }

    /// The form that the cache keeps.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_vec(self).expect("plain data can be serialised")
    }

    /// Reads that form.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

fn obstacle_in(declaration: &Declaration, text: &[u8]) -> Option<String> {
    if declaration.kind != ptx::Kind::Other {
        let mut types = OPAQUE_TYPES.into_iter();
        return types.find(|name| declaration.before_name.contains_str(name)).map(String::from);
    }
    let words = if declaration.name == b".section" { 2 } else { 1 };
    let directive = bstr::join(" ", Tokens::new(&text[declaration.range.clone()]).take(words));
    let directive = directive.to_str_lossy();
    if PLAIN_DIRECTIVES.contains(&&*directive) { None } else { Some(directive.into()) }
}

/// The optimiser may align an array that it sees defined for its widest load, and then rely on that.
pub(super) fn shared_alignment(variable: &Declaration) -> u64 {
    let own = variable.alignment().unwrap_or(1);
    if variable.after_name.contains(&b'[') { own.max(WIDEST_LOAD) } else { own }
}

pub(super) fn is_literal(declaration: &Declaration) -> bool {
    declaration.kind == ptx::Kind::Variable
        && declaration.linkage == ptx::Linkage::Local
        && LITERAL_NAMES.iter().any(|start| declaration.name.starts_with(start.as_bytes()))
}

impl Global {
    fn of(declaration: &Declaration, all: &Declarations) -> Self {
        let kind = match declaration.kind {
            ptx::Kind::Kernel => Kind::Kernel,
            ptx::Kind::Function => Kind::Function,
            ptx::Kind::GroupMemory => Kind::GroupMemory,
            _ if is_literal(declaration) => Kind::Literal,
            _ if declaration.before_name.contains_str(".managed") => Kind::Managed,
            _ if declaration.before_name.starts_with(b".const") => Kind::ConstantMemory,
            _ => Kind::Variable,
        };
        let binding = match declaration.linkage {
            _ if declaration.is_prototype() => Binding::Undefined,
            ptx::Linkage::Extern => Binding::Undefined,
            ptx::Linkage::Local => Binding::Local,
            ptx::Linkage::Weak | ptx::Linkage::Common => Binding::Weak,
            ptx::Linkage::Visible => Binding::Strong,
        };
        let body = uses::of(declaration, all);
        Self {
            name: declaration.name.to_str_lossy().into(),
            kind,
            binding,
            uses: body.uses,
            size: body.instructions.or(declaration.size()).unwrap_or(u64::MAX),
            has_initial_value: !declaration.body.is_empty(),
            alignment: shared_alignment(declaration),
            calls_through_pointer: body.calls_through_pointer,
            has_own_variable: body.has_own_variable,
            fingerprint: None,
        }
    }

    fn symbol(&self) -> Option<Symbol<'_>> {
        let state = match self.binding {
            Binding::Local if self.kind != Kind::Kernel => return None,
            Binding::Local => SymbolState::Local,
            Binding::Weak | Binding::Strong => SymbolState::Defined,
            Binding::Undefined => SymbolState::Undefined,
        };
        Some(Symbol {
            state,
            weak: self.binding == Binding::Weak,
            hidden: self.kind == Kind::GroupMemory,
            function: self.is_code(),
            kernel: self.kind == Kind::Kernel,
            ..Symbol::reference(self.name.as_bytes())
        })
    }

    /// Whether it is a variable that outlives a launch, and has a name in the source.
    pub fn is_variable(&self) -> bool {
        matches!(self.kind, Kind::Variable | Kind::ConstantMemory | Kind::Managed)
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, Kind::Kernel | Kind::Function)
    }
}
