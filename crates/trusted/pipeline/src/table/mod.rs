//! A bounded table for state that traffic creates: flows, stations, buckets of tokens.
//!
//! ```
//! use std::time::Duration;
//!
//! use ravelin::prelude::*;
//! use ravelin::table::{FlowKey, Table};
//!
//! /// Counts the packets of each flow, until it has been idle for a minute.
//! struct Flows(Table<FlowKey, u64>);
//!
//! impl Pipeline for Flows {
//!     fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
//!         let Some(ip) = packet.ip()? else { return Ok(()) };
//!         let (key, _) = FlowKey::of(&ip)?.undirected();
//!         let deadline = cx.now() + Duration::from_secs(60);
//!         match self.0.find(&key) {
//!             Some(id) => {
//!                 self.0.set_deadline(id, deadline);
//!                 self.0.establish(id);
//!                 self.0.get_mut(id).into_iter().for_each(|packets| *packets += 1);
//!             }
//!             None => {
//!                 self.0.insert(key, 1, deadline)?;
//!                 cx.wake_at(deadline);
//!             }
//!         }
//!         Ok(())
//!     }
//!
//!     fn timer(&mut self, cx: &mut Context) {
//!         self.0.expire(cx.now(), drop);
//!         cx.wake_at(self.0.next_expiry());
//!     }
//!
//!     fn take_over(&mut self, old: &mut Self) {
//!         self.0.take_over(&mut old.0);
//!     }
//! }
//! ```

mod deadlines;
mod entry;
mod flow_key;
mod hash;
mod index;
mod lookup;
mod marks;
mod prefetch;
mod reload;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hash::{BuildHasher, Hash};

use deadlines::Deadlines;
use entry::{Entry, Slot};
pub use entry::{Id, Inserted, Removed};
pub use flow_key::FlowKey;
pub use hash::{KeyedHash, KeyedHasher};
use index::Index;
pub use lookup::{Hint, Hints};
use marks::Marks;
pub use reload::Displaced;

use crate::state::{Record, Records};
use crate::{Reason, Time};

/// Why [`Table::insert`] fails.
pub const FULL: &Reason = &Reason::new("table-full", "every entry of the table is established");

/// The most entries that a table can have.
pub(crate) const MAX_CAPACITY: usize = 1 << 24;

/// How far a walk through the slots looks ahead, so that its cache misses overlap.
const AHEAD: usize = 12;

/// A hash table of fixed capacity, whose entries have deadlines. Only [`new`](Self::new)
/// allocates, and the hash has a secret key.
///
/// A new entry is *provisional* until it is [established](Self::establish). In a full table a new
/// entry takes the place of a provisional one, each in turn, and is refused if there is none. So
/// a flood of new keys never pushes out an established entry.
pub struct Table<K, V> {
    hash: KeyedHash,
    index: Index,
    /// Grows within its capacity, so that memory which is never needed is never touched.
    slots: Vec<Slot<K, V>>,
    /// The first of the free slots, which form a list.
    free: Option<Id>,
    deadlines: Deadlines,
    provisional: Marks,
    /// Where the search for the next entry to evict starts.
    hand: usize,
    len: usize,
    capacity: usize,
}

