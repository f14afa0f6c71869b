//! `kind = "firewall"`: allows, drops or rejects each packet by the first rule that matches it.
//!
//! ```
//! use ravelin::config::Shared;
//! use ravelin::filter::{Filter, Scope};
//! use ravelin_functions::firewall::{Action, Firewall, Rules};
//!
//! let scope = Scope::default().with_states();
//! let filter = Filter::parse_in("established or from inside", &scope)?;
//! let rules = Rules::new(Action::Drop, [(Action::Allow, filter)]);
//! let firewall = Firewall::new(&Shared::new(rules));
//! # Ok::<(), ravelin::filter::Error>(())
//! ```
//!
//! To read the rules from a configuration, give your settings a field of type `Shared<Rules>`.

mod connection;
mod connections;
mod hits;
mod inspect;
mod reject;
mod rules;
mod saved;
mod sets;
mod settings;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display};

use ravelin::config::Shared;
use ravelin::filter::{Match, Probe};
use ravelin::fragments::Reassembler;
use ravelin::prelude::*;
use ravelin::state::{Records, Saved};
use ravelin::table::Hint;
pub use rules::{Action, Rules};

use self::connections::{Connections, Sighting};
use self::hits::Hits;
use self::reject::Rejecter;
use self::rules::Decision;

const BY_RULE: &Reason = &Reason::new("rule", "a `drop` rule matched");
const BY_DEFAULT: &Reason = &Reason::new("default", "no rule matched, and the default is `drop`");
/// It counts whether or not an answer was sent.
const REJECTED: &Reason = &Reason::new("rejected", "a `reject` rule or default applied");

/// A firewall that counts what each rule decides, and tracks connections if a rule asks about them.
///
/// # Drop reasons from libraries
///
/// - `table-full`: it was allowed, and there is no room for its connection
/// - `truncated`, `tiny-fragment`, `malformed-…`, `too-many-…`: a rule could not judge it, and no
///   earlier rule had matched
/// - `fragment-overlap`, `duplicate-fragment`, `malformed-fragment`, `bad-checksum`,
///   `reassembly-…`: its datagram could not be reassembled
#[derive(Debug)]
pub struct Firewall {
    rules: Shared<Rules>,
    hits: Hits,
    connections: Option<Connections>,
    fragments: Option<Reassembler>,
    rejecter: Rejecter,
}

impl Firewall {
    /// One worker's instance.
    pub fn new(rules: &Shared<Rules>) -> Self {
        Self {
            rules: rules.clone(),
            hits: Hits::new(rules),
            connections: rules.tracking.map(Connections::new),
            fragments: rules.reassembles.then(Reassembler::new),
            rejecter: Rejecter::new(rules.rejects_per_second),
        }
    }

    fn gather_and_judge(&mut self, packet: &mut Packet, hint: Hint, cx: &mut Context) -> Verdict {
        let Some(fragments) = &mut self.fragments else {
            return self.judge(packet, 1, hint, cx);
        };
        let Some(datagram) = fragments.gather(packet, cx)? else {
            return Ok(());
        };
        let verdict = self.judge(packet, datagram.fragments().max(1), hint, cx);
        match &mut self.fragments {
            Some(fragments) => fragments.release(datagram, verdict, packet, cx),
            None => verdict,
        }
    }

    /// A packet changes its connection only if the rules allow it.
    fn judge(&mut self, packet: &Packet, pieces: usize, hint: Hint, cx: &mut Context) -> Verdict {
        let connections = self.connections.as_mut();
        let sighting = connections.map(|connections| connections.look(packet, hint, cx.now()));
        let state = sighting.as_ref().map(Sighting::state).unwrap_or_default();
        let probe = Probe::new(packet).with_state(state);
        let found = self.rules.classifier.first(probe);
        self.decide(found, packet, pieces, sighting, cx)?;
        match (&mut self.connections, sighting) {
            (Some(connections), Some(sighting)) => connections.admit(sighting, cx),
            _ => Ok(()),
        }
    }

