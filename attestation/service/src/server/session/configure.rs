//! Gives an instance the current version.

use ravelin_control::{Configuration, Report, Request, Response};

use super::Session;
use crate::api::{Happening, VersionState};
use crate::error::{Error, Result};
use crate::server::Core;
use crate::server::deployments::Known;
use crate::server::fleet::{Order, wrong_answer};
use crate::server::instance::Applied;
use crate::server::records::refusal_of;
use crate::server::withhold::REFUSED;

/// What has been tried on this connection.
#[derive(Default)]
pub(super) struct Configured {
    /// Whether the instance has said which version it came with.
    asked: bool,
    report: Report,
    /// The last attempt, with its `rollback`, if it failed. It is not made twice.
    failed: Option<((Applied, bool), Error)>,
}

impl Session {
    /// Gives the report of the current version, or the first refusal that it met. A standby has
    /// neither.
    pub(super) async fn configure(&self, configured: &mut Configured) -> Result<Response> {
        if !configured.asked {
            let running = self.counters().await?.version;
            if self.stored().info.version != running {
                self.save(|record| record.reports(running)).await?;
            }
            configured.asked = true;
        }
        let mut first_refusal = None;
        loop {
            // From the store: an order to cut it off can miss an instance that is reconnecting.
            let known = self.review(true).await?;
            match self.try_current(&known, configured).await {
                // The version before has become current.
                Err(refusal) if self.refused_first(&known, &refusal).await? => {
                    first_refusal.get_or_insert(refusal);
                }
                result => return first_refusal.map_or(result, Err),
            }
        }
    }

    async fn try_current(&self, known: &Known, configured: &mut Configured) -> Result<Response> {
        let Some(version) = known.current else {
            return Ok(Response::Done);
        };
        let wanted = Applied {
            version,
            offline_seconds: known.settings.offline_seconds,
        };
        let (applied, running) = {
            let record = self.stored();
            (record.applied, record.info.version)
        };
        if applied == Some(wanted) {
            if configured.failed.take().is_some() {
                self.save(|record| record.has_problem(None)).await?;
            }
            return Ok(Response::Report(configured.report.clone()));
        }
        let rollback = known.rollback || running.is_some_and(|running| known.is_refused(running));
        if let Some((_, error)) = configured
            .failed
            .as_ref()
            .filter(|(tried, _)| *tried == (wanted, rollback))
        {
            return Err(error.clone());
        }

        if running.is_none() && !self.take_slot(known).await? {
            return Ok(Response::Done);
        }
        let bundle = known.bundle(&self.core.store).await?.clone();
        let Applied {
            offline_seconds, ..
        } = wanted;
        let request = Request::Configure(Configuration {
            bundle,
            version,
            rollback,
            offline_seconds,
            replay: false,
        });
        let report = match self.demand(request, Order::COMPILE).await {
            Ok(Response::Report(report)) => report,
            Ok(_) => {
                return self
                    .failed(configured, (wanted, rollback), wrong_answer())
                    .await;
            }
            Err(gone @ Error::Unavailable(_)) => return Err(gone),
            Err(error) => return self.failed(configured, (wanted, rollback), error).await,
        };
        (configured.report, configured.failed) = (report.clone(), None);
        self.save(|record| record.runs(wanted)).await?;
        if known
            .version(version)
            .is_some_and(|version| version.state == VersionState::Unchecked)
        {
            self.core
                .settle(&self.deployment, version, VersionState::Accepted)
                .await?;
        }
        self.record(Happening::Notice(format!("runs version {version}")))
            .await;
        if running.is_none() {
            _ = self.report_restored().await;
        }
        Ok(Response::Report(report))
    }

    async fn failed(
        &self,
        configured: &mut Configured,
        tried: (Applied, bool),
        error: Error,
    ) -> Result<Response> {
        configured.failed = Some((tried, error.clone()));
        let problem = format!("{REFUSED} {}: {error}", tried.0.version);
        self.record(Happening::Warning(problem.clone())).await;
        self.save(|record| record.has_problem(Some(problem)))
            .await?;
        Err(error)
    }

    /// If nobody had checked the current version, this refusal is the verdict on it.
    async fn refused_first(&self, known: &Known, error: &Error) -> Result<bool> {
        let current = known.current.and_then(|number| known.version(number));
        let Some(version) = current.filter(|version| version.state == VersionState::Unchecked)
        else {
            return Ok(false);
        };
        // Only a mistake in the text says something of the version rather than of this instance.
        let Some(mistake) =
            refusal_of(version, error).filter(|_| matches!(error, Error::Config(_)))
        else {
            return Ok(false);
        };
        self.core
            .settle(
                &self.deployment,
                version.number,
                VersionState::Refused(mistake),
            )
            .await?;
        self.core.refresh().await?;
        Ok(true)
    }
}

impl Core {
    /// Records what instances made of a version.
    pub(in crate::server) async fn settle(
        &self,
        deployment: &str,
        number: u64,
        state: VersionState,
    ) -> Result<()> {
        let settled_already = Error::Conflict(String::new());
        let settled = self.change(deployment, |record, batch| {
            // Another instance's refusal stands: the version before it may be running again.
            // And of a crowd that gives the same verdict at once, only the first writes.
            let known = record
                .version(number)
                .is_some_and(|version| version.state == state);
            if known || record.is_refused(number) {
                return Err(settled_already.clone());
            }
            record.settle(number, state.clone());
            if record.is_refused(number) {
                batch.audit(
                    "(service)",
                    "version.refuse",
                    Some(deployment),
                    &format!("version {number}"),
                );
            }
            Ok(())
        });
        match settled.await {
            Err(error) if error != settled_already => Err(error),
            _ => Ok(()),
        }
    }
}
