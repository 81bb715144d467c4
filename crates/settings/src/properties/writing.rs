//! Lines that Java, and this crate, read back as they were given.

/// `KEY=VALUE`, on one line and in ASCII.
pub fn line(key: &str, value: &str) -> String {
    format!("{}={}", escaped(key, " =:#!"), escaped(value.trim(), ""))
}

fn escaped(text: &str, special: &str) -> String {
    let mut written = String::new();
    for character in text.chars() {
        match character {
            '\n' => written.push_str(r"\n"),
            _ if character == '\\' || special.contains(character) => written.extend(['\\', character]),
            ' '..='~' => written.push(character),
            _ => written
                .extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\u{unit:04x}"))),
        }
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_reads_back_as_it_was_given() {
        let (key, value) = ("#a b:c=d", "=é😀\r\n-----END\\u12 \u{1b}\\");
        let entries = crate::properties::syntax::parse(&(line(key, value) + "\nnext=1")).unwrap();
        assert_eq!((&*entries[0].key, &*entries[0].value, entries.len()), (key, value, 2));
    }
}
