//! Finds the stock image, `appliance`.

use std::env;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::{Build, files};

/// The `.sgxs` file of the appliance: beside this program, in its package, or in the checkout's
/// `target/enclave`. Failing those, it is built from the source that this program was built from.
///
/// # Errors
///
/// If that source is gone, or as [`Build::image`].
pub fn appliance() -> Result<PathBuf> {
    // The native executable would double the wait, and is built when it is asked for.
    find("appliance.sgxs", |build| {
        build.clone().with_native(false).image()
    })
}

/// As [`appliance`], but the `.native` executable, which needs no SGX standard library.
///
/// # Errors
///
/// If the source is needed and gone, or as [`Build::native`].
pub fn native_appliance() -> Result<PathBuf> {
    find("appliance.native", Build::native)
}

fn find(file: &str, build: fn(&Build) -> Result<PathBuf>) -> Result<PathBuf> {
    let checkout = crate::source::checkout();
    let program = env::current_exe().unwrap_or_default();
    let beside = files::parent(&program);
    let above = files::parent(beside);
    let places = [
        beside.to_owned(),
        above.join("lib/ravelin"),
        above.join("enclave"),
        checkout.join("target/enclave"),
    ];
    let mut candidates = places.iter().map(|place| place.join(file));
    if let Some(found) = candidates.find(|path| path.is_absolute() && path.is_file()) {
        return Ok(found);
    }
    let source = checkout.join("nf-examples/appliance");
    if !source.is_dir() {
        let cause = format!(
            "not found, and its source is no longer in {}; name an image with --enclave",
            checkout.display()
        );
        return Err(Error::file(&beside.join(file), cause));
    }
    eprintln!("No {file} yet: building it once, which takes a few minutes");
    build(&Build::new(source))
}
