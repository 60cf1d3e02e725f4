//! Describes a definition without the numbers that its module happens to give things.
//!
//! Types, attributes and constants are replaced by their digests. Globals and metadata are numbered
//! again in order of first use, which keeps cycles and the identity of distinct nodes.

use foldhash::HashMap;

use super::node::Fingerprint;
use crate::Result;
use crate::codes::*;
use crate::global::{Field, Global, GlobalKind};
use crate::tables::digest::Digest;
use crate::tables::instruction::{self, Operand};
use crate::tables::metadata::Entry;
use crate::tables::{Function, Scope, Value};

// Many definitions may share a huge constant or type-based alias tree. These bound the steps that
// each spends on them.
const STEPS_PER_DEFINITION: usize = 4096;
const STEPS_PER_INSTRUCTION: usize = 64;

/// Attachments that only say where in the source something is.
const SOURCE_POSITION_KINDS: [&[u8]; 4] = [b"dbg", b"DIAssignID", b"heapallocsite", b"srcloc"];

/// Starts each element of the description, so that no two descriptions read alike.
#[derive(Clone, Copy)]
enum Tag {
    Instruction,
    Attachment,
    Repeated,
    Global,
    Local,
    Constant,
    Text,
    Node,
    NoNode,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reference {
    Value(u64),
    Metadata(u64),
}

pub(super) struct Fingerprinter<'a> {
    scope: Scope<'a>,
    digest: Digest,
    globals: Vec<u32>,
    /// Each global, compound constant and node that has been described, with its position among them.
    described: HashMap<Reference, u64>,
    pending: Vec<Reference>,
    /// `None` once they have run out.
    steps: Option<usize>,
}

impl<'a> Fingerprinter<'a> {
    /// `named_value` is the initial value, aliasee or personality routine of `global`.
    pub fn describe(
        global: &Global,
        section: Option<&[u8]>,
        named_value: Option<u64>,
        scope: Scope<'a>,
    ) -> Result<Option<Fingerprint>> {
        let mut this = Self {
            scope,
            digest: digest_of_record(global, section, scope)?,
            globals: Vec::new(),
            described: HashMap::default(),
            pending: Vec::new(),
            steps: Some(STEPS_PER_DEFINITION),
        };
        if let Some(function) = scope.function {
            this.add_body(function)?;
        }
        if let Some(value) = named_value {
            this.add(Reference::Value(value))?;
        }
        Ok(this.steps.map(|_| Fingerprint { digest: this.digest.finish(), globals: this.globals }))
    }

    fn add_body(&mut self, function: &Function) -> Result<()> {
        for statement in function.statements() {
            if !instruction::is_debug_record(statement.code) {
                self.add_instruction(statement.code, statement.operands)?;
            }
        }
        // A record has pairs of a kind and a node. An instruction's has its position before them.
        for record in &function.attachments {
            let (instruction, pairs) = record.as_rchunks();
            for &[kind, node] in pairs {
                let kind = self.scope.tables.attachment_kind(kind)?;
                if !SOURCE_POSITION_KINDS.contains(&kind) {
                    let position = instruction.first().copied().unwrap_or(u64::MAX);
                    self.add_tagged(Tag::Attachment, position);
                    self.digest.add_bytes(kind);
                    self.add(Reference::Metadata(node))?;
                }
            }
        }
        Ok(())
    }

