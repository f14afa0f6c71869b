//! Every route, under the roles that may use it.

mod credentials;
mod deployments;
mod instances;
mod logs;
mod requests;
mod secrets;
mod state;
mod tokens;
mod versions;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};

use super::access::allow;
use super::{Core, metrics};
use crate::api::Role;
use crate::error::{Error, Result};

type Service = State<Arc<Core>>;
type Reply<T> = Result<Json<T>>;

/// `within!("/x")` is the path of `x` in a deployment.
macro_rules! within {
    ($rest:literal) => {
        concat!("/deployments/{deployment}", $rest)
    };
}

pub(super) fn router(core: &Arc<Core>) -> Router {
    let admin = Router::new()
        .route("/audit", get(logs::audit))
        .route(
            "/credentials",
            get(credentials::list).post(credentials::create),
        )
        .route("/credentials/{credential}", delete(credentials::revoke))
        .route(
            within!(""),
            put(deployments::set).delete(deployments::delete),
        )
        .route(within!("/versions"), post(versions::deploy))
        .route(within!("/versions/{version}"), get(versions::files))
        .route(within!("/reload"), post(versions::reload))
        .route(within!("/rollback"), post(versions::rollback))
        .route(within!("/secrets"), get(secrets::list))
        .route(
            within!("/secrets/{secret}"),
            put(secrets::set).delete(secrets::delete),
        )
        .route(within!("/tokens"), get(tokens::list).post(tokens::create))
        .route(within!("/tokens/{token}"), delete(tokens::revoke))
        .route(
            within!("/instances/{instance}"),
            put(instances::drain).delete(instances::revoke),
        )
        .route(within!("/alerts"), get(logs::alerts))
        .route(within!("/handlers"), get(requests::handlers))
        .route(
            within!("/handlers/{stage}/{handler}"),
            get(requests::read).put(requests::write),
        )
        .route(within!("/snapshots"), post(state::save))
        .route(
            within!("/slots/{slot}"),
            put(state::reset).delete(state::forget),
        )
        .route(within!("/trace"), post(requests::trace));
    let monitor = Router::new()
        .route("/status", get(deployments::status))
        .route("/metrics", get(metrics::scrape))
        .route(within!(""), get(deployments::get))
        .route(within!("/counters"), get(requests::counters))
        .route(within!("/slots"), get(state::list))
        .route(within!("/events"), get(logs::events));
    let host = Router::new()
        .route(within!("/attest"), post(requests::attest))
        .route(within!("/usage"), post(requests::usage));
    let anyone = Router::new()
        .route("/deployments", get(deployments::names))
        .route("/whoami", get(credentials::whoami))
        .route("/credentials/{credential}/renew", post(credentials::renew))
        .route(within!("/instances"), get(instances::contacts));

    let open_to = |roles: &'static [Role], routes: Router<_>| {
        routes.route_layer(from_fn_with_state((Arc::clone(core), roles), allow))
    };
    let v1 = open_to(&[], admin)
        .merge(open_to(&[Role::Monitor], monitor))
        .merge(open_to(&[Role::Host], host))
        .merge(open_to(&[Role::Monitor, Role::Gateway, Role::Host], anyone))
        .method_not_allowed_fallback(async || {
            (
                StatusCode::METHOD_NOT_ALLOWED,
                Error::Invalid("this path does not take this method".into()),
            )
        });
    let unknown =
        "this service has no such path: its API is /v1, and it may be older than its client";
    Router::new()
        .nest("/v1", v1)
        .fallback(async move || Error::NotFound(unknown.into()))
        .with_state(Arc::clone(core))
}
