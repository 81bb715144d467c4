//! The mirror RPCs. They need rights on the mirror, and only write-back needs any on topics.

use odraz_metadata::mirrors::parse_patterns;
use odraz_settings::validate_name;
use odraz_wire::acl::WILDCARD;
use odraz_wire::mirror::*;
use odraz_wire::readiness::CheckMirrorRequest;
use odraz_wire::verification::VerifyMirrorRequest;
use odraz_wire::write_back::{WriteBackAction, WriteBackRequest, WriteBackResponse};

use super::prelude::*;
use super::refusal;

whole! {
    CreateClusterMirrorRequest: CREATE on |request| Resource::mirror(&request.mirror_name), with error_message;
    StartMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    StopMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    PauseMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    ResumeMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    RecoverMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    DeleteClusterMirrorRequest: DELETE on |request| Resource::mirror(&request.mirror_name), with error_message;
    ReadSourceOffsetsRequest: DESCRIBE on |request| Resource::mirror(&request.mirror_name), with error_message;
    ReadFailoverReportRequest: DESCRIBE on |request| Resource::mirror(&request.mirror_name), with error_message;
    CheckMirrorRequest: DESCRIBE on |request| Resource::mirror(&request.mirror_name), with error_message;
    VerifyMirrorRequest: DESCRIBE on |request| Resource::mirror(&request.mirror_name), with error_message;
}

/// Write-back takes records out of the cluster, and a pattern also takes those of later topics.
impl Guard for WriteBackRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        let check = || {
            call.access.require(Operation::ALTER, Resource::mirror(&self.mirror_name))?;
            let chosen = parse_patterns(&self.topic_patterns)
                .ok()
                .filter(|_| matches!(self.action, WriteBackAction::Start | WriteBackAction::DryRun));
            let Some(chosen) = chosen else { return Ok(()) };
            let image = call.node.view().image.clone();
            let named =
                chosen.items().iter().map(|item| validate_name("topic", item).map_or(WILDCARD, |()| item));
            let mut all = named
                .chain(image.topics_by_name().map(|topic| topic.name()).filter(|name| chosen.matches(name)));
            all.try_for_each(|name| call.access.require(Operation::READ, Resource::topic(name)))
        };
        Verdict::unless(check(), |error| refusal!(WriteBackResponse, error, error_message))
    }
}

impl Guard for ListClusterMirrorsRequest {
    fn screen(&mut self, _: &Call<'_>) -> Verdict<Self::Response> {
        Verdict::amend(|response: &mut Self::Response, access| {
            response
                .mirrors
                .retain(|mirror| access.allows(Operation::DESCRIBE, Resource::mirror(&mirror.mirror_name)));
        })
    }
}

impl Guard for DescribeClusterMirrorsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        let names = self.mirror_names.get_or_insert_with(|| {
            let is_visible = |name: &&String| call.access.allows(Operation::DESCRIBE, Resource::mirror(name));
            call.node.view().image.mirrors.keys().filter(is_visible).cloned().collect()
        });
        let denied = take_denied(
            names,
            |name| call.access.require(Operation::DESCRIBE, Resource::mirror(name)),
            |mirror_name, error| DescribedMirror {
                mirror_name,
                ..refusal!(DescribedMirror, error, error_message)
            },
        );
        Verdict::amend(|response: &mut Self::Response, access| {
            for mirror in &mut response.mirrors {
                access.narrow(&mut mirror.authorized_operations, Resource::mirror(&mirror.mirror_name));
            }
            response.mirrors.extend(denied);
        })
    }
}
