//! The drop reasons that one module defines.

use anyhow::{Result, ensure};
use proc_macro2::TokenTree;
use syn::visit::{self, Visit};
use syn::{Expr, Item, ItemConst, LitStr, Macro, Path};

use crate::reference::source::Module;
use crate::reference::syntax;

pub(super) struct Reason {
    pub constant: String,
    pub name: String,
    meaning: String,
}

impl Reason {
    pub(super) fn row(&self) -> [String; 2] {
        [format!("`{}`", self.name), self.meaning.clone()]
    }
}

/// Each with its doc comment after its description. One that is made in another way is an error.
pub(super) fn in_stage(module: &Module) -> Result<Vec<Reason>> {
    let mut reasons = Vec::new();
    for item in &module.items {
        if let Item::Const(constant) = item
            && let Some(mut reason) = of_constant(constant)
        {
            let more = syntax::doc(&constant.attrs);
            if !more.is_empty() {
                reason.meaning = format!("{}. {}", reason.meaning, more.trim_end_matches('.'));
            }
            reasons.push(reason);
            continue;
        }
        ensure!(
            !makes_reason(item),
            "{}: cannot read a drop reason: write it at the top of the module, as `const NAME: &Reason = &Reason::new(\"NAME\", \"DESCRIPTION\");`",
            module.file.display()
        );
    }
    Ok(reasons)
}

/// The constants, and the rows of a macro that makes reasons: a word, a name and a description.
pub(super) fn in_library(module: &Module) -> Vec<Reason> {
    let is_maker = |call: &Macro| {
        module.items.iter().any(|item| {
            matches!(item, Item::Macro(it) if it.ident.is_some() && it.ident.as_ref() == call.path.get_ident())
                && makes_reason(item)
        })
    };
    let reasons = module.items.iter().flat_map(|item| match item {
        Item::Const(constant) => of_constant(constant).into_iter().collect(),
        Item::Macro(call) if is_maker(&call.mac) => of_rows(&call.mac),
        _ => Vec::new(),
    });
    reasons.collect()
}

fn of_constant(constant: &ItemConst) -> Option<Reason> {
    let Expr::Reference(reference) = &*constant.expr else {
        return None;
    };
    let Expr::Call(call) = &*reference.expr else {
        return None;
    };
    syntax::path_of(&call.func).filter(|path| is_constructor(path))?;
    Some(Reason {
        constant: constant.ident.to_string(),
        name: syntax::string(call.args.first()?)?,
        meaning: syntax::string(call.args.last()?)?,
    })
}

fn of_rows(call: &Macro) -> Vec<Reason> {
    let mut tokens: Vec<_> = call.tokens.clone().into_iter().collect();
    tokens.retain(|token| !matches!(token, TokenTree::Punct(_)));
    let text = |token: &TokenTree| Some(syn::parse2::<LitStr>(token.clone().into()).ok()?.value());
    let rows = tokens
        .array_windows()
        .filter_map(|[word, name, description]| {
            Some(Reason {
                constant: word.to_string(),
                name: text(name)?,
                meaning: text(description)?,
            })
        });
    rows.collect()
}

fn is_constructor(path: &Path) -> bool {
    syntax::ends_with(path, &["Reason", "new"])
}

fn makes_reason(item: &Item) -> bool {
    struct Search(bool);

    impl Visit<'_> for Search {
        fn visit_path(&mut self, path: &Path) {
            self.0 |= is_constructor(path);
        }

        fn visit_macro(&mut self, call: &Macro) {
            self.0 |= call
                .tokens
                .to_string()
                .replace(' ', "")
                .contains("Reason::new");
        }
    }

    let mut search = Search(false);
    visit::visit_item(&mut search, item);
    search.0
}
