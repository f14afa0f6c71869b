//! `cargo xtask reference`: the tables of `docs/stages/`, from the stages' source.
//!
//! | Table | Comes from |
//! |---|---|
//! | Keys | the doc comments of the settings' fields. Each ends in `Default: …` or `Required…` |
//! | Handlers | the names and help texts that are given to `Handlers` |
//! | Drop reasons | each `Reason` constant and its doc comment, and the list in the stage's own doc comment |
//!
//! What cannot be read is an error, so that nothing is left out in silence.

mod catalog;
mod handlers;
mod keys;
mod page;
mod reasons;
mod source;
mod syntax;
mod table;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::catalog::Kind;
use self::source::Source;
use self::table::Tables;
use crate::repository;

const APPLIANCE: (&str, &str) = ("appliance", "nf-examples/appliance/src/main.rs");

/// The crates that hold stages.
const STAGES: [(&str, &str); 2] = [
    ("ravelin_functions", "crates/trusted/functions/src/lib.rs"),
    ("ravelin_ids", "crates/trusted/ids/src/lib.rs"),
];

/// The crates whose drop reasons a stage may pass on.
const LIBRARIES: [(&str, &str); 3] = [
    ("ravelin", "crates/trusted/pipeline/src/lib.rs"),
    ("ravelin_packet", "crates/trusted/packet/src/lib.rs"),
    ("ravelin_tunnel", "crates/trusted/tunnel/src/lib.rs"),
];

const PAGES: &str = "docs/stages";
const INDEX: &str = "docs/configuration.md";

pub(crate) fn run() -> Result<()> {
    let root = repository::root();
    for (page, text) in outdated(root)? {
        let name = page.display();
        fs::write(root.join(&page), text).with_context(|| format!("cannot write {name}"))?;
        eprintln!("rewrote {name}");
    }
    Ok(())
}

/// The pages that differ from the code, each with the text that it should have.
fn outdated(root: &Path) -> Result<Vec<(PathBuf, String)>> {
    let source = Source::read(root, [APPLIANCE].iter().chain(&STAGES).chain(&LIBRARIES))?;
    let kinds = catalog::kinds(&source)?;
    let tables = kinds
        .iter()
        .map(|kind| tables(&source, kind).with_context(|| format!("the stage `{}`", kind.name)));
    let mut unplaced = tables.collect::<Result<Vec<_>>>()?;
    reasons::check_none_is_missed(&source, &kinds)?;

    let (index, mut outdated) = (read(root, Path::new(INDEX))?, Vec::new());
    for file in pages(root)? {
        let path = Path::new(PAGES).join(&file);
        let old = read(root, &path)?;
        let new = page::take_stages(&old, &mut unplaced)
            .and_then(|stages| page::rewrite(&old, &stages))
            .with_context(|| path.display().to_string())?;
        ensure!(
            index.contains(&format!("(stages/{file})")),
            "{INDEX} has no link to stages/{file}: add a row to its table of stages"
        );
        if new != old {
            outdated.push((path, new));
        }
    }
    if let Some(Tables { kind, .. }) = unplaced.first() {
        bail!("the stage `{kind}` has no page: write {PAGES}/{kind}.md, titled `# {kind}`");
    }
    Ok(outdated)
}

fn tables(source: &Source, kind: &Kind<'_>) -> Result<Tables> {
    let mut all = keys::tables(source, kind)?;
    all.extend([handlers::table(kind)?, reasons::table(source, kind)?]);
    let kind = kind.name.clone();
    Ok(Tables { kind, all })
}

fn pages(root: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(root.join(PAGES)).context(PAGES)? {
        names.push(entry?.file_name().display().to_string());
    }
    names.retain(|name| name.ends_with(".md"));
    names.sort();
    Ok(names)
}

fn read(root: &Path, file: &Path) -> Result<String> {
    fs::read_to_string(root.join(file)).with_context(|| format!("cannot read {}", file.display()))
}
