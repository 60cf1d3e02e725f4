//! The cut of nvcc's LTO IR: what a relink compiles, what the image has, and what stays whole.
//! `generated.rs` executes such images.

use offlink_tests::kernels::kernels;
use offlink_tests::{Ran, Sandbox, toolchains};

const LTO: &str = "-arch=sm_80 -dlto";
const ONLY_IR: &str = "-gencode arch=compute_80,code=lto_80";
const LIBRARY: &str = "
    __device__ int calls;
    __device__ float weigh(float x) {
      static const float weights[] = {1, 3, 7, 9};
      calls++;
      return x * weights[int(x) & 3];
    }";

/// A file with a kernel that needs many registers, one that nothing launches, and `host_code`.
fn user(name: &str, constant: u32, host_code: &str) -> String {
    format!(
        "__device__ float weigh(float);
        extern \"C\" __global__ void {name}_kernel(volatile float *p) {{
          float v[60], sum = 0;
          for (int i = 0; i < 60; i++) v[i] = p[i];
          for (int j = 0; j < p[0]; j++) for (float x : v) sum = sum * x + {constant};
          p[0] = weigh(sum);
        }}
        __global__ void spare_of_{name}(float *p) {{ *p = 1; }}
        int {name}() {{ {name}_kernel<<<1, 1>>>(nullptr); {host_code} return 0; }}"
    )
}

fn sandbox_with_program(cuda: u32, flags: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.cuda = cuda;
    sandbox.nvcc("a", &user("a", 1, ""), flags);
    sandbox.nvcc("b", &user("b", 2, ""), flags);
    sandbox.nvcc("library", LIBRARY, flags);
    sandbox
}

fn link(sandbox: &Sandbox, variables: &str, arguments: &str) -> Ran {
    let cuda = toolchains::cuda(sandbox.cuda);
    sandbox.run(&format!(
        "OFFLINK_SPLIT=max OFFLINK_LOG=info {variables} offlink device-link --cuda-path={cuda:?} {LTO} \
         a.o b.o library.o {arguments} -o ours.o"
    ))
}

/// The steps that ran, such as `(a.o): ptxas`.
fn misses(link: Ran) -> Vec<String> {
    let log = link.ok().messages;
    assert!(!log.contains("linking again") && !log.contains("not cached"), "{log}");
    let step =
        |line: &str| Some(line.split_once(": cache miss")?.0.rsplit_once("sm_80")?.1.trim().into());
    log.lines().filter_map(step).collect()
}

#[test]
fn a_relink_compiles_only_the_edited_file() {
    for cuda in [12, 13] {
        let sandbox = sandbox_with_program(cuda, ONLY_IR);
        let cold = link(&sandbox, "", "").ok();
        assert!(cold.messages.contains("cut into 3 pieces"), "{}", cold.messages);
        link(&sandbox, "OFFLINK_SPLIT=off", "").ok();

        sandbox.nvcc("a", &user("a", 1, "cudaDeviceSynchronize();"), ONLY_IR);
        for mode in ["off", "max"] {
            assert_eq!(
                misses(link(&sandbox, &format!("OFFLINK_SPLIT={mode}"), "")),
                [""; 0],
                "{mode}"
            );
        }

        sandbox.nvcc("b", &user("b", 3, ""), ONLY_IR);
        let steps = ["(b.o): nvlink", "(b.o): nvlink", "(b.o): ptxas", ": nvlink", ": fatbinary"];
        assert_eq!(misses(link(&sandbox, "", "")), steps);
        let warm = sandbox.read("ours.o");
        link(&sandbox, "OFFLINK_CACHE=off", "").ok();
        assert!(warm == sandbox.read("ours.o"), "a cold link gives other bytes");
    }
}

#[test]
fn pieces_have_the_kernels_and_resources_of_nvccs_link() {
    for (cuda, when_compiled, when_linked, most_registers) in [
        (12, "-maxrregcount=32", "", 32),
        (13, "-lineinfo", "-maxrregcount=40", 40),
        (13, "", "-Xptxas -maxrregcount=48", 48),
    ] {
        let sandbox = sandbox_with_program(cuda, &format!("{LTO} {when_compiled}"));
        let nvcc = sandbox.nvcc_driver();
        sandbox.ok(&format!("{nvcc} -dlink {LTO} {when_linked} a.o b.o library.o -o theirs.o"));
        let theirs = kernels(&sandbox, "theirs.o");
        for mode in ["off", "max"] {
            let log = link(&sandbox, &format!("OFFLINK_SPLIT={mode}"), when_linked).ok().messages;
            assert_eq!(
                log.contains("cut into") && !log.contains("linking again"),
                mode == "max",
                "{log}"
            );
            let ours = kernels(&sandbox, "ours.o");
            assert_eq!(Vec::from_iter(ours.keys()), ["a_kernel", "b_kernel"]);
            assert!(ours.keys().eq(theirs.keys()));
            for (ours, theirs) in ours.values().zip(theirs.values()) {
                assert_eq!((ours.registers, ours.scratch), (theirs.registers, theirs.scratch));
                assert!(ours.registers <= most_registers);
            }
            assert!(!sandbox.ok("cuobjdump -sass image").contains("CALL"), "weigh is not inlined");
        }
    }
}

