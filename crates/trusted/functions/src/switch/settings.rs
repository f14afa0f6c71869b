//! The switch's keys, and what they compile to.

use std::ops::RangeInclusive;

use ravelin::config::{Compile, Error, Line, Loader, Spanned};
use ravelin::table::{Hint, Table};
use ravelin::{Bulletin, Mac, Ports, Time};
use serde::Deserialize;

use super::stations::{Sighting, Station};
use super::vlans::{PortSet, Vlans};
use crate::{flood, news};

const VLAN_IDS: RangeInclusive<u16> = 1..=4094;
const FORM: &str = "write `ADDRESS port N` or `ADDRESS vlan N port N`";

/// The keys of a switch.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Stations that never move or age: `ADDRESS port N` or `ADDRESS vlan N port N`. Without
    /// `vlan`, a station is in the port's untagged one. Default: none.
    #[serde(default, rename = "static")]
    fixed: Vec<Spanned<String>>,
    /// A file with one such station a line. Default: none.
    static_file: Option<Spanned<String>>,
    /// Whether to learn stations from the sources of frames. Default: `true`.
    learn: Option<bool>,
    /// How many it can learn. Each takes 34 bytes in each worker. Default: 131,072.
    max_stations: Option<usize>,
    /// Seconds of silence after which a station is forgotten. It may take 3% longer. Default: 300.
    #[serde(alias = "aging")]
    ageing: Option<Spanned<u32>>,
    /// If `false`, a frame for an unknown station is dropped. Default: `true`.
    flood_unknown: Option<bool>,
    /// `"port"` gives each frame the address of the port by which it leaves. An Ethernet address
    /// gives it that one. Answers then go to that address, so this suits static tables.
    /// Default: none.
    rewrite_source: Option<Spanned<String>>,
    /// A list of tables, one for each [VLAN](#vlans). Default: none.
    #[serde(default)]
    vlans: Vec<Vlan>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Vlan {
    /// Its number, 1 to 4,094. Required.
    id: Spanned<u16>,
    /// The ports that carry it without a tag. Default: none.
    #[serde(default)]
    untagged: Vec<Spanned<u16>>,
    /// The ports that carry it with one. Default: none.
    #[serde(default)]
    tagged: Vec<Spanned<u16>>,
}

/// A switch's settings and static stations, which its workers share.
pub struct Rules {
    pub(super) fixed: Table<Station, u16>,
    pub(super) vlans: Vlans,
    /// 0 if it does not learn.
    pub(super) max_stations: usize,
    /// In nanoseconds.
    pub(super) ageing: u64,
    pub(super) flood_unknown: bool,
    pub(super) source: Source,
    pub(super) bulletin: Bulletin<Sighting>,
}

/// The source address with which frames leave.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Kept,
    OfPort,
    Fixed(Mac),
}

impl Rules {
    #[inline]
    pub(super) fn fixed_port(&self, station: Station, hint: Hint) -> Option<u16> {
        if self.fixed.is_empty() {
            return None;
        }
        self.fixed
            .get(self.fixed.find_hinted(&station, hint)?)
            .copied()
    }

    /// How much later than the ageing time a station may be forgotten, in nanoseconds.
    #[inline]
    pub(super) fn slack(&self) -> u64 {
        self.ageing / 32
    }
}

impl Compile for Rules {
    type Settings = Settings;

    fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
        let mut max_stations = 0;
        if settings.learn.unwrap_or(true) {
            max_stations = settings.max_stations.unwrap_or(1 << 17);
            loader.reserve_table::<Station, u16>("max_stations", max_stations)?;
        }
        let ageing = match &settings.ageing {
            Some(seconds) if *seconds.get_ref() == 0 => {
                let cause =
                    "`ageing` is at least 1 second: to learn nothing, write `learn = false`";
                return Err(loader.error_at(seconds, cause));
            }
            seconds => seconds.as_ref().map_or(300, |it| *it.get_ref()),
        };
        let mut vlans = vlans(&settings.vlans, loader)?;
        let fixed = settings.fixed(&mut vlans, loader)?;
        if !fixed.is_empty() {
            loader.count("static_stations", fixed.len());
        }
        Ok(Self {
            fixed,
            vlans,
            max_stations,
            ageing: u64::from(ageing) * 1_000_000_000,
            flood_unknown: settings.flood_unknown.unwrap_or(true),
            source: source(settings.rewrite_source.as_ref(), loader)?,
            bulletin: Bulletin::new(news::LENGTH),
        })
    }
}

