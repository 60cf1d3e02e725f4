//! Says what each slice of a piece holds, and under which names.

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use offlink_bitcode::Use;
use offlink_formats::elf::Placeholders;
use serde::Serialize;

use crate::edit::{Edit, Editor, Fate};
use crate::graph::{GlobalId, Graph, ModuleId};
use crate::module_flags::ModuleFlags;
use crate::names::{self, Disguises};

/// All that a slice depends on besides its module.
#[derive(Debug, Default, Serialize)]
pub struct SlicePlan {
    /// The indices of its globals, in their new order, each with what becomes of it.
    pub members: Vec<(u32, Edit)>,
    /// The volatile parts of the members' names, as debug information has them and as it is to have them.
    pub substitutions: Vec<(Vec<u8>, Vec<u8>)>,
    /// Whether it describes, for a debugger, what no code of its module reaches.
    pub has_loose_descriptions: bool,
    /// The function for which it has a probe, in place of any members.
    pub probe_of: Option<u32>,
}

type Indices = IndexSet<u32, foldhash::fast::RandomState>;
type Members = IndexMap<ModuleId, Indices>;

/// The slices of the piece of `editor`, with the placeholders in them if `disguises` is given.
pub(crate) fn describe(
    editor: &Editor,
    flags: &ModuleFlags,
    mut disguises: Option<Disguises>,
) -> (Vec<(ModuleId, SlicePlan)>, Placeholders) {
    let graph = editor.program.graph;
    let described = &editor.assigned().describes;
    let mut members = members(editor);
    for &module in described {
        members.entry(module).or_default();
    }
    for module in flags.missing_from(graph, &Vec::from_iter(members.keys().copied())) {
        members.entry(module).or_default();
    }
    let mut slices = Vec::new();
    for (module, indices) in members {
        let edit = |index: u32| (index, editor.edit(GlobalId { module, index }));
        let mut plan = SlicePlan {
            members: indices.into_iter().map(edit).collect(),
            substitutions: Vec::new(),
            has_loose_descriptions: described.contains(&module),
            probe_of: None,
        };
        number_local_names(graph, module, &mut plan);
        if let Some(disguises) = &mut disguises {
            disguise(graph, module, &mut plan, disguises);
        }
        slices.push((module, plan));
    }
    if let Some(GlobalId { module, index }) = editor.assigned().probed {
        slices.push((module, SlicePlan { probe_of: Some(index), ..SlicePlan::default() }));
    }
    (slices, disguises.map_or_default(|disguises| disguises.placeholders))
}

/// For each module, the globals that the piece has a body or value of and those that these name, all in
/// order of first use.
fn members(editor: &Editor) -> Members {
    let graph = editor.program.graph;
    let mut members = Members::new();
    // LTO runs constructors in the order of their modules.
    let mut lists = Vec::from_iter(editor.definitions().filter(|&id| graph[id].lists_structors()));
    lists.sort_unstable();
    let definitions: IndexSet<_> = lists.into_iter().chain(editor.definitions()).collect();
    for &id in &definitions {
        let indices = members.entry(id.module).or_default();
        indices.insert(id.index);
        indices.extend(graph[id].body.uses.iter().map(|&(index, _)| index));
    }
    // The winner of equal literals is the first, and has to come before the tables that name it.
    if !editor.assigned().has_code(graph) {
        members.sort_keys();
    }
    // Pieces that need the same parts of the runtime can then have the same slice of it.
    for (&module, indices) in &mut members {
        if graph[module].is_runtime {
            indices.sort_unstable();
        }
        let named_by_value = |index: u32| {
            let id = GlobalId { module, index };
            let has_value = !graph[id].is_code() && definitions.contains(&id);
            if has_value { &graph[id].body.uses[..] } else { &[] }
        };
        *indices = after_what_they_name(indices, named_by_value);
    }
    members
}

/// NVPTX's back end writes a variable after those that its value names. If it has to move those, it takes
/// them in the order of their addresses in its memory, which differs from run to run.
fn after_what_they_name<'a>(
    indices: &Indices,
    named_by: impl Fn(u32) -> &'a [(u32, Use)],
) -> Indices {
    let (mut ordered, mut started) = (Indices::default(), HashSet::default());
    let mut pending = Vec::from_iter(indices.iter().rev().copied());
    while let Some(index) = pending.pop() {
        if started.insert(index) {
            pending.push(index);
            let named = named_by(index).iter().rev().map(|&(named, _)| named);
            pending.extend(named.filter(|named| !started.contains(named)));
        } else {
            ordered.insert(index);
        }
    }
    ordered
}

/// LLVM has numbered them through the whole file. This numbers them through the slice.
fn number_local_names(graph: &Graph, module: ModuleId, plan: &mut SlicePlan) {
    let global = |index: u32| &graph[GlobalId { module, index }];
    let is_numbered = |index: u32, edit: &Edit| {
        let global = global(index);
        global.linkage.is_local()
            && edit.name.is_none()
            && edit.fate == Fate::Kept
            && !global.name.is_empty()
            && !global.only_names_its_entries()
    };
    let mut taken: HashSet<Vec<u8>> = HashSet::default();
    for (index, edit) in plan.members.iter().filter(|(index, edit)| !is_numbered(*index, edit)) {
        taken.insert(edit.name.clone().unwrap_or(global(*index).name.into()));
    }
    let mut counts: HashMap<&[u8], usize> = HashMap::default();
    for (index, edit) in &mut plan.members {
        if !is_numbered(*index, edit) {
            continue;
        }
        let stem = names::stem(global(*index));
        let mut name = stem.to_vec();
        while !taken.insert(name.clone()) {
            let count = counts.entry(stem).or_default();
            *count += 1;
            name = [stem, format!(".{count}").as_bytes()].concat();
        }
        if name != global(*index).name {
            edit.name = Some(name);
        }
    }
}

fn disguise(graph: &Graph, module: ModuleId, plan: &mut SlicePlan, disguises: &mut Disguises) {
    let mut substitutions = IndexSet::<_>::new();
    for (index, edit) in &mut plan.members {
        let own_name = graph[GlobalId { module, index: *index }].name;
        if let Some(disguised) = disguises.of(edit.name.as_deref().unwrap_or(own_name)) {
            edit.name = Some(disguised);
        }
        // Debug information also names the functions that were inlined, whose names hold their kernel's.
        if let Some(span) = names::volatile_span(own_name)
            && let Some(disguised) = disguises.of(span)
        {
            substitutions.insert((span.to_vec(), disguised));
        }
    }
    plan.substitutions = substitutions.into_iter().collect();
    // Line 1 must not be found in the name of the kernel in line 12.
    plan.substitutions.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));
}
