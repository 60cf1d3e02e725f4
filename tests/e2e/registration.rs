//! The registration object, beside upstream's, for each layout of entries and each host linker.

use offlink_tests::{Sandbox, stencils};

use crate::support::*;

const VARIABLES: &str =
    "__device__ int counter = 1; __constant__ double table[4]; extern __device__ int elsewhere;
    template <class T> __global__ void fill(T *p) { *p = table[counter] + elsewhere; }
    void *addresses[] = {&counter, table, &elsewhere};
    int main() { fill<<<1, 1>>>((int *)0); }";
const SURFACES: &str = "template <class T, int D> struct __attribute__((device_builtin_surface_type)) surface { int x; };
    template <class T, int D, int M> struct __attribute__((device_builtin_texture_type)) texture { int x; };
    __device__ int elsewhere; surface<void, 2> plane; texture<float, 3, 1> cube;";
const MANAGED: &str = "__device__ __managed__ __attribute__((aligned(16))) int both[3] = {1, 2, 3}; int main() { return both[0] - 1; }";

fn calls_of_both(sandbox: &Sandbox, objects: &str) -> [String; 2] {
    let arguments = format!("-fuse-ld=lld {objects} {} -o app", sandbox.recorder());
    [sandbox.link_line(&arguments), sandbox.upstream_link_line(&arguments)].map(|line| {
        sandbox.ok(&line);
        sandbox.ok("./app")
    })
}

#[test]
fn the_stencils_are_current() {
    for (path, bytes) in stencils::compile() {
        assert!(
            std::fs::read(&path).unwrap() == bytes,
            "run `cargo xtask stencils` for {}",
            path.display()
        );
    }
}

#[test]
fn runtimes_get_upstream_s_calls_from_every_version() {
    for llvm in [19, 20, 21, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        for (extension, more) in [("hip", SURFACES), ("cu", "__device__ int elsewhere;")] {
            sandbox.compile(&format!("main.{extension}"), VARIABLES, "");
            sandbox.compile(&format!("more.{extension}"), more, "");
            let [ours, theirs] = calls_of_both(&sandbox, "main.o more.o");
            assert_eq!(ours, theirs, "LLVM {llvm}");
            let wanted = [
                " kernel _Z4fill",
                "size=32 constant=1",
                "variable counter",
                "surface plane",
                "dimensions=3 normalized=1",
            ];
            assert!(
                wanted[..if extension == "hip" { 5 } else { 3 }]
                    .iter()
                    .all(|call| ours.contains(call)),
                "{ours}"
            );
        }
        region(&sandbox, "one", 1, "");
        main_calling(&sandbox, &[]);
        // Upstream 20 would need a plugin for GNU ld that its package lacks.
        let linker = if llvm == 20 {
            "-Wl,--device-compiler=-fuse-ld=lld,--device-compiler=--sysroot=/"
        } else {
            ""
        };
        let [ours, theirs] = calls_of_both(
            &sandbox,
            &format!("main.o one.o {linker} -Wl,--unresolved-symbols=ignore-all"),
        );
        assert_eq!(ours, theirs, "LLVM {llvm}");
        assert!(ours.contains("images=1"));
    }
}

#[test]
fn managed_variables_are_registered_also_where_upstream_19_skips_them() {
    for (llvm, flags) in [(19, ""), (19, "-flto"), (20, ""), (22, "")] {
        let sandbox = Sandbox::with_llvm(llvm);
        sandbox.compile("main.hip", MANAGED, flags);
        sandbox.link(&format!("-fuse-ld=lld main.o {} -o app", sandbox.recorder())).ok();
        assert!(
            sandbox
                .ok("./app")
                .contains("hip managed both 0 both both.managed size=12 alignment=16\n"),
            "{llvm} {flags}"
        );
    }
    let sandbox = Sandbox::with_llvm(19);
    sandbox.compile("main.hip", &format!("static {MANAGED}"), "");
    sandbox
        .link("main.o -o app")
        .fails_with(&["main.o: the static __managed__ variable both", "clang 20"]);
}

