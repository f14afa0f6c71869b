mod listener;
mod network;

use std::collections::HashSet;
use std::time::Duration;

use self::network::{Network, STEP, identity};
use super::flight::Envelope;
use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn connected(change: impl FnOnce(&mut Options)) -> Network {
    let mut network = Network::new(1, change);
    network.connect();
    network
}

fn is_data(up: bool, datagram: &[u8]) -> bool {
    let end = if up {
        spi::End::Enclave
    } else {
        spi::End::Gateway
    };
    matches!(Kind::at(end, datagram), Ok(Kind::Data { .. }))
}

#[test]
fn packets_cross_both_lanes_under_every_framing_and_cipher() {
    for framing in [Framing::Plain, Framing::Aggregate, Framing::Padded] {
        for cipher in [Cipher::Aes128Gcm, Cipher::Aes256Gcm] {
            let mut network = connected(|o| (o.terms.framing, o.terms.cipher) = (framing, cipher));
            let mut expected = Vec::new();
            for lane in [Lane::Lan, Lane::Wan] {
                let sent = network.send(lane, 0..40);
                expected.extend(sent.into_iter().map(|packet| (lane.opposite(), packet)));
            }
            network.run(STEP * 2);
            assert_eq!(network.returned, expected);
            assert!(
                network
                    .seen
                    .iter()
                    .all(|(_, datagram)| datagram.len() <= 1472)
            );
        }
    }
}

#[test]
fn renewals_by_count_lose_nothing_under_reordering() {
    for seed in 0..3 {
        let mut network = Network::new(seed, |options| options.renew_packets = 50);
        network.jitter = 3;
        network.connect();
        for burst in 0..300 {
            network.send(Lane::Lan, burst * 3..burst * 3 + 3);
            network.run(STEP);
        }
        network.run(SECOND);
        let totals = network.dialer.totals();
        assert_eq!(
            (network.returned.len(), totals.sessions),
            (900, 1),
            "{:?}",
            network.drops
        );
        assert!(totals.renewals >= 10, "{totals:?}");
        assert_eq!(
            totals.lost_to_enclave + totals.lost_from_enclave,
            Counts::default()
        );
    }
}

#[test]
fn under_heavy_loss_keys_renew_and_the_loss_is_reported_exactly() {
    for seed in 0..3 {
        let mut network = Network::new(seed, |options| options.renew_interval = SECOND);
        (network.loss, network.jitter) = (15, 5);
        network.connect();
        for burst in 0..500 {
            network.send(Lane::Lan, burst * 2..burst * 2 + 2);
            network.run(STEP * 20);
        }
        (network.loss, network.jitter) = (0, 0);
        network.run(SECOND);
        let totals = network.dialer.totals();
        assert!(totals.sessions == 1 && totals.renewals >= 4, "{totals:?}");
        assert!(!network.drops.contains(&"unknown-spi"));
        assert_eq!(totals.lost_to_enclave.packets, 1000 - network.opened);
        assert_eq!(
            totals.lost_from_enclave.packets,
            network.opened - network.returned.len() as u64
        );
    }
}

#[test]
fn a_paced_session_looks_the_same_busy_or_idle() {
    let sizes = |busy: bool| {
        let mut network = connected(|options| options.terms.framing = Framing::Paced);
        for tick in 0..600 {
            if busy && tick < 500 {
                network.send(Lane::Lan, tick..tick + 1);
            }
            for lane in [Lane::Lan, Lane::Wan] {
                let datagram = network
                    .dialer
                    .channels()
                    .first_mut()
                    .unwrap()
                    .tick(lane)
                    .unwrap()[OUTER_ROOM..]
                    .to_vec();
                network.launch(true, datagram);
            }
            network.run(STEP);
        }
        assert_eq!(network.returned.len(), if busy { 500 } else { 0 });
        let esp = network
            .seen
            .iter()
            .filter(|(_, datagram)| datagram[..4] != [0; 4]);
        esp.map(|(up, datagram)| (*up, datagram[3], datagram.len()))
            .map(|(up, spi, len)| (up, spi & 3, len))
            .collect::<Vec<_>>()
    };
    assert_eq!(sizes(true), sizes(false));
}

