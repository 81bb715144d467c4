//! The mirror RPCs. They need rights on the mirror, and none on the cluster or on its topics.

use odraz_wire::mirror::*;
use odraz_wire::readiness::CheckMirrorRequest;
use odraz_wire::verification::VerifyMirrorRequest;
use odraz_wire::write_back::WriteBackRequest;

use super::prelude::*;
use super::refusal;

whole! {
    CreateClusterMirrorRequest: CREATE on |request| Resource::mirror(&request.mirror_name), with error_message;
    StartMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    StopMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    PauseMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    ResumeMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    RecoverMirrorTopicsRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    WriteBackRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
    DeleteClusterMirrorRequest: DELETE on |request| Resource::mirror(&request.mirror_name), with error_message;
    ReadSourceOffsetsRequest: DESCRIBE on |request| Resource::mirror(&request.mirror_name), with error_message;
    ReadFailoverReportRequest: DESCRIBE on |request| Resource::mirror(&request.mirror_name), with error_message;
    CheckMirrorRequest: DESCRIBE on |request| Resource::mirror(&request.mirror_name), with error_message;
    VerifyMirrorRequest: DESCRIBE on |request| Resource::mirror(&request.mirror_name), with error_message;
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
