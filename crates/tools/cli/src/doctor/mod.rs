//! `ravelin doctor`: what this machine has, and how to get what it lacks.

mod machine;
mod network;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result};
use ravelin_runner::Mode;
use serde::Serialize;
use serde_json::json;

use crate::render;

const AFTER: &str = "\
The exit code is 1 if something is missing without which the mode cannot run. It changes nothing.

Examples:
  ravelin doctor
  ravelin doctor --mode sim --json";

/// Check this machine, and say how to mend what it lacks
#[derive(clap::Args)]
#[command(after_help = AFTER)]
pub(crate) struct Args {
    /// The mode that it is to run: sgx, sim or native
    #[arg(long, default_value = "sgx")]
    mode: Mode,
    /// Check that enclave memory holds this image
    #[arg(long, value_name = "SGXS")]
    enclave: Option<PathBuf>,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

/// What was found, or what is wrong and its fix.
type Finding = Result<String, String>;

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    /// The mode cannot run without it.
    required: bool,
    detail: String,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let image = args.enclave.as_deref().map(ravelin_sdk::Manifest::beside);
    let image = image.transpose().into_diagnostic()?;
    let (is_sgx, system) = (args.mode == Mode::Sgx, Path::new("/sys"));
    let cpu = machine::cpu();
    let has_cpu = cpu.is_ok();
    let checks = [
        ("cpu", true, cpu),
        ("sgx-device", is_sgx, machine::device()),
        ("quoting", is_sgx, machine::quoting()),
        (
            "enclave-memory",
            false,
            machine::enclave_memory(machine::epc(), image.as_ref()),
        ),
        ("hugepages", false, network::hugepages(system)),
        ("dpdk", false, network::dpdk()),
        ("cards", false, network::cards(system)),
        ("toolchain", false, machine::toolchain()),
    ];
    let checks = checks.map(|(name, required, finding)| Check {
        name,
        ok: finding.is_ok(),
        required,
        detail: finding.unwrap_or_else(|fix| fix),
    });
    let can_run = checks.iter().all(|check| check.ok || !check.required);
    if args.json {
        let object = json!({ "mode": args.mode.name(), "ok": can_run, "checks": checks });
        render::print(render::json(&object))?;
    } else {
        for check in &checks {
            let verdict = match (check.ok, check.required) {
                (true, _) => "ok",
                (false, true) => "MISSING",
                (false, false) => "note",
            };
            let (name, detail) = (check.name, render::escape(&check.detail));
            render::print(format!("{verdict:<8}{name:<16}{detail}"))?;
        }
        let (mode, verb) = (args.mode, if can_run { "can" } else { "cannot" });
        render::print(format!(
            "\nThis machine {verb} run `ravelin run --mode {mode}`."
        ))?;
        if !can_run && has_cpu {
            render::print("For tests it can run `--mode sim`, which protects nothing.")?;
        }
    }
    Ok(if can_run {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
