//! How an idle worker sleeps.

use ravelin_usercalls::Worker;

use super::sys;

/// One worker's doorbell. The poller rings it, and so can any thread that holds a copy.
///
/// Each method costs one exit, so a busy worker calls none.
#[derive(Clone, Copy, Debug)]
pub struct Doorbell {
    #[cfg(target_env = "sgx")]
    pub(super) index: u64,
    #[cfg(not(target_env = "sgx"))]
    pub(super) worker: Worker,
}

impl Doorbell {
    pub(crate) fn new(_index: u64, _worker: Worker) -> Self {
        Self {
            #[cfg(target_env = "sgx")]
            index: _index,
            #[cfg(not(target_env = "sgx"))]
            worker: _worker,
        }
    }

    /// Makes the calling thread this doorbell's worker: it moves to the worker's core, and the
    /// host counts its exits. A worker calls this first, and starts no thread afterwards.
    pub fn become_worker(&self) {
        sys::become_worker(self);
    }

    /// Blocks until the doorbell has been rung since the last wait. It may also return early.
    pub fn wait(&self) {
        sys::wait(self);
    }

    /// Ends the worker's wait, or its next one.
    pub fn ring(&self) {
        sys::ring(self);
    }
}
