//! An enclave with a throw-away service, for the commands in which one person is owner and host.
//!
//! The enclave is attested and configured exactly as in production.

use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::{IntoDiagnostic, Report, Result, miette};
use ravelin_control::{Bundle, Configuration, Counters, Event, Request, Response};
use ravelin_poller::{State, Wiring};
use ravelin_runner::{Mode, Options, Summary};
use ravelin_service::{Error, local};
use ravelin_verifier::Policy;

use crate::{collateral, render};

const GLANCE: Duration = Duration::from_millis(100);

#[derive(Clone, clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The signed image [default: the appliance]
    #[arg(long, value_name = "SGXS")]
    enclave: Option<PathBuf>,
    /// sgx, which needs --collateral or --pccs; or without any protection: sim or native
    #[arg(long, default_value = "sim", requires_if("sgx", "sources"))]
    pub(crate) mode: Mode,
    /// An attestation policy, in TOML or JSON [default: this image, on an up-to-date platform]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    collateral: collateral::Args,
    #[arg(skip = 1_usize)]
    pub(crate) workers: usize,
}

/// An attested enclave whose poller is paused.
pub(crate) struct Trial {
    /// Dropped first, so that the enclave does not complain of losing its owner.
    pub(crate) host: ravelin_runner::Instance,
    pub(crate) owner: local::Instance,
}

impl Args {
    /// With what a chain says of one of its enclaves.
    pub(crate) fn for_enclave(&self, enclave: &crate::chain::Enclave) -> Self {
        Self {
            enclave: enclave.image.clone().or(self.enclave.clone()),
            policy: enclave.policy.clone().or(self.policy.clone()),
            workers: enclave.workers,
            ..self.clone()
        }
    }

    pub(crate) fn image(&self) -> Result<PathBuf> {
        crate::image::find(self.enclave.as_deref(), self.mode)
    }

    fn policy(&self, image: &Path) -> Result<Policy> {
        if let Some(path) = &self.policy {
            return crate::verify::policy_in(path);
        }
        crate::image::policy(Some(image), self.mode)
    }

    /// Says so, unless the enclave is a real one. `doing` is a word such as `Replaying`.
    pub(crate) fn warn_of_mode(&self, doing: &str) {
        if self.mode != Mode::Sgx {
            render::notice!("{doing} in {} mode, which protects nothing", self.mode);
        }
    }
}

impl Trial {
    pub(crate) fn start(args: &Args, wiring: Wiring) -> Result<Self> {
        let image = args.image()?;
        let mut service = local::Service::start(args.policy(&image)?, args.collateral.sources())
            .into_diagnostic()?;
        let mut options = Options::new(args.mode, image, service.address());
        options.token = Some(service.token().to_owned());
        (options.workers, options.paused) = (args.workers, true);
        let host = ravelin_runner::Instance::start(&options, wiring).into_diagnostic()?;
        for _ in 0..Duration::from_secs(120).as_millis() / GLANCE.as_millis() {
            if let Some(owner) = service.accept(GLANCE).into_diagnostic()? {
                return Ok(Self { host, owner });
            }
            if host.wait(Duration::ZERO) {
                host.stop().into_diagnostic()?;
                break;
            }
        }
        Err(miette!(
            "the enclave did not attest itself: run again with --verbose"
        ))
    }

    /// Compiles `bundle` in the enclave, and shows its warnings. With `replay`, it then runs.
    pub(crate) fn configure(
        &mut self,
        bundle: &Bundle,
        replay: bool,
    ) -> Result<ravelin_control::Report> {
        let request = Request::Configure(Configuration {
            bundle: bundle.clone(),
            version: 1,
            rollback: false,
            offline_seconds: 60,
            replay,
        });
        self.compile(request, bundle).inspect(render::warnings)
    }

    /// Compiles `bundle` in the enclave, which goes on as it was.
    pub(crate) fn check(&mut self, bundle: &Bundle) -> Result<ravelin_control::Report> {
        self.compile(Request::Check(bundle.clone()), bundle)
    }

    fn compile(&mut self, request: Request, bundle: &Bundle) -> Result<ravelin_control::Report> {
        match self.owner.request(request, show) {
            Ok(Response::Report(report)) => Ok(report),
            Ok(_) => Err(miette!("the enclave's answer is not a report")),
            Err(error) => Err(self.explain(error, Some(bundle))),
        }
    }

    /// Sends any other request. `on_event` first gets the events that came before its answer.
    pub(crate) fn ask(
        &mut self,
        request: Request,
        on_event: impl FnMut(Event),
    ) -> Result<Response> {
        self.owner
            .request(request, on_event)
            .map_err(|error| self.explain(error, None))
    }

    /// Sends a `Counters` or a `Drain`.
    pub(crate) fn count(
        &mut self,
        request: Request,
        on_event: impl FnMut(Event),
    ) -> Result<Counters> {
        match self.ask(request, on_event)? {
            Response::Counters(counters) => Ok(counters),
            _ => Err(miette!("the enclave's answer is not its counters")),
        }
    }

    /// Ends the enclave, and completes the output files.
    pub(crate) fn finish(self) -> Result<Summary> {
        self.host.stop().into_diagnostic()
    }

    /// Ends the enclave after its last `answer`. A port or a capture that fails also ends it, and
    /// then that is the cause to give.
    pub(crate) fn finish_after<T>(self, answer: Result<T>) -> Result<T> {
        if answer.is_ok() || self.host.poller().wait(Duration::ZERO) == State::Failed {
            self.finish()?;
        }
        answer
    }

    /// Where the enclave has gone, only its host can say why.
    fn explain(&mut self, error: Error, bundle: Option<&Bundle>) -> Report {
        match error {
            Error::Config(error) => render::config_error(&error, bundle),
            Error::Unavailable(_) if self.host.wait(Duration::from_secs(5)) => {
                miette!(
                    "{}",
                    self.host.failure().unwrap_or_else(|| error.to_string())
                )
            }
            other => miette!("{}", render::escape(&other.to_string())),
        }
    }
}

/// Shows an event as a notice.
pub(crate) fn show(event: Event) {
    render::aside(render::event(&event.kind));
}
