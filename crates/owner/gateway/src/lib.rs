//! The owner's end of tunnels: it takes packets from ports, and sends them through enclaves.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! ```no_run
//! use ravelin_evidence::{Identity, PublicKey};
//! use ravelin_gateway::{Gateway, Link, Options};
//! use ravelin_ports::TunPort;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (identity, attested): (Identity, PublicKey) = (Identity::generate()?, PublicKey([0; 32]));
//! let link = Link::udp("192.0.2.2:4500".parse()?);
//! let lan = Box::new(TunPort::open("ravelin0", None)?);
//! let gateway = Gateway::new(identity, Options::default(), [link], lan, None);
//! let control = gateway.control();
//! control.trust(vec![attested.into()]);
//! let statistics = gateway.run(|notice| eprintln!("{notice}"))?;
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod control;
mod edge;
mod fleet;
mod gateway;
mod link;
mod relay;
pub mod routes;
mod spread;
#[cfg(test)]
mod tests;
mod tunnel;

pub use control::{Control, Instance, Notice, Peer, Statistics};
pub use gateway::{Gateway, Options};
pub use link::Link;
pub use ravelin_tunnel::session::{Cipher, Counts, DEFAULT_PORT, Event, Framing, Terms, Totals};
