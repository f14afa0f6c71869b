use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher;

use proptest::prelude::*;
use ravelin_packet::Protocol;

use super::*;

fn at(nanos: u64) -> Time {
    Time::from_nanos(nanos)
}

/// A key with few hashes, so that buckets overflow and tags repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Clashing(u8);

impl Hash for Clashing {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u8(self.0 % 3);
    }
}

#[derive(Clone, Copy, Debug)]
struct Known {
    id: Id,
    deadline: Time,
    established: bool,
}

type Model = BTreeMap<Clashing, Known>;

fn expire_all<K: Copy + Eq + Hash, V>(table: &mut Table<K, V>, now: Time) -> Vec<K> {
    let mut expired = Vec::new();
    while table.next_expiry() <= now {
        table.expire(now, |removed| expired.push(removed.key));
    }
    expired
}

fn insert(table: &mut Table<Clashing, u8>, model: &mut Model, key: Clashing, deadline: Time) {
    let room = model.len() < table.capacity() || model.values().any(|it| !it.established);
    assert_eq!(table.has_room(), room);
    let Ok(Inserted { id, evicted }) = table.insert(key, key.0, deadline) else {
        return assert!(!room && !model.contains_key(&key));
    };
    if let Some(evicted) = evicted {
        let was_full = model.len() == table.capacity();
        let known = model.remove(&evicted.key).unwrap();
        assert!(evicted.key == key || was_full && !known.established);
        assert_eq!((evicted.id, known.id), (id, id));
    }
    let known = Known {
        id,
        deadline,
        established: false,
    };
    assert!(model.insert(key, known).is_none());
}

