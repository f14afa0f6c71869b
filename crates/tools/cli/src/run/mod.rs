//! `ravelin run`: the host's side of one instance.

mod host;
mod node;
mod summary;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

pub(crate) use host::Host;
use miette::{IntoDiagnostic, Result};
use ravelin_poller::Wiring;
use ravelin_ports::Spec;
use ravelin_runner::{Exit, Instance, Mode, Options, StateFile};
pub(crate) use summary::Summary;
pub(crate) use token::read_token;

use crate::pktgen::{self, HostPort, Session};
use crate::signals::Signals;
use crate::values;

const EXAMPLES: &str = "\
Signals:
  SIGINT, SIGTERM   let the enclave finish, then print the totals
  SIGUSR1           print the totals so far

Examples:
  ravelin run --service cas.example.org:7443 --token-file token \\
      --port dpdk:0000:01:00.0 --port dpdk:0000:01:00.1 --cores 2,3
  ravelin run --mode sim --token-file token --port packet:eth1 --port packet:eth2
  ravelin run --token-file token --port pktgen:size=imix,flows=100k --port pktgen:listen";

/// Run an enclave on this host's ports; its owner's service configures it
#[derive(clap::Args)]
#[command(after_help = format!("{}\n{}\n\n{EXAMPLES}", Spec::HELP, pktgen::PORT_HELP))]
pub(crate) struct Args {
    /// A port; repeat it for more, which are numbered from 0
    #[arg(long = "port", value_name = "SPEC", required = true)]
    #[arg(value_parser = HostPort::parser())]
    ports: Vec<HostPort>,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    token: token::Args,
    /// Keep the stages' state in this file, sealed, and restore it at the next start
    #[arg(long, value_name = "FILE", env = "RAVELIN_STATE")]
    state: Option<PathBuf>,
    /// The state's name in the deployment. While another instance has it, this one stands by
    /// [default: the file's name, less its extension]
    #[arg(long, value_name = "NAME", env = "RAVELIN_SLOT", requires = "state")]
    slot: Option<String>,
    /// Where gateways reach this host [default: the `socket:` port's address, else the one that the
    /// service sees, with port 4500]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = values::tunnel_address)]
    advertise: Option<std::net::SocketAddr>,
    /// The number of workers
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = values::workers())]
    workers: usize,
    /// The poller's core, then one for each worker [default: the kernel chooses]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    cores: Vec<usize>,
    /// The NUMA node for the rings, and for the threads unless --cores is given [default: that of
    /// the first card]
    #[arg(long, value_name = "N")]
    node: Option<usize>,
    /// Arguments for DPDK's EAL, in place of the defaults
    #[arg(
        long,
        value_name = "ARGS",
        env = "RAVELIN_EAL_ARGS",
        allow_hyphen_values = true
    )]
    eal: Option<String>,
    /// In sim mode, run on the simulated CPU of this name rather than the usual one
    #[arg(long, value_name = "NAME")]
    sim_cpu: Option<String>,
    /// Print the totals as one line of JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let devices = args.ports.iter().filter_map(HostPort::device);
    let devices: Vec<_> = devices.cloned().collect();
    let options = options(&args, &devices)?;
    let signals = Signals::catch().into_diagnostic()?;
    node::settle(args.node, &devices, &args.cores)?;
    if let Some(eal) = &args.eal {
        ravelin_ports::set_eal_arguments(eal);
    }
    let (ports, mut test) = pktgen::open_ports(&args.ports, args.json)?;
    let instance = Instance::start(&options, Wiring::Ports(ports)).into_diagnostic()?;
    let (image, ports) = (options.image.display(), args.ports.len());
    args.host.announce(&format!("{image} on {ports} port(s)"));
    if let Some(test) = &mut test {
        test.show(signals.stop.clone());
    }
    let (summary, stopped) = watch(instance, options.mode, &signals, |it| it.print(args.json));
    let results = test.map(Session::finish);
    let printed = match &results {
        Some(results) => summary.print_with(results, args.json),
        None => summary.print(args.json),
    };
    stopped.into_diagnostic()?;
    printed?;
    results.map_or(Ok(ExitCode::SUCCESS), pktgen::Results::conclude)
}

/// Waits until the enclave ends or a signal stops it. Gives its totals, and how it ended.
pub(crate) fn watch(
    instance: Instance,
    mode: Mode,
    signals: &Signals,
    print: impl Fn(&Summary) -> Result<()>,
) -> (Summary, Result<(), ravelin_runner::Error>) {
    let started = Instant::now();
    let so_far = |state| Summary {
        mode,
        state,
        elapsed: started.elapsed(),
        statistics: instance.poller().statistics(),
        exits: instance.exits(),
    };
    while !instance.wait(Duration::from_millis(50)) && !signals.stop.load(Ordering::Relaxed) {
        if signals.report.swap(false, Ordering::Relaxed)
            && let Err(error) = print(&so_far("running"))
        {
            tracing::error!("{error}");
        }
    }

    let mut summary = so_far("failed");
    let stopped = instance.stop().map(|end| {
        summary.state = match end.exit {
            Exit::StoppedByOwner => "stopped-by-owner",
            _ => "stopped",
        };
        (summary.statistics, summary.exits) = (end.statistics, end.exits);
    });
    (summary, stopped)
}

fn options(args: &Args, devices: &[Spec]) -> Result<Options> {
    args.host.options(None, |options| {
        options.token = args.token.read()?;
        options.sim_cpu = args.sim_cpu.clone().unwrap_or_default();
        let socket = devices.iter().find(|port| port.kind() == "socket");
        options.advertised = args.advertise.or_else(|| socket?.target().parse().ok());
        (options.workers, options.cores) = (args.workers, args.cores.clone());
        let state = |path| StateFile::new(path, args.slot.as_deref());
        options.state = (args.state.as_deref().map(state).transpose()).into_diagnostic()?;
        Ok(())
    })
}
