//! Kafka's JSON schema files, reduced to the facts that fix a layout.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub name: String,
    pub api_key: Option<i16>,
    pub valid_versions: String,
    pub flexible_versions: String,
    #[serde(default)]
    pub latest_version_unstable: bool,
    pub fields: Vec<Field>,
    #[serde(default)]
    pub common_structs: Vec<CommonStruct>,
}

#[derive(Deserialize)]
pub struct CommonStruct {
    pub name: String,
    pub fields: Vec<Field>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub versions: Option<String>,
    pub tagged_versions: Option<String>,
    pub nullable_versions: Option<String>,
    pub tag: Option<serde_json::Value>,
    pub default: Option<serde_json::Value>,
    pub fields: Option<Vec<Field>>,
}

impl Message {
    pub fn load(dir: &Path, name: &str) -> Result<Self> {
        let path = dir.join(format!("{name}.json"));
        let text = fs::read_to_string(&path).with_context(|| format!("reading {}", path.display()))?;
        let json: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        serde_json::from_str(&json.join("\n")).with_context(|| format!("parsing {}", path.display()))
    }
}

/// The first and last version of a range written as `3`, `3-5` or `3+`.
pub fn version_bounds(range: &str) -> Result<(i16, i16)> {
    Ok(match (range.strip_suffix('+'), range.split_once('-')) {
        (Some(first), _) => (first.parse()?, i16::MAX),
        (None, Some((first, last))) => (first.parse()?, last.parse()?),
        (None, None) => (range.parse()?, range.parse()?),
    })
}

/// The schemas write numbers and booleans both bare and quoted.
pub fn literal(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
