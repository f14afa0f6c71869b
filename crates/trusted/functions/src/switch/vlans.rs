//! Which VLAN a frame is in, which ports carry it, and with what tag (IEEE 802.1Q).

use ravelin::Mac;
use ravelin::headers::EtherType;
use ravelin::prelude::*;

use super::settings::Rules;
use super::stations::Station;

pub(super) const NOT_A_MEMBER: &Reason = &Reason::new(
    "not-a-member",
    "its port does not carry its VLAN, or not with that tag",
);
const BAD_SOURCE: &Reason = &Reason::new("bad-source", "its source is a group address or zero");
/// These are `01:80:c2:00:00:01` to `0f`, as LACP and LLDP use.
const LINK_LOCAL: &Reason = &Reason::new("link-local", "no bridge forwards to this address");
/// It has two tags, and would leave untagged.
const DOUBLE_TAG: &Reason = &Reason::new(
    "double-tag",
    "without its outer tag it would be in the VLAN of its inner one",
);

/// The ports of a switch.
pub(super) enum Vlans {
    /// These ports carry every VLAN, and tags stay as they are.
    Transparent(PortSet),
    Configured {
        /// By VLAN.
        members: Vec<PortSet>,
        /// By port: the VLAN of its untagged frames, or 0.
        untagged: Vec<u16>,
    },
}

/// A bit for each port.
#[derive(Clone, Copy, Default)]
pub(super) struct PortSet([u64; 4]);

/// A frame that may enter.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) source: Station,
    pub(super) destination: Station,
    has_inner_tag: bool,
}

impl Rules {
    #[inline]
    pub(super) fn admit(&self, packet: &Packet) -> Result<Arrival, &'static Reason> {
        let ethernet = packet.ethernet()?;
        let (source, destination) = (ethernet.source(), ethernet.destination());
        if source.is_multicast() || source == Mac::default() {
            return Err(BAD_SOURCE);
        }
        // Spanning tree's own address passes, so that other bridges can see a loop through here.
        if matches!(destination.0, [0x01, 0x80, 0xc2, 0, 0, 1..16]) {
            return Err(LINK_LOCAL);
        }
        let (mut tags, port) = (ethernet.vlans(), packet.ingress());
        let outer = tags.next();
        let vlan = match (&self.vlans, outer) {
            (Vlans::Transparent(_), _) => outer.map_or(0, |tag| tag.id()),
            (_, Some(tag)) if tag.ether_type() != EtherType::VLAN => return Err(NOT_A_MEMBER),
            (vlans, Some(tag)) if tag.id() == vlans.untagged(port) => return Err(NOT_A_MEMBER),
            (_, Some(tag)) if tag.id() != 0 => tag.id(),
            // A tag of 0 gives only a priority.
            (vlans, _) => vlans.untagged(port),
        };
        if !self.vlans.carries(port, vlan) {
            return Err(NOT_A_MEMBER);
        }
        Ok(Arrival {
            source: Station::new(source, vlan),
            destination: Station::new(destination, vlan),
            has_inner_tag: tags.next().is_some() && matches!(self.vlans, Vlans::Configured { .. }),
        })
    }
}

impl Vlans {
    #[inline]
    pub(super) fn carries(&self, port: u16, vlan: u16) -> bool {
        self.members(vlan).is_some_and(|ports| ports.contains(port))
    }

    pub(super) fn ports(&self, vlan: u16) -> impl DoubleEndedIterator<Item = u16> {
        let ports = self.members(vlan).copied().unwrap_or_default();
        (0..ports.end()).filter(move |port| ports.contains(*port))
    }

    /// The VLAN of a port's untagged frames. It is 0 if they have none.
    #[inline]
    pub(super) fn untagged(&self, port: u16) -> u16 {
        match self {
            Self::Transparent(_) => 0,
            Self::Configured { untagged, .. } => *untagged.get(usize::from(port)).unwrap_or(&0),
        }
    }

    /// Refuses the frame that would hop into another VLAN at the next switch.
    #[inline]
    pub(super) fn may_leave(&self, port: u16, arrival: Arrival) -> Verdict {
        match arrival.has_inner_tag && self.untagged(port) == arrival.source.vlan() {
            true => Err(DOUBLE_TAG),
            false => Ok(()),
        }
    }

    /// Gives a frame the tag that it has on `port`, or none.
    #[inline]
    pub(super) fn retag(&self, packet: &mut Packet, port: u16, arrival: Arrival) -> Verdict {
        let vlan = arrival.source.vlan();
        match self {
            Self::Transparent(_) => Ok(()),
            Self::Configured { .. } => {
                packet.set_vlan((self.untagged(port) != vlan).then_some(vlan))
            }
        }
    }

    #[inline]
    fn members(&self, vlan: u16) -> Option<&PortSet> {
        match self {
            Self::Transparent(ports) => Some(ports),
            Self::Configured { members, .. } => members.get(usize::from(vlan)),
        }
    }
}

impl PortSet {
    pub(super) fn insert(&mut self, port: u16) {
        if let Some(word) = self.0.get_mut(usize::from(port / 64)) {
            *word |= 1 << (port % 64);
        }
    }

    #[inline]
    pub(super) fn contains(&self, port: u16) -> bool {
        (self.0.get(usize::from(port / 64))).is_some_and(|word| word >> (port % 64) & 1 != 0)
    }

    /// Above every member.
    fn end(&self) -> u16 {
        let ends = (0..).step_by(64).zip(self.0).filter(|(_, word)| *word != 0);
        let ends = ends.map(|(start, word): (u32, u64)| start + word.ilog2() + 1);
        ends.last().and_then(|end| end.try_into().ok()).unwrap_or(0)
    }
}
