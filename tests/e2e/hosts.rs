//! Programs for other hosts, run in emulators against the recording runtime.

use offlink_tests::Sandbox;

use crate::support::{launcher, main_calling};

fn gpu_source(name: &str) -> String {
    format!(
        "__device__ int {name}_counter; __constant__ float {name}_factor;
         extern \"C\" __global__ void {name}_kernel(int *p) {{ *p = {name}_counter * {name}_factor; }}
         extern \"C\" int {name}() {{ {name}_kernel<<<1, 1>>>(nullptr); return 0; }}"
    )
}

fn compile_gpu_code(sandbox: &Sandbox, target: &str) {
    for (name, file) in [("amd", "amd.hip"), ("nvidia", "nvidia.cu")] {
        sandbox.compile(file, &gpu_source(name), target);
    }
    launcher(sandbox, "unused.hip", target);
}

#[test]
fn arm_and_power_programs_make_upstream_s_calls() {
    for (host, emulator) in [("aarch64", "aarch64"), ("powerpc64le", "ppc64le")] {
        let (sandbox, target) = (Sandbox::new(), format!("--target={host}-linux-gnu"));
        let protection = if host == "aarch64" { "-mbranch-protection=standard" } else { "" };
        compile_gpu_code(&sandbox, &format!("{target} {protection}"));
        sandbox.compile(
            "cpu.c",
            "int cpu;\n#pragma omp declare target(cpu)\n",
            &format!("{target} -fopenmp -fopenmp-targets={host}-linux-gnu"),
        );
        sandbox.compile(
            "main.c",
            "int amd(void), nvidia(void); int main(void) { return amd() + nvidia(); }",
            &target,
        );
        sandbox.write("recorder.c", include_str!("../support/recorder.c"));
        sandbox.ok(&format!(
            "clang {target} -shared -fPIC -Wl,-soname,librecorder.so recorder.c -o librecorder.so"
        ));
        sandbox.ok("offlink shims --linker as");
        let run = |line: String| {
            sandbox.ok(&format!("{line} -rdynamic librecorder.so -o app"));
            sandbox
                .ok(&format!("qemu-{emulator} -L /usr/{host}-linux-gnu -E LD_LIBRARY_PATH=. app"))
        };
        for inputs in ["main.o amd.o nvidia.o", "main.o amd.o nvidia.o -fuse-ld=lld -no-pie"] {
            let lines = |text: String| {
                std::collections::BTreeSet::from_iter(text.lines().map(without_handle))
            };
            let expected = lines(run(format!("clang {target} --offload-link {inputs}")));
            assert!(
                expected
                    .iter()
                    .filter(|line| line.contains(" kernel ") || line.contains(" variable "))
                    .count()
                    == 6
            );
            assert_eq!(
                lines(run(format!("clang {target} -B as --offload-link {inputs}"))),
                expected,
                "{host}"
            );
            assert_eq!(lines(run(format!("clang {target} -B as {inputs}"))), expected, "{host}");
        }
        sandbox.ok("offlink device-link -o device.o amd.o nvidia.o");
        assert!(
            run(format!("clang {target} main.o amd.o nvidia.o device.o"))
                .contains("cuda kernel nvidia_kernel")
        );
        assert_eq!(sandbox.ok("llvm-readelf -n device.o").contains("BTI"), host == "aarch64");
        assert!(
            run(format!("clang {target} -B as main.o amd.o nvidia.o cpu.o"))
                .contains("openmp register images=1 table=56")
        );
        sandbox.ok("offlink check app");
    }
}

