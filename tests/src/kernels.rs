//! The kernels of a linked GPU image, as LLVM's and NVIDIA's own tools report them.

use std::collections::BTreeMap;

use offlink_formats::{Family, containers};

use crate::Sandbox;

/// What one kernel takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// On AMDGPU with those of the functions that it calls; on NVPTX without.
    pub instructions: u64,
    /// Vector registers on AMDGPU.
    pub registers: u64,
    /// Spilled registers. NVIDIA's show as scratch.
    pub spills: u64,
    /// Bytes of stack or local memory.
    pub scratch: u64,
    /// Bytes of LDS or shared memory.
    pub shared: u64,
}

/// The kernels in the first image of `file`, which is left in `image`. Panics if one is there twice.
pub fn kernels(sandbox: &Sandbox, file: &str) -> BTreeMap<String, Resources> {
    let bytes = sandbox.read(file);
    let keep = |bytes: Vec<u8>| &*bytes.leak();
    let containers = containers::find(&bytes, &keep).expect("it is whole");
    // What is in no section is a bare fat binary.
    let linked = containers.iter().find(|found| found.is_linked || found.section.is_empty());
    let images = linked.expect("it has linked code").images(&keep).expect("it is whole");
    sandbox.write("image", images[0].bytes());
    let found = if images[0].target.triple.family() == Family::Amdgpu {
        amdgpu(sandbox)
    } else {
        nvptx(sandbox)
    };
    let kernels: BTreeMap<_, _> = found.iter().cloned().collect();
    assert_eq!(kernels.len(), found.len(), "a kernel is described twice");
    kernels
}

/// Panics without the label: two links must not agree because neither could be read.
fn number_after(text: &str, label: &str) -> u64 {
    let (_, rest) = text.split_once(label).unwrap_or_else(|| panic!("no {label} in {text:.500}"));
    let digits = rest.trim_start().split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    digits.parse().unwrap_or_else(|_| panic!("no number after {label} in {text:.500}"))
}

fn amdgpu(sandbox: &Sandbox) -> Vec<(String, Resources)> {
    let (notes, code) =
        (sandbox.ok("llvm-readelf --notes image"), sandbox.ok("llvm-objdump -d image"));
    let sizes = reachable_instructions(&code);
    let kernel = |record: &str| {
        // A name with a lambda's `$` is in quotes.
        let symbol = record.split_once(".symbol:")?.1.split_whitespace().next()?.trim_matches('\'');
        let name = symbol.strip_suffix(".kd").expect("a kernel's symbol is its descriptor");
        let field = |label| number_after(record, label);
        let resources = Resources {
            instructions: sizes[name] as u64,
            registers: field(".vgpr_count:"),
            spills: field(".sgpr_spill_count:") + field(".vgpr_spill_count:"),
            scratch: field(".private_segment_fixed_size:"),
            shared: field(".group_segment_fixed_size:"),
        };
        Some((name.into(), resources))
    };
    notes.split("\n  - .").filter_map(kernel).collect()
}

/// For each function of an AMDGPU disassembly, its instructions and those of all that it refers to.
fn reachable_instructions(code: &str) -> BTreeMap<&str, usize> {
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let is_padding = |line: &&str| {
        ["s_nop", "s_code_end", "..."].iter().any(|start| line.trim_start().starts_with(start))
    };
    // An address is `s_getpc_b64`, then an addition. The comment has its place and its literal.
    let target = |addition: &str| {
        let words: Vec<_> = addition.split_once("// ")?.1.split([':', ' ']).collect();
        hex(words[0])?.checked_add_signed((hex(words.get(3)?)? as i32).into())
    };
    let functions: BTreeMap<u64, (&str, usize, Vec<u64>)> = (code.split("\n\n"))
        .filter_map(|text| {
            let (address, name) = (hex(text.split(' ').next()?)?, text.split(['<', '>']).nth(1)?);
            let lines: Vec<_> = text.lines().skip(1).filter(|line| !is_padding(line)).collect();
            let additions = lines.windows(2).filter(|pair| pair[0].contains("s_getpc_b64"));
            let targets = additions.filter_map(|pair| target(pair[1])).collect();
            Some((address, (name, lines.len(), targets)))
        })
        .collect();
    let total = |start: u64| {
        let (mut pending, mut seen) = (vec![start], BTreeMap::new());
        while let Some(address) = pending.pop() {
            if let Some((_, size, targets)) = functions.get(&address)
                && seen.insert(address, *size).is_none()
            {
                pending.extend(targets);
            }
        }
        seen.values().sum()
    };
    functions.iter().map(|(&address, (name, ..))| (*name, total(address))).collect()
}

fn nvptx(sandbox: &Sandbox) -> Vec<(String, Resources)> {
    let [symbols, usage, code] = ["-symbols", "-res-usage", "-sass"]
        .map(|option| sandbox.ok(&format!("cuobjdump {option} image")));
    let kernel = |line: &str| {
        let name = line.split_whitespace().last()?;
        let record = usage.split_once(&format!("Function {name}:"))?.1;
        let body =
            code.split_once(&format!("Function : {name}\n"))?.1.split("Function : ").next()?;
        let resources = Resources {
            instructions: body
                .lines()
                .filter(|line| line.contains(';') && !line.contains("NOP"))
                .count() as u64,
            registers: number_after(record, "REG:"),
            spills: 0,
            scratch: number_after(record, "STACK:") + number_after(record, "LOCAL:"),
            shared: number_after(record, "SHARED:"),
        };
        Some((name.into(), resources))
    };
    symbols.lines().filter(|line| line.contains("STO_ENTRY")).filter_map(kernel).collect()
}
