//! Formatters, linters and tests, the quickest first.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::{Outcome, cargo, sim, step, workspace_root};

const PYTHON_REQUIREMENTS: &str = "tools/testkit/clients/python/requirements.txt";
const WEB_LINTERS: [&str; 3] = ["oxlint@1.99.0", "prettier@3.10.3", "typescript@7.1.2"];
const UNCHECKED_FOLDERS: [&str; 3] = ["target", "node_modules", "odraz-data"];
/// The tests that compile the product again. Beside them, others would run out of time.
pub const INSTALL_BUILDS: &str = "install::packages::build_";

pub fn run_all(test_args: &[&str]) -> Outcome {
    env::set_current_dir(workspace_root())?;
    let files = source_files(Path::new("."))?;
    step("rustfmt", &mut cargo("fmt --all --check"))?;
    step("rustfmt in fuzz", &mut cargo("fmt --check --manifest-path fuzz/Cargo.toml"))?;
    check_python(&files)?;
    check_go(&files)?;
    check_web(&files)?;
    step("clippy", &mut cargo("clippy --locked --workspace --all-targets -- -D warnings"))?;
    sim::check_beside(|| step("tests", cargo("test --locked --workspace --no-fail-fast --").args(test_args)))
}

pub fn check_installs() -> Outcome {
    step(
        "installs",
        cargo("test --locked --workspace --test e2e -- --ignored --test-threads 1").arg(INSTALL_BUILDS),
    )
}

/// The feature `gssapi` needs a second build of the binary, and more of the system.
pub fn check_kerberos() -> Outcome {
    let with_feature =
        |action, rest| cargo(&format!("{action} --locked --workspace --features odraz/gssapi {rest}"));
    step("clippy with Kerberos", &mut with_feature("clippy", "--all-targets -- -D warnings"))?;
    step(
        "Kerberos tests",
        &mut with_feature("test", "--test e2e -- --include-ignored secure_tokens::kerberos"),
    )
}

pub fn source_files(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !entry.file_type()?.is_dir() {
            files.push(entry.path());
        } else if !name.starts_with('.') && !UNCHECKED_FOLDERS.contains(&name.as_str()) {
            files.extend(source_files(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}

fn with_extension<'a>(files: &'a [PathBuf], wanted: &str) -> Vec<&'a PathBuf> {
    files.iter().filter(|file| file.extension().is_some_and(|extension| extension == wanted)).collect()
}

fn check_python(files: &[PathBuf]) -> Outcome {
    let sources = with_extension(files, "py");
    let interpreter = Path::new("target/linters/bin/python");
    let module = |args: &str| {
        let mut command = Command::new(interpreter);
        command.arg("-m").args(args.split(' '));
        command
    };
    // pip is the last thing that venv installs, so an interrupted run is finished here.
    if !interpreter.exists() || !interpreter.with_file_name("pip").exists() {
        step("venv", Command::new("python3").args(["-m", "venv", "--clear", "target/linters"]))?;
    }
    step("pip", module("pip install --quiet --disable-pip-version-check -r").arg(PYTHON_REQUIREMENTS))?;
    step("ruff check", module("ruff check --no-cache").args(&sources))?;
    step("ruff format", module("ruff format --no-cache --check").args(&sources))?;
    // Each folder is a program of its own, and two of them may have modules of the same name.
    let folders: BTreeSet<_> = sources.iter().filter_map(|file| file.parent()).collect();
    folders.into_iter().try_for_each(|folder| {
        let own = sources.iter().filter(|file| file.parent() == Some(folder));
        step(&format!("mypy in {}", folder.display()), module("mypy").args(own))
    })
}

/// Each folder with a `tsconfig.json` holds a page.
fn check_web(files: &[PathBuf]) -> Outcome {
    let prefix = Path::new("target/web-linters");
    let mut npm = Command::new("npm");
    npm.args(["install", "--silent", "--no-audit", "--no-fund", "--prefix"]).arg(prefix);
    step("npm", npm.args(WEB_LINTERS))?;
    let mut pages =
        files.iter().filter(|file| file.ends_with("tsconfig.json")).filter_map(|file| file.parent());
    pages.try_for_each(|page| {
        [("prettier", "--check"), ("oxlint", "--deny-warnings"), ("tsc", "--project")].iter().try_for_each(
            |(tool, flag)| {
                step(tool, Command::new(prefix.join("node_modules/.bin").join(tool)).arg(flag).arg(page))
            },
        )
    })
}

fn check_go(files: &[PathBuf]) -> Outcome {
    eprintln!("==> gofmt");
    // It names badly formatted files, but still exits with 0.
    let output = Command::new("gofmt").arg("-l").args(with_extension(files, "go")).output();
    let output = output.map_err(|error| format!("cannot run `gofmt` ({error}); run scripts/setup"))?;
    if !output.status.success() || !output.stdout.is_empty() {
        let complaints = [output.stdout, output.stderr].concat();
        return Err(format!("gofmt objects to:\n{}", String::from_utf8_lossy(&complaints)).into());
    }
    let mut modules = files.iter().filter(|file| file.ends_with("go.mod")).filter_map(|file| file.parent());
    modules.try_for_each(|module| {
        // The test kit builds without cgo too, so the two share Go's build cache.
        let mut vet = Command::new("go");
        vet.args(["vet", "./..."]).env("CGO_ENABLED", "0").current_dir(module);
        step(&format!("go vet in {}", module.display()), &mut vet)
    })
}