/// Clang cannot write this entry. Upstream would make HIP's call, with the wrong arguments.
#[test]
fn a_managed_variable_gets_cuda_s_own_call() {
    let sandbox = Sandbox::new();
    sandbox.compile("device.cu", "__device__ int both[3]; int main() {}", "");
    let entry = r#"int value[3], *pointer; __attribute__((section("llvm_offload_entries"), aligned(8)))
        struct { long reserved; short version, kind; int flags; void *value; char *name; long size, data; void *pointer; }
        entry = {0, 1, 2, 1, value, "both", 12, 4, &pointer};"#;
    sandbox.compile("entry.c", entry, "");
    sandbox.link(&format!("device.o entry.o {} -o app", sandbox.recorder())).ok();
    assert!(
        sandbox
            .ok("./app")
            .contains("cuda managed both 0 pointer both extern=0 size=12 constant=0 global=0\n")
    );
}

#[test]
fn objects_of_clang_19_to_23_link_and_run() {
    for llvm in [19, 20, 21, 22, 23] {
        let mut sandbox = Sandbox::with_llvm(llvm);
        region(&sandbox, "one", 7, "");
        launcher(&sandbox, "two.cu", "");
        // There is no lld 23 to read that version's bitcode, so its AMDGPU code is packaged as ELF.
        launcher(&sandbox, "three.hip", if llvm == 23 { "--offload-host-only" } else { "" });
        launcher(
            &sandbox,
            "device/three.hip",
            if llvm == 23 {
                "--offload-device-only -S -fno-gpu-rdc --no-gpu-bundle-output"
            } else {
                ""
            },
        );
        let mut extra = "";
        if llvm == 23 {
            sandbox.ok("clang --no-default-config --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -x assembler -c device/three.o -o code.o");
            package(
                &sandbox,
                "packaged.o",
                "code.o",
                "triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip",
            );
            extra = "packaged.o";
        }
        // Nor is there an OpenMP runtime that can run that version's regions.
        main_calling(&sandbox, &["two", "three", "one"][..if llvm == 23 { 2 } else { 3 }]);
        for driver in [llvm, 22] {
            sandbox.llvm = driver;
            let kernels = linked_kernels(
                &sandbox,
                &format!(
                    "-fuse-ld=lld main.o three.o two.o one.o {extra} {}",
                    sandbox.openmp_runtime()
                ),
            );
            assert_eq!(kernels, "three_kernel two_kernel", "{llvm}");
            assert!(llvm == 23 || sandbox.ok("./app").contains("\n7\n"), "{llvm}");
            assert!(sandbox.ok("offlink check app").contains("OpenMP x86_64-pc-linux-gnu: 1 of 1"));
        }
    }
}

#[test]
fn layouts_mix_unless_they_share_a_section() {
    let mut sandbox = Sandbox::new();
    for (llvm, name) in [(19, "old"), (20, "middle"), (22, "young")] {
        sandbox.llvm = llvm;
        launcher(&sandbox, &format!("{name}.cu"), "");
        region(&sandbox, &format!("{name}_region"), llvm as i32, "");
    }
    main_calling(&sandbox, &["old_region", "young_region"]);
    let runtime = sandbox.openmp_runtime();
    assert_eq!(
        linked_kernels(
            &sandbox,
            &format!("main.o old.o young.o old_region.o young_region.o {runtime}")
        ),
        "old_kernel young_kernel"
    );
    assert!(sandbox.ok("./app").contains("\n19\n22\n"));
    sandbox
        .link("-shared old.o middle.o")
        .fails_with(&["old.o is from LLVM 19 and middle.o is from LLVM 20"]);
    sandbox.llvm = 19;
    sandbox
        .link(&format!("-shared young_region.o {}", sandbox.openmp_runtime()))
        .fails_with(&["young_region.o", "libomptarget.so is from an older LLVM"]);
}

