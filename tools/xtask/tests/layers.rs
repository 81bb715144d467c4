//! The product's crates depend on each other in one direction only.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// What each crate may use, with everything beneath that. Tests may use anything.
const LAYERS: &[(&str, &[&str])] = &[
    ("wire", &[]),
    ("records", &[]),
    ("disk", &[]),
    ("settings", &["wire"]),
    ("log", &["disk", "records"]),
    ("quorum", &["disk", "wire"]),
    ("metadata", &["wire", "settings"]),
    ("replica", &["metadata", "records", "log"]),
    ("coordinator", &["metadata", "records"]),
    ("tls", &["settings"]),
    ("sasl", &["tls"]),
    ("client", &["wire", "sasl"]),
    ("server", &["client", "coordinator", "quorum", "replica"]),
    ("odraz", &["server", "client"]),
];

/// These read no clock and no unseeded randomness, and run no tasks.
const PURE: [&str; 6] = ["wire", "records", "log", "metadata", "replica", "coordinator"];

struct Crate {
    name: String,
    dir: PathBuf,
    /// Each dependency's name, and whether it is in this workspace.
    dependencies: Vec<(String, bool)>,
}

fn product_crates() -> Vec<Crate> {
    let args = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let name = |item: &Value| item["name"].as_str().unwrap().trim_start_matches("odraz-").to_owned();
    let read = |package: &Value| Crate {
        name: name(package),
        dir: Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned(),
        dependencies: (package["dependencies"].as_array().unwrap().iter())
            .filter(|dependency| dependency["kind"] != "dev")
            .map(|dependency| (name(dependency), dependency["path"].is_string()))
            .collect(),
    };
    let packages = metadata["packages"].as_array().unwrap().iter().map(read);
    let crates: Vec<_> = packages.filter(|found| found.dir.parent().unwrap().ends_with("crates")).collect();
    assert!(crates.iter().any(|found| found.name == "odraz"), "the product's crates were not found");
    crates
}

fn may_use(user: &str, used: &str) -> bool {
    let layer = LAYERS.iter().find(|(name, _)| *name == user);
    let (_, beneath) = layer.unwrap_or_else(|| panic!("give the crate `{user}` a place in LAYERS"));
    beneath.iter().any(|&lower| lower == used || may_use(lower, used))
}

#[test]
fn crates_use_only_what_is_beneath_them() {
    for Crate { name, dependencies, .. } in product_crates() {
        assert!(!may_use(&name, &name), "`{name}` is beneath itself");
        for (used, _) in dependencies.iter().filter(|(_, is_ours)| *is_ours) {
            assert!(may_use(&name, used), "`{name}` must not depend on `{used}`");
        }
    }
}

#[test]
fn the_rule_reaches_down_but_neither_up_nor_sideways() {
    assert!(may_use("replica", "disk"));
    assert!(!may_use("wire", "metadata"));
    assert!(!may_use("replica", "coordinator"));
    assert!(!may_use("odraz", "testkit"));
}

#[test]
fn pure_crates_are_kept_from_clocks_randomness_and_the_runtime() {
    for Crate { name, dir, dependencies } in product_crates() {
        if PURE.contains(&name.as_str()) {
            let rules = fs::read(dir.join("../pure.clippy.toml")).unwrap();
            assert!(
                fs::read(dir.join("clippy.toml")).is_ok_and(|own| own == rules),
                "run `ln -s ../pure.clippy.toml crates/{name}/clippy.toml`"
            );
            assert!(dependencies.iter().all(|(used, _)| used != "tokio"), "`{name}` must not use tokio");
        }
    }
}
