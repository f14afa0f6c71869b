//! The options of `ravelin gateway`.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ValueEnum, value_parser};
use ipnet::IpNet;
use miette::Result;
use ravelin_gateway::{Cipher, Framing, Options};
use ravelin_ports::Spec;

use crate::{replicas, values};

const EXAMPLES: &str = "\
Examples:
  Bounce all that this router forwards through the enclave:
    ravelin gateway --credential office.pem --lan-interface eth1 --wan-interface eth0
  Send two networks through it, to a second gateway or a clear port:
    ravelin gateway --credential office.pem --instance 203.0.113.7 \\
        --route 10.2.0.0/16 --route 2001:db8:2::/48";

/// Send this network's traffic through the enclaves of a deployment, encrypted
#[derive(clap::Args)]
#[command(after_help = format!("{EXAMPLES}\n\n{}", Spec::HELP))]
pub(crate) struct Args {
    /// The gateway's credential, from `ravelin ctl credential create`
    #[arg(long, value_name = "FILE", env = "RAVELIN_CREDENTIAL")]
    pub(super) credential: PathBuf,
    #[command(flatten)]
    pub(super) replicas: replicas::Args,
    /// The hosts of the enclaves, as they are reached from here; the default port is 4500 [default:
    /// every instance that the service names]
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    instance: Vec<String>,
    /// Send traffic for this network through the tunnel; 0.0.0.0/0 and ::/0 send all
    #[arg(long, value_name = "NET", value_delimiter = ',', value_parser = values::network)]
    #[arg(conflicts_with_all = ["lan_interface", "wan"])]
    pub(super) route: Vec<IpNet>,
    /// Bounce what is forwarded from this interface, as from inside
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "wan_interface", value_parser = interface)]
    pub(super) lan_interface: Vec<String>,
    /// Bounce what is forwarded from this interface, as from outside
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "lan_interface", value_parser = interface)]
    pub(super) wan_interface: Vec<String>,
    /// The port that takes the LAN's traffic
    #[arg(long, value_name = "SPEC", default_value = "tun:ravelin0")]
    pub(super) lan: Spec,
    /// The port that takes the WAN's traffic, to bounce [default with --wan-interface: tun:ravelin1]
    #[arg(
        long,
        value_name = "SPEC",
        default_value_if(
            "wan_interface",
            clap::builder::ArgPredicate::IsPresent,
            "tun:ravelin1"
        )
    )]
    pub(super) wan: Option<Spec>,
    /// The first of two routing tables, and of four rule priorities
    #[arg(long, value_name = "N", default_value_t = 4500, value_parser = value_parser!(u16).range(256..32_000))]
    pub(super) table: u16,
    /// Let traffic pass in clear while every tunnel is down
    #[arg(long)]
    pub(super) fail_open: bool,
    /// The MTU of the path to the host
    #[arg(long, value_name = "BYTES", default_value_t = 1500, value_parser = value_parser!(u16).range(1280..=9180))]
    mtu: u16,
    /// The cipher of both directions
    #[arg(long, value_enum, default_value = "aes-128-gcm")]
    cipher: CipherName,
    /// One packet in each datagram, without aggregation or fragmentation
    #[arg(long, conflicts_with_all = ["pad", "rate"])]
    plain: bool,
    /// Give every datagram the same size
    #[arg(long)]
    pad: bool,
    /// Send this many padded datagrams a second each way, busy or idle; twice that to bounce
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    rate: Option<u32>,
    /// Renew the keys after this many packets
    #[arg(long, value_name = "N", default_value_t = 1 << 28, value_parser = value_parser!(u64).range(100..=1 << 31))]
    renew_packets: u64,
    /// Renew the keys this often
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = values::period(1..=86_400))]
    renew_every: Duration,
    /// Reconnect after this long without an answer, 25s at most
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = values::period(1..=25))]
    dead_after: Duration,
    /// Keep the tunnel up for this long without the service
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = values::period(3600..=365 * 86_400))]
    offline_limit: Duration,
    /// Keep the state and the counts in this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub(super) status_file: Option<PathBuf>,
    /// Print the counts as JSON, at the end and on SIGUSR1
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum CipherName {
    #[value(name = "aes-128-gcm")]
    Aes128Gcm,
    #[value(name = "aes-256-gcm")]
    Aes256Gcm,
}

impl Args {
    /// Not left to clap, since a name server that is away is no mistake on the command line.
    pub(super) fn instances(&self) -> Result<Vec<SocketAddr>> {
        let mut addresses = Vec::new();
        for text in &self.instance {
            let address = values::tunnel_address(text).map_err(miette::Report::msg)?;
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        Ok(addresses)
    }

    pub(super) fn options(&self) -> Options {
        let mut options = Options::default();
        let terms = &mut options.session.terms;
        terms.datagram = self.mtu - 28;
        terms.cipher = match self.cipher {
            CipherName::Aes128Gcm => Cipher::Aes128Gcm,
            CipherName::Aes256Gcm => Cipher::Aes256Gcm,
        };
        terms.framing = match (self.plain, self.pad) {
            (true, _) => Framing::Plain,
            (_, true) => Framing::Padded,
            _ => Framing::Aggregate,
        };
        options.session.renew_packets = self.renew_packets;
        options.session.renew_interval = self.renew_every;
        options.session.dead_after = self.dead_after;
        options.rate = self.rate.and_then(NonZeroU32::new);
        options.fail_open = self.fail_open;
        options.mark = (!self.route.is_empty()).then_some(self.table.into());
        options.offline_limit = self.offline_limit;
        options
    }
}

/// A rule for an interface that does not exist would catch nothing, and traffic would pass in clear.
fn interface(name: &str) -> Result<String, String> {
    let listed = std::fs::read_to_string("/proc/self/net/dev").unwrap_or_default();
    let mut names = listed
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0.trim()));
    let found = names.any(|listed| listed == name);
    found
        .then(|| name.into())
        .ok_or_else(|| "there is no such interface: see `ip link`".into())
}
