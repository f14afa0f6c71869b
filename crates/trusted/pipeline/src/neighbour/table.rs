//! The neighbour table: a simpler form of RFC 4861, 7.3, for both IP versions.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::time::Duration;

use super::{Bulletin, Claim, Neighbour, Question};
use crate::{Mac, Reason, Time};

const FULL: &Reason = &Reason::new(
    "neighbours-full",
    "too many neighbours are known or being asked for",
);

const CAPACITY: usize = 4096;
/// Hosts get only part of each limit, so that a scan of a network cannot cut off its routers (RFC 6583).
const MAX_ASKED_HOSTS: usize = 256;
const MAX_WAITING: usize = 512;
const MAX_WAITING_FOR_HOSTS: usize = 384;
const MAX_WAITING_FOR_ONE: u8 = 64;

const QUESTIONS: u8 = 3;
const RETRY: Duration = Duration::from_secs(1);
/// How long an address is used before it is confirmed again.
const REACHABLE: Duration = Duration::from_secs(30);
/// How long after that an unused neighbour is remembered.
const STALE: Duration = Duration::from_secs(300);
/// How soon to look for an answer that another worker got.
const GLANCE: Duration = Duration::from_millis(1);

/// One worker's neighbours, and what waits for them: `W` stands for a packet.
///
/// It allocates only when it is made.
#[derive(Debug)]
pub struct Neighbours<W> {
    entries: Vec<Entry>,
    /// Keyed with a secret, as every `HashMap` is.
    index: HashMap<Neighbour, usize>,
    /// Guesses at an entry's place, by the address's last bits. A wrong one costs a hash.
    guesses: Vec<usize>,
    waiting: VecDeque<(Neighbour, W)>,
    /// The neighbours that are being asked for.
    asked: Vec<Neighbour>,
    /// Where to look next for an entry to give up.
    hand: usize,
    next_sweep: Time,
    due: Time,
    bulletin: crate::Member<Claim>,
}

/// Why a neighbour is needed. Routers keep their place when hosts fill the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The configuration names it.
    Router,
    /// A packet names it.
    Host,
}

/// What [`Neighbours::poll`] wants done.
#[derive(Debug)]
pub enum Event<W> {
    /// Send this.
    Ask(Question),
    /// This packet can go to that address now.
    Resolved(W, Mac),
    /// This packet's neighbour does not answer.
    Unreachable(W),
}

#[derive(Debug)]
struct Entry {
    neighbour: Neighbour,
    role: Role,
    mac: Option<Mac>,
    /// From then on, using the address asks for it again.
    fresh_until: Time,
    inquiry: Option<Inquiry>,
    waiting: u8,
}

#[derive(Debug)]
struct Inquiry {
    since: Time,
    next: Time,
    sent: u8,
}

impl<W> Neighbours<W> {
    /// No packet waits longer than this, if [`Self::poll`] is called when it is due.
    pub const PATIENCE: Duration = RETRY.saturating_mul(QUESTIONS as u32);

    /// An empty table. Give every worker's the same `bulletin`.
    pub fn new(bulletin: &Bulletin) -> Self {
        Self {
            entries: Vec::with_capacity(CAPACITY),
            // At half its capacity, the map reuses the room of removed keys and never grows.
            index: HashMap::with_capacity(2 * CAPACITY + 2),
            guesses: vec![0; CAPACITY],
            waiting: VecDeque::with_capacity(MAX_WAITING),
            asked: Vec::with_capacity(CAPACITY),
            hand: 0,
            next_sweep: Time::NEVER,
            due: Time::NEVER,
            bulletin: bulletin.0.join(),
        }
    }

    /// The neighbour's address, if it is known, fresh and was used lately. This does no hashing.
    #[inline]
    pub fn known(&self, neighbour: Neighbour, now: Time) -> Option<Mac> {
        let entry = self.entries.get(*self.guesses.get(guess(neighbour))?)?;
        entry
            .mac
            .filter(|_| entry.neighbour == neighbour && now < entry.fresh_until)
    }

