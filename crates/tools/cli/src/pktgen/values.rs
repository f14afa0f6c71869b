//! The values of the options, as people write them.

use std::ffi::OsStr;
use std::num::NonZeroU64;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::error::{ContextKind, ContextValue};
use ravelin_pktgen::Traffic;

type Parsed<T> = Result<T, &'static str>;

/// RFC 2544 §9.1.
const STANDARD_SIZES: [usize; 7] = [64, 128, 256, 512, 1024, 1280, 1518];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Sizes {
    Given(Vec<usize>),
    Named(&'static [usize]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rate {
    Frames(NonZeroU64),
    Bits(NonZeroU64),
}

#[derive(Clone)]
pub(super) struct Hex(pub(super) Vec<u8>);

/// A parser whose errors do not quote a value that may hold a key.
#[derive(Clone)]
pub(super) struct Discreet<P> {
    pub(super) parser: P,
    pub(super) is_secret: fn(&str) -> bool,
}

impl<P: TypedValueParser> TypedValueParser for Discreet<P> {
    type Value = P::Value;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let mut parsed = self.parser.parse_ref(command, argument, value);
        if let Err(error) = &mut parsed
            && (self.is_secret)(&value.to_string_lossy())
        {
            error.insert(ContextKind::InvalidValue, ContextValue::String("…".into()));
        }
        parsed
    }
}

impl Sizes {
    /// A named list's shortest frames grow to `least`, as they must for IPv6.
    pub(super) fn list(&self, least: usize) -> Vec<usize> {
        match self {
            Self::Given(sizes) => sizes.clone(),
            Self::Named(sizes) => sizes.iter().map(|&size| size.max(least)).collect(),
        }
    }
}

pub(super) fn sizes(text: &str) -> Parsed<Sizes> {
    match &*text.trim().to_ascii_lowercase() {
        "imix" => Ok(Sizes::Named(&Traffic::IMIX)),
        "rfc2544" => Ok(Sizes::Named(&STANDARD_SIZES)),
        text => {
            let (size, times) = text.split_once('x').unwrap_or((text, "1"));
            match (size.parse(), times.parse()) {
                (Ok(size), Ok(times @ 1..=1000)) => Ok(Sizes::Given(vec![size; times])),
                _ => Err("write it like 64, 64x7 (up to x1000), imix or rfc2544"),
            }
        }
    }
}

/// A whole number above zero, which may end in k, M or G.
#[expect(clippy::cast_possible_truncation, reason = "it is whole and in range")]
pub(super) fn amount<T: TryFrom<u64>>(text: &str) -> Parsed<T> {
    let (digits, power) = match text.as_bytes().last() {
        Some(b'k' | b'K') => (&text[..text.len() - 1], 3),
        Some(b'M') => (&text[..text.len() - 1], 6),
        Some(b'G') => (&text[..text.len() - 1], 9),
        _ => (text, 0),
    };
    // With the power in the text, 1.1k is exactly 1,100.
    let number = format!("{digits}e{power}").parse::<f64>().ok();
    let number = number.filter(|it| *it >= 1.0 && it.fract() == 0.0);
    let number = number.ok_or("give a whole number from 1 up, such as 500, 100k or 1.5M")?;
    let fitting = (number < 1e15).then(|| T::try_from(number as u64).ok());
    fitting.flatten().ok_or("that is too many")
}

pub(super) fn rate(text: &str) -> Parsed<Rate> {
    let bits = (["bit/s", "bit", "bps"].iter()).find_map(|unit| text.strip_suffix(unit));
    let rate = match bits {
        Some(bits) => amount(bits).map(Rate::Bits),
        None => amount(text.strip_suffix("pps").unwrap_or(text)).map(Rate::Frames),
    };
    rate.map_err(|_| "give whole frames per second, such as 500 or 1.5M, or bits, such as 10Gbit")
}

/// A test is short, so a bare number can only be seconds.
pub(super) fn time(text: &str) -> Parsed<Duration> {
    let seconds = text.parse().ok().map(Duration::try_from_secs_f64);
    (seconds
        .and_then(Result::ok)
        .or(crate::values::time(text).ok()))
    .ok_or("give a number of seconds, such as 10 or 0.5, or a time such as 500ms or 2m")
}

/// Gives a share, from 0 to 1.
pub(super) fn percent(text: &str) -> Parsed<f64> {
    match text.strip_suffix('%').unwrap_or(text).parse::<f64>() {
        Ok(percent @ 0.0..100.0) => Ok(percent / 100.0),
        _ => Err("give a percentage below 100, such as 0.1"),
    }
}

pub(super) fn number<T: TryFrom<u64>>(text: &str) -> Parsed<T> {
    let number = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let number = number.map_err(|_| "write it like 4097 or 0x1001")?;
    T::try_from(number).map_err(|_| "that is too large")
}

pub(super) fn key() -> impl TypedValueParser<Value = Hex> {
    Discreet {
        parser: hex,
        is_secret: |_| true,
    }
}

/// In any form that a configuration takes.
fn hex(text: &str) -> Parsed<Hex> {
    let digits = text.trim().trim_start_matches("0x");
    let bytes = hex::decode(digits.replace([' ', ':', '-', '_'], ""));
    bytes.map(Hex).map_err(|_| "give pairs of hex digits")
}

pub(super) fn bytes<const N: usize>(text: &str) -> Result<[u8; N], String> {
    let bytes = hex(text).ok().and_then(|it| it.0.try_into().ok());
    bytes.ok_or_else(|| format!("give {} hex digits", 2 * N))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_and_rates_take_prefixes_and_units() {
        let amounts = ["7", "1.1k", "14.88M", "2G"].map(|it| amount::<u64>(it).unwrap());
        assert_eq!(amounts, [7, 1100, 14_880_000, 2_000_000_000]);
        for mistake in ["", "0", "-1", "1.5", "k", "1m", "inf", "5G", "1é"] {
            assert!(amount::<u32>(mistake).is_err(), "{mistake}");
        }
        let million = NonZeroU64::new(1_000_000).unwrap();
        assert_eq!(rate("1Mpps"), Ok(Rate::Frames(million)));
        assert_eq!(rate("0.001Gbit/s"), Ok(Rate::Bits(million)));
        assert_eq!(percent("50%"), Ok(0.5));
        assert!(percent("100").is_err() && percent("NaN").is_err());
    }

    #[test]
    fn a_time_is_seconds_unless_it_has_a_unit() {
        let times = ["0.5", "0.5s", "500ms", "2m"].map(|it| time(it).unwrap().as_millis());
        assert_eq!(times, [500, 500, 500, 120_000]);
        assert!(time("-1").is_err() && time("inf").is_err());
    }

    #[test]
    fn only_named_sizes_grow_for_ipv6() {
        assert_eq!(sizes("64x2").unwrap().list(82), [64, 64]);
        assert_eq!(sizes("RFC2544").unwrap().list(82)[..2], [82, 128]);
        assert_eq!(sizes("imix").unwrap().list(64).iter().sum::<usize>(), 4342);
        assert!(sizes("64x0").is_err() && sizes("big").is_err());
    }
}
