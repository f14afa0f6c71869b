use super::*;

#[test]
fn the_manual_agrees_with_the_code() {
    let outdated = outdated(repository::root())
        .unwrap_or_else(|error| panic!("`cargo xtask reference` fails: {error:#}"));
    let pages: Vec<_> = outdated.iter().map(|(page, _)| page).collect();
    assert!(
        pages.is_empty(),
        "{pages:?} are out of date: run `cargo xtask reference`"
    );
}

/// A repository with one stage.
const FILES: [(&str, &str); 10] = [
    (
        APPLIANCE.1,
        "fn main() { run_catalog(ravelin_functions::catalog()) }",
    ),
    (
        STAGES[0].1,
        r#"mod gate; use gate::Gate;
        pub fn catalog() -> Catalog { Catalog::new().with("gate", Gate::new) }"#,
    ),
    (STAGES[1].1, ""),
    (
        LIBRARIES[0].1,
        r#"pub const FULL: &Reason = &Reason::new("full", "no room");
        const LATE: &Reason = &Reason::new("too-late", "time is up");"#,
    ),
    (LIBRARIES[1].1, ""),
    (LIBRARIES[2].1, ""),
    (
        "crates/trusted/functions/src/gate.rs",
        r#"use ravelin::FULL;
        /// Try later.
        const SHUT: &Reason = &Reason::new("shut", "it is shut");
        /// # Drop reasons from libraries
        ///
        /// - `too-…`: it came
        ///   at night
        pub struct Gate;
        impl Gate {
            pub fn new(rules: &Shared<Rules>) -> Self { Self }
            fn more(&self, all: &mut Handlers) { let help = "open it"; all.action("open", help, run); }
        }
        impl Pipeline for Gate {
            fn handlers(&mut self, handlers: &mut Handlers) {
                handlers.number("seen", "packets", 0);
                self.more(handlers);
            }
        }
        pub struct Rules;
        impl Compile for Rules { type Settings = Settings; }
        #[derive(Deserialize)]
        struct Settings {
            /// Either `a|b`. Required.
            #[serde(rename = "type", alias = "sort")]
            kind: String,
            /// When it is open.
            /// Default: always.
            hours: Option<Hours>,
        }
        hours!(Hours {
            /// The last. Default: 24.
            to: u8,
        });
        macro_rules! hours {
            ($name:ident { $($own:tt)* }) => {
                struct $name {
                    /// The first. Default: 0.
                    from: u8,
                    $($own)*
                }
            };
        }"#,
    ),
    (INDEX, "[gate](stages/gate.md)"),
    (
        "docs/stages/gate.md",
        "# gate
Before.
<!-- generated: keys -->stale<!-- end -->
<!-- generated: keys.hours --><!-- end -->
Between.
<!-- generated: handlers --><!-- end -->
<!-- generated: drop reasons --><!-- end -->
After.",
    ),
    ("docs/stages/gate.svg", ""),
];

/// The page, once `old` is replaced by `new` in those files.
fn generate(old: &str, new: &str) -> Result<String> {
    assert!(FILES.iter().any(|(_, text)| text.contains(old)), "{old}");
    let root = tempfile::tempdir()?;
    for (file, text) in FILES {
        let path = root.path().join(file);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, text.replace(old, new))?;
    }
    Ok(outdated(root.path())?.remove(0).1)
}

#[test]
fn tables_are_rewritten_and_prose_stays() {
    let page = generate("", "").unwrap().replace("\n\n", "\n");
    let expected = r"# gate
Before.
<!-- generated: keys -->
| Key | Default | Meaning |
|---|---|---|
| `type`, `sort` | required | Either `a\|b`. |
| `hours` | always | When it is open. |
<!-- end -->
<!-- generated: keys.hours -->
| Key | Default | Meaning |
|---|---|---|
| `from` | 0 | The first. |
| `to` | 24 | The last. |
<!-- end -->
Between.
<!-- generated: handlers -->
| Handler | Kind | Meaning |
|---|---|---|
| `seen` | number | packets |
| `open` | action | open it |
<!-- end -->
<!-- generated: drop reasons -->
| Reason | Meaning |
|---|---|
| `shut` | it is shut. Try later |
| `full` | no room |
| `too-…` | it came at night |
<!-- end -->
After.";
    assert_eq!(page, expected);
}

#[test]
fn nothing_is_left_out_in_silence() {
    const HANDLER: &str = "cannot read a handler";
    const REASON: &str = "cannot read a drop reason";
    for (old, new, complaint) in [
        (
            "Gate::new)",
            r#"Gate::new).with("door", Gate::new)"#,
            "`door` has no page",
        ),
        ("Gate::new)", "other::Gate::new)", "what builds `gate`"),
        (
            "Gate::new)",
            "Gate::new).merge(more())",
            "cannot read the catalog",
        ),
        (
            "/// Either `a|b`. Required.",
            "",
            "`type` needs a doc comment",
        ),
        (
            "/// The first. Default: 0.",
            "",
            "`from` needs a doc comment",
        ),
        (" Default: 24.", "", "gives no default"),
        (r#"alias = "sort""#, "flatten", "serde(flatten)"),
        (r#""seen""#, "name()", HANDLER),
        ("let help", "let mut help", HANDLER),
        ("all.action", "for help in helps {} all.action", HANDLER),
        ("self.more(handlers)", "more(handlers)", HANDLER),
        ("self.more(handlers)", "self.other(handlers)", HANDLER),
        ("self.more(handlers)", "more!(handlers)", HANDLER),
        (r#""it is shut""#, "TEXT", REASON),
        ("{ Self }", r#"{ Reason::new("a", "b") }"#, REASON),
        ("{ Self }", r#"{ vec![Reason::new("a", "b")] }"#, REASON),
        (
            "mod gate;",
            r#"mod gate; const A: &Reason = &Reason::new("a", "b");"#,
            "whose drop reasons",
        ),
        ("too-late", "late", "no library has the drop reason `too-…`"),
        ("# gate", "# gate and door", "names `door`"),
        (
            "<!-- generated: keys.hours --><!-- end -->",
            "",
            "generated: keys.hours",
        ),
        ("keys.hours", "keys.days", "no table `keys.days`"),
        ("stale<!-- end -->", "", "lacks its `<!-- end -->`"),
        ("(stages/gate.md)", "", "no link to stages/gate.md"),
    ] {
        let error = format!("{:#}", generate(old, new).expect_err(complaint));
        assert!(error.contains(complaint), "{old} to {new}: {error}");
    }
}
