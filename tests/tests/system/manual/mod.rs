//! The manual's commands and code, run as they are printed.

mod page;
mod shell;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use page::blocks;
use ravelin_tests::{Folder, checkout, pcap, ravelin};
use shell::Shell;

use crate::filter::traffic::plain;

#[test]
fn a_newcomer_s_function_is_tested_signed_deployed_and_reloaded() {
    let folder = Folder::create();
    follow(&mut Shell::start(&folder), &read("docs/tutorial.md"));
}

#[test]
fn the_shipped_office_serves_a_client_through_the_gateway() {
    let folder = Folder::create();
    let mut shell = Shell::start(&folder);
    // The page's namespaces get names that nothing else on this machine can see.
    shell.run("unshare --net --mount bash", &[]);
    let check = format!(
        "! ravelin check '{}/deploy/office/office.toml'",
        checkout().display()
    );
    shell.run(&check, &["loopback is down"]);
    shell.run("ip link set lo up", &[]);
    shell.run("mkdir -p /run/netns && mount -t tmpfs none /run/netns", &[]);
    let mut page = read("docs/office.md");
    if ravelin().get_program() != "/usr/bin/ravelin" {
        let copy = format!("'{}'", checkout().display());
        page = page.replace("/usr/share/doc/ravelin", &copy);
    }
    follow(&mut shell, &page);
}

/// Its Rust is a doc test of `ravelin-enclave`, and `cargo xtask` is what runs this.
#[test]
fn the_readme_s_replay_filters_a_capture() {
    let (folder, readme) = (Folder::create(), read("README.md"));
    let frames: Vec<_> = plain(200).collect();
    folder.write("monday.pcapng", pcap::file_of(&frames));
    fs::create_dir_all(folder.path("target/release")).unwrap();
    let program = ravelin().get_program().to_owned();
    symlink(program, folder.path("target/release/ravelin")).unwrap();
    let block = blocks(&readme).find(|block| block.text.contains("ravelin replay"));
    let script = format!(
        "bash -e {}",
        folder.write("script", block.unwrap().text).display()
    );
    let expected = ["firewall: dropped as default", "200 received"];
    Shell::start(&folder).run(&script, &expected);
    assert!(pcap::read(&folder.path("passed.pcap")).len() < frames.len());
}

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(checkout().join(page)).unwrap()
}

fn follow(shell: &mut Shell, page: &str) {
    let mut commands = 0;
    for block in blocks(page) {
        if let Some(name) = block.title() {
            shell.save(name, block.text);
        }
        for (command, expected) in block.commands() {
            shell.run(&command, &expected);
            commands += 1;
        }
    }
    assert!(commands > 20, "only {commands} commands were found");
}
