//! The service's side of the handshake, before it knows the deployment.

use ravelin_evidence::handshake::Evidence;
use ravelin_evidence::{Binding, PublicKey};

use crate::quote::Quote;
use crate::{Fault, PlatformId, Refusal};

/// An enclave that asks to be admitted. The service finds its deployment by its
/// [`token`](Self::token), else by its [`platform`](Self::platform), and then calls
/// [`Verifier::admit`](crate::Verifier::admit).
#[derive(Clone, Debug)]
pub struct Applicant {
    binding: Binding,
    quote: Vec<u8>,
    token: Option<PublicKey>,
    platform: PlatformId,
}

impl Applicant {
    /// Reads the evidence that came by the session with this binding.
    pub fn new(binding: Binding, evidence: Evidence) -> Result<Self, Refusal> {
        let relayed = || {
            Refusal::new(
                Fault::Binding,
                "the token's proof was made for another session, so it is replayed or relayed: \
                 nothing between enclave and service may end TLS",
            )
        };
        let token = evidence
            .token
            .map(|proof| proof.check(&binding).ok_or_else(relayed));
        Ok(Self {
            binding,
            token: token.transpose()?,
            platform: Quote::parse(&evidence.quote)?.platform,
            quote: evidence.quote,
        })
    }

    /// The id of the token that it has proved to hold.
    pub fn token(&self) -> Option<PublicKey> {
        self.token
    }

    /// The machine that its quote names, which is only a claim until it is admitted.
    pub fn platform(&self) -> PlatformId {
        self.platform
    }

    /// Its session, with its key.
    pub fn binding(&self) -> &Binding {
        &self.binding
    }

    /// Its quote.
    pub(crate) fn quote(&self) -> &[u8] {
        &self.quote
    }

    /// The refusal for an applicant that belongs to no deployment.
    pub fn not_enrolled(&self) -> Refusal {
        let message = match self.token {
            Some(_) => {
                "the enrolment token is unknown or revoked: ask the owner for a new one".into()
            }
            None => format!(
                "the instance has no enrolment token, and platform {} is not listed: give the host \
                 its deployment's token, or add the platform to `platforms` in the policy",
                self.platform
            ),
        };
        Refusal::new(Fault::NotEnrolled, message)
    }
}