    fn add_instruction(&mut self, code: u64, operands: &[Operand]) -> Result<()> {
        let tables = self.scope.tables;
        self.steps = self.steps.map(|steps| steps + STEPS_PER_INSTRUCTION);
        self.add_tagged(Tag::Instruction, code);
        self.digest.add_number(operands.len() as u64);
        for &operand in operands {
            match operand {
                Operand::Value(value, ..) => self.add(Reference::Value(value.into()))?,
                Operand::Metadata(id, _) => self.add(Reference::Metadata(id.into()))?,
                Operand::Type(id) => self.digest.add_digest(tables.types.digest(id)?),
                Operand::Attributes(id) => self.digest.add_digest(tables.attributes.digest(id)?),
                Operand::Scope(id) => self.digest.add_bytes(tables.scope(id)?),
                Operand::BundleTag(id) => self.digest.add_bytes(tables.bundle_tag(id)?),
                Operand::Literal(number) | Operand::AtomGroup(number) => {
                    self.digest.add_number(number)
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, start: Reference) -> Result<()> {
        if let Reference::Value(value) = start
            && let Value::Local(position) = self.scope.value(value)
        {
            self.add_tagged(Tag::Local, position.into());
            return Ok(());
        }
        self.pending.clear();
        self.pending.push(start);
        while self.steps.is_some()
            && let Some(reference) = self.pending.pop()
        {
            let waiting = self.pending.len();
            if let Some(&position) = self.described.get(&reference) {
                self.add_tagged(Tag::Repeated, position);
                continue;
            }
            match reference {
                Reference::Value(value) => self.describe_value(value)?,
                Reference::Metadata(id) => self.describe_metadata(id),
            }
            self.spend(self.pending.len() - waiting);
        }
        Ok(())
    }

    fn describe_value(&mut self, value: u64) -> Result<()> {
        match self.scope.value(value) {
            Value::Local(position) => self.add_tagged(Tag::Local, position.into()),
            Value::Global(index) => {
                self.add_tagged(Tag::Global, 0);
                self.globals.push(index);
                self.remember(Reference::Value(value));
            }
            Value::Constant(constant) => {
                self.add_tagged(Tag::Constant, 0);
                self.digest.add_digest(constant.digest(&self.scope.tables.types)?);
                if constant.has_parts() {
                    self.pending.extend(constant.parts().map(Reference::Value));
                    self.remember(Reference::Value(value));
                }
            }
        }
        Ok(())
    }

    fn describe_metadata(&mut self, id: u64) {
        match self.scope.metadata(id) {
            Some(Entry::Value { value, .. }) => self.pending.push(Reference::Value(value)),
            Some(Entry::Text(text)) => {
                self.add_tagged(Tag::Text, 0);
                self.digest.add_bytes(text);
                self.remember(Reference::Metadata(id));
                self.spend(text.len() / 64);
            }
            Some(Entry::Node {
                code: code @ (METADATA_NODE | METADATA_DISTINCT_NODE),
                operands,
            }) => {
                self.add_tagged(Tag::Node, operands.len() as u64);
                self.digest.add_number(code);
                let inner = operands.iter().map(|id| Reference::Metadata(id.wrapping_sub(1)));
                self.pending.extend(inner);
                self.remember(Reference::Metadata(id));
            }
            // All other nodes are debug information.
            None | Some(Entry::Node { .. }) => self.add_tagged(Tag::NoNode, 0),
        }
    }

    fn add_tagged(&mut self, tag: Tag, number: u64) {
        self.digest.add_number(tag as u64);
        self.digest.add_number(number);
    }

    fn remember(&mut self, reference: Reference) {
        self.described.insert(reference, self.described.len() as u64);
    }

    fn spend(&mut self, steps: usize) {
        self.steps = self.steps.and_then(|left| left.checked_sub(steps));
    }
}

/// All that the record of `global` says about its code or data.
fn digest_of_record(global: &Global, section: Option<&[u8]>, scope: Scope) -> Result<Digest> {
    let mut digest = Digest::of_code(global.kind.code());
    digest.add_digest(scope.tables.types.digest(global.value_type())?);
    digest.add_number(global.flags());
    digest.add_bytes(section.unwrap_or_default());
    if global.kind != GlobalKind::Alias {
        digest.add_digest(scope.tables.attributes.digest(global.get(Field::Attributes))?);
    }
    for field in [Field::ThreadLocal, Field::ExternallyInitialized, Field::FunctionAddressSpace] {
        digest.add_number(global.get(field));
    }
    // Constants that differ only in their alignment can be merged.
    if global.kind != GlobalKind::Variable {
        digest.add_number(global.get(Field::Alignment));
    }
    Ok(digest)
}
