//! Where the workers' time goes. While the owner keeps asking, the control thread samples them.

use std::sync::Arc;

use ravelin::runtime::Activity;
use ravelin_control::{Failure, Reading};

use super::{Flush, Instance};
use crate::worker::Worker;

/// How long one reading keeps the sampling going: over ten seconds, at a round each millisecond.
const ROUNDS_AFTER_READING: u64 = 10_000;

#[derive(Default)]
pub(super) struct Profile {
    workers: Vec<Arc<Activity>>,
    /// By [`Activity::stage`].
    samples: Vec<u64>,
    rounds: u64,
    last_round: u64,
}

impl Profile {
    /// Looks at each worker once, if the owner is watching. Says whether she is.
    pub(super) fn sample(&mut self) -> bool {
        let is_watched = self.rounds < self.last_round;
        if is_watched {
            self.rounds += 1;
            for stage in self.workers.iter().filter_map(|worker| worker.stage()) {
                if let Some(samples) = self.samples.get_mut(stage) {
                    *samples += 1;
                }
            }
        }
        is_watched
    }
}

impl Instance {
    /// The handler `samples` of `runtime`: the totals since the last reload.
    pub(super) fn read_profile(&mut self, flush: Flush<'_>) -> Result<Reading, Failure> {
        let activity = |worker: &mut Worker| Arc::clone(worker.engine.activity());
        self.profile.workers = self.ask_all(activity, flush)?;
        let mut stages = self.counters(Worker::counters, flush)?.stages;
        stages.rotate_right(1);
        let profile = &mut self.profile;
        profile.samples.resize(stages.len(), 0);
        profile.last_round = profile.rounds + ROUNDS_AFTER_READING;
        let names = stages.into_iter().map(|stage| stage.name);
        let rows = names.zip(profile.samples.iter().copied());
        let rounds = (String::from("(rounds)"), profile.rounds);
        Ok(Reading::Table(rows.chain([rounds]).collect()))
    }
}
