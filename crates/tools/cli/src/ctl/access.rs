//! `ctl secret`, `token` and `credential`.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use miette::miette;
use ravelin_service::Client;
use ravelin_service::api::{CredentialInfo, Grant, Role, SecretInfo, TokenInfo};
use serde_json::json;

use super::show::{or_dash, relative, table};
use super::{Ctl, Result};
use crate::config;
use crate::render::{self, escape};

#[derive(clap::Subcommand)]
pub(super) enum Secret {
    /// List their names. Nothing shows their values
    #[command(after_help = "Example:\n  ravelin ctl secret list")]
    List,
    /// Set one, for the next deploy or reload
    #[command(after_help = "Example:\n  openssl rand -hex 20 | ravelin ctl secret set branch-key")]
    Set {
        /// What the configuration calls it
        name: String,
        /// The file with its value. A final line break is left out [default: standard input]
        #[arg(long)]
        file: Option<PathBuf>,
    },
    /// Leave one out of the next deploy or reload
    #[command(after_help = "Example:\n  ravelin ctl secret delete branch-key")]
    Delete {
        /// What the configuration calls it
        name: String,
    },
}

#[derive(clap::Subcommand)]
pub(super) enum Token {
    /// List the tokens, without their values
    #[command(after_help = "Example:\n  ravelin ctl token list")]
    List,
    /// Make one and print it. It cannot be shown again
    #[command(after_help = "Example:\n  ravelin ctl token create host-1 > host-1.token")]
    Create {
        /// Such as the host's name
        name: Option<String>,
    },
    /// Revoke one, and cut off the instances that joined with it
    #[command(after_help = "Example:\n  ravelin ctl token revoke host-1")]
    Revoke {
        /// As `list` shows it
        name: String,
    },
}

