//! Every role and command beside its peer, on inputs that nothing was tuned to.

use anyhow::Result;
use offlink_tests::{Sandbox, toolchains};

use super::inputs::{
    NUMBER, compile_all, compile_once, math_flags, math_objects, math_source, numbered_archive,
};
use super::{remark, row};
use crate::demo;
use crate::measure::{WrapperLine, cold, duration, medians, once};

pub fn cold_links(sandbox: &mut Sandbox) -> Result<()> {
    type Input = fn(&Sandbox) -> Result<String>;
    let inputs: [(&str, usize, Input); 10] = [
        ("Debug build (-O0 -g), HIP, 16 files", 3, |s| debug_build(s, "hip", "gfx90a")),
        ("Debug build (-O0 -g), CUDA, 16 files", 9, |s| debug_build(s, "cu", "sm_80")),
        ("Fortran on the CPU device, 16 files", 9, fortran),
        ("8 architectures, HIP, 4 files", 3, |s| {
            Ok(format!(
                "-O2 -shared {}",
                math_objects(s, 4, "gfx906,gfx908,gfx90a,gfx942,gfx1030,gfx1100,gfx1101,gfx1200")
            ))
        }),
        ("8 architectures, CUDA, 2 files", 9, |s| {
            demo::gpu(s, "cu", "sm_60,sm_61,sm_70,sm_75,sm_80,sm_86,sm_89,sm_90")
        }),
        ("One huge file, HIP, 128 kernels", 3, |s| {
            compile_once(
                s,
                "huge.hip",
                &(0..32).map(|file| math_source(file, 0)).collect::<String>(),
                &math_flags("gfx90a"),
            );
            Ok("-O2 -shared huge.o".into())
        }),
        ("One huge file, OpenMP on gfx90a (LLVM 19), 128 kernels", 1, huge_openmp),
        ("Long C++ names (2 KB), HIP, 800 kernels", 3, long_names),
        ("GNU ld as the host linker, OpenMP, 2 files", 21, |s| {
            Ok(demo::openmp(s)? + " -fuse-ld=bfd")
        }),
        ("GNU ld as the host linker, HIP, 2 files", 21, |s| {
            Ok(demo::gpu(s, "hip", "gfx90a")? + " -fuse-ld=bfd")
        }),
    ];
    let mut product = 1.0;
    for (index, (work, rounds, make)) in inputs.iter().enumerate() {
        let mut sandbox = Sandbox::at(&sandbox.path(index.to_string()));
        sandbox.llvm = if work.contains("LLVM 19") { 19 } else { 22 };
        let line = WrapperLine::new(&sandbox, &make(&sandbox)?)?;
        product *= row(work, cold(&sandbox, &line, *rounds)?, "");
    }
    remark(
        "Cold links of the sweep",
        &format!("geometric mean {:.2}x", product.powf(1.0 / inputs.len() as f64)),
    );
    Ok(())
}

fn debug_build(sandbox: &Sandbox, extension: &str, arch: &str) -> Result<String> {
    let source = |file| {
        format!(
            "template <int N> struct Vector {{ float v[N];
               __device__ Vector operator*(const Vector &o) const {{ Vector r; for (int i = 0; i < N; i++) r.v[i] = v[i] * o.v[N - 1 - i]; return r; }}
               __device__ float sum() const {{ float s = 0; for (float x : v) s += x; return s; }} }};
             template <int N> __device__ float power(const float *p) {{ auto &a = *(const Vector<N> *)p; return (a * a).sum() + power<N - 1>(p); }}
             template <> __device__ inline float power<0>(const float *) {{ return 1; }}
             __global__ void debug{file}(float *p) {{ p[0] = power<{}>(p); }}",
            8 + file
        )
    };
    let sources = (0..16).map(|file| (format!("debug{file}.{extension}"), source(file)));
    Ok(format!(
        "-O0 -g -shared {}",
        compile_all(sandbox, sources.collect(), &format!("-O0 -g --offload-arch={arch}"))
    ))
}

fn fortran(sandbox: &Sandbox) -> Result<String> {
    let offload = "-O2 -fPIC -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu";
    compile_once(sandbox, "device.c", include_str!("../../../examples/make/cpu_device.c"), offload);
    for file in (0..16).filter(|file| !sandbox.path(format!("f{file}.o")).exists()) {
        let source = format!(
            "subroutine smooth{file}(a, n)\n integer :: n, i\n real :: a(n)\n !$omp target map(a)\n do i = 2, n - 1\n \
             a(i) = (a(i - 1) + a(i + 1)) / {file}.5\n end do\n !$omp end target\nend subroutine\n"
        );
        sandbox.write(format!("f{file}.f90"), source);
        sandbox.ok(&format!("flang {offload} -c f{file}.f90"));
    }
    let objects: String = (0..16).map(|file| format!("f{file}.o ")).collect();
    Ok(format!("-O2 -shared device.o {objects} {}", sandbox.openmp_runtime()))
}

