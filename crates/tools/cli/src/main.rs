//! The `ravelin` command.
//!
//! Results go to standard output, and notices and progress to standard error. The exit code is 0
//! for success, 1 for a failure and 2 for a mistake on the command line.

// They panic on a closed pipe, and escape nothing: `render` has what to use.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod build;
mod cas;
mod chain;
mod check;
mod collateral;
mod config;
mod ctl;
mod demo;
mod doctor;
mod gateway;
mod image;
mod new;
mod pktgen;
mod render;
mod replay;
mod replicas;
mod run;
mod shell;
mod sign;
mod signals;
#[cfg(test)]
mod tests;
mod trial;
mod values;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use miette::MietteHandlerOpts;
use tracing::Level;

const AFTER: &str = "\
The exit code is 0 for success, 1 for a failure and 2 for a mistake on the command line.

Examples:
  ravelin demo                                   start here: it needs no root and no SGX
  ravelin check office.toml
  ravelin replay office.toml --in monday.pcap --trace
  ravelin doctor                                 what this machine lacks for production";

/// Network functions inside SGX enclaves, on hosts that you do not trust.
#[derive(Parser)]
#[command(name = "ravelin", version, after_help = AFTER)]
struct Cli {
    /// Say more of what is going on
    #[arg(long, short, global = true, display_order = 100)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Check(check::Args),
    Replay(replay::Args),
    New(new::Args),
    Build(build::Args),
    Sign(sign::Args),
    Doctor(doctor::Args),
    Run(run::Args),
    Chain(chain::Args),
    Cas(cas::Args),
    Ctl(ctl::Args),
    Pktgen(Box<pktgen::Args>),
    Gateway(gateway::Args),
    Verify(verify::Args),
    Completions(shell::Completions),
    Man(shell::Man),
}

fn main() -> ExitCode {
    // A wrapped message would break paths that people copy and scripts search for.
    let handler = || MietteHandlerOpts::new().wrap_lines(false).build();
    miette::set_hook(Box::new(move |_| Box::new(handler()))).expect("main sets the only hook");
    let result = Cli::try_parse().map_or_else(|answer| help(&answer), run);
    result.unwrap_or_else(|error| {
        render::failure(&error);
        ExitCode::FAILURE
    })
}

/// Left to itself, clap quotes arguments unescaped and ignores a failed write.
fn help(answer: &clap::Error) -> miette::Result<ExitCode> {
    if answer.use_stderr() {
        render::aside(answer);
        return Ok(ExitCode::from(2));
    }
    render::is_read(answer.print()).map(|_| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> miette::Result<ExitCode> {
    render::start_log(match cli.verbose {
        true => Level::DEBUG,
        false => Level::INFO,
    });
    match cli.command {
        Command::Demo(args) => demo::run(args),
        Command::Check(args) => check::run(args),
        Command::Replay(args) => replay::run(args),
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Sign(args) => sign::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Run(args) => run::run(args),
        Command::Chain(args) => chain::run(args),
        Command::Cas(args) => cas::run(args),
        Command::Ctl(args) => ctl::run(args),
        Command::Pktgen(args) => pktgen::run(*args),
        Command::Gateway(args) => gateway::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Completions(args) => shell::completions(&args),
        Command::Man(args) => shell::man(&args),
    }
}
