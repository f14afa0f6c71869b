//! The endpoint's peer. It learns the numbers that an input cannot guess, and checks what it hears.

use std::collections::BTreeMap;

use ravelin::headers::Ip;

use super::service::{CALLED, ECHO, MESSAGES, MTU, TALK, counts_up};
use crate::traffic::{self, Hosts, V4, V6};

const SACK: u8 = 5;
const SYN: u8 = 2;

pub(super) struct Peer {
    pub(super) hosts: Hosts,
    /// By our port and the endpoint's: the sequence number that it expects, and its own next.
    numbers: BTreeMap<[u16; 2], [u32; 2]>,
    /// The port from which the endpoint last dialled.
    dialled: u16,
    /// The start of its last segment, from the IP header on.
    last: Vec<u8>,
    pub(super) has_heard_data: bool,
}

impl Peer {
    pub(super) fn new(hosts: Hosts) -> Self {
        Self {
            hosts,
            numbers: BTreeMap::new(),
            dialled: 0,
            last: Vec::new(),
            has_heard_data: false,
        }
    }

    pub(super) fn hear(&mut self, frames: &[Vec<u8>]) {
        assert!(frames.len() < 200, "a storm of {}", frames.len());
        for ip in frames.iter().filter_map(|it| Ip::from_frame(it).unwrap()) {
            assert!(ip.has_valid_checksums() && ip.bytes().len() <= MTU);
            assert!([V4[1], V6[1]].contains(&ip.source()));
            self.has_heard_data |= ip.udp().unwrap().is_some();
            let Some(tcp) = ip.tcp().unwrap() else {
                continue;
            };
            let (ports, data) = ([tcp.destination_port(), tcp.source_port()], tcp.payload());
            assert!(![ECHO, TALK].contains(&ports[1]) || counts_up(data));
            // A SYN or a FIN takes a number.
            let span = u32::try_from(data.len()).unwrap() + u32::from(tcp.flags().0 & 3 != 0);
            let numbers = [tcp.acknowledgment(), tcp.sequence().wrapping_add(span)];
            self.numbers.insert(ports, numbers);
            if tcp.flags().0 == SYN {
                self.dialled = ports[1];
            }
            self.last = ip.bytes()[..ip.bytes().len() - data.len()].to_vec();
            self.has_heard_data |= !data.is_empty();
        }
    }

    /// Frames a segment whose numbers count from those last heard. Port 0 is the one that dialled.
    pub(super) fn segment(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        self.complete(&mut bytes);
        traffic::ip(self.hosts, 6, &bytes)
    }

    /// Frames an ICMP header, and the last segment as its quotation.
    pub(super) fn complaint(&self, header: &[u8]) -> Vec<u8> {
        let protocol = if self.hosts[0].is_ipv6() { 58 } else { 1 };
        traffic::ip(self.hosts, protocol, &[header, &self.last].concat())
    }

    fn complete(&self, segment: &mut [u8]) -> Option<()> {
        let length = usize::from(segment.get(12)? >> 4) * 4;
        let (header, data) = segment.split_at_mut_checked(length.max(20))?;
        if header[2..4] == [0, 0] {
            header[2..4].copy_from_slice(&self.dialled.to_be_bytes());
        }
        let ports = [0, 2].map(|at| u16::from_be_bytes([header[at], header[at + 1]]));
        let [ours, theirs] = self.numbers.get(&ports).copied().unwrap_or_default();
        let sequence = add(header[4..].first_chunk_mut()?, ours);
        add(header[8..].first_chunk_mut()?, theirs);
        if let [1, 1, SACK, _, edges @ ..] = &mut header[20..] {
            for edge in edges.as_chunks_mut().0 {
                add(edge, theirs);
            }
        }
        // Each byte shows its place, so the service can tell if one is lost, repeated or moved.
        if ports[0] != CALLED && ports[1] != MESSAGES {
            let first = sequence.wrapping_add((header[13] & SYN != 0).into());
            for (offset, byte) in (0..).zip(data) {
                *byte = first.wrapping_add(offset).to_le_bytes()[0];
            }
        }
        Some(())
    }
}

fn add(field: &mut [u8; 4], base: u32) -> u32 {
    let sum = u32::from_be_bytes(*field).wrapping_add(base);
    *field = sum.to_be_bytes();
    sum
}