#[test]
fn replayed_reflected_cut_and_altered_datagrams_deliver_nothing() {
    let mut network = connected(|_| {});
    network.send(Lane::Lan, 0..10);
    network.run(SECOND);
    network.drops.clear();
    let seen = network.seen.clone();
    for (up, datagram) in &seen {
        let mut altered = datagram.clone();
        altered[7] ^= 0x80;
        let mut other_lane = datagram.clone();
        other_lane[3] ^= 1;
        network.launch(!up, datagram.clone());
        for variant in [
            datagram.clone(),
            datagram[..20].to_vec(),
            altered,
            other_lane,
        ] {
            network.launch(*up, variant);
        }
    }
    network.run(SECOND);
    assert_eq!((network.opened, network.returned.len()), (10, 10));
    assert_eq!(network.dialer.totals().sessions, 1);
    for reason in ["replayed", "reflected", "esp-truncated", "bad-tag"] {
        assert!(network.drops.contains(&reason), "{reason}");
    }
}

#[test]
fn a_restarted_enclave_is_found_again_with_new_keys() {
    let mut network = connected(|_| {});
    for seed in [3, 4] {
        network.send(Lane::Lan, 1..2);
        network.run(STEP * 5);
        network.restart_enclave(seed);
        network
            .dialer
            .trust(&[2, 3, 4].map(|seed| identity(seed).public()));
        network.run(3 * SECOND);
        assert_eq!(network.dialer.instance(), Some(identity(seed).public()));
    }
    // The same packet under the same nonce: only the keys can make these differ.
    let data = network
        .seen
        .iter()
        .filter(|(up, datagram)| is_data(*up, datagram));
    assert_eq!(
        data.map(|(_, datagram)| &datagram[16..32])
            .collect::<HashSet<_>>()
            .len(),
        4
    );
}

#[test]
fn no_direction_worker_lane_or_datagram_shares_a_key_and_nonce() {
    let mut network = connected(|_| {});
    let packet = crate::aggregate::tests::packet(0, 64);
    // The plaintext is the same each time, so its ciphertext shows the key stream.
    let mut ciphertexts = HashSet::new();
    for channel in (network.dialer.channels().iter_mut()).chain(&mut network.channels) {
        for lane in [Lane::Lan, Lane::Wan, Lane::Lan] {
            channel.push(lane, &packet).unwrap();
            ciphertexts.insert(channel.pop(lane).unwrap()[OUTER_ROOM..][16..48].to_vec());
        }
    }
    assert_eq!(ciphertexts.len(), 2 * 2 * 3);
}

#[test]
fn an_instance_that_is_not_attested_gets_no_session() {
    let mut network = connected(|_| {});
    network.dialer.trust(&[identity(9).public()]);
    assert!(network.dialer.channels().is_empty());
    network.run(SECOND);
    assert_eq!(
        network.events[1..3],
        [
            Event::Down("the instance is no longer attested"),
            Event::Unattested
        ]
    );
    assert!(network.dialer.channels().is_empty());
}

#[test]
fn a_revoked_gateway_is_cut_off_and_gets_no_answer() {
    let mut network = connected(|_| {});
    network.run(SECOND / 10);
    let mut actions = Vec::new();
    network
        .listener
        .accept(&[("other".into(), identity(7).public())], &mut actions);
    network.act(actions);
    network.seen.clear();
    network.send(Lane::Lan, 0..3);
    network.run(5 * SECOND);
    assert!(network.opened == 0 && network.seen.iter().all(|(up, _)| *up));
    assert!(
        network.drops.contains(&"unknown-gateway") && network.events.contains(&Event::Unanswered)
    );
}

