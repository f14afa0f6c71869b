//! The endpoint's stack, from a peer that sends anything: a task reads a stream's bytes once and in
//! order, what goes out is well formed and no storm, and silence frees every connection and task.

mod peer;
mod service;

use ravelin::runtime::Compiled;

use self::peer::Peer;
use self::service::{CALL, CALLED, DIAL, DIALLED, ECHO, MESSAGES, TALK, TASKS};
use crate::input::{be16, counted, join, parts, take};
use crate::rig::Rig;
use crate::traffic::{self, V4, V6};

// What a part is.
const SEGMENT: u8 = 0;
const DATAGRAM: u8 = 1;
const COMPLAINT: u8 = 2;
const FRAME: u8 = 3;
/// It gets 600 more bytes.
const LONG: u8 = 4;

thread_local! {
    /// Few connections, so that cookies and eviction are near. The larger buffer scales its window.
    static SERVICES: [Compiled; 2] = [service::compile(4, 1024), service::compile(2, 65536)];
}

/// The input is a byte that chooses the IP version and the buffers, then parts. Each follows a byte
/// of the kinds above, whose high half is a pause.
pub fn check(mut input: &[u8]) -> Option<()> {
    let [choices] = take(&mut input).filter(|_| input.len() <= 9000)?;
    let mut peer = Peer::new([V4, V6][usize::from(choices & 1)]);
    let mut rig = SERVICES.with(|it| Rig::new(&it[usize::from(choices >> 1 & 1)]));
    for (&flags, bytes) in parts(input).into_iter().filter_map(<[u8]>::split_first) {
        peer.hear(&rig.wait(u64::from(flags >> 4).pow(2)));
        let mut bytes = bytes.to_vec();
        if flags & LONG != 0 {
            bytes.extend([0; 600]);
        }
        let mut frame = match flags & 3 {
            SEGMENT => peer.segment(bytes),
            DATAGRAM => traffic::udp(peer.hosts, ECHO, &bytes),
            COMPLAINT => peer.complaint(&bytes),
            _ => bytes,
        };
        traffic::mend(&mut frame);
        peer.hear(&rig.send(0, &frame));
    }
    // One timeout can start the next.
    for _ in 0..5 {
        peer.hear(&rig.wait(130));
    }
    let left = ["connections", "half-open", "calls", "tasks"].map(|it| rig.number("endpoint", it));
    assert_eq!(left, [0, 0, 0, TASKS]);
    rig.finish();
    peer.has_heard_data.then_some(())
}

fn segment(ports: [u16; 2], numbers: [i32; 2], flags: u8, options: &[u8], data: &[u8]) -> Vec<u8> {
    let offset = u8::try_from(20 + options.len()).unwrap() << 2;
    [
        &[SEGMENT],
        ports.map(u16::to_be_bytes).as_flattened(),
        numbers.map(i32::to_be_bytes).as_flattened(),
        &[offset, flags, 16, 0, 0, 0, 0, 0],
        options,
        data,
    ]
    .concat()
}

/// A conversation with each service, and with each of its clients.
pub fn seeds() -> Vec<Vec<u8>> {
    let (fin, syn, rst, ack) = (1, 2, 4, 16);
    let offer = [2, 4, 2, 0, 1, 3, 3, 2, 1, 1, 4, 2];
    let open = |ports, flags| segment(ports, [0, 0], flags, &offer, b"");
    let say = |ports, flags, data: &[u8]| segment(ports, [0, 0], flags, &[], data);
    let part = |kind: u8, bytes: &[u8]| [&[kind], bytes].concat();
    let [echo, messages, talk] = [ECHO, MESSAGES, TALK].map(|port| [4000, port]);
    let (dialled, called, message) = ([DIALLED, 0], [CALLED, 0], counted(4, b"\0\x01a"));
    let gap = [[1, 1, 5, 10], (-512_i32).to_be_bytes(), [0; 4]];
    let mut seeds = Vec::new();
    for (choices, hosts, too_big) in [(0, V4, [3, 4]), (3, V6, [2, 0])] {
        let datagram = [&be16(4000)[..], &be16(7), &be16(24), &[1; 18]].concat();
        let fragment =
            |at, more, data| part(FRAME, &traffic::fragment(hosts, 17, 1, at, more, data));
        let conversations = [
            vec![
                open(echo, syn),
                say(echo, ack, b"abc"),
                segment(echo, [3, 0], ack, &[], b"ghi"),
                say(echo, ack, b"def"),
                say(echo, ack | fin, b""),
                say(echo, ack, b""),
            ],
            // The second SYN gets a cookie.
            vec![
                open(echo, syn),
                open(messages, syn),
                say(messages, ack, &message),
                say(messages, rst, b""),
            ],
            vec![
                open(talk, syn),
                say(talk, ack, b""),
                part(COMPLAINT, &[&too_big[..], &[0; 4], &be16(1000)].concat()),
                segment(talk, [0, -1024], ack, gap.as_flattened(), b""),
                say(talk, ack, b"a"),
                say(talk, ack, b""),
                say(talk, ack, b""),
                say(talk, ack | fin, b""),
            ],
            vec![
                part(DATAGRAM, DIAL),
                open(dialled, syn | ack),
                say(dialled, ack, b"abc"),
            ],
            vec![
                part(DATAGRAM, CALL),
                open(called, syn | ack),
                say(called, ack, &message),
            ],
            vec![
                part(DATAGRAM | LONG, b"abc"),
                fragment(16, false, &datagram[16..]),
                fragment(0, true, &datagram[..16]),
                part(FRAME, &traffic::udp(hosts, 1, b"closed")),
            ],
        ];
        seeds.extend(conversations.map(|parts| join(&[choices], &parts)));
    }
    seeds
}
