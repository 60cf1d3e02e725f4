//! What keeps a job whole, and shows only once its symbols are resolved.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use offlink_bitcode::Linkage;
use offlink_formats::Family;

use crate::copies::Copies;
use crate::graph::{Global, GlobalId, Kind};
use crate::program::{Program, Symbol};
use crate::reason::WholeReason;

type Verdict = Result<(), WholeReason>;

pub(crate) fn check(program: &Program, copies: &Copies) -> Verdict {
    check_layouts(program)?;
    for symbol in &program.symbols {
        check_definitions(program, copies, symbol)?;
    }
    check_comdats(program)?;
    check_undefined(program)?;
    check_assembly(program)?;
    check_constructors(program)?;
    check_order_of_constructors(program)?;
    if program.settings.family == Family::Nvptx {
        check_declarations(program)?;
    }
    check_aliases(program)
}

/// LTO rejects a mismatch or warns of it, and a piece sees only some of the modules.
fn check_layouts(program: &Program) -> Verdict {
    for [first, second] in program.graph.modules.array_windows() {
        if first.layout != second.layout {
            return Err(WholeReason::DataLayouts(first.origin.into(), second.origin.into()));
        }
    }
    Ok(())
}

fn check_definitions(program: &Program, copies: &Copies, symbol: &Symbol) -> Verdict {
    let graph = program.graph;
    let Some(winner) = symbol.winner else { return Ok(()) };
    let name = || graph[winner].display_name();
    let mut losers = symbol.definitions.iter().copied().filter(|&id| id != winner);
    let differs = |loser: GlobalId| !copies.are_equal(loser, winner);
    match graph[winner].linkage {
        // The whole link reports it. In different pieces, two hidden ones would never meet.
        Linkage::External if losers.any(|id| graph[id].linkage == Linkage::External) => {
            Err(WholeReason::DefinedTwice(name()))
        }
        // Linkers differ on which of the two wins.
        Linkage::External
            if symbol.definitions.iter().any(|&id| graph[id].linkage == Linkage::Common) =>
        {
            Err(WholeReason::Common(name()))
        }
        Linkage::External => Ok(()),
        // The largest size and alignment would have to win.
        Linkage::Common if losers.any(differs) => Err(WholeReason::Common(name())),
        Linkage::Common => Ok(()),
        // The linker takes such members in the order in which it comes to need them.
        _ if graph[winner.module].is_from_device_library && losers.any(differs) => {
            Err(WholeReason::RivalMembers(name()))
        }
        _ => Ok(()),
    }
}

/// A linker keeps the first COMDAT group of a name and drops all members of the others. Pieces have no
/// groups, which is the same unless a winner is such a member.
fn check_comdats(program: &Program) -> Verdict {
    let mut first_holders = HashMap::default();
    for id in program.graph.global_ids() {
        let Some(comdat) = program.graph[id].comdat else { continue };
        let first_holder = *first_holders.entry(comdat).or_insert(id.module);
        let wins = program.symbol_of(id).is_some_and(|symbol| symbol.winner == Some(id));
        if wins && first_holder != id.module {
            return Err(WholeReason::Comdat(program.graph[id].display_name()));
        }
    }
    Ok(())
}

/// Names that the job uses and does not define.
fn check_undefined(program: &Program) -> Verdict {
    let graph = program.graph;
    for user in graph.global_ids() {
        for &(index, _) in &graph[user].body.uses {
            let used = user.sibling(index);
            let Some(Symbol { name, winner: None, .. }) = program.symbol_of(used) else { continue };
            // The back end would turn it into buffered printf.
            if *name == b"printf" && program.settings.family == Family::Amdgpu {
                return Err(WholeReason::UndefinedPrintf);
            }
            // Such a member takes part in resolution: it may override a weak definition, or share an
            // inline variable. The pieces would have been compiled by the time that it joins.
            if program.settings.in_archives.contains(name)
                && graph[used].linkage != Linkage::ExternWeak
            {
                return Err(WholeReason::ArchiveMember(graph[used].display_name()));
            }
        }
    }
    Ok(())
}

