//! Numbers and names as findings show them.

use std::collections::BTreeSet;

use odraz_settings::validate_name;
pub(super) use odraz_settings::{counted, span};

pub(super) use crate::shell::quoted;

/// More would make a command too long to read.
const MAX_TOPICS_IN_COMMAND: usize = 5;

pub(super) fn size(bytes: i64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}

/// The flag that selects just these topics, or `None` if they are too many for a command.
pub(super) fn topics_flag<'a>(topics: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: BTreeSet<&str> = topics.collect();
    let is_usable = |name: &&str| validate_name("topic", name).is_ok() && !name.starts_with('-');
    (names.len() <= MAX_TOPICS_IN_COMMAND && names.iter().all(is_usable))
        .then(|| format!("--topics {}", quoted(&Vec::from_iter(names).join(",").replace('.', r"\."))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_word_in_a_shell() {
        assert_eq!(quoted("alice"), "alice");
        assert_eq!(quoted("a b'; $(c)"), r"'a b'\''; $(c)'");
        assert_eq!(topics_flag(["b", "a.x", "b"].into_iter()).unwrap(), r"--topics 'a\.x,b'");
        assert_eq!(topics_flag(["a", "b", "c", "d", "e", "f"].into_iter()), None);
        assert_eq!(topics_flag(["a|b"].into_iter()), None);
    }

    #[test]
    fn sizes_use_the_unit_that_fits() {
        assert_eq!([0, 1023, 1536, 5 << 30].map(size), ["0 B", "1023 B", "1.5 KiB", "5.0 GiB"]);
    }
}
