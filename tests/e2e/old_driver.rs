//! offlink as the `lld` of clang's old HIP driver, with nothing but `-B` on the command line.

use offlink_tests::programs::Program;
use offlink_tests::simulator::{Gpu, Language, Simulator, pieces};
use offlink_tests::{Ran, Sandbox, toolchains};

use crate::support::{LINKERS, images, main_calling};

const OLD: &str = "--no-offload-new-driver";

/// Compiles `NAME.o`, in which `NAME()` launches a kernel that calls a function of `callee`.
fn calling(sandbox: &Sandbox, name: &str, callee: &str, flags: &str) {
    let source = format!(
        "extern \"C\" __device__ int {callee}_helper(int);
         extern \"C\" __device__ int {name}_helper(int x) {{ return x + 1; }}
         extern \"C\" __global__ void {name}_kernel(int *p) {{ *p = {callee}_helper(*p) * FACTOR; }}
         extern \"C\" int {name}() {{ {name}_kernel<<<1, 1>>>(nullptr); return 0; }}"
    );
    sandbox.compile(&format!("{name}.hip"), &source, &format!("{OLD} -DFACTOR=2 {flags}"));
}

/// Links `app` with the old driver. `variables` and `arguments` say whether offlink has a part.
fn link(sandbox: &Sandbox, variables: &str, arguments: &str) -> Ran {
    let gpu = if arguments.contains("--offload-arch") { "" } else { "--offload-arch=gfx90a" };
    sandbox.run(&format!(
        "OFFLINK_LOG=info {variables} {} {OLD} --hip-link -fgpu-rdc -no-hip-rt -O2 {gpu} {arguments} {} -o app",
        sandbox.clang(),
        sandbox.recorder()
    ))
}

/// The images of `app` after their headers, in which only the place of the section table may differ.
fn code(sandbox: &Sandbox) -> Vec<&'static [u8]> {
    const HEADER_SIZE: usize = 64;
    images(sandbox, "app").iter().map(|image| &image.bytes()[HEADER_SIZE..]).collect()
}

fn misses(ran: &Ran) -> Vec<&str> {
    ran.messages.lines().filter(|line| line.contains("cache miss")).collect()
}

#[test]
fn a_whole_job_gives_the_real_lld_s_image_and_then_comes_from_the_cache() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        let gpus = "--offload-arch=gfx90a:xnack+,gfx1100";
        for (name, callee) in [("a", "b"), ("b", "a"), ("unused", "a")] {
            calling(&sandbox, name, callee, gpus);
        }
        sandbox.ok("llvm-ar rc libk.a b.o unused.o");
        main_calling(&sandbox, &["a", "b"]);
        for (members, kernels) in [("", 3), ("-Xoffload-linker --no-whole-archive", 2)] {
            // Clang 19's driver does not look for hooks in what `-l` names.
            let library = if llvm == 19 { "libk.a" } else { "-L. -lk" };
            let line = format!("{gpus} {members} main.o a.o {library}");
            link(&sandbox, "", &line).ok();
            let (expected, calls) = (code(&sandbox), sandbox.ok("./app"));
            let line = format!("-B {} {line}", sandbox.shims());
            for expected_misses in [2, 0] {
                let ran = link(&sandbox, "OFFLINK_SPLIT=off", &line).ok();
                assert_eq!(misses(&ran).len(), expected_misses, "{ran:#?}");
                assert!(
                    code(&sandbox).iter().zip(&expected).all(|(own, real)| own.starts_with(real))
                );
            }
            assert_eq!(images(&sandbox, "app")[0].kernels().unwrap().len(), kernels);
            assert_eq!(sandbox.ok("./app").lines().count(), calls.lines().count());
            assert!(sandbox.ok("offlink check --require-offlink app").contains("2 of 2"));
        }
    }
}

#[test]
fn a_job_is_cut_and_an_edit_compiles_one_piece() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        for (name, callee) in [("a", "b"), ("b", "b"), ("c", "b")] {
            calling(&sandbox, name, callee, "");
        }
        sandbox.ok("llvm-ar rc libk.a b.o c.o");
        main_calling(&sandbox, &["a", "b", "c"]);
        let line = format!("-B {} main.o a.o libk.a", sandbox.shims());
        let relink = || link(&sandbox, "OFFLINK_SPLIT=max", &line).ok();
        let cold = relink().messages;
        assert!(cold.contains("cut into") && !cold.contains("linking again"), "{cold}");
        assert!(cold.contains("libk.a(c.o)"), "{cold}");
        let warm = relink().messages;
        assert!(!warm.contains("cut into") && !warm.contains("cache miss"), "{warm}");

        calling(&sandbox, "a", "b", "-w -DFACTOR=3");
        let edited = relink();
        // The piece, and the link of all pieces.
        assert_eq!(misses(&edited).len(), 2, "{edited:#?}");
        assert!(sandbox.ok("offlink check --require-offlink app").contains("3 of 3"));

        link(&sandbox, "", "-B shims main.o a.o").fails_with(&["b_helper is needed by a.o"]);
    }
}

