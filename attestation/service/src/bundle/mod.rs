//! Reads a configuration with every file that it names.

mod text;

use std::path::Path;

use ravelin_control::{Bundle, ConfigError, Location, TextFile};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::text::Unreadable;
use crate::Error;

/// The most text that a configuration and its files may hold together, after decompression.
pub(crate) const MAX_BYTES: usize = 48 << 20;

/// The most files that a configuration may name.
pub(crate) const MAX_FILES: usize = 1024;

/// Reads the TOML file at `path`, and every file named by a key that ends in `_file` or `_files`.
///
/// Names are relative to the configuration. A file may be gzipped, and in UTF-8, UTF-16 with a
/// byte order mark, or Windows-1252. Only the enclave interprets a configuration, so a syntax error is
/// left for it to report.
///
/// # Errors
///
/// A configuration that is too large to parse, or a file that cannot be read, located at the place
/// that names it.
pub fn read(path: &Path) -> Result<Bundle, ConfigError> {
    let name = path.display().to_string();
    let main = match text::read(path, MAX_BYTES) {
        Ok(text) => TextFile { name, text },
        Err(why) => {
            let at = Location {
                file: name,
                line: 1,
                column: 1,
            };
            return Err(ConfigError {
                at,
                cause: format!("cannot read the configuration: {why}"),
            });
        }
    };
    main.check_size(u64::MAX)?;
    let mut named = Vec::new();
    if let Ok(table) = DeTable::parse(&main.text) {
        find_names(table.get_ref(), &mut named);
    }
    named.sort();

    let folder = path.parent().unwrap_or(Path::new(""));
    let mut room = MAX_BYTES - main.text.len();
    let mut files: Vec<TextFile> = Vec::new();
    for (offset, name) in named {
        if files.iter().any(|file| file.name == name) {
            continue;
        }
        let path = folder.join(&name);
        let text = match files.len() {
            MAX_FILES => Err(Unreadable::TooMany),
            _ if name.is_empty() => Err(Unreadable::Unnamed),
            // In double quotes, TOML has made a control character of the `\r` in `a\rules`.
            _ if name.contains(|it: char| it == '\\' || it.is_control()) && !path.exists() => {
                Err(Unreadable::Backslash)
            }
            _ => text::read(&path, room),
        };
        let text = text.map_err(|why| ConfigError {
            at: locate(&main, offset),
            cause: format!("cannot read `{}`: {why}", path.display()),
        })?;
        room -= text.len();
        files.push(TextFile { name, text });
    }
    Ok(Bundle {
        main,
        files,
        ..Bundle::default()
    })
}

/// Reads one file of up to 1 MiB, such as a secret, in any encoding that [`read`] takes.
pub fn read_text(path: &Path) -> Result<String, Error> {
    text::read(path, 1 << 20).map_err(|why| match why {
        Unreadable::TooLarge => Error::file(path, "it is over the limit of 1 MiB"),
        other => Error::file(path, other),
    })
}

/// Collects each file name with its offset. The parser has bounded the depth.
fn find_names(table: &DeTable<'_>, found: &mut Vec<(usize, String)>) {
    for (key, value) in table {
        let key = key.get_ref();
        visit(
            value,
            key.ends_with("_file") || key.ends_with("_files"),
            found,
        );
    }
}

fn visit(value: &Spanned<DeValue<'_>>, names_files: bool, found: &mut Vec<(usize, String)>) {
    match value.get_ref() {
        DeValue::String(name) if names_files => found.push((value.span().start, name.to_string())),
        DeValue::Array(items) => items
            .iter()
            .for_each(|item| visit(item, names_files, found)),
        DeValue::Table(table) => find_names(table, found),
        _ => {}
    }
}

/// The place of a byte in a file.
pub fn locate(file: &TextFile, offset: usize) -> Location {
    let before = &file.text[..file.text.floor_char_boundary(offset)];
    let line = before.rsplit('\n').next().unwrap_or_default();
    let from_one = |count: usize| u32::try_from(count + 1).unwrap_or(u32::MAX);
    Location {
        file: file.name.clone(),
        line: from_one(before.matches('\n').count()),
        column: from_one(line.chars().count()),
    }
}

#[cfg(test)]
mod tests;
