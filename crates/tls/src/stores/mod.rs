//! Reads keys and certificates. As in Java, a file's content tells its format.

mod jks;
mod pem;
mod pkcs12;

use std::fs::File;
use std::io::Read;

use odraz_settings::Properties;
use odraz_settings::security::Secret;
use odraz_settings::security::tls::{
    KEY_STORE_KEYS, KeyStore, Material, Place, TRUST_STORE_KEYS, TlsSettings, TrustStore,
};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::TlsError;
use crate::der::{BIT_STRING, EXPLICIT, INTEGER, OCTET_STRING, SEQUENCE, encode, field};
use crate::verify::parse;

/// Java's own list of authorities takes a twentieth of this.
const MAX_FILE_BYTES: u64 = 4 << 20;

type Certificate = CertificateDer<'static>;

/// What a store holds.
#[derive(Default)]
struct Contents {
    /// Empty when the store is opened for its certificates alone.
    keys: Vec<PrivateKeyDer<'static>>,
    certificates: Vec<Certificate>,
}

/// What a store is opened for, with the passwords that this takes.
#[derive(Clone, Copy)]
enum Purpose<'a> {
    Keys { password: Option<&'a str>, key_password: Option<&'a str> },
    Trust { password: Option<&'a str> },
}

impl<'a> Purpose<'a> {
    fn password(self) -> Option<&'a str> {
        let (Self::Keys { password, .. } | Self::Trust { password }) = self;
        password
    }

    fn wrong_password(self) -> String {
        let key = match self {
            Self::Keys { .. } => "ssl.keystore.password",
            Self::Trust { .. } => "ssl.truststore.password",
        };
        match self.password() {
            Some(_) => format!("{key} is wrong, or the file is damaged"),
            None => format!("it has a password; set {key}"),
        }
    }
}

fn open(material: &Material, purpose: Purpose) -> Result<Contents, TlsError> {
    let contents = match &material.place {
        Place::Inline(text) => pem::read(text.expose().as_bytes(), purpose),
        Place::File(path) => {
            let mut bytes = Vec::new();
            File::open(path)
                .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                .map_err(|error| error.to_string())
                .and_then(|_| read_any(&bytes, purpose))
        }
    };
    contents.map_err(|problem| TlsError::about(material, problem))
}

fn read_any(bytes: &[u8], purpose: Purpose) -> Result<Contents, String> {
    match bytes {
        [] => Err("it is empty".into()),
        _ if bytes.len() as u64 > MAX_FILE_BYTES => Err("it is larger than 4 MiB, and so no store".into()),
        [0xfe, 0xed, 0xfe, 0xed, ..] => jks::read(bytes, purpose),
        [0xce, 0xce, 0xce, 0xce, ..] => {
            Err("it is a JCEKS store; convert it with keytool -importkeystore -deststoretype PKCS12".into())
        }
        [0x30, 0x80..=0x84, ..] if parse(bytes).is_ok() => {
            Ok(Contents { keys: Vec::new(), certificates: vec![bytes.to_vec().into()] })
        }
        [0x30, 0x80..=0x84, ..] => pkcs12::read(bytes, purpose),
        _ => pem::read(bytes, purpose),
    }
}

/// Never empty.
pub(crate) fn trusted_certificates(store: &TrustStore) -> Result<Vec<Certificate>, TlsError> {
    certificates(&store.certificates, store.password.as_ref().map(Secret::expose))
}

fn certificates(material: &Material, password: Option<&str>) -> Result<Vec<Certificate>, TlsError> {
    let certificates = open(material, Purpose::Trust { password })?.certificates;
    if certificates.is_empty() {
        return Err(TlsError::about(material, "it holds no certificate"));
    }
    if certificates.iter().any(|certificate| parse(certificate).is_err()) {
        return Err(TlsError::about(material, "one of its certificates is damaged; copy it again"));
    }
    Ok(certificates)
}

/// A private key with its certificate, and then those of the issuers.
pub(crate) struct Identity {
    key: PrivateKeyDer<'static>,
    pub certified: CertifiedKey,
}