#[test]
fn a_compilation_without_rdc_is_linked_too() {
    let sandbox = Sandbox::new();
    sandbox.shims();
    // A small file is never cut.
    let body = "*p += 1;".repeat(1000);
    let kernel = |name| format!("__global__ void {name}(volatile int *p) {{ {body} }}");
    sandbox.write("k.hip", ["a", "b", "c", "d"].map(kernel).concat());
    // Only with LTO does the compiler leave code generation to lld.
    for (flags, verdict) in [("", "k.o has machine code"), ("-foffload-lto", "cut into")] {
        let line = format!(
            "OFFLINK_SPLIT=max OFFLINK_LOG=info {} -B shims {OLD} --offload-arch=gfx90a -nogpuinc -nogpulib -include gpu.h -O2 {flags} -c k.hip",
            sandbox.clang()
        );
        let cold = sandbox.run(&line).ok();
        assert!(cold.messages.contains(verdict) && !misses(&cold).is_empty(), "{cold:#?}");
        assert!(misses(&sandbox.run(&line).ok()).is_empty());
        assert!(sandbox.ok("offlink inspect k.o").contains("gfx90a"));
    }
}

#[test]
fn any_other_use_goes_to_the_real_lld() {
    let sandbox = Sandbox::new();
    sandbox.shims();
    sandbox.compile("host.c", "int f(void) { return 1; }", "");
    sandbox.write("k.cl", "kernel void k(global int *p) { *p = 1; }");
    sandbox.ok("clang --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -flto -c k.cl -o k.o");
    sandbox.write("script", "answer = 42;");
    sandbox.write("empty.o", "");
    sandbox.ok("llvm-ar rc libk.a k.o");
    let device = "-flavor gnu -m elf64_amdgpu --no-undefined -plugin-opt=mcpu=gfx90a -o out";
    for line in [
        "",
        "-flavor gnu --version",
        "-flavor gnu -shared host.o -o out",
        "-flavor gnu -m elf64_amdgpu --no-undefined -shared k.o -o out",
        &format!("{device} -r k.o"),
        &format!("{device} -shared k.o --lto-emit-asm"),
        &format!("{device} -shared k.o script"),
        &format!("{device} -shared libk.a k.o"),
        &format!("{device} -shared empty.o"),
        &format!("{device} -shared k.o missing.o"),
        &format!("{device} -shared k.o host.o"),
        &format!("{device} -shared k.o -o"),
    ] {
        let [real, own] = ["lld", "./shims/lld"].map(|lld| {
            sandbox.write("out", "untouched");
            let ran = sandbox.run(&format!("{lld} {line}"));
            (ran.status, ran.output, ran.messages, std::fs::read(sandbox.path("out")).ok())
        });
        assert_eq!(own, real, "{line}");
    }
    assert!(!sandbox.path("cache").exists());
}

#[test]
fn hipstdpar_drops_what_no_kernel_reaches_with_both_drivers() {
    let sandbox = Sandbox::new();
    for header in ["hipstdpar_lib.hpp", "thrust/empty", "rocprim/empty"] {
        sandbox.write(format!("include/{header}"), "");
    }
    let paths =
        ["", "-thrust", "-prim"].map(|library| format!("--hipstdpar{library}-path=include"));
    sandbox.write("options", format!("--hipstdpar {}", paths.join(" ")));
    sandbox.compile("host.c", "int only_on_the_host(void) { return 0; }", "");
    let source = "extern \"C\" int only_on_the_host();
        __global__ void k(int *p) { *p = 1; }
        __attribute__((used)) int helper() { return only_on_the_host(); }
        int main() { k<<<1, 1>>>(nullptr); return helper(); }";
    for driver in [OLD, "--offload-new-driver"] {
        sandbox.compile("main.hip", source, &format!("{driver} @options"));
        let line = format!("-B {} {driver} main.o host.o", sandbox.shims());
        link(&sandbox, "", &line).fails_with(&["only_on_the_host"]);
        link(&sandbox, "", &format!("{line} @options")).ok();
        assert!(sandbox.ok("offlink check --require-offlink app").contains("1 of 1"));
    }
    let told = "-B shims --offload-new-driver main.o host.o -Wl,--device-compiler=--hipstdpar";
    link(&sandbox, "", told).ok();
}

