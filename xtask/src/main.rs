//! The repository's own commands: `cargo xtask --help`.

mod bench;
mod build;
mod demo;
mod dist;
mod reference;
mod repository;
mod soak;
mod test;
mod trusted;

use std::process::ExitCode;

use clap::Parser;

/// Builds, tests and demonstrates Ravelin.
#[derive(Parser)]
#[command(bin_name = "cargo xtask", after_help = "Example:\n  cargo xtask demo")]
enum Task {
    Demo(demo::Arguments),
    Build(build::Arguments),
    /// Installs what the tests need, then checks the format and lints and runs every test
    Test,
    Soak(soak::Arguments),
    Bench(bench::Arguments),
    Dist(dist::Arguments),
    Trusted(trusted::Arguments),
    /// Rewrites the tables of keys, handlers and drop reasons in docs/stages from the code
    Reference,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo(arguments) => demo::run(&arguments),
        Task::Build(arguments) => build::run(arguments),
        Task::Test => test::run(),
        Task::Soak(arguments) => soak::run(&arguments),
        Task::Bench(arguments) => bench::run(arguments),
        Task::Dist(arguments) => dist::run(arguments),
        Task::Trusted(arguments) => trusted::run(&arguments),
        Task::Reference => reference::run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
