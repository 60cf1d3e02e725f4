//! What keeps a job whole.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use offlink_args::Meaning;
use offlink_bitcode::{GlobalKind, Linkage, Operand};
use offlink_formats::{Content, Family};

use super::program::{ANNOTATIONS, Node, Program, Unit};
use crate::{Environment, Job, JobSettings};

/// The versions whose bitcode the reader is tested on.
const TESTED_VERSIONS: std::ops::RangeInclusive<u32> = 19..=22;
/// The lists that LLVM joins across modules, and that pieces can share out.
const KNOWN_LISTS: [&str; 5] = [
    "llvm.used",
    "llvm.compiler.used",
    "llvm.global_ctors",
    "llvm.global_dtors",
    "llvm.global.annotations",
];
/// Names that depend on the order of a section, or on one table for the whole job.
const WHOLE_PROGRAM_NAMES: [&str; 11] = [
    "__start_",
    "__stop_",
    "__llvm_prof",
    "__llvm_gcov",
    "__llvm_cov",
    "__prof",
    "__asan_",
    "__ubsan_",
    "__sanitizer_",
    "cudaLaunchDevice",
    "__cudaCDP",
];
/// Flags that may differ between modules without changing what any of them means.
const FREE_FLAGS: [&str; 8] = [
    "openmp",
    "openmp-device",
    "PIC Level",
    "PIE Level",
    "uwtable",
    "frame-pointer",
    "Dwarf Version",
    "EnableSplitLTOUnit",
];

/// What shows without reading the code.
pub(super) fn in_job(
    job: &Job,
    settings: &JobSettings,
    environment: &Environment,
) -> Result<(), String> {
    let (options, family) = (&settings.options, job.target.triple.family());
    if let Some(input) = job.inputs.iter().find(|input| input.image.content() != Content::Bitcode) {
        return Err(format!("{} has machine code", input.source.name));
    }
    // Others may change how symbols resolve, or what LTO assumes, or ask for one report.
    let is_harmless = |word: &[u8]| {
        ["lto-partitions=", "amdhsa-code-object-version=", "-no-undefined"]
            .iter()
            .any(|name| word.contains_str(name))
    };
    let linker_options = options.linker.options().filter(|(meaning, words)| {
        !matches!(meaning, Meaning::File | Meaning::Library | Meaning::SearchDirectory)
            && !words.iter().any(|word| is_harmless(word.as_bytes()))
    });
    let llvm_options = options.llvm.iter().filter(|word| !is_harmless(word.as_bytes()));
    if let Some(word) = linker_options
        .map(|option| &option.1[0])
        .chain(llvm_options)
        .chain(&options.untranslated)
        .next()
    {
        return Err(format!("of the option {}", word.display()));
    }
    Err(match family {
        _ if environment.embed_bitcode => "its image is bitcode",
        _ if options.record_format.is_some() => "an optimisation record is asked for",
        _ if !settings.other_files.is_empty() => "the device linker is given a script",
        Family::Nvptx if !settings.libraries.is_empty() => "nvlink is given a library",
        Family::Cpu
            if job.target.triple != environment.host
                || environment.host_runtime.start_files.is_none() =>
        {
            "it is linked through clang"
        }
        Family::Other => "it is linked through clang",
        _ => return Ok(()),
    }
    .into())
}

/// What shows in one module.
pub(super) fn in_unit(unit: &Unit) -> Result<(), String> {
    let Unit { module, graph, .. } = unit;
    let annotations = graph.metadata.get(ANNOTATIONS).unwrap_or_default().iter().flatten();
    let problem = match () {
        () if !unit.file.llvm_version().is_some_and(|version| TESTED_VERSIONS.contains(&version)) => "is from an LLVM that offlink does not split for",
        () if module.is_thin() => "is compiled for ThinLTO",
        () if !module.assembly.is_empty() => "has assembly code outside functions",
        () if module.includes_a_file().unwrap_or(true) => "has assembly code that includes a file",
        // AMD's runtime drops a second note with formats, and its kernels with it.
        () if graph.metadata.get("llvm.printf.fmts").is_some() => "uses buffered printf",
        () if annotations.clone().any(|operand| matches!(operand, Operand::Text(key) if matches!(&key[..], b"texture" | b"surface" | b"managed"))) => {
            "has a texture, a surface or a managed variable"
        }
        () => "",
    };
    if !problem.is_empty() {
        return Err(format!("{} {problem}", unit.source));
    }
    for global in &module.globals {
        let name = global.name;
        let problem = match () {
            () if global.is_thread_local() => "is thread-local",
            () if name.ends_with(b".managed") => "is a managed variable",
            () if name.starts_with(b"\x01") => "has an assembler name",
            () if WHOLE_PROGRAM_NAMES.iter().any(|start| name.starts_with(start.as_bytes())) => {
                "concerns the whole program"
            }
            () if global.kind == GlobalKind::Variable
                && name.starts_with(b"llvm.")
                && !KNOWN_LISTS.iter().any(|list| list.as_bytes() == name) =>
            {
                "is a list that offlink does not know"
            }
            () => continue,
        };
        return Err(format!("{} in {} {problem}", name.as_bstr(), unit.source));
    }
    Ok(())
}

