//! Both ends together. These tests write the region directly to play a hostile host.

mod honest;
mod hostile;
#[cfg(loom)]
pub(crate) mod model;

use std::cell::Cell;

use crate::enclave::{self, Arrival, AttachError, Violation};
use crate::host::{self, Plan};
use crate::layout::{Lane, Layout};
use crate::memory::Memory;
use crate::{MAX_FRAME, PortFacts};

thread_local! {
    /// How many words of a region this thread has read.
    pub(crate) static READS: Cell<u64> = const { Cell::new(0) };
}

const SLOTS: usize = 8;
const PORTS: [PortFacts; 2] = [
    PortFacts {
        mac: [2, 0, 0, 0, 0, 1],
        mtu: 1500,
    },
    PortFacts {
        mac: [2, 0, 0, 0, 0, 2],
        mtu: 9202,
    },
];

struct Pair {
    inside: enclave::Region,
    worker: enclave::End,
    host: host::End,
    region: host::Region,
}

#[derive(Debug, PartialEq)]
enum Seen {
    Frame(Vec<u8>, u8, u64),
    TooLong(u8),
    Bad(Violation),
}

fn attach(region: &host::Region) -> Result<(enclave::Region, Vec<enclave::End>), AttachError> {
    // SAFETY: each test keeps the region for as long as what it attaches.
    unsafe { enclave::Region::attach(region.base(), region.size()) }
}

fn receive(worker: &mut enclave::End, max: usize) -> Result<Vec<Seen>, Violation> {
    let mut seen = Vec::new();
    let count = worker.receive(max, |arrival| {
        seen.push(match arrival {
            Arrival::Frame(frame) => {
                assert!(frame.length() <= MAX_FRAME);
                let (port, timestamp) = (frame.port(), frame.timestamp());
                let mut bytes = vec![0; frame.length()];
                frame.copy_to(&mut bytes);
                Seen::Frame(bytes, port, timestamp)
            }
            Arrival::TooLong { port } => Seen::TooLong(port),
            Arrival::Bad(violation) => Seen::Bad(violation),
        });
    })?;
    assert_eq!(count, seen.len());
    Ok(seen)
}

fn exchange(host: &mut host::End) {
    host.publish();
    host.refresh();
}

fn collect(host: &mut host::End) -> Vec<Seen> {
    exchange(host);
    let outputs = (0..host.waiting()).filter_map(|nth| host.output(nth));
    let seen = outputs.map(|it| Seen::Frame(it.bytes.to_vec(), it.port, it.timestamp));
    let seen = seen.collect();
    host.collect(usize::MAX);
    exchange(host);
    seen
}

/// Bytes that are never zero, and differ by position and by `seed`.
fn pattern(length: usize, seed: u64) -> Vec<u8> {
    let byte = |at: u64| u8::try_from((at * 7 + seed) % 251 + 1).unwrap();
    (0..length as u64).map(byte).collect()
}

impl Pair {
    fn new() -> Self {
        let mut plan = Plan::new(1, PORTS.to_vec());
        (plan.slots, plan.arena) = (SLOTS, 1 << 16);
        let (region, mut hosts) = host::Region::create(&plan).unwrap();
        let (inside, mut workers) = attach(&region).unwrap();
        Self {
            inside,
            worker: workers.remove(0),
            host: hosts.remove(0),
            region,
        }
    }

    fn layout() -> Layout {
        Layout::new(1, SLOTS).unwrap()
    }

    fn lane() -> Lane {
        Self::layout().lane(0)
    }

    fn memory(&self, offset: usize) -> Memory {
        assert!(offset.is_multiple_of(8) && offset < self.region.size());
        Memory(std::ptr::NonNull::new(self.region.base()).unwrap())
    }

    fn poke(&self, offset: usize, word: u64) {
        // SAFETY: `memory` checks the offset.
        unsafe { self.memory(offset).write(offset, word) }
    }

    fn peek(&self, offset: usize) -> u64 {
        // SAFETY: `memory` checks the offset.
        unsafe { self.memory(offset).read(offset) }
    }
}
