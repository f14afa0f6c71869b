//! `ravelin check`.

use std::path::Path;

use ravelin_tests::{Folder, Outcome, image, mode, ravelin, run};
use serde_json::json;

fn check(config: &Path, options: &[&str]) -> Outcome {
    let mut check = ravelin();
    check
        .arg("check")
        .arg(config)
        .arg("--enclave")
        .arg(image("appliance"));
    run(check.args(["--mode", &mode()]).args(options))
}

/// As PowerShell's `>` saves it.
pub(crate) fn utf16(text: &str) -> Vec<u8> {
    let units = [0xfeff].into_iter().chain(text.encode_utf16());
    units.flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_good_configuration_is_summed_up() {
    let folder = Folder::create();
    folder.write(
        "rè gles.txt",
        "\u{feff}# office\r\n\r\nALLOW\tTCP Port 443 # web\r\ndrop udp",
    );
    let config = "\u{feff}[[stage]]\r\nkind = 'router'\r\nroutes = ['10.0.0.0/8 port 7']\r\n\
                  [[stage]]\r\nkind = 'firewall'\r\nname = 'edge'\r\nrules_file = 'rè gles.txt'";
    let config = folder.write("office.toml", config);
    let said = check(&config, &[]).success().stdout;
    assert!(
        said.ends_with("is good: edge → router, firewall rules: 2, routes: 1\n"),
        "{said}"
    );
    let report = check(&config, &["--json"]).success().json();
    assert_eq!(
        (&report["ok"], &report["firewall_rules"]),
        (&json!(true), &json!(2))
    );
    assert_eq!(
        report["stages"][0],
        json!({ "name": "edge", "kind": "firewall" })
    );
}

#[test]
fn a_mistake_has_its_file_line_and_cause() {
    let folder = Folder::create();
    let config = folder.write(
        "office.toml",
        "[[stage]]\nkind = 'firewall'\nrules_file = 'a.rules'",
    );
    check(&config, &[])
        .failure("office.toml:3:")
        .failure("a.rules");

    folder.write("a.rules", "allow tcp\n\nallow tcp prot\u{1b}[2J 80\n");
    let outcome = check(&config, &["--json"]).failure("a.rules:3:");
    assert!(!outcome.stderr.contains('\u{1b}'), "{outcome:?}");
    let report = outcome.json();
    assert_eq!(
        (&report["ok"], &report["error"]["line"]),
        (&json!(false), &json!(3))
    );

    let config = folder.write("office.toml", "[[stage]]\nkind = 'wire'\nspeed = 1");
    check(&config, &[]).failure("office.toml:3:1: unknown key `speed`");
    check(&folder.path("absent.toml"), &[]).failure("absent.toml");
}

#[test]
fn a_mistake_that_is_hard_to_see_is_explained() {
    let folder = Folder::create();
    let deep = format!("a = {}{}", "[".repeat(81), "]".repeat(81));
    for (line, cause) in [
        ("kind = “wire”", "column 8 has a curly quote"),
        ("kind =\u{a0}'wire'", "column 7 has a non-breaking"),
        (r#"rules_file = "C:\Users\a""#, "write a path with `/`"),
        (&deep, "nest at most 80 deep"),
    ] {
        let config = folder.write("a.toml", format!("[[stage]]\n{line}"));
        let report = check(&config, &["--json"]).failure(cause).json();
        assert!(report["error"]["cause"].to_string().contains(cause));
    }
}

#[test]
fn a_chain_reports_a_mistake_as_one_configuration_does() {
    let folder = Folder::create();
    let config = folder.write("a.toml", "[[stage]]\nkind = 'wire'\nspeed = 1");
    let mut chain = ravelin();
    chain.args(["chain", "check", "--json", "--mode", &mode()]);
    chain.arg(folder.write("chain.toml", "[[enclave]]\nname = 'a'"));
    let of_chain = run(chain.arg("--enclave").arg(image("appliance")));
    let of_chain = of_chain.failure("speed").json();
    assert_eq!(of_chain["error"]["line"], 3);
    assert_eq!(of_chain, check(&config, &["--json"]).json());
}

#[test]
fn a_secret_comes_from_a_file() {
    let folder = Folder::create();
    let config = folder.write(
        "a.toml",
        "[[stage]]\nkind = 'firewall'\nrules = [{ secret = 'rule' }]",
    );
    check(&config, &[]).failure("there is no secret named `rule`");
    check(&config, &["--secret", "rule=/dev/zero"]).failure("over the limit of 1 MiB");
    check(&config, &["--secret", "rule=/dev/null"]).failure("it is empty");
    let file = folder.write("rule", utf16("allow tcp\r\n"));
    let secret = format!("rule={}", file.display());
    assert_eq!(
        check(&config, &["--json", "--secret", &secret])
            .success()
            .json()["firewall_rules"],
        1
    );
}

#[test]
fn tables_that_cannot_fit_the_heap_are_refused_with_the_figures() {
    if mode() == "native" {
        return eprintln!("not run: a native executable's heap has no limit");
    }
    let folder = Folder::create();
    let config = "[[stage]]\nkind = 'wire'\n[[stage]]\nkind = 'rate-limit'\n\
                  packets_per_second = 1\nmax_keys = 5_250_000";
    let large = folder.write("large.toml", config);
    check(&large, &[]).success();
    let warned = check(&large, &["--workers", "2"]).success().stderr;
    assert!(warned.contains("a reload needs it twice"), "{warned}");
    let error = check(&large, &["--json", "--workers", "4"]).failure("large.toml:3:");
    let cause = error.json()["error"]["cause"].to_string();
    for part in [
        "times 4",
        "heap of 1792 MiB",
        "lower `max_keys`",
        "`heap-size`",
    ] {
        assert!(cause.contains(part), "{cause}");
    }
}
