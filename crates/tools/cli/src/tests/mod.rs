//! What is written about the command line must stay true of it.

mod deploy;

use clap::{Command, CommandFactory, Parser};

use crate::Cli;

/// `words` follow `ravelin`.
#[track_caller]
fn assert_parses(words: &[String]) {
    // The gateway takes only interfaces that exist.
    let words = words.iter().map(|word| match word.as_str() {
        "eth0" | "eth1" => "lo".into(),
        "$NONCE" => "0".repeat(64),
        _ => word.clone(),
    });
    let words: Vec<_> = ["ravelin".into()].into_iter().chain(words).collect();
    if let Err(error) = Cli::try_parse_from(&words) {
        panic!("{}\n{error}", words.join(" "));
    }
}

/// The words after `ravelin` in each line of shell that runs it. A remark follows two spaces.
fn invocations(text: &str) -> Vec<Vec<String>> {
    let joined: Vec<_> = text.split("\\\n").map(str::trim_start).collect();
    let invocation = |line: &str| {
        let (before, rest) = line.split_once("ravelin ")?;
        let before = before.trim_end();
        let runs =
            before.is_empty() || before.ends_with(['|', '(', '=']) || before.starts_with("sudo -u");
        let rest = rest.split("  ").next()?.split(['>', '&', ')']).next()?;
        runs.then(|| shlex::split(rest).expect("quotes that close"))
    };
    joined.concat().lines().filter_map(invocation).collect()
}

/// `ravelin` and every command under it, each with the words that lead to it.
fn commands() -> Vec<(Vec<String>, Command)> {
    let (mut all, mut next) = (vec![(Vec::new(), Cli::command())], 0);
    while let Some((path, command)) = all.get(next).cloned() {
        let below = |it: &Command| ([&path[..], &[it.get_name().into()]].concat(), it.clone());
        all.extend(command.get_subcommands().map(below));
        next += 1;
    }
    all
}

#[test]
fn every_command_has_an_example_that_parses() {
    for (path, command) in commands() {
        let help = command.get_after_help().unwrap_or_default().to_string();
        let examples = invocations(help.split_once("Example").unwrap_or_default().1);
        assert!(
            examples.iter().any(|words| words.starts_with(&path)),
            "{path:?} has no example"
        );
        examples.iter().for_each(|words| assert_parses(words));
    }
}

#[test]
fn every_command_and_argument_says_what_it_is_for() {
    for (path, command) in commands() {
        assert!(command.get_about().is_some(), "{path:?}");
        for argument in command.get_arguments() {
            let help = argument.get_help().unwrap_or_default().to_string();
            let is_told = !help.is_empty() && !help.starts_with('[');
            assert!(is_told, "{path:?}: {}", argument.get_id());
        }
    }
}

#[test]
fn options_that_need_or_exclude_each_other_are_a_mistake_on_the_command_line() {
    use clap::error::ErrorKind::{ArgumentConflict, MissingRequiredArgument};
    for (line, expected) in [
        ("check a --mode sgx", Some(MissingRequiredArgument)),
        ("check a --mode sgx --collateral b", None),
        ("check a --mode sgx --pccs https://b --pccs-ca c", None),
        ("pktgen --port file:a --mode sim", Some(ArgumentConflict)),
        (
            "pktgen --port file:a --collateral b",
            Some(ArgumentConflict),
        ),
    ] {
        let parsed = Cli::try_parse_from(["ravelin"].into_iter().chain(line.split(' ')));
        assert_eq!(parsed.err().map(|it| it.kind()), expected, "{line}");
    }
}
