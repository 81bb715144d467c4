//! Kafka's protocol holds 32,767 bytes in a string, and a trust store can be ten times that. So a mirror's long
//! value travels in parts: `KEY`, then `KEY#001`, `KEY#002` and so on.

use crate::Properties;

const PART_BYTES: usize = i16::MAX as usize;

/// Each part sorts right after the one before it.
pub fn split_long_values(properties: &Properties) -> Properties {
    let mut parts = Properties::new();
    for (key, value) in properties {
        let (mut name, mut rest) = (key.clone(), value.as_str());
        for next in 1.. {
            let part;
            (part, rest) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
            parts.insert(name, part.to_owned());
            if rest.is_empty() {
                break;
            }
            name = format!("{key}#{next:03}");
        }
    }
    parts
}

/// Whether `name` is that of a further part of `key`.
pub fn is_part_of(name: &str, key: &str) -> bool {
    name.rsplit_once('#').is_some_and(|(whole, number)| whole == key && number.parse::<u16>().is_ok())
}

pub fn join_long_values(parts: &Properties) -> Properties {
    let mut joined = Properties::new();
    for (name, part) in parts {
        match joined.last_entry().filter(|last| is_part_of(name, last.key())) {
            Some(mut last) => last.get_mut().push_str(part),
            None => drop(joined.insert(name.clone(), part.clone())),
        }
    }
    joined
}
