//! Finding a packet's address on the other side.

use std::net::SocketAddrV4;

use ravelin::Malformed;
use ravelin::headers::Tcp;
use ravelin::prelude::*;
use ravelin::table::{Hint, Hints, Id};

use super::flow::{Flow, Transport};
use super::rules::Filtering;
use super::sessions::Sessions;
use crate::rewrite::{End, Rewrite, quoted};

/// An ICMP error about no flow counts too.
const NO_MAPPING: &Reason = &Reason::new("no-mapping", "no mapping or forward has its public port");
/// See `filtering`.
const FILTERED: &Reason = &Reason::new(
    "filtered",
    "the host behind its public port has not spoken to its sender",
);
/// ICMP errors pass, as does any protocol of a host with an `all` forward.
const UNSUPPORTED: &Reason = &Reason::new(
    "unsupported",
    "hosts can share an address only for TCP, UDP and ping",
);

/// Where a packet goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// On, with new addresses.
    Translated,
    /// To the worker that has its host's flows.
    Elsewhere(usize),
}

/// What a packet asks of the tables.
#[derive(Clone, Copy)]
struct Query<'a> {
    flow: Flow,
    tcp: Option<Tcp<'a>>,
    /// An ICMP error about the flow. It neither starts, prolongs nor ends one (RFC 5508, REQ-6).
    is_error: bool,
}

enum Answer {
    Address(SocketAddrV4),
    Elsewhere(usize),
}

