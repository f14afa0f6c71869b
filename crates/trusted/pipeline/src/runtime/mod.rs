//! How `ravelin-enclave` and the test harness drive a pipeline. Not for authors: any release may
//! change it.

mod engine;
mod inspect;
mod install;
pub mod merge;
mod output;
mod parcels;
mod program;
mod snapshot;
mod timers;

pub use engine::Engine;
pub use output::Fate;
pub(crate) use program::Factory;
pub use program::{Compiled, Host, HostPort, Installation, Program};
pub use snapshot::{Position, Restored, Step};

pub use crate::alert::{AlertQueue, WhenFull};
pub use crate::config::memory::Heap;
pub use crate::config::tunnel::{Gateway, Tunnel};
pub use crate::context::{Activity, LogLine, Parcel, Tally};
pub use crate::numbers::Stocks;
pub use crate::packet::{Meta, is_secret, with_tailroom};
