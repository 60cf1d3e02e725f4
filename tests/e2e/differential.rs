//! Holds the prediction of archive members against the real linkers, on seeded random links.
//!
//! Each object defines a marker that nothing refers to, so the output shows which were taken.
//! `OFFLINK_TEST_LINKS` sets the number of links per linker.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;
use object::write::{Object, StandardSection, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, SymbolFlags, SymbolKind, SymbolScope};
use offlink_args::{LinkerLine, response};
use offlink_extract::{Flavor, Inputs, Resolver};
use offlink_tests::Sandbox;

use crate::linker::Linker;

const NAMES: [&str; 9] = ["a", "b", "c", "d", "e", "f", "g", "__wrap_a", "__real_a"];

#[test]
fn gnu_ld_takes_the_predicted_members() {
    compare(Flavor::Bfd, "ld.bfd");
}

#[test]
fn gold_takes_the_predicted_members() {
    compare(Flavor::Gold, "ld.gold");
}

#[test]
fn lld_takes_the_predicted_members() {
    compare(Flavor::Lld, "ld.lld");
}

#[test]
fn mold_takes_the_predicted_members() {
    compare(Flavor::Mold, "mold");
}

fn compare(flavor: Flavor, linker: &str) {
    let links = std::env::var("OFFLINK_TEST_LINKS").map_or(250, |count| count.parse().unwrap());
    let (mut compared, mut wrong) = (0, Vec::new());
    for seed in 0..links {
        let mut case = Case {
            random: Rng::with_seed(seed),
            sandbox: Sandbox::new(),
            flavor,
            objects: 0,
            story: String::new(),
        };
        let line = case.line();
        let options =
            "-z muldefs --unresolved-symbols=ignore-all --allow-shlib-undefined -z notext -o out";
        // Some random links are wrong in ways that no option excuses.
        if !case.sandbox.run(&format!("{linker} {options} {line}")).status.success() {
            continue;
        }
        let inputs_line = LinkerLine::parse(&response::split(line.as_bytes())).unwrap();
        let inputs = Inputs::load(&inputs_line, &Linker(flavor)).unwrap();
        let taken = Resolver::new(&inputs, &inputs_line, flavor).predict(&[]);
        let predicted: BTreeSet<_> =
            taken.iter().flat_map(|&(unit, _)| markers(inputs.units[unit].bytes)).collect();
        let real = markers(&case.sandbox.read("out"));
        compared += 1;
        if predicted != real {
            let line = line.replace(case.sandbox.path("").to_str().unwrap(), "");
            wrong.push(format!(
                "seed {seed}: {line}\n{}predicted {predicted:?}, real {real:?}",
                case.story
            ));
        }
    }
    wrong.sort_by_key(String::len);
    assert!(
        wrong.is_empty(),
        "{} of {compared} differ:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(3)].join("\n\n")
    );
    assert!(compared > links * 3 / 4, "only {compared} of {links} links succeeded");
}

fn markers(file: &[u8]) -> BTreeSet<usize> {
    use bstr::ByteSlice;
    file.split_str("<marker ")
        .skip(1)
        .map(|rest| rest[..3].to_str().unwrap().parse().unwrap())
        .collect()
}

struct Case {
    random: Rng,
    sandbox: Sandbox,
    flavor: Flavor,
    objects: usize,
    /// What each file holds, for the report of a difference.
    story: String,
}

