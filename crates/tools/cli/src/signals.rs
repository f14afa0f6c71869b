//! The signals of a command that runs until it is stopped.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use signal_hook::flag;

#[derive(Default)]
pub(crate) struct Signals {
    pub(crate) stop: Arc<AtomicBool>,
    pub(crate) report: Arc<AtomicBool>,
}

impl Signals {
    pub(crate) fn catch() -> std::io::Result<Self> {
        let signals = Self::default();
        // A second Ctrl-C does not wait.
        flag::register_conditional_default(SIGINT, signals.stop.clone())?;
        flag::register(SIGINT, signals.stop.clone())?;
        flag::register(SIGTERM, signals.stop.clone())?;
        flag::register(SIGUSR1, signals.report.clone())?;
        Ok(signals)
    }
}
