//! Holds offlink against `nvcc -dlink`, on seeded random links.
//!
//! nvcc compiles slowly, so each seed gives a small pool of objects, and many links are drawn from it.
//! `OFFLINK_TEST_NVCC_SEEDS=FIRST-LAST` sets the seeds of the slow test.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;
use offlink_formats::SymbolState;
use offlink_tests::Sandbox;

use crate::nvcc::{runtime, with_cuda};
use crate::support::images;

const POOL_SIZE: usize = 8;

/// How an object is compiled. Each serves sm_80 and sm_86, with or without LTO.
const USUAL_FLAGS: [&str; 8] = [
    "-gencode arch=compute_80,code=sm_80",
    "-gencode arch=compute_80,code=[sm_80,lto_80] -gencode arch=compute_90,code=[sm_90,lto_90]",
    "-gencode arch=compute_80,code=[compute_80,lto_80] -maxrregcount=24",
    "-gencode arch=compute_75,code=[sm_75,compute_75] -Xptxas -O1",
    "-gencode arch=compute_80,code=[sm_80,lto_80] -gencode arch=compute_86,code=compute_86",
    "-arch=sm_80 -G",
    "-arch=sm_80",
    "-gencode arch=compute_80,code=[sm_80,lto_80] -gencode arch=compute_86,code=sm_86",
];
const ONLY_IR: &str = "-gencode arch=compute_80,code=lto_80";
const OTHER_GPU: &str = "-gencode arch=compute_90a,code=sm_90a";

const GPUS: [&str; 7] = [
    "-arch=sm_80",
    "-arch sm_86",
    "--generate-code=arch=compute_80,code=[compute_80,sm_80]",
    "-arch=compute_80 -code=sm_80,sm_86",
    "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=compute_90",
    "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90",
    "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=sm_90a",
];
const OPTIONS: [&str; 9] = [
    "-maxrregcount=32",
    "-Xptxas -O1",
    "-Xnvlink --ignore-host-info",
    "-Xnvlink -kernels-used=_a",
    "-Xnvlink -suppress-stack-size-warning",
    "-Xfatbin -compress-all",
    "-lineinfo",
    "-O3 -std=c++17 -DX=1 --use_fast_math",
    "-cudadevrt none",
];

/// nvcc's errors for links that offlink does: `-G` beside a recorded `-O1`, LTO without cudadevrt, and IR
/// alone without `-dlto`.
const NEEDLESS: [&str; 3] = ["Optimized debugging", "expected libcudadevrt", "use -dlto"];

#[test]
fn links_are_those_of_nvcc_12() {
    compare(12, 1, 16);
}

