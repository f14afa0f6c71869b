//! The stock stages. They use nothing of `ravelin` that your own stages cannot.
//!
//! Compose them in Rust, or let a configuration list them through [`catalog`]. A stage's `new`
//! takes `Shared` rules: give your settings a field of that type, and write it as a table with the
//! keys that the stage's page in the manual lists.

#![forbid(unsafe_code)]
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod answer;
pub mod balancer;
mod counter;
pub mod dns_cache;
pub mod esp;
pub mod firewall;
mod flood;
pub mod flow_switch;
mod fragment;
pub mod macsec;
mod manual;
mod mirror;
pub mod nat;
mod news;
pub mod patterns;
pub mod rate_limit;
mod rewrite;
mod router;
#[cfg(test)]
mod samples;
pub mod switch;
mod tcp;
mod wire;

pub use balancer::Balancer;
pub use counter::Counter;
pub use dns_cache::DnsCache;
pub use esp::{EspOpen, EspSeal};
pub use firewall::Firewall;
pub use flow_switch::FlowSwitch;
pub use macsec::{MacsecOpen, MacsecSeal};
pub use mirror::Mirror;
pub use nat::Nat;
pub use patterns::Patterns;
pub use rate_limit::RateLimit;
use ravelin::Catalog;
use ravelin::config::NoSettings;
pub use router::{Router, Routes};
pub use switch::Switch;
pub use wire::Wire;

/// Every stock stage. Add a kind of your own with [`Catalog::with`].
pub fn catalog() -> Catalog {
    Catalog::new()
        .with("balancer", Balancer::new)
        .with("counter", |_: &NoSettings| Counter::new())
        .with("dns-cache", DnsCache::new)
        .with("esp-open", EspOpen::new)
        .with("esp-seal", EspSeal::new)
        .with("firewall", Firewall::new)
        .with_last("flow-switch", FlowSwitch::new)
        .with("macsec-open", MacsecOpen::new)
        .with("macsec-seal", MacsecSeal::new)
        .with("mirror", |_: &NoSettings| Mirror)
        .with("nat", Nat::new)
        .with("rate-limit", RateLimit::new)
        .with("patterns", Patterns::new)
        .with_last("router", Router::new)
        .with_last("switch", Switch::new)
        .with("wire", |_: &NoSettings| Wire)
}
