//! What the switch has learned. Each worker has a copy, which a bulletin keeps in step.

use std::fmt;
use std::time::Duration;

use ravelin::prelude::*;
use ravelin::state::{Expiry, Record, Records, Saved};
use ravelin::table::{Hint, Table};
use ravelin::{Mac, Member, Time};
use serde::{Deserialize, Serialize};

use super::settings::Rules;
use crate::news::Follower;

/// How many stations the `table` handler shows.
const SHOWN: usize = 1000;

/// An address in a VLAN, which is 0 for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Station(u64);

/// A station, its port, and when to forget it.
pub(super) type Sighting = (Station, u16, Time);

pub(super) struct Stations {
    pub(super) table: Table<Station, u16>,
    member: Member<Sighting>,
    /// Only the first worker reports and saves the table.
    is_first: bool,
    moves: u64,
    unlearned: u64,
}

#[derive(Serialize, Deserialize)]
struct Learned {
    station: Station,
    port: u16,
    expiry: Expiry,
    established: bool,
}

impl Record for Learned {
    const NAME: &str = "station";
    const VERSION: u16 = 1;
}

impl Stations {
    pub(super) fn new(rules: &Rules) -> Self {
        Self {
            table: Table::new(rules.max_stations),
            member: rules.bulletin.join(),
            is_first: false,
            moves: 0,
            unlearned: 0,
        }
    }

    /// Learns from a frame's source.
    ///
    /// A deadline is set a little beyond the ageing time, and left alone until that slack is used
    /// up. So most frames write nothing and tell nobody, and the rest repair any missed notice.
    #[inline]
    pub(super) fn hear(
        &mut self,
        station: Station,
        port: u16,
        hint: Hint,
        rules: &Rules,
        cx: &mut Context,
    ) {
        let known = self.table.find_hinted(&station, hint);
        let is_fresh = |deadline: Time| {
            let slack = deadline.as_nanos().wrapping_sub(cx.now().as_nanos());
            slack.wrapping_sub(rules.ageing + 1) < rules.slack()
        };
        if !known.is_some_and(|id| {
            self.table.get(id) == Some(&port) && self.table.deadline(id).is_some_and(is_fresh)
        }) {
            self.learn(station, port, rules, cx);
        }
    }

    #[inline(never)]
    fn learn(&mut self, station: Station, port: u16, rules: &Rules, cx: &mut Context) {
        if rules.fixed_port(station, Hint::default()).is_some() {
            return;
        }
        let bare = cx.now() + Duration::from_nanos(rules.ageing);
        let mut deadline = bare + Duration::from_nanos(rules.slack());
        if self.member.has_company() && !self.member.post((station, port, deadline)) {
            // With no slack, its next frame tries again.
            deadline = bare;
        }
        match record(&mut self.table, (station, port, deadline)) {
            Ok(Some(old)) if old != port => {
                self.moves += 1;
                cx.log(format_args!(
                    "{station} has moved from port {old} to port {port}"
                ));
            }
            Ok(_) => {}
            Err(_) => self.unlearned += 1,
        }
        cx.wake_at(deadline);
    }

    /// The port of a destination. A station that another port sends to is in use, and no flood of
    /// made-up sources may evict it.
    #[inline]
    pub(super) fn port(&mut self, station: Station, ingress: u16, hint: Hint) -> Option<u16> {
        let id = self.table.find_hinted(&station, hint)?;
        let port = *self.table.get(id)?;
        if port != ingress {
            self.table.establish(id);
        }
        Some(port)
    }

    pub(super) fn tend(&mut self, cx: &mut Context) {
        self.is_first = cx.worker().index == 0;
        self.catch_up(cx);
        self.table.expire(cx.now(), drop);
        cx.wake_at(self.table.next_expiry());
    }

    pub(super) fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        let once = |count: usize| if self.is_first { count } else { 0 };
        let (stations, capacity) = (once(self.table.len()), once(self.table.capacity()));
        handlers.number("stations", "stations learned", stations as u64);
        handlers.number("capacity", "stations that fit", capacity as u64);
        handlers.table(
            "table",
            "the port of each of the first 1,000 stations",
            (self.table.iter().take(stations.min(SHOWN)))
                .map(|(_, station, port)| (station, u64::from(*port))),
        );
        handlers.number("moves", "times that a station changed its port", self.moves);
        let help = "frames whose source found the table full";
        handlers.number("not-learned", help, self.unlearned);
        handlers.action("flush", "forget the learned stations", |_| {
            self.skip_news();
            self.table.clear();
            Ok(())
        });
    }

    pub(super) fn take_over(&mut self, old: &mut Self) {
        self.table.take_over(&mut old.table);
        std::mem::swap(&mut self.member, &mut old.member);
        (self.is_first, self.moves, self.unlearned) = (old.is_first, old.moves, old.unlearned);
    }

    pub(super) fn save(&self, cursor: u64, records: &mut Records, cx: &Context) -> Option<u64> {
        if cx.worker().index != 0 {
            return None;
        }
        self.table.save(cursor, records, |id, station, port| {
            Some(Learned {
                station: *station,
                port: *port,
                expiry: Expiry::new(self.table.deadline(id)?, cx.now()),
                established: self.table.is_established(id),
            })
        })
    }

    pub(super) fn restore(&mut self, saved: &Saved<'_>, cx: &Context) {
        // A station may have moved since, so the time in between counts.
        if let Some(it) = saved.get::<Learned>()
            && let Some(left) = it.expiry.left().checked_sub(saved.age())
            && let Ok(inserted) = self.table.insert(it.station, it.port, cx.now() + left)
            && it.established
        {
            self.table.establish(inserted.id);
        }
    }
}

impl Follower for Stations {
    type Notice = Sighting;

    fn member(&mut self) -> &mut Member<Sighting> {
        &mut self.member
    }

    /// Its own too, so that all workers end with the last port that was posted.
    fn apply(&mut self, sighting: Sighting, _: bool) {
        _ = record(&mut self.table, sighting);
    }
}

/// Returns the port that the station had.
fn record(
    table: &mut Table<Station, u16>,
    (station, port, deadline): Sighting,
) -> Result<Option<u16>, &'static Reason> {
    let Some(id) = table.find(&station) else {
        return table.insert(station, port, deadline).map(|_| None);
    };
    table.set_deadline(id, deadline);
    Ok(table.get_mut(id).map(|old| std::mem::replace(old, port)))
}

impl Station {
    #[inline]
    pub(super) fn new(Mac([a, b, c, d, e, f]): Mac, vlan: u16) -> Self {
        Self(u64::from_le_bytes([a, b, c, d, e, f, 0, 0]) | u64::from(vlan) << 48)
    }

    #[inline]
    pub(super) fn mac(self) -> Mac {
        let [mac @ .., _, _] = self.0.to_le_bytes();
        Mac(mac)
    }

    #[inline]
    pub(super) fn vlan(self) -> u16 {
        (self.0 >> 48) as u16
    }
}

impl fmt::Display for Station {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vlan() {
            0 => self.mac().fmt(f),
            vlan => write!(f, "{} vlan {vlan}", self.mac()),
        }
    }
}
