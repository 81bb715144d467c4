//! The client's end against servers on loopback. Real brokers judge it in `e2e/secure_tokens`.

mod aws;
mod http;
mod oauth;

use odraz_sasl::client::{Credentials, LoginError};
use odraz_settings::security::sasl::Login;

fn login(properties: &[(&str, &str)]) -> Login {
    Login::parse(&properties.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
        .unwrap()
}

async fn first_message(credentials: &Credentials, host: &str) -> Result<String, LoginError> {
    credentials.start(host).await.map(|(_, message)| String::from_utf8(message).unwrap())
}
