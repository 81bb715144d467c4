//! Whole requests and responses: a 4-byte size, a header and a body.
//!
//! Encoding writes the size. Decoding takes what follows it.

use bytes::Bytes;

use crate::messages::ApiVersionsRequest;
use crate::{Api, DecodeError, Decoder, Encoded, Encoder, Request, Wire};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestHeader {
    pub api_key: i16,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: Option<String>,
}

impl RequestHeader {
    /// Reads the part of the header that all APIs share, and returns the rest for [`decode_request`].
    pub fn decode(frame: Bytes) -> Result<(Self, Bytes), DecodeError> {
        let mut decoder = Decoder::new(frame, 0, false);
        let header = Self {
            api_key: Wire::decode(&mut decoder)?,
            version: Wire::decode(&mut decoder)?,
            correlation_id: Wire::decode(&mut decoder)?,
            client_id: Wire::decode(&mut decoder)?,
        };
        Ok((header, decoder.into_rest()))
    }
}

pub fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &str,
) -> Vec<u8> {
    encode_request_with_holes(request, version, correlation_id, client_id).bytes
}

pub fn encode_request_with_holes<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &str,
) -> Encoded {
    let mut encoder = Encoder::new(version, R::API.is_flexible(version));
    0i32.encode(&mut encoder);
    R::API.key.encode(&mut encoder);
    version.encode(&mut encoder);
    correlation_id.encode(&mut encoder);
    // The client ID keeps its old encoding even in flexible versions.
    let mut fixed_width = Encoder::new(version, false);
    client_id.to_owned().encode(&mut fixed_width);
    encoder.put(&fixed_width.finish().bytes);
    encoder.tagged_fields(Vec::new());
    request.encode(&mut encoder);
    with_size(encoder)
}

pub fn decode_request<R: Request>(after_header: Bytes, version: i16) -> Result<R, DecodeError> {
    let mut decoder = Decoder::new(after_header, version, R::API.is_flexible(version));
    decoder.tagged_fields(&mut |_, _| Ok(()))?;
    R::decode(&mut decoder)
}

pub fn encode_response<R: Request>(response: &R::Response, version: i16, correlation_id: i32) -> Encoded {
    let mut encoder = Encoder::new(version, R::API.is_flexible(version));
    0i32.encode(&mut encoder);
    correlation_id.encode(&mut encoder);
    if response_header_has_tags(&R::API) {
        encoder.tagged_fields(Vec::new());
    }
    response.encode(&mut encoder);
    with_size(encoder)
}

/// Returns the correlation ID and the body.
pub fn decode_response<R: Request>(frame: Bytes, version: i16) -> Result<(i32, R::Response), DecodeError> {
    decode_response_within::<R>(frame, version, usize::MAX)
}

/// As [`decode_response`], for a caller with less memory to spare.
pub fn decode_response_within<R: Request>(
    frame: Bytes,
    version: i16,
    budget_bytes: usize,
) -> Result<(i32, R::Response), DecodeError> {
    // The metadata of a source with a million partitions must fit.
    const RESPONSE_BUDGET_BYTES: usize = 256 << 20;
    let mut decoder = Decoder::new(frame, version, R::API.is_flexible(version))
        .with_budget(budget_bytes.min(RESPONSE_BUDGET_BYTES));
    let correlation_id = i32::decode(&mut decoder)?;
    if response_header_has_tags(&R::API) {
        decoder.tagged_fields(&mut |_, _| Ok(()))?;
    }
    Ok((correlation_id, Wire::decode(&mut decoder)?))
}

/// A client must be able to read the ApiVersions header before it knows any version.
fn response_header_has_tags(api: &Api) -> bool {
    api.key != ApiVersionsRequest::API.key
}

fn with_size(encoder: Encoder) -> Encoded {
    let mut frame = encoder.finish();
    let size = frame.bytes.len() - 4 + frame.holes.iter().map(|hole| hole.len).sum::<usize>();
    frame.bytes[..4].copy_from_slice(&(size as u32).to_be_bytes());
    frame
}
