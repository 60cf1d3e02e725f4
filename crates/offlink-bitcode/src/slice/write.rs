//! Turns a slice that has been numbered into the blocks of a bitcode file.

use super::Slicer;
use super::code::Body;
use super::field::{Field, Slot};
use super::metadata::{Class, Nodes};
use super::tables::{NewTables, Numbered};
use crate::bits::BitWriter;
use crate::codes::*;
use crate::file::{MAGIC, TOP_LEVEL_WIDTH};
use crate::module::FIRST_VERSION_WITH_STRING_TABLE;
use crate::stream::BlockWriter;
use crate::tables::metadata::STRING_LENGTH_VBR;

/// The numbers that were not known while the slice grew.
struct Numbers<'a> {
    nodes: &'a Nodes,
    /// The module's nodes, in the order of their numbers.
    order: Vec<Slot>,
    /// The number of each slot.
    node_ids: Vec<u32>,
    /// That of a function's first parameter.
    first_local: u32,
}

impl Slicer<'_> {
    pub(super) fn write(mut self) -> Vec<u8> {
        let mut strings = Vec::new();
        for global in &mut self.globals {
            global.store_name(&mut strings);
        }
        let mut file = BlockWriter::new(TOP_LEVEL_WIDTH);
        file.bits.aligned_bytes(MAGIC);
        if let Some(identification) = self.source.module.identification {
            file.block(identification);
        }
        file.nested(MODULE_BLOCK_ID, |module| self.write_module(module));
        // LLVM takes an empty table for none.
        strings.push(0);
        file.nested(STRTAB_BLOCK_ID, |table| table.only_blob(STRTAB_BLOB, &[], &strings));
        file.bits.finish()
    }

    fn write_module(&self, module: &mut BlockWriter) {
        let (source, tables) = (&self.source.module, &self.tables);
        let numbers = Numbers::new(&self.nodes, &self.bodies, tables.value_count());
        module.record(MODULE_CODE_VERSION, &[FIRST_VERSION_WITH_STRING_TABLE]);
        module.nested(TYPE_BLOCK_ID_NEW, |block| write_types(block, tables));
        write_attributes(module, tables);
        module.text_record(MODULE_CODE_TRIPLE, &source.triple);
        module.text_record(MODULE_CODE_DATALAYOUT, &source.data_layout);
        for name in &tables.sections {
            module.text_record(MODULE_CODE_SECTIONNAME, name);
        }
        for global in &self.globals {
            module.record(global.kind.code(), &global.fields);
        }
        module.nested(CONSTANTS_BLOCK_ID, |block| write_constants(block, tables));
        module.nested(METADATA_KIND_BLOCK_ID, |block| {
            for (id, name) in tables.attachment_kinds.iter().enumerate() {
                let characters = name.iter().map(|&character| character.into());
                block.record(
                    METADATA_KIND,
                    &Vec::from_iter([id as u64].into_iter().chain(characters)),
                );
            }
        });
        module.nested(METADATA_BLOCK_ID, |block| self.write_metadata(block, &numbers));
        write_names(module, OPERAND_BUNDLE_TAGS_BLOCK_ID, OPERAND_BUNDLE_TAG, &tables.bundle_tags);
        write_names(module, SYNC_SCOPE_NAMES_BLOCK_ID, SYNC_SCOPE_NAME, &tables.scopes);
        for body in &self.bodies {
            module.nested(FUNCTION_BLOCK_ID, |block| write_body(block, body, &numbers));
        }
    }

    fn write_metadata(&self, block: &mut BlockWriter, numbers: &Numbers) {
        let nodes = &self.nodes;
        let (mut lengths, mut count) = (BitWriter::default(), 0);
        for text in nodes.all.iter().filter(|node| node.class == Class::Text) {
            lengths.vbr(text.contents.len() as u64, STRING_LENGTH_VBR);
            count += 1;
        }
        if count > 0 {
            let lengths = lengths.finish();
            let blob = [&lengths[..], &nodes.characters].concat();
            block.only_blob(METADATA_STRINGS, &[count as u64, lengths.len() as u64], &blob);
        }
        numbers.write_nodes(block, &numbers.order[count..]);
        for (name, entries) in &nodes.lists {
            block.text_record(METADATA_NAME, name);
            block.record_of(METADATA_NAMED_NODE, entries.iter().map(|&slot| numbers.of(slot)));
        }
        for (position, pairs) in &self.attachments {
            numbers.write_attachment(
                block,
                METADATA_GLOBAL_DECL_ATTACHMENT,
                Some(*position),
                pairs,
            );
        }
    }
}

fn write_types(block: &mut BlockWriter, tables: &NewTables) {
    block.record(TYPE_CODE_NUMENTRY, &[tables.types.len() as u64]);
    for new in &tables.types {
        if !new.name.is_empty() {
            block.text_record(TYPE_CODE_STRUCT_NAME, new.name);
        }
        block.record(new.code, &new.operands);
    }
}

