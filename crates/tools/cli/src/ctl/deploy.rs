//! `ctl deploy`, `reload`, `rollback` and `history`.

use std::path::PathBuf;

use miette::miette;
use ravelin_control::Bundle;
use ravelin_service::Error;
use ravelin_service::api::{Rollout, Settings, Version, VersionState};
use serde_json::json;

use super::policy::{Trust, unknown};
use super::show::table;
use super::{Ctl, FIRST, Failed, Result, report_failures};
use crate::config;
use crate::render::{self, escape, lines};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The TOML file. The files that it names go with it
    config: PathBuf,
    #[command(flatten, next_help_heading = "To make a new deployment")]
    trust: Trust,
}

impl Ctl {
    pub(super) fn deploy(&self, args: &Args) -> Result {
        let bundle = config::read(&args.config)?;
        let name = self.deployment_if_any()?.unwrap_or(FIRST.into());
        let is_new = self.make_if_new(&name, &args.trust)?;
        let rollout = self
            .client
            .deploy(&name, &bundle)
            .map_err(|error| refused(error, Some(&bundle)))?;
        let token = is_new
            .then(|| self.client.create_token(&name, None))
            .transpose()?
            .map(|new| new.token);

        let mut result = json!(rollout);
        result["deployment"] = json!(name);
        result["token"] = json!(token);
        self.show(&result, |_| {
            let mut text = summary(&name, &rollout);
            if let Some(token) = &token {
                let (options, service) = (args.trust.run_options(), self.client.addresses().join(","));
                text += &format!(
                    "\nIts first enrolment token is shown only now. On the host, run this with your ports:\n\n  \
                     RAVELIN_TOKEN={} \\\n  ravelin run{options} --service {service} --port packet:eth1",
                    escape(token)
                );
            }
            text
        })?;
        Ok(report_failures(&rollout.instances))
    }

    /// A deployment is made only when a policy is given, so that a mistyped name makes none.
    pub(super) fn make_if_new(&self, name: &str, trust: &Trust) -> Result<bool> {
        let existing = self.settings(name)?;
        match (trust.policy()?, existing) {
            (Some(policy), None) => {
                self.client.set_deployment(name, &Settings::new(policy), false)?;
                render::notice!("Made the deployment `{name}`.");
                Ok(true)
            }
            (None, None) => Err(unknown(name).into()),
            (Some(policy), Some(settings)) if policy != settings.policy => Err(miette!(
                "`{name}` exists, with another policy: leave the option out, change the policy with \
                 `ravelin ctl policy set`, or name a new deployment with -d"
            )
            .into()),
            (_, Some(_)) => Ok(false),
        }
    }

    pub(super) fn roll_out(
        &self,
        call: impl FnOnce(&str) -> std::result::Result<Rollout, Error>,
    ) -> Result {
        let name = self.deployment()?;
        let rollout = call(&name).map_err(|error| refused(error, None))?;
        self.show(&rollout, |rollout| summary(&name, rollout))?;
        Ok(report_failures(&rollout.instances))
    }

    pub(super) fn history(&self) -> Result {
        let deployment = self.client.deployment(&self.deployment()?)?;
        let row = |version: &Version| {
            let mark = if Some(version.number) == deployment.current {
                "current: "
            } else {
                ""
            };
            let state = match &version.state {
                VersionState::Refused(error) => format!("refused: {error}"),
                other => format!("{other:?}").to_lowercase(),
            };
            let Version {
                number,
                created,
                author,
                file,
                ..
            } = version.clone();
            [
                number.to_string(),
                created.to_string(),
                author,
                file,
                format!("{mark}{state}"),
            ]
        };
        let result = json!({ "current": deployment.current, "versions": deployment.versions });
        self.show(&result, |_| {
            table(
                [">VERSION", "STORED", "BY", "FILE", "STATE"],
                deployment.versions.iter().map(row),
            )
        })
    }

    pub(super) fn files(&self, version: u64) -> Result {
        self.show(
            &self.client.files(&self.deployment()?, version)?,
            |bundle| {
                let others = bundle.files.iter().map(|file| {
                    format!("\n\n==> {} <==\n{}", escape(&file.name), lines(&file.text))
                });
                lines(&bundle.main.text) + &others.collect::<String>()
            },
        )
    }
}

pub(super) fn refused(error: Error, bundle: Option<&Bundle>) -> Failed {
    let Error::Config(error) = error else {
        return error.into();
    };
    render::notice!("The configuration was refused, and the one before it stays current.");
    render::config_error(&error, bundle).into()
}

/// It also prints the configuration's warnings.
pub(super) fn summary(
    name: &str,
    Rollout {
        version, instances, ..
    }: &Rollout,
) -> String {
    let reports: Vec<_> = instances
        .iter()
        .filter_map(|answer| answer.result.as_ref().ok())
        .collect();
    let head = format!("Version {version} of `{name}` is current");
    let Some(report) = reports.first() else {
        return match instances.len() {
            0 => format!(
                "{head}. No instance is connected to check it: the first to connect does, and if \
                 it finds a mistake, the version before comes back and `ravelin ctl status` says why."
            ),
            all => format!("{head}, and none of {all} connected instances runs it."),
        };
    };
    render::warnings(report);
    format!(
        "{head}, and runs on {} of {} connected instances: {}",
        reports.len(),
        instances.len(),
        render::report(report)
    )
}
