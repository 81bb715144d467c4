//! `odraz cluster add-voter`, `remove-voter` and `forget`. Each may be repeated.

use odraz_settings::Address;
use odraz_wire::ErrorCode;
use odraz_wire::messages::add_raft_voter::{AddRaftVoterRequest, Listener};
use odraz_wire::messages::{RemoveRaftVoterRequest, UnregisterBrokerRequest};
use serde_json::json;

use super::status::Status;
use crate::admin::Admin;
use crate::failure::Failure;

const UPDATE_FILES: &str = "Update controller.quorum.voters in each node's file; no restart is needed.";

pub async fn add_voter(admin: &Admin, id: i32, address: Address) -> Result<(), Failure> {
    let status = Status::read(admin).await?;
    if status.quorum.voter(id).is_some_and(|voter| voter.address == Some(address.to_string())) {
        return report(admin, id, false, &format!("Node {id} is a voter already."));
    }
    let request = AddRaftVoterRequest {
        timeout_ms: admin.timeout_ms(),
        voter_id: id,
        listeners: vec![Listener { name: "CONTROLLER".to_owned(), host: address.host, port: address.port }],
        ..Default::default()
    };
    let response = admin.call(&request).await?;
    response.error_code.into_result(response.error_message)?;
    report(admin, id, true, &format!("Node {id} is a voter. {UPDATE_FILES}"))
}

pub async fn remove_voter(admin: &Admin, id: i32) -> Result<(), Failure> {
    // Reading the status first keeps the request from a Kafka cluster.
    Status::read(admin).await?;
    match take_vote(admin, id).await? {
        true => report(admin, id, true, &format!("Node {id} is no longer a voter. {UPDATE_FILES}")),
        false => report(admin, id, false, &format!("Node {id} is not a voter.")),
    }
}

pub async fn forget(admin: &Admin, id: i32) -> Result<(), Failure> {
    let status = Status::read(admin).await?;
    if status.nodes.iter().any(|node| node.id == id && node.is_active()) {
        return Err(Failure::Work(format!("node {id} is running; stop it first")));
    }
    let response = admin.call(&UnregisterBrokerRequest { broker_id: id }).await?;
    let was_registered = response.error_code != ErrorCode::BROKER_ID_NOT_REGISTERED;
    if was_registered {
        response.error_code.into_result(response.error_message)?;
    }
    match (take_vote(admin, id).await?, was_registered) {
        (true, _) => report(admin, id, true, &format!("Node {id} is forgotten. {UPDATE_FILES}")),
        (false, true) => report(admin, id, true, &format!("Node {id} is forgotten.")),
        (false, false) => report(admin, id, false, &format!("The cluster has no node {id}.")),
    }
}

/// Says whether the node had a vote.
async fn take_vote(admin: &Admin, voter_id: i32) -> Result<bool, Failure> {
    let response = admin.call(&RemoveRaftVoterRequest { voter_id, ..Default::default() }).await?;
    if response.error_code == ErrorCode::VOTER_NOT_FOUND {
        return Ok(false);
    }
    response.error_code.into_result(response.error_message)?;
    Ok(true)
}

fn report(admin: &Admin, id: i32, changed: bool, text: &str) -> Result<(), Failure> {
    admin.report(&json!({"node": id, "changed": changed}), text)
}
