//! The flows that a worker has sent to backends, and where a packet goes.

use std::time::Duration;

use ravelin::headers::{Protocol, TcpFlags};
use ravelin::prelude::*;
use ravelin::table::{Displaced, FlowKey, Hint, Id, Table};
use ravelin::{Mac, Time};
use serde::{Deserialize, Serialize};

use super::members::{Members, State};
use super::rules::{Forward, Query, Timeouts, has_ports};
use crate::rewrite::{End, Rewrite};

/// An unresolved one counts as down.
pub(super) const NO_BACKEND: &Reason =
    &Reason::new("no-backend", "every backend is down or draining");
const UNRESOLVED: &Reason = &Reason::new(
    "backend-unresolved",
    "the flow's backend does not answer ARP or NDP",
);

pub(super) struct Flows {
    pub(super) table: Table<FlowKey, Flow>,
    pub(super) members: Members,
}

#[derive(Clone, Copy)]
pub(super) struct Flow {
    pub(super) backend: u64,
    /// Where that backend was when last used. A reload may have moved it.
    position: u16,
    pub(super) phase: Phase,
}

/// As much of TCP as shows in one direction, since answers may take another way.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Phase {
    /// The client has sent one packet, or nothing but SYNs.
    Opening,
    Open,
    Closing,
}

/// What has become of a packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// Its bytes are as they were.
    Same,
    Changed,
    /// Another worker has its flow.
    Elsewhere(usize),
}

impl Flows {
    #[inline]
    pub(super) fn balance(
        &mut self,
        query: &Query,
        hint: Hint,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Result<Step, &'static Reason> {
        let (client, service) = (query.key.source().ip(), query.key.destination().ip());
        if let Some(worker) = self.members.rules.other_home(client, service, cx.worker()) {
            return Ok(Step::Elsewhere(worker));
        }
        let id = self.table.find_hinted(&query.key, hint);
        let known = id.and_then(|id| Some((id, self.position(id)?)));
        if query.reply_from.is_some() {
            return self.reply(query, known, packet, cx);
        }
        let position = match known {
            Some((id, position)) if self.stays(id, position, query) => {
                self.see(id, query, cx.now());
                position
            }
            _ => self.open(query, cx.now())?,
        };
        self.send(position, query, packet, cx)
    }

    /// Gives the service's address back to what a later stage replies to a rewritten packet.
    #[cold]
    pub(super) fn translate_reply(&mut self, query: &Query, reply: &mut Packet) -> Verdict {
        let id = self.table.find(&query.key);
        let position = id.and_then(|id| self.position(id));
        let rewrite = match query.reply_from {
            Some(_) => Some(to_client(query)),
            None => position.and_then(|position| self.to_backend(position, query)),
        };
        rewrite.ok_or(NO_BACKEND)?.apply(reply, query.is_error)
    }

    /// Sends a frame to the backend at `position`.
    #[inline]
    pub(super) fn send(
        &mut self,
        position: usize,
        query: &Query,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Result<Step, &'static Reason> {
        let forward = self.members.rules.forward;
        let (backend, member) = self.members.get_mut(position).ok_or(NO_BACKEND)?;
        member.packets += 1;
        cx.note(format_args!("backend {}", backend.name));
        let port = backend.port.unwrap_or(packet.egress());
        match forward {
            Forward::Port => {
                packet.pin_egress(port);
                return Ok(Step::Same);
            }
            Forward::Mac => address(packet, port, member.mac.ok_or(UNRESOLVED)?, cx)?,
            Forward::Rewrite => {
                let rewrite = self.to_backend(position, query).ok_or(NO_BACKEND)?;
                rewrite.apply(packet, query.is_error)?;
                cx.mark_translated(packet);
            }
        }
        Ok(Step::Changed)
    }

    /// Remembers a flow's backend, in the place of any that it had.
    pub(super) fn insert(
        &mut self,
        key: FlowKey,
        backend: u64,
        phase: Phase,
        deadline: Time,
    ) -> Verdict {
        let flow = Flow {
            backend,
            position: 0,
            phase,
        };
        let new = self.table.insert(key, flow, deadline)?;
        if phase == Phase::Open {
            self.table.establish(new.id);
        }
        if let Some(evicted) = new.evicted {
            forget(&mut self.members, &evicted.value);
        }
        if let Some(member) = self.members.by_id(backend) {
            member.flows += 1;
        }
        Ok(())
    }

    pub(super) fn expire(&mut self, now: Time) {
        let Self { table, members } = self;
        table.expire(now, |expired| forget(members, &expired.value));
    }

    pub(super) fn take_over(&mut self, old: &mut Self) {
        self.members.take_over(&old.members);
        self.table.take_over_with(&mut old.table, |displaced| {
            if let Displaced::Lost(lost) = displaced {
                forget(&mut self.members, &lost.value);
            }
        });
    }

    /// The position of a flow's backend, unless a reload has removed that.
    #[inline]
    fn position(&mut self, id: Id) -> Option<usize> {
        let (flow, rules) = (self.table.get_mut(id)?, &self.members.rules);
        let last = rules.backends.get(usize::from(flow.position));
        if last.is_none_or(|backend| backend.id != flow.backend) {
            flow.position = rules.find(flow.backend)?.try_into().ok()?;
        }
        Some(flow.position.into())
    }

