//! The responses that a worker keeps: whole messages in a ring of bytes, and a table into it.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use ravelin::Time;
use ravelin::headers::dns::{Message, NameBuf, Question, Reply};
use ravelin::state::{Expiry, Record, Records, Saved};
use ravelin::table::{Id, KeyedHash, Table};
use serde::{Deserialize, Serialize};

use super::query::{Query, only_question};

/// The ring's bytes for each entry of the table. Most responses are under half of this.
const ROOM: usize = 256;

pub(super) struct Answers {
    pub(super) hash: KeyedHash,
    table: Table<u64, Entry>,
    /// New messages overwrite the oldest. It grows within its capacity.
    ring: Vec<u8>,
    size: usize,
    /// Bytes written so far, counting those skipped at the ring's end.
    written: usize,
}

/// Whom an answer is good for. With the server in here, a client that asks a server of its own
/// cannot plant answers for the others.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Scope {
    pub(super) server: IpAddr,
    pub(super) port: u16,
    /// Whether tunnelled traffic may leave by that port.
    pub(super) takes_secrets: bool,
    /// Stands for the gateway. Two sites can each have a server at the same private address.
    pub(super) site: u64,
    pub(super) vlan: u16,
    pub(super) flags: u8,
}

#[derive(Clone, Copy)]
struct Entry {
    scope: Scope,
    /// [`Answers::written`] before it.
    start: usize,
    length: usize,
    since: Time,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    scope: Scope,
    message: Vec<u8>,
    age: Duration,
    expiry: Expiry,
}

impl Record for Stored {
    const NAME: &str = "answer";
    const VERSION: u16 = 1;
}

impl Answers {
    pub(super) fn new(capacity: usize) -> Self {
        let size = Self::ring_size(capacity);
        Self {
            hash: KeyedHash::new(),
            table: Table::new(capacity),
            ring: Vec::with_capacity(size),
            size,
            written: 0,
        }
    }

    pub(super) fn memory(capacity: usize) -> usize {
        Table::<u64, Entry>::memory(capacity) + Self::ring_size(capacity)
    }

    fn ring_size(capacity: usize) -> usize {
        capacity * ROOM + Reply::MAX_LEN
    }

    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.table.capacity()
    }

    /// The reply to a query, if there is an answer that still holds and that the client takes whole.
    pub(super) fn answer<'a>(
        &self,
        scope: Scope,
        query: &Query<'_>,
        buffer: &'a mut [u8; Reply::MAX_LEN],
        now: Time,
        max_ttl: u32,
    ) -> Option<&'a [u8]> {
        let id = self.table.find(&self.key(scope, &query.question))?;
        let (entry, response) = self
            .get(id)
            .filter(|_| self.table.deadline(id) > Some(now))?;
        let known = only_question(&response)?;
        if (entry.scope, known.name, known.kind)
            != (scope, query.question.name, query.question.kind)
        {
            return None;
        }
        let mut reply = Reply::new(buffer, &query.message, response.code());
        // The answer may have been kept under a higher limit.
        let age = u32::try_from(now.since(entry.since).as_secs()).ok();
        reply.copy_records(&response, age.filter(|age| *age < max_ttl)?);
        let reply = reply.finish();
        (!Message::parse(reply).ok()?.is_truncated()).then_some(reply)
    }

    pub(super) fn keep(
        &mut self,
        scope: Scope,
        response: &Message<'_>,
        since: Time,
        until: Time,
    ) -> Option<()> {
        let bytes = Some(response.bytes()).filter(|bytes| bytes.len() <= Reply::MAX_LEN)?;
        let key = self.key(scope, &only_question(response)?);
        if self.written % self.size + bytes.len() > self.size {
            self.written = self.written.next_multiple_of(self.size);
        }
        let entry = Entry {
            scope,
            start: self.written,
            length: bytes.len(),
            since,
        };
        self.written += bytes.len();
        let place = self.place(&entry);
        self.ring.resize(self.ring.len().max(place.end), 0);
        self.ring.get_mut(place)?.copy_from_slice(bytes);
        self.table.insert(key, entry, until).ok().map(drop)
    }

    /// Says when to call it again.
    pub(super) fn expire(&mut self, now: Time) -> Time {
        self.table.expire(now, drop);
        self.table.next_expiry()
    }

    pub(super) fn clear(&mut self) {
        self.table.clear();
    }

    pub(super) fn forget(&mut self, zone: &NameBuf) {
        let is_within = |id: &Id| {
            let question = self.get(*id).and_then(|(_, it)| only_question(&it));
            question.is_none_or(|it| it.name.is_within(zone.name()))
        };
        let ids: Vec<_> = self
            .table
            .iter()
            .map(|(id, ..)| id)
            .filter(is_within)
            .collect();
        for id in ids {
            self.table.remove(id);
        }
    }

    /// A cache of another size starts empty, which costs only misses.
    pub(super) fn take_over(&mut self, old: &mut Self) {
        self.hash = old.hash;
        if self.size == old.size {
            std::mem::swap(self, old);
        }
    }

    pub(super) fn save(&self, cursor: u64, records: &mut Records, now: Time) -> Option<u64> {
        self.table.iter_from(cursor).find_map(|(id, ..)| {
            let (entry, response) = self.get(id)?;
            records.put(&Stored {
                scope: entry.scope,
                message: response.bytes().to_vec(),
                age: now.since(entry.since),
                expiry: Expiry::new(self.table.deadline(id)?, now),
            });
            records.is_full().then(|| id.cursor_after())
        })
    }

    /// Every worker keeps every answer: its clients may be others now.
    pub(super) fn restore(&mut self, saved: &Saved<'_>, now: Time) -> Option<()> {
        let stored: Stored = saved.get()?;
        let left = stored.expiry.left().checked_sub(saved.age())?;
        let age = u64::try_from(stored.age.saturating_add(saved.age()).as_nanos()).ok()?;
        let since = Time::from_nanos(now.as_nanos().checked_sub(age)?);
        let response = Message::parse(&stored.message).ok()?;
        self.keep(stored.scope, &response, since, now + left)
    }

    fn key(&self, scope: Scope, question: &Question<'_>) -> u64 {
        self.hash.hash_one((scope, question.name, question.kind))
    }

    /// An entry's message, unless newer ones have overwritten it.
    fn get(&self, id: Id) -> Option<(&Entry, Message<'_>)> {
        let entry = self
            .table
            .get(id)
            .filter(|it| self.written - it.start <= self.size)?;
        Some((
            entry,
            Message::parse(self.ring.get(self.place(entry))?).ok()?,
        ))
    }

    fn place(&self, entry: &Entry) -> Range<usize> {
        let start = entry.start % self.size;
        start..start + entry.length
    }
}
