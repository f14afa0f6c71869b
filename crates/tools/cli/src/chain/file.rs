//! The file that lists a chain's enclaves. It holds no secret, so owner and host can share it.

use std::path::{Path, PathBuf};

use miette::{Report, Result, miette};
use ravelin_control::{Bundle, ConfigError, TextFile};
use ravelin_ports::Spec;
use ravelin_service::{api, bundle};
use serde::Deserialize;
use toml::Spanned;

use crate::render::{self, escape};
use crate::values::MAX_WORKERS;

const MAX_ENCLAVES: usize = 256;

pub(crate) struct Chain {
    pub(crate) enclaves: Vec<Enclave>,
}

/// One `[[enclave]]`. Its paths are relative to the working folder.
pub(crate) struct Enclave {
    /// That of its deployment too.
    pub(crate) name: String,
    pub(crate) config: PathBuf,
    pub(crate) image: Option<PathBuf>,
    pub(crate) policy: Option<PathBuf>,
    pub(super) ports: Vec<Spec>,
    pub(crate) workers: usize,
    pub(super) cores: Vec<usize>,
    pub(super) state: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Tokens {
    /// The folder of enrolment tokens, which has NAME.token for each enclave
    #[arg(long = "tokens", value_name = "DIR", default_value = "tokens")]
    pub(crate) folder: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    enclave: Vec<Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: Spanned<String>,
    config: Option<PathBuf>,
    image: Option<PathBuf>,
    policy: Option<PathBuf>,
    #[serde(default)]
    ports: Vec<Spanned<String>>,
    workers: Option<Spanned<usize>>,
    #[serde(default)]
    cores: Vec<usize>,
    state: Option<PathBuf>,
}

impl Chain {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text =
            bundle::read_text(path).map_err(|error| miette!("{}", escape(&error.to_string())))?;
        let name = path.display().to_string();
        let file = TextFile { name, text };
        let folder = path.parent().unwrap_or(Path::new(""));
        Self::parse(&file.text, folder).map_err(|(offset, cause)| mistake(file, offset, cause))
    }

    /// A mistake comes with its offset.
    fn parse(text: &str, folder: &Path) -> Result<Self, (usize, String)> {
        let document: Document = toml::from_str(text).map_err(|error| {
            let cause = error.message().replace(" field", " key");
            (error.span().map_or(0, |span| span.start), cause)
        })?;
        let mut enclaves: Vec<Enclave> = Vec::new();
        for table in document.enclave {
            let at = table.name.span().start;
            let enclave = table.read(folder)?;
            if enclaves.len() == MAX_ENCLAVES {
                return Err((at, format!("a chain has at most {MAX_ENCLAVES} enclaves")));
            }
            if enclaves.iter().any(|it| it.name == enclave.name) {
                return Err((at, "another enclave has this name".into()));
            }
            enclaves.push(enclave);
        }
        if enclaves.is_empty() {
            return Err((
                0,
                "it lists no enclave: write each under `[[enclave]]`".into(),
            ));
        }
        Ok(Self { enclaves })
    }
}

impl Table {
    fn read(self, folder: &Path) -> Result<Enclave, (usize, String)> {
        let name = self.name.get_ref();
        api::check_name("deployment", name)
            .map_err(|error| (self.name.span().start, error.to_string()))?;
        if let Some(count) = &self.workers
            && !(1..=MAX_WORKERS).contains(count.get_ref())
        {
            let cause = format!("an enclave has 1 to {MAX_WORKERS} workers");
            return Err((count.span().start, cause));
        }
        let port = |text: &Spanned<String>| {
            let spec = text.get_ref().parse::<Spec>();
            spec.map_err(|error| (text.span().start, error.to_string()))
        };
        let beside = |path: Option<PathBuf>| path.map(|path| folder.join(path));
        Ok(Enclave {
            name: name.clone(),
            config: folder.join(self.config.unwrap_or(format!("{name}.toml").into())),
            image: beside(self.image),
            policy: beside(self.policy),
            ports: self.ports.iter().map(port).collect::<Result<_, _>>()?,
            workers: self.workers.map_or(1, Spanned::into_inner),
            cores: self.cores,
            state: beside(self.state),
        })
    }
}

impl Tokens {
    pub(crate) fn file(&self, enclave: &Enclave) -> PathBuf {
        self.folder.join(format!("{}.token", enclave.name))
    }
}

fn mistake(main: TextFile, offset: usize, cause: String) -> Report {
    let at = bundle::locate(&main, offset);
    let bundle = Bundle {
        main,
        ..Bundle::default()
    };
    render::config_error(&ConfigError { at, cause }, Some(&bundle))
}
