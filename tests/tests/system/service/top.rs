//! `ctl top`, and what reaches the owner's terminal.

use ravelin_tests::{Process, Service, eventually, pcap, run};
use serde_json::Value;

use super::{Cable, has};

#[test]
fn top_shows_rates_drops_and_tables_and_outlives_the_service() {
    let mut service = Service::start();
    let rules = "['drop udp dst port 23', 'allow established', 'allow udp']";
    let token = service.deploy(&format!("[[stage]]\nkind = 'firewall'\nrules = {rules}"));
    service
        .ctl(&["top", "--once"])
        .failure("no instance is connected");
    let cable = Cable::lay();
    let _host = Process::start(service.host(&token).args(cable.port()));
    service.wait_running(1);
    cable.send(23, b"");
    (80..83).for_each(|port| cable.passes(port, b""));

    let mut live = Process::start(&mut service.ctl_command(&["top", "--json"]));
    service.credential("watcher", "monitor");
    let once = ["top", "--once", "--json", "--credential", "watcher.pem"];
    let watcher = Process::start(&mut service.ctl_command(&once));
    let text = service.ctl(&["top", "--once"]).success().stdout;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    has(&text, "- 3 (0%)");
    has(&text, "firewall rule 0 1");
    let seen = watcher.wait().success().json();
    let stage = &seen["instances"][0]["stages"][0];
    assert_eq!(stage["drops"]["rule"]["total"], 1);
    assert_eq!(stage["entries"], Value::Null);

    live.wait_for("\"entries\":3");
    cable.passes(80, b"");
    let busy = eventually("a view with the packet", || {
        let lines = live.stdout();
        let mut views = lines.lines().flat_map(serde_json::from_str::<Value>);
        views.find(|view| view["instances"][0]["sent"]["total"] == 4)
    });
    let rate = busy["instances"][0]["sent"]["per_second"].as_f64().unwrap();
    assert!((rate * busy["seconds"].as_f64().unwrap() - 1.0).abs() < 1e-9);
    service.replicas.clear();
    live.wait_for("trying on");
    assert!(live.is_running());
}

#[test]
fn top_finds_the_stage_that_takes_the_time() {
    let service = Service::start();
    let slow = "[[stage]]\nkind = 'patterns'\nregexes = ['[ab]+c[^x]{3}d']";
    let token = service.deploy(&format!("[[stage]]\nkind = 'wire'\n{slow}"));
    let frame = crate::hostile::udp(80, &b"abc".repeat(3000));
    let capture = service.folder.write("in.pcap", pcap::file_of([frame]));
    let port = format!("file:{},loop", capture.display());
    let _host = Process::start(service.host(&token).args(["--port", &port]));
    service.wait_running(1);
    let view = service.json(&["top", "--once"]);
    let cores = |stage: usize| view["instances"][0]["stages"][stage]["cores"].as_f64();
    let [wire, patterns, runtime] = [0, 1, 2].map(|stage| cores(stage).unwrap());
    assert!(
        patterns > wire && wire + patterns + runtime < 1.001,
        "{view}"
    );
}

#[test]
fn a_rule_cannot_steer_the_owners_terminal() {
    const STEERS: [char; 3] = ['\u{1b}', '\u{9b}', '\u{202e}'];
    let text = format!("evil{}", String::from_iter(STEERS));
    let rule = format!("alert udp any any -> any any (msg:\"{text}\"; content:\"x\"; sid:1;)");
    let (service, cable) = (Service::start(), Cable::lay());
    service.folder.write("a.rules", rule);
    let token = service.deploy("[[stage]]\nkind = 'ids'\nrule_files = ['a.rules']");
    let _host = Process::start(service.host(&token).args(cable.port()));
    service.wait_running(1);
    cable.passes(80, b"x");
    eventually("the alert", || service.ctl(&["alerts"]).stdout.find("evil"));

    service.folder.write("bad.rules", format!("allow {text}"));
    let bad = "[[stage]]\nkind = 'firewall'\nrules_file = 'bad.rules'";
    service.folder.write("bad.toml", bad);
    for args in [
        &["alerts"][..],
        &["read", "ids", "matches"],
        &["history", "1"],
        &["deploy", "bad.toml"],
    ] {
        for form in [&[][..], &["--json"]] {
            let outcome = run(service.ctl_command(args).args(form));
            let shown = outcome.stdout + &outcome.stderr;
            has(&shown, "evil");
            assert!(!shown.contains(STEERS), "{args:?} {form:?}: {shown:?}");
        }
    }
}
