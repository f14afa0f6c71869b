//! The stage's keys.

use std::collections::BTreeMap;
use std::fmt;

use ravelin::config::{Compile, Error, Loader, Spanned};
use ravelin::table::FlowKey;
use serde::Deserialize;

use crate::flow::Flow;
use crate::load::Load;
use crate::rule::Variables;
use crate::{Ids, Rules};

const MEMORY_MIB: std::ops::RangeInclusive<usize> = 4..=65_536;

/// The keys of an `ids` stage.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A list of files of [rules](#rules). A line that ends in `\` goes on in the next.
    /// Default: none.
    rule_files: Vec<Spanned<String>>,
    /// A list of rules, written as in a file. Default: none.
    rules: Vec<Spanned<String>>,
    /// Addresses and ports by name. Unless given, `HOME_NET` is the private IPv4 ranges, and
    /// `EXTERNAL_NET` all else, or `any` if `HOME_NET` is. Default: Suricata's.
    vars: BTreeMap<String, Spanned<Value>>,
    /// Rules to leave out. Default: none.
    disable_sids: Vec<Spanned<u32>>,
    /// Rules to turn to `drop`. Default: none.
    drop_sids: Vec<Spanned<u32>>,
    /// Also reassemble connections whose handshake was not seen. Default: `false`.
    midstream: bool,
    /// Keep segments and fragments with a wrong checksum out of reassembly. Turn it off for a
    /// capture made on a sending host: the handler `bad-checksums` tells. Default: `true`.
    verify_checksums: bool,
    /// Flows for each worker, at about 200 bytes each. Default: 65,536.
    max_flows: usize,
    /// Buffers for each worker, from 4 to 65,536 MiB. Default: 32.
    memory_mib: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rule_files: Vec::new(),
            rules: Vec::new(),
            vars: BTreeMap::new(),
            disable_sids: Vec::new(),
            drop_sids: Vec::new(),
            midstream: false,
            verify_checksums: true,
            max_flows: 65_536,
            memory_mib: 32,
        }
    }
}

/// The settings that outlast loading.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) midstream: bool,
    pub(crate) verify_checksums: bool,
    pub(crate) max_flows: usize,
    pub(crate) memory: usize,
}

/// A variable's value, in a rule's syntax or in TOML's.
#[derive(Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "a variable must be a string, a port or a list of them"
)]
enum Value {
    Text(String),
    Port(u16),
    List(Vec<Value>),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Port(port) => port.fmt(f),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(","))
            }
        }
    }
}

impl Compile for Rules {
    type Settings = Settings;

    fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
        if settings.rule_files.is_empty() && settings.rules.is_empty() {
            return Err(loader.error("`ids` has no rules: give it `rule_files` or `rules`"));
        }
        let options = settings.options(loader)?;
        let mut load = Load::new(
            loader,
            settings.variables(loader)?,
            &settings.disable_sids,
            &settings.drop_sids,
        );
        for name in &settings.rule_files {
            load.read(loader.whole_lines(name)?)?;
        }
        load.read(loader.whole_inline_lines(&settings.rules))?;
        let rules = Self::new(load.finish(), options).map_err(|cause| loader.error(cause))?;
        loader.reserve(
            "memory_mib",
            options.memory + Ids::fixed_memory(rules.list.len()),
        );
        Ok(rules)
    }
}

impl Settings {
    fn options(&self, loader: &Loader) -> Result<Options, Error> {
        loader.reserve_table::<FlowKey, Flow>("max_flows", self.max_flows)?;
        if !MEMORY_MIB.contains(&self.memory_mib) {
            let (given, (least, most)) = (self.memory_mib, MEMORY_MIB.into_inner());
            return Err(loader.error(format!(
                "`memory_mib` is {given}: it must be from {least} to {most}"
            )));
        }
        Ok(Options {
            midstream: self.midstream,
            verify_checksums: self.verify_checksums,
            max_flows: self.max_flows,
            memory: self.memory_mib << 20,
        })
    }

    fn variables(&self, loader: &Loader) -> Result<Variables, Error> {
        let mut variables = Variables::new();
        let named = || {
            self.vars
                .iter()
                .map(|(name, value)| (name.trim_start_matches('$'), value))
        };
        named().for_each(|(name, value)| variables.define(name, &value.get_ref().to_string()));
        for (name, value) in named() {
            variables
                .check(name)
                .map_err(|cause| loader.error_at(value, cause))?;
        }
        Ok(variables)
    }
}
