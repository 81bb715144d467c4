//! What the caller of one request may do.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use odraz_metadata::acls::Requester;
use odraz_wire::acl::{CLUSTER_NAME, Operation, ResourceType};
use odraz_wire::{ApiError, ErrorCode};
use parking_lot::Mutex;
use tracing::warn;

use crate::node::Node;
use crate::replicas::TopicRef;

/// A client in a loop must not fill the log.
const LOGGED_DENIALS_PER_MINUTE: u32 = 60;
/// The others get only their code, or a request that names millions of things would have a huge reply.
const EXPLAINED_DENIALS_PER_REQUEST: u32 = 200;
const MAX_SHOWN_CHARACTERS: usize = 255;

/// Each check reads the latest ACLs, so a revocation also ends a long poll's access.
#[derive(Clone)]
pub struct Access(Option<Caller>);

/// Someone whom ACLs bind.
#[derive(Clone)]
struct Caller {
    node: Arc<Node>,
    principal: Arc<str>,
    address: IpAddr,
    api: &'static str,
    denial_count: Arc<AtomicU32>,
}

#[derive(Debug, Clone, Copy)]
pub struct Resource<'a>(ResourceType, &'a str);

impl<'a> Resource<'a> {
    pub const CLUSTER: Self = Self(ResourceType::CLUSTER, CLUSTER_NAME);

    pub fn topic(name: &'a str) -> Self {
        Self(ResourceType::TOPIC, name)
    }

    pub fn group(id: &'a str) -> Self {
        Self(ResourceType::GROUP, id)
    }

    pub fn transaction(id: &'a str) -> Self {
        Self(ResourceType::TRANSACTIONAL_ID, id)
    }

    pub fn mirror(name: &'a str) -> Self {
        Self(ResourceType::CLUSTER_MIRROR, name)
    }

    fn error_code(self) -> ErrorCode {
        match self.0 {
            ResourceType::TOPIC => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            ResourceType::GROUP => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            ResourceType::TRANSACTIONAL_ID => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            ResourceType::CLUSTER_MIRROR => ErrorCode::CLUSTER_MIRROR_AUTHORIZATION_FAILED,
            _ => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        }
    }
}

impl Access {
    pub fn of(
        node: &Arc<Node>,
        principal: impl FnOnce() -> Arc<str>,
        address: IpAddr,
        api: &'static str,
    ) -> Self {
        let settings = &node.settings.access;
        let bound = (settings.has_authorizer.then(principal))
            .filter(|principal| !settings.super_users.iter().any(|user| **user == **principal));
        Self(bound.map(|principal| Caller {
            node: node.clone(),
            principal,
            address,
            api,
            denial_count: Arc::default(),
        }))
    }

    /// True without an authorizer, and for a super user.
    pub fn is_unlimited(&self) -> bool {
        self.0.is_none()
    }

    /// The principal and address of a caller whom ACLs bind.
    pub fn identity(&self) -> Option<(Arc<str>, IpAddr)> {
        self.0.as_ref().map(|caller| (caller.principal.clone(), caller.address))
    }

    /// For filters and alternatives. It is not a denial that anyone must hear of.
    pub fn allows(&self, operation: Operation, Resource(kind, name): Resource<'_>) -> bool {
        self.0.as_ref().is_none_or(|caller| {
            let view = caller.node.view();
            // A node that has not joined its cluster does not know the denials yet.
            view.is_ready() && view.image.acls.allows(caller.requester(), operation, kind, name)
        })
    }

    pub fn allows_on_some_topic(&self, operation: Operation) -> bool {
        self.0.as_ref().is_none_or(|caller| {
            caller.node.view().image.acls.allows_on_some(caller.requester(), operation, ResourceType::TOPIC)
        })
    }

    pub fn require(&self, operation: Operation, resource: Resource<'_>) -> Result<(), ApiError> {
        match &self.0 {
            Some(caller) if !self.allows(operation, resource) => {
                caller.note_denial(operation, resource);
                Err(caller.denial(operation, resource))
            }
            _ => Ok(()),
        }
    }

    /// An unknown ID is refused too, or its topic could appear between this check and its use.
    pub fn require_topic(&self, operation: Operation, topic: TopicRef<'_>) -> Result<(), ApiError> {
        match (&self.0, topic) {
            (None, _) => Ok(()),
            (_, TopicRef::Name(name)) => self.require(operation, Resource::topic(name)),
            (Some(caller), TopicRef::Id(id)) => {
                let view = caller.node.view();
                // The caller may have no right to learn the name.
                (self.require(operation, Resource::topic(view.topic(topic)?.name())))
                    .map_err(|_| caller.denial(operation, Resource::topic(&format!("with ID {id}"))))
            }
        }
    }

    /// Leaves in a reply's set of operations those that are allowed.
    pub fn narrow(&self, operations: &mut i32, resource: Resource<'_>) {
        const NOT_ASKED: i32 = i32::MIN;
        if *operations != NOT_ASKED {
            let offered = Operation::KNOWN.iter().filter(|operation| *operations >> operation.0 & 1 == 1);
            *operations =
                offered.filter(|operation| self.allows(**operation, resource)).map(|own| 1 << own.0).sum();
        }
    }
}

impl Caller {
    fn requester(&self) -> Requester<'_> {
        let is_allowed_by_default = self.node.settings.access.allows_everyone_without_acl;
        Requester { principal: &self.principal, address: self.address, is_allowed_by_default }
    }

    fn lack(&self, operation: Operation, Resource(kind, name): Resource<'_>) -> String {
        format!("{} at {} lacks {operation} on {kind}:{}", shown(&self.principal), self.address, shown(name))
    }

    fn denial(&self, operation: Operation, resource: Resource<'_>) -> ApiError {
        if self.denial_count.fetch_add(1, Ordering::Relaxed) >= EXPLAINED_DENIALS_PER_REQUEST {
            return resource.error_code().because("");
        }
        let lack = self.lack(operation, resource);
        resource.error_code().because(format!("{lack}; an administrator can grant it with `odraz acl add`"))
    }

    fn note_denial(&self, operation: Operation, resource: Resource<'_>) {
        if self.node.denials.count_one(self.node.env.uptime_ms()) {
            warn!("denied {}: {}", self.api, self.lack(operation, resource));
        }
    }
}

/// The error, and after it for ever its bare code.
pub fn explained_once(error: ApiError) -> impl Iterator<Item = ApiError> {
    let bare = error.code.because("");
    std::iter::once(error).chain(std::iter::repeat(bare))
}

fn shown(text: &str) -> String {
    let printable = |character: char| if character.is_control() { '\u{fffd}' } else { character };
    text.chars().take(MAX_SHOWN_CHARACTERS).map(printable).collect()
}

#[derive(Default)]
pub struct Denials(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    total: u64,
    minute: i64,
    in_minute: u32,
}

impl Denials {
    pub fn total(&self) -> u64 {
        self.0.lock().total
    }

    /// Returns whether there is room for it in the log.
    fn count_one(&self, now_ms: i64) -> bool {
        let (mut tally, minute) = (self.0.lock(), now_ms / 60_000);
        let in_minute = if tally.minute == minute { tally.in_minute.saturating_add(1) } else { 1 };
        *tally = Tally { total: tally.total + 1, minute, in_minute };
        in_minute <= LOGGED_DENIALS_PER_MINUTE
    }
}
