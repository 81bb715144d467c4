//! PEM, also as it comes out of a properties file: on one line, with spaces or `\n` for its line ends.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::PrivateKeyDer;

use super::{Contents, Purpose, pkcs12};

pub(super) fn read(bytes: &[u8], purpose: Purpose) -> Result<Contents, String> {
    // Dropping the zeros reads UTF-16 too, as all that counts is ASCII.
    let text: String = bytes.iter().copied().filter(|byte| *byte != 0).map(char::from).collect();
    let text = text.replace("\\n", " ").replace("\\r", " ");
    if !text.contains("-----BEGIN") {
        return Err("it is neither PEM text, which has a -----BEGIN line, nor a PKCS12 or JKS file".into());
    }
    let mut contents = Contents::default();
    for block in text.split("-----BEGIN").skip(1) {
        let cut_short =
            "a PEM block has no -----END line; in a properties file, end each line but the last with \\";
        let (label, rest) = block.split_once("-----").ok_or(cut_short)?;
        let (body, _) = rest.split_once("-----END").ok_or(cut_short)?;
        let decoded = || {
            let digits: String = body.split_whitespace().collect();
            STANDARD.decode(digits).map_err(|_| "a PEM block is damaged; copy it again")
        };
        // Two are already too many, and each may take long to decrypt.
        if contents.keys.len() > 1 {
            break;
        }
        match (label.trim(), purpose) {
            ("CERTIFICATE" | "X509 CERTIFICATE", _) => contents.certificates.push(decoded()?.into()),
            (_, Purpose::Trust { .. }) => {}
            _ if body.contains("ENCRYPTED") && body.contains("Proc-Type:") => {
                return Err(
                    "the key is encrypted in OpenSSL's old way; convert it with openssl pkcs8 -topk8".into(),
                );
            }
            ("ENCRYPTED PRIVATE KEY", Purpose::Keys { password, key_password }) => {
                let password =
                    key_password.or(password).ok_or("the key is encrypted; set ssl.key.password")?;
                contents.keys.push(pkcs12::decrypt_key(&decoded()?, password)?);
            }
            ("RSA PRIVATE KEY", _) => contents.keys.push(PrivateKeyDer::Pkcs1(decoded()?.into())),
            ("EC PRIVATE KEY", _) => contents.keys.push(PrivateKeyDer::Sec1(decoded()?.into())),
            (label, _) if label.ends_with("PRIVATE KEY") => {
                contents.keys.push(PrivateKeyDer::Pkcs8(decoded()?.into()));
            }
            _ => {}
        }
    }
    Ok(contents)
}

pub(super) fn write(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

pub(super) fn write_key(key: &PrivateKeyDer) -> String {
    let label = match key {
        PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
        PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
        _ => "PRIVATE KEY",
    };
    write(label, key.secret_der())
}
