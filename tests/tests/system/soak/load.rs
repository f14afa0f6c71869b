//! Paces the conversations, and sees each one to its end.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, iter};

use super::talk::{self, Kind, Turn};
use crate::filter::random::Dice;

/// So many conversations start at once, and the next when they have ended. A busy machine then
/// slows the load and overflows no queue, so any loss is the product's.
const ROUND: usize = 24;
const PAUSE: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) const LAN: Cable = Cable("127.0.0.1:7000", "127.0.0.1:7001");
pub(super) const WAN: Cable = Cable("127.0.0.1:7002", "127.0.0.1:7003");

/// Our end, and the gateway's.
pub(super) struct Cable(&'static str, &'static str);

impl Cable {
    /// For `ravelin gateway`.
    pub(super) fn port(&self) -> String {
        format!("udp:{},peer={}", self.1, self.0)
    }

    fn plug(&self) -> UdpSocket {
        let socket = UdpSocket::bind(self.0).unwrap();
        socket.connect(self.1).unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    }
}

/// Dropping it ends the traffic.
pub(super) struct Load {
    alive: Sender<()>,
    thread: JoinHandle<Tally>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) opened: BTreeMap<Kind, u64>,
    /// Conversations that lost a packet.
    pub(super) broken: usize,
    packets: u64,
    bytes: usize,
}

impl Load {
    pub(super) fn start() -> Self {
        let (alive, dropped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut ends = Ends {
                lan: LAN.plug(),
                wan: WAN.plug(),
                dice: Dice::new(1),
                number: 0,
                tally: Tally::default(),
            };
            while dropped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                ends.round();
            }
            // What is to be dropped gets no answer, and must be counted before the last reading.
            thread::sleep(Duration::from_secs(1));
            ends.tally
        });
        Self { alive, thread }
    }

    pub(super) fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }

    pub(super) fn stop(self) -> Tally {
        drop(self.alive);
        self.thread.join().expect("the traffic failed")
    }
}

struct Ends {
    lan: UdpSocket,
    wan: UdpSocket,
    dice: Dice,
    number: u32,
    tally: Tally,
}

impl Ends {
    fn round(&mut self) {
        let kinds: Vec<_> = (0..ROUND).map(|_| Kind::pick(&mut self.dice)).collect();
        for &kind in &kinds {
            self.number = self.number.wrapping_add(1);
            *self.tally.opened.entry(kind).or_default() += 1;
            let from = if kind == Kind::Unasked {
                &self.wan
            } else {
                &self.lan
            };
            self.tally
                .send(from, &talk::open(kind, self.number, &mut self.dice));
        }
        let mut open = kinds.iter().filter(|kind| kind.passes()).count();
        let began = Instant::now();
        while open > 0 && began.elapsed() < PATIENCE {
            thread::sleep(Duration::from_micros(500));
            let server: fn(&[u8]) -> Turn = talk::server;
            for (socket, speaker) in [(&self.wan, server), (&self.lan, talk::client)] {
                for turn in waiting(socket).map(|frame| speaker(&frame)) {
                    self.tally.send(socket, &turn.frames);
                    open = (open.checked_sub(turn.is_last.into())).expect("a packet came twice");
                }
            }
        }
        self.tally.broken += open;
    }
}

fn waiting(socket: &UdpSocket) -> impl Iterator<Item = Vec<u8>> {
    let mut bytes = [0; 2048];
    iter::from_fn(move || {
        let length = socket.recv(&mut bytes).ok()?;
        Some(bytes[..length].to_vec())
    })
}

impl Tally {
    fn send(&mut self, socket: &UdpSocket, frames: &[Vec<u8>]) {
        for frame in frames {
            self.bytes += socket.send(frame).unwrap();
            self.packets += 1;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (packets, megabytes) = (self.packets, self.bytes / 1_000_000);
        write!(
            f,
            "{packets} packets and {megabytes} MB, in these conversations:"
        )?;
        (self.opened.iter()).try_for_each(|(kind, count)| write!(f, "\n{count:>12}  {kind:?}"))
    }
}
