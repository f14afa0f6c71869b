//! Builds, measures and signs enclave images.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! An author's crate needs no cargo configuration: [`Build`] fetches the tools, supplies every
//! flag, and leaves the image and its [`Manifest`] under `target/enclave/`.
//!
//! ```no_run
//! let image = ravelin_sdk::Build::new("nf-examples/appliance").image()?;
//! let manifest = ravelin_sdk::Manifest::beside(&image)?;
//! println!("{}", hex::encode(manifest.mrenclave));
//! # Ok::<(), ravelin_sdk::Error>(())
//! ```

#![forbid(unsafe_code)]

mod appliance;
mod build;
mod cargo;
mod codegen;
mod command;
mod convert;
mod error;
mod files;
mod key;
mod manifest;
mod outputs;
pub mod prerequisites;
mod project;
mod resign;
mod resize;
mod scan;
mod settings;
mod sign;
mod source;
mod sysroot;
mod toolchain;

pub use appliance::{appliance, native_appliance};
pub use build::Build;
pub use command::cargo;
pub use error::Error;
pub use manifest::{LVI_PRODUCT_BIT, Manifest};
pub use resign::Resign;
pub use resize::resize;
pub use source::Source;

/// The Rust target that enclaves are compiled for.
pub const TARGET: &str = "x86_64-fortanix-unknown-sgx";
