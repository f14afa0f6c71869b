//! `ctl policy`, and the options that say which enclaves to trust.

use std::path::PathBuf;

use miette::miette;
use ravelin_runner::Mode;
use ravelin_service::Error;
use ravelin_service::api::Settings;
use ravelin_verifier::Policy;

use super::show::duration;
use super::{Ctl, FIRST, Result};
use crate::image;
use crate::render::{argument, lines};
use crate::values::seconds;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print the policy, as a file that `set --policy` takes
    #[command(after_help = "Example:\n  ravelin ctl policy show > policy.toml")]
    Show,
    /// Change what is given, and attest every instance again. Makes the deployment if it is new
    #[command(after_help = "Example:\n  ravelin ctl policy set --policy policy.toml --grace 3d")]
    Set {
        #[command(flatten)]
        trust: Trust,
        /// How long an instance forwards without the service [at first: 24h]
        #[arg(long, value_name = "TIME", value_parser = seconds)]
        offline_limit: Option<u64>,
        /// How long it stays after its collateral expires or its TCB state worsens [at first: 7d]
        #[arg(long, value_name = "TIME", value_parser = seconds)]
        grace: Option<u64>,
        /// How often it is attested again [at first: 1h]
        #[arg(long, value_name = "TIME", value_parser = seconds)]
        attest_every: Option<u64>,
        /// Go ahead even if this cuts off connected instances
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Trust {
    /// Trust the image in this mode: sgx, or for tests sim or native
    #[arg(long)]
    mode: Option<Mode>,
    /// The image to trust [default: the appliance]
    #[arg(long, value_name = "SGXS")]
    enclave: Option<PathBuf>,
    /// A whole policy, in TOML or JSON, in place of those two
    #[arg(long, value_name = "FILE", conflicts_with_all = ["mode", "enclave"])]
    policy: Option<PathBuf>,
}

impl Trust {
    /// For an enclave of a chain, whose image alone is no request to trust it.
    pub(super) fn of(mode: Option<Mode>, image: Option<PathBuf>, policy: Option<PathBuf>) -> Self {
        let enclave = mode.and(image);
        Self {
            mode,
            enclave,
            policy,
        }
    }

    /// `None` if no option was given.
    pub(super) fn policy(&self) -> miette::Result<Option<Policy>> {
        if let Some(path) = &self.policy {
            return crate::verify::policy_in(path).map(Some);
        }
        if self.mode.is_none() && self.enclave.is_none() {
            return Ok(None);
        }
        // Unlike a trial's, a deployment's policy accepts a debug enclave only from a file.
        let mut policy = image::policy(self.enclave.as_deref(), self.mode.unwrap_or(Mode::Sgx))?;
        policy.allow_debug = false;
        Ok(Some(policy))
    }

    /// The same choice, as options of `ravelin run` or `ravelin chain run`.
    pub(super) fn run_options(&self) -> String {
        let mode = self.mode.map(|mode| format!(" --mode {mode}"));
        let image = self.enclave.as_deref().map(argument);
        let image = image.map(|image| format!(" --enclave {image}"));
        mode.into_iter().chain(image).collect()
    }
}

impl Ctl {
    pub(super) fn policy(&self, command: Command) -> Result {
        let Command::Set {
            trust,
            offline_limit,
            grace,
            attest_every,
            force,
        } = command
        else {
            return self.show(
                &self.client.deployment(&self.deployment()?)?.settings,
                describe,
            );
        };
        let name = self.deployment_if_any()?.unwrap_or(FIRST.into());
        let mut settings = match (self.settings(&name)?, trust.policy()?) {
            (Some(mut settings), Some(policy)) => {
                settings.policy = policy;
                settings
            }
            (Some(settings), None) => settings,
            (None, Some(policy)) => Settings::new(policy),
            (None, None) => return Err(unknown(&name).into()),
        };
        settings.offline_seconds = offline_limit.unwrap_or(settings.offline_seconds);
        settings.grace_seconds = grace.unwrap_or(settings.grace_seconds);
        settings.attest_seconds = attest_every.unwrap_or(settings.attest_seconds);
        self.show(
            &self
                .client
                .set_deployment(&name, &settings, force)?
                .settings,
            describe,
        )
    }

    /// `None` if there is no such deployment.
    pub(super) fn settings(&self, name: &str) -> Result<Option<Settings>> {
        match self.client.deployment(name) {
            Err(Error::NotFound(_)) => Ok(None),
            found => Ok(Some(found?.settings)),
        }
    }
}

pub(super) fn unknown(name: &str) -> miette::Report {
    miette!(
        "there is no deployment `{name}`: to make it, say which enclaves it trusts with --mode sgx \
         (or sim, for tests), --enclave or --policy"
    )
}

fn describe(settings: &Settings) -> String {
    let [offline, grace, attest] = [
        settings.offline_seconds,
        settings.grace_seconds,
        settings.attest_seconds,
    ]
    .map(duration);
    let policy = lines(&toml::to_string(&settings.policy).expect("a policy is a flat table"));
    format!("# offline limit {offline}, grace period {grace}, attested every {attest}\n{policy}")
}