/// The graph lacks the uses in assembly code. A piece may rename or lack what such code names, or have a
/// copy with another address. Only an exported variable is the same for all.
fn check_assembly(program: &Program) -> Verdict {
    let graph = program.graph;
    if graph.modules.iter().all(|module| module.assembly_words.is_empty()) {
        return Ok(());
    }
    let is_unsafe = |id: GlobalId| graph[id].is_code() || !program.exports(id);
    let winners = program.symbols.iter().filter_map(|symbol| symbol.winner);
    let of_job: HashSet<&[u8]> =
        winners.filter(|&id| is_unsafe(id)).map(|id| graph[id].name).collect();
    for module in graph.modules.iter().filter(|module| !module.assembly_words.is_empty()) {
        let locals = module.globals.iter().filter(|global| global.linkage.is_local());
        let of_module: HashSet<&[u8]> = locals.map(|global| global.name).collect();
        for word in &module.assembly_words {
            if of_job.contains(&word[..]) || of_module.contains(&word[..]) {
                let word = String::from_utf8_lossy(word).into();
                return Err(WholeReason::InlineAssembly { file: module.origin.into(), word });
            }
        }
    }
    Ok(())
}

/// LTO joins the modules that have a summary after all others, and their constructors with them. In a
/// piece, none has one.
fn check_order_of_constructors(program: &Program) -> Verdict {
    let modules = program.graph.modules.iter();
    let mut with_lists =
        modules.filter(|module| module.globals.iter().any(Global::lists_structors));
    // The linker joins members in the order in which it comes to need them.
    let mut members = with_lists.clone().filter(|module| module.is_from_device_library);
    if let (Some(first), Some(second)) = (members.next(), members.next()) {
        return Err(WholeReason::MemberConstructors(first.origin.into(), second.origin.into()));
    }
    let Some(first) = with_lists.find(|module| module.has_summary) else { return Ok(()) };
    match with_lists.find(|module| !module.has_summary) {
        Some(later) => Err(WholeReason::ConstructorOrder(first.origin.into(), later.origin.into())),
        None => Ok(()),
    }
}

/// LLVM runs the constructors that it can at compile time, ahead of the rest, and in a piece it may
/// be able to run other ones. A variable that two of them reach would show the difference.
fn check_constructors(program: &Program) -> Verdict {
    let graph = program.graph;
    let lists = graph.global_ids().filter(|&id| graph[id].name == b"llvm.global_ctors");
    let constructors = lists.flat_map(|list| program.targets_of(list));
    let (mut first_users, mut common) = (HashMap::default(), Vec::new());
    for constructor in constructors.filter(|&id| graph[id].is_code()) {
        let mut pending = vec![constructor];
        while let Some(id) = pending.pop() {
            match first_users.entry(id) {
                Entry::Occupied(entry) if *entry.get() != constructor => common.push(id),
                Entry::Occupied(_) => {}
                Entry::Vacant(entry) => {
                    entry.insert(constructor);
                    pending.extend(program.targets_of(id));
                }
            }
        }
    }
    let mut seen = HashSet::default();
    while let Some(id) = common.pop() {
        if matches!(graph[id].kind, Kind::Variable | Kind::HostWritten) {
            return Err(WholeReason::Constructors(graph[id].display_name()));
        }
        if seen.insert(id) {
            common.extend(program.targets_of(id));
        }
    }
    Ok(())
}

/// nvlink refuses a declaration that differs from the definition. Clang moves a `const` definition to
/// constant memory but not its `extern`, and a weak array that loses may have another size.
fn check_declarations(program: &Program) -> Verdict {
    let graph = program.graph;
    for id in graph.global_ids() {
        let Some(winner) = program.resolve(id) else { continue };
        if graph[winner].address_space != graph[id].address_space {
            return Err(WholeReason::AddressSpaces(graph[id].display_name()));
        }
        let is_variable = graph[id].is_definition && !graph[id].is_code();
        if is_variable && graph[winner].body.scalars != graph[id].body.scalars {
            return Err(WholeReason::Sizes(graph[id].display_name()));
        }
    }
    Ok(())
}

/// An alias cannot point at a declaration. So it must be of a function, which can be copied with it,
/// and neither may lose to another file.
fn check_aliases(program: &Program) -> Verdict {
    let graph = program.graph;
    let is_only_definition =
        |id| program.symbol_of(id).is_none_or(|symbol| symbol.definitions == [id]);
    for alias in graph.global_ids().filter(|&id| graph[id].kind == Kind::Alias) {
        let mut aliasees = graph[alias].body.uses.iter().map(|&(index, _)| alias.sibling(index));
        let is_safe = |id: GlobalId| graph[id].kind == Kind::Function && is_only_definition(id);
        if !is_only_definition(alias) || !aliasees.all(is_safe) {
            return Err(WholeReason::Alias(graph[alias].display_name()));
        }
    }
    Ok(())
}
