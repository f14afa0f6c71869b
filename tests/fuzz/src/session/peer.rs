//! A peer with its private key. Its first part is its message inside TLS. Each other part is the
//! low byte of an SPI, a next header and a payload.

use std::io::{Read, Write};
use std::time::Duration;

use ravelin_evidence::tls;
use ravelin_tunnel::esp::{Association, Key, MAX_TRAILER, next_header};
use ravelin_tunnel::inner;
use ravelin_tunnel::session::{Channel, Cipher, Framing, Lane, OUTER_ROOM, Terms, VERSION};
use rustls::{Connection, ServerConnection};

use super::ends::{self, ENCLAVE, Enclave, GATEWAY, Gateway, MAC, NOW, signed};
use crate::traffic::{self, V4};

const ALPN: &[u8] = b"ravelin-tunnel/1";
const HEADER: usize = 24;
const PIECE: usize = 1152;
const MAX_MESSAGE: usize = 1024;
// The highest bits of an SPI, and its lowest.
const TO_ENCLAVE: u32 = 1 << 30;
const TO_GATEWAY: u32 = 2 << 30;
const BEATS: u8 = 2;

/// The start of an answer that accepts: its variant, the gateway's number and the generation.
type Grant = (u32, u8, u16);

struct Peer {
    tls: Connection,
    /// The marker, the gateway's tag and the exchange's number.
    start: Vec<u8>,
}

thread_local! {
    static START: Vec<u8> = Gateway::new(0).transmit()[0][..20].to_vec();
}

pub(super) fn check_enclave(parts: &[&[u8]]) -> Option<()> {
    let (offer, parts) = parts.split_first().filter(|it| it.0.len() <= MAX_MESSAGE)?;
    let tls = GATEWAY.with(|it| tls::client(it, ALPN, |_| true)).unwrap();
    let mut peer = Peer {
        tls: tls.into(),
        start: START.with(Clone::clone),
    };
    let mut enclave = Enclave::new();
    for (flight, message) in [(1, &[][..]), (3, offer)] {
        for piece in peer.say(flight, message) {
            peer.hear(&enclave.receive(&piece).1);
        }
    }
    let terms = check_channels(&mut enclave.channels)?;
    let mut answer = [0; MAX_MESSAGE];
    assert!(peer.tls.reader().read(&mut answer).unwrap() > 0);
    peer.check_datagrams(TO_ENCLAVE, &answer, terms, parts, |datagram| {
        let (delivered, replies) = enclave.receive(datagram);
        assert!(replies.iter().map(Vec::len).sum::<usize>() <= datagram.len());
        delivered
    })
}

pub(super) fn check_gateway(choices: u8, parts: &[&[u8]]) -> Option<()> {
    let (answer, parts) = parts.split_first().filter(|it| it.0.len() <= MAX_MESSAGE)?;
    let config = ENCLAVE.with(|it| tls::server(it, ALPN, |_| true)).unwrap();
    let mut gateway = Gateway::new(choices);
    let mut flight = gateway.transmit();
    let mut peer = Peer {
        tls: ServerConnection::new(config).unwrap().into(),
        start: flight[0][..20].to_vec(),
    };
    for (number, message) in [(2, &[][..]), (4, answer)] {
        peer.hear(&flight);
        for piece in peer.say(number, message) {
            gateway.receive(&piece);
        }
        flight = gateway.transmit();
    }
    let terms = check_channels(gateway.dialer.channels())?;
    peer.check_datagrams(TO_GATEWAY, answer, terms, parts, |datagram| {
        gateway.now += Duration::from_millis(30);
        let delivered = gateway.receive(datagram);
        // Whatever sharing a beat asks for, every packet has a channel.
        let has_channel = gateway.dialer.channel(Lane::Lan, &packet()).is_some();
        assert_eq!(has_channel, gateway.dialer.instance().is_some());
        let longest = gateway.transmit().iter().map(Vec::len).max();
        assert!(longest <= Some(terms.datagram.into()));
        assert_eq!(gateway.dialer.totals().sessions, 1);
        delivered
    })
}

