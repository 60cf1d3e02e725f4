//! End-to-end tests, with the real compilers, linkers and CUDA tools. `cargo xtask setup` installs them.

mod as_linker;
mod bad_input;
mod bad_results;
mod bitcode;
mod build_systems;
mod bundler;
mod cache;
mod cache_files;
mod check;
mod command_line;
mod device_link;
mod differential;
mod errors;
mod failure;
mod foreign;
mod generated;
mod hosts;
mod inspect;
mod install;
mod launcher;
mod limits;
mod nvcc;
mod old_driver;
mod packager;
#[path = "../fuzz/parsers.rs"]
mod parsers;
mod registration;
mod rocm;
mod scheduling;
mod selection;
mod size;
mod spirv;
mod split;
mod support;
mod targets;
mod toolchain;
