//! By which port each frame of a capture enters.

use std::net::IpAddr;

use ipnet::IpNet;
use miette::{Result, miette};
use ravelin_control::PortReport;
use ravelin_packet::{Arp, EtherType, Ethernet};

pub(super) struct Sides {
    networks: Vec<IpNet>,
    inside: u8,
    outside: u8,
}

impl Sides {
    /// Frames enter by the first port of their side.
    pub(super) fn new(networks: &[IpNet], ports: &[PortReport]) -> Result<Self> {
        let first = |outside: bool| {
            let found = (0..=u8::MAX)
                .zip(ports)
                .find(|(_, port)| port.outside == outside);
            found
                .map(|(number, _)| number)
                .or(ports.is_empty().then_some(outside.into()))
        };
        let inside =
            first(false).ok_or(miette!("no `[[port]]` faces inside, so none can enter"))?;
        let outside = first(true).or(networks.is_empty().then_some(inside));
        let outside = outside.ok_or(miette!(
            "--inside needs a `[[port]]` with side = \"outside\""
        ))?;
        Ok(Self {
            networks: networks.to_vec(),
            inside,
            outside,
        })
    }

    /// A frame that names no IP source comes from inside.
    pub(super) fn port(&self, frame: &[u8]) -> u8 {
        let source = if self.networks.is_empty() {
            None
        } else {
            source(frame)
        };
        match source {
            Some(ip) if !self.networks.iter().any(|net| net.contains(&ip)) => self.outside,
            _ => self.inside,
        }
    }
}

/// Read without any check, so that a damaged packet from outside does not pass as one from inside.
fn source(frame: &[u8]) -> Option<IpAddr> {
    let ethernet = Ethernet::parse(frame).ok()?;
    match ethernet.ether_type() {
        EtherType::IPV4 => Some((*ethernet.payload().get(12..)?.first_chunk::<4>()?).into()),
        EtherType::IPV6 => Some((*ethernet.payload().get(8..)?.first_chunk::<16>()?).into()),
        _ => Some(Arp::from_frame(frame).ok()??.sender_ip().into()),
    }
}
