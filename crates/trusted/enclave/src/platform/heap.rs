//! Heap use, counted by the global allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::sys;

/// The bytes of heap in use, and the bytes in all (0 in a native executable, which has no limit).
pub fn heap() -> (u64, u64) {
    (ALLOCATOR.used.load(Relaxed) as u64, sys::heap_size())
}

#[global_allocator]
static ALLOCATOR: Counting = Counting {
    used: AtomicUsize::new(0),
};

struct Counting {
    used: AtomicUsize,
}

impl Counting {
    /// Accounts for `block`, which takes the place of `old` bytes unless it is null.
    #[inline]
    fn count(&self, block: *mut u8, old: usize, new: usize) -> *mut u8 {
        #[cfg(test)]
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        if block.is_null() {
            sys::heap_full();
        } else {
            self.used.fetch_add(new.wrapping_sub(old), Relaxed);
        }
        block
    }
}

// SAFETY: `System` does all the allocating, and gets each caller's arguments unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: our caller upholds this same contract.
        self.count(unsafe { System.alloc(layout) }, 0, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: our caller upholds this same contract.
        self.count(unsafe { System.alloc_zeroed(layout) }, 0, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: our caller upholds this same contract.
        let block = unsafe { System.realloc(block, layout, size) };
        self.count(block, layout.size(), size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.used.fetch_sub(layout.size(), Relaxed);
        // SAFETY: our caller upholds this same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[cfg(test)]
thread_local!(static ALLOCATIONS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });

/// How often `work` allocates. `allocation-counter` would need to be the global allocator.
#[cfg(test)]
pub(crate) fn allocations(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn use_follows_each_kind_of_call() {
        let heap = Counting {
            used: AtomicUsize::new(0),
        };
        let layout = |size| Layout::from_size_align(size, 8).unwrap();
        // SAFETY: each block is freed once, with the layout that it then has.
        unsafe {
            let (a, b) = (heap.alloc(layout(100)), heap.alloc_zeroed(layout(50)));
            assert_eq!(heap.used.load(Relaxed), 150);
            let a = heap.realloc(a, layout(100), 10);
            assert_eq!(heap.used.load(Relaxed), 60);
            heap.dealloc(a, layout(10));
            heap.dealloc(b, layout(50));
        }
        assert_eq!(heap.used.load(Relaxed), 0);
    }
}