impl Case {
    fn line(&mut self) -> String {
        let root = self.sandbox.path("").display().to_string();
        let mut words = vec![format!("-L{root}one -L{root}two")];
        let libraries: Vec<_> =
            (0..self.random.usize(1..4)).map(|number| self.library(number)).collect();
        let mut has_object = false;
        for _ in 0..self.random.usize(2..8) {
            let library = |case: &mut Self| case.random.choice(&libraries).unwrap().clone();
            let name = self.random.choice(&NAMES[..7]).unwrap();
            words.push(match self.random.u32(0..20) {
                0..5 => {
                    has_object = true;
                    self.object(false)
                }
                5..11 => library(self),
                11 => format!("--start-group {} {} --end-group", library(self), library(self)),
                12 => {
                    format!("--push-state -Bstatic --whole-archive {} --pop-state", library(self))
                }
                13 => format!("-u {name}"),
                14 => format!("-e {name}"),
                15 => format!("--defsym=alias={name}"),
                16 if self.flavor == Flavor::Bfd => "--wrap=a".into(),
                16 => {
                    format!("--start-lib {} {} --end-lib", self.object(false), self.object(false))
                }
                17 => self
                    .random
                    .choice(["-Bstatic", "-Bdynamic", "--as-needed", "--wrap=a"])
                    .unwrap()
                    .into(),
                _ => {
                    let (script, command) = (
                        format!("script{}.ld", words.len()),
                        self.random.choice(["INPUT", "GROUP"]).unwrap(),
                    );
                    let text = format!("{command}({} {})", library(self), library(self));
                    writeln!(self.story, "{script}: {}", text.replace(&root, "")).unwrap();
                    self.sandbox.write(&script, text);
                    format!("{root}{script}")
                }
            });
        }
        if !has_object {
            words.insert(1, self.object(false));
        }
        // mold 1.10 also applies the last -Bstatic to what precedes it; later versions do not.
        words.join(" ").replace(if self.flavor == Flavor::Mold { "-Bstatic" } else { "\0" }, "")
    }

    /// Makes an archive, and perhaps a shared library of the same name. Returns how the line names it.
    fn library(&mut self, number: usize) -> String {
        let mut folder = || self.random.choice(["one", "two"]).unwrap();
        let (archive, shared) =
            (format!("{}/lib{number}.a", folder()), format!("{}/lib{number}.so", folder()));
        self.sandbox.ok("mkdir -p one two");
        writeln!(self.story, "{archive}:").unwrap();
        let members: Vec<_> = (0..self.random.usize(1..5)).map(|_| self.object(false)).collect();
        let modifier = if self.random.u32(0..4) == 0 { "T" } else { "" };
        self.sandbox.ok(&format!("ar rc{modifier} {archive} {}", members.join(" ")));
        if self.random.u32(0..4) == 0 {
            writeln!(self.story, "{shared}:").unwrap();
            let object = self.object(true);
            self.sandbox.ok(&format!(
                "ld.bfd -shared -z notext {object} -soname lib{number}.so -o {shared}"
            ));
        }
        writeln!(self.story, "--").unwrap();
        if self.random.bool() {
            format!("-l{number}")
        } else {
            self.sandbox.path(archive).display().to_string()
        }
    }

    fn object(&mut self, for_shared_library: bool) -> String {
        self.objects += 1;
        let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
        let data = object.section_id(StandardSection::Data);
        object.append_section_data(data, format!("<marker {:03}>", self.objects).as_bytes(), 4);
        write!(self.story, "  {}.o:", self.objects).unwrap();
        let count = self.random.usize(1..5);
        for name in self.random.choose_multiple(NAMES, count) {
            let (section, weak, what) = match self.random.u32(0..12) {
                _ if name == "__real_a" => (SymbolSection::Undefined, false, "needs"),
                0..4 => (SymbolSection::Section(data), false, "defines"),
                4 => (SymbolSection::Section(data), true, "weakly-defines"),
                5 if !for_shared_library => (SymbolSection::Common, false, "common"),
                6 => (SymbolSection::Undefined, true, "weakly-needs"),
                _ => (SymbolSection::Undefined, false, "needs"),
            };
            write!(self.story, " {what} {name},").unwrap();
            let (value, size) = match section {
                SymbolSection::Undefined => (0, 0),
                SymbolSection::Common => (4, 4),
                _ => (0, 4),
            };
            let kind = if size == 0 { SymbolKind::Unknown } else { SymbolKind::Data };
            let (scope, flags) = (SymbolScope::Dynamic, SymbolFlags::None);
            object.add_symbol(Symbol {
                name: name.into(),
                value,
                size,
                kind,
                scope,
                weak,
                section,
                flags,
            });
        }
        self.story.push('\n');
        let name = format!("{}.o", self.objects);
        self.sandbox.write(&name, object.write().unwrap());
        self.sandbox.path(name).display().to_string()
    }
}
