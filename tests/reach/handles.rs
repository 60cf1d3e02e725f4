//! Kernels of real compilers. Those that cannot be launched have `idle` in their names.

use std::collections::BTreeSet;

use offlink_tests::Sandbox;

use crate::{Marked, assemble, linker_line};

/// The kernels are static, so HIP's handles lie in one section, in the order of first use.
const GPU: &str = r#"
    #define KERNEL(name) static __global__ void name() {}
    #define AFTER_IDLE(name) KERNEL(idle_##name) KERNEL(name) \
      void never_##name() { idle_##name<<<1, 1>>>(); }
    typedef void (*Kernel)();
    void launch(Kernel);
    AFTER_IDLE(direct) AFTER_IDLE(pointer) AFTER_IDLE(table) AFTER_IDLE(method) AFTER_IDLE(constructor)
    AFTER_IDLE(library) AFTER_IDLE(overriding) AFTER_IDLE(variable) AFTER_IDLE(unwinding)
    KERNEL(idle_method_of_unused_class)
    template <class T> __global__ void instance(T) {}
    struct idle;
    extern "C" __global__ void global() {}
    extern "C" __global__ void idle_global() {}

    void never() { instance<<<1, 1>>>((idle *)0); idle_global<<<1, 1>>>(); }
    struct Base { virtual void run() { method<<<1, 1>>>(); } };
    struct Unused : Base { void run() override { idle_method_of_unused_class<<<1, 1>>>(); } };
    Base *volatile object;
    void never_made() { object = new Unused; }
    __attribute__((constructor)) static void early() { constructor<<<1, 1>>>(); }
    extern "C" void called_by_library() { library<<<1, 1>>>(); }
    extern "C" void also_in_library() { overriding<<<1, 1>>>(); }
    Kernel kernels[] = {table, global};
    Kernel volatile chosen = variable;
    int main(int count, char **) {
      direct<<<1, 1>>>();
      instance<<<1, 1>>>(1);
      object = new Base;
      object->run();
      launch(kernels[count]);
      launch(chosen);
      try { launch(pointer); } catch (int) { unwinding<<<1, 1>>>(); }
    }
"#;

/// Clang makes this a table of relative addresses, and folds a sum into an offset.
const COMPUTED: &str = r#"
    #define KERNEL(name) static __global__ void name() {}
    KERNEL(a) KERNEL(b) KERNEL(c) KERNEL(d)
    typedef void (*Kernel)();
    void launch(Kernel), launch_shifted(unsigned long);
    #ifdef SUM
    void never() { launch(a); launch(b); launch(c); }
    int main() { launch_shifted((unsigned long)d + SUM); }
    #else
    int main(int count, char **) {
      Kernel kernel;
      switch (count) {
        case 0: kernel = c; break;
        case 1: kernel = a; break;
        case 2: kernel = d; break;
        case 3: kernel = b; break;
        default: __builtin_unreachable();
      }
      launch(kernel);
    }
    #endif
"#;

const OPENMP: &str = r#"
    #define REGION(x) _Pragma("omp target map(tofrom : x)") x++; return x;
    int idle_first(int x) { REGION(x) }
    int called(int x) { REGION(x) }
    template <class T> T instance(T x) { REGION(x) }
    enum idle : int;
    template <class T> int pointed_to(int x) { REGION(x) }
    int (*volatile pointer)(int) = pointed_to<int>;
    int idle_last(int x) { x = pointed_to<idle>(x); REGION(x) }
    int main(int count, char **) { return called(count) + instance(1L) + pointer(1); }
"#;

const LIBRARY: &str = ".globl also_in_library\nalso_in_library: call called_by_library";

/// Returns the kernels that are found to be unreachable, and those that are named so.
fn found_and_idle(sandbox: &Sandbox, arguments: &str) -> (BTreeSet<String>, BTreeSet<String>) {
    let marked = Marked::new(sandbox, &linker_line(sandbox, arguments)).unwrap();
    let entries = marked.inputs.units.iter().flat_map(|unit| &unit.code.entries);
    let names = Vec::from_iter(entries.map(|it| String::from_utf8_lossy(it.name).into_owned()));
    assert!(names.len() >= 4, "{names:?}");
    (marked.unreachable_kernels(), names.into_iter().filter(|it| it.contains("idle")).collect())
}

fn with_library(llvm: u32) -> Sandbox {
    let sandbox = Sandbox::with_llvm(llvm);
    assemble(&sandbox, "library", LIBRARY);
    sandbox.ok("ld.bfd -shared library.o -o library.so");
    sandbox
}

/// Only the host half is compiled, which has the entries.
fn compile(sandbox: &Sandbox, file: &str, source: &str, flags: &str) {
    sandbox.compile(file, source, &format!("--offload-host-only -ffunction-sections {flags}"));
}

