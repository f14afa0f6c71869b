//! Which worker a packet belongs on. The poller, the gateway and the enclave all ask here, so that
//! the enclave seldom has to move a packet. Not for authors: any release may change it.
//!
//! The hash is receive-side scaling's Toeplitz hash under [`RSS_KEY`], so a NIC can compute it too.

use std::net::IpAddr;

use crate::{EtherType, Ethernet, IcmpMessage, Ip};

/// Because it repeats every 16 bits, the hash ignores the order of the two addresses.
pub const RSS_KEY: [u8; 2] = [0x6d, 0x5a];

/// Neighbouring ports that belong to one worker.
const PORT_BLOCK: u16 = 64;

/// What decides a packet's worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Key {
    /// Both addresses, in either order.
    #[default]
    Pair,
    /// The source address.
    Source,
    /// The destination address.
    Destination,
    /// For IPv4, the block of the destination port. For IPv6, the destination address.
    PublicPort,
    /// The worker that a tunnel's datagram names in its SPI.
    Tunnel,
    /// The worker that a link's datagram names.
    Link,
}

/// Where the frame of a link's datagram holds its worker.
pub const LINK_WORKER_AT: usize = 16;

/// Where an SPI holds its worker, in eight bits.
pub const SPI_WORKER_SHIFT: u32 = 2;

impl Key {
    /// The key that `as u8` gives this number for, else the default.
    #[inline]
    pub fn from_number(number: u8) -> Self {
        match number {
            1 => Self::Source,
            2 => Self::Destination,
            3 => Self::PublicPort,
            4 => Self::Tunnel,
            5 => Self::Link,
            _ => Self::Pair,
        }
    }

    /// The worker for an Ethernet frame, if it holds IP or is a link's.
    #[inline]
    pub fn of_frame(self, frame: &[u8], workers: usize) -> Option<usize> {
        if self == Self::Link {
            return Some(usize::from(*frame.get(LINK_WORKER_AT)?)).filter(|it| *it < workers);
        }
        let ethernet = Ethernet::parse(frame).ok()?;
        match ethernet.ether_type() {
            EtherType::IPV4 | EtherType::IPV6 => self.of_packet(ethernet.payload(), workers),
            _ => None,
        }
    }

    /// The worker for an IP packet. An ICMP error goes where an answer to the packet that it
    /// quotes would go.
    #[inline]
    pub fn of_packet(self, packet: &[u8], workers: usize) -> Option<usize> {
        let ip = Ip::parse_partial(packet).ok()?;
        let quoted = quoted(&ip);
        let (source, destination) = match quoted {
            Some(quoted) => (quoted.destination(), quoted.source()),
            None => (ip.source(), ip.destination()),
        };
        let pair = || for_pair(source, destination, workers);
        Some(match self {
            Self::Pair | Self::Link => pair(),
            Self::Tunnel => {
                let spi = u32::from_be_bytes(*ip.udp().ok()??.payload().first_chunk()?);
                Some((spi >> SPI_WORKER_SHIFT & 0xff) as usize).filter(|it| *it < workers)?
            }
            Self::Source => for_address(source, workers),
            Self::PublicPort if !ip.is_ipv6() => {
                let port = match quoted {
                    Some(quoted) => ports(&quoted).map(|(source, _)| source),
                    None if ip.fragment().is_some() => None,
                    None => ports(&ip).map(|(_, destination)| destination),
                };
                port.map_or_else(pair, |port| for_port(port, workers))
            }
            Self::Destination | Self::PublicPort => for_address(destination, workers),
        })
    }
}

/// The worker for a pair of addresses.
#[inline]
pub fn for_pair(one: IpAddr, other: IpAddr, workers: usize) -> usize {
    for_hash(hash(fold(one) ^ fold(other)).into(), workers)
}

/// The worker for one address.
#[inline]
pub fn for_address(address: IpAddr, workers: usize) -> usize {
    for_hash(hash(fold(address)).into(), workers)
}

/// The worker that owns a port's block.
#[inline]
pub fn for_port(port: u16, workers: usize) -> usize {
    usize::from(port / PORT_BLOCK) % workers.max(1)
}

/// The worker for an RSS hash. Only the bits that index a NIC's table of 128 entries count.
#[inline]
pub fn for_hash(hash: u32, workers: usize) -> usize {
    ((hash & 127) as usize * workers) >> 7
}

/// All fragments of a datagram must meet, so a fragment is never read as an error.
#[inline]
fn quoted<'a>(ip: &Ip<'a>) -> Option<Ip<'a>> {
    let icmp = ip.icmp().ok()?.filter(|_| ip.fragment().is_none())?;
    icmp.quoted().ok()?
}

/// An echo's identifier stands for both ports.
#[inline]
fn ports(ip: &Ip<'_>) -> Option<(u16, u16)> {
    ip.ports()
        .ok()?
        .or_else(|| match ip.icmp().ok()??.message() {
            IcmpMessage::EchoRequest { id, .. } | IcmpMessage::EchoReply { id, .. } => {
                Some((id, id))
            }
            _ => None,
        })
}

/// Under this key the hash depends only on the exclusive or of the input's 16-bit words.
#[inline]
fn fold(address: IpAddr) -> u16 {
    let words = |bytes: &[u8]| {
        let (words, _) = bytes.as_chunks();
        (words.iter()).fold(0, |sum, word| sum ^ u16::from_be_bytes(*word))
    };
    match address {
        IpAddr::V4(address) => words(&address.octets()),
        IpAddr::V6(address) => words(&address.octets()),
    }
}

/// The low byte of the hash.
#[inline]
#[expect(clippy::indexing_slicing, reason = "a byte indexes 256 entries")]
fn hash(word: u16) -> u8 {
    static HIGH: [u8; 256] = table(0);
    static LOW: [u8; 256] = table(8);
    let [high, low] = word.to_be_bytes();
    HIGH[usize::from(high)] ^ LOW[usize::from(low)]
}

/// What each value of the byte at bit `offset` adds to the hash.
#[expect(clippy::indexing_slicing, reason = "evaluated when compiling")]
const fn table(offset: u32) -> [u8; 256] {
    let (mut table, mut byte) = ([0; 256], 1usize);
    while byte < 256 {
        let place = offset + 7 - byte.trailing_zeros();
        let [_, window] = u16::from_be_bytes(RSS_KEY).rotate_left(place).to_be_bytes();
        table[byte] = table[byte & (byte - 1)] ^ window;
        byte += 1;
    }
    table
}