#[derive(clap::Subcommand)]
pub(super) enum Credential {
    /// List the credentials, with their roles and terms
    #[command(after_help = "Example:\n  ravelin ctl credential list")]
    List,
    /// Make one, as a file that is all its holder needs. It names the service as --service does
    #[command(after_help = "Example:\n  ravelin ctl credential create prometheus --role monitor")]
    Create {
        /// Names its holder in the audit log
        name: String,
        /// What it may do
        #[arg(long)]
        role: RoleName,
        /// How many days it lasts
        #[arg(long, value_name = "N", default_value_t = 365)]
        days: u32,
        /// The file to write [default: NAME.pem]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Give one a new key and term. The old key works until the new one is first used
    #[command(after_help = "Example:\n  ravelin ctl credential renew prometheus")]
    Renew {
        /// As `list` shows it [default: your own, whose file is replaced]
        name: Option<String>,
        /// The file to write [default: NAME.pem]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Revoke one, from its next request on
    #[command(after_help = "Example:\n  ravelin ctl credential revoke prometheus")]
    Revoke {
        /// As `list` shows it
        name: String,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum RoleName {
    /// Everything
    Admin,
    /// Read status, counters, events and metrics
    Monitor,
    /// Open tunnels to the instances of one deployment
    Gateway,
    /// Attest the instances of one deployment and fetch their usage, without seeing its configuration
    Host,
}

impl Ctl {
    pub(super) fn secret(&self, command: Secret) -> Result {
        let deployment = self.deployment()?;
        match command {
            Secret::List => self.show(&self.client.secrets(&deployment)?, |secrets| {
                let row = |secret: &SecretInfo| [secret.name.clone(), relative(secret.changed)];
                table(["SECRET", "SET"], secrets.iter().map(row))
            }),
            Secret::Set { name, file } => {
                if file.is_none() && stdin().is_terminal() {
                    render::notice!("Type the value, then Enter and Ctrl-D:");
                }
                let value = config::secret(file.as_deref().unwrap_or(Path::new("/dev/stdin")))?;
                self.client.set_secret(&deployment, &name, &value)?;
                let text = format!(
                    "Set `{name}`. Instances get it with the next deploy, or `ravelin ctl reload`."
                );
                self.done(json!({ "name": name }), &text)
            }
            Secret::Delete { name } => {
                self.client.delete_secret(&deployment, &name)?;
                let text =
                    format!("Deleted `{name}`. Stored versions keep the value that they had.");
                self.done(json!({ "name": name }), &text)
            }
        }
    }

    pub(super) fn token(&self, command: Token) -> Result {
        let deployment = self.deployment()?;
        match command {
            Token::List => self.show(&self.client.tokens(&deployment)?, |tokens| {
                let row = |token: &TokenInfo| {
                    [
                        token.name.clone(),
                        relative(token.created),
                        or_dash(token.revoked.map(relative)),
                    ]
                };
                table(["TOKEN", "MADE", "REVOKED"], tokens.iter().map(row))
            }),
            Token::Create { name } => self.show(
                &self.client.create_token(&deployment, name.as_deref())?,
                |new| {
                    render::notice!(
                        "Made the token `{}` of `{deployment}`. It is shown only now:",
                        new.name
                    );
                    escape(&new.token)
                },
            ),
            Token::Revoke { name } => {
                let ids = self.client.revoke_token(&deployment, &name)?;
                let text = match ids.len() {
                    0 => format!("Revoked `{name}`. No connected instance had it."),
                    _ => format!("Revoked `{name}`, and cut off {}.", ids.join(", ")),
                };
                self.done(json!({ "name": name, "cut_off": ids }), &text)
            }
        }
    }

    pub(super) fn credential(&self, command: Credential) -> Result {
        match command {
            Credential::List => self.show(&self.client.credentials()?, |all| {
                let row = |CredentialInfo {
                               grant,
                               expires,
                               revoked,
                               ..
                           }: &CredentialInfo| {
                    let ends = revoked
                        .map_or(relative(*expires), |at| format!("revoked {}", relative(at)));
                    [
                        grant.name.clone(),
                        grant.role.to_string(),
                        or_dash(grant.deployment.as_ref()),
                        ends,
                    ]
                };
                table(
                    ["CREDENTIAL", "ROLE", "DEPLOYMENT", "ENDS"],
                    all.iter().map(row),
                )
            }),
            Credential::Create {
                name,
                role,
                days,
                out,
            } => {
                let (role, deployment) = match role {
                    RoleName::Admin => (Role::Admin, self.deployment.clone()),
                    RoleName::Monitor => (Role::Monitor, self.deployment.clone()),
                    RoleName::Gateway => (Role::Gateway, Some(self.deployment()?)),
                    RoleName::Host => (Role::Host, Some(self.deployment()?)),
                };
                let out = out.unwrap_or_else(|| format!("{name}.pem").into());
                if out.exists() {
                    return Err(
                        miette!("{} exists: name another file with --out", out.display()).into(),
                    );
                }
                let mut grant = Grant::new(&name, role, deployment.as_deref());
                grant.days = days;
                if let Err(error) = self.client.create_credential(grant)?.write(&out) {
                    // Its key is lost, and it would block the name.
                    self.client.revoke_credential(&name)?;
                    return Err(error.into());
                }
                self.wrote(&name, &out)
            }
            Credential::Renew { name, out } => {
                let own = self.client.whoami()?.grant.name;
                let name = name.unwrap_or_else(|| own.clone());
                let in_place = name == own && out.is_none();
                let usual = if in_place {
                    self.credential.clone()
                } else {
                    format!("{name}.pem").into()
                };
                let (renewed, out) = (self.client.renew_credential(&name)?, out.unwrap_or(usual));
                renewed.write(&out)?;
                if in_place {
                    // Its first use retires the old key.
                    Client::new(&renewed)?.whoami()?;
                }
                self.wrote(&name, &out)
            }
            Credential::Revoke { name } => {
                self.client.revoke_credential(&name)?;
                self.done(json!({ "name": name }), &format!("Revoked `{name}`."))
            }
        }
    }

    fn wrote(&self, name: &str, file: &Path) -> Result {
        let (file, service) = (
            file.display().to_string(),
            self.client.addresses().join(", "),
        );
        let text = format!("Wrote {file}: the credential `{name}` for the service at {service}.");
        self.done(json!({ "name": name, "file": file }), &text)
    }
}
