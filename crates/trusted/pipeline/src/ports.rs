//! The ports as the owner configured them.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use ravelin_control::Link;
use serde::Deserialize;

use crate::Mac;

/// The ports of an instance, by number.
#[derive(Clone, Debug, Default)]
pub struct Ports {
    pub(crate) ports: Vec<Port>,
    pub(crate) declared: bool,
}

impl Ports {
    /// The most ports that an instance can have.
    pub const MAX: u16 = 256;

    /// The port with this number.
    #[inline]
    pub fn get(&self, number: u16) -> Option<&Port> {
        self.ports.get(usize::from(number))
    }

    /// Every port, with its number.
    pub fn iter(&self) -> impl Iterator<Item = (u16, &Port)> {
        (0..).zip(&self.ports)
    }

    #[doc(hidden)]
    pub fn links(&self) -> impl Iterator<Item = (u16, &Link)> {
        (self.iter()).filter_map(|(number, port)| Some((number, port.link.as_ref()?)))
    }

    /// Whether the configuration has `[[port]]` tables. If not, these are the ports that this
    /// host happens to have, and another host may have more.
    pub fn are_declared(&self) -> bool {
        self.declared
    }
}

/// One port.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Port {
    /// Which way it faces.
    pub side: Side,
    /// Its Ethernet address: the configured one, else the host's if it has one.
    pub mac: Option<Mac>,
    /// Its IP addresses, each with the length of its network.
    pub addresses: Vec<IpNet>,
    /// Where packets go that are not for a neighbour.
    pub next_hop: Option<NextHop>,
    /// The largest IP packet that may leave: the configured size, else the host's if it has one.
    /// A tunnelled port has none: its tunnel splits a long packet, or answers it.
    pub mtu: Option<u16>,
    /// The port by which its packets leave, unless a stage chooses another.
    pub peer: u16,
    /// Whether the host sees only ciphertext here: it is a tunnel, or a link to another enclave.
    pub tunnelled: bool,
    /// Whether tunnelled traffic may leave by this port although it is clear.
    pub clear_exit: bool,
    #[doc(hidden)]
    pub tunnel: crate::runtime::Tunnel,
    #[doc(hidden)]
    pub link: Option<Link>,
}

impl Port {
    /// Whether gateways are at its other end.
    #[doc(hidden)]
    #[inline]
    pub fn is_tunnel(&self) -> bool {
        self.tunnelled && self.link.is_none()
    }
}

/// Which way a port faces, and so where a packet comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The owner's network.
    #[default]
    Inside,
    /// The rest of the world.
    Outside,
}

impl Side {
    /// The other side.
    #[inline]
    pub const fn opposite(self) -> Self {
        match self {
            Self::Inside => Self::Outside,
            Self::Outside => Self::Inside,
        }
    }
}

/// A neighbour to send through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NextHop {
    /// To be resolved by ARP or NDP.
    Ip(IpAddr),
    /// Known already.
    Mac(Mac),
}

impl FromStr for NextHop {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse()
            .map(Self::Mac)
            .or_else(|_| text.parse().map(Self::Ip))
            .map_err(|_| format!("`{text}` is neither an IP address nor an Ethernet address"))
    }
}
