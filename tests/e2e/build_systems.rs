//! Builds each project under `examples/`, runs it, edits it and builds it again.

use offlink_tests::{Sandbox, build_offlink, repository, toolchains};

use crate::support::targets;

const SQUARES: &str = "the sum is 333833500";
const CUBES: &str = "the sum is 250500250000";

/// A copy of the examples, with offlink's folder beside it. Also returns that folder's path.
fn examples() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("cp -r {:?} .", repository().join("examples/.")));
    sandbox.ok("offlink shims --linker offlink");
    let folder = sandbox.path("offlink").display().to_string();
    (sandbox, folder)
}

fn edit(sandbox: &Sandbox, file: &str, from: &str, to: &str) {
    sandbox.write(file, String::from_utf8(sandbox.read(file)).unwrap().replace(from, to));
}

/// Builds, runs, edits the device function, and does both again. Returns what the last build said.
#[track_caller]
fn builds_and_rebuilds(sandbox: &Sandbox, build: &str, run: &str) -> String {
    sandbox.ok(build);
    assert!(sandbox.ok(run).starts_with(SQUARES));
    edit(sandbox, "openmp/square.c", "x * x", "x * x * x");
    let said = sandbox.ok(build);
    assert!(sandbox.ok(run).starts_with(CUBES));
    // Only offlink keeps counts in this cache.
    let stats = sandbox.ok("offlink cache stats");
    assert!(!stats.contains("misses      0") || !stats.contains("not cached  0"), "{stats}");
    said
}

fn runtime_path() -> String {
    let lib = toolchains::llvm(22).join("lib");
    format!("-L{0} -Wl,-rpath,{0}", lib.display())
}

#[test]
fn cmake_links_openmp_hip_and_separable_cuda() {
    let (sandbox, _) = examples();
    sandbox.ok("offlink shims --linker 'an odd,>name'");
    let module = sandbox.path("an odd,>name/offlink.cmake");
    sandbox.recorder();
    let nvcc = toolchains::cuda(12).join("bin/nvcc").canonicalize().unwrap();
    let rocm = toolchains::hip_runtime().display().to_string();
    sandbox.ok(&format!(
        "cmake -S cmake -B build -G Ninja -DCMAKE_PROJECT_INCLUDE={module:?} -DCMAKE_C_COMPILER=clang \
         -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CUDA_COMPILER={nvcc:?} -DCMAKE_EXE_LINKER_FLAGS='{}' \
         -DCMAKE_HIP_COMPILER=clang++ -DCMAKE_HIP_COMPILER_ROCM_ROOT={rocm:?} -DCMAKE_HIP_FLAGS='--rocm-path={rocm} \
         -nogpuinc -nogpulib -Qunused-arguments -Wl,--allow-shlib-undefined -include {}'",
        runtime_path(),
        sandbox.path("gpu.h").display(),
    ));
    let said = builds_and_rebuilds(&sandbox, "ninja -C build", "./build/openmp");
    assert!(said.contains("square.c.o") && !said.contains("main.c"), "{said}");
    // AMD's runtime takes the registration, and then finds no GPU.
    sandbox.ok(&format!("LD_LIBRARY_PATH={rocm:?}/lib ./build/hip"));
    let calls = sandbox
        .ok(&format!("LD_LIBRARY_PATH={rocm:?}/lib LD_PRELOAD=./librecorder.so ./build/hip"));
    assert!(calls.contains("hip kernel _Z9scale_allPfi"), "{calls}");
    assert!(sandbox.ok("llvm-nm build/hip").contains("offlink_register"));
    assert_eq!(
        [targets(&sandbox, "build/hip"), targets(&sandbox, "build/cuda")],
        ["gfx90a", "sm_90 sm_80"]
    );

    let code = || [sandbox.read("build/hip"), sandbox.ok("cuobjdump -sass build/cuda").into()];
    let before = code();
    edit(&sandbox, "gpu/scale.cpp", "factor * x", "factor + x");
    let said = sandbox.ok("ninja -C build");
    assert!(!said.contains("main."), "{said}");
    sandbox.ok("offlink check --require-offlink build/cuda");
    assert!(code().iter().zip(before).all(|(now, before)| *now != before));
    assert!(sandbox.ok("ninja -C build").contains("no work to do"));
}

#[test]
fn meson_links_its_thin_archives() {
    let (sandbox, offlink) = examples();
    sandbox.ok(&format!(
        "CC=clang meson setup build meson '-Dc_link_args=-B{offlink} {}'",
        runtime_path()
    ));
    let said = builds_and_rebuilds(&sandbox, "ninja -C build", "./build/openmp");
    assert!(said.contains("square.c.o") && !said.contains("main.c"), "{said}");
    assert!(sandbox.read("build/libsquare.a").starts_with(b"!<thin>"));
    assert!(sandbox.ok("ninja -C build").contains("no work to do"));
}

#[test]
fn make_links_with_gxx_and_gfortran() {
    let (sandbox, offlink) = examples();
    let make = format!("make -C make OFFLINK={offlink}");
    builds_and_rebuilds(&sandbox, &make, "./make/openmp");
    assert_eq!(sandbox.ok("./make/fortran").trim(), SQUARES);
    edit(&sandbox, "make/sum.f90", "i * i", "i");
    sandbox.ok(&make);
    assert_eq!(sandbox.ok("./make/fortran"), "the sum is 500500\n");
    sandbox.ok(&format!("{make} --question"));
}

#[test]
fn libtool_links_a_shared_library() {
    let (sandbox, offlink) = examples();
    let configure = format!("./configure CC='clang -B{offlink}' LDFLAGS='{}'", runtime_path());
    sandbox.script("configure", &format!("cd autotools && autoreconf -i && {configure}"));
    sandbox.ok("./configure");
    builds_and_rebuilds(&sandbox, "make -C autotools", "./autotools/openmp");
}

#[test]
fn setuptools_links_a_python_extension() {
    let (sandbox, offlink) = examples();
    // It would overlook an edit within a second of the last build.
    let build = format!(
        "CC=clang LDFLAGS='-B{offlink} {}' env -C python python3 setup.py build_ext --inplace --force",
        runtime_path()
    );
    let run =
        "PYTHONPATH=python python3 -c 'import squares; print(\"the sum is\", squares.sum(1000))'";
    builds_and_rebuilds(&sandbox, &build, run);
}

#[test]
fn open_mpi_s_wrapper_links() {
    let (sandbox, offlink) = examples();
    // The ranks talk through shared memory, and Open MPI's own daemons over loopback.
    let mpirun = "HOME=. mpirun --allow-run-as-root --oversubscribe --mca plm isolated --mca pml ob1 --mca btl self,vader \
        --mca oob_tcp_if_include lo -n 2 mpi/ranks";
    builds_and_rebuilds(&sandbox, &format!("make -C mpi OFFLINK={offlink}"), mpirun);
}

#[test]
fn cargo_links() {
    let (sandbox, _) = examples();
    let cargo = std::path::Path::new(env!("CARGO"));
    let folders = [cargo, build_offlink("dev")]
        .map(|program| program.parent().unwrap().display().to_string());
    let path = format!("{}:{}/bin:/usr/bin", folders.join(":"), toolchains::llvm(22).display());
    let build = format!(
        "PATH={path} CARGO_HOME=home cargo build --offline --manifest-path cargo/Cargo.toml"
    );
    builds_and_rebuilds(&sandbox, &build, "./cargo/target/debug/example");
    // rustc has kept its own linker.
    assert!(sandbox.ok("llvm-readelf -p .comment cargo/target/debug/example").contains("LLD"));
}
