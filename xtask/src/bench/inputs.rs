//! Makes the benchmark's larger inputs. They are kept, so a second run starts at once.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::Result;
use bstr::ByteSlice;
use offlink_tests::{Sandbox, toolchains};

/// What stands for an object's number in the names of a template.
pub const NUMBER: &str = "NNNNNN";

/// Compiles `source` unless the object is there from the same source and flags.
pub fn compile_once(sandbox: &Sandbox, name: &str, source: &str, flags: &str) {
    let source = format!("// {flags}\n{source}");
    let is_current = std::fs::read(sandbox.path(name)).is_ok_and(|old| old == source.as_bytes());
    if !is_current || !sandbox.path(name).with_extension("o").exists() {
        sandbox.compile(name, &source, flags);
    }
}

/// A HIP file with four kernels that call AMD's maths library. `variant` changes the first.
pub fn math_source(file: usize, variant: usize) -> String {
    math_kernels(file, 4, variant)
}

/// The same with up to four `kernels`.
pub fn math_kernels(file: usize, kernels: usize, variant: usize) -> String {
    let mut source = String::new();
    for name in ["sin", "cos", "exp", "log", "tanh", "erf"] {
        source += &format!("extern \"C\" __device__ double __ocml_{name}_f64(double);\n");
    }
    for kernel in 0..kernels {
        let constant = file * 4 + kernel + if kernel == 0 { 1000 * variant } else { 0 };
        source += &format!(
            "__global__ void math_{file}_{kernel}(double *p, int n) {{
               for (int i = __builtin_amdgcn_workitem_id_x(); i < n; i += 64) {{
                 double x = p[i] + {constant}.5;
                 x = __ocml_sin_f64(x) * __ocml_exp_f64(x / n) + __ocml_log_f64(x * x + 1);
                 p[i] = __ocml_tanh_f64(x) + __ocml_erf_f64(x * p[n]) - __ocml_cos_f64(x + i);
               }}
             }}\n"
        );
    }
    source + &format!("void launch_{file}() {{ math_{file}_0<<<1, 64>>>(nullptr, 0); }}\n")
}

/// The flags that compile [`math_source`].
pub fn math_flags(archs: &str) -> String {
    format!("-O2 --offload-arch={archs} {}", toolchains::rocm_flags())
}

/// Compiles `main.o` and `files` files of [`math_source`], and returns the latter's objects.
pub fn math_objects(sandbox: &Sandbox, files: usize, archs: &str) -> String {
    compile_once(sandbox, "main.c", "int main(void) { return 0; }", "");
    compile_all(
        sandbox,
        (0..files).map(|file| (format!("math{file}.hip"), math_source(file, 0))).collect(),
        &math_flags(archs),
    )
}

/// Compiles each named source, two at a time, and returns the objects.
pub fn compile_all(sandbox: &Sandbox, sources: Vec<(String, String)>, flags: &str) -> String {
    std::thread::scope(|scope| {
        for half in sources.chunks(sources.len().div_ceil(2)) {
            scope.spawn(move || {
                half.iter().for_each(|(name, source)| compile_once(sandbox, name, source, flags))
            });
        }
    });
    sources
        .iter()
        .map(|(name, _)| format!("{}.o ", name.split('.').next().unwrap_or(name)))
        .collect()
}

/// Writes an archive of `count` copies of `template`, in each of which [`NUMBER`] and the
/// compilation's id are replaced. Compiling as many files would take hours.
pub fn numbered_archive(
    sandbox: &Sandbox,
    name: &str,
    template: &[u8],
    count: usize,
) -> Result<()> {
    let id = template.split_once_str("__hip_cuid_").map(|(_, rest)| &rest[..NUMBER.len()]);
    let mut archive = BufWriter::new(File::create(sandbox.path(name))?);
    archive.write_all(b"!<arch>\n")?;
    for number in 0..count {
        let number = format!("{number:06}");
        let mut member = template.replace(NUMBER, &number);
        if let Some(id) = id {
            member = member.replace([b"__hip_cuid_", id].concat(), format!("__hip_cuid_{number}"));
        }
        writeln!(
            archive,
            "{:16}{:<12}{:<6}{:<6}{:<8}{:<10}`",
            format!("m{number}.o/"),
            0,
            0,
            0,
            644,
            member.len()
        )?;
        archive.write_all(&member)?;
        archive.write_all(&b"\n"[..member.len() % 2])?;
    }
    archive.flush()?;
    sandbox.ok(&format!("llvm-ranlib {name}"));
    Ok(())
}
