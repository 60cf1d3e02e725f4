//! End-to-end tests, with the real compilers, linkers and CUDA tools. `cargo xtask setup` installs them.

mod bad_input;
mod bitcode;
mod cache;
mod check;
mod command_line;
mod device_link;
mod differential;
mod errors;
mod failure;
#[path = "../fuzz/parsers.rs"]
mod parsers;
mod registration;
mod scheduling;
mod selection;
mod split;
mod split_programs;
mod support;
mod toolchain;
