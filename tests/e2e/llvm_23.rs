//! LLVM 23's slices, compiled and executed. No lld 23 is packaged, so clang 23 generates each piece's code.

use offlink_tests::programs::Program;
use offlink_tests::simulator::{Gpu, Language, Simulator, Way, pieces};
use offlink_tests::{Sandbox, toolchains};

/// Stands in for lld 23. It joins a piece's slices in clang, makes what is hidden internal as LTO does,
/// and leaves machine code to `$REAL`.
const LINKER: &str = r#"
for word; do case $word in
  --version) echo LLD 23.1.0; exit ;;
  --lto-obj-path=*) object=${word#*=} ;;
  -plugin-opt=mcpu=*) gpu=${word##*=} ;;
  *.bc) if [ "$first" ]; then rest="$rest -Xclang -mlink-bitcode-file -Xclang $word"; else first=$word; fi ;;
esac; done
[ "$object" ] || exec $REAL "$@"
clang="$CLANG --no-default-config --target=amdgcn-amd-amdhsa -mcpu=$gpu -nogpulib -w -O2 -fPIC"
$clang -S -emit-llvm -Xclang -disable-llvm-passes $first $rest -o - |
  sed -E 's/^(define|@[^ ]* =) hidden/\1 internal/' | $clang -c -x ir - -o $object"#;

/// What `program` prints, if `link` links the inputs that it is given as `app`.
fn output(program: &Program, llvm: u32, link: impl Fn(&Sandbox, &Simulator, &str)) -> String {
    let (sandbox, gpu) = (Sandbox::with_llvm(llvm), Gpu::AMD[0]);
    let simulator = Simulator::new(&sandbox, Language::Hip, &[gpu]);
    let flags = format!("{} -O2 -g -DSIMULATED", simulator.compile_flags());
    link(&sandbox, &simulator, &program.compile(&sandbox, Language::Hip, &flags));
    simulator.run(gpu, "./app").ok().output
}

fn link_in_pieces(sandbox: &Sandbox, simulator: &Simulator, inputs: &str) {
    let [lld, clang] = [(22, "ld.lld"), (23, "clang")]
        .map(|(version, tool)| toolchains::llvm(version).join("bin").join(tool));
    sandbox.write("fake/lib/clang/23/empty", "");
    sandbox.script("fake/bin/clang", "exit 1");
    sandbox.script("fake/bin/ld.lld", &format!("REAL={lld:?} CLANG={clang:?}{LINKER}"));
    // Clang 23 comes without its wrapper's tools, so offlink runs as the linker.
    sandbox.ok("offlink shims --linker shims");
    let link = sandbox.run(&format!(
        "OFFLINK_CLANG={:?} OFFLINK_SPLIT=max OFFLINK_LOG=info {} -B shims {inputs} {} -o app",
        sandbox.path("fake/bin/clang"),
        sandbox.clang(),
        simulator.link_flags()
    ));
    assert!(pieces(&link.ok())[0] > 1, "{inputs}");
}

fn agrees_with_upstream_22(name: &str) {
    let program = Program::named(name);
    let expected = output(&program, 22, |_, simulator, inputs| {
        simulator.link(Way::Upstream, &format!("-O2 {inputs} -o app")).ok();
    });
    assert!(!expected.is_empty());
    assert_eq!(output(&program, 23, link_in_pieces), expected, "{name}");
}

#[test]
fn pieces_compute_the_right_values() {
    agrees_with_upstream_22("slices");
}

#[test]
#[ignore = "it takes a minute"]
fn pieces_of_more_programs_compute_the_right_values() {
    for name in ["data", "statics", "address-string", "address-table", "shared", "recursion"] {
        agrees_with_upstream_22(name);
    }
}
