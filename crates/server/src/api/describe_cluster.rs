//! DescribeCluster.

use odraz_wire::ErrorCode;
use odraz_wire::messages::describe_cluster::*;

use super::Call;
use super::metadata::CLUSTER_OPERATIONS;

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub async fn handle(call: &Call<'_>, request: DescribeClusterRequest) -> DescribeClusterResponse {
    if request.endpoint_type != BROKER_ENDPOINT {
        let known = request.endpoint_type == CONTROLLER_ENDPOINT;
        return DescribeClusterResponse {
            error_code: if known {
                ErrorCode::MISMATCHED_ENDPOINT_TYPE
            } else {
                ErrorCode::UNSUPPORTED_ENDPOINT_TYPE
            },
            error_message: Some("this is a broker's listener; use --bootstrap-server".to_owned()),
            ..Default::default()
        };
    }
    let view = call.node.view();
    let listed = view
        .image
        .brokers
        .values()
        .filter(|broker| request.include_fenced_brokers || view.image.is_active(broker.id));
    let brokers = listed.filter_map(|broker| Some((broker, broker.endpoint(&call.peer.listener)?))).map(
        |(broker, endpoint)| DescribeClusterBroker {
            broker_id: broker.id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            rack: broker.rack.clone(),
            is_fenced: !view.image.is_active(broker.id),
        },
    );
    DescribeClusterResponse {
        cluster_id: view.image.cluster.cluster_id.to_string(),
        controller_id: call.node.id(),
        brokers: brokers.collect(),
        cluster_authorized_operations: if request.include_cluster_authorized_operations {
            CLUSTER_OPERATIONS
        } else {
            i32::MIN
        },
        ..Default::default()
    }
}
