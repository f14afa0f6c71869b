//! Header views: the short way agrees with the long one and with etherparse, setters keep checksums
//! as right as they were, and answers are well formed.

use etherparse::{SlicedPacket, TransportSlice};
use ravelin::Mac;
use ravelin::build::{CONTROL_LEN, Frame, IcmpError};
use ravelin::headers::steering::Key;
use ravelin::headers::{ArpMut, Ethernet, Ip, IpHeader, IpMut, Protocol};
use ravelin_tunnel::outer::Outer;

use crate::traffic::{self, V4, V6};

/// The input is a frame.
pub fn check(frame: &[u8]) -> Option<()> {
    for key in (0..6).map(Key::from_number) {
        assert!(key.of_frame(frame, 3).is_none_or(|worker| worker < 3));
    }
    let link = Ethernet::parse(frame);
    assert_eq!(
        Ip::from_frame(frame).map(|ip| ip.map(outline)),
        link.and_then(|link| link.ip()).map(|ip| ip.map(outline))
    );
    let link = link.ok()?;
    let summary = link.to_string();
    assert!(
        summary.bytes().all(|it| matches!(it, b' '..=b'~')),
        "{summary}"
    );
    assert_eq!(
        ArpMut::from_frame(&mut frame.to_vec()).map(|arp| arp.is_some()),
        link.arp().map(|arp| arp.is_some())
    );
    check_answers(&link);
    if let Ok(Some(ip)) = link.ip() {
        assert_eq!(
            Ip::parse_partial(link.payload()).map(outline),
            Ok(outline(ip))
        );
        if let Ok((_, payload)) = Outer::parse(&ip) {
            assert!(ip.bytes().get(payload).is_some());
        }
        check_against_etherparse(frame, &ip);
        let mut mended = frame.to_vec();
        traffic::mend(&mut mended);
        check_setters(&mut frame.to_vec());
        check_setters(&mut mended);
    }
    Some(())
}

fn outline(ip: Ip<'_>) -> String {
    let lengths = (
        ip.bytes().len(),
        ip.payload().len(),
        ip.data().map(<[u8]>::len),
    );
    format!(
        "{lengths:?} {:?} {:?} {:?}",
        ip.protocol(),
        ip.ports(),
        ip.fragment()
    )
}

fn check_against_etherparse(frame: &[u8], ip: &Ip<'_>) -> Option<()> {
    let ours = (ip.ports().ok()??, ip.data().ok()?);
    let theirs = match SlicedPacket::from_ethernet(frame).ok()?.transport? {
        TransportSlice::Tcp(it) => ((it.source_port(), it.destination_port()), it.payload()),
        TransportSlice::Udp(it) => ((it.source_port(), it.destination_port()), it.payload()),
        _ => return None,
    };
    assert_eq!(ours, theirs);
    Some(())
}

fn check_answers(link: &Ethernet<'_>) -> Option<()> {
    let ip = Ip::parse_partial(link.payload()).ok()?;
    if let Ok(Some(tcp)) = ip.tcp() {
        assert!(tcp.options().map(|(_, it)| it.len() + 2).sum::<usize>() <= 40);
    }
    let (reply, mut out) = (Frame::reply_to(link, Mac([2; 6])), [0; CONTROL_LEN]);
    if let Ok(length) = reply.echo_reply(&mut out, &ip) {
        assert!(
            Ip::from_frame(&out[..length])
                .unwrap()
                .unwrap()
                .has_valid_checksums()
        );
    }
    let length = reply.icmp_error(&mut out, ip.destination(), &ip, IcmpError::Prohibited);
    let error = Ip::from_frame(&out[..length.ok()?]).unwrap().unwrap();
    assert!(error.has_valid_checksums());
    assert!(
        ip.bytes()
            .starts_with(error.icmp().unwrap().unwrap().payload())
    );
    Some(())
}

fn check_setters(frame: &mut [u8]) {
    let mut ip = IpMut::from_frame(frame).unwrap().unwrap();
    let view = ip.view();
    let is_readable = view.tcp().and(view.udp()).and(view.icmp()).is_ok();
    let was_right = view.has_valid_checksums();
    // Its checksum is the wrong one of the two zeros, which no update can carry over (RFC 1624).
    let is_blank = view.protocol() == Protocol::ICMP && view.payload().iter().all(|&it| it == 0);
    let [from, to] = if view.is_ipv6() { V6 } else { V4 };
    // An RPL route spells its last hop with a part of the destination.
    let is_routed =
        matches!(view.header(), IpHeader::V6(it) if it.extensions().any(|it| it.kind.0 == 43));

    // Each of these may refuse.
    assert!(ip.set_source(to).is_err() || ip.view().source() == to);
    assert!(is_routed || ip.set_destination(from).is_err() || ip.view().destination() == from);
    _ = (ip.set_source_port(9), ip.clamp_mss(576));
    _ = ip.edit_quoted(|quoted| quoted.set_destination(from).and(quoted.set_source_port(9)));
    ip.set_ttl(9);
    ip.set_traffic_class(9);
    assert_eq!((ip.view().ttl(), ip.view().traffic_class()), (9, 9));
    for id in [9, 0] {
        _ = ip.set_echo_id(id);
        assert!(!is_readable || is_blank || ip.view().has_valid_checksums() == was_right);
    }
}

/// A frame of each kind, and an echo reply of only zeros.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = traffic::scenes().concat();
    seeds.push(traffic::ip(V4, 1, &[0; 8]));
    seeds
}
