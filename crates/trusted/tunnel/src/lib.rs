//! ESP, aggregation, MACsec and the links of a chain, free of I/O.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! Nothing here reads a clock, draws a random number for a packet or allocates for one. Packets
//! are sealed and opened in place in the caller's buffer, and each refusal is one of [`reasons`].

#![forbid(unsafe_code)]
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]

pub mod aggregate;
pub mod esp;
pub mod inner;
pub mod link;
pub mod macsec;
pub mod outer;
pub mod reasons;
pub mod replay;
pub mod session;
