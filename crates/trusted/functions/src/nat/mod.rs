//! The stage that hides hosts behind public IPv4 addresses (RFC 4787, RFC 5382 and RFC 5508).

mod flow;
mod forwards;
mod mappings;
mod pool;
mod rules;
mod saved;
mod session;
mod sessions;
mod settings;
#[cfg(test)]
mod tests;
mod translate;

use std::cmp::Reverse;
use std::iter::once_with;
use std::net::{IpAddr, Ipv4Addr};

use ravelin::build::{CONTROL_LEN, Frame, IcmpError};
use ravelin::config::Shared;
use ravelin::fragments::Reassembler;
use ravelin::prelude::*;
use ravelin::state::{Records, Saved};
use ravelin::table::{FULL, Hint};
use ravelin::{Budget, Steering};

use self::mappings::NO_PORT;
pub use self::rules::Rules;
use self::sessions::{OVER_QUOTA, Sessions};
use self::translate::Step;
use crate::answer;

/// With fewer flows the table is in the cache, and fetching ahead only costs time.
const PREFETCH_FROM: usize = 256;
/// The most rows that one worker gives for a handler.
const ROWS: usize = 1000;

/// `kind = "nat"`: gives the hosts inside public addresses and ports.
///
/// It changes no Ethernet address, so on Ethernet ports a [`Router`](crate::Router) must follow it.
///
/// # Drop reasons from libraries
///
/// - `table-full`: there is no room for its flow
pub struct Nat {
    sessions: Sessions,
    fragments: Reassembler,
    refusals: Budget,
}

impl Nat {
    /// One worker's NAT.
    pub fn new(rules: &Shared<Rules>) -> Self {
        Self {
            sessions: Sessions::new(rules),
            fragments: Reassembler::new(),
            refusals: Budget::new(100, 10),
        }
    }

    #[inline(always)]
    fn decide(&mut self, packet: &mut Packet, hint: Hint, cx: &mut Context) -> Verdict {
        let rules = &self.sessions.rules;
        let Some(ip) = packet.ip()? else {
            if rules.arp && packet.side() == Side::Outside {
                let is_ours = |address| matches!(address, IpAddr::V4(it) if rules.is_public(it));
                answer::discovery(packet, cx, is_ours)?;
            }
            return Ok(());
        };
        // What this stage has marked was handed over half done.
        if !cx.has_translated(packet) && !rules.concern(&ip, packet.side())? {
            return Ok(());
        }
        let Some(datagram) = self.fragments.gather(packet, cx)? else {
            return Ok(());
        };
        let step = self.sessions.translate(packet, hint, cx);
        if let Err(reason) = step {
            self.refuse(reason, packet, cx);
        }
        match step {
            Ok(Step::Elsewhere(worker)) => self.fragments.hand_over(datagram, packet, worker, cx),
            step => self
                .fragments
                .refragment(datagram, step.map(drop), packet, cx),
        }
    }

    /// Tells a host inside that its flow has met a limit, so that it need not wait (RFC 5508, REQ-8).
    #[cold]
    fn refuse(&mut self, reason: &Reason, packet: &Packet, cx: &mut Context) -> Option<()> {
        let is_limit = [OVER_QUOTA, NO_PORT, FULL].contains(&reason);
        if !is_limit || packet.side() != Side::Inside || !self.refusals.take(cx.now()) {
            return None;
        }
        let (ethernet, ip) = (packet.ethernet().ok()?, packet.ip().ok()??);
        let port = cx.ports().get(packet.ingress()).filter(|it| !it.tunnelled);
        let own = port.and_then(|port| port.source_for(ip.source()));
        let source = own.or(self.sessions.rules.public.first().map(|&it| it.into()))?;
        let frame = Frame::reply_to(&ethernet, ethernet.destination());
        let build = |out: &mut [u8]| frame.icmp_error(out, source, &ip, IcmpError::Prohibited);
        answer::reply(CONTROL_LEN, cx, build).ok()
    }
}

impl Pipeline for Nat {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let verdict = self.decide(packet, Hint::default(), cx);
        cx.wake_at(self.sessions.table.next_expiry());
        verdict
    }

    fn batch(&mut self, batch: &mut Batch, cx: &mut Context) {
        let is_large = self.sessions.table.len() >= PREFETCH_FROM;
        let mut hints = is_large.then(|| self.sessions.prefetch(batch));
        batch.each(cx, |packet, cx| {
            let hint = hints.as_mut().map(|hints| hints.pop());
            self.decide(packet, hint.unwrap_or_default(), cx)
        });
        cx.wake_at(self.sessions.table.next_expiry());
    }

    fn translate_reply(&mut self, reply: &mut Packet) -> Verdict {
        self.sessions.translate_reply(reply)
    }

    fn timer(&mut self, cx: &mut Context) {
        self.fragments.expire(cx);
        self.sessions.expire(cx.now());
        cx.wake_at(self.sessions.table.next_expiry());
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        let Sessions {
            table, mappings, ..
        } = &self.sessions;
        handlers.number("flows", "flows in the table", table.len() as u64);
        handlers.number("capacity", "flows that fit", table.capacity() as u64);
        handlers.number("mappings", "public ports in use", mappings.len() as u64);
        let flows = table.iter().take(ROWS).map(|(_, flow, session)| {
            let label = format!("{} as {} with {}", flow.near, session.public, flow.far);
            (label, session.packets.into())
        });
        handlers.table("list", "some flows, with their packets", flows);
        let busiest = once_with(|| {
            let mut hosts: Vec<_> = mappings.hosts().collect();
            let rank = |&(host, _, flows): &(_, _, u32)| (Reverse(flows), host);
            if hosts.len() > ROWS {
                hosts.select_nth_unstable_by_key(ROWS, rank);
                hosts.truncate(ROWS);
            }
            hosts.sort_unstable_by_key(rank);
            hosts.into_iter().map(|(host, public, flows)| match public {
                Some(public) => (format!("{host} as {public}"), flows.into()),
                None => (host.to_string(), flows.into()),
            })
        });
        handlers.table("hosts", "the hosts with the most flows", busiest.flatten());
        handlers.action(
            "flush",
            "end the flows of a host's address, or `all`",
            |text| {
                let host = match text.trim() {
                    "all" => None,
                    text => Some(
                        text.parse::<Ipv4Addr>()
                            .or(Err("write a host's IPv4 address, or `all`"))?,
                    ),
                };
                (self.sessions)
                    .close_all(|flow| host.is_none_or(|it| it == *flow.near.address.ip()));
                Ok(())
            },
        );
    }

    fn take_over(&mut self, old: &mut Self) {
        self.sessions.take_over(&mut old.sessions);
        self.fragments.take_over(&mut old.fragments);
    }

    fn save(&mut self, cursor: u64, records: &mut Records, cx: &Context) -> Option<u64> {
        self.sessions.save(cursor, records, cx)
    }

    fn restore(&mut self, saved: &Saved<'_>, cx: &mut Context) {
        if let Some(flow) = saved.get() {
            self.sessions.restore(&flow, cx);
            cx.wake_at(self.sessions.table.next_expiry());
        }
    }

    fn steering(&self) -> Steering {
        Steering::Inside
    }
}
