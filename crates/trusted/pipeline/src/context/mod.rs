//! What a stage can do besides passing and dropping.

mod activity;
mod flow;
mod held;
mod ledger;
mod log;
mod origin;
mod transit;
mod translated;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use activity::Activity;
pub use held::Held;
use held::Shelf;
pub(crate) use ledger::Ledger;
pub use ledger::Tally;
pub use log::LogLine;
pub use origin::Origin;
use ravelin_control::{Outcome, TraceStep};
pub use transit::Parcel;
use transit::Transit;
pub(crate) use translated::Translators;

use crate::alert::Sink;
use crate::packet::{Meta, Pool};
use crate::{Alert, Packet, Ports, Reason, Side, Time, Verdict, Worker};

pub(crate) const NO_BUFFER: &Reason = &Reason::new("no-buffer", "every packet buffer is in use");
pub(crate) const ORPHANED: &Reason =
    &Reason::new("orphaned", "a reload removed the stage that it waited for");
const HOLD_FULL: &Reason = &Reason::new("hold-full", "too many packets are held already");
const IN_CLEAR: &Reason = &Reason::new(
    "reply-in-clear",
    "the answer to a decrypted packet would leave unsealed",
);
const GONE: &Reason = &Reason::new("gone", "the packet was consumed or held already");

/// A stage's view of its worker. Nothing here allocates or leaves the enclave.
///
/// A packet made here takes its ports, side and timestamp from the one being decided. In a timer
/// it comes from inside, by port 0.
pub struct Context {
    pub(crate) now: Time,
    pub(crate) ports: Arc<Ports>,
    /// Gateways' names, by number.
    pub(crate) gateways: Arc<[Option<String>]>,
    pub(crate) pool: Pool,
    pub(crate) ledger: Ledger,
    pub(crate) activity: Arc<Activity>,
    pub(crate) shelf: Shelf,
    /// A replay runs until then.
    pub(crate) busy_until: Time,
    pub(crate) worker: Worker,
    pub(crate) transit: Transit,
    /// Packets on their way to the ports.
    pub(crate) output: Vec<Packet>,
    /// Packets that skip the remaining stages.
    pub(crate) direct: Vec<Packet>,
    /// Packets that have crossed a stage, and for which the batch was full or of the other side.
    pub(crate) waiting: VecDeque<(usize, Packet)>,
    pub(crate) log: Vec<LogLine>,
    pub(crate) alerts: Sink,
    /// The steps so far, while a traced packet crosses alone.
    pub(crate) trace: Option<Vec<TraceStep>>,
    /// New packets of the running stage, each with the position of the packet that it follows.
    emitted: VecDeque<(usize, Packet)>,
    stage: usize,
    position: usize,
    pub(crate) cause: Meta,
    has_gaps: bool,
    /// A packet of the batch has changed sides.
    has_turned: bool,
    note: Option<String>,
}

impl Context {
    /// The longest that a packet can be held.
    pub const MAX_HOLD: Duration = Duration::from_secs(120);

    /// The time. It never runs backwards.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// The instance's ports.
    #[inline]
    pub fn ports(&self) -> &Ports {
        &self.ports
    }

    /// The name of the credential of a [`Packet::gateway`].
    #[inline]
    pub fn gateway_name(&self, gateway: u8) -> Option<&str> {
        self.gateways.get(usize::from(gateway))?.as_deref()
    }

    /// Asks for one call of this stage's [`timer`](crate::Pipeline::timer). The earliest request
    /// wins, and the call clears it.
    pub fn wake_at(&mut self, time: Time) {
        self.ledger.wake_at(self.stage, time);
    }

    /// As [`wake_at`](Self::wake_at), for work that is owed on packets that have gone on. A replay
    /// does not end before `time`.
    pub fn finish_at(&mut self, time: Time) {
        self.busy_until = self.busy_until.max(time.min(self.now + Self::MAX_HOLD));
        self.wake_at(time);
    }

    /// Makes a packet of `length` zero bytes, which `build` fills. It follows the packet being
    /// decided to the next stage. If `build` fails, nothing is made.
    pub fn create(&mut self, length: usize, build: impl FnOnce(&mut Packet) -> Verdict) -> Verdict {
        self.create_from(self.cause.side, length, build)
    }

    /// As [`create`](Self::create), for a packet that travels as if it came from `side`.
    pub fn create_from(
        &mut self,
        side: Side,
        length: usize,
        build: impl FnOnce(&mut Packet) -> Verdict,
    ) -> Verdict {
        let packet = self.make(Meta { side, ..self.cause }, length, build)?;
        self.emitted.push_back((self.position, packet));
        Ok(())
    }

    /// As [`create`](Self::create), but the packet skips every other stage and goes back to where
    /// the one being decided came from. Only the stages that [translated](Self::mark_translated)
    /// that one see it, so build it from the addresses as they are now.
    pub fn reply(&mut self, length: usize, build: impl FnOnce(&mut Packet) -> Verdict) -> Verdict {
        self.may_send_by(self.cause.ingress)?;
        let meta = Meta {
            side: self.cause.side.opposite(),
            ..self.cause
        };
        let packet = self.make(
            Meta {
                egress: meta.ingress,
                ..meta
            },
            length,
            build,
        )?;
        self.direct.push(packet);
        Ok(())
    }

