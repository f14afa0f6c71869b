//! A thread that looks for the workers' mail in rounds, since a busy worker wakes nobody.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::common::Common;

/// The state of such a thread, which the control thread also changes.
pub(crate) trait Rounds {
    /// Between two rounds.
    const PERIOD: Duration;
    /// The same for [`Self::EAGER_ROUNDS`] rounds after a key exchange's datagram.
    const EAGER: Duration;
    const EAGER_ROUNDS: u8;

    fn common(&self) -> &Common;

    /// Returns whether a key exchange is under way.
    fn round(&mut self) -> bool;
}

pub(crate) fn lock<S>(state: &Mutex<S>) -> MutexGuard<'_, S> {
    // A panic has ended the instance already.
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns when the instance has ended.
pub(crate) fn serve<S: Rounds>(state: &Mutex<S>) {
    let mut eager = 0u8;
    loop {
        let mut state = lock(state);
        if state.common().ended().is_some() {
            return;
        }
        eager = if state.round() {
            S::EAGER_ROUNDS
        } else {
            eager.saturating_sub(1)
        };
        drop(state);
        thread::park_timeout(if eager > 0 { S::EAGER } else { S::PERIOD });
    }
}
