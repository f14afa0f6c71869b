//! A page of the manual: its title names its stages, and markers say where their tables go.

use anyhow::{Context, Result, bail, ensure};

use super::table::{self, Tables};

const START: &str = "<!-- generated: ";
const END: &str = "<!-- end -->";

/// Removes from `unplaced` the stages that the title names.
pub(super) fn take_stages(page: &str, unplaced: &mut Vec<Tables>) -> Result<Vec<Tables>> {
    let title = page.lines().next().unwrap_or_default();
    let words = title.split(['#', ' ', ',', '`']);
    let take = |kind: &str| {
        let position = unplaced
            .iter()
            .position(|it| it.kind == kind)
            .with_context(|| {
                format!("its title names `{kind}`, which is not in the catalog or has another page")
            })?;
        Ok(unplaced.remove(position))
    };
    words
        .filter(|word| !["", "and"].contains(word))
        .map(take)
        .collect()
}

pub(super) fn rewrite(page: &str, stages: &[Tables]) -> Result<String> {
    let (mut text, mut rest, mut placed) = (String::new(), page, Vec::new());
    while let Some((before, after)) = rest.split_once(START) {
        let parts = after
            .split_once(END)
            .filter(|(old, _)| !old.contains(START));
        let (old, after) = parts.with_context(|| format!("a `{START}… -->` lacks its `{END}`"))?;
        let (name, _) = old
            .split_once(" -->")
            .context("a marker lacks its ` -->`")?;
        let table = table::markdown(name, stages)
            .with_context(|| format!("there is no table `{name}`: remove its markers"))?;
        // Without the blank lines, some renderers take a marker for a part of the table.
        text += &format!("{before}{START}{name} -->\n\n{table}\n{END}");
        placed.push(name);
        rest = after;
    }
    ensure!(!stages.is_empty(), "its title names no stage");
    let mut names = stages.iter().flat_map(|it| &it.all).map(|it| &*it.name);
    if let Some(name) = names.find(|name| !placed.contains(name)) {
        bail!("a table has no place: add the lines `{START}{name} -->` and `{END}`");
    }
    Ok(text + rest)
}
