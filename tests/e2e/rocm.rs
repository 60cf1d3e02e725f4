//! What AMD's own libraries make of offlink's output, as far as they go without a GPU.

use offlink_tests::{Sandbox, toolchains};

use crate::support::launcher;

#[test]
fn the_runtime_s_reader_finds_every_kernel_of_a_cut_and_compressed_job() {
    let (sandbox, rocm) = (Sandbox::new(), toolchains::hip_runtime());
    sandbox.write("comgr.c", include_str!("../support/comgr.c"));
    sandbox.ok(&format!(
        "cc comgr.c -I{rocm:?}/include -L{rocm:?}/lib -Wl,-rpath,{rocm:?}/lib,--allow-shlib-undefined -lamd_comgr -o comgr"
    ));
    for name in ["a", "b", "c"] {
        let flags = format!("--offload-arch=gfx90a:xnack+,gfx1100 {}", toolchains::rocm_flags());
        launcher(&sandbox, &format!("{name}.hip"), &flags);
    }
    for option in ["", "--compress"] {
        let line = format!(
            "OFFLINK_SPLIT=max OFFLINK_CACHE=off OFFLINK_LOG=info offlink --emit-fatbin-only {option} a.o b.o c.o -o fat"
        );
        assert_eq!(sandbox.run(&line).ok().messages.matches("cut into 4 pieces").count(), 2);
        for gpu in ["gfx90a:sramecc+:xnack+", "gfx1100"] {
            let found = sandbox.ok(&format!("./comgr fat amdgcn-amd-amdhsa--{gpu}"));
            assert_eq!(found, "a_kernel\nb_kernel\nc_kernel\n", "{option} {gpu}");
        }
        assert!(!sandbox.run("./comgr fat amdgcn-amd-amdhsa--gfx942").status.success());
    }
}