#[test]
fn objects_with_host_lto_link_with_both_drivers() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        sandbox.ok("offlink shims --linker shims");
        calling(&sandbox, "a", "b", "-flto");
        calling(&sandbox, "b", "a", "-flto=thin --offload-compress");
        calling(&sandbox, "unused", "a", "-flto");
        sandbox.ok("llvm-ar rc libk.a b.o unused.o");
        sandbox.ok("mv b.o lto.o");
        calling(&sandbox, "b", "a", "");
        main_calling(&sandbox, &["a", "b"]);
        let links = |linker: &str, inputs: &str| {
            for driver in [OLD, "--offload-new-driver"] {
                let line = format!("-B shims -flto -fuse-ld={linker} {driver} main.o a.o {inputs}");
                link(&sandbox, "", &line).ok();
                assert!(sandbox.ok("offlink check --require-offlink app").contains("2 of 2"));
                let calls = sandbox.ok("./app");
                let counts = ["hip fatbin", "hip kernel"].map(|call| calls.matches(call).count());
                assert_eq!(counts, [1, 2], "{line}: {calls}");
            }
        };
        links("lld", "b.o");
        if llvm == 22 {
            links("lld", "lto.o -Wl,--dependency-file=app.d");
            let listed = String::from_utf8(sandbox.read("app.d")).unwrap();
            assert!(listed.contains("lto.o") && !listed.contains("offlink-"), "{listed}");
            for linker in LINKERS {
                links(linker, "-L. -lk");
            }
        }
    }
}

#[test]
fn the_host_link_mends_what_the_driver_has_overlooked() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        sandbox.ok("offlink shims --linker shims");
        calling(&sandbox, "b", "b", "-flto");
        sandbox.ok("llvm-ar rc liblto.a b.o");
        calling(&sandbox, "b", "b", "");
        sandbox.ok("llvm-ar rc libk.a b.o");
        calling(&sandbox, "a", "a", "");
        main_calling(&sandbox, &["a", "b"]);
        for (inputs, fat_binaries) in [
            ("a.o -L. -lk", 1),
            ("a.o -Wl,libk.a", 2),
            ("a.o -Wl,b.o", 2),
            ("a.o -L. -Wl,-lk", 2),
            ("a.o -flto -fuse-ld=lld -Wl,liblto.a", 2),
            ("-Wl,a.o,libk.a", 1),
        ] {
            link(&sandbox, "", &format!("-B shims main.o {inputs}")).ok();
            assert!(sandbox.ok("offlink check app").contains("2 of 2"), "{inputs}");
            assert_eq!(sandbox.ok("./app").matches("hip fatbin").count(), fat_binaries, "{inputs}");
        }
        link(&sandbox, "", "-B shims --offload-arch=gfx942 main.o a.o b.o")
            .fails_with(&["kernels of a.o, b.o are in no device image", "linked for gfx942"]);

        // As from clang 17, with neither an id in its image nor one in its hook.
        calling(&sandbox, "b", "b", "-fuse-cuid=none");
        sandbox.write("script", "{ local: __hip_cuid_; };");
        link(&sandbox, "", "-B shims main.o a.o b.o -Xoffload-linker --version-script=script").ok();
        assert_eq!(sandbox.ok("./app").matches("hip fatbin").count(), 1);

        for shared in [
            "inline __device__ int count; __device__ inline int next() { return count++; }",
            "__device__ inline int next() { static int count; return count++; }",
        ] {
            for name in ["a", "b"] {
                let source = format!(
                    "{shared} __global__ void {name}_kernel(int *p) {{ *p = next(); }}
                     extern \"C\" int {name}() {{ {name}_kernel<<<1, 1>>>(nullptr); return 0; }}"
                );
                sandbox.compile(
                    &format!("{name}.hip"),
                    &source,
                    &format!("{OLD} -fvisibility=hidden"),
                );
            }
            let line = "-B shims main.o a.o -Wl,b.o";
            link(&sandbox, "", line).fails_with(&["left b.o out", "count", "--offload-new-driver"]);
            link(&sandbox, "", &format!("{line} --offload-new-driver")).ok();
        }
    }
}

