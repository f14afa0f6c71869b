//! The NAT's keys.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::time::Duration;

use ipnet::{IpNet, Ipv4AddrRange, Ipv4Net};
use ravelin::config::{Compile, Error, Loader, Spanned};
use ravelin::{Port, Side};
use serde::Deserialize;

use super::forwards::Forwards;
use super::pool::Pool;
use super::rules::{Filtering, Rules, Timeouts};
use super::sessions::Sessions;
use crate::router::is_martian;

const MAX_POOL: usize = 256;
const MAX_NETWORKS: usize = 256;

/// The keys of a NAT.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The public addresses, each entry like `"192.0.2.9"`, `"192.0.2.8/29"` (all eight) or
    /// `"192.0.2.10-192.0.2.12"`. Default: the first IPv4 address of a clear outside port.
    pool: Option<Spanned<Vec<Spanned<String>>>>,
    /// The public ports and ping identifiers to give out. Default: `"1024-65535"`.
    ports: Option<Spanned<String>>,
    /// The networks to translate. Traffic among them, and that of other hosts, passes unchanged.
    /// Default: every address.
    inside: Option<Spanned<Vec<Spanned<String>>>>,
    /// Networks that the hosts reach, and are reached from, without translation. Default: none.
    #[serde(default)]
    except: Vec<Spanned<String>>,
    /// A list of [forwards](#forwards). Default: none.
    #[serde(default)]
    forwards: Vec<Spanned<String>>,
    /// A file with one forward a line. Default: none.
    forwards_file: Option<Spanned<String>>,
    /// Who may send to a host's public port. `"address-dependent"` is any port of an address that
    /// the host has sent to, `"address-and-port-dependent"` only the port that it has sent to, and
    /// `"endpoint-independent"` anybody. Default: `"address-dependent"`.
    #[serde(default)]
    filtering: Filtering,
    /// The flows that each worker tracks. Default: 65,536.
    max_flows: Option<usize>,
    /// The flows of one host. Those that outsiders start may take half. Default: 16,384.
    max_flows_per_host: Option<NonZeroU32>,
    /// How long a flow may be idle. Default: [below](#timeouts).
    #[serde(default)]
    timeouts: Seconds,
    /// Answer ARP on outside ports for the public addresses. Default: `true`.
    arp: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Seconds {
    /// A connection that is open, or that one end has closed. Default: 7,440.
    tcp: Option<Spanned<u32>>,
    /// One whose handshake is not over. Default: 240.
    tcp_opening: Option<Spanned<u32>>,
    /// One that both ends have closed, or one has reset. Default: 30.
    tcp_closed: Option<Spanned<u32>>,
    /// UDP. Default: 300.
    udp: Option<Spanned<u32>>,
    /// UDP to port 53. Default: 30.
    dns: Option<Spanned<u32>>,
    /// Pings. Default: 60.
    icmp: Option<Spanned<u32>>,
}

impl Compile for Rules {
    type Settings = Settings;

    fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
        let pool = settings.pool(loader)?;
        let ports = settings
            .ports
            .as_ref()
            .map_or(Ok(1024..=u16::MAX), |text| {
                ports(text.get_ref()).map_err(|cause| loader.error_at(text, cause))
            })?;
        let inside = match &settings.inside {
            Some(list) if list.get_ref().is_empty() => {
                let cause = "no host would be translated: list a network, or leave `inside` out";
                return Err(loader.error_at(list, cause));
            }
            Some(list) => networks(list.get_ref(), loader)?,
            None => vec![Ipv4Net::default()],
        };
        let forwards = settings.forwards(&pool, &inside, loader)?;
        let mut public: Vec<_> = pool.iter().copied().chain(forwards.addresses()).collect();
        public.sort_unstable();
        public.dedup();

        let except = networks(&settings.except, loader)?;
        let on_links = links(loader, Side::Inside).map(|network| network.trunc());
        let private = inside.iter().copied().filter(|it| it.prefix_len() > 0);
        let outer = links(loader, Side::Outside);
        let broadcast = outer
            .filter(|it| it.prefix_len() < 31)
            .map(|it| it.broadcast().into());
        let local = on_links
            .chain(private)
            .chain(except.iter().copied())
            .chain(broadcast);

        let max_flows = settings.max_flows.unwrap_or(65_536);
        Sessions::reserve(max_flows, loader)?;
        let timeouts = settings.timeouts.check(loader)?;
        let sides = loader.ports();
        if sides.are_declared()
            && sides
                .iter()
                .all(|(_, port)| port.side == Side::Inside && !port.tunnelled)
        {
            loader.warn(loader.error(
                "no port faces outside, so no answer can come back: give one `side = \"outside\"`",
            ));
        }
        Ok(Self {
            pool: Pool::new(pool, ports, loader),
            forwards,
            public,
            own: links(loader, Side::Outside).map(|it| it.addr()).collect(),
            local: local.collect(),
            inside,
            except,
            filtering: settings.filtering,
            max_flows,
            quota: settings.max_flows_per_host.map_or(16_384, u32::from),
            timeouts,
            arp: settings.arp.unwrap_or(true),
        })
    }
}

