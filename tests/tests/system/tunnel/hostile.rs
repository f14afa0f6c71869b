//! What a host or a path can do to a tunnel, and what the owner can do about it.

use std::collections::HashSet;

use ravelin_tests::{eventually, run};

use super::relay::{Bench, is_data};
use super::{Counters, Gateway};

const PATIENT: &str = "--dead-after 20s";

#[test]
fn bad_datagrams_are_counted_and_reach_no_stage_and_loss_is_reported() {
    let bench = Bench::start();
    let _host = bench.host();
    let mut gateway = bench.gateway(PATIENT).up();
    bench.send(1);
    assert_eq!(eventually("the packet", || bench.receive()), 1);

    let seen = bench.path().seen.clone();
    for (up, good) in seen.iter().filter(|(_, datagram)| is_data(datagram)) {
        let altered = |at: usize, bits: u8| {
            let mut datagram = good.clone();
            // A fresh sequence number, so that only the tag can refuse it.
            datagram[6] ^= 1;
            datagram[at] ^= bits;
            datagram
        };
        let path = bench.path();
        path.inject(!up, good);
        path.inject(*up, good);
        path.inject(*up, &good[..20]);
        path.inject(*up, &altered(0, 0)[..good.len() - 4]);
        path.inject(*up, &altered(30, 1));
        // The other side, another gateway, and a packet in clear.
        path.inject(*up, &altered(3, 1));
        path.inject(*up, &altered(1, 0x20));
        path.inject(*up, &[0x05; 60]);
    }
    let expected = [
        ("reflected", 1),
        ("replayed", 1),
        ("esp-truncated", 1),
        ("bad-tag", 3),
        ("unknown-spi", 2),
    ];
    let counters = eventually("the enclave's drops", || {
        let counters = Counters::read(&bench.service);
        expected
            .iter()
            .all(|&(reason, count)| counters.dropped(reason) == count)
            .then_some(counters)
    });
    gateway.status("the gateway's drops", |it| {
        expected
            .iter()
            .all(|&(reason, count)| it["dropped"][reason] == count)
    });
    assert_eq!((counters.staged(), bench.receive()), (1, None));

    bench.path().lose = 1;
    bench.send(2);
    let status = gateway.status("the loss", |status| {
        status["lost_to_enclave"]["packets"] == 1
    });
    assert_eq!(status["lost_from_enclave"]["packets"], 0);
    gateway
        .process
        .wait_for("lost 1 packet(s) on the way to the enclave");
}

#[test]
fn restarts_and_copies_repeat_no_key_and_nonce_and_traffic_resumes() {
    let bench = Bench::start();
    let (host, gateway) = (bench.host(), bench.gateway("").up());
    bench.cross();

    drop(gateway);
    let _gateway = bench.gateway("");
    eprintln!("resumed {:.1?} after the gateway was killed", bench.cross());
    drop(host);
    let _host = bench.host();
    eprintln!("resumed {:.1?} after the enclave was killed", bench.cross());

    let _copy = bench.host();
    bench.service.wait_running(2);
    bench.cross();
    bench.path().hosts.drain(..2);
    eprintln!(
        "resumed {:.1?} after the host turned to a copy",
        bench.cross()
    );

    // Every datagram starts with the same plaintext, so a repeated key and IV would repeat these bytes.
    let path = bench.path();
    let data: Vec<_> = path
        .seen
        .iter()
        .map(|(_, datagram)| datagram)
        .filter(|it| is_data(it))
        .collect();
    let first_ivs = data
        .iter()
        .filter(|datagram| datagram[8..16] == 1u64.to_be_bytes());
    assert!(
        first_ivs.count() >= 8,
        "four sessions have two directions each"
    );
    assert_eq!(
        data.iter()
            .map(|datagram| &datagram[8..32])
            .collect::<HashSet<_>>()
            .len(),
        data.len()
    );
}

#[test]
fn a_constant_rate_hides_sizes_and_counts_and_keys_renew_without_the_service() {
    let mut bench = Bench::start();
    let _host = bench.host();
    let gateway = bench
        .gateway(&format!("--rate 100 --renew-every 1s {PATIENT}"))
        .up();
    bench.service.replicas.clear();
    let renewals = gateway.status("a status", |_| true)["renewals"]
        .as_u64()
        .unwrap();
    let mut sent = 0;
    eventually("renewals", || {
        for mark in 0..50 {
            bench.send(mark);
        }
        for mark in 0..50 {
            assert_eq!(eventually("every packet", || bench.receive()), mark);
        }
        sent += 50;
        (gateway.status("a status", |_| true)["renewals"].as_u64() >= Some(renewals + 2))
            .then_some(())
    });
    let status = gateway.process.stop().success().json();
    assert_eq!(
        (&status["sessions"], &status["received"]["packets"]),
        (&1.into(), &sent.into())
    );
    eventually("one answer for each datagram", || {
        let path = bench.path();
        let data: Vec<_> = path
            .seen
            .iter()
            .filter(|(_, datagram)| is_data(datagram))
            .collect();
        assert!(data.iter().all(|(_, datagram)| datagram.len() == 1472));
        let count = |up, lane| {
            data.iter()
                .filter(|it| it.0 == up && it.1[3] & 1 == lane)
                .count()
        };
        [(true, 1), (false, 0), (false, 1)]
            .iter()
            .all(|&(up, lane)| count(up, lane) == count(true, 0))
            .then_some(())
    });
}

#[test]
fn the_owner_decides_which_gateways_and_instances_have_tunnels() {
    let bench = Bench::start();
    let _host = bench.host();
    let mut gateway = bench.gateway("").up();
    let listed = |entry: &str| {
        format!("[[port]]\nkind = 'tunnel'\n[[port.gateway]]\n{entry}\n[[stage]]\nkind = 'wire'")
    };
    bench.service.redeploy(&listed("name = 'office'")).success();
    gateway.process.wait_for("lacks `bounce = true`");
    bench.service.redeploy(&listed("name = 'other'")).success();
    gateway
        .process
        .wait_for("no [[port.gateway]] with the name `office`");
    bench
        .service
        .redeploy(&listed("name = 'office'\nnetworks = ['10.1/16']"))
        .failure("like 10.1.0.0/16");
    bench
        .service
        .redeploy(&listed("name = 'office'\nbounce = true"))
        .success();
    bench.cross();

    // The enclave shuts out a revoked gateway, whatever that gateway does.
    let seen = bench.path().seen.clone();
    bench
        .service
        .ctl(&["credential", "revoke", "office"])
        .success();
    gateway.process.wait_for("the service refuses this gateway");
    eventually("the enclave to forget it", || {
        bench.path().inject(true, &seen[0].1);
        (Counters::read(&bench.service).dropped("unknown-gateway") > 0).then_some(())
    });
    drop(gateway);
    run(&mut Gateway::command(
        &bench.service,
        "office",
        "--instance 127.0.0.1",
    ))
    .failure("revoked");

    // The gateway shuts out an instance that is cut off, and then fails open if it may.
    std::fs::remove_file(bench.service.folder.path("office.pem")).unwrap();
    let mut gateway = bench.gateway(&format!("--fail-open {PATIENT}")).up();
    let instance = bench.service.instances()[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    bench.service.ctl(&["revoke", &instance]).success();
    gateway.process.wait_for("no longer attested");
    bench.cross();
    gateway.status("a bypass", |status| status["bypassed"].as_u64() > Some(0));
}
