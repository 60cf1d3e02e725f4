//! Seeded random links. Each section has a local symbol of its own, so the output shows which were kept.
//! `OFFLINK_TEST_LINKS` sets their number.

use std::collections::BTreeSet;

use fastrand::Rng;
use offlink_tests::Sandbox;

use crate::{LINKERS, Marked, assemble, symbols_of_output};

const NAMES: usize = 40;

#[test]
fn no_linker_keeps_an_unmarked_section_of_a_random_link() {
    let links = std::env::var("OFFLINK_TEST_LINKS").map_or(60, |count| count.parse().unwrap());
    let (mut compared, mut discarded, mut unmarked) = (0, 0, 0);
    for seed in 0..links {
        let has_rivals = seed % 2 == 0;
        let (random, sandbox) = (Rng::with_seed(seed), Sandbox::new());
        let mut case = Case { random, sandbox, items: 0, has_rivals, defined: BTreeSet::new() };
        let line = case.line();
        let (live, dead) = Marked::new(&case.sandbox, &line).unwrap().live_and_dead_symbols();
        let mut kept = BTreeSet::new();
        for linker in LINKERS {
            // Some random links are wrong in ways that no option excuses.
            if case.sandbox.run(&format!("{linker} {line}")).status.success() {
                compared += 1;
                kept.extend(symbols_of_output(&case.sandbox));
                let lost = Vec::from_iter(kept.intersection(&dead));
                assert!(lost.is_empty(), "seed {seed}: {linker} {line} keeps {lost:?}");
            }
        }
        // All definitions of a name are marked, and a linker keeps one.
        if !has_rivals && !kept.is_empty() {
            unmarked += dead.len();
            discarded += dead.len() + live.difference(&kept).count();
        }
    }
    eprintln!("{compared} links; unmarked: {unmarked} of {discarded} sections that all discard");
    assert!(compared > links * 3, "only {compared} links succeeded");
    assert!(unmarked * 100 > discarded * 80, "only {unmarked} of {discarded} are unmarked");
}

struct Case {
    random: Rng,
    sandbox: Sandbox,
    items: usize,
    /// Whether several objects may define one name.
    has_rivals: bool,
    defined: BTreeSet<String>,
}

impl Case {
    fn line(&mut self) -> String {
        let start =
            format!(".globl _start\n.text\n_start: call {}\ncall {}", self.name(), self.name());
        assemble(&self.sandbox, "start", &start);
        let mut words = vec![
            "--gc-sections -z muldefs -z notext --unresolved-symbols=ignore-all".into(),
            "--allow-shlib-undefined -o out ./start.o".into(),
        ];
        words.extend([self.object(), self.object()]);
        let members = [self.object(), self.object(), self.object()].join(" ");
        self.sandbox.ok(&format!("ar rc lib.a {members}"));
        words.insert(self.random.usize(2..=words.len()), "./lib.a".into());
        if self.random.bool() {
            words.insert(self.random.usize(2..=words.len()), self.shared_library());
        }
        for _ in 0..self.random.usize(..4) {
            let name = self.name();
            words.push(match self.random.u32(0..10) {
                0 => format!("-u {name}"),
                1 => format!("-init {name}"),
                2 => format!("-fini={name}"),
                3 => format!("--defsym=alias={name}"),
                4 => format!("--export-dynamic-symbol={name}"),
                5 => "-E".into(),
                6 => "-shared".into(),
                _ => format!("--wrap=f{}", self.random.usize(..3)),
            });
        }
        words.join(" ")
    }

    fn name(&mut self) -> String {
        match self.random.usize(..NAMES) {
            number @ 3..6 => format!("__wrap_f{}", number - 3),
            number => format!("f{number}"),
        }
    }

    fn shared_library(&mut self) -> String {
        let [defined, used] = [(); 2].map(|()| format!("f{}", self.random.usize(..10)));
        let text = format!(".globl {defined}\n.type {defined}, @function\n{defined}: call {used}");
        assemble(&self.sandbox, "shared", &text);
        self.sandbox.ok("ld.bfd -shared shared.o -o shared.so");
        "./shared.so".into()
    }

    fn object(&mut self) -> String {
        let first = self.items;
        self.items += 8;
        if self.has_rivals {
            self.defined.clear();
        }
        let text: String = (first..self.items).map(|it| self.item(it, first)).collect();
        assemble(&self.sandbox, &format!("o{first}"), &text);
        format!("./o{first}.o")
    }

    /// A function, perhaps with a section that leads to it or follows it.
    fn item(&mut self, item: usize, first: usize) -> String {
        let mut name = self.name();
        if !self.defined.insert(name.clone()) {
            name = format!("own{item}");
        }
        let group = format!("{name},comdat");
        let is_grouped = item % 4 == 3;
        let mut text = match (is_grouped, self.random.u32(0..40)) {
            (true, _) => format!(".section .text.m{item},\"axG\",@progbits,{group}\n"),
            (_, 0) => format!(".section .text.m{item},\"axR\"\n"),
            _ => format!(".section .text.m{item},\"ax\"\n"),
        };
        let binding = if is_grouped || self.random.bool() { "weak" } else { "globl" };
        text += &format!(".{binding} {name}\n.type {name}, @function\n");
        // The library names none of these, for which gold would keep them in vain.
        if name.len() > 2 && self.random.u32(0..4) == 0 {
            text += &format!(".hidden {name}\n");
        }
        text += &format!("{name}:\n.size m{item}, 1\nm{item}: .cfi_startproc\n");
        for _ in 0..self.random.usize(..3) / 2 + self.random.usize(..3) / 2 {
            text += &format!("call {}\n", self.target(first));
        }
        let kind = self.random.u32(0..60);
        match kind {
            0..3 => text += &format!(".cfi_lsda 0x1b, d{item}\n"),
            20 => text += &format!(".cfi_personality 0x1b, m{}\n", first + self.random.usize(..3)),
            _ => {}
        }
        text += "ret\n.cfi_endproc\n";
        let section = match kind {
            0..3 | 30.. if is_grouped => format!(".data.d{item},\"awG\",@progbits,{group}"),
            0..3 => format!(".data.d{item},\"aw\""),
            5..10 => format!(".data.d{item},\"awo\",@progbits,m{item}"),
            10 => ".init_array,\"aw\"".into(),
            11 => ".fini_array.5,\"aw\"".into(),
            12 => ".ctors,\"aw\"".into(),
            13 => "plugins,\"aw\"".into(),
            14 => format!(".remark.{item},\"aw\",@note"),
            _ => return text,
        };
        let target = self.target(first);
        text + &format!(".section {section}\n.size d{item}, 8\nd{item}: .quad {target}\n")
    }

    /// A global name, or a function of the same object that is in no group.
    fn target(&mut self, first: usize) -> String {
        match self.random.u32(0..12) {
            0 => format!("__real_f{}", self.random.usize(..3)),
            1..5 => format!("m{}", first + self.random.choice([0, 1, 2, 4, 5, 6]).unwrap()),
            _ => self.name(),
        }
    }
}
