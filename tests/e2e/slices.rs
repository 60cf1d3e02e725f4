//! The writer of slices, against LLVM itself: a slice verifies, and says of each function what the
//! original does.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use offlink_bitcode::{Bitcode, Description, GlobalKind, Linkage, Member, Node, Slice, Source};
use offlink_tests::{Sandbox, toolchains};

/// One in this many functions of a sample is in the slice that has only some.
const STRIDE: usize = 7;

/// The slice of the functions that `is_root` accepts by position and name, with all that they reach.
fn slice_of(bitcode: &[u8], is_root: impl Fn(usize, &[u8]) -> bool) -> Vec<u8> {
    let module = Bitcode::parse(bitcode).unwrap().modules().unwrap().remove(0);
    let source = Source::read(module).unwrap();
    let (globals, nodes): (_, Vec<Node>) = (&source.module.globals, source.graph().unwrap().nodes);
    let mut order = Vec::new();
    for (index, global) in globals.iter().enumerate() {
        let is_function = global.kind == GlobalKind::Function && global.is_definition();
        if is_function && is_root(index, global.name) {
            order.push(index as u32);
        }
    }
    let (mut seen, mut done) = (BTreeSet::from_iter(order.clone()), 0);
    while let Some(&index) = order.get(done) {
        let used = nodes[index as usize].uses.iter().map(|&(used, _)| used);
        order.extend(used.filter(|&used| seen.insert(used)));
        done += 1;
    }
    let member = |index: u32| Member {
        index,
        global: globals[index as usize].clone(),
        description: Description::Kept,
        only_traps: false,
    };
    let mut members = Vec::from_iter(order.into_iter().map(member));
    for (number, member) in members.iter_mut().enumerate() {
        // These are numbered through the file, and described with the line of their first use in it.
        if member.global.kind == GlobalKind::Variable && member.global.linkage() == Linkage::Private
        {
            member.global.rename(format!("private.{number}").into());
            member.description = Description::Dropped;
        }
    }
    source.write(&Slice { members, ..Slice::default() }).unwrap()
}

/// A module as LLVM prints it, with what it has numbered or named.
struct Listing<'text> {
    /// By `!N`, `#N`, `%TYPE`, or `@NAME` for a private variable.
    definitions: HashMap<&'text str, &'text str>,
    functions: BTreeMap<&'text str, &'text str>,
    /// For each of `definitions`, a digest of all that it reaches in some number of steps.
    digests: HashMap<&'text str, blake3::Hash>,
}

/// Metadata has cycles, so each node is described to this depth.
const DEPTH: usize = 12;

impl<'text> Listing<'text> {
    fn new(text: &'text str) -> Self {
        let mut definitions = HashMap::new();
        for line in text.lines() {
            if let Some((name, rest)) = line.trim_prefix("attributes ").split_once(" = ")
                && (name.starts_with(['!', '#', '%']) || rest.starts_with("private "))
            {
                let end = rest.find(", !dbg").filter(|_| name.starts_with('@'));
                definitions.insert(name, rest[..end.unwrap_or(rest.len())].trim_prefix("type "));
            }
        }
        let mut functions = BTreeMap::new();
        for rest in text.split("\ndefine ").skip(1) {
            let body = rest.split_once("\n}\n").unwrap().0;
            functions.insert(body.split_once('@').unwrap().1.split_once('(').unwrap().0, body);
        }
        let mut listing = Self { definitions, functions, digests: HashMap::new() };
        let cleaned =
            listing.definitions.iter().map(|(&name, text)| (name, without_what_slices_drop(text)));
        let cleaned = Vec::from_iter(cleaned.filter(|(name, _)| !name.starts_with('%')));
        for _ in 0..DEPTH {
            let digest = |text: &str| blake3::hash(listing.spelled_out(text).as_bytes());
            listing.digests = cleaned.iter().map(|(name, text)| (*name, digest(text))).collect();
        }
        listing
    }

    /// `text` with the body of each named type, and the digest of all else that is defined elsewhere.
    fn spelled_out(&self, mut text: &str) -> String {
        let mut result = String::new();
        while let Some(start) = text.find(['!', '#', '%', '@']) {
            result += &text[..start];
            let rest = &text[start + 1..];
            let length = match rest.strip_prefix('"') {
                Some(quoted) => quoted.find('"').map_or(0, |end| end + 2),
                None => rest
                    .find(|c: char| !c.is_alphanumeric() && !"_.$".contains(c))
                    .unwrap_or(rest.len()),
            };
            let name;
            (name, text) = text[start..].split_at(1 + length);
            match self.definitions.get(name) {
                Some(body) if name.starts_with('%') => result += &self.spelled_out(body),
                Some(_) => {
                    result += &self
                        .digests
                        .get(name)
                        .map_or_default(|digest| digest.to_hex()[..8].to_owned())
                }
                None => result += name,
            }
        }
        result + text
    }