fn huge_openmp(sandbox: &Sandbox) -> Result<String> {
    let flags = format!("-O2 -w --offload-arch=gfx90a -nogpuinc {}", toolchains::rocm_flags());
    compile_once(
        sandbox,
        "huge.omp",
        &(0..32).map(super::split::light_kernels).collect::<String>(),
        &flags,
    );
    Ok(format!("-fopenmp {flags} -shared huge.o -L{:?}", toolchains::llvm(19).join("lib")))
}

fn long_names(sandbox: &Sandbox) -> Result<String> {
    let source = |file| {
        let uses: String = (0..50)
            .map(|n| {
                format!(
                    "template __global__ void run<Policy{0}<{file}>, {n}>(int *);\n",
                    "Range".repeat(400)
                )
            })
            .collect();
        format!(
            "template <int> struct Policy{} {{}}; template <class, int N> __global__ void run(int *p) {{ p[N] = {file}; }}\n{uses}",
            "Range".repeat(400)
        )
    };
    Ok(format!(
        "-O2 -shared {}",
        compile_all(
            sandbox,
            (0..16).map(|file| (format!("long{file}.hip"), source(file))).collect(),
            "-O2"
        )
    ))
}

pub fn many_members(sandbox: &mut Sandbox) -> Result<()> {
    compile_once(sandbox, "member.c", &format!("int f{NUMBER}(void) {{ return 1; }}"), "");
    numbered_archive(sandbox, "libhost.a", &sandbox.read("member.o"), 50_000)?;
    let line =
        WrapperLine::new(sandbox, &format!("{} libhost.a", demo::gpu(sandbox, "hip", "gfx90a")?))?;
    row("50,000 archive members without device code", cold(sandbox, &line, 7)?, "");
    Ok(())
}

/// What a link without device code pays for going through offlink.
pub fn as_linker(sandbox: &mut Sandbox) -> Result<()> {
    sandbox.ok("offlink shims --linker as");
    compile_once(sandbox, "hello.cpp", "#include <iostream>\nint main() { std::cout << 1; }", "");
    let llvm = toolchains::llvm(22).join("lib");
    let archives = sandbox
        .list(&llvm.to_string_lossy())
        .into_iter()
        .filter(|name| name.starts_with("libFortran") && name.ends_with(".a"));
    let archives: String = archives.map(|name| format!("{:?} ", llvm.join(name))).collect();
    let libraries =
        format!("{archives} {:?}", toolchains::cuda(13).join("lib64/libnvptxcompiler_static.a"));
    for (work, arguments, rounds) in [
        ("C++ hello, GNU ld", "-fuse-ld=bfd", 41),
        ("C++ hello, lld", "-fuse-ld=lld", 61),
        ("C++ hello, mold", "-fuse-ld=mold", 61),
        ("C++ hello, static, lld", "-fuse-ld=lld -static", 41),
        (
            "archives with 145 MB of indexes, lld",
            &format!("-fuse-ld=lld -u nvPTXCompilerCreate {libraries}"),
            31,
        ),
    ] {
        let link = |shims: &str| once(sandbox, &format!("g++ {shims} hello.o {arguments} -o app"));
        let costs = medians(rounds, [&|| link(""), &|| link("-Bas")])?;
        let extra = costs[1].seconds - costs[0].seconds;
        row(
            &format!("As the linker: {work}"),
            costs,
            &format!("{:+.1} ms, {:+.1}%", extra * 1e3, extra / costs[0].seconds * 100.0),
        );
    }
    Ok(())
}

fn compare(sandbox: &Sandbox, work: &str, theirs: &str, ours: &str) -> Result<()> {
    row(work, medians(11, [&|| once(sandbox, theirs), &|| once(sandbox, ours)])?, "");
    Ok(())
}

pub fn commands(sandbox: &mut Sandbox) -> Result<()> {
    small_commands(sandbox)?;
    as_nvcc(sandbox)?;
    growth(sandbox)
}

