//! The archive, the Debian package and `cargo install`, each used outside the checkout.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::repository;
use crate::support::*;

/// Builds and packing may take longer than the kit gives a command.
fn complete(command: &mut Command) -> String {
    // Build scripts watch these, and they describe the test's own package.
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_")) {
        command.env_remove(name);
    }
    let output = command.env_remove("CARGO_MANIFEST_DIR").output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

struct Packages {
    dir: TempDir,
    archive: String,
    debian: String,
}

impl Packages {
    fn make(args: &[&str]) -> Packages {
        let dir = temp_dir("packages");
        let mut script = Command::new(repository().join("scripts/package"));
        let listed = complete(script.args(["--output", "new files"]).args(args).current_dir(&dir));
        let [archive, debian, sums] = Vec::from_iter(listed.lines())[..] else { panic!("{listed}") };
        complete(Command::new("sha256sum").args(["--check", sums]).current_dir(dir.path().join("new files")));
        Packages { archive: archive.to_owned(), debian: debian.to_owned(), dir }
    }

    /// Returns the binary.
    fn unpack_archive(&self) -> PathBuf {
        let prefix = self.dir.path().join("local");
        fs::create_dir(&prefix).unwrap();
        complete(Command::new("tar").args(["-xf", &self.archive, "--strip-components=1", "-C"]).arg(&prefix));
        assert_has_manual(&prefix);
        prefix.join("bin/odraz")
    }

    fn root(&self) -> PathBuf {
        self.dir.path().join("root")
    }

    fn dpkg(&self, args: &[&str]) -> String {
        fs::create_dir_all(self.root().join("var/lib/dpkg")).unwrap();
        let mut dpkg = Command::new("dpkg");
        dpkg.arg("--root").arg(self.root()).arg("--log").arg(self.dir.path().join("dpkg.log"));
        complete(dpkg.arg("--force-not-root,script-chrootless,depends,bad-path").args(args))
    }

    /// Installs the package, runs its unit's command line, upgrades it and purges it.
    fn try_debian_package(&self, try_binary: impl FnOnce(&Path)) {
        let root = self.root();
        self.dpkg(&["--install", &self.debian]);
        assert_has_manual(&root.join("usr"));
        for private in ["environment", "server.properties"] {
            let mode = fs::metadata(root.join("etc/odraz").join(private)).unwrap().permissions().mode();
            assert_eq!(mode & 0o007, 0, "{private}");
        }
        try_binary(&root.join("usr/bin/odraz"));

        let (kafka, mut node) = (kafka(), OdrazNode::new(root.join("usr/bin/odraz"), &[]));
        let (topic, config) =
            (filled_topic(&kafka, "packaged", 20), root.join("etc/odraz/server.properties"));
        let data = root.join("var/lib/odraz");
        let edited = fs::read_to_string(&config)
            .unwrap()
            .replace("127.0.0.1:9092", &node.bootstrap())
            .replace("127.0.0.1:8092", &node.http_address())
            .replace("/var/lib/odraz", data.to_str().unwrap());
        fs::write(&config, &edited).unwrap();
        let unit = fs::read_to_string(root.join("lib/systemd/system/odraz.service")).unwrap();
        let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
        let line = line.replace("$ODRAZ_ARGS", &format!("--mirror {} --topics {topic}", kafka.bootstrap()));
        let mut words = line
            .split(' ')
            .map(|word| word.strip_prefix('/').map_or_else(|| word.into(), |path| root.join(path)));
        let mut command = Command::new(root.join("usr/bin").join(words.next().unwrap()));
        command.args(words).env_clear().current_dir(&root);
        node.launch(command);
        node.wait_until_ready();
        catch_up(&node, "default", &topic);
        assert_same_topic(&kafka.bootstrap(), &node.bootstrap(), &topic, 1);
        assert!(!node.stderr().contains("WARN"), "{}", node.stderr());
        assert!(node.terminate().success());

        self.dpkg(&["--install", &self.debian]);
        assert_eq!(fs::read_to_string(&config).unwrap(), edited);
        assert_mentions(&self.dpkg(&["--purge", "odraz"]), &["/var/lib/odraz and its user are kept"]);
        assert!(data.join(format!("{topic}-0")).is_dir() && !root.join("usr/bin/odraz").exists());
    }
}

