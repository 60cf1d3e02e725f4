//! Compiles the registration code, for `cargo xtask stencils` and for the test that it is current.

use std::path::PathBuf;

use crate::{Sandbox, repository};

const HOSTS: [(&str, &str); 4] = [
    ("x86_64-linux-gnu", "-fPIC -fcf-protection=full"),
    ("aarch64-linux-gnu", "-fPIC -mbranch-protection=standard"),
    ("powerpc64le-linux-gnu", "-fPIC"),
    ("x86_64-pc-windows-msvc", "-mno-incremental-linker-compatible"),
];
const FLAGS: &str = "-O1 -ffreestanding -fno-ident -fno-addrsig -fno-jump-tables \
    -fno-stack-protector -fno-asynchronous-unwind-tables -Wall -Werror";

/// Where each stencil belongs, and what it should hold.
pub fn compile() -> Vec<(PathBuf, Vec<u8>)> {
    let (folder, sandbox) = (repository().join("crates/offlink-register/stencils"), Sandbox::new());
    std::fs::copy(folder.join("register.c"), sandbox.path("register.c"))
        .expect("the source is there");
    let mut stencils = Vec::new();
    for (host, own_flags) in HOSTS {
        for runtime in ["openmp", "cuda", "hip", "sycl"] {
            let define = runtime.to_uppercase();
            sandbox
                .ok(&format!("clang --target={host} {own_flags} -D{define} {FLAGS} -c register.c"));
            stencils.push((folder.join(format!("{host}-{runtime}.o")), sandbox.read("register.o")));
        }
    }
    stencils
}
