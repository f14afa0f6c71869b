//! Where the holder of a credential finds the service.

use std::path::Path;

use ravelin_service::{Credential, Error};

#[derive(Clone, clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The service, or several replicas of it [default: as in the credential]
    #[arg(long, global = true, value_name = "HOST[:PORT]")]
    #[arg(env = "RAVELIN_SERVICE", value_delimiter = ',')]
    service: Vec<String>,
}

impl Args {
    /// The credential in `path`, for these addresses if any were given.
    pub(crate) fn credential(&self, path: &Path) -> Result<Credential, Error> {
        let credential = Credential::read(path)?;
        Ok(match self.service.as_slice() {
            [] => credential,
            given => credential.at(given.iter().map(|it| it.trim().into()).collect()),
        })
    }
}