fn small_commands(sandbox: &Sandbox) -> Result<()> {
    let compare = |work: &str, theirs: &str, ours: &str| compare(sandbox, work, theirs, ours);
    let root = toolchains::cuda(12);
    sandbox.nvcc("a", "__device__ int f(); __global__ void k(int *p) { *p = f(); }", "-arch=sm_80");
    sandbox.nvcc("b", "__device__ int f() { return 1; }", "-arch=sm_80");
    let nvcc = format!(
        "nvcc -I{:?} -L{:?} -arch=sm_80 -dlink a.o b.o -o out.o",
        root.join("include"),
        root.join("lib64")
    );
    compare(
        "device-link, beside nvcc -dlink",
        &nvcc,
        "OFFLINK_CACHE=off offlink device-link a.o b.o -o out.o",
    )?;
    let inputs = demo::gpu(sandbox, "hip", "gfx90a")?;
    let relocatable = WrapperLine::new(sandbox, "-O2 -r main.o scale.o -o out.o")?;
    let ours = "OFFLINK_CACHE=off offlink device-link -r main.o scale.o -o out.o";
    compare("device-link -r, beside the wrapper's -r", &relocatable.upstream(""), ours)?;
    compare(
        "inspect on an object, beside llvm-objdump",
        "llvm-objdump --offloading main.o",
        "offlink inspect main.o",
    )?;
    sandbox.link(&inputs).ok();
    compare("check, beside llvm-objdump", "llvm-objdump --offloading app", "offlink check app")?;
    remark("doctor", &duration(medians(5, [&|| once(sandbox, "offlink doctor")])?[0].seconds));
    remark(
        "shims",
        &duration(medians(5, [&|| once(sandbox, "offlink shims --linker as")])?[0].seconds),
    );
    Ok(())
}

/// The shim in nvcc's place, with the cache off.
fn as_nvcc(sandbox: &Sandbox) -> Result<()> {
    let code = "-gencode arch=compute_80,code=[sm_80,lto_80]";
    let caller = "__device__ int f(); __global__ void k(int *p) { *p = f(); }
                  void launch() { k<<<1, 1>>>(0); }";
    sandbox.nvcc("caller", caller, code);
    sandbox.nvcc("callee", "__device__ int f() { return 1; }", code);
    sandbox.ok("offlink shims --linker as");
    for (work, arguments) in [
        ("-dlink", "-dlink caller.o callee.o -o out.o"),
        ("-dlink -dlto", "-dlink -dlto caller.o callee.o -o out.o"),
        ("a whole link", "-shared caller.o callee.o -o out.so"),
        ("what it only passes on", "--version"),
    ] {
        let nvcc = format!("{} -arch=sm_80 {arguments}", sandbox.nvcc_driver());
        let ours = format!("OFFLINK_CACHE=off ./as/{nvcc}");
        compare(sandbox, &format!("As nvcc, 2 files: {work}"), &nvcc, &ours)?;
    }
    Ok(())
}

/// The CPU time of commands that have no peer, at two sizes. Ten times the time is linear.
fn growth(sandbox: &Sandbox) -> Result<()> {
    const SIZES: [usize; 2] = [300, 3000];
    let report = |work: &str, line: &str| {
        let [small, large] = SIZES.map(|size| line.replace("SIZE", &size.to_string()));
        let costs = medians(5, [&|| once(sandbox, &small), &|| once(sandbox, &large)])?;
        let [small, large] = costs.map(|cost| cost.cpu_seconds);
        let text = format!("{} and {}: {:.1}x", duration(small), duration(large), large / small);
        remark(&format!("CPU time for 300 and 3,000 {work}"), &text);
        anyhow::Ok(())
    };
    let link = "offlink --linker-path=ld.lld -shared";
    let member = format!("__global__ void kernel_{NUMBER}(int *p) {{ *p = 1; }}");
    compile_once(sandbox, "member.hip", &member, "");
    for size in SIZES {
        let sources = (0..2).map(|file| (format!("in{size}-{file}.hip"), inline_chain(size, file)));
        compile_all(sandbox, sources.collect(), "-Xclang -disable-llvm-passes");
        numbered_archive(sandbox, &format!("lib{size}.a"), &sandbox.read("member.o"), size)?;
        sandbox.ok(&format!("{link} --whole-archive lib{size}.a -o lib{size}.so"));
    }
    report(
        "inline functions over static ones: cutting the job",
        &format!("OFFLINK_CACHE=off {link} --dry-run inSIZE-0.o inSIZE-1.o"),
    )?;
    for (work, line) in [
        ("explain", "offlink explain libSIZE.so"),
        ("check", "offlink check libSIZE.so"),
        ("inspect --kernels", "offlink inspect --kernels libSIZE.a"),
        ("inspect --diff", "offlink inspect --diff libSIZE.so libSIZE.so"),
        ("a warm link", &format!("{link} --whole-archive libSIZE.a -o libSIZE.so")),
    ] {
        report(&format!("files of one kernel: {work}"), line)?;
    }
    Ok(())
}

