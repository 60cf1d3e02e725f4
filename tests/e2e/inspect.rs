//! `offlink inspect`, against LLVM's and NVIDIA's own tools.

use offlink_tests::kernels::kernels;
use offlink_tests::{Sandbox, toolchains};
use serde_json::Value;

use crate::support::{launcher, region};

fn images(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let report: Value =
        serde_json::from_str(&sandbox.ok(&format!("offlink inspect --json {arguments}"))).unwrap();
    report[0]["images"].as_array().unwrap().clone()
}

fn column(images: &[Value], key: &str) -> Vec<String> {
    images.iter().map(|image| image[key].as_str().unwrap_or("-").into()).collect()
}

#[test]
fn every_container_is_read() {
    let sandbox = Sandbox::new();
    launcher(&sandbox, "a.hip", "--offload-arch=gfx90a,gfx908");
    launcher(&sandbox, "b.hip", "--no-offload-new-driver");
    launcher(&sandbox, "c.cu", "-flto");
    region(&sandbox, "d", 1, "");
    sandbox.nvcc("e", "__global__ void e() {}", "-arch=sm_90");
    sandbox.ok("llvm-ar rc all.a a.o b.o c.o d.o e.o");
    let found = images(&sandbox, "--kernels all.a");
    assert_eq!(column(&found, "member"), ["a.o", "a.o", "b.o", "c.o", "d.o", "e.o", "e.o"]);
    assert_eq!(
        column(&found, "content"),
        ["bitcode", "bitcode", "bitcode", "cubin", "elf", "cubin", "ptx"]
    );
    assert_eq!(column(&found, "producer")[..3], ["LLVM 22"; 3]);
    assert!(
        found.iter().all(
            |image| image["kernels"].as_array().unwrap().len() == 1 && image["linked"] == false
        )
    );

    // Whatever is extracted for a GPU can be inspected in its turn.
    sandbox.ok("offlink inspect --extract bare all.a");
    let bare = sandbox
        .list("bare")
        .into_iter()
        .flat_map(|name| images(&sandbox, &format!("--kernels bare/{name}")));
    let for_gpus = found.iter().filter(|image| image["member"] != "d.o");
    let facts = |image: &Value| ["arch", "content", "kernels"].map(|key| image[key].clone());
    assert_eq!(
        Vec::from_iter(bare.map(|image| facts(&image))),
        Vec::from_iter(for_gpus.map(facts))
    );

    let dump = sandbox.ok("llvm-objdump --offloading a.o");
    let reported = |label| {
        Vec::from_iter(dump.lines().filter_map(|line| Some(line.strip_prefix(label)?.trim())))
    };
    for (label, key) in [("arch", "arch"), ("triple", "triple"), ("producer", "kind")] {
        assert_eq!(column(&found[..2], key), reported(label));
    }

    sandbox
        .link(&format!("-shared -Wl,--compress a.o b.o d.o {} -o lib.so", sandbox.recorder()))
        .ok();
    let table = sandbox.ok("offlink inspect lib.so --extract out --arch gfx90a");
    let lines: Vec<_> = table.lines().collect();
    assert!(lines[0].starts_with("lib.so: 1 image, "), "{table}");
    assert_eq!(lines[2].find("TARGET"), lines[3].find("gfx90a"), "{table}");
    let [name] = &sandbox.list("out")[..] else { panic!() };
    assert!(sandbox.ok(&format!("offlink inspect --kernels out/{name}")).contains("b_kernel"));
    let sizes = sandbox.ok("offlink inspect --sizes --kernels all.a");
    assert!(["gfx90a bitcode", "MEMBER", "e()"].iter().all(|text| sizes.contains(text)), "{sizes}");

    assert_eq!(sandbox.ok("offlink inspect gpu.h"), "gpu.h: no device code\n");
    sandbox.write("cut.o", &sandbox.read("a.o")[..300]);
    sandbox.run("offlink inspect cut.o").fails_with(&["'cut.o'", "cut short"]);
}

#[test]
fn resources_are_those_that_the_vendors_tools_report() {
    let sandbox = Sandbox::new();
    let source = "__global__ void light(int *p) { *p = 1; }
        __global__ void heavy(int *p) {
          __shared__ int tile[300]; int own[200];
          for (int i = 0; i < p[0]; i++) own[p[i]] = tile[p[i + 1]]++;
          p[0] = own[p[1]];
        }";
    for file in ["k.hip", "k.cu"] {
        sandbox.compile(file, source, "");
        sandbox.link(&format!("-shared k.o {} -o lib.so", sandbox.recorder())).ok();
        let (expected, found) = (kernels(&sandbox, "lib.so"), images(&sandbox, "--kernels lib.so"));
        assert!(expected["_Z5heavyPi"].scratch >= 800 && expected["_Z5heavyPi"].shared == 1200);
        assert_eq!(found[0]["kernels"].as_array().unwrap().len(), 2);
        for kernel in found[0]["kernels"].as_array().unwrap() {
            let expected = &expected[kernel["symbol"].as_str().unwrap()];
            let figures = ["registers", "shared_bytes", "scratch_bytes"]
                .map(|key| kernel[key].as_u64().unwrap());
            assert_eq!(figures, [expected.registers, expected.shared, expected.scratch], "{file}");
            assert!(kernel["name"].as_str().unwrap().ends_with("(int*)"));
        }
    }
}

