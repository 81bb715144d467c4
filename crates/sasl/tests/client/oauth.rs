use std::fs;

use futures_util::future::join_all;
use odraz_sasl::client::{Credentials, LoginError};
use odraz_testkit::logins::{Algorithm, CLIENT_SECRET, TokenServer, WebServer};
use odraz_testkit::pki::Authority;
use odraz_testkit::temp_dir;
use serde_json::json;

use crate::{first_message, login};

fn credentials(url: &str, options: &str, more: &[(&str, &str)]) -> Credentials {
    let jaas = format!("OAuthBearerLoginModule required {options};");
    let properties = [("sasl.jaas.config", &*jaas), ("sasl.oauthbearer.token.endpoint.url", url)];
    Credentials::new(&login(&[&properties, more].concat())).unwrap()
}

#[tokio::test]
async fn connections_share_one_token_from_a_server_behind_tls() {
    let authority = Authority::new("idp");
    let server = TokenServer::start_https(Algorithm::Es256, &authority.server());
    let client = format!("clientId=app clientSecret={CLIENT_SECRET} scope='a b&c' extension_pool=p1");
    let untrusting = credentials(&server.token_url(), &client, &[]);
    assert!(first_message(&untrusting, "b").await.unwrap_err().to_string().contains("not trusted"));

    let options = format!("{client} ssl.truststore.location={:?}", authority.certificate_file);
    let credentials = credentials(&server.token_url(), &options, &[]);
    let messages = join_all((0..4).map(|_| first_message(&credentials, "b"))).await;
    let expected = format!("n,,\x01auth=Bearer {}\x01pool=p1\x01\x01", server.issued()[0]);
    assert_eq!(messages, vec![Ok(expected); 4]);
    let bodies: Vec<_> = server.token_requests().into_iter().map(|request| request.body).collect();
    assert_eq!(bodies, ["grant_type=client_credentials&scope=a%20b%26c"]);
}

#[tokio::test]
async fn a_token_that_a_broker_refuses_is_replaced() {
    let server = TokenServer::start(Algorithm::Es256);
    let options = format!("clientId=app clientSecret={CLIENT_SECRET}");
    let credentials = credentials(&server.token_url(), &options, &[("sasl.login.retry.backoff.max.ms", "0")]);
    let (mut accepted, first) = credentials.start("b").await.unwrap();
    assert_eq!(accepted.step(b"").await, Ok(None));
    let (mut refused, second) = credentials.start("b").await.unwrap();
    assert_eq!(first, second);
    assert_eq!(refused.step(br#"{"status":"invalid_token"}"#).await, Ok(Some(vec![1])));
    assert!(refused.step(b"").await.is_err());
    assert_ne!(credentials.start("b").await.unwrap().1, first);
}

#[tokio::test]
async fn the_header_is_url_encoded_only_on_request() {
    let server = WebServer::start(None, |_| (200, r#"{"access_token": "opaque"}"#.into()));
    for is_encoded in ["false", "TRUE"] {
        let more = [("sasl.oauthbearer.header.urlencode", is_encoded)];
        first_message(&credentials(&server.url("/"), "clientId=a clientSecret=b+c", &more), "b")
            .await
            .unwrap();
    }
    let headers: Vec<_> =
        server.requests().iter().map(|request| request.headers["authorization"].clone()).collect();
    // `a:b+c` and `a:b%2Bc`.
    assert_eq!(headers, ["Basic YTpiK2M=", "Basic YTpiJTJCYw=="]);
}

#[tokio::test]
async fn a_refusal_is_explained_without_what_the_server_repeats() {
    for (status, body, expected, may_pass) in [
        (401, r#"{"error": "invalid_client", "error_description": "hush"}"#, "invalid_client; check", false),
        (400, r#"{"error": "invalid_scope"}"#, "check the scope", false),
        (401, r#"{"error": "hush"}"#, "status 401; check the client's ID", false),
        (200, "<html>hush</html>", "no access_token", false),
        (200, r#"{"access_token": "hush hush"}"#, "no access_token", false),
        (302, "hush", "redirects", false),
        (503, "hush", "status 503", true),
    ] {
        let server = WebServer::start(None, move |_| (status, body.to_owned()));
        let credentials = credentials(&server.url("/token?key=hush"), "clientId=a clientSecret=hush", &[]);
        let error = first_message(&credentials, "b").await.unwrap_err();
        assert_eq!(matches!(error, LoginError::Unavailable(_)), may_pass, "{error}");
        let text = error.to_string();
        assert!(
            text.contains(&server.url("/token")) && text.contains(expected) && !text.contains("hush"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_token_file_is_read_for_each_login() {
    let (server, dir) = (TokenServer::start(Algorithm::Es256), temp_dir("token"));
    let path = dir.path().join("token");
    let credentials = credentials(&format!("file:{}", path.display()), "", &[]);
    let error = async || first_message(&credentials, "b").await.unwrap_err().to_string();
    assert!(error().await.contains("No such file"));
    for token in [server.mint("a", json!({})), server.mint("b", json!({}))] {
        fs::write(&path, format!("\u{feff}{token}\r\n")).unwrap();
        assert_eq!(first_message(&credentials, "b").await, Ok(format!("n,,\x01auth=Bearer {token}\x01\x01")));
    }
    fs::write(&path, server.mint("a", json!({"exp": 1}))).unwrap();
    assert!(error().await.contains("it has expired"));
    fs::write(&path, "password: hush").unwrap();
    assert!(error().await.ends_with("the file must hold one token, and nothing else"));
}