#[test]
fn what_pieces_would_get_wrong_is_linked_whole() {
    let sandbox = sandbox_with_program(13, LTO);
    let recursion = "
        __device__ __noinline__ int f(int n) { return n < 2 ? n : f(n - 1) * f(n - 2) + 1; }
        __global__ void k(int *p) { *p = f(*p); }
        void launch() { k<<<1, 1>>>(nullptr); }";
    sandbox.nvcc("more", recursion, LTO);
    let log = link(&sandbox, "", "more.o").ok().messages;
    assert!(
        log.contains("whole, because a step warned: the stack of k(int*) has no known size"),
        "{log}"
    );

    let launches = "
        __global__ void child() {}
        __global__ void parent() { child<<<1, 1>>>(); }
        void launch() { parent<<<1, 1>>>(); }";
    sandbox.nvcc("more", launches, LTO);
    let log = link(&sandbox, "", "more.o").ok().messages;
    assert!(log.contains("stays whole because"), "{log}");
    assert!(kernels(&sandbox, "ours.o").contains_key("_Z5childv"));

    // No piece has both files, and nvlink refuses them together.
    sandbox.nvcc(
        "more",
        "__global__ void k() {} void launch() { k<<<1, 1>>>(); }",
        &format!("{LTO} -ftz=true"),
    );
    link(&sandbox, "", "more.o")
        .fails_with(&["compiled with different options", "'-ftz' do not match"]);
}

#[test]
fn an_object_with_only_ir_brings_in_what_it_needs() {
    for cuda in [12, 13] {
        let mut sandbox = Sandbox::new();
        sandbox.cuda = cuda;
        let source = "
            __device__ int from_clang(int);
            __global__ void child(int *p) { *p = from_clang(*p); }
            __global__ void parent(int *p) { child<<<1, 1>>>(p); }
            int main() { parent<<<1, 1>>>(nullptr); }";
        sandbox.nvcc("main", source, ONLY_IR);
        sandbox.compile("member.cu", "__device__ int from_clang(int x) { return x + 1; }", "");
        sandbox.ok("ar rc libmember.a member.o");
        let root = toolchains::cuda(cuda);
        let runtime = format!(
            "--cuda-path={root:?} -L{:?} -lcudadevrt -lcudart -lstdc++",
            root.join("lib64")
        );
        sandbox.link(&format!("main.o libmember.a {runtime} -o app")).ok();
        let kernels = kernels(&sandbox, "app");
        assert!(kernels.contains_key("_Z5childPi") && kernels.contains_key("_Z6parentPi"));
        assert!(
            sandbox.ok("nm app").contains("_cuda_device_runtime_"),
            "cudadevrt is not registered"
        );
    }
}

#[test]
fn a_piece_of_data_is_cached_although_libnvvm_is_large() {
    let mut sandbox = Sandbox::new();
    sandbox.cuda = 13;
    for name in ["a", "b", "library"] {
        let source = format!(
            "__device__ int {name}_count = 3; __device__ int a_next(), b_next();
             __device__ int {name}_next() {{ return {name}_count++; }}
             __global__ void {name}_kernel(int *p) {{ *p = a_next() + b_next(); }}
             void {name}() {{ {name}_kernel<<<1, 1>>>(nullptr); }}"
        );
        sandbox.nvcc(name, &source, LTO);
    }
    assert!(misses(link(&sandbox, "", "")).contains(&"(data of a.o): nvlink".into()));
}

#[test]
fn variables_of_any_name_and_declaration_are_shared() {
    for cuda in [12, 13] {
        let mut sandbox = Sandbox::new();
        sandbox.cuda = cuda;
        let user = |name: &str| {
            format!(
                "struct Opaque; extern __device__ Opaque opaque; extern __device__ float open[];
                __device__ int read_settings();
                __global__ void {name}_kernel(int *p) {{ open[*p] = *(int *)&opaque + read_settings(); }}
                void {name}() {{ {name}_kernel<<<1, 1>>>(nullptr); }}"
            )
        };
        let library = "
            struct Opaque { int a, b; };
            __device__ Opaque opaque;
            __device__ float open[40];
            static __constant__ int odd__ZZ = 33;
            __constant__ int dollar$1 = 44;
            __device__ int read_settings() { return odd__ZZ + dollar$1; }
            void set(int x) { cudaMemcpyToSymbol(odd__ZZ, &x, 4); cudaMemcpyToSymbol(dollar$1, &x, 4); }";
        for (name, source) in [("a", &*user("a")), ("b", &user("b")), ("library", library)] {
            sandbox.nvcc(name, source, LTO);
        }
        assert!(misses(link(&sandbox, "", "")).contains(&"(b.o): ptxas".into()));
        kernels(&sandbox, "ours.o");
        let symbols = sandbox.ok("cuobjdump -symbols image");
        assert!(symbols.contains("odd__ZZ") && symbols.contains("dollar$1"), "{symbols}");
    }
}
