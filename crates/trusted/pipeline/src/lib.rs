//! Write network functions that run inside SGX enclaves.
//!
//! A function implements [`Pipeline`]. It sees one [`Packet`] at a time and gives a [`Verdict`];
//! through its [`Context`] it can also make, hold and answer packets, set a timer and log to the
//! owner. Functions [`Compose`] in Rust, or by a configuration through a [`Catalog`].
//! [`test::Harness`] runs one with no enclave, network or clock.
//!
//! ```
//! use ravelin::prelude::*;
//! use ravelin::test::Harness;
//!
//! const RUNT: &Reason = &Reason::new("runt", "shorter than Ethernet allows");
//!
//! struct NoRunts;
//!
//! impl Pipeline for NoRunts {
//!     fn packet(&mut self, packet: &mut Packet, _: &mut Context) -> Verdict {
//!         if packet.len() < 60 { Err(RUNT) } else { Ok(()) }
//!     }
//! }
//!
//! let mut harness = Harness::new(NoRunts);
//! assert_eq!(harness.send(&[0; 60]).len(), 1);
//! assert_eq!(harness.send(&[0; 59]).len(), 0);
//! assert_eq!(harness.dropped("no-runts", "runt"), 1);
//! ```
//!
//! # Stability
//!
//! Later releases keep what this reference shows. Items that it hides serve Ravelin's own crates,
//! and any release may change them. The only other crates in the API are `serde` 1 and `ipnet` 2.

#![deny(unsafe_code)]
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod alert;
mod batch;
mod budget;
mod bulletin;
mod catalog;
mod compose;
pub mod config;
mod context;
pub mod filter;
pub mod fragments;
mod graph;
mod handlers;
pub mod neighbour;
mod numbers;
mod packet;
mod pipeline;
mod ports;
#[doc(hidden)]
pub mod runtime;
pub mod state;
pub mod table;
pub mod test;
mod time;
mod worker;

pub use alert::Alert;
pub use batch::Batch;
pub use budget::Budget;
pub use bulletin::{Bulletin, Member};
pub use catalog::Catalog;
pub use compose::{Compose, branch};
pub use context::{Context, Held, Origin};
pub use handlers::Handlers;
#[doc(no_inline)]
pub use ipnet::IpNet;
pub use numbers::Numbers;
pub use packet::Packet;
pub use pipeline::{Pipeline, Verdict};
pub use ports::{NextHop, Port, Ports, Side};
pub use ravelin_control::Detail;
#[doc(inline)]
pub use ravelin_packet as headers;
pub use ravelin_packet::{Mac, Malformed, Reason, build};
pub use time::Time;
pub use worker::{Steering, Worker};

/// What most functions need.
pub mod prelude {
    pub use crate::{Batch, Compose, Context, Handlers, Packet, Pipeline, Reason, Side, Verdict};
}
