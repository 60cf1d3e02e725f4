//! Reads the notation of `graphs/README.md`.

use std::collections::BTreeSet;

use offlink_bitcode::{Fingerprint, Linkage, Node, Operand, Use, Visibility};
use offlink_formats::{Family, Symbol, SymbolState};
use offlink_split::{Droppable, Global, Graph, Kind, Module, SplitMode};

pub struct Case {
    pub graph: Graph<'static>,
    pub family: Family,
    pub mode: SplitMode,
    pub optimises: bool,
    pub only_count: bool,
    pub allows_twins: bool,
    pub in_archives: BTreeSet<&'static [u8]>,
    pub registered: BTreeSet<&'static [u8]>,
    pub droppable: Droppable,
    pub objects: Vec<Vec<Symbol<'static>>>,
}

pub fn parse(text: &'static str) -> Case {
    let mut case = Case {
        graph: Graph::default(),
        family: Family::Amdgpu,
        mode: SplitMode::Max,
        optimises: true,
        only_count: false,
        allows_twins: false,
        in_archives: BTreeSet::new(),
        registered: BTreeSet::new(),
        droppable: Droppable::default(),
        objects: Vec::new(),
    };
    for line in text.lines().filter(|line| !line.starts_with('#') && !line.is_empty()) {
        let (head, uses) = line.split_once(':').unwrap_or((line, ""));
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            ["cpu"] => case.family = Family::Cpu,
            ["nvptx"] => case.family = Family::Nvptx,
            ["auto"] => case.mode = SplitMode::Auto,
            ["unoptimised"] => case.optimises = false,
            ["count"] => case.only_count = true,
            ["in-archive", name] => drop(case.in_archives.insert(name.as_bytes())),
            ["twins"] => case.allows_twins = true,
            ["final"] => case.droppable.private_kernels = true,
            ["registered", name] => drop(case.registered.insert(name.as_bytes())),
            ["unreachable", name] => {
                case.registered.insert(name.as_bytes());
                case.droppable.unreachable_kernels.insert(name.as_bytes());
            }
            ["object", ref names @ ..] => {
                case.objects.push(names.iter().copied().map(symbol).collect())
            }
            ["module", origin, ref properties @ ..] => {
                case.graph.modules.push(module(origin, properties))
            }
            [kind, name, ref properties @ ..] => {
                let module = case.graph.modules.last_mut().expect("a module comes first");
                for name in expand(name) {
                    add_global(module, kind, name, properties, uses);
                }
            }
            _ => panic!("cannot read: {line}"),
        }
    }
    case
}