    fn function(&self, name: &str) -> Vec<String> {
        // A comment lists a block's predecessors in the order of its uses.
        let lines = self.functions[name].lines().map(|line| line.split(" ; preds").next().unwrap());
        lines
            .map(|line| sorted_attachments(&self.spelled_out(&without_what_slices_drop(line))))
            .collect()
    }
}

fn without_what_slices_drop(text: &str) -> String {
    const FIELDS: [&str; 8] = [
        "checksumkind:",
        "checksum:",
        "enums:",
        "retainedTypes:",
        "globals:",
        "imports:",
        "atomGroup:",
        "!srcloc",
    ];
    let fields = text.split(", ").map(|field| field.trim_suffix(")"));
    let is_dropped =
        |field: &&str| FIELDS.iter().chain(&["comdat"]).any(|name| field.starts_with(name));
    let kept = Vec::from_iter(fields.filter(|field| !is_dropped(field))).join(", ");
    let words = kept.split(' ').filter(|word| !word.starts_with("comdat"));
    Vec::from_iter(words).join(" ")
}

/// LLVM prints kinds of attachment that it does not know in the order in which it has met them.
fn sorted_attachments(line: &str) -> String {
    let mut parts = Vec::from_iter(line.split(", !"));
    parts[1..].sort_unstable();
    parts.join(", !")
}

/// Has LLVM verify and print `bitcode`. Of LLVM 23 there is only the compiler.
fn printed(sandbox: &Sandbox, bitcode: &[u8]) -> String {
    sandbox.write("in.bc", bitcode);
    if sandbox.llvm < 23 {
        let ran = sandbox.run("opt -passes=verify -discard-value-names in.bc -o out.bc").ok();
        assert_eq!(ran.messages, "");
        // Without names, `%0` may be a value or a type.
        return sandbox
            .ok("opt -force-remove-attribute=optnone -passes=forceattrs,instnamer -S out.bc");
    }
    let module = Bitcode::parse(bitcode).unwrap().modules().unwrap().remove(0);
    let triple = String::from_utf8(module.triple).unwrap();
    let options = "-emit-llvm -disable-llvm-passes -discard-value-names -x ir in.bc -o -";
    sandbox.ok(&format!("clang -cc1 -triple {triple} {options}"))
}

/// `name` is for messages.
fn check(sandbox: &Sandbox, name: &str, bitcode: &[u8]) {
    let original = printed(sandbox, bitcode);
    let original = Listing::new(&original);
    let slice = printed(sandbox, &slice_of(bitcode, |_, _| true));
    let slice = Listing::new(&slice);
    assert!(original.functions.len() > 3, "{name}");
    assert!(slice.functions.keys().eq(original.functions.keys()), "{name}");
    for function in original.functions.keys() {
        let (ours, theirs) = (slice.function(function), original.function(function));
        let difference = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs);
        assert_eq!(
            (difference, ours.len()),
            (None, theirs.len()),
            "{function} in {name}, LLVM {}",
            sandbox.llvm
        );
    }

    // Its metadata may name globals that it lacks.
    let names = printed(sandbox, &slice_of(bitcode, |index, _| index % STRIDE == 0));
    assert!(
        Listing::new(&names).functions.keys().all(|name| original.functions.contains_key(name))
    );
}

const THRUST: &str = "#include <thrust/device_vector.h>\n#include <thrust/scan.h>\n#include <thrust/reduce.h>
    float f(thrust::device_vector<float> &v) { thrust::inclusive_scan(v.begin(), v.end(), v.begin()); return thrust::reduce(v.begin(), v.end()); }";
