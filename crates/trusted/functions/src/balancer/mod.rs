//! The stage that shares flows among backends.

mod check;
mod flows;
mod links;
mod maglev;
mod members;
mod probes;
mod rules;
mod saved;
mod settings;
#[cfg(test)]
mod tests;

use std::iter::once_with;

use ravelin::Steering;
use ravelin::build::Frame;
use ravelin::config::Shared;
use ravelin::fragments::Reassembler;
use ravelin::headers::{IcmpMessage, Protocol, TcpFlags};
use ravelin::prelude::*;
use ravelin::state::{Records, Saved};
use ravelin::table::{FlowKey, Hint, Table};

use self::flows::{Flows, NO_BACKEND, Step};
use self::links::Links;
use self::members::Members;
use self::probes::Probes;
pub use self::rules::Rules;
use self::rules::{Forward, Query};
use crate::answer;

/// The most flows that one worker lists.
const ROWS: usize = 1000;

/// `kind = "balancer"`: gives each flow to one of several backends, and keeps it there.
///
/// # Drop reasons from libraries
///
/// - `table-full`: with `forward = "rewrite"`, there is no room for its flow
pub struct Balancer {
    rules: Shared<Rules>,
    flows: Flows,
    probes: Probes,
    links: Option<Links>,
    fragments: Reassembler,
    /// For each packet of the batch, what [`Self::plain`] read.
    queries: Vec<Option<Query>>,
}

impl Balancer {
    /// One worker's balancer.
    pub fn new(rules: &Shared<Rules>) -> Self {
        Self {
            rules: rules.clone(),
            flows: Flows {
                table: Table::new(rules.max_flows),
                members: Members::new(rules),
            },
            probes: Probes::new(rules),
            links: Links::new(rules),
            fragments: Reassembler::new(),
            queries: Vec::with_capacity(Batch::MAX),
        }
    }

    /// The common case: a whole TCP or UDP packet of a balanced flow.
    #[inline]
    fn plain(rules: &Rules, packet: &Packet) -> Option<Query> {
        let ip = packet.ip().ok()??;
        let is_plain =
            matches!(ip.protocol(), Protocol::TCP | Protocol::UDP) && ip.fragment().is_none();
        (is_plain && rules.concern(packet, &ip)).then(|| rules.query(&ip).ok()?)?
    }

    #[inline(never)]
    fn decide(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        if self.take_own(packet, cx)? {
            return Ok(());
        }
        let Some(ip) = packet.ip()? else {
            return self.decide_other(packet, cx);
        };
        if !self.rules.concern(packet, &ip) {
            return Ok(());
        }
        let Some(datagram) = self.fragments.gather(packet, cx)? else {
            return Ok(());
        };
        match self.decide_whole(packet, datagram.fragments() == 0, cx) {
            Ok(Step::Elsewhere(worker)) => self.fragments.hand_over(datagram, packet, worker, cx),
            Ok(Step::Changed) => self.fragments.refragment(datagram, Ok(()), packet, cx),
            step => self.fragments.release(datagram, step.map(drop), packet, cx),
        }
    }

    fn decide_whole(
        &mut self,
        packet: &mut Packet,
        came_whole: bool,
        cx: &mut Context,
    ) -> Result<Step, &'static Reason> {
        let Some(ip) = packet.ip()? else {
            return Ok(Step::Same);
        };
        if let Some(query) = self.rules.query(&ip)? {
            return self.flows.balance(&query, Hint::default(), packet, cx);
        }
        // A service on some ports answers pings for as long as it can serve.
        let is_ping = matches!(
            ip.icmp()?.map(|it| it.message()),
            Some(IcmpMessage::EchoRequest { .. })
        );
        let is_for_us = self
            .rules
            .service
            .as_ref()
            .is_some_and(|it| it.address == ip.destination());
        if is_ping && is_for_us && came_whole && !self.rules.own.contains(&ip.destination()) {
            if !self.flows.members.is_any_up() {
                return Err(NO_BACKEND);
            }
            let ethernet = packet.ethernet()?;
            let frame = Frame::reply_to(&ethernet, ethernet.destination());
            answer::reply(packet.len(), cx, |out| frame.echo_reply(out, &ip))?;
            cx.consume(packet);
        }
        Ok(Step::Same)
    }

    /// Where all goes to the backends, what is not IP must not get round them.
    fn decide_other(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        if self.rules.service.is_some() || self.rules.is_returning(packet) {
            return Ok(());
        }
        let query = Query {
            key: FlowKey::default(),
            flags: TcpFlags::default(),
            is_error: false,
            reply_from: None,
        };
        let position = self.flows.members.choose(&query.key).ok_or(NO_BACKEND)?;
        self.flows.send(position, &query, packet, cx).map(drop)
    }

    /// Sees to ARP, NDP and the answers to health checks. Says whether the packet is done with.
    fn take_own(&mut self, packet: &mut Packet, cx: &mut Context) -> Result<bool, &'static Reason> {
        let rules = &*self.rules;
        let is_discovery = match packet.ip()? {
            Some(ip) if matches!(ip.ndp(), Ok(Some(_))) => true,
            Some(ip) => {
                let may_answer =
                    rules.own.contains(&ip.destination()) && rules.addresses.contains(&ip.source());
                return Ok(may_answer && self.probes.receive(&self.flows.members, packet, cx)?);
            }
            None => matches!(packet.arp(), Ok(Some(_))),
        };
        if !is_discovery {
            return Ok(false);
        }
        if let Some(links) = &mut self.links {
            links.overhear(packet, cx);
        }
        let is_served = |address| {
            rules.arp
                && rules
                    .service
                    .as_ref()
                    .is_some_and(|it| it.address == address)
        };
        let source = rules.check.as_ref().and_then(|it| it.source);
        if answer::discovery(packet, cx, |address| {
            is_served(address) || Some(address) == source
        })? {
            return Ok(true);
        }
        // On a port with addresses, the rest is the router's.
        let port = cx.ports().get(packet.ingress());
        let is_station = port.is_some_and(|port| !port.tunnelled && !port.addresses.is_empty());
        Ok(is_station || rules.service.is_some())
    }
}

