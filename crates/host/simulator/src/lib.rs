//! Runs a signed SGX image on a CPU without SGX. It protects nothing.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! A [`Cpu`] loads an image as `ECREATE`, `EADD`, `EEXTEND` and `EINIT` would. The image's code then
//! runs at native speed, until an `ENCLU` instruction traps and a signal handler does its work.
//! "SDM" below is Intel's Software Developer's Manual, volume 3D.

mod cpu;
mod einit;
mod enclave;
mod enter;
mod error;
mod fault;
mod keys;
mod leaves;
mod load;
mod memory;
mod strict;
#[cfg(test)]
mod tests;
mod thread;
mod trap;

pub use cpu::Cpu;
pub use enclave::{Enclave, Tcs};
pub use enter::{Registers, enter};
pub use error::LoadError;
pub use fault::Fault;
pub use strict::{unwatched, watched};
