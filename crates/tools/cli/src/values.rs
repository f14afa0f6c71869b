//! Values that the options of several commands take, so that each is written one way.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use ipnet::IpNet;

pub(crate) const MAX_WORKERS: usize = 64;

pub(crate) fn workers() -> RangedU64ValueParser<usize> {
    (1..=MAX_WORKERS as u64).into()
}

/// A network, or one address.
pub(crate) fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let address = || text.parse::<IpAddr>().ok().map(IpNet::from);
    let network = text.parse().ok().or_else(address);
    network.ok_or("write it like 192.0.2.1, 10.0.0.0/8 or 2001:db8::/32")
}

/// A time such as `500ms`, `90s`, `1h 30m` or `7d`.
pub(crate) fn time(text: &str) -> Result<Duration, &'static str> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let signed = text
        .parse::<jiff::Span>()
        .and_then(|it| it.to_duration(days));
    let time = signed.and_then(Duration::try_from);
    time.map_err(|_| "write a number and a unit, such as 90s, 15m, 24h or 7d")
}

/// A [`time`] in whole seconds. Rounding could give 0, which often means never.
pub(crate) fn seconds(text: &str) -> Result<u64, &'static str> {
    match time(text)? {
        time if time.subsec_nanos() == 0 => Ok(time.as_secs()),
        _ => Err("it must be a whole number of seconds"),
    }
}

/// A parser of [`seconds`] that must lie in `range`.
pub(crate) fn period(
    range: RangeInclusive<u64>,
) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match seconds(text)? {
        seconds if range.contains(&seconds) => Ok(Duration::from_secs(seconds)),
        _ => Err(format!("it must be {}s to {}s", range.start(), range.end())),
    }
}

/// `HOST[:PORT]` of the owner's service.
pub(crate) fn service_address(text: &str) -> String {
    with_port(text, ravelin_service::DEFAULT_PORT)
}

/// `HOST[:PORT]` of a tunnel's end, looked up now.
pub(crate) fn tunnel_address(text: &str) -> Result<SocketAddr, String> {
    let found = with_port(text, ravelin_gateway::DEFAULT_PORT).to_socket_addrs();
    found.ok().and_then(|mut found| found.next()).ok_or_else(|| {
        let text = text.escape_debug();
        format!("cannot find the host `{text}`: write it like 203.0.113.7, host.example:4500 or [2001:db8::7]:4500")
    })
}

fn with_port(text: &str, usual: u16) -> String {
    let text = text.trim();
    match text.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => SocketAddr::new(address, usual).to_string(),
        Err(_) if text.contains(':') => text.into(),
        Err(_) => format!("{text}:{usual}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_a_unit_and_is_never_rounded() {
        let good = ["0s", "90s", "1h 30m", "1.5h", "7d"].map(seconds);
        assert_eq!(good, [0, 90, 5400, 5400, 604_800].map(Ok));
        for bad in ["7", "500ms", "1.5s", "-1s", "1 month", ""] {
            assert!(seconds(bad).is_err(), "{bad}");
        }
        let period = period(1..=60);
        assert_eq!(period("1m"), Ok(Duration::from_secs(60)));
        assert!(period("0s").is_err() && period("61s").is_err());
    }

    #[test]
    fn an_address_without_a_port_has_the_usual_one() {
        for (text, expected) in [
            (" cas.example.org", "cas.example.org:7443"),
            ("cas.example.org:1", "cas.example.org:1"),
            ("192.0.2.1", "192.0.2.1:7443"),
            ("2001:db8::1", "[2001:db8::1]:7443"),
            ("[2001:db8::1]", "[2001:db8::1]:7443"),
            ("[2001:db8::1]:1", "[2001:db8::1]:1"),
        ] {
            assert_eq!(service_address(text), expected);
        }
    }
}