#[test]
fn nvidia_s_libraries_read_as_cuobjdump_reads_them() {
    for (cuda, library) in
        [(12, "libcurand.so"), (13, "libcurand.so"), (12, "libcudadevrt.a"), (13, "libcudadevrt.a")]
    {
        let mut sandbox = Sandbox::new();
        sandbox.cuda = cuda;
        let path = toolchains::cuda(cuda).join("lib64").join(library);
        let listed = sandbox.ok(&format!("cuobjdump -lelf -lptx {path:?}"));
        let expected = listed
            .lines()
            .filter(|line| line.contains(" file "))
            .map(|line| &line[line.rfind("sm_").unwrap()..]);
        let found = images(&sandbox, &format!("{path:?}"));
        let names = column(&found, "arch").into_iter().zip(column(&found, "content"));
        assert_eq!(
            Vec::from_iter(names.map(|(arch, content)| format!("{arch}.{content}"))),
            Vec::from_iter(expected)
        );

        let found = images(&sandbox, &format!("--kernels --arch sm_90 --extract ours {path:?}"));
        let mut checked = 0;
        for image in found.iter().filter(|image| image["content"] == "cubin") {
            let file = format!("ours/{library}.{}.sm_90.cubin", image["number"]);
            let usage = sandbox.ok(&format!("cuobjdump -res-usage {file}"));
            for kernel in image["kernels"].as_array().unwrap() {
                let [registers, stack, shared] =
                    ["registers", "scratch_bytes", "shared_bytes"].map(|key| &kernel[key]);
                let line = format!(
                    "{}:\n  REG:{registers} STACK:{stack} SHARED:{shared} ",
                    kernel["symbol"].as_str().unwrap()
                );
                assert!(usage.contains(&line), "{file}: {line}");
                checked += 1;
            }
        }
        assert!(checked > 20, "{library}");
    }
}

#[test]
fn a_diff_lists_what_has_changed_and_fails_on_growth() {
    for (extension, flags) in [("hip", ""), ("cu", "-foffload-lto")] {
        let sandbox = Sandbox::new();
        // The symbol of a static kernel depends on the name of its file.
        for (name, length, extra) in [("old", 100, "gone"), ("new", 105, "fresh")] {
            let source = format!(
                "static __global__ void same(int *p) {{ *p = 1; }}
                 __global__ void grows(int *p) {{ __shared__ volatile int s[{length}]; s[*p] = 1; *p = s[p[1]]; }}
                 __global__ void {extra}() {{}}
                 void launch() {{ same<<<1, 1>>>(nullptr); }}"
            );
            sandbox.compile(&format!("{name}.{extension}"), &source, flags);
            sandbox.link(&format!("-shared {name}.o -o {name}")).ok();
        }
        let text = sandbox.ok("offlink inspect --diff old new");
        assert!(text.starts_with("Kernels: 1 changed, 1 added, 1 removed, 1 the same"), "{text}");
        assert!(text.contains("400 -> 420"), "{text}");
        sandbox.ok("offlink inspect --diff new old --fail-on shared");
        sandbox.ok("offlink inspect --diff old new --fail-on spills,scratch,lds --tolerance 5");
        let failed = sandbox
            .run("offlink inspect --diff old new --fail-on scratch,shared --tolerance 4 --json")
            .fails_with(&["new has regressed in shared", "grows(int*)"]);
        let report: serde_json::Value = serde_json::from_str(&failed.output).unwrap();
        let change = &report["changes"][2];
        assert_eq!(change["regressions"], serde_json::json!(["shared"]));
        assert_eq!([&change["old"]["shared_bytes"], &change["new"]["shared_bytes"]], [400, 420]);
        sandbox
            .run("offlink inspect --diff old new.o")
            .fails_with(&["new.o", "no kernel in machine"]);
        sandbox.run("offlink inspect --diff old").fails_with(&["two files"]);
    }
}

#[test]
fn a_diff_shows_spills() {
    let sandbox = Sandbox::new();
    for (name, limit) in [("old", 256), ("new", 24)] {
        let loads = String::from_iter((0..80).map(|n| format!("float x{n} = p[{n}];")));
        let stores = String::from_iter((0..80).map(|n| format!("p[{n}] = x{n};")));
        let source = format!(
            "__attribute__((amdgpu_num_vgpr({limit}), amdgpu_flat_work_group_size(1, 64)))
             __global__ void k(volatile float *p) {{ {loads} {stores} }}"
        );
        sandbox.compile("k.hip", &source, "--offload-arch=gfx906");
        sandbox.link(&format!("-shared k.o -o {name}")).ok();
    }
    sandbox.run("offlink inspect --diff old new --fail-on spills").fails_with(&["in spills"]);
    sandbox.ok("offlink inspect --diff old new --fail-on shared");
}
