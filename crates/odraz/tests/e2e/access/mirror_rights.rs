//! Rights on mirrors, and the other APIs that Kafka does not have.

use std::collections::BTreeSet;
use std::fmt::Debug;

use odraz_wire::Request;
use odraz_wire::acl::ListAclsRequest;
use odraz_wire::cluster::DescribeClusterStatusRequest;
use odraz_wire::messages::ApiVersionsRequest;
use odraz_wire::mirror::*;
use odraz_wire::readiness::CheckMirrorRequest;
use odraz_wire::switchover::{HandOverRequest, SwitchOverRequest};
use odraz_wire::synchrony::{AcknowledgeCopyRequest, DescribeSynchronyRequest};
use odraz_wire::verification::VerifyMirrorRequest;
use odraz_wire::write_back::WriteBackRequest;

use super::support::*;

const FIRST_KEY_BETWEEN_NODES: i16 = 21100;

/// The rows of the table for Odraz's own APIs: each is denied to `user` until it has the one right named here.
/// Returns their keys.
pub fn check_own_apis(node: &OdrazNode, user: &str) -> BTreeSet<i16> {
    fn row<R: Request<Response: Debug>>(node: &OdrazNode, user: &str, right: &str, request: R) -> i16 {
        let mut connection = RawConnection::connect_as(&node.address(LISTENER), user, &password(user));
        let before = format!("{:?}", connection.call(&request, 0));
        node.cli(&["acl", "add", user, right]).success();
        let after = format!("{:?}", connection.call(&request, 0));
        node.cli(&["acl", "remove", user, right]).success();
        assert!(
            before.contains("AUTHORIZATION_FAILED") && !after.contains("AUTHORIZATION_FAILED"),
            "{before}\n{after}"
        );
        R::API.key
    }
    macro_rules! rows {
        ($($operation:literal: $($request:ident),*;)*) => {
            BTreeSet::from([$($(
                row(node, user, concat!("ClusterMirror:m:", $operation), $request { mirror_name: "m".into(), ..Default::default() }),
            )*)*])
        };
    }
    let mut keys = rows! {
        "CREATE": CreateClusterMirrorRequest;
        "ALTER": StartMirrorTopicsRequest, StopMirrorTopicsRequest, PauseMirrorTopicsRequest, ResumeMirrorTopicsRequest,
            RecoverMirrorTopicsRequest, SwitchOverRequest, WriteBackRequest;
        "DELETE": DeleteClusterMirrorRequest;
        "DESCRIBE": ReadSourceOffsetsRequest, ReadFailoverReportRequest, VerifyMirrorRequest, CheckMirrorRequest;
    };
    let named = DescribeClusterMirrorsRequest { mirror_names: Some(vec!["m".into()]), ..Default::default() };
    keys.extend([
        row(node, user, "ClusterMirror:m:DESCRIBE", named),
        row(node, user, "Cluster:DESCRIBE", DescribeClusterStatusRequest {}),
        row(node, user, "Cluster:DESCRIBE", ListAclsRequest {}),
        // These need rights on topics, which the tests of switchover and synchrony show.
        HandOverRequest::API.key,
        AcknowledgeCopyRequest::API.key,
        DescribeSynchronyRequest::API.key,
        // It leaves out what is denied, as the test below shows.
        ListClusterMirrorsRequest::API.key,
    ]);
    keys
}

#[test]
fn the_calls_between_nodes_need_cluster_action() {
    let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
    let login = format!(
        "listener.name.sasl_plaintext.plain.sasl.jaas.config={module} required username=node \
         password=node-password user_node=node-password user_stranger=stranger-password;"
    );
    let mut settings = settings(&["node"]);
    settings.extend([
        format!("controller.listener.names={LISTENER}"),
        "sasl.mechanism.controller.protocol=PLAIN".into(),
        login,
    ]);
    let mut node = OdrazNode::with_listeners(ODRAZ, &[LISTENER], &settings);
    let mut command = node.serve_command();
    command.args(["--set", &format!("controller.quorum.voters=1@{}", node.address(LISTENER))]);
    node.launch(command);
    node.wait_until_ready();
    grant(&node.bootstrap(), &["ALLOW node CLUSTER_ACTION Cluster", "ALLOW stranger ALTER Cluster"]);
    let connect = |user| RawConnection::connect_as(&node.address(LISTENER), user, &password(user));
    let served = connect("node").call(&ApiVersionsRequest::default(), 0).api_keys;
    let keys: Vec<_> =
        served.iter().map(|api| api.api_key).filter(|key| *key >= FIRST_KEY_BETWEEN_NODES).collect();
    assert!(keys.len() >= 8, "{keys:?}");
    let denials = || metric(&node, "odraz_access_denials_total", "").unwrap();
    for key in keys {
        // A header of version 0 without a body. The layouts are private, and a stranger is refused before its body is read.
        let frame = [&11_u32.to_be_bytes(), &key.to_be_bytes()[..], &[0; 9]].concat();
        let outcome = |user| {
            let (before, mut connection) = (denials(), connect(user));
            connection.send_bytes(&frame).unwrap();
            connection.receive_frame().unwrap();
            denials() - before
        };
        assert_eq!((outcome("node"), outcome("stranger")), (0.0, 1.0), "API {key}");
    }
    assert_mentions(
        &node.stderr(),
        &["denied QuorumMessage: User:stranger at 127.0.0.1 lacks CLUSTER_ACTION"],
    );
}

