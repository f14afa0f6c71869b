//! The kinds in the appliance's catalog, and the code of each.

use anyhow::{Context, Result, bail};
use syn::visit::{self, Visit};
use syn::{Expr, ExprCall, FnArg, ImplItem, Item, Pat, Stmt, Type};

use super::source::{Module, Place, Source};
use super::{APPLIANCE, STAGES, syntax};

pub(super) struct Kind<'a> {
    pub name: String,
    /// The type that implements `Pipeline`.
    pub stage: Place<'a>,
    /// What its builder takes, and the module in which that is written.
    pub argument: (&'a Module, &'a Type),
    /// The stage's module, and those of its crate that it leads to short of another stage's.
    pub modules: Vec<&'a Module>,
}

pub(super) fn kinds(source: &Source) -> Result<Vec<Kind<'_>>> {
    let main = source.modules(&[APPLIANCE]).next().context(APPLIANCE.1)?;
    let mut call = RunCatalog(None);
    main.items.iter().for_each(|item| call.visit_item(item));
    let catalog = call
        .0
        .context("the appliance does not call `run_catalog`")?;
    let mut kinds = Vec::new();
    read(source, main, catalog, &mut kinds)?;
    let homes: Vec<_> = kinds.iter().map(|kind| kind.stage.module).collect();
    for kind in &mut kinds {
        kind.modules = modules(source, kind.stage.module, &homes);
    }
    Ok(kinds)
}

struct RunCatalog<'a>(Option<&'a Expr>);

impl<'a> Visit<'a> for RunCatalog<'a> {
    fn visit_expr_call(&mut self, call: &'a ExprCall) {
        match syntax::path_of(&call.func) {
            Some(path) if syntax::ends_with(path, &["run_catalog"]) => self.0 = call.args.first(),
            _ => visit::visit_expr_call(self, call),
        }
    }
}

fn read<'a>(
    source: &'a Source,
    module: &'a Module,
    catalog: &'a Expr,
    kinds: &mut Vec<Kind<'a>>,
) -> Result<()> {
    let file = module.file.display();
    if let Expr::MethodCall(call) = catalog
        && (call.method == "with" || call.method == "with_last")
        && let Some(name) = call.args.first().and_then(syntax::string)
        && let Some(builder) = call.args.last()
    {
        read(source, module, &call.receiver, kinds)?;
        kinds.push(kind(source, module, &name, builder).with_context(|| {
            format!(
                "{file}: cannot tell what builds `{name}`: write `Stage::new` or `|_: &NoSettings| Stage`, for a stage in one of {:?}",
                STAGES.map(|it| it.0)
            )
        })?);
        return Ok(());
    }
    let path = syntax::path_of(catalog);
    if path.is_some_and(|path| syntax::ends_with(path, &["Catalog", "new"])) {
        return Ok(());
    }
    if let Some(Place { module, name }) = path.and_then(|path| source.resolve(module, path))
        && let Some(Item::Fn(function)) = module.item(&name)
        && let [Stmt::Expr(body, None)] = &*function.block.stmts
    {
        return read(source, module, body, kinds);
    }
    bail!("{file}: cannot read the catalog: write it as one chain of `.with(\"KIND\", …)`")
}

fn kind<'a>(
    source: &'a Source,
    module: &'a Module,
    name: &str,
    builder: &'a Expr,
) -> Option<Kind<'a>> {
    let (stage, argument) = match builder {
        Expr::Closure(closure) => {
            let Pat::Type(argument) = closure.inputs.first()? else {
                return None;
            };
            let stage = source.resolve(module, syntax::path_of(&closure.body)?)?;
            (stage, (module, &*argument.ty))
        }
        Expr::Path(function) => {
            let stage = source.resolve(module, &function.path)?;
            let wanted = &function.path.segments.last()?.ident;
            let argument = stage.module.members().find_map(|(block, item)| match item {
                ImplItem::Fn(it)
                    if it.sig.ident == *wanted && syntax::mentions(&block.self_ty, &stage.name) =>
                {
                    it.sig.inputs.first()
                }
                _ => None,
            });
            let FnArg::Typed(argument) = argument? else {
                return None;
            };
            (stage.clone(), (stage.module, &*argument.ty))
        }
        _ => return None,
    };
    Some(Kind {
        name: name.to_owned(),
        stage,
        argument,
        modules: Vec::new(),
    })
}

fn modules<'a>(source: &'a Source, home: &'a Module, homes: &[&Module]) -> Vec<&'a Module> {
    let (mut found, mut next) = (vec![home], 0);
    while let Some(&module) = found.get(next) {
        let used = source.used_by(module).into_iter().map(|it| it.module);
        for other in source.children(module).chain(used) {
            // The crate's root leads to every stage.
            let is_near = other.crate_name() == home.crate_name() && other.parent().is_some();
            if is_near && !homes.contains(&other) && !found.contains(&other) {
                found.push(other);
            }
        }
        next += 1;
    }
    found.sort_by_key(|it| (*it != home, &it.path));
    found
}
