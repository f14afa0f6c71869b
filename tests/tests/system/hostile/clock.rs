//! A region's clock that stands still, runs backwards and leaps.

use ravelin_control::EventKind;
use ravelin_usercalls::Exit;

use super::mock::region::{SLOTS, STOP, descriptor};
use super::mock::{Ending, now};
use super::owner::Owner;
use super::rig::{CLEAR, Rig};
use super::{udp, until};

const SECOND: u64 = 1_000_000_000;
const YEAR: u64 = 365 * 86_400 * SECOND;

/// The time at which the stages see the packet that `send` gives them.
fn time_inside(owner: &Owner, send: impl FnOnce()) -> u64 {
    let traces = || {
        let traces = owner
            .events()
            .filter(|it| matches!(it.kind, EventKind::Trace(_)));
        traces.map(|it| it.time).collect::<Vec<_>>()
    };
    let before = traces().len();
    // This takes its turn on the worker, which then reads the clock afresh.
    owner.instances().trace("udp dst port 7", 1).unwrap();
    send();
    until("a trace", || traces().len() > before);
    traces()[before]
}

#[test]
fn on_clear_ports_time_never_runs_backwards_and_no_clock_hides_a_violation() {
    let limit = "[[stage]]\nkind = 'rate-limit'\npackets_per_second = 1\npacket_burst = 1";
    let owner = Owner::deploy("appliance", limit);
    let mut host = owner.start(1);
    let start = now() + YEAR;
    // The host's clock, the stages', and whether the limit lets a packet pass.
    let steps = [
        (start, start, true),
        (start, start, false),
        (start - YEAR, start, false),
        (0, start, false),
        (start, start, false),
        (start + YEAR, start + YEAR, true),
        (u64::MAX, u64::MAX / 2, true),
        (start, u64::MAX / 2, false),
    ];
    for (step, (clock, expected, passes)) in (1..).zip(steps) {
        host.set_clock(clock);
        let (ring, sent) = (&mut host.rings[0], owner.counters().sent);
        let seen = time_inside(&owner, || {
            ring.push(&udp(7, b"what time is it?"), 0);
            ring.push_descriptor(descriptor(0, 60, 0));
            ring.publish();
        });
        assert_eq!((seen, owner.counters().sent > sent), (expected, passes));
        owner.hears("a frame outside", step);
    }
    // Nor does the end hide one that was not yet due to be told.
    host.rings[0].push_descriptor(descriptor(0, 60, 0));
    host.rings[0].publish();
    until("the worker to take it", || host.rings[0].room() == SLOTS);
    host.region().set(STOP, 1);
    assert_eq!(host.await_ending(), Ending::Exit(Exit::Stopped));
    until("the last report", || owner.violations("") == 9);
    host.finish();
}

#[test]
fn behind_a_tunnel_the_host_can_neither_stop_time_nor_move_it_ahead() {
    let start = now();
    let mut rig = Rig::impatient();
    let mut latest = start;
    for clock in [start, 0, start + 10 * YEAR, u64::MAX, start - YEAR] {
        rig.host.set_clock(clock);
        // The gateway's next beat moves the time on, whatever the host's clock does.
        rig.until("time to pass", |rig| {
            let seen = time_inside(&rig.owner, || {
                rig.host.rings[0].push(&udp(7, b"what time is it?"), CLEAR);
                rig.host.rings[0].publish();
            });
            assert!((latest..now() + 2 * SECOND).contains(&seen), "at {clock}");
            std::mem::replace(&mut latest, seen) < seen || seen > now()
        });
        rig.cross();
    }
    rig.until("the owner to hear of the host's clock", |rig| {
        rig.owner.violations("from that of the gateway `office`") > 0
    });
    rig.finish();
}
