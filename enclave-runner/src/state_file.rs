//! Where an instance's sealed state is kept.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::Error;

/// The file of an instance's sealed state, and the slot of its deployment that the file belongs to.
#[derive(Clone, Debug)]
pub struct StateFile {
    path: PathBuf,
    slot: String,
}

impl StateFile {
    /// Without a `slot`, it is named as the file is, less the extension. The file need not exist.
    ///
    /// # Errors
    ///
    /// If the slot's name is not plain, or no file can be written there.
    pub fn new(path: &Path, slot: Option<&str>) -> Result<Self, Error> {
        let unusable = |cause: String| Error::StateFile {
            path: path.into(),
            cause,
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let state = Self {
            // A link stays, and what it points to is replaced.
            path: (fs::canonicalize(path).or_else(|_| std::path::absolute(path)))
                .map_err(|error| unusable(error.to_string()))?,
            slot: slot.unwrap_or(&stem).into(),
        };
        if fs::metadata(&state.path).is_ok_and(|found| !found.is_file()) {
            let cause = "it is not a regular file: name one, such as /var/lib/ravelin/a.state";
            return Err(unusable(cause.into()));
        }
        state.probe().map_err(|error| {
            let folder = state.folder().display();
            unusable(format!(
                "{error}: make the folder {folder}, and let this user write there"
            ))
        })?;
        let plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        let slot = &state.slot;
        if slot.len() > 64 || !slot.starts_with(char::is_alphanumeric) || !slot.chars().all(plain) {
            return Err(unusable(format!(
                "{slot:?} cannot name a slot: give --slot up to 64 letters, digits, `-`, `_` and \
                 `.`, starting with a letter or digit"
            )));
        }
        Ok(state)
    }

    /// The file.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The slot's name.
    pub(crate) fn slot(&self) -> &str {
        &self.slot
    }

    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The file's name with `suffix` added.
    pub(crate) fn beside(&self, suffix: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    /// Better found now than at the first snapshot.
    fn probe(&self) -> io::Result<()> {
        let unique = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let probe = self.beside(&format!(".probe-{unique:016x}"));
        File::create_new(&probe).and_then(|_| fs::remove_file(probe))
    }
}
