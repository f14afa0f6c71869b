//! The signed images in `sim`, under a host that breaks the rules.

mod clock;
mod control;
mod mock;
mod owner;
mod packets;
mod races;
mod rig;
mod rings;
mod usercalls;

use std::time::{Duration, Instant};

use ravelin_packet::Mac;
use ravelin_packet::build::Frame;

/// Every secret of these tests starts so: rules, names, keys, state and tunnelled traffic.
const MARKER: &str = "0nly4theOwner";

/// As `eventually`, for what usually takes microseconds.
#[track_caller]
fn until(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed().as_secs() < 60, "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 4).clamp(SHORT, 200 * SHORT));
    }
}

const SHORT: Duration = Duration::from_micros(50);

/// A UDP datagram to `port`, in a frame.
pub(crate) fn udp(port: u16, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; 42 + payload.len()];
    let frame = Frame::new(Mac([2; 6]), Mac([4; 6])).ip([192, 0, 2, 1], [192, 0, 2, 2]);
    frame.udp(&mut bytes, 5000, port, payload).unwrap();
    bytes
}
