//! PKCS12 stores, and encrypted PKCS#8 keys, which use the same ciphers.

use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error;
use rustls::pki_types::PrivateKeyDer;

use super::{Contents, Purpose};
use crate::der::{EXPLICIT, INTEGER, OCTET_STRING, SEQUENCE, encode};

/// 1.2.840.113549.1.7.1
const DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
/// 1.2.840.113549.1.12.10.1.2
const SHROUDED_KEY_BAG: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";
/// 1.3.6.1.4.1.11591.4.11
const SCRYPT: &[u8] = b"\x06\x09\x2b\x06\x01\x04\x01\xda\x47\x04\x0b";

pub(super) fn read(bytes: &[u8], purpose: Purpose) -> Result<Contents, String> {
    let Pkcs12Archive { keys, mut certs, .. } =
        Pkcs12Archive::from_pkcs12(bytes, purpose.password().unwrap_or_default()).map_err(|error| {
            match error {
        Error::MacError(_) => purpose.wrong_password(),
        Error::Pkcs5Error(_) | Error::UnpadError => {
            format!(
                "{}, or its key has a password of its own, which is not supported",
                purpose.wrong_password()
            )
        }
        _ => {
            "it is damaged, or not a PKCS12 store of a known kind; write it anew with keytool -importkeystore"
                .to_owned()
        }
    }
        })?;
    let mut contents = Contents::default();
    match purpose {
        Purpose::Keys { .. } => contents.keys.extend(keys.iter().map(|bag| pkcs8(bag.key.as_der()))),
        // As in Java, the issuers of a key's certificate are not trusted for being in its chain.
        Purpose::Trust { .. } if !keys.is_empty() => {
            certs.retain(|bag| bag.trusted || bag.local_key_id.is_some())
        }
        Purpose::Trust { .. } => {}
    }
    contents.certificates.extend(certs.iter().map(|bag| bag.cert.as_der().to_vec().into()));
    Ok(contents)
}

/// Puts the key into a store of its own, whose reader knows both the ciphers of PKCS#5 and the older ones that
/// Kafka's guide asks for, and bounds their rounds.
pub(super) fn decrypt_key(encrypted: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, String> {
    const UNKNOWN: &str = "the key is encrypted in a way that is not supported; \
        convert it with openssl pkcs8 -topk8 -v2 aes256";
    // A key may come from a remote caller, and with scrypt it would choose how much memory to take.
    if encrypted.windows(SCRYPT.len()).any(|window| window == SCRYPT) {
        return Err(UNKNOWN.into());
    }
    let data = |items: &[u8]| {
        let content = encode(OCTET_STRING, &[&encode(SEQUENCE, &[items])]);
        encode(SEQUENCE, &[DATA, &encode(EXPLICIT, &[&content])])
    };
    let bag = encode(SEQUENCE, &[SHROUDED_KEY_BAG, &encode(EXPLICIT, &[encrypted])]);
    let store = encode(SEQUENCE, &[&encode(INTEGER, &[&[3]]), &data(&data(&bag))]);
    match Pkcs12Archive::from_pkcs12(&store, password) {
        Ok(archive) => archive.keys.first().map(|bag| pkcs8(bag.key.as_der())).ok_or_else(|| UNKNOWN.into()),
        Err(Error::UnsupportedEncryptionScheme | Error::InvalidParameters) => Err(UNKNOWN.into()),
        Err(_) => Err("ssl.key.password is wrong, or the key is damaged".into()),
    }
}

fn pkcs8(key: &[u8]) -> PrivateKeyDer<'static> {
    PrivateKeyDer::Pkcs8(key.to_vec().into())
}
