//! The calls of synchronous mirroring.

use odraz_wire::synchrony::*;

use super::prelude::*;
use super::{passes, refusal};

// Its handler asks for ALTER_CONFIGS on each topic, as the reply goes by the request's order.
passes!(AcknowledgeCopyRequest);

impl Guard for DescribeSynchronyRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        let resource = self.mirror_name.as_deref().map_or(Resource::CLUSTER, Resource::mirror);
        Verdict::unless(call.access.require(Operation::DESCRIBE, resource), |error| {
            refusal!(DescribeSynchronyResponse, error, error_message)
        })
    }
}
