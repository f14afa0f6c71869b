//! Where the host gets and puts frames: the [`Port`] trait and its implementations.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.

mod builtin;
pub mod capture;
#[doc(hidden)]
pub mod direct;
#[cfg_attr(not(feature = "dpdk"), path = "no_dpdk.rs")]
mod dpdk;
mod port;
mod spec;
mod synthetic;
mod wait;

pub use builtin::{FilePort, PacketPort, Playback, SharedPort, SocketPort, TunPort, UdpPort};
pub use port::{Frame, Input, Port, Sent};
pub use ravelin_rings::{MAX_FRAME, PortFacts};
pub use spec::{Spec, set_eal_arguments};
pub use wait::wait;

/// Whether this build can open `dpdk:` ports.
pub const HAS_DPDK: bool = cfg!(feature = "dpdk");
