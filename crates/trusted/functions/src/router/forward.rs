//! The whole of forwarding, one packet at a time (RFC 1812, 5.2; RFC 8200).

use std::net::IpAddr;

use ravelin::build::IcmpError;
use ravelin::headers::{Ethernet, Ip, IpHeader};
use ravelin::neighbour::{Discovery, Event, Message, Neighbour, Neighbours, Role};
use ravelin::prelude::*;
use ravelin::{Held, Mac};

use super::State;
use super::icmp::Offender;
use super::table::{Hop, Routes, Target, Via, is_martian};
use crate::fragment;

const NOT_IP: &Reason = &Reason::new("not-ip", "the frame holds neither IPv4 nor IPv6");
/// Any VLAN tag counts, unless it only carries a priority.
const OTHER_STATION: &Reason = &Reason::new(
    "other-station",
    "the frame is for another Ethernet address or VLAN",
);
const BAD_CHECKSUM: &Reason = &Reason::new("bad-checksum", "the IPv4 header's checksum is wrong");
/// Nor is a packet for a connected network's broadcast address.
const NOT_UNICAST: &Reason = &Reason::new("not-unicast", "broadcast and multicast are not routed");
/// These are 0/8, 127/8, 169.254/16, 224/3, `::`, `::1`, `fe80::/10` and `ff00::/8`.
const MARTIAN: &Reason = &Reason::new(
    "martian",
    "an address is loopback, link-local, reserved or unspecified",
);
/// The sender gets "network unreachable".
const NO_ROUTE: &Reason = &Reason::new("no-route", "no route matches the destination");
/// It came with 0 or 1, and the sender gets "time exceeded".
const TTL_EXPIRED: &Reason = &Reason::new("ttl-expired", "the TTL or hop limit ran out");
/// The sender gets "too big", with the MTU.
const TOO_BIG: &Reason = &Reason::new(
    "too-big",
    "the packet exceeds the MTU and may not be fragmented",
);
/// It ignored three questions, a second apart, and the sender gets "host unreachable".
const NO_ANSWER: &Reason = &Reason::new(
    "neighbour-unreachable",
    "the next hop does not answer ARP or NDP",
);
const QUEUE_FULL: &Reason = &Reason::new(
    "neighbour-queue-full",
    "too many packets wait for a next hop's address",
);

