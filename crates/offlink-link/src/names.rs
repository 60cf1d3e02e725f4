//! Symbols as people wrote them.

use bstr::ByteSlice;
use cpp_demangle::{DemangleOptions, Symbol};

/// Demangling can take time exponential in a name's length, so the result is cut here.
const MAX_LENGTH: usize = 4096;

/// `name` demangled, or as it is.
pub fn readable(name: &[u8]) -> String {
    if let Some((function, line)) = target_region(name) {
        return format!(
            "{} (the target region in {}, line {line})",
            name.as_bstr(),
            readable(function)
        );
    }
    demangle(name, &DemangleOptions::new()).unwrap_or_else(|| name.to_str_lossy().into())
}

/// The name without parameters: what a C and a C++ declaration of one function have in common.
pub fn base_name(name: &[u8]) -> String {
    demangle(name, &DemangleOptions::new().no_params().no_return_type())
        .unwrap_or_else(|| name.to_str_lossy().into())
}

/// A readable name that stays the same if the source moves, or is compiled in another directory.
pub fn lasting(name: &[u8]) -> String {
    match target_region(name) {
        Some((function, _)) => format!("a target region in {}", readable(function)),
        None => readable(without_file_id(name)),
    }
}

/// To make a static's name unique, clang appends a hash, and nvcc puts one in front with its length.
fn without_file_id(name: &[u8]) -> &[u8] {
    let after_nvcc_id = || {
        let (length, rest) = name.strip_prefix(b"__nv_static_")?.split_once_str("_")?;
        rest.get(length.to_str().ok()?.parse::<usize>().ok()?..)?.strip_prefix(b"_")
    };
    let name = after_nvcc_id().unwrap_or(name);
    let suffix = [".", "__static__", "__intern__"].iter().filter_map(|mark| name.find(mark)).min();
    &name[..suffix.unwrap_or(name.len())]
}

fn demangle(name: &[u8], options: &DemangleOptions) -> Option<String> {
    let mangled = Some(without_file_id(name)).filter(|name| name.starts_with(b"_Z"))?;
    let mut text = Bounded(String::new());
    Symbol::new(mangled).ok()?.structured_demangle(&mut text, options).ok()?;
    Some(text.0)
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// The function and line in `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`.
fn target_region(name: &[u8]) -> Option<(&[u8], u32)> {
    let rest = name.strip_prefix(b"__omp_offloading_")?.splitn_str(3, "_").nth(2)?;
    let (function, line) =
        rest.rsplit_once_str("_l").filter(|(function, _)| !function.starts_with(b"__omp_"))?;
    Some((function, line.split_str("_").next()?.to_str().ok()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        assert_eq!(readable(b"_Z6reducePfi"), "reduce(float*, int)");
        assert_eq!(readable(b"_ZL5localPi.intern.d1ff38"), "local(int*)");
        assert_eq!(readable(b"f"), "f");
        assert!(
            readable(b"__omp_offloading_fe_98c_main_l8")
                .ends_with("(the target region in main, line 8)")
        );
        assert_eq!(readable(b"__nv_static_19__10a1befb_4_k_cu_dv__Z2k2Pi"), "k2(int*)");
        assert_eq!(lasting(b"__omp_offloading_fe_98c_main_l8"), "a target region in main");
        assert_eq!(base_name(b"_Z6reducePfi"), "reduce");
    }
}
