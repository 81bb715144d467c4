use std::net::TcpListener;
use std::time::Duration;

use odraz_sasl::http::{HttpClient, HttpError, MAX_BODY_BYTES};
use odraz_settings::security::tls::TlsSettings;
use odraz_testkit::logins::WebServer;
use odraz_testkit::pki::Authority;
use odraz_testkit::{DEADLINE, Port, temp_dir};

fn trusting(authority: &Authority) -> HttpClient {
    let properties = [("ssl.truststore.certificates".to_owned(), authority.certificate_pem.clone())];
    let tls = TlsSettings::parse(&properties.into()).unwrap();
    HttpClient { tls, connect_timeout: DEADLINE, read_timeout: DEADLINE }
}

#[tokio::test]
async fn it_fetches_over_http_and_https_and_from_a_file() {
    let authority = Authority::new("web");
    let client = trusting(&authority);
    for identity in [None, Some(&authority.server())] {
        let server = WebServer::start(identity, |request| (200, request.path.clone()));
        assert_eq!(client.fetch(&server.url("/keys?a=b")).await.unwrap(), b"/keys?a=b");
        assert_eq!(client.fetch(&server.url("").to_uppercase()).await.unwrap(), b"/");
    }
    let dir = temp_dir("http");
    std::fs::write(dir.path().join("keys"), "\u{feff}{}").unwrap();
    assert_eq!(client.fetch(&format!("file://{}/keys", dir.path().display())).await.unwrap(), b"{}");
}

#[tokio::test]
async fn each_failure_has_its_own_message() {
    let authority = Authority::new("web");
    let server = WebServer::start(None, |request| match request.path[1..].parse() {
        Ok(status) => (status, String::new()),
        Err(_) => (200, "x".repeat(MAX_BODY_BYTES + 1)),
    });
    let https = |identity| WebServer::start(Some(&identity), |_| (200, String::new()));
    let (stranger, misnamed) = (https(Authority::new("other").server()), https(authority.wrong_host()));
    let (closed, dir) = (Port::reserve(), temp_dir("http"));
    for (url, expected, may_pass) in [
        (server.url("/302"), "redirects", false),
        (server.url("/404"), "status 404", false),
        (server.url("/503"), "status 503", true),
        (server.url("/large"), "larger than 1 MiB", false),
        (stranger.url("/"), "not trusted", false),
        (misnamed.url("/"), "does not name the host", false),
        (format!("http://{}", closed.address()), "cannot connect", true),
        (format!("http://user:pw@{}", closed.address()), "without a user", false),
        (format!("ftp://{}", closed.address()), "write the URL", false),
        ("http://127.0.0.1:99999".to_owned(), "write the URL", false),
        (format!("file:{}", dir.path().display()), "not a regular file", false),
    ] {
        let error = trusting(&authority).fetch(&url).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{url}: {error}");
        assert_eq!(matches!(error, HttpError::Unreachable(_)), may_pass, "{url}: {error}");
    }
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    let port = Port::reserve();
    let _listener = TcpListener::bind(port.address()).unwrap();
    let client = HttpClient { read_timeout: Duration::from_millis(20), ..trusting(&Authority::new("web")) };
    let error = client.fetch(&format!("http://{}", port.address())).await.unwrap_err();
    assert_eq!(error, HttpError::Unreachable("no reply within 20ms".into()));
}