impl State {
    #[inline(never)]
    pub(super) fn route(
        &mut self,
        routes: &Routes,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Verdict {
        if packet.is_pinned() || self.take_link_traffic(routes, packet, cx)? {
            return Ok(());
        }
        let ethernet = packet.ethernet()?;
        let ip = ethernet.ip()?.ok_or(NOT_IP)?;
        if matches!(ip.header(), IpHeader::V4(header) if !header.has_valid_checksum()) {
            return Err(BAD_CHECKSUM);
        }
        let (destination, ttl, length) = (ip.destination(), ip.ttl(), ip.bytes().len());
        if cx.is_tracing() {
            cx.note(format_args!("{}", routes.describe(destination)));
        }
        let target = routes.lookup(destination);
        if routes.is_addressed {
            let link = routes.link(packet.ingress());
            if ethernet.destination().is_multicast() || destination.is_multicast() {
                return Err(NOT_UNICAST);
            } else if *target == Target::Local
                || link.is_some_and(|port| port.has_address(destination))
            {
                return self.reporter.receive(routes, packet, cx);
            } else if is_martian(ip.source()) || is_martian(destination) {
                return Err(MARTIAN);
            }
        }
        let (error, reason) = match target {
            Target::Broadcast | Target::Local => return Err(NOT_UNICAST),
            Target::NoRoute => (IcmpError::NoRoute, NO_ROUTE),
            Target::Forward(_) if ttl <= 1 => (IcmpError::TimeExceeded, TTL_EXPIRED),
            Target::Forward(hop) => match hop.mtu.filter(|&mtu| length > mtu.into()) {
                Some(mtu) if !may_fragment(&ip) => (IcmpError::TooBig { mtu }, TOO_BIG),
                mtu => {
                    packet.ip_mut()?.ok_or(NOT_IP)?.set_ttl(ttl - 1);
                    return self.send(routes, hop, destination, mtu, packet, cx);
                }
            },
        };
        self.reporter
            .report(routes, Offender::of(packet), error, cx);
        Err(reason)
    }

    /// Sends the neighbour table's questions, and the packets that it is done with.
    pub(super) fn tend_neighbours(&mut self, routes: &Routes, cx: &mut Context) {
        let Self {
            neighbours,
            reporter,
            scratch,
        } = self;
        if neighbours.due() <= cx.now() {
            neighbours.poll(cx.now(), |event| match event {
                Event::Ask(question) => {
                    let port = question.neighbour.port;
                    if let Some(message) = routes.link(port).and_then(|port| question.message(port))
                    {
                        // Without a buffer, this question is lost and the next one counts.
                        let _ = cx.send(port, message.bytes().len(), fill(&message));
                    }
                }
                Event::Resolved(held, mac) => release(routes, held, mac, scratch, cx),
                Event::Unreachable(held) => {
                    if let Some(packet) = cx.held(&held) {
                        packet.bytes().clone_into(scratch);
                        let offender = Offender {
                            frame: scratch,
                            ingress: packet.ingress(),
                            is_translated: packet.is_translated(),
                            held: Some(&held),
                        };
                        reporter.report(routes, offender, IcmpError::HostUnreachable, cx);
                    }
                    cx.discard(held, NO_ANSWER);
                }
            });
        }
        cx.wake_at(neighbours.due());
    }

    /// On a port with addresses, refuses frames for others, and consumes ARP and NDP.
    fn take_link_traffic(
        &mut self,
        routes: &Routes,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Result<bool, &'static Reason> {
        let Some(port) = routes.link(packet.ingress()) else {
            return Ok(false);
        };
        let ethernet = packet.ethernet()?;
        let to = ethernet.destination();
        // VLAN 0 only carries a priority.
        let is_tagged = ethernet.vlans().any(|tag| tag.id() != 0);
        if is_tagged || !to.is_multicast() && port.mac.is_some_and(|own| own != to) {
            return Err(OTHER_STATION);
        }
        if is_in_transit(routes, &ethernet) {
            return Ok(false);
        }
        let Some(discovery) = Discovery::read(packet.bytes(), packet.ingress(), port)? else {
            return Ok(false);
        };
        if let Some(answer) = discovery.answer {
            cx.reply(answer.bytes().len(), fill(&answer))?;
        }
        cx.note(format_args!("neighbour discovery"));
        cx.consume(packet);
        if let Some(claim) = discovery.claim {
            self.neighbours.learn(claim, cx.now());
            self.tend_neighbours(routes, cx);
        }
        Ok(true)
    }

    /// `mtu` is given if the packet exceeds it.
    fn send(
        &mut self,
        routes: &Routes,
        hop: &Hop,
        destination: IpAddr,
        mtu: Option<u16>,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Verdict {
        packet.set_egress(hop.port);
        let (neighbour, role) = match hop.via {
            Via::Unchanged => return finish(packet, hop, None, mtu, cx),
            Via::Mac(mac) => return finish(packet, hop, Some(mac), mtu, cx),
            Via::Router(address) => (
                Neighbour {
                    port: hop.port,
                    address,
                },
                Role::Router,
            ),
            Via::Host => (
                Neighbour {
                    port: hop.port,
                    address: destination,
                },
                Role::Host,
            ),
        };
        let verdict = match self.neighbours.resolve(neighbour, role, cx.now())? {
            Some(mac) => finish(packet, hop, Some(mac), mtu, cx),
            // Its addresses stay for now: an error would have to find the way back.
            None => cx
                .hold(packet, 2 * Neighbours::<Held>::PATIENCE)
                .map(|held| {
                    if let Err(held) = self.neighbours.wait(neighbour, held) {
                        cx.discard(held, QUEUE_FULL);
                    }
                }),
        };
        self.tend_neighbours(routes, cx);
        verdict
    }
}

/// Sets the Ethernet addresses that are known.
#[inline(always)]
pub(super) fn address(frame: &mut [u8], source: Option<Mac>, destination: Option<Mac>) {
    if let ([to, from, ..], _) = frame.as_chunks_mut() {
        *to = destination.map_or(*to, |mac| mac.0);
        *from = source.map_or(*from, |mac| mac.0);
    }
}

fn finish(
    packet: &mut Packet,
    hop: &Hop,
    mac: Option<Mac>,
    mtu: Option<u16>,
    cx: &mut Context,
) -> Verdict {
    address(packet.bytes_mut(), hop.source, mac);
    if let Some(mtu) = mtu {
        fragment::send(packet.bytes(), hop.port, mtu, cx)?;
        cx.consume(packet);
    }
    Ok(())
}

fn release(routes: &Routes, held: Held, mac: Mac, scratch: &mut Vec<u8>, cx: &mut Context) {
    let Some(packet) = cx.held(&held) else { return };
    let egress = packet.egress();
    let Some(port) = routes.link(egress) else {
        return cx.discard(held, NO_ROUTE);
    };
    let ip = packet.ip().ok().flatten();
    let Some((ip, mtu)) = ip
        .zip(port.mtu)
        .filter(|(ip, mtu)| ip.bytes().len() > usize::from(*mtu))
    else {
        if let Some(packet) = cx.release(held) {
            address(packet.bytes_mut(), port.mac, Some(mac));
        }
        return;
    };
    if !may_fragment(&ip) {
        return cx.discard(held, TOO_BIG);
    }
    packet.bytes().clone_into(scratch);
    address(scratch, port.mac, Some(mac));
    match fragment::send(scratch, egress, mtu, cx) {
        Ok(()) => cx.consume_held(held),
        Err(reason) => cx.discard(held, reason),
    }
}

fn may_fragment(ip: &Ip<'_>) -> bool {
    matches!(ip.header(), IpHeader::V4(header) if !header.dont_fragment())
}

/// Whether the frame holds an IP packet for another station.
fn is_in_transit(routes: &Routes, ethernet: &Ethernet<'_>) -> bool {
    let destination = ethernet.ip().ok().flatten().map(|ip| ip.destination());
    destination
        .is_some_and(|address| !is_martian(address) && *routes.lookup(address) != Target::Local)
}

fn fill(message: &Message) -> impl FnOnce(&mut Packet) -> Verdict {
    |packet| {
        packet.bytes_mut().copy_from_slice(message.bytes());
        Ok(())
    }
}
