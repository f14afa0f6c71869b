//! One `bash`, typed into a command at a time.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use ravelin_tests::{Folder, eventually, ravelin};

/// A command may compile an enclave on a machine that runs other tests.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

pub(super) struct Shell {
    bash: Child,
    /// Each command's output and exit code, by its number.
    record: Folder,
    commands: Vec<String>,
}

impl Shell {
    pub(super) fn start(folder: &Folder) -> Self {
        let program = ravelin().get_program().to_owned();
        let ours = Path::new(&program).parent().unwrap().display();
        let mut bash = Command::new("nice");
        bash.arg("bash").current_dir(folder.path(""));
        bash.env("PATH", format!("{ours}:{}", env::var("PATH").unwrap()));
        bash.env("NO_COLOR", "1");
        bash.env_remove("CARGO_TARGET_DIR");
        Self {
            bash: bash.process_group(0).stdin(Stdio::piped()).spawn().unwrap(),
            record: Folder::create(),
            commands: Vec::new(),
        }
    }

    /// Writes a file, relative to where the shell is now.
    pub(super) fn save(&mut self, name: &str, text: &str) {
        let copy = self.record.write("file", text);
        self.run(&format!("cp '{}' {name}", copy.display()), &[]);
    }

    /// Asserts that `command` succeeds and prints each `expected` line, in which `…` stands for
    /// anything. As a reader would, it waits for those lines if the command ends in `&`.
    pub(super) fn run(&mut self, command: &str, expected: &[&str]) {
        let number = self.commands.len();
        self.commands.push(command.into());
        let [output, code] = ["out", "code"].map(|it| self.record.path(&format!("{number}.{it}")));
        // On a line of its own, so that a shell which the command starts reports for it.
        let report = format!("echo $? > '{}'", code.display());
        let typed = format!("{{ {command}\n}} > '{}' 2>&1\n{report}\n", output.display());
        let input = self.bash.stdin.as_mut().unwrap();
        input.write_all(typed.as_bytes()).unwrap();

        let start = Instant::now();
        while !read(&code).ends_with('\n') {
            assert!(start.elapsed() < PATIENCE, "`{command}` did not end");
            assert!(self.bash.try_wait().unwrap().is_none(), "the shell ended");
            thread::sleep(Duration::from_millis(20));
        }
        assert_eq!(read(&code), "0\n", "the exit code of `{command}`");
        for pattern in expected {
            let is_printed = || read(&output).lines().any(|line| fits(line, pattern));
            if command.ends_with('&') {
                eventually(pattern, || is_printed().then_some(()));
            }
            assert!(is_printed(), "`{command}` did not print `{pattern}`");
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // SAFETY: no memory is involved, and the group is the one that `start` made.
        unsafe { libc::kill(-self.bash.id().cast_signed(), libc::SIGKILL) };
        let _ = self.bash.wait();
        for (number, command) in self.commands.iter().enumerate() {
            let output = read(&self.record.path(&format!("{number}.out")));
            eprint!("$ {command}\n{output}");
        }
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn fits(line: &str, pattern: &str) -> bool {
    let after = |rest: &'_ str, part: &str| Some(rest.split_once(part.trim())?.1.to_owned());
    let rest = (pattern.split('…')).try_fold(line.to_owned(), |rest, part| after(&rest, part));
    rest.is_some()
}
