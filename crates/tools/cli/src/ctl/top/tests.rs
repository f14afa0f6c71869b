use ravelin_control::{Counters, DropCount, PortCounters, StageCounters};
use serde_json::{Value, json};

use super::*;

/// An answer with `packets` of 100 bytes, of which one stage has dropped `drops`.
fn answer(id: &str, packets: u64, drops: &[(&str, u64)]) -> Value {
    let drop = |&(reason, packets): &(&str, u64)| DropCount {
        reason: reason.into(),
        description: String::new(),
        packets,
    };
    let mut counters = Counters {
        received: packets,
        stages: vec![StageCounters {
            name: "nat".into(),
            packets,
            drops: drops.iter().map(drop).collect(),
        }],
        heap_used: 25,
        heap_size: 100,
        version: Some(3),
        ..Counters::default()
    };
    counters.sent = packets - counters.dropped();
    counters.ports.push(PortCounters {
        rx_bytes: packets * 100,
        tx_bytes: counters.sent * 100,
        ..PortCounters::default()
    });
    json!({ "instance": id, "ok": counters })
}

/// Two seconds apart. `tables` are the instances' entries, each of 1,000, in a stage that takes
/// 15% of a core.
fn frame(before: &[Value], now: &[Value], tables: &[(&str, u64)]) -> Frame {
    let (start, key) = (Instant::now(), |id: &str| (id.into(), "nat".into()));
    let sample = |seconds, answers| Sample {
        taken: start + Duration::from_secs(seconds),
        counters: serde_json::from_value(json!(answers)).unwrap(),
        entries: tables.iter().map(|&(id, used)| (key(id), used)).collect(),
        capacities: tables.iter().map(|&(id, _)| (key(id), 1000)).collect(),
        samples: (tables.iter())
            .flat_map(|&(id, _)| [(key(id), 150), ((id.into(), rates::ROUNDS.into()), 1000)])
            .map(|(key, each_second)| (key, 7 + each_second * seconds))
            .collect(),
    };
    Frame::between("office", &sample(0, before), &sample(2, now))
}

#[test]
fn instances_have_their_rates_and_stages_their_sums() {
    let before = [answer("a", 1000, &[("old", 900)]), answer("b", 0, &[])];
    let now = [
        answer("b", 41, &[("new\u{1b}", 1)]),
        answer("a", 3_001_000, &[("old", 900), ("new\u{1b}", 4000)]),
        answer("joined", 7_000_000, &[]),
        json!({ "instance": "c", "failed": { "error": "unavailable", "detail": "late\n" } }),
    ];
    let expected = r"office: each second, over 2.0 s
instance c: late\n

INSTANCE  VERSION     IN    OUT  DROPS  BITS IN  BITS OUT  HEAP
a               3  1.5 M  1.5 M  2.0 k    1.2 G     1.2 G   25%
b               3     20     20    0.5   16.4 k    16.0 k   25%

STAGE  PACKETS  DROPS  CPU  NS/PACKET        TABLE
nat      1.5 M  2.0 k  30%        200  1,000 (90%)

STAGE  REASON     DROPS  IN ALL
nat    new\u{1b}  2.0 k   4,001
nat    old            0     900";
    let frame = frame(&before, &now, &[("a", 900), ("b", 100)]);
    assert_eq!(screen::text(&frame), expected);
}

#[test]
fn a_counter_that_starts_again_has_no_negative_rate() {
    let frame = frame(&[answer("a", 500, &[])], &[answer("a", 10, &[])], &[]);
    let stage = json!({
        "name": "nat",
        "packets": { "total": 10, "per_second": 5.0 },
        "drops": {},
        "entries": null,
        "capacity": null,
        "cores": null,
    });
    assert_eq!(json!(frame)["instances"][0]["stages"], json!([stage]));
}

#[test]
fn a_view_is_cut_to_the_terminal() {
    let drawn = |size| screen::redraw("één twee\n2\n3", size).replace("\x1b[2K", "");
    assert_eq!(drawn((80, 4)), "\x1b[Héén twee\n2\n3\n\x1b[J");
    assert_eq!(drawn((6, 3)), "\x1b[Héén tw\n2 more\n\x1b[J");
    assert_eq!(drawn((1, 1)), "\x1b[H3\n\x1b[J");
}
