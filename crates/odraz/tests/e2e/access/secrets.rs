//! Marked secrets go into a node by every way that there is, and none comes out by any.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use odraz_testkit::logins::{Algorithm, TokenServer};
use odraz_testkit::pki::{Authority, STORE_PASSWORD, text};
use odraz_testkit::secured::jaas;
use odraz_wire::messages::describe_configs::DescribeConfigsResource;
use odraz_wire::messages::*;
use odraz_wire::mirror::*;

use super::support::*;

/// Every planted secret holds it.
const MARK: &str = "zq7secret";
const OAUTH_MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";

fn start_tracing(node: &mut OdrazNode) {
    let mut command = node.serve_command();
    command.env("ODRAZ_LOG", "trace").env("PLANTED", format!("{MARK}-variable"));
    node.launch(command);
    node.wait_until_ready();
}

/// Lines of a mirror's file, on top of a PLAIN login that works. Most of them do not.
fn plantings(user: &str, tokens: &TokenServer, key_pem: &str) -> Vec<String> {
    let inline_key = key_pem.replace('\n', "\\n");
    let mut plantings = vec![
        format!("sasl.jaas.config={}", jaas("PLAIN", user, &format!("{MARK}-wrong"))),
        format!(
            "sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config={}",
            jaas("SCRAM", user, &format!("{MARK}-scram"))
        ),
        format!("sasl.jaas.config=PlainLoginModule required username=a password=\"{MARK}-unclosed;"),
        format!("sasl.jaas.config=PlainLoginModule required username=a password={MARK} {MARK}-stray;"),
        format!("sasl.jaas.config=PlainLoginModule required username=a\npassword=\"{MARK}-unjoined\";"),
        format!("sasl.jaas.config=PlainLoginModule required username=a {MARK}-misplaced=b password=c;"),
        format!("sasl.jaas.config={MARK}-alone"),
        format!("sasl.jaas.konfig={MARK}-misspelt"),
        format!("sasl.password={MARK}-librdkafka"),
        format!("basic.auth.user.info=a:{MARK}-registry"),
        format!("security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.key={MARK}-no-key"),
        format!(
            "security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.key={inline_key}\nssl.key.password={MARK}"
        ),
        format!(
            "security.protocol=SSL\nssl.truststore.location=absent.jks\nssl.truststore.password={MARK}-store"
        ),
    ];
    let with_password = tokens.token_url().replace("://", &format!("://user:{MARK}-url@"));
    plantings.extend([tokens.token_url(), with_password].map(|url| {
        format!(
            "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={url}\n\
             sasl.jaas.config={OAUTH_MODULE} required clientId=a clientSecret={MARK}-client;"
        )
    }));
    plantings
}

fn everything_shown(node: &OdrazNode, mirrors: &[String]) -> String {
    let mut connection = RawConnection::connect(&node.bootstrap());
    let named = mirrors.iter().map(|name| (MIRROR_RESOURCE_TYPE, name.clone())).chain([(4, "1".to_owned())]);
    let resources = named.map(|(resource_type, resource_name)| DescribeConfigsResource {
        resource_type,
        resource_name,
        configuration_keys: None,
    });
    let configs = DescribeConfigsRequest {
        resources: resources.collect(),
        include_synonyms: true,
        include_documentation: true,
    };
    let mut shown = vec![
        format!("{:?}", connection.call(&configs, 4)),
        format!("{:?}", connection.call(&ListClusterMirrorsRequest::default(), 0)),
        format!("{:?}", connection.call(&DescribeClusterMirrorsRequest::default(), 0)),
        format!("{:?}", connection.call(&DescribeUserScramCredentialsRequest::default(), 0)),
    ];
    for command in ["mirror list", "mirror describe", "cluster status", "acl list", "user list"] {
        let words: Vec<_> = command.split(' ').collect();
        shown.extend(
            [words.clone(), [words, vec!["--json"]].concat()].map(|line| format!("{:?}", node.cli(&line))),
        );
    }
    shown.extend(["/", "/healthz", "/readyz", "/metrics"].map(|path| node.http_get(path).body));
    for mirror in mirrors {
        shown.push(node.http_get(&format!("/page/status.json?mirror={mirror}")).body);
        for command in [&["check", "--verbose"][..], &["verify", "--json", "--patience", "1s"]] {
            let output = node.cli(&[&["mirror"], command, &[mirror]].concat());
            shown.extend([output.stdout, output.stderr]);
        }
    }
    shown.join("\n")
}

