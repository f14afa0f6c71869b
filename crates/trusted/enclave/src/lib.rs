//! The runtime that runs a pipeline inside an enclave.

#![cfg_attr(target_env = "sgx", feature(sgx_platform))]
#![deny(unsafe_code)]
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod alerts;
mod chain;
mod common;
mod crew;
mod events;
mod instance;
mod link;
#[doc(hidden)]
pub mod platform;
mod rounds;
mod run;
#[cfg(any(target_env = "sgx", test))]
mod sgx;
mod state;
mod tunnel;
mod violations;
mod worker;

pub use run::{run, run_catalog};

/// Compiles the README's function.
#[cfg(doctest)]
#[doc = include_str!("../../../../README.md")]
struct Readme;
