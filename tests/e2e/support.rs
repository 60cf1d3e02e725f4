//! Small programs, and readings of what was linked.

use offlink_files::keep;
use offlink_formats::{Image, program};
use offlink_tests::Sandbox;

pub const LINKERS: [&str; 4] = ["bfd", "gold", "lld", "mold"];

/// Compiles `NAME.o`, in which `NAME()` launches `NAME_kernel`. `file` is `NAME.hip` or `NAME.cu`.
pub fn launcher(sandbox: &Sandbox, file: &str, flags: &str) {
    let name = file.split('.').next().and_then(|path| path.rsplit('/').next()).unwrap();
    let source = format!(
        "extern \"C\" __global__ void {name}_kernel(int *p) {{ *p += 1; }}
         extern \"C\" int {name}() {{ {name}_kernel<<<1, 1>>>(nullptr); return 0; }}"
    );
    sandbox.compile(file, &source, flags);
}

/// Compiles `NAME.o`, in which `NAME()` returns `value` from a target region that ran on the device.
pub fn region(sandbox: &Sandbox, name: &str, value: i32, flags: &str) {
    let source = format!(
        "#pragma omp begin declare variant match(device = {{kind(nohost)}})
         static int value() {{ return {value}; }}
         #pragma omp end declare variant
         static int value() {{ return -1; }}
         extern \"C\" int {name}() {{
           int x = 0;
           #pragma omp target map(from : x)
           x = value();
           return x;
         }}"
    );
    sandbox.compile(&format!("{name}.omp"), &source, flags);
}

/// Compiles `main.o`, which has no device code and prints what each of `functions` returns.
pub fn main_calling(sandbox: &Sandbox, functions: &[&str]) {
    let calls: String = functions
        .iter()
        .map(|name| format!("int {name}(void); printf(\"%d\\n\", {name}());"))
        .collect();
    sandbox.compile(
        "main.c",
        &format!("int printf(const char *, ...); int main(void) {{ {calls} }}"),
        "",
    );
}

/// Links `app` against the recording runtime, and returns the kernels that it registers, sorted.
/// Each is also in an image.
#[track_caller]
pub fn linked_kernels(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.link(&format!("{arguments} {} -o app", sandbox.recorder())).ok();
    sandbox.ok("offlink check app");
    let calls = sandbox.ok("./app");
    let mut names: Vec<_> =
        calls.lines().filter_map(|line| line.split_once(" kernel ")?.1.split(' ').next()).collect();
    names.sort();
    names.join(" ")
}

/// The images in a linked file.
pub fn images(sandbox: &Sandbox, file: &str) -> Vec<Image<'static>> {
    program::images(keep(sandbox.read(file)), &keep).unwrap()
}

/// The targets of those, in their order.
pub fn targets(sandbox: &Sandbox, file: &str) -> String {
    images(sandbox, file).iter().map(|image| image.target.to_string()).collect::<Vec<_>>().join(" ")
}

/// Writes the one image of `file` to `image`.
#[track_caller]
pub fn extract_image(sandbox: &Sandbox, file: &str) {
    let images = images(sandbox, file);
    assert_eq!(images.len(), 1);
    sandbox.write("image", images[0].bytes());
}

/// Makes `object`, which has no host code and carries `file` with the given keys.
pub fn package(sandbox: &Sandbox, object: &str, file: &str, keys: &str) {
    sandbox.ok(&format!("llvm-offload-binary -o package.bin --image=file={file},{keys}"));
    sandbox.ok(&format!(
        "clang -x c /dev/null -c -Xclang -fembed-offload-object=package.bin -o {object}"
    ));
}

/// Makes a toolchain whose `tool` is a script, and returns the variable that selects it.
/// The script has the real tool in `$REAL`.
pub fn toolchain_with(sandbox: &Sandbox, tool: &str, script: &str) -> String {
    let real = offlink_tests::toolchains::llvm(22).join("bin").join(tool);
    sandbox.write("fake/lib/clang/22/empty", "");
    sandbox.script("fake/bin/clang", "exit 1");
    sandbox.script(&format!("fake/bin/{tool}"), &format!("REAL={real:?}\n{script}"));
    format!("OFFLINK_CLANG={:?}", sandbox.path("fake/bin/clang"))
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_for(what: &str, condition: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 60, "gave up waiting for {what}");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
