//! The command line, when the node that it talks to is secured.

use std::process::Command;

use super::*;

#[test]
fn commands_reach_a_secured_node_and_name_each_mistake() {
    let (authority, stranger) = (Authority::new("The node's authority"), Authority::new("Stranger"));
    let (own, expired, misnamed, client) =
        (authority.server(), authority.expired(), authority.wrong_host(), authority.client("admin"));
    let mut settings = plain_settings("SASL_SSL", &PLAIN_USERS);
    settings.extend([
        "listener.security.protocol.map=EXPIRED:SSL,MISNAMED:SSL".to_owned(),
        "listener.name.ssl.ssl.client.auth=required".to_owned(),
        format!("ssl.keystore.location={}", text(&own.pem_file)),
        format!("ssl.truststore.location={}", text(&authority.certificate_file)),
        format!("listener.name.expired.ssl.keystore.location={}", text(&expired.pem_file)),
        format!("listener.name.misnamed.ssl.keystore.location={}", text(&misnamed.pem_file)),
    ]);
    let listeners = ["SSL", "SASL_SSL", "EXPIRED", "MISNAMED"];
    let node = OdrazNode::start_with_listeners(ODRAZ, &listeners, &settings);
    let at = |listener, protocol| Settings::new(&node.address(listener), protocol).trusting(&authority);
    let showing = |file: &Path| at("SSL", "SSL").with_file("ssl.keystore.location", file);
    let right = at("SASL_SSL", "SASL_SSL").by_alice();
    // The second does not ask for the cluster's ID, and so meets a missing login later than the first.
    let outputs = |settings: &Settings| {
        let file = settings.file();
        let connection = ["-b", settings.address(), "--command-config", text(file.path())];
        [["mirror", "list"], ["cluster", "status"]]
            .map(|args| run(Command::new(ODRAZ).args(args).args(connection)))
    };

    for output in [&right, &showing(&client.pem_file)].into_iter().flat_map(outputs) {
        output.success();
    }
    for (settings, phrase) in [
        (right.clone().login("PLAIN", ("alice", "wrong-secret")), "refused the PLAIN login"),
        (right.clone().login("SCRAM-SHA-256", SCRAM_USER), "does not offer SCRAM-SHA-256"),
        (right.clone().trusting(&stranger), "its certificate is not trusted"),
        (at("EXPIRED", "SSL"), "its certificate expired"),
        (at("MISNAMED", "SSL"), "does not name the host"),
        (at("SSL", "SSL"), "asks for a client certificate"),
        (showing(&expired.pem_file), "our certificate, which has expired"),
        (showing(&stranger.client("admin").pem_file), "an authority that it trusts"),
        (Settings::new(&node.bootstrap(), "SSL"), "speaks plaintext"),
        (at("SSL", "PLAINTEXT"), "answered in TLS"),
        (at("SASL_SSL", "SSL"), "expects a SASL login"),
        (Settings::new(&node.bootstrap(), "SASL_PLAINTEXT").by_alice(), "takes no SASL login"),
    ] {
        for output in outputs(&settings) {
            assert_fails(&output, 1, &[phrase]);
            assert_hides_secrets(&output.stderr);
        }
    }
}

#[test]
fn a_certificate_of_another_authority_is_kept_from_a_listener_that_only_requests_one() {
    let (authority, other) = (Authority::new("ours"), Authority::new("another"));
    let (own, foreign) = (authority.server(), other.client("elsewhere"));
    let settings = [
        format!("ssl.keystore.location={}", own.pem_file.display()),
        format!("ssl.truststore.location={}", authority.certificate_file.display()),
        "ssl.client.auth=requested".to_owned(),
    ];
    let (node, standby) =
        (OdrazNode::start_with_listeners(ODRAZ, &["SSL"], &settings), OdrazNode::start(ODRAZ, &[]));
    let client = Settings::new(&node.address("SSL"), "SSL").trusting(&authority);
    client.with_file("ssl.keystore.location", &foreign.pem_file).create(&standby, MIRROR, "absent");
}
