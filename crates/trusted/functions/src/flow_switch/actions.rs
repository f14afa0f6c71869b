//! What an entry does to a packet.

use std::net::IpAddr;

use ravelin::Mac;
use ravelin::prelude::*;

use super::matching::{Match, Need, address, mac, number};
use ravelin::config::shown;

/// An entry with no output does the same.
const RULE: &Reason = &Reason::new("rule", "an entry's action is `drop`");
/// No error is sent.
const TTL_EXPIRED: &Reason =
    &Reason::new("ttl-expired", "`dec_ttl` found a time to live of 1 or 0");

const MAX_ACTIONS: usize = 32;
const ACTIONS: &str = "output:N, in_port, flood, normal, controller, drop, mod_dl_src, mod_dl_dst, mod_vlan_vid, \
    strip_vlan, mod_nw_src, mod_nw_dst, mod_nw_tos, dec_ttl, mod_tp_src, mod_tp_dst, set_field";

#[derive(Clone, Copy)]
pub(super) enum Action {
    Output(Way),
    Flood,
    /// Tell the owner.
    Log,
    Drop,
    Change(Change),
}

#[derive(Clone, Copy)]
pub(super) enum Way {
    Port(u16),
    Back,
    /// Where the packet would have gone without this stage.
    Normal,
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    EthernetSource(Mac),
    EthernetDestination(Mac),
    Tag(u16),
    Untag,
    Source(IpAddr),
    Destination(IpAddr),
    SourcePort(u16),
    DestinationPort(u16),
    Dscp(u8),
    DecrementTtl,
}

pub(super) fn parse(
    words: &[&str],
    matching: &Match,
    ports: usize,
) -> Result<Box<[Action]>, String> {
    if words.len() > MAX_ACTIONS {
        return Err(format!("an entry has at most {MAX_ACTIONS} actions"));
    }
    let mut actions = Vec::new();
    for word in words {
        let (name, value) = match word
            .strip_prefix("set_field:")
            .and_then(|it| it.split_once("->"))
        {
            Some((value, field)) => (field, value),
            None if word.parse::<u16>().is_ok() => ("output", *word),
            None => word.split_once([':', '=']).unwrap_or((word, "")),
        };
        let (action, need) = parse_one(name, value, ports)?;
        need.map_or(Ok(()), |need| matching.check(need, name))?;
        actions.push(action);
    }
    let sends = actions
        .iter()
        .any(|it| matches!(it, Action::Output(_) | Action::Flood));
    let drops = actions.iter().any(|it| matches!(it, Action::Drop));
    match actions.last() {
        Some(Action::Change(_)) => Err(
            "the last action changes a packet that goes nowhere: end with `output:N` or `normal`"
                .into(),
        ),
        _ if sends && drops => Err("`drop` cannot stand beside an output".into()),
        _ if sends || drops => Ok(actions.into()),
        _ => Ok(actions.into_iter().chain([Action::Drop]).collect()),
    }
}

