//! Ends with an error, and tidily, when a limit on the address space refuses an allocation.
//!
//! Rust aborts then, and has no stable hook for it. The allocator cannot end the process itself, as
//! some callers ask with `try_reserve` and have a better message. So it only notes the refusal, and
//! the handler of the abort does the rest.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::SIGABRT;
use signal_hook::low_level;

const MESSAGE: &[u8] = b"offlink: error: out of memory
  help: raise the limit on the address space (`ulimit -v`), or link on a compute node\n";
/// Enough to tidy up with.
const RESERVE_SIZE: usize = 256 << 10;
/// How long another thread that runs out leaves the first to tidy up.
const TIDYING: Duration = Duration::from_secs(2);

static WAS_REFUSED: AtomicBool = AtomicBool::new(false);
static RESERVE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

#[global_allocator]
static ALLOCATOR: Noting = Noting;

/// The system's allocator, which notes whether it has refused.
struct Noting;

// SAFETY: every call goes to `System` as it came.
unsafe impl GlobalAlloc for Noting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on to the caller.
        noted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on to the caller.
        noted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: passed on to the caller.
        noted(unsafe { System.realloc(pointer, layout, size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn noted(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() {
        WAS_REFUSED.store(true, Ordering::SeqCst);
    }
    pointer
}

/// Takes over the abort, if there is a limit.
pub fn watch() {
    if offlink_threads::limits::address_space().is_none() {
        return;
    }
    // SAFETY: the handler acts only when Rust aborts after `malloc` has returned. The signal then
    // interrupts nothing, so it may call what ordinary code may.
    unsafe { low_level::register(SIGABRT, on_abort) }.ok();
    if let Ok(mut reserve) = RESERVE.lock() {
        reserve.reserve_exact(RESERVE_SIZE);
    }
}

fn on_abort() {
    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    if !WAS_REFUSED.load(Ordering::SeqCst) {
        low_level::emulate_default_handler(SIGABRT).ok();
        return;
    }
    if IS_ENDING.swap(true, Ordering::SeqCst) {
        std::thread::sleep(TIDYING);
    } else {
        rustix::io::write(std::io::stderr(), MESSAGE).ok();
        if let Ok(mut reserve) = RESERVE.try_lock() {
            *reserve = Vec::new();
        }
        offlink_run::signals::stop_tools();
        offlink_run::remove_temporary_directories();
    }
    low_level::exit(1);
}
