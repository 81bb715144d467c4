//! Things that are fetched or compiled once and kept outside the repository.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// `$ODRAZ_TEST_CACHE`, or else `odraz-testkit` in the user's cache folder.
pub fn cache_dir() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let dir = variable("ODRAZ_TEST_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("odraz-testkit")))
        .or_else(|| Some(variable("HOME")?.join(".cache/odraz-testkit")))
        .expect("there is no home folder; set ODRAZ_TEST_CACHE to a folder for downloads");
    std::path::absolute(dir).expect("the cache folder has no absolute path")
}

/// The folder that `build` filled for these `inputs`, in this process or an earlier one.
///
/// `build` works in a staging folder that is then renamed, so a half-built entry is never seen.
pub(crate) fn cached(name: &str, inputs: impl Hash, build: impl FnOnce(&Path) -> Result<()>) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let key = format!("{name}-{:016x}", hasher.finish());
    let entry = cache_dir().join(&key);
    if !entry.exists() {
        build_entry(&key, &entry, build).unwrap_or_else(|error| panic!("cannot prepare {name}: {error:#}"));
    }
    entry
}

fn build_entry(key: &str, entry: &Path, build: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let root = cache_dir();
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    let lock = File::create(root.join(format!("{key}.lock")))?;
    lock.lock()?;
    if entry.exists() {
        return Ok(());
    }
    eprintln!("preparing {}", entry.display());
    let staging = tempfile::Builder::new().prefix("staging-").tempdir_in(&root)?;
    build(staging.path())?;
    fs::rename(staging.path(), entry)?;
    Ok(())
}

/// Writes `(name, content)` pairs into a folder.
pub(crate) fn write_files(dir: &Path, files: &[(&str, &str)]) -> Result<()> {
    files.iter().try_for_each(|(name, content)| Ok(fs::write(dir.join(name), content)?))
}

/// Runs a build step, and fails with all that it printed.
pub(crate) fn run_step(command: &mut Command) -> Result<()> {
    let output = match command.stdin(Stdio::null()).output() {
        Ok(output) => output,
        Err(error) => bail!(spawn_failure(command, &error)),
    };
    ensure!(
        output.status.success(),
        "{command:?} ended with {}\n{}{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// Says why a program did not start and, if it is missing, what to install.
pub(crate) fn spawn_failure(command: &Command, error: &std::io::Error) -> String {
    let program = command.get_program().to_string_lossy();
    let package = match &*program {
        "java" | "javac" => Some("a JDK, version 17 or later (Debian: default-jdk-headless)"),
        "mvn" => Some("Maven (Debian: maven)"),
        "go" => Some("Go, version 1.26 or later (https://go.dev/dl)"),
        "node" | "npm" => Some("Node.js with npm (Debian: nodejs and npm)"),
        "python3" => Some("Python, version 3.11 or later (Debian: python3 and python3-venv)"),
        "krb5kdc" | "kdb5_util" | "kadmin.local" | "kinit" => Some("MIT Kerberos, with scripts/setup --full"),
        "chromedriver" | "mandoc" | "script" => Some("it with scripts/setup"),
        "promtool" => Some("it with `source scripts/setup`, which also extends the PATH"),
        _ => None,
    };
    match package {
        Some(package) if error.kind() == ErrorKind::NotFound => {
            format!("`{program}` is not on the PATH; install {package}")
        }
        _ => format!("cannot run `{program}`: {error}"),
    }
}

/// A Python with confluent-kafka, ruff and mypy. Run the last two as `python -m ruff`, `python -m mypy`.
pub fn python() -> PathBuf {
    const REQUIREMENTS: &str = include_str!("../clients/python/requirements.txt");
    let venv = cached("python", REQUIREMENTS, |dir| {
        run_step(Command::new("python3").args(["-m", "venv"]).arg(dir))?;
        write_files(dir, &[("requirements.txt", REQUIREMENTS)])?;
        let install = ["-m", "pip", "install", "--quiet", "--no-compile", "-r", "requirements.txt"];
        run_step(Command::new(dir.join("bin/python")).args(install).current_dir(dir))
    });
    venv.join("bin/python")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_tool_names_what_to_install() {
        let empty = tempfile::tempdir().unwrap();
        let error = run_step(Command::new("mvn").env("PATH", empty.path())).unwrap_err();
        assert_eq!(error.to_string(), "`mvn` is not on the PATH; install Maven (Debian: maven)");
    }
}
