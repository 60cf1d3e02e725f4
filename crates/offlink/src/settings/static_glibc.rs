//! Keeps a static glibc from loading the machine's own libraries.
//!
//! Without `HOME`, Rust asks glibc for the user's directory. On a cluster, `/etc/nsswitch.conf` sends
//! that question to a module such as `libnss_sss.so`, which belongs to another glibc and may crash this one.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Has users be looked up only in `/etc/passwd`, which glibc reads by itself.
pub fn use_no_modules() {
    if std::env::var_os("HOME").is_none_or(|home| home.is_empty()) {
        // SAFETY: it takes two C strings, and no other thread looks up a user.
        unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) };
    }
}
