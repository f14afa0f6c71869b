//! Small questions about Rust's syntax.

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, Lit, Meta, Path, Type};

/// The lines of a doc comment, trimmed.
pub(super) fn doc_lines(attributes: &[Attribute]) -> Vec<String> {
    let lines = attributes.iter().filter_map(|it| match &it.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => string(&pair.value),
        _ => None,
    });
    lines.map(|line| line.trim().to_owned()).collect()
}

/// A doc comment on one line.
pub(super) fn doc(attributes: &[Attribute]) -> String {
    let mut lines = doc_lines(attributes);
    lines.retain(|line| !line.is_empty());
    lines.join(" ")
}

/// What stands in the parentheses of each attribute of this name.
pub(super) fn lists(attributes: &[Attribute], name: &str) -> impl Iterator<Item = TokenStream> {
    let lists = attributes
        .iter()
        .filter_map(|it| it.meta.require_list().ok());
    lists
        .filter(move |it| it.path.is_ident(name))
        .map(|it| it.tokens.clone())
}

pub(super) fn is_for_tests(attributes: &[Attribute]) -> bool {
    lists(attributes, "cfg").any(|condition| condition.to_string() == "test")
}

pub(super) fn string(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text.value()),
        _ => None,
    }
}

/// The path that an expression is, or that it calls.
pub(super) fn path_of(expression: &Expr) -> Option<&Path> {
    match expression {
        Expr::Path(it) => Some(&it.path),
        Expr::Call(it) => path_of(&it.func),
        _ => None,
    }
}

pub(super) fn segments(path: &Path) -> Vec<String> {
    path.segments
        .iter()
        .map(|it| it.ident.to_string())
        .collect()
}

pub(super) fn ends_with(path: &Path, end: &[&str]) -> bool {
    let names = segments(path);
    names
        .iter()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .ends_with(end)
}

/// The paths in a type, outermost first: `Option`, then `T`.
pub(super) fn paths_in(of: &Type) -> Vec<&Path> {
    struct Paths<'a>(Vec<&'a Path>);

    impl<'a> Visit<'a> for Paths<'a> {
        fn visit_path(&mut self, path: &'a Path) {
            self.0.push(path);
            visit::visit_path(self, path);
        }
    }

    let mut paths = Paths(Vec::new());
    paths.visit_type(of);
    paths.0
}

pub(super) fn mentions(of: &Type, name: &str) -> bool {
    paths_in(of).iter().any(|path| ends_with(path, &[name]))
}

pub(super) fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(it) if it == word)
}

/// Whether `word` is among the tokens, at any depth.
pub(super) fn has_word(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => has_word(group.stream(), word),
        token => is_word(&token, word),
    })
}
