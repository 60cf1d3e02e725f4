//! Writes a module for AMDGPU in which a function has its name, type and attributes, but not its code.
//!
//! The optimiser must learn nothing from a stand-in's body, and the back end must see just what it reserves:
//!
//! ```text
//! void f(PARAMETERS) {
//!   char frame[SIZE];
//!   asm("" :: frame, READ);
//!   asm("" ::: WRITTEN);
//!   if (__builtin_constant_p(frame)) f.like(PARAMETERS); // Only declared. The back end drops the call.
//!   asm(".Lf.stand_in:");                                // A copy of the body would not assemble.
//! }
//! ```

use super::code::Body;
use super::field::Field;
use super::tables::NewTables;
use super::{Slice, Slicer};
use crate::codes::*;
use crate::global::{self, Global, GlobalKind, Visibility};
use crate::source::Source;
use crate::tables::instruction::Counted;
use crate::{Error, Result};

/// The address space of the stack.
const PRIVATE_MEMORY: u64 = 5;
/// The last operand of an `alloca` that states its type, and is aligned to four bytes.
const ALLOCA_FLAGS: u64 = 1 << 6 | 3;
const ASSEMBLY_HAS_SIDE_EFFECTS: u64 = 1;
// The positions of a stand-in's globals.
const FUNCTION: u32 = 0;
const LIKE: u32 = 1;
const IS_CONSTANT: u32 = 2;

/// What to write for one function, which must be a dead end: see [`crate::Node::is_dead_end`].
#[derive(Clone, Copy, Debug)]
pub struct StandIn<'a> {
    /// Its index in the source.
    pub index: u32,
    /// What a definition of it is to take. Without that, it is only declared.
    pub reservation: Option<&'a Reservation>,
    /// The name of a kernel to be added, which only calls it.
    pub probe: Option<&'a [u8]>,
}

/// What a body with no instructions makes its callers allow for.
#[derive(Clone, Debug, Default)]
pub struct Reservation {
    /// The registers that it pretends to read, such as `v51`. It might have to save those that it wrote.
    pub read: Vec<String>,
    /// Those that it pretends to write.
    pub written: Vec<String>,
    /// The size of a variable on its stack, or 0.
    pub stack_bytes: u32,
    /// Whether its callers must allow for a stack of any size.
    pub may_recurse: bool,
}

impl Source<'_> {
    /// The bitcode of `stand_in`.
    pub fn write_stand_in(&self, stand_in: StandIn) -> Result<Vec<u8>> {
        let original = self.module.globals.get(stand_in.index as usize);
        let original = original.filter(|global| global.kind == GlobalKind::Function);
        let original = original.ok_or(Error::Malformed("a function is not defined"))?;
        let parameters =
            self.tables.types.signature(original.value_type())?.parameters.len() as u32;
        let added =
            stand_in.reservation.map_or(0, |_| IS_CONSTANT) + u32::from(stand_in.probe.is_some());
        let not_in_the_source = (0..added).map(|number| u32::MAX - number);
        let slice = Slice::default();
        let mut slicer =
            Slicer::new(self, &slice, [stand_in.index].into_iter().chain(not_in_the_source));

        let mut declared = original.clone();
        declared.declare();
        declared.set(global::Field::Attributes, original.get(global::Field::Attributes));
        declared.set_visibility(Visibility::Protected);
        declared.name_address();
        declared.may_recurse = stand_in.reservation.map(|reservation| reservation.may_recurse);
        let declared = slicer.renumbered(&declared)?;
        slicer.globals.push(declared.clone());
        if let Some(reservation) = stand_in.reservation {
            slicer.define_stand_in(&declared, parameters, reservation);
        }
        if let Some(name) = stand_in.probe {
            let mut body = Body::with_blocks(parameters, 1);
            body.forward_to(FUNCTION, &declared);
            slicer.bodies.push(body);
            let mut probe = declared;
            probe.define(AMDGPU_KERNEL);
            probe.rename(name.into());
            slicer.globals.push(probe);
        }
        slicer.add_lists()?;
        Ok(slicer.write())
    }

    /// How often `text` is in the attributes of the function `index`.
    pub fn count_in_attributes(&self, index: u32, text: &str) -> Result<usize> {
        let text = Vec::from_iter(text.bytes().map(u64::from));
        let function = self.module.globals.get(index as usize);
        let list = function.map_or(0, |function| function.get(global::Field::Attributes));
        let groups = self.tables.attributes.groups(list)?;
        let places = groups.flat_map(|group| group.operands.windows(text.len()));
        Ok(places.filter(|&place| place == text).count())
    }
}

