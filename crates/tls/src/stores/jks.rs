//! Java's older store format.
//!
//! The `jks` crate is not used: it allocates and indexes by lengths from the file, fails on passwords beyond
//! ASCII, and cannot open a trust store without its password, which Java can.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY as SHA1, digest};
use rustls::pki_types::PrivateKeyDer;

use super::{Certificate, Contents, Purpose};

const DIGEST_BYTES: usize = 20;
const PRIVATE_KEY: u32 = 1;
const TRUSTED_CERTIFICATE: u32 = 2;
const DAMAGED: &str = "the JKS store is damaged or cut short; copy it again, as a binary file";

pub(super) fn read(bytes: &[u8], purpose: Purpose) -> Result<Contents, String> {
    let (body, checksum) = bytes.split_last_chunk::<DIGEST_BYTES>().ok_or(DAMAGED)?;
    let entries = Reader(body).entries().ok_or(DAMAGED)?;
    if purpose
        .password()
        .is_some_and(|password| sha1(&[&utf16(password), b"Mighty Aphrodite", body]) != checksum)
    {
        return Err(purpose.wrong_password());
    }
    let mut contents = Contents::default();
    for Entry { protected_key, mut certificates } in entries {
        match (purpose, protected_key) {
            (Purpose::Keys { password, key_password }, Some(protected)) => {
                let password = key_password.or(password).ok_or_else(|| purpose.wrong_password())?;
                contents.keys.push(recover_key(protected, &utf16(password))?);
            }
            (Purpose::Keys { .. }, None) => {}
            // Of a key's chain, Java trusts only the key's own certificate.
            (Purpose::Trust { .. }, _) => certificates.truncate(1),
        }
        contents.certificates.extend(certificates);
    }
    Ok(contents)
}

struct Entry<'a> {
    protected_key: Option<&'a [u8]>,
    certificates: Vec<Certificate>,
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn entries(mut self) -> Option<Vec<Entry<'a>>> {
        let (_magic, version, count) = (self.number(4)?, self.number(4)?, self.number(4)?);
        let mut entries = Vec::new();
        for _ in 0..count {
            let (tag, _alias, _created) = (self.number(4)?, self.sized(2)?, self.0.split_off(..8)?);
            let (protected_key, chain_length) = match tag {
                PRIVATE_KEY => (Some(self.sized(4)?), self.number(4)?),
                TRUSTED_CERTIFICATE => (None, 1),
                _ => return None,
            };
            let mut certificates = Vec::new();
            for _ in 0..chain_length {
                if version > 1 {
                    let _kind = self.sized(2)?;
                }
                certificates.push(self.sized(4)?.to_vec().into());
            }
            entries.push(Entry { protected_key, certificates });
        }
        Some(entries)
    }

    fn number(&mut self, width: usize) -> Option<u32> {
        Some(self.0.split_off(..width)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
    }

    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.number(width)?;
        self.0.split_off(..length as usize)
    }
}

/// A salt, then the key under a stream of chained digests, then a digest of the key.
fn recover_key(protected: &[u8], password: &[u8]) -> Result<PrivateKeyDer<'static>, String> {
    let sealed = crate::der::field(protected, 1).ok_or(DAMAGED)?;
    let (salt, rest) = sealed.split_first_chunk::<DIGEST_BYTES>().ok_or(DAMAGED)?;
    let (encrypted, checksum) = rest.split_last_chunk::<DIGEST_BYTES>().ok_or(DAMAGED)?;
    let blocks = std::iter::successors(Some(salt.to_vec()), |last| Some(sha1(&[password, last])));
    let key: Vec<u8> =
        encrypted.iter().zip(blocks.skip(1).flatten()).map(|(byte, mask)| byte ^ mask).collect();
    if sha1(&[password, &key]) != checksum {
        return Err("its key has another password; give that as ssl.key.password".into());
    }
    Ok(PrivateKeyDer::Pkcs8(key.into()))
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn sha1(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA1, &parts.concat()).as_ref().to_vec()
}