const ROCPRIM: &str = "#include <hip/hip_runtime.h>\n#include <iostream>\n#include <rocprim/device/device_reduce.hpp>\n#include <cassert>
    __global__ void k(int *p) { assert(*p); printf(\"%d\", atomicAdd(p, 1)); }
    void f(void *t, size_t n, float *p) { (void)rocprim::reduce(t, n, p, p, 9); }";

fn device_bitcode(sandbox: &Sandbox, file: &str, source: &str, flags: &str) -> Vec<u8> {
    sandbox.write(file, source);
    let common = "-w -std=c++17 -fgpu-rdc --offload-device-only -emit-llvm -c -o device.bc";
    sandbox.ok(&format!("{} {flags} {common} {file}", sandbox.clang()));
    sandbox.read("device.bc")
}

fn check_compiled_libraries(llvm: u32, options: &str) {
    let sandbox = Sandbox::with_llvm(llvm);
    let cuda = format!("--cuda-path={:?} -Xclang -target-sdk-version=12.0", toolchains::cuda(12));
    let flags = format!("{options} {cuda} --offload-arch=sm_80");
    check(&sandbox, "Thrust", &device_bitcode(&sandbox, "thrust.cu", THRUST, &flags));
    // Clang 23 cannot compile the packaged headers of HIP and rocPRIM.
    if llvm == 23 {
        return;
    }
    let rocm = format!("--rocm-path={:?} {}", toolchains::hip_root(), toolchains::rocm_flags());
    let flags = format!("{options} {rocm} --offload-arch=gfx90a --no-gpu-bundle-output");
    check(&sandbox, "rocPRIM", &device_bitcode(&sandbox, "rocprim.hip", ROCPRIM, &flags));
}

#[test]
fn slices_of_thrust_and_rocprim_say_what_the_originals_do() {
    check_compiled_libraries(22, "-O2 -g");
}

#[test]
#[ignore = "compiles Thrust and rocPRIM fifteen times"]
fn slices_of_thrust_and_rocprim_from_every_llvm_say_what_the_originals_do() {
    for llvm in 19..=23 {
        for options in ["-O2", "-O2 -g", "-O0 -g"] {
            check_compiled_libraries(llvm, options);
        }
    }
}

#[test]
fn slices_of_device_libraries_and_runtimes_say_what_the_originals_do() {
    let runtime_22 = toolchains::openmp_device_runtime_22();
    for (llvm, path) in [
        (19, toolchains::rocm_libraries().join("ockl.bc")),
        (20, toolchains::rocm_libraries().join("ocml.bc")),
        (19, toolchains::llvm(19).join("lib/libomptarget-nvptx-sm_80.bc")),
        (21, toolchains::llvm(19).join("lib/libomptarget-amdgpu-gfx90a.bc")),
        (22, runtime_22.join("amdgcn-amd-amdhsa/libompdevice.a")),
        (23, runtime_22.join("nvptx64-nvidia-cuda/libompdevice.a")),
    ] {
        let sandbox = Sandbox::with_llvm(llvm);
        let reader = if path.extension().is_some_and(|end| end == "a") { "ar p" } else { "cat" };
        sandbox.ok(&format!("sh -c '{reader} {path:?} > library.bc'"));
        if llvm < 23 {
            sandbox.ok("opt -passes=name-anon-globals library.bc -o library.bc");
        }
        check(&sandbox, &path.display().to_string(), &sandbox.read("library.bc"));
    }
}

/// The kernel `k`, between declarations that it does not use.
fn among(before: &str, after: &str) -> String {
    let kernel = include_str!("../support/sliced_kernel.hip");
    format!(
        "extern \"C\" __attribute__((device)) void say(const char *);\n{before}\n#line 100\n{kernel}\n{after}"
    )
}

#[test]
fn a_slice_has_the_same_bytes_whatever_else_is_in_its_file() {
    let neighbours = Vec::from_iter(include_str!("../support/neighbours.hip").lines().skip(1));
    let mut random = fastrand::Rng::with_seed(14);
    for (llvm, flags) in [(19, "-O2 -g"), (22, "-O2 -g"), (22, "-O0 -g"), (23, "-O2 -g")] {
        let sandbox = Sandbox::with_llvm(llvm);
        let flags =
            format!("{flags} -nogpuinc -nogpulib --offload-arch=gfx90a --no-gpu-bundle-output");
        let slice = |source: &str| {
            let bitcode = device_bitcode(&sandbox, "k.hip", source, &flags);
            slice_of(&bitcode, |_, name| name == b"k")
        };
        let alone = slice(&among("", ""));
        for _ in 0..4 {
            let mut chosen = random.choose_multiple(neighbours.iter().copied(), 5);
            random.shuffle(&mut chosen);
            let (before, after) = chosen.split_at(random.usize(..=5));
            let source = among(&before.join("\n"), &after.join("\n"));
            assert!(slice(&source) == alone, "LLVM {llvm} {flags}:\n{source}");
        }
        for (old, new) in [("3.5f", "4.5f"), ("\"text\"", "\"test\""), ("  int sum", "\n  int sum")]
        {
            assert!(slice(&among("", "").replace(old, new)) != alone, "{old}");
        }
    }
}
