//! AWS Signature Version 4, for a GET of `/` that carries its signature in the query.

use jiff::Timestamp;
use odraz_settings::security::sasl::AwsKeys;
use ring::digest::{SHA256, digest};

use crate::http::form;
use crate::scram::Hash;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

pub(super) struct Signer<'a> {
    pub keys: &'a AwsKeys,
    pub region: &'a str,
    pub service: &'a str,
    pub now: Timestamp,
}

impl Signer<'_> {
    /// `query` with the fields of a signature that is good for 15 minutes.
    pub fn sign(&self, host: &str, query: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
        let time = self.now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope_parts =
            [&self.now.strftime("%Y%m%d").to_string(), self.region, self.service, "aws4_request"];
        let scope = scope_parts.join("/");
        let credential = format!("{}/{scope}", self.keys.access_key_id);
        let mut fields = query.to_vec();
        fields.extend([
            ("X-Amz-Algorithm", ALGORITHM),
            ("X-Amz-Credential", &credential),
            ("X-Amz-Date", &time),
            ("X-Amz-Expires", "900"),
            ("X-Amz-SignedHeaders", "host"),
        ]);
        fields.extend(self.keys.session_token.as_ref().map(|token| ("X-Amz-Security-Token", token.expose())));
        fields.sort_unstable();

        let request =
            format!("GET\n/\n{}\nhost:{host}\n\nhost\n{}", form(fields.iter().copied()), hashed(""));
        let to_sign = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hashed(&request));
        let secret = format!("AWS4{}", self.keys.secret_access_key.expose()).into_bytes();
        let key = scope_parts.iter().fold(secret, |key, part| Hash::Sha256.hmac(&key, part.as_bytes()));
        let signature = hex(&Hash::Sha256.hmac(&key, to_sign.as_bytes()));
        fields.push(("X-Amz-Signature", &signature));
        fields.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
    }
}

fn hashed(text: &str) -> String {
    hex(digest(&SHA256, text.as_bytes()).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