fn assert_has_manual(prefix: &Path) {
    let share = prefix.join("share");
    let page = complete(Command::new("gzip").arg("-dc").arg(share.join("man/man1/odraz.1.gz")));
    assert_mentions(&page, &[".TH", "failover"]);
    for (file, text) in [
        ("bash-completion/completions/odraz", "switchover"),
        ("doc/odraz/docs/runbooks.md", "## Failover"),
        ("doc/odraz/deploy/prometheus/alerts.yml", "odraz_mirror_"),
        ("doc/odraz/THIRD-PARTY-NOTICES", "Tokio Contributors"),
    ] {
        assert!(fs::read_to_string(share.join(file)).expect(file).contains(text), "{file}");
    }
}

fn run_demo(binary: &Path) {
    let dir = temp_dir("installed-demo");
    run(Command::new(binary).arg("demo").env_clear().env("TMPDIR", dir.path()).current_dir(&dir)).success();
}

/// By a host name, as a static binary resolves names in its own way.
fn mirror_kafka(binary: &Path) {
    let kafka = kafka();
    let (topic, source) = (filled_topic(&kafka, "installed", 20), kafka.bootstrap());
    let by_name = source.replace("127.0.0.1", "localhost");
    let node = OdrazNode::start(binary, &["--mirror", &by_name, "--topics", &topic]);
    catch_up(&node, "default", &topic);
    assert_same_topic(&source, &node.bootstrap(), &topic, 1);
    node.cli(&["mirror", "verify", "default"]).success();
    assert_mentions(&node.http_get("/").body, &["<title>"]);
}

#[test]
fn the_archive_and_the_package_hold_a_node_that_mirrors_kafka() {
    let packages = Packages::make(&["--binary", ODRAZ]);
    mirror_kafka(&packages.unpack_archive());
    packages.try_debian_package(|_| {});
}

#[test]
fn the_packaging_script_refuses_what_it_cannot_pack() {
    let script = |args: &[&str]| run(Command::new(repository().join("scripts/package")).args(args));
    assert_fails(&script(&["--outptu", "x"]), 2, &["--outptu", "Usage"]);
    assert_fails(&script(&["--binary"]), 2, &["--binary needs a value"]);
    assert_fails(&script(&["--binary", "/bin/true"]), 1, &["not a build of odraz"]);
}

#[test]
#[ignore = "a release build; `scripts/test --full` runs it on its own"]
fn build_of_the_release_is_static_and_works_from_the_archive_and_the_package() {
    let packages = Packages::make(&[]);
    let binary = packages.unpack_archive();
    let headers = complete(Command::new("readelf").args(["--program-headers", "--dynamic"]).arg(&binary));
    assert!(
        headers.contains("LOAD") && !headers.contains("INTERP") && !headers.contains("NEEDED"),
        "{headers}"
    );
    run_demo(&binary);
    mirror_kafka(&binary);
    packages.try_debian_package(run_demo);
}

#[test]
#[ignore = "another build; `scripts/test --full` runs it on its own"]
fn build_by_cargo_install_from_a_git_url_works() {
    let dir = temp_dir("cargo-install");
    let mut install = Command::new("cargo");
    install
        .args(["install", "--locked", "--debug", "--git"])
        .arg(format!("file://{}", repository().display()));
    install
        .args(["odraz", "--root"])
        .arg(dir.path())
        .arg("--target-dir")
        .arg(repository().join("target/install"));
    complete(install.current_dir(&dir));
    run_demo(&dir.path().join("bin/odraz"));
    mirror_kafka(&dir.path().join("bin/odraz"));
}
