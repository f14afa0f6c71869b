//! The TOML document: parsing it, filling in secrets, and taking it apart.

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::de::{DeTable, DeValue};

use super::{Error, Loader, Spanned, shared};

pub(crate) type Table<'a> = Spanned<DeTable<'a>>;

impl Loader {
    pub(crate) fn parse(&self) -> Result<Table<'_>, Error> {
        let text = &self.0.bundle.main.text;
        let mut root = DeTable::parse(text).map_err(|error| self.locate(&error, 0))?;
        root.get_mut()
            .iter_mut()
            .try_for_each(|(_, value)| self.fill_secrets(value))?;
        Ok(Spanned::from_toml(root))
    }

    pub(crate) fn deserialize<T: DeserializeOwned>(&self, table: Table<'_>) -> Result<T, Error> {
        self.deserialize_value(toml::Spanned::new(
            table.span(),
            DeValue::Table(table.into_inner()),
        ))
    }

    /// Removes a key from `table`, and reads its value.
    pub(crate) fn take_key<T: DeserializeOwned>(
        &self,
        table: &mut Table<'_>,
        key: &str,
    ) -> Result<Option<T>, Error> {
        table
            .get_mut()
            .remove(key)
            .map(|value| self.deserialize_value(value))
            .transpose()
    }

    fn deserialize_value<T: DeserializeOwned>(
        &self,
        value: toml::Spanned<DeValue<'_>>,
    ) -> Result<T, Error> {
        let start = value.span().start;
        let result = shared::with_loader(self, || T::deserialize(value.into_deserializer()));
        let failure = self.0.failure.take();
        result.map_err(|error| failure.unwrap_or_else(|| self.locate(&error, start)))
    }

    fn locate(&self, error: &toml::de::Error, fallback: usize) -> Error {
        let cause = error.message().replace("unknown field", "unknown key");
        let cause = cause.replace("missing field", "missing key");
        let cause = cause.replace("there are no fields", "this table takes no other keys");
        self.line_at(error.span().map_or(fallback, |span| span.start))
            .error(cause)
    }

    /// The parser bounds the depth of this recursion.
    fn fill_secrets<'a>(&'a self, value: &mut toml::Spanned<DeValue<'a>>) -> Result<(), Error> {
        let reference = value.get_ref().as_table().filter(|table| table.len() == 1);
        if let Some(name) = reference.and_then(|table| table.get("secret")?.get_ref().as_str()) {
            let Some(secret) = self.0.bundle.secrets.get(name) else {
                let cause = format!("there is no secret named `{name}`");
                return Err(self.error_at(&Spanned::new(value.span(), ()), cause));
            };
            *value.get_mut() = DeValue::String(secret.as_str().into());
        }
        match value.get_mut() {
            DeValue::Table(table) => table.iter_mut().try_for_each(|(_, v)| self.fill_secrets(v)),
            DeValue::Array(array) => array.iter_mut().try_for_each(|v| self.fill_secrets(v)),
            _ => Ok(()),
        }
    }
}

/// Removes the `[[key]]` tables from `root`.
pub(crate) fn take_tables<'a>(
    root: &mut Table<'a>,
    key: &str,
    limit: usize,
    loader: &Loader,
) -> Result<Vec<Table<'a>>, Error> {
    let Some(value) = root.get_mut().remove(key).map(Spanned::from_toml) else {
        return Ok(Vec::new());
    };
    let misshapen = loader.error_at(
        &value,
        format!("write each {key} under its own `[[{key}]]`"),
    );
    let DeValue::Array(array) = value.into_inner() else {
        return Err(misshapen);
    };
    if let Some(excess) = array.get(limit) {
        let excess = Spanned::new(excess.span(), ());
        return Err(loader.error_at(&excess, format!("there can be at most {limit} `[[{key}]]`")));
    }
    let table = |value: toml::Spanned<DeValue<'a>>| match (value.span(), value.into_inner()) {
        (span, DeValue::Table(table)) => Ok(Spanned::new(span, table)),
        _ => Err(misshapen.clone()),
    };
    array.into_iter().map(table).collect()
}
