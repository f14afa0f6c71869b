//! Finding a deployment's instances, and changing their standing.

use axum::Json;
use axum::extract::{Path, State};

use super::{Reply, Service};
use crate::api::{Contact, Drain, Instance, Select};
use crate::error::{Error, Result};
use crate::server::access::Caller;
use crate::server::fleet::Order;
use crate::server::http::Body;
use crate::server::instance::InstanceRecord;
use crate::server::{Core, clip};

pub(super) async fn contacts(
    State(core): Service,
    Path(name): Path<String>,
) -> Reply<Vec<Contact>> {
    let deployment = core.deployment(&name).await?;
    let contact = |instance: InstanceRecord| {
        let Instance {
            id,
            key,
            state,
            since,
            slot,
            ..
        } = instance.info.clone();
        // A host that keeps its instance away from the service must not keep its gateways by that.
        let barred =
            instance.belongs(&deployment).is_err() || instance.is_overdue(&deployment.settings);
        let state = if barred {
            crate::api::State::CutOff
        } else {
            state
        };
        Contact {
            id,
            key,
            state,
            since,
            slot,
            address: Some(instance.info.tunnel_address()),
            draining: instance.info.draining,
        }
    };
    let instances = core.on_duty(&name).await?;
    Ok(Json(instances.into_iter().map(contact).collect()))
}

pub(super) async fn revoke(
    State(core): Service,
    caller: Caller,
    Path((name, prefix)): Path<(String, String)>,
) -> Reply<String> {
    let chosen = select(&core, &name, Some(&prefix)).await?;
    let id = &chosen[0].info.id;
    // It may have connected, here or to another replica, since it was chosen.
    let mut latest = chosen.clone();
    let revoked = core
        .store
        .update(&name, id, |record: &mut InstanceRecord, batch| {
            latest = vec![record.clone()];
            record.revoke();
            batch.audit(&caller.grant.name, "instance.revoke", Some(&name), id);
            Ok(())
        });
    revoked.await?;
    if latest[0].info.state.is_connected() {
        core.order(&name, &latest, Order::Review).await;
    }
    Ok(Json(id.clone()))
}

pub(super) async fn drain(
    State(core): Service,
    caller: Caller,
    Path((name, prefix)): Path<(String, String)>,
    Body(Drain { draining }): Body<Drain>,
) -> Reply<String> {
    let chosen = select(&core, &name, Some(&prefix)).await?;
    let id = &chosen[0].info.id;
    let action = if draining {
        "instance.drain"
    } else {
        "instance.undrain"
    };
    let changed = core
        .store
        .update(&name, id, |record: &mut InstanceRecord, batch| {
            record.info.draining = draining;
            batch.audit(&caller.grant.name, action, Some(&name), id);
            Ok(())
        });
    changed.await?;
    Ok(Json(id.clone()))
}

/// All of a deployment's instances, or exactly the one whose id starts with `prefix`.
pub(super) async fn select(
    core: &Core,
    name: &str,
    prefix: Option<&str>,
) -> Result<Vec<InstanceRecord>> {
    core.deployment(name).await?;
    let mut instances = core.instances(name).await?;
    let Some(prefix) = prefix else {
        return Ok(instances);
    };
    instances.retain(|instance| instance.info.id.starts_with(prefix));
    let prefix = clip(prefix, 64);
    match instances.len() {
        0 => Err(Error::NotFound(format!(
            "`{name}` has no instance `{prefix}`: see `ravelin ctl status`"
        ))),
        1 => Ok(instances),
        many => Err(Error::Invalid(format!(
            "{many} instances start with `{prefix}`: give more of the id"
        ))),
    }
}

pub(super) async fn connected(
    core: &Core,
    name: &str,
    which: Select,
) -> Result<Vec<InstanceRecord>> {
    let mut instances = select(core, name, which.instance.as_deref()).await?;
    instances.retain(|instance| instance.info.state.is_connected());
    if instances.is_empty() {
        let what = if which.instance.is_some() {
            "that instance is not"
        } else {
            "no instance is"
        };
        return Err(Error::Unavailable(format!(
            "{what} connected to `{name}`: `ravelin ctl status` says why"
        )));
    }
    Ok(instances)
}
