//! `ravelin ctl`: the service's API from the command line.

mod access;
mod attest;
mod chain;
mod deploy;
mod inspect;
mod logs;
mod policy;
mod show;
mod state;
mod status;
mod top;

use std::path::PathBuf;
use std::process::ExitCode;

use miette::{ensure, miette};
use ravelin_service::api::Answer;
use ravelin_service::{Client, Error, Home, Instances};
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::chain::{ChainArgs, deploy_chain};
use crate::render::{self, escape};
use crate::replicas;

const EXAMPLE: &str = "\
Examples:
  ravelin ctl deploy office.toml --mode sim   the first time: makes a deployment and its token
  ravelin ctl status
  ravelin ctl top
  ravelin ctl deploy office.toml              a new version, without losing a packet
  ravelin ctl trace 'tcp port 22'
  ravelin ctl events --follow
  ravelin ctl alerts --follow --json          as EVE, for a log tool";

/// The name of a first deployment that is given none.
const FIRST: &str = "default";

/// Deploy configurations, and watch and control instances
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every ctl command")]
struct Common {
    /// The deployment [default: the only one]
    #[arg(
        long,
        short,
        global = true,
        value_name = "NAME",
        env = "RAVELIN_DEPLOYMENT"
    )]
    deployment: Option<String>,
    #[command(flatten)]
    login: Login,
}

#[derive(Clone, clap::Args)]
struct Login {
    /// Your credential [default: admin.pem in ~/.ravelin/cas]
    #[arg(long, global = true, value_name = "FILE", env = "RAVELIN_CREDENTIAL")]
    credential: Option<PathBuf>,
    #[command(flatten)]
    replicas: replicas::Args,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show deployments and instances, and why one is down or was refused
    #[command(after_help = "Example:\n  ravelin ctl status -d office --all")]
    Status(status::Args),
    /// Make a configuration the current version, on running instances too
    #[command(
        after_help = "Example:\n  ravelin ctl deploy office.toml -d office --policy policy.toml"
    )]
    Deploy(deploy::Args),
    /// Deploy the current files again, with the secrets as they are now
    #[command(after_help = "Example:\n  ravelin ctl reload -d office")]
    Reload,
    /// Go back to a stored version, with the secrets that it had
    #[command(after_help = "Example:\n  ravelin ctl rollback 3")]
    Rollback {
        /// Its number [default: the last good one before the current]
        version: Option<u64>,
    },
    /// List the versions, or print the files of one
    #[command(after_help = "Examples:\n  ravelin ctl history\n  ravelin ctl history 3")]
    History {
        /// The version to print
        version: Option<u64>,
    },
    /// Watch rates, drops by reason and tables, live
    Top(top::Args),
    /// Packets, drops by reason, and heap use
    #[command(after_help = "Example:\n  ravelin ctl counters -i 3fa9")]
    Counters(Which),
    /// List the values and actions that the stages offer
    #[command(after_help = "Example:\n  ravelin ctl handlers")]
    Handlers(Which),
    /// Read one of a stage's handlers
    #[command(after_help = "Example:\n  ravelin ctl read firewall rules")]
    Read(inspect::Handler),
    /// Write one of a stage's handlers
    #[command(after_help = "Example:\n  ravelin ctl write nat flush 10.1.0.7")]
    Write(inspect::Write),
    /// Show what each stage does with the next packets that match a filter
    #[command(after_help = "Example:\n  ravelin ctl trace -c 3 'tcp port 22'")]
    Trace(logs::Trace),
    /// Show logs, panics, host violations, and instances coming and going
    #[command(after_help = "Example:\n  ravelin ctl events -n 10 --follow")]
    Events(logs::Args),
    /// Show the stages' alerts; with --json, as lines of EVE
    #[command(after_help = "Example:\n  ravelin ctl alerts --follow --json")]
    Alerts(logs::Args),
    /// Show or change which enclaves may join, and for how long
    #[command(subcommand)]
    #[command(after_help = "Example:\n  ravelin ctl policy show")]
    Policy(policy::Command),
    /// Sealed state: snapshots, standbys and their settings
    State(state::Args),
    /// Values for `{ secret = "NAME" }` in a configuration
    #[command(subcommand, alias = "secrets")]
    #[command(after_help = "Example:\n  ravelin ctl secret set branch-key --file key.txt")]
    Secret(access::Secret),
    /// Enrolment tokens, which hosts need
    #[command(subcommand, alias = "tokens")]
    #[command(after_help = "Example:\n  ravelin ctl token create host-1")]
    Token(access::Token),
    /// Credentials for admins, monitors, gateways and hosting parties
    #[command(subcommand, alias = "credentials")]
    #[command(after_help = "Example:\n  ravelin ctl credential create office --role gateway")]
    Credential(access::Credential),
    /// Get a fresh quote from running instances, and verify it on this machine
    #[command(
        after_help = "Example:\n  ravelin ctl attest --policy agreed.toml --collateral collateral/"
    )]
    Attest(attest::Args),
    /// Get signed traffic totals, and verify them on this machine
    #[command(
        after_help = "Example:\n  ravelin ctl usage --collateral collateral/ --save evidence/"
    )]
    Usage(attest::Args),
    /// Have gateways send new flows to other instances; this one keeps those that it has
    #[command(after_help = "Example:\n  ravelin ctl drain 3fa9")]
    Drain {
        /// The start of its id
        instance: String,
        /// Give it new flows again
        #[arg(long)]
        undo: bool,
    },
    /// Cut one instance off. Its host can start another until its token is revoked
    #[command(after_help = "Example:\n  ravelin ctl revoke 3fa9")]
    Revoke {
        /// The start of its id
        instance: String,
    },
    /// Delete a deployment with its versions, secrets, tokens, events and alerts
    #[command(after_help = "Example:\n  ravelin ctl delete office")]
    Delete {
        /// The deployment
        name: String,
        /// Cut off its connected instances
        #[arg(long)]
        force: bool,
    },
    /// Show who changed what
    #[command(after_help = "Example:\n  ravelin ctl audit -n 20")]
    Audit(logs::Args),
    /// Print the metrics that Prometheus would scrape
    #[command(after_help = "Example:\n  ravelin ctl metrics")]
    Metrics,
}

