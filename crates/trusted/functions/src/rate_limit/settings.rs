//! The rate limit's keys, and what they compile to.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use ravelin::Bulletin;
use ravelin::config::{Compile, Error, Loader, Spanned};
use ravelin::filter::Filter;
use ravelin::headers::Protocol;
use ravelin::prelude::*;
use ravelin::table::FlowKey;
use serde::{Deserialize, Serialize};

use super::Spent;
use super::bucket::{Bucket, Rate};
use crate::news;

/// The keys of a rate limit.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// What shares a bucket: a `"source"`, a `"destination"`, one direction of a `"flow"`, or
    /// `"all"` packets. Default: `"source"`.
    #[serde(default)]
    by: By,
    /// For `source` and `destination`, the size of the IPv4 network that counts as one.
    /// Default: 32.
    ipv4_prefix: Option<Spanned<u8>>,
    /// The same for IPv6, where a host can pick any address of its /64. Default: 128.
    ipv6_prefix: Option<Spanned<u8>>,
    /// The steady rate. `0.1` is one packet in ten seconds. Default: none.
    packets_per_second: Option<Spanned<f64>>,
    /// The packets that a full bucket holds. Default: one second's worth, and at least 1.
    packet_burst: Option<Spanned<f64>>,
    /// The steady rate in bytes, from the Ethernet header on. Give either rate, or both.
    /// Default: none.
    bytes_per_second: Option<Spanned<f64>>,
    /// The bytes that a full bucket holds. It lets one packet pass even if that is longer.
    /// Default: one second's worth, and at least 1.
    byte_burst: Option<Spanned<f64>>,
    /// A [filter](../filters.md). Other packets pass, and cost nothing. Default: every packet.
    filter: Option<Filter>,
    /// How many buckets there can be. Each takes 122 bytes in each worker. Default: 65,536, or 1
    /// with `by = "all"`.
    max_keys: Option<usize>,
}

/// Which packets share a bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum By {
    #[default]
    Source,
    Destination,
    Flow,
    All,
}

/// How packets map to keys. Buckets mean nothing under another scheme.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Scheme {
    pub(super) by: By,
    /// For IPv4 and IPv6.
    prefixes: [u8; 2],
}

/// A rate limit's settings, which its workers share.
pub struct Rules {
    pub(super) scheme: Scheme,
    /// For packets and for bytes.
    pub(super) rates: [Rate; 2],
    pub(super) max_keys: usize,
    pub(super) bulletin: Bulletin<Spent>,
    filter: Option<Filter>,
}

impl Compile for Rules {
    type Settings = Settings;

    fn compile(it: Settings, loader: &Loader) -> Result<Self, Error> {
        if it.packets_per_second.is_none() && it.bytes_per_second.is_none() {
            let cause = "a rate limit needs `packets_per_second`, `bytes_per_second` or both";
            return Err(loader.error(cause));
        }
        let prefix = |written: &Option<Spanned<u8>>, most: u8| match written {
            None => Ok(most),
            Some(length) if matches!(it.by, By::Flow | By::All) => {
                let cause = "a prefix needs `by = \"source\"` or `by = \"destination\"`";
                Err(loader.error_at(length, cause))
            }
            Some(length) if *length.get_ref() > most => {
                Err(loader.error_at(length, format!("this prefix is from 0 to {most} bits long")))
            }
            Some(length) => Ok(*length.get_ref()),
        };
        let max_keys = it
            .max_keys
            .unwrap_or(if it.by == By::All { 1 } else { 1 << 16 });
        loader.reserve_table::<FlowKey, Bucket>("max_keys", max_keys)?;
        Ok(Self {
            scheme: Scheme {
                by: it.by,
                prefixes: [prefix(&it.ipv4_prefix, 32)?, prefix(&it.ipv6_prefix, 128)?],
            },
            rates: [
                rate(it.packets_per_second, it.packet_burst, "packets", loader)?,
                rate(it.bytes_per_second, it.byte_burst, "bytes", loader)?,
            ],
            max_keys,
            bulletin: Bulletin::new(news::LENGTH),
            filter: it.filter,
        })
    }
}

fn rate(
    per_second: Option<Spanned<f64>>,
    burst: Option<Spanned<f64>>,
    unit: &str,
    loader: &Loader,
) -> Result<Rate, Error> {
    let number = |written: Spanned<f64>, least: f64| match *written.get_ref() {
        number if (least..=1e12).contains(&number) => Ok(number),
        _ => Err(loader.error_at(&written, format!("this must be from {least} to 10^12"))),
    };
    match (per_second, burst) {
        (None, None) => Ok(Rate::UNLIMITED),
        (None, Some(burst)) => {
            Err(loader.error_at(&burst, format!("this burst needs `{unit}_per_second`")))
        }
        (Some(per_second), burst) => {
            let per_second = number(per_second, 0.00001)?;
            let burst = burst.map_or(Ok(per_second.max(1.0)), |burst| number(burst, 1.0))?;
            Ok(Rate::new(per_second, burst))
        }
    }
}

impl Rules {
    /// The key of the packet's bucket, unless the limit is not for it.
    #[inline]
    pub(super) fn key(&self, packet: &Packet) -> Result<Option<FlowKey>, &'static Reason> {
        if let Some(filter) = &self.filter
            && !filter.matches(packet)?
        {
            return Ok(None);
        }
        if self.scheme.by == By::All {
            return Ok(Some(FlowKey::default()));
        }
        let Some(ip) = packet.ip()? else {
            return Ok(None);
        };
        let address = match self.scheme.by {
            By::Flow => return Ok(Some(FlowKey::of(&ip)?)),
            By::Destination => ip.destination(),
            _ => ip.source(),
        };
        let network = SocketAddr::new(self.scheme.network(address).network(), 0);
        Ok(Some(FlowKey::new(Protocol::NONE, network, network)))
    }
}

impl Scheme {
    #[inline]
    fn network(self, address: IpAddr) -> IpNet {
        let [v4, v6] = self.prefixes;
        let length = if address.is_ipv4() { v4 } else { v6 };
        IpNet::new(address, length).unwrap_or(address.into())
    }

    /// A key as the owner reads it.
    pub(super) fn show(self, key: FlowKey) -> impl std::fmt::Display {
        std::fmt::from_fn(move |f| match (self.by, self.network(key.source().ip())) {
            (By::All, _) => f.write_str("all traffic"),
            (By::Flow, _) => write!(f, "{key}"),
            (_, host) if host.prefix_len() == host.max_prefix_len() => write!(f, "{}", host.addr()),
            (_, network) => write!(f, "{network}"),
        })
    }
}
