//! Device code follows host code: the files and members that end up in the images.

use bstr::ByteSlice;
use offlink_tests::Sandbox;

use crate::support::*;

/// `main.o`, which calls `one`, and `lib/libk.a` with `one.o` and a member that cannot be linked.
fn with_library() -> Sandbox {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "");
    sandbox.compile("junk.hip", "__device__ int nowhere(); __global__ void k(int *p) { *p = nowhere(); } extern \"C\" void junk() {}", "");
    main_calling(&sandbox, &["one"]);
    sandbox.ok("mkdir lib");
    sandbox.ok("ar rc lib/libk.a junk.o one.o");
    sandbox
}

/// The kernels of a link in which offlink's prediction was right at once.
#[track_caller]
fn predicted_kernels(sandbox: &Sandbox, arguments: &str) -> String {
    let log = sandbox
        .link(&format!("{arguments} {} -Wl,--offlink-log=info -o app", sandbox.recorder()))
        .ok();
    assert!(
        !log.messages.contains("linking again") && log.output.is_empty(),
        "{arguments}\n{log:?}"
    );
    linked_kernels(sandbox, arguments)
}

#[test]
fn every_kind_of_archive_works_with_every_linker() {
    let sandbox = with_library();
    sandbox.ok("llvm-ar --format=bsd rc bsd.a junk.o one.o");
    sandbox.ok("ar rcT lib/thin.a junk.o one.o");
    sandbox.ok("ar rcT lib/nested.a lib/libk.a");
    sandbox.ok("cp lib/libk.a 'lib/a (b).a'");
    for linker in LINKERS {
        let special = if ["bfd", "gold"].contains(&linker) { "lib/nested.a" } else { "bsd.a" };
        for archive in ["lib/libk.a", "lib/thin.a", "'lib/a (b).a'", special] {
            assert_eq!(
                predicted_kernels(&sandbox, &format!("-fuse-ld={linker} main.o {archive}")),
                "one_kernel"
            );
        }
    }
}

#[test]
fn libraries_are_searched_as_the_linker_does() {
    let sandbox = with_library();
    sandbox.ok("mkdir other");
    sandbox.write("other.s", ".globl one\none: ret");
    sandbox.ok("clang -m32 -c other.s");
    sandbox.ok("ar rc other/libk.a other.o");
    sandbox.write("search.ld", "SEARCH_DIR(lib)\r\nINPUT(-lk)");
    sandbox.write("lib/beside.ld", "/* é */ GROUP(libk.a)");
    sandbox.write("lib/librooted.so", "INPUT(/lib/libk.a)");
    sandbox.write("outer.ld", "INCLUDE search.ld");
    for line in [
        "-Lother -Llib -lk",
        "-fuse-ld=gold -Lother -Llib -lk",
        "-fuse-ld=mold -Lother -Llib -lk",
        "search.ld",
        "-fuse-ld=lld outer.ld",
        "lib/beside.ld",
        "-fuse-ld=lld -Wl,-T,lib/beside.ld",
        "-fuse-ld=lld -Wl,--start-lib junk.o one.o -Wl,--end-lib",
        "-Wl,--push-state,--whole-archive,--pop-state lib/libk.a",
        "-Wl,-Map,map,-R,lib lib/libk.a",
    ] {
        assert_eq!(predicted_kernels(&sandbox, &format!("main.o {line}")), "one_kernel");
    }
    for linker in ["ld.bfd", "ld.lld"] {
        for library in ["-lk", "-lrooted"] {
            let line = format!(
                "offlink --linker-path={linker} --dry-run -shared main.o --sysroot={:?} -L=/lib {library}",
                sandbox.path("")
            );
            assert!(sandbox.ok(&line).contains("libk.a(one.o): the host needs one"), "{line}");
        }
    }
}

#[test]
fn gnu_ld_s_own_directories_are_searched() {
    let sandbox = with_library();
    sandbox.ok("mkdir -p usr/local");
    sandbox.ok("mv lib usr/local");
    sandbox.ok(&format!(
        "offlink --linker-path=ld.bfd -shared main.o --sysroot={:?} -lk -o lib.so",
        sandbox.path("")
    ));
    assert_eq!(targets(&sandbox, "lib.so"), "gfx90a");
}

#[test]
fn lld_s_dependent_libraries_give_their_device_code() {
    let sandbox = with_library();
    for flags in ["", "-flto"] {
        sandbox.compile(
            "main.c",
            "#pragma comment(lib, \"k\")\nint one(void); int main(void) { one(); }",
            flags,
        );
        assert_eq!(predicted_kernels(&sandbox, "-fuse-ld=lld main.o -Llib"), "one_kernel");
    }
}