    /// Whether a packet goes where its flow has gone so far. A connection cannot move, so it stays
    /// even with a backend that fails its checks.
    #[inline]
    fn stays(&self, id: Id, position: usize, query: &Query) -> bool {
        let state = || self.members.state(position);
        if query.key.protocol() != Protocol::TCP {
            return state() != State::Down;
        }
        if !is_syn(query.flags) {
            return true;
        }
        match self.table.get(id).map(|flow| flow.phase) {
            Some(Phase::Opening | Phase::Open) => state() != State::Down,
            Some(Phase::Closing) | None => false,
        }
    }

    #[inline(never)]
    fn open(&mut self, query: &Query, now: Time) -> Result<usize, &'static Reason> {
        let position = self.members.choose(&query.key).ok_or(NO_BACKEND)?;
        let (backend, _) = self.members.get(position).ok_or(NO_BACKEND)?;
        if !query.is_error {
            let phase = if is_end(query.flags) {
                Phase::Closing
            } else {
                Phase::Opening
            };
            let deadline = now + timeout(&query.key, phase, &self.members.rules.timeouts);
            let kept = self.insert(query.key, backend.id, phase, deadline);
            // Where nothing has to be undone in the answers, the hash alone will do.
            if self.members.rules.forward == Forward::Rewrite {
                kept?;
            }
        }
        Ok(position)
    }

    #[inline]
    fn see(&mut self, id: Id, query: &Query, now: Time) {
        let Some(flow) = self.table.get_mut(id).filter(|_| !query.is_error) else {
            return;
        };
        let before = flow.phase;
        if is_end(query.flags) {
            flow.phase = Phase::Closing;
        } else if before == Phase::Opening
            && query.reply_from.is_none()
            && !query.flags.contains(TcpFlags::SYN)
        {
            flow.phase = Phase::Open;
        }
        let phase = flow.phase;
        match (before, phase) {
            (Phase::Open, Phase::Closing) => self.table.demote(id),
            (Phase::Opening, Phase::Open) => self.table.establish(id),
            _ => {}
        }
        let timeout = timeout(&query.key, phase, &self.members.rules.timeouts);
        self.table.set_deadline(id, now + timeout);
    }

    /// What a backend sends outside the balanced flows is its own business.
    #[inline]
    fn reply(
        &mut self,
        query: &Query,
        known: Option<(Id, usize)>,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Result<Step, &'static Reason> {
        let is_its_backend = |&(_, position): &(Id, usize)| {
            let port = query.key.destination().port();
            let backend = self.to_backend(position, query);
            backend.map(|it| (it.address, it.port.unwrap_or(port))) == query.reply_from
        };
        let Some((id, _)) = known.filter(is_its_backend) else {
            return Ok(Step::Same);
        };
        self.see(id, query, cx.now());
        cx.note(format_args!("from the service {}", query.key.destination()));
        to_client(query).apply(packet, query.is_error)?;
        cx.mark_translated(packet);
        Ok(Step::Changed)
    }

    #[inline]
    fn to_backend(&self, position: usize, query: &Query) -> Option<Rewrite> {
        let (backend, _) = self.members.get(position)?;
        Some(Rewrite {
            end: End::Destination,
            address: backend.address?,
            port: backend.listens.filter(|_| has_ports(&query.key)),
        })
    }
}

#[inline]
fn to_client(query: &Query) -> Rewrite {
    let service = query.key.destination();
    Rewrite {
        end: End::Source,
        address: service.ip(),
        port: has_ports(&query.key).then_some(service.port()),
    }
}

/// Sends a frame by `port` to a station there.
#[inline]
fn address(packet: &mut Packet, port: u16, to: Mac, cx: &Context) -> Verdict {
    packet.pin_egress(port);
    let mut ethernet = packet.ethernet_mut()?;
    ethernet.set_destination(to);
    // With the client's address as the source, switches would learn that it is here.
    if let Some(own) = cx.ports().get(port).and_then(|port| port.mac) {
        ethernet.set_source(own);
    }
    Ok(())
}

fn forget(members: &mut Members, flow: &Flow) {
    if let Some(member) = members.by_id(flow.backend) {
        member.flows = member.flows.saturating_sub(1);
    }
}

#[inline]
fn timeout(key: &FlowKey, phase: Phase, timeouts: &Timeouts) -> Duration {
    match phase {
        _ if key.protocol() != Protocol::TCP => timeouts.udp,
        Phase::Opening => timeouts.tcp_opening,
        Phase::Open => timeouts.tcp,
        Phase::Closing => timeouts.tcp_closing,
    }
}

#[inline]
fn is_syn(flags: TcpFlags) -> bool {
    flags.contains(TcpFlags::SYN) && !flags.contains(TcpFlags::ACK)
}

#[inline]
fn is_end(flags: TcpFlags) -> bool {
    flags.contains(TcpFlags::FIN) || flags.contains(TcpFlags::RST)
}
