//! A certificate authority for one test. Its keys are made afresh, and its files go when it does.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, date_time_ymd,
};
use tempfile::TempDir;

use crate::{run, temp_dir, unique_name};

/// The password of every PKCS12 and JKS store.
pub const STORE_PASSWORD: &str = "store-password-for-tests";

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    dir: Arc<TempDir>,
    pub certificate_pem: String,
    /// A PEM file, which serves as a trust store.
    pub certificate_file: PathBuf,
}

/// A private key with its certificate.
pub struct Identity {
    dir: Arc<TempDir>,
    /// Unencrypted PKCS#8.
    pub key_pem: String,
    pub certificate_pem: String,
    pub key_file: PathBuf,
    pub certificate_file: PathBuf,
    /// The key and then the certificate, as Kafka wants a key store of type PEM.
    pub pem_file: PathBuf,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = params(&format!("CN={name}"), &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.extended_key_usages.clear();
        let key = KeyPair::generate().unwrap();
        let certificate_pem = params.self_signed(&key).unwrap().pem();
        let dir = Arc::new(temp_dir("pki"));
        let certificate_file = write(&dir, "crt", &certificate_pem);
        Self { issuer: Issuer::new(params, key), dir, certificate_pem, certificate_file }
    }

    /// `CN=localhost`, valid for `localhost` and `127.0.0.1`.
    pub fn server(&self) -> Identity {
        self.issue("CN=localhost", &["localhost", "127.0.0.1"])
    }

    /// `CN=name`, valid for no host.
    pub fn client(&self, name: &str) -> Identity {
        self.issue(&format!("CN={name}"), &[])
    }

    /// As [`Self::server`], but it expired on 2021-01-01.
    pub fn expired(&self) -> Identity {
        let mut params = params("CN=localhost", &["localhost", "127.0.0.1"]);
        params.not_after = date_time_ymd(2021, 1, 1);
        self.sign(&params)
    }

    /// Valid only for `elsewhere.example`.
    pub fn wrong_host(&self) -> Identity {
        self.issue("CN=elsewhere.example", &["elsewhere.example"])
    }

    /// A certificate for both ends of TLS. `subject` is as Java prints it, of CN, OU, O, L, ST and C.
    pub fn issue(&self, subject: &str, hosts: &[&str]) -> Identity {
        self.sign(&params(subject, hosts))
    }

    /// A PKCS12 trust store that Java reads too. It runs `keytool`.
    pub fn pkcs12(&self) -> PathBuf {
        self.trust_store("PKCS12")
    }

    /// A JKS trust store. It runs `keytool`.
    pub fn jks(&self) -> PathBuf {
        self.trust_store("JKS")
    }

    fn trust_store(&self, kind: &str) -> PathBuf {
        let store = new_path(&self.dir, kind);
        let options = ["-importcert", "-noprompt", "-storetype", kind, "-storepass", STORE_PASSWORD];
        run(keytool().args(options).arg("-file").arg(&self.certificate_file).arg("-keystore").arg(&store))
            .success();
        store
    }

    fn sign(&self, params: &CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        let (key_pem, certificate_pem) =
            (key.serialize_pem(), params.signed_by(&key, &self.issuer).unwrap().pem());
        Identity {
            key_file: write(&self.dir, "key", &key_pem),
            certificate_file: write(&self.dir, "crt", &certificate_pem),
            pem_file: write(&self.dir, "pem", &format!("{key_pem}{certificate_pem}")),
            dir: self.dir.clone(),
            key_pem,
            certificate_pem,
        }
    }
}

impl Identity {
    /// A PKCS12 key store, in the ciphers that every Java reads. It runs `openssl`, which is quick.
    pub fn pkcs12(&self) -> PathBuf {
        let store = new_path(&self.dir, "p12");
        let mut openssl = Command::new("openssl");
        openssl.args(["pkcs12", "-export", "-name", "own", "-passout", &format!("pass:{STORE_PASSWORD}")]);
        openssl.args(["-keypbe", "PBE-SHA1-3DES", "-certpbe", "PBE-SHA1-3DES", "-macalg", "sha1"]);
        run(openssl.arg("-in").arg(&self.pem_file).arg("-out").arg(&store)).success();
        store
    }

    /// A JKS key store whose key has `key_password`. It runs `keytool`.
    pub fn jks(&self, key_password: &str) -> PathBuf {
        let store = new_path(&self.dir, "jks");
        let mut keytool = keytool();
        keytool.args(["-importkeystore", "-srcalias", "own", "-srcstorepass", STORE_PASSWORD]);
        keytool.args([
            "-deststoretype",
            "JKS",
            "-deststorepass",
            STORE_PASSWORD,
            "-destkeypass",
            key_password,
        ]);
        run(keytool.arg("-srckeystore").arg(self.pkcs12()).arg("-destkeystore").arg(&store)).success();
        store
    }
}

/// Java's `keytool`, set up to start quickly and to read its arguments as UTF-8.
pub fn keytool() -> Command {
    let mut command = Command::new("keytool");
    command.args(["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]).env("LC_ALL", "C.UTF-8");
    command
}

/// A path as the value of a setting.
pub fn text(path: &Path) -> &str {
    path.to_str().expect("temporary paths are UTF-8")
}

fn params(subject: &str, hosts: &[&str]) -> CertificateParams {
    let mut params =
        CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    for part in subject.rsplit(',') {
        let (kind, value) = part.split_once('=').expect("a subject is made of KIND=VALUE");
        let kind = match kind {
            "CN" => DnType::CommonName,
            "OU" => DnType::OrganizationalUnitName,
            "O" => DnType::OrganizationName,
            "L" => DnType::LocalityName,
            "ST" => DnType::StateOrProvinceName,
            "C" => DnType::CountryName,
            _ => panic!("unknown part {kind} of a subject"),
        };
        params.distinguished_name.push(kind, value);
    }
    params.not_before = date_time_ymd(2020, 1, 1);
    params.extended_key_usages = vec![ServerAuth, ClientAuth];
    params
}

fn new_path(dir: &TempDir, extension: &str) -> PathBuf {
    dir.path().join(format!("{}.{}", unique_name("store"), extension.to_ascii_lowercase()))
}

fn write(dir: &TempDir, extension: &str, content: &str) -> PathBuf {
    let path = new_path(dir, extension);
    fs::write(&path, content).unwrap();
    path
}