impl Identity {
    pub fn load(store: &KeyStore) -> Result<Self, TlsError> {
        let problem = |problem: &str| TlsError::about(&store.key, problem);
        let password = store.password.as_ref().map(Secret::expose);
        let key_password = store.key_password.as_ref().map(Secret::expose);
        let mut contents = open(&store.key, Purpose::Keys { password, key_password })?;
        if let Some(chain) = &store.chain {
            contents.certificates = certificates(chain, None)?;
        }
        let key =
            contents.keys.pop().ok_or_else(|| problem("it holds no private key; is it the trust store? A client that needs no certificate can leave this key out"))?;
        if !contents.keys.is_empty() {
            return Err(problem(
                "it holds several private keys; copy the one to use into a store of its own, \
                 as with keytool -importkeystore -srcalias NAME",
            ));
        }
        let key = with_public_half(&key, &contents.certificates).unwrap_or(key);
        let signer = any_supported_type(&key).map_err(|_| {
            problem("the key is of a kind that cannot be used; make an RSA key of 2048 to 4096 bits, or one of P-256, P-384 or Ed25519")
        })?;
        if contents.certificates.is_empty() {
            return Err(problem("the key has no certificate; add it, or set ssl.keystore.certificate.chain"));
        }
        let public_key = signer.public_key();
        let chain =
            chain_of(public_key.as_deref().unwrap_or_default(), contents.certificates).ok_or_else(|| {
                problem("the private key belongs to none of the certificates; give the matching pair")
            })?;
        Ok(Self { key, certified: CertifiedKey::new(chain, signer) })
    }
}

/// Java stores an elliptic key without its public half, which ring insists on. The key's certificate has it, and
/// ring checks that the two belong together.
fn with_public_half(key: &PrivateKeyDer, certificates: &[Certificate]) -> Option<PrivateKeyDer<'static>> {
    let secret = match key {
        _ if any_supported_type(key).is_ok() => return None,
        PrivateKeyDer::Pkcs8(_) => field(field(key.secret_der(), 2)?, 1)?,
        _ => field(key.secret_der(), 1)?,
    };
    let mut completed = certificates.iter().filter_map(|der| {
        let public = encode(BIT_STRING, &[&[0], &parse(der).ok()?.public_key().subject_public_key.data]);
        let fields =
            [encode(INTEGER, &[&[1]]), encode(OCTET_STRING, &[secret]), encode(EXPLICIT + 1, &[&public])];
        Some(PrivateKeyDer::Sec1(encode(SEQUENCE, &[&fields.concat()]).into()))
    });
    completed.find(|key| any_supported_type(key).is_ok())
}

/// The certificate of `public_key` and its issuers in order, whatever order and company they come in.
fn chain_of(public_key: &[u8], certificates: Vec<Certificate>) -> Option<Vec<Certificate>> {
    let mut rest: Vec<_> = certificates.iter().filter_map(|der| Some((der, parse(der).ok()?))).collect();
    let mut next = rest.iter().position(|(_, certificate)| certificate.public_key().raw == public_key);
    let mut chain = Vec::new();
    while let Some(index) = next {
        let (der, last) = rest.remove(index);
        chain.push(der.clone());
        rest.retain(|(other, _)| *other != der);
        next = rest.iter().position(|(_, other)| other.subject().as_raw() == last.issuer().as_raw());
    }
    (!chain.is_empty()).then_some(chain)
}

/// Replaces each store that `properties` name by its content as PEM text, so that they work on any machine.
pub fn inline_stores(properties: &mut Properties) -> Result<(), TlsError> {
    let settings = TlsSettings::parse(properties)?;
    let as_text = |certificates: &[Certificate]| -> String {
        certificates.iter().map(|certificate| pem::write("CERTIFICATE", certificate)).collect()
    };
    if let Some(store) = &settings.trust_store {
        let trusted = as_text(&trusted_certificates(store)?);
        properties.retain(|key, _| !TRUST_STORE_KEYS.contains(&key.as_str()));
        properties.insert("ssl.truststore.certificates".into(), trusted);
    }
    if let Some(store) = &settings.key_store {
        let Identity { key, certified } = Identity::load(store)?;
        properties.retain(|key, _| !KEY_STORE_KEYS.contains(&key.as_str()));
        properties.insert("ssl.keystore.key".into(), pem::write_key(&key));
        properties.insert("ssl.keystore.certificate.chain".into(), as_text(&certified.cert));
    }
    Ok(())
}