    /// As [`create`](Self::create), but the packet skips every other stage and leaves by `port`.
    pub fn send(
        &mut self,
        port: u16,
        length: usize,
        build: impl FnOnce(&mut Packet) -> Verdict,
    ) -> Verdict {
        self.may_send_by(port)?;
        let packet = self.make(
            Meta {
                egress: port,
                translators: Translators::default(),
                ..self.cause
            },
            length,
            build,
        )?;
        self.direct.push(packet);
        Ok(())
    }

    /// Makes a copy of `packet` that goes on to the next stage, and returns it to be changed.
    pub fn copy(&mut self, packet: &Packet) -> Result<&mut Packet, &'static Reason> {
        let copy = self.make(packet.meta, packet.len(), |copy| {
            copy.bytes_mut().copy_from_slice(packet.bytes());
            Ok(())
        })?;
        Ok(self.emit(copy))
    }

    /// Ends a packet that has done its job, such as a question that was answered. It is not a
    /// drop. Afterwards `packet` is empty and its verdict is ignored.
    pub fn consume(&mut self, packet: &mut Packet) {
        if let Some(packet) = self.remove(packet) {
            self.ledger.tally.consumed += 1;
            self.pool.give(packet);
            self.step(|| Outcome::Consumed);
        }
    }

    /// Keeps a packet for at most `limit`, after which it is dropped as `held-too-long`.
    /// Afterwards `packet` is empty and its verdict is ignored.
    ///
    /// A worker holds 1,024 packets at most. Beyond that this fails and `packet` stays as it is.
    pub fn hold(&mut self, packet: &mut Packet, limit: Duration) -> Result<Held, &'static Reason> {
        if self.shelf.is_full() {
            return Err(HOLD_FULL);
        }
        let packet = self.remove(packet).ok_or(GONE)?;
        self.step(|| Outcome::Held);
        Ok(self
            .shelf
            .put(packet, self.stage, self.now + limit.min(Self::MAX_HOLD)))
    }

    /// Looks at a held packet, unless its time ran out. If it came through a tunnel, whatever the
    /// stage goes on to make for the packet being decided counts as tunnelled traffic too.
    pub fn held(&mut self, held: &Held) -> Option<&Packet> {
        let packet = self.shelf.get(held)?;
        self.cause.secret |= packet.meta.secret;
        Some(packet)
    }

    /// Lets a held packet go on to the next stage, unless its time ran out, and returns it to be
    /// changed.
    pub fn release(&mut self, held: Held) -> Option<&mut Packet> {
        let mut packet = self.shelf.take(held)?;
        packet.meta.timestamp = self.now;
        self.step(|| Outcome::Released);
        Some(self.emit(packet))
    }

    /// Drops a held packet.
    pub fn discard(&mut self, held: Held, reason: &'static Reason) {
        if let Some(packet) = self.shelf.take(held) {
            self.drop_owned(self.stage, packet, reason);
        }
    }

    /// Ends a held packet as [`consume`](Self::consume) does.
    pub fn consume_held(&mut self, held: Held) {
        if let Some(mut packet) = self.shelf.take(held) {
            self.consume(&mut packet);
        }
    }

    /// Sends a line to the owner: `cx.log(format_args!("{source} is over its limit"))`.
    ///
    /// Each stage of each worker may log 10 lines a second, in bursts of 20, of 240 bytes each.
    /// The next line says how many were held back.
    pub fn log(&mut self, message: fmt::Arguments<'_>) {
        let room = self.log.len() < self.log.capacity();
        if let Some((stage, suppressed)) = self.ledger.admit_log(self.stage, self.now, room) {
            self.log
                .push(LogLine::new(self.now, stage, suppressed, message));
        }
    }

    /// Sends an alert to the owner, with the time and port of the packet being decided.
    ///
    /// If alerts come faster than the owner takes them, some are lost and counted, and a gap in
    /// their numbers shows where. A replay and a test lose none.
    pub fn alert(&mut self, alert: Alert<'_>) {
        let (stage, received) = (self.ledger.name(self.stage), self.ledger.tally.received);
        self.alerts.raise(&alert, stage, &self.cause, received);
    }

    /// Explains the verdict in a trace, such as by naming the rule that matched. It is formatted
    /// only if the packet is traced.
    #[inline(always)]
    pub fn note(&mut self, note: fmt::Arguments<'_>) {
        #[cold]
        fn keep(cx: &mut Context, note: fmt::Arguments<'_>) {
            cx.note = Some(note.to_string());
        }
        if self.is_tracing() {
            keep(self, note);
        }
    }

    /// Whether the packet being decided is traced: worth asking before work for a
    /// [`note`](Self::note).
    #[inline]
    pub fn is_tracing(&self) -> bool {
        self.trace.is_some()
    }

    fn may_send_by(&self, port: u16) -> Verdict {
        match self.cause.decrypted && port == self.cause.ingress {
            true => Err(IN_CLEAR),
            false => Ok(()),
        }
    }

    fn make(
        &mut self,
        meta: Meta,
        length: usize,
        build: impl FnOnce(&mut Packet) -> Verdict,
    ) -> Result<Packet, &'static Reason> {
        let mut packet = self.pool.take(length, meta).ok_or(NO_BUFFER)?;
        packet.bytes_mut().fill(0);
        if let Err(reason) = build(&mut packet) {
            self.pool.give(packet);
            return Err(reason);
        }
        self.ledger.tally.created += 1;
        self.step(|| Outcome::Created);
        Ok(packet)
    }

    fn emit(&mut self, packet: Packet) -> &mut Packet {
        &mut self.emitted.push_back_mut((self.position, packet)).1
    }
}
