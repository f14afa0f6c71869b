//! `ravelin build`: a crate becomes a signed image.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result};
use ravelin_sdk::{Build, Manifest};

use crate::render;

/// Build a crate into a signed image, target/enclave/NAME.sgxs
#[derive(clap::Args)]
#[command(after_help = "\
The enclave's size and identity come from [package.metadata.ravelin] in Cargo.toml:
heap-size, stack-size, threads, product-id and svn.

Examples:
  ravelin build
  ravelin build my-function --key release.key")]
pub(crate) struct Args {
    /// The crate's folder
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Sign with this RSA key (3072 bits, exponent 3) in place of the development key
    #[arg(long, value_name = "PEM")]
    key: Option<PathBuf>,
    /// Build NAME-debug, whose memory the host can read
    #[arg(long)]
    debug: bool,
    /// Build NAME-lvi, hardened against Load Value Injection for CPUs before Ice Lake
    #[arg(long)]
    lvi: bool,
    /// Leave out the native executable, which halves the time
    #[arg(long)]
    no_native: bool,
    /// Print the image's path and manifest as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let build = Build::new(args.path).key(args.key);
    let build = build.debug(args.debug).lvi(args.lvi);
    let image = build
        .with_native(!args.no_native)
        .image()
        .into_diagnostic()?;
    let manifest = Manifest::beside(&image).into_diagnostic()?;
    render::print(describe(&image, &manifest, args.json)?)?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn describe(image: &Path, manifest: &Manifest, as_json: bool) -> Result<String> {
    if !as_json {
        return Ok(format!("{}\n{manifest}", render::path(image)));
    }
    let mut json = serde_json::to_value(manifest).into_diagnostic()?;
    json["image"] = image.to_string_lossy().into();
    Ok(render::json(&json))
}