fn assert_private(path: &Path) {
    if path.is_dir() {
        std::fs::read_dir(path).unwrap().for_each(|entry| assert_private(&entry.unwrap().path()));
    } else if std::fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(MARK)) {
        assert_eq!(
            path.metadata().unwrap().permissions().mode() & 0o077,
            0,
            "others can read {}",
            path.display()
        );
    }
}

#[test]
fn no_planted_secret_comes_out() {
    let (authority, tokens, dir) =
        (Authority::new("authority"), TokenServer::start(Algorithm::Es256), temp_dir("secrets"));
    let (identity, right) = (authority.server(), format!("{MARK}-right"));
    let mut settings = plain_settings(LISTENER, &[("alice", &right), ("bob", "${env:PLANTED}")]);
    settings.extend([
        format!("ssl.keystore.location={}", text(&identity.pkcs12())),
        format!("ssl.keystore.password={STORE_PASSWORD}"),
        format!("confluent.license={MARK}-unknown"),
    ]);
    let [mut source, mut node] =
        [(); 2].map(|()| OdrazNode::with_listeners(ODRAZ, &[LISTENER, "SSL"], &settings));
    start_tracing(&mut source);
    start_tracing(&mut node);

    let base = format!(
        "security.protocol={LISTENER}\nsasl.mechanism=PLAIN\nsasl.jaas.config={}\n",
        jaas("PLAIN", "alice", &right)
    );
    let (mut seen, mut mirrors, file) = (String::new(), Vec::new(), dir.path().join("source.properties"));
    for (number, planting) in
        [String::new()].into_iter().chain(plantings("alice", &tokens, &identity.key_pem)).enumerate()
    {
        let (name, address) = (format!("mirror-{number}"), source.address(LISTENER));
        std::fs::write(&file, format!("{base}{planting}\n")).unwrap();
        let created = node.cli(&["mirror", "create", &name, "--source", &address, "--config", text(&file)]);
        assert!(number > 0 || created.code() == 0, "{created:?}");
        seen +=
            &format!("{created:?}\n{:?}\n", node.cli(&["mirror", "list", "--command-config", text(&file)]));

        // An alteration is not tried first, so this stores what then fails while it runs.
        std::fs::write(&file, &base).unwrap();
        let altered = format!("altered-{number}");
        node.cli(&["mirror", "create", &altered, "--source", &address, "--config", text(&file)]).success();
        let changes = planting.lines().flat_map(|line| ["--set", line]);
        seen += &format!(
            "{:?}\n",
            node.cli(&["mirror", "alter", &altered].into_iter().chain(changes).collect::<Vec<_>>())
        );
        mirrors.extend([name, altered]);
    }
    assert_status_comes_to_mention(&node, &["altered-1 failed", "altered-2 failed"]);
    let mut stranger = RawConnection::connect(&node.address(LISTENER));
    seen += &format!("{:?}", stranger.log_in("alice", &format!("{MARK}-guess")));
    seen += &everything_shown(&node, &mirrors);
    seen += &everything_shown(&source, &[]);
    node.terminate();
    start_tracing(&mut node);
    seen += &[source.stdout(), source.stderr(), node.stdout(), node.stderr()].concat();

    let key_line = identity.key_pem.lines().nth(2).unwrap();
    for secret in [MARK, STORE_PASSWORD, key_line].into_iter().map(str::to_owned).chain(tokens.issued()) {
        let leaks: Vec<_> = seen
            .match_indices(&secret)
            .map(|(at, _)| &seen[seen.floor_char_boundary(at.saturating_sub(200))..at + secret.len()])
            .collect();
        assert!(leaks.is_empty(), "{leaks:#?}");
    }
    assert_mentions(&seen, &["sasl.jaas.config", "is_sensitive: true", "DEBUG"]);
    assert_private(&node.data_dir());
}