#[test]
fn links_are_those_of_nvcc_13() {
    compare(13, 2, 16);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_links_are_those_of_nvcc() {
    let seeds = std::env::var("OFFLINK_TEST_NVCC_SEEDS").unwrap_or("3-10".into());
    let (first, last) = seeds.split_once('-').expect("FIRST-LAST");
    for seed in first.parse().unwrap()..=last.parse::<u64>().unwrap() {
        compare(12 + seed as u32 % 2, seed, 40);
    }
}

fn compare(cuda: u32, seed: u64, links: usize) {
    let (sandbox, mut random) = (with_cuda(cuda), Rng::with_seed(seed));
    let pool = Vec::from_iter((0..POOL_SIZE).map(|number| compile(&sandbox, number, &mut random)));
    sandbox.compile("main.c", "int main(void) { return 0; }", "");
    sandbox.compile("plain.c", "int plain;", "");
    sandbox.ok("offlink shims --linker linker");
    let (mut compared, mut wrong) = (0, String::new());
    for _ in 0..links {
        let link = Link::draw(&sandbox, &pool, &mut random);
        match link.compare(&sandbox) {
            Ok(has_linked) => compared += usize::from(has_linked),
            Err(problem) => writeln!(wrong, "\n{}\n{problem}", link.description).unwrap(),
        }
    }
    assert!(wrong.is_empty(), "CUDA {cuda}, seed {seed}, {pool:#?}\n{wrong}");
    assert!(compared >= links / 2, "nvcc did only {compared} of {links} links");
}

/// An object of the pool.
#[derive(Debug)]
struct Module {
    flags: &'static str,
    /// The one whose device function and variable it uses.
    callee: Option<usize>,
}

/// Many names are parts of others, which nvlink's `--kernels-used` would not tell apart.
fn compile(sandbox: &Sandbox, n: usize, random: &mut Rng) -> Module {
    let flags = match POOL_SIZE - n {
        1 => ONLY_IR,
        2 => OTHER_GPU,
        _ => USUAL_FLAGS[(n + random.usize(..3)) % USUAL_FLAGS.len()],
    };
    let callee = (n > 0 && flags != OTHER_GPU && random.bool())
        .then(|| random.usize(..n.min(POOL_SIZE - 2)));
    let call = callee.map_or("0".into(), |other| format!("f{other}(v{other})"));
    let declared = callee.map_or_default(|other| {
        format!("__device__ float f{other}(float); extern __device__ int v{other};")
    });
    let mut source = format!(
        "#ifdef __CUDA_ARCH__
         #define ARCH __CUDA_ARCH__
         #else
         #define ARCH 9
         #endif
         {declared}
         __device__ int v{n} = 1;
         __device__ float f{n}(float x) {{ return x * v{n} + {n}; }}\n"
    );
    let mut host = String::new();
    let busy = "float a[30]; for (int i = 0; i < 30; i++) a[i] = p[i]; \
                for (int j = 0; j < p[0]; j++) for (int i = 0; i < 30; i++) p[j] += a[i] * j;";
    let launch = |kernel: &str| format!("{kernel}<<<1, 1>>>(nullptr);");
    let address = |variable: &str| format!("cudaGetSymbolAddress(&p, {variable});");
    let features = [
        (
            format!("extern \"C\" __global__ void k{n}(float *p) {{ *p = {call}; }}"),
            launch(&format!("k{n}")),
        ),
        (
            format!("extern \"C\" __global__ void k{n}_a(float *p) {{ {busy} }}"),
            launch(&format!("k{n}_a")),
        ),
        (format!("static __global__ void own_a(float *p) {{ *p = f{n}(*p); }}"), launch("own_a")),
        (
            "template <int N> __global__ void each(float *p) { *p = N; }".into(),
            launch(&format!("each<{}>", n % 3)),
        ),
        (
            format!(
                "__constant__ float c{n}[5000]; namespace ns {{ __global__ void t{n}(float *p) {{ *p = c{n}[(int)*p]; }} }}"
            ),
            launch(&format!("ns::t{n}")),
        ),
        (
            format!(
                "__global__ void s{n}(float *p) {{ __shared__ float s[{n} + ARCH]; s[(int)*p] = 1; *p = s[2]; }}"
            ),
            launch(&format!("s{n}")),
        ),
        (format!("__device__ int v{n}_more;"), address(&format!("v{n}_more"))),
        ("static __constant__ int hidden[3];".into(), address("hidden")),
        (format!("__managed__ int m{n};"), format!("m{n} = 1;")),
    ];
    for (device, naming) in features {
        if random.u8(..3) > 0 {
            writeln!(source, "{device}").unwrap();
            host += if random.bool() { &naming } else { "" };
        }
    }
    if random.u8(..6) == 0 && flags != OTHER_GPU {
        source += &format!(
            "__global__ void child{n}(float *) {{}}
             __global__ void parent{n}(float *p) {{ child{n}<<<1, 1>>>(p); }}\n"
        );
        host += &launch(&format!("parent{n}"));
    }
    host += &if random.bool() { address(&format!("v{n}")) } else { String::new() };
    writeln!(source, "void host{n}() {{ void *p; {host} }}").unwrap();
    sandbox.nvcc(&format!("m{n}"), &source, &format!("-w {flags}"));
    Module { flags, callee }
}

struct Link {
    options: String,
    inputs: String,
    description: String,
    /// Whether all members have code for sm_80, so that offlink's host link takes them too.
    has_only_usual_members: bool,
    has_only_ir: bool,
}

impl Link {
    fn draw(sandbox: &Sandbox, pool: &[Module], random: &mut Rng) -> Self {
        let mut chosen = BTreeSet::from([random.usize(..POOL_SIZE - 2)]);
        chosen.extend((0..POOL_SIZE).filter(|_| random.u8(..3) == 0));
        let is_complete = random.u8(..8) > 0;
        for number in (0..POOL_SIZE).rev() {
            if is_complete && chosen.contains(&number) {
                chosen.extend(pool[number].callee);
            }
        }
        let has_only_ir = chosen.iter().any(|&number| pool[number].flags == ONLY_IR);
        let mut files = Vec::from_iter(chosen.iter().map(|number| format!("m{number}.o")));
        files.extend((random.u8(..4) == 0).then(|| "plain.o".into()));
        random.shuffle(&mut files);
        // The objects, and the members of two archives.
        let mut places = [const { String::new() }; 3];
        for file in files {
            places[random.usize(..3)] += &format!(" {file}");
        }
        let mut inputs = places[0].clone();
        sandbox.ok("rm -f liba.a libb.a");
        for (members, archive, named) in [(1, "liba.a", " liba.a"), (2, "libb.a", " -L. -lb")] {
            if !places[members].is_empty() {
                sandbox.ok(&format!("ar rc {archive} {}", places[members]));
                // nvcc wants at least one file.
                let named = if inputs.is_empty() { &format!(" {archive}") } else { named };
                inputs += named;
            }
        }
        let mut options = GPUS[random.usize(..GPUS.len())].to_owned();
        match random.u8(..6) {
            _ if has_only_ir => options += " -dlto",
            0 | 1 => options += " -dlto",
            2 => options += " -G",
            _ => {}
        }
        // With LTO, nvlink 12.4 overlooks the cubins for sm_90a in nvcc's objects.
        if sandbox.cuda == 12 && options.contains("-dlto") && chosen.contains(&(POOL_SIZE - 2)) {
            options = options.replace("90a", "86").replace("90", "86");
        }
        for option in OPTIONS.iter().filter(|_| random.u8(..8) == 0) {
            options += &format!(" {option}");
        }
        let other = format!("m{}.o", POOL_SIZE - 2);
        Self {
            description: format!("{options}{inputs}; liba.a:{}; libb.a:{}", places[1], places[2]),
            has_only_usual_members: !places[1..].concat().contains(&other),
            options,
            inputs,
            has_only_ir,
        }
    }

    /// Whether nvcc could link it; or how offlink differs.
    fn compare(&self, sandbox: &Sandbox) -> Result<bool, String> {
        let Self { options, inputs, .. } = self;
        let by_nvcc = sandbox.run(&format!("nvcc -dlink {options} {inputs} -o nvcc.o"));
        let by_offlink =
            sandbox.run(&format!("offlink device-link {options} {inputs} -o offlink.o"));
        let lacks_gpu = by_nvcc.messages.contains("SM Arch");
        match (by_nvcc.status.success(), by_offlink.status.success()) {
            (true, true) => {}
            (false, false) => return Ok(false),
            // nvcc only warns of a kernel that is launched and is in no image.
            (true, false) if lacks_gpu && by_offlink.messages.contains("is in no device image") => {
                return Ok(false);
            }
            (false, true) if NEEDLESS.iter().any(|it| by_nvcc.messages.contains(it)) => {
                return Ok(false);
            }
            _ => return Err(format!("nvcc: {}offlink: {}", by_nvcc.messages, by_offlink.messages)),
        }
        if lacks_gpu != by_offlink.messages.contains("there is no code for") && !self.has_only_ir {
            return Err(format!("nvcc: {}offlink: {}", by_nvcc.messages, by_offlink.messages));
        }
        let host_link = |object: &str, output: &str| {
            let group = format!("-Wl,--start-group {inputs} -Wl,--end-group");
            sandbox.ok(&format!("cc main.o {object} {group} {} -o {output}", runtime(sandbox)));
            facts(sandbox, output)
        };
        let expected = host_link("nvcc.o", "by-nvcc");
        same("device-link", &expected, &host_link("offlink.o", "by-offlink"))?;

        if self.has_only_usual_members {
            if !options.contains("kernels-used") {
                sandbox.ok("offlink check --require-offlink by-offlink");
            }
            // As a shared library, so that no object of another compiler is needed for `main`.
            let recorder = format!(
                "{:?} -Xlinker -rpath={:?}",
                sandbox.path("librecorder.so"),
                sandbox.path("")
            );
            let line = format!(
                "linker/nvcc -shared {options} {inputs} {recorder} -cudart shared -o libdriven.so"
            );
            sandbox.ok(&format!("./{line}"));
            let mut expected = expected;
            expected.remove(REGISTRATION);
            same("nvcc's host link", &expected, &image_facts(sandbox, "libdriven.so"))?;
        }
        Ok(true)
    }
}

/// For each image, and for the registration, what is in it.
type Facts = BTreeMap<String, BTreeSet<String>>;
const REGISTRATION: &str = "registration";

fn facts(sandbox: &Sandbox, program: &str) -> Facts {
    let mut facts = image_facts(sandbox, program);
    let calls = sandbox.ok(&format!("./{program}"));
    let mut counts = BTreeMap::new();
    for call in calls.lines() {
        *counts.entry(call).or_insert(0) += 1;
    }
    let calls = counts.iter().map(|(call, count)| format!("{count} x {call}"));
    facts.insert(REGISTRATION.into(), calls.collect());
    facts
}

fn image_facts(sandbox: &Sandbox, file: &str) -> Facts {
    let mut facts = Facts::new();
    for image in images(sandbox, file) {
        let mut lines = BTreeSet::from([format!(
            "from CUDA {:?}, for a debugger: {}",
            image.cuda_release(),
            image.is_marked_for_debugger
        )]);
        for kernel in image.kernels().unwrap() {
            let name = String::from_utf8_lossy(kernel.name);
            let resources = [kernel.code_size, kernel.registers, kernel.shared, kernel.scratch];
            lines.insert(format!("kernel {name} {resources:?}"));
        }
        for symbol in image.symbols().unwrap() {
            if symbol.state != SymbolState::Undefined && !symbol.function {
                lines.insert(format!("variable {}", String::from_utf8_lossy(symbol.name)));
            }
        }
        facts.insert(image.target.to_string(), lines);
    }
    facts
}

fn same(way: &str, expected: &Facts, found: &Facts) -> Result<(), String> {
    let lines = |facts: &Facts| -> BTreeSet<String> {
        let each = facts.iter().flat_map(|(place, lines)| lines.iter().map(move |it| (place, it)));
        each.map(|(place, line)| format!("{place}: {line}")).collect()
    };
    let (expected, found) = (lines(expected), lines(found));
    let [lacking, more] =
        [&expected - &found, &found - &expected].map(|it| Vec::from_iter(it.into_iter().take(6)));
    if lacking.is_empty() && more.is_empty() {
        return Ok(());
    }
    Err(format!("{way} lacks {lacking:#?}\nand adds {more:#?}"))
}
