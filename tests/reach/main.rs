//! Holds the marking of host code against the real linkers, and against real compilers' kernels.

mod doubts;
mod handles;
#[path = "../support/linker.rs"]
mod linker;
mod random;
mod real_code;

use std::collections::BTreeSet;

use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectKind, ObjectSymbol, elf};
use offlink_args::{LinkerLine, response};
use offlink_extract::{Additions, Doubt, Flavor, Inputs, Reach, Resolver};
use offlink_tests::Sandbox;

const LINKERS: [&str; 4] = ["ld.bfd", "ld.gold", "ld.lld", "mold"];

/// A link and its marking, which is the same for all linkers.
struct Marked {
    inputs: Inputs,
    reach: Reach,
}

impl Marked {
    /// In `line`, `./` stands for the sandbox.
    fn new(sandbox: &Sandbox, line: &str) -> Result<Self, Doubt> {
        let line = line.replace(" ./", &format!(" {}", sandbox.path("").display()));
        let line = LinkerLine::parse(&response::split(line.as_bytes())).unwrap();
        let inputs = Inputs::load(&line, &linker::Linker(Flavor::Bfd)).unwrap();
        let resolver = Resolver::new(&inputs, &line, Flavor::Bfd);
        let reach = Reach::new(&resolver, &line, Flavor::Bfd, &Additions::default())?;
        Ok(Self { inputs, reach })
    }

    fn unreachable_kernels(&self) -> BTreeSet<String> {
        let names = self.reach.unreachable_kernels().into_iter();
        names.map(|name| String::from_utf8_lossy(name).into()).collect()
    }

    /// The names of the symbols in marked sections, and of those only in others.
    fn live_and_dead_symbols(&self) -> (BTreeSet<String>, BTreeSet<String>) {
        let (mut live, mut all) = (BTreeSet::new(), BTreeSet::new());
        for (id, unit) in self.inputs.units.iter_enumerated() {
            for (name, section) in symbols(unit.bytes) {
                if self.reach.has_section(id, section) {
                    live.insert(name.clone());
                }
                all.insert(name);
            }
        }
        let dead = &all - &live;
        (live, dead)
    }
}

/// The functions and variables of an ELF file, each with its section. Left out are those that are not
/// loaded, and mergeable constants, which live on in any equal one.
fn symbols(bytes: &[u8]) -> Vec<(String, usize)> {
    let file = ElfFile64::<LE>::parse(bytes).unwrap();
    let mut symbols = Vec::new();
    for symbol in file.symbols().filter(|symbol| symbol.size() > 0) {
        let Some(index) = symbol.section_index() else { continue };
        let flags = file.section_by_index(index).unwrap().elf_section_header().sh_flags.get(LE);
        let is_output = file.kind() != ObjectKind::Relocatable;
        if flags.0 & elf::SHF_ALLOC.0 != 0 && (is_output || flags.0 & elf::SHF_MERGE.0 == 0) {
            symbols.push((symbol.name().unwrap().into(), index.0));
        }
    }
    symbols
}

fn symbols_of_output(sandbox: &Sandbox) -> BTreeSet<String> {
    symbols(&sandbox.read("out")).into_iter().map(|(name, _)| name).collect()
}

/// The linker's arguments for these of the C++ driver.
fn linker_line(sandbox: &Sandbox, arguments: &str) -> String {
    let driver = format!("{} --driver-mode=g++ -### -Wl,--gc-sections -o out", sandbox.clang());
    let commands = sandbox.run(&format!("{driver} {arguments}")).ok().messages;
    shlex::split(commands.lines().last().unwrap()).unwrap()[1..].join(" ")
}

fn assemble(sandbox: &Sandbox, name: &str, text: &str) {
    sandbox.write(format!("{name}.s"), format!("{text}\n.section .note.GNU-stack\n"));
    sandbox.ok(&format!("as {name}.s -o {name}.o"));
}
