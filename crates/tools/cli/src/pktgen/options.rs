//! What to send and which trials to run: the options of the command, and of a `pktgen` port.

use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use miette::{IntoDiagnostic, Result};
use ravelin_packet::Mac;
use ravelin_pktgen::{Capture, Field, Generator, Plan, Search, Tester, Traffic};

use super::keys::Keys;
use super::values::{self, Rate, Sizes};
use crate::render::{self, count};
use crate::values::network;

#[derive(Clone, clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Sizes to use in turn, counting the 4-byte check sequence: 64 to 9220, 64x7 for seven of
    /// one, imix, or rfc2544
    #[arg(
        long,
        help_heading = "Frames",
        value_name = "BYTES",
        default_value = "64"
    )]
    #[arg(value_delimiter = ',', value_parser = values::sizes)]
    size: Vec<Sizes>,
    /// The number of flows, up to 1048576
    #[arg(long, help_heading = "Frames", value_name = "N", default_value = "1")]
    #[arg(value_parser = values::amount::<u32>)]
    flows: u32,
    /// What the flows differ in
    #[arg(long, help_heading = "Frames", value_name = "FIELD")]
    #[arg(value_delimiter = ',', default_value = "address,port")]
    vary: Vec<Vary>,
    /// The source address, or a network of them
    #[arg(long, help_heading = "Frames", value_name = "NET", value_parser = network)]
    #[arg(default_value_t = Traffic::default().from)]
    from: IpNet,
    /// The destination address, or a network of them
    #[arg(long, help_heading = "Frames", value_name = "NET", value_parser = network)]
    #[arg(default_value_t = Traffic::default().to)]
    to: IpNet,
    /// The destination port
    #[arg(long, help_heading = "Frames", value_name = "N")]
    #[arg(default_value_t = Traffic::default().udp_port)]
    udp_port: u16,
    /// The source's Ethernet address [default: the port's own, else 02:00:00:00:00:02]
    #[arg(long, help_heading = "Frames", value_name = "MAC")]
    pub(super) from_mac: Option<Mac>,
    /// The next hop's Ethernet address [default: 02:00:00:00:00:01, or as captured]
    #[arg(long, help_heading = "Frames", value_name = "MAC")]
    to_mac: Option<Mac>,
    /// Send this capture's frames instead: once, or over and over for --count or --duration
    #[arg(long, help_heading = "Frames", value_name = "CAPTURE")]
    #[arg(conflicts_with_all = ["size", "flows", "vary", "from", "to", "udp_port", "from_mac", "each"])]
    capture: Option<PathBuf>,

    /// Frames per second, such as 1.5M, or bits on the wire, such as 10Gbit [default: as many as
    /// the port takes]
    #[arg(long, help_heading = "Trials", value_parser = values::rate)]
    rate: Option<Rate>,
    /// End a trial after this many frames
    #[arg(long, help_heading = "Trials", value_name = "N")]
    #[arg(value_parser = values::amount::<u64>)]
    count: Option<u64>,
    /// End a trial after this long [default: 5s, without --count]
    #[arg(long, help_heading = "Trials", value_name = "TIME", value_parser = values::time)]
    duration: Option<Duration>,
    /// How long to wait for the last frames
    #[arg(long, help_heading = "Trials", value_name = "TIME", value_parser = values::time)]
    #[arg(default_value = "1s")]
    linger: Duration,
    /// First probe until a frame comes back, for this long at most [default: 0s; 1s with --config;
    /// 60s in `ravelin run`]
    #[arg(long, help_heading = "Trials", value_name = "TIME", value_parser = values::time)]
    wait: Option<Duration>,
    /// Test each size alone, instead of their mix
    #[arg(long, help_heading = "Trials")]
    pub(super) each: bool,
    /// Find the highest rate without loss (RFC 2544), from --rate down
    #[arg(long, help_heading = "Trials", conflicts_with_all = ["count", "lossless"])]
    pub(super) search: bool,
    /// How close the search must come [default: 1]
    #[arg(long, help_heading = "Trials", value_name = "PERCENT")]
    #[arg(requires = "search", value_parser = values::percent)]
    resolution: Option<f64>,
    /// How much a trial of the search may lose [default: 0]
    #[arg(long, help_heading = "Trials", value_name = "PERCENT")]
    #[arg(requires = "search", value_parser = values::percent)]
    max_loss: Option<f64>,
    /// Fail unless every frame comes back
    #[arg(long, help_heading = "Trials")]
    pub(super) lossless: bool,

    /// Write a row for each trial to this file; `-` is standard output, in place of the text
    #[arg(long, value_name = "FILE")]
    pub(super) csv: Option<PathBuf>,
    /// Show no progress
    #[arg(long)]
    pub(super) quiet: bool,
    #[command(flatten, next_help_heading = "Sealing, with keys for tests only")]
    keys: Keys,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Vary {
    Address,
    From,
    To,
    Port,
    ToPort,
    Mac,
    ToMac,
}

