//! `ctl top`.

mod rates;
mod screen;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ravelin_control::Reading;
use ravelin_service::{Error, Instances};
use terminal_size::{Height, Width, terminal_size_of};

use self::rates::{Frame, Sample};
use super::{Ctl, Result, Which};
use crate::render::{self, escape};
use crate::values::period;

/// The handlers by which stages give the entries of their table. A stage's first one counts.
const ENTRIES: [&str; 6] = [
    "entries",
    "flows",
    "connections",
    "keys",
    "stations",
    "answers",
];
const CAPACITY: &str = "capacity";

const EXAMPLES: &str = "\
Examples:
  ravelin ctl top
  ravelin ctl top -i 3fa9 --every 5s
  ravelin ctl top --once --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The time over which each rate is taken
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = period(1..=86_400))]
    every: Duration,
    /// Print one view and exit
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    which: Which,
}

impl Ctl {
    pub(super) fn top(&self, args: &Args) -> Result {
        let name = self.deployment()?;
        let instances = (self.client).instances(&name, args.which.instance.as_deref());
        let (mut before, mut wait) = (None::<Sample>, Duration::ZERO);
        loop {
            sleep_sampling(std::mem::replace(&mut wait, args.every), &instances);
            let text = match sample(&instances) {
                Ok(now) => {
                    let frame = before.map(|before| Frame::between(&name, &before, &now));
                    before = Some(now);
                    let Some(frame) = frame else { continue };
                    if args.once {
                        self.show(&frame, screen::text)?;
                        return Ok(ExitCode::from(u8::from(!frame.failed.is_empty())));
                    }
                    match self.json {
                        true => render::json(&frame),
                        false => screen::text(&frame),
                    }
                }
                Err(Error::Unavailable(why)) if !args.once => {
                    before = None;
                    let notice = format!("{}; trying on", escape(&why));
                    if self.screen().is_none() {
                        render::notice!("{notice}");
                        continue;
                    }
                    notice
                }
                Err(error) => return Err(error.into()),
            };
            let is_read = match self.screen() {
                Some(size) => render::draw(&screen::redraw(&text, size)),
                None if self.json => render::stream(text),
                None => render::stream(text + "\n"),
            };
            if !is_read? {
                return Ok(ExitCode::SUCCESS);
            }
        }
    }

    /// Columns and rows, if there is a terminal to draw on.
    fn screen(&self) -> Option<(usize, usize)> {
        let (Width(columns), Height(rows)) = terminal_size_of(io::stdout())?;
        (!self.json).then_some((columns.into(), rows.into()))
    }
}

/// An instance stops sampling its workers unless it is asked again.
fn sleep_sampling(mut time: Duration, instances: &Instances<'_>) {
    const REMINDER: Duration = Duration::from_secs(5);
    while time > REMINDER {
        sleep(REMINDER);
        time -= REMINDER;
        // The next view reports whatever is wrong.
        drop(instances.read("runtime", "samples"));
    }
    sleep(time);
}

fn sample(instances: &Instances<'_>) -> std::result::Result<Sample, Error> {
    // Before the call, since one instance that is slow to answer delays it for all.
    let taken = Instant::now();
    let mut sample = Sample {
        taken,
        counters: instances.counters()?,
        entries: BTreeMap::new(),
        capacities: BTreeMap::new(),
        samples: BTreeMap::new(),
    };
    let listed = match instances.handlers() {
        // A monitor may read no handler.
        Err(Error::Forbidden(_)) => return Ok(sample),
        other => other?,
    };
    for answer in instances.read("runtime", "samples")? {
        if let Ok(Reading::Table(rows)) = answer.result {
            let row = |(stage, count)| ((answer.instance.clone(), stage), count);
            sample.samples.extend(rows.into_iter().map(row));
        }
    }
    let mut stages = BTreeMap::<_, BTreeSet<_>>::new();
    let handlers = listed.into_iter().flat_map(|it| it.result).flatten();
    for handler in handlers.filter(|it| !it.writable) {
        (stages.entry(handler.stage).or_default()).insert(handler.name);
    }
    for (stage, names) in stages {
        for (choices, numbers) in [
            (&ENTRIES[..], &mut sample.entries),
            (&[CAPACITY], &mut sample.capacities),
        ] {
            let Some(name) = choices.iter().find(|name| names.contains(**name)) else {
                break;
            };
            for answer in instances.read(&stage, name)? {
                if let Ok(Reading::Number(number)) = answer.result {
                    numbers.insert((answer.instance, stage.clone()), number);
                }
            }
        }
    }
    Ok(sample)
}