#[test]
fn host_bitcode_in_all_its_forms_gives_its_device_code() {
    let sandbox = Sandbox::new();
    main_calling(&sandbox, &["one"]);
    let source = "struct V { virtual int f(); }; int V::f() { return 0; } extern \"C\" __global__ void one_kernel() {}
        extern \"C\" int one() { one_kernel<<<1, 1>>>(); return V().f(); }";
    for flags in
        ["-flto", "-flto=thin -Xarch_host -fsplit-lto-unit", "-flto -Xarch_host -ffat-lto-objects"]
    {
        sandbox.compile("one.hip", source, &format!("{flags} -fno-rtti"));
        sandbox.ok("llvm-ar rc libk.a one.o");
        for linker in ["lld", "bfd", "gold"] {
            assert_eq!(
                predicted_kernels(
                    &sandbox,
                    &format!("-fuse-ld={linker} -flto -Wl,--gc-sections main.o libk.a")
                ),
                "one_kernel"
            );
        }
    }
}

#[test]
fn a_member_that_device_code_needs_brings_its_host_side_if_it_registers_anything() {
    let sandbox = Sandbox::new();
    sandbox.compile("user.hip", "__device__ int f(), g(); extern \"C\" __global__ void user(int *p) { *p = f() + g(); } int main() {}", "");
    sandbox.compile("f.hip", "__device__ int f() { return 1; } extern \"C\" int one(); int call() { return one(); } extern \"C\" __global__ void beside_f() {}", "");
    sandbox.compile(
        "g.hip",
        "__device__ int g() { return 2; } int nowhere(); int unlinkable() { return nowhere(); }",
        "",
    );
    launcher(&sandbox, "one.hip", "");
    sandbox.ok("ar rc libk.a one.o g.o f.o");
    for linker in LINKERS {
        assert_eq!(
            predicted_kernels(&sandbox, &format!("-fuse-ld={linker} user.o libk.a")),
            "beside_f one_kernel user"
        );
    }
}

#[test]
fn a_wrong_prediction_is_repaired() {
    let sandbox = with_library();
    // Only GCC's plugin can read what this object needs.
    sandbox.ok("gcc -flto -c main.c -o slim.o");
    let plugin = sandbox.ok("gcc -### -flto slim.o -print-file-name=liblto_plugin.so");
    let wrapper = sandbox.ok("gcc -print-prog-name=lto-wrapper");
    let lto = format!(
        "-Wl,-plugin,{},-plugin-opt={},-plugin-opt=-fresolution=resolution",
        plugin.trim(),
        wrapper.trim()
    );
    let line = sandbox.link_line(&format!("-shared slim.o lib/libk.a {lto} -o lib.so"));
    sandbox
        .ok(&format!("COLLECT_GCC=gcc \"COLLECT_GCC_OPTIONS='-flto' '-shared' '-fPIC'\" {line}"));
    assert_eq!(targets(&sandbox, "lib.so"), "gfx90a");

    // Linkers that take more than their line says, less, and a file that is not on it.
    launcher(&sandbox, "two.hip", "");
    sandbox.ok("ar rc lib/libk.a two.o");
    sandbox.compile("wants_junk.c", "void junk(void); void f(void) { junk(); }", "");
    sandbox.compile("stand_in.c", "void junk(void) {}", "");
    for linker in LINKERS {
        sandbox.script("ld", &format!("exec ld.{linker} $EXTRA \"$@\""));
        let link = |extra: &str, arguments: &str| {
            let line = sandbox.link_line(&format!(
                "--ld-path=./ld main.o {arguments} {} -o app",
                sandbox.recorder()
            ));
            assert_eq!(sandbox.ok(&format!("EXTRA='{extra}' {line}")), "");
            sandbox.ok("./app").matches(" kernel ").count()
        };
        assert_eq!(link("-u two", "lib/libk.a"), 2, "{linker}");
        assert_eq!(link("stand_in.o", "wants_junk.o lib/libk.a"), 1, "{linker}");
        if linker != "mold" {
            assert_eq!(link("two.o", "one.o"), 2, "{linker}");
        }
    }
}

#[test]
fn the_user_s_own_reports_are_not_disturbed() {
    let sandbox = with_library();
    let output = sandbox
        .link(&format!("-fuse-ld=lld main.o lib/libk.a {} -Wl,-t -o app", sandbox.recorder()))
        .ok()
        .output;
    assert_eq!(output.matches("lib/libk.a(one.o)\n").count(), 1);
    let output = sandbox
        .link(&format!("-fuse-ld=lld main.o lib/libk.a {} -Wl,-v -o app", sandbox.recorder()))
        .ok()
        .output;
    assert!(output.contains("LLD") && output.lines().count() == 1, "{output}");
}

