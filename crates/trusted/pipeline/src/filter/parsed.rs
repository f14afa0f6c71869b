//! What filters need to know of a packet, found once.

use ravelin_packet::{EtherType, Ethernet, Fragment, Ip, Ipv6, Malformed, Protocol};

use super::State;
use crate::{Packet, Side};

/// The most MPLS labels that an expression can look under.
pub(super) const MAX_LABELS: u8 = 8;

/// A packet whose headers have been found, for [`Filter::matches_parsed`](super::Filter::matches_parsed).
///
/// A fault in one header is kept, and troubles only the tests that need that header.
#[derive(Clone, Debug)]
pub struct Parsed<'a> {
    pub(super) frame: &'a [u8],
    pub(super) side: Side,
    pub(super) state: State,
    /// The type after the VLAN tags.
    pub(super) kind: Result<EtherType, Malformed>,
    /// From the network header to the end of the frame.
    pub(super) network: &'a [u8],
    /// The protocol after any extension headers, if this is IP.
    pub(super) protocol: Result<Option<Protocol>, Malformed>,
    pub(super) transport: Result<Transport<'a>, Malformed>,
}

/// The payload of an IP packet.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Transport<'a> {
    /// Without link padding.
    pub(super) bytes: &'a [u8],
    /// Where it starts, from the network header.
    pub(super) offset: usize,
    pub(super) fragment: Option<Fragment>,
    pub(super) truncated: bool,
}

impl<'a> Parsed<'a> {
    /// Finds the headers of `packet`.
    #[inline(always)]
    pub(crate) fn new(packet: &'a Packet) -> Self {
        Self::from_frame(packet.bytes(), packet.side())
    }

    /// Finds the headers of an Ethernet frame that came from `side`.
    #[inline(always)]
    pub fn from_frame(frame: &'a [u8], side: Side) -> Self {
        let link = Ethernet::parse(frame);
        let network = link.map(|link| link.payload()).unwrap_or_default();
        Self::from_network(frame, side, link.map(|link| link.ether_type()), network)
    }

    #[inline(always)]
    pub(super) fn with_state(self, state: State) -> Self {
        Self { state, ..self }
    }

    #[inline(always)]
    fn from_network(
        frame: &'a [u8],
        side: Side,
        kind: Result<EtherType, Malformed>,
        network: &'a [u8],
    ) -> Self {
        let (protocol, transport) = match kind {
            Ok(kind @ (EtherType::IPV4 | EtherType::IPV6)) => {
                read_ip(network, kind == EtherType::IPV6)
            }
            Ok(_) => (Ok(None), Ok(Transport::default())),
            Err(fault) => (Err(fault), Err(fault)),
        };
        Self {
            frame,
            side,
            state: State::Untracked,
            kind,
            network,
            protocol,
            transport,
        }
    }

    /// The MPLS label stack entry at `depth`, if the stack is that deep.
    pub(super) fn label(&self, depth: u8) -> Result<Option<u32>, Malformed> {
        if self.kind? != EtherType::MPLS {
            return Ok(None);
        }
        for (index, entry) in (0..=depth).zip(self.network.as_chunks().0) {
            let entry = u32::from_be_bytes(*entry);
            if index == depth {
                return Ok(Some(entry));
            } else if is_bottom(entry) {
                return Ok(None);
            }
        }
        Err(Malformed::Ethernet)
    }

    /// The same frame, with what lies under `count` labels as its network layer.
    pub(super) fn under_labels(&self, count: u8) -> Self {
        let network = self
            .network
            .get(4 * usize::from(count)..)
            .unwrap_or_default();
        // MPLS does not say what it carries, so the IP version has to.
        let kind = self.label(count.saturating_sub(1)).and_then(|last| {
            match last.is_some_and(is_bottom).then(|| network.first()) {
                Some(Some(0x40..=0x4f)) => Ok(EtherType::IPV4),
                Some(Some(0x60..=0x6f)) => Ok(EtherType::IPV6),
                Some(None) => Err(Malformed::Truncated),
                _ => Ok(EtherType::MPLS),
            }
        });
        Self::from_network(self.frame, self.side, kind, network).with_state(self.state)
    }

    /// How many more bytes the IP header promises than the frame has.
    pub(super) fn missing(&self) -> usize {
        let field = |at| chunk(self.network, at).map_or(0, u16::from_be_bytes);
        let claimed = match self.kind {
            Ok(EtherType::IPV4) => field(2).into(),
            Ok(EtherType::IPV6) => Ipv6::HEADER_LEN + usize::from(field(4)),
            _ => 0,
        };
        claimed.saturating_sub(self.network.len())
    }
}

impl Transport<'_> {
    #[inline]
    pub(super) fn is_later_fragment(&self) -> bool {
        self.fragment.is_some_and(|fragment| !fragment.is_first())
    }

    /// Why a part of `protocol`'s header is not there.
    pub(super) fn blame(&self, protocol: Protocol) -> Malformed {
        match protocol {
            _ if self.truncated => Malformed::Truncated,
            _ if self.fragment.is_some() => Malformed::TinyFragment,
            Protocol::TCP => Malformed::Tcp,
            Protocol::UDP => Malformed::Udp,
            Protocol::ICMP | Protocol::ICMPV6 => Malformed::Icmp,
            _ => Malformed::Truncated,
        }
    }
}

type Upper<'a> = (
    Result<Option<Protocol>, Malformed>,
    Result<Transport<'a>, Malformed>,
);

#[inline(always)]
fn read_ip(network: &[u8], v6: bool) -> Upper<'_> {
    match Ip::parse_partial(network) {
        Ok(ip) if ip.is_ipv6() == v6 => {
            let transport = Transport {
                bytes: ip.payload(),
                offset: ip.bytes().len() - ip.payload().len(),
                fragment: ip.fragment(),
                truncated: ip.is_truncated(),
            };
            (Ok(Some(ip.protocol())), Ok(transport))
        }
        other => {
            // The protocol field may be there though the rest of the header is not.
            let fault = other.err().unwrap_or(Malformed::Ip);
            let protocol = network.get(if v6 { 6 } else { 9 }).copied().map(Protocol);
            let protocol = protocol.filter(|protocol| !(v6 && protocol.is_extension()));
            (protocol.map(Some).ok_or(fault), Err(fault))
        }
    }
}

fn is_bottom(label_entry: u32) -> bool {
    label_entry & 0x100 != 0
}

#[inline]
pub(super) fn chunk<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
