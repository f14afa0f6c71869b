//! Which worker a flow belongs on.

use std::net::IpAddr;

use ravelin_packet::steering::{self, Key};

use crate::Side;

/// How packets are shared among the workers. Under each, both directions of a flow meet on one.
///
/// An ICMP error goes to the worker of the flow that it quotes. What is not IP goes to any worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Steering {
    /// By the two addresses.
    #[default]
    Pair,
    /// By the outside address, for a stage that rewrites the inside one.
    Outside,
    /// By the inside address, for a stage that hides it behind a port. IPv4 from outside goes by
    /// its destination port or echo identifier to [`Worker::for_port`], and by the two addresses
    /// if it is a fragment or has neither.
    Inside,
}

/// The worker that runs a stage's instance, from [`Context::worker`](crate::Context::worker).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Worker {
    /// Its number, from 0.
    pub index: usize,
    /// How many there are. It stays the same until the enclave ends.
    pub count: usize,
    /// How the running configuration shares packets among them.
    pub steering: Steering,
}

impl Steering {
    /// What decides the worker of a packet from `side`.
    #[doc(hidden)]
    #[inline]
    pub fn key(self, side: Side) -> Key {
        match (self, side) {
            (Self::Pair, _) => Key::Pair,
            (Self::Inside, Side::Inside) | (Self::Outside, Side::Outside) => Key::Source,
            (Self::Inside, Side::Outside) => Key::PublicPort,
            (Self::Outside, Side::Inside) => Key::Destination,
        }
    }
}

impl Worker {
    pub(crate) fn new(index: usize, count: usize) -> Self {
        Self {
            index,
            count: count.max(1),
            steering: Steering::Pair,
        }
    }

    /// The worker that gets the packets from `inside` to `outside`, and keeps their flows.
    #[inline]
    pub fn home(&self, inside: IpAddr, outside: IpAddr) -> usize {
        match self.steering {
            Steering::Pair => steering::for_pair(inside, outside, self.count),
            Steering::Outside => self.for_address(outside),
            Steering::Inside => self.for_address(inside),
        }
    }

    /// The worker of an address, where the steering goes by one.
    #[inline]
    pub fn for_address(&self, address: IpAddr) -> usize {
        steering::for_address(address, self.count)
    }

    /// The worker that owns a port. Blocks of 64 neighbouring ports go to the workers in turn.
    #[inline]
    pub fn for_port(&self, port: u16) -> usize {
        steering::for_port(port, self.count)
    }
}
