//! A frame as text, and drawing it over the last one.

use std::collections::BTreeMap;

use indicatif::HumanBytes;

use super::rates::{Count, Frame, Instance};
use crate::ctl::show::{or_dash, table};
use crate::render::{count, escape};

pub(super) fn text(frame: &Frame) -> String {
    let (name, seconds) = (&frame.deployment, frame.seconds);
    let mut head = vec![escape(&format!("{name}: each second, over {seconds:.1} s"))];
    let failures = frame.failed.iter();
    head.extend(failures.map(|(id, why)| escape(&format!("instance {id}: {why}"))));
    let parts = [head.join("\n"), instances(frame), stages(frame)];
    let parts: Vec<_> = parts.into_iter().chain(drops(frame)).collect();
    parts.join("\n\n")
}

/// It sets no mode of the terminal, so an interrupt leaves nothing to restore.
pub(super) fn redraw(text: &str, (columns, rows): (usize, usize)) -> String {
    // The last row is the cursor's: a line break there would scroll.
    let (all, room) = (text.lines().count(), rows.saturating_sub(1).max(1));
    let kept = if all > room { room - 1 } else { all };
    let more = format!("{} more lines: --once prints all", all - kept);
    let lines = (text.lines().take(kept)).chain((kept < all).then_some(more.as_str()));
    // Erased first, because erasing after a full line would take its last letter.
    let lines = lines.map(|line| format!("\x1b[2K{line:.columns$}\n"));
    format!("\x1b[H{}\x1b[J", lines.collect::<String>())
}

fn instances(frame: &Frame) -> String {
    let row = |it: &Instance| {
        [
            it.instance.clone(),
            or_dash(it.version),
            rate(it.received.per_second),
            rate(it.sent.per_second),
            rate(it.dropped.per_second),
            rate(it.received_bytes.per_second * 8.0),
            rate(it.sent_bytes.per_second * 8.0),
            share(it.heap_used, it.heap_size).map_or(HumanBytes(it.heap_used).to_string(), percent),
        ]
    };
    let headings = [
        "INSTANCE",
        ">VERSION",
        ">IN",
        ">OUT",
        ">DROPS",
        ">BITS IN",
        ">BITS OUT",
        ">HEAP",
    ];
    table(headings, frame.instances.iter().map(row))
}

/// A stage in all instances. `fill` is that of the fullest.
#[derive(Default)]
struct Sum<'a> {
    name: &'a str,
    packets: Count,
    drops: Count,
    entries: Option<u64>,
    fill: Option<f64>,
    cores: Option<f64>,
}

fn stages(frame: &Frame) -> String {
    let mut sums: Vec<Sum> = Vec::new();
    for stage in frame.instances.iter().flat_map(|it| &it.stages) {
        let known = sums.iter().position(|sum| sum.name == stage.name);
        let at = known.unwrap_or_else(|| {
            sums.push(Sum::default());
            sums.len() - 1
        });
        let sum = &mut sums[at];
        sum.name = &stage.name;
        sum.packets.add(stage.packets);
        stage.drops.values().for_each(|count| sum.drops.add(*count));
        sum.cores = sum
            .cores
            .into_iter()
            .chain(stage.cores)
            .reduce(|a, b| a + b);
        if let Some(entries) = stage.entries {
            sum.entries = Some(sum.entries.unwrap_or(0).saturating_add(entries));
            let fill = stage.capacity.and_then(|it| share(entries, it));
            sum.fill = sum.fill.into_iter().chain(fill).reduce(f64::max);
        }
    }
    let row = |sum: Sum| {
        let fill = sum.fill.map(|it| format!(" ({})", percent(it)));
        let busy = (sum.cores).filter(|&it| it > 0.0 && sum.packets.per_second > 0.0);
        let each = busy.map(|cores| rate(cores * 1e9 / sum.packets.per_second));
        [
            sum.name.into(),
            rate(sum.packets.per_second),
            rate(sum.drops.per_second),
            or_dash(sum.cores.map(percent)),
            or_dash(each),
            or_dash(sum.entries.map(count)) + &fill.unwrap_or_default(),
        ]
    };
    let headings = [
        "STAGE",
        ">PACKETS",
        ">DROPS",
        ">CPU",
        ">NS/PACKET",
        ">TABLE",
    ];
    table(headings, sums.into_iter().map(row))
}

/// The busiest reason first.
fn drops(frame: &Frame) -> Option<String> {
    let mut sums = BTreeMap::<_, Count>::new();
    for stage in frame.instances.iter().flat_map(|it| &it.stages) {
        for (reason, count) in &stage.drops {
            sums.entry((&stage.name, reason)).or_default().add(*count);
        }
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|(_, a), (_, b)| {
        (b.per_second.total_cmp(&a.per_second)).then(b.total.cmp(&a.total))
    });
    let rows = sums.iter().map(|&((stage, reason), sum)| {
        let (rate, total) = (rate(sum.per_second), count(sum.total));
        [stage.clone(), reason.clone(), rate, total]
    });
    (!sums.is_empty()).then(|| table(["STAGE", "REASON", ">DROPS", ">IN ALL"], rows))
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// `0`, `0.2`, `950` or `14.9 M`.
fn rate(per_second: f64) -> String {
    let units = [(1e9, 'G'), (1e6, 'M'), (1e3, 'k')];
    match units.iter().find(|(size, _)| per_second >= size * 0.9995) {
        Some((size, unit)) => format!("{:.1} {unit}", per_second / size),
        None if per_second > 0.0 && per_second < 0.95 => format!("{:.1}", per_second.max(0.1)),
        None => format!("{per_second:.0}"),
    }
}
