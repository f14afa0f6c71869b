//! The owner's configuration and attestation service, and its client.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! | To | Use |
//! |---|---|
//! | read a configuration and its files | [`bundle::read`] |
//! | attest and drive one enclave from this process, storing nothing | [`local::Service`] |
//! | make, back up and restore a service's keys and database | [`Home`] |
//! | run the service | [`Server`] |
//! | call its REST API | [`Client`], with a [`Credential`] and the types in [`api`] |
//! | show what an enclave has said | [`printable`] |
//!
//! Every call blocks. The services run on threads of their own.

#![forbid(unsafe_code)]

pub mod api;
pub mod bundle;
mod cipher;
mod client;
mod credential;
mod error;
mod files;
mod keys;
mod link;
pub mod local;
pub mod printable;
mod server;
mod store;

use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;

pub use client::{Client, Instances};
pub use credential::Credential;
pub use error::Error;
pub use files::write_private;
pub use server::{Config, Home, Server};

/// The port of an address that names none.
pub const DEFAULT_PORT: u16 = 7443;

fn with_port(address: &str) -> String {
    match address.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, DEFAULT_PORT).to_string(),
        Err(_) if address.contains(':') => address.into(),
        Err(_) => format!("{address}:{DEFAULT_PORT}"),
    }
}

/// In whole seconds, which is all that anyone is shown.
fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).expect("it was a timestamp")
}

fn runtime(threads: usize) -> Result<tokio::runtime::Runtime, Error> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder
        .worker_threads(threads)
        .thread_name("service")
        .enable_all()
        .build()
        .map_err(Error::internal)
}
