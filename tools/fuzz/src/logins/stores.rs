//! Key stores and trust stores in JKS and PEM, and the subject of a certificate.

use base64::prelude::{BASE64_STANDARD, Engine};
use odraz_settings::Properties;
use odraz_tls::inline_stores;
use rcgen::{CertificateParams, DnType, DnValue, KeyPair};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use crate::scratch::file_with;

const PASSWORD: &str = "p";
const PASSWORD_IN_UTF16: &[u8] = b"\0p";
const JKS_MAGIC: &[u8] = b"\xfe\xed\xfe\xed";

/// A file, which is opened as each kind of store. What comes out is PEM, and must read back unchanged.
pub fn store(input: &[u8]) {
    let mut bytes = input.to_vec();
    if input.starts_with(JKS_MAGIC) {
        bytes.extend(sha1(&[PASSWORD_IN_UTF16, b"Mighty Aphrodite", input]));
    }
    let file = file_with(&bytes);
    for kind in ["truststore", "keystore"] {
        let mut properties = Properties::from([
            (format!("ssl.{kind}.location"), file.path().display().to_string()),
            (format!("ssl.{kind}.password"), PASSWORD.into()),
        ]);
        if inline_stores(&mut properties).is_ok() {
            let mut again = properties.clone();
            inline_stores(&mut again).expect("an inlined store can be read");
            assert_eq!(again, properties);
        }
    }
}

pub fn certificate(input: &[u8]) {
    odraz_tls::subject(input);
}

fn sha1(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA1_FOR_LEGACY_USE_ONLY, &parts.concat()).as_ref().to_vec()
}

/// Ed25519 in PKCS#8, since its signatures are the same each time.
fn key() -> Vec<u8> {
    [&b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"[..], &[7; 32]].concat()
}

fn self_signed() -> Vec<u8> {
    let mut params = CertificateParams::new(["host".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::OrganizationName, " a,b");
    params.distinguished_name.push(DnType::LocalityName, DnValue::BmpString("c".try_into().unwrap()));
    params.distinguished_name.push(DnType::CustomDnType(vec![1, 2, 3]), "d");
    params.self_signed(&KeyPair::try_from(key()).unwrap()).unwrap().der().to_vec()
}

pub fn certificate_seeds() -> Vec<Vec<u8>> {
    vec![self_signed()]
}

pub fn store_seeds() -> Vec<Vec<u8>> {
    let pem = |label: &str, der: &[u8]| {
        format!("-----BEGIN {label}-----\n{}\\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
    };
    let certificate = self_signed();
    let without_public_half = [&b"\x30\x25\x02\x01\x01\x04\x20"[..], &[7; 32]].concat();
    let keys =
        [("PRIVATE KEY", key()), ("EC PRIVATE KEY", without_public_half), ("ENCRYPTED PRIVATE KEY", key())];
    let in_pem = keys.map(|(label, key)| (pem(label, &key) + &pem("CERTIFICATE", &certificate)).into_bytes());
    in_pem.into_iter().chain([jks(&certificate), certificate]).collect()
}

/// A key and a trusted certificate, without the checksum at the end.
fn jks(certificate: &[u8]) -> Vec<u8> {
    let (key, salt) = (key(), vec![1; 20]);
    let masks = std::iter::successors(Some(salt.clone()), |last| Some(sha1(&[PASSWORD_IN_UTF16, last])));
    let encrypted = key.iter().zip(masks.skip(1).flatten()).map(|(byte, mask)| byte ^ mask).collect();
    let sealed = [salt, encrypted, sha1(&[PASSWORD_IN_UTF16, &key])].concat();
    let protected = [vec![0x30, sealed.len() as u8 + 4, 0x30, 0, 0x04, sealed.len() as u8], sealed].concat();

    let number = |number: usize| (number as u32).to_be_bytes().to_vec();
    let sized = |bytes: &[u8]| [&number(bytes.len()), bytes].concat();
    let entry = |tag| [number(tag), b"\0\x01a".to_vec(), vec![0; 8]].concat();
    let certificate = [b"\0\x05X.509".to_vec(), sized(certificate)].concat();
    let head = [JKS_MAGIC.to_vec(), number(2), number(2)].concat();
    [head, entry(1), sized(&protected), number(1), certificate.clone(), entry(2), certificate].concat()
}
