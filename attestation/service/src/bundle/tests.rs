use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

/// Writes the files into a fresh folder and reads the first as the configuration.
fn bundle(files: &[(&str, &[u8])]) -> Result<Bundle, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    read(&folder.path().join(files[0].0))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn files_are_found_at_any_depth_and_read_once() {
    let main = "[[stage]]\nrules_file = 'règles à moi.txt'\nprofile = 'not a file'\n\
        [[stage]]\nx = { y = [{ rule_files = ['../b', 'règles à moi.txt'] }] }\n";
    let bundle = bundle(&[
        ("my site/c.toml", main.as_bytes()),
        ("my site/règles à moi.txt", b"one"),
        ("b", b"two"),
    ])
    .unwrap();
    let files: Vec<_> = bundle
        .files
        .iter()
        .map(|file| (&*file.name, &*file.text))
        .collect();
    assert_eq!(files, [("règles à moi.txt", "one"), ("../b", "two")]);
}

#[test]
fn every_encoding_gives_the_same_text() {
    let text = "# “café”\r\nallow tcp\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(unit)
            .collect()
    };
    for saved in [
        text.as_bytes().to_vec(),
        format!("\u{feff}{text}").into_bytes(),
        b"# \x93caf\xe9\x94\r\nallow tcp\r\n".to_vec(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip(&utf16(u16::to_le_bytes)),
        [gzip(&text.as_bytes()[..4]), gzip(&text.as_bytes()[4..])].concat(),
    ] {
        let bundle = bundle(&[("c.toml", b"\xef\xbb\xbfa_file = 'a'"), ("a", &saved)]).unwrap();
        assert!(bundle.files[0].text == text, "{saved:x?}");
    }
}

#[test]
fn a_lone_carriage_return_or_a_separator_ends_a_line() {
    for saved in [
        "# a\rb\r",
        "# a\rb\n",
        "# a\r\r\nb\r\r\n",
        "# a\r\nb\r",
        "# a\u{2028}b\u{85}",
    ] {
        let files = [("c.toml", "# c\ra_file = 'a'"), ("a", saved)];
        let bundle = bundle(&files.map(|(name, text)| (name, text.as_bytes()))).unwrap();
        assert_eq!(bundle.files[0].text, "# a\nb\n", "{saved:?}");
    }
}

#[test]
fn a_syntax_error_is_left_to_the_enclave() {
    let bundle = bundle(&[("c.toml", b"a_file = 'gone'\n[[stage")]).unwrap();
    assert!(bundle.files.is_empty() && bundle.main.text.ends_with("[[stage"));
}

#[test]
fn an_unreadable_file_is_reported_where_it_is_named() {
    let bomb = gzip(&[b' '; 1 << 20]).repeat(1000);
    for (name, cause) in [
        ("gone", "no such file"),
        (r"folder\binary", "write a path with `/`"),
        ("", "name is empty"),
        ("folder", "is a folder"),
        ("folder/binary", "not text"),
        ("cut.gz", "gzip data is damaged"),
        ("bomb.gz", "48 MiB"),
        ("/dev/zero", "48 MiB"),
    ] {
        let main = format!("# é\r\n\"é_files\" = ['ok', '{name}']");
        let error = bundle(&[
            ("c.toml", main.as_bytes()),
            ("ok", b""),
            ("folder/binary", b"\x7fELF\0\0"),
            ("cut.gz", &gzip(b"some text")[..15]),
            ("bomb.gz", &bomb),
        ])
        .unwrap_err();
        assert_eq!((error.at.line, error.at.column), (2, 20));
        assert!(error.cause.contains(cause), "{error}");
    }
}

#[test]
fn a_missing_configuration_is_named() {
    let error = read(Path::new("no/such.toml")).unwrap_err();
    assert_eq!(error.at.file, "no/such.toml");
    assert!(error.cause.contains("no such file"));
}

#[test]
fn a_configuration_that_would_take_gigabytes_to_parse_is_refused() {
    let main = format!("a = [{}]", "{a.a.a.a.a.a.a.a=1},".repeat(100_000));
    let error = bundle(&[("c.toml", main.as_bytes())]).unwrap_err();
    assert!(error.cause.contains("room for 1024"), "{error}");
}
