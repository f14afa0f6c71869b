//! Verifies DCAP quotes and applies an owner's policy.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! One [`Verifier`] serves real and simulated quotes. It gives [`Claims`], or a [`Refusal`] that
//! says what failed and what to do. Callers supply the time.

mod applicant;
mod attestation;
mod claims;
mod collateral;
mod policy;
mod quote;
mod refusal;
mod verifier;

pub use applicant::Applicant;
pub use attestation::Attestation;
pub use claims::{Claims, Id, Measurement, PlatformId, Root, TcbStatus};
pub use collateral::{CollateralState, SourceError, Sources};
pub use policy::{LVI_PRODUCT, Policy, PolicyError};
pub use refusal::{Fault, Refusal};
pub use verifier::Verifier;
