//! The target of `cargo xtask fuzz`.

#![no_main]

mod parsers;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    parsers::read_as_everything(data);
});
