//! offlink under a linker's name, and `offlink device-link`.

use offlink_tests::{Sandbox, toolchains};

use crate::support::{LINKERS, images, launcher, main_calling, region};

fn with_linkers(llvm: u32) -> Sandbox {
    let sandbox = Sandbox::with_llvm(llvm);
    sandbox.ok("offlink shims --linker as");
    sandbox
}

#[test]
fn gcc_links_device_code_with_every_linker() {
    let sandbox = with_linkers(22);
    region(&sandbox, "one", 1, "");
    region(&sandbox, "two", 2, "");
    launcher(&sandbox, "k.hip", "");
    sandbox.ok("llvm-ar rc lib.a two.o k.o");
    main_calling(&sandbox, &["one", "two", "k"]);
    for linker in LINKERS {
        sandbox.ok(&format!(
            "gcc -Bas -fuse-ld={linker} main.o one.o lib.a {} {} -o app",
            sandbox.openmp_runtime(),
            sandbox.recorder()
        ));
        let said = sandbox.ok("./app");
        assert!(
            said.contains("hip kernel k_kernel") && said.contains("\n1\n2\n"),
            "{linker}: {said}"
        );
    }
    let lib = toolchains::llvm(22).join("lib");
    sandbox
        .run("gcc -Bas main.o one.o lib.a")
        .fails_with(&[&format!("link with -lomptarget -L{}", lib.display()), "-lamdhip64"]);
    assert!(sandbox.ok("gcc -Bas one.o -Wl,--dry-run").contains("# job x86_64"));
    // Nothing but the archive shows that there is device code, with an index or without.
    launcher(&sandbox, "old.hip", "--no-offload-new-driver");
    sandbox.nvcc("n", "extern \"C\" __global__ void n() {}", "-arch=sm_80");
    for (flags, member) in
        [("rc", "two"), ("rc", "k"), ("rc", "old"), ("rc", "n"), ("rcT", "k"), ("rcS", "k")]
    {
        sandbox.ok(&format!("llvm-ar {flags} {flags}{member}.a {member}.o"));
        sandbox
            .ok(&format!("gcc -Bas -fuse-ld=lld -shared -u {member} {flags}{member}.a -o lib.so"));
        assert_eq!(images(&sandbox, "lib.so").len(), 1, "{flags} {member}");
    }
    // `ld -r` only joins.
    sandbox.ok("./as/ld -r one.o two.o -o both.o");
    assert!(sandbox.ok("offlink inspect both.o").contains("2 images"));
    for linker in LINKERS {
        sandbox.ok(&format!("./as/ld.{linker} -r --gc-sections -u one one.o -o kept.o"));
        sandbox.ok("gcc -Bas -shared kept.o -o lib.so");
        assert!(sandbox.ok("offlink check lib.so").contains("1 of 1"), "{linker}");
    }
}

#[test]
fn a_gcc_that_has_its_own_linker_links_device_code_too() {
    let sandbox = with_linkers(22);
    region(&sandbox, "one", 1, "");
    region(&sandbox, "unused", 2, "");
    sandbox.ok("llvm-ar rc lib.a one.o unused.o");
    main_calling(&sandbox, &["one"]);
    let link = format!("gcc -Bown -Bas main.o lib.a {} -o app", sandbox.openmp_runtime());
    // Like the linker of a GCC that was built `--with-ld`, this one beats -B and -fuse-ld.
    for (own, asked) in [("bfd", "lld"), ("mold", "bfd"), ("lld", "gold")] {
        sandbox.script("own/real-ld", &format!("echo {own} > used; exec ld.{own} \"$@\""));
        sandbox.ok(&format!("{link} -fuse-ld={asked}"));
        assert_eq!(sandbox.ok("./app"), "1\n");
        assert_eq!(sandbox.ok("cat used").trim(), own);
        assert!(sandbox.ok("offlink check app").contains("1 of 1"));
    }
    sandbox.ok(&format!("OFFLINK_LINKER=ld.mold {link} -flto -fuse-ld=gold"));
    assert_eq!(sandbox.ok("./app"), "1\n");
    assert!(sandbox.ok("llvm-readelf -p .comment app").contains("mold"));
}

#[test]
fn openmp_s_gpu_runtime_is_found_without_the_driver() {
    let sandbox = with_linkers(19);
    let flags = format!("--offload-arch=gfx90a {}", toolchains::rocm_flags());
    sandbox.compile("k.omp", "int main() { int x;\n#pragma omp target teams distribute parallel for\nfor (int i = 0; i < 9; i++) x = i; }", &flags);
    sandbox.link(&format!("k.o {} -lomptarget.devicertl -o theirs", sandbox.openmp_runtime())).ok();
    sandbox.ok(&format!("gcc -Bas k.o {} -o ours", sandbox.openmp_runtime()));
    assert!(images(&sandbox, "ours")[0].bytes() == images(&sandbox, "theirs")[0].bytes());
}

