//! The stage that wraps IP packets in ESP.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ravelin::build::{CONTROL_LEN, Frame, IcmpError};
use ravelin::config::Shared;
use ravelin::headers::{IpHeader, Protocol};
use ravelin::prelude::*;
use ravelin::{Budget, Numbers};
use ravelin_tunnel::esp::Association;
use ravelin_tunnel::inner;
use ravelin_tunnel::outer::Outer;
use ravelin_tunnel::reasons::{EXHAUSTED, NO_ROOM, NOT_IP, TOO_BIG};

use super::move_link;
use crate::fragment;
use crate::manual::{Policy, next_number};

const NO_RANDOMNESS: &Reason = &Reason::new(
    "no-randomness",
    "the CPU gave no random number to start the IVs from",
);

/// `kind = "esp-seal"`: wraps each IP packet in ESP, and drops what it cannot wrap.
///
/// # Drop reasons from libraries
///
/// - `truncated`, `malformed-ip`: it is not a whole IP packet, as after a capture's snap length
/// - `too-big`: it would exceed the MTU, and may not be fragmented
/// - `no-number`: with `record_numbers`, it waits for the service to grant numbers
pub struct EspSeal {
    outbound: Shared<Outbound>,
    /// Starts at random, since other workers and instances have the same keys.
    iv: Option<u64>,
    errors: Budget,
}

/// The security associations of an [`EspSeal`].
pub struct Outbound(pub(super) Policy<Sender>);

pub(super) struct Sender {
    pub(super) association: Association,
    pub(super) outer: Outer,
    pub(super) sequence: Sequence,
    pub(super) mtu: Option<u16>,
}

/// One for all workers, or the peer would take some of their packets for replays.
pub(super) enum Sequence {
    /// The next number, and the end of them.
    Counted(Arc<AtomicU64>, u64),
    Recorded(Numbers),
}

impl EspSeal {
    /// One worker's stage.
    pub fn new(outbound: &Shared<Outbound>) -> Self {
        Self {
            outbound: outbound.clone(),
            iv: getrandom::u64().ok(),
            errors: Budget::new(1000, 50),
        }
    }
}

impl Pipeline for EspSeal {
    #[inline]
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let Outbound(policy) = &*self.outbound;
        if policy.passes(packet, cx)? {
            return Ok(());
        }
        let ethernet = packet.ethernet()?;
        let ip = ethernet.ip()?.ok_or(NOT_IP)?;
        let (link, length, is_tcp) = (
            ethernet.header_len(),
            ip.bytes().len(),
            ip.protocol() == Protocol::TCP,
        );
        let (sender, iv) = (
            policy.choose(packet)?,
            self.iv.as_mut().ok_or(NO_RANDOMNESS)?,
        );
        cx.note(format_args!("spi {:#x}", sender.association.spi()));

        let mtu = sender.mtu.or_else(|| cx.ports().get(packet.egress())?.mtu);
        if let Some(mtu) = mtu {
            let room = usize::from(mtu).saturating_sub(sender.outer.header_len());
            let capacity = sender.association.capacity(room);
            if is_tcp {
                inner::clamp_mss(packet.bytes_mut(), capacity);
            }
            if length > capacity {
                let capacity = capacity.try_into().unwrap_or(mtu);
                return sender.seal_long(packet, link, capacity, iv, &mut self.errors, cx);
            }
        }
        // Without the link's padding.
        packet.truncate(link + length);
        sender.seal(packet, link, iv)
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        self.outbound.0.describe(handlers, |sender| {
            let (spi, to) = (sender.association.spi(), sender.outer.destination);
            format!(
                "spi {spi:#x} to {to}: {}",
                next_number(sender.sequence.peek())
            )
        });
    }

    fn take_over(&mut self, old: &mut Self) {
        // Each new start is one more chance for two runs of IVs to meet.
        self.iv = old.iv.take().or(self.iv);
    }
}

impl Sender {
    /// `packet` is `link` bytes of Ethernet header, and an IP packet.
    #[inline]
    fn seal(&self, packet: &mut Packet, link: usize, iv: &mut u64) -> Verdict {
        let inner = packet.bytes().get(link..).ok_or(NO_ROOM)?;
        let (length, next_header) = (inner.len(), inner::next_header(inner));
        let added = self.outer.header_len() + self.association.header_len();
        packet.push_front(added)?;
        packet.push_back(self.association.trailer_len(length))?;
        let frame = packet.bytes_mut();
        move_link(frame, link, added, 0, self.outer.source.is_ipv6())?;

        let outer = frame.get_mut(link..).ok_or(NO_ROOM)?;
        let datagram = outer.get_mut(self.outer.header_len()..).ok_or(NO_ROOM)?;
        *iv = iv.wrapping_add(1);
        let sequence = self.sequence.take()?;
        (self.association).seal(sequence, *iv, datagram, length, next_header)?;
        self.outer.write(outer)
    }

    /// Splits the packet before sealing it, or tells its sender to (RFC 4301 §8).
    #[cold]
    fn seal_long(
        &self,
        packet: &mut Packet,
        link: usize,
        mtu: u16,
        iv: &mut u64,
        errors: &mut Budget,
        cx: &mut Context,
    ) -> Verdict {
        let ethernet = packet.ethernet()?;
        let ip = ethernet.ip()?.ok_or(NOT_IP)?;
        if matches!(ip.header(), IpHeader::V4(header) if !header.dont_fragment()) {
            fragment::create(packet.bytes(), mtu, cx, |piece| self.seal(piece, link, iv))?;
            cx.consume(packet);
            return Ok(());
        }
        if !ethernet.destination().is_multicast() && errors.take(cx.now()) {
            // The tunnel has no address inside, so it speaks for the destination.
            let frame = Frame::reply_to(&ethernet, ethernet.destination());
            // The drop is counted whether or not the packet may be answered.
            _ = cx.reply(CONTROL_LEN, |reply| {
                let error = IcmpError::TooBig { mtu };
                let length = frame.icmp_error(reply.bytes_mut(), ip.destination(), &ip, error)?;
                reply.truncate(length);
                Ok(())
            });
        }
        Err(TOO_BIG)
    }
}

impl Sequence {
    #[inline]
    fn take(&self) -> Result<u64, &'static Reason> {
        match self {
            Self::Counted(next, end) => {
                let step = |number| (number < *end).then(|| number + 1);
                next.fetch_update(Relaxed, Relaxed, step).or(Err(EXHAUSTED))
            }
            Self::Recorded(numbers) => numbers.take(),
        }
    }

    fn peek(&self) -> Option<u64> {
        match self {
            Self::Counted(next, end) => Some(next.load(Relaxed)).filter(|next| next < end),
            Self::Recorded(numbers) => numbers.peek(),
        }
    }
}