fn write_attributes(module: &mut BlockWriter, tables: &NewTables) {
    module.nested(PARAMATTR_GROUP_BLOCK_ID, |block| {
        for (id, operands) in (1..).zip(&tables.attribute_groups) {
            block.record(PARAMATTR_GRP_CODE_ENTRY, &[&[id], &operands[..]].concat());
        }
    });
    module.nested(PARAMATTR_BLOCK_ID, |block| {
        for groups in &tables.attribute_lists {
            block.record(PARAMATTR_CODE_ENTRY, groups);
        }
    });
}

fn write_constants(block: &mut BlockWriter, tables: &NewTables) {
    let mut current_type = None;
    for constant in &tables.constants {
        if current_type.replace(constant.own_type) != Some(constant.own_type) {
            block.record(CST_CODE_SETTYPE, &[constant.own_type]);
        }
        if constant.text.is_empty() {
            block.record(constant.code, &constant.operands);
        } else {
            block.text_record(constant.code, &constant.text);
        }
    }
}

fn write_names(module: &mut BlockWriter, id: u64, code: u64, names: &Numbered<&[u8]>) {
    module.nested(id, |block| {
        for name in names {
            block.text_record(code, name);
        }
    });
}

fn write_body(block: &mut BlockWriter, body: &Body, numbers: &Numbers) {
    let (mut next_value, mut start) = (numbers.first_local + body.parameters, 0);
    for statement in &body.statements {
        let fields = body.fields[start..statement.end].iter();
        block.record_of(statement.code, fields.map(|&field| numbers.encode(field, next_value)));
        if statement.code == FUNC_CODE_DECLAREBLOCKS && !body.local_nodes.is_empty() {
            block.nested(METADATA_BLOCK_ID, |block| numbers.write_nodes(block, &body.local_nodes));
        }
        next_value += u32::from(statement.yields);
        start = statement.end;
    }
    if !body.attachments.is_empty() {
        block.nested(METADATA_ATTACHMENT_ID, |block| {
            for (instruction, pairs) in &body.attachments {
                numbers.write_attachment(block, METADATA_ATTACHMENT, *instruction, pairs);
            }
        });
    }
}

impl<'a> Numbers<'a> {
    fn new(nodes: &'a Nodes, bodies: &[Body], first_local: u32) -> Self {
        let mut order = Vec::with_capacity(nodes.all.len());
        for class in [Class::Text, Class::Constant, Class::Distinct] {
            let slots = 0..nodes.all.len() as Slot;
            order.extend(slots.filter(|&slot| nodes.all[slot as usize].class == class));
        }
        add_uniqued_nodes(nodes, &mut order);
        let mut node_ids = vec![0; nodes.all.len()];
        for (id, &slot) in (0..).zip(&order) {
            node_ids[slot as usize] = id;
        }
        for body in bodies {
            for (id, &slot) in (order.len() as u32..).zip(&body.local_nodes) {
                node_ids[slot as usize] = id;
            }
        }
        Self { nodes, order, node_ids, first_local }
    }

    fn of(&self, slot: Slot) -> u64 {
        self.node_ids[slot as usize].into()
    }

    #[inline]
    fn encode(&self, field: Field, next_value: u32) -> u64 {
        match field {
            Field::Literal(number) => number,
            Field::Constant(value, counted) => counted.encode(value, next_value),
            Field::Local(position, counted) => {
                counted.encode(self.first_local.wrapping_add(position), next_value)
            }
            Field::Metadata(slot, counted) => {
                counted.encode(self.node_ids[slot as usize], next_value)
            }
        }
    }

    fn write_nodes(&self, block: &mut BlockWriter, slots: &[Slot]) {
        for &slot in slots {
            let node = &self.nodes.all[slot as usize];
            let fields = self.nodes.fields[node.contents.clone()].iter();
            block.record_of(node.code, fields.map(|&field| self.encode(field, 0)));
        }
    }

    fn write_attachment(
        &self,
        block: &mut BlockWriter,
        code: u64,
        holder: Option<u64>,
        pairs: &[(u64, Slot)],
    ) {
        let pairs = pairs.iter().flat_map(|&(kind, node)| [kind, self.of(node)]);
        block.record(code, &Vec::from_iter(holder.into_iter().chain(pairs)));
    }
}

/// Appends each after those that it names, where no cycle prevents that. LLVM has to hash a node again for
/// each operand that comes later.
fn add_uniqued_nodes(nodes: &Nodes, order: &mut Vec<Slot>) {
    let mut is_waiting: Vec<bool> =
        nodes.all.iter().map(|node| node.class == Class::Uniqued).collect();
    // Each node on the path, with the fields that are still to be followed.
    let mut path = Vec::new();
    let fields_of = |slot: Slot| nodes.fields[nodes.all[slot as usize].contents.clone()].iter();
    for start in 0..nodes.all.len() as Slot {
        if std::mem::take(&mut is_waiting[start as usize]) {
            path.push((start, fields_of(start)));
        }
        while let Some((slot, fields)) = path.last_mut() {
            match fields.next() {
                Some(&Field::Metadata(inner, _)) if is_waiting[inner as usize] => {
                    is_waiting[inner as usize] = false;
                    path.push((inner, fields_of(inner)));
                }
                Some(_) => {}
                None => {
                    order.push(*slot);
                    path.pop();
                }
            }
        }
    }
}
