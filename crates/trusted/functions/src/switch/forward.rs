//! What becomes of one frame.

use ravelin::Mac;
use ravelin::prelude::*;

use super::settings::{Rules, Source};
use super::vlans::Arrival;
use super::{Hints, Switch};

const SAME_PORT: &Reason = &Reason::new("same-port", "its destination is where it came from");
const UNKNOWN: &Reason = &Reason::new(
    "unknown-destination",
    "no table has its destination, and `flood_unknown` is off",
);
/// There is nowhere to flood it.
const NO_OTHER_PORT: &Reason = &Reason::new("no-other-port", "no other port can carry it");
/// Give the port a `mac`.
const NO_ADDRESS: &Reason = &Reason::new(
    "no-port-address",
    "its port has no Ethernet address for `rewrite_source`",
);

impl Switch {
    #[inline]
    pub(super) fn forward(
        &mut self,
        packet: &mut Packet,
        arrival: Arrival,
        hints: Hints,
        cx: &mut Context,
    ) -> Verdict {
        let (rules, ingress) = (&*self.rules, packet.ingress());
        let destination = arrival.destination;
        if rules.max_stations > 0 {
            (self.stations).hear(arrival.source, ingress, hints.source, rules, cx);
        }
        if !destination.mac().is_multicast() {
            let port = (rules.fixed_port(destination, hints.fixed))
                .or_else(|| self.stations.port(destination, ingress, hints.destination));
            // A reload may have taken a learned port out of the VLAN.
            match port.filter(|port| rules.vlans.carries(*port, destination.vlan())) {
                Some(port) if port == ingress => return Err(SAME_PORT),
                Some(port) => {
                    if cx.is_tracing() {
                        cx.note(format_args!("{destination} is on port {port}"));
                    }
                    rules.vlans.may_leave(port, arrival)?;
                    return rules.leave(packet, port, arrival, rules.source_for(port, cx)?);
                }
                None if !rules.flood_unknown => return Err(UNKNOWN),
                None => {}
            }
        }
        self.flooded += 1;
        rules.flood(packet, arrival, cx)
    }
}

impl Rules {
    /// The last port gets the frame itself, and the others copies.
    #[inline(never)]
    fn flood(&self, packet: &mut Packet, arrival: Arrival, cx: &mut Context) -> Verdict {
        let ingress = packet.ingress();
        let mut ports = (self.vlans.ports(arrival.destination.vlan()))
            .filter(|port| *port != ingress && self.vlans.may_leave(*port, arrival).is_ok());
        let last = ports.next_back().ok_or(NO_OTHER_PORT)?;
        for port in ports {
            let source = self.source_for(port, cx)?;
            // A copy has room for a tag, so none goes on half done.
            self.leave(cx.copy(packet)?, port, arrival, source)?;
        }
        cx.note(format_args!("{} is flooded to", arrival.destination));
        self.leave(packet, last, arrival, self.source_for(last, cx)?)
    }

    #[inline]
    fn source_for(&self, port: u16, cx: &Context) -> Result<Option<Mac>, &'static Reason> {
        match self.source {
            Source::Kept => Ok(None),
            Source::Fixed(mac) => Ok(Some(mac)),
            Source::OfPort => cx
                .ports()
                .get(port)
                .and_then(|it| it.mac)
                .map(Some)
                .ok_or(NO_ADDRESS),
        }
    }

    #[inline]
    fn leave(
        &self,
        packet: &mut Packet,
        port: u16,
        arrival: Arrival,
        source: Option<Mac>,
    ) -> Verdict {
        packet.set_egress(port);
        if let Some(mac) = source {
            packet.ethernet_mut()?.set_source(mac);
        }
        self.vlans.retag(packet, port, arrival)
    }
}
