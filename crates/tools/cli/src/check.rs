//! `ravelin check`: would this image accept this configuration?

use std::path::PathBuf;
use std::process::ExitCode;

use miette::Result;
use ravelin_control::Report;
use ravelin_poller::Wiring;
use serde_json::{Value, json};

use crate::trial::{self, Trial};
use crate::{config, render, values};

/// Check a configuration and its rule files, by asking the image that would run them
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ravelin check office.toml\n  ravelin check office.toml --workers 4 --json"
)]
pub(crate) struct Args {
    /// The configuration
    config: PathBuf,
    #[command(flatten)]
    secrets: config::Secrets,
    #[command(flatten)]
    trial: trial::Args,
    /// The number of workers whose tables must fit the image's heap
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = values::workers())]
    workers: usize,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(mut args: Args) -> Result<ExitCode> {
    args.trial.workers = args.workers;
    let result = check(&args);
    if args.json {
        print_verdict(result.as_ref().map(render::report_json))?;
    }
    let report = result?;
    render::warnings(&report);
    if !args.json {
        let name = render::path(&args.config);
        render::print(format!("{name} is good: {}", render::report(&report)))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints `ok` beside the findings, or beside the `error`.
pub(crate) fn print_verdict(result: Result<Value, &miette::Report>) -> Result<()> {
    let ok = result.is_ok();
    let mut object = result.unwrap_or_else(|it| json!({ "error": render::failure_json(it) }));
    object["ok"] = ok.into();
    render::print(render::json(&object))
}

fn check(args: &Args) -> Result<Report> {
    let bundle = config::read_with(&args.config, &args.secrets)?;
    let mut trial = Trial::start(&args.trial, Wiring::Ports(Vec::new()))?;
    let report = trial.check(&bundle)?;
    trial.finish().map(|_| report)
}
