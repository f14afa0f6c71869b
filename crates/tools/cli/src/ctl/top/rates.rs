//! Rates, from two samples of the counters. [`Frame`] is also the JSON.

use std::collections::BTreeMap;
use std::time::Instant;

use ravelin_control::{Counters, DropCount, PortCounters, StageCounters};
use ravelin_service::api::Answer;
use serde::Serialize;

pub(super) struct Sample {
    pub(super) taken: Instant,
    pub(super) counters: Vec<Answer<Counters>>,
    /// By instance and stage.
    pub(super) entries: BTreeMap<(String, String), u64>,
    pub(super) capacities: BTreeMap<(String, String), u64>,
    /// How often a worker was found in the stage, out of [`ROUNDS`].
    pub(super) samples: BTreeMap<(String, String), u64>,
}

pub(super) const ROUNDS: &str = "(rounds)";

#[derive(Serialize)]
pub(super) struct Frame {
    pub(super) deployment: String,
    pub(super) seconds: f64,
    pub(super) instances: Vec<Instance>,
    /// Why each of the others gave no answer.
    pub(super) failed: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub(super) struct Instance {
    pub(super) instance: String,
    pub(super) version: Option<u64>,
    pub(super) received: Count,
    pub(super) sent: Count,
    pub(super) dropped: Count,
    pub(super) received_bytes: Count,
    pub(super) sent_bytes: Count,
    pub(super) heap_used: u64,
    pub(super) heap_size: u64,
    pub(super) stages: Vec<Stage>,
}

#[derive(Serialize)]
pub(super) struct Stage {
    pub(super) name: String,
    pub(super) packets: Count,
    pub(super) drops: BTreeMap<String, Count>,
    pub(super) entries: Option<u64>,
    pub(super) capacity: Option<u64>,
    pub(super) cores: Option<f64>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Count {
    pub(super) total: u64,
    pub(super) per_second: f64,
}

impl Count {
    /// A stage that a reload removed and brought back counts from 0 again.
    fn new(before: u64, total: u64, seconds: f64) -> Self {
        let per_second = total.checked_sub(before).unwrap_or(total) as f64 / seconds;
        Self { total, per_second }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.total = self.total.saturating_add(other.total);
        self.per_second += other.per_second;
    }
}

impl Frame {
    /// An instance that is not in `before` has no rates yet, and is left out.
    pub(super) fn between(deployment: &str, before: &Sample, now: &Sample) -> Self {
        let mut frame = Self {
            deployment: deployment.into(),
            seconds: (now.taken - before.taken).as_secs_f64(),
            instances: Vec::new(),
            failed: BTreeMap::new(),
        };
        let earlier: BTreeMap<_, _> = (before.counters.iter())
            .filter_map(|it| Some((&it.instance, it.result.as_ref().ok()?)))
            .collect();
        for answer in &now.counters {
            let id = &answer.instance;
            match (&answer.result, earlier.get(id)) {
                (Ok(new), Some(old)) => {
                    let instance = Instance::new(id, [old, new], [before, now], frame.seconds);
                    frame.instances.push(instance);
                }
                (Ok(_), None) => {}
                (Err(error), _) => drop(frame.failed.insert(id.clone(), error.to_string())),
            }
        }
        frame.instances.sort_by(|a, b| a.instance.cmp(&b.instance));
        frame
    }
}

impl Instance {
    fn new(
        id: &str,
        [old, new]: [&Counters; 2],
        [before, now]: [&Sample; 2],
        seconds: f64,
    ) -> Self {
        // A reload starts the samples again.
        let sampled = |row: &str| {
            let key = (id.to_owned(), row.to_owned());
            let count = (now.samples.get(&key)?).checked_sub(*before.samples.get(&key)?)?;
            (old.version == new.version).then_some(count as f64)
        };
        let rounds = sampled(ROUNDS).filter(|&rounds| rounds > 0.0);
        let count = |of: &dyn Fn(&Counters) -> u64| Count::new(of(old), of(new), seconds);
        let bytes = |of: fn(&PortCounters) -> u64| {
            count(&|it| it.ports.iter().map(of).fold(0, u64::saturating_add))
        };
        let stage = |new: &StageCounters| {
            let old = old.stages.iter().find(|old| old.name == new.name);
            let reason = |new: &DropCount| {
                let old = old.and_then(|it| it.drops.iter().find(|old| old.reason == new.reason));
                let count = Count::new(old.map_or(0, |it| it.packets), new.packets, seconds);
                (new.reason.clone(), count)
            };
            let key = (id.to_owned(), new.name.clone());
            Stage {
                name: new.name.clone(),
                packets: Count::new(old.map_or(0, |it| it.packets), new.packets, seconds),
                drops: new.drops.iter().map(reason).collect(),
                entries: now.entries.get(&key).copied(),
                capacity: now.capacities.get(&key).copied(),
                cores: rounds.and_then(|rounds| Some(sampled(&new.name)? / rounds)),
            }
        };
        Self {
            instance: id.into(),
            version: new.version,
            received: count(&|it| it.received),
            sent: count(&|it| it.sent),
            dropped: count(&Counters::dropped),
            received_bytes: bytes(|port| port.rx_bytes),
            sent_bytes: bytes(|port| port.tx_bytes),
            heap_used: new.heap_used,
            heap_size: new.heap_size,
            stages: new.stages.iter().map(stage).collect(),
        }
    }
}
