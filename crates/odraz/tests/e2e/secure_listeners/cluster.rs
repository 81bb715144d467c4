//! Nodes that authenticate each other.

use odraz_testkit::logins::CLIENT_SECRET;
use odraz_testkit::secured::jaas;
use odraz_wire::frame;
use odraz_wire::messages::ApiVersionsRequest;
use serde_json::Value;

use super::talk::*;
use super::*;

const RECORD_COUNT: usize = 50;
const QUORUM_MESSAGE_KEY: i16 = 21100;

/// The voters talk with TLS and SCRAM, and the brokers with certificates.
fn node_settings(authority: &Authority, identity: &Identity, password: &str) -> Vec<String> {
    let mut settings = store_settings(authority, identity);
    settings.extend(
        [
            "listener.security.protocol.map=CONTROLLER:SASL_SSL,NODES:SSL",
            "inter.broker.listener.name=NODES",
            "listener.name.nodes.ssl.client.auth=required",
            "sasl.enabled.mechanisms=SCRAM-SHA-512",
            "sasl.mechanism.controller.protocol=SCRAM-SHA-512",
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            // The last is the test itself, on a listener that no node uses.
            "super.users=User:node;User:CN=localhost;User:ANONYMOUS",
            &format!(
                "listener.name.controller.scram-sha-512.sasl.jaas.config={}",
                jaas(SCRAM_512, "node", password)
            ),
        ]
        .map(str::to_owned),
    );
    settings
}

fn builder(size: i32, settings: &[String]) -> OdrazClusterBuilder {
    let settings: Vec<&str> = settings.iter().map(String::as_str).collect();
    OdrazCluster::builder(ODRAZ, size).listeners(&["NODES", "SASL_PLAINTEXT"]).settings(&settings)
}

fn quorum_leader(node: &OdrazNode) -> i32 {
    wait_until("a leader of the quorum", || {
        let status: Value = serde_json::from_str(&node.cli(&["cluster", "status", "--json"]).stdout).ok()?;
        status["quorum"]["leader"].as_i64().map(|id| id as i32)
    })
}

/// Its first replica is the preferred leader.
fn replicated_topic(cluster: &OdrazCluster, replicas: &[i32]) -> Outcome<String> {
    let topic = unique_name("secured");
    java().admin(&cluster.bootstrap(), &[]).create_topic(&NewTopic::assigned(&topic, &[replicas]))?;
    cluster.wait_for_full_isr(&topic);
    write(cluster, &topic)?;
    Ok(topic)
}

fn write(cluster: &OdrazCluster, topic: &str) -> Outcome {
    java().producer(&cluster.bootstrap(), &[]).send(topic, &Record::generate(0, 0..RECORD_COUNT, 10_000))?;
    assert!(!cluster.assert_same_replicas(topic, 0).is_empty());
    Ok(())
}

/// The user and its rights are made through one node, and used through the others.
fn assert_a_user_commits_only_where_allowed(cluster: &OdrazCluster, topic: &str) -> Outcome {
    let passwords = tempfile::NamedTempFile::new()?;
    std::fs::write(&passwords, format!("own={PASSWORD}"))?;
    let admin = cluster.node(1);
    admin
        .cli(&["user", "add", USER, "--password", &format!("${{file:{}:own}}", text(passwords.path()))])
        .success();
    admin
        .cli(&[
            "acl",
            "add",
            &format!("User:{USER}"),
            &format!("Topic:{topic}:WRITE"),
            "TransactionalId:own*:WRITE",
        ])
        .success();
    let address = |id| cluster.node(id).address("SASL_PLAINTEXT");
    for id in cluster.ids() {
        assert_becomes(Some([ErrorCode::NONE, ErrorCode::TOPIC_AUTHORIZATION_FAILED]), || {
            let mut talk = Talk::new(&address(id), 1);
            talk.log_in(SCRAM_512, USER, PASSWORD).ok()?;
            Some([topic, "other"].map(|name| talk.connection.metadata(&[name]).unwrap().topics[0].error_code))
        });
    }
    let login = jaas(SCRAM_512, USER, PASSWORD);
    // Several IDs, so that not every coordinator is the partition's leader.
    for id in ["own-1", "own-2", "own-3"] {
        let properties = [
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", SCRAM_512),
            ("sasl.jaas.config", &login),
            ("transactional.id", id),
        ];
        let producer = java().producer(&address(2), &properties);
        producer.begin()?;
        producer.send(topic, &[Record::new("committed")])?;
        producer.commit()?;
    }
    let committed = || read(&java(), &cluster.bootstrap(), topic, "read_committed", Start::Earliest);
    assert_becomes(Ok(RECORD_COUNT + 3), || committed().map(|records| records.len()));
    Ok(())
}

/// Whether a message for the quorum gets any reply.
fn hears_the_quorum(mut connection: RawConnection) -> bool {
    let mut request = frame::encode_request(&ApiVersionsRequest::default(), 0, 1, "");
    request[4..6].copy_from_slice(&QUORUM_MESSAGE_KEY.to_be_bytes());
    // No tags in the header, an empty message, and no tags after it.
    request.extend([0, 1, 0]);
    request[3] += 3;
    connection.send_bytes(&request).unwrap();
    connection.receive_frame().unwrap().is_some()
}