#[derive(clap::Args)]
struct Which {
    /// Only the instance whose id starts so [default: all that are connected]
    #[arg(long, short, value_name = "ID")]
    instance: Option<String>,
}

/// A client, and the options of every command.
struct Ctl {
    client: Client,
    /// Where the credential came from.
    credential: PathBuf,
    deployment: Option<String>,
    json: bool,
}

/// An error of any command. It exists so that `?` escapes whatever the service said.
struct Failed(miette::Report);

type Result<T = ExitCode> = std::result::Result<T, Failed>;

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self(miette!("{}", escape(&error.to_string())))
    }
}

impl From<miette::Report> for Failed {
    fn from(report: miette::Report) -> Self {
        Self(report)
    }
}

pub(crate) fn run(Args { command, common }: Args) -> miette::Result<ExitCode> {
    Ctl::new(&common.login, common.deployment)
        .and_then(|ctl| ctl.run(command))
        .map_err(|Failed(report)| report)
}

impl Ctl {
    fn new(login: &Login, deployment: Option<String>) -> Result<Self> {
        let path = login.credential.clone().map_or_else(first_admin, Ok)?;
        Ok(Self {
            client: Client::new(&login.replicas.credential(&path)?)?,
            credential: path,
            deployment,
            json: login.json,
        })
    }

