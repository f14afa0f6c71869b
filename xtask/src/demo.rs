//! `cargo xtask demo`: builds what `ravelin demo` needs, and runs it.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use ravelin_sdk::{Build, Error};

use crate::build;
use crate::repository::{self, Repository};

/// Builds the appliance and sends traffic through it. Needs no root, hugepages or SGX
#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Passed on to `ravelin demo`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    options: Vec<OsString>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let appliance = Build::new(repository::root().join("nf-examples/appliance"));
    let mode_is_chosen =
        (arguments.options.iter()).any(|option| option.as_encoded_bytes().starts_with(b"--mode"));
    // The default mode has no use for the native executable, which would double the wait.
    let (enclave, fallback) = match appliance.clone().with_native(mode_is_chosen).image() {
        Ok(image) => (image, None),
        Err(why @ Error::NoStandardLibrary(_)) if !mode_is_chosen => {
            (appliance.native()?, Some(why))
        }
        Err(error) => return Err(error.into()),
    };
    let mut demo = Command::new(build::cli_in_profile(&Repository::read()?, "demo")?);
    demo.args(["demo", "--enclave"]).arg(enclave);
    if let Some(why) = fallback {
        eprintln!("warning: running in native mode, with no enclave, because {why}");
        demo.args(["--mode", "native"]);
    }
    repository::run(demo.args(&arguments.options))
}
