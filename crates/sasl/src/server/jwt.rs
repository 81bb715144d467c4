//! Signed tokens (RFC 7519) and the public keys that check them (RFC 7517).

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use odraz_settings::TokenRules;
use ring::signature::{self as ring_signature, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::Value;

use super::Accepted;

/// Neither `none` nor a shared secret is among them: the keys are public.
#[derive(Clone, Copy)]
enum Algorithm {
    Rsa(&'static RsaParameters),
    Curve(&'static str, &'static dyn ring_signature::VerificationAlgorithm),
}

impl Algorithm {
    fn named(name: &str) -> Option<Self> {
        use ring_signature::*;
        Some(match name {
            "RS256" => Self::Rsa(&RSA_PKCS1_2048_8192_SHA256),
            "RS384" => Self::Rsa(&RSA_PKCS1_2048_8192_SHA384),
            "RS512" => Self::Rsa(&RSA_PKCS1_2048_8192_SHA512),
            "PS256" => Self::Rsa(&RSA_PSS_2048_8192_SHA256),
            "PS384" => Self::Rsa(&RSA_PSS_2048_8192_SHA384),
            "PS512" => Self::Rsa(&RSA_PSS_2048_8192_SHA512),
            "ES256" => Self::Curve("P-256", &ECDSA_P256_SHA256_FIXED),
            "ES384" => Self::Curve("P-384", &ECDSA_P384_SHA384_FIXED),
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub struct PublicKey {
    pub id: Option<String>,
    /// The only one that it may be used with.
    algorithm: Option<String>,
    material: Material,
}

#[derive(Clone)]
enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    Curve { name: String, point: Vec<u8> },
}

impl PublicKey {
    /// Those of a JWKS that can check a signature. Providers publish other kinds beside them.
    pub fn all_in(document: &[u8]) -> Result<Vec<Self>, String> {
        let set: Value = serde_json::from_slice(document).unwrap_or_default();
        let listed = set["keys"].as_array().ok_or("it is not a JWKS, which is JSON with a list \"keys\"")?;
        Ok(listed.iter().filter_map(Self::parse).collect())
    }

    fn parse(key: &Value) -> Option<Self> {
        let text = |name| key[name].as_str().map(str::to_owned);
        let bytes = |name| decode(key[name].as_str()?);
        // Some providers write a number with a sign byte, or a coordinate without its leading zeros.
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|byte| *byte == 0).collect::<Vec<u8>>());
        let material = match (key["kty"].as_str()?, key["crv"].as_str()) {
            ("RSA", _) => Material::Rsa(RsaPublicKeyComponents { n: number("n")?, e: number("e")? }),
            ("EC", Some(name @ ("P-256" | "P-384"))) => {
                let width: usize = if name == "P-256" { 32 } else { 48 };
                let padded =
                    |number: Vec<u8>| Some([vec![0; width.checked_sub(number.len())?], number].concat());
                let point = [vec![4], padded(number("x")?)?, padded(number("y")?)?].concat();
                Material::Curve { name: name.to_owned(), point }
            }
            _ => return None,
        };
        let signs = text("use").is_none_or(|purpose| purpose == "sig");
        signs.then(|| Self { id: text("kid"), algorithm: text("alg"), material })
    }

    fn has_signed(&self, jwt: &Jwt) -> bool {
        let (message, signature) = (jwt.signed.as_bytes(), &jwt.signature);
        let is_meant = self.algorithm.as_ref().is_none_or(|only| jwt.header["alg"] == **only);
        is_meant
            && match (&self.material, jwt.algorithm) {
                (Material::Rsa(key), Algorithm::Rsa(padding)) => {
                    key.verify(padding, message, signature).is_ok()
                }
                (Material::Curve { name, point }, Algorithm::Curve(curve, algorithm)) => {
                    name == curve
                        && UnparsedPublicKey::new(algorithm, point).verify(message, signature).is_ok()
                }
                _ => false,
            }
    }
}

/// A token that nothing vouches for yet.
pub struct Jwt<'a> {
    header: Value,
    algorithm: Algorithm,
    payload: &'a str,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Result<Self, String> {
        let parts = || {
            let (signed, signature) = token.rsplit_once('.')?;
            let (header, payload) = signed.split_once('.')?;
            Some((json(header)?, payload, signed, decode(signature)?))
        };
        let (header, payload, signed, signature) = parts().ok_or("the token is not a JWT")?;
        let algorithm = header["alg"].as_str().and_then(Algorithm::named);
        let algorithm =
            algorithm.ok_or("the token is not signed with RS256 to RS512, PS256 to PS512, ES256 or ES384")?;
        if !header["crit"].is_null() {
            return Err("the token depends on an extension of JWS".to_owned());
        }
        Ok(Self { header, algorithm, payload, signed, signature })
    }

    pub fn key_id(&self) -> Option<&str> {
        self.header["kid"].as_str()
    }

    pub fn verify(&self, keys: &[PublicKey], rules: &TokenRules, now_ms: i64) -> Result<Accepted, String> {
        if keys.is_empty() {
            return Err("the JWKS has no usable key of the token's key ID".to_owned());
        }
        if !keys.iter().any(|key| key.has_signed(self)) {
            return Err("the token's signature is wrong".to_owned());
        }
        let claims = json(self.payload).ok_or("the token's claims are not JSON")?;
        let expires_ms = check_times(&claims, rules.clock_skew.as_millis() as i64, now_ms)?;
        if rules.issuer.as_ref().is_some_and(|issuer| claims["iss"] != **issuer) {
            return Err(format!(
                "the token's issuer {} is not sasl.oauthbearer.expected.issuer",
                claims["iss"]
            ));
        }
        let named = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        let is_for_us =
            rules.audiences.iter().any(|expected| named.iter().any(|audience| audience == expected));
        if !is_for_us && !rules.audiences.is_empty() {
            return Err(format!(
                "the token's audience {} is not in sasl.oauthbearer.expected.audience",
                claims["aud"]
            ));
        }
        let user = claims[&rules.subject_claim].as_str().map(str::trim).filter(|user| !user.is_empty());
        let user =
            user.ok_or_else(|| format!("the token has no text in its claim {:?}", rules.subject_claim))?;
        Ok(Accepted { user: user.to_owned(), reply: Vec::new(), expires_ms: Some(expires_ms) })
    }
}

/// Returns the end of the token's life.
fn check_times(claims: &Value, skew_ms: i64, now_ms: i64) -> Result<i64, &'static str> {
    let time_ms = |name| claims[name].as_f64().map(|seconds| (seconds * 1000.0) as i64);
    let expires_ms = time_ms("exp").ok_or("the token has no expiry")?;
    if now_ms - skew_ms >= expires_ms {
        return Err("the token has expired");
    }
    if !claims["nbf"].is_null() && time_ms("nbf").is_none_or(|start_ms| now_ms + skew_ms < start_ms) {
        return Err("the token is not valid yet");
    }
    Ok(expires_ms)
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

fn json(part: &str) -> Option<Value> {
    serde_json::from_slice(&decode(part)?).ok()
}