impl Settings {
    /// In the order written.
    fn pool(&self, loader: &Loader) -> Result<Vec<Ipv4Addr>, Error> {
        let Some(list) = &self.pool else {
            let own = links(loader, Side::Outside)
                .next()
                .map(|it| vec![it.addr()]);
            return own.ok_or_else(|| {
                loader.error("the NAT has no public address: give it a `pool`, or an outside port with an IPv4 `address`")
            });
        };
        let mut pool = Vec::new();
        for text in list.get_ref() {
            let range = addresses(text.get_ref()).map_err(|cause| loader.error_at(text, cause))?;
            pool.extend(range.take(MAX_POOL + 1));
            if pool.len() > MAX_POOL {
                let cause =
                    "a pool has at most 256 addresses, each good for 64,512 ports: list fewer";
                return Err(loader.error_at(text, cause));
            }
        }
        if pool.is_empty() {
            return Err(loader.error_at(list, "the pool is empty: list an address"));
        }
        Ok(pool)
    }

    fn forwards(
        &self,
        pool: &[Ipv4Addr],
        inside: &[Ipv4Net],
        loader: &Loader,
    ) -> Result<Forwards, Error> {
        let file = self
            .forwards_file
            .as_ref()
            .map(|name| loader.file_lines(name));
        let lines = loader.inline_lines(&self.forwards);
        let (mut forwards, mut count) = (Forwards::default(), 0);
        for line in lines.chain(file.transpose()?.into_iter().flatten()) {
            forwards.add(&line, pool, inside)?;
            count += 1;
        }
        loader.count("nat_forwards", count);
        Ok(forwards)
    }
}

impl Seconds {
    fn check(&self, loader: &Loader) -> Result<Timeouts, Error> {
        let check = |value: &Option<Spanned<u32>>, default: u32, least: u32, rfc: &str| {
            let seconds = value.as_ref().map_or(default, |it| *it.get_ref());
            match value {
                Some(value) if seconds == 0 => {
                    return Err(loader.error_at(value, "a timeout is at least 1 second"));
                }
                Some(value) if seconds < least => {
                    let cause =
                        format!("{rfc} asks for {least} seconds at least: idle flows may break");
                    loader.warn(loader.error_at(value, cause));
                }
                _ => {}
            }
            Ok(Duration::from_secs(seconds.into()))
        };
        Ok(Timeouts {
            tcp: check(&self.tcp, 7440, 7440, "RFC 5382")?,
            tcp_opening: check(&self.tcp_opening, 240, 240, "RFC 5382")?,
            tcp_closed: check(&self.tcp_closed, 30, 0, "")?,
            udp: check(&self.udp, 300, 120, "RFC 4787")?,
            dns: check(&self.dns, 30, 0, "")?,
            icmp: check(&self.icmp, 60, 60, "RFC 5508")?,
        })
    }
}

/// The IPv4 addresses of the clear ports on one side.
fn links(loader: &Loader, side: Side) -> impl Iterator<Item = Ipv4Net> {
    let is_link = move |port: &&Port| port.side == side && !port.tunnelled;
    let ports = loader.ports().iter().map(|(_, port)| port).filter(is_link);
    ports
        .flat_map(|port| &port.addresses)
        .filter_map(|network| match network {
            IpNet::V4(network) => Some(*network),
            IpNet::V6(_) => None,
        })
}

fn networks(list: &[Spanned<String>], loader: &Loader) -> Result<Vec<Ipv4Net>, Error> {
    if let Some(extra) = list.get(MAX_NETWORKS) {
        return Err(loader.error_at(extra, "at most 256 networks can be listed: join them"));
    }
    let parse = |text: &Spanned<String>| {
        network(text.get_ref()).map_err(|cause| loader.error_at(text, cause))
    };
    list.iter().map(parse).collect()
}

/// `ADDRESS` or `ADDRESS/LENGTH`.
fn network(text: &str) -> Result<Ipv4Net, String> {
    let text = text.trim();
    let network = text
        .parse::<Ipv4Net>()
        .or_else(|_| text.parse::<Ipv4Addr>().map(Into::into));
    match network {
        Ok(network) if network == network.trunc() => Ok(network),
        Ok(network) => Err(format!(
            "{network} has host bits set: write {} for the network, or {} for the address",
            network.trunc(),
            network.addr()
        )),
        Err(_) => Err("expected an IPv4 address or network, like 192.0.2.8/29".into()),
    }
}

/// A [`network`], or `FIRST-LAST`.
fn addresses(text: &str) -> Result<Ipv4AddrRange, String> {
    let (first, last) = match text.split_once('-') {
        Some((first, last)) => (host(first)?, host(last)?),
        None => network(text).map(|it| (it.network(), it.broadcast()))?,
    };
    if first > last {
        return Err(format!("the range runs backwards: write {last}-{first}"));
    }
    Ok(Ipv4AddrRange::new(one_host(first)?, one_host(last)?))
}

pub(super) fn host(text: &str) -> Result<Ipv4Addr, String> {
    match text.trim().trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => one_host(address),
        Ok(IpAddr::V6(_)) => Err("only IPv4 is translated: IPv6 passes as it is".into()),
        Err(_) => Err("expected an IPv4 address, like 192.0.2.9".into()),
    }
}

fn one_host(address: Ipv4Addr) -> Result<Ipv4Addr, String> {
    match is_martian(address.into()) {
        true => Err(format!(
            "{address} is not the address of a host that routers can reach"
        )),
        false => Ok(address),
    }
}

/// `PORT` or `FIRST-LAST`.
pub(super) fn ports(text: &str) -> Result<RangeInclusive<u16>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if 0 < first && first <= last => Ok(first..=last),
        _ => Err("expected a port from 1 to 65535, or a range like 5000-5010".into()),
    }
}
