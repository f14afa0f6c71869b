//! `ravelin replay`: a capture through the enclave.

mod alerts;
mod sides;
mod tape;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use alerts::Alerts;
use indicatif::{ProgressBar, ProgressStyle};
use ipnet::IpNet;
use miette::{IntoDiagnostic, Result, bail};
use ravelin_control::{Counters, Event, EventKind, Request};
use ravelin_poller::{State, Wiring};
use ravelin_ports::PortFacts;
use ravelin_ports::capture::{Reader, Writer};
use serde_json::json;
use sides::Sides;
use tape::{Shared, Tape};

use crate::trial::{self, Trial};
use crate::{config, render, values};

const EXAMPLES: &str = "\
Examples:
  ravelin replay office.toml --in monday.pcapng --out passed.pcap
  ravelin replay office.toml --in monday.pcapng --alerts eve.json
  ravelin replay office.toml --in monday.pcapng --inside 10.0.0.0/8 --trace 'tcp port 22'";

/// Push a capture through the enclave: in order, without loss, and on the capture's clock
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The configuration
    config: PathBuf,
    /// A pcap or pcapng file, gzipped or not; `-` is standard input
    #[arg(long = "in", value_name = "CAPTURE")]
    input: PathBuf,
    /// Where to write what comes out, by any port, as Ethernet pcap; `-` is standard output
    #[arg(long = "out", value_name = "PCAP")]
    output: Option<PathBuf>,
    /// Where to write the alerts, as lines of EVE JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    alerts: Option<PathBuf>,
    /// Packets from other IP addresses come from outside [default: all come from inside]
    #[arg(long, value_name = "NET", value_delimiter = ',', value_parser = values::network)]
    inside: Vec<IpNet>,
    /// Show which stage and rule decided each packet, or each that matches a pcap-filter
    #[arg(long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "")]
    trace: Option<String>,
    #[command(flatten)]
    secrets: config::Secrets,
    #[command(flatten)]
    trial: trial::Args,
    /// Print the totals as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let bundle = config::read_with(&args.config, &args.secrets)?;
    let reader = Reader::open(&args.input).into_diagnostic()?;
    args.check_alerts_path()?;
    let alerts = Alerts::create(args.alerts.as_deref())?;
    let writer = args
        .output
        .as_ref()
        .map(|path| Writer::create(path, reader.precision()));
    let (size, shared) = (reader.size(), Arc::new(Shared::default()));
    let tape = Tape::new(
        reader,
        writer.transpose().into_diagnostic()?,
        Arc::clone(&shared),
    );
    // Every port number, and nothing known of any: the configuration alone says what they are.
    let ports = vec![
        PortFacts {
            mac: [0; 6],
            mtu: 0
        };
        256
    ];
    let mut trial = Trial::start(
        &args.trial,
        Wiring::Replay {
            ports,
            replay: Box::new(tape),
        },
    )?;

    let report = trial.configure(&bundle, true)?;
    let sides = Sides::new(&args.inside, &report.ports)?;
    shared.sides.get_or_init(|| sides);
    if let Some(filter) = args.trace.clone() {
        trial.ask(
            Request::Trace {
                filter,
                limit: u64::MAX,
            },
            trial::show,
        )?;
    }
    args.trial.warn_of_mode("Replaying");
    let counters = play(&args, trial, alerts, &shared, &progress_bar(size))?;
    summarise(&args, &counters, shared.truncated.load(Relaxed))?;
    Ok(ExitCode::SUCCESS)
}

fn play(
    args: &Args,
    mut trial: Trial,
    mut alerts: Alerts,
    shared: &Shared,
    bar: &ProgressBar,
) -> Result<Counters> {
    let trace_to_stdout = !args.json && !args.writes_to_stdout();
    let mut show = |event: Event| {
        match &event.kind {
            EventKind::Trace(trace) if trace_to_stdout => {
                bar.suspend(|| render::print(render::trace(trace)))?;
            }
            EventKind::Alert(alert) => {
                if let Some(notice) = alerts.add(alert)? {
                    bar.suspend(|| render::notice!("{notice}"));
                }
            }
            _ => bar.suspend(|| trial::show(event)),
        }
        Result::<()>::Ok(())
    };
    trial.host.poller().resume();
    while trial.host.poller().wait(Duration::ZERO) == State::Running {
        // If the enclave has gone, the next request says why.
        let Ok(events) = trial.owner.events(Duration::from_millis(10)) else {
            break;
        };
        events.into_iter().try_for_each(&mut show)?;
        bar.set_position(shared.position.load(Relaxed));
    }
    let mut printed = Ok(());
    let counters = trial.count(Request::Drain, |event| {
        if printed.is_ok() {
            printed = show(event);
        }
    });
    bar.finish_and_clear();
    printed?;
    let counters = trial.finish_after(counters)?;
    alerts.finish()?;
    Ok(counters)
}

fn summarise(args: &Args, counters: &Counters, truncated: u64) -> Result<()> {
    let text = if args.json {
        let summary = json!({
            "mode": args.trial.mode.name(),
            "read": counters.received,
            "created": counters.created,
            "consumed": counters.consumed,
            "written": counters.sent,
            "dropped": render::drops_json(counters),
            "truncated": truncated,
            "alerts": counters.alerts,
        });
        render::json(&summary)
    } else if truncated > 0 {
        let (totals, truncated) = (render::counters(counters), render::count(truncated));
        format!("{totals}\n{truncated} were cut short by the snap length, and entered as captured")
    } else {
        render::counters(counters)
    };
    if args.writes_to_stdout() {
        render::aside(text);
        return Ok(());
    }
    render::print(text)
}

/// It shows on a terminal only.
fn progress_bar(size: Option<u64>) -> ProgressBar {
    let (bar, template) = match size {
        Some(size) => (
            ProgressBar::new(size),
            "{wide_bar} {bytes}/{total_bytes}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{spinner} {bytes}"),
    };
    let style = ProgressStyle::with_template(template).expect("a valid template");
    bar.with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

impl Args {
    fn writes_to_stdout(&self) -> bool {
        self.output
            .iter()
            .chain(&self.alerts)
            .any(|it| is_standard(it))
    }

    /// The alerts would replace another file of the replay, or be mixed up with it.
    fn check_alerts_path(&self) -> Result<()> {
        let Some(alerts) = &self.alerts else {
            return Ok(());
        };
        let resolved = |path: &Path| match is_standard(path) {
            true => Some("-".into()),
            false => path.canonicalize().or(std::path::absolute(path)).ok(),
        };
        let read = [&self.config, &self.input].into_iter();
        let mut others = read.filter(|it| !is_standard(it)).chain(&self.output);
        if alerts != Path::new("/dev/null") && others.any(|it| resolved(it) == resolved(alerts)) {
            let alerts = alerts.display();
            bail!("{alerts} has another use in this replay: give --alerts a file of its own");
        }
        Ok(())
    }
}

fn is_standard(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}
