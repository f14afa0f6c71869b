//! `ravelin cas`: the owner's configuration and attestation service.

use std::path::{self, PathBuf};
use std::process::ExitCode;

use indicatif::HumanBytes;
use miette::{IntoDiagnostic, miette};
use ravelin_service::{Config, Home, Server};

use crate::{collateral, render};

const EXAMPLE: &str = "\
Example:
  ravelin cas init
  ravelin cas serve &
  ravelin ctl deploy office.toml --mode sim";

/// Run the owner's configuration and attestation service
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    /// The folder with the service's keys and cas.toml [default: ~/.ravelin/cas]
    #[arg(long, global = true, env = "RAVELIN_CAS_DIR")]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make the keys, the database and the first admin's credential
    #[command(
        after_help = "Example:\n  ravelin cas init --listen 0.0.0.0:7443 --collateral collateral/"
    )]
    Init(Settings),
    /// Serve instances and the API until interrupted. Options override cas.toml
    #[command(after_help = "Example:\n  ravelin cas serve --alerts-file eve.json")]
    Serve(Settings),
    /// Write the database to one encrypted file. The service may keep running
    #[command(after_help = "Example:\n  ravelin cas backup monday.backup")]
    Backup {
        /// The file to write
        file: PathBuf,
    },
    /// Replace the database's content with a backup's. The service must be stopped
    #[command(after_help = "Example:\n  ravelin cas restore monday.backup")]
    Restore {
        /// A file from `ravelin cas backup`
        file: PathBuf,
        /// Replace a database that holds deployments
        #[arg(long)]
        force: bool,
    },
    /// Make or renew an admin's credential, when the last one is lost or has expired
    #[command(after_help = "Example:\n  ravelin cas admin --out admin.pem")]
    Admin {
        /// The credential's name
        #[arg(default_value = "admin")]
        name: String,
        /// The file to write [default: NAME.pem in the service's folder]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Settings {
    /// The address for instances and the API [default: 127.0.0.1:7443]
    #[arg(long, value_name = "HOST[:PORT]")]
    listen: Option<String>,
    /// An SQLite file, or a postgres:// URL for replicas [default: cas.db in the folder]
    #[arg(long, value_name = "FILE|URL")]
    #[arg(env = "RAVELIN_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// Reach PostgreSQL over TLS only, trusting this certificate
    #[arg(long, value_name = "PEM")]
    database_ca: Option<PathBuf>,
    #[command(flatten)]
    collateral: collateral::Args,
    /// Also append each event to this file, as a line of JSON
    #[arg(long, value_name = "FILE")]
    events_file: Option<PathBuf>,
    /// Also append each alert to this file, as a line of EVE JSON
    #[arg(long, value_name = "FILE")]
    alerts_file: Option<PathBuf>,
}

impl Settings {
    /// Paths on the command line are relative to the shell's folder, not to the service's.
    fn apply(self, config: &mut Config) -> miette::Result<()> {
        let absolute =
            |given: Option<PathBuf>| given.map(path::absolute).transpose().into_diagnostic();
        match self.database {
            Some(url) if url.contains("://") => config.database = url,
            Some(file) => {
                config.database = path::absolute(file)
                    .into_diagnostic()?
                    .display()
                    .to_string()
            }
            None => {}
        }
        if let Some(listen) = self.listen {
            config.listen = listen;
        }
        let (given, sources) = (self.collateral.sources(), &mut config.collateral);
        sources.folder = absolute(given.folder)?.or(sources.folder.take());
        sources.server = given.server.or(sources.server.take());
        sources.server_ca = absolute(given.server_ca)?.or(sources.server_ca.take());
        config.database_ca = absolute(self.database_ca)?.or(config.database_ca.take());
        config.events_file = absolute(self.events_file)?.or(config.events_file.take());
        config.alerts_file = absolute(self.alerts_file)?.or(config.alerts_file.take());
        Ok(())
    }
}

pub(crate) fn run(args: Args) -> miette::Result<ExitCode> {
    let folder = args.dir.map_or_else(usual_folder, Ok)?;
    let open = || Home::open(&folder).into_diagnostic();
    match args.command {
        Command::Init(settings) => {
            let mut config = Config::default();
            settings.apply(&mut config)?;
            Home::init(&folder, &config).into_diagnostic()?;
            render::aside(format_args!(
                "Made a service in {}\n  \
                 keys.json  its keys. Keep a copy: no backup can be read without them\n  \
                 cas.toml   its settings\n  \
                 admin.pem  your credential for `ravelin ctl`\n\
                 Next: ravelin cas serve",
                render::path(&folder)
            ));
        }
        Command::Serve(settings) => {
            let mut home = open()?;
            settings.apply(&mut home.config)?;
            let server = Server::start(home).into_diagnostic()?;
            let address = server.address();
            if address.ip().is_loopback() {
                render::notice!(
                    "Only this machine can connect. For other hosts, name an address with --listen."
                );
            }
            render::notice!("Listening on {address}");
            server.run_until_signal().into_diagnostic()?;
        }
        Command::Backup { file } => {
            let size = HumanBytes(open()?.backup(&file).into_diagnostic()? as u64);
            render::notice!(
                "Wrote {} ({size}). Restoring it needs keys.json and cas.toml too.",
                file.display()
            );
        }
        Command::Restore { file, force } => {
            open()?.restore(&file, force).into_diagnostic()?;
            render::notice!(
                "Restored {}. Whatever was revoked after it was made, revoke again.",
                file.display()
            );
        }
        Command::Admin { name, out } => {
            let credential = open()?.issue_admin(&name).into_diagnostic()?;
            let out = out.unwrap_or_else(|| folder.join(format!("{name}.pem")));
            credential.write(&out).into_diagnostic()?;
            render::notice!("Wrote {}", out.display());
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Where a service lives unless told otherwise. `ctl` looks for its admin's credential there.
pub(crate) fn usual_folder() -> miette::Result<PathBuf> {
    let named = std::env::var_os("RAVELIN_CAS_DIR").map(PathBuf::from);
    let usual = named.or_else(|| Some(std::env::home_dir()?.join(".ravelin/cas")));
    usual.ok_or_else(|| miette!("there is no home folder: set RAVELIN_CAS_DIR"))
}
