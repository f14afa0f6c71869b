//! What `ravelin run` and `ravelin chain run` are both told.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use ravelin_runner::{Mode, Options};

use crate::{image, values};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Host {
    /// sgx, or without any protection: sim or native
    #[arg(long, default_value = "sgx")]
    mode: Mode,
    /// The signed image; in a chain, of enclaves that name none [default: the appliance]
    #[arg(long, value_name = "SGXS")]
    enclave: Option<PathBuf>,
    /// The owner's service; name several replicas to try them in turn
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    #[arg(env = "RAVELIN_SERVICE", default_value = "127.0.0.1:7443")]
    service: Vec<String>,
}

impl Host {
    /// Checked options for one enclave. `image` overrides `--enclave`, and `fill` sets the rest.
    pub(crate) fn options(
        &self,
        image: Option<&Path>,
        fill: impl FnOnce(&mut Options) -> Result<()>,
    ) -> Result<Options> {
        let mut options = Options::new(self.mode, PathBuf::new(), "");
        options.services = self.services();
        fill(&mut options)?;
        // Finding the appliance may take a build, so mistakes are reported first.
        options.check().into_diagnostic()?;
        options.image = image::find(image.or(self.enclave.as_deref()), self.mode)?;
        Ok(options)
    }

    /// Logs that `what` has started.
    pub(crate) fn announce(&self, what: &str) {
        let (mode, services) = (self.mode, self.services().join(" or "));
        if mode != Mode::Sgx {
            tracing::warn!(
                "{mode} mode protects nothing: this host can read rules, keys and traffic"
            );
        }
        tracing::info!(
            "running {what} in {mode} mode; it forwards once {services} has configured it"
        );
    }

    fn services(&self) -> Vec<String> {
        let given = self.service.iter().map(String::as_str);
        given.map(values::service_address).collect()
    }
}
