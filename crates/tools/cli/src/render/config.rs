//! What an enclave says of a configuration that it accepts.

use ravelin_control::Report;
use serde_json::{Value, json};

use super::mistake::config_error_json;
use super::{count, escape, notice};

/// The stages and totals, in one line.
pub(crate) fn report(report: &Report) -> String {
    let names: Vec<_> = report
        .stages
        .iter()
        .map(|stage| stage.name.as_str())
        .collect();
    let mut parts = vec![names.join(" → ")];
    if !report.ports.is_empty() {
        parts.push(format!("ports: {}", report.ports.len()));
    }
    let fact =
        |(name, total): (&String, &u64)| format!("{}: {}", name.replace('_', " "), count(*total));
    parts.extend(report.facts.iter().map(fact));
    let total = |name| report.facts.get(name).copied();
    if let (Some(loaded), Some(skipped)) = (total("rules_loaded"), total("rules_skipped"))
        && let Some(permille) = (1000 * loaded).checked_div(loaded + skipped)
    {
        parts.push(format!(
            "share loaded: {}.{}%",
            permille / 10,
            permille % 10
        ));
    }
    escape(&parts.join(", "))
}

/// The totals stand at the top level, beside `stages`, `ports` and `warnings`.
pub(crate) fn report_json(report: &Report) -> Value {
    let mut object = json!(report.facts);
    object["stages"] = json!(report.stages);
    object["ports"] = json!(report.ports);
    object["warnings"] = report.warnings.iter().map(config_error_json).collect();
    object
}

pub(crate) fn warnings(report: &Report) {
    for warning in &report.warnings {
        notice!("warning: {warning}");
    }
}
