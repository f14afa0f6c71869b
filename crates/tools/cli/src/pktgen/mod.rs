//! `ravelin pktgen`: sends test traffic and checks what comes back.

mod enclave;
mod keys;
mod live;
mod options;
mod port;
mod records;
mod session;
mod text;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering;

use miette::{IntoDiagnostic, Result};
use options::Options;
pub(crate) use port::{HostPort, PORT_HELP, open_ports};
use ravelin_packet::Mac;
use ravelin_ports::Spec;
pub(crate) use session::{Results, Session};

use crate::signals::Signals;

const EXAMPLES: &str = "\
Exit code:
  0  the test ran, and nothing below happened
  1  it could not run; a frame came back damaged or did not open; one was lost under --lossless;
     or a search found no rate
  2  the command line is malformed

Examples:
  Through a device, at a set rate:
    ravelin pktgen --port packet:eth1 --port packet:eth2 --size imix --flows 100k --rate 1Gbit
  Through an enclave in this process, on two cores in all:
    ravelin pktgen --config firewall.toml --flows 1M --vary address
  RFC 2544 throughput at each standard size:
    ravelin pktgen --port dpdk:0000:01:00.0 --size rfc2544 --each --search --csv rates.csv
  To an esp-open stage that has the test key:
    ravelin pktgen --port packet:eth1 --port packet:eth2 --seal esp --count 10k --lossless
  A capture, over and over:
    ravelin pktgen --port packet:eth1 --capture monday.pcapng --rate 50k --duration 60
  Into a file:
    ravelin pktgen --port file:out=test.pcap --size 64x3,1518 --count 1000 --linger 0";

/// Send test traffic, check what comes back, and report rates and latency
#[derive(clap::Args)]
#[command(after_help = format!("{}\n\n{EXAMPLES}", Spec::HELP))]
pub(crate) struct Args {
    /// The port to send by; repeat it to listen on more
    #[arg(long = "port", value_name = "SPEC", required_unless_present = "config")]
    #[arg(conflicts_with_all = ["config", "ingress", "workers", "secrets"])]
    #[arg(conflicts_with_all = ["enclave", "mode", "policy", "sources"])]
    ports: Vec<Spec>,
    /// In place of ports: run an enclave with this configuration, and send from inside its poller
    #[arg(long, value_name = "CONFIG")]
    config: Option<PathBuf>,
    /// Print the results as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten, next_help_heading = "With --config")]
    enclave: enclave::Args,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let results = match &args.config {
        Some(config) => enclave::test(config, &args)?,
        None => test_ports(&args)?,
    };
    results.print(args.json)?;
    results.conclude()
}

fn test_ports(args: &Args) -> Result<Results> {
    // Opening a port can change an interface, so mistakes are reported first.
    let mut traffic = args.options.traffic()?;
    let mut tester = args.options.tester(&traffic, 0)?;
    let csv = session::Csv::create(&args.options, args.json)?;
    let ports = args.ports.iter().map(Spec::open);
    let mut ports = ports.collect::<Result<Vec<_>, _>>().into_diagnostic()?;

    // Some built-in ports have no address, and others share the default next hop's.
    let own = Mac(ports[0].facts().mac);
    let is_usable = ![Mac::default(), traffic.destination_mac].contains(&own);
    if is_usable && args.options.from_mac.is_none() {
        traffic.source_mac = own;
        tester = args.options.tester(&traffic, 0)?;
    }
    let signals = Signals::catch().into_diagnostic()?;
    let mut session = Session::new(&args.options, &tester, csv);
    session.show(signals.stop.clone());
    let stopped = || signals.stop.load(Ordering::Relaxed);
    tester.drive(&mut ports, stopped).into_diagnostic()?;
    Ok(session.finish())
}
