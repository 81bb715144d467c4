//! What a caller cannot make a node do with its files, its identity and its stored credentials.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;

use odraz_wire::messages::alter_configs as whole;
use odraz_wire::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use odraz_wire::mirror::{CreateClusterMirrorRequest, MIRROR_RESOURCE_TYPE, MirrorConfig};

use super::*;

pub fn stored_credentials_stay_with_their_source(kafka: &SecuredKafka, node: &OdrazNode) {
    let topic = filled_topic(kafka, "guarded", 10);
    let settings = Settings::of(kafka, "SASL_SSL").by_alice();
    settings.create(node, "guarded", &topic);
    let mut elsewhere = Proxy::start(&kafka.listener("SASL_SSL"));
    let moved = format!("bootstrap.servers={}", elsewhere.address());
    let stranger = Authority::new("Stranger");
    for (change, what) in [
        (moved.clone(), "the address"),
        (format!("{moved},{}", settings.address()), "the address"),
        ("security.protocol=SASL_PLAINTEXT".into(), "security.protocol"),
        ("ssl.endpoint.identification.algorithm=".into(), "host names"),
        (format!("ssl.truststore.location={}", text(&stranger.certificate_file)), "the trust store"),
    ] {
        let output = node.cli(&["mirror", "alter", "guarded", "--set", &change]);
        assert_fails(&output, 1, &[what, "give sasl.jaas.config again"]);
    }
    assert_eq!(elsewhere.accepted_connections(), 0);

    settings.run(node, &["alter", "guarded", "--set", &moved]).success();
    produce(kafka, &topic, 0, 10..20);
    assert_copied(kafka, node, "guarded", &topic);
    assert_ne!(elsewhere.accepted_connections(), 0);

    // New connections would start at the proxy, which is the only address that they know.
    elsewhere.stop_listening();
    let unrelated = ["--set", "groups.exclude=other", "--set", "acls.include=", "--set", "acks=all"];
    node.cli(&[&["mirror", "alter", "guarded"][..], &unrelated].concat()).success();
    produce(kafka, &topic, 0, 20..30);
    assert_copied(kafka, node, "guarded", &topic);
}

pub fn nodes_read_stores_only_where_allowed(kafka: &SecuredKafka) -> Outcome {
    let (allowed, own) = (temp_dir("allowed"), kafka.authority.client("mirror"));
    let (keys, trusted) = (allowed.path().join("own.pem"), allowed.path().join("trusted.pem"));
    fs::copy(&own.pem_file, &keys)?;
    fs::copy(&kafka.authority.certificate_file, &trusted)?;
    let mut node =
        OdrazNode::start(ODRAZ, &["--set", &format!("mirror.allowed.paths={}", text(allowed.path()))]);
    let topic = filled_topic(kafka, "on-nodes", 10);
    let settings = Settings::of(kafka, "SSL")
        .with_file("ssl.keystore.location", &keys)
        .with_file("ssl.truststore.location", &trusted);
    settings.run(&node, &["create", MIRROR, "--topics", &topic, "--stores-on-nodes"]).success();
    assert_copied(kafka, &node, MIRROR, &topic);

    fs::remove_file(&keys)?;
    symlink(&own.pem_file, &keys)?;
    node.restart();
    let shows = |phrase: &'static str| {
        move |row: &MirrorRow| row.error_message.as_ref().is_some_and(|error| error.contains(phrase))
    };
    node.wait_for_row(MIRROR, (&topic, 0), shows("mirror.allowed.paths"));

    // A renewed file is taken up with no change of the mirror.
    fs::remove_file(&keys)?;
    fs::copy(kafka.authority.expired().pem_file, &keys)?;
    node.wait_for_row(MIRROR, (&topic, 0), shows("which has expired"));
    fs::copy(&own.pem_file, &keys)?;
    produce(kafka, &topic, 0, 10..20);
    assert_copied(kafka, &node, MIRROR, &topic);
    Ok(())
}

pub fn the_startup_line_keeps_credentials_and_address_together(kafka: &SecuredKafka) -> Outcome {
    let topic = filled_topic(kafka, "startup", 10);
    let settings = Settings::of(kafka, "SASL_SSL").by_alice();
    let file = settings.file();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644))?;
    let line = ["--mirror", settings.address(), "--mirror-config", text(file.path()), "--topics", &topic];
    let mut node = OdrazNode::start(ODRAZ, &line);
    assert_copied(kafka, &node, "default", &topic);
    assert_mentions(&node.stderr(), &["holds secrets", "chmod 600"]);

    let mut elsewhere = Proxy::start(&kafka.listener("SASL_SSL"));
    let diverted =
        settings.clone().with("bootstrap.servers", &elsewhere.address()).login("PLAIN", ("x", "y"));
    diverted.run(&node, &["alter", "default"]).success();
    node.terminate();
    // The copy can go on only if the new password has brought the line's address back with it.
    elsewhere.stop_listening();
    fs::copy(settings.clone().login("PLAIN", PLAIN_USERS[1]).file(), &file)?;
    node.restart();
    produce(kafka, &topic, 0, 10..20);
    assert_copied(kafka, &node, "default", &topic);

    // A renewed password does not make it another line, which would start the mirror again.
    node.cli(&["mirror", "failover", "default", "--all"]).success();
    node.cli(&["mirror", "delete", "default"]).success();
    node.terminate();
    fs::copy(settings.file(), &file)?;
    node.restart();
    assert_mentions(&node.stderr(), &["--mirror does nothing"]);
    Ok(())
}

