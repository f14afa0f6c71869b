//! One entry of a table, by its id.

use std::num::NonZero;

use super::Table;
use crate::Time;

/// Names an entry until it is removed. After that it may name a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(NonZero<u32>);

impl Id {
    /// A number below the table's capacity that no other entry has.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.position() as usize
    }

    /// The cursor from which [`Table::iter_from`] goes on after this entry.
    #[inline]
    pub fn cursor_after(self) -> u64 {
        self.0.get().into()
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "capacities are below 2^32")]
    pub(super) fn at(index: usize) -> Self {
        Self(NonZero::<u32>::MIN.saturating_add(index as u32))
    }

    #[inline]
    pub(super) fn position(self) -> u32 {
        self.0.get() - 1
    }
}

/// What [`Table::insert`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inserted<K, V> {
    /// The new entry.
    pub id: Id,
    /// The entry whose place, and whose id, it took.
    pub evicted: Option<Removed<K, V>>,
}

/// An entry that has left its table.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed<K, V> {
    /// The id that it had.
    pub id: Id,
    /// Its key.
    pub key: K,
    /// Its value.
    pub value: V,
}

pub(super) enum Slot<K, V> {
    /// With the next free slot.
    Free(Option<Id>),
    Used(Entry<K, V>),
}

pub(super) struct Entry<K, V> {
    pub(super) key: K,
    pub(super) value: V,
    pub(super) deadline: Time,
    pub(super) established: bool,
}

impl<K, V> Slot<K, V> {
    #[inline]
    pub(super) fn entry(&self) -> Option<&Entry<K, V>> {
        match self {
            Self::Used(entry) => Some(entry),
            Self::Free(_) => None,
        }
    }

    #[inline]
    fn entry_mut(&mut self) -> Option<&mut Entry<K, V>> {
        match self {
            Self::Used(entry) => Some(entry),
            Self::Free(_) => None,
        }
    }

    /// A slot that is free already keeps its place in the list.
    #[inline]
    pub(super) fn vacate(&mut self, next: Option<Id>) -> Option<Entry<K, V>> {
        self.entry()?;
        match std::mem::replace(self, Self::Free(next)) {
            Self::Used(entry) => Some(entry),
            Self::Free(_) => None,
        }
    }
}

impl<K, V> Entry<K, V> {
    pub(super) fn removed(self, id: Id) -> Removed<K, V> {
        let Self { key, value, .. } = self;
        Removed { id, key, value }
    }
}

/// An id that names no entry gives `None`, or changes nothing.
impl<K, V> Table<K, V> {
    /// An entry's value.
    #[inline]
    pub fn get(&self, id: Id) -> Option<&V> {
        Some(&self.entry(id)?.value)
    }

    /// An entry's value, to change.
    #[inline]
    pub fn get_mut(&mut self, id: Id) -> Option<&mut V> {
        Some(&mut self.slots.get_mut(id.index())?.entry_mut()?.value)
    }

    /// An entry's key.
    #[inline]
    pub fn key(&self, id: Id) -> Option<&K> {
        Some(&self.entry(id)?.key)
    }

    /// When an entry expires.
    #[inline]
    pub fn deadline(&self, id: Id) -> Option<Time> {
        Some(self.entry(id)?.deadline)
    }

    /// Moves an entry's deadline. Putting it off is one store, cheap enough for every packet.
    #[inline]
    pub fn set_deadline(&mut self, id: Id, deadline: Time) {
        if let Some(entry) = self.slots.get_mut(id.index()).and_then(Slot::entry_mut)
            && deadline < std::mem::replace(&mut entry.deadline, deadline)
        {
            self.deadlines.lower(id.index(), deadline);
        }
    }

    /// Whether an entry is safe from eviction.
    #[inline]
    pub fn is_established(&self, id: Id) -> bool {
        self.entry(id).is_some_and(|entry| entry.established)
    }

    /// Makes an entry safe from eviction. Do it on proof that a flood cannot give, such as an
    /// answer from the other side.
    #[inline]
    pub fn establish(&mut self, id: Id) {
        self.set_established(id, true);
    }

    /// Makes an entry provisional again, such as that of a connection which has closed.
    #[inline]
    pub fn demote(&mut self, id: Id) {
        self.set_established(id, false);
    }

    #[inline]
    fn set_established(&mut self, id: Id, established: bool) {
        if let Some(entry) = self.slots.get_mut(id.index()).and_then(Slot::entry_mut)
            && entry.established != established
        {
            entry.established = established;
            self.provisional.set(id.index(), !established);
        }
    }

    #[inline]
    fn entry(&self, id: Id) -> Option<&Entry<K, V>> {
        self.slots.get(id.index())?.entry()
    }
}
