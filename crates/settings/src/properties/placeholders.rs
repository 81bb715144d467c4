//! `${env:NAME}` and `${file:PATH:KEY}`. As in Kafka, what they stand for is not resolved again.

use std::path::Path;

use super::read_entries;
use super::text::MAX_FILE_BYTES;
use crate::error::quoted;
use crate::key::list_items;

pub(super) struct Resolver<'a> {
    /// The providers that the file declares in `config.providers`.
    declared: Vec<&'a str>,
    inserted_bytes: usize,
}

impl<'a> Resolver<'a> {
    pub fn new(providers: Option<&'a str>) -> Self {
        Self { declared: list_items(providers.unwrap_or_default()).collect(), inserted_bytes: 0 }
    }

    pub fn resolve(&mut self, value: &str) -> Result<String, String> {
        let mut parts = value.split("${");
        let mut resolved = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match self.look_up(part)? {
                Some((found, rest)) => {
                    self.inserted_bytes += found.len();
                    if self.inserted_bytes > MAX_FILE_BYTES {
                        return Err("the placeholders stand for more than 1 MiB of text".to_owned());
                    }
                    resolved.extend([found.as_str(), rest]);
                }
                None => resolved.extend(["${", part]),
            }
        }
        Ok(resolved)
    }

    /// For the text after a `${`: what the placeholder stands for and what follows it, or `None` if it is
    /// ordinary text, as in a password.
    fn look_up<'p>(&self, part: &'p str) -> Result<Option<(String, &'p str)>, String> {
        let Some((provider, rest)) = part.split_once(':') else { return Ok(None) };
        let source = match provider.to_ascii_lowercase().as_str() {
            "env" => from_environment,
            "file" => from_file,
            _ if self.declared.contains(&provider) => {
                return Err(format!(
                    "the provider {} is not supported; use ${{env:NAME}} or ${{file:PATH:KEY}}",
                    quoted(provider)
                ));
            }
            _ => return Ok(None),
        };
        let (reference, rest) = rest.split_once('}').ok_or("a placeholder lacks its closing }")?;
        Ok(Some((source(reference.trim())?, rest)))
    }
}

fn from_environment(name: &str) -> Result<String, String> {
    // The error of `var` is dropped because it shows the value.
    std::env::var(name).map_err(|_| {
        format!("the environment variable {} is not set, or is not UTF-8; export it first", quoted(name))
    })
}

fn from_file(reference: &str) -> Result<String, String> {
    let (path, key) = reference.rsplit_once(':').ok_or("write the placeholder as ${file:PATH:KEY}")?;
    let entries = read_entries(Path::new(path)).map_err(|error| error.to_string())?;
    let exact = entries.iter().rfind(|entry| entry.key == key);
    exact
        .or_else(|| entries.iter().rfind(|entry| entry.key.eq_ignore_ascii_case(key)))
        .map(|entry| entry.value.clone())
        .ok_or_else(|| format!("{} has no key {}; add a line KEY=VALUE to it", quoted(path), quoted(key)))
}
