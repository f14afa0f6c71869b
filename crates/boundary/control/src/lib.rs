//! Messages between an owner and an enclave.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! The service sends numbered [`Request`]s. The enclave answers each one, and sends [`Event`]s
//! unasked. All of it travels inside attested TLS, so the host sees none of it.
//!
//! The encoding is positional (`postcard`). Within one [`VERSION`], add variants at the end of an
//! enum only; any other change needs a new version.

#![forbid(unsafe_code)]
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod alert;
mod bundle;
mod event;
pub mod frame;
mod link;
mod message;
mod numbers;
mod size;
pub mod state;
mod status;

pub use alert::{Alert, Detail, Endpoints};
pub use bundle::{Bundle, ConfigError, Location, PortReport, Report, StageReport, TextFile};
pub use event::{Event, EventKind, Outcome, Trace, TraceStep};
pub use link::{Attested, Link, LinkStatus, Neighbour, Neighbourhood};
pub use message::{Configuration, Failure, FromEnclave, Request, Response, ToEnclave};
pub use numbers::{Grant, Tab, Want};
pub use status::{Counters, DropCount, HandlerInfo, PortCounters, Reading, StageCounters};

/// The version of these messages. Both ends name theirs before any other message.
pub const VERSION: u32 = 1;
