//! Which packets may leave the engine, and what becomes of them.

use ravelin_control::Outcome;

use super::Engine;
use super::engine::{NO_PORT, TOO_LONG};
use crate::context::Ledger;
use crate::{Context, Packet, Ports, Reason};

const WOULD_LEAK: &Reason = &Reason::new(
    "would-leak",
    "tunnelled traffic may not leave by a port without `clear_exit`",
);

/// What became of a packet of the output.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    /// It left as it was.
    Sent,
    /// It went into a datagram of a tunnel or a link.
    Sealed,
    /// It could not leave.
    Dropped(&'static Reason),
}

impl Engine {
    /// Packets to send, oldest first. Each has a port that exists and may carry it.
    #[inline]
    pub fn output(&self) -> &[Packet] {
        &self.cx.output
    }

    /// Counts the first `count` packets of the output as sent, and frees them.
    #[inline]
    pub fn sent(&mut self, count: usize) {
        let Context {
            output,
            pool,
            ledger,
            ..
        } = &mut self.cx;
        let count = count.min(output.len());
        ledger.tally.sent += count as u64;
        output.drain(..count).for_each(|packet| pool.give(packet));
    }

    /// Gives the output to `send`, in order, until that has no room and returns `None`.
    #[inline]
    pub fn dispose(&mut self, mut send: impl FnMut(&mut Packet) -> Option<Fate>) {
        self.dispose_runs(|packet, _| Some((send(packet)?, 0)));
    }

    /// As [`Self::dispose`], but `send` also sees the packets that follow, and says how many of
    /// them have shared the first one's fate.
    #[inline]
    pub fn dispose_runs(
        &mut self,
        mut send: impl FnMut(&mut Packet, &[Packet]) -> Option<(Fate, usize)>,
    ) {
        let Context {
            output,
            pool,
            ledger,
            ..
        } = &mut self.cx;
        let mut done = 0;
        while let Some((first, rest)) = output.get_mut(done..).and_then(<[_]>::split_first_mut)
            && let Some((fate, more)) = send(first, rest)
        {
            let count = 1 + more.min(rest.len());
            count_fate(ledger, fate, count as u64);
            done += count;
        }
        output.drain(..done).for_each(|packet| pool.give(packet));
    }

    /// Takes out of the output each packet to which `send` gives a fate. The rest keep their order.
    #[inline]
    pub fn divert(&mut self, mut send: impl FnMut(&Packet) -> Option<Fate>) {
        let Context {
            output,
            pool,
            ledger,
            ..
        } = &mut self.cx;
        let taken = output.extract_if(.., |packet| {
            let fate = send(packet);
            fate.inspect(|fate| count_fate(ledger, *fate, 1)).is_some()
        });
        taken.for_each(|packet| pool.give(packet));
    }
}

#[inline(always)]
fn count_fate(ledger: &mut Ledger, fate: Fate, count: u64) {
    match fate {
        Fate::Sent => ledger.tally.sent += count,
        Fate::Sealed => ledger.tally.consumed += count,
        Fate::Dropped(reason) => ledger.count_drops(Ledger::RUNTIME, reason, count),
    }
}

/// Moves packets that have crossed the stages to the output, if they may leave.
#[inline]
pub(super) fn deliver(cx: &mut Context, packets: &mut Vec<Packet>) {
    let may_leave = |packet| refusal(&cx.ports, packet).is_none();
    if !cx.is_tracing() && packets.iter().all(may_leave) {
        return cx.output.append(packets);
    }
    for packet in packets.drain(..) {
        let egress = packet.egress();
        match refusal(&cx.ports, &packet) {
            Some(reason) => cx.drop_owned(Ledger::RUNTIME, packet, reason),
            None => {
                cx.output.push(packet);
                cx.step_of(Ledger::RUNTIME, || Outcome::Sent(egress));
            }
        }
    }
}

#[inline]
fn refusal(ports: &Ports, packet: &Packet) -> Option<&'static Reason> {
    match ports.get(packet.egress()) {
        None => Some(NO_PORT),
        Some(_) if packet.len() > Packet::MAX_FRAME => Some(TOO_LONG),
        Some(port) if packet.meta.secret && !port.tunnelled && !port.clear_exit => Some(WOULD_LEAK),
        Some(_) => None,
    }
}
