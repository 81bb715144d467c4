//! A certificate's subject as Java prints it, which is what ACLs and mapping rules are written for.

use x509_parser::asn1_rs::Any;
use x509_parser::x509::AttributeTypeAndValue;

use crate::der;
use crate::verify::parse;

const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

/// The subject of a DER certificate in the form of RFC 2253, as in `CN=app,OU=Payments,O=Example`.
pub fn subject(certificate: &[u8]) -> Option<String> {
    let certificate = parse(certificate).ok()?;
    let mut parts: Vec<String> = (certificate.subject().iter())
        .map(|part| part.iter().map(attribute).collect::<Vec<_>>().join("+"))
        .collect();
    parts.reverse();
    Some(parts.join(","))
}

fn attribute(attribute: &AttributeTypeAndValue) -> String {
    let oid = attribute.attr_type().to_id_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|(_, keyword)| *keyword);
    let value = attribute.attr_value();
    match (keyword, text(value)) {
        (Some(keyword), Some(text)) => format!("{keyword}={}", escaped(&text)),
        _ => {
            let tag = value.tag().0 as u8
                | (value.class() as u8) << 6
                | u8::from(value.header.is_constructed()) << 5;
            let hex: String =
                der::encode(tag, &[value.data]).iter().map(|byte| format!("{byte:02x}")).collect();
            format!("{}=#{hex}", keyword.unwrap_or(&oid))
        }
    }
}

/// `None` also for a broken string, so that two different names never print alike.
pub(crate) fn text(value: &Any) -> Option<String> {
    const UTF8: u32 = 12;
    const ONE_BYTE: [u32; 4] = [19, 20, 22, 27];
    const UTF16: u32 = 30;
    match value.tag().0 {
        UTF8 => String::from_utf8(value.data.to_vec()).ok(),
        UTF16 => {
            let (units, []) = value.data.as_chunks::<2>() else { return None };
            char::decode_utf16(units.iter().copied().map(u16::from_be_bytes)).collect::<Result<_, _>>().ok()
        }
        tag => ONE_BYTE.contains(&tag).then(|| value.data.iter().copied().map(char::from).collect()),
    }
}

fn escaped(text: &str) -> String {
    let blanks = [' ', '\r'];
    let inner = text.len() - text.trim_start_matches(blanks).len()..text.trim_end_matches(blanks).len();
    let mut escaped = String::new();
    for (index, character) in text.char_indices() {
        match character {
            '\0' => escaped.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(character) || !inner.contains(&index) => {
                escaped.extend(['\\', character])
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
