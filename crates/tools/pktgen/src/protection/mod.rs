//! Sealing what is sent and opening what comes back, with manual keys.

mod open;
mod seal;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

pub(crate) use open::{Inner, Opener, Opening};
use ravelin_ports::MAX_FRAME;
use ravelin_tunnel::inner::MAX_PACKET;
use ravelin_tunnel::outer::Outer;
use ravelin_tunnel::{esp, macsec};
pub(crate) use seal::Sealer;

use crate::Error;

/// Below 1,280, a jumbo packet would be in more pieces than are kept for joining.
pub(crate) const MTUS: RangeInclusive<usize> = 1280..=MAX_PACKET;

/// The port of ESP in UDP (RFC 3948).
const ESP_PORT: u16 = 4500;

/// How traffic is protected. The cipher is AES-GCM, with 128 or 256 bits by the key's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// ESP in tunnel mode (RFC 4303).
    Esp,
    /// The same, with as many packets in a datagram as are due and fit (RFC 9347).
    Aggregate,
    /// MACsec (IEEE 802.1AE), encrypted and with the SCI in each frame.
    Macsec,
}

/// How to seal. **Use a key that protects nothing else:** numbers go on from trial to trial, but
/// nothing remembers them from one generator to the next, and MACsec's number is its nonce. ESP's
/// nonces start at random.
#[derive(Clone)]
#[non_exhaustive]
pub struct Seal {
    /// The protocol.
    pub protocol: Protocol,
    /// For ESP it ends in the 4-byte salt.
    pub key: Vec<u8>,
    /// The first sequence or packet number.
    pub first_number: u64,
    /// ESP's SPI.
    pub spi: u32,
    /// ESP's outer source.
    pub local: IpAddr,
    /// ESP's outer destination.
    pub remote: IpAddr,
    /// Whether ESP goes in UDP, from and to port 4500.
    pub udp: bool,
    /// Whether ESP's numbers have 64 bits.
    pub esn: bool,
    /// The longest outer packet of aggregated traffic.
    pub mtu: usize,
    /// MACsec's channel.
    pub sci: [u8; 8],
    /// MACsec's association number, 0 to 3.
    pub an: u8,
    /// For MACsec with 64-bit numbers.
    pub xpn: Option<Xpn>,
}

/// How to open. The SPI or SCI is read from each frame, and replays count as duplicates.
#[derive(Clone)]
#[non_exhaustive]
pub struct Open {
    /// The protocol. Either kind of ESP opens the other too.
    pub protocol: Protocol,
    /// As [`Seal::key`].
    pub key: Vec<u8>,
    /// The sender's first number, which gives 64-bit numbers their high half. Without it, that is
    /// [`Seal::first_number`] for our own SPI or SCI, and 1 for any other.
    pub first_number: Option<u64>,
    /// As [`Seal::esn`].
    pub esn: bool,
    /// As [`Seal::xpn`].
    pub xpn: Option<Xpn>,
}

/// What MACsec's cipher suites with 64-bit packet numbers add to a key.
#[derive(Clone, Copy, Debug)]
pub struct Xpn {
    /// The short form of the sender's SCI.
    pub ssci: u32,
    /// The salt.
    pub salt: [u8; 12],
}

impl Protocol {
    /// A published key, for tests: the bytes 0, 1, 2 and so on, for AES-128.
    fn test_key(self) -> Vec<u8> {
        (0..if self == Self::Macsec { 16 } else { 20 }).collect()
    }

    pub(crate) fn key_lengths(self) -> &'static str {
        match self {
            Self::Macsec => "MACsec takes 32 or 64",
            _ => "ESP takes 32 or 64, followed by 8 of salt",
        }
    }
}

impl Seal {
    /// With the protocol's test key.
    pub fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            key: protocol.test_key(),
            first_number: 1,
            spi: 0x1001,
            local: Ipv4Addr::new(192, 0, 2, 1).into(),
            remote: Ipv4Addr::new(192, 0, 2, 2).into(),
            udp: false,
            esn: false,
            mtu: 1500,
            sci: [2, 0, 0, 0, 0, 2, 0, 1],
            an: 0,
            xpn: None,
        }
    }

    /// The longest clear frame that is still one for an enclave, once sealed.
    pub(crate) fn longest_frame(seal: Option<&Self>) -> usize {
        let added = seal.map_or(0, |seal| match seal.protocol {
            // SPI, number and IV; then padding, its length, the next header and the tag.
            Protocol::Esp => seal.outer().header_len() + 16 + 3 + 2 + 16,
            Protocol::Aggregate => 0,
            Protocol::Macsec => macsec::Format::default().tag_len() + macsec::ICV_LEN,
        });
        MAX_FRAME - added
    }

    fn outer(&self) -> Outer {
        Outer {
            source: self.local,
            destination: self.remote,
            ports: self.udp.then_some((ESP_PORT, ESP_PORT)),
        }
    }
}

impl Open {
    /// With the protocol's test key.
    pub fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            key: protocol.test_key(),
            first_number: None,
            esn: false,
            xpn: None,
        }
    }
}

/// Leaves out the key.
impl fmt::Debug for Seal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Seal")
            .field("protocol", &self.protocol)
            .field("first_number", &self.first_number)
            .field("spi", &self.spi)
            .field("local", &self.local)
            .field("remote", &self.remote)
            .field("udp", &self.udp)
            .field("esn", &self.esn)
            .field("mtu", &self.mtu)
            .field("sci", &self.sci)
            .field("an", &self.an)
            .field("xpn", &self.xpn)
            .finish_non_exhaustive()
    }
}

/// Leaves out the key.
impl fmt::Debug for Open {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Open")
            .field("protocol", &self.protocol)
            .field("first_number", &self.first_number)
            .field("esn", &self.esn)
            .field("xpn", &self.xpn)
            .finish_non_exhaustive()
    }
}

fn esp_association(key: &[u8], spi: u32, esn: bool) -> Result<esp::Association, Error> {
    let made = esp::Key::gcm(key).map_err(|_| Error::Key(Protocol::Esp, key.len()))?;
    Ok(esp::Association::new(spi, made).extended(esn))
}

fn macsec_association(
    key: &[u8],
    sci: macsec::Sci,
    number: u8,
    xpn: Option<Xpn>,
) -> Result<macsec::Association, Error> {
    let xpn = xpn.map(|Xpn { ssci, salt }| macsec::Xpn {
        ssci: ssci.to_be_bytes(),
        salt,
    });
    macsec::Association::new(key, sci, number, xpn).ok_or(match number {
        0..4 => Error::Key(Protocol::Macsec, key.len()),
        _ => Error::Conflict("MACsec's association number is 0 to 3"),
    })
}
