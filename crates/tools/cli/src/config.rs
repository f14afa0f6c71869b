//! Reading a configuration, and the secrets that it needs.

use std::path::{Path, PathBuf};

use miette::{Context, IntoDiagnostic, Result, ensure};
use ravelin_control::Bundle;
use ravelin_service::bundle;

use crate::render;

/// For a configuration that runs without the owner's service.
#[derive(clap::Args)]
#[group(id = "secrets")]
pub(crate) struct Secrets {
    /// Where `{ secret = "NAME" }` finds its value; can be repeated
    #[arg(long = "secret", value_name = "NAME=FILE", value_parser = name_and_file)]
    files: Vec<(String, PathBuf)>,
}

/// The configuration, with the files that it names.
pub(crate) fn read(path: &Path) -> Result<Bundle> {
    bundle::read(path).map_err(|error| render::config_error(&error, None))
}

/// As [`read`], and with the secrets.
pub(crate) fn read_with(path: &Path, secrets: &Secrets) -> Result<Bundle> {
    let mut bundle = read(path)?;
    for (name, file) in &secrets.files {
        let value = secret(file).wrap_err_with(|| format!("cannot read the secret `{name}`"))?;
        bundle.secrets.insert(name.clone(), value);
    }
    Ok(bundle)
}

/// A secret's value, without a final line break.
pub(crate) fn secret(path: &Path) -> Result<String> {
    let text = bundle::read_text(path).into_diagnostic()?;
    let value = text.trim_end_matches(['\r', '\n']);
    ensure!(!value.is_empty(), "{}: it is empty", render::path(path));
    Ok(value.into())
}

fn name_and_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, file) = text.split_once('=').ok_or("write it as NAME=FILE")?;
    Ok((name.to_owned(), file.into()))
}