    /// The neighbour's address, or `None` while it is asked for. Fails if there is no room to ask.
    pub fn resolve(
        &mut self,
        neighbour: Neighbour,
        role: Role,
        now: Time,
    ) -> Result<Option<Mac>, &'static Reason> {
        let place = match self.index.get(&neighbour) {
            Some(&place) => place,
            None if role == Role::Host && self.asked.len() >= MAX_ASKED_HOSTS => return Err(FULL),
            None => {
                self.make_room();
                self.insert(neighbour, now).ok_or(FULL)?
            }
        };
        if let Some(guess) = self.guesses.get_mut(guess(neighbour)) {
            *guess = place;
        }
        let entry = self.entries.get_mut(place).ok_or(FULL)?;
        if role == Role::Router {
            entry.role = role;
        }
        if now >= entry.fresh_until && entry.inquiry.is_none() {
            entry.inquiry = Some(Inquiry {
                since: now,
                next: now,
                sent: 0,
            });
            self.asked.push(neighbour);
            self.due = now;
        }
        Ok(entry.mac)
    }

    /// Keeps a packet for which [`Self::resolve`] gave `None`, or gives it back if too many wait.
    pub fn wait(&mut self, neighbour: Neighbour, packet: W) -> Result<(), W> {
        let count = self.waiting.len();
        let Some(entry) = self.entry(neighbour) else {
            return Err(packet);
        };
        let limit = if entry.role == Role::Router {
            MAX_WAITING
        } else {
            MAX_WAITING_FOR_HOSTS
        };
        if count >= limit || entry.waiting >= MAX_WAITING_FOR_ONE || entry.mac.is_some() {
            return Err(packet);
        }
        entry.waiting += 1;
        self.waiting.push_back((neighbour, packet));
        Ok(())
    }

    /// Takes note of what a neighbour said, here and on the other workers.
    pub fn learn(&mut self, claim: Claim, now: Time) {
        if self.bulletin.has_company() {
            self.bulletin.post(claim);
        }
        self.apply(claim, now);
    }

    /// When [`Self::poll`] next has something to do. Every other call can bring that forward.
    #[inline]
    pub fn due(&self) -> Time {
        self.due
    }

    /// Asks again, gives up, forgets, and lets packets go in the order in which they came.
    pub fn poll(&mut self, now: Time, mut act: impl FnMut(Event<W>)) {
        while let Some((author, claim)) = self.bulletin.read() {
            if author == self.bulletin.number() {
                continue;
            }
            self.apply(claim, now);
        }
        if now >= self.next_sweep {
            self.forget(|entry| now >= entry.fresh_until + STALE);
            self.next_sweep = if self.entries.is_empty() {
                Time::NEVER
            } else {
                now + RETRY
            };
        }
        self.due = self.next_sweep;
        let mut asked = std::mem::take(&mut self.asked);
        asked.retain(|&neighbour| self.pursue(neighbour, now, &mut act));
        self.asked = asked;
    }

    /// Forgets every neighbour that is not being asked for.
    pub fn flush(&mut self) {
        self.forget(|_| true);
    }

    /// Every neighbour, with its address if that is known.
    pub fn iter(&self) -> impl Iterator<Item = (Neighbour, Option<Mac>)> {
        self.entries
            .iter()
            .map(|entry| (entry.neighbour, entry.mac))
    }

    /// Takes an inquiry a step further. Says whether it goes on.
    fn pursue(&mut self, neighbour: Neighbour, now: Time, act: &mut impl FnMut(Event<W>)) -> bool {
        let has_company = self.bulletin.has_company();
        let Some(entry) = self.entry(neighbour) else {
            return false;
        };
        let (mac, has_waiting) = (entry.mac, entry.waiting > 0);
        let Some(inquiry) = &mut entry.inquiry else {
            return false;
        };
        let answered = now < entry.fresh_until;
        let failed = !answered && now >= inquiry.next && inquiry.sent == QUESTIONS;
        if answered {
            entry.inquiry = None;
        } else if !failed {
            if now >= inquiry.next {
                inquiry.sent += 1;
                inquiry.next = now + RETRY;
                // The last question goes to everybody, in case the address has moved.
                let to = mac
                    .filter(|_| inquiry.sent < QUESTIONS)
                    .unwrap_or(Mac::BROADCAST);
                act(Event::Ask(Question { neighbour, to }));
            }
            let glance = now + GLANCE.max(now.since(inquiry.since) / 4);
            let next = if has_company {
                inquiry.next.min(glance)
            } else {
                inquiry.next
            };
            self.due = self.due.min(next);
        }
        if has_waiting && (failed || mac.is_some()) {
            self.release(neighbour, mac, act);
        }
        if failed {
            self.remove(neighbour);
        }
        !answered && !failed
    }

    fn release(&mut self, neighbour: Neighbour, mac: Option<Mac>, act: &mut impl FnMut(Event<W>)) {
        for _ in 0..self.waiting.len() {
            match (self.waiting.pop_front(), mac) {
                (Some((other, packet)), _) if other != neighbour => {
                    self.waiting.push_back((other, packet))
                }
                (Some((_, packet)), Some(mac)) => act(Event::Resolved(packet, mac)),
                (Some((_, packet)), None) => act(Event::Unreachable(packet)),
                (None, _) => {}
            }
        }
        if let Some(entry) = self.entry(neighbour) {
            entry.waiting = 0;
        }
    }

    fn apply(&mut self, claim: Claim, now: Time) {
        if claim.introduces && claim.mac.is_some() && !self.index.contains_key(&claim.neighbour) {
            self.insert(claim.neighbour, now);
        }
        let Some(entry) = self.entry(claim.neighbour) else {
            return;
        };
        let Some(mac) = claim.mac.or(entry.mac) else {
            return;
        };
        if entry.mac.is_some_and(|known| known != mac) && !claim.overrides {
            return;
        }
        // An address that nobody asked for is used for a moment, and then confirmed.
        if claim.confirms || entry.mac != Some(mac) {
            entry.fresh_until = now + if claim.confirms { REACHABLE } else { 5 * RETRY };
        }
        entry.mac = Some(mac);
        if entry.inquiry.is_some() {
            self.due = now;
        }
    }

    fn entry(&mut self, neighbour: Neighbour) -> Option<&mut Entry> {
        self.entries.get_mut(*self.index.get(&neighbour)?)
    }

    fn insert(&mut self, neighbour: Neighbour, now: Time) -> Option<usize> {
        let place = Some(self.entries.len()).filter(|&place| place < CAPACITY)?;
        self.entries.push(Entry {
            neighbour,
            role: Role::Host,
            mac: None,
            fresh_until: now,
            inquiry: None,
            waiting: 0,
        });
        self.index.insert(neighbour, place);
        self.next_sweep = self.next_sweep.min(now + RETRY);
        self.due = self.due.min(self.next_sweep);
        Some(place)
    }

    /// If the table is full, gives up one of the next few hosts.
    fn make_room(&mut self) {
        for _ in 0..64 {
            if self.entries.len() < CAPACITY {
                return;
            }
            self.hand = (self.hand + 1) % CAPACITY;
            if let Some(entry) = self
                .entries
                .get(self.hand)
                .filter(|entry| entry.role == Role::Host && entry.inquiry.is_none())
            {
                self.remove(entry.neighbour);
            }
        }
    }

    fn forget(&mut self, is_unwanted: impl Fn(&Entry) -> bool) {
        for place in (0..self.entries.len()).rev() {
            if let Some(entry) = self
                .entries
                .get(place)
                .filter(|entry| entry.inquiry.is_none() && is_unwanted(entry))
            {
                self.remove(entry.neighbour);
            }
        }
    }

    fn remove(&mut self, neighbour: Neighbour) {
        let Some(place) = self.index.remove(&neighbour) else {
            return;
        };
        self.entries.swap_remove(place);
        if let Some(moved) = self.entries.get(place) {
            self.index.insert(moved.neighbour, place);
        }
    }
}

#[inline]
fn guess(neighbour: Neighbour) -> usize {
    let ([.., a, b, c], port) = match neighbour.address {
        IpAddr::V4(address) => (address.octets(), neighbour.port),
        IpAddr::V6(address) => (
            address.octets().last_chunk().copied().unwrap_or_default(),
            !neighbour.port,
        ),
    };
    usize::from(u16::from_be_bytes([a ^ b, c]) ^ port.wrapping_mul(0x259)) % CAPACITY
}
