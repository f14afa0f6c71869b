//! `kind = "patterns"`: looks for literals and regular expressions in each packet's payload.
//!
//! To use it in Rust, give your settings a field of type `Shared<Set>`, and pass that to
//! [`Patterns::new`].

mod needles;
mod regex;
mod set;
mod settings;
mod simulation;
#[cfg(test)]
mod tests;

use ravelin::Malformed;
use ravelin::config::Shared;
use ravelin::prelude::*;
use ravelin::state::{Record, Records, Saved};
use set::Search;
pub use set::Set;
use settings::Action;

/// Only `action = "drop"` drops it.
const MATCHED: &Reason = &Reason::new("pattern", "the payload holds one of the patterns");

/// Counts the packets that hold each pattern, and may drop them.
///
/// # Drop reasons from libraries
///
/// - `truncated`, `tiny-fragment`, `malformed-…`, `too-many-…`: the payload could not be found, and
///   the action is `drop`
pub struct Patterns {
    set: Shared<Set>,
    search: Search,
    /// Packets, by pattern.
    hits: Vec<u64>,
    /// Packets with any pattern.
    matched: u64,
}

/// A pattern's label, or none for any pattern, and its packets.
#[derive(serde::Serialize, serde::Deserialize)]
struct Hits(Option<String>, u64);

impl Record for Hits {
    const NAME: &str = "hits";
    const VERSION: u16 = 1;
}

impl Patterns {
    /// One worker's instance.
    pub fn new(set: &Shared<Set>) -> Self {
        Self {
            search: Search::new(set),
            hits: vec![0; set.labels.len()],
            matched: 0,
            set: set.clone(),
        }
    }

    /// The patterns that have matched: each one's number, label and packets.
    fn rows(&self) -> impl Iterator<Item = (u64, &str, u64)> {
        let rows = (0..).zip(&self.set.labels).zip(&self.hits);
        let rows = rows.filter(|(_, hits)| **hits > 0);
        rows.map(|((number, label), hits)| (number, &**label, *hits))
    }

    fn add(&mut self, label: &str, packets: u64) {
        let position = self.set.positions.get(label);
        if let Some(hits) = position.and_then(|position| self.hits.get_mut(*position)) {
            *hits = hits.wrapping_add(packets);
        }
    }
}

impl Pipeline for Patterns {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let drops = self.set.action == Action::Drop;
        let payload = match payload(packet) {
            Ok([]) => return Ok(()),
            Ok(payload) => payload,
            Err(fault) if drops => return Err(fault.into()),
            Err(_) => return Ok(()),
        };
        let mut first = usize::MAX;
        self.set.find(payload, &mut self.search, |pattern| {
            first = first.min(pattern);
            if let Some(hits) = self.hits.get_mut(pattern) {
                *hits = hits.wrapping_add(1);
            }
        });
        let Some(label) = self.set.labels.get(first) else {
            return Ok(());
        };
        cx.note(format_args!("{label}"));
        self.matched = self.matched.wrapping_add(1);
        if drops { Err(MATCHED) } else { Ok(()) }
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        handlers.number("matched", "packets that held any pattern", self.matched);
        let rows = self.rows().map(|(_, label, packets)| (label, packets));
        handlers.table("patterns", "packets that held each pattern, if any", rows);
        handlers.action("reset", "count from zero again", |_| {
            self.hits.fill(0);
            self.matched = 0;
            Ok(())
        });
    }

    fn take_over(&mut self, old: &mut Self) {
        self.matched = old.matched;
        for (_, label, packets) in old.rows() {
            self.add(label, packets);
        }
    }

    fn save(&mut self, cursor: u64, records: &mut Records, _: &Context) -> Option<u64> {
        for (number, label, packets) in self.rows().skip_while(|row| row.0 < cursor) {
            if records.is_full() {
                return Some(number);
            }
            records.put(&Hits(Some(label.into()), packets));
        }
        records.put(&Hits(None, self.matched));
        None
    }

    fn restore(&mut self, saved: &Saved<'_>, _: &mut Context) {
        match saved.get_once() {
            Some(Hits(Some(label), packets)) => self.add(&label, packets),
            Some(Hits(None, packets)) => self.matched = self.matched.wrapping_add(packets),
            None => {}
        }
    }
}

/// What follows the last header that is known.
fn payload(packet: &Packet) -> Result<&[u8], Malformed> {
    match packet.ip()? {
        Some(ip) => ip.data(),
        None => Ok(packet.ethernet()?.payload()),
    }
}