impl Settings {
    fn fixed(&self, vlans: &mut Vlans, loader: &Loader) -> Result<Table<Station, u16>, Error> {
        let lines = || {
            let file = self
                .static_file
                .as_ref()
                .map(|name| loader.file_lines(name));
            Ok(loader
                .inline_lines(&self.fixed)
                .chain(file.transpose()?.into_iter().flatten()))
        };
        // Only lines that can be stations count, so that a wrong file cannot ask for a huge table.
        let shortest = "0:0:0:0:0:1 port 0".len();
        let mut table = Table::new(lines()?.filter(|it| it.text().len() >= shortest).count());
        for line in lines()? {
            let (station, port) = station(&line, vlans, loader)?;
            let inserted = table.insert(station, port, Time::NEVER);
            match inserted.map_err(|full| line.error(full))?.evicted {
                Some(old) if old.value != port => {
                    let cause = format!("{station} is on port {} already: keep one", old.value);
                    return Err(line.error(cause));
                }
                _ => {}
            }
        }
        Ok(table)
    }
}

fn station(line: &Line<'_>, vlans: &mut Vlans, loader: &Loader) -> Result<(Station, u16), Error> {
    let mut words = line.text().split_whitespace();
    let mac: Mac = (words.next().unwrap_or_default().parse()).map_err(|cause| line.error(cause))?;
    if mac.is_multicast() {
        return Err(line.error(format!(
            "{mac} is a group address, and those are always flooded"
        )));
    }
    let (mut vlan, mut port) = (None, None);
    while let Some(word) = words.next() {
        let place = match word {
            _ if word.eq_ignore_ascii_case("vlan") => &mut vlan,
            _ if word.eq_ignore_ascii_case("port") => &mut port,
            _ => return Err(line.error(FORM)),
        };
        let number = words.next().and_then(|number| number.parse::<u16>().ok());
        *place = Some(
            number
                .filter(|_| place.is_none())
                .ok_or_else(|| line.error(FORM))?,
        );
    }
    let port = port.ok_or_else(|| line.error(FORM))?;
    check_port(port, loader).map_err(|cause| line.error(cause))?;
    vlan.map_or(Ok(()), check_vlan)
        .map_err(|cause| line.error(cause))?;
    if let Vlans::Transparent(ports) = vlans {
        ports.insert(port);
    }
    match vlan.unwrap_or(vlans.untagged(port)) {
        vlan if vlans.carries(port, vlan) => Ok((Station::new(mac, vlan), port)),
        0 => Err(line.error(format!("port {port} has no untagged VLAN: add `vlan N`"))),
        vlan => Err(line.error(format!(
            "port {port} is not in VLAN {vlan}: add it in `vlans`"
        ))),
    }
}

fn vlans(list: &[Vlan], loader: &Loader) -> Result<Vlans, Error> {
    if list.is_empty() {
        let mut all = PortSet::default();
        (0..flood::port_count(loader.ports())).for_each(|port| all.insert(port));
        return Ok(Vlans::Transparent(all));
    }
    let mut members = vec![PortSet::default(); usize::from(*VLAN_IDS.end()) + 1];
    let mut untagged = vec![0; Ports::MAX.into()];
    for vlan in list {
        let id = *vlan.id.get_ref();
        check_vlan(id).map_err(|cause| loader.error_at(&vlan.id, cause))?;
        let plain = vlan.untagged.iter().map(|port| (port, true));
        for (written, is_plain) in plain.chain(vlan.tagged.iter().map(|port| (port, false))) {
            let (port, fail) = (*written.get_ref(), |cause| loader.error_at(written, cause));
            check_port(port, loader).map_err(fail)?;
            let (ports, own) = (
                members.get_mut(usize::from(id)),
                untagged.get_mut(usize::from(port)),
            );
            let Some((ports, own)) = ports.zip(own) else {
                continue;
            };
            if ports.contains(port) {
                return Err(fail(format!(
                    "port {port} is in VLAN {id} already: list it once"
                )));
            }
            if is_plain && *own != 0 {
                let cause = format!("port {port} is untagged in VLAN {own}: list it as `tagged`");
                return Err(fail(cause));
            }
            ports.insert(port);
            *own = if is_plain { id } else { *own };
        }
    }
    Ok(Vlans::Configured { members, untagged })
}

fn source(text: Option<&Spanned<String>>, loader: &Loader) -> Result<Source, Error> {
    let Some(text) = text else {
        return Ok(Source::Kept);
    };
    match (text.get_ref().trim(), loader.parse_value::<Mac>(text)) {
        (word, _) if word.eq_ignore_ascii_case("port") => Ok(Source::OfPort),
        (_, Ok(mac)) if !mac.is_multicast() => Ok(Source::Fixed(mac)),
        _ => {
            let cause = "`rewrite_source` is \"port\", or one station's Ethernet address";
            Err(loader.error_at(text, cause))
        }
    }
}

fn check_port(port: u16, loader: &Loader) -> Result<(), String> {
    let count = match loader.ports() {
        ports if ports.are_declared() => ports.iter().count(),
        _ => Ports::MAX.into(),
    };
    match usize::from(port) < count {
        true => Ok(()),
        false => Err(format!(
            "there is no port {port}: the last is {}",
            count - 1
        )),
    }
}

fn check_vlan(id: u16) -> Result<(), String> {
    match VLAN_IDS.contains(&id) {
        true => Ok(()),
        false => Err(format!("{id} is not a VLAN: they go from 1 to 4094")),
    }
}
