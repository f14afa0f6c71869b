//! What must hold of each parser, whatever its input.
//!
//! Each public module is a target. Its `check` panics if a property fails, and gives `None` for
//! input that was refused early. Its `seeds` are inputs that get to the end. `cargo fuzz` runs them
//! through `src/bin`, and `cargo test` through `tests/seeded.rs`.

#![forbid(unsafe_code)]

pub mod aggregate;
pub mod capture;
pub mod config;
pub mod control;
pub mod dns;
pub mod endpoint;
pub mod esp;
pub mod filter;
pub mod frames;
pub mod headers;
pub mod http;
pub mod link;
pub mod macsec;
pub mod reassembly;
pub mod rules;
pub mod session;
pub mod state;
pub mod tls;

mod chains;
mod detector;
mod input;
mod platform;
mod rig;
/// The enclave keeps its file format private, so its source is compiled here too.
#[path = "../../../crates/trusted/enclave/src/state/mod.rs"]
#[expect(dead_code, reason = "no fresh header is needed")]
mod state_file;
mod traffic;

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

/// Makes a program of the target with this name.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::sow(stringify!($name), &$crate::$name::seeds()).unwrap(),
            |input: &[u8]| {
                $crate::$name::check(input);
            }
        );
    };
}

/// Writes `seeds` to `corpus/NAME`, where `cargo fuzz` looks, and their words to `corpus/NAME.dict`.
pub fn sow(name: &str, seeds: &[Vec<u8>]) -> io::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus");
    let folder = folder.join(name);
    fs::create_dir_all(&folder)?;
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(folder.join(format!("seed-{number}")), seed)?;
    }
    let is_break = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-._".contains(byte);
    let words = seeds.iter().flat_map(|seed| seed.split(is_break));
    let words = words.filter(|word| (2..32).contains(&word.len()));
    let entry = |word: &[u8]| {
        let escaped: String = word.iter().map(|byte| format!("\\x{byte:02x}")).collect();
        format!("\"{escaped}\"\n")
    };
    let entries: BTreeSet<_> = words.chain([input::SEPARATOR]).map(entry).collect();
    fs::write(folder.with_extension("dict"), String::from_iter(entries))
}
