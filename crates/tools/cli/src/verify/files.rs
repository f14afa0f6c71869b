//! The files that `ravelin verify` reads.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use ravelin_evidence::{Challenge, SignedUsage, Usage};
use ravelin_service::bundle;
use ravelin_verifier::{Attestation, Policy};

use super::Failure;
use crate::render::with_hint;

/// Far above any real quote or report.
const MAX_FILE: u64 = 2 << 20;

/// A file's bytes, without a byte-order mark.
fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let fail = |cause: &dyn Display| Failure::of_file("unreadable-file", path, cause);
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| fail(&error))? as u64 > MAX_FILE {
        return Err(fail(&"over 2 MiB, so it is not a quote or a report"));
    }
    Ok(bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&bytes)
        .into())
}

fn is_json(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().starts_with(b"{")
}

pub(super) fn read_quote(path: &Path) -> Result<(Vec<u8>, Option<Challenge>), Failure> {
    let bytes = read(path)?;
    if is_json(&bytes) {
        let file: Attestation = serde_json::from_slice(&bytes).map_err(|error| {
            Failure::of_file(
                "bad-attestation",
                path,
                format!("not a quote or an attestation: {error}"),
            )
        })?;
        return Ok((file.quote().into(), Some(file.challenge())));
    }
    let digits: Vec<_> = bytes
        .iter()
        .copied()
        .filter(|c| !c.is_ascii_whitespace())
        .collect();
    let decoded = hex::decode(digits.strip_prefix(b"0x").unwrap_or(&digits));
    Ok((decoded.unwrap_or(bytes), None))
}

pub(super) fn read_policy(path: &Path) -> Result<Policy, Failure> {
    let text = bundle::read_text(path).map_err(|error| Failure {
        error: "unreadable-file",
        message: error.to_string(),
    })?;
    let policy = if is_json(text.as_bytes()) {
        serde_json::from_str(&text).map_err(|error| error.to_string())
    } else {
        toml::from_str(&text).map_err(|error| match error.span() {
            Some(span) => {
                let row = text[..span.start].matches('\n').count();
                let line = text.lines().nth(row).unwrap_or_default();
                format!("line {}: {}", row + 1, with_hint(error.message(), line))
            }
            None => error.message().into(),
        })
    };
    policy.map_err(|cause| Failure::of_file("bad-policy", path, cause))
}

pub(super) fn read_usage(path: &Path, attested: &Challenge) -> Result<Usage, Failure> {
    let fail = |cause: &dyn Display| Failure::of_file("bad-usage-report", path, cause);
    let signed: SignedUsage = serde_json::from_slice(&read(path)?).map_err(|error| fail(&error))?;
    let usage = *signed.check().map_err(|error| fail(&error))?;
    if (usage.instance_key, usage.service_key) != (attested.instance, attested.service) {
        let cause = format!(
            "it is signed by instance {}, which is not the attested one: each start has a new \
             key, so use that instance's attestation",
            usage.instance_key
        );
        return Err(Failure::of_file("wrong-instance", path, cause));
    }
    Ok(usage)
}
