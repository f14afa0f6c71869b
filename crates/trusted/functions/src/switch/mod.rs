//! The Ethernet switch.

mod forward;
mod settings;
mod stations;
#[cfg(test)]
mod tests;
mod vlans;

use ravelin::config::Shared;
use ravelin::prelude::*;
use ravelin::state::{Records, Saved};
use ravelin::table::Hint;

pub use self::settings::Rules;
use self::stations::Stations;
use crate::news::Follower;

/// `kind = "switch"`: sends each frame to the port of its destination, which it learns or is told,
/// and floods the others.
///
/// It chooses the port, so it belongs at the end of a pipeline.
///
/// # Drop reasons from libraries
///
/// - `no-buffer`: flooding used up the buffers
pub struct Switch {
    rules: Shared<Rules>,
    stations: Stations,
    flooded: u64,
}

/// Where a frame's stations probably are in the tables.
#[derive(Clone, Copy, Default)]
struct Hints {
    source: Hint,
    destination: Hint,
    fixed: Hint,
}

impl Switch {
    /// One worker's switch.
    pub fn new(rules: &Shared<Rules>) -> Self {
        Self {
            rules: rules.clone(),
            stations: Stations::new(rules),
            flooded: 0,
        }
    }
}

impl Pipeline for Switch {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        self.stations.catch_up(cx);
        let arrival = self.rules.admit(packet)?;
        self.forward(packet, arrival, Hints::default(), cx)
    }

    fn batch(&mut self, batch: &mut Batch, cx: &mut Context) {
        self.stations.catch_up(cx);
        let mut arrivals = [Err(vlans::NOT_A_MEMBER); Batch::MAX];
        let places = arrivals.iter_mut().zip(batch.iter());
        let count = places
            .map(|(it, packet)| *it = self.rules.admit(packet))
            .count();
        let arrivals = arrivals.iter().take(count);
        let sources = arrivals.clone().map(|it| it.ok().map(|it| it.source));
        let destinations = arrivals.clone().map(|it| it.ok().map(|it| it.destination));
        let mut fixed = (!self.rules.fixed.is_empty()).then(|| {
            self.rules.fixed.prefetch(sources.clone());
            self.rules.fixed.prefetch(destinations.clone())
        });
        let mut sources = self.stations.table.prefetch(sources);
        let mut destinations = self.stations.table.prefetch(destinations);
        let mut arrivals = arrivals.copied();
        batch.each(cx, |packet, cx| {
            let hints = Hints {
                source: sources.pop(),
                destination: destinations.pop(),
                fixed: fixed.as_mut().map(|hints| hints.pop()).unwrap_or_default(),
            };
            let arrival = arrivals.next().ok_or(vlans::NOT_A_MEMBER)??;
            self.forward(packet, arrival, hints, cx)
        });
    }

    fn timer(&mut self, cx: &mut Context) {
        self.stations.tend(cx);
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        handlers.number("flooded", "frames sent to every port", self.flooded);
        self.stations.handlers(handlers);
    }

    fn take_over(&mut self, old: &mut Self) {
        self.stations.take_over(&mut old.stations);
        self.flooded = old.flooded;
    }

    fn save(&mut self, cursor: u64, records: &mut Records, cx: &Context) -> Option<u64> {
        self.stations.save(cursor, records, cx)
    }

    fn restore(&mut self, saved: &Saved<'_>, cx: &mut Context) {
        self.stations.restore(saved, cx);
    }
}
