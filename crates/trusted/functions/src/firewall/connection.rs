//! One connection, and how long it may be idle.

use std::num::NonZeroU32;
use std::time::Duration;

use ravelin::Side;
use ravelin::filter::State;
use ravelin::headers::Protocol;
use ravelin::table::FlowKey;
use serde::Deserialize;

use crate::tcp::{Phase, Role, Tracker};

/// Long enough for the segments that were under way when a connection was reset.
const AFTER_RESET: Duration = Duration::from_secs(10);

/// What the table holds under the key that both directions share.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Connection {
    /// The opener's packets have that key reversed.
    pub(super) reversed: bool,
    /// Where the opener's packets come from.
    pub(super) opener: Side,
    /// Where the first answer came from, if there has been one.
    pub(super) responder: Option<Side>,
    pub(super) tcp: Option<Tracker>,
}

/// How connections are tracked.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tracking {
    pub(super) max_flows: usize,
    /// A TCP connection may start with a segment that is not a SYN.
    pub(super) midstream: bool,
    pub(super) timeouts: Timeouts,
}

/// In seconds.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Timeouts {
    /// An unfinished handshake. Default: 120.
    tcp_opening: Option<NonZeroU32>,
    /// An established connection. Default: 432,000.
    tcp: Option<NonZeroU32>,
    /// After the first FIN. Default: 900.
    tcp_closing: Option<NonZeroU32>,
    /// Once both FINs are acknowledged. After a reset, 10 at most. Default: 120.
    tcp_closed: Option<NonZeroU32>,
    /// UDP before the first answer. Default: 30.
    udp_opening: Option<NonZeroU32>,
    /// UDP after it. Default: 180.
    udp: Option<NonZeroU32>,
    /// Pings. Default: 30.
    icmp: Option<NonZeroU32>,
    /// Every other protocol. Default: 600.
    other: Option<NonZeroU32>,
}

impl Connection {
    /// Who sends the packets whose key is the shared one, or that `reversed`.
    #[inline]
    pub(super) fn role(&self, reversed: bool) -> Role {
        match reversed == self.reversed {
            true => Role::Opener,
            false => Role::Responder,
        }
    }

    /// The key of the opener's packets.
    pub(super) fn opening(&self, shared: &FlowKey) -> FlowKey {
        if self.reversed {
            shared.reversed()
        } else {
            *shared
        }
    }

    /// Whether `role` is on that side, for all that is known.
    #[inline]
    pub(super) fn is_on(&self, role: Role, side: Side) -> bool {
        match role {
            Role::Opener => self.opener == side,
            Role::Responder => self.responder.is_none_or(|known| known == side),
        }
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        self.responder.map_or(State::New, |_| State::Established)
    }

    /// Whether it keeps its place in a full table. Forged packets cannot bring TCP this far.
    #[inline]
    pub(super) fn is_lasting(&self) -> bool {
        match self.tcp {
            Some(tcp) => matches!(tcp.phase(), Phase::Established | Phase::Closing),
            None => self.responder.is_some(),
        }
    }

    #[inline]
    pub(super) fn timeout(&self, protocol: Protocol, timeouts: &Timeouts) -> Duration {
        let or = |set: Option<NonZeroU32>, default| {
            Duration::from_secs(set.map_or(default, |seconds| seconds.get().into()))
        };
        match (self.tcp.map(|tcp| tcp.phase()), protocol) {
            (Some(Phase::Established), _) => or(timeouts.tcp, 5 * 86_400),
            (Some(Phase::Opening), _) => or(timeouts.tcp_opening, 120),
            (Some(Phase::Closing), _) => or(timeouts.tcp_closing, 900),
            (Some(Phase::TimeWait), _) => or(timeouts.tcp_closed, 120),
            (Some(Phase::Reset), _) => or(timeouts.tcp_closed, 120).min(AFTER_RESET),
            (None, Protocol::UDP) if self.responder.is_some() => or(timeouts.udp, 180),
            (None, Protocol::UDP) => or(timeouts.udp_opening, 30),
            (None, Protocol::ICMP | Protocol::ICMPV6) => or(timeouts.icmp, 30),
            (None, _) => or(timeouts.other, 600),
        }
    }

    /// A word for the owner.
    pub(super) fn phase(&self) -> &'static str {
        match (self.tcp.map(|tcp| tcp.phase()), self.responder) {
            (Some(Phase::Opening), _) | (None, None) => "opening",
            (Some(Phase::Established), _) | (None, Some(_)) => "established",
            (Some(Phase::Closing), _) => "closing",
            (Some(Phase::TimeWait), _) => "closed",
            (Some(Phase::Reset), _) => "reset",
        }
    }
}

impl Default for Tracking {
    fn default() -> Self {
        Self {
            max_flows: 1 << 17,
            midstream: true,
            timeouts: Timeouts::default(),
        }
    }
}
