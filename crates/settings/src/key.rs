//! What a row of a key table says, and how a value is checked against it.

use crate::SettingsError;
use crate::error::quoted;

/// The types of Kafka's `ConfigDef`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

impl Kind {
    /// The `config_type` of a DescribeConfigs reply.
    pub fn code(self) -> i8 {
        self as i8
    }

    /// `text` as Kafka prints it once parsed, or what was expected in its place.
    fn canonical(self, text: &str) -> Result<String, &'static str> {
        let text = text.trim();
        match self {
            Self::Boolean => printed(text.to_ascii_lowercase().parse::<bool>(), "true or false"),
            Self::Short => printed(text.parse::<i16>(), "a whole number up to 32767, in digits only"),
            Self::Int => printed(text.parse::<i32>(), "a whole number up to 2147483647, in digits only"),
            Self::Long => printed(text.parse::<i64>(), "a whole number of 64 bits, in digits only"),
            Self::Double => {
                let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
                number.map(|number| format!("{number:?}")).ok_or("a number such as 0.5")
            }
            Self::List => Ok(text.split(',').map(str::trim).collect::<Vec<_>>().join(",")),
            Self::String | Self::Class | Self::Password => Ok(text.to_owned()),
        }
    }
}

fn printed<T: ToString, E>(parsed: Result<T, E>, expected: &'static str) -> Result<String, &'static str> {
    parsed.map(|value| value.to_string()).map_err(|_| expected)
}

/// Which values of the right type a key accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validator {
    Any,
    AtLeast(i64),
    Between(i64, i64),
    /// A range, or -1 for the codec's own default.
    BetweenOrMinusOne(i64, i64),
    OneOf(&'static [&'static str]),
    /// A list, possibly empty, of these words.
    SomeOf(&'static [&'static str]),
    /// `partition:broker` pairs, or `*`.
    Replicas,
}

impl Validator {
    fn accepts(self, value: &str) -> bool {
        // A float holds every bound in the tables exactly, and so serves for whole numbers too.
        let within = |min: i64, max: i64| value.parse().is_ok_and(|n| (min as f64..=max as f64).contains(&n));
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let is_pair = |item: &str| item.split_once(':').is_some_and(|(a, b)| is_digits(a) && is_digits(b));
        match self {
            Self::Any => true,
            Self::AtLeast(min) => within(min, i64::MAX),
            Self::Between(min, max) => within(min, max),
            Self::BetweenOrMinusOne(min, max) => value == "-1" || within(min, max),
            Self::OneOf(words) => words.contains(&value),
            Self::SomeOf(words) => value.is_empty() || value.split(',').all(|item| words.contains(&item)),
            Self::Replicas => value == "*" || list_items(value).all(is_pair),
        }
    }

    /// The accepted values in words; empty for [`Validator::Any`].
    pub(crate) fn describe(self) -> String {
        match self {
            Self::Any => String::new(),
            Self::AtLeast(min) => format!("at least {min}"),
            Self::Between(min, max) => format!("{min} to {max}"),
            Self::BetweenOrMinusOne(min, max) => format!("{min} to {max}, or -1"),
            Self::OneOf(words) => format!("one of {}", words.join(", ")),
            Self::SomeOf(words) => format!("any of {}", words.join(", ")),
            Self::Replicas => "PARTITION:BROKER pairs, or *".to_owned(),
        }
    }

    fn words(self) -> Option<&'static [&'static str]> {
        match self {
            Self::OneOf(words) | Self::SomeOf(words) => Some(words),
            _ => None,
        }
    }
}

/// One configuration key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyDef {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub validator: Validator,
    pub doc: &'static str,
    pub sensitive: bool,
    /// For a topic key, the node keys that give its default. The first that is set counts.
    pub broker_keys: &'static [&'static str],
}

/// A table row with a default.
pub(crate) const fn key(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    validator: Validator,
    doc: &'static str,
) -> KeyDef {
    KeyDef { default: Some(default), ..optional(name, kind, validator, doc) }
}

/// A table row without a default.
pub(crate) const fn optional(
    name: &'static str,
    kind: Kind,
    validator: Validator,
    doc: &'static str,
) -> KeyDef {
    KeyDef {
        name,
        kind,
        default: None,
        validator,
        doc,
        sensitive: matches!(kind, Kind::Password),
        broker_keys: &[],
    }
}

impl KeyDef {
    pub(crate) const fn inherits(self, broker_keys: &'static [&'static str]) -> Self {
        Self { broker_keys, ..self }
    }

    /// Checks type and range as strictly as Kafka does.
    pub(crate) fn validate(&self, value: &str) -> Result<(), SettingsError> {
        let expected = match self.kind.canonical(value) {
            Ok(canonical) if self.validator.accepts(&canonical) => return Ok(()),
            Ok(_) => self.validator.describe(),
            Err(expected) => expected.to_owned(),
        };
        let shown = if self.sensitive { "the value".to_owned() } else { quoted(value) };
        let hint = if value.contains('#') { ", and put a comment on a line of its own" } else { "" };
        Err(SettingsError::invalid(self.name, format!("{shown} is not valid; write {expected}{hint}")))
    }

    /// The canonical form of a value of the right type, whatever its range. Fixed words count as a type.
    pub(crate) fn understood(&self, value: &str) -> Option<String> {
        let canonical = self.kind.canonical(&self.respelled(value)).ok()?;
        (self.validator.words().is_none() || self.validator.accepts(&canonical)).then_some(canonical)
    }

    /// `value` with the key's fixed words in their own letter case, each once.
    pub(crate) fn respelled(&self, value: &str) -> String {
        let Some(words) = self.validator.words() else { return value.trim().to_owned() };
        let mut items = Vec::new();
        for item in list_items(value) {
            match words.iter().find(|word| word.eq_ignore_ascii_case(item)) {
                Some(word) if items.contains(word) => {}
                known => items.push(known.copied().unwrap_or(item)),
            }
        }
        items.join(",")
    }
}

/// Several tables as one, of `ROWS` rows in all.
pub(crate) const fn joined<const ROWS: usize>(tables: &[&[KeyDef]]) -> [KeyDef; ROWS] {
    let mut rows = [tables[0][0]; ROWS];
    let (mut table, mut filled) = (0, 0);
    while table < tables.len() {
        let (_, rest) = rows.split_at_mut(filled);
        rest.split_at_mut(tables[table].len()).0.copy_from_slice(tables[table]);
        filled += tables[table].len();
        table += 1;
    }
    rows
}

pub(crate) fn find(table: &'static [KeyDef], name: &str) -> Option<&'static KeyDef> {
    table.iter().find(|def| def.name == name)
}

pub(crate) fn list_items(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Whether a key's value must be kept out of logs and replies. It goes by the name, so that it also covers
/// keys that no table has.
pub fn is_secret(key: &str) -> bool {
    const PARTS: &[&str] = &["password", "passphrase", "secret", "jaas", "credential", "user.info"];
    const ENDINGS: &[&str] = &[".key", ".key.pem", ".token", ".certificates", ".certificate.chain"];
    let key = crate::spelling::normalised(key);
    // In `client.credentials.client.id` the word only names an OAuth grant.
    let key = key.replace("client.credentials.client.", "");
    PARTS.iter().any(|part| key.contains(part)) || ENDINGS.iter().any(|ending| key.ends_with(ending))
}
