//! `ravelin chain check`: would each image accept its configuration, and do the links meet?

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::process::ExitCode;

use miette::{Result, miette};
use ravelin_control::Report;
use ravelin_poller::Wiring;
use serde_json::{Value, json};

use super::Chain;
use super::wiring::{self, Part};
use crate::check::print_verdict;
use crate::config;
use crate::render::{self, escape};
use crate::trial::{self, Trial};

/// Check each enclave's configuration in its own image, and that their links meet
#[derive(clap::Args)]
pub(super) struct Args {
    /// The file that lists the enclaves
    chain: PathBuf,
    #[command(flatten)]
    secrets: config::Secrets,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(
        flatten,
        next_help_heading = "For enclaves that name no image or policy"
    )]
    trial: trial::Args,
}

/// What a chain without mistakes comes to.
struct Findings {
    reports: Vec<(String, Report)>,
    /// Those about its links, which have no place in any file.
    warnings: Vec<String>,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let result = check(args);
    if args.json {
        print_verdict(result.as_ref().map(Findings::json))?;
    }
    let (Findings { reports, warnings }, name) = (result?, render::path(&args.chain));
    for warning in warnings {
        render::notice!("warning: {name}: {warning}");
    }
    if !args.json {
        let line = |(name, report): &(String, _)| format!("\n  {name}: {}", render::report(report));
        let lines: String = reports.iter().map(line).collect();
        render::print(format!("{name} is good:{lines}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Findings {
    fn json(&self) -> Value {
        let enclaves = self.reports.iter();
        let enclaves = enclaves.map(|(name, report)| (name, render::report_json(report)));
        let warnings = self.warnings.iter().map(|cause| json!({ "cause": cause }));
        json!({ "enclaves": enclaves.collect::<Value>(), "warnings": warnings.collect::<Value>() })
    }
}

fn check(args: &Args) -> Result<Findings> {
    let chain = Chain::read(&args.chain)?;
    let reports = compile(&chain, args)?;
    reports.iter().for_each(render::warnings);
    let parts = chain.enclaves.iter().zip(&reports);
    let parts: Vec<_> = parts.map(|(it, report)| Part::new(it, report)).collect();
    let name = render::path(&args.chain);
    let warnings = wiring::check(&parts).map_err(|cause| miette!("{name}: {}", escape(&cause)))?;
    let names = chain.enclaves.into_iter().map(|it| it.name);
    let reports = names.zip(reports).collect();
    Ok(Findings { reports, warnings })
}

/// Starts one enclave for all that have the same image and number of workers.
fn compile(chain: &Chain, args: &Args) -> Result<Vec<Report>> {
    let (mut trials, mut reports) = (BTreeMap::new(), Vec::new());
    for enclave in &chain.enclaves {
        let bundle = config::read_with(&enclave.config, &args.secrets)?;
        let trial = match trials.entry((&enclave.image, enclave.workers)) {
            Entry::Occupied(running) => running.into_mut(),
            Entry::Vacant(place) => {
                let options = args.trial.for_enclave(enclave);
                place.insert(Trial::start(&options, Wiring::Ports(Vec::new()))?)
            }
        };
        reports.push(trial.check(&bundle)?);
    }
    let mut finished = trials.into_values().map(Trial::finish);
    finished.try_for_each(|result| result.map(drop))?;
    Ok(reports)
}