#[test]
fn without_device_code_it_is_the_real_linker() {
    let sandbox = with_linkers(22);
    main_calling(&sandbox, &[]);
    sandbox.write("args", "main.o -Wl,-Map,map -o app");
    for (linker, driver) in
        LINKERS.into_iter().flat_map(|linker| [(linker, "gcc"), (linker, "clang")])
    {
        let [plain, through] = ["", "-Bas"].map(|shims| {
            sandbox.ok(&format!("{driver} {shims} -fuse-ld={linker} @args"));
            [sandbox.read("app"), sandbox.read("map")]
        });
        assert!(plain == through, "{driver} {linker}");
    }
    for name in ["ld", "ld.gold", "ld.lld", "ld.mold"] {
        for probe in ["--version", "-v", "--help", "-V", "--no-such-option", "-o", "missing.o", ""]
        {
            let [real, ours] =
                ["", "./as/"].map(|folder| sandbox.run(&format!("{folder}{name} {probe}")));
            // A linker's messages have its own path.
            let words = |text: &str| {
                Vec::from_iter(
                    text.split([' ', '\n']).map(|word| word.rsplit('/').next().unwrap().to_owned()),
                )
            };
            assert_eq!(
                (real.status, words(&real.output), words(&real.messages)),
                (ours.status, words(&ours.output), words(&ours.messages))
            );
        }
    }
}

#[test]
fn each_input_is_opened_once_and_unread_libraries_start_no_thread() {
    let sandbox = with_linkers(22);
    launcher(&sandbox, "k.hip", "");
    main_calling(&sandbox, &["k"]);
    sandbox.compile("big.c", "char big[8 << 20] = {1};", "");
    sandbox.ok("cc -shared big.o -o libbig.so");
    sandbox.ok("llvm-ar rc libplain.a big.o");
    sandbox.ok("llvm-ar rc libk.a k.o");
    let calls = |more: &str| {
        let link = format!("./as/ld.lld -shared main.o libbig.so libplain.a {more} -o lib.so");
        sandbox.ok(&format!("strace -f -b execve -e openat,clone,clone3 -o calls {link}"));
        String::from_utf8(sandbox.read("calls")).unwrap()
    };
    assert!(!calls("").contains("CLONE_THREAD"));
    let with_device_code = calls("libk.a");
    assert_eq!(images(&sandbox, "lib.so").len(), 1);
    for input in ["main.o", "libbig.so", "libplain.a", "libk.a"] {
        assert_eq!(with_device_code.matches(&format!("\"{input}\"")).count(), 1, "{input}");
    }
}

#[test]
fn a_library_that_only_an_object_names_gives_its_device_code() {
    let sandbox = with_linkers(22);
    launcher(&sandbox, "k.hip", "");
    sandbox.ok("llvm-ar rc libk.a k.o");
    sandbox.compile("user.c", "#pragma comment(lib, \"k\")\nint k(void), (*use)(void) = k;", "");
    sandbox.ok("./as/ld.lld -shared user.o -L. -o lib.so");
    assert_eq!(images(&sandbox, "lib.so").len(), 1);
}

#[test]
fn no_form_of_a_line_gets_past_it_unread() {
    let sandbox = with_linkers(22);
    launcher(&sandbox, "k.hip", "");
    main_calling(&sandbox, &[]);
    for (object, count) in [("k.o", 1), ("main.o", 0)] {
        sandbox.script(
            "piped",
            &format!("echo {object} | as/ld.lld -v -shared @/dev/stdin -o lib.so"),
        );
        sandbox.ok("./piped");
        assert_eq!(images(&sandbox, "lib.so").len(), count);
    }
    // The real linker would take these, and leave the kernel out.
    (0..70).for_each(|depth| sandbox.write(format!("r{depth}"), format!("@r{}", depth + 1)));
    sandbox.write("r70", "k.o");
    sandbox.run("./as/ld -shared @r0").fails_with(&["r64", "nest more than 64 deep"]);
}

#[test]
fn it_never_runs_itself() {
    let sandbox = with_linkers(22);
    region(&sandbox, "one", 1, "");
    main_calling(&sandbox, &["one"]);
    // Ahead of the real linker stand a copy of offlink, and a script that looks for `ld` again.
    sandbox.script("script/ld", "exec ld \"$@\"");
    sandbox.ok("mkdir copy");
    sandbox.ok("cp as/ld copy/ld");
    let folders = ["as", "copy", "script"].map(|folder| sandbox.path(folder).display().to_string());
    let path = format!("PATH={}:/usr/bin", folders.join(":"));
    sandbox.ok(&format!("{path} timeout 60 gcc main.o one.o {} -o app", sandbox.openmp_runtime()));
    assert_eq!((sandbox.ok("./app"), images(&sandbox, "app").len()), ("1\n".into(), 1));
    sandbox.run("OFFLINK_LINKER=./as/ld ./as/ld --version").fails_with(&["finds no real"]);
    assert!(sandbox.ok("OFFLINK_LINKER=ld.gold ./as/ld --version").contains("gold"));
}

