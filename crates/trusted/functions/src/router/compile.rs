//! From the configuration's lines to [`Routes`].

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use ravelin::config::{Compile, Error, Line, Loader, Spanned};
use ravelin::{NextHop, Port};
use serde::Deserialize;

use super::direct::Direct;
use super::route::Route;
use super::table::{Hop, Routes, Target, Via, is_link};
use super::trie::{Entry, Key, TooLarge, Trie};

const MAX_V4: usize = 2_000_000;
const MAX_V6: usize = 500_000;
/// How many repeated prefixes are reported, besides the first that is a mistake.
const MAX_REPEATS: usize = 20;
/// The origin of a route that follows from a port's address. Lines are counted from 1.
const CONNECTED: u32 = 0;

/// The keys of a router.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A list of [routes](#routes). Default: none.
    #[serde(default)]
    routes: Vec<Spanned<String>>,
    /// A file with one route a line. It may stand beside `routes`. Default: none.
    routes_file: Option<Spanned<String>>,
}

impl Settings {
    fn lines<'a>(
        &'a self,
        loader: &'a Loader,
    ) -> Result<impl Iterator<Item = (u32, Line<'a>)>, Error> {
        let file = self
            .routes_file
            .as_ref()
            .map(|name| loader.file_lines(name))
            .transpose()?;
        Ok((CONNECTED + 1..).zip(
            loader
                .inline_lines(&self.routes)
                .chain(file.into_iter().flatten()),
        ))
    }
}

impl Compile for Routes {
    type Settings = Settings;

    fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
        let ports = loader.ports();
        let mut builder = Builder {
            targets: vec![Target::NoRoute],
            ..Builder::default()
        };
        for (number, port) in ports.iter().filter(|(_, port)| is_link(port)) {
            builder.connect(number, port);
        }
        let mut count = 0;
        for (origin, line) in settings.lines(loader)? {
            builder.add_route(&line, origin, loader)?;
            count += 1;
        }
        loader.count("routes", count);
        if builder.v4.is_empty() && builder.v6.is_empty() {
            let empty = loader.error("the router has no routes: give it `routes`, a `routes_file`, or ports with addresses");
            match settings.routes_file {
                Some(_) => loader.warn(empty),
                None => return Err(empty),
            }
        }

        let mut repeats = Vec::new();
        let (v4, v6) = (
            settle(builder.v4, &mut repeats),
            settle(builder.v6, &mut repeats),
        );
        report(&repeats, &settings, loader)?;
        let too_large = |TooLarge| {
            loader.error(
                "the routes are too scattered to fit in memory: merge host routes into networks",
            )
        };
        Ok(Self {
            v4: Direct::new(Trie::new(v4).map_err(too_large)?),
            v6: Trie::new(v6).map_err(too_large)?,
            targets: builder.targets,
            ports: ports.clone(),
            stations: ports
                .iter()
                .map(|(_, port)| port.mac.filter(|_| is_link(port)))
                .collect(),
            is_addressed: ports
                .iter()
                .any(|(_, port)| port.tunnelled || is_link(port)),
            bulletin: Default::default(),
        })
    }
}

/// Entries in the order written, each with its origin.
#[derive(Default)]
struct Builder {
    v4: Vec<(Entry<u32>, u32)>,
    v6: Vec<(Entry<u128>, u32)>,
    targets: Vec<Target>,
    values: HashMap<Target, u32>,
    /// The ports about which a warning was given.
    warned: Vec<u16>,
}

impl Builder {
    fn connect(&mut self, number: u16, port: &Port) {
        let link_local = |network: &&IpNet| matches!(network.addr(), IpAddr::V6(address) if address.is_unicast_link_local());
        for network in port.addresses.iter().filter(|network| !link_local(network)) {
            self.add(network.addr().into(), Target::Local, CONNECTED);
            if network.prefix_len() < network.max_prefix_len() {
                self.add(
                    network.trunc(),
                    Target::Forward(hop(number, port, None)),
                    CONNECTED,
                );
            }
            // A /31 has no broadcast address (RFC 3021).
            if network.addr().is_ipv4() && network.prefix_len() < 31 {
                self.add(network.broadcast().into(), Target::Broadcast, CONNECTED);
            }
        }
    }

    fn add_route(&mut self, line: &Line<'_>, origin: u32, loader: &Loader) -> Result<(), Error> {
        let route = Route::parse(line, loader.ports())?;
        let absent = Port::default();
        let (port, doubt) = match loader.ports().get(route.port) {
            Some(port) => (port, doubt(&route, port)),
            // A check has no ports at all.
            None if loader.ports().get(0).is_none() => (&absent, doubt(&route, &absent)),
            None => (
                &absent,
                Some("is not on this host, so its packets are dropped: give the host more ports"),
            ),
        };
        if let Some(doubt) = doubt.filter(|_| !self.warned.contains(&route.port)) {
            self.warned.push(route.port);
            loader.warn(line.error(format_args!("port {} {doubt}", route.port)));
        }
        let on_link = |prefix| {
            port.addresses
                .iter()
                .any(|network| network.contains(&prefix))
        };
        let via = route
            .via
            .or(port.next_hop.filter(|_| !route.prefix.is_some_and(on_link)));
        let target = Target::Forward(hop(route.port, port, via));
        match route.prefix {
            Some(prefix) => self.add(prefix, target, origin),
            None => {
                self.add(Ipv4Net::default().into(), target, origin);
                self.add(Ipv6Net::default().into(), target, origin);
            }
        }
        if self.v4.len() > MAX_V4 || self.v6.len() > MAX_V6 {
            return Err(line.error("a router takes 2,000,000 IPv4 and 500,000 IPv6 routes at most"));
        }
        Ok(())
    }

