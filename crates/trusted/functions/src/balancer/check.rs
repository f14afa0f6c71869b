//! The keys of a health check, and what they mean for each backend.

use std::net::{IpAddr, SocketAddr};
use std::num::{NonZeroU8, NonZeroU16};
use std::time::Duration;

use ravelin::Side;
use ravelin::config::{Error, Loader, Spanned};
use serde::Deserialize;

use super::rules::{Backend, Forward, Service};

/// So that the request fits the segment that every host takes (RFC 9293, 3.7.1).
const MAX_TEXT: usize = 200;

pub(super) struct Check {
    pub(super) kind: Kind,
    /// The address to ask from, if the configuration gives one.
    pub(super) source: Option<IpAddr>,
    pub(super) interval: Duration,
    pub(super) rise: u8,
    pub(super) fall: u8,
    /// In the order of the backends.
    pub(super) targets: Vec<Target>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Ping,
    Tcp,
    Http,
}

pub(super) struct Target {
    pub(super) source: IpAddr,
    /// For a ping, the port is 0.
    pub(super) address: SocketAddr,
    /// Where the backend is.
    pub(super) side: Side,
    /// Whether a router is to deliver the probes.
    pub(super) is_routed: bool,
    pub(super) request: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    /// `"ping"`; `"tcp"`, for a SYN that is accepted; or `"http"`, for a GET with a status of 2xx
    /// or 3xx. Required.
    kind: Kind,
    /// The TCP port, for `tcp` and `http`. Default: the backend's, else the service's lowest.
    port: Option<NonZeroU16>,
    /// What `http` asks for. Default: `"/"`.
    path: Option<Spanned<String>>,
    /// The `Host` header, for `http`. Default: the backend's address, with the check's port.
    host: Option<Spanned<String>>,
    /// The address to ask from. It is needed behind a tunnel. Default: that of the port towards the
    /// backend.
    source: Option<IpAddr>,
    /// Seconds from one probe to the next, and for its answer: 0.05 to 3,600. Default: 2.
    interval: Option<Spanned<f64>>,
    /// How many good results in a row bring a backend up. Default: 2.
    rise: Option<NonZeroU8>,
    /// How many failures in a row take it down. Default: 3.
    fall: Option<NonZeroU8>,
}

impl Check {
    pub(super) fn compile(
        spanned: &Spanned<Settings>,
        service: Option<&Service>,
        (forward, backends): (Forward, &[Backend]),
        loader: &Loader,
    ) -> Result<Self, Error> {
        let settings = spanned.get_ref();
        let interval = match &settings.interval {
            None => Duration::from_secs(2),
            Some(it) if (0.05..=3600.0).contains(it.get_ref()) => {
                Duration::from_secs_f64(*it.get_ref())
            }
            Some(it) => return Err(loader.error_at(it, "an interval is from 0.05 to 3600 seconds")),
        };
        for text in [&settings.path, &settings.host].into_iter().flatten() {
            let is_plain = text.get_ref().bytes().all(|byte| byte.is_ascii_graphic());
            if settings.kind != Kind::Http {
                return Err(loader.error_at(text, "only a check with `kind = \"http\"` has this"));
            } else if !is_plain || !(1..=MAX_TEXT).contains(&text.get_ref().len()) {
                return Err(
                    loader.error_at(text, "write 1 to 200 ASCII characters, and a space as %20")
                );
            }
        }
        if let Some(path) = settings
            .path
            .as_ref()
            .filter(|it| !it.get_ref().starts_with('/'))
        {
            return Err(loader.error_at(path, "a path starts with `/`"));
        }
        let target = |backend: &Backend| {
            let target = settings.target(backend, service, forward, loader);
            target.map_err(|cause| {
                loader.error_at(spanned, format!("cannot check {}: {cause}", backend.name))
            })
        };
        Ok(Self {
            kind: settings.kind,
            source: settings.source,
            interval,
            rise: settings.rise.map_or(2, u8::from),
            fall: settings.fall.map_or(3, u8::from),
            targets: backends.iter().map(target).collect::<Result<_, _>>()?,
        })
    }
}

impl Settings {
    fn target(
        &self,
        backend: &Backend,
        service: Option<&Service>,
        forward: Forward,
        loader: &Loader,
    ) -> Result<Target, &'static str> {
        let host = backend.address.ok_or("give the backend an `address`")?;
        let served = service.and_then(|it| it.ports.first().copied());
        let port = match self.kind {
            Kind::Ping => Some(0),
            _ => self.port.map(u16::from).or(backend.listens).or(served),
        };
        let address = SocketAddr::new(host, port.ok_or("give the check a `port`")?);

        let link = backend.port.and_then(|number| loader.ports().get(number));
        let side = link.map_or(Side::Inside, |port| port.side);
        let on_that_side = loader
            .ports()
            .iter()
            .map(|(_, port)| port)
            .filter(|it| it.side == side);
        let mut near = link
            .into_iter()
            .chain(on_that_side)
            .filter(|it| !it.tunnelled);
        let source = self
            .source
            .or_else(|| near.find_map(|port| port.source_for(host)));
        let source = source.ok_or(
            "no port has an address to ask from: give one an `address`, or the check a `source`",
        )?;
        if source.is_ipv6() != host.is_ipv6() {
            return Err("the check's `source` is of the other IP version");
        } else if service.is_some_and(|it| it.address == source) && forward == Forward::Mac {
            return Err(
                "it would take the service's address for its own: give the check another `source`",
            );
        }
        let is_routed = match (forward, link) {
            (Forward::Rewrite, _) => true,
            (Forward::Mac, _) => false,
            (Forward::Port, Some(port)) if !port.tunnelled && port.addresses.is_empty() => {
                return Err("its port needs an `address`, or the probes cannot find it");
            }
            (Forward::Port, port) => port.is_some_and(|it| !it.tunnelled),
        };
        let path = self.path.as_ref().map_or("/", |it| it.get_ref());
        let name = self
            .host
            .as_ref()
            .map_or(address.to_string(), |it| it.get_ref().clone());
        Ok(Target {
            source,
            address,
            side,
            is_routed,
            request: format!(
                "GET {path} HTTP/1.1\r\nHost: {name}\r\nUser-Agent: ravelin\r\nConnection: close\r\n\r\n"
            ),
        })
    }
}
