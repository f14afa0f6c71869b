//! `ravelin sign`: the owner's signature on an image that exists.

use std::path::PathBuf;
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result, bail, miette};
use ravelin_runner::Mode;
use ravelin_sdk::{LVI_PRODUCT_BIT, Resign};

use crate::render;

const EXAMPLES: &str = "\
Examples:
  ravelin sign --key release.key --out appliance.sgxs
  With a key that stays offline:
    ravelin sign mine.sgxs --emit-hash hash
    openssl pkeyutl -sign -inkey release.key -pkeyopt digest:sha256 -in hash -out signature
    ravelin sign mine.sgxs --signature signature --public-key release.pub";

/// Sign an image again, with your own key
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group(clap::ArgGroup::new("how").required(true)))]
pub(crate) struct Args {
    /// The image [default: the appliance]
    #[arg(value_name = "SGXS")]
    image: Option<PathBuf>,
    /// Sign with this RSA key (3072 bits, exponent 3)
    #[arg(long, value_name = "PEM", group = "how")]
    key: Option<PathBuf>,
    /// Only write the 32 bytes that an offline key must sign
    #[arg(long, value_name = "FILE", group = "how")]
    emit_hash: Option<PathBuf>,
    /// Attach this signature of those bytes
    #[arg(long, value_name = "FILE", group = "how", requires = "public_key")]
    signature: Option<PathBuf>,
    /// The public half of the key that made the signature
    #[arg(long, value_name = "PEM", requires = "signature")]
    public_key: Option<PathBuf>,
    /// Sign under this product id [default: the image's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..i64::from(LVI_PRODUCT_BIT)))]
    product_id: Option<u16>,
    /// Sign under this security version [default: the image's]
    #[arg(long, value_name = "N")]
    svn: Option<u16>,
    /// Write a signed copy here, with its .sig and .json [default: replace those beside the image]
    #[arg(long, value_name = "SGXS", conflicts_with = "emit_hash")]
    out: Option<PathBuf>,
    /// Print the manifest as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let to = args.out.as_ref().or(args.image.as_ref());
    if to.is_none() && args.emit_hash.is_none() {
        bail!("the stock appliance stays as it is: say with --out where its signed copy goes");
    }
    let image = crate::image::find(args.image.as_deref(), Mode::Sim)?;
    let resign = Resign::new(&image).into_diagnostic()?;
    let resign = resign.product_id(args.product_id).svn(args.svn);
    if let Some(path) = &args.emit_hash {
        std::fs::write(path, resign.hash())
            .map_err(|cause| miette!("cannot write {}: {cause}", path.display()))?;
        let it = resign.manifest();
        let (mrenclave, debug) = (
            hex::encode(it.mrenclave),
            if it.debug { ", DEBUG" } else { "" },
        );
        render::notice!(
            "The hash vouches for mrenclave {mrenclave}, product {}, SVN {}{debug}",
            it.product_id,
            it.svn
        );
        return Ok(ExitCode::SUCCESS);
    }
    let to = to.unwrap_or(&image).with_extension("sgxs");
    let manifest = match (&args.key, &args.public_key, &args.signature) {
        (Some(key), ..) => resign.with_key(key, &to),
        (_, Some(public_key), Some(signature)) => resign.with_signature(public_key, signature, &to),
        _ => unreachable!("clap requires one way to sign"),
    };
    render::print(crate::build::describe(
        &to,
        &manifest.into_diagnostic()?,
        args.json,
    )?)?;
    Ok(ExitCode::SUCCESS)
}
