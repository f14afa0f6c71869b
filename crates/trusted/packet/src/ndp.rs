//! IPv6 neighbour discovery (RFC 4861).

use std::net::Ipv6Addr;

use crate::field::chunk;
use crate::{Ip, IpHeader, Mac, Malformed, Protocol};

/// A neighbour discovery message that has passed its validity checks, from [`Ip::ndp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ndp {
    /// A host asks for routers.
    #[non_exhaustive]
    RouterSolicitation {
        /// The sender's Ethernet address.
        mac: Option<Mac>,
    },
    /// A router announces itself.
    #[non_exhaustive]
    RouterAdvertisement {
        /// The sender's Ethernet address.
        mac: Option<Mac>,
    },
    /// Who has `target`?
    #[non_exhaustive]
    NeighborSolicitation {
        /// The address that is asked for.
        target: Ipv6Addr,
        /// The sender's Ethernet address.
        mac: Option<Mac>,
    },
    /// `target` is at `mac`.
    #[non_exhaustive]
    NeighborAdvertisement {
        /// The address that is announced.
        target: Ipv6Addr,
        /// Its Ethernet address.
        mac: Option<Mac>,
        /// Whether the sender is a router.
        router: bool,
        /// Whether this answers a solicitation.
        solicited: bool,
        /// Whether this should replace a cached address.
        overrides: bool,
    },
    /// A router names a better first hop.
    #[non_exhaustive]
    Redirect {
        /// The better first hop.
        target: Ipv6Addr,
        /// The destination that it is better for.
        destination: Ipv6Addr,
    },
}

const SOURCE_MAC: u8 = 1;
const TARGET_MAC: u8 = 2;

impl Ndp {
    /// The multicast group in which the holder of `address` listens for solicitations.
    pub(crate) const fn solicited_node(address: Ipv6Addr) -> Ipv6Addr {
        Ipv6Addr::from_bits(
            0xff02_0000_0000_0000_0000_0001_ff00_0000 | address.to_bits() & 0xff_ffff,
        )
    }

    pub(crate) fn parse(ip: &Ip<'_>) -> Result<Option<Self>, Malformed> {
        let (IpHeader::V6(header), Some(icmp)) = (
            ip.header(),
            ip.is_ipv6().then(|| ip.icmp()).transpose()?.flatten(),
        ) else {
            return Ok(None);
        };
        if !(133..=137).contains(&icmp.kind()) {
            return Ok(None);
        }
        let fragmented = header
            .extensions()
            .any(|header| header.kind == Protocol::FRAGMENT);
        if ip.ttl() != 255 || icmp.code() != 0 || fragmented || ip.transport_sum() != Some(0) {
            return Err(Malformed::Ndp);
        }
        let message = Self::read(ip.payload())
            .filter(|message| message.suits(header.source(), header.destination()));
        message.map(Some).ok_or(Malformed::Ndp)
    }

    fn read(message: &[u8]) -> Option<Self> {
        let address = |at| chunk::<16>(message, at).map(|octets| Ipv6Addr::from(*octets));
        let mac = |at, kind| find_mac(message.get(at..)?, kind);
        let &[kind, _, _, _, flags] = message.first_chunk()?;
        Some(match kind {
            133 => Self::RouterSolicitation {
                mac: mac(8, SOURCE_MAC)?,
            },
            134 => Self::RouterAdvertisement {
                mac: mac(16, SOURCE_MAC)?,
            },
            135 => Self::NeighborSolicitation {
                target: address(8)?,
                mac: mac(24, SOURCE_MAC)?,
            },
            136 => Self::NeighborAdvertisement {
                target: address(8)?,
                mac: mac(24, TARGET_MAC)?,
                router: flags & 0x80 != 0,
                solicited: flags & 0x40 != 0,
                overrides: flags & 0x20 != 0,
            },
            _ => {
                mac(40, TARGET_MAC)?;
                Self::Redirect {
                    target: address(8)?,
                    destination: address(24)?,
                }
            }
        })
    }

    /// The rules on addresses in sections 6.1, 7.1 and 8.1.
    fn suits(&self, from: Ipv6Addr, to: Ipv6Addr) -> bool {
        match *self {
            _ if from.is_multicast() => false,
            Self::RouterSolicitation { mac } => !from.is_unspecified() || mac.is_none(),
            Self::RouterAdvertisement { .. } => from.is_unicast_link_local(),
            Self::NeighborSolicitation { target, mac } => {
                let probes = mac.is_none() && to == Self::solicited_node(to);
                !target.is_multicast() && (!from.is_unspecified() || probes)
            }
            Self::NeighborAdvertisement {
                target, solicited, ..
            } => !(target.is_multicast() || solicited && to.is_multicast()),
            Self::Redirect { destination, .. } => {
                from.is_unicast_link_local() && !destination.is_multicast()
            }
        }
    }
}

/// Looks for a link-layer address option. The outer `None` means that the options are malformed.
fn find_mac(mut options: &[u8], wanted: u8) -> Option<Option<Mac>> {
    let mut found = None;
    while !options.is_empty() {
        let &[kind, units @ 1..=u8::MAX] = options.first_chunk()? else {
            return None;
        };
        let (option, rest) = options.split_at_checked(usize::from(units) * 8)?;
        if kind == wanted && units == 1 {
            found = found.or(option.last_chunk().copied().map(Mac));
        }
        options = rest;
    }
    Some(found)
}
