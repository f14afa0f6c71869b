//! Stock stages at work with no rings, for the timed loops and the micro-benchmarks.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.

#![forbid(unsafe_code)]

use std::time::Duration;

use ravelin::build::Frame;
use ravelin::runtime::{Engine, Host, HostPort, Program};
use ravelin::{Batch, Mac, Side};
use ravelin_control::{Bundle, Tab, Want};

/// The engines of an instance, which take turns on one thread, each with its share of the flows.
pub struct Workers {
    shares: Vec<Share>,
    length: usize,
}

struct Share {
    engine: Engine,
    /// One frame for each flow, back to back.
    frames: Vec<u8>,
}

impl Workers {
    /// Runs a configuration on UDP frames of `size` bytes, of which four are the check sequence.
    ///
    /// # Panics
    ///
    /// If the configuration is refused or drops a frame.
    pub fn new(bundle: Bundle, count: usize, flows: u32, size: usize) -> Self {
        let catalog = ravelin_functions::catalog().with("ids", ravelin_ids::Ids::new);
        let host = Host {
            ports: vec![HostPort::default(); 2],
            ..Host::default()
        };
        let compiled = Program::from_catalog(catalog).compile(bundle, &host);
        let compiled = compiled.expect("a good configuration");
        for want in compiled.stocks.wants() {
            let count = u64::MAX;
            (compiled.stocks).accept(&Tab::default().grant(Want { count, ..want }));
        }
        let share = |index| {
            let (mut engine, frames) = (Engine::new(index, count), Vec::new());
            engine.install(compiled.instantiate());
            Share { engine, frames }
        };
        let (shares, length) = ((0..count).map(share).collect(), size - 4);
        let mut workers = Self { shares, length };
        workers.deal(0..flows);
        workers.pass();
        // In the order of their first packets, flows would walk through a table's memory.
        let scatter = |flow: &u32| (flow ^ flow >> 9).wrapping_mul(0x9e37_79b9);
        let mut order = Vec::from_iter(0..flows);
        order.sort_unstable_by_key(scatter);
        workers.deal(order);
        workers
    }

    /// Takes one frame of each flow through, and gives their number.
    ///
    /// # Panics
    ///
    /// If a frame does not come out.
    pub fn pass(&mut self) -> u64 {
        let (length, mut total) = (self.length, 0);
        for Share { engine, frames } in &mut self.shares {
            for burst in frames.chunks(Batch::MAX * length) {
                let now = engine.now() + Duration::from_micros(1);
                engine.advance(now);
                for frame in burst.chunks_exact(length) {
                    let mut packet = engine.incoming(0, length, now).expect("a buffer");
                    packet.bytes_mut().copy_from_slice(frame);
                    engine.admit(packet);
                }
                engine.run();
                let count = engine.output().len();
                assert_eq!(count * length, burst.len(), "{:?}", engine.counters());
                engine.sent(count);
                total += count as u64;
            }
        }
        total
    }

    /// Gives each flow's frame to the worker that a poller would choose.
    fn deal(&mut self, flows: impl IntoIterator<Item = u32>) {
        let count = self.shares.len();
        let key = self.shares[0].engine.worker().steering.key(Side::Inside);
        self.shares.iter_mut().for_each(|it| it.frames.clear());
        let mut frame = vec![0; self.length];
        let payload = Vec::from_iter((b'a'..=b'z').cycle().take(self.length - 42));
        let link = Frame::new(Mac([2, 0, 0, 0, 0, 2]), Mac([2, 0, 0, 0, 0, 1]));
        for flow in flows {
            let from = 0xc000_0201 + flow % 254;
            let to = 0xc612_0000 + (flow.wrapping_mul(0x9e37_79b9) >> 15);
            let port = u16::try_from(1024 + flow / 254).expect("16 million flows at most");
            let packet = link.ip(from.to_be_bytes(), to.to_be_bytes());
            packet.udp(&mut frame, port, 9, &payload).expect("it fits");
            let home = key.of_frame(&frame, count).unwrap_or(0);
            self.shares[home].frames.extend_from_slice(&frame);
        }
    }
}
