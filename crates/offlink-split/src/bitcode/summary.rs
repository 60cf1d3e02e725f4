//! Reads all that the splitter needs to know of a file.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use foldhash::HashSet;
use offlink_bitcode::{GlobalKind, Operand};

use super::File;
use super::unseen::{self, ANNOTATIONS};
use crate::graph::{Global, Kind, Module};
use crate::openmp;
use crate::reason::WholeReason;

/// The fields that depend on the link, and not on the file's bytes, are left empty.
pub(super) fn of(file: &File) -> Result<Module<'static>, WholeReason> {
    let llvm_version = unseen::tested_version(&file.origin, &file.bitcode()?)?;
    let source = file.source()?;
    let module = &source.module;
    let graph = source.graph().map_err(|error| file.unreadable(error))?;
    unseen::check(&file.origin, module, &graph)?;

    let mut annotated_kernels = HashSet::default();
    for entry in graph.metadata.get(ANNOTATIONS).unwrap_or_default() {
        if let [Operand::Global(index), keys @ ..] = &entry[..]
            && keys.contains(&Operand::Text("kernel".into()))
        {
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
            is_source_location: global.is_fixed()
                && source.text_of(global).is_some_and(openmp::is_source_location),
            address_space: global.address_space(),
            alignment: global.alignment(),
            comdat: module.comdat_of(global),
            body,
            disuse: None,
        });
    }
    mark_holders_of_source_locations(&mut globals);
    Ok(Module {
        source_name: module.source_path.rsplit_str("/").next().unwrap_or_default().into(),
        loose_descriptions: source.loose_descriptions() as u64,
        llvm_version,
        is_runtime: is_runtime(&globals),
        has_summary: module.has_summary(),
        assembly_words,
        layout: (module.triple.clone(), module.data_layout.clone()),
        flags,
        globals,
        ..Module::default()
    })
}

/// OpenMP's `ident_t` has the length of its text, and so of the source's path.
fn mark_holders_of_source_locations(globals: &mut [Global]) {
    for index in 0..globals.len() {
        let global = &globals[index];
        if let [(text, _)] = global.body.uses[..]
            && global.kind == Kind::Constant
            && global.linkage.is_local()
            && globals[text as usize].is_source_location
        {
            globals[index].is_source_location = true;
        }
    }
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
