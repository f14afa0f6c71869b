//! The balancer's keys.

use std::net::{IpAddr, SocketAddr};
use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use ravelin::config::{Compile, Error, Loader, Spanned};
use ravelin::headers::Protocol;
use ravelin::table::FlowKey;
use ravelin::{Mac, Ports, Side};
use ring::digest;
use serde::Deserialize;

use super::check::{self, Check};
use super::flows::Flow;
use super::maglev::{self, Maglev};
use super::rules::{Affinity, Backend, Forward, Rules, Service, Timeouts};
use crate::router::is_martian;

const MAX_BACKENDS: usize = 1024;
const MAX_WEIGHT: u16 = 1000;
const MAX_NAME: usize = 64;

/// The keys of a balancer.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The service: `192.0.2.80`, `192.0.2.80:80` or `[2001:db8::80]:80`. Default: every packet.
    address: Option<Spanned<String>>,
    /// The service's protocol, `"tcp"` or `"udp"`. Default: all.
    protocol: Option<Spanned<Transport>>,
    /// The service's ports, such as `[80, 443]`, besides one in `address`. Default: all.
    #[serde(default)]
    ports: Vec<Spanned<NonZeroU16>>,
    /// [How a packet reaches its backend](#forwarding): `"rewrite"`, `"mac"` or `"port"`.
    /// Default: `"rewrite"`.
    #[serde(default)]
    forward: Forward,
    /// A list of tables, one for each [backend](#a-backend). Required.
    backends: Spanned<Vec<Spanned<BackendSettings>>>,
    /// A [health check](#health-checks). Default: none.
    check: Option<Spanned<check::Settings>>,
    /// `"flow"` chooses a backend for each flow. `"client"` gives all of a client's flows the same
    /// one. Default: `"flow"`.
    #[serde(default)]
    affinity: Affinity,
    /// Any text, best a `{ secret = "NAME" }`. Without it, a client can work out which backend a
    /// flow gets. Default: empty.
    hash_key: Option<String>,
    /// The flows that each worker remembers. Default: 131,072.
    max_flows: Option<usize>,
    /// How long a flow may be idle. Default: [below](#timeouts).
    #[serde(default)]
    timeouts: Seconds,
    /// Answer ARP and NDP for `address`. Turn it off where several instances share a link.
    /// Default: `true`.
    arp: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Transport {
    #[serde(alias = "TCP")]
    Tcp,
    #[serde(alias = "UDP")]
    Udp,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table like { address = \"10.0.0.5\", weight = 2 }"
)]
struct BackendSettings {
    /// What stands for it in the hash, the flows and the handlers. Default: its `address`, its
    /// `mac`, or `port N`.
    name: Option<Spanned<String>>,
    /// Its IP address. With `rewrite` and a service on one port, it may have a port of its own.
    /// Default: none.
    address: Option<Spanned<String>>,
    /// Its Ethernet address. Default: none.
    mac: Option<Spanned<String>>,
    /// The number of the `[[port]]` that leads to it. Default: none.
    port: Option<Spanned<u16>>,
    /// Its share, from 0 to 1,000. Default: 1.
    weight: Option<Spanned<u16>>,
    /// It keeps its flows and gets no new ones. Default: `false`.
    #[serde(default)]
    drain: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Seconds {
    /// An open connection. Default: 7,440.
    tcp: Option<NonZeroU32>,
    /// A connection whose client has sent one packet, or only SYNs. Default: 60.
    tcp_opening: Option<NonZeroU32>,
    /// A connection after a FIN or a reset. Default: 120.
    tcp_closing: Option<NonZeroU32>,
    /// A flow of any protocol but TCP. Default: 120.
    udp: Option<NonZeroU32>,
}

impl Compile for Rules {
    type Settings = Settings;

    fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
        let (service, forward) = (settings.service(loader)?, settings.forward);
        let backends = settings.backends(service.as_ref(), loader)?;
        let check = settings.check.as_ref();
        let check =
            check.map(|it| Check::compile(it, service.as_ref(), (forward, &backends), loader));
        let check = check.transpose()?;
        let max_flows = settings.max_flows.unwrap_or(131_072);
        loader.reserve_table::<FlowKey, Flow>("max_flows", max_flows)?;
        loader.count("backends", backends.len());

