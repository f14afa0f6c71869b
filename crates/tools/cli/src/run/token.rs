//! Where the enrolment token comes from.

use std::path::{Path, PathBuf};

use miette::{Result, miette};
use ravelin_service::bundle;

use crate::render;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// A file that holds the enrolment token; it overrides --token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The enrolment token itself; other users can see it on a command line
    #[arg(long, env = "RAVELIN_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

impl Args {
    pub(super) fn read(&self) -> Result<Option<String>> {
        let Some(path) = &self.token_file else {
            return Ok(self.token.as_deref().and_then(trimmed));
        };
        read_token(path).map(Some)
    }
}

pub(crate) fn read_token(path: &Path) -> Result<String> {
    let text = bundle::read_text(path).map_err(|it| miette!("cannot read the token in {it}"))?;
    let shown = render::path(path);
    let empty = || miette!("{shown} is empty: put the token from the service's owner in it");
    trimmed(&text).ok_or_else(empty)
}

fn trimmed(text: &str) -> Option<String> {
    let token = text.trim_start_matches('\u{feff}').trim();
    (!token.is_empty()).then(|| token.to_owned())
}