#[test]
fn a_dependency_file_names_only_files_that_stay() {
    let sandbox = with_library();
    sandbox.ok("mkdir 't m$p'");
    for linker in LINKERS {
        let line = sandbox.link_line(&format!(
            "-fuse-ld={linker} -shared main.o lib/libk.a -Wl,--dependency-file=deps -o lib.so"
        ));
        sandbox.ok(&format!("'TMPDIR=lib/../t m$p' {line}"));
        let rules = sandbox.read("deps");
        assert!(
            rules.contains_str("libk.a") && !rules.contains_str("offlink-"),
            "{}",
            rules.as_bstr()
        );
        sandbox.write("Makefile", "lib.so:\n\tfalse\ninclude deps\n");
        sandbox.ok("make -q lib.so");
    }
}

#[test]
fn an_unneeded_member_may_be_damaged_or_foreign() {
    let sandbox = with_library();
    sandbox.write("cut.o", &sandbox.read("junk.o")[..300]);
    launcher(&sandbox, "old.hip", "--no-offload-new-driver");
    sandbox.ok("ar rc lib/libk.a cut.o old.o main.c");
    assert_eq!(predicted_kernels(&sandbox, "main.o lib/libk.a"), "one_kernel");
    assert_eq!(predicted_kernels(&sandbox, "main.o -u old lib/libk.a"), "old_kernel one_kernel");
}

#[test]
fn a_library_with_features_narrows_a_program_without() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.hip", "--offload-arch=gfx90a:xnack+,gfx90a:xnack-,gfx1100");
    launcher(&sandbox, "two.hip", "");
    main_calling(&sandbox, &["one"]);
    sandbox.ok("ar rc libk.a one.o");
    linked_kernels(&sandbox, "main.o two.o libk.a");
    assert_eq!(targets(&sandbox, "app"), "gfx90a:xnack- gfx90a:xnack+");
    assert!(!sandbox.ok("offlink check app").contains("missing"));
}

#[test]
fn older_cubins_join_the_image_that_their_gpu_would_load() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "one.cu", "--offload-arch=sm_90");
    launcher(&sandbox, "two.cu", "--offload-arch=sm_90a");
    main_calling(&sandbox, &[]);
    linked_kernels(&sandbox, "main.o one.o two.o");
    assert!(sandbox.ok("offlink check app").contains("CUDA sm_90a: 2 of 2\n  CUDA sm_90: 1 of 2"));
}

#[test]
fn weak_definitions_win_in_the_host_s_order() {
    let sandbox = Sandbox::new();
    let weak = |value| {
        format!(
            "#pragma omp declare target\n__attribute__((weak, noinline)) int pick() {{ return {value}; }}\n#pragma omp end declare target\n"
        )
    };
    let user = "extern \"C\" int one(); int main() { int x;\n#pragma omp target map(from : x)\nx = pick();\nreturn x - pick() + one(); }";
    sandbox.compile("main.omp", &(weak(1) + user), "");
    sandbox.compile("one.omp", &(weak(2) + "extern \"C\" int one() { return 0; }"), "");
    sandbox.ok("ar rc libk.a one.o");
    for line in
        ["-fuse-ld=lld libk.a main.o", "-u one libk.a main.o", "-fuse-ld=mold libk.a main.o"]
    {
        sandbox.link(&format!("{line} {} -o app", sandbox.openmp_runtime())).ok();
        sandbox.ok("./app");
    }
}

#[test]
fn objects_that_nvcc_has_device_linked_are_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("nv.cu", "extern \"C\" __global__ void nv_kernel() {}");
    let cuda = offlink_tests::toolchains::cuda(12);
    let nvcc =
        format!("nvcc -I. -I{:?} -L{:?} -arch=sm_80", cuda.join("include"), cuda.join("lib64"));
    sandbox.ok(&format!("{nvcc} -dc nv.cu"));
    sandbox.ok(&format!("{nvcc} -dlink nv.o -o dlink.o"));
    launcher(&sandbox, "one.cu", "");
    main_calling(&sandbox, &[]);
    assert_eq!(linked_kernels(&sandbox, "main.o one.o nv.o dlink.o"), "nv_kernel one_kernel");
    assert_eq!(targets(&sandbox, "app"), "sm_80 sm_80");
}

#[test]
fn the_first_of_many_directories_wins_also_once_they_are_listed() {
    let sandbox = Sandbox::new();
    let mut options = String::new();
    for number in 0..50 {
        sandbox.write(format!("d{number}/libempty{number}.a"), "!<arch>\n");
        options += &format!("-Ld{number} -lempty{number} ");
    }
    for (name, directory) in [("first", "d10"), ("second", "d40")] {
        launcher(&sandbox, &format!("{name}.hip"), "");
        sandbox.ok(&format!("ar rc {directory}/libk.a {name}.o"));
    }
    let plan =
        sandbox.link(&format!("-shared {options} -u first -u second -lk -Wl,--dry-run")).ok();
    assert!(plan.output.contains("d10/libk.a(first.o)") && !plan.output.contains("second.o"));
}
