//! The fields of a struct that is read from TOML, whether it is written out or made by macros.

use anyhow::{Context, Result, bail, ensure};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::{Field, FieldsNamed, Item, Macro};

use crate::reference::source::{Place, Source};
use crate::reference::{STAGES, syntax};

/// `None` for a type that is not a table of fixed keys.
pub(super) fn of(source: &Source, place: &Place<'_>) -> Result<Option<Vec<Field>>> {
    match place.module.item(&place.name) {
        Some(Item::Struct(it)) if it.semi_token.is_none() => {
            let has =
                |list, word| syntax::lists(&it.attrs, list).any(|it| syntax::has_word(it, word));
            for word in ["rename_all", "transparent", "from", "try_from"] {
                ensure!(
                    !has("serde", word),
                    "cannot tell what `#[serde({word})]` makes of its keys"
                );
            }
            Ok(has("derive", "Deserialize").then(|| it.fields.iter().cloned().collect()))
        }
        Some(Item::Macro(it)) => of_call(source, &it.mac).map(Some),
        _ => Ok(None),
    }
}

/// For `declare!(Name { FIELDS })`: the fields that the macro adds, and then those.
fn of_call(source: &Source, call: &Macro) -> Result<Vec<Field>> {
    let name = syntax::segments(&call.path).pop().unwrap_or_default();
    let own = braces(call.tokens.clone());
    let own = own.with_context(|| format!("expected `{name}!(Name {{ FIELDS }})`"))?;
    Ok([added_by(source, &name)?, parse(&own)?].concat())
}

fn added_by(source: &Source, name: &str) -> Result<Vec<Field>> {
    let mut items = source.modules(&STAGES).flat_map(|module| &module.items);
    let rules = items.find_map(|item| match item {
        Item::Macro(it) if it.ident.as_ref().is_some_and(|it| it == name) => Some(&it.mac.tokens),
        _ => None,
    });
    let body = rules.cloned().and_then(braces);
    let body = body.with_context(|| format!("cannot find the macro `{name}`"))?;
    let tokens: Vec<_> = body.stream().into_iter().collect();
    // It declares `struct $name { … }`, or hands `$name { … }` on to another macro.
    for (at, token) in tokens.iter().enumerate() {
        let after = &tokens[at + 1..];
        if syntax::is_word(token, "struct")
            && let Some(fields) = braces(after.iter().cloned().collect())
        {
            return parse(&fields);
        }
        if let [TokenTree::Punct(bang), TokenTree::Group(arguments), ..] = after
            && bang.as_char() == '!'
            && let Some(fields) = braces(arguments.stream())
        {
            return Ok([parse(&fields)?, added_by(source, &token.to_string())?].concat());
        }
    }
    bail!("the macro `{name}` declares no struct")
}

/// The first group in braces.
fn braces(tokens: TokenStream) -> Option<Group> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group),
        _ => None,
    })
}

/// Leaves out each `$(…)*`, which stands for the caller's fields.
fn parse(fields: &Group) -> Result<Vec<Field>> {
    let (mut tokens, mut kept) = (fields.stream().into_iter(), TokenStream::new());
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Punct(sign) if sign.as_char() == '$' => drop(tokens.nth(1)),
            token => kept.extend([token]),
        }
    }
    let fields = TokenTree::from(Group::new(Delimiter::Brace, kept));
    Ok(syn::parse2::<FieldsNamed>(fields.into())?
        .named
        .into_iter()
        .collect())
}
