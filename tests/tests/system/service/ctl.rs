//! The commands, as an owner and a hosting party use them.

use std::process::Command;

use ravelin_tests::{Process, Service, eventually, ravelin, run};

use super::{Cable, FIREWALL, await_status, has, running};
use crate::check::utf16;

#[test]
fn an_owner_watches_and_controls_an_instance() {
    let service = Service::start();
    let (host, cable, token) = running(&service);
    let text = |args: &[&str]| service.ctl(args).success().stdout;
    let mut events = Process::start(&mut service.ctl_command(&["events", "--follow"]));
    cable.send(23, b"");
    cable.passes(80, b"");

    has(&text(&["counters"]), "2 received");
    assert_eq!(
        service.json(&["counters"])[0]["ok"]["stages"][0]["drops"][0]["reason"],
        "rule"
    );
    has(&text(&["handlers"]), "packets that each rule has decided");
    has(
        &text(&["read", "firewall", "rules"]),
        "drop udp dst port 23",
    );
    assert_eq!(text(&["read", "counter", "packets"]), "1\n");
    text(&["write", "counter", "reset"]);
    assert_eq!(text(&["read", "counter", "packets"]), "0\n");
    service
        .ctl(&["read", "counter", "nothing"])
        .failure("nothing");
    service.ctl(&["trace", "prot 23"]).failure("prot");

    let mut trace =
        Process::start(&mut service.ctl_command(&["trace", "-c", "1", "udp", "port", "23"]));
    eventually("a trace", || {
        cable.send(23, b"");
        (!trace.is_running()).then_some(())
    });
    has(&trace.wait().success().stdout, "firewall: dropped as rule");

    service.folder.write("rule", "drop udp dst port 80\r\n");
    let config = FIREWALL.replace("'drop udp dst port 23'", "{ secret = 'rule' }");
    service.redeploy(&config).failure("no secret named `rule`");
    text(&["secret", "set", "rule", "--file", "rule"]);
    service.redeploy(&config).success();
    cable.send(80, b"");
    cable.passes(23, b"the secret is the rule");
    has(&text(&["history", "2"]), "{ secret = 'rule' }");
    has(&text(&["rollback"]), "Version 1");
    cable.passes(80, b"rolled back");
    events.wait_for("runs version 2");

    service
        .ctl(&["policy", "set", "--mode", "native"])
        .failure("--force");
    has(
        &text(&["policy", "set", "--grace", "3d"]),
        "grace period 3 days",
    );
    let policy = utf16(&text(&["policy", "show"]));
    service.folder.write("policy.toml", policy);
    text(&["policy", "set", "--policy", "policy.toml"]);

    let name = service.json(&["token", "list"])[0]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    has(&text(&["token", "revoke", &name]), "and cut off");
    has(&host.wait().stderr, "its token has been revoked");
    run(service.host(&token).args(cable.port())).failure("has been revoked");
    await_status(&service, "refused 127.0.0.1");
    has(&text(&["status"]), "cut off");
    has(&text(&["audit"]), "token.revoke");
    service
        .ctl(&["deploy", "config.toml", "-d", "typo"])
        .failure("there is no deployment `typo`");
}

#[test]
fn a_hosting_party_attests_and_meters_without_seeing_the_configuration() {
    let service = Service::start();
    let (_host, cable, _) = running(&service);
    (0..3).for_each(|_| cable.passes(80, &[0; 58]));
    service.credential("hoster", "host");
    let hoster = |args: &[&str]| {
        run(service
            .ctl_command(args)
            .args(["--credential", "hoster.pem"]))
    };
    for forbidden in [
        &["status"][..],
        &["history", "1"],
        &["handlers"],
        &["events"],
    ] {
        hoster(forbidden).failure("may not do this");
    }
    hoster(&["attest"]).failure("simulated-quote");
    let attested = hoster(&["attest", "--simulation", "--json"])
        .success()
        .json();
    assert_eq!(
        attested[0]["ok"]["claims"]["mrenclave"],
        service.instances()[0]["claims"]["mrenclave"]
    );
    service.folder.write(
        "other.toml",
        format!("simulation = true\nmrenclave = ['{:064}']", 0),
    );
    hoster(&["attest", "--policy", "other.toml"]).failure("wrong-measurement");

    let metered = hoster(&["usage", "--simulation", "--save", "kept", "--json"])
        .success()
        .json();
    let (id, usage) = (
        metered[0]["instance"].as_str().unwrap(),
        &metered[0]["ok"]["usage"],
    );
    assert_eq!(
        (&usage["rx_packets"], &usage["tx_bytes"]),
        (&3.into(), &300.into())
    );
    assert_eq!(service.json(&["usage"])[0]["ok"]["usage"]["tx_bytes"], 300);
    let mut verify = ravelin();
    verify.current_dir(service.folder.path("kept")).args([
        "verify",
        "--simulation",
        &format!("{id}.attestation.json"),
    ]);
    let checked = run(verify.args([
        "--usage",
        &format!("{id}.usage.{}.json", usage["service_time"]),
    ]));
    has(&checked.success().stdout, "3 packets, 300 bytes");

    hoster(&["credential", "renew"]).success();
    hoster(&["attest", "--simulation"]).success();
    let revoked = service.json(&["credential", "revoke", "hoster"]);
    assert_eq!(revoked["name"], "hoster");
    hoster(&["attest", "--simulation"]).failure("has been revoked");
}

#[test]
fn a_token_can_be_saved_by_powershell() {
    let (service, cable) = (Service::start(), Cable::lay());
    let token = service.deploy(FIREWALL) + "\r\n";
    let file = service.folder.write("token", utf16(&token));
    let mut host = service.host("the file overrides this");
    let _host = Process::start(host.args(cable.port()).arg("--token-file").arg(file));
    service.wait_running(1);
    cable.passes(80, b"");
}

#[test]
fn an_instance_forwards_without_its_service_until_the_offline_limit() {
    let mut service = Service::start();
    let (host, cable, _) = running(&service);
    service.replicas.clear();
    service
        .ctl(&["status"])
        .failure("no answer from the service");
    cable.passes(80, b"on its own");
    service.add_replica(&service.addresses[0].clone());
    service.wait_running(1);
    service
        .ctl(&["policy", "set", "--offline-limit", "1s"])
        .success();
    service.replicas.clear();
    host.wait()
        .failure("out of reach for longer than the owner allows");
}

#[test]
fn curl_scrapes_metrics_with_a_monitors_file_over_tls_1_3_only() {
    let service = Service::start();
    let file = service.credential("prometheus", "monitor");
    let curl = |options: &[&str]| {
        let mut command = Command::new("curl");
        command
            .args(["--silent", "--show-error", "--noproxy", "*", "--cacert"])
            .arg(&file)
            .args(options);
        run(command.arg(format!("https://{}/v1/metrics", service.addresses[0])))
    };
    let certified = ["--cert", file.to_str().unwrap()];
    has(
        &curl(&certified).success().stdout,
        "ravelin_certificate_remaining_seconds{name=\"prometheus\"",
    );
    assert_ne!(curl(&[]).code, Some(0));
    assert_ne!(
        curl(&[&certified[..], &["--tls-max", "1.2"]].concat()).code,
        Some(0)
    );
}
