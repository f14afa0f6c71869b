//! A changed packet equals one that etherparse builds with the new values.

use std::net::{IpAddr, Ipv6Addr};

use proptest::prelude::*;
use ravelin_packet::build::Frame;
use ravelin_packet::{EthernetMut, Ip, IpMut, Mac, Protocol};

use crate::samples::{
    DESTINATION, SOURCE, Sample, Transport, address, fragment, sample, with_extension,
};

fn ip_mut(frame: &mut [u8]) -> IpMut<'_> {
    IpMut::from_frame(frame).unwrap().unwrap()
}

proptest! {
    #[test]
    fn setters_keep_every_checksum_right(
        old in sample(),
        (from, to, ports, ttl, class) in any::<([u8; 16], [u8; 16], (u16, u16), u8, u8)>(),
    ) {
        let v6 = old.addresses.0.is_ipv6();
        let mut new = Sample { addresses: (address(v6, from), address(v6, to)), ttl, class, ..old.clone() };
        let mut frame = old.frame();
        let mut ip = ip_mut(&mut frame);
        ip.set_source(new.addresses.0).unwrap();
        ip.set_destination(new.addresses.1).unwrap();
        ip.set_ttl(ttl);
        ip.set_traffic_class(class);
        let has_ports = ip.set_source_port(ports.0).and(ip.set_destination_port(ports.1)).is_ok();
        assert_eq!(has_ports, !matches!(old.transport, Transport::Ping));
        if has_ports {
            new.ports = ports;
        }
        assert_eq!(frame, new.frame());
    }

    #[test]
    fn an_edited_payload_gets_a_fresh_checksum(mut sample in sample(), byte in any::<u8>()) {
        sample.data.push(0);
        let mut frame = sample.frame();
        ip_mut(&mut frame).edit_payload(|payload| *payload.last_mut().unwrap() = byte);
        *sample.data.last_mut().unwrap() = byte;
        assert_eq!(frame, sample.frame());
    }
}

#[test]
fn a_udp_checksum_is_zero_only_if_it_was() {
    let mut frame = Sample::v4().frame();
    for port in 0..=u16::MAX {
        ip_mut(&mut frame).set_source_port(port).unwrap();
        assert_ne!(frame[40..42], [0, 0]);
    }
    frame[40..42].fill(0);
    let mut ip = ip_mut(&mut frame);
    ip.set_source([192, 0, 2, 1])
        .and(ip.set_source_port(9))
        .unwrap();
    assert!(ip.view().has_valid_checksums());
    assert_eq!(frame[40..42], [0, 0]);
}

#[test]
fn an_echo_reply_of_only_zeros_keeps_a_right_checksum() {
    let link = Frame::new(Mac([2; 6]), Mac([4; 6]));
    let (mut frame, reply) = ([0; 42], [0, 0, 0xff, 0xf6, 0, 9, 0, 0]);
    let packet = link.ip([192, 0, 2, 1], [10, 0, 0, 2]);
    packet.payload(&mut frame, Protocol::ICMP, &reply).unwrap();
    let mut ip = ip_mut(&mut frame);
    for id in [0, 0, 9] {
        ip.set_echo_id(id).unwrap();
        assert!(ip.view().has_valid_checksums(), "{id}");
    }
}

#[test]
fn fragments_change_as_their_whole_packet_would() {
    let (old, new) = (
        Sample::v4().frame(),
        Sample::udp("192.0.2.1", "10.0.0.2").frame(),
    );
    for (offset, len) in [(0, 16), (16, 8)] {
        let mut frame = fragment(&old, offset, len);
        ip_mut(&mut frame).set_source([192, 0, 2, 1]).unwrap();
        assert_eq!(frame, fragment(&new, offset, len));
    }
}