/// An argument with its type.
type Typed = (Field, u64);

impl<'a> Slicer<'a> {
    fn define_stand_in(
        &mut self,
        declared: &Global<'a>,
        parameters: u32,
        reservation: &Reservation,
    ) {
        let tables = &mut self.tables;
        let [bit, byte, word] =
            [1, 8, 32].map(|bits| tables.new_type(TYPE_CODE_INTEGER, vec![bits]));
        let pointer = tables.new_type(TYPE_CODE_OPAQUE_POINTER, vec![PRIVATE_MEMORY]);
        let mut body = Body::with_blocks(parameters, 3);

        let signed_size = u64::from(reservation.stack_bytes.max(1)) << 1;
        let size = tables.new_constant(word, CST_CODE_INTEGER, vec![signed_size]);
        let size = Field::Constant(size, Counted::FromZero);
        let alloca =
            [Field::Literal(byte), Field::Literal(word), size, Field::Literal(ALLOCA_FLAGS)];
        body.add(FUNC_CODE_INST_ALLOCA, true, alloca);
        let frame = Field::Local(parameters, Counted::Back);

        let (mut constraints, mut operands) = (Vec::new(), Vec::new());
        if reservation.stack_bytes > 0 {
            constraints.push("v".into());
            operands.push((frame, pointer));
        }
        let anything = tables.new_constant(word, CST_CODE_UNDEF, Vec::new());
        for register in &reservation.read {
            constraints.push(format!("{{{register}}}"));
            operands.push((Field::Constant(anything, Counted::Back), word));
        }
        body.add_assembly(tables, b"", constraints.join(",").as_bytes(), &operands);
        // In the same statement, the frame's address would need a further register.
        let written = reservation.written.iter().map(|register| format!("~{{{register}}}"));
        body.add_assembly(tables, b"", Vec::from_iter(written).join(",").as_bytes(), &[]);

        let question = tables.new_type(TYPE_CODE_FUNCTION, vec![0, bit, pointer]);
        body.add_call(IS_CONSTANT, [0, 0, question], true, [frame]);
        let answer = Field::Local(parameters + 1, Counted::Back);
        body.add(FUNC_CODE_INST_BR, false, [Field::Literal(1), Field::Literal(2), answer]);
        body.forward_to(LIKE, declared);
        body.add_assembly(tables, &[b".L", declared.name, b".stand_in:"].concat(), b"", &[]);
        body.add(FUNC_CODE_INST_UNREACHABLE, false, []);
        self.bodies.push(body);

        self.globals[FUNCTION as usize].define(declared.flags());
        let mut like = declared.clone();
        // With any other visibility, the object would have a symbol for it.
        like.set_visibility(Visibility::Default);
        like.rename([declared.name, b".like"].concat());
        self.globals.extend([like, Global::of_intrinsic(b"llvm.is.constant.p5", question)]);
    }
}

impl Body {
    /// Ends a block by passing all parameters to the `function` at `position`.
    fn forward_to(&mut self, position: u32, function: &Global) {
        let head =
            [function.get(global::Field::Attributes), function.flags(), function.value_type()];
        let arguments = (0..self.parameters).map(|position| Field::Local(position, Counted::Back));
        self.add_call(position, head, false, arguments);
        self.add(FUNC_CODE_INST_UNREACHABLE, false, []);
    }

    fn add_assembly(
        &mut self,
        tables: &mut NewTables,
        text: &[u8],
        constraints: &[u8],
        operands: &[Typed],
    ) {
        let mut signature = vec![0, tables.new_type(TYPE_CODE_VOID, Vec::new())];
        signature.extend(operands.iter().map(|&(_, own_type)| own_type));
        let signature = tables.new_type(TYPE_CODE_FUNCTION, signature);
        let mut record = vec![signature, ASSEMBLY_HAS_SIDE_EFFECTS];
        for string in [text, constraints] {
            record.push(string.len() as u64);
            record.extend(string.iter().map(|&character| u64::from(character)));
        }
        let pointer = tables.new_type(TYPE_CODE_OPAQUE_POINTER, vec![0]);
        let assembly = tables.new_constant(pointer, CST_CODE_INLINEASM, record);
        self.add_call(assembly, [0, 0, signature], false, operands.iter().map(|&(value, _)| value));
    }
}
