//! `ctl attest` and `ctl usage`. They verify here, so they need not trust the service.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use miette::{IntoDiagnostic, miette};
use ravelin_evidence::{SignedUsage, Usage};
use ravelin_service::Error;
use ravelin_service::api::{Answer, UsageReport};
use ravelin_verifier::{Attestation, Claims, Policy, Root, Verifier};
use serde::Serialize;

use super::show::table;
use super::{Ctl, Result, Which, report_failures};
use crate::render::{self, count};
use crate::{collateral, verify};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    which: Which,
    /// The policy to apply [default: the deployment's, if your credential may read it]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Trust the simulation root, and not Intel's. Anyone can forge such a quote
    #[arg(long, conflicts_with = "policy")]
    simulation: bool,
    #[command(flatten)]
    collateral: collateral::Args,
    /// Keep the evidence in this folder, as files for `ravelin verify`
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

#[derive(Serialize)]
struct Attested {
    claims: Claims,
    attestation: Attestation,
}

#[derive(Serialize)]
struct Metered {
    /// Whether the report answers this request. Otherwise it is the last that the service stored.
    fresh: bool,
    usage: Usage,
    report: SignedUsage,
    #[serde(flatten)]
    attested: Attested,
}

struct Judge<'a> {
    args: &'a Args,
    verifier: Verifier,
    policy: Option<Policy>,
    root: Root,
    nonce: [u8; 32],
}

impl Ctl {
    pub(super) fn attest(&self, args: &Args) -> Result {
        let judge = self.judge(args)?;
        let answers = self.ask(&args.which, |instances| instances.attest(judge.nonce))?;
        let check = |id: &str, attestation: Attestation| {
            if attestation.challenge().nonce != judge.nonce {
                return Err(refused(
                    "the quote answers another request, so it may be old",
                ));
            }
            judge.attested(id, attestation)
        };
        let answers = answers
            .into_iter()
            .map(|answer| answer.and_then(check))
            .collect();
        self.show_answers(
            &answers,
            |Attested {
                 claims,
                 attestation,
             }| verify::attested(claims, attestation.challenge()),
        )
    }

    pub(super) fn usage(&self, args: &Args) -> Result {
        let judge = self.judge(args)?;
        let answers = self.ask(&args.which, |instances| instances.usage(judge.nonce))?;
        let answers: Vec<_> = answers
            .into_iter()
            .map(|answer| answer.and_then(|id, it| judge.metered(id, it)))
            .collect();
        let row = |answer: &Answer<Metered>| {
            let Metered { fresh, usage, .. } = answer.result.as_ref().ok()?;
            let [start, end] = [usage.start, usage.end].map(verify::date);
            let [a, b, c, d] = [
                usage.rx_packets,
                usage.rx_bytes,
                usage.tx_packets,
                usage.tx_bytes,
            ]
            .map(count);
            Some([
                answer.instance.clone(),
                start,
                end,
                a,
                b,
                c,
                d,
                if *fresh { "fresh" } else { "its last" }.into(),
            ])
        };
        let headings = [
            "INSTANCE",
            "FROM",
            "TO",
            ">RX PACKETS",
            ">RX BYTES",
            ">TX PACKETS",
            ">TX BYTES",
            "REPORT",
        ];
        self.show(&answers, |answers| {
            table(headings, answers.iter().filter_map(row))
        })?;
        Ok(report_failures(&answers))
    }

    fn judge<'a>(&self, args: &'a Args) -> Result<Judge<'a>> {
        let policy = match &args.policy {
            Some(path) => Some(verify::policy_in(path)?),
            None if args.simulation => None,
            None => match self.client.deployment(&self.deployment()?) {
                Err(Error::Forbidden(_)) => None,
                deployment => Some(deployment?.settings.policy),
            },
        };
        let usual = if args.simulation {
            Root::Simulation
        } else {
            Root::Intel
        };
        let root = policy.as_ref().map_or(usual, Policy::root);
        if policy.is_none() {
            render::notice!(
                "Without --policy, any enclave passes: compare its MRENCLAVE with the image's yourself."
            );
        }
        if root == Root::Simulation {
            render::notice!(
                "Simulated quotes are trusted. Anyone can forge one, so they prove nothing."
            );
        }
        if let Some(folder) = &args.save {
            fs::create_dir_all(folder).map_err(|error| miette!("{}: {error}", folder.display()))?;
        }
        let (verifier, nonce) = (
            Verifier::new(args.collateral.sources()).into_diagnostic()?,
            ravelin_evidence::random().into_diagnostic()?,
        );
        Ok(Judge {
            args,
            verifier,
            policy,
            root,
            nonce,
        })
    }
}

impl Judge<'_> {
    fn attested(&self, id: &str, attestation: Attestation) -> std::result::Result<Attested, Error> {
        let challenge = attestation.challenge();
        if id != format!("{:.16}", challenge.instance) {
            return Err(refused("the quote is another instance's"));
        }
        let claims = self
            .verifier
            .verify(attestation.quote(), self.root, Timestamp::now())
            .map_err(refused)?;
        claims
            .expect_report_data(&challenge.report_data())
            .map_err(refused)?;
        self.policy
            .iter()
            .try_for_each(|policy| policy.judge(&claims))
            .map_err(refused)?;
        self.save(&format!("{id}.attestation.json"), &attestation)?;
        Ok(Attested {
            claims,
            attestation,
        })
    }

    fn metered(
        &self,
        id: &str,
        UsageReport {
            report,
            attestation,
            ..
        }: UsageReport,
    ) -> std::result::Result<Metered, Error> {
        let (usage, challenge) = (*report.check().map_err(refused)?, attestation.challenge());
        if (usage.instance_key, usage.service_key) != (challenge.instance, challenge.service) {
            return Err(refused("the report is not signed by the attested key"));
        }
        let attested = self.attested(id, attestation)?;
        self.save(&format!("{id}.usage.{}.json", usage.service_time), &report)?;
        Ok(Metered {
            fresh: usage.nonce == self.nonce,
            usage,
            report,
            attested,
        })
    }

    fn save(&self, name: &str, evidence: &impl Serialize) -> std::result::Result<(), Error> {
        let Some(folder) = &self.args.save else {
            return Ok(());
        };
        let (path, json) = (
            folder.join(name),
            serde_json::to_vec_pretty(evidence).expect("plain data"),
        );
        let write = || {
            let file = tempfile::NamedTempFile::new_in(folder)?;
            fs::write(&file, json)?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(|error: std::io::Error| {
            Error::Internal(format!("{}: {error}", path.display()))
        })
    }
}

fn refused(why: impl ToString) -> Error {
    Error::Invalid(why.to_string())
}
