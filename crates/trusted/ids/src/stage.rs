//! The stage.

use std::fmt;

use ravelin::config::Shared;
use ravelin::headers::Ip;
use ravelin::prelude::*;
use ravelin::state::{Records, Saved};

use crate::decode::{Layer, Seen};
use crate::detect::Counters;
use crate::fragments::{self, Fragments, Gathered};
use crate::reasons::{BLOCKED, CONFLICT, NO_MEMORY, TOO_DEEP};
use crate::tracker::Tracker;
use crate::{Rules, snapshot};

const MAX_TUNNELS: usize = 4;

/// An intrusion detector. It changes no packet, and drops none unless it has a `drop` rule.
///
/// # Drop reasons from libraries
///
/// - `table-full`: there was no room for its flow
/// - `malformed-…`: it is a fragment that makes no datagram, or has a malformed IPv6 extension
///   header
/// - `too-many-tags`, `too-many-extensions`: it has more than 8 VLAN tags or 16 IPv6 extension
///   headers
pub struct Ids {
    rules: Shared<Rules>,
    tracker: Tracker,
    fragments: Fragments,
    /// Room for a reassembled datagram at each depth of tunnels.
    datagrams: [Vec<u8>; MAX_TUNNELS + 1],
}

impl Ids {
    /// One worker's instance.
    pub fn new(rules: &Shared<Rules>) -> Self {
        Self {
            rules: rules.clone(),
            tracker: Tracker::new(rules),
            fragments: Fragments::new(),
            datagrams: std::array::from_fn(|_| Vec::with_capacity(fragments::MAX_LENGTH)),
        }
    }

    /// What an instance takes besides its flows and their buffers.
    pub(crate) fn fixed_memory(rules: usize) -> usize {
        Tracker::fixed_memory(rules)
            + Fragments::memory()
            + (MAX_TUNNELS + 1) * fragments::MAX_LENGTH
    }

    /// Inspects an IP packet, the datagram that it completes, and what either of them carries.
    fn layer(
        &mut self,
        layer: Layer<'_>,
        depth: usize,
        reassembled: bool,
        frame: &Packet,
        cx: &mut Context,
    ) -> Verdict {
        if depth > MAX_TUNNELS {
            return self.doubt(TOO_DEEP);
        }
        let mut seen = Seen::new(layer);
        (seen.reassembled, seen.tunnelled) = (reassembled, depth > 0);
        let inner = layer
            .ip
            .fragment()
            .is_none()
            .then(|| layer.inner())
            .flatten();
        if matches!(inner, Some(Ok(_))) {
            // It is searched as the inner packet's.
            seen.payload = &[];
        }
        let is_checked = self.rules.options.verify_checksums
            && (seen.tcp.is_some() || layer.ip.fragment().is_some());
        seen.is_intact = !is_checked || layer.ip.has_valid_checksums();
        self.tracker.inspect(&self.rules, &seen, frame, cx)?;
        match layer.ip.fragment() {
            None => inner.map_or(Ok(()), |inner| match inner {
                Ok(inner) => self.layer(inner, depth + 1, false, frame, cx),
                Err(malformed) => self.doubt(malformed.reason()),
            }),
            Some(_) if seen.is_intact && !reassembled => self.gather(layer, depth, frame, cx),
            Some(_) => self.doubt(ravelin::Malformed::Ip.reason()),
        }
    }

    #[cold]
    fn gather(
        &mut self,
        layer: Layer<'_>,
        depth: usize,
        frame: &Packet,
        cx: &mut Context,
    ) -> Verdict {
        let mut whole = self
            .datagrams
            .get_mut(depth)
            .map(std::mem::take)
            .unwrap_or_default();
        let kit = &mut self.tracker.kit;
        let verdict = match self.fragments.add(
            &layer.ip,
            layer.zone,
            cx.now(),
            self.rules.inline,
            &mut kit.pool,
            &mut whole,
        ) {
            Gathered::Partly => Ok(()),
            Gathered::Blocked => self.doubt(BLOCKED),
            Gathered::NoRoom => self.doubt(NO_MEMORY),
            Gathered::Conflict => {
                kit.counters.overlaps += 1;
                self.doubt(CONFLICT)
            }
            Gathered::Whole(key) => match Ip::parse(&whole) {
                Ok(ip) => self.layer(Layer { ip, ..layer }, depth, true, frame, cx),
                Err(malformed) => self.doubt(malformed.reason()),
            }
            .inspect_err(|_| {
                self.fragments
                    .block(key, cx.now(), &mut self.tracker.kit.pool)
            }),
        };
        if let Some(room) = self.datagrams.get_mut(depth) {
            *room = whole;
        }
        verdict
    }

