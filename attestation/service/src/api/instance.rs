//! Instances, and what they answer.

use std::net::SocketAddr;

use jiff::Timestamp;
use ravelin_control::LinkStatus;
use ravelin_evidence::{PublicKey, SignedUsage};
use ravelin_verifier::{Attestation, Claims};
use serde::{Deserialize, Serialize};

use crate::Error;

/// One run of an enclave. Each start makes a new one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instance {
    /// The first 16 digits of its key.
    pub id: String,
    /// Its attested key.
    pub key: PublicKey,
    /// Whether it forwards.
    pub state: State,
    /// When it last connected or went down.
    pub since: Timestamp,
    /// Why it is down, or does not run the current version.
    pub problem: Option<String>,
    /// The version of the configuration that it runs.
    pub version: Option<u64>,
    /// Where it connected from.
    pub address: SocketAddr,
    /// Where its host says that gateways reach it.
    #[serde(default)]
    pub advertised: Option<SocketAddr>,
    /// Gateways give it no new flows while another instance can take them.
    #[serde(default)]
    pub draining: bool,
    /// The name of its token, unless it came from a listed platform without one.
    pub token: Option<String>,
    /// When it last met the policy.
    pub attested: Timestamp,
    /// What its quote showed then.
    pub claims: Claims,
    /// Set while it stays only by the grace period.
    pub grace: Option<Grace>,
    /// The slot that it holds or waits for, if it keeps state.
    #[serde(default)]
    pub slot: Option<String>,
    /// Its links to other enclaves, as it last reported them.
    #[serde(default)]
    pub links: Vec<LinkStatus>,
}

impl Instance {
    /// Where gateways dial it: what its host advertised, completed by where it connected from.
    pub(crate) fn tunnel_address(&self) -> SocketAddr {
        const UDP_ESP: u16 = 4500;
        let said = self.advertised.map(|it| it.ip());
        let said = said.filter(|it| !it.is_unspecified() && !it.is_multicast());
        let port = self.advertised.map_or(UDP_ESP, |it| it.port());
        (said.unwrap_or(self.address.ip()).to_canonical(), port).into()
    }
}

/// The body that starts or ends the draining of an [`Instance`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Drain {
    pub(crate) draining: bool,
}

/// Whether an [`Instance`] forwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Connected, with a configuration.
    Running,
    /// Connected, without one: it forwards nothing.
    Waiting,
    /// Not connected. If it still runs, it forwards until its offline limit.
    Down,
    /// The service told it to stop.
    CutOff,
}

impl State {
    /// Whether the service can ask it anything.
    pub fn is_connected(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}

/// Why an [`Instance`] will be cut off, and when.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grace {
    /// What its last attestation lacked.
    pub reason: String,
    /// When the grace period began.
    pub since: Timestamp,
    /// When it ends.
    pub until: Timestamp,
}

/// As much of an [`Instance`] as a gateway or a host may know.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contact {
    /// The first 16 digits of its key.
    pub id: String,
    /// Its attested key.
    pub key: PublicKey,
    /// Whether it forwards.
    pub state: State,
    /// When it last connected or went down.
    pub since: Timestamp,
    /// The slot that it holds. Its successor has the same, and its state.
    #[serde(default)]
    pub slot: Option<String>,
    /// Where gateways dial it.
    #[serde(default)]
    pub address: Option<SocketAddr>,
    /// Gateways give it no new flows while another instance can take them.
    #[serde(default)]
    pub draining: bool,
}

/// What one instance said.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer<T> {
    /// Its id.
    pub instance: String,
    /// In JSON, a member `ok` or `failed`.
    #[serde(flatten, with = "Outcome")]
    #[serde(bound(serialize = "T: Serialize", deserialize = "T: Deserialize<'de>"))]
    pub result: Result<T, Error>,
}

impl<T> Answer<T> {
    /// Works on a good answer, which is given with its instance's id.
    pub fn and_then<U>(self, next: impl FnOnce(&str, T) -> Result<U, Error>) -> Answer<U> {
        let result = self.result.and_then(|value| next(&self.instance, value));
        Answer {
            instance: self.instance,
            result,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Result")]
enum Outcome<T, E> {
    #[serde(rename = "ok")]
    Ok(T),
    #[serde(rename = "failed")]
    Err(E),
}

/// An instance's signed traffic totals, with the proof that an enclave holds the signing key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UsageReport {
    /// The totals.
    pub report: SignedUsage,
    /// A quote of the key that signed them.
    pub attestation: Attestation,
}

/// Narrows a request to the instance whose id starts so.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Select {
    pub(crate) instance: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Nonce {
    #[serde(with = "hex")]
    pub(crate) nonce: [u8; 32],
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trace {
    pub(crate) filter: String,
    pub(crate) limit: u64,
}
