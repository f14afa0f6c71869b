//! Real hosts behind gateways, in both models.

use std::net::{IpAddr, UdpSocket};

use ravelin_tests::netns::Namespace;
use ravelin_tests::{Process, eventually, holds, pcap};

use super::Gateway;
use super::site::{CLIENT, PUBLIC, SERVER, Site, join};

const MARKER: &str = "a-marker-for-the-tunnel";
const RENEW: &str = "--renew-packets 10000 --dead-after 20s";

/// Talks through the tunnel, and searches the host's link and the shared region meanwhile.
fn converse_unseen(site: &Site, host: &Process) {
    let capture = site.service.folder.path("host.pcap");
    let mut tcpdump = site.host.command("tcpdump");
    let mut tcpdump = Process::start(
        tcpdump
            .args(["-Z", "root", "--immediate-mode", "-Ui", "up", "-w"])
            .arg(&capture),
    );
    tcpdump.wait_for("listening on");
    site.converse(MARKER);
    tcpdump.stop();
    let datagrams = pcap::matching(&capture, "udp port 4500 and greater 1400");

    let region = host
        .open_files()
        .into_iter()
        .find(|(name, _)| name.contains("memfd:ravelin"));
    let (_, region) = region.expect("the host has a region");
    assert!(
        datagrams
            .iter()
            .any(|it| holds(&region, &it.bytes[100..132])),
        "the search finds what is there"
    );

    let octets = |address: &str| match address.parse().unwrap() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    // IPv4 addresses go in pairs, since four bytes would turn up by chance.
    let (client, server) = (octets(CLIENT[0]), octets(SERVER[0]));
    let secrets = [
        [&client[..], &server].concat(),
        [server, client].concat(),
        octets(CLIENT[1]),
        octets(SERVER[1]),
        MARKER.into(),
    ];
    for bytes in [std::fs::read(capture).unwrap(), region] {
        assert!(secrets.iter().all(|secret| !holds(&bytes, secret)));
    }
}

fn survive_loss_and_renewals(site: &Site, gateway: &Gateway) {
    site.start_losing();
    site.converse("again");
    site.transfer(100);
    let lost = |status: &serde_json::Value, way: &str| status[way]["packets"].as_u64() > Some(100);
    let status = gateway.status("reports of loss", |it| {
        lost(it, "lost_to_enclave") && lost(it, "lost_from_enclave")
    });
    eprintln!("{status}");
    assert!(
        status["sessions"] == 1 && status["renewals"].as_u64() >= Some(5),
        "{status}"
    );
    assert!(status["dropped"]["unknown-spi"].is_null());
    assert_eq!(site.counters().dropped("unknown-spi"), 0);
}

/// The host is a rented machine: its one card stays with the kernel, behind one-to-one NAT.
#[test]
fn traffic_bounces_off_a_rented_machine() {
    let site = Site::build(
        r#"
        [[port]]
        kind = "tunnel"
        [[stage]]
        kind = "firewall"
        default = "allow"
        rules = ["drop from outside and udp src port 7"]
        "#,
    );
    site.place_server(&site.internet);
    // The office hides its IPv4 network behind its own address, as the manual says to.
    for line in [
        "add table inet office",
        "add chain inet office zones { type filter hook prerouting priority raw ; }",
        "add rule inet office zones iifname { lan, ravelin0 } fib daddr type != local ct zone set 1",
        "add chain inet office hide { type nat hook postrouting priority srcnat ; }",
        "add rule inet office hide oifname up meta nfproto ipv4 masquerade",
    ] {
        site.office.run(&format!("nft {line}"));
    }
    site.internet.run("ip route add fd01:7777::/64 via fd07::2");
    let rules = || {
        site.office.run("ip rule")
            + &site.office.run("ip -6 rule")
            + &site.office.run("ip route show table all")
    };
    let before = rules();
    let host = site.start_host("--port socket:[::]:4500");
    let arguments = format!("--instance {PUBLIC} --lan-interface lan --wan-interface up {RENEW}");
    let gateway = site.start_gateway(&site.office, "office", &arguments).up();
    converse_unseen(&site, &host);
    site.internet.reach("172.31.0.2");

    let (asker, server) = site.sockets(SERVER[0], 7);
    asker.send(b"out").unwrap();
    let (_, from) = eventually("the question", || server.recv_from(&mut [0; 8]).ok());
    server.send_to(b"in", from).unwrap();
    eventually("the firewall to see the side", || {
        (site.counters().dropped("rule") == 1).then_some(())
    });
    survive_loss_and_renewals(&site, &gateway);

    // A gateway that is killed lets nothing past, and its successor clears up after it.
    drop(gateway);
    assert!(site.client.ping(SERVER[0]).contains("Unreachable"));
    let gateway = site.start_gateway(&site.office, "office", &arguments).up();
    site.client.reach(SERVER[0]);
    gateway.process.stop().success();
    assert_eq!(rules(), before);
}

