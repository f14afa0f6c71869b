//! Requests that reach into enclaves.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use ravelin_control::{Counters, HandlerInfo, Reading, Request, Response};
use ravelin_evidence::{Challenge, SignedUsage};
use ravelin_verifier::Attestation;

use super::instances::{connected, select};
use super::{Reply, Service};
use crate::api::{Answer, Nonce, Select, Trace, UsageReport, Value};
use crate::error::Error;
use crate::server::access::Caller;
use crate::server::fleet::{Order, attestation};
use crate::server::http::{Body, Params};
use crate::server::instance::InstanceRecord;
use crate::server::session::usage_request;
use crate::server::{Core, clip};

const MAX_TRACE: u64 = 1000;

/// `pick!(Counters)` takes the content out of a `Response::Counters`.
macro_rules! pick {
    ($variant:ident) => {
        |response| {
            if let Response::$variant(content) = response {
                Some(content)
            } else {
                None
            }
        }
    };
}

pub(super) async fn counters(
    State(core): Service,
    Path(name): Path<String>,
    Params(which): Params<Select>,
) -> Reply<Vec<Answer<Counters>>> {
    let instances = connected(&core, &name, which).await?;
    Ok(Json(
        ask(&core, &name, &instances, Request::Counters, pick!(Counters)).await,
    ))
}

pub(super) async fn handlers(
    State(core): Service,
    Path(name): Path<String>,
    Params(which): Params<Select>,
) -> Reply<Vec<Answer<Vec<HandlerInfo>>>> {
    let instances = connected(&core, &name, which).await?;
    Ok(Json(
        ask(&core, &name, &instances, Request::Handlers, pick!(Handlers)).await,
    ))
}

pub(super) async fn read(
    State(core): Service,
    Path((name, stage, handler)): Path<(String, String, String)>,
    Params(which): Params<Select>,
) -> Reply<Vec<Answer<Reading>>> {
    let instances = connected(&core, &name, which).await?;
    Ok(Json(
        ask(
            &core,
            &name,
            &instances,
            Request::Read { stage, handler },
            pick!(Reading),
        )
        .await,
    ))
}

pub(super) async fn write(
    State(core): Service,
    caller: Caller,
    Path((name, stage, handler)): Path<(String, String, String)>,
    Params(which): Params<Select>,
    Body(Value { value }): Body<Value>,
) -> Reply<Vec<Answer<()>>> {
    let instances = connected(&core, &name, which).await?;
    let detail = clip(&format!("{stage} {handler}"), 200);
    core.store
        .batch()
        .audit(&caller.grant.name, "handler.write", Some(&name), &detail)
        .commit()
        .await?;
    let request = Request::Write {
        stage,
        handler,
        value,
    };
    Ok(Json(
        ask(&core, &name, &instances, request, |_| Some(())).await,
    ))
}

pub(super) async fn trace(
    State(core): Service,
    caller: Caller,
    Path(name): Path<String>,
    Params(which): Params<Select>,
    Body(Trace { filter, limit }): Body<Trace>,
) -> Reply<Vec<Answer<()>>> {
    if limit > MAX_TRACE {
        return Err(Error::TooLarge(format!(
            "a trace may have {MAX_TRACE} packets at most"
        )));
    }
    let instances = connected(&core, &name, which).await?;
    let detail = format!("{limit} packets");
    core.store
        .batch()
        .audit(&caller.grant.name, "trace", Some(&name), &detail)
        .commit()
        .await?;
    Ok(Json(
        ask(
            &core,
            &name,
            &instances,
            Request::Trace { filter, limit },
            |_| Some(()),
        )
        .await,
    ))
}

pub(super) async fn attest(
    State(core): Service,
    Path(name): Path<String>,
    Params(which): Params<Select>,
    Body(Nonce { nonce }): Body<Nonce>,
) -> Reply<Vec<Answer<Attestation>>> {
    let instances = connected(&core, &name, which).await?;
    let quotes = ask(
        &core,
        &name,
        &instances,
        Request::Attest { nonce },
        pick!(Quote),
    )
    .await;
    let attestations =
        quotes
            .into_iter()
            .zip(&instances)
            .map(|(Answer { instance, result }, record)| Answer {
                instance,
                result: result.and_then(|quote| {
                    attestation(
                        Challenge {
                            nonce,
                            instance: record.info.key,
                            service: core.key,
                        },
                        quote,
                    )
                }),
            });
    Ok(Json(attestations.collect()))
}

pub(super) async fn usage(
    State(core): Service,
    Path(name): Path<String>,
    Params(which): Params<Select>,
    Body(Nonce { nonce }): Body<Nonce>,
) -> Reply<Vec<Answer<UsageReport>>> {
    let all = select(&core, &name, which.instance.as_deref()).await?;
    let (live, past): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|one| one.info.state.is_connected());
    let fresh = ask(&core, &name, &live, usage_request(nonce), pick!(Usage))
        .await
        .into_iter();
    let parse = |bytes: Vec<u8>| SignedUsage::from_bytes(&bytes).map_err(Error::internal);
    let fresh = fresh.map(|answer| (answer.instance, answer.result.and_then(parse)));
    let last = past
        .into_iter()
        .filter_map(|one| Some((one.info.id, Ok(one.usage?))));

    let mut reports = Vec::new();
    for (instance, report) in fresh.chain(last).collect::<Vec<_>>() {
        let kept = core
            .store
            .get::<Attestation>(&name, &instance)
            .await?
            .map(|stored| stored.value);
        let unproved = || Error::Unavailable("the service holds no quote of its key".into());
        let result = report.and_then(|report| {
            Ok(UsageReport {
                report,
                attestation: kept.ok_or_else(unproved)?,
            })
        });
        reports.push(Answer { instance, result });
    }
    Ok(Json(reports))
}

async fn ask<T>(
    core: &Arc<Core>,
    name: &str,
    instances: &[InstanceRecord],
    request: Request,
    pick: fn(Response) -> Option<T>,
) -> Vec<Answer<T>> {
    let answers = core.order(name, instances, Order::Ask(request)).await;
    answers
        .into_iter()
        .map(|answer| answer.expect(pick))
        .collect()
}