/// What shows only across modules.
pub(super) fn in_program(program: &Program) -> Result<(), String> {
    let mut flags: HashMap<&[u8], (&Operand, &str)> = HashMap::default();
    let first = &program.units[0];
    for unit in &program.units {
        if (&unit.module.triple, &unit.module.data_layout)
            != (&first.module.triple, &first.module.data_layout)
        {
            return Err(format!(
                "{} and {} differ in their triple or data layout",
                first.source, unit.source
            ));
        }
        for flag in unit.graph.metadata.get("llvm.module.flags").unwrap_or_default() {
            let [_, Operand::Text(key), value] = &flag[..] else { continue };
            let (expected, source) = *flags.entry(key).or_insert((value, unit.source));
            if expected != value && !FREE_FLAGS.iter().any(|free| free.as_bytes() == key) {
                return Err(format!(
                    "{source} and {} differ in the module flag {}",
                    unit.source,
                    key.as_bstr()
                ));
            }
        }
    }

    for name in &program.names {
        let with = |linkage| {
            name.definitions
                .iter()
                .filter(|&&node| program.global(node).linkage() == linkage)
                .count()
        };
        let problem = match () {
            () if with(Linkage::External) > 1 => "is defined twice",
            // The largest would have to win. OpenMP's locks are all alike.
            () if with(Linkage::Common) > 0
                && name.definitions.len() > 1
                && !name.text.starts_with(b".gomp_critical_user_") =>
            {
                "is a common symbol"
            }
            // The back end would turn it into buffered printf.
            () if name.text == b"printf"
                && name.winner.is_none()
                && program.family == Family::Amdgpu =>
            {
                "is left to the code generator"
            }
            () => continue,
        };
        return Err(format!("{} {problem}", name.text.as_bstr()));
    }

    if let Some(variable) = state_of_several_constructors(program) {
        return Err(format!(
            "several constructors use {}",
            program.global(variable).name.as_bstr()
        ));
    }

    // Clang moves a `const` definition to constant memory but not its `extern`, which nvlink refuses.
    for node in program.nodes().filter(|_| program.family == Family::Nvptx) {
        let space = |node| program.global(node).address_space();
        if !program.is_code(node)
            && program.resolve(node).is_some_and(|winner| space(winner) != space(node))
        {
            return Err(format!(
                "files disagree on the memory that {} is in",
                program.global(node).name.as_bstr()
            ));
        }
    }

    // An alias cannot point at a declaration, so it and its target must not lose to another file.
    let is_only_definition =
        |node| program.name_of(node).is_none_or(|name| name.definitions == [node]);
    for node in program.nodes().filter(|&node| program.global(node).kind == GlobalKind::Alias) {
        let is_safe = |&(target, _): &(u32, _)| {
            let target = node.sibling(target);
            program.global(target).kind == GlobalKind::Function && is_only_definition(target)
        };
        if !is_only_definition(node) || !program.body(node).uses.iter().all(is_safe) {
            return Err(format!("of the alias {}", program.global(node).name.as_bstr()));
        }
    }
    Ok(())
}

/// A variable that shows the order of two constructors. LLVM runs those that it can at compile time,
/// ahead of the rest, and in a piece it may be able to run other ones.
fn state_of_several_constructors(program: &Program) -> Option<Node> {
    let uses = |node: Node| {
        program.body(node).uses.iter().filter_map(move |used| program.resolve(node.sibling(used.0)))
    };
    let lists = program.nodes().filter(|&node| program.global(node).name == b"llvm.global_ctors");
    let (mut first_users, mut common) = (HashMap::default(), Vec::new());
    for constructor in lists.flat_map(uses).filter(|&node| program.is_code(node)) {
        let mut pending = vec![constructor];
        while let Some(node) = pending.pop() {
            match first_users.get(&node) {
                Some(&user) => common.extend((user != constructor).then_some(node)),
                None => {
                    first_users.insert(node, constructor);
                    pending.extend(uses(node));
                }
            }
        }
    }
    let mut seen = HashSet::default();
    while let Some(node) = common.pop() {
        if !program.is_code(node) && !program.global(node).is_fixed() {
            return Some(node);
        }
        if seen.insert(node) {
            common.extend(uses(node));
        }
    }
    None
}
