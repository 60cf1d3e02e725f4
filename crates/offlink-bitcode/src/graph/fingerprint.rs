//! Describes a definition without the numbers that its module happens to give things.
//!
//! Types, attributes and constants are replaced by their digests. Globals and metadata are numbered
//! again in order of first use, which keeps cycles and the identity of distinct nodes.

use foldhash::HashMap;

use super::constants::Value;
use super::digest::Digest;
use super::instruction::Operand;
use super::metadata::Entry;
use super::node::Fingerprint;
use super::tables::Tables;
use crate::global::{Field, Global, GlobalKind};
use crate::stream::{Cursor, Record};
use crate::{Error, Result};

// Many definitions may share a huge constant or type-based alias tree. These bound the steps that
// each spends on them.
const STEPS_PER_DEFINITION: usize = 4096;
const STEPS_PER_INSTRUCTION: usize = 64;

const UNDEFINED_NAME: Error = Error::Malformed("a scope, tag or kind of metadata is not defined");

/// Starts each element of the description, so that no two descriptions read alike.
#[derive(Clone, Copy)]
enum Tag {
    Instruction,
    Attachment,
    Repeated,
    Global,
    Parameter,
    Result,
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

pub(super) struct Fingerprinter {
    digest: Digest,
    globals: Vec<u32>,
    /// Each global, compound constant and node that has been described, with its position among them.
    described: HashMap<Reference, u64>,
    pending: Vec<Reference>,
    /// `None` once they have run out.
    steps: Option<usize>,
}

impl Fingerprinter {
    /// Starts with all that the record of `global` says about its code or data.
    pub fn new(global: &Global, section: Option<&[u8]>, tables: &Tables) -> Result<Self> {
        let mut digest = Digest::of_code(global.kind.code());
        digest.add_digest(tables.types.digest(global.value_type())?);
        digest.add_number(global.flags());
        digest.add_bytes(section.unwrap_or_default());
        if global.kind != GlobalKind::Alias {
            digest.add_digest(tables.attributes.digest(global.get(Field::Attributes))?);
        }
        for field in [Field::ThreadLocal, Field::ExternallyInitialized, Field::FunctionAddressSpace]
        {
            digest.add_number(global.get(field));
        }
        // Constants that differ only in their alignment can be merged.
        if global.kind != GlobalKind::Variable {
            digest.add_number(global.get(Field::Alignment));
        }
        // The collector is named by a number that means nothing in another module.
        let has_collector = global.get(Field::GarbageCollector) != 0;
        Ok(Self {
            digest,
            globals: Vec::new(),
            described: HashMap::default(),
            pending: Vec::new(),
            steps: if has_collector { None } else { Some(STEPS_PER_DEFINITION) },
        })
    }

    pub fn finish(self) -> Option<Fingerprint> {
        self.steps?;
        Some(Fingerprint { digest: self.digest.finish(), globals: self.globals })
    }

    pub fn add_instruction(
        &mut self,
        code: u64,
        operands: &[Operand],
        tables: &Tables,
    ) -> Result<()> {
        self.steps = self.steps.map(|steps| steps + STEPS_PER_INSTRUCTION);
        self.add_tagged(Tag::Instruction, code);
        self.digest.add_number(operands.len() as u64);
        let name = |names: &[u128], id: u64| names.get(id as usize).copied().ok_or(UNDEFINED_NAME);
        for &operand in operands {
            match operand {
                Operand::Value(value, _) => self.add_value(value.into(), tables),
                Operand::Metadata(id) => self.add(Reference::Metadata(id.into()), tables),
                Operand::Type(id) => self.digest.add_digest(tables.types.digest(id)?),
                Operand::Attributes(id) => self.digest.add_digest(tables.attributes.digest(id)?),
                Operand::Scope(id) => self.digest.add_digest(name(&tables.scopes, id)?),
                Operand::BundleTag(id) => self.digest.add_digest(name(&tables.bundle_tags, id)?),
                Operand::Literal(number) => self.digest.add_number(number),
            }
        }
        Ok(())
    }

    /// A record has pairs of a kind and a node. An instruction's has its position before them.
    pub fn add_attachments(&mut self, mut cursor: Cursor, tables: &Tables) -> Result<()> {
        let mut record = Record::default();
        while cursor.next_record(&mut record)? {
            let (instruction, pairs) = record.operands.as_rchunks();
            for &[kind, node] in pairs {
                if let Some(kind) = *tables.attachment_kinds.get(&kind).ok_or(UNDEFINED_NAME)? {
                    self.add_tagged(
                        Tag::Attachment,
                        instruction.first().copied().unwrap_or(u64::MAX),
                    );
                    self.digest.add_digest(kind);
                    self.add(Reference::Metadata(node), tables);
                }
            }
        }
        Ok(())
    }

    pub fn add_value(&mut self, value: u64, tables: &Tables) {
        self.add(Reference::Value(value), tables);
    }

    fn add(&mut self, start: Reference, tables: &Tables) {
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
                Reference::Value(value) => self.describe_value(value, tables),
                Reference::Metadata(id) => self.describe_metadata(id, tables),
            }
            self.spend(self.pending.len() - waiting);
        }
    }

    fn describe_value(&mut self, value: u64, tables: &Tables) {
        match tables.values.get(value) {
            None => self.add_tagged(Tag::Result, value - tables.values.count() as u64),
            Some(Value::Parameter(position)) => self.add_tagged(Tag::Parameter, *position as u64),
            Some(Value::Global) => {
                self.add_tagged(Tag::Global, 0);
                self.globals.push(value as u32);
                self.remember(Reference::Value(value));
            }
            Some(Value::Constant(constant)) => {
                self.add_tagged(Tag::Constant, constant.parts.len() as u64);
                self.digest.add_digest(constant.digest);
                if !constant.parts.is_empty() {
                    self.pending.extend(constant.parts.iter().copied().map(Reference::Value));
                    self.remember(Reference::Value(value));
                }
            }
        }
    }

    fn describe_metadata(&mut self, id: u64, tables: &Tables) {
        match tables.metadata.entries.get(id as usize) {
            None | Some(Entry::DebugInformation) => self.add_tagged(Tag::NoNode, 0),
            Some(Entry::Value(value)) => self.pending.push(Reference::Value(*value)),
            Some(Entry::Text(text)) => {
                self.add_tagged(Tag::Text, 0);
                self.digest.add_bytes(text);
                self.remember(Reference::Metadata(id));
                self.spend(text.len() / 64);
            }
            Some(Entry::Node { operands, is_distinct }) => {
                self.add_tagged(Tag::Node, operands.len() as u64);
                self.digest.add_number((*is_distinct).into());
                let inner = operands.iter().map(|id| Reference::Metadata(id.wrapping_sub(1)));
                self.pending.extend(inner);
                self.remember(Reference::Metadata(id));
            }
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
