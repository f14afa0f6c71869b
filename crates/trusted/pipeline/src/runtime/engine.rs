//! One worker's pipeline, with no rings, threads or clock.

use std::sync::Arc;

use ravelin_control::{Counters, Outcome, TraceStep};

use super::output::deliver;
use super::{Activity, AlertQueue, LogLine, Meta, Tally, WhenFull};
use crate::alert::Sink;
use crate::context::{Ledger, NO_BUFFER};
use crate::graph::Graph;
use crate::{Batch, Context, Packet, Ports, Reason, Side, Time, Worker};

const UNCONFIGURED: &Reason = &Reason::new("unconfigured", "the enclave has no configuration");
pub(super) const NO_PORT: &Reason =
    &Reason::new("no-such-port", "the instance has no port with that number");
pub(super) const TOO_LONG: &Reason =
    &Reason::new("too-long", "the frame is longer than 9,216 bytes");

/// Takes packets through the stages, and accounts for each.
///
/// The caller [`admit`](Self::admit)s packets, calls [`run`](Self::run), and sends the
/// [`output`](Self::output).
pub struct Engine {
    pub(super) graph: Option<Box<dyn Graph>>,
    pub(super) cx: Context,
    batch: Batch,
}

impl Default for Engine {
    fn default() -> Self {
        Self::new(0, 1)
    }
}

impl Engine {
    /// The reason for a frame over [`Packet::MAX_FRAME`].
    pub const TOO_LONG: &Reason = TOO_LONG;

    /// The engine of worker `index` among `count`.
    pub fn new(index: usize, count: usize) -> Self {
        Self {
            graph: None,
            cx: Context::new(Worker::new(index, count)),
            batch: Batch::new(),
        }
    }

    /// The ports of the installed configuration.
    #[inline]
    pub fn ports(&self) -> &Ports {
        &self.cx.ports
    }

    /// A buffer for a frame that came by `port`. The caller overwrites all its bytes, and then
    /// passes it to [`Self::admit`] or [`Self::recycle`]. An `Err` goes to [`Self::refuse`].
    #[inline]
    pub fn incoming(
        &mut self,
        port: u16,
        length: usize,
        timestamp: Time,
    ) -> Result<Packet, &'static Reason> {
        let Some(from) = self.cx.ports.get(port) else {
            return Err(if self.graph.is_some() {
                NO_PORT
            } else {
                UNCONFIGURED
            });
        };
        if length > Packet::MAX_FRAME {
            return Err(TOO_LONG);
        }
        let (egress, side, secret) = (from.peer, from.side, from.tunnelled);
        self.buffer(
            length,
            Meta {
                timestamp,
                ingress: port,
                egress,
                side,
                secret,
                ..Meta::default()
            },
        )
    }

    /// A buffer that no counter knows of yet. Its bytes are stale.
    #[inline]
    pub fn buffer(&mut self, length: usize, meta: Meta) -> Result<Packet, &'static Reason> {
        self.cx.pool.take(length, meta).ok_or(NO_BUFFER)
    }

    /// Frees a buffer without counting anything.
    #[inline]
    pub fn recycle(&mut self, packet: Packet) {
        self.cx.pool.give(packet);
    }

    /// What this worker is doing.
    #[inline]
    pub fn activity(&self) -> &Arc<Activity> {
        &self.cx.activity
    }

    /// The counters that the caller keeps true for what it does outside the stages.
    #[inline]
    pub fn tally(&mut self) -> &mut Tally {
        &mut self.cx.ledger.tally
    }

    /// Counts a packet that is dropped before or after the stages.
    pub fn refuse(&mut self, reason: &'static Reason) {
        self.cx.ledger.count_drops(Ledger::RUNTIME, reason, 1);
    }

    /// The trace of a packet that [`Self::refuse`] counts.
    pub fn refusal(reason: &Reason) -> TraceStep {
        let outcome = Outcome::Dropped(reason.name().to_owned());
        TraceStep {
            stage: Ledger::RUNTIME_NAME.to_owned(),
            note: None,
            outcome,
        }
    }

    /// Queues a packet for the stages.
    #[inline]
    pub fn admit(&mut self, packet: Packet) {
        if packet.side() != self.batch.side || self.batch.packets.len() == Batch::MAX {
            self.run();
            self.batch.side = packet.side();
        }
        self.batch.packets.push(packet);
    }

    /// Takes one packet through alone, and says what became of it.
    pub fn trace(&mut self, packet: Packet) -> Vec<TraceStep> {
        self.run();
        self.admit(packet);
        self.cx.trace = Some(Vec::new());
        self.run();
        self.cx.trace.take().unwrap_or_default()
    }

    /// Takes the admitted packets, and all that they cause, through to the output.
    pub fn run(&mut self) {
        if !self.batch.packets.is_empty() {
            if self.cx.worker.count > 1 && self.graph.is_some() {
                self.cx.steer(&mut self.batch);
            }
            self.pass();
        }
        while let Some((_, next)) = (self.cx.waiting.front()).or(self.cx.transit.arriving.front()) {
            self.pass_from(next.side());
        }
        if !self.cx.direct.is_empty() {
            let mut direct = std::mem::take(&mut self.cx.direct);
            if let Some(graph) = &mut self.graph {
                self.cx.translate_replies(&mut direct, &mut **graph);
            }
            deliver(&mut self.cx, &mut direct);
            self.cx.direct = direct;
        }
    }

    /// Gives stages the gateways' names, by number.
    pub fn name_gateways(&mut self, names: Arc<[Option<String>]>) {
        self.cx.gateways = names;
    }

    /// Takes the lines that stages have logged.
    #[inline]
    pub fn log(&mut self) -> impl Iterator<Item = LogLine> {
        self.cx.log.drain(..)
    }

    /// Puts the stages' alerts in `queue` from now on.
    pub fn send_alerts_to(&mut self, queue: Arc<AlertQueue>) {
        self.cx.alerts = Sink::new(queue);
    }

    /// Says what becomes of an alert for which the queue has no room.
    pub fn when_alerts_overflow(&mut self, when_full: WhenFull) {
        self.cx.alerts.when_full = when_full;
    }

    /// Takes the alerts, where no other thread does.
    pub fn alerts(&mut self) -> Vec<ravelin_control::Alert> {
        self.cx.alerts.take()
    }

    /// The packet counters; ports, heap and version are the caller's to add. With several workers
    /// `held` has a meaning only as their wrapping sum.
    pub fn counters(&self) -> Counters {
        let Tally {
            received,
            created,
            sent,
            consumed,
        } = self.cx.ledger.tally;
        let held = (self.cx.shelf.len() + self.cx.output.len() + self.batch.packets.len()) as u64;
        let held = held.wrapping_add(self.cx.transit.balance);
        let stages = self.cx.ledger.counters();
        Counters {
            received,
            created,
            sent,
            consumed,
            held,
            stages,
            ..Counters::default()
        }
    }

    fn pass_from(&mut self, side: Side) {
        self.batch.side = side;
        self.pass();
    }

    fn pass(&mut self) {
        match &mut self.graph {
            Some(graph) => graph.run(&mut self.batch, &mut self.cx),
            None => {
                for packet in self.batch.packets.drain(..) {
                    self.cx.drop_owned(Ledger::RUNTIME, packet, UNCONFIGURED);
                }
            }
        }
        deliver(&mut self.cx, &mut self.batch.packets);
    }
}
