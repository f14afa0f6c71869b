//! `ravelin chain run`: the host's side of several enclaves, in one process.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result, miette};
use ravelin_poller::Wiring;
use ravelin_ports::Spec;
use ravelin_runner::{Error, Exit, Instance, Options, StateFile};

use super::{Chain, Enclave, Tokens};
use crate::render::escape;
use crate::run::{Host, Summary, read_token};
use crate::signals::Signals;

const EXAMPLE: &str = "Example:\n  ravelin chain run chain.toml --service cas.example.org:7443";
const GLANCE: Duration = Duration::from_millis(50);
/// The pause before a restart starts at the first, and doubles up to the second. An enclave that
/// has run for longer than that starts afresh.
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));

/// Run the enclaves in this process, and start again any that fails
#[derive(clap::Args)]
#[command(after_help = format!("{}\n\n{EXAMPLE}", Spec::HELP))]
pub(super) struct Args {
    /// The file that lists the enclaves
    chain: PathBuf,
    /// Run only these [default: all]
    #[arg(value_name = "NAME")]
    only: Vec<String>,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    tokens: Tokens,
    /// Print each enclave's totals as a line of JSON
    #[arg(long)]
    json: bool,
}

/// One enclave, and how to start it.
struct Member<'a> {
    enclave: &'a Enclave,
    options: Options,
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let chain = Chain::read(&args.chain)?;
    let is_listed = |name: &&String| chain.enclaves.iter().any(|it| it.name == **name);
    if let Some(name) = args.only.iter().find(|name| !is_listed(name)) {
        let names: Vec<_> = chain.enclaves.iter().map(|it| it.name.as_str()).collect();
        let (name, names) = (escape(name), names.join(", "));
        return Err(miette!("the chain has no enclave `{name}`: it has {names}"));
    }
    let chosen = chain.enclaves.iter();
    let chosen = chosen.filter(|it| args.only.is_empty() || args.only.contains(&it.name));
    let members = chosen.map(|it| Member::new(it, args).map_err(|error| named(it, &error)));
    let members = members.collect::<Result<Vec<_>>>()?;

    let mut started = Vec::new();
    for member in &members {
        let signals = Signals::catch().into_diagnostic()?;
        let instance = member.start().map_err(|it| named(member.enclave, &it))?;
        started.push((member, instance, signals));
    }
    (args.host).announce(&format!("a chain of {} enclave(s)", members.len()));
    let all_well = thread::scope(|scope| {
        let spawn = |(member, instance, signals)| {
            scope.spawn(move || Member::keep(member, instance, &signals))
        };
        let threads: Vec<_> = started.into_iter().map(spawn).collect();
        let endings = threads.into_iter().map(|it| it.join().unwrap_or(false));
        endings.filter(|ended_well| !ended_well).count() == 0
    });
    Ok(ExitCode::from(u8::from(!all_well)))
}

impl<'a> Member<'a> {
    fn new(enclave: &'a Enclave, args: &Args) -> Result<Self> {
        if enclave.ports.is_empty() {
            return Err(miette!("it has no `ports`: list one for each `[[port]]`"));
        }
        let options = args.host.options(enclave.image.as_deref(), |options| {
            options.token = Some(read_token(&args.tokens.file(enclave))?);
            (options.workers, options.cores) = (enclave.workers, enclave.cores.clone());
            let state = enclave.state.as_ref().map(|it| StateFile::new(it, None));
            options.state = state.transpose().into_diagnostic()?;
            Ok(())
        })?;
        Ok(Self {
            enclave,
            options,
            json: args.json,
        })
    }

    fn start(&self) -> Result<Instance> {
        let ports = self.enclave.ports.iter().map(Spec::open);
        let ports = ports.collect::<Result<_, _>>().into_diagnostic()?;
        Instance::start(&self.options, Wiring::Ports(ports)).into_diagnostic()
    }

    /// Keeps the enclave running until host or owner ends it. Returns whether it ended well.
    fn keep(&self, first: Instance, signals: &Signals) -> bool {
        let (name, mut pause) = (&self.enclave.name, BACK_OFF.0);
        let mut next: Result<_> = Ok(first);
        loop {
            let began = Instant::now();
            let (cause, is_final) = match next.map(|instance| self.watch(instance, signals)) {
                Ok(Ok(())) => return true,
                Ok(Err(error)) => {
                    let is_refused = matches!(error, Error::Exited(Exit::Refused));
                    (error.to_string(), is_refused)
                }
                Err(error) => (error.to_string(), false),
            };
            tracing::error!("`{name}`: {cause}");
            if began.elapsed() > BACK_OFF.1 {
                pause = BACK_OFF.0;
            }
            if is_final || is_stopped_within(pause, signals) {
                return false;
            }
            tracing::info!("starting `{name}` again");
            (next, pause) = (self.start(), BACK_OFF.1.min(pause * 2));
        }
    }

    fn watch(&self, instance: Instance, signals: &Signals) -> Result<(), Error> {
        let print = |summary: &Summary| summary.print_named(&self.enclave.name, self.json);
        let (summary, stopped) = crate::run::watch(instance, self.options.mode, signals, print);
        if let Err(error) = print(&summary) {
            tracing::error!("{error}");
        }
        stopped
    }
}

fn is_stopped_within(pause: Duration, signals: &Signals) -> bool {
    let began = Instant::now();
    while !signals.stop.load(Relaxed) && began.elapsed() < pause {
        thread::sleep(GLANCE);
    }
    signals.stop.load(Relaxed)
}

fn named(enclave: &Enclave, error: &miette::Report) -> miette::Report {
    miette!("`{}`: {error}", enclave.name)
}
