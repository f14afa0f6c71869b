//! Tables, and how those of the stages that share a page become one in Markdown.

/// All that is generated for one kind.
pub(super) struct Tables {
    pub kind: String,
    pub all: Vec<Table>,
}

pub(super) struct Table {
    /// As in its marker: `keys`, `keys.timeouts`, `handlers` or `drop reasons`.
    pub name: String,
    heading: Vec<&'static str>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(super) fn new<const N: usize>(
        name: String,
        heading: [&'static str; N],
        rows: Vec<[String; N]>,
    ) -> Self {
        let rows = rows.into_iter().map(Vec::from).collect();
        Self {
            name,
            heading: heading.into(),
            rows,
        }
    }
}

/// The table of this name, if a stage has it. Where the stages differ, a column says whose a row is.
pub(super) fn markdown(name: &str, stages: &[Tables]) -> Option<String> {
    let mut heading = None;
    let mut rows: Vec<(&[String], Vec<String>)> = Vec::new();
    for stage in stages {
        let kind = format!("`{}`", stage.kind);
        for table in stage.all.iter().filter(|it| it.name == name) {
            heading = Some(table.heading.clone());
            for row in &table.rows {
                match rows.iter_mut().find(|(cells, _)| cells == row) {
                    Some((_, kinds)) => kinds.push(kind.clone()),
                    None => rows.push((row, vec![kind.clone()])),
                }
            }
        }
    }
    let mut heading = heading?;
    if rows.is_empty() {
        return Some("None.\n".into());
    }
    rows.sort_by_key(|(_, kinds)| kinds.len() < stages.len());
    let differ = rows.iter().any(|(_, kinds)| kinds.len() < stages.len());
    if differ {
        heading.insert(1, "Stage");
    }
    let mut text = format!(
        "| {} |\n{}|\n",
        heading.join(" | "),
        "|---".repeat(heading.len())
    );
    for (cells, kinds) in rows {
        let mut cells: Vec<_> = cells.iter().map(|it| it.replace('|', "\\|")).collect();
        if differ {
            let is_both = stages.len() == 2 && kinds.len() == 2;
            cells.insert(
                1,
                if is_both {
                    "both".into()
                } else {
                    kinds.join(", ")
                },
            );
        }
        text += &format!("| {} |\n", cells.join(" | "));
    }
    Some(text)
}
