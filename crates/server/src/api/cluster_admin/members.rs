//! AddRaftVoter, RemoveRaftVoter and UnregisterBroker.

use odraz_metadata::cluster;
use odraz_quorum::{Peer, QuorumError};
use odraz_settings::Address;
use odraz_wire::cluster::QuorumMember;
use odraz_wire::messages::add_raft_voter::*;
use odraz_wire::messages::remove_raft_voter::*;
use odraz_wire::messages::unregister_broker::*;
use odraz_wire::{ApiError, ErrorCode};
use tracing::info;

use super::quorum::survey;
use crate::api::Call;
use crate::metadata_store::refusal;
use crate::node::Node;

pub async fn add_voter(call: &Call<'_>, request: AddRaftVoterRequest) -> AddRaftVoterResponse {
    let (error_code, error_message) = ApiError::fields(&add(call.node, &request).await);
    AddRaftVoterResponse { error_code, error_message, ..Default::default() }
}

pub async fn remove_voter(call: &Call<'_>, request: RemoveRaftVoterRequest) -> RemoveRaftVoterResponse {
    let (error_code, error_message) = ApiError::fields(&remove(call.node, &request).await);
    RemoveRaftVoterResponse { error_code, error_message, ..Default::default() }
}

pub async fn unregister_broker(
    call: &Call<'_>,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let (error_code, error_message) = ApiError::fields(&unregister(call.node, request.broker_id).await);
    UnregisterBrokerResponse { error_code, error_message, ..Default::default() }
}

/// The request's directory ID is not needed, as the leader asks the new voter for it.
async fn add(node: &Node, request: &AddRaftVoterRequest) -> Result<(), ApiError> {
    let (id, invalid) = (request.voter_id, |message: &str| ErrorCode::INVALID_REQUEST.because(message));
    check_cluster_id(node, request.cluster_id.as_deref())?;
    let own_listeners = &node.settings.controller_listeners;
    let listener = (request.listeners.iter())
        .find(|listener| own_listeners.iter().any(|own| own.name.eq_ignore_ascii_case(&listener.name)))
        .or(request.listeners.first());
    let address = listener
        .map(|listener| Address::new(&listener.host, listener.port))
        .filter(|address| id >= 0 && !address.is_wildcard())
        .ok_or_else(|| invalid("give the voter's node.id, and an address that the other nodes can reach"))?;
    let voters: Vec<_> = members(node).await?.into_iter().filter(|member| member.is_voter).collect();
    if let Some(voter) = voters.iter().find(|voter| voter.id == id) {
        return Err(
            ErrorCode::DUPLICATE_VOTER.because(format!("node {id} votes already, at {:?}", voter.address))
        );
    }
    if voters.iter().any(|voter| voter.address.is_empty()) {
        return Err(invalid(
            "this cluster of one has no controller listener; restart it with one, and with controller.quorum.voters",
        ));
    }
    node.metadata
        .quorum
        .add_voter(Peer { id, address: address.to_string() })
        .await
        .map_err(member_refusal)?;
    info!("node {id} is now a voter");
    Ok(())
}

/// A directory ID of zero stands for whichever the voter has.
async fn remove(node: &Node, request: &RemoveRaftVoterRequest) -> Result<(), ApiError> {
    let (id, directory_id) = (request.voter_id, request.voter_directory_id);
    check_cluster_id(node, request.cluster_id.as_deref())?;
    match members(node).await?.iter().find(|member| member.is_voter && member.id == id) {
        None => return Err(ErrorCode::VOTER_NOT_FOUND.because(format!("node {id} is not a voter"))),
        Some(voter) if !directory_id.is_zero() && voter.directory_id != directory_id => {
            return Err(ErrorCode::VOTER_NOT_FOUND.because(format!(
                "voter {id} has the directory ID {}, not {directory_id}",
                voter.directory_id
            )));
        }
        Some(_) => node.metadata.quorum.remove_voter(id).await.map_err(member_refusal)?,
    }
    info!("node {id} is no longer a voter");
    Ok(())
}

/// The quorum also stops sending its log to the node, unless that votes.
async fn unregister(node: &Node, id: i32) -> Result<(), ApiError> {
    let roles: Vec<_> = members(node).await?.into_iter().filter(|member| member.id == id).collect();
    let only_observes = !roles.is_empty() && roles.iter().all(|member| !member.is_voter);
    match node.update(|draft| cluster::unregister_broker(draft, id)).await {
        Ok(()) => info!("broker {id} is unregistered"),
        Err(error) if error.code == ErrorCode::BROKER_ID_NOT_REGISTERED && only_observes => {}
        Err(error) => return Err(error),
    }
    if only_observes {
        node.metadata.quorum.remove_voter(id).await.map_err(member_refusal)?;
    }
    Ok(())
}

/// Waits out an election, so that the list is a leader's.
async fn members(node: &Node) -> Result<Vec<QuorumMember>, ApiError> {
    node.metadata.update(|_| Ok(())).await?;
    Ok(survey(node).await.members)
}

fn check_cluster_id(node: &Node, expected: Option<&str>) -> Result<(), ApiError> {
    let own = node.view().image.cluster.cluster_id.to_string();
    match expected {
        Some(expected) if expected != own => Err(ErrorCode::INCONSISTENT_CLUSTER_ID
            .because(format!("the request is for another cluster; this one is {own}"))),
        _ => Ok(()),
    }
}

fn member_refusal(error: QuorumError) -> ApiError {
    match error {
        QuorumError::Refused(why) | QuorumError::Config(why) => ErrorCode::INVALID_REQUEST.because(why),
        error => refusal(error),
    }
}
