//! What the router says itself: answers to pings, and errors.

use ravelin::build::{self, CONTROL_LEN, Frame, IcmpError};
use ravelin::headers::{Ethernet, IcmpMessage, Protocol};
use ravelin::prelude::*;
use ravelin::{Budget, Held};

use super::table::{Routes, Target};

/// The sender of UDP or TCP gets "port unreachable".
const FOR_ROUTER: &Reason = &Reason::new(
    "for-router",
    "it is for the router, which answers only whole pings",
);

const ERRORS_PER_SECOND: u32 = 1000;
const BURST: u32 = 50;

pub(super) struct Reporter {
    /// Apart from the others, so that a flood of those cannot break path MTU discovery.
    too_big: Budget,
    others: Budget,
}

/// The packet that an error is about.
#[derive(Clone, Copy)]
pub(super) struct Offender<'a> {
    pub(super) frame: &'a [u8],
    pub(super) ingress: u16,
    pub(super) is_translated: bool,
    /// Its claim, unless it is the packet being decided.
    pub(super) held: Option<&'a Held>,
}

impl<'a> Offender<'a> {
    pub(super) fn of(packet: &'a Packet) -> Self {
        Self {
            frame: packet.bytes(),
            ingress: packet.ingress(),
            is_translated: packet.is_translated(),
            held: None,
        }
    }
}

impl Reporter {
    pub(super) fn new() -> Self {
        let budget = Budget::new(ERRORS_PER_SECOND, BURST);
        Self {
            too_big: budget,
            others: budget,
        }
    }

    /// Decides a packet for one of the router's own addresses.
    pub(super) fn receive(
        &mut self,
        routes: &Routes,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Verdict {
        let ethernet = packet.ethernet()?;
        let ip = ethernet
            .ip()?
            .filter(|ip| ip.fragment().is_none())
            .ok_or(FOR_ROUTER)?;
        if let Some(IcmpMessage::EchoRequest { .. }) = ip.icmp()?.map(|icmp| icmp.message()) {
            let frame = Frame::reply_to(&ethernet, ethernet.destination());
            cx.reply(packet.len(), |reply| {
                write(reply, |out| frame.echo_reply(out, &ip))
            })?;
            cx.consume(packet);
            return Ok(());
        }
        // This ends a traceroute, and tells a client not to wait.
        if matches!(ip.protocol(), Protocol::UDP | Protocol::TCP) {
            self.report(routes, Offender::of(packet), IcmpError::PortUnreachable, cx);
        }
        Err(FOR_ROUTER)
    }

    /// Sends an error back the way that `offender` came, if the rules and the rate allow.
    pub(super) fn report(
        &mut self,
        routes: &Routes,
        offender: Offender<'_>,
        error: IcmpError,
        cx: &mut Context,
    ) {
        let Offender { frame, ingress, .. } = offender;
        if !routes.is_addressed {
            return;
        }
        let Ok(ethernet) = Ethernet::parse(frame) else {
            return;
        };
        let (Ok(Some(ip)), Some(port)) = (ethernet.ip(), routes.ports.get(ingress)) else {
            return;
        };
        let budget = if matches!(error, IcmpError::TooBig { .. }) {
            &mut self.too_big
        } else {
            &mut self.others
        };
        let from_a_host = || match routes.lookup(ip.source()) {
            // A NAT puts hosts behind the router's address.
            Target::Local => offender.is_translated,
            target => *target != Target::Broadcast,
        };
        if !error.may_answer(&ip) || !from_a_host() || !budget.take(cx.now()) {
            return;
        }
        let others = routes
            .ports
            .iter()
            .filter_map(|(number, _)| routes.link(number));
        let source = match error {
            IcmpError::PortUnreachable => Some(ip.destination()),
            _ => routes
                .link(ingress)
                .into_iter()
                .chain(others)
                .chain([port])
                .find_map(|port| port.source_for(ip.source())),
        };
        let Some(source) = source else { return };
        let link = Frame::reply_to(&ethernet, port.mac.unwrap_or(ethernet.destination()));
        let build =
            |packet: &mut Packet| write(packet, |out| link.icmp_error(out, source, &ip, error));
        // An error that cannot be made is not sent. The packet's own drop is counted either way.
        let _ = match offender.held {
            Some(held) => cx.reply_to_held(held, CONTROL_LEN, build),
            None => cx.reply(CONTROL_LEN, build),
        };
    }
}

fn write(
    packet: &mut Packet,
    build: impl FnOnce(&mut [u8]) -> Result<usize, build::Error>,
) -> Verdict {
    let length = build(packet.bytes_mut())?;
    packet.truncate(length);
    Ok(())
}
