//! `ctl events`, `alerts`, `trace` and `audit`.

use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ravelin_control::{Event, EventKind};
use ravelin_service::Error;
use ravelin_service::api::{Action, Entry, Happening, Occurrence, Page};
use serde::Serialize;

use super::{Ctl, Result, Which, report_failures};
use crate::render::{self, escape};
use crate::values::seconds;

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Start with this many of the latest entries
    #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
    last: u32,
    /// Keep printing new entries
    #[arg(long, short)]
    follow: bool,
}

#[derive(clap::Args)]
pub(super) struct Trace {
    /// A pcap-filter expression [default: every packet]
    filter: Vec<String>,
    /// Stop after this many packets
    #[arg(long, short, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Stop after this long
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = seconds)]
    wait: u64,
    #[command(flatten)]
    which: Which,
}

type Read<'a, T> = &'a dyn Fn(Page) -> std::result::Result<Vec<Entry<T>>, Error>;

impl Ctl {
    pub(super) fn events(&self, args: &Args) -> Result {
        let name = self.deployment()?;
        let read: Read<_> = &|page| self.client.events(&name, page);
        tail(args, read, |entry| self.line(entry, occurrence))
    }

    pub(super) fn alerts(&self, args: &Args) -> Result {
        let name = self.deployment()?;
        let read: Read<_> = &|page| self.client.alerts(&name, page);
        tail(args, read, |Entry { content, .. }| match self.json {
            true => content.line(),
            false => escape(&content.to_string()),
        })
    }

    pub(super) fn audit(&self, args: &Args) -> Result {
        let read: Read<_> = &|page| self.client.audit(page);
        tail(args, read, |entry| self.line(entry, action))
    }

    pub(super) fn trace(
        &self,
        Trace {
            filter,
            count,
            wait,
            which,
        }: &Trace,
    ) -> Result {
        let name = self.deployment()?;
        let read: Read<_> = &|page| self.client.events(&name, page);
        let instances = self.client.instances(&name, which.instance.as_deref());
        let (mut after, start) = (newest(read)?, Instant::now());
        let started = instances.trace(&filter.join(" "), *count)?;
        let code = report_failures(&started);
        let tracing = |id: &str| {
            started
                .iter()
                .any(|answer| answer.instance == id && answer.result.is_ok())
        };
        if started.iter().all(|answer| answer.result.is_err()) {
            return Ok(code);
        }
        let (mut seen, mut is_read) = (0, Ok(true));
        'waiting: while start.elapsed().as_secs() < *wait {
            sleep(POLL);
            for entry in next(read, &mut after)? {
                let is_trace = matches!(
                    &entry.content.what,
                    Happening::Event(Event {
                        kind: EventKind::Trace(_),
                        ..
                    })
                );
                if is_trace && tracing(&entry.content.instance) {
                    seen += 1;
                    is_read = render::stream(self.line(&entry, occurrence));
                    if !matches!(is_read, Ok(true)) || seen == *count {
                        break 'waiting;
                    }
                }
            }
        }
        instances.trace("", 0)?;
        if is_read? && seen < *count {
            render::notice!(
                "{seen} of {count} packets were traced in {} s.",
                start.elapsed().as_secs()
            );
        }
        Ok(code)
    }

    fn line<T: Serialize>(&self, entry: &Entry<T>, text: fn(&T) -> String) -> String {
        if self.json {
            render::json(entry)
        } else {
            format!("{}  {}", entry.time, text(&entry.content))
        }
    }
}

fn tail<T>(args: &Args, read: Read<T>, line: impl Fn(&Entry<T>) -> String) -> Result {
    let last = newest(read)?;
    let (mut after, mut away) = (last.saturating_sub(args.last.into()), false);
    while args.follow || after < last {
        let expected = after + 1;
        let entries = match next(read, &mut after) {
            Err(Error::Unavailable(why)) if args.follow => {
                if !std::mem::replace(&mut away, true) {
                    render::notice!("{why}; trying on");
                }
                sleep(4 * POLL);
                continue;
            }
            other => other?,
        };
        away = false;
        match entries.first() {
            None if args.follow => sleep(POLL),
            None => break,
            Some(first) if first.id > expected => {
                render::notice!("{} entries are no longer kept", first.id - expected)
            }
            Some(_) => {}
        }
        for entry in &entries {
            if !render::stream(line(entry))? {
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn newest<T>(read: Read<T>) -> Result<u64> {
    Ok(read(Page {
        after: None,
        limit: 1,
    })?
    .first()
    .map_or(0, |entry| entry.id))
}

fn next<T>(read: Read<T>, after: &mut u64) -> std::result::Result<Vec<Entry<T>>, Error> {
    let entries = read(Page {
        after: Some(*after),
        limit: Page::MAX,
    })?;
    *after = entries.last().map_or(*after, |entry| entry.id);
    Ok(entries)
}

fn occurrence(Occurrence { instance, what, .. }: &Occurrence) -> String {
    let text = match what {
        Happening::Event(Event {
            kind: EventKind::Trace(trace),
            ..
        }) => render::trace(trace),
        Happening::Event(event) => render::event(&event.kind),
        Happening::Notice(text) => escape(text),
        Happening::Warning(text) => format!("warning: {}", escape(text)),
        other => escape(&format!("{other:?}")),
    };
    format!("{}  {text}", escape(&format!("{instance:.8}")))
}

fn action(it: &Action) -> String {
    let (actor, action, detail) = (&it.actor, &it.action, &it.detail);
    let deployment = it.deployment.as_deref().unwrap_or("-");
    escape(format!("{actor:10}  {deployment:10}  {action:18}  {detail}").trim_end())
}
