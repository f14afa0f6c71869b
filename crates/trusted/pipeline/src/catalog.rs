//! Pipelines that a configuration lists, stage by stage.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::config::{Error, Loader, Spanned, Table, take_tables};
use crate::context::Ledger;
use crate::graph::{Graph, Stage, Visitor};
use crate::runtime::Factory;
use crate::{Batch, Context, Pipeline, Side};

const MAX_STAGES: usize = 256;

/// The kinds of stage that `[[stage]]` tables can name.
///
/// Stages are listed from inside to outside, and packets from outside cross them in reverse.
///
/// ```
/// # use ravelin::{Catalog, prelude::*};
/// #[derive(serde::Deserialize)]
/// #[serde(deny_unknown_fields)]
/// struct Settings {
///     length: usize,
/// }
///
/// struct Snap(usize);
/// # impl Pipeline for Snap {
/// #     fn packet(&mut self, packet: &mut Packet, _: &mut Context) -> Verdict {
/// #         Ok(packet.truncate(self.0))
/// #     }
/// # }
///
/// let catalog = Catalog::new().with("snap", |settings: &Settings| Snap(settings.length));
/// ```
#[derive(Default)]
pub struct Catalog {
    kinds: BTreeMap<&'static str, Kind>,
}

type Compiler = dyn Fn(String, Table<'_>, &Loader) -> Result<Factory, Error>;

struct Kind {
    compile: Box<Compiler>,
    last: bool,
}

impl Catalog {
    /// A catalog with no kinds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a kind, or replaces it. The stage's other keys are read once as a `C`, from which
    /// `build` makes each worker's instance.
    pub fn with<C, P>(self, kind: &'static str, build: impl Fn(&C) -> P + 'static) -> Self
    where
        C: DeserializeOwned + 'static,
        P: Pipeline,
    {
        self.add(kind, false, build)
    }

    /// As [`with`](Self::with), for a kind that chooses ports, such as a router. It runs after the
    /// others in both directions, wherever it is listed.
    pub fn with_last<C, P>(self, kind: &'static str, build: impl Fn(&C) -> P + 'static) -> Self
    where
        C: DeserializeOwned + 'static,
        P: Pipeline,
    {
        self.add(kind, true, build)
    }

    fn add<C, P>(
        mut self,
        kind: &'static str,
        last: bool,
        build: impl Fn(&C) -> P + 'static,
    ) -> Self
    where
        C: DeserializeOwned + 'static,
        P: Pipeline,
    {
        let build = Rc::new(build);
        let compile: Box<Compiler> = Box::new(move |name, table, loader| {
            let (settings, build): (C, _) = (loader.deserialize(table)?, Rc::clone(&build));
            Ok(Box::new(move || {
                let stage = Stage::new(build(&settings));
                Box::new(stage.with_kind(kind.to_owned()).with_name(name.clone()))
            }))
        });
        self.kinds.insert(kind, Kind { compile, last });
        self
    }

    pub(crate) fn compile(&self, mut root: Table<'_>, loader: &Loader) -> Result<Factory, Error> {
        let tables = take_tables(&mut root, "stage", MAX_STAGES, loader)?;
        if let Some(key) = root.get_ref().keys().next() {
            let cause = format!("unknown key `{key}`, expected `[[stage]]` or `[[port]]`");
            return Err(loader.error_at(&Spanned::new(key.span(), ()), cause));
        }
        if tables.is_empty() {
            let cause = "there is no `[[stage]]`: to forward everything, list `kind = \"wire\"`";
            return Err(loader.error_at(&root, cause));
        }
        let (mut two_way, mut last, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for mut table in tables {
            let (kind_name, kind) = self.kind_of(&mut table, loader)?;
            let name = match loader.take_key(&mut table, "name")? {
                Some(name) => check_name(name, &mut names, loader)?,
                None => kind_name,
            };
            let factory = (kind.compile)(name, table, loader)?;
            if kind.last { &mut last } else { &mut two_way }.push(factory);
        }
        let build = |factories: &[Factory]| factories.iter().map(|factory| factory()).collect();
        Ok(Box::new(move || {
            Box::new(Chain {
                two_way: build(&two_way),
                last: build(&last),
            })
        }))
    }

    fn kind_of(&self, table: &mut Table<'_>, loader: &Loader) -> Result<(String, &Kind), Error> {
        let known = || self.kinds.keys().copied().collect::<Vec<_>>().join(", ");
        let Some(name) = loader.take_key::<Spanned<String>>(table, "kind")? else {
            return Err(loader.error_at(table, format!("a stage needs a `kind`: {}", known())));
        };
        let wanted = name.get_ref();
        match self
            .kinds
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(wanted))
        {
            Some((name, kind)) => Ok(((*name).to_owned(), kind)),
            None => {
                let cause = format!("unknown kind `{wanted}`: this image has {}", known());
                Err(loader.error_at(&name, cause))
            }
        }
    }
}

fn check_name(
    name: Spanned<String>,
    taken: &mut Vec<String>,
    loader: &Loader,
) -> Result<String, Error> {
    let text = name.get_ref();
    let plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
    if text.is_empty() || text.len() > 64 || !text.chars().all(plain) {
        let cause = "a stage's name is 1 to 64 bytes of letters, digits, `-`, `_` and `.`";
        return Err(loader.error_at(&name, cause));
    }
    if text == Ledger::RUNTIME_NAME || taken.contains(text) {
        return Err(loader.error_at(&name, format!("the name `{text}` is taken: choose another")));
    }
    taken.push(text.clone());
    Ok(name.into_inner())
}

struct Chain {
    two_way: Vec<Box<dyn Graph>>,
    last: Vec<Box<dyn Graph>>,
}

impl Graph for Chain {
    fn run(&mut self, batch: &mut Batch, cx: &mut Context) {
        match batch.side {
            Side::Inside => self
                .two_way
                .iter_mut()
                .for_each(|stage| stage.run(batch, cx)),
            Side::Outside => self
                .two_way
                .iter_mut()
                .rev()
                .for_each(|stage| stage.run(batch, cx)),
        }
        self.last.iter_mut().for_each(|stage| stage.run(batch, cx));
    }

    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.two_way
            .iter_mut()
            .chain(&mut self.last)
            .for_each(|stage| stage.visit(visitor));
    }
}
