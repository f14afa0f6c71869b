//! A stage's handlers, from what its `handlers` method does with its argument.

use std::collections::HashMap;

use anyhow::{Result, bail};
use syn::visit::{self, Visit};
use syn::{
    Block, Expr, ExprMethodCall, ExprPath, FnArg, ImplItem, ImplItemFn, Local, Macro, Pat, PatIdent,
};

use super::catalog::Kind;
use super::source::Module;
use super::syntax;
use super::table::Table;

/// A method that takes `Handlers`.
struct Method<'a> {
    module: &'a Module,
    function: &'a ImplItemFn,
    argument: String,
    /// Whether it is the stage's own, where the search starts.
    is_first: bool,
}

/// Reads one method.
#[derive(Default)]
struct Reader<'a> {
    argument: &'a str,
    /// Variables that hold a literal.
    texts: HashMap<String, String>,
    uses: Vec<Use>,
}

enum Use {
    /// Its name, kind and help.
    Handler([String; 3]),
    /// Passed on to a method of this name.
    Passed(String),
    Unreadable,
}

pub(super) fn table(kind: &Kind<'_>) -> Result<Table> {
    let methods = kind.modules.iter().flat_map(|module| {
        module.members().filter_map(move |(block, item)| {
            let ImplItem::Fn(function) = item else {
                return None;
            };
            let argument = argument(function)?;
            let is_first =
                block.trait_.is_some() && syntax::mentions(&block.self_ty, &kind.stage.name);
            Some(Method {
                module,
                function,
                argument,
                is_first,
            })
        })
    });
    let (first, others): (Vec<_>, Vec<_>) = methods.partition(|it| it.is_first);
    let (mut rows, mut followed) = (Vec::new(), Vec::new());
    for method in &first {
        read(method, &others, &mut followed, &mut rows)?;
    }
    Ok(Table::new(
        "handlers".into(),
        ["Handler", "Kind", "Meaning"],
        rows,
    ))
}

fn argument(function: &ImplItemFn) -> Option<String> {
    function.sig.inputs.iter().find_map(|input| match input {
        FnArg::Typed(it) if syntax::mentions(&it.ty, "Handlers") => match &*it.pat {
            Pat::Ident(name) => Some(name.ident.to_string()),
            _ => None,
        },
        _ => None,
    })
}

fn read(
    method: &Method<'_>,
    others: &[Method<'_>],
    followed: &mut Vec<String>,
    rows: &mut Vec<[String; 3]>,
) -> Result<()> {
    let mut reader = Reader {
        argument: &method.argument,
        ..Reader::default()
    };
    reader.visit_block(&method.function.block);
    for found in reader.uses {
        match found {
            Use::Handler(row) => rows.push(row),
            Use::Passed(name) if followed.contains(&name) => {}
            // Types are unknown here, so every method of that name counts.
            Use::Passed(name) if others.iter().any(|it| it.function.sig.ident == name) => {
                followed.push(name.clone());
                for other in others.iter().filter(|it| it.function.sig.ident == name) {
                    read(other, others, followed, rows)?;
                }
            }
            Use::Passed(_) | Use::Unreadable => bail!(
                "{}: cannot read a handler in `{}`: give its name and help as literals, and pass `{}` only to methods in the stage's modules",
                method.module.file.display(),
                method.function.sig.ident,
                method.argument
            ),
        }
    }
    Ok(())
}

impl Reader<'_> {
    fn is_argument(&self, expression: &Expr) -> bool {
        matches!(expression, Expr::Path(it) if it.path.is_ident(self.argument))
    }

    fn text(&self, expression: &Expr) -> Option<String> {
        match expression {
            Expr::Path(it) => self.texts.get(&it.path.get_ident()?.to_string()).cloned(),
            _ => syntax::string(expression),
        }
    }

    fn handler(&self, call: &ExprMethodCall) -> Option<Use> {
        let mut texts = call.args.iter().map(|it| self.text(it));
        let (name, help) = (texts.next()??, texts.next()??);
        Some(Use::Handler([
            format!("`{name}`"),
            call.method.to_string(),
            help,
        ]))
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        match self.is_argument(&call.receiver) {
            true => self
                .uses
                .push(self.handler(call).unwrap_or(Use::Unreadable)),
            false => self.visit_expr(&call.receiver),
        }
        for argument in &call.args {
            match self.is_argument(argument) {
                true => self.uses.push(Use::Passed(call.method.to_string())),
                false => self.visit_expr(argument),
            }
        }
    }

    fn visit_expr_path(&mut self, expression: &ExprPath) {
        if expression.path.is_ident(self.argument) {
            self.uses.push(Use::Unreadable);
        }
    }

    fn visit_macro(&mut self, call: &Macro) {
        if syntax::has_word(call.tokens.clone(), self.argument) {
            self.uses.push(Use::Unreadable);
        }
    }

    fn visit_block(&mut self, block: &Block) {
        let outer = self.texts.clone();
        visit::visit_block(self, block);
        self.texts = outer;
    }

    fn visit_local(&mut self, local: &Local) {
        visit::visit_local(self, local);
        if let Pat::Ident(PatIdent {
            ident,
            mutability: None,
            ..
        }) = &local.pat
            && let Some(text) = local.init.as_ref().and_then(|it| syntax::string(&it.expr))
        {
            self.texts.insert(ident.to_string(), text);
        }
    }

    fn visit_pat_ident(&mut self, shadow: &PatIdent) {
        self.texts.remove(&shadow.ident.to_string());
    }
}