impl Options {
    /// Reads any capture, and gives notice of what is amiss.
    pub(super) fn traffic(&self) -> Result<Traffic> {
        let mut traffic = Traffic::default();
        (traffic.from, traffic.to, traffic.udp_port) = (self.from, self.to, self.udp_port);
        let least = traffic.least_size();
        traffic.sizes = self.size.iter().flat_map(|it| it.list(least)).collect();
        traffic.flows = self.flows;
        traffic.vary = self.vary.iter().flat_map(Vary::fields).copied().collect();
        traffic.source_mac = self.from_mac.unwrap_or(traffic.source_mac);
        traffic.destination_mac = self.to_mac.unwrap_or(traffic.destination_mac);
        (traffic.seal, traffic.open) = self.keys.protection()?;
        match self.rate {
            Some(Rate::Frames(rate)) => traffic.rate = Some(rate),
            Some(Rate::Bits(rate)) => traffic.wire_rate = Some(rate),
            None => {}
        }
        if let Some(path) = &self.capture {
            let whole = Capture::load(path, self.to_mac).into_diagnostic()?;
            let capture = whole.sendable(traffic.seal.as_ref()).into_diagnostic()?;
            if let skipped @ 1.. = whole.count() - capture.count() {
                render::notice!(
                    "Leaving out {} of the capture's frames: too short, too long, or no whole IP packet for ESP",
                    count(skipped as u64)
                );
            }
            traffic.capture = Some(capture);
        }
        (traffic.count, traffic.duration) = match (self.count, self.duration, &traffic.capture) {
            (None, None, Some(capture)) if !self.search => (Some(capture.count() as u64), None),
            (None, None, _) => (None, Some(Duration::from_secs(5))),
            (count, duration, _) => (count, duration),
        };
        Ok(traffic)
    }

    /// `usual_wait` is the default of `--wait`, in seconds.
    pub(super) fn tester(&self, traffic: &Traffic, usual_wait: u64) -> Result<Tester> {
        let mut search = Search::default();
        search.resolution = self.resolution.unwrap_or(search.resolution);
        search.loss = self.max_loss.unwrap_or(search.loss);
        let mut plan = Plan::default();
        plan.wait = self.wait.unwrap_or(Duration::from_secs(usual_wait));
        (plan.linger, plan.each_size) = (self.linger, self.each);
        plan.search = self.search.then_some(search);
        let generator = Generator::new(traffic);
        (generator.and_then(|it| Tester::new(it, plan))).into_diagnostic()
    }
}

impl Vary {
    fn fields(&self) -> &'static [Field] {
        match self {
            Self::Address => &[Field::Source, Field::Destination],
            Self::From => &[Field::Source],
            Self::To => &[Field::Destination],
            Self::Port => &[Field::SourcePort],
            Self::ToPort => &[Field::DestinationPort],
            Self::Mac => &[Field::SourceMac],
            Self::ToMac => &[Field::DestinationMac],
        }
    }
}
