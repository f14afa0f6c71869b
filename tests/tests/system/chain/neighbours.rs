//! Who may be at the other end of a link, and what the host can do between the two.

use std::time::Duration;

use ravelin_packet::steering::LINK_WORKER_AT;
use ravelin_tests::{eventually, mode};

use super::rig::{Network, Owner, Part, WIRE, clear, dropped, frame, link};

/// `first` has the inside network and `last` the outside one. Each link has `more` keys.
fn pair<'a>(owner: &'a Owner, more: &str) -> [Part<'a>; 2] {
    let (inside, outside) = (clear("inside"), clear("outside"));
    [
        owner.deploy("first", &[&inside, &link("last", "outside", more), WIRE]),
        owner.deploy("last", &[&link("first", "inside", more), &outside, WIRE]),
    ]
}

#[test]
fn skipping_an_enclave_delivers_nothing_and_is_reported() {
    let (owner, lan, wan) = (Owner::start(), Network::new(), Network::new());
    let (inside, outside) = (clear("inside"), clear("outside"));
    let firewall = owner.deploy("firewall", &[&inside, &link("ids", "outside", ""), WIRE]);
    let links = [link("firewall", "inside", ""), link("nat", "outside", "")];
    let ids = owner.deploy("ids", &[&links[0], &links[1], WIRE]);
    let nat = owner.deploy("nat", &[&link("ids", "inside", ""), &outside, WIRE]);
    let (one, two) = (owner.shm("one"), owner.shm("two"));
    let _firewall = firewall.host(&[&lan.port, &one], &[]);
    let honest = [
        ids.host(&[&one, &two], &[]),
        nat.host(&[&two, &wan.port], &[]),
    ];
    owner.wait_up(&["firewall", "ids", "nat"]);
    lan.assert_reaches(&wan, &frame(2, 80, b"out"));
    wan.assert_reaches(&lan, &frame(2, 80, b"in"));

    // The firewall still has its keys when the host puts the NAT where the IDS was.
    drop(honest.map(ravelin_tests::Process::stop));
    let _nat = nat.host(&[&one, &wan.port], &[]);
    let _ids = ids.host(&[&owner.shm("aside"), &two], &[]);
    let stranger = "on port 1: what arrived on a link is not from its neighbour";
    owner.wait_event("firewall", &format!("the link to `ids` {stranger}"));
    owner.wait_event("nat", "the link to `ids` on port 0: what arrived");
    for _ in 0..20 {
        lan.send(&frame(2, 80, b"out"));
        wan.send(&frame(2, 80, b"in"));
    }
    owner.wait_dropped("nat", "link-down", 20);
    owner.wait_event("firewall", "the link to `ids` on port 1 is down");
    let status = owner.service.ctl(&["status", "-d", "nat"]).success().stdout;
    assert!(status.contains("check how the host has wired"), "{status}");
    lan.assert_silent();
    wan.assert_silent();
}

#[test]
fn a_neighbour_of_another_deployment_image_or_cpu_is_refused() {
    let (owner, lan, wan) = (Owner::start(), Network::new(), Network::new());
    let [first, last] = pair(&owner, "");
    let shm = owner.shm("link");
    let _first = first.host(&[&lan.port, &shm], &[]);
    let assert_refused = |why: &str| {
        owner.wait_event("first", why);
        let before = dropped(&owner.counters("first"), |reason| reason == "link-down");
        lan.send(&frame(2, 80, b"refused"));
        owner.wait_dropped("first", "link-down", before + 1);
        assert!(owner.links("first")[0]["instance"].is_null());
        wan.assert_silent();
    };

    let config = [&link("first", "inside", ""), &clear("outside"), WIRE];
    let other = (owner.deploy("other", &config)).host(&[&shm, &wan.port], &[]);
    assert_refused("is not from its neighbour");
    other.stop();

    // A native executable runs on no simulated CPU.
    if mode() == "sim" {
        let elsewhere = last.host(&[&shm, &wan.port], &["--sim-cpu", "elsewhere"]);
        assert_refused("the neighbour's report was not made on this CPU");
        elsewhere.stop();
    }

    let pin = |image: &str| {
        let pinned = link("last", "outside", &format!("mrenclave = ['{image}']"));
        first.redeploy(&[&clear("inside"), &pinned, WIRE]);
    };
    pin(&"AB".repeat(32));
    let _last = last.host(&[&shm, &wan.port], &[]);
    assert_refused("which the port's `mrenclave` does not list");
    let claims = &owner.service.instances()[0]["claims"];
    pin(claims["mrenclave"].as_str().unwrap());
    owner.wait_up(&["first", "last"]);
    lan.assert_reaches(&wan, &frame(2, 80, b"accepted"));
}

#[test]
fn a_neighbour_of_the_right_name_under_another_service_is_a_stranger() {
    let (owner, other) = (Owner::start(), Owner::start());
    let ([first, _], [_, last]) = (pair(&owner, ""), pair(&other, ""));
    let (lan, wan, shm) = (Network::new(), Network::new(), owner.shm("link"));
    let _first = first.host(&[&lan.port, &shm], &[]);
    let _last = last.host(&[&shm, &wan.port], &[]);
    // With the same secret it would get further, and be refused as not attested.
    owner.wait_event("first", "is not from its neighbour");
    assert!(owner.links("first")[0]["instance"].is_null());
}

