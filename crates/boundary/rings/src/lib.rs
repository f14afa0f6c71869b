//! The memory that host and enclave share, and the only code in an enclave that touches it.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! The host creates one region. Each worker has two rings in it:
//!
//! - **Input.** The host describes frames that lie anywhere in the region's buffers. The worker
//!   copies them in, and its index tells the host which buffers are free again.
//! - **Output.** The host lends one buffer with each slot. The worker copies a frame into it and
//!   describes it. Output is independent of input, so a worker can hold, drop or create frames.
//!
//! [`enclave`] trusts nothing that it reads. `host`, behind the feature of that name, is the other
//! end.

#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]
#![allow(unexpected_cfgs, reason = "`--cfg loom` builds the model in `tests`")]

pub mod enclave;
#[cfg(feature = "host")]
pub mod host;
mod layout;
mod memory;
#[cfg(test)]
mod tests;

/// The version of the region's layout. An enclave refuses any other.
pub const VERSION: u64 = 1;

/// The longest frame that crosses the boundary, in bytes.
pub const MAX_FRAME: usize = 9216;

/// The most ports that a region describes. A port's number is a `u8`.
pub const MAX_PORTS: usize = 256;

/// The most workers that a region serves.
pub const MAX_WORKERS: usize = 64;

/// What the host says about one of its ports. An enclave takes it as a hint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortFacts {
    /// The port's own Ethernet address.
    pub mac: [u8; 6],
    /// The longest IP packet that the port carries, in bytes.
    pub mtu: u16,
}
