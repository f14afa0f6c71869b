//! How an enclave proves what it is.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! An instance makes a fresh [`Identity`] at each start and opens a [`tls`] session to its
//! service. The [`handshake`] that follows carries a quote whose report data is the session's
//! [`Binding`], so the quote is worth nothing on any other session. Nothing here does I/O or reads
//! a clock.

#![forbid(unsafe_code)]
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod binding;
pub mod handshake;
mod key;
mod link;
pub mod tls;
mod token;
mod usage;

pub use binding::{Binding, Challenge};
pub use key::{Identity, PublicKey};
pub use link::LinkClaim;
pub use token::{Token, TokenProof};
pub use usage::{SignedUsage, Usage};

/// Why evidence could not be made or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The cryptography would fault on this CPU.
    #[error("this CPU lacks AES-NI, AVX2 or ADX, which attestation needs: use a newer machine")]
    Cpu,
    /// No random numbers.
    #[error("the system's random number generator failed")]
    Random,
    /// Not a public key.
    #[error("a public key is 64 hexadecimal digits")]
    Key,
    /// Not an enrolment token.
    #[error(
        "the enrolment token is not whole: it is `rvl1-` and 96 hexadecimal digits; copy it again"
    )]
    Token,
    /// The two ends have no protocol version in common.
    #[error(
        "no control protocol in common: the enclave speaks {enclave} and the service {service}; \
         upgrade the older of the two"
    )]
    Version {
        /// What the enclave offered.
        enclave: handshake::Hello,
        /// What the service offered.
        service: handshake::Hello,
    },
    /// A usage report from another release.
    #[error("the usage report has version {0} and this release reads version 1: upgrade ravelin")]
    UsageVersion(u32),
    /// Not a usage report.
    #[error("the usage report is malformed: ask for it again")]
    UsageMalformed,
    /// A usage report that its instance did not sign.
    #[error("the usage report's signature is wrong: it was altered after the enclave signed it")]
    UsageSignature,
    /// The TLS session failed, or has not finished its handshake.
    #[error("TLS: {0}")]
    Tls(#[from] rustls::Error),
}

/// Bytes from the CPU's or the system's generator, for keys and nonces.
pub fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    graviola::random::fill(&mut bytes).map_err(|_| Error::Random)?;
    Ok(bytes)
}

/// SHA-512 of a label and then fields of fixed length, so that no two inputs run together.
fn digest(label: &str, fields: &[&[u8]]) -> [u8; 64] {
    let mut hash = graviola::hashing::sha2::Sha512Context::new();
    hash.update(label.as_bytes());
    hash.update(&[0]);
    fields.iter().for_each(|field| hash.update(field));
    hash.finish()
}
