//! One admitted instance, for as long as its connection lasts.
//!
//! A session compares its instance with the deployment whenever either changes and on a timer, so
//! an order that is lost delays a change by a second, and never loses it.

mod attest;
mod configure;
mod events;
mod gateways;
mod neighbours;
mod numbers;
mod series;
mod state;
mod takeover;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ravelin_control::{Counters, Request, Response};
use ravelin_evidence::SignedUsage;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use self::events::{bounded_counters, bounded_error};
use super::Core;
use super::deployments::Known;
use super::fleet::{Order, wrong_answer};
use super::instance::InstanceRecord;
use crate::api::{Happening, State};
use crate::cipher::random;
use crate::error::{Error, Result};
use crate::link::greeting::Greeting;
use crate::link::{KEEP_ALIVE, Link};

/// How long a cut-off waits for the enclave to confirm, before the connection is dropped.
const LAST_WORD: Duration = Duration::from_secs(2);

pub(super) struct Session {
    core: Arc<Core>,
    deployment: String,
    id: String,
    link: Link,
    /// As it was last written or read.
    record: std::sync::Mutex<InstanceRecord>,
    /// Held while the enclave may be compiling, so that no other request is timed meanwhile.
    turn: Mutex<Progress>,
    /// Why the service cut the instance off.
    cut_off: OnceLock<String>,
    attestation_kept: AtomicBool,
    keeping: state::Keeping,
}

struct Progress {
    attested: attest::Attested,
    configured: configure::Configured,
    gateways: gateways::Told,
}

impl Session {
    /// Serves the instance until it goes or is cut off, then records why.
    pub(super) async fn run(
        core: Arc<Core>,
        known: &Known,
        record: InstanceRecord,
        greeting: Greeting,
    ) {
        let (link, events) = greeting.admit();
        let key = (known.name.clone(), record.info.id.clone());
        let session = Arc::new(Self {
            core: Arc::clone(&core),
            deployment: key.0.clone(),
            id: key.1.clone(),
            link,
            turn: Mutex::new(Progress {
                attested: attest::Attested::now(&known.settings, &record.info),
                configured: configure::Configured::default(),
                gateways: gateways::Told::default(),
            }),
            keeping: state::Keeping::new(&record),
            record: record.into(),
            cut_off: OnceLock::new(),
            attestation_kept: AtomicBool::new(false),
        });
        if let Some(earlier) = core.sessions().insert(key.clone(), Arc::clone(&session)) {
            earlier.link.close("it connected again");
        }
        let serve = async {
            tokio::select! {
                why = session.link.ended() => why,
                never = session.guard() => never,
                never = session.tend() => never,
                never = session.grant_numbers() => never,
                never = session.keep_state() => never,
                never = session.introduce_neighbours() => never,
            }
        };
        let (why, panic) = tokio::join!(serve, session.record_events(events));
        let saved = session.release_slot().await;
        let saved = saved.then(|| "it saved its state and stopped".into());
        session.record_end(panic.or(saved).unwrap_or(why)).await;
        let mut sessions = core.sessions();
        if sessions
            .get(&key)
            .is_some_and(|listed| Arc::ptr_eq(listed, &session))
        {
            sessions.remove(&key);
        }
    }

    pub(super) async fn obey(&self, order: Order) -> Result<Response> {
        match order {
            Order::Review => self.review(true).await.map(|_| Response::Done),
            Order::Sync => self.sync(&mut *self.turn.lock().await).await,
            Order::Ask(check @ Request::Check(_)) => {
                let _turn = self.turn.lock().await;
                self.review(true).await?;
                self.demand(check, Order::COMPILE).await
            }
            Order::Ask(usage @ Request::Usage { .. }) => self.keep_usage(usage).await,
            Order::Ask(Request::State(_)) => self.save_state().await,
            Order::Ask(request) => self.ask(request).await,
        }
    }

    /// Apart from [`tend`](Self::tend), so that a revocation never waits for a slow enclave.
    async fn guard(&self) -> String {
        let mut changes = self.core.deployments.latest.subscribe();
        let mut reread = true;
        loop {
            _ = self.review(reread).await;
            reread = timeout(KEEP_ALIVE, changes.changed()).await.is_err();
        }
    }

    async fn tend(&self) -> String {
        let mut changes = self.core.deployments.latest.subscribe();
        let mut next_sample = Instant::now() + KEEP_ALIVE;
        loop {
            let mut progress = self.turn.lock().await;
            // Whatever fails is either recorded, or has ended the link, or is tried again.
            _ = self.sync(&mut progress).await;
            if Instant::now() >= next_sample {
                _ = self.sample().await;
                next_sample = Instant::now() + KEEP_ALIVE;
            }
            let wake = progress
                .attested
                .next
                .min(next_sample)
                .max(Instant::now() + Duration::from_millis(250));
            drop(progress);
            _ = tokio::time::timeout_at(wake, changes.changed()).await;
        }
    }

    async fn sync(&self, progress: &mut Progress) -> Result<Response> {
        let known = self.review(false).await?;
        self.attest_if_due(&known, &mut progress.attested).await?;
        self.name_gateways(&known, &mut progress.gateways).await?;
        self.configure(&mut progress.configured).await
    }