        let ports = loader.ports();
        let links = ports.iter().filter(|(_, port)| !port.tunnelled);
        let of_ports = links.flat_map(|(_, port)| port.addresses.iter().map(|it| it.addr()));
        let of_checks = check.iter().flat_map(|it| &it.targets).map(|it| it.source);
        let mut own: Vec<_> = of_ports.chain(of_checks).collect();
        own.sort_unstable();
        own.dedup();
        let is_outside = |it: &Backend| {
            it.port
                .and_then(|port| ports.get(port))
                .is_some_and(|port| port.side == Side::Outside)
        };
        let key = digest::digest(
            &digest::SHA256,
            settings.hash_key.unwrap_or_default().as_bytes(),
        );
        let key = key.as_ref().first_chunk().copied().unwrap_or_default();
        let seconds = |value: Option<NonZeroU32>, default| {
            Duration::from_secs(value.map_or(default, u32::from).into())
        };
        Ok(Self {
            service,
            forward,
            addresses: backends.iter().filter_map(|it| it.address).collect(),
            returns: (0..Ports::MAX)
                .map(|port| backends.iter().any(|it| it.port == Some(port)))
                .collect(),
            own,
            maglev: Maglev::new(backends.iter().map(|it| (it.name.as_str(), it.weight)), key),
            affinity: settings.affinity,
            clients: if backends.iter().all(is_outside) {
                Side::Inside
            } else {
                Side::Outside
            },
            backends,
            check,
            max_flows,
            timeouts: Timeouts {
                tcp: seconds(settings.timeouts.tcp, 7440),
                tcp_opening: seconds(settings.timeouts.tcp_opening, 60),
                tcp_closing: seconds(settings.timeouts.tcp_closing, 120),
                udp: seconds(settings.timeouts.udp, 120),
            },
            arp: settings.arp.unwrap_or(true),
            bulletin: Default::default(),
        })
    }
}

impl Settings {
    fn service(&self, loader: &Loader) -> Result<Option<Service>, Error> {
        const NEEDS_ADDRESS: &str = "this needs the service's `address` too";
        let Some(text) = &self.address else {
            return match (&self.protocol, self.ports.first(), self.forward) {
                (Some(protocol), ..) => Err(loader.error_at(protocol, NEEDS_ADDRESS)),
                (_, Some(port), _) => Err(loader.error_at(port, NEEDS_ADDRESS)),
                (.., Forward::Rewrite) => Err(loader.error(
                    "give the service's `address`, or balance every packet with `forward = \"mac\"` or `\"port\"`",
                )),
                _ => Ok(None),
            };
        };
        let (address, port) = endpoint(text, loader)?;
        let mut ports: Vec<_> = self
            .ports
            .iter()
            .map(|it| it.get_ref().get())
            .chain(port)
            .collect();
        ports.sort_unstable();
        ports.dedup();
        let protocol = self.protocol.as_ref().map(|it| match it.get_ref() {
            Transport::Tcp => Protocol::TCP,
            Transport::Udp => Protocol::UDP,
        });
        Ok(Some(Service {
            address,
            protocol,
            ports,
        }))
    }

    /// Sorted by id.
    fn backends(&self, service: Option<&Service>, loader: &Loader) -> Result<Vec<Backend>, Error> {
        let list = self.backends.get_ref();
        if !(1..=MAX_BACKENDS).contains(&list.len()) {
            return Err(loader.error_at(&self.backends, "a balancer has 1 to 1,024 backends"));
        }
        let mut backends: Vec<Backend> = Vec::new();
        for settings in list {
            let backend = settings.get_ref().compile(self.forward, loader)?;
            let twin = backends.iter().any(|it| it.id == backend.id);
            let cause = match twin {
                true => Some("this backend is listed twice: remove one, or give each a `name`"),
                false => settings.get_ref().misfit(&backend, self.forward, service),
            };
            if let Some(cause) = cause {
                return Err(loader.error_at(settings, cause));
            }
            backends.push(backend);
        }
        if backends.iter().all(|it| it.drain || it.weight == 0) {
            loader.warn(loader.error_at(
                &self.backends,
                "every backend is drained, so new flows are dropped",
            ));
        }
        backends.sort_unstable_by_key(|it| it.id);
        Ok(backends)
    }
}

