//! The compiled settings, and which packets they concern.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use ipnet::Ipv4Net;
use ravelin::headers::{IcmpMessage, Ip, IpHeader, Protocol};
use ravelin::prelude::*;
use serde::Deserialize;

use super::flow::Endpoint;
use super::forwards::Forwards;
use super::pool::Pool;
use crate::router::is_martian;

/// That is any address in `inside`.
const NOT_PUBLIC: &Reason = &Reason::new(
    "not-public",
    "it is from outside, and for a host's private address",
);
const SPOOFED: &Reason = &Reason::new(
    "spoofed",
    "it is from outside, and claims one of the NAT's addresses",
);

/// A [`Nat`](super::Nat)'s pool, forwards and limits, compiled from its keys.
pub struct Rules {
    pub(super) pool: Pool,
    pub(super) forwards: Forwards,
    /// The addresses of the pool and the forwards, sorted.
    pub(super) public: Vec<Ipv4Addr>,
    /// The outside ports' addresses.
    pub(super) own: Vec<Ipv4Addr>,
    /// The hosts that are translated.
    pub(super) inside: Vec<Ipv4Net>,
    /// Where they go without.
    pub(super) local: Vec<Ipv4Net>,
    /// Who comes in without.
    pub(super) except: Vec<Ipv4Net>,
    pub(super) filtering: Filtering,
    pub(super) max_flows: usize,
    pub(super) quota: u32,
    pub(super) timeouts: Timeouts,
    pub(super) arp: bool,
}

/// Who may send to a mapping (RFC 4787, 5).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum Filtering {
    #[serde(rename = "endpoint-independent")]
    Anybody,
    #[default]
    #[serde(rename = "address-dependent")]
    KnownAddress,
    #[serde(rename = "address-and-port-dependent")]
    KnownPort,
}

pub(super) struct Timeouts {
    pub(super) tcp: Duration,
    pub(super) tcp_opening: Duration,
    pub(super) tcp_closed: Duration,
    pub(super) udp: Duration,
    pub(super) dns: Duration,
    pub(super) icmp: Duration,
}

impl Rules {
    #[inline(always)]
    pub(super) fn is_public(&self, address: Ipv4Addr) -> bool {
        // Most addresses lie beyond them all, and need no search.
        let ends = self.public.first().zip(self.public.last());
        ends.is_some_and(|(first, last)| (first..=last).contains(&&address))
            && self.public.binary_search(&address).is_ok()
    }

    /// Whether packets for `public` come to `inside`.
    #[inline]
    pub(super) fn leads(&self, public: SocketAddrV4, inside: Endpoint) -> bool {
        let public = Endpoint {
            address: public,
            ..inside
        };
        let inside = Some(inside.address);
        self.pool.bound(public) == inside || self.forwards.inward(public) == inside
    }

    /// Whether a packet is to be translated. It may be a fragment.
    #[inline]
    pub(super) fn concern(&self, ip: &Ip<'_>, side: Side) -> Result<bool, &'static Reason> {
        let IpHeader::V4(header) = ip.header() else {
            return Ok(false);
        };
        let (source, destination) = (header.source(), header.destination());
        let within = |list: &[Ipv4Net], address| list.iter().any(|it| it.contains(&address));
        let is_own = |address| self.own.contains(&address);
        if is_martian(destination.into()) {
            return Ok(false);
        }
        match (side, self.is_public(destination)) {
            (Side::Outside, true) if self.is_public(source) => Err(SPOOFED),
            (_, true) if is_own(destination) && self.is_for_the_port(ip, destination) => Ok(false),
            (_, true) => Ok(true),
            (Side::Inside, false) => Ok(within(&self.inside, source)
                && !(within(&self.local, destination) || is_own(destination))
                && !(is_martian(source.into()) || is_own(source) && !is_shared(ip.protocol()))),
            (Side::Outside, false) => {
                let is_hidden = within(&self.inside, destination) && !is_own(destination);
                match is_hidden && !within(&self.except, source) {
                    true => Err(NOT_PUBLIC),
                    false => Ok(false),
                }
            }
        }
    }

    /// A port that lends its address to the pool still gets pings, and protocols such as ESP.
    fn is_for_the_port(&self, ip: &Ip<'_>, address: Ipv4Addr) -> bool {
        let is_ping = ip.fragment().is_none()
            && matches!(ip.icmp(), Ok(Some(icmp)) if matches!(icmp.message(), IcmpMessage::EchoRequest { .. }));
        (is_ping || !is_shared(ip.protocol())) && !self.forwards.is_whole(address)
    }
}

/// Whether hosts can share an address in this protocol.
fn is_shared(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::TCP | Protocol::UDP | Protocol::ICMP)
}