#[test]
fn a_link_outlives_a_reload_joins_again_after_a_kill_and_ends_with_a_revocation() {
    let (owner, lan, wan) = (Owner::start(), Network::new(), Network::new());
    let [first, last] = pair(&owner, "");
    let shm = owner.shm("link");
    let start = |end: usize| match end {
        0 => first.host(&[&lan.port, &shm], &[]),
        _ => last.host(&[&shm, &wan.port], &["--workers", "2"]),
    };
    let mut hosts = [0, 1].map(|end| Some(start(end)));
    owner.wait_up(&["first", "last"]);
    let counter = "[[stage]]\nkind = 'counter'";
    first.redeploy(&[&clear("inside"), &link("last", "outside", ""), counter]);
    lan.assert_reaches(&wan, &frame(2, 80, b"after a reload"));
    assert!(!owner.events("first").contains("has started again"));

    for (end, survivor) in [(0, "last"), (1, "first")] {
        let neighbour = || {
            owner.links(survivor)[0]["instance"]
                .as_str()
                .map(String::from)
        };
        let before = eventually("the link", neighbour);
        drop(hosts[end].take());
        hosts[end] = Some(start(end));
        eventually("the new instance", || {
            neighbour().filter(|id| *id != before)
        });
        owner.wait_up(&["first", "last"]);
        for host in 0..8 {
            lan.assert_reaches(&wan, &frame(host, 80, b"out"));
            wan.assert_reaches(&lan, &frame(host, 80, b"in"));
        }
    }

    let down = || dropped(&owner.counters("first"), |reason| reason == "link-down");
    let before = down();
    let id = owner.links("first")[0]["instance"].take();
    let revoke = ["revoke", id.as_str().unwrap(), "-d", "last"];
    owner.service.ctl(&revoke).success();
    eventually("the keys to go", || {
        lan.send(&frame(2, 80, b"revoked"));
        (down() > before).then_some(())
    });
}

/// The path between two hosts, each with its own CPU.
struct Path {
    first: Network,
    last: Network,
}

impl Path {
    const GLANCE: Duration = Duration::from_millis(2);
    /// Longer than a beat or a message of the exchange.
    const LONG: usize = 1000;

    /// Passes short datagrams on, and gives the next long one from `first`.
    fn turn(&self) -> Option<Vec<u8>> {
        while let Some(datagram) = self.last.receive_within(Self::GLANCE) {
            self.first.send(&datagram);
        }
        while let Some(datagram) = self.first.receive_within(Self::GLANCE) {
            assert!(datagram.len() <= 1500 - 48);
            if datagram.len() > Self::LONG {
                return Some(datagram);
            }
            self.last.send(&datagram);
        }
        None
    }

    /// The next long datagram from `first`. Beats before it are lost, so that none can overtake.
    fn hold(&self) -> Vec<u8> {
        let mut datagrams = std::iter::repeat_with(|| self.first.receive());
        datagrams.find(|it| it.len() > Self::LONG).unwrap()
    }
}

#[test]
fn between_two_hosts_order_is_kept_and_tampering_is_reported() {
    let (owner, lan, wan) = (Owner::start(), Network::new(), Network::new());
    let [first, last] = pair(&owner, "remote = true");
    let path = Path {
        first: Network::new(),
        last: Network::new(),
    };
    let _first = first.host(&[&lan.port, &path.first.port], &["--sim-cpu", "one"]);
    let _last = last.host(&[&path.last.port, &wan.port], &["--sim-cpu", "two"]);
    eventually("the link", || {
        path.turn();
        let is_up = |name| (owner.links(name).first()).is_some_and(|it| it["instance"].is_string());
        (is_up("first") && is_up("last")).then_some(())
    });

    let jumbo = frame(2, 80, &[7; 9000]);
    lan.send(&jumbo);
    let arrived = eventually("a frame in several datagrams", || {
        path.turn().inspect(|datagram| path.last.send(datagram));
        wan.receive_within(Path::GLANCE)
    });
    assert!(arrived == jumbo);

    let frames = [1, 2, 3].map(|byte| frame(2, 80, &[byte; 1200]));
    let [one, two, three] = frames.each_ref().map(|frame| {
        lan.send(frame);
        path.hold()
    });
    let mut altered = three.clone();
    altered[500] ^= 1;
    let mut misdirected = three.clone();
    misdirected[LINK_WORKER_AT] = 1;
    let injected = frame(2, 80, b"injected");
    for datagram in [&two, &one, &two, &altered, &misdirected, &injected, &three] {
        path.last.send(datagram);
    }
    assert!([wan.receive(), wan.receive()] == frames[1..]);
    for (reason, count) in [
        ("out-of-order", 2),
        ("forged", 1),
        ("wrong-worker", 1),
        ("stranger", 1),
    ] {
        owner.wait_dropped("last", &format!("link-{reason}"), count);
    }
    for report in [
        "lost or overtaken",
        "was repeated",
        "was forged",
        "to another worker",
    ] {
        owner.wait_event("last", report);
    }
    wan.assert_silent();
}
