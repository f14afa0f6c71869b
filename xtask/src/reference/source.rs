//! The modules of some crates, and what a path in one of them names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use syn::visit::{self, Visit};
use syn::{ImplItem, Item, ItemImpl, UseTree};

use super::syntax;

/// Imports can form a circle.
const MAX_IMPORTS: usize = 8;

/// By path, as in `ravelin_functions::nat`. Tests are left out.
pub(super) struct Source(BTreeMap<String, Module>);

pub(super) struct Module {
    pub path: String,
    pub file: PathBuf,
    pub items: Vec<Item>,
    /// Each name, or `*`, and the path that it stands for.
    imports: Vec<(String, Vec<String>)>,
}

/// Where something is defined.
#[derive(Clone, PartialEq)]
pub(super) struct Place<'a> {
    pub module: &'a Module,
    /// Empty for the module itself.
    pub name: String,
}

impl Source {
    /// Reads crates, each given by its name and its first file.
    pub(super) fn read<'a>(
        root: &Path,
        crates: impl Iterator<Item = &'a (&'a str, &'a str)>,
    ) -> Result<Self> {
        let mut source = Self(BTreeMap::new());
        for &(name, file) in crates {
            let file = Path::new(file);
            let folder = file.parent().unwrap_or(file);
            source.add(root, name.into(), file, folder, parse(root, file)?)?;
        }
        Ok(source)
    }

    /// `folder` holds the files of the module's children.
    fn add(
        &mut self,
        root: &Path,
        path: String,
        file: &Path,
        folder: &Path,
        all: Vec<Item>,
    ) -> Result<()> {
        let (mut items, mut imports) = (Vec::new(), Vec::new());
        for item in all {
            match item {
                Item::Mod(child) if syntax::is_for_tests(&child.attrs) => {}
                Item::Mod(child) => {
                    let name = child.ident.to_string();
                    let (path, folder) = (format!("{path}::{name}"), folder.join(name));
                    let file = match (&child.content, folder.join("mod.rs")) {
                        (Some(_), _) => file.to_owned(),
                        (None, nested) if root.join(&nested).exists() => nested,
                        (None, _) => folder.with_extension("rs"),
                    };
                    let items = child
                        .content
                        .map_or_else(|| parse(root, &file), |it| Ok(it.1))?;
                    self.add(root, path, &file, &folder, items)?;
                }
                Item::Use(import) => flatten(&import.tree, &[], &mut imports),
                item => items.push(item),
            }
        }
        let module = Module {
            path: path.clone(),
            file: file.to_owned(),
            items,
            imports,
        };
        self.0.insert(path, module);
        Ok(())
    }

    /// The modules of these crates.
    pub(super) fn modules(&self, crates: &[(&str, &str)]) -> impl Iterator<Item = &Module> {
        let is_wanted = |it: &&Module| crates.iter().any(|(name, _)| *name == it.crate_name());
        self.0.values().filter(is_wanted)
    }

    pub(super) fn children(&self, parent: &Module) -> impl Iterator<Item = &Module> {
        self.0
            .values()
            .filter(|it| it.parent() == Some(&parent.path))
    }

    /// What `path` names in `module`, if it is in these crates. For `Type::new` that is the type.
    pub(super) fn resolve<'a>(&'a self, module: &'a Module, path: &syn::Path) -> Option<Place<'a>> {
        self.follow(module, &syntax::segments(path), 0)
    }

    /// All that a module imports or names.
    pub(super) fn used_by<'a>(&'a self, module: &'a Module) -> Vec<Place<'a>> {
        let mut paths = Paths(module.imports.iter().map(|it| it.1.clone()).collect());
        module.items.iter().for_each(|item| paths.visit_item(item));
        let places = paths
            .0
            .iter()
            .filter_map(|path| self.follow(module, path, 0));
        places.collect()
    }

    fn follow<'a>(&'a self, from: &'a Module, path: &[String], depth: usize) -> Option<Place<'a>> {
        let (first, rest) = path.split_first().filter(|_| depth < MAX_IMPORTS)?;
        let mut place = match self.0.get(first) {
            Some(root) => root.place(""),
            None => self.member(from, first, depth)?,
        };
        for name in rest {
            if place.name.is_empty() {
                place = self.member(place.module, name, depth)?;
            }
        }
        Some(place)
    }

    fn member<'a>(&'a self, module: &'a Module, name: &str, depth: usize) -> Option<Place<'a>> {
        let path = match name {
            "crate" => module.crate_name().to_owned(),
            "self" => module.path.clone(),
            "super" => module.parent()?.to_owned(),
            _ => format!("{}::{name}", module.path),
        };
        if let Some(found) = self.0.get(&path) {
            return Some(found.place(""));
        }
        if let Some((_, path)) = module.imports.iter().find(|it| it.0 == name) {
            return self.follow(module, path, depth + 1);
        }
        if module.item(name).is_some() {
            return Some(module.place(name));
        }
        let mut globs = module.imports.iter().filter(|it| it.0 == "*");
        globs.find_map(|(_, path)| {
            let path = [path.as_slice(), &[name.to_owned()]].concat();
            self.follow(module, &path, depth + 1)
        })
    }
}