/// `k*3` stands for `k0`, `k1` and `k2`.
fn expand(name: &'static str) -> Vec<&'static str> {
    match name.split_once('*') {
        Some((stem, count)) => {
            (0..count.parse().unwrap()).map(|n: u32| &*format!("{stem}{n}").leak()).collect()
        }
        None => vec![name],
    }
}

fn symbol(text: &'static str) -> Symbol<'static> {
    match text.strip_prefix("needs-") {
        Some(name) => Symbol::reference(name.as_bytes()),
        None if let Some(name) = text.strip_prefix("weak-") => {
            Symbol { weak: true, ..symbol(name) }
        }
        None => Symbol { state: SymbolState::Defined, ..Symbol::reference(text.as_bytes()) },
    }
}

fn module(origin: &'static str, properties: &[&str]) -> Module<'static> {
    let (archive, file) = origin.trim_suffix(')').split_once('(').unwrap_or(("", origin));
    let (archive, source_name) = (usize::from(!archive.is_empty()), file.into());
    let mut module = Module { origin, archive, source_name, llvm_version: 22, ..Module::default() };
    for property in properties {
        match property.split_once('=').unwrap_or((property, "")) {
            ("runtime", _) => module.is_runtime = true,
            ("device-library", _) => module.is_from_device_library = true,
            ("enums", count) => module.loose_descriptions = count.parse().unwrap(),
            ("summary", _) => module.has_summary = true,
            ("asm", word) => module.assembly_words.push(word.into()),
            ("llvm", version) => module.llvm_version = version.parse().unwrap(),
            ("layout", layout) => module.layout.1 = layout.into(),
            (flag, value) => module.flags.push((flag.into(), Operand::Text(value.into()))),
        }
    }
    module
}

/// The index of the global `name`, which is declared on first mention.
fn mention(module: &mut Module, name: &'static str) -> u32 {
    let known = module.globals.iter().position(|global| global.name == name.as_bytes());
    if known.is_none() {
        module.globals.push(Global {
            name: name.as_bytes(),
            kind: Kind::Variable,
            linkage: Linkage::External,
            visibility: Visibility::Default,
            is_definition: false,
            is_omittable: false,
            is_literal: false,
            is_annotation: false,
            is_source_location: false,
            address_space: 0,
            alignment: Some(1),
            comdat: None,
            body: Node::default(),
            disuse: None,
        });
    }
    known.unwrap_or(module.globals.len() - 1) as u32
}

fn add_global(
    module: &mut Module,
    kind: &str,
    name: &'static str,
    properties: &[&'static str],
    uses: &'static str,
) {
    let index = mention(module, name);
    let body = body(module, uses);
    let global = &mut module.globals[index as usize];
    global.kind = match kind {
        "kernel" => Kind::Kernel,
        "function" => Kind::Function,
        "alias" => Kind::Alias,
        "variable" | "lds" => Kind::Variable,
        "host-written" => Kind::HostWritten,
        "constant" => Kind::Constant,
        _ => panic!("no such kind: {kind}"),
    };
    global.address_space = if kind == "lds" { 3 } else { 1 };
    global.visibility = Visibility::Hidden;
    global.is_definition = true;
    global.body = body;
    for property in properties {
        set_property(global, property);
    }
}

fn set_property(global: &mut Global, property: &'static str) {
    match property.split_once('=').unwrap_or((property, "")) {
        ("export", _) => global.visibility = Visibility::Protected,
        ("dead-end", _) => global.body.is_dead_end = true,
        ("static", _) => global.linkage = Linkage::Internal,
        ("literal", _) => (global.is_literal, global.linkage) = (true, Linkage::Private),
        ("annotation", _) => global.is_annotation = true,
        ("source-location", _) => global.is_source_location = true,
        ("weak", _) => global.linkage = Linkage::Weak,
        ("inline", _) => global.linkage = Linkage::LinkOnceOdr,
        ("common", _) => global.linkage = Linkage::Common,
        ("on-loan", _) => global.linkage = Linkage::AvailableExternally,
        ("extern", _) => global.is_definition = false,
        ("extern-weak", _) => (global.is_definition, global.linkage) = (false, Linkage::ExternWeak),
        ("comdat", name) => global.comdat = Some(name.as_bytes()),
        ("space", number) => global.address_space = number.parse().unwrap(),
        ("align", number) => global.alignment = Some(number.parse().unwrap()),
        ("size", number) => {
            global.body.scalars = number.parse().unwrap();
            global.body.instructions = number.parse().unwrap();
        }
        ("body", number) => {
            global.body.fingerprint.as_mut().unwrap().digest = number.parse().unwrap()
        }
        _ => panic!("no such property: {property}"),
    }
}

fn body(module: &mut Module, uses: &'static str) -> Node {
    let mut node = Node { scalars: 1, ..Node::default() };
    for text in uses.split(',').filter(|text| !text.is_empty()) {
        let (name, how) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["indirect"] => {
                node.calls_indirectly = true;
                continue;
            }
            ["call", name] => (name, Use::Call),
            ["load", name] => (name, Use::Load),
            ["address", name] => (name, Use::Address),
            ["pass", name, "to", callee, "at", position] => (
                name,
                Use::Argument {
                    callee: mention(module, callee),
                    position: position.parse().unwrap(),
                },
            ),
            _ => panic!("cannot read the use: {text}"),
        };
        node.uses.push((mention(module, name), how));
    }
    let globals = node.uses.iter().map(|&(index, _)| index).collect();
    Node { fingerprint: Some(Fingerprint { digest: 0, globals }), ..node }
}
