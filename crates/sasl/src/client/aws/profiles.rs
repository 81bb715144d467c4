//! The files `~/.aws/config` and `~/.aws/credentials`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::client::{Environment, LoginError};
use crate::http::read_file;

/// The keys are in lower case, and no value is empty.
pub(super) type Profile = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Profiles(BTreeMap<String, Profile>);

impl Profiles {
    pub async fn read(environment: &Environment) -> Result<Self, LoginError> {
        let mut profiles = Self::default();
        // The second file wins.
        for (variable, usual) in
            [("AWS_CONFIG_FILE", "~/.aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")]
        {
            let name = environment.get(variable).unwrap_or(usual);
            let path = match (name.strip_prefix("~/"), environment.get("HOME")) {
                (Some(rest), Some(home)) => Path::new(home).join(rest),
                (Some(_), None) => continue,
                (None, _) => PathBuf::from(name),
            };
            match read_file(&path).await {
                Ok(bytes) => profiles.add(&String::from_utf8_lossy(&bytes)),
                // `/dev/null` is the usual way to switch a file off.
                Err(error) if error.kind() == ErrorKind::NotFound || path == Path::new("/dev/null") => {}
                Err(error) => return Err(LoginError::Refused(format!("cannot read {path:?}: {error}"))),
            }
        }
        Ok(profiles)
    }

    pub fn get(&self, name: &str) -> Option<&Profile> {
        self.0.get(name)
    }

    pub fn add(&mut self, text: &str) {
        let mut profile = None;
        for line in text.split(['\n', '\r']).map(without_comment) {
            if let Some(heading) = line.strip_prefix('[') {
                let name = heading.split(']').next().unwrap_or_default().trim();
                let name = name.strip_prefix("profile ").unwrap_or(name).trim();
                profile = Some(self.0.entry(name.to_owned()).or_default());
            } else if let (Some(profile), Some((key, value))) = (&mut profile, line.split_once('='))
                && !value.trim().is_empty()
            {
                profile.insert(key.trim().to_ascii_lowercase(), value.trim().to_owned());
            }
        }
    }
}

/// A comment starts a line, or follows a space.
fn without_comment(line: &str) -> &str {
    let starts_comment = |at: &usize| line[..*at].chars().next_back().is_none_or(char::is_whitespace);
    let end = line.match_indices(['#', ';']).map(|(at, _)| at).find(starts_comment);
    line[..end.unwrap_or(line.len())].trim()
}
