//! The DNS cache's keys.

use ravelin::Side;
use ravelin::config::{Compile, Error, Loader, Spanned};
use serde::Deserialize;

use super::answers::Answers;
use super::zone::Zone;
use super::{Asked, Exchange};

const ANSWERS: usize = 16_384;
const MAX_TTL: u32 = 86_400;

/// The keys of a DNS cache.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The side from which queries come. Answers are learnt only from the other side, so `replay`
    /// needs `--inside`. Default: `"inside"`.
    #[serde(default)]
    clients: Side,
    /// The answers that each worker keeps, at about 450 bytes each. Default: 16,384.
    max_answers: Option<usize>,
    /// The most seconds for which one is kept. With 0, only static records are served.
    /// Default: 86,400.
    max_ttl: Option<u32>,
    /// A list of [static records](#static-records). Default: none.
    #[serde(default)]
    records: Vec<Spanned<String>>,
    /// A list of files with one static record a line. Default: none.
    #[serde(default)]
    record_files: Vec<Spanned<String>>,
}

/// A DNS cache's limits and static records.
pub struct Rules {
    pub(super) clients: Side,
    pub(super) max_answers: usize,
    pub(super) max_ttl: u32,
    pub(super) zone: Zone,
}

impl Compile for Rules {
    type Settings = Settings;

    fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
        let max_answers = settings.max_answers.unwrap_or(ANSWERS);
        loader.reserve_table::<Exchange, Asked>("max_answers", max_answers)?;
        loader.reserve("max_answers", Answers::memory(max_answers));
        let files = settings
            .record_files
            .iter()
            .map(|name| loader.file_lines(name));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        let lines = loader.inline_lines(&settings.records);
        let zone = Zone::read(lines.chain(files.into_iter().flatten()))?;
        loader.count("dns_names", zone.len());
        Ok(Self {
            clients: settings.clients,
            max_answers,
            max_ttl: settings.max_ttl.unwrap_or(MAX_TTL),
            zone,
        })
    }
}
