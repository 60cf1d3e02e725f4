//! Turns a file of bitcode into a module of the graph, and a piece's edits back into bitcode.

mod unseen;

use std::collections::BTreeSet;

use foldhash::HashSet;
use offlink_bitcode::{Bitcode, GlobalKind, ListFilter, Operand};

use self::unseen::ANNOTATIONS;
use crate::edit::{Edit, Fate};
use crate::graph::{Global, Kind, Module, StableName};
use crate::openmp;
use crate::reason::WholeReason;

/// One file of a job.
#[derive(Clone, Debug)]
pub struct Input<'link> {
    /// The file as the user knows it.
    pub origin: &'link str,
    /// The file as the cut knows it.
    pub name: StableName,
    /// Its bitcode.
    pub bytes: &'static [u8],
    /// Whether its host code registers any kernel or variable.
    pub registers_anything: bool,
    /// Whether the whole link leaves it to the device linker to take it from an archive.
    pub is_from_device_library: bool,
}

/// What it takes to write edited copies of an input.
pub(crate) struct ParsedInput<'link> {
    origin: &'link str,
    file: Bitcode<'static>,
    /// For each entry of `nvvm.annotations`, the global that it is about.
    annotated: Vec<Option<usize>>,
}

pub(crate) fn read<'link>(
    input: &Input<'link>,
) -> Result<(Module<'link>, ParsedInput<'link>), WholeReason> {
    let origin = input.origin;
    let unreadable = |error| WholeReason::Unreadable { file: origin.into(), error };
    let file = Bitcode::parse(input.bytes).map_err(unreadable)?;
    let llvm_version = unseen::tested_version(origin, &file)?;
    let Ok([module]) = <[_; 1]>::try_from(file.modules().map_err(unreadable)?) else {
        return Err(WholeReason::SeveralModules(origin.into()));
    };
    let graph = module.graph().map_err(unreadable)?;
    unseen::check(origin, &module, &graph)?;

    let (mut annotated, mut annotated_kernels) = (Vec::new(), HashSet::default());
    for entry in graph.metadata.get(ANNOTATIONS).unwrap_or_default() {
        let [Operand::Global(index), keys @ ..] = &entry[..] else {
            annotated.push(None);
            continue;
        };
        annotated.push(Some(*index));
        if keys.contains(&Operand::Text("kernel".into())) {
            annotated_kernels.insert(*index);
        }
    }
    let mut flags = Vec::new();
    for flag in graph.metadata.get("llvm.module.flags").unwrap_or_default() {
        if let [_behaviour, Operand::Text(key), value] = &flag[..] {
            flags.push((key.clone(), value.clone()));
        }
    }
    let assembly_words = BTreeSet::from_iter(unseen::assembly_words(&graph));
    let assembly_words = assembly_words.into_iter().map(Vec::from).collect();
    let mut globals = Vec::new();
    for (index, (global, body)) in module.globals.iter().zip(graph.nodes).enumerate() {
        let section = module.section_of(global);
        globals.push(Global {
            name: global.name,
            kind: if annotated_kernels.contains(&index) { Kind::Kernel } else { kind_of(global) },
            linkage: global.linkage(),
            visibility: global.visibility(),
            is_definition: global.is_definition(),
            is_omittable: global.is_omittable(),
            is_literal: global.is_mergeable() && global.linkage().is_local() && section.is_none(),
            is_annotation: global.is_fixed() && section == Some(b"llvm.metadata"),
            address_space: global.address_space(),
            alignment: global.alignment(),
            comdat: module.comdat_of(global),
            body,
        });
    }
    let module = Module {
        origin,
        name: input.name.clone(),
        llvm_version,
        is_runtime: !input.registers_anything && is_runtime(&globals),
        is_from_device_library: input.is_from_device_library,
        has_summary: module.has_summary(),
        assembly_words,
        layout: (module.triple, module.data_layout),
        flags,
        globals,
    };
    Ok((module, ParsedInput { origin, file, annotated }))
}

fn kind_of(global: &offlink_bitcode::Global) -> Kind {
    match global.kind {
        GlobalKind::Function if global.is_kernel() => Kind::Kernel,
        GlobalKind::Function | GlobalKind::Ifunc => Kind::Function,
        GlobalKind::Alias => Kind::Alias,
        GlobalKind::Variable if global.is_fixed() => Kind::Constant,
        GlobalKind::Variable if global.is_constant() => Kind::HostWritten,
        GlobalKind::Variable => Kind::Variable,
    }
}

/// A user's file that had the runtime merged into it when it was compiled has it as local functions.
fn is_runtime(globals: &[Global]) -> bool {
    let starts_kernels = |global: &Global| {
        global.name == openmp::KERNEL_START && global.is_definition && !global.linkage.is_local()
    };
    globals.iter().any(starts_kernels) && !globals.iter().any(|global| global.kind == Kind::Kernel)
}

pub(crate) fn write(input: &ParsedInput, edits: &[Option<Edit>]) -> Result<Vec<u8>, WholeReason> {
    // LLVM 19's OpenMP optimiser crashes on a listed kernel that has no body.
    let is_kept = |index: usize| edits[index].as_ref().is_some_and(|edit| edit.fate == Fate::Kept);
    let keep: Vec<bool> = input.annotated.iter().map(|index| index.is_none_or(is_kept)).collect();
    let filter = keep.contains(&false).then_some(ListFilter { name: ANNOTATIONS, keep: &keep });
    let mut edits = edits.iter();
    let edit_next = |global: &mut offlink_bitcode::Global| {
        if let Some(Some(edit)) = edits.next() {
            apply(edit, global);
        }
    };
    let written = input.file.rewrite_filtered(edit_next, filter);
    written.map_err(|error| WholeReason::Unreadable { file: input.origin.into(), error })
}

fn apply(edit: &Edit, global: &mut offlink_bitcode::Global) {
    global.ungroup();
    if edit.fate == Fate::Declared && global.is_definition() {
        global.declare();
    }
    if let Some(name) = &edit.name {
        global.rename(name.clone());
    }
    if let Some(linkage) = edit.linkage {
        global.set_linkage(linkage);
    }
    if let Some(visibility) = edit.visibility {
        global.set_visibility(visibility);
    }
    if let Some(alignment) = edit.alignment {
        global.set_alignment(alignment);
    }
    if edit.is_seen_outside {
        global.name_address();
    }
    if edit.becomes_writable {
        global.make_writable();
    }
    if edit.becomes_ptx_kernel {
        global.mark_ptx_kernel();
    }
}
