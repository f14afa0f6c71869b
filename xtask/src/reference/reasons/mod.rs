//! A stage's drop reasons.
//!
//! Those that its modules define or name are found there. Those that only come back from a library,
//! as `table-full` does from `Table::insert`, are listed in the stage's doc comment:
//!
//! ```text
//! # Drop reasons from libraries
//!
//! - `truncated`, `malformed-…`: what they mean in this stage
//! ```

mod defined;

use anyhow::{Context, Result, bail, ensure};
use syn::Item;

use super::catalog::Kind;
use super::source::Source;
use super::table::Table;
use super::{LIBRARIES, STAGES, syntax};

const HEADING: &str = "# Drop reasons from libraries";

/// One item of that list.
struct Listed {
    names: Vec<String>,
    meaning: String,
}

pub(super) fn table(source: &Source, kind: &Kind<'_>) -> Result<Table> {
    let mut rows = Vec::new();
    for module in &kind.modules {
        rows.extend(defined::in_stage(module)?.iter().map(defined::Reason::row));
    }
    let listed =
        listed(source, kind).with_context(|| kind.stage.module.file.display().to_string())?;
    let used = kind.modules.iter().flat_map(|it| source.used_by(it));
    for place in used.filter(|it| {
        LIBRARIES
            .iter()
            .any(|(name, _)| *name == it.module.crate_name())
    }) {
        let reasons = defined::in_library(place.module);
        if let Some(reason) = reasons.iter().find(|it| it.constant == place.name)
            && !listed.iter().any(|it| it.names.contains(&reason.name))
            && !rows.contains(&reason.row())
        {
            rows.push(reason.row());
        }
    }
    rows.extend(
        listed
            .into_iter()
            .map(|it| [format!("`{}`", it.names.join("`, `")), it.meaning]),
    );
    Ok(Table::new(
        "drop reasons".into(),
        ["Reason", "Meaning"],
        rows,
    ))
}

pub(super) fn check_none_is_missed(source: &Source, kinds: &[Kind<'_>]) -> Result<()> {
    for module in source.modules(&STAGES) {
        let is_used = kinds.iter().any(|kind| kind.modules.contains(&module));
        ensure!(
            is_used || defined::in_stage(module)?.is_empty(),
            "{}: cannot tell whose drop reasons these are: move them to a module that the stage imports",
            module.file.display()
        );
    }
    Ok(())
}

fn listed(source: &Source, kind: &Kind<'_>) -> Result<Vec<Listed>> {
    let Some(Item::Struct(stage)) = kind.stage.module.item(&kind.stage.name) else {
        bail!("`{}` is not a struct", kind.stage.name);
    };
    let lines = syntax::doc_lines(&stage.attrs);
    let section = lines.iter().skip_while(|line| *line != HEADING).skip(1);
    let mut items: Vec<String> = Vec::new();
    for line in section
        .take_while(|it| !it.starts_with("# "))
        .filter(|it| !it.is_empty())
    {
        match items.last_mut().filter(|_| !line.starts_with("- ")) {
            Some(item) => *item = format!("{item} {line}"),
            None => items.push(line.clone()),
        }
    }
    let known: Vec<_> = source
        .modules(&LIBRARIES)
        .flat_map(defined::in_library)
        .collect();
    let read = |item: &String| {
        let parts = item.strip_prefix("- `").and_then(|it| it.split_once("`: "));
        let (names, meaning) = parts
            .with_context(|| format!("expected \"- `NAME`: MEANING\", and found \"{item}\""))?;
        let names: Vec<_> = names.split("`, `").map(str::to_owned).collect();
        for name in &names {
            let fits = |known: &str| {
                name.strip_suffix('…')
                    .map_or(name == known, |it| known.starts_with(it))
            };
            ensure!(
                known.iter().any(|it| fits(&it.name)),
                "no library has the drop reason `{name}`: correct the doc comment of `{}`",
                kind.stage.name
            );
        }
        Ok(Listed {
            names,
            meaning: meaning.to_owned(),
        })
    };
    items.iter().map(read).collect()
}