    /// The verdict on a packet that cannot be judged.
    fn doubt(&self, reason: &'static Reason) -> Verdict {
        if self.rules.inline {
            Err(reason)
        } else {
            Ok(())
        }
    }

    fn set_timer(&self, cx: &mut Context) {
        cx.wake_at(self.tracker.next_expiry().min(self.fragments.next_expiry()));
    }
}

impl fmt::Debug for Ids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ids")
            .field("rules", &self.rules)
            .finish_non_exhaustive()
    }
}

impl Pipeline for Ids {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let layer = match Layer::of_frame(packet.bytes()) {
            Some(Ok(layer)) => layer,
            Some(Err(malformed)) => return self.doubt(malformed.reason()),
            None => return Ok(()),
        };
        if self.tracker.kit.pool.is_low() {
            self.fragments.evict(&mut self.tracker.kit.pool);
            self.tracker.reclaim(&self.rules, cx);
        }
        let verdict = self.layer(layer, 0, false, packet, cx);
        self.set_timer(cx);
        verdict
    }

    fn timer(&mut self, cx: &mut Context) {
        self.tracker.expire(&self.rules, cx);
        self.fragments.expire(cx.now(), &mut self.tracker.kit.pool);
        self.set_timer(cx);
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        let kit = &mut self.tracker.kit;
        let matched = self
            .rules
            .list
            .iter()
            .zip(&kit.matches)
            .filter(|(_, count)| **count > 0);
        let rows = matched
            .map(|(rule, &count)| (format!("{}: {}", rule.id.sid, rule.about.message), count));
        handlers.table("matches", "matches of each rule that has had one", rows);
        let counters = kit.counters;
        handlers.number("alerts", "alerts raised", counters.alerts);
        let help = "alerts held back by thresholds and limits";
        handlers.number("suppressed", help, counters.suppressed);
        let help = "flows in the table";
        handlers.number("flows", help, self.tracker.flows.len() as u64);
        handlers.number(
            "capacity",
            "flows that fit",
            self.tracker.flows.capacity() as u64,
        );
        let help = "packets whose flow found the table full";
        handlers.number("untracked", help, counters.untracked);
        handlers.number("memory", "bytes of buffers in use", kit.pool.lent() as u64);
        let help = "times that a flow lost its buffers to others";
        handlers.number("reclaimed", help, counters.reclaimed);
        let help = "times that data could not be kept";
        handlers.number("no-memory", help, kit.pool.refusals);
        handlers.number("gaps", "holes in streams that were given up", counters.gaps);
        let help = "segments and fragments that contradict earlier ones";
        handlers.number("overlaps", help, counters.overlaps);
        let help = "TCP segments left out of their streams";
        handlers.number("bad-checksums", help, counters.bad_checksums);
        let help = "messages of HTTP, TLS or DNS that could not be read";
        handlers.number("unparsed", help, counters.unparsed);
        let help = "times that a rule ran out of work";
        handlers.number("match-limit", help, counters.capped);
        handlers.action("reset", "count from zero again", |_| {
            kit.matches.fill(0);
            (kit.counters, kit.pool.refusals) = (Counters::default(), 0);
            Ok(())
        });
    }

    fn take_over(&mut self, old: &mut Self) {
        self.tracker.take_over(&mut old.tracker, &self.rules);
        std::mem::swap(&mut self.fragments, &mut old.fragments);
        for (index, &count) in old
            .tracker
            .kit
            .matches
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0)
        {
            if let Some(rule) = old.rules.list.get(index) {
                self.tracker.kit.add_matches(&self.rules, rule.id, count);
            }
        }
    }

    fn save(&mut self, cursor: u64, records: &mut Records, cx: &Context) -> Option<u64> {
        snapshot::save(&self.rules, &self.tracker, cursor, records, cx.now())
    }

    fn restore(&mut self, saved: &Saved<'_>, cx: &mut Context) {
        snapshot::restore(&self.rules, &mut self.tracker, saved, cx);
    }
}
