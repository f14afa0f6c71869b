//! The runtime's half of [`Context`]: what happens around each stage.

use std::collections::VecDeque;
use std::sync::Arc;

use ravelin_control::{Outcome, TraceStep};

use super::{Activity, Context, Ledger, Shelf, Transit};
use crate::alert::{AlertQueue, Sink};
use crate::packet::{Meta, Pool};
use crate::{Batch, Packet, Reason, Time, Worker};

const LOG_LINES: usize = 64;

impl Context {
    pub(crate) fn new(worker: Worker) -> Self {
        Self {
            now: Time::default(),
            ports: Arc::default(),
            gateways: Arc::default(),
            pool: Pool::new(),
            ledger: Ledger::new(),
            activity: Arc::new(Activity::new()),
            shelf: Shelf::new(),
            busy_until: Time::default(),
            worker,
            transit: Transit::new(),
            output: Vec::with_capacity(Pool::BUFFERS),
            direct: Vec::with_capacity(Pool::BUFFERS),
            waiting: VecDeque::with_capacity(Pool::BUFFERS),
            log: Vec::with_capacity(LOG_LINES),
            alerts: Sink::new(Arc::new(AlertQueue::new(0))),
            trace: None,
            emitted: VecDeque::with_capacity(Pool::BUFFERS),
            stage: Ledger::RUNTIME,
            position: 0,
            cause: Meta::default(),
            has_gaps: false,
            has_turned: false,
            note: None,
        }
    }

    /// Before a stage sees a batch.
    #[inline]
    pub(crate) fn enter(&mut self, stage: usize, batch: &mut Batch) {
        self.stage = stage;
        self.activity.set_stage(stage);
        if !self.transit.arriving.is_empty() {
            self.let_in(stage, batch);
        }
        if let Some(first) = batch.packets.first() {
            self.ledger.count_packets(stage, batch.packets.len());
            self.focus(0, first);
            // Outside `Batch::each`, any packet of the batch may be the cause of a new one.
            self.cause.secret = batch.packets.iter().any(|packet| packet.meta.secret);
        }
    }

    /// Before a stage decides a packet.
    #[inline]
    pub(crate) fn focus(&mut self, position: usize, packet: &Packet) {
        self.position = position;
        self.cause = packet.meta;
    }

    /// After a stage has seen a batch: closes its gaps, and adds what the stage let out.
    #[inline]
    pub(crate) fn leave(&mut self, batch: &mut Batch) {
        if self.is_tracing() {
            batch.iter().for_each(|_| self.step(|| Outcome::Passed));
            self.note = None;
        }
        if !self.emitted.is_empty() || !self.waiting.is_empty() || self.has_turned {
            self.merge(batch);
        } else if self.has_gaps {
            batch.packets.retain(|packet| !packet.is_gap());
        }
        self.has_gaps = false;
        self.activity.set_busy(true);
    }

    /// Runs `timer` as `stage`. What it lets out waits behind that stage.
    pub(crate) fn as_timer(&mut self, stage: usize, timer: impl FnOnce(&mut Self)) {
        self.stage = stage;
        self.cause = Meta {
            timestamp: self.now,
            egress: self.ports.get(0).map_or(0, |port| port.peer),
            // What a timer sends comes from state, which tunnelled traffic may have shaped.
            secret: self.ports.iter().any(|(_, port)| port.tunnelled),
            ..Meta::default()
        };
        self.activity.set_stage(stage);
        timer(self);
        self.activity.set_busy(true);
        self.waiting
            .extend(self.emitted.drain(..).map(|(_, packet)| (stage, packet)));
    }

    /// Queues the stage's output behind what waits there already, then refills the batch.
    #[cold]
    fn merge(&mut self, batch: &mut Batch) {
        let stage = self.stage;
        self.has_turned = false;
        for (position, packet) in batch.packets.drain(..).enumerate() {
            if !packet.is_gap() {
                self.waiting.push_back((stage, packet));
            }
            while let Some((_, new)) = self.emitted.pop_front_if(|(after, _)| *after <= position) {
                self.waiting.push_back((stage, new));
            }
        }
        for _ in 0..self.waiting.len() {
            let Some((behind, packet)) = self.waiting.pop_front() else {
                break;
            };
            if behind == stage && packet.side() == batch.side && batch.packets.len() < batch.room {
                batch.packets.push(packet);
            } else {
                self.waiting.push_back((behind, packet));
            }
        }
    }

    /// Takes a packet out of its batch, unless it is out already.
    #[inline]
    pub(crate) fn remove(&mut self, packet: &mut Packet) -> Option<Packet> {
        self.has_gaps = true;
        (!packet.is_gap()).then(|| packet.take())
    }

    pub(crate) fn drop_packet(&mut self, packet: &mut Packet, reason: &'static Reason) {
        if let Some(packet) = self.remove(packet) {
            self.drop_owned(self.stage, packet, reason);
        }
    }

    pub(crate) fn drop_owned(&mut self, stage: usize, packet: Packet, reason: &'static Reason) {
        self.ledger.count_drops(stage, reason, 1);
        self.pool.give(packet);
        self.step_of(stage, || Outcome::Dropped(reason.name().to_owned()));
    }

    #[inline]
    pub(super) fn step(&mut self, outcome: impl FnOnce() -> Outcome) {
        self.step_of(self.stage, outcome);
    }

    #[inline]
    pub(crate) fn step_of(&mut self, stage: usize, outcome: impl FnOnce() -> Outcome) {
        if let Some(steps) = &mut self.trace {
            let outcome = outcome();
            let is_verdict = !matches!(outcome, Outcome::Created | Outcome::Released);
            let note = self.note.take_if(|_| is_verdict);
            steps.push(TraceStep {
                stage: self.ledger.name(stage).to_owned(),
                note,
                outcome,
            });
        }
    }
}
