//! What a module can do that the graph does not show. Any of it keeps the job whole.

use std::ops::RangeInclusive;

use offlink_bitcode::{Bitcode, Global, GlobalKind, Graph, Module, Operand};

use crate::reason::WholeReason;

/// Where LLVM 19 and 20 list NVPTX's kernels and special variables.
pub(super) const ANNOTATIONS: &str = "nvvm.annotations";

/// The versions whose bitcode the reader is tested on.
const TESTED_VERSIONS: RangeInclusive<u32> = 19..=23;

/// The lists that LLVM joins across modules, and that pieces can share out.
const KNOWN_LISTS: [&str; 5] = [
    "llvm.used",
    "llvm.compiler.used",
    "llvm.global_ctors",
    "llvm.global_dtors",
    "llvm.global.annotations",
];

/// The sections that compilers choose for variables. Nothing depends on the order in them.
const KNOWN_SECTIONS: [&str; 4] =
    ["llvm.metadata", "omp_offloading_entries", "llvm_offload_entries", ".llvm.rodata.offloading"];

/// How names start that depend on the order of a section, or on one table for the whole job.
const WHOLE_PROGRAM_NAMES: [&str; 13] = [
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
    // LTO answers these from all the virtual tables that it sees.
    "llvm.type.",
    "llvm.public.type.",
];

/// Directives that make data or symbols, of which each copy of a function would have its own, that
/// leave something for later statements, or that read a file.
const DIRECTIVES: [&str; 17] = [
    ".section",
    ".pushsection",
    ".subsection",
    ".data",
    ".bss",
    ".comm",
    ".lcomm",
    ".global",
    ".globl",
    ".weak",
    ".symver",
    ".set",
    ".equ",
    ".equiv",
    ".macro",
    ".incbin",
    ".include",
];

pub(super) fn tested_version(origin: &str, file: &Bitcode) -> Result<u32, WholeReason> {
    let version = file.llvm_version().filter(|version| TESTED_VERSIONS.contains(version));
    version.ok_or_else(|| WholeReason::UntestedVersion(origin.into()))
}

pub(super) fn check(origin: &str, module: &Module, graph: &Graph) -> Result<(), WholeReason> {
    if module.is_thin() {
        return Err(WholeReason::ThinLto(origin.into()));
    }
    if !module.assembly.is_empty() {
        return Err(WholeReason::ModuleAssembly(origin.into()));
    }
    let is_directive = |word: &&[u8]| {
        DIRECTIVES.iter().any(|directive| word.eq_ignore_ascii_case(directive.as_bytes()))
    };
    if let Some(word) = assembly_words(graph).find(is_directive) {
        let word = String::from_utf8_lossy(word).into();
        return Err(WholeReason::InlineAssembly { file: origin.into(), word });
    }
    // AMD's runtime drops a second note with formats, and its kernels with it.
    if graph.metadata.get("llvm.printf.fmts").is_some() {
        return Err(WholeReason::BufferedPrintf(origin.into()));
    }
    for operand in graph.metadata.get(ANNOTATIONS).unwrap_or_default().iter().flatten() {
        if let Operand::Text(key) = operand
            && matches!(&key[..], b"texture" | b"surface" | b"managed")
        {
            return Err(WholeReason::Annotated(origin.into()));
        }
    }
    module.globals.iter().try_for_each(|global| check_global(origin, module, global))
}

/// The opcodes, directives and names in a module's assembly statements.
pub(super) fn assembly_words(graph: &Graph) -> impl Iterator<Item = &[u8]> {
    let is_separator = |c: &u8| !c.is_ascii_alphanumeric() && !b"_.".contains(c);
    let words = graph.inline_assembly.iter().flat_map(move |text| text.split(is_separator));
    words.filter(|word| !word.is_empty())
}

/// Flang makes a list for each kernel, and LLVM numbers all but one. Those only keep their entries alive too.
fn is_further_list(module: &Module, global: &Global) -> bool {
    let number = global.name.strip_prefix(b"llvm.compiler.used.");
    number.is_some_and(|number| number.iter().all(u8::is_ascii_digit))
        && module.section_of(global) == Some(b"llvm.metadata")
}

fn check_global(origin: &str, module: &Module, global: &Global) -> Result<(), WholeReason> {
    let is_one_of =
        |names: &[&str], name: &[u8]| names.iter().any(|known| known.as_bytes() == name);
    let (name, file) = (|| String::from_utf8_lossy(global.name).into(), || origin.into());
    if global.is_thread_local() {
        return Err(WholeReason::ThreadLocal { name: name(), file: file() });
    }
    if global.name.ends_with(b".managed") {
        return Err(WholeReason::Managed { name: name(), file: file() });
    }
    if global.name.starts_with(b"\x01") {
        return Err(WholeReason::AssemblerName { name: name(), file: file() });
    }
    // OpenMP's runtime always defines the routines that profiled code calls. Such code has counters too.
    let is_hook = global.kind == GlobalKind::Function
        && global.is_definition()
        && global.name.starts_with(b"__llvm_profile_");
    if !is_hook && WHOLE_PROGRAM_NAMES.iter().any(|start| global.name.starts_with(start.as_bytes()))
    {
        return Err(WholeReason::WholeProgram { name: name(), file: file() });
    }
    if global.kind != GlobalKind::Variable {
        return Ok(());
    }
    let is_known_list = is_one_of(&KNOWN_LISTS, global.name) || is_further_list(module, global);
    if global.name.starts_with(b"llvm.") && !is_known_list {
        return Err(WholeReason::UnknownList { name: name(), file: file() });
    }
    // Pieces would change the order in it, which is that of the calls in `.init_array`, for one.
    if module.section_of(global).is_some_and(|section| !is_one_of(&KNOWN_SECTIONS, section)) {
        return Err(WholeReason::Section { name: name(), file: file() });
    }
    Ok(())
}
