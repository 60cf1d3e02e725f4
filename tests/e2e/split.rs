//! Jobs in pieces: that they are cut, that the cut is stable, and that the images match whole ones.

use std::collections::BTreeSet;

use offlink_tests::kernels::{Resources, kernels};
use offlink_tests::{Sandbox, toolchains};

use crate::support::*;

/// Links `lib.so`, and returns the log. Panics if pieces were given up.
#[track_caller]
pub fn link_logged(sandbox: &Sandbox, mode: &str, arguments: &str) -> String {
    let log = sandbox
        .run(&format!("OFFLINK_LOG=info OFFLINK_SPLIT={mode} {}", sandbox.link_line(arguments)))
        .ok()
        .messages;
    assert!(!log.contains("linking again"), "{log}");
    log
}

/// The defined variables of the image in `image`, without the suffixes that make statics unique.
fn variables(sandbox: &Sandbox) -> Vec<String> {
    let symbols = sandbox.ok("llvm-nm --defined-only image");
    let names = symbols
        .lines()
        .filter_map(|line| line.split(' ').nth(2).filter(|name| name.contains("_state")));
    let mut names: Vec<_> = names
        .map(|name| name.split("_offlink_").next().unwrap().replace(['.', '$'], "_"))
        .collect();
    names.sort();
    names
}

const HEADER: &str = "extern __device__ int shared_state; extern __constant__ float constant_state[4]; extern __constant__ const int table[3];
    __device__ int ticket(); __device__ float tiled(float);
    inline __device__ int serial() { static int inline_state; return inline_state++; }
    template <class T> __global__ void fill(T *p) { *p = serial(); }";
const SUPPORT: &str = "__device__ int shared_state; __constant__ float constant_state[4]; __constant__ const int table[3] = {4, 5, 6};
    __device__ int ticket() { static int local_state; return local_state++; }
    __device__ __attribute__((noinline)) float tiled(float x) { volatile __shared__ float tile[64]; volatile float stack[40]; stack[int(x) % 40] = x; tile[int(x) & 63] = stack[3]; return tile[1]; }";

#[test]
fn gpu_images_in_pieces_have_the_whole_link_s_kernels_variables_and_resources() {
    for (llvm, extension, flags) in [
        (22, "hip", "-O2"),
        (19, "hip", "-O0 -g"),
        (20, "hip", "-O2 -g"),
        (22, "cu", "-O2"),
        (19, "cu", "-O2"),
        (21, "cu", "-O2 -g"),
    ] {
        let sandbox = Sandbox::with_llvm(llvm);
        let flags = format!("{flags} -foffload-lto");
        sandbox.compile(&format!("support.{extension}"), &format!("{HEADER}{SUPPORT}"), &flags);
        for n in 0..3 {
            let kernel = format!(
                "__global__ void k{n}(float *p) {{ *p = tiled(constant_state[{n}] + table[{n}] + ticket() + serial() + shared_state++); }} void launch{n}() {{ fill<<<1, 1>>>((int *)0); }}"
            );
            sandbox.compile(&format!("k{n}.{extension}"), &format!("{HEADER}{kernel}"), &flags);
        }
        sandbox.ok("ar rc libk.a support.o k2.o");
        let [whole, cut] = ["off", "max"].map(|mode| {
            let log =
                link_logged(&sandbox, mode, "-shared k0.o k1.o -u _Z7launch2v libk.a -o lib.so");
            assert_eq!(log.contains("cut into"), mode == "max", "{log}");
            let mut kernels = kernels(&sandbox, "lib.so");
            // Registers are handed out in blocks of eight.
            let sound = |kernel: &mut Resources| {
                (kernel.instructions, kernel.registers) = (0, kernel.registers.div_ceil(8))
            };
            kernels.values_mut().for_each(sound);
            (kernels, variables(&sandbox))
        });
        assert_eq!((whole.0.len(), whole.1.len()), (4, 4), "{whole:?}");
        assert_eq!(whole, cut, "{llvm} {extension} {flags}");
    }
}

