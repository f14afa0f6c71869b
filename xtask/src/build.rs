//! `cargo xtask build`: the `ravelin` command and an enclave image.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ravelin_sdk::prerequisites::{self, Prerequisite};
use ravelin_sdk::{Build, Manifest};

use crate::repository::{self, Repository};

pub(crate) const DPDK: [Prerequisite; 2] = [
    Prerequisite::new("pkg-config", "pkg-config", &["--version"]),
    Prerequisite::new("libdpdk-dev", "pkg-config", &["--exists", "libdpdk"]),
];

pub(crate) const PROTOC: [Prerequisite; 1] = [Prerequisite::new(
    "protobuf-compiler",
    "protoc",
    &["--version"],
)];

/// The command's optional features, and what each needs.
const FEATURES: [(&str, &[Prerequisite]); 2] = [("dpdk", &DPDK), ("aesm", &PROTOC)];

/// Builds target/release/ravelin and a signed image, target/enclave/NAME.sgxs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cargo xtask build\n  \
    cargo xtask build ../my-function --key release.key")]
pub(crate) struct Arguments {
    /// An example under nf-examples/, or the folder of a crate
    #[arg(default_value = "appliance", value_name = "EXAMPLE or PATH")]
    enclave: PathBuf,
    /// Sign with this RSA key (3072 bits, exponent 3) in place of the development key
    #[arg(long, value_name = "PEM")]
    key: Option<PathBuf>,
    /// Build NAME-debug, whose memory the host can read
    #[arg(long)]
    debug: bool,
    /// Build NAME-lvi, hardened against Load Value Injection for CPUs before Ice Lake
    #[arg(long)]
    lvi: bool,
    /// Do not build the ravelin command
    #[arg(long)]
    enclave_only: bool,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let repository = Repository::read()?;
    let folder = locate(&repository, &arguments.enclave)?;
    if !arguments.enclave_only {
        install_optional_packages();
    }
    let build = Build::new(folder).key(arguments.key);
    let image = build.debug(arguments.debug).lvi(arguments.lvi).image()?;
    let image = gather(&repository, &image)?;
    if !arguments.enclave_only {
        eprintln!("Built {}", cli(&repository)?.display());
    }
    eprintln!("Built {}\n{}", image.display(), Manifest::beside(&image)?);
    Ok(())
}

/// Builds the `ravelin` command with every feature that this machine allows, and returns its path.
pub(crate) fn cli(repository: &Repository) -> Result<PathBuf> {
    cli_in_profile(repository, "release")
}

pub(crate) fn cli_in_profile(repository: &Repository, profile: &str) -> Result<PathBuf> {
    let mut cargo = repository::cargo();
    cargo.args(["build", "--package=ravelin-cli", "--profile", profile]);
    for (feature, needs) in FEATURES {
        if needs.iter().all(Prerequisite::is_met) {
            cargo.args(["--features", feature]);
        }
    }
    repository::run(&mut cargo)?;
    Ok(repository.target_directory.join(profile).join("ravelin"))
}

/// Only a host that runs enclaves needs these, so the build goes on without them.
pub(crate) fn install_optional_packages() {
    if let Err(why) = prerequisites::ensure(&FEATURES.map(|(_, needs)| needs).concat()) {
        eprintln!(
            "note: DPDK ports need libdpdk-dev, and quotes on SGX hardware need protobuf-compiler. \
             Building with what there is, because {why}"
        );
    }
}

fn locate(repository: &Repository, wanted: &Path) -> Result<PathBuf> {
    if let Some(example) = repository.examples().find(|one| *wanted == *one.name) {
        return Ok(example.folder().to_owned());
    }
    if !wanted.exists() {
        let names: Vec<_> = repository.examples().map(|one| &*one.name).collect();
        let (wanted, names) = (wanted.display(), names.join(", "));
        bail!("`{wanted}` is neither a folder nor an example; the examples are {names}");
    }
    Ok(wanted.to_owned())
}

/// An outside crate is built into its own target folder. This copies its files to the repository's.
fn gather(repository: &Repository, image: &Path) -> Result<PathBuf> {
    let folder = repository.target_directory.join("enclave");
    let gathered = folder.join(image.file_name().unwrap_or_default());
    if gathered != image {
        std::fs::create_dir_all(&folder)?;
        for extension in ["elf", "native", "sgxs", "sig", "json"] {
            let partial = gathered.with_extension("partial");
            std::fs::copy(image.with_extension(extension), &partial)?;
            std::fs::rename(partial, gathered.with_extension(extension))?;
        }
    }
    Ok(gathered)
}