impl<K: Copy + Eq + Hash, V> Table<K, V> {
    /// An empty table for `capacity` entries, or for 16,777,216 if that is less.
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity.min(MAX_CAPACITY);
        Self {
            hash: KeyedHash::new(),
            index: Index::new(capacity),
            slots: Vec::with_capacity(capacity),
            free: None,
            deadlines: Deadlines::new(capacity),
            provisional: Marks::new(capacity),
            hand: 0,
            len: 0,
            capacity,
        }
    }

    /// The bytes that [`new`](Self::new) allocates: about 20 for each entry, besides key and value.
    pub fn memory(capacity: usize) -> usize {
        let capacity = capacity.min(MAX_CAPACITY);
        capacity * size_of::<Slot<K, V>>()
            + Index::memory(capacity)
            + Deadlines::memory(capacity)
            + Marks::memory(capacity)
    }

    /// Adds a provisional entry. It takes the place of one with the same key, if there is one.
    ///
    /// # Errors
    ///
    /// [`FULL`], unless the key is known or the table [has room](Self::has_room).
    pub fn insert(
        &mut self,
        key: K,
        value: V,
        deadline: Time,
    ) -> Result<Inserted<K, V>, &'static Reason> {
        let hash = self.hash.hash_one(key);
        let evicted = match self.find_hashed(hash, &key) {
            Some(same) => self.remove(same),
            None if self.len == self.capacity => Some(self.evict().ok_or(FULL)?),
            None => None,
        };
        let id = self.take_slot();
        let entry = Entry {
            key,
            value,
            deadline,
            established: false,
        };
        self.place(id, hash, entry);
        Ok(Inserted { id, evicted })
    }

    /// Takes an entry out. Its id may be given to the next new one.
    pub fn remove(&mut self, id: Id) -> Option<Removed<K, V>> {
        self.take(id).map(|entry| entry.removed(id))
    }

    /// Takes out the provisional entry whose turn it is, as a full table does for a new one.
    pub fn evict(&mut self) -> Option<Removed<K, V>> {
        let marks = &self.provisional;
        let position = marks.next(self.hand).or_else(|| marks.next(0))?;
        self.hand = position + 1;
        self.prefetch_bucket(self.slots.get(position + AHEAD));
        self.remove(Id::at(position))
    }

    /// Removes entries whose deadline is `now` or earlier, and hands each to `expired`.
    ///
    /// One call takes some microseconds, and may leave work for the next: ask for a timer at
    /// [`next_expiry`](Self::next_expiry). An entry can be found until it has been handed over.
    pub fn expire(&mut self, now: Time, mut expired: impl FnMut(Removed<K, V>)) {
        // Twice as many as a batch can insert, so that expiry keeps up with any flood.
        for _ in 0..2 * crate::Batch::MAX {
            let Some(group) = self.deadlines.due(now) else {
                return;
            };
            let mut earliest = Time::NEVER;
            for id in group.clone().map(Id::at) {
                match self.deadline(id) {
                    Some(deadline) if deadline > now => earliest = earliest.min(deadline),
                    _ => self.remove(id).into_iter().for_each(&mut expired),
                }
            }
            self.deadlines.reset(group.start, earliest);
        }
    }

    /// Removes every entry.
    pub fn clear(&mut self) {
        self.slots.clear();
        self.index.clear();
        self.deadlines.clear();
        self.provisional.clear();
        (self.free, self.hand, self.len) = (None, 0, 0);
    }

    /// The table is not full.
    fn take_slot(&mut self) -> Id {
        let Some(id) = self.free else {
            self.slots.push(Slot::Free(None));
            return Id::at(self.slots.len() - 1);
        };
        if let Some(Slot::Free(next)) = self.slots.get(id.index()) {
            self.free = *next;
        }
        id
    }

    /// The slot is empty, and not on the free list.
    fn place(&mut self, id: Id, hash: u64, entry: Entry<K, V>) {
        if let Some(slot) = self.slots.get_mut(id.index()) {
            self.index.insert(hash, id);
            self.deadlines.lower(id.index(), entry.deadline);
            self.provisional.set(id.index(), !entry.established);
            self.len += 1;
            *slot = Slot::Used(entry);
        }
    }

    fn take(&mut self, id: Id) -> Option<Entry<K, V>> {
        let entry = self.slots.get_mut(id.index())?.vacate(self.free)?;
        self.free = Some(id);
        self.index.remove(self.hash.hash_one(entry.key), id);
        self.provisional.set(id.index(), false);
        self.len -= 1;
        Some(entry)
    }
}

impl<K, V> Table<K, V> {
    /// How many entries there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many entries fit.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Whether a new key would be taken, if need be in the place of a provisional entry.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.len < self.capacity || self.provisional.next(0).is_some()
    }

    /// No later than the earliest deadline: the time to call [`expire`](Self::expire).
    #[inline]
    pub fn next_expiry(&self) -> Time {
        self.deadlines.earliest()
    }

    /// One step of [`Pipeline::save`](crate::Pipeline::save): puts what `record` makes of each
    /// entry from `cursor` on, and returns the next step's cursor if there is one.
    pub fn save<R: Record>(
        &self,
        cursor: u64,
        records: &mut Records,
        mut record: impl FnMut(Id, &K, &V) -> Option<R>,
    ) -> Option<u64> {
        /// Bounds a step through slots that give no record.
        const STEP: usize = 1 << 13;
        let start = usize::try_from(cursor).ok()?;
        for (looked_at, slot) in self.slots.get(start..)?.iter().enumerate() {
            if looked_at == STEP || records.is_full() {
                return Some(cursor + looked_at as u64);
            }
            if let Some(entry) = slot.entry()
                && let Some(record) = record(Id::at(start + looked_at), &entry.key, &entry.value)
            {
                records.put(&record);
            }
        }
        None
    }

    /// The entries, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = (Id, &K, &V)> {
        self.iter_from(0)
    }

    /// The entries from a cursor on, which is 0 or an [`Id::cursor_after`]. A walk in several
    /// steps meets every entry that stays in the table all the while, and meets it once.
    pub fn iter_from(&self, cursor: u64) -> impl Iterator<Item = (Id, &K, &V)> {
        let start = usize::try_from(cursor).unwrap_or(usize::MAX);
        let slots = self.slots.iter().enumerate().skip(start);
        slots.filter_map(|(position, slot)| {
            let entry = slot.entry()?;
            Some((Id::at(position), &entry.key, &entry.value))
        })
    }
}

impl<K, V> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table")
            .field("len", &self.len)
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}
