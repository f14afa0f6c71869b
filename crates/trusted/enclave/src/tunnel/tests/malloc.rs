//! Counts a thread's calls of the C library's allocator. A program has one global allocator, and
//! this crate's is taken, so `allocation-counter` cannot serve here.

use std::cell::Cell;
use std::ffi::c_void;

thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });

/// How often `work` allocates.
pub(super) fn allocations(work: impl FnOnce()) -> u64 {
    let before = CALLS.get();
    work();
    CALLS.get() - before
}

macro_rules! counted {
    ($name:ident, $real:ident, $($argument:ident: $kind:ty),+) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),+) -> *mut c_void {
            unsafe extern "C" {
                fn $real($($argument: $kind),+) -> *mut c_void;
            }
            CALLS.set(CALLS.get() + 1);
            // SAFETY: it is glibc's other name for this function, whose contract our caller keeps.
            unsafe { $real($($argument),+) }
        }
    };
}

counted!(malloc, __libc_malloc, size: usize);
counted!(calloc, __libc_calloc, count: usize, size: usize);
counted!(realloc, __libc_realloc, block: *mut c_void, size: usize);
