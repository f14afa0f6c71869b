//! The options that say where Intel's collateral comes from.

use std::path::PathBuf;

use ravelin_verifier::Sources;

#[derive(Clone, clap::Args)]
#[group(id = "sources")]
pub(crate) struct Args {
    /// A folder of Intel's collateral, for quotes from SGX hardware
    #[arg(long, value_name = "DIR")]
    collateral: Option<PathBuf>,
    /// Fetch the collateral from this PCCS, or from Intel's PCS
    #[arg(long, value_name = "URL")]
    pccs: Option<String>,
    /// The certificate of the authority behind the PCCS's own
    #[arg(long, value_name = "PEM", requires = "pccs")]
    pccs_ca: Option<PathBuf>,
}

impl Args {
    pub(crate) fn sources(&self) -> Sources {
        let mut sources = Sources::default();
        sources.folder.clone_from(&self.collateral);
        sources.server.clone_from(&self.pccs);
        sources.server_ca.clone_from(&self.pccs_ca);
        sources
    }
}
