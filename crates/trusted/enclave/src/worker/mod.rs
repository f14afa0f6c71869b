//! The packet path: from the input ring, through the stages, to the output ring.

mod siblings;
mod state;
mod trace;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
use ravelin::runtime::{Engine, Installation, with_tailroom};
use ravelin::{Batch, Packet, Reason, Time};
use ravelin_control::{Counters, PortCounters};
use ravelin_rings::enclave::{Arrival, End, Violation};
pub(crate) use siblings::{Siblings, advise_host};
pub(crate) use state::Duty;
pub(crate) use trace::Tracer;
pub(crate) use wire::Wire;

use crate::alerts;
use crate::chain::{self, Links};
use crate::common::Common;
use crate::events::Pending;
use crate::platform::Doorbell;
use crate::tunnel::{Handover, Post, Tunnels};

const BAD_DESCRIPTOR: &Reason = &Reason::new(
    "bad-descriptor",
    "the host named a buffer or a port that cannot exist",
);

/// Work from the control thread, done between two batches.
pub(crate) type Job = Box<dyn FnOnce(&mut Worker) + Send>;

pub(crate) struct Worker {
    pub(crate) engine: Engine,
    pub(crate) tracer: Option<Tracer>,
    pub(crate) duty: Duty,
    tunnels: Tunnels,
    links: Links,
    siblings: Siblings,
    wire: Wire,
    doorbell: Doorbell,
    outlet: Outlet,
    /// Until there is a configuration, the clock stands still: a replay may start in any year.
    live: bool,
}

/// The way to the owner.
struct Outlet {
    common: Arc<Common>,
    /// Wait for room rather than lose an event.
    replay: bool,
}

impl Worker {
    pub(crate) fn new(
        common: Arc<Common>,
        end: End,
        doorbell: Doorbell,
        (post, link_post): (Arc<Post>, Arc<chain::Post>),
        siblings: Siblings,
    ) -> Self {
        // First, so that the buffers come from the memory of the worker's own core.
        doorbell.become_worker();
        let mut engine = siblings.engine();
        if let Some(queue) = common.alerts.claim() {
            engine.send_alerts_to(queue);
        }
        Self {
            engine,
            siblings,
            tracer: None,
            duty: Duty::None,
            tunnels: Tunnels::new(post),
            links: Links::new(link_post),
            wire: Wire::new(end, Arc::clone(&common)),
            doorbell,
            outlet: Outlet {
                common,
                replay: false,
            },
            live: false,
        }
    }

    /// Returns when the instance has ended, or the host has asked for that and all is sent.
    pub(crate) fn work(mut self, mailbox: &ArrayQueue<Job>) {
        while self.outlet.common.ended().is_none() {
            if let Some(job) = mailbox.pop() {
                job(&mut self);
            }
            if self.duty == Duty::Wait {
                self.links.take_orders();
                self.doorbell.wait();
                continue;
            }
            if self.turn() {
                continue;
            }
            if self.outlet.common.region.stopping() {
                if self.siblings.finish() && !self.turn() && !self.stays() {
                    return;
                }
                std::hint::spin_loop();
                continue;
            }
            let timer = self.live.then(|| self.engine.next_timer());
            let wake_at = timer.and_then(|time| self.tunnels.on_host_clock(time));
            let wake_at = wake_at.and_then(|time| self.links.on_host_clock(time));
            let block = || {
                self.tunnels.wake_hub();
                self.links.wake_keeper();
                let taking = self.engine.is_configured();
                self.siblings.sleep(taking, || self.doorbell.wait());
            };
            if !self.wire.end.sleep(wake_at.map(Time::as_nanos), block) {
                std::hint::spin_loop();
            }
        }
    }

    /// In one step, so that stages, tunnels and links never disagree on which ports are tunnelled.
    pub(crate) fn install(
        &mut self,
        new: Installation,
        tunnels: Handover,
        replay: bool,
    ) -> Option<Installation> {
        (self.live, self.outlet.replay) = (!replay, replay);
        self.engine.when_alerts_overflow(alerts::when_full(replay));
        self.tunnels.install(tunnels, &mut self.engine);
        let old = self.engine.install(new);
        self.links.install(self.engine.ports());
        self.tunnels.keeps_time = self.live && !self.links.give_the_time();
        old
    }

