//! Outputs that are closed or full, and names that would steer a terminal.

use std::fs::File;
use std::process::{Command, Stdio};

use ravelin_tests::{Process, Service, ravelin, run};

use super::{Cable, FIREWALL, has, running};

fn full() -> Stdio {
    File::create("/dev/full").unwrap().into()
}

/// A pipe whose reader has gone.
fn closed() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

fn code(command: &mut Command, stdout: fn() -> Stdio, stderr: fn() -> Stdio) -> Option<i32> {
    let status = command.stdout(stdout()).stderr(stderr()).status();
    status.unwrap().code()
}

#[test]
fn a_lost_result_is_a_failure_unless_its_reader_has_left() {
    let service = Service::start();
    let _instance = running(&service);
    let mut help = ravelin();
    help.arg("--help");
    let ctl = ["status", "audit", "audit --follow", "top", "top --json"];
    let ctl = ctl.map(|line| service.ctl_command(&line.split(' ').collect::<Vec<_>>()));
    for mut command in ctl.into_iter().chain([help]) {
        run(command.stdout(full())).failure("cannot write to standard output");
        assert_eq!(code(&mut command, full, full), Some(1), "{command:?}");
        assert_eq!(code(&mut command, closed, closed), Some(0), "{command:?}");
    }
}

#[test]
fn a_lost_notice_changes_no_exit_code() {
    let service = Service::start();
    service.deploy(FIREWALL);
    for stderr in [full, closed] {
        for (args, expected) in [
            (&["token", "create"][..], 0),
            (&["delete", "absent"], 1),
            (&["--absent"], 2),
        ] {
            let ended = code(&mut service.ctl_command(args), Stdio::null, stderr);
            assert_eq!(ended, Some(expected), "{args:?}");
        }
    }
}

#[test]
fn an_instance_whose_log_is_full_forwards() {
    let (service, cable) = (Service::start(), Cable::lay());
    let host = service.host(&service.deploy(FIREWALL));
    let variables = host.get_envs().filter_map(|(name, it)| Some((name, it?)));
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"exec "$0" "$@" 2> /dev/full"#]);
    shell.arg(host.get_program()).args(host.get_args());
    let host = Process::start(shell.envs(variables).args(cable.port()));
    service.wait_running(1);
    cable.passes(80, b"");
    host.stop().success();
}

#[test]
fn a_files_name_cannot_steer_the_terminal_or_forge_a_line() {
    const NAME: &str = "evil\u{1b}[2J\u{9b}\u{202e}\nforged";
    let service = Service::start();
    service.deploy(FIREWALL);
    service.folder.write(NAME, FIREWALL);
    service.ctl(&["deploy", NAME]).success();
    let out = format!("{NAME}.pem");
    for args in [
        &["status"][..],
        &["history"],
        &["credential", "create", "a", "--role=monitor", "--out", &out],
        &["deploy", &format!("{NAME}.absent")],
    ] {
        let outcome = service.ctl(args);
        let shown = outcome.stdout + &outcome.stderr;
        has(&shown, r"evil\u{1b}[2J\u{9b}\u{202e}\nforged");
    }
    let unexpected = service.ctl(&["status", "evil\u{9b}\u{202e}"]).stderr;
    has(&unexpected, r"evil\u{9b}\u{202e}");
}