impl Pipeline for Balancer {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let verdict = self.decide(packet, cx);
        cx.wake_at(self.flows.table.next_expiry());
        verdict
    }

    fn batch(&mut self, batch: &mut Batch, cx: &mut Context) {
        let mut queries = std::mem::take(&mut self.queries);
        queries.extend(batch.iter().map(|packet| Self::plain(&self.rules, packet)));
        let keys = queries.iter().map(|query| query.as_ref().map(|it| it.key));
        let (mut hints, mut next) = (self.flows.table.prefetch(keys), queries.iter());
        batch.each(cx, |packet, cx| match (hints.pop(), next.next()) {
            (hint, Some(Some(query))) => match self.flows.balance(query, hint, packet, cx)? {
                Step::Elsewhere(worker) => cx.hand_over(packet, worker),
                Step::Same | Step::Changed => Ok(()),
            },
            _ => self.decide(packet, cx),
        });
        queries.clear();
        self.queries = queries;
        cx.wake_at(self.flows.table.next_expiry());
    }

    fn translate_reply(&mut self, reply: &mut Packet) -> Verdict {
        let query = reply.ip()?.map(|ip| self.rules.query(&ip)).transpose()?;
        self.flows
            .translate_reply(&query.flatten().ok_or(NO_BACKEND)?, reply)
    }

    fn timer(&mut self, cx: &mut Context) {
        self.fragments.expire(cx);
        self.flows.expire(cx.now());
        cx.wake_at(self.flows.table.next_expiry());
        if let Some(links) = &mut self.links {
            links.tend(&mut self.flows.members, cx);
        }
        self.probes.tend(&self.flows.members, cx);
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        let Flows { table, members } = &mut self.flows;
        let by_name = || {
            let mut list: Vec<_> = members.iter().enumerate().collect();
            list.sort_unstable_by_key(|(_, (backend, _))| &backend.name);
            list
        };
        let states = once_with(by_name)
            .flatten()
            .map(|(position, (backend, member))| {
                (
                    format!("{} {}", backend.name, members.state(position).name()),
                    member.flows,
                )
            });
        handlers.table("backends", "each backend's state, and its flows", states);
        let packets = once_with(by_name)
            .flatten()
            .map(|(_, (backend, member))| (&backend.name, member.packets));
        handlers.table("packets", "packets sent to each backend", packets);
        handlers.number("flows", "flows in the table", table.len() as u64);
        handlers.number("capacity", "flows that fit", table.capacity() as u64);
        let flows = table.iter().take(ROWS).map(|(_, key, flow)| {
            let backend = self.rules.find(flow.backend).and_then(|it| members.get(it));
            (
                format!(
                    "{key} to {}",
                    backend.map_or("a removed backend", |(it, _)| &it.name)
                ),
                1,
            )
        });
        handlers.table("list", "some flows, with their backends", flows);
        handlers.action("drain", "give this backend no new flows", |name| {
            members.set_drained(name, true)
        });
        handlers.action("resume", "give this backend new flows again", |name| {
            members.set_drained(name, false)
        });
    }

    fn take_over(&mut self, old: &mut Self) {
        self.flows.take_over(&mut old.flows);
        self.probes.take_over(&self.rules, &old.probes, &old.rules);
        self.fragments.take_over(&mut old.fragments);
        if self.links.is_some() && old.links.is_some() {
            std::mem::swap(&mut self.links, &mut old.links);
        }
    }

    fn save(&mut self, cursor: u64, records: &mut Records, cx: &Context) -> Option<u64> {
        self.flows.save(cursor, records, cx)
    }

    fn restore(&mut self, saved: &Saved<'_>, cx: &mut Context) {
        self.flows.restore(saved, cx);
        cx.wake_at(self.flows.table.next_expiry());
    }

    fn steering(&self) -> Steering {
        match (self.rules.forward, self.rules.clients) {
            (Forward::Rewrite, Side::Outside) => Steering::Outside,
            _ => Steering::Pair,
        }
    }
}
