//! The whole product, as its users run it. These need root, the peers that `cargo xtask test`
//! installs, and the images that it builds.

mod attestation;
mod balancer;
mod build;
mod chain;
mod check;
mod demo;
mod dns_cache;
mod faults;
mod filter;
mod firewall;
mod flow_switch;
mod hostile;
mod ids;
mod manual;
mod manual_keys;
mod nat;
mod newcomer;
mod outages;
mod pktgen;
mod ports;
mod replay;
mod router;
mod running;
mod service;
mod soak;
mod state;
mod strict;
mod switch;
mod tunnel;