fn resize(table: &mut Table<Clashing, u8>, model: &mut Model, capacity: usize) {
    let established = |model: &Model| model.values().filter(|it| it.established).count();
    let before = (model.len().min(capacity), established(model).min(capacity));
    let mut old = std::mem::replace(table, Table::new(capacity));
    table.take_over_with(&mut old, |displaced| match displaced {
        Displaced::Lost(lost) => assert_eq!(model.remove(&lost.key).unwrap().id, lost.id),
        Displaced::Moved { from, to, value } => {
            let known = model.get_mut(&Clashing(*value)).unwrap();
            assert_eq!(std::mem::replace(&mut known.id, to), from);
        }
    });
    assert_eq!((model.len(), established(model)), before);
    assert!(old.is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn it_agrees_with_a_model(steps in prop::collection::vec((0..40, 0..120_u8, 0..1000_u64), 400)) {
        let (mut table, mut model) = (Table::new(70), Model::new());
        for (step, key, time) in steps {
            let (key, time) = (Clashing(key), at(time));
            // Made before the change, so it may be out of date.
            let hint = table.prefetch([key]).pop();
            match (step, model.get_mut(&key)) {
                (0, _) => resize(&mut table, &mut model, 20 + usize::from(key.0)),
                (1, _) => {
                    let now = at(time.as_nanos() / 4);
                    let due = model.extract_if(.., |_, it| it.deadline <= now).map(|it| it.0);
                    let expired = expire_all(&mut table, now);
                    assert_eq!(BTreeSet::from_iter(expired), due.collect());
                }
                (2..6, Some(known)) => {
                    assert_eq!(table.remove(known.id).unwrap().key, key);
                    assert!(table.remove(known.id).is_none());
                    model.remove(&key);
                }
                (6..14, Some(known)) => {
                    known.deadline = time;
                    table.set_deadline(known.id, time);
                }
                (14..16, Some(known)) => {
                    known.established = false;
                    table.demote(known.id);
                }
                (16..36, Some(known)) => {
                    known.established = true;
                    table.establish(known.id);
                }
                _ => insert(&mut table, &mut model, key, time),
            }
            assert_eq!(table.find_hinted(&key, hint), model.get(&key).map(|it| it.id));
            assert_eq!(table.len(), model.len());
        }
        assert_eq!(table.iter().count(), model.len());
        for (key, known) in model {
            assert_eq!(table.find(&key), Some(known.id));
            assert_eq!(table.deadline(known.id), Some(known.deadline));
            assert_eq!(table.is_established(known.id), known.established);
            assert!(table.next_expiry() <= known.deadline && known.id.index() < table.capacity());
        }
    }
}

#[test]
fn a_flood_evicts_the_oldest_provisional_entries_and_allocates_nothing() {
    let mut table = Table::new(10_000);
    for key in 0..5000_u32 {
        let id = table.insert(key, (), Time::NEVER).unwrap().id;
        table.establish(id);
    }
    let counted = allocation_counter::measure(|| {
        for key in 5000..50_000 {
            let evicted = table.insert(key, (), at(1)).unwrap().evicted;
            let oldest = (key >= 10_000).then(|| key - 5000);
            assert_eq!(evicted.map(|it| it.key), oldest);
        }
    });
    assert_eq!(counted.count_total, 0);
    assert!((0..5000).all(|key| table.find(&key).is_some()));

    table.expire(at(1), drop);
    assert!((8000..10_000).contains(&table.len()), "one bounded step");
    expire_all(&mut table, at(1));
    assert_eq!((table.len(), table.next_expiry()), (5000, Time::NEVER));
}

#[test]
fn a_table_of_nothing_refuses_everything() {
    let mut table = Table::new(0);
    assert_eq!(table.insert(1, 1, at(0)).unwrap_err().name(), "table-full");
    assert_eq!(table.find_hinted(&1, table.prefetch([1]).pop()), None);
}

#[test]
fn a_million_flows_take_at_most_128_bytes_each() {
    type Flows = Table<FlowKey, [u64; 5]>;
    let counted = allocation_counter::measure(|| drop(Flows::new(1_000_000)));
    assert!(counted.bytes_max <= 128_000_000, "{counted:?}");
    assert!(counted.bytes_max.abs_diff(Flows::memory(1_000_000) as u64) < 1000);
}

#[test]
fn a_walk_in_steps_meets_each_lasting_entry_once() {
    let mut table = Table::new(100);
    for key in 0..100_u32 {
        table.insert(key, (), Time::NEVER).unwrap();
    }
    let (mut met, mut cursor) = (Vec::new(), 0);
    while let Some((id, key)) = { table.iter_from(cursor).next() }.map(|(id, key, _)| (id, *key)) {
        met.push(key);
        cursor = id.cursor_after();
        table.find(&(key + 1)).and_then(|next| table.remove(next));
    }
    assert_eq!(met, Vec::from_iter((0..100).step_by(2)));
    assert_eq!(table.iter_from(u64::MAX).count(), 0);
}

#[test]
fn keys_that_count_upwards_spread_evenly_under_any_key() {
    for (byte, shift) in [(0, 0), (0, 40), (1, 16), (0xff, 8)] {
        let hash = KeyedHash::from_key([byte; 32]);
        let mut counts = [[0; 256]; 2];
        for key in 0..25_600_u64 {
            let bytes = hash.hash_one(key << shift).to_be_bytes();
            counts[0][usize::from(bytes[0])] += 1;
            counts[1][usize::from(bytes[4])] += 1;
        }
        assert!(counts.as_flattened().iter().all(|n| (50..150).contains(n)));
    }
    assert_ne!(KeyedHash::new().hash_one(1), KeyedHash::new().hash_one(1));
}

#[test]
fn each_table_has_a_hash_key_of_its_own() {
    let hash = || Table::<u32, ()>::new(1).hash.hash_one(1);
    assert_ne!(hash(), hash());
}

#[test]
fn a_flow_key_has_one_form_for_both_directions_and_survives_saving() {
    let key = |from: &str, to: &str| {
        FlowKey::new(Protocol::TCP, from.parse().unwrap(), to.parse().unwrap()).with_zone(7)
    };
    for (from, to) in [
        ("10.0.0.2:1", "10.0.0.1:2"),
        ("10.0.0.1:2", "10.0.0.1:1"),
        ("[::ffff:10.0.0.2]:1", "[::ffff:10.0.0.1]:2"),
    ] {
        let (there, back) = (key(from, to), key(to, from));
        assert_eq!(there.to_string(), format!("tcp {from} > {to} zone 7"));
        assert_eq!(there.reversed(), back);
        assert_eq!(there.undirected(), (back, true));
        assert_eq!(back.undirected(), (back, false));
        assert_eq!(FlowKey::from_bytes(&there.to_bytes()), Some(there));
    }
    assert_eq!(FlowKey::from_bytes(&[2; 40]), None);
}
