//! `ravelin new`: a crate to start from.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result, bail, miette};
use ravelin_sdk::Source;
use toml::Value;

use crate::render;

const DEPENDENCIES: [(&str, &str); 3] = [
    ("ravelin", "pipeline"),
    ("ravelin-enclave", "enclave"),
    ("ravelin-functions", "functions"),
];

/// Cargo refuses these for a program, or they would hide a crate that it uses.
const RESERVED: [&str; 9] = [
    "build",
    "core",
    "deps",
    "examples",
    "incremental",
    "ravelin",
    "serde",
    "std",
    "test",
];

const FILES: [(&str, &str); 4] = [
    ("src/main.rs", include_str!("../template/src/main.rs")),
    ("config.toml", include_str!("../template/config.toml")),
    // The versions that this release was tested with. Cargo drops those that the crate does not need.
    ("Cargo.lock", include_str!("../../../../Cargo.lock")),
    (".gitignore", "/target\n*.key\n"),
];

/// Make a crate with one function, one test and one configuration
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ravelin new my-function")]
pub(crate) struct Args {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The name of the crate and its image [default: from the folder's]
    #[arg(long)]
    name: Option<String>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let shown = render::path(&args.folder);
    let failed = |cause| miette!("cannot make a crate in {shown}: {cause}");
    let name = name(&args)?;
    let manifest = manifest(&name, &Source::find().into_diagnostic()?);
    let files = FILES.into_iter().chain([("Cargo.toml", &*manifest)]);
    if let Some((taken, _)) = files
        .clone()
        .find(|(file, _)| args.folder.join(file).symlink_metadata().is_ok())
    {
        bail!("{shown} has a {taken} already, and nothing was changed: name another folder");
    }
    fs::create_dir_all(args.folder.join("src")).map_err(failed)?;
    for (file, text) in files {
        fs::write(args.folder.join(file), text).map_err(failed)?;
    }
    render::aside(format_args!(
        "Made `{name}` in {shown}. There, try:\n  cargo test\n  ravelin build\n  \
         ravelin replay config.toml --enclave target/enclave/{name}.sgxs --in CAPTURE --trace"
    ));
    Ok(ExitCode::SUCCESS)
}

fn name(args: &Args) -> Result<String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let of_folder = || {
        let folder = std::path::absolute(&args.folder).unwrap_or_default();
        let text = folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let words = text
            .split(|letter| !is_plain(letter))
            .filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("-")
    };
    let name = args.name.clone().unwrap_or_else(of_folder);
    let is_taken = RESERVED.contains(&&*name) || DEPENDENCIES.iter().any(|(it, _)| *it == name);
    if is_taken
        || !name.starts_with(|first: char| first.is_ascii_alphabetic())
        || !name.chars().all(|letter| is_plain(letter) || letter == '-')
    {
        bail!(
            "`{}` cannot name a crate: give --name one that starts with a letter, has only letters, \
             digits, `-` and `_`, and is not cargo's or a dependency's",
            render::escape(&name)
        );
    }
    Ok(name)
}

fn manifest(name: &str, source: &Source) -> String {
    let quoted = |text: &str| Value::from(text).to_string();
    let path = |checkout: &Path, folder| checkout.join("crates/trusted").join(folder);
    let dependencies = DEPENDENCIES.map(|(package, folder)| match source {
        Source::Git { url, commit } => format!(
            "{package} = {{ git = {}, rev = {} }}\n",
            quoted(url),
            quoted(commit)
        ),
        Source::Checkout(checkout) => {
            format!(
                "{package} = {{ path = {} }}\n",
                quoted(&path(checkout, folder).to_string_lossy())
            )
        }
    });
    format!(
        "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\npublish = false\n\n\
         # The enclave's size and identity.\n\
         [package.metadata.ravelin]\nheap-size = \"256 MiB\"\nthreads = 8\nproduct-id = 0\nsvn = 0\n\n\
         [dependencies]\n{}serde = {{ version = \"1\", features = [\"derive\"] }}\n\n\
         # It belongs to no workspace around it.\n[workspace]\n",
        dependencies.concat()
    )
}