#[test]
fn exactly_the_idle_kernels_are_unreachable() {
    for llvm in [19, 22] {
        let sandbox = with_library(llvm);
        for flags in ["-O0", "-O2", "-O2 -fno-pic", "-O2 -mcmodel=large", "-O2 -fdata-sections"] {
            for (file, source) in [("k.hip", GPU), ("k.cu", GPU), ("k.omp", OPENMP)] {
                compile(&sandbox, file, source, flags);
                let (found, idle) = found_and_idle(&sandbox, "./k.o ./library.so");
                assert_eq!(found, idle, "LLVM {llvm}, {file}, {flags}");
            }
        }
    }
}

#[test]
fn what_is_exported_can_be_launched() {
    let sandbox = with_library(22);
    sandbox.write("list", "{ _Z5neverv; };");
    for file in ["k.hip", "k.cu"] {
        compile(&sandbox, file, GPU, "");
        for option in ["-rdynamic", "-shared", "-Wl,--dynamic-list=list"] {
            let (found, _) = found_and_idle(&sandbox, &format!("./k.o {option}"));
            assert_eq!(found, BTreeSet::new(), "{file} {option}");
        }
        compile(&sandbox, file, GPU, "-fvisibility=hidden");
        let (found, mut idle) = found_and_idle(&sandbox, "./k.o -rdynamic");
        // Clang does not hide HIP's handles, so only those of static kernels are private.
        idle.retain(|name| file == "k.cu" || name.starts_with("_ZL"));
        assert!(found.is_superset(&idle), "{file}: {found:?}");
    }
}

#[test]
fn an_offset_that_is_not_exact_keeps_its_neighbours() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        for flags in ["-O2", "-O2 -DSUM=4096", "-O2 -DSUM=-3"] {
            compile(&sandbox, "k.hip", COMPUTED, flags);
            assert_eq!(found_and_idle(&sandbox, "./k.o").0, BTreeSet::new(), "{llvm} {flags}");
        }
    }
}

/// The second entry of this table has the addend that code would have for the next handle.
#[test]
fn a_table_of_relative_addresses_keeps_its_handle() {
    let sandbox = Sandbox::new();
    let mut text = String::from(
        ".globl _start\n_start: lea table(%rip), %rax
         .section .rodata.table,\"a\"\ntable: .long 0, first - table\n",
    );
    for name in ["first", "second"] {
        text += &format!(
            ".data\n.type {name}, @object\n.size {name}, 8\n{name}: .quad 0
             .section .rodata\n1: .asciz \"{name}\"
             .section hip_offloading_entries,\"aw\"\n.quad {name}, 1b, 0, 0\n"
        );
    }
    assemble(&sandbox, "k", &text);
    let marked = Marked::new(&sandbox, "--gc-sections ./k.o").unwrap();
    assert_eq!(marked.inputs.units.raw[0].code.entries.len(), 2);
    assert!(!marked.unreachable_kernels().contains("first"));
}

#[test]
fn without_function_sections_a_file_keeps_its_kernels() {
    let sandbox = Sandbox::new();
    for file in ["k.hip", "k.cu"] {
        compile(&sandbox, file, GPU, "-fno-function-sections -fno-pic -fno-inline");
        assert_eq!(found_and_idle(&sandbox, "./k.o").0, BTreeSet::new(), "{file}");
    }
}

#[test]
fn a_damaged_object_causes_no_panic() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "k.hip", GPU, "");
    let (object, mut random) = (sandbox.read("k.o"), fastrand::Rng::with_seed(1));
    let mut doubts = 0;
    for number in 0..300 {
        let mut damaged = object.clone();
        for _ in 0..6 {
            damaged[random.usize(64..object.len())] = random.u8(..);
        }
        sandbox.write(format!("{number}.o"), damaged);
        let marked = Marked::new(&sandbox, &format!("--gc-sections -e main ./{number}.o"));
        doubts += usize::from(marked.map(|it| it.unreachable_kernels()).is_err());
    }
    assert!((30..290).contains(&doubts), "{doubts}");
}

#[test]
fn on_other_hosts_a_section_is_judged_as_a_whole() {
    let sandbox = Sandbox::new();
    let line = "--gc-sections -e main -u called_by_library -u also_in_library ./k.o";
    let unreachable = |flags: &str| {
        compile(&sandbox, "k.hip", GPU, &format!("--target=aarch64-linux-gnu -O2 {flags}"));
        Marked::new(&sandbox, line).unwrap().unreachable_kernels()
    };
    let (whole, apart) = (unreachable(""), unreachable("-fdata-sections"));
    assert!(whole.is_subset(&apart) && !whole.iter().any(|name| name.contains("direct")));
    assert!(apart.iter().all(|name| name.contains("idle")) && apart.len() == 12, "{apart:?}");
}
