//! Objects from clang's old driver and from `nvcc -dc`.

use offlink_tests::{Sandbox, toolchains};

use crate::support::{
    LINKERS, extract_image, images, launcher, linked_kernels, main_calling, region, targets,
};

const OLD: &str = "--no-offload-new-driver";

/// `NAME()` launches `NAME_kernel`, which calls `callee` in another file. `NAME_helper` is for others.
fn calling(name: &str, callee: &str) -> String {
    format!(
        "extern \"C\" __device__ int {callee}_helper(int);
         extern \"C\" __device__ int {name}_helper(int x) {{ return x + 1; }}
         __device__ int {name}_variable;
         extern \"C\" __global__ void {name}_kernel(int *p) {{ *p = {callee}_helper({name}_variable); }}
         extern \"C\" int {name}() {{ {name}_kernel<<<1, 1>>>(nullptr); return 0; }}"
    )
}

fn count(sandbox: &Sandbox, text: &str) -> usize {
    sandbox.ok("./app").matches(text).count()
}

#[test]
fn old_hip_objects_link_alone_as_the_old_driver_links_them() {
    for llvm in 19..=22 {
        let sandbox = Sandbox::with_llvm(llvm);
        let gpus = format!("{OLD} --offload-arch=gfx90a:xnack+,gfx1100");
        sandbox.compile("a.hip", &calling("a", "b"), &gpus);
        sandbox.compile("b.hip", &calling("b", "a"), &gpus);
        main_calling(&sandbox, &["a", "b"]);
        let driver =
            format!("{} {gpus} --hip-link -fgpu-rdc -nogpulib -no-hip-rt", sandbox.clang());
        sandbox.ok(&format!("{driver} main.o a.o b.o {} -o app", sandbox.recorder()));
        let (expected, count) = (sandbox.ok("./app"), images(&sandbox, "app").len());
        assert_eq!(linked_kernels(&sandbox, "main.o a.o b.o"), "a_kernel b_kernel");
        assert_eq!(sandbox.ok("./app"), expected);
        assert_eq!(images(&sandbox, "app").len(), count);
    }
}

#[test]
fn old_and_new_hip_objects_share_one_image_and_one_handle() {
    let sandbox = Sandbox::new();
    sandbox.compile("a.hip", &calling("a", "b"), "");
    sandbox.compile("b.hip", &calling("b", "a"), OLD);
    launcher(&sandbox, "unused.hip", OLD);
    launcher(&sandbox, "other.hip", &format!("{OLD} --offload-arch=gfx942"));
    sandbox.ok("llvm-ar rc libold.a b.o unused.o other.o");
    main_calling(&sandbox, &["a"]);
    for linker in LINKERS {
        let line = format!("-fuse-ld={linker} -Wl,--gc-sections main.o a.o libold.a");
        assert_eq!(linked_kernels(&sandbox, &line), "a_kernel b_kernel", "{linker}");
        assert_eq!([count(&sandbox, "hip fatbin"), count(&sandbox, "hip unregister")], [1, 1]);
    }
    sandbox.link("-Wl,--offlink-split=max -r a.o b.o -o unit.o").ok();
    assert_eq!(linked_kernels(&sandbox, "main.o unit.o"), "a_kernel b_kernel");
    assert_eq!(images(&sandbox, "app").len(), 1);

    main_calling(&sandbox, &["a", "other"]);
    sandbox.link("main.o a.o libold.a").fails_with(&[
        "kernel other_kernel of libold.a(other.o) is in no device image",
        "--offload-arch=gfx90a",
    ]);
    sandbox.ok("ld -r b.o unused.o -o joined.o");
    sandbox.link("joined.o").fails_with(&["joined.o: a relocatable link has run together"]);
    launcher(&sandbox, "device.hip", &format!("{OLD} --offload-device-only --gpu-bundle-output"));
    sandbox.link("device.o").fails_with(&["device.o: it is a bundle with no host object"]);
}

