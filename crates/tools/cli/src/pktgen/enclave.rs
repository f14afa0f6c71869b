//! A test of one configuration: an enclave in this process, with the generator in its poller.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, ensure};
use ravelin_control::{Bundle, EventKind, Request};
use ravelin_pktgen::Tester;
use ravelin_poller::{State, Wiring};
use ravelin_ports::Port;

use super::session::{Csv, Results, Session};
use crate::signals::Signals;
use crate::trial::{self, Trial};
use crate::{config, values};

/// A stage may be a few milliseconds from ready, as `macsec-seal` is without its first numbers.
const USUAL_WAIT: u64 = 1;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The enclave's port by which the traffic enters; every port checks what leaves
    #[arg(long, value_name = "N", default_value_t = 0)]
    ingress: u8,
    /// The number of workers
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = values::workers())]
    workers: usize,
    #[command(flatten)]
    secrets: config::Secrets,
    #[command(flatten)]
    trial: trial::Args,
}

pub(super) fn test(path: &Path, all: &super::Args) -> Result<Results> {
    let (args, options) = (&all.enclave, &all.options);
    let bundle = config::read_with(path, &args.secrets)?;
    let tester = options.tester(&options.traffic()?, USUAL_WAIT)?;
    let mut session = Session::new(options, &tester, Csv::create(options, all.json)?);
    let ports = ports(tester, &bundle, args.ingress.into())?;

    let mut settings = args.trial.clone();
    settings.workers = args.workers;
    let mut trial = Trial::start(&settings, Wiring::Ports(ports))?;
    trial.configure(&bundle, false)?;
    settings.warn_of_mode("Testing");
    let signals = Signals::catch().into_diagnostic()?;
    session.show(signals.stop.clone());
    trial.host.poller().resume();
    // The traffic can raise a flood of alerts, whose number is among the counters.
    let mut show = |event: ravelin_control::Event| {
        if !matches!(event.kind, EventKind::Alert(_)) {
            trial::show(event);
        }
    };
    while !signals.stop.load(Ordering::Relaxed)
        && trial.host.poller().wait(Duration::ZERO) != State::Failed
        // If the enclave has gone, the next request says why.
        && let Ok(events) = trial.owner.events(Duration::from_millis(50))
    {
        events.into_iter().for_each(&mut show);
    }
    let counters = trial.count(Request::Counters, show);
    // The poller must stop before the next number is read.
    let counters = trial.finish_after(counters)?;
    let mut results = session.finish();
    results.enclave = Some((settings.mode, counters));
    Ok(results)
}

/// One for each `[[port]]`, or two without any. The enclave reports a file that does not parse.
fn ports(tester: Tester, bundle: &Bundle, ingress: usize) -> Result<Vec<Box<dyn Port>>> {
    let table = bundle.main.text.parse::<toml::Table>().unwrap_or_default();
    let declared = table.get("port").and_then(toml::Value::as_array);
    let count = declared.map(Vec::len).filter(|&it| it > 0).unwrap_or(2);
    ensure!(
        ingress < count,
        "the configuration has no port {ingress}: give an --ingress below {count}"
    );
    let sender = tester.into_port();
    let listener = |_| Box::new(sender.listener()) as Box<dyn Port>;
    let mut ports: Vec<_> = (1..count).map(listener).collect();
    ports.insert(ingress, Box::new(sender));
    Ok(ports)
}
