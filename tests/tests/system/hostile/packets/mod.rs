//! Mutated packets through every stock stage of the appliance.

mod configs;
mod traffic;

use std::collections::BTreeMap;

use ravelin_control::Counters;
use traffic::Traffic;

use super::mock::region::SLOTS;
use super::mock::{Host, now};
use super::owner::Owner;
use super::rig::{Rig, TUNNEL};
use super::until;

#[test]
fn mutated_packets_cause_no_leak_panic_or_hang() {
    mutate(4000, Traffic::new(1));
}

/// `RAVELIN_SEED` picks other packets, and `RAVELIN_CORPUS` adds real ones to start from.
#[test]
#[ignore = "takes minutes"]
fn ten_million_mutated_packets_cause_no_leak_panic_or_hang() {
    let seed = std::env::var("RAVELIN_SEED").map_or(2, |it| it.parse().unwrap());
    let each = 10_000_000_u64.div_ceil(configs::all().len() as u64);
    mutate(each, Traffic::new(seed).with_corpus());
}

/// Sends `count` mutated packets, among sound ones, to each configuration and to a tunnel.
fn mutate(count: u64, mut traffic: Traffic) {
    let configs = configs::all();
    let owner = Owner::deploy("appliance", &configs[0].1);
    let (mut host, mut time) = (owner.start(1), now());
    for (name, config) in &configs {
        owner.service.redeploy(config).success();
        let before = owner.counters();
        // From a millisecond to minutes between bursts, so that tables both fill and time out.
        let mut powers = (20..39).cycle();
        pour(&mut host, &mut traffic, count, || {
            time += 1 << powers.next().unwrap();
            time
        });
        let after = owner.counters();
        let stages = &after.stages[..after.stages.len() - 1];
        assert!(stages.iter().all(|it| it.packets > count / 20), "{after:?}");
        assert!(after.sent > before.sent + count / 20, "{after:?}");
        assert!(after.heap_used < before.heap_used + (64 << 20), "{after:?}");
        report(name, &before, &after);
    }
    assert!(owner.counters().alerts > 0);
    // If stages saw the end of time, every timer would always be due.
    for (_, config) in &configs {
        owner.service.redeploy(config).success();
        pour(&mut host, &mut traffic, 500, || u64::MAX);
    }
    assert_eq!((owner.violations(""), host.ending()), (0, None));
    owner.counters();
    host.finish();

    let mut rig = Rig::start();
    let (before, crossed) = (rig.owner.counters(), rig.crossed);
    for _ in 0..count.div_ceil(500) {
        rig.until("room", |rig| rig.ring().room() >= 500);
        for _ in 0..500 {
            let datagram = traffic.mutant_of(&rig.datagrams);
            rig.ring().push(&datagram, TUNNEL);
        }
    }
    rig.settle();
    assert_eq!(rig.crossed, crossed);
    report("tunnel", &before, &rig.owner.counters());
    rig.finish();
}

fn pour(host: &mut Host, traffic: &mut Traffic, count: u64, mut clock: impl FnMut() -> u64) {
    let goal = traffic.mutated + count;
    while traffic.mutated < goal {
        host.set_clock(clock());
        let ring = &mut host.rings[0];
        until("the worker to go on", || {
            traffic.learn(ring.collect());
            ring.room() > SLOTS / 2
        });
        for (port, frame) in traffic.burst() {
            ring.push(&frame, port);
        }
        ring.publish();
    }
    let ring = &mut host.rings[0];
    until("the worker to finish", || {
        ring.collect();
        ring.room() == SLOTS
    });
}

fn report(name: &str, before: &Counters, after: &Counters) {
    let mut reasons = BTreeMap::<_, u64>::new();
    for drop in after.stages.iter().flat_map(|it| &it.drops) {
        *reasons.entry(&drop.reason).or_default() += drop.packets;
    }
    println!(
        "{name}: {} received, {} sent, heap {} to {} KiB, drops {reasons:?}",
        after.received - before.received,
        after.sent - before.sent,
        before.heap_used >> 10,
        after.heap_used >> 10,
    );
}