#[test]
fn under_a_wrapper_device_code_is_linked_once() {
    let sandbox = with_linkers(22);
    launcher(&sandbox, "k.hip", "");
    main_calling(&sandbox, &["k"]);
    for route in ["-B as", "--ld-path=as/ld"] {
        sandbox.ok(&sandbox
            .upstream_link_line(&format!("{route} main.o k.o {} -o app", sandbox.recorder())));
        assert_eq!(sandbox.ok("./app").matches("hip fatbin").count(), 1, "{route}");
    }
}

#[test]
fn a_device_link_serves_any_linker_and_is_not_done_again() {
    let sandbox = with_linkers(22);
    let parallel = "extern \"C\" int team() { int n = 0;\n#pragma omp target teams num_teams(1) map(n)\nn = 5;\nreturn n; }";
    sandbox.compile("team.omp", parallel, "");
    launcher(&sandbox, "k.hip", "");
    launcher(&sandbox, "unused.hip", "");
    sandbox.nvcc("n", "__global__ void n_kernel() {}", "-arch=sm_80");
    sandbox.ok("llvm-ar rc lib.a k.o unused.o n.o");
    main_calling(&sandbox, &["team", "k"]);
    sandbox.ok("offlink device-link -o device.o team.o lib.a");
    let rest = format!("lib.a {} {} -lstdc++ -o app", sandbox.openmp_runtime(), sandbox.recorder());
    for driver in LINKERS
        .map(|linker| format!("gcc -fuse-ld={linker} -Wl,--gc-sections"))
        .into_iter()
        .chain(["gcc -Bas".into()])
    {
        sandbox.ok(&format!("{driver} main.o team.o device.o {rest}"));
        let said = sandbox.ok("./app");
        assert_eq!(
            ["hip fatbin", "hip kernel", "cuda kernel", "\n5\n"]
                .map(|text| said.matches(text).count()),
            [1; 4],
            "{driver}: {said}"
        );
    }
    launcher(&sandbox, "late.hip", "");
    sandbox
        .run(&format!("gcc -Bas main.o team.o late.o device.o {rest}"))
        .fails_with(&["late_kernel of late.o", "make device.o again"]);

    sandbox.ok("offlink device-link -o none.o main.o");
    sandbox.ok("ld -r none.o -o joined.o");
    sandbox.run("offlink device-link k.o").fails_with(&["needs -o"]);
    // As `*.o` has it, the second time.
    sandbox
        .run("offlink device-link -o device.o team.o lib.a ./device.o")
        .fails_with(&["./device.o is both an input and the output"]);
}

#[test]
fn a_line_too_long_for_the_kernel_is_handed_over_without_offlinks_options() {
    let sandbox = with_linkers(22);
    main_calling(&sandbox, &[]);
    sandbox.write("long.rsp", format!("-L{}\n", "x".repeat(200)).repeat(40_000));
    let link = "./as/ld.lld -r @long.rsp --offlink-cache=off -o joined.o";
    sandbox.ok(&format!("{link} main.o"));
    assert!(sandbox.ok("llvm-nm joined.o").contains("T main"));
    sandbox.run(&format!("{link} absent.o")).fails_with(&["absent.o"]);
}

#[test]
fn a_library_from_a_relocatable_device_link_needs_no_offload_tools() {
    let sandbox = Sandbox::new();
    region(&sandbox, "one", 1, "");
    region(&sandbox, "two", 2, "");
    launcher(&sandbox, "k.cu", "");
    sandbox.ok("llvm-ar rc parts.a two.o k.o");
    main_calling(&sandbox, &["one", "two", "k"]);
    for library in ["libdone.a", "done.o"] {
        sandbox.ok(&format!("offlink device-link -r -o {library} one.o parts.a"));
        sandbox.ok(&format!(
            "PATH=/usr/bin gcc main.o {library} {} {} -o app",
            sandbox.openmp_runtime(),
            sandbox.recorder()
        ));
        let said = sandbox.ok("./app");
        assert!(said.contains("cuda kernel k_kernel") && said.contains("\n1\n2\n"), "{said}");
    }
    assert_eq!(sandbox.ok("ar t libdone.a"), "libdone.o\n");
    // Its users may have device code of their own, and link that with LLVM's wrapper.
    region(&sandbox, "three", 3, "");
    main_calling(&sandbox, &["one", "three"]);
    let libraries = format!("libdone.a {} {}", sandbox.openmp_runtime(), sandbox.recorder());
    sandbox.ok(&sandbox.upstream_link_line(&format!("main.o three.o {libraries} -o app")));
    assert!(sandbox.ok("./app").contains("\n1\n3\n"));
}