impl Sessions {
    /// Translates a whole IPv4 packet. One from inside for a public address turns back.
    #[inline]
    pub(super) fn translate(
        &mut self,
        packet: &mut Packet,
        hint: Hint,
        cx: &mut Context,
    ) -> Result<Step, &'static Reason> {
        if packet.side() == Side::Inside {
            let query = Query::read(packet, Side::Inside)?;
            let Query { flow, is_error, .. } = query;
            let public = match self.outward(&query, hint, cx)? {
                Answer::Address(public) => public,
                Answer::Elsewhere(worker) => return Ok(Step::Elsewhere(worker)),
            };
            cx.note(format_args!("{} is {public} outside", flow.near));
            rewrite(&flow, End::Source, public).apply(packet, is_error)?;
            cx.mark_translated(packet);
            if !self.rules.is_public(*flow.far.ip()) {
                return Ok(Step::Translated);
            }
            // A hairpin: it comes in again as a stranger's would (RFC 4787, REQ-9).
            cx.turn_back(packet);
        }
        let query = Query::read(packet, Side::Outside)?;
        let Query { flow, is_error, .. } = query;
        let is_second_try = cx.has_translated(packet) && !self.rules.is_public(*flow.far.ip());
        let inside = match self.inward(&query, is_second_try, hint, cx)? {
            (Answer::Address(inside), _) => inside,
            (Answer::Elsewhere(worker), has_tried) => {
                if has_tried {
                    cx.mark_translated(packet);
                }
                return Ok(Step::Elsewhere(worker));
            }
        };
        cx.note(format_args!("{} is {inside} inside", flow.near));
        rewrite(&flow, End::Destination, inside).apply(packet, is_error)?;
        cx.mark_translated(packet);
        Ok(Step::Translated)
    }

    /// Translates what a later stage replies to a translated packet. That packet has passed the
    /// filter, and made the state that is needed.
    #[cold]
    pub(super) fn translate_reply(&self, reply: &mut Packet) -> Verdict {
        if reply.side() == Side::Inside {
            let Query { flow, is_error, .. } = Query::read(reply, Side::Inside)?;
            let known = self
                .table
                .find(&flow)
                .and_then(|id| self.public_of(id, &flow));
            let public = known.or(self.rules.forwards.outward(flow.near));
            rewrite(&flow, End::Source, public.ok_or(NO_MAPPING)?).apply(reply, is_error)?;
            if !self.rules.is_public(*flow.far.ip()) {
                return Ok(());
            }
        }
        let Query { flow, is_error, .. } = Query::read(reply, Side::Outside)?;
        let inside = self
            .rules
            .pool
            .bound(flow.near)
            .or(self.rules.forwards.inward(flow.near));
        rewrite(&flow, End::Destination, inside.ok_or(NO_MAPPING)?).apply(reply, is_error)
    }

    /// Fetches the flows of a batch, and on the way out the bindings that they are checked against.
    pub(super) fn prefetch(&self, batch: &Batch) -> Hints {
        let (mut keys, mut count) = ([None; Batch::MAX], 0);
        for (key, packet) in keys.iter_mut().zip(batch.iter()) {
            (*key, count) = (self.key(packet), count + 1);
        }
        let keys = || keys.iter().copied().take(count);
        let hints = self.table.prefetch(keys());
        if batch.side() == Side::Inside {
            let mut hints = hints.clone();
            self.rules.pool.prefetch(keys().filter_map(|key| {
                let hint = hints.pop();
                let session = self.table.get(self.table.find_hinted(&key?, hint)?)?;
                Some(key?.at(session.public).near)
            }));
        }
        hints
    }

    /// The key of a packet's flow in the table, if it may have one.
    #[inline(always)]
    fn key(&self, packet: &Packet) -> Option<Flow> {
        let flow = Flow::of(&packet.ip().ok()??, packet.side()).ok()?;
        match packet.side() {
            Side::Inside => Some(flow),
            Side::Outside => Some(flow.at(self.rules.pool.bound(flow.near)?)),
        }
    }

    #[inline]
    fn outward(
        &mut self,
        query: &Query<'_>,
        hint: Hint,
        cx: &mut Context,
    ) -> Result<Answer, &'static Reason> {
        let flow = query.flow;
        if let Some(worker) = other_home(flow.near.address, cx) {
            return Ok(Answer::Elsewhere(worker));
        }
        if let Some(id) = self.table.find_hinted(&flow, hint) {
            if let Some(public) = self.public_of(id, &flow) {
                self.count(id, &flow, query, Side::Inside, cx);
                return Ok(Answer::Address(public));
            }
            self.close(id);
        }
        if let Some(public) = self.rules.forwards.outward(flow.near) {
            return Ok(Answer::Address(public));
        }
        let id = match flow.near.transport {
            _ if query.is_error => return Err(NO_MAPPING),
            Transport::Other => return Err(UNSUPPORTED),
            _ => self.open(flow, None, Side::Inside, cx)?,
        };
        self.count(id, &flow, query, Side::Inside, cx);
        let public = self.table.get(id).ok_or(NO_MAPPING)?.public;
        Ok(Answer::Address(public))
    }

    /// A flow keeps its port when a reload forwards that port. Then the flow's worker looks first,
    /// and says so if it hands the packet on to the forward's.
    #[inline]
    fn inward(
        &mut self,
        query: &Query<'_>,
        is_second_try: bool,
        hint: Hint,
        cx: &mut Context,
    ) -> Result<(Answer, bool), &'static Reason> {
        let public = query.flow.near;
        let bound = self.rules.pool.bound(public).filter(|_| !is_second_try);
        if let Some(inside) = bound {
            if let Some(worker) = other_home(inside, cx) {
                return Ok((Answer::Elsewhere(worker), false));
            }
            let flow = query.flow.at(inside);
            if let Some(id) = self.table.find_hinted(&flow, hint) {
                self.count(id, &flow, query, Side::Outside, cx);
                return Ok((Answer::Address(inside), false));
            }
        }
        let answer = match (self.rules.forwards.inward(public), bound) {
            (Some(inside), _) => self.forward(query, inside, cx)?,
            (None, Some(inside)) => self.admit(query, inside, cx)?,
            (None, None) => return Err(NO_MAPPING),
        };
        Ok((answer, bound.is_some()))
    }

    /// A forward needs a flow in the table only if its host would answer from another address.
    #[inline]
    fn forward(
        &mut self,
        query: &Query<'_>,
        inside: SocketAddrV4,
        cx: &mut Context,
    ) -> Result<Answer, &'static Reason> {
        if let Some(worker) = other_home(inside, cx) {
            return Ok(Answer::Elsewhere(worker));
        }
        let (public, flow) = (query.flow.near.address, query.flow.at(inside));
        let mut id = self.table.find(&flow);
        if !query.is_error {
            if let Some(other) = id.take_if(|id| self.public_of(*id, &flow) != Some(public)) {
                self.close(other);
            }
            if id.is_none() && self.rules.forwards.outward(flow.near) != Some(public) {
                id = Some(self.open(flow, Some(public), Side::Outside, cx)?);
            }
        }
        if let Some(id) = id {
            self.count(id, &flow, query, Side::Outside, cx);
        }
        Ok(Answer::Address(inside))
    }

    /// Filters the first packet of a flow from outside to a mapping.
    fn admit(
        &mut self,
        query: &Query<'_>,
        inside: SocketAddrV4,
        cx: &mut Context,
    ) -> Result<Answer, &'static Reason> {
        let flow = query.flow.at(inside);
        if self.mappings.public(flow.near, &self.rules.pool) != Some(query.flow.near.address) {
            return Err(NO_MAPPING);
        }
        let is_welcome = match self.rules.filtering {
            Filtering::Anybody => true,
            Filtering::KnownAddress => self.mappings.knows_peer(flow),
            Filtering::KnownPort => false,
        };
        // An error is about what the host has sent, so its flow would be known.
        if !is_welcome || query.is_error {
            return Err(FILTERED);
        }
        let id = self.open(flow, None, Side::Outside, cx)?;
        self.count(id, &flow, query, Side::Outside, cx);
        Ok(Answer::Address(inside))
    }

    /// A flow's public address, unless a reload has taken it away.
    #[inline]
    fn public_of(&self, id: Id, flow: &Flow) -> Option<SocketAddrV4> {
        let public = self.table.get(id)?.public;
        self.rules.leads(public, flow.near).then_some(public)
    }

    #[inline]
    fn count(&mut self, id: Id, flow: &Flow, query: &Query<'_>, from: Side, cx: &Context) {
        if !query.is_error {
            self.see(id, flow, from, query.tcp.as_ref(), cx.now());
        }
    }
}

impl<'a> Query<'a> {
    #[inline(always)]
    fn read(packet: &'a Packet, side: Side) -> Result<Self, &'static Reason> {
        let ip = packet.ip()?.ok_or(Malformed::Ip)?;
        let quoted = quoted(&ip)?;
        // A length that is impossible must not make a mapping.
        ip.udp()?;
        Ok(Self {
            flow: match &quoted {
                Some(quoted) => Flow::of(quoted, side.opposite())?,
                None => Flow::of(&ip, side)?,
            },
            tcp: ip.tcp()?,
            is_error: quoted.is_some(),
        })
    }
}

#[inline]
fn rewrite(flow: &Flow, end: End, to: SocketAddrV4) -> Rewrite {
    Rewrite {
        end,
        address: (*to.ip()).into(),
        port: (flow.near.transport != Transport::Other).then_some(to.port()),
    }
}

/// The worker that has the flows of an inside host, unless that is this one.
#[inline]
fn other_home(inside: SocketAddrV4, cx: &Context) -> Option<usize> {
    let worker = cx.worker();
    let home = (worker.count > 1).then(|| worker.for_address((*inside.ip()).into()));
    home.filter(|home| *home != worker.index)
}
