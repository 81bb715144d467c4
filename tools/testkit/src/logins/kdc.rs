//! MIT's Kerberos server, with a realm of its own in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Port, Process, run, temp_dir, unique_name};

pub const REALM: &str = "ODRAZ.TEST";

pub struct Kdc {
    process: Option<Process>,
    dir: TempDir,
    _port: Port,
}

impl Kdc {
    pub fn start() -> Self {
        let (dir, port) = (temp_dir("kdc"), Port::reserve());
        let (folder, address) = (dir.path().display(), port.address());
        // Nothing here may ask DNS.
        let config = format!(
            "[libdefaults]\n default_realm = {REALM}\n dns_lookup_kdc = false\n dns_lookup_realm = false\n \
             dns_canonicalize_hostname = false\n qualify_shortname = \"\"\n rdns = false\n \
             udp_preference_limit = 1\n default_ccache_name = FILE:{folder}/default.cache\n \
             default_client_keytab_name = FILE:{folder}/default.keytab\n\
             [kdcdefaults]\n kdc_listen = {address}\n kdc_tcp_listen = {address}\n\
             [realms]\n {REALM} = {{\n kdc = {address}\n database_name = {folder}/principals\n \
             key_stash_file = {folder}/stash\n max_renewable_life = 1d\n }}\n\
             [logging]\n kdc = STDERR\n"
        );
        let mut kdc = Self { process: None, dir, _port: port };
        fs::write(kdc.config_file(), config).expect("cannot write krb5.conf");
        let master_password = rand::random::<u128>().to_string();
        run(kdc.command("kdb5_util").args(["create", "-s", "-P", &master_password])).success();
        kdc.restart();
        kdc
    }

    /// For `KRB5_CONFIG`, and for Java's `java.security.krb5.conf`.
    pub fn config_file(&self) -> PathBuf {
        self.dir.path().join("krb5.conf")
    }

    /// Adds a principal whose tickets last so long, as in `1h` or `10s`, and gives its keytab.
    pub fn add_principal(&self, name: &str, ticket_life: &str) -> PathBuf {
        let keytab = self.dir.path().join(unique_name("keytab"));
        run(self.command("kadmin.local").args(["addprinc", "-randkey", "-maxlife", ticket_life, name]))
            .success();
        run(self.command("kadmin.local").args(["ktadd", "-k"]).arg(&keytab).arg(name)).success();
        keytab
    }

    /// Puts a renewable ticket into the cache that [`Self::config_file`] makes the default, and gives its path.
    pub fn kinit(&self, name: &str, keytab: &Path) -> PathBuf {
        run(self.command("kinit").args(["-r", "1h", "-k", "-t"]).arg(keytab).arg(name)).success();
        self.dir.path().join("default.cache")
    }

    /// The folder of the keytabs and the cache.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// How many tickets for `service`, such as `krbtgt`, a principal has been issued.
    pub fn tickets_issued(&self, name: &str, service: &str) -> usize {
        let log = fs::read_to_string(self.log_file()).expect("cannot read the KDC's log");
        let wanted = format!(" {name}@{REALM} for {service}/");
        log.lines().filter(|line| line.contains("ISSUE") && line.contains(&wanted)).count()
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let process = Process::spawn(self.command("krb5kdc").arg("-n"), &self.log_file());
        self.process.insert(process).wait_for_log("commencing operation");
    }

    /// Makes a program use this realm, and nothing of the machine's Kerberos.
    pub fn configure(&self, command: &mut Command) {
        command.env("KRB5_CONFIG", self.config_file()).env("KRB5_KDC_PROFILE", "/dev/null");
        command.env_remove("KRB5CCNAME").env_remove("KRB5_CLIENT_KTNAME");
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // Only root has the servers' folder on its path.
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()));
        self.configure(&mut command);
        command
    }

    fn log_file(&self) -> PathBuf {
        self.dir.path().join("kdc.log")
    }
}
