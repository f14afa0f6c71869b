//! Whether memory stays flat.

use std::fmt;

const KIB: u64 = 1024;

/// While tables and caches fill, a third of the readings are left out, and at least so many.
const WARM_UP: usize = 90;

/// Each with the growth that passes for noise. The detector keeps the buffers of its busiest
/// moment, and a resident size counts the pages that an allocator happens to have touched.
const GAUGES: [(&str, u64); 5] = [
    ("enclave heap", 256 * KIB),
    ("its pages", 2048 * KIB),
    ("host", 2048 * KIB),
    ("gateway", 2048 * KIB),
    ("service", 2048 * KIB),
];

pub(super) struct Memory([Gauge; 5]);

struct Gauge {
    name: &'static str,
    allowed: u64,
    readings: Vec<u64>,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self(GAUGES.map(|(name, allowed)| Gauge {
            name,
            allowed,
            readings: Vec::new(),
        }))
    }

    pub(super) fn record(&mut self, heap: u64, resident: [u64; 4]) {
        for (gauge, bytes) in self.0.iter_mut().zip([heap].into_iter().chain(resident)) {
            gauge.readings.push(bytes);
        }
    }

    pub(super) fn latest(&self) -> String {
        let latest = |it: &Gauge| format!("{} {} KiB", it.name, it.readings.last().unwrap() / KIB);
        self.0.each_ref().map(latest).join(", ")
    }

    /// The names of those that are not flat.
    pub(super) fn grown(&self) -> Vec<&'static str> {
        let has_grown = |it: &&Gauge| {
            let [early, late] = it.levels();
            late > early + it.allowed
        };
        self.0.iter().filter(has_grown).map(|it| it.name).collect()
    }
}

impl Gauge {
    /// Of the first and last third after the warm-up. Medians, since a reading may catch a snapshot.
    fn levels(&self) -> [u64; 2] {
        let warm = &self.readings[WARM_UP.max(self.readings.len() / 3)..];
        let third = warm.len() / 3;
        [&warm[..third], &warm[warm.len() - third..]].map(|part| {
            let mut part = part.to_vec();
            *part.select_nth_unstable(third / 2).1
        })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "KiB              early     late   growth  allowed  highest"
        )?;
        for it in &self.0 {
            let [early, late] = it.levels().map(|bytes| (bytes / KIB).cast_signed());
            let (growth, allowed) = (late - early, it.allowed / KIB);
            let (name, highest) = (it.name, it.readings.iter().max().unwrap() / KIB);
            write!(
                f,
                "\n{name:<13}{early:>9}{late:>9}{growth:>+9}{allowed:>9}{highest:>9}"
            )?;
        }
        Ok(())
    }
}

#[test]
fn a_steady_leak_is_growth_and_a_warm_up_or_a_spike_is_not() {
    let mut memory = Memory::new();
    for second in 0..600 {
        let warming = second.min(WARM_UP as u64) << 20;
        let spiking = u64::from(second % 5 == 4) * (second << 20);
        memory.record(second * KIB, [0, warming, spiking, second * 10 * KIB]);
    }
    assert_eq!(memory.grown(), ["enclave heap", "service"]);
}
