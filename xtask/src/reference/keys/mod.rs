//! A stage's keys, from the fields of its settings.

mod fields;

use anyhow::{Context, Result, bail, ensure};
use syn::punctuated::Punctuated;
use syn::{Field, ImplItem, Meta, Token};

use super::catalog::Kind;
use super::source::{Place, Source};
use super::table::Table;
use super::{STAGES, syntax};

/// The stage's own table, and one for each table within it.
pub(super) fn tables(source: &Source, kind: &Kind<'_>) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    match settings(source, kind)? {
        Some(settings) => add(source, &settings, "keys".into(), &mut tables)?,
        None => tables.push(table("keys".into(), Vec::new())),
    }
    Ok(tables)
}

fn settings<'a>(source: &'a Source, kind: &Kind<'a>) -> Result<Option<Place<'a>>> {
    let (module, argument) = kind.argument;
    if syntax::mentions(argument, "NoSettings") {
        return Ok(None);
    }
    let innermost = |module, of| source.resolve(module, syntax::paths_in(of).last()?);
    let taken = innermost(module, argument).context("cannot find what its builder takes")?;
    if !syntax::mentions(argument, "Shared") {
        return Ok(Some(taken));
    }
    let settings = source.modules(&STAGES).find_map(|module| {
        module.members().find_map(|(block, item)| match item {
            ImplItem::Type(it)
                if it.ident == "Settings"
                    && innermost(module, &block.self_ty).as_ref() == Some(&taken) =>
            {
                innermost(module, &it.ty)
            }
            _ => None,
        })
    });
    let missing = || format!("cannot find the `Settings` of `{}`", taken.name);
    settings.map(Some).with_context(missing)
}

fn add(source: &Source, settings: &Place<'_>, name: String, tables: &mut Vec<Table>) -> Result<()> {
    let whose = format!("{}: `{}`", settings.module.file.display(), settings.name);
    let fields = fields::of(source, settings).with_context(|| whose.clone())?;
    let fields = fields.with_context(|| format!("{whose} does not derive `Deserialize`"))?;
    let mut rows = Vec::new();
    for field in &fields {
        let names = names(field).with_context(|| whose.clone())?;
        let (key, doc) = (&names[0], syntax::doc(&field.attrs));
        let (meaning, default) = split(&doc).with_context(|| {
            format!(
                "{whose}: the key `{key}` needs a doc comment: its meaning, then `Default: VALUE.` or `Required.`"
            )
        })?;
        rows.push([
            format!("`{}`", names.join("`, `")),
            default,
            meaning.to_owned(),
        ]);
        for path in syntax::paths_in(&field.ty) {
            if let Some(inner) = source.resolve(settings.module, path)
                && inner != *settings
                && fields::of(source, &inner)
                    .with_context(|| inner.name.clone())?
                    .is_some()
            {
                add(source, &inner, format!("{name}.{key}"), tables)?;
            }
        }
    }
    tables.push(table(name, rows));
    Ok(())
}

fn table(name: String, rows: Vec<[String; 3]>) -> Table {
    Table::new(name, ["Key", "Default", "Meaning"], rows)
}

/// A key as it is written, and then its other spellings.
fn names(field: &Field) -> Result<Vec<String>> {
    let name = field
        .ident
        .as_ref()
        .context("a field has no name")?
        .to_string();
    let mut names = vec![name.trim_start_matches("r#").to_owned()];
    for list in syntax::lists(&field.attrs, "serde") {
        let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
        for option in syn::parse::Parser::parse2(parser, list)? {
            let word = syntax::segments(option.path()).concat();
            let value = option.require_name_value().ok();
            match (&*word, value.and_then(|it| syntax::string(&it.value))) {
                ("rename", Some(name)) => names[0] = name,
                ("alias", Some(name)) => names.push(name),
                ("default" | "deserialize_with", _) => {}
                _ => bail!("cannot tell what `#[serde({word})]` makes of `{name}`"),
            }
        }
    }
    Ok(names)
}

/// The meaning and the default.
fn split(doc: &str) -> Result<(&str, String)> {
    let (meaning, default) = match (doc.rsplit_once(" Default: "), doc.rsplit_once(" Required")) {
        (Some((meaning, default)), _) => (meaning, default.to_owned()),
        (None, Some((meaning, when))) => (meaning, format!("required{when}")),
        (None, None) if doc.is_empty() => bail!("it has none"),
        (None, None) => bail!("it gives no default"),
    };
    ensure!(default.ends_with('.'), "it does not end in a full stop");
    Ok((meaning, default.trim_end_matches('.').to_owned()))
}