    fn add(&mut self, prefix: IpNet, target: Target, origin: u32) {
        let value = *self.values.entry(target).or_insert_with(|| {
            self.targets.push(target);
            u32::try_from(self.targets.len() - 1).unwrap_or(u32::MAX)
        });
        let length = prefix.prefix_len();
        match prefix.addr() {
            IpAddr::V4(address) => self.v4.push((
                Entry {
                    prefix: address.to_bits(),
                    length,
                    value,
                },
                origin,
            )),
            IpAddr::V6(address) => self.v6.push((
                Entry {
                    prefix: address.to_bits(),
                    length,
                    value,
                },
                origin,
            )),
        }
    }
}

fn hop(number: u16, port: &Port, via: Option<NextHop>) -> Hop {
    let can_ask = is_link(port) && port.mac.is_some();
    let via = match via {
        _ if port.tunnelled => Via::Unchanged,
        Some(NextHop::Mac(mac)) => Via::Mac(mac),
        Some(NextHop::Ip(address)) if can_ask => Via::Router(address),
        None if can_ask => Via::Host,
        _ => Via::Unchanged,
    };
    Hop {
        port: number,
        mtu: port.mtu,
        source: port.mac,
        via,
    }
}

/// What is odd about a route's `via`, as the end of a sentence about its port.
fn doubt(route: &Route, port: &Port) -> Option<&'static str> {
    match route.via? {
        _ if port.tunnelled => Some("is a tunnel, so `via` has no effect"),
        NextHop::Ip(_) if port.addresses.is_empty() => Some(
            "has no address to ask from, so destination MACs stay as they are: give the port an `address`, or write `via MAC`",
        ),
        NextHop::Ip(address) if !port.is_on_link(address) => {
            Some("has no network that holds this next hop, which may not answer")
        }
        _ => None,
    }
}

/// A prefix that was given before.
struct Repeat {
    origin: u32,
    first: u32,
    agrees: bool,
}

/// Sorts the entries, and keeps the first of each prefix.
fn settle<K: Key>(mut entries: Vec<(Entry<K>, u32)>, repeats: &mut Vec<Repeat>) -> Vec<Entry<K>> {
    entries
        .sort_unstable_by_key(|(entry, origin)| (entry.prefix, entry.length, *origin, entry.value));
    entries.dedup_by(|(entry, origin), (kept, first)| {
        let is_repeat = (entry.prefix, entry.length) == (kept.prefix, kept.length);
        if is_repeat {
            repeats.push(Repeat {
                origin: *origin,
                first: *first,
                agrees: entry.value == kept.value,
            });
        }
        is_repeat
    });
    entries.iter().map(|(entry, _)| *entry).collect()
}

/// Two lines that disagree are a mistake. Any other repeat is worth a warning at most.
fn report(repeats: &[Repeat], settings: &Settings, loader: &Loader) -> Result<(), Error> {
    let mistakes = repeats
        .iter()
        .filter(|repeat| repeat.first != CONNECTED && !repeat.agrees);
    let shown: Vec<_> = match mistakes.min_by_key(|repeat| repeat.origin) {
        Some(mistake) => vec![mistake],
        None => repeats
            .iter()
            .filter(|repeat| repeat.first != CONNECTED || !repeat.agrees)
            .take(MAX_REPEATS)
            .collect(),
    };
    if shown.is_empty() {
        return Ok(());
    }
    // Keeping every line would take more memory than the table, so these few are found again.
    let is_shown = |origin| {
        shown
            .iter()
            .any(|repeat| repeat.origin == origin || repeat.first == origin)
    };
    let lines: BTreeMap<_, _> = settings
        .lines(loader)?
        .filter(|(origin, _)| is_shown(*origin))
        .collect();
    for repeat in shown {
        match (lines.get(&repeat.origin), lines.get(&repeat.first)) {
            (Some(line), Some(first)) => {
                let place = format!("{}:{}", first.file(), first.number());
                if !repeat.agrees {
                    return Err(line.error(format_args!(
                        "duplicate prefix, which has another route at {place}: remove one of them"
                    )));
                }
                loader.warn(line.error(format_args!("duplicate of the route at {place}")));
            }
            (Some(line), None) => loader.warn(line.error(
                "a port's address gives this prefix a route already, so this one is not used",
            )),
            (None, _) => loader.warn(
                loader.error("two ports have the same network, and only the first is used for it"),
            ),
        }
    }
    Ok(())
}