    /// Gives the deployment if the instance still belongs to it, and otherwise cuts it off.
    async fn review(&self, reread: bool) -> Result<Arc<Known>> {
        // First, so that it holds nothing that was deployed after a revocation which we miss.
        let known = self
            .core
            .deployments
            .latest
            .borrow()
            .get(&self.deployment)
            .cloned();
        let mut revoked = false;
        if reread
            && let Ok(Some(stored)) = self
                .core
                .store
                .get::<InstanceRecord>(&self.deployment, &self.id)
                .await
        {
            revoked = stored.revoked;
        }
        let verdict = match (self.cut_off.get(), known) {
            (Some(why), _) => Err(why.clone()),
            (None, None) => Err("its deployment has been deleted".into()),
            (None, Some(known)) => {
                let mut record = self.stored();
                record.revoked |= revoked;
                record.belongs(&known).map(|()| known)
            }
        };
        match verdict {
            Ok(known) => Ok(known),
            Err(why) => Err(self.cut(why).await),
        }
    }

    async fn cut(&self, why: String) -> Error {
        let why = self.cut_off.get_or_init(|| why).clone();
        let saved = self.save(|record| record.end(State::CutOff, &why));
        let stopped = async {
            // The host is owed the last totals, and its enclave can sign no more after this.
            _ = timeout(LAST_WORD / 4, self.keep_usage(usage_request(random()))).await;
            _ = timeout(
                LAST_WORD,
                self.link.request(Request::Stop {
                    reason: why.clone(),
                }),
            )
            .await;
            self.link.close(&why);
        };
        _ = tokio::join!(saved, stopped);
        Error::Forbidden(format!("it was cut off: {why}"))
    }

    /// Stores the counters and a usage report. It also shows each end that the other is there.
    async fn sample(&self) -> Result<()> {
        let counters = Some(self.counters().await?);
        if self.stored().counters != counters {
            self.save(|record| record.counters = counters).await?;
            self.keep_usage(usage_request(random())).await?;
        }
        Ok(())
    }

    /// Gets a usage report, and stores it as the instance's last.
    async fn keep_usage(&self, request: Request) -> Result<Response> {
        let Response::Usage(bytes) = self.ask(request).await? else {
            return Err(wrong_answer());
        };
        let usage = SignedUsage::from_bytes(&bytes).map_err(Error::internal)?;
        self.save(|record| record.usage = Some(usage)).await?;
        // Second, so that a host that withholds the quote does not hold back the totals too.
        self.keep_attestation().await?;
        Ok(Response::Usage(bytes))
    }

    async fn counters(&self) -> Result<Counters> {
        match self.demand(Request::Counters, Order::ANSWER).await? {
            Response::Counters(counters) => Ok(bounded_counters(counters)),
            _ => Err(wrong_answer()),
        }
    }

    /// A request that may wait behind a long compilation, so a late answer proves nothing.
    async fn ask(&self, request: Request) -> Result<Response> {
        let late = |_| Error::Unavailable("the instance did not answer in time".into());
        timeout(Order::ANSWER, self.link.request(request))
            .await
            .map_err(late)?
            .map_err(bounded_error)
    }

    /// A request that a live instance answers in time. One that does not is taken to be gone.
    async fn demand(&self, request: Request, patience: Duration) -> Result<Response> {
        let _busy = match patience {
            Order::COMPILE => Some(self.keeping.busy.lock().await),
            _ => None,
        };
        let Ok(result) = timeout(patience, self.link.request(request)).await else {
            let why = format!("it did not answer for {patience:?}");
            self.link.close(&why);
            return Err(Error::Unavailable(why));
        };
        result.map_err(bounded_error)
    }

    async fn record_end(&self, why: String) {
        let (state, why) = self
            .cut_off
            .get()
            .map_or((State::Down, why), |why| (State::CutOff, why.clone()));
        // Until this is stored, the instance is shown as connected.
        while let Err(Error::Unavailable(_)) = self.save(|record| record.end(state, &why)).await {
            tokio::time::sleep(KEEP_ALIVE).await;
        }
        let what = if state == State::CutOff {
            "cut off"
        } else {
            "down"
        };
        self.record(Happening::Warning(format!("{what}: {why}")))
            .await;
    }

    /// Changes the instance's record, unless a later connection has taken it over.
    async fn save(&self, change: impl FnOnce(&mut InstanceRecord)) -> Result<()> {
        let connection = {
            let mut record = self.stored();
            change(&mut record);
            record.connection
        };
        let saved = self.core.store.update(
            &self.deployment,
            &self.id,
            |record: &mut InstanceRecord, _| {
                if record.connection != connection {
                    self.link.close("it connected again");
                    return Err(Error::Conflict("the instance has connected again".into()));
                }
                // The whole copy, so that this also makes up for an earlier write that failed.
                let mut ours = self.stored();
                if record.revoked {
                    ours.revoke();
                }
                ours.info.draining = record.info.draining;
                record.clone_from(&ours);
                Ok(())
            },
        );
        saved.await.map(drop)
    }

    fn stored(&self) -> std::sync::MutexGuard<'_, InstanceRecord> {
        self.record.lock().expect("no holder panics")
    }

    async fn record(&self, what: Happening) {
        self.core.record(&self.deployment, &self.id, what).await;
    }
}

pub(super) fn usage_request(nonce: [u8; 32]) -> Request {
    Request::Usage {
        nonce,
        service_time: crate::now().as_second().unsigned_abs(),
    }
}
