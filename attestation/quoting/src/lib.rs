//! A simulated quoting enclave, with its certificates and collateral.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! Its quotes have the real DCAP version 3 format and pass through the real verifier, under a
//! [`root_certificate`] whose private key anyone can derive. They prove nothing: they let every
//! step of attestation run on a machine without SGX.

mod collateral;
mod pki;
mod quote;
mod report;

use jiff::Timestamp;

pub use pki::root_certificate;
pub use quote::QuotingEnclave;
pub use report::{Enclave, target_info};

/// The organisation that every simulated certificate names.
pub const ORGANISATION: &str = "Ravelin Simulation";

/// The MRENCLAVE and MRSIGNER of a process in `native` mode, which has no measurement.
pub const NATIVE_MEASUREMENT: [u8; 32] = *b"ravelin native: not an enclave!!";

/// A simulated machine, and what its simulated maker says of it.
#[derive(Clone, Debug)]
pub struct Platform {
    /// Its PPID, which a policy lists under `platforms`.
    pub id: [u8; 16],
    /// Its family, by which collateral is found.
    pub fmspc: [u8; 6],
    /// In the collateral: its TCB status, in Intel's spelling.
    pub tcb_status: String,
    /// In the collateral: the advisories that apply to it.
    pub advisories: Vec<String>,
    /// In the collateral: whether its certificate is revoked.
    pub revoked: bool,
    /// When the collateral begins to hold.
    pub issued: Timestamp,
    /// When the collateral expires.
    pub expires: Timestamp,
}

impl Platform {
    /// The default family. A verifier under the simulation root has its collateral built in.
    const FMSPC: [u8; 6] = *b"SIM\0\0\0";
}

impl Default for Platform {
    /// Up to date, with collateral that holds from 2000 to 2099.
    fn default() -> Self {
        Self {
            id: *b"ravelin-simulate",
            fmspc: Self::FMSPC,
            tcb_status: "UpToDate".into(),
            advisories: Vec::new(),
            revoked: false,
            issued: Timestamp::from_second(946_684_800).unwrap_or_default(),
            expires: Timestamp::from_second(4_070_908_800).unwrap_or_default(),
        }
    }
}

/// Why nothing was issued.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Not the 432 bytes that EREPORT writes.
    #[error("a report has 432 bytes, and this one has {0}")]
    ReportLength(usize),
    /// The report was altered, or made for another enclave or on another machine.
    #[error("the report's MAC is wrong: it was not made for this quoting enclave on this machine")]
    ReportMac,
    /// The cryptography would fault on this CPU.
    #[error("this CPU lacks AES-NI, AVX2 or ADX, which simulation needs: use a newer machine")]
    Cpu,
    /// A signature could not be made.
    #[error("the simulated quoting enclave cannot sign: {0}")]
    Key(#[from] graviola::Error),
    /// A certificate or revocation list could not be made.
    #[error("the simulated quoting enclave cannot issue a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
}