    pub(crate) fn counters(&mut self) -> Counters {
        let used = self
            .wire
            .ports
            .iter()
            .filter(|port| port.rx_packets + port.tx_packets > 0);
        let counters = self.engine.counters();
        Counters {
            ports: used.copied().collect(),
            held: counters.held.wrapping_add(self.tunnels.held()),
            ..counters
        }
    }

    pub(crate) fn finish_input(&mut self) {
        while self.outlet.common.ended().is_none() && self.turn() {}
    }

    /// Lets time pass until nothing is held.
    pub(crate) fn drain(&mut self) {
        while self.is_unsettled()
            || self.outlet.common.ended().is_none() && self.engine.advance_for_held()
        {}
    }

    /// Counts, once no packet is on its way between workers.
    pub(crate) fn settle(&mut self) -> Counters {
        while self.is_unsettled() {}
        self.counters()
    }

    fn is_unsettled(&mut self) -> bool {
        let settled = self.siblings.are_settled();
        self.outlet.common.ended().is_none() && (self.turn() || !settled)
    }

    #[inline]
    fn host_now(&self) -> Time {
        Time::from_nanos(self.outlet.common.region.clock())
    }

    /// Moves one burst. Returns whether there may be more to do at once.
    #[inline]
    fn turn(&mut self) -> bool {
        let host_now = self.host_now();
        let now = self.tunnels.attend(host_now, &mut self.engine);
        let now = self.links.attend(now, &mut self.engine, &mut self.wire);
        if self.live {
            self.engine.advance(now);
        }
        // While the host takes no output, it gets no room for input: nothing is lost in here.
        let flushed = self.is_flushed();
        let has_room = flushed && Siblings::have_room(&self.engine);
        let received = if has_room { self.receive() } else { 0 };
        let how = (flushed && self.engine.is_configured(), self.outlet.replay);
        let region = &self.outlet.common.region;
        let exchanging = self.siblings.exchange(&mut self.engine, region, how);
        let blocked = self.transmit();
        if self.tunnels.take_misplaced() {
            self.outlet.common.violations.count(Violation::Worker);
        }
        for line in self.engine.log() {
            self.outlet.tell(Pending::Log(line));
        }
        let is_busy = received > 0 || blocked || exchanging;
        self.engine.activity().set_busy(is_busy);
        is_busy
    }

    #[inline]
    fn receive(&mut self) -> usize {
        let is_sealed = self.tunnels.are_in_use() || self.links.are_in_use();
        let received = if self.tracer.is_some() || self.outlet.replay || is_sealed {
            self.admit_bursts()
        } else {
            self.admit_clear()
        };
        self.engine.run();
        received.unwrap_or_else(|violation| {
            self.outlet.common.violations.count(violation);
            0
        })
    }

    /// Apart from [`Self::admit_any`], whose calls would make each packet go by way of the stack.
    #[inline(never)]
    fn admit_clear(&mut self) -> Result<usize, Violation> {
        let (engine, Wire { end, ports, .. }) = (&mut self.engine, &mut self.wire);
        let count = end.receive(Batch::MAX, |arrival| {
            match copy_in(arrival, engine, ports, &self.outlet) {
                Ok(packet) => engine.admit(packet),
                Err((_, reason)) => engine.refuse(reason),
            }
        })?;
        engine.tally().received += count as u64;
        Ok(count)
    }

    fn admit_bursts(&mut self) -> Result<usize, Violation> {
        let mut total = 0;
        loop {
            let count = self.admit_any()?;
            total += count;
            let has_room = match self.links.are_in_use() {
                true => self.links.have_room(),
                false => self.tunnels.are_in_use(),
            };
            if count == 0 || total >= Batch::MAX || !has_room || !self.tunnels.have_room() {
                return Ok(total);
            }
        }
    }

