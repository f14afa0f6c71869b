//! What a worker is doing, for another thread to sample. An enclave has no clock to time it by.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Ledger;

const IDLE: usize = usize::MAX;

/// It has its cache lines to itself, since the worker writes it for each stage of each batch.
#[derive(Debug)]
#[repr(align(128))]
pub struct Activity(AtomicUsize);

impl Activity {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(IDLE))
    }

    /// The running stage, counted from 1, or 0 for the runtime. An idle worker has none.
    pub fn stage(&self) -> Option<usize> {
        Some(self.0.load(Relaxed)).filter(|&stage| stage != IDLE)
    }

    /// Says whether the worker has work, outside any stage.
    #[inline]
    pub fn set_busy(&self, is_busy: bool) {
        self.set_stage(if is_busy { Ledger::RUNTIME } else { IDLE });
    }

    #[inline]
    pub(super) fn set_stage(&self, stage: usize) {
        self.0.store(stage, Relaxed);
    }
}
