//! SCRAM users, between the metadata and a login.

use odraz_metadata::{Image, ScramCredential, users};
use odraz_sasl::scram::{Hash, Keys, MIN_ITERATIONS};
use odraz_sasl::server::{Credential, HASHES, code_of};
use tracing::{info, warn};

use crate::node::Node;

pub fn stored(credential: Credential) -> ScramCredential {
    ScramCredential {
        mechanism: code_of(credential.keys.hash),
        iterations: credential.iterations as i32,
        salt: credential.salt.into(),
        stored_key: credential.keys.stored_key.into(),
        server_key: credential.keys.server_key.into(),
    }
}

pub fn credential(image: &Image, user: &str, hash: Hash) -> Option<Credential> {
    users::credential(image, user, code_of(hash)).map(|stored| Credential {
        salt: stored.salt.to_vec(),
        iterations: stored.iterations as u32,
        keys: Keys { hash, stored_key: stored.stored_key.to_vec(), server_key: stored.server_key.to_vec() },
    })
}

/// What an unknown user must seem to have, so as not to stand out.
pub fn usual_iterations(image: &Image, hash: Hash) -> u32 {
    let mut all = image.users.values().flat_map(|user| &user.credentials);
    all.find(|stored| stored.mechanism == code_of(hash))
        .map_or(MIN_ITERATIONS, |stored| stored.iterations as u32)
}

/// Adds the user of `sasl.scram.first.user`, before the node serves.
pub async fn add_first(node: &Node) {
    let Some((user, password)) = node.settings.security.first_user.clone() else { return };
    let derive = move || HASHES.map(|hash| stored(Credential::of_password(hash, password.expose())));
    let credentials = node.workers.aside(derive).await;
    match crate::cluster::membership::insist(node, |draft| users::add_first(draft, &user, &credentials)).await
    {
        Ok(true) => info!("added the first SCRAM user, {user:?}"),
        Ok(false) => info!("the cluster has SCRAM users, so sasl.scram.first.user changes nothing"),
        // A rolling upgrade must go on. The last node to start adds the user.
        Err(error) => warn!("cannot add sasl.scram.first.user: {error}"),
    }
}