/// Links `app.exe` with MinGW's C runtime, by lld-link's command line.
fn link_for_windows(sandbox: &Sandbox) {
    let target = "--target=x86_64-pc-windows-msvc";
    let compile = |file: &str, source: &str, flags: &str| {
        sandbox.write(file, source);
        sandbox
            .ok(&format!("clang -O1 {flags} -c {file} -o {}.obj", file.split('.').next().unwrap()));
    };
    let hip = "-x hip --offload-arch=gfx90a --offload-new-driver -fgpu-rdc -nogpuinc -nogpulib -include gpu.h";
    for name in ["amd", "unused"] {
        compile(&format!("{name}.cpp"), &gpu_source(name), &format!("{target} {hip}"));
    }
    compile(
        "main.c",
        "#pragma comment(lib, \"kernels\")\nint amd(void), _fltused; void ___chkstk_ms(void) {} int main(void) { return amd(); }",
        target,
    );
    compile(
        "recorder.c",
        include_str!("../support/recorder.c"),
        "--target=x86_64-w64-mingw32 -D__USE_MINGW_ANSI_STDIO -isystem /usr/x86_64-w64-mingw32/include",
    );
    sandbox.write("lib/empty.obj", "");
    sandbox.ok("llvm-lib /out:lib/kernels.lib amd.obj unused.obj");
    let runtime = "-lldmingw -libpath:/usr/x86_64-w64-mingw32/lib crt2.o libmingw32.a libmingwex.a libmsvcrt.a libkernel32.a \
        -alternatename:__image_base__=__ImageBase";
    sandbox.ok(&format!(
        "offlink --host-triple=x86_64-pc-windows-msvc --linker-path=lld-link /OUT:app.exe /libpath:lib -nologo -LTCG -opt:ref main.obj recorder.obj {runtime}"
    ));
}

#[test]
fn windows_programs_link_and_are_checked() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        link_for_windows(&sandbox);
        assert!(sandbox.ok("offlink check app.exe").contains("HIP gfx90a: 3 of 3"));
        assert!(!sandbox.ok("offlink inspect --kernels app.exe").contains("unused"));
    }
}

#[test]
#[ignore = "needs wine"]
fn windows_programs_register_their_kernels() {
    for llvm in [19, 22] {
        let sandbox = Sandbox::with_llvm(llvm);
        link_for_windows(&sandbox);
        let wine = format!(
            "WINEPREFIX={} WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml=",
            sandbox.path("wine").display()
        );
        let ran = sandbox.run(&format!("{wine} wine app.exe"));
        sandbox.run(&format!("{wine} wineserver -k"));
        let calls = Vec::from_iter(
            ran.output.lines().map(|line| line.split(' ').take(3).collect::<Vec<_>>().join(" ")),
        );
        let expected = [
            "fatbin 0",
            "kernel amd_kernel",
            "variable amd_counter",
            "variable amd_factor",
            "launch local",
            "unregister 0",
        ];
        assert_eq!(calls, expected.map(|call| format!("hip {call}")), "{}", ran.messages);
    }
}

#[test]
fn a_host_without_registration_code_links_only_without_device_code() {
    let sandbox = Sandbox::new();
    main_calling(&sandbox, &[]);
    sandbox.script("ld64", "echo \"$@\"");
    let line = "offlink --host-triple=arm64-apple-macosx14 --linker-path=./ld64 -syslibroot sdk -lSystem -o app";
    assert_eq!(sandbox.ok(&format!("{line} main.o")), "-syslibroot sdk -lSystem -o app main.o\n");
    launcher(&sandbox, "k.hip", "");
    sandbox
        .run(&format!("{line} k.o"))
        .fails_with(&["cannot register device code in a program for arm64-apple"]);
    launcher(&sandbox, "arm.hip", "--target=aarch64-pc-windows-msvc -fno-PIC");
    sandbox
        .run("offlink --host-triple=aarch64-pc-windows-msvc --linker-path=lld-link -dll -noentry arm.o")
        .fails_with(&["cannot register device code in a program for aarch64-pc-windows"]);
    for target in ["i686-linux-gnu", "i686-pc-windows-msvc -fno-PIC"] {
        launcher(&sandbox, "narrow.hip", &format!("--target={target}"));
        sandbox.run("offlink --linker-path=ld narrow.o").fails_with(&["narrow.o: only 64-bit"]);
    }
}

/// A line of the recorder without the number of its fat binary, which depends on the runtimes' order.
fn without_handle(line: &str) -> String {
    let mut words = Vec::from_iter(line.split(' '));
    match words[..] {
        [_, "kernel" | "variable", ..] => words[3] = "N",
        ["hip" | "cuda", "fatbin" | "unregister" | "end", ..] => words[2] = "N",
        _ => {}
    }
    words.join(" ")
}