/// Gives the terms, if there is a session.
fn check_channels(channels: &mut [Channel]) -> Option<Terms> {
    let channel = channels.last_mut()?;
    let terms = *channel.terms();
    assert!(Terms::DATAGRAM.contains(&terms.datagram), "{terms:?}");
    channel.push(Lane::Lan, &packet()).unwrap();
    assert!(channel.tick(Lane::Lan).unwrap().len() <= OUTER_ROOM + usize::from(terms.datagram));
    Some(terms)
}

fn packet() -> Vec<u8> {
    traffic::udp(V4, 9, b"a").split_off(14)
}

impl Peer {
    fn say(&mut self, flight: u8, message: &[u8]) -> Vec<Vec<u8>> {
        self.tls.writer().write_all(message).unwrap();
        let mut bytes = Vec::new();
        while self.tls.write_tls(&mut bytes).unwrap() > 0 {}
        let count = bytes.len().div_ceil(PIECE).try_into().unwrap();
        let piece = |(index, bytes)| {
            signed(&[&self.start[..], &[VERSION, flight, index, count], bytes].concat())
        };
        (0..).zip(bytes.chunks(PIECE)).map(piece).collect()
    }

    fn hear(&mut self, pieces: &[Vec<u8>]) {
        for piece in pieces {
            let mut bytes = &piece[HEADER..piece.len() - MAC];
            while !bytes.is_empty() {
                self.tls.read_tls(&mut bytes).unwrap();
                self.tls.process_new_packets().unwrap();
            }
        }
    }

    fn check_datagrams(
        &self,
        direction: u32,
        answer: &[u8],
        terms: Terms,
        parts: &[&[u8]],
        mut receive: impl FnMut(&[u8]) -> Option<usize>,
    ) -> Option<()> {
        let (variant, gateway, generation): Grant = postcard::from_bytes(answer).unwrap();
        assert_eq!(variant, 0, "a session without a grant");
        let high = direction | u32::from(gateway) << 22 | u32::from(generation & 0xfff) << 10;
        let (mut sent, mut delivered) = (0, 0);
        for (number, part) in (1..).zip(parts) {
            let &&[low, next, ref payload @ ..] = part else {
                continue;
            };
            let association = self.association(high | u32::from(low), terms.cipher);
            let mut datagram = [&[0; 16], payload, &[0; MAX_TRAILER]].concat();
            let length = association.seal(number, number, &mut datagram, payload.len(), next);
            datagram.truncate(length.unwrap());
            sent += payload.len();
            delivered += receive(&datagram).unwrap_or(0);
            assert_eq!(receive(&datagram), None, "a replay was taken");
        }
        assert!(delivered <= sent);
        (delivered > 0).then_some(())
    }

    fn association(&self, spi: u32, cipher: Cipher) -> Association {
        let material = vec![0; if cipher == Cipher::Aes128Gcm { 20 } else { 36 }];
        let (label, context) = (b"EXPORTER-ravelin-tunnel", spi.to_be_bytes());
        let material = (self.tls).export_keying_material(material, label, Some(&context));
        Association::new(spi, Key::gcm(&material.unwrap()).unwrap()).extended(true)
    }
}

/// What a gateway says under these terms, and what an enclave says.
pub(super) fn seeds(choices: u8) -> [Vec<Vec<u8>>; 2] {
    let (terms, packet) = (ends::terms(choices), packet());
    let data = match terms.framing {
        Framing::Plain => vec![0, inner::next_header(&packet)],
        _ => vec![0, next_header::AGGREGATE, 0, 0, 0, 0],
    };
    let time = u64::try_from(NOW.as_nanos()).unwrap();
    let words = [time, 2, 2, 1, 1, 1, 1, 9].map(u64::to_be_bytes);
    let beat = [&[BEATS, next_header::NONE], words.as_flattened()].concat();
    let data = [data, packet].concat();
    let offer = postcard::to_stdvec(&(7_u64, false, terms, NOW));
    let grant = postcard::to_stdvec(&(0_u32, 3_u8, 5_u16, 1_u8, 0_u8, 1400_u16));
    [offer, grant].map(|message| vec![message.unwrap(), beat.clone(), data.clone()])
}