#[test]
fn a_manager_and_a_watcher_need_no_right_on_the_cluster() {
    let (kafka, dir) = (kafka(), temp_dir("logins"));
    let (topic, source) = (filled_topic(&kafka, "watched", 5), kafka.bootstrap());
    let node = guarded_node(&["manager", "watcher"], &[]);
    let cli = |user: &str, line: &str| {
        let mut command = std::process::Command::new(ODRAZ);
        command.args(line.split(' ')).args(["-b", &node.address(LISTENER), "--command-config"]);
        run(command.arg(login_file(dir.path(), user)))
    };
    let create = format!("mirror create prod-dr --source {source} --topics {topic}");
    assert_fails(
        &cli("manager", &create),
        1,
        &["User:manager", "lacks CREATE on ClusterMirror:prod-dr", "odraz acl add"],
    );
    node.cli(&["acl", "add", "User:manager", "ClusterMirror:*:CREATE,ALTER,DESCRIBE"]).success();
    node.cli(&["acl", "add", "User:watcher", "ClusterMirror:prod-dr:DESCRIBE"]).success();
    assert_eq!(listed(&node.bootstrap()), BTreeSet::new(), "Kafka's tools could not read these");

    cli("manager", &create).success();
    cli("manager", &format!("mirror create other --source {source}")).success();
    assert_mentions(&cli("manager", "mirror list").success(), &["prod-dr", "other"]);
    cli("watcher", "mirror wait prod-dr --timeout 100s").success();
    for line in ["mirror list", "mirror describe", "mirror describe prod-dr"] {
        let shown = cli("watcher", line).success();
        assert!(shown.contains("prod-dr") && !shown.contains("other"), "{shown}");
    }
    assert_fails(&cli("watcher", "mirror describe other"), 1, &["lacks DESCRIBE on ClusterMirror:other"]);
    for line in
        ["pause prod-dr --all", "resume prod-dr --all", "recover prod-dr --all", "failover prod-dr --all"]
    {
        assert_fails(
            &cli("watcher", &format!("mirror {line}")),
            1,
            &["lacks ALTER on ClusterMirror:prod-dr"],
        );
        cli("manager", &format!("mirror {line}")).success();
    }
    for (selection, resource) in
        [("--all", "Topic:*".to_owned()), (&format!("--topics {topic}"), format!("Topic:{topic}"))]
    {
        let export = cli("manager", &format!("mirror write-back prod-dr {selection}"));
        assert_fails(&export, 1, &[&format!("lacks READ on {resource}")]);
    }
    for user in ["manager", "watcher"] {
        for line in ["cluster status", "acl list", "user list"] {
            assert_fails(&cli(user, line), 1, &["lacks DESCRIBE on Cluster"]);
        }
        let hidden = RawConnection::connect_as(&node.address(LISTENER), user, &password(user))
            .metadata(&[&topic])
            .unwrap();
        assert_eq!(hidden.topics[0].error_code, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    }
    for (line, right) in [("alter other --set groups.include=a", "ALTER_CONFIGS"), ("delete other", "DELETE")]
    {
        assert_fails(
            &cli("manager", &format!("mirror {line}")),
            1,
            &[&format!("lacks {right} on ClusterMirror:other")],
        );
        node.cli(&["acl", "add", "manager", &format!("ClusterMirror:o*:{right}")]).success();
        cli("manager", &format!("mirror {line}")).success();
    }
    assert!(metric(&node, "odraz_access_denials_total", "") >= Some(10.0));
}