#[test]
fn a_secured_cluster_replicates_outlives_its_leader_and_shuts_out_a_stranger() -> Outcome {
    let authority = Authority::new("The nodes' authority");
    let identity = authority.server();
    let mut cluster = builder(3, &node_settings(&authority, &identity, "node-secret")).start();
    let broker = cluster.add_node(&[]);

    let mut guessed = node_settings(&authority, &identity, "guessed-secret");
    let voters = format!("controller.quorum.voters={}", cluster.voters());
    guessed.extend(
        ["node.id=9", "process.roles=broker", "controller.listener.names=CONTROLLER", &voters]
            .map(str::to_owned),
    );
    let mut stranger = OdrazNode::with_listeners(ODRAZ, &["NODES"], &guessed);
    stranger.launch(stranger.serve_command());
    assert_logs(&stranger, &["cannot talk to another node", "Invalid username or password"]);
    assert_logs(cluster.node(1), &["to CONTROLLER: its SCRAM-SHA-512 login failed: wrong password"]);
    cluster.wait_for_brokers();
    assert_eq!(stranger.stdout(), "");
    stranger.kill();
    assert!(!hears_the_quorum(RawConnection::connect(&cluster.node(broker).bootstrap())));

    let leader = quorum_leader(cluster.node(1));
    let topic = replicated_topic(&cluster, &[leader, leader % 3 + 1, broker])?;
    assert_a_user_commits_only_where_allowed(&cluster, &topic)?;
    cluster.kill(leader);
    cluster.leader(&topic, 0);
    write(&cluster, &topic)?;
    cluster.restart(leader);
    cluster.wait_for_full_isr(&topic);
    cluster.assert_same_replicas(&topic, 0);
    assert!(cluster.ids().iter().all(|&id| !cluster.node(id).stderr().contains("-secret")));
    Ok(())
}

#[test]
fn a_client_on_the_brokers_listener_cannot_speak_to_a_voter() {
    let login = "PlainLoginModule required username=node password=secret user_node=secret user_app=secret;";
    let settings = [
        "listener.security.protocol.map=CONTROLLER:SASL_PLAINTEXT,NODES:SASL_PLAINTEXT",
        "inter.broker.listener.name=NODES",
        "sasl.enabled.mechanisms=PLAIN",
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms=SCRAM-SHA-512",
        "sasl.mechanism.controller.protocol=PLAIN",
        "sasl.mechanism.inter.broker.protocol=PLAIN",
        &format!("listener.name.nodes.plain.sasl.jaas.config={login}"),
        &format!("listener.name.controller.plain.sasl.jaas.config={}", login.replace(" user_app=secret", "")),
    ];
    let cluster = builder(1, &settings.map(str::to_owned)).start();
    let voter = cluster.voter_address(1);
    assert!(hears_the_quorum(RawConnection::connect_as(&voter, "node", "secret")));
    assert!(!hears_the_quorum(RawConnection::connect(&voter)));
    assert_eq!(code(Talk::new(&voter, 1).log_in(PLAIN, "app", "secret")), REFUSED);
    assert!(!hears_the_quorum(RawConnection::connect_as(&cluster.node(1).address("NODES"), "app", "secret")));

    // Strangers have 256 seats there, and whoever has logged in takes none.
    let mut known: Vec<_> = (0..300).map(|_| RawConnection::connect_as(&voter, "node", "secret")).collect();
    let is_served = |connection: &mut RawConnection| {
        connection.try_call(&odraz_wire::messages::ApiVersionsRequest::default(), 0).is_ok()
    };
    let mut strangers: Vec<_> = (0..300).map(|_| RawConnection::connect(&voter)).collect();
    assert!((250..=256).contains(&strangers.iter_mut().map(is_served).filter(|served| *served).count()));
    assert!(known.iter_mut().all(is_served));
}

#[test]
#[ignore = "full matrix"]
fn nodes_of_one_role_renew_their_tokens_and_take_a_new_voter() -> Outcome {
    let (authority, tokens) = (Authority::new("The nodes' authority"), TokenServer::start(Algorithm::Es256));
    tokens.set_lifetime(std::time::Duration::from_secs(4));
    let identity = authority.server();
    let mut settings = node_settings(&authority, &identity, "node-secret");
    settings.extend(token_settings(&tokens));
    let login = format!("OAuthBearerLoginModule required clientId=node clientSecret={CLIENT_SECRET};");
    settings.extend([
        "listener.security.protocol.map=CONTROLLER:SASL_SSL,NODES:SASL_SSL".to_owned(),
        "listener.name.nodes.sasl.enabled.mechanisms=OAUTHBEARER".to_owned(),
        "sasl.mechanism.inter.broker.protocol=OAUTHBEARER".to_owned(),
        format!("listener.name.nodes.oauthbearer.sasl.jaas.config={login}"),
        format!("listener.name.nodes.oauthbearer.sasl.oauthbearer.token.endpoint.url={}", tokens.token_url()),
        "connections.max.reauth.ms=3000".to_owned(),
    ]);
    let mut cluster = builder(3, &settings)
        .node_settings(1, &["process.roles=controller"])
        .node_settings(2, &["process.roles=broker"])
        .node_settings(3, &["process.roles=broker"])
        .start();
    let topic = replicated_topic(&cluster, &[2, 3])?;
    let issued = tokens.issued().len();
    wait_until("new tokens", || (tokens.issued().len() > issued + 6).then_some(()));
    write(&cluster, &topic)?;

    let voter = format!("3@{}", cluster.voter_address(3));
    cluster.set(3, "process.roles=broker,controller");
    cluster.set(3, &format!("controller.quorum.voters={},{voter}", cluster.voters()));
    cluster.terminate(3);
    cluster.restart(3);
    cluster.node(2).cli(&["cluster", "add-voter", &voter]).success();
    replicated_topic(&cluster, &[3, 2]).map(drop)
}