    fn run(&self, command: Command) -> Result {
        match command {
            Command::Status(args) => self.status(&args),
            Command::Deploy(args) => self.deploy(&args),
            Command::Reload => self.roll_out(|name| self.client.reload(name)),
            Command::Rollback { version } => {
                self.roll_out(|name| self.client.rollback(name, version))
            }
            Command::History { version: None } => self.history(),
            Command::History {
                version: Some(version),
            } => self.files(version),
            Command::Top(args) => self.top(&args),
            Command::Counters(which) => self.counters(&which),
            Command::Handlers(which) => self.handlers(&which),
            Command::Read(args) => self.read(&args),
            Command::Write(args) => self.write(&args),
            Command::Trace(args) => self.trace(&args),
            Command::Events(args) => self.events(&args),
            Command::Alerts(args) => self.alerts(&args),
            Command::Policy(command) => self.policy(command),
            Command::State(args) => self.state(args),
            Command::Secret(command) => self.secret(command),
            Command::Token(command) => self.token(command),
            Command::Credential(command) => self.credential(command),
            Command::Attest(args) => self.attest(&args),
            Command::Usage(args) => self.usage(&args),
            Command::Drain { instance, undo } => {
                let id = (self.client).drain_instance(&self.deployment()?, &instance, !undo)?;
                let text = match undo {
                    true => format!("{id} takes new flows again."),
                    false => format!(
                        "Draining {id}: stop its host once its stages stand still in `ravelin ctl counters`."
                    ),
                };
                self.done(json!({ "instance": id, "draining": !undo }), &text)
            }
            Command::Revoke { instance } => {
                let id = self
                    .client
                    .revoke_instance(&self.deployment()?, &instance)?;
                self.done(json!({ "instance": id }), &format!("Cut off {id}."))
            }
            Command::Delete { name, force } => {
                self.client.delete_deployment(&name, force)?;
                self.done(json!({ "deployment": name }), &format!("Deleted `{name}`."))
            }
            Command::Audit(args) => self.audit(&args),
            Command::Metrics => {
                let text = self.client.metrics()?;
                self.show(&json!({ "metrics": text }), |_| render::lines(&text))
            }
        }
    }

    /// The deployment that was named, else the credential's own, else the only one.
    fn deployment(&self) -> Result<String> {
        let none =
            || miette!("there is no deployment yet: make one with `ravelin ctl deploy`").into();
        self.deployment_if_any()?.ok_or_else(none)
    }

    fn deployment_if_any(&self) -> Result<Option<String>> {
        if self.deployment.is_some() {
            return Ok(self.deployment.clone());
        }
        match self.client.deployments()?.as_slice() {
            [] => Ok(None),
            [only] => Ok(Some(only.clone())),
            names => Err(miette!(
                "there are several deployments: name one with -d ({})",
                escape(&names.join(", "))
            )
            .into()),
        }
    }

    fn ask<T>(
        &self,
        which: &Which,
        call: impl FnOnce(Instances<'_>) -> std::result::Result<T, Error>,
    ) -> Result<T> {
        Ok(call(self.client.instances(
            &self.deployment()?,
            which.instance.as_deref(),
        ))?)
    }

    /// Prints `value` as JSON, or as `text` words it. `text` escapes what needs it.
    fn show<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result {
        let text = if self.json {
            render::json(value)
        } else {
            text(value)
        };
        if !text.is_empty() {
            render::print(text)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Says in one line what was done. The JSON is an object, so that it can gain keys.
    fn done(&self, object: Value, text: &str) -> Result {
        self.show(&object, |_| escape(text))
    }

    /// Prints each instance's answer, under its id if there are several. Failures go to standard
    /// error, and make the exit code 1.
    fn show_answers<T: Serialize>(
        &self,
        answers: &Vec<Answer<T>>,
        text: impl Fn(&T) -> String,
    ) -> Result {
        self.show(answers, |answers| {
            let good = answers.iter().filter_map(|answer| {
                let text = text(answer.result.as_ref().ok()?);
                Some(if answers.len() == 1 {
                    text
                } else {
                    format!("{}\n{}", escape(&answer.instance), show::indent(&text))
                })
            });
            good.collect::<Vec<_>>().join("\n")
        })?;
        Ok(report_failures(answers))
    }
}

/// The credential that `ravelin cas init` made.
fn first_admin() -> miette::Result<PathBuf> {
    let path = crate::cas::usual_folder()?.join(Home::ADMIN);
    ensure!(
        path.exists(),
        "there is no credential: name yours with --credential, or make a service with \
         `ravelin cas init`"
    );
    Ok(path)
}

fn report_failures<T>(answers: &[Answer<T>]) -> ExitCode {
    let mut code = ExitCode::SUCCESS;
    for Answer {
        instance, result, ..
    } in answers
    {
        if let Err(error) = result {
            render::notice!("instance {instance}: {error}");
            code = ExitCode::FAILURE;
        }
    }
    code
}