impl Module {
    pub(super) fn crate_name(&self) -> &str {
        self.path.split("::").next().unwrap_or_default()
    }

    pub(super) fn parent(&self) -> Option<&str> {
        Some(self.path.rsplit_once("::")?.0)
    }

    /// The item that defines `name`, which may be a call of a macro.
    pub(super) fn item(&self, name: &str) -> Option<&Item> {
        self.items.iter().find(|item| match item {
            Item::Const(it) => it.ident == name,
            Item::Enum(it) => it.ident == name,
            Item::Fn(it) => it.sig.ident == name,
            Item::Static(it) => it.ident == name,
            Item::Struct(it) => it.ident == name,
            Item::Type(it) => it.ident == name,
            Item::Macro(it) if it.ident.is_none() => {
                let mut tokens = it.mac.tokens.clone().into_iter();
                tokens.any(|token| syntax::is_word(&token, name))
            }
            _ => false,
        })
    }

    /// Each item of each `impl` block.
    pub(super) fn members(&self) -> impl Iterator<Item = (&ItemImpl, &ImplItem)> {
        let blocks = self.items.iter().filter_map(|item| match item {
            Item::Impl(block) => Some(block),
            _ => None,
        });
        blocks.flat_map(|block| block.items.iter().map(move |item| (block, item)))
    }

    fn place(&self, name: &str) -> Place<'_> {
        Place {
            module: self,
            name: name.to_owned(),
        }
    }
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

struct Paths(Vec<Vec<String>>);

impl Visit<'_> for Paths {
    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(syntax::segments(path));
        visit::visit_path(self, path);
    }

    // `pub(super)` uses nothing of the parent.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn parse(root: &Path, file: &Path) -> Result<Vec<Item>> {
    let parsed = syn::parse_file(&super::read(root, file)?);
    Ok(parsed
        .with_context(|| format!("cannot parse {}", file.display()))?
        .items)
}

fn flatten(tree: &UseTree, prefix: &[String], imports: &mut Vec<(String, Vec<String>)>) {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(it) => flatten(&it.tree, &with(&it.ident), imports),
        UseTree::Name(it) if it.ident == "self" => {
            imports.extend(prefix.last().map(|name| (name.clone(), prefix.to_vec())));
        }
        UseTree::Name(it) => imports.push((it.ident.to_string(), with(&it.ident))),
        UseTree::Rename(it) => imports.push((it.rename.to_string(), with(&it.ident))),
        UseTree::Glob(_) => imports.push(("*".into(), prefix.to_vec())),
        UseTree::Group(it) => it.items.iter().for_each(|it| flatten(it, prefix, imports)),
    }
}
