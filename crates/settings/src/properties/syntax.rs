//! The grammar of `java.util.Properties`.

/// It has no `Debug`, as the value may be a secret.
pub struct Entry {
    /// Where the entry starts, counted from 1.
    pub line: usize,
    pub key: String,
    pub value: String,
}

/// Includes what a web page or the joining of two files leaves behind.
fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}' | '\u{1a}')
}

/// An error is a line number and a problem. It never quotes the line, which may hold a secret.
pub(super) fn parse(text: &str) -> Result<Vec<Entry>, (usize, &'static str)> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_matches(is_space)).zip(1..);
    let mut entries = Vec::new();
    while let Some((mut part, line)) = lines.next() {
        if part.is_empty() || part.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = String::new();
        while let Some(start) = continued(part) {
            whole.push_str(start);
            part = lines.next().map_or("", |(next, _)| next);
        }
        whole.push_str(part);
        if whole.is_empty() {
            continue;
        }
        let (key, value) = split_entry(&whole);
        if key.is_empty() {
            return Err((line, "the line has no key; write KEY=VALUE, or start a comment with #"));
        }
        let unescaped = |text| unescape(text).map_err(|problem| (line, problem));
        entries.push(Entry { line, key: unescaped(key)?, value: unescaped(value)? });
    }
    Ok(entries)
}

/// The line without its last backslash, if that one is not itself escaped.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    line.strip_suffix('\\').filter(|_| backslashes % 2 == 1)
}

fn split_entry(entry: &str) -> (&str, &str) {
    let mut escaped = false;
    let key_end = entry.find(|character| {
        let ends_key = !escaped && (is_space(character) || matches!(character, '=' | ':'));
        escaped = !escaped && character == '\\';
        ends_key
    });
    let (key, rest) = entry.split_at(key_end.unwrap_or(entry.len()));
    let rest = rest.trim_start_matches(is_space);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(is_space))
}

fn unescape(text: &str) -> Result<String, &'static str> {
    const BAD_ESCAPE: &str =
        "\\u must be followed by the four hex digits of a character; write a backslash itself as \\\\";
    // Escapes name UTF-16 units, two of which can make one character.
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        let character = match escaped {
            Some('u') => {
                let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + characters.next()?.to_digit(16)?));
                units.push(unit.and_then(|unit| u16::try_from(unit).ok()).ok_or(BAD_ESCAPE)?);
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\u{c}',
            Some(other) => other,
            None => character,
        };
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).map_err(|_| BAD_ESCAPE)
}
