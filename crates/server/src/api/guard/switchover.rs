//! The calls of a switchover. At a source, it needs rights on the topics and on the reverse mirror.

use odraz_wire::switchover::*;

use super::prelude::*;
use super::{passes, refusal};
use crate::switchover::reversal;
use crate::switchover::rpc::SwitchoverStepRequest;
use crate::write_back::rpc::WriteBackStepRequest;

const MAX_NAMED_LACKS: usize = 20;

passes!(SwitchoverStepRequest, WriteBackStepRequest);

whole! {
    SwitchOverRequest: ALTER on |request| Resource::mirror(&request.mirror_name), with error_message;
}

impl Guard for HandOverRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        let on_topics =
            if self.step == HandOverStep::ReadEnds { Operation::DESCRIBE } else { Operation::ALTER };
        let mut needed: Vec<_> =
            self.topics.iter().map(|topic| (on_topics, Resource::topic(topic))).collect();
        if let Some((ticket, wanted)) = self.ticket.as_ref().zip(self.reversal.as_mut()) {
            let image = &call.node.view().image;
            // The handler must not choose another.
            let name = reversal::name(image, &self.topics, ticket, wanted);
            let name = wanted.mirror_name.insert(name);
            needed.insert(0, (Operation::ALTER, Resource::mirror(name)));
            if !image.mirrors.contains_key(name) {
                needed.insert(0, (Operation::CREATE, Resource::mirror(name)));
            }
        }
        let lacks =
            needed.into_iter().filter_map(|(right, resource)| call.access.require(right, resource).err());
        let all = lacks.take(MAX_NAMED_LACKS).reduce(|all, next| {
            // Each ends in the same advice.
            let named = all.message.rsplit_once(';').map_or(all.message.as_str(), |(named, _)| named);
            all.code.because(format!("{named}; {}", next.message))
        });
        Verdict::unless(all.map_or(Ok(()), Err), |error| refusal!(HandOverResponse, error, error_message))
    }
}
