//! The flow switch's keys.

use std::collections::HashMap;
use std::sync::Arc;

use ravelin::config::{Compile, Error, Loader, Spanned};
use serde::Deserialize;

use super::entries::Entries;
use super::flow::{self, Flow};
use super::idle::Uses;

/// About what an entry takes on each worker.
const ENTRY_BYTES: usize = 400;

/// The keys of a flow switch.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A list of [entries](#entries). Default: none.
    #[serde(default)]
    entries: Vec<Spanned<String>>,
    /// A file with one entry a line. Here and in `entries`, the output of `ovs-ofctl dump-flows`
    /// can be pasted. Default: none.
    entries_file: Option<Spanned<String>>,
}

/// The entries with which a flow switch starts.
pub struct Rules {
    pub(super) flows: Vec<Arc<Flow>>,
    pub(super) ports: usize,
    pub(super) uses: Arc<Uses>,
}

impl Compile for Rules {
    type Settings = Settings;

    fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
        let file = settings
            .entries_file
            .as_ref()
            .map(|name| loader.file_lines(name));
        let lines = loader.inline_lines(&settings.entries);
        let lines = lines.chain(file.transpose()?.into_iter().flatten());
        let ports = loader.ports().iter().count();
        let (mut flows, mut seen) = (Vec::new(), HashMap::new());
        for line in lines.filter(|line| !flow::is_heading(line.text())) {
            if flows.len() == Entries::MAX {
                return Err(line.error(Entries::FULL));
            }
            let flow = Flow::parse(line.text(), ports).map_err(|cause| line.error(cause))?;
            if let Some(first) = seen.insert((flow.matching, flow.priority), line) {
                let (file, number) = (first.file(), first.number());
                return Err(line.error(format!(
                    "{file}:{number} has the same match and priority: remove one of the two"
                )));
            }
            flows.push(Arc::new(flow));
        }
        loader.reserve("entries", flows.len() * ENTRY_BYTES);
        loader.count("flow_entries", flows.len());
        Ok(Self {
            flows,
            ports,
            uses: Arc::default(),
        })
    }
}
