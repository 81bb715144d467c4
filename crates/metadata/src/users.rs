//! SCRAM users.

use odraz_wire::{ApiError, ErrorCode};

use crate::cluster::require_security_level;
use crate::{Draft, Image, Record, ScramCredential, ScramRecord};

pub fn credential<'a>(image: &'a Image, user: &str, mechanism: i8) -> Option<&'a ScramCredential> {
    image.users.get(user)?.credentials.iter().find(|credential| credential.mechanism == mechanism)
}

pub fn require(image: &Image, user: &str, mechanism: i8) -> Result<(), ApiError> {
    let missing = || ErrorCode::RESOURCE_NOT_FOUND.because("the user has no credential of that mechanism");
    credential(image, user, mechanism).map(drop).ok_or_else(missing)
}

/// Takes the place of the user's credential of the same mechanism.
pub fn set(draft: &mut Draft, user: &str, credential: ScramCredential) -> Result<(), ApiError> {
    require_security_level(draft.image())?;
    let mut record = without(draft.image(), user, credential.mechanism);
    record.credentials.push(credential);
    record.credentials.sort_by_key(|credential| credential.mechanism);
    draft.put(Record::Scram(record));
    Ok(())
}

/// A user goes with its last credential.
pub fn remove(draft: &mut Draft, user: &str, mechanism: i8) -> Result<(), ApiError> {
    require(draft.image(), user, mechanism)?;
    draft.put(Record::Scram(without(draft.image(), user, mechanism)));
    Ok(())
}

/// Does nothing once the cluster has a user, so that a restart undoes no change. Says whether it added one.
pub fn add_first(draft: &mut Draft, user: &str, credentials: &[ScramCredential]) -> Result<bool, ApiError> {
    if !draft.image().users.is_empty() {
        return Ok(false);
    }
    credentials.iter().try_for_each(|credential| set(draft, user, credential.clone()))?;
    Ok(true)
}

fn without(image: &Image, user: &str, mechanism: i8) -> ScramRecord {
    let all = image.users.get(user).into_iter().flat_map(|record| &record.credentials);
    let credentials = all.filter(|credential| credential.mechanism != mechanism).cloned().collect();
    ScramRecord { user: user.to_owned(), credentials }
}