#[test]
fn nvcc_objects_get_the_image_and_the_calls_that_nvcc_gives_them() {
    for cuda in [12, 13] {
        let mut sandbox = Sandbox::new();
        sandbox.cuda = cuda;
        let parent = "__global__ void child() {} static __global__ void local() { child<<<1, 1>>>(); }
            __managed__ int shared_value; __constant__ int table[4]; void start() { local<<<1, 1>>>(); }";
        sandbox.nvcc("a", &(calling("a", "b") + parent), "-arch=sm_80");
        sandbox.nvcc("b", &calling("b", "a"), "-arch=sm_80");
        sandbox.ok("llvm-ar rc libk.a b.o");
        sandbox.compile("main.c", "int main(void) {}", "");
        let root = toolchains::cuda(cuda);
        let (lib, include) = (root.join("lib64"), root.join("include"));
        sandbox.ok(&format!("nvcc -I{include:?} -L{lib:?} -arch=sm_80 -dlink a.o b.o -o dlink.o"));
        let rest = format!(
            "-L{lib:?} -lcudadevrt {} -lcudart -Wl,-rpath,{lib:?} -lstdc++ -o app",
            sandbox.recorder()
        );

        let mut results = Vec::new();
        for inputs in ["a.o b.o dlink.o", "a.o libk.a"] {
            sandbox.link(&format!("main.o {inputs} {rest}")).ok();
            extract_image(&sandbox, "app");
            // CUDA 13 notes nvlink's arguments in the image.
            let image = sandbox.ok("cuobjdump -sass -symbols -res-usage image");
            results.push((sandbox.ok("./app"), image, (cuda == 12).then(|| sandbox.read("image"))));
        }
        assert_eq!(results[0].0, results[1].0);
        assert!(results[0] == results[1], "CUDA {cuda}");
        assert_eq!([count(&sandbox, "version=2"), count(&sandbox, "cuda module")], [1, 3]);
    }
}

#[test]
fn nvcc_and_both_of_clang_s_drivers_call_each_other() {
    let sandbox = Sandbox::new();
    sandbox.compile("a.cu", &calling("a", "b"), "--offload-arch=sm_80,sm_90");
    // The second GPU is served by PTX.
    sandbox.nvcc("b", &calling("b", "c"), "-arch=sm_80");
    sandbox.compile("c.cu", &calling("c", "a"), &format!("{OLD} --offload-arch=sm_80,sm_90"));
    sandbox.ok("llvm-ar rc libk.a b.o c.o");
    main_calling(&sandbox, &["a"]);
    for linker in LINKERS {
        let line = format!("-fuse-ld={linker} -Wl,--gc-sections main.o a.o libk.a -lstdc++");
        assert_eq!(linked_kernels(&sandbox, &line), "a_kernel b_kernel c_kernel");
        assert_eq!(count(&sandbox, "cuda fatbin"), 1);
    }
    assert_eq!(targets(&sandbox, "app"), "sm_90 sm_80");
    assert!(images(&sandbox, "app").iter().all(|image| image.kernels().unwrap().len() == 3));

    sandbox.link("-r a.o b.o c.o -o unit.o").ok();
    assert_eq!(linked_kernels(&sandbox, "main.o unit.o -lstdc++"), "a_kernel b_kernel c_kernel");
    assert_eq!(images(&sandbox, "app").len(), 2);
}

#[test]
fn old_openmp_objects_run_on_the_cpu_and_are_refused_for_gpus() {
    let sandbox = Sandbox::new();
    let source = "int omp_is_initial_device(void);
        #pragma omp declare target
        int base = 5;
        #pragma omp end declare target
        int old(void) {
          int sum = 0, step = 2;
          base = 1000;
          #pragma omp target teams distribute parallel for reduction(+ : sum) map(sum)
          for (int i = 0; i < 10; i++) sum += base + i * step;
          return sum;
        }";
    sandbox.write("old.c", source);
    sandbox.ok("clang-14 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -O1 -fPIC -c old.c");
    region(&sandbox, "recent", 7, "");
    main_calling(&sandbox, &["old", "recent"]);
    sandbox.link(&format!("main.o old.o recent.o {} -o app", sandbox.openmp_runtime())).ok();
    assert_eq!(sandbox.ok("./app"), "140\n7\n");

    let targets = "host-x86_64-pc-linux-gnu,openmp-nvptx64-nvidia-cuda--sm_80";
    sandbox.ok(&format!(
        "offlink bundle -type=o -targets={targets} -input=main.o -input=gpu.h -output=gpu.o"
    ));
    sandbox.link("gpu.o").fails_with(&["gpu.o: its OpenMP code for sm_80", "compile it again"]);
}
