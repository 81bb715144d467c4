//! SaslHandshake and SaslAuthenticate where no login is due. A login itself is `net::login`.

use odraz_wire::ErrorCode;
use odraz_wire::messages::sasl_authenticate::*;
use odraz_wire::messages::sasl_handshake::*;

use super::Call;

pub async fn handshake(_: &Call<'_>, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse { error_code: ErrorCode::ILLEGAL_SASL_STATE, mechanisms: Vec::new() }
}

pub async fn authenticate(_: &Call<'_>, _: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        error_message: Some("this connection has logged in already, or its listener has no SASL".to_owned()),
        ..Default::default()
    }
}
