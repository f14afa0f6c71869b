//! Keeps the stored refusals, events and past instances within their bounds.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use ravelin_verifier::Attestation;

use super::Core;
use super::instance::InstanceRecord;
use super::records::{Log, Refusals};
use crate::api::Refusal;
use crate::error::Result;

/// Kinds of refusal that are kept for each deployment.
const REFUSALS: usize = 20;
const REFUSAL_AGE: SignedDuration = SignedDuration::from_hours(24);
/// Instances that are kept for each deployment after they have gone down.
const PAST_INSTANCES: usize = 2000;
const PAST_INSTANCE_AGE: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Refusals that are yet to be stored, by deployment. Strangers can cause them, so they are
/// gathered here and written at a fixed pace.
pub(super) type Unsaved = BTreeMap<String, Refusals>;

impl Refusals {
    /// Says whether it is of a new kind.
    fn add(&mut self, mut refusal: Refusal) -> bool {
        let same = self
            .0
            .iter()
            .position(|old| old.from == refusal.from && old.reason == refusal.reason);
        refusal.count += same.map_or(0, |at| self.0.remove(at).count);
        self.0.insert(0, refusal);
        self.0.truncate(REFUSALS);
        same.is_none()
    }
}

impl Core {
    /// Notes that an enclave was turned away. `deployment` is `""` if it belongs to none.
    pub(super) fn refuse(&self, deployment: &str, from: IpAddr, reason: &str) {
        let refusal = Refusal {
            from,
            reason: super::clip(reason, 1000),
            count: 1,
            last: crate::now(),
        };
        let mut unsaved = self.refusals.lock().expect("no holder panics");
        unsaved.entry(deployment.into()).or_default().add(refusal);
    }

    pub(super) async fn recent_refusals(&self, deployment: &str) -> Result<Vec<Refusal>> {
        let stored = self.store.get::<Refusals>(deployment, "").await?;
        let mut refusals = stored.map(|stored| stored.value.0).unwrap_or_default();
        refusals.retain(|refusal| crate::now().duration_since(refusal.last) < REFUSAL_AGE);
        Ok(refusals)
    }

    pub(super) async fn keep_house(self: Arc<Self>) {
        for turn in 0_u64.. {
            // A failure is the database's, which the heartbeat reports.
            _ = self.save_refusals().await;
            if turn % 2400 == 0 {
                _ = self.prune().await;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn save_refusals(&self) -> Result<()> {
        let unsaved = mem::take(&mut *self.refusals.lock().expect("no holder panics"));
        for (deployment, Refusals(new)) in unsaved {
            self.store
                .batch()
                .insert(&deployment, "", &Refusals::default())
                .try_commit()
                .await?;
            let merge = |all: &mut Refusals, _: &mut crate::store::Batch<'_>| {
                for refusal in new.iter().rev() {
                    if all.add(refusal.clone()) {
                        tracing::warn!(
                            "refused an enclave from {}: {}",
                            refusal.from,
                            crate::printable::escape(&refusal.reason)
                        );
                    }
                }
                Ok(())
            };
            self.store.update(&deployment, "", merge).await?;
        }
        Ok(())
    }

    pub(super) async fn prune(&self) -> Result<()> {
        let now = crate::now();
        let event_age = SignedDuration::from_hours(24 * i64::from(self.config.events_days));
        for name in self.refresh().await?.keys() {
            let mut past = self.instances(name).await?;
            // A revoked instance stays, or it could come back as a new one.
            let is_past = |it: &InstanceRecord| !it.info.state.is_connected() && !it.revoked;
            past.retain(is_past);
            past.sort_by_key(|instance| Reverse(instance.info.since.max(instance.info.attested)));
            let mut batch = self.store.batch();
            for (rank, InstanceRecord { info, .. }) in past.iter().enumerate() {
                let age = now.duration_since(info.since.max(info.attested));
                if (rank >= PAST_INSTANCES || age > PAST_INSTANCE_AGE)
                    && let Some(stored) = self.store.get::<InstanceRecord>(name, &info.id).await?
                    && is_past(&stored)
                {
                    // So that the batch collides with a revocation, and is left to the next time.
                    batch
                        .replace(&stored)
                        .delete::<InstanceRecord>(name, &info.id)
                        .delete::<Attestation>(name, &info.id);
                }
            }
            for log in Log::ALL {
                batch.expire(&log.of(name), now - event_age);
            }
            batch.try_commit().await?;
        }
        Ok(())
    }
}
