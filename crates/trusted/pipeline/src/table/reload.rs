//! Keeping a table's entries over a reload.

use std::hash::{BuildHasher, Hash};

use super::{AHEAD, Id, Removed, Slot, Table};

/// What became of an entry whose id a smaller table does not have, or that made way for one.
#[derive(Debug)]
#[non_exhaustive]
pub enum Displaced<'a, K, V> {
    /// It has another id now.
    Moved {
        /// Its id in the old table.
        from: Id,
        /// Its id in the new table.
        to: Id,
        /// Its value.
        value: &'a mut V,
    },
    /// There was no room for it. The id is the one that it had in the old table.
    Lost(Removed<K, V>),
}

impl<K: Copy + Eq + Hash, V> Table<K, V> {
    /// Takes the entries of `old` in the place of its own, and keeps its capacity.
    ///
    /// Tables of the same capacity are swapped. Otherwise each entry is moved, which keeps packets
    /// waiting for about 0.2 s a million. If not all fit, established entries come first.
    pub fn take_over(&mut self, old: &mut Self) {
        self.take_over_with(old, |_| {});
    }

    /// As [`take_over`](Self::take_over), for a table whose ids are kept elsewhere. Every entry
    /// keeps its id unless `displaced` says otherwise, which it does only if the table shrinks.
    pub fn take_over_with(
        &mut self,
        old: &mut Self,
        mut displaced: impl FnMut(Displaced<'_, K, V>),
    ) {
        if !self.slots.is_empty() {
            self.clear();
        }
        if self.capacity == old.capacity {
            return std::mem::swap(self, old);
        }
        for position in 0..old.slots.len().min(self.capacity) {
            self.prefetch_bucket(old.slots.get(position + AHEAD));
            self.slots.push(Slot::Free(self.free));
            match old
                .slots
                .get_mut(position)
                .and_then(|slot| slot.vacate(None))
            {
                Some(entry) => self.place(Id::at(position), self.hash.hash_one(entry.key), entry),
                None => self.free = Some(Id::at(position)),
            }
        }
        // Established ones first, so that no entry is moved and then lost.
        for established in [true, false] {
            for (position, slot) in old.slots.iter_mut().enumerate().skip(self.capacity) {
                let is_turn = slot.entry().is_some_and(|it| it.established == established);
                let Some(entry) = is_turn.then(|| slot.vacate(None)).flatten() else {
                    continue;
                };
                let from = Id::at(position);
                if self.len == self.capacity {
                    let Some(evicted) = established.then(|| self.evict()).flatten() else {
                        displaced(Displaced::Lost(entry.removed(from)));
                        continue;
                    };
                    displaced(Displaced::Lost(evicted));
                }
                let to = self.take_slot();
                self.place(to, self.hash.hash_one(entry.key), entry);
                if let Some(value) = self.get_mut(to) {
                    displaced(Displaced::Moved { from, to, value });
                }
            }
        }
        old.clear();
    }
}