/// What each of the three requests that carry a mirror's settings answers.
fn answers(node: &OdrazNode, settings: &Settings) -> [String; 3] {
    let pairs: BTreeMap<_, _> = settings.0.iter().map(|line| line.split_once('=').unwrap()).collect();
    let pairs = || pairs.iter().map(|(key, value)| (key.to_string(), Some(value.to_string())));
    let mut connection = RawConnection::connect(&node.bootstrap());
    let (resource_type, resource_name) = (MIRROR_RESOURCE_TYPE, "default".to_owned());

    let config = pairs().map(|(name, value)| MirrorConfig { name, value }).collect();
    let create = CreateClusterMirrorRequest { mirror_name: "new".into(), config, timeout_ms: 10_000 };
    let configs = pairs().map(|(name, value)| AlterableConfig { name, config_operation: 0, value }).collect();
    let resources =
        vec![AlterConfigsResource { resource_type, resource_name: resource_name.clone(), configs }];
    let incremental = IncrementalAlterConfigsRequest { resources, validate_only: false };
    let configs = pairs().map(|(name, value)| whole::AlterableConfig { name, value }).collect();
    let resources = vec![whole::AlterConfigsResource { resource_type, resource_name, configs }];
    let replace = whole::AlterConfigsRequest { resources, validate_only: false };
    [
        connection.call(&create, 0).error_message,
        connection.call(&incremental, 1).responses.remove(0).error_message,
        connection.call(&replace, 1).responses.remove(0).error_message,
    ]
    .map(Option::unwrap_or_default)
}

#[test]
fn no_request_makes_a_node_use_its_files_its_variables_or_its_identity() -> Outcome {
    let (dir, source) = (temp_dir("paths"), Port::reserve());
    let path = |name: &str| dir.path().join(name);
    fs::create_dir(path("allowed"))?;
    fs::create_dir(path("allowed-not"))?;
    fs::write(path("allowed-not/file"), "")?;
    fs::write(path("allowed/file"), "")?;
    symlink(path("allowed-not"), path("allowed/out"))?;
    let allowed = format!("mirror.allowed.paths={}", text(&path("allowed")));
    let node = OdrazNode::start(ODRAZ, &["--mirror", &source.address(), "--set", &allowed]);
    let over = |protocol| Settings::new(&source.address(), protocol);

    let mut seen = BTreeSet::new();
    for name in [
        "allowed-not/file",
        "allowed-not/absent",
        "allowed/out/file",
        "allowed/out/absent",
        "allowed/../allowed-not/file",
        "allowed-not/../allowed/file",
        "allowed",
    ] {
        seen.extend(answers(&node, &over("SSL").with_file("ssl.truststore.location", &path(name))));
    }
    assert_eq!(seen.len(), 1, "the answers tell files apart: {seen:#?}");
    assert_mentions(seen.first().unwrap(), &["ssl.truststore.location", "mirror.allowed.paths"]);

    let outside = path("allowed-not/file");
    let sasl = |mechanism| over("SASL_PLAINTEXT").with("sasl.mechanism", mechanism);
    let kerberos = || sasl("GSSAPI").with("sasl.kerberos.service.name", "kafka");
    let token_file = format!("file:{}", text(&outside));
    for (settings, phrase) in [
        (over("SSL").with_file("ssl.keystore.location", &outside), "mirror.allowed.paths"),
        (over("SSL").with_file("ssl.ca.location", &outside), "mirror.allowed.paths"),
        (over("SSL").with_file("ssl.key.location", &outside), "mirror.allowed.paths"),
        (
            sasl("OAUTHBEARER").with("sasl.oauthbearer.token.endpoint.url", &token_file),
            "mirror.allowed.paths",
        ),
        (
            kerberos().with("sasl.kerberos.principal", "a@B").with_file("sasl.kerberos.keytab", &outside),
            "mirror.allowed.paths",
        ),
        (kerberos(), "mirror.allow.node.identity"),
        (sasl("PLAIN").with("sasl.username", "a").with("sasl.password", "${env:PATH}"), "does not resolve"),
    ] {
        answers(&node, &settings).iter().for_each(|answer| assert_mentions(answer, &[phrase]));
    }
    Ok(())
}

#[test]
fn only_the_operators_own_line_may_name_any_file() -> Outcome {
    let (source, token) = (Port::reserve(), tempfile::NamedTempFile::new()?);
    let settings = (Settings::new(&source.address(), "SASL_PLAINTEXT").with("sasl.mechanism", "OAUTHBEARER"))
        .with("sasl.oauthbearer.token.endpoint.url", &format!("file:{}", text(token.path())));
    let file = settings.file();
    let node =
        OdrazNode::start(ODRAZ, &["--mirror", &source.address(), "--mirror-config", text(file.path())]);

    node.cli(&["mirror", "alter", "default", "--set", "groups.exclude=a"]).success();
    let moved = format!("bootstrap.servers={}", Port::reserve().address());
    assert_fails(&node.cli(&["mirror", "alter", "default", "--set", &moved]), 1, &["mirror.allowed.paths"]);
    assert_fails(&settings.run(&node, &["create", "second"]), 1, &["mirror.allowed.paths"]);
    Ok(())
}

#[test]
fn a_restored_metadata_log_is_closed_to_other_users() -> Outcome {
    let mut node = OdrazNode::start(ODRAZ, &[]);
    let paths = [node.data_dir().join("metadata"), node.data_dir().join("metadata/quorum.log")];
    assert_eq!(paths.each_ref().map(|path| mode(path)), [0o700, 0o600]);
    node.terminate();
    fs::set_permissions(&paths[0], fs::Permissions::from_mode(0o755))?;
    fs::set_permissions(&paths[1], fs::Permissions::from_mode(0o644))?;
    node.restart();
    assert_eq!(paths.each_ref().map(|path| mode(path)), [0o700, 0o600]);
    Ok(())
}
