//! The SASL mechanisms of a listener, and where each finds its users.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use odraz_sasl::scram::Hash;
use odraz_sasl::server::{Challenge, Credential, Greeting, Passwords, Refusal, Tokens};
use odraz_settings::{ListenerSasl, Offer};

use super::frames::FrameLimit;
use crate::node::Node;
use crate::users;

const START_PATIENCE: Duration = Duration::from_secs(2);

pub struct SaslGate {
    pub mechanisms: Vec<Mechanism>,
    pub frame_limit: FrameLimit,
    pub failure_delay: Duration,
}

pub struct Mechanism {
    pub name: &'static str,
    pub max_session: Option<Duration>,
    pub check: Check,
}

pub enum Check {
    Plain(Passwords),
    Scram(ScramUsers),
    Tokens(Arc<Tokens>),
}

impl SaslGate {
    pub async fn open(settings: &ListenerSasl) -> Result<Self, String> {
        let mut mechanisms = Vec::new();
        for Offer { mechanism, max_session, passwords, tokens } in &settings.offers {
            let check = match (tokens, Hash::of(*mechanism)) {
                (Some(rules), _) => Check::Tokens(Arc::new(Tokens::open(rules).await?)),
                (None, Some(hash)) => {
                    let derived = passwords.iter().map(|(user, password)| {
                        (user.clone(), Credential::of_password(hash, password.expose()))
                    });
                    Check::Scram(ScramUsers { hash, of_nodes: derived.collect() })
                }
                (None, None) => Check::Plain(Passwords(passwords.clone())),
            };
            mechanisms.push(Mechanism { name: mechanism.name(), max_session: *max_session, check });
        }
        let frame_limit = FrameLimit { bytes: settings.max_frame_bytes, key: "sasl.server.max.receive.size" };
        Ok(Self { mechanisms, frame_limit, failure_delay: settings.failure_delay })
    }
}

pub struct ScramUsers {
    hash: Hash,
    /// They win over the metadata, so that no change of it can part the nodes that would have to undo it.
    of_nodes: BTreeMap<String, Credential>,
}

impl ScramUsers {
    /// The outer error says that the node cannot tell yet who its users are.
    pub async fn challenge(&self, node: &Node, token: &[u8]) -> Result<Result<Challenge, Refusal>, String> {
        let greeting = match Greeting::parse(token) {
            Ok(greeting) => greeting,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let of_node = self.of_nodes.get(&greeting.user).cloned();
        let mut views = node.views.subscribe();
        let ready = tokio::time::timeout(START_PATIENCE, views.wait_for(|view| view.is_ready()));
        if of_node.is_none() && ready.await.is_err() {
            return Err(
                "this node has not joined its cluster yet, and knows only the logins of nodes".to_owned()
            );
        }
        let image = node.metadata.images().borrow().clone();
        // Every node knows these two, and no stranger does.
        let founding_id = node.metadata.quorum.status().founding_id.unwrap_or_default();
        let secret = format!("{}{founding_id}", image.cluster.cluster_id);
        let decoy = greeting.decoy(self.hash, secret.as_bytes(), users::usual_iterations(&image, self.hash));
        let known = of_node.or_else(|| users::credential(&image, &greeting.user, self.hash));
        Ok(Ok(greeting.challenge(known, decoy)))
    }
}