/// The program prints the same in the simulator, whether the real lld links it or offlink cuts it.
fn executes(program: &Program, llvm: u32) {
    let name = format!("{} with LLVM {llvm}", program.name);
    println!("{name}");
    let (sandbox, gpu) = (Sandbox::with_llvm(llvm), Gpu::AMD[0]);
    let simulator = Simulator::new(&sandbox, Language::Hip, &[gpu]);
    let flags = format!("{} {OLD} -O2 -DSIMULATED", simulator.compile_flags());
    let inputs = program.compile(&sandbox, Language::Hip, &flags);
    // That is the wrapper's spelling.
    let inputs = inputs.replace("-Wl,--compress", "--offload-compress");
    sandbox.ok("offlink shims --linker shims");
    let run = |option: &str| {
        let link = sandbox.run(&format!(
            "OFFLINK_SPLIT=max OFFLINK_LOG=info {} {option} {OLD} --hip-link -fgpu-rdc -no-hip-rt -O2 \
             --offload-arch={gpu} {inputs} {} -o app",
            sandbox.clang(),
            simulator.link_flags()
        ));
        // LLVM 19 warns about the assembly code of one program, which is then linked again whole.
        let has_warned = link.messages.contains("a step warned: ld.lld: warning: inline asm");
        let is_cut = pieces(&link.ok()).iter().any(|&count| count > 1) || has_warned;
        let output = simulator.run(gpu, "./app").ok().output;
        (is_cut, Vec::from_iter(output.lines().filter(|line| !line.starts_with("time "))).concat())
    };
    let (is_cut, output) = run("-B shims");
    assert_eq!(is_cut, !program.stays_whole.hold(Language::Hip, llvm), "{name}");
    // The program has checked its own values too.
    if !program.upstream_fails.hold(Language::Hip, llvm) {
        assert_eq!(output, run("").1, "{name}");
    }
}

#[test]
fn pieces_that_share_variables_compute_the_same() {
    executes(&Program::named("data"), 22);
}

#[test]
#[ignore = "it takes minutes"]
fn every_hip_program_computes_the_same() {
    // An object of the old driver registers its kernels after its constructors, whoever links it.
    for program in Program::all().into_iter().filter(|program| program.name != "constructors") {
        for llvm in [19, 22] {
            if program.languages.contains(&Language::Hip)
                && !program.pack_only.hold(Language::Hip, llvm)
            {
                executes(&program, llvm);
            }
        }
    }
}

#[test]
fn hipcc_links_through_offlink() {
    let sandbox = Sandbox::new();
    let (root, directory) = (toolchains::hip_root(), toolchains::hipcc());
    let hipcc = format!(
        "HIP_PLATFORM=amd ROCM_PATH={root:?} HIP_PATH={root:?} HIP_CLANG_PATH={directory:?} \
         {directory:?}/hipcc --offload-arch=gfx90a -fgpu-rdc -include gpu.h -nogpuinc"
    );
    sandbox.write(
        "a.hip",
        "__device__ int f(); __global__ void a(int *p) { *p = f(); } int main() {}",
    );
    sandbox
        .write("b.hip", "__device__ int f() { return 1; } __global__ void b(int *p) { *p = f(); }");
    sandbox.ok(&format!("{hipcc} -c a.hip b.hip"));
    // This hipcc looks for compiler-rt where clang 15 had it.
    let resources = sandbox.ok("clang -print-resource-dir");
    let libraries = format!("-L{}/lib/linux -Wl,--allow-shlib-undefined", resources.trim());
    let link = format!(
        "HIPCC_LINK_FLAGS_APPEND=-B{:?} OFFLINK_SPLIT=max OFFLINK_LOG=info {hipcc} a.o b.o {libraries} -o app",
        sandbox.path(sandbox.shims())
    );
    let cold = sandbox.run(&link).ok().messages;
    assert!(cold.contains("cut into") && !cold.contains("linking again"), "{cold}");
    assert!(misses(&sandbox.run(&link).ok()).is_empty());
    assert!(sandbox.ok("offlink check --require-offlink app").contains("2 of 2"));
}

#[test]
fn the_cmake_module_serves_hip_that_is_linked_as_cxx() {
    let sandbox = Sandbox::new();
    sandbox.ok("offlink shims --linker shims");
    sandbox.recorder();
    sandbox.write(
        "main.cpp",
        "#include \"gpu.h\"\n__global__ void k() {} int main() { k<<<1, 1>>>(); }",
    );
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)
         project(p CXX)
         add_executable(app main.cpp)
         target_compile_options(app PRIVATE -xhip -fgpu-rdc -nogpuinc -nogpulib --offload-arch=gfx90a)
         target_link_options(app PRIVATE -fgpu-rdc --hip-link -no-hip-rt --offload-arch=gfx90a)
         target_link_libraries(app ${CMAKE_SOURCE_DIR}/librecorder.so)",
    );
    let module = sandbox.path("shims/offlink.cmake");
    sandbox.ok(&format!(
        "cmake -B build -G Ninja -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_PROJECT_INCLUDE={module:?}"
    ));
    sandbox.ok("ninja -C build");
    assert!(sandbox.ok("offlink check --require-offlink build/app").contains("1 of 1"));
}