#[test]
fn an_exchange_begun_with_a_revoked_key_cannot_end_under_its_successor() {
    let mut network = Network::new(0, |_| {});
    network.run(STEP * 2);
    network.seen.clear();
    network.loss = 100;
    network.run(STEP);
    network.loss = 0;

    let successor = identity(7).public();
    network
        .listener
        .accept(&[("office".into(), successor)], &mut Vec::new());
    let envelope = Envelope::new(&successor);
    for (_, mut piece) in network.seen.clone() {
        piece[4..12].copy_from_slice(&envelope.tag.0);
        piece.truncate(piece.len() - 16);
        network.launch(true, envelope.sign(piece));
    }
    network.run(STEP);
    assert!(network.channels.is_empty());
    assert_eq!(network.drops, ["stale-exchange"]);
}

#[test]
fn the_enclave_knows_the_time_before_the_first_packet_can_come() {
    let network = connected(|_| {});
    assert!(network.vouched >= Some(network.now - STEP * 2));
}

#[test]
fn a_refusal_and_another_version_are_named() {
    let mut network = Network::new(0, |_| {});
    network.refusal = Some("no bouncing".into());
    network.run(SECOND / 10);
    assert_eq!(network.events, [Event::Refused("no bouncing".into())]);

    let envelope = Envelope::new(&identity(1).public());
    let newer = |mut piece: Vec<u8>| {
        piece[20] = VERSION + 1;
        piece.truncate(piece.len() - 16);
        envelope.sign(piece)
    };
    let mut network = Network::new(0, |_| {});
    network.loss = 100;
    network.run(STEP);
    network.loss = 0;
    network.launch(true, newer(network.seen[0].1.clone()));
    network.run(STEP);
    assert_eq!(network.drops, ["tunnel-version"]);
    network.launch(false, newer(network.seen.last().unwrap().1.clone()));
    network.run(STEP);
    assert_eq!(network.events, [Event::Version(VERSION + 1)]);
}

#[test]
fn unfinished_exchanges_are_limited_and_leave_the_session_alone() {
    let mut network = connected(|_| {});
    let envelope = Envelope::new(&identity(1).public());
    for exchange in 0..200 {
        network.launch(true, envelope.wrap(exchange, 1, b"not TLS").remove(0));
    }
    network.send(Lane::Lan, 0..5);
    network.run(SECOND);
    assert_eq!(
        network
            .drops
            .iter()
            .filter(|&&reason| reason == "exchange-limit")
            .count(),
        180
    );
    assert_eq!(network.returned.len(), 5);
}

#[test]
fn a_path_that_loses_long_datagrams_gets_short_ones() {
    let mut network = Network::new(0, |_| {});
    network.path_limit = 1400;
    network.run(7 * SECOND);
    assert!(network.events.contains(&Event::Narrowed { from: 1472 }));
    network.send(Lane::Lan, 0..20);
    network.run(8 * SECOND);
    assert_eq!(
        (network.returned.len(), network.dialer.totals().sessions),
        (20, 2)
    );
}

#[test]
fn the_enclave_ends_a_silent_session() {
    let mut network = connected(|_| {});
    let mut actions = Vec::new();
    network
        .listener
        .retain(network.now + 20 * SECOND, |_, _, _| true, &mut actions);
    assert!(actions.is_empty());
    network
        .listener
        .retain(network.now + 40 * SECOND, |_, _, _| true, &mut actions);
    assert!(matches!(actions[..], [Action::Close(0)]));
}

#[test]
fn the_packet_path_does_not_allocate() {
    for framing in [Framing::Plain, Framing::Aggregate, Framing::Padded] {
        let mut network = connected(|options| options.terms.framing = framing);
        let (near, far) = (&mut network.dialer.channels()[1], &mut network.channels[1]);
        let packets = [64, 1400, 64, near.terms().inner_mtu()]
            .map(|length| crate::aggregate::tests::packet(0, length));
        let mut delivered = 0;
        let run = allocation_counter::measure(|| {
            for packet in packets.iter().cycle().take(100) {
                near.push(Lane::Lan, packet).unwrap();
                while let Some(datagram) = near.pop(Lane::Lan) {
                    far.open(Lane::Lan, &mut datagram[OUTER_ROOM..], |_| delivered += 1)
                        .unwrap();
                }
            }
        });
        assert_eq!((run.count_total, delivered), (0, 100));
    }
}
