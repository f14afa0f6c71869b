//! A host that cuts, repeats and stalls the stream between the enclave and its service.

use ravelin_usercalls::stream::SERVICE;

use super::mock::calls::{BROKEN_PIPE, CONNECT};
use super::mock::region::{QUIET, descriptor};
use super::owner::Owner;
use super::rig::{CLEAR, Rig, config};
use super::{udp, until};

/// Waits until the owner has been warned of the end of a session, and a new one serves.
#[track_caller]
fn breaks(rig: &mut Rig, meddle: impl FnOnce(&mut Rig)) {
    let warnings = rig.owner.warnings("down: ");
    meddle(rig);
    until("a warning", || {
        // Something to meddle with.
        _ = rig.owner.instances().counters();
        rig.owner.warnings("down: ") > warnings
    });
    rig.cross();
    rig.owner.counters();
}

#[test]
fn a_stream_that_is_cut_repeated_or_altered_ends_only_its_session() {
    let mut rig = Rig::start();
    for way in [true, false] {
        breaks(&mut rig, |rig| {
            rig.host.relay().meddle(move |up, bytes| {
                *bytes = bytes.repeat(1 + usize::from(up == way));
                true
            });
        });
    }
    breaks(&mut rig, |rig| {
        rig.host.relay().meddle(|up, bytes| {
            *bytes.last_mut().unwrap() ^= u8::from(!up);
            true
        });
    });
    assert_eq!(rig.owner.counters().version, Some(1));

    // The cut comes in the middle of a new configuration, and the host then offers a recording of
    // the session that brought the old one.
    let padding = "# A configuration of many records.\n".repeat(3000);
    let stricter = config().replace("port 23", "port (23 or 24)") + &padding;
    breaks(&mut rig, |rig| {
        let mut passed = 0;
        rig.host.forge(SERVICE, rig.host.relay().recording());
        rig.host.relay().meddle(move |up, bytes| {
            if !up {
                bytes.truncate(50_000 - passed);
                passed += bytes.len();
            }
            passed < 50_000
        });
        rig.owner.service.redeploy(&stricter);
    });
    until("version 2", || rig.owner.counters().version == Some(2));
    assert!(rig.host.has_seen("TLS with the service failed"));
    rig.ring().push(&udp(24, b"newly forbidden"), CLEAR);
    assert_eq!(rig.settle().len(), 0);
    rig.finish();
}

#[test]
fn a_host_cannot_swallow_the_report_of_its_violation() {
    let mut rig = Rig::start();
    let (swallowed, has_swallowed) = std::sync::mpsc::channel();
    rig.host.relay().meddle(move |up, bytes| {
        if up {
            _ = swallowed.send(std::mem::take(bytes).len());
        }
        true
    });
    rig.ring().push_descriptor(descriptor(0, 60, CLEAR));
    rig.settle();
    // No shorter record can hold the report.
    let report = "the host described a frame outside the region's buffers".len();
    rig.until("the report", |_| {
        has_swallowed.try_iter().any(|length| length > report)
    });
    // Traffic does not wait for a stream that has stalled.
    rig.cross();
    assert_eq!(rig.owner.violations(""), 0);
    breaks(&mut rig, |rig| rig.host.relay().cut());
    rig.owner.hears("a frame outside", 1);
    rig.finish();
}

#[test]
fn an_instance_that_was_revoked_while_away_stops_its_busy_workers_when_it_is_refused() {
    let owner = Owner::deploy("faulty", "");
    let host = owner.start(1);
    // The worker now has no cause to leave the enclave, so the host could never stop it.
    host.rings[0].set(QUIET, 0);
    owner.counters();
    let id = owner.service.instances()[0]["id"].take();

    host.lie(|call| (call.number == CONNECT).then_some((BROKEN_PIPE, 0)));
    host.relay().cut();
    until("a warning", || owner.warnings("down: ") > 0);
    owner
        .service
        .ctl(&["revoke", id.as_str().unwrap()])
        .success();
    assert_eq!(host.workers_inside(), 1);
    host.lie(|_| None);
    until("the worker to stop", || host.workers_inside() == 0);
    assert!(host.has_seen("the service refuses this instance"));
}
