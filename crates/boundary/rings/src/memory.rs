//! Every access to the region.
//!
//! Each one is a volatile load or store of a whole, aligned register of 8 bytes or more. Narrower
//! or misaligned accesses from an enclave can expose stale data (INTEL-SA-00615, INTEL-SA-00657),
//! and LLVM never splits, merges or repeats a volatile access of a type that the target has. No
//! reference to the region is made, since its contents can change at any moment.

use std::ptr::NonNull;
use std::sync::atomic::Ordering;
#[cfg(not(all(test, loom)))]
use std::sync::atomic::fence;

#[cfg(all(test, loom))]
use {crate::tests::model, loom::sync::atomic::fence};

/// The widest register that the target surely has.
#[cfg(all(target_arch = "x86_64", target_feature = "avx"))]
type Block = std::arch::x86_64::__m256i;
#[cfg(all(target_arch = "x86_64", not(target_feature = "avx")))]
type Block = std::arch::x86_64::__m128i;
#[cfg(not(target_arch = "x86_64"))]
type Block = u64;

const BLOCK: usize = size_of::<Block>();

/// The start of a region, aligned to a cache line.
///
/// # Safety
///
/// Each method needs the region to be mapped, and the bytes that it names to lie inside it. Words
/// lie at multiples of 8. Frames lie at multiples of 64, and own the rest of their last line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory(pub(crate) NonNull<u8>);

// SAFETY: the region belongs to no thread, and no access assumes that it is the only one.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

impl Memory {
    #[inline]
    fn at<T>(self, offset: usize) -> *mut T {
        self.0.as_ptr().wrapping_add(offset).cast()
    }

    #[inline]
    pub(crate) unsafe fn read(self, offset: usize) -> u64 {
        #[cfg(test)]
        crate::tests::READS.set(crate::tests::READS.get() + 1);
        #[cfg(all(test, loom))]
        if let Some(word) = model::read(offset) {
            return word;
        }
        // SAFETY: the caller keeps the type's contract.
        u64::from_le(unsafe { self.at::<u64>(offset).read_volatile() })
    }

    #[inline]
    pub(crate) unsafe fn write(self, offset: usize, word: u64) {
        #[cfg(all(test, loom))]
        model::write(offset, word);
        // SAFETY: the caller keeps the type's contract.
        unsafe { self.at::<u64>(offset).write_volatile(word.to_le()) }
    }

    /// Reads a word, and from then on sees all that its writer did before [`Self::release`].
    #[inline]
    pub(crate) unsafe fn acquire(self, offset: usize) -> u64 {
        // SAFETY: the caller keeps the type's contract.
        let word = unsafe { self.read(offset) };
        fence(Ordering::Acquire);
        word
    }

    #[inline]
    pub(crate) unsafe fn release(self, offset: usize, word: u64) {
        fence(Ordering::Release);
        // SAFETY: the caller keeps the type's contract.
        unsafe { self.write(offset, word) }
    }

    /// Copies a frame in whole blocks, as far as `buffer` has room.
    #[inline]
    pub(crate) unsafe fn copy_in(self, offset: usize, length: usize, buffer: &mut [u8]) {
        #[cfg(all(test, loom))]
        model::read(offset);
        let wanted = length.div_ceil(BLOCK);
        let mut from = self.at::<Block>(offset);
        let (blocks, rest) = buffer.as_chunks_mut::<BLOCK>();
        let tight = blocks.len() < wanted;
        for block in blocks.iter_mut().take(wanted) {
            // SAFETY: a block never crosses a line, so it lies in what the caller vouches for.
            *block = unsafe { std::mem::transmute::<Block, [u8; BLOCK]>(from.read_volatile()) };
            from = from.wrapping_add(1);
        }
        if tight {
            // SAFETY: as above: the frame has at least one more block.
            let last = unsafe { std::mem::transmute::<Block, [u8; BLOCK]>(from.read_volatile()) };
            rest.iter_mut().zip(last).for_each(|(to, byte)| *to = byte);
        }
    }

    /// Copies a frame, and zeros up to the next multiple of 8 bytes.
    #[inline(always)]
    pub(crate) unsafe fn copy_out(self, mut offset: usize, frame: &[u8]) {
        let (blocks, rest) = frame.as_chunks::<BLOCK>();
        for block in blocks {
            // SAFETY: any bytes are a block, and the caller vouches for the frame's place.
            unsafe {
                let block = std::mem::transmute::<[u8; BLOCK], Block>(*block);
                self.at::<Block>(offset).write_volatile(block);
            }
            offset += BLOCK;
        }
        let (words, rest) = rest.as_chunks::<8>();
        // The bound lets the compiler unroll it.
        for word in words.iter().take(BLOCK / 8 - 1) {
            // SAFETY: the caller vouches for the frame's place.
            unsafe { self.write(offset, u64::from_le_bytes(*word)) };
            offset += 8;
        }
        if !rest.is_empty() {
            let word = match frame.last_chunk() {
                Some(last) => u64::from_le_bytes(*last) >> (64 - 8 * rest.len()),
                None => rest.iter().rfold(0, |word, &b| word << 8 | u64::from(b)),
            };
            // SAFETY: the padding lies in the frame's last line.
            unsafe { self.write(offset, word) };
        }
    }

    /// Takes a word's line from the other core, by writing 0 to the word.
    ///
    /// Stores leave a core in order, so among other work each one that misses holds up the rest.
    /// Back to back, their lines come in parallel. `prefetchw` measured no better than nothing.
    #[inline]
    pub(crate) unsafe fn claim(self, offset: usize) {
        // SAFETY: the caller keeps the type's contract.
        unsafe { self.write(offset, 0) }
    }

    /// Starts to fetch a line. It cannot fault, and no data reaches a register.
    #[inline]
    pub(crate) fn prefetch(self, offset: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch may name any address.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(self.at(offset));
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = offset;
    }

    /// As [`Self::prefetch`], and takes the line from other cores' caches.
    #[inline]
    pub(crate) fn prefetch_for_writing(self, offset: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch may name any address, and a processor without this one ignores it.
        unsafe {
            let line = self.at::<u8>(offset);
            std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, preserves_flags, readonly));
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = offset;
    }
}

/// The lesser of two values, even on a mispredicted path.
///
/// A bounds check is a branch, and a processor that runs past it would use the host's offset to
/// read the enclave's own memory. The compiler would remove a plain `min` that follows the check.
#[inline]
pub(crate) fn clamp(mut value: usize, limit: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it touches only its operands and the flags.
    unsafe {
        std::arch::asm!(
            "cmp {value}, {limit}",
            "cmova {value}, {limit}",
            value = inout(reg) value,
            limit = in(reg) limit,
            options(pure, nomem, nostack),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        value = value.min(limit);
    }
    value
}
