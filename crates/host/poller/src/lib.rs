//! One thread that moves frames between ports and the workers' rings.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! ```no_run
//! # use ravelin_poller::{Options, Poller, Wiring};
//! # fn run(ports: Vec<Box<dyn ravelin_ports::Port>>) -> Result<(), ravelin_poller::Error> {
//! let poller = Poller::new(Wiring::Ports(ports), 1)?;
//! let region = poller.region().clone(); // announce this to the enclave
//! let running = poller.start(Options::default(), |worker| { /* ring its doorbell */ })?;
//! running.control().drain(); // then wait for the enclave to exit
//! let statistics = running.finish()?;
//! # Ok(()) }
//! ```

mod clock;
mod control;
mod error;
mod lane;
mod live;
mod node;
mod pace;
mod pin;
mod poller;
mod replay;
mod statistics;
mod steer;
mod turn;

pub use control::{Control, State};
pub use error::Error;
pub use node::Node;
pub use pin::pin;
pub use poller::{Options, Poller, Running, Wiring};
pub use replay::{Replay, Replayed};
pub use statistics::{PortStatistics, Statistics};