#[test]
fn a_setter_that_fails_changes_nothing() {
    let tcp = Sample::v4().tcp(2, &[]).frame();
    let (mut tiny, mut later) = (fragment(&tcp, 0, 8), fragment(&tcp, 24, 8));
    assert_eq!(
        ip_mut(&mut tiny)
            .set_source([1, 1, 1, 1])
            .unwrap_err()
            .name(),
        "tiny-fragment"
    );
    assert_eq!(
        ip_mut(&mut tiny).set_source_port(1).unwrap_err().name(),
        "tiny-fragment"
    );
    assert_eq!(
        ip_mut(&mut later).set_source_port(1).unwrap_err().name(),
        "no-ports"
    );
    assert_eq!(
        ip_mut(&mut later)
            .set_source(Ipv6Addr::LOCALHOST)
            .unwrap_err()
            .name(),
        "other-ip-version"
    );
    assert_eq!((tiny, later), (fragment(&tcp, 0, 8), fragment(&tcp, 24, 8)));
}

#[test]
fn checksums_cover_the_end_of_a_route() {
    let [end, hop] = ["2001:db8::2", "2001:db8::77"].map(|text| text.parse::<Ipv6Addr>().unwrap());
    for route in [
        [&[0, 4, 0, 2, 0, 0, 0, 0][..], &hop.octets(), &end.octets()].concat(),
        [&[0, 4, 4, 1, 1, 0, 0, 0][..], &end.octets(), &hop.octets()].concat(),
        vec![0, 1, 3, 1, 0x0e, 0x60, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0],
    ] {
        let mut frame = with_extension(Sample::v6().frame(), 43, &route);
        ip_mut(&mut frame).set_destination(hop).unwrap();
        assert!(frame.ends_with(&Sample::v6().frame()[54..]));
        assert!(ip_mut(&mut frame).view().has_valid_checksums());
    }
    // With no hops left, the destination is the end.
    let arrived = [&[0, 2, 0, 0, 0, 0, 0, 0][..], &end.octets()].concat();
    let mut frame = with_extension(Sample::v6().frame(), 43, &arrived);
    ip_mut(&mut frame).set_destination(IpAddr::V6(hop)).unwrap();
    assert!(frame.ends_with(&Sample::udp("2001:db8::1", "2001:db8::77").frame()[54..]));

    let mut frame = Sample {
        extras: 2,
        ..Sample::v4()
    }
    .frame();
    frame[34..42].copy_from_slice(&[1, 131, 7, 4, 10, 0, 0, 2]);
    ip_mut(&mut frame).set_destination([10, 9, 9, 9]).unwrap();
    assert!(frame.ends_with(&Sample::v4().frame()[34..]));
}

#[test]
fn clamping_lowers_every_mss_of_a_syn() {
    // The second option lies at an odd offset.
    let options = |mss: u16| {
        [
            &[2, 4][..],
            &mss.to_be_bytes(),
            &[1, 2, 4],
            &mss.to_be_bytes(),
            &[1, 1, 0],
        ]
        .concat()
    };
    for (sample, flags, mtu, expected) in [
        (Sample::v4(), 0x02, 1400, 1360),
        (Sample::v6(), 0x12, 1400, 1340),
        (Sample::v4(), 0x02, 1500, 1460),
        (Sample::v4(), 0x10, 1400, 1460),
    ] {
        let mut frame = sample.clone().tcp(flags, &options(1460)).frame();
        assert_eq!(ip_mut(&mut frame).clamp_mss(mtu), Ok(expected != 1460));
        assert_eq!(frame, sample.tcp(flags, &options(expected)).frame());
        assert_eq!(
            Ip::from_frame(&frame)
                .unwrap()
                .unwrap()
                .tcp()
                .unwrap()
                .unwrap()
                .mss(),
            Some(expected)
        );
    }
}

#[test]
fn ethernet_addresses_swap() {
    let mut frame = Sample::v4().frame();
    EthernetMut::parse(&mut frame).unwrap().swap_addresses();
    assert_eq!(frame[..12], [SOURCE, DESTINATION].concat());
}