impl BackendSettings {
    fn compile(&self, forward: Forward, loader: &Loader) -> Result<Backend, Error> {
        let endpoint = self
            .address
            .as_ref()
            .map(|it| endpoint(it, loader))
            .transpose()?;
        let (address, listens) = (endpoint.map(|it| it.0), endpoint.and_then(|it| it.1));
        let mac = self
            .mac
            .as_ref()
            .map(|it| station(it, loader))
            .transpose()?;
        let ports = loader.ports();
        if let Some(port) = &self.port
            && ports.get(*port.get_ref()).is_none()
            && (ports.are_declared() || *port.get_ref() >= Ports::MAX)
        {
            let cause = "the instance has no port with this number. A TCP or UDP port goes in the `address`, like 10.0.0.5:8080";
            return Err(loader.error_at(port, cause));
        }
        let given = self.port.as_ref().map(|it| *it.get_ref());
        let on_link = |address| {
            ports
                .iter()
                .find(|(_, it)| !it.tunnelled && it.is_on_link(address))
        };
        if let Some(weight) = self.weight.as_ref().filter(|it| *it.get_ref() > MAX_WEIGHT) {
            return Err(loader.error_at(weight, "a weight is from 0 to 1000"));
        }
        let is_plain = |name: &str| {
            (1..=MAX_NAME).contains(&name.len())
                && name.trim() == name
                && !name.contains(char::is_control)
        };
        let name = match (&self.name, address, mac, given) {
            (Some(name), ..) if is_plain(name.get_ref()) => name.get_ref().clone(),
            (Some(name), ..) => {
                return Err(loader.error_at(
                    name,
                    "a name is one line of 1 to 64 bytes, with no space around it",
                ));
            }
            (.., Some(port)) if forward == Forward::Port => format!("port {port}"),
            (_, Some(address), ..) => listens.map_or(address.to_string(), |port| {
                SocketAddr::new(address, port).to_string()
            }),
            (_, _, mac, _) => mac.unwrap_or_default().to_string(),
        };
        Ok(Backend {
            id: maglev::identity(&name),
            name,
            address,
            listens,
            mac,
            port: given.or(address.and_then(on_link).map(|(number, _)| number)),
            weight: self.weight.as_ref().map_or(1, |it| *it.get_ref()),
            drain: self.drain,
            is_up: true.into(),
        })
    }

    /// Why the backend cannot be reached in this way.
    fn misfit(
        &self,
        backend: &Backend,
        forward: Forward,
        service: Option<&Service>,
    ) -> Option<&'static str> {
        let ports = service.map_or(0, |it| it.ports.len());
        let served = service.map(|it| it.address);
        Some(match forward {
            Forward::Rewrite if self.mac.is_some() || self.port.is_some() => {
                "with `forward = \"rewrite\"` the router finds a backend: leave `mac` and `port` out"
            }
            Forward::Rewrite
                if backend.address.map(|it| it.is_ipv6()) != served.map(|it| it.is_ipv6()) =>
            {
                "the backend needs an `address` of the service's IP version"
            }
            Forward::Rewrite if backend.address == served => {
                "the backend needs another address than the service's"
            }
            Forward::Rewrite if backend.listens.is_some() && ports != 1 => {
                "a backend can listen on a port of its own only if the service has exactly one"
            }
            Forward::Mac | Forward::Port if backend.listens.is_some() => {
                "only `forward = \"rewrite\"` can change the port: give the address alone"
            }
            Forward::Mac
                if backend.mac.is_none()
                    && (backend.address.is_none()
                        || backend.port.is_none()
                        || service.is_none()) =>
            {
                "give the backend's `mac`. With a service, an `address` in a port's network will do too"
            }
            Forward::Port if self.port.is_none() || self.mac.is_some() => {
                "with `forward = \"port\"` a backend has a `port` and no `mac`"
            }
            _ => return None,
        })
    }
}

/// `ADDRESS`, `ADDRESS:PORT` or `[ADDRESS]:PORT`.
fn endpoint(text: &Spanned<String>, loader: &Loader) -> Result<(IpAddr, Option<u16>), Error> {
    let trimmed = text.get_ref().trim();
    let with_port = trimmed
        .parse()
        .ok()
        .map(|it: SocketAddr| (it.ip(), Some(it.port())));
    let alone = || Some((trimmed.trim_matches(['[', ']']).parse().ok()?, None));
    let is_usable = |&(address, port): &(IpAddr, _)| !is_martian(address) && port != Some(0);
    with_port.or_else(alone).filter(is_usable).ok_or_else(|| {
        let cause =
            "expected the IP address of one host, like 192.0.2.9, 192.0.2.9:80 or [2001:db8::9]:80";
        loader.error_at(text, cause)
    })
}

fn station(text: &Spanned<String>, loader: &Loader) -> Result<Mac, Error> {
    match text.get_ref().trim().parse::<Mac>() {
        Ok(mac) if !mac.is_multicast() => Ok(mac),
        Ok(_) => Err(loader.error_at(text, "a backend needs the Ethernet address of one station")),
        Err(cause) => Err(loader.error_at(text, cause)),
    }
}
