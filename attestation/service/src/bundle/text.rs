//! Text files as people save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::{MAX_BYTES, MAX_FILES};

/// Why a file gave no text.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("there is no such file")]
    Missing,
    #[error("there is no such file; write a path with `/`, not `\\`")]
    Backslash,
    #[error("the file name is empty")]
    Unnamed,
    #[error("it is a folder; name each file in it")]
    Folder,
    #[error("a configuration and its files may hold {} MiB of text in all", MAX_BYTES >> 20)]
    TooLarge,
    #[error("a configuration may name {MAX_FILES} files at most")]
    TooMany,
    #[error("it is not text; save it as UTF-8, and unpack it first if it is an archive")]
    Binary,
    #[error("its gzip data is damaged ({0})")]
    Gzip(io::Error),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            io::ErrorKind::IsADirectory => Self::Folder,
            _ => Self::Io(error),
        }
    }
}

/// The text of a file, if it is at most `limit` bytes long both as stored and as decoded.
pub(super) fn read(path: &Path, limit: usize) -> Result<String, Unreadable> {
    let file = File::open(path)?;
    if file.metadata()?.len() > limit as u64 {
        return Err(Unreadable::TooLarge);
    }
    let mut bytes = read_past(file, limit)?;
    if bytes.starts_with(&[0x1f, 0x8b]) && bytes.len() <= limit {
        bytes =
            read_past(MultiGzDecoder::new(bytes.as_slice()), limit).map_err(Unreadable::Gzip)?;
    }
    if bytes.len() > limit {
        return Err(Unreadable::TooLarge);
    }
    match mend_line_ends(decode(&bytes)) {
        text if text.len() > limit => Err(Unreadable::TooLarge),
        text if text.contains('\0') => Err(Unreadable::Binary),
        text => Ok(text),
    }
}

/// Stops one byte past `limit`: pipes and gzip do not say their length beforehand.
fn read_past(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> String {
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            let mut text = String::with_capacity(rest.len());
            for chunk in rest.utf8_chunks() {
                text.push_str(chunk.valid());
                text.extend(chunk.invalid().iter().copied().map(windows_1252));
            }
            text
        }
    }
}

/// It differs from Latin-1, whose bytes are their code points, from 0x80 to 0x9f.
fn windows_1252(byte: u8) -> char {
    const FROM_0X80: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";
    let own = FROM_0X80.chars().nth(byte.wrapping_sub(0x80).into());
    own.unwrap_or(byte.into())
}

/// Editors show a lone CR, and Unicode's separators, as line breaks. Left in a comment, one would
/// hide the rule after it.
fn mend_line_ends(mut text: String) -> String {
    const SEPARATORS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];
    if text.contains(SEPARATORS) {
        text = text.replace(SEPARATORS, "\n");
    }
    if text.matches('\r').count() == text.matches("\r\n").count() {
        return text;
    }
    let mut mended = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let content = line.strip_suffix('\n').map(|it| it.trim_end_matches('\r'));
        mended.push_str(&content.unwrap_or(line).replace('\r', "\n"));
        mended.extend(content.map(|_| '\n'));
    }
    mended
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit))
        .map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}
