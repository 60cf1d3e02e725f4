//! Compiles the device code with clang, and has offlink link it.

use std::process::Command;

fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    for (source, object) in [("../library/sum.c", "sum.o"), ("../openmp/square.c", "square.o")] {
        let flags = ["-O2", "-fPIC", "-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu", "-c"];
        run(Command::new("clang").args(flags).arg(source).arg(format!("-o{out}/{object}")));
        println!("cargo::rerun-if-changed={source}");
    }
    run(Command::new("ar").args(["rcs", "libkernels.a", "sum.o", "square.o"]).current_dir(&out));
    let llvm = run(Command::new("llvm-config").arg("--libdir"));
    println!("cargo::rustc-link-search={out}\ncargo::rustc-link-lib=static=kernels");
    println!("cargo::rustc-link-search={llvm}\ncargo::rustc-link-arg=-Wl,-rpath,{llvm}");
    println!("cargo::rustc-link-lib=omptarget\ncargo::rustc-link-lib=omp");

    run(Command::new("offlink").args(["shims", "--linker", &format!("{out}/offlink")]));
    println!("cargo::rustc-link-arg=-B{out}/offlink");
}

fn run(command: &mut Command) -> String {
    let ran = command.output().unwrap();
    assert!(ran.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap().trim().into()
}
