//! The stage that takes IP packets out of ESP.

use std::sync::Arc;

use ravelin::config::Shared;
use ravelin::prelude::*;
use ravelin_tunnel::esp::{self, Association, next_header};
use ravelin_tunnel::outer::{KEEPALIVE, Outer};
use ravelin_tunnel::reasons::{NOT_ESP, TRUNCATED, UNKNOWN_SPI};
use ravelin_tunnel::replay::{History, Limits};

use super::move_link;
use crate::manual::Policy;

/// Both ECN bits: a router on the way was congested.
const CONGESTED: u8 = 3;

/// `kind = "esp-open"`: replaces each ESP packet by the one inside it, and drops all others.
///
/// # Drop reasons from libraries
///
/// - `truncated`, `malformed-ip`: it is not a whole IP packet, as after a capture's snap length
/// - `not-esp`: it is in clear, is IKE, or is in UDP against the setting
/// - `outer-fragment`: it was fragmented on the way: lower the peer's MTU
/// - `replayed`, `too-old`: it was accepted before, or is behind the window
/// - `bad-tag`: it was altered, or the keys, cipher or `esn` differ
/// - `bad-padding`, `bad-inner`: its padding is malformed, or it holds no IP packet
pub struct EspOpen(Shared<Inbound>);

/// The security associations of an [`EspOpen`].
pub struct Inbound(pub(super) Policy<Receiver>);

pub(super) struct Receiver {
    pub(super) association: Association,
    /// `None` is raw ESP.
    pub(super) port: Option<u16>,
    pub(super) limits: Limits,
    pub(super) history: Arc<History>,
}

impl EspOpen {
    /// One worker's stage.
    pub fn new(inbound: &Shared<Inbound>) -> Self {
        Self(inbound.clone())
    }
}

impl Pipeline for EspOpen {
    #[inline]
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let Inbound(policy) = &*self.0;
        if policy.passes(packet, cx)? {
            return Ok(());
        }
        let ethernet = packet.ethernet()?;
        let ip = ethernet.ip()?.ok_or(NOT_ESP)?;
        let ((outer, payload), ecn) = (Outer::parse(&ip)?, ip.traffic_class() & CONGESTED);
        let (link, port) = (ethernet.header_len(), outer.ports.map(|(_, to)| to));
        let start = link + payload.start;
        let datagram = packet.bytes_mut().get_mut(start..link + payload.end);
        let datagram = datagram.ok_or(TRUNCATED)?;

        let spi = esp::spi(datagram);
        let entry = spi.and_then(|spi| policy.find(spi, |sa| sa.association.spi()));
        let Some(entry) = entry.filter(|entry| entry.sa.port == port) else {
            let is_ours = port.is_none() || policy.entries.iter().any(|it| it.sa.port == port);
            return match spi {
                None if is_ours && port.is_some() && datagram == KEEPALIVE => {
                    cx.consume(packet);
                    Ok(())
                }
                None if is_ours => Err(TRUNCATED),
                // Zero marks IKE (RFC 3948 §2.2).
                Some(spi @ 1..) if is_ours => {
                    cx.note(format_args!("spi {spi:#x}"));
                    Err(UNKNOWN_SPI)
                }
                _ => Err(NOT_ESP),
            };
        };
        let Receiver {
            association,
            limits,
            history,
            ..
        } = &entry.sa;
        cx.note(format_args!("spi {:#x}", association.spi()));
        let opened = association.open_shared(history, *limits, datagram)?;
        let Some(inner) = opened.packet(datagram)? else {
            cx.consume(packet);
            return Ok(());
        };
        let front = start + inner.start - link;
        let is_ipv6 = opened.next_header == next_header::IPV6;
        move_link(packet.bytes_mut(), link, 0, front, is_ipv6)?;
        packet.truncate(start + inner.end);
        packet.remove_front(front)?;
        if ecn == CONGESTED {
            mark_congested(packet);
        }
        entry.accept(packet, cx)
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        self.0.0.describe(handlers, |sa| {
            let (spi, highest) = (sa.association.spi(), sa.history.highest());
            format!("spi {spi:#x}: highest {highest}")
        });
    }
}

/// Passes a router's mark on to an inner packet that can carry one (RFC 4301 §5.1.2.1).
#[cold]
fn mark_congested(packet: &mut Packet) {
    let class = packet.ip().ok().flatten().map(|ip| ip.traffic_class());
    if let Some(class) = class.filter(|class| class & CONGESTED != 0)
        && let Ok(Some(mut ip)) = packet.ip_mut()
    {
        ip.set_traffic_class(class | CONGESTED);
    }
}
