//! What a function or an initial value does with the globals that it names.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use offlink_formats::ptx::{self, Declaration, Tokens};
use serde::{Deserialize, Serialize};

use super::summary::Declarations;

/// The instructions whose result points into what an operand points into.
const POINTER_ARITHMETIC: [&[u8]; 5] = [b"mov", b"cvta", b"add", b"mad", b"selp"];
/// Those after which nothing holds the address. One that is kept nowhere can be compared only with itself.
const ONLY_LOOKING: [&[u8]; 3] = [b"ld", b"ldu", b"setp"];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Use {
    /// The index of the global in its file.
    pub global: usize,
    /// False if a function is only called, or a variable only loaded from.
    pub takes_address: bool,
}

#[derive(Default)]
pub(super) struct Body {
    pub uses: Vec<Use>,
    /// `None` for a variable.
    pub instructions: Option<u64>,
    pub calls_through_pointer: bool,
    pub has_own_variable: bool,
}

pub(super) fn of(declaration: &Declaration, all: &Declarations) -> Body {
    if declaration.is_code() {
        of_code(declaration.body, all)
    } else {
        of_value(declaration.body, all)
    }
}

fn of_value(value: &[u8], all: &Declarations) -> Body {
    let named =
        Tokens::new(value).filter(|word| is_name(word)).filter_map(|word| all.get_index_of(word));
    let uses = named.map(|global| Use { global, takes_address: true }).collect();
    Body { uses, ..Body::default() }
}

/// Most words are registers, numbers and punctuation, which are not worth a look-up.
pub(super) fn is_name(word: &[u8]) -> bool {
    matches!(word[0], b'A'..=b'Z' | b'a'..=b'z' | b'_' | b'$')
}

fn of_code(code: &[u8], all: &Declarations) -> Body {
    let (mut body, mut instructions) = (Body::default(), 0);
    let mut named: IndexMap<usize, bool> = IndexMap::new();
    ptx::for_each_instruction(code, |instruction, _| {
        let Some((&first, operands)) = instruction.split_first() else { return };
        match first {
            b".callprototype" | b".calltargets" => body.calls_through_pointer = true,
            b".global" | b".const" => body.has_own_variable = true,
            [b'.', ..] => {}
            _ => instructions += 1,
        }
        let names = operands.iter().filter(|word| is_name(word));
        for global in names.filter_map(|&word| all.get_index_of(word)) {
            *named.entry(global).or_default() |= all[global].is_code() && opcode(first) != b"call";
        }
    });
    if named.keys().any(|&global| all[global].kind == ptx::Kind::Variable) {
        let escaping = escaping_operands(code);
        for (&global, takes_address) in &mut named {
            *takes_address |= !all[global].is_code() && escaping.contains(all[global].name);
        }
    }
    body.instructions = Some(instructions);
    body.uses = Vec::from_iter(
        named.into_iter().map(|(global, takes_address)| Use { global, takes_address }),
    );
    body
}

/// The registers and names whose value may be written through, stored or passed on, in any order of execution.
fn escaping_operands(code: &[u8]) -> HashSet<&[u8]> {
    let mut sources: HashMap<&[u8], Vec<&[u8]>> = HashMap::default();
    let mut pending = Vec::new();
    ptx::for_each_instruction(code, |instruction, _| match instruction {
        [] => {}
        [first, ..] if ONLY_LOOKING.contains(&opcode(first)) => {}
        [first, result, b",", operands @ ..] if POINTER_ARITHMETIC.contains(&opcode(first)) => {
            sources.entry(result).or_default().extend(operands);
        }
        [_, operands @ ..] => pending.extend(operands),
    });
    let mut escaping = HashSet::default();
    while let Some(operand) = pending.pop() {
        if escaping.insert(operand) {
            pending.extend(sources.remove(operand).unwrap_or_default());
        }
    }
    escaping
}

fn opcode(word: &[u8]) -> &[u8] {
    word.split(|&c| c == b'.').next().unwrap_or_default()
}
