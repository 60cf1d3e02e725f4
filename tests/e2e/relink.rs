//! What a relink compiles again after the edits that people make, and that its result is a cold link's.

use bstr::ByteSlice;
use offlink_tests::kernels::kernels;
use offlink_tests::{Sandbox, toolchains};

use crate::split::link_logged;
use crate::support::*;

/// How every placeholder starts.
const PLACEHOLDER: &str = "70771145";

/// The number of pieces with code that a link's `log` says were compiled.
pub fn compiled(log: &str) -> usize {
    let is_of_code = |line: &&str| {
        let is_lto = line.contains("): ld.lld: ") || line.contains("): clang-nvlink-wrapper: ");
        is_lto && line.contains("cache miss") && !line.contains("(data)")
    };
    log.lines().filter(is_of_code).count()
}

/// Links `output` with the cache and without, and returns how many pieces with code the first compiled.
#[track_caller]
fn relink(sandbox: &Sandbox, inputs: &str, output: &str) -> usize {
    let line = sandbox.link_line(&format!("{inputs} -o {output}"));
    sandbox.ok(&format!("OFFLINK_CACHE=off OFFLINK_SPLIT=max {line}"));
    let cold = sandbox.read(output);
    let log = link_logged(sandbox, "max", &format!("{inputs} -o {output}"));
    assert!(sandbox.read(output) == cold, "the warm link differs:\n{log}");
    assert!(!cold.contains_str(PLACEHOLDER), "a placeholder is left");
    compiled(&log)
}

const HEADER: &str = "extern \"C\" __device__ __attribute__((weak, noinline)) void stop(const char *why) { *(const char *volatile *)8 = why; }
template <class F> __global__ void each(F f) { f(); }
inline __device__ float rare(float x) { return x * 1.5f; }
inline __device__ float unused() { return 1; }
";

