//! The splitter's rules, each on a small graph that is written as text. To add a test, add a file to
//! `graphs/`; `graphs/README.md` has the notation.

mod notation;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use bstr::ByteSlice;
use libtest_mimic::{Arguments, Failed, Trial};
use offlink_bitcode::Linkage;
use offlink_split::{Fate, Graph, Partition, Piece, Settings, SlicePlan, partition};

fn main() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/graphs");
    let mut trials = Vec::new();
    for entry in directory.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "txt") {
            let name = path.file_stem().unwrap().display().to_string();
            trials.push(Trial::test(name, move || check_file(&path)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

fn check_file(path: &Path) -> Result<(), Failed> {
    let text = std::fs::read_to_string(path)?.leak();
    for case in text.split("===\n") {
        let (input, expected) = case.split_once("---\n").ok_or("a case has no line of ---")?;
        let outcome = outcome(input);
        if outcome.trim() != expected.trim() {
            return Err(format!("{input}--- expected\n{expected}--- found\n{outcome}").into());
        }
    }
    Ok(())
}

fn outcome(input: &'static str) -> String {
    let case = notation::parse(input);
    let settings = Settings {
        family: case.family,
        mode: case.mode,
        is_only_job: true,
        optimises: case.optimises,
        is_small: false,
        has_partitions: false,
        allows_placeholders: false,
        allows_twins: case.allows_twins,
        registered: case.registered,
        droppable: case.droppable,
        in_archives: case.in_archives,
    };
    let Partition { pieces, contract, .. } = match partition(case.graph.clone(), &settings) {
        Ok(partition @ Partition { one_piece_because: None, .. }) => partition,
        Ok(partition) if case.allows_twins => partition,
        Ok(Partition { one_piece_because: Some(reason), .. }) | Err(reason) => {
            return format!("whole, because {reason}");
        }
    };
    let names = BTreeSet::from_iter(pieces.iter().map(|piece| &piece.name));
    assert_eq!(names.len(), pieces.len(), "two pieces have one name");
    if !case.objects.is_empty() {
        return match contract.check_symbols(&case.objects) {
            Ok(()) => "the contract holds".into(),
            Err(breach) => breach.to_string(),
        };
    }
    if case.only_count {
        return format!("{} pieces", pieces.len());
    }
    pieces.iter().map(|piece| describe(&case.graph, piece)).collect()
}

/// One line, such as `a.o[k f] b.o[v+ c?]`.
fn describe(graph: &Graph, piece: &Piece<SlicePlan>) -> String {
    let mut modules = Vec::new();
    let mut slices = Vec::from_iter(&piece.slices);
    slices.sort_by_key(|(id, _)| id);
    for (id, slice) in slices {
        let mut globals = Vec::from_iter(slice.probe_of.map(|_| "probe".to_owned()));
        for (&index, edit) in
            BTreeMap::from_iter(slice.members.iter().map(|(index, edit)| (index, edit)))
        {
            let global = &graph[*id].globals[index as usize];
            let is_renamed = edit.name.as_ref().is_some_and(|name| name != global.name);
            let mark = match edit.fate {
                Fate::Kept if edit.only_traps => "!",
                Fate::Kept if edit.is_seen_outside && edit.name.is_some() => "+",
                Fate::Kept if is_renamed => "'",
                Fate::Kept => "",
                Fate::Shown => "?",
                Fate::Declared if edit.becomes_writable => "=writable",
                Fate::Declared if edit.linkage.unwrap_or(global.linkage) == Linkage::ExternWeak => {
                    "=weak"
                }
                Fate::Declared if edit.alignment.is_some() => "",
                Fate::Declared => continue,
            };
            let alignment = edit.alignment.map_or_default(|bytes| format!("@{bytes}"));
            globals.push(format!("{}{mark}{alignment}", global.name.as_bstr()));
        }
        let mut module = graph[*id].origin.to_owned();
        write!(module, "[{}]", globals.join(" ")).unwrap();
        modules.push(module);
    }
    modules.extend(piece.stand_ins.iter().map(|position| format!("stand-in-{position}")));
    modules.extend(piece.twins.iter().map(|twin| format!("{}={}", twin.name, twin.original)));
    modules.join(" ") + if piece.is_optional { " if needed\n" } else { "\n" }
}