#[test]
fn openmp_pieces_each_get_the_runtime_and_share_its_variables() {
    let sandbox = Sandbox::with_llvm(19);
    for arch in ["gfx90a", "sm_80"] {
        let flags = format!(
            "-O2 -w -foffload-lto --offload-arch={arch} -nogpuinc --cuda-path={:?} {}",
            toolchains::cuda(12),
            toolchains::rocm_flags()
        );
        for n in 0..2 {
            let source = format!(
                "extern \"C\" void *malloc(unsigned long); long f{n}() {{ long s = 0;\n#pragma omp target teams distribute parallel for reduction(+ : s)\nfor (int i = 0; i < 99; i++) s += (long)malloc(i);\nreturn s; }}"
            );
            sandbox.compile(&format!("k{n}.omp"), &source, &flags);
        }
        let [whole, cut] = ["off", "max"].map(|mode| {
            let log = link_logged(
                &sandbox,
                mode,
                &format!(
                    "-fopenmp {flags} -shared k0.o k1.o -L{:?} -o lib.so",
                    toolchains::llvm(19).join("lib")
                ),
            );
            assert_eq!(log.contains("cut into 3 pieces"), mode == "max", "{log}");
            let resources: Vec<_> = kernels(&sandbox, "lib.so")
                .into_iter()
                .map(|(name, kernel)| (name, kernel.registers, kernel.shared))
                .collect();
            // In a cubin, what pieces share stays visible.
            let exports = sandbox.ok("llvm-nm --defined-only --extern-only -j image");
            (
                resources,
                exports
                    .lines()
                    .filter(|name| !name.contains("_offlink_"))
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        });
        assert_eq!(whole, cut);
    }
}

#[test]
fn a_huge_file_is_sliced_and_an_edit_compiles_one_slice() {
    for (llvm, file, flags) in [
        (22, "huge.hip", ""),
        (22, "huge.cu", "-foffload-lto"),
        (19, "huge.omp", "--offload-arch=gfx90a -nogpuinc"),
    ] {
        let sandbox = Sandbox::with_llvm(llvm);
        let compile = |edited: usize| {
            let kernel = |n: usize| match (file, n * 3 + usize::from(n == 7) * edited) {
                ("huge.omp", k) => format!(
                    "void k{n}(float *p) {{\n#pragma omp target teams distribute parallel for\nfor (int i = 0; i < 99; i++) p[i] += {k}.5f + shared_state; }}\n"
                ),
                (_, k) => format!(
                    "__global__ void k{n}(float *p) {{ *p = tiled(constant_state[{n} % 4] + ticket() + serial() + shared_state++ + {k}.5f); }}\n"
                ),
            };
            let start = if llvm == 19 {
                "int shared_state;\n#pragma omp declare target(shared_state)\n".into()
            } else {
                format!("{HEADER}{SUPPORT}")
            };
            sandbox.compile(
                file,
                &(start + &String::from_iter((0..300).map(kernel))),
                &format!("-O2 {flags} {}", toolchains::rocm_flags()),
            );
        };
        compile(0);
        let runtime = if llvm == 19 {
            format!("-L{:?} -lomptarget.devicertl", toolchains::llvm(19).join("lib"))
        } else {
            String::new()
        };
        let line = format!("-shared huge.o {runtime} -o lib.so");
        let [whole, cut] = ["off", "auto"].map(|mode| {
            let log = link_logged(&sandbox, mode, &line);
            assert_eq!(log.contains("cut into"), mode == "auto", "{file}: {log}");
            let kernels = kernels(&sandbox, "lib.so").into_iter();
            (
                Vec::from_iter(kernels.map(|(name, used)| (name, used.shared, used.scratch))),
                variables(&sandbox),
            )
        });
        assert_eq!((whole.0.len(), &whole), (300, &cut), "{file}");
        if file == "huge.hip" {
            compile(1);
            let log = link_logged(&sandbox, "auto", &line);
            assert_eq!(log.matches("(huge.o): ld.lld: cache miss").count(), 1, "{log}");
        }
    }
}

#[test]
fn hostcall_printf_does_not_keep_a_job_whole() {
    let sandbox = Sandbox::new();
    for n in 0..2 {
        let source = format!(
            "extern \"C\" __device__ int printf(const char *, ...); __global__ void k{n}(int x) {{ printf(\"%d\", x + {n}); }}"
        );
        sandbox.compile(&format!("k{n}.hip"), &source, &toolchains::rocm_flags());
    }
    assert!(
        link_logged(&sandbox, "max", "-shared k0.o k1.o -o lib.so").contains("cut into 3 pieces")
    );
}

#[test]
fn a_dry_run_says_what_holds_a_job_together() {
    let sandbox = Sandbox::new();
    sandbox.compile("a.hip", "__global__ void a(int (**f)()) { (*f)(); }", "");
    for (source, flags, options, reason) in [
        ("", "", "", "# piece 0: a.o\n# piece 1: b.o\n"),
        (
            "__device__ int g() { return 1; } __global__ void c(int (**f)()) { *f = g; }",
            "",
            "",
            "because of pointers to functions, such as _Z1gv",
        ),
        ("", "-foffload-lto=thin", "", "because b.o is compiled for ThinLTO"),
        ("", "", "-Xoffload-linker --wrap=x", "because of the option --wrap=x"),
        ("__device__ __managed__ int m;", "", "", "because m.managed in b.o is a managed variable"),
        (
            "",
            "-mcode-object-version=5",
            "",
            "because a.o and b.o differ in the module flag amdhsa_code_object_version",
        ),
    ] {
        sandbox.compile("b.hip", &format!("__global__ void b() {{}} {source}"), flags);
        let plan = sandbox
            .link(&format!("a.o b.o {options} -Wl,--dry-run,--offlink-split=max"))
            .ok()
            .output;
        assert!(plan.contains(reason), "{plan}");
    }
}

#[test]
fn a_table_that_files_put_in_different_memories_keeps_a_cuda_job_whole() {
    let sandbox = Sandbox::new();
    let header = "extern __device__ const int table[2];";
    sandbox.compile(
        "a.cu",
        &format!("{header} __device__ const int table[2] = {{1, 2}};"),
        "-foffload-lto",
    );
    sandbox.compile(
        "b.cu",
        &format!("{header} __global__ void b(int *p) {{ *p = table[*p]; }}"),
        "-foffload-lto",
    );
    let log = link_logged(&sandbox, "max", "-shared a.o b.o -o lib.so");
    assert!(log.contains("files disagree on the memory that table is in"), "{log}");
}

#[test]
fn constructors_that_share_a_variable_keep_their_order() {
    let sandbox = Sandbox::new();
    // Only the whole link can tell at compile time that `optional` is there.
    for (name, code) in [
        (
            "one",
            "int order; __attribute__((weak)) int optional(); int first = order = order * 10 + (optional ? 1 : 9);",
        ),
        (
            "two",
            "extern int order; int optional() { return 0; } int second = order = order * 10 + 2;",
        ),
    ] {
        let source = format!(
            "#pragma omp declare target\n{code}\n#pragma omp end declare target
             extern \"C\" int {name}() {{ int x;\n#pragma omp target map(from : x)\nx = order;\nreturn x; }}"
        );
        sandbox.compile(&format!("{name}.omp"), &source, "-foffload-lto");
    }
    main_calling(&sandbox, &["one", "two"]);
    let line = format!("main.o one.o two.o {} -o app", sandbox.openmp_runtime());
    let log = link_logged(&sandbox, "max", &line);
    assert!(log.contains("several constructors use order"), "{log}");
    assert_eq!(sandbox.ok("./app"), "12\n12\n");
}

#[test]
fn a_hidden_routine_that_only_the_code_generator_calls_makes_the_link_whole() {
    let sandbox = Sandbox::new();
    let routine = "#pragma omp declare target\nextern \"C\" __attribute__((visibility(\"hidden\"), used)) inline __int128 __divti3(__int128, __int128) { return 42; }\n#pragma omp end declare target\n";
    let user = |name: &str| {
        format!(
            "extern \"C\" int {name}() {{ long x = 3;\n#pragma omp target map(tofrom : x)\nx = ((__int128)x << 70) / ((__int128)x << 67 | 1);\nreturn x; }}"
        )
    };
    sandbox.compile("one.omp", &(routine.to_owned() + &user("one")), "-foffload-lto");
    sandbox.compile("two.omp", &user("two"), "-foffload-lto");
    main_calling(&sandbox, &["one", "two"]);
    let link = sandbox
        .link(&format!(
            "main.o one.o two.o {} -Wl,--offlink-split=max,--offlink-log=info -o app",
            sandbox.openmp_runtime()
        ))
        .ok();
    assert!(
        link.messages.contains("linking again, whole, because a piece needs __divti3"),
        "{}",
        link.messages
    );
    assert_eq!(sandbox.ok("./app"), "42\n42\n");
}

#[test]
fn a_change_to_one_file_leaves_the_other_pieces_alone() {
    let sandbox = Sandbox::new();
    let compile = |n: usize, edit: usize| {
        let source = format!("inline __device__ __attribute__((noinline)) float helper(float x) {{ return x / (x + 1); }}
            __global__ void k{n}(float *p) {{ _Pragma(\"unroll\") for (int i = 0; i < 56; i++) p[i] = helper(p[i + 1]) + {n}.{edit}f; }}");
        sandbox.compile(&format!("k{n}.hip"), &source, "");
    };
    (0..22).for_each(|n| compile(n, 0));
    let objects =
        |range: std::ops::Range<usize>| range.map(|n| format!("k{n}.o ")).collect::<String>();
    let pieces_run = |arguments: &str| {
        let log = link_logged(&sandbox, "auto", &format!("-shared {arguments} -o lib.so"));
        let is_of_code =
            |line: &&str| line.contains("): ld.lld: cache miss") && !line.contains("(data)");
        log.lines().filter(is_of_code).count()
    };
    let all = pieces_run(&objects(0..20));
    assert!((3..15).contains(&all), "{all}");
    let first = sandbox.read("lib.so");
    sandbox.ok(&format!(
        "OFFLINK_CACHE=off OFFLINK_JOBS=7 {}",
        sandbox.link_line(&format!("-shared {} -o other.so", objects(0..20).replace('k', "./k")))
    ));
    assert!(sandbox.read("other.so") == first);

    // The first file has the winning copy of the helper.
    compile(0, 1);
    assert_eq!(pieces_run(&objects(0..20)), 1);
    assert_eq!(pieces_run(&objects(0..21)), 1);
    assert!(pieces_run(&objects(0..21).replace("k9.o", "")) <= 1);

    sandbox.ok(&format!("ar rc libk.a {}", objects(1..21)));
    pieces_run("k0.o -Wl,--whole-archive libk.a -Wl,--no-whole-archive");
    assert_eq!(pieces_run("k21.o -Wl,--whole-archive libk.a -Wl,--no-whole-archive"), 1);
}

/// Splits each of `text`'s definitions into its name and the globals that it names.
fn references_in(text: &str) -> BTreeSet<(String, String)> {
    let names = |text: &str| -> Vec<String> {
        let code = text.lines().filter(|line| !line.trim_start().starts_with("#dbg_"));
        let code = code.map(|line| {
            line.split(" c\"")
                .next()
                .unwrap()
                .split(" asm ")
                .next()
                .unwrap()
                .split(", comdat")
                .next()
                .unwrap()
        });
        let name = |rest: &str| {
            rest.trim_start_matches('"')
                .split(|c: char| !c.is_ascii_alphanumeric() && !"_.$".contains(c))
                .next()
                .unwrap()
                .to_owned()
        };
        code.flat_map(|line| line.split('@').skip(1).map(name).collect::<Vec<_>>()).collect()
    };
    let functions = text.split("\ndefine ").skip(1).map(|rest| rest.split("\n}\n").next().unwrap());
    let definitions = text.lines().filter(|line| line.starts_with('@')).chain(functions).map(names);
    // Unnamed globals are numbers here, and debug intrinsics are no calls any more.
    let plain = |name: &String| {
        if name.starts_with(|c: char| c.is_ascii_digit()) { String::new() } else { name.clone() }
    };
    let pairs = definitions.flat_map(|names| {
        names[1..].iter().map(|used| (plain(&names[0]), plain(used))).collect::<Vec<_>>()
    });
    pairs.filter(|pair| !pair.1.starts_with("llvm.")).collect()
}

#[test]
fn the_reference_graph_agrees_with_llvm_dis_and_pieces_verify() {
    let source = "#include <thrust/device_vector.h>\n#include <thrust/scan.h>\n#include <thrust/sort.h>
        void f(thrust::device_vector<float> &v) { thrust::sort(v.begin(), v.end()); thrust::inclusive_scan(v.begin(), v.end(), v.begin()); }";
    for llvm in [19, 20, 21, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        sandbox.write("thrust.cu", source);
        sandbox.ok(&format!("{} -w -O0 -g --cuda-path={:?} -Xclang -target-sdk-version=12.0 --offload-arch=sm_80 -fgpu-rdc --offload-device-only -emit-llvm -c thrust.cu -o thrust.bc", sandbox.clang(), toolchains::cuda(12)));
        let mut samples = vec![sandbox.read("thrust.bc")];
        for (index, sample) in crate::bitcode::samples(&sandbox).into_iter().enumerate() {
            // Written again, so that it is in this version's own form.
            sandbox.write(format!("{index}.bc"), sample);
            sandbox.ok(&format!("opt -passes=verify {index}.bc -o own.bc"));
            samples.push(sandbox.read("own.bc"));
        }
        for sample in samples {
            sandbox.write("in.bc", &sample);
            let text = sandbox.ok("llvm-dis in.bc -o -");
            let file = offlink_bitcode::Bitcode::parse(&sample).unwrap();
            let module = file.modules().unwrap().remove(0);
            let source = offlink_bitcode::Source::read(module).unwrap();
            let (module, graph) = (&source.module, source.graph().unwrap());
            let name =
                |index: usize| String::from_utf8_lossy(module.globals[index].name).into_owned();
            let pairs = graph.nodes.iter().enumerate().flat_map(|(user, node)| {
                node.uses.iter().map(move |used| (name(user), name(used.0 as usize)))
            });
            let (ours, theirs) = (
                pairs.filter(|pair| !pair.1.starts_with("llvm.")).collect::<BTreeSet<_>>(),
                references_in(&text),
            );
            assert!(
                ours.len() > 20 && ours == theirs,
                "{llvm}: {:?}",
                ours.symmetric_difference(&theirs).take(5).collect::<Vec<_>>()
            );
            let is_indirect = |line: &str| {
                line.contains(" call ")
                    && line.split('(').any(|part| {
                        part.rsplit(' ').next().is_some_and(|word| {
                            word.starts_with('%') && word[1..].parse::<u32>().is_ok()
                        })
                    })
            };
            let indirect = text
                .split("\ndefine ")
                .skip(1)
                .filter(|body| body.lines().any(is_indirect))
                .count();
            assert_eq!(graph.nodes.iter().filter(|node| node.calls_indirectly).count(), indirect);
        }

        package(
            &sandbox,
            "thrust.o",
            "thrust.bc",
            "triple=nvptx64-nvidia-cuda,arch=sm_80,kind=cuda",
        );
        launcher(&sandbox, "one.cu", "-foffload-lto -g");
        // The pieces are written before any tool runs; ptxas would take minutes over this code.
        sandbox.script("cuda/bin/ptxas", "exit 1");
        sandbox.script("cuda/bin/nvlink", "exit 1");
        sandbox.script("cuda/bin/fatbinary", "exit 1");
        let line = sandbox.link_line(
            "-shared one.o thrust.o -Wl,--save-temps,--opt-level=O0,--cuda-path=cuda -o lib.so",
        );
        let ran = sandbox
            .run(&format!("OFFLINK_SPLIT=max OFFLINK_LOG=info {line}"))
            .fails_with(&["ptxas"]);
        let pieces: Vec<_> = sandbox
            .list("lib.so.offlink")
            .into_iter()
            .filter(|name| matches!(name.split('.').collect::<Vec<_>>()[..], ["sm_80", _piece, number, "bc"] if number.parse::<u32>().is_ok()))
            .collect();
        assert!(pieces.len() >= 2, "{pieces:?}\n{}", ran.messages);
        pieces.iter().for_each(|piece| {
            drop(sandbox.ok(&format!("opt -passes=verify --disable-output lib.so.offlink/{piece}")))
        });
    }
}