/// A file with its own copy of `count` inline functions, which enter a chain of static ones.
fn inline_chain(count: usize, file: usize) -> String {
    let mut source = String::from("static __device__ int step0(int x) { return x; }\n");
    let mut calls = String::new();
    for n in 1..=count {
        source += &format!(
            "static __device__ int step{n}(int x) {{ return step{}(x) * {n}; }}
             inline __device__ int entry{n}(int x) {{ return step{n}(x); }}\n",
            n - 1
        );
        calls += &format!("p[{n}] = entry{n}(p[{n}]);\n");
    }
    source + &format!("__global__ void chain{file}(int *p) {{ {calls} }}")
}

pub fn full_cache(sandbox: &mut Sandbox) -> Result<()> {
    let line = WrapperLine::new(sandbox, &demo::gpu(sandbox, "hip", "gfx90a")?)?;
    let first = || {
        sandbox.ok("offlink cache clear");
        once(sandbox, &line.offlink(""))
    };
    let [upstream, first] = medians(11, [&|| once(sandbox, &line.upstream("")), &first])?;
    let cpu = [upstream, first].map(|cost| duration(cost.cpu_seconds)).join(" and ");
    row("An empty cache: two HIP files", [upstream, first], &format!("CPU time {cpu}"));
    let root = format!("cache/offlink/{}", sandbox.list("cache/offlink")[0]);
    (0..100_000).for_each(|number| {
        sandbox.write(format!("{root}/{:02x}/{number:062x}", number % 256), "entry")
    });
    let miss = |variables| once(sandbox, &line.missing_the_cache(variables));
    let [upstream, hit, missed] = medians(
        21,
        [&|| once(sandbox, &line.upstream("")), &|| once(sandbox, &line.offlink("")), &|| miss("")],
    )?;
    row("A cache of 100,000 entries: a hit", [upstream, hit], "");
    row("The same: a miss", [upstream, missed], "");
    remark("The same: cache stats", &duration(once(sandbox, "offlink cache stats")?.seconds));
    // The ledger is how a link learns that the cache is full.
    let evicting = || {
        sandbox.write(format!("{root}/sizes"), 410_000_000u64.to_le_bytes());
        miss("OFFLINK_CACHE_SIZE=410MB")
    };
    row("The same: a miss that evicts", [upstream, medians(21, [&evicting])?[0]], "");
    remark("The same: cache clear", &duration(once(sandbox, "offlink cache clear")?.seconds));
    Ok(())
}

/// On a network file system each of these calls may cost a round trip.
pub fn system_calls(sandbox: &mut Sandbox) -> Result<()> {
    let count = |line: &str| -> Result<String> {
        let program = offlink_tests::build_offlink("release");
        let line = line.replacen(" offlink ", &format!(" {program:?} "), 1);
        once(
            sandbox,
            &format!("strace -f -qq -e trace=%file,getdents64 -e signal=none -o calls env {line}"),
        )?;
        let calls = String::from_utf8_lossy(&sandbox.read("calls")).into_owned();
        let lacks = |call: &str, parts: &[&str]| !parts.iter().any(|part| call.contains(part));
        let named = calls
            .lines()
            .filter(|call| lacks(call, &["\"/proc/", "\"/sys/", "resumed>", ", \"\", "]));
        let temporary = format!("\"{}", sandbox.path("tmp").display());
        let elsewhere = ["\"/usr", "\"/lib", "\"/bin", "\"/etc", "\"/dev", &temporary];
        let users = named.clone().filter(|call| lacks(call, &elsewhere));
        Ok(format!("{} ({} outside the system's folders and TMPDIR)", named.count(), users.count()))
    };
    let many = format!("-O2 -shared {} -o app", math_objects(sandbox, 32, "gfx90a"));
    for (work, arguments) in [("32 HIP files", many), ("two OpenMP files", demo::openmp(sandbox)?)]
    {
        let line = WrapperLine::new(sandbox, &arguments)?;
        once(sandbox, &line.offlink(""))?;
        let [upstream, cold, warm] =
            [line.upstream(""), line.offlink("OFFLINK_CACHE=off"), line.offlink("")]
                .map(|line| count(&line));
        remark(
            &format!("Calls that name a file, {work}"),
            &format!("upstream {}; offlink cold {}; warm {}", upstream?, cold?, warm?),
        );
    }
    Ok(())
}
