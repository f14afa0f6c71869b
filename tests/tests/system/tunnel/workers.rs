//! One tunnel for each worker.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileExt;

use ravelin_tests::{Process, eventually};

use super::Counters;
use super::relay::{Bench, is_data};

/// Where the region says how to steer port 0.
const STEERING: u64 = 1024;

/// The workers that datagrams of packets have named, in one direction.
fn workers_named(bench: &Bench, up: bool) -> BTreeSet<u8> {
    let path = bench.path();
    let data = path
        .seen
        .iter()
        .filter(|(way, it)| *way == up && is_data(it));
    data.map(|(_, datagram)| datagram[3] >> 2).collect()
}

fn cross_from_many_hosts(bench: &Bench) {
    bench.cross();
    for host in 1..=16 {
        bench.send_from(host, host);
        eventually("the packet to cross", || {
            bench.receive().filter(|mark| *mark == host)
        });
    }
}

/// Makes the poller send every frame of port 0 to one worker, as a hostile host might.
fn steer_by_address(host: &Process) {
    let files = fs::read_dir(format!("/proc/{}/fd", host.id())).unwrap();
    let is_region = |path: &_| {
        fs::read_link(path).is_ok_and(|it| it.to_string_lossy().contains("memfd:ravelin"))
    };
    let region = files
        .map(|file| file.unwrap().path())
        .find(is_region)
        .unwrap();
    let region = fs::OpenOptions::new().write(true).open(region).unwrap();
    region.write_all_at(&[0], STEERING).unwrap();
}

#[test]
fn the_gateway_chooses_the_worker_and_a_host_that_chooses_another_is_reported() {
    let bench = Bench::start();
    let host = bench.host_with(&["--workers", "4", "--node", "0"]);
    let _gateway = bench.gateway("--dead-after 20s").up();
    cross_from_many_hosts(&bench);
    assert_eq!(
        [true, false].map(|up| workers_named(&bench, up).len()),
        [4, 4]
    );
    assert_eq!(Counters::read(&bench.service).dropped("wrong-worker"), 0);
    let maps = fs::read_to_string(format!("/proc/{}/numa_maps", host.id())).unwrap();
    assert!(
        maps.lines()
            .any(|it| it.contains("memfd:ravelin") && it.contains("prefer:0")),
        "{maps}"
    );

    steer_by_address(&host);
    eventually("the owner to hear of it", || {
        (1..=16).for_each(|host| bench.send_from(host, 0));
        let log = bench.service.ctl(&["events"]).success().stdout;
        log.contains("datagram to the wrong worker").then_some(())
    });
    assert!(Counters::read(&bench.service).dropped("wrong-worker") > 0);
}

#[test]
fn a_constant_rate_serves_every_worker() {
    let bench = Bench::start();
    let _host = bench.host_with(&["--workers", "3"]);
    let _gateway = bench.gateway("--rate 300 --dead-after 20s").up();
    cross_from_many_hosts(&bench);
    assert_eq!(workers_named(&bench, false).len(), 3);
}
