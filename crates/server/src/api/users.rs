//! DescribeUserScramCredentials, AlterUserScramCredentials and DescribeClientQuotas.

use std::collections::BTreeMap;

use odraz_metadata::{Draft, ScramCredential, users};
use odraz_sasl::scram::{Hash, Keys, MAX_ITERATIONS, MIN_ITERATIONS};
use odraz_sasl::server::{Credential, hash_of};
use odraz_wire::messages::alter_user_scram_credentials::*;
use odraz_wire::messages::describe_client_quotas::{
    DescribeClientQuotasRequest, DescribeClientQuotasResponse,
};
use odraz_wire::messages::describe_user_scram_credentials::*;
use odraz_wire::{ApiError, ErrorCode};
use tracing::{info, warn};

use super::Call;

/// Far above any tool's. The salt goes into the metadata, and to anyone who names the user.
const MAX_SALT_BYTES: usize = 1024;

enum Change {
    Set(ScramCredential),
    Remove(i8),
}

pub async fn describe(
    call: &Call<'_>,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let image = call.node.view().image.clone();
    let mut names: Vec<String> = request.users.into_iter().flatten().map(|user| user.name).collect();
    if names.is_empty() {
        names.extend(image.users.keys().cloned());
    }
    let results =
        once_each(names.into_iter().map(|name| (name, Ok(())))).into_iter().map(|(user, single)| {
            let missing = || ErrorCode::RESOURCE_NOT_FOUND.because("there is no such user");
            let found = single.and_then(|()| image.users.get(&user).ok_or_else(missing));
            let (error_code, error_message) = ApiError::fields(&found);
            let credentials = found.into_iter().flat_map(|record| &record.credentials);
            let infos = credentials
                .map(|stored| CredentialInfo { mechanism: stored.mechanism, iterations: stored.iterations });
            DescribeUserScramCredentialsResult {
                user,
                error_code,
                error_message,
                credential_infos: infos.collect(),
            }
        });
    DescribeUserScramCredentialsResponse { results: results.collect(), ..Default::default() }
}

pub async fn alter(
    call: &Call<'_>,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let named =
        request.deletions.iter().map(|one| &one.name).chain(request.upsertions.iter().map(|one| &one.name));
    let outcomes = call.node.update(|draft| Ok(apply_all(draft, &request))).await;
    let outcomes =
        outcomes.unwrap_or_else(|error| named.map(|user| (user.clone(), Err(error.clone()))).collect());
    let results = outcomes.into_iter().map(|(user, outcome)| {
        if outcome.is_ok() {
            note_change(call, &user);
        }
        let (error_code, error_message) = ApiError::fields(&outcome);
        AlterUserScramCredentialsResult { user, error_code, error_message }
    });
    AlterUserScramCredentialsResponse { results: results.collect(), ..Default::default() }
}

/// No user has a quota. Kafka's config tool asks for them before it shows a user's credentials.
pub async fn describe_quotas(_: &Call<'_>, _: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse {
    DescribeClientQuotasResponse { entries: Some(Vec::new()), ..Default::default() }
}

fn apply_all(
    draft: &mut Draft,
    request: &AlterUserScramCredentialsRequest,
) -> BTreeMap<String, Result<(), ApiError>> {
    let removals = request.deletions.iter().map(|ScramCredentialDeletion { name, mechanism }| {
        let checked =
            checked_hash(name, *mechanism).and_then(|_| users::require(draft.image(), name, *mechanism));
        (name.clone(), checked.map(|()| Change::Remove(*mechanism)))
    });
    let settings =
        request.upsertions.iter().map(|wanted| (wanted.name.clone(), credential(wanted).map(Change::Set)));
    let outcomes = once_each(removals.chain(settings)).into_iter().map(|(user, change)| {
        let outcome = change.and_then(|change| match change {
            Change::Set(credential) => users::set(draft, &user, credential),
            Change::Remove(mechanism) => users::remove(draft, &user, mechanism),
        });
        (user, outcome)
    });
    outcomes.collect()
}

/// As in Kafka, a user may come once in a request, even for different mechanisms, and its first error stands.
fn once_each<T>(
    all: impl Iterator<Item = (String, Result<T, ApiError>)>,
) -> BTreeMap<String, Result<T, ApiError>> {
    let mut by_user = BTreeMap::new();
    for (user, item) in all {
        let repeated = |earlier: &mut Result<T, ApiError>| {
            if earlier.is_ok() {
                *earlier =
                    Err(ErrorCode::DUPLICATE_RESOURCE.because("a request may name each user only once"));
            }
        };
        by_user.entry(user).and_modify(repeated).or_insert(item);
    }
    by_user
}

fn checked_hash(user: &str, mechanism: i8) -> Result<Hash, ApiError> {
    if user.is_empty() {
        return Err(ErrorCode::UNACCEPTABLE_CREDENTIAL.because("the user's name is empty"));
    }
    hash_of(mechanism).ok_or_else(|| {
        ErrorCode::UNSUPPORTED_SASL_MECHANISM
            .because("the mechanism is neither SCRAM-SHA-256 nor SCRAM-SHA-512")
    })
}

fn credential(wanted: &ScramCredentialUpsertion) -> Result<ScramCredential, ApiError> {
    let hash = checked_hash(&wanted.name, wanted.mechanism)?;
    let unacceptable = |problem: String| ErrorCode::UNACCEPTABLE_CREDENTIAL.because(problem);
    let iterations = u32::try_from(wanted.iterations)
        .ok()
        .filter(|count| (MIN_ITERATIONS..=MAX_ITERATIONS).contains(count));
    let iterations = iterations
        .ok_or_else(|| unacceptable(format!("use {MIN_ITERATIONS} to {MAX_ITERATIONS} iterations")))?;
    if wanted.salted_password.is_empty() || wanted.salt.len() > MAX_SALT_BYTES {
        return Err(unacceptable(format!(
            "give a salted password, and a salt of at most {MAX_SALT_BYTES} bytes"
        )));
    }
    let keys = Keys::new(hash, &wanted.salted_password);
    Ok(crate::users::stored(Credential { salt: wanted.salt.to_vec(), iterations, keys }))
}

fn note_change(call: &Call<'_>, user: &str) {
    info!(
        "changed the SCRAM credentials of {user:?} for {:?} at {}",
        call.peer.principal(),
        call.peer.address
    );
    for (name, listener) in &call.node.settings.security.listeners {
        let mut offers = listener.sasl.iter().flat_map(|sasl| &sasl.offers);
        if offers.any(|offer| Hash::of(offer.mechanism).is_some() && offer.passwords.contains_key(user)) {
            warn!(
                "{user:?} is a node's login, so on listener {name} the password in sasl.jaas.config still counts"
            );
        }
    }
}