/// A file with a static kernel over a static variable, and a lambda that asserts.
fn unit(name: &str, value: &str) -> String {
    format!(
        "#include \"common.h\"
static __device__ float state[2];
static __global__ void kernel(float *p) {{ state[*p > 0] += {value}; *p = *state; }}
int {name}(float *p) {{
  kernel<<<1, 1>>>(p);
  each<<<1, 1>>>([=] __device__ {{ if (*p < 0) stop(\"negative\"); }});
  return 0;
}}
"
    )
}

#[test]
fn only_kernels_whose_code_or_lines_have_changed_are_compiled_again() {
    for (llvm, extension, debug) in [(22, "hip", "-g"), (19, "hip", "-g0"), (22, "cu", "-g")] {
        let sandbox = Sandbox::with_llvm(llvm);
        let mut files =
            [("a", unit("a", "1")), ("b", unit("b", "rare(*p)")), ("c", unit("c", "3"))];
        let compile = |(name, source): &(&str, String), more: &str| {
            let flags = format!("-O2 -foffload-lto {debug} {more}");
            sandbox.compile(&format!("{name}.{extension}"), source, &flags);
        };
        let link = || relink(&sandbox, "-shared a.o b.o c.o", "lib.so");
        let context = format!("LLVM {llvm}, {extension}, {debug}");
        sandbox.write("common.h", HEADER);
        files.iter().for_each(|file| compile(file, ""));
        assert_eq!(link(), 3, "{context}");

        // The first file has the winning copy of `stop`.
        for (old, new, expected) in [
            ("return 0;", "return 1;", 0),
            (
                "return 1;\n}",
                "return 1;\n}\nstruct New { double d; }; enum { E }; __device__ New fresh;",
                0,
            ),
            ("int a(", "\nint a(", usize::from(debug == "-g")),
            ("+= 1;", "+= 2;", 1),
        ] {
            files[0].1 = files[0].1.replace(old, new);
            compile(&files[0], "");
            assert_eq!(link(), expected, "{context}: {new}");
        }

        sandbox.write("common.h", HEADER.replace("1.5f", "2.5f").replace("return 1", "return 2"));
        files.iter().for_each(|file| compile(file, ""));
        assert_eq!(link(), 1, "{context}: the header");

        // Clang draws it from the source's path, so each checkout has its own.
        files.iter().for_each(|file| compile(file, &format!("-cuid=other-{}", file.0)));
        assert_eq!(link(), 0, "{context}: another checkout");
        assert_eq!(kernels(&sandbox, "lib.so").len(), 6);
        sandbox.ok("offlink check lib.so");
    }
}

fn region(name: &str, blank_lines: usize) -> String {
    format!(
        "{}extern \"C\" int {name}() {{ int sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < 9; i++) sum += i + '{name}' - 'a';
  return sum; }}",
        "\n".repeat(blank_lines)
    )
}

#[test]
fn an_openmp_file_under_a_new_inode_or_a_line_further_down_is_not_compiled_again() {
    let for_amd = &*format!("--offload-arch=gfx90a -nogpuinc {}", toolchains::rocm_flags());
    let cuda = format!("-w --cuda-path={:?} --cuda-feature=+ptx80", toolchains::cuda(12));
    let for_nvidia = &*format!("--offload-arch=sm_80 -nogpuinc {cuda}");
    for (llvm, flags, gpu) in [
        (22, "", None),
        (19, "-g", None),
        (22, for_amd, Some("amdgcn-amd-amdhsa")),
        (22, for_nvidia, Some("nvptx64-nvidia-cuda")),
    ] {
        let sandbox = Sandbox::with_llvm(llvm);
        main_calling(&sandbox, &["a", "b"]);
        let mut inputs = format!("-fuse-ld=lld main.o a.o b.o {}", sandbox.openmp_runtime());
        if let Some(triple) = gpu {
            let runtime = toolchains::openmp_device_runtime_22().join(triple);
            inputs += &format!(" -Xoffload-linker {:?}", runtime.join("libompdevice.a"));
        }
        // A line's number gets longer, and with `-g` it is part of the code.
        let lines = if flags == "-g" { [0, 0] } else { [0, 120] };
        for (round, blank_lines) in lines.into_iter().enumerate() {
            for name in ["a", "b"] {
                let file = format!("{name}.omp");
                if round > 0 {
                    // The old file keeps its inode in use.
                    sandbox.ok(&format!("mv {file} {name}.old"));
                }
                sandbox.compile(
                    &file,
                    &region(name, blank_lines),
                    &format!("-O2 -foffload-lto {flags}"),
                );
            }
            assert_eq!(relink(&sandbox, &inputs, "app"), if round == 0 { 2 } else { 0 }, "{flags}");
            sandbox.ok("offlink check app");
            if gpu.is_none() {
                assert_eq!(sandbox.ok("./app"), "36\n45\n");
            }
        }
        if gpu.is_some() {
            kernels(&sandbox, "app");
            let symbols = sandbox.ok("llvm-nm image");
            assert!(!symbols.contains("__llvm_rpc_client"), "{symbols}");
        }
    }
}

#[test]
fn a_compile_without_rdc_generates_only_the_edited_kernel() {
    let sandbox = Sandbox::new();
    let compile = |edited: usize| {
        let kernel = |n: usize| {
            let factor = if n == 7 { n + edited } else { n };
            format!(
                "__global__ void k{n}(float *p) {{ for (int i = 0; i < 12; i++) p[i] = p[i + 1] * {factor}.5f; }}\n"
            )
        };
        sandbox.write("big.hip", String::from_iter((0..200).map(kernel)));
        let flags =
            "-O2 -g --offload-new-driver -nogpuinc -nogpulib --offload-arch=gfx90a -include gpu.h";
        let line = format!("{} -B {} {flags} -c big.hip", sandbox.clang(), sandbox.shims());
        sandbox.run(&format!("OFFLINK_LOG=info {line}")).ok().messages
    };
    assert!(compiled(&compile(0)) > 3);
    assert!(!compile(0).contains("cache miss"));
    assert_eq!(compiled(&compile(1)), 1);
}

#[test]
fn a_small_job_is_not_linked_again_for_a_file_without_live_device_code() {
    let sandbox = Sandbox::new();
    let statements = String::from_iter((0..500).map(|n| format!("x = x * p[{n}] + 1;\n")));
    let kernel = format!("__global__ void k(float *p) {{ float x = 0; {statements} *p = x; }}");
    sandbox.compile("k.hip", &format!("{HEADER}{kernel}"), "-O2 -g");
    let link = |value: u32| {
        sandbox.compile("main.hip", &format!("{HEADER}int f() {{ return {value}; }}"), "-O2 -g");
        link_logged(&sandbox, "auto", "-shared main.o k.o -o lib.so")
    };
    let first = link(0);
    assert!(first.contains("stays whole") && first.contains("cache miss"), "{first}");
    assert!(!link(1).contains("cache miss"));
}

#[test]
fn a_table_is_in_the_image_once_and_in_no_other_piece() {
    let sandbox = Sandbox::new();
    let numbers = String::from_iter((0..100_000).map(|n| format!("{n},")));
    let table = format!("static __device__ const long TABLE[] = {{{numbers}}};");
    sandbox.compile(
        "table.hip",
        &format!("{table} __device__ int look_up(int i) {{ return TABLE[i]; }}"),
        "-O2",
    );
    for n in 0..3 {
        let source = format!(
            "__device__ int look_up(int); __global__ void k{n}(int *p) {{ *p = look_up(*p); }}"
        );
        sandbox.compile(&format!("k{n}.hip"), &source, "-O2");
    }
    link_logged(&sandbox, "max", "-shared k0.o k1.o k2.o table.o -Wl,--save-temps -o lib.so");
    let size = |path: &str| sandbox.read(path).len();
    assert!((800_000..1_000_000).contains(&size("lib.so")));
    let is_slice = |name: &String| name.split('.').count() == 4 && name.ends_with(".bc");
    let slices = sandbox.list("lib.so.offlink").into_iter().filter(is_slice);
    let large = slices.filter(|name| size(&format!("lib.so.offlink/{name}")) > 100_000);
    assert_eq!(large.count(), 1);
}
