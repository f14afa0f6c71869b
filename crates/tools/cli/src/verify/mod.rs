//! `ravelin verify`: a quote, or an instance's attestation and usage report, from files.

mod describe;
mod files;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::Timestamp;
use miette::miette;
use ravelin_evidence::{Challenge, Usage};
use ravelin_verifier::{Claims, Fault, Id, Policy, Refusal, Root, Verifier};
use serde::Serialize;

use crate::collateral;
use crate::render::{escape, json, notice, print};
pub(crate) use describe::date;
use describe::describe;
use files::{read_policy, read_quote, read_usage};

const EXAMPLES: &str = "\
Examples:
  ravelin verify quote.bin --collateral collateral/
  ravelin verify quote.bin --collateral collateral/ --policy policy.toml --json
  ravelin verify attestation.json --collateral collateral/ --nonce $NONCE --usage usage.json";

/// Check that a quote is genuine, and say what it proves
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An SGX quote, in binary or hexadecimal, or an instance's attestation in JSON
    quote: PathBuf,
    #[command(flatten)]
    collateral: collateral::Args,
    /// Check as of this time, such as 2025-06-20T10:56:11Z [default: now]
    #[arg(long, value_name = "RFC3339")]
    at: Option<Timestamp>,
    /// Also apply this policy, in TOML or JSON
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Trust the simulation root, and not Intel's. Anyone can forge such a quote
    #[arg(long, conflicts_with = "policy")]
    simulation: bool,
    /// The nonce that the attestation must answer: 64 hexadecimal digits
    #[arg(long, value_name = "HEX")]
    nonce: Option<Id<32>>,
    /// Also check that the attested instance signed this usage report
    #[arg(long, value_name = "FILE")]
    usage: Option<PathBuf>,
    /// The nonce that the usage report must answer
    #[arg(long, value_name = "HEX", requires = "usage")]
    usage_nonce: Option<Id<32>>,
    /// Print the result as JSON, even a failure
    #[arg(long)]
    json: bool,
}

/// What has been established. After a failure, it holds what was established until then.
#[derive(Default, Serialize)]
struct Findings {
    verified: bool,
    #[serde(flatten)]
    failure: Option<Failure>,
    #[serde(flatten)]
    claims: Option<Claims>,
    #[serde(flatten)]
    instance: Option<Instance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

#[derive(Serialize)]
struct Instance {
    instance_key: Id<32>,
    service_key: Id<32>,
    nonce: Id<32>,
}

impl From<Challenge> for Instance {
    fn from(challenge: Challenge) -> Self {
        Self {
            instance_key: Id(challenge.instance.0),
            service_key: Id(challenge.service.0),
            nonce: Id(challenge.nonce),
        }
    }
}

#[derive(Serialize)]
struct Failure {
    error: &'static str,
    message: String,
}

impl Failure {
    fn of_file(error: &'static str, path: &Path, cause: impl Display) -> Self {
        let message = format!("{}: {}", path.display(), cause.to_string().trim_end());
        Self { error, message }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self {
            error: refusal.fault().name(),
            message: refusal.message().into(),
        }
    }
}

pub(crate) fn run(args: Args) -> miette::Result<ExitCode> {
    let mut findings = Findings::default();
    findings.failure = check(&args, &mut findings).err();
    findings.verified = findings.failure.is_none();
    if args.json {
        print(json(&findings))?;
    } else if let Some(claims) = &findings.claims {
        print(describe(claims, &findings).trim_end())?;
    }
    match findings.failure {
        Some(Failure { error, message }) => Err(miette!("{error}: {}", escape(&message))),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// Reads a policy file, in TOML or JSON.
pub(crate) fn policy_in(path: &Path) -> miette::Result<Policy> {
    read_policy(path).map_err(|failure| miette!("{}", escape(&failure.message)))
}

/// What a verified attestation shows, for a person.
pub(crate) fn attested(claims: &Claims, challenge: Challenge) -> String {
    let findings = Findings {
        instance: Some(challenge.into()),
        ..Findings::default()
    };
    describe(claims, &findings).trim_end().into()
}

fn check(args: &Args, findings: &mut Findings) -> Result<(), Failure> {
    let (quote, challenge) = read_quote(&args.quote)?;
    if challenge.is_none() && (args.nonce.is_some() || args.usage.is_some()) {
        let cause = "a bare quote names no nonce or key: give the instance's attestation, in JSON";
        return Err(Failure::of_file("bad-attestation", &args.quote, cause));
    }
    let policy = args.policy.as_deref().map(read_policy).transpose()?;
    let root = match &policy {
        Some(policy) => policy.root(),
        None if args.simulation => Root::Simulation,
        None => Root::Intel,
    };
    let now = args.at.unwrap_or_else(Timestamp::now);
    let claims = findings
        .claims
        .insert(verifier(args)?.verify(&quote, root, now)?);
    if root == Root::Simulation {
        notice!("This quote is simulated. Anyone can forge one, so it proves nothing.");
    }
    if let Some(challenge) = challenge {
        claims
            .expect_report_data(&challenge.report_data())
            .map_err(|refusal| {
                let cause =
                    "its quote is not for its nonce and keys: ask for the attestation again";
                Failure::of_file(refusal.fault().name(), &args.quote, cause)
            })?;
        expect_nonce(&args.quote, challenge.nonce, args.nonce, "--nonce")?;
        findings.instance = Some(challenge.into());
    }
    if let Some(policy) = policy {
        policy.judge(claims)?;
    }
    if let (Some(path), Some(challenge)) = (&args.usage, challenge) {
        let usage = read_usage(path, &challenge)?;
        expect_nonce(path, usage.nonce, args.usage_nonce, "--usage-nonce")?;
        findings.usage = Some(usage);
    }
    Ok(())
}

fn verifier(args: &Args) -> Result<Verifier, Failure> {
    Verifier::new(args.collateral.sources()).map_err(|error| Failure {
        error: Fault::CollateralMissing.name(),
        message: error.to_string(),
    })
}

fn expect_nonce(
    path: &Path,
    found: [u8; 32],
    wanted: Option<Id<32>>,
    flag: &str,
) -> Result<(), Failure> {
    match wanted {
        Some(wanted) if wanted.0 != found => {
            let cause = format!(
                "it answers nonce {}, not yours: ask for a fresh one",
                Id(found)
            );
            return Err(Failure::of_file("wrong-nonce", path, cause));
        }
        Some(_) => {}
        None => notice!(
            "Without {flag}, nothing shows that {} is recent.",
            path.display()
        ),
    }
    Ok(())
}