#[test]
fn registration_survives_garbage_collection_under_every_linker() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        launcher(&sandbox, "one.hip", "-ffunction-sections -fdata-sections");
        launcher(&sandbox, "two.cu", "");
        region(&sandbox, "three", 3, "");
        main_calling(&sandbox, &["one", "three"]);
        for linker in LINKERS.into_iter().chain([
            "bfd -Wl,-z,start-stop-gc",
            "lld -no-pie -s",
            "lld -Wl,-z,pack-relative-relocs",
        ]) {
            let line = format!(
                "-fuse-ld={linker} -Wl,--gc-sections,--fatal-warnings,-z,text main.o one.o two.o three.o {}",
                sandbox.openmp_runtime()
            );
            assert_eq!(linked_kernels(&sandbox, &line), "one_kernel two_kernel", "{linker}");
            assert!(sandbox.ok("./app").contains("\n3\n"), "{linker}");
            assert!(
                sandbox
                    .ok("llvm-readelf -lW app")
                    .lines()
                    .any(|line| line.contains("GNU_STACK") && line.contains(" RW "))
            );
        }
    }
}

#[test]
fn the_linker_s_marks_of_the_program_s_start_stay_right() {
    let sandbox = Sandbox::new();
    region(&sandbox, "one", 1, "");
    let source = "extern char __executable_start[], __ehdr_start[];
        int one(void);
        int main(void) { return one() != 1 || &__executable_start[0] != &__ehdr_start[0]; }";
    sandbox.compile("main.c", source, "");
    for linker in LINKERS {
        for option in ["-pg", "-Wl,--gc-sections"] {
            let runtime = sandbox.openmp_runtime();
            sandbox.link(&format!("-fuse-ld={linker} {option} main.o one.o {runtime} -o app")).ok();
            sandbox.ok("./app");
        }
    }
}

#[test]
fn relocatable_outputs_are_finished_units_for_every_linker() {
    let sandbox = Sandbox::new();
    ["one.hip", "two.hip", "three.hip"].into_iter().for_each(|file| launcher(&sandbox, file, ""));
    region(&sandbox, "four", 4, "");
    main_calling(&sandbox, &["one", "two", "three", "four"]);
    for linker in LINKERS {
        sandbox.link(&format!("-fuse-ld={linker} -r one.o four.o -o first.o")).ok();
        sandbox.link(&format!("-fuse-ld={linker} -r two.o -o second.o")).ok();
        assert!(!sandbox.ok("llvm-readelf -S second.o").contains(".llvm.offloading"));
        let line = format!(
            "-fuse-ld={linker} -Wl,--gc-sections main.o first.o second.o three.o {}",
            sandbox.openmp_runtime()
        );
        assert_eq!(
            linked_kernels(&sandbox, &line),
            "one_kernel three_kernel two_kernel",
            "{linker}"
        );
        let calls = sandbox.ok("./app");
        assert!(calls.matches("hip fatbin").count() == 3 && calls.contains("\n4\n"), "{calls}");
    }
}

#[test]
fn a_gcc_object_of_the_earliest_priority_can_use_the_device_at_both_ends() {
    let sandbox = Sandbox::new();
    region(&sandbox, "one", 1, "");
    sandbox.write("main.cpp", r#"#include <cstdio>
        extern "C" int one(); struct A { A() { printf("%d", one()); } ~A() { printf("%d", one()); } } a __attribute__((init_priority(101))); int main() {}"#);
    sandbox.ok("g++ -fno-exceptions -c main.cpp");
    for linker in LINKERS {
        sandbox
            .link(&format!("-fuse-ld={linker} main.o one.o {} -o app", sandbox.openmp_runtime()))
            .ok();
        assert_eq!(sandbox.ok("./app"), "11", "{linker}");
    }
}
