//! The enclave's end. Whatever the host writes, and whenever, nothing here panics or touches a
//! byte outside the region.

mod end;
mod error;

use std::ptr::NonNull;

pub use end::{Arrival, End, Incoming, MAX_BURST};
pub use error::{AttachError, NotSent, Violation};

use crate::layout::{self, LINE, Layout, PAGE};
use crate::memory::Memory;
use crate::{MAX_PORTS, PortFacts, VERSION};

/// What all of an enclave's threads may know of the region.
#[derive(Clone, Debug)]
pub struct Region {
    memory: Memory,
    layout: Layout,
    ports: Vec<PortFacts>,
}

impl Region {
    /// Checks the region's version and layout, once, and gives one [`End`] for each worker.
    ///
    /// # Safety
    ///
    /// The `len` bytes at `base` must lie outside the enclave, hold no Rust object, and stay mapped
    /// for as long as anything returned from here is used.
    pub unsafe fn attach(base: *mut u8, len: usize) -> Result<(Self, Vec<End>), AttachError> {
        let memory = NonNull::new(base)
            .filter(|base| base.addr().get().is_multiple_of(LINE) && len >= PAGE)
            .map(Memory)
            .ok_or(AttachError::NotARegion)?;
        // SAFETY: it is given only words of the first page, which the check above covers.
        let read = |offset| unsafe { memory.read(offset) };
        let size = |offset| usize::try_from(read(offset)).unwrap_or(usize::MAX);

        if read(layout::MAGIC) != layout::MAGIC_VALUE {
            return Err(AttachError::NotARegion);
        }
        let host = read(layout::VERSION);
        if host != VERSION {
            return Err(AttachError::Version { host });
        }
        let port_count = size(layout::PORT_COUNT);
        let layout = Layout::new(size(layout::WORKERS), size(layout::SLOTS))
            .filter(|layout| layout.least_size() <= len && port_count <= MAX_PORTS)
            .ok_or(AttachError::Layout)?;

        let ports = (0..MAX_PORTS)
            .take(port_count)
            .map(|port| PortFacts::from_word(read(layout::PORTS + port * 8)))
            .collect();
        let ends = (0..layout.workers)
            // SAFETY: the layout was just seen to fit, and the caller vouches for the memory.
            .map(|worker| unsafe { End::new(memory, len, layout, worker, port_count) })
            .collect();
        let region = Self {
            memory,
            layout,
            ports,
        };
        Ok((region, ends))
    }

    /// The host's ports, by number.
    pub fn ports(&self) -> &[PortFacts] {
        &self.ports
    }

    /// Tells the host, by port, the number of the rule by which to share frames among the workers.
    pub fn set_steering(&self, rules: &[u8; MAX_PORTS]) {
        for (nth, word) in rules.as_chunks().0.iter().enumerate() {
            // SAFETY: `attach` checked the first page, where a byte for each port has its place.
            unsafe { (self.memory).write(layout::STEERING + nth * 8, u64::from_le_bytes(*word)) };
        }
    }

    /// Asks the host to end a worker's sleep, without leaving the enclave.
    pub fn wake(&self, worker: usize) {
        let lane = self.layout.lane(worker.min(self.layout.workers - 1));
        // SAFETY: `attach` saw that the layout fits, and the lane is one of its own.
        unsafe { self.memory.release(lane.start + layout::WAKE_AT, 0) };
    }

    /// The host's clock, in nanoseconds since 1970. It is a hint, and may run backwards.
    ///
    /// It stops in the year 2262. At the very end of time every timer would always be due, and
    /// leave no turn for input.
    #[inline]
    pub fn clock(&self) -> u64 {
        // SAFETY: `attach` checked the first page.
        unsafe { self.memory.acquire(layout::CLOCK) }.min(u64::MAX / 2)
    }

    /// Whether the host asks the enclave to finish. An honest host asks only once the workers have
    /// taken all of its input, and goes on taking their output.
    #[inline]
    pub fn stopping(&self) -> bool {
        // SAFETY: `attach` checked the first page.
        unsafe { self.memory.acquire(layout::STOP) != 0 }
    }
}
