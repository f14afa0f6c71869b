//! `ravelin chain deploy`: a deployment for each enclave of a chain.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use miette::miette;
use ravelin_control::Bundle;
use ravelin_runner::Mode;
use ravelin_service::api::Rollout;
use serde_json::json;

use super::deploy::{refused, summary};
use super::policy::Trust;
use super::{Ctl, Failed, Login, Result, report_failures};
use crate::chain::{Chain, Enclave, Tokens};
use crate::config;
use crate::render::{self, argument, escape};

/// Deploy each enclave's configuration, as the deployment of its name
#[derive(clap::Args)]
pub(crate) struct ChainArgs {
    /// The file that lists the enclaves
    chain: PathBuf,
    /// Make the deployments that are new, and trust their images in this mode: sgx, or for tests
    /// sim or native
    #[arg(long)]
    mode: Option<Mode>,
    /// The image of enclaves that name none [default: the appliance]
    #[arg(long, value_name = "SGXS", requires = "mode")]
    enclave: Option<PathBuf>,
    #[command(flatten)]
    tokens: Tokens,
    #[command(flatten)]
    login: Login,
}

pub(crate) fn deploy_chain(args: ChainArgs) -> miette::Result<ExitCode> {
    let chain = Chain::read(&args.chain)?;
    // First, so that a missing file changes nothing.
    let bundles = chain.enclaves.iter().map(|it| config::read(&it.config));
    let bundles = bundles.collect::<miette::Result<Vec<_>>>()?;
    let deploy = |ctl: Ctl| ctl.deploy_chain(&chain, &bundles, &args);
    let result = Ctl::new(&args.login, None).and_then(deploy);
    result.map_err(|Failed(report)| report)
}

impl Ctl {
    fn deploy_chain(&self, chain: &Chain, bundles: &[Bundle], args: &ChainArgs) -> Result {
        let (mut results, mut lines, mut answers) = (Vec::new(), Vec::new(), Vec::new());
        let mut has_tokens = false;
        for (enclave, bundle) in chain.enclaves.iter().zip(bundles) {
            let (rollout, token) = self.deploy_part(enclave, bundle, args).inspect_err(|_| {
                if !lines.is_empty() {
                    render::notice!("Stopped at `{}`, after this:", enclave.name);
                    render::aside(lines.join("\n"));
                }
            })?;
            lines.push(match rollout.instances.len() {
                0 => format!(
                    "Version {} of `{}` is current.",
                    rollout.version, enclave.name
                ),
                _ => summary(&enclave.name, &rollout),
            });
            has_tokens |= token.is_some();
            let mut result = json!(rollout);
            result["deployment"] = json!(enclave.name);
            result["token_file"] = json!(token.map(|path| path.display().to_string()));
            results.push(result);
            answers.extend(rollout.instances);
        }
        if has_tokens {
            let options = Trust::of(args.mode, args.enclave.clone(), None).run_options();
            let (file, folder) = (argument(&args.chain), argument(&args.tokens.folder));
            let service = escape(&self.client.addresses().join(","));
            lines.push(format!(
                "The new enrolment tokens are in {folder}. Give the host that folder and {file}, \
                 and run:\n\n  ravelin chain run {file}{options} --tokens {folder} --service {service}"
            ));
        }
        self.show(&results, |_| lines.join("\n"))?;
        Ok(report_failures(&answers))
    }

    /// A new deployment also gets a token, whose file this gives.
    fn deploy_part(
        &self,
        enclave: &Enclave,
        bundle: &Bundle,
        args: &ChainArgs,
    ) -> Result<(Rollout, Option<PathBuf>)> {
        let (name, folder) = (&enclave.name, &args.tokens.folder);
        let image = enclave.image.as_ref().or(args.enclave.as_ref());
        let trust = Trust::of(args.mode, image.cloned(), enclave.policy.clone());
        let token_file = self
            .settings(name)?
            .is_none()
            .then(|| args.tokens.file(enclave));
        if token_file.is_some() {
            fs::create_dir_all(folder).map_err(|cause| {
                miette!(
                    "cannot make {}: {cause}; name another with --tokens",
                    folder.display()
                )
            })?;
        }
        self.make_if_new(name, &trust)?;
        if let Some(path) = &token_file {
            let token = self.client.create_token(name, None)?.token;
            ravelin_service::write_private(path, format!("{token}\n").as_bytes())?;
        }
        let rollout = self.client.deploy(name, bundle);
        let rollout = rollout.map_err(|error| refused(error, Some(bundle)))?;
        Ok((rollout, token_file))
    }
}