    fn admit_any(&mut self) -> Result<usize, Violation> {
        let Self {
            engine,
            tracer,
            tunnels,
            links,
            wire: Wire { end, ports, .. },
            outlet,
            ..
        } = self;
        // Alone, a packet's fate cannot depend on which others happened to be in the ring.
        let burst = if outlet.replay { 1 } else { tunnels.burst() };
        end.receive(burst.min(links.burst()), |arrival| {
            engine.activity().set_busy(true);
            engine.tally().received += 1;
            let number = engine.tally().received;
            let arrived = copy_in(arrival, engine, ports, outlet);
            let arrived = match arrived {
                // Without a trace, an opened packet goes to the stages with no call between.
                Ok(packet) if tracer.is_none() && tunnels.guard(packet.ingress()) => {
                    return tunnels.open(packet, engine, admit);
                }
                Ok(packet) if tracer.is_none() && links.guard(packet.ingress()) => {
                    return links.open(packet, engine, admit);
                }
                arrived => arrived,
            };
            let mut take = |engine: &mut Engine, arrived| match (arrived, tracer.as_mut()) {
                (arrived, None) => admit(engine, arrived),
                (arrived, Some(active)) => {
                    if let Some(trace) = active.follow(arrived, number, engine) {
                        outlet.tell(Pending::Other(Some(engine.now()), trace));
                    }
                    tracer.take_if(|tracer| tracer.is_done());
                }
            };
            match arrived {
                Ok(packet) if tunnels.guard(packet.ingress()) => tunnels.open(packet, engine, take),
                Ok(packet) if links.guard(packet.ingress()) => links.open(packet, engine, take),
                arrived => take(engine, arrived),
            }
        })
    }

    /// Returns whether there was anything to send.
    #[inline]
    fn transmit(&mut self) -> bool {
        if self.is_flushed() {
            return false;
        }
        let Self {
            engine,
            tunnels,
            links,
            wire,
            ..
        } = self;
        if !links.transmit(engine, wire) {
            // The ring is full, and what is left for a link must not go another way.
        } else if tunnels.are_in_use() || !tunnels.are_flushed() {
            tunnels.transmit(engine, wire);
        } else {
            wire.end.prepare(engine.output().len());
            engine.dispose(|packet| wire.send(packet.bytes(), packet.egress(), packet.timestamp()));
        }
        wire.end.flush();
        if !self.is_flushed() {
            std::hint::spin_loop();
        }
        true
    }

    #[inline]
    fn is_flushed(&self) -> bool {
        self.engine.output().is_empty() && self.tunnels.are_flushed() && self.links.are_flushed()
    }
}

/// A frame in enclave memory, or the port of one that stays outside and the reason.
pub(crate) type Arrived = Result<Packet, (u16, &'static Reason)>;

#[inline(always)]
fn admit(engine: &mut Engine, arrived: Arrived) {
    match arrived {
        Ok(packet) => engine.admit(packet),
        Err((_, reason)) => engine.refuse(reason),
    }
}

#[inline(always)]
fn copy_in(
    arrival: Arrival<'_>,
    engine: &mut Engine,
    ports: &mut [PortCounters],
    outlet: &Outlet,
) -> Arrived {
    let frame = match arrival {
        Arrival::Frame(frame) => frame,
        Arrival::TooLong { port } => return Err((port.into(), Engine::TOO_LONG)),
        Arrival::Bad(violation) => {
            outlet.common.violations.count(violation);
            return Err((0, BAD_DESCRIPTOR));
        }
    };
    let (port, timestamp) = (u16::from(frame.port()), Time::from_nanos(frame.timestamp()));
    if let Some(counters) = ports.get_mut(usize::from(port)) {
        counters.rx_packets += 1;
        counters.rx_bytes += frame.length() as u64;
    }
    if outlet.replay {
        engine.advance(timestamp);
    }
    let mut packet = engine
        .incoming(port, frame.length(), timestamp)
        .map_err(|why| (port, why))?;
    frame.copy_to(with_tailroom(&mut packet));
    Ok(packet)
}

impl Outlet {
    #[cold]
    fn tell(&self, event: Pending) {
        while self.replay && self.common.events.is_full() && self.common.ended().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.common.events.push(event);
    }
}