fn parse_one(name: &str, value: &str, ports: usize) -> Result<(Action, Option<Need>), String> {
    let short = |most| number(value, most).map(|it| u16::try_from(it).unwrap_or(0));
    let byte = |most| short(most).map(|it| it.to_le_bytes()[0]);
    let version = || address(value).map(|it| Some(Need::Version { six: it.is_ipv6() }));
    let plain = |action| Ok((action, None));
    let (change, need) = match (name.strip_prefix("mod_").unwrap_or(name), value) {
        ("in_port", "") | ("output", "in_port") => return plain(Action::Output(Way::Back)),
        ("normal", "") => return plain(Action::Output(Way::Normal)),
        ("flood" | "all", "") => return plain(Action::Flood),
        ("controller", _) => return plain(Action::Log),
        ("drop", "") => return plain(Action::Drop),
        ("output", _) if usize::from(short(0xffff)?) >= ports => {
            return Err(format!(
                "there is no port {value}: the {ports} ports are numbered from 0"
            ));
        }
        ("output", _) => return plain(Action::Output(Way::Port(short(0xffff)?))),
        ("dl_src" | "eth_src", _) => (Change::EthernetSource(mac(value)?), None),
        ("dl_dst" | "eth_dst", _) => (Change::EthernetDestination(mac(value)?), None),
        // As a field, the number has a bit above it that says that the tag is there.
        ("vlan_vid", _) if name == "vlan_vid" => (Change::Tag(short(0x1fff)? & 0xfff), None),
        ("vlan_vid", _) => (Change::Tag(short(0xfff)?), None),
        ("strip_vlan" | "pop_vlan", "") => (Change::Untag, None),
        ("nw_src" | "ip_src" | "ipv6_src", _) => (Change::Source(address(value)?), version()?),
        ("nw_dst" | "ip_dst" | "ipv6_dst", _) => (Change::Destination(address(value)?), version()?),
        ("tp_src" | "tcp_src" | "udp_src", _) => {
            (Change::SourcePort(short(0xffff)?), Some(Need::TcpOrUdp))
        }
        ("tp_dst" | "tcp_dst" | "udp_dst", _) => (
            Change::DestinationPort(short(0xffff)?),
            Some(Need::TcpOrUdp),
        ),
        ("nw_tos", _) => (Change::Dscp(byte(255)? >> 2), Some(Need::Ip)),
        ("ip_dscp", _) => (Change::Dscp(byte(63)?), Some(Need::Ip)),
        ("dec_ttl", "") => (Change::DecrementTtl, Some(Need::Ip)),
        _ => {
            return Err(format!(
                "`{}` is not an action: there are {ACTIONS}",
                shown(name)
            ));
        }
    };
    Ok((Action::Change(change), need))
}

/// Each output sends the packet as it is then. All but a last one send a copy.
#[inline]
pub(super) fn run(actions: &[Action], packet: &mut Packet, cx: &mut Context) -> Verdict {
    let (ingress, normal) = (packet.ingress(), packet.egress());
    for (nth, action) in actions.iter().enumerate() {
        match *action {
            Action::Change(change) => change.make(packet)?,
            Action::Drop => return Err(RULE),
            Action::Log => cx.log(format_args!("port {ingress}: {}", packet.summary())),
            Action::Flood => {
                for port in (0..crate::flood::port_count(cx.ports())).filter(|it| *it != ingress) {
                    cx.copy(packet)?.set_egress(port);
                }
            }
            Action::Output(way) => {
                let port = match way {
                    Way::Port(port) => port,
                    Way::Back => ingress,
                    Way::Normal => normal,
                };
                if nth + 1 == actions.len() {
                    packet.set_egress(port);
                    return Ok(());
                }
                cx.copy(packet)?.set_egress(port);
            }
        }
    }
    cx.consume(packet);
    Ok(())
}

impl Change {
    fn make(self, packet: &mut Packet) -> Verdict {
        match self {
            Self::EthernetSource(mac) => packet.ethernet_mut()?.set_source(mac),
            Self::EthernetDestination(mac) => packet.ethernet_mut()?.set_destination(mac),
            Self::Tag(id) => packet.set_vlan(Some(id))?,
            Self::Untag => packet.set_vlan(None)?,
            _ => return self.make_in_ip(packet),
        }
        Ok(())
    }

    fn make_in_ip(self, packet: &mut Packet) -> Verdict {
        let Some(mut ip) = packet.ip_mut()? else {
            return Ok(());
        };
        let (has_ports, class, ttl) = (
            ip.view().ports()?.is_some(),
            ip.view().traffic_class(),
            ip.view().ttl(),
        );
        match self {
            Self::Source(address) => ip.set_source(address)?,
            Self::Destination(address) => ip.set_destination(address)?,
            Self::SourcePort(port) if has_ports => ip.set_source_port(port)?,
            Self::DestinationPort(port) if has_ports => ip.set_destination_port(port)?,
            Self::Dscp(dscp) => ip.set_traffic_class(dscp << 2 | class & 3),
            Self::DecrementTtl if ttl <= 1 => return Err(TTL_EXPIRED),
            Self::DecrementTtl => ip.set_ttl(ttl - 1),
            _ => {}
        }
        Ok(())
    }
}