    /// `packet` came in so many `pieces`.
    #[inline(always)]
    fn decide(
        &mut self,
        found: Match,
        packet: &Packet,
        pieces: usize,
        sighting: Option<Sighting>,
        cx: &mut Context,
    ) -> Verdict {
        let Decision { action, logs } = self.rules.decision(found.position());
        if logs || cx.is_tracing() {
            self.report(found, logs, packet, sighting, cx);
        }
        found.judged()?;
        self.hits
            .add(found.position(), pieces as u64, packet.len() as u64);
        match action {
            Action::Allow => Ok(()),
            Action::Drop if found.position() < self.rules.len() => Err(BY_RULE),
            Action::Drop => Err(BY_DEFAULT),
            Action::Reject => {
                // An answer to a stray segment would end the connection that it strayed from.
                if !sighting.as_ref().is_some_and(Sighting::is_stray) {
                    self.rejecter.answer(packet, cx);
                }
                Err(REJECTED)
            }
        }
    }

    #[cold]
    fn report(
        &self,
        found: Match,
        logs: bool,
        packet: &Packet,
        sighting: Option<Sighting>,
        cx: &mut Context,
    ) {
        let state = fmt::from_fn(|f| sighting.iter().try_for_each(|it| write!(f, " [{it}]")));
        let (position, judged) = (found.position(), found.judged().is_ok());
        let doubt = if judged { "" } else { " cannot judge" };
        let (name, text) = (self.rules.name(position), self.rules.text(position));
        cx.note(format_args!("{name}{doubt}: {text}{state}"));
        if logs && judged {
            let action = self.rules.decision(position).action;
            let (side, summary) = (side_name(packet.side()), packet.summary());
            cx.log(format_args!(
                "{name}: {action} from {side}{state}: {summary}"
            ));
        }
    }
}

impl Pipeline for Firewall {
    #[inline]
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        self.gather_and_judge(packet, Hint::default(), cx)
    }

    fn batch(&mut self, batch: &mut Batch, cx: &mut Context) {
        // A packet's state may depend on the packet before it, so these go one at a time.
        if let Some(connections) = &self.connections {
            let mut hints = connections.prefetch(batch);
            return batch.each(cx, |packet, cx| {
                self.gather_and_judge(packet, hints.pop(), cx)
            });
        }
        if self.fragments.is_some() {
            return batch.each(cx, |packet, cx| self.packet(packet, cx));
        }
        let mut probes = [Probe::default(); Batch::MAX];
        let places = probes.iter_mut().zip(batch.iter());
        let count = places
            .map(|(probe, packet)| *probe = Probe::new(packet))
            .count();
        let mut matches = [Match::default(); Batch::MAX];
        let probes = probes.get(..count).unwrap_or_default();
        self.rules.classifier.first_of_each(probes, &mut matches);
        let mut matches = matches.iter();
        batch.each(cx, |packet, cx| match matches.next() {
            Some(found) => self.decide(*found, packet, 1, None, cx),
            None => self.packet(packet, cx),
        });
    }

    fn timer(&mut self, cx: &mut Context) {
        self.connections.iter_mut().for_each(|it| it.expire(cx));
        self.fragments.iter_mut().for_each(|it| it.expire(cx));
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        self.hits.handlers(&self.rules, handlers);
        if let Some(connections) = &mut self.connections {
            connections.handlers(&self.rules.scope, handlers);
        }
    }

    fn take_over(&mut self, old: &mut Self) {
        self.hits
            .take_over(&old.hits, self.rules.shared_with(&old.rules));
        if let (Some(new), Some(old)) = (&mut self.connections, &mut old.connections) {
            new.take_over(old);
        }
        if let (Some(new), Some(old)) = (&mut self.fragments, &mut old.fragments) {
            new.take_over(old);
        }
    }

    fn save(&mut self, cursor: u64, records: &mut Records, cx: &Context) -> Option<u64> {
        // The cursor runs through the rules and the default, then through the connections.
        let counters = self.rules.len() as u64 + 1;
        self.hits.save(&self.rules, cursor, records).or_else(|| {
            let connections = self.connections.as_ref()?;
            let next = connections.save(cursor.saturating_sub(counters), records, cx)?;
            Some(counters + next)
        })
    }

    fn restore(&mut self, saved: &Saved<'_>, cx: &mut Context) {
        self.hits.restore(&self.rules, saved);
        if let Some(connections) = &mut self.connections {
            connections.restore(saved, cx);
        }
    }
}

fn side_name(side: Side) -> impl Display {
    match side {
        Side::Inside => "inside",
        Side::Outside => "outside",
    }
}