/// The enclave has addresses of its own, and two workers. One gateway dials over IPv6.
#[test]
fn traffic_goes_directly_to_a_second_gateway() {
    let site = Site::build(
        r#"
        [[port]]
        kind = "tunnel"
        addresses = ["172.31.0.9/24", "fd31::9/64"]
        next_hop = "172.31.0.1"
        [[port.gateway]]
        name = "office"
        networks = ["10.1.77.0/24", "fd01:7777::/64"]
        [[port.gateway]]
        name = "branch"
        side = "outside"
        networks = ["10.2.88.0/24", "fd02:8888::/64"]
        [[stage]]
        kind = "wire"
        "#,
    );
    let branch = Namespace::create();
    join(&site.internet, "branch", &branch, ["192.168.8.", "fd08::"]);
    site.place_server(&branch);
    let host = site.start_host("--port packet:up --workers 2");
    let office = format!("--instance fd31::9 --route 0.0.0.0/0,::/0 {RENEW}");
    let office = site.start_gateway(&site.office, "office", &office).up();
    let arguments = format!(
        "--instance 172.31.0.9 --route 10.1.77.0/24,fd01:7777::/64 --cipher aes-256-gcm {RENEW}"
    );
    let _branch = site.start_gateway(&branch, "branch", &arguments).up();

    let clear = site.counters().dropped("not-esp");
    let stranger = site
        .internet
        .enter(|| UdpSocket::bind("0.0.0.0:0"))
        .unwrap();
    for _ in 0..50 {
        stranger.send_to(b"in clear", "172.31.0.9:53").unwrap();
    }
    // The office's own address is not among its gateway's networks.
    let own = site
        .office
        .enter(|| UdpSocket::bind("192.168.7.2:0"))
        .unwrap();
    own.send_to(b"spoofed", (SERVER[0], 53)).unwrap();
    let counters = eventually("the drops", || {
        Some(site.counters())
            .filter(|it| it.dropped("not-esp") >= clear + 50 && it.dropped("spoofed-source") == 1)
    });
    assert_eq!(counters.staged(), 0);

    converse_unseen(&site, &host);
    survive_loss_and_renewals(&site, &office);
    assert!(
        !office.process.stderr().contains("last said"),
        "the service is exempt from the default route"
    );
}

#[test]
fn plain_esp_leaves_by_a_clear_port_only_if_that_is_marked() {
    let config = |marked: bool| {
        format!(
            r#"
            [[port]]
            kind = "tunnel"
            [[port]]
            side = "outside"
            addresses = ["10.2.88.1/24", "fd02:8888::1/64"]
            clear_exit = {marked}
            [[stage]]
            kind = "router"
            routes = ["10.1.77.0/24 port 0", "fd01:7777::/64 port 0", "10.2.88.0/24 port 1", "fd02:8888::/64 port 1"]
            "#
        )
    };
    let site = Site::build(&config(false));
    site.host.silence();
    site.host.cable("server", &site.server, "up");
    for (network, length) in [("10.2.88.", 24), ("fd02:8888::", 64)] {
        site.server
            .run(&format!("ip addr add {network}2/{length} dev up"));
        site.server
            .run(&format!("ip route add default via {network}1"));
    }
    // Beside the kernel, on the kernel's own address.
    let _host = site.start_host("--port packet:up --port packet:server");
    let arguments =
        format!("--instance {PUBLIC} --route 10.2.88.0/24,fd02:8888::/64 --plain {RENEW}");
    let gateway = site.start_gateway(&site.office, "office", &arguments).up();
    let (asker, server) = site.sockets(SERVER[0], 53);
    eventually("a refusal", || {
        asker.send(b"secret").ok();
        (site.counters().dropped("would-leak") > 0).then_some(())
    });
    assert!(server.recv(&mut [0; 8]).is_err());

    site.internet
        .enter(|| site.service.redeploy(&config(true)))
        .success();
    SERVER
        .into_iter()
        .for_each(|address| site.client.reach(address));
    site.transfer(5);
    assert_eq!(site.counters().dropped("too-big"), 0, "the MSS is clamped");
    for (sender, addresses) in [(&site.server, CLIENT), (&site.client, SERVER)] {
        for address in addresses {
            let answer = sender.ping(&format!("-M do -s 1440 {address}"));
            assert!(answer.replace(' ', "").contains("mtu=1438"), "{answer}");
        }
    }
    assert_eq!(
        gateway.process.stop().success().json()["sessions"],
        1,
        "keys outlive a reload"
    );
}
