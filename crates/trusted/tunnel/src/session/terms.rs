//! What the two ends agree on.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Sharing;
use crate::inner::MAX_PACKET;

/// How a session carries packets. The gateway proposes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Terms {
    /// The cipher of both directions.
    pub cipher: Cipher,
    /// How packets go into datagrams.
    pub framing: Framing,
    /// The longest datagram, from its SPI on. The enclave may lower it.
    pub datagram: u16,
    /// Packets return to the gateway, which has a [`Lane::Wan`] too.
    pub bounce: bool,
}

impl Terms {
    /// What [`Self::datagram`] can be. The least crosses any IPv6 path.
    pub const DATAGRAM: RangeInclusive<u16> = 1232..=9152;

    /// The lanes in use.
    pub fn lanes(&self) -> &'static [Lane] {
        if self.bounce {
            &[Lane::Lan, Lane::Wan]
        } else {
            &[Lane::Lan]
        }
    }

    /// The longest inner packet.
    pub fn inner_mtu(&self) -> usize {
        match self.framing {
            Framing::Plain => self.payload(),
            _ => MAX_PACKET,
        }
    }

    /// The longest ESP payload: all but the header, the IV, the trailer and the tag.
    pub(super) fn payload(&self) -> usize {
        (usize::from(self.datagram) & !3).saturating_sub(8 + 8 + 2 + 16)
    }
}

impl Default for Terms {
    /// Direct and aggregated, for IPv4 with an MTU of 1,500.
    fn default() -> Self {
        Self {
            cipher: Cipher::Aes128Gcm,
            framing: Framing::Aggregate,
            datagram: 1472,
            bounce: false,
        }
    }
}

/// The ciphers of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cipher {
    /// AES-128-GCM.
    Aes128Gcm,
    /// AES-256-GCM.
    Aes256Gcm,
}

/// How packets go into datagrams, from the most that the host learns to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Framing {
    /// One packet in each datagram.
    Plain,
    /// RFC 9347.
    Aggregate,
    /// RFC 9347, and every datagram has the same size.
    Padded,
    /// As [`Self::Padded`], and the enclave sends one datagram for each that it receives.
    Paced,
}

/// The side of the gateway by which a packet came, or is to leave. Each has its own keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The network that the gateway serves.
    Lan = 0,
    /// The rest of the world, in the bounce model.
    Wan = 1,
}

impl Lane {
    /// The other lane.
    #[inline]
    pub const fn opposite(self) -> Self {
        match self {
            Self::Lan => Self::Wan,
            Self::Wan => Self::Lan,
        }
    }
}

/// The gateway's only message inside TLS.
#[derive(Serialize, Deserialize)]
pub(super) struct Offer {
    /// Random. It tells a renewal for the enclave's session from one for another's.
    pub(super) session: u64,
    pub(super) renewal: bool,
    pub(super) terms: Terms,
    /// The gateway's clock when it wrote this, since 1970.
    pub(super) time: Duration,
}

/// The enclave's only message inside TLS.
#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Accepted(Grant),
    UnknownSession,
    Refused(String),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) gateway: u8,
    pub(super) generation: u16,
    /// The highest worker's number.
    pub(super) last_worker: u8,
    pub(super) sharing: Sharing,
    pub(super) datagram: u16,
}
