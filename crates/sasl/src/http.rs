//! A small HTTP client for tokens and keys. It follows no redirect, uses no proxy, and limits time and size.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use odraz_settings::security::sasl::file_of_url;
use odraz_settings::security::tls::TlsSettings;
use odraz_tls::Failure;
use odraz_tls::tokio_rustls::TlsConnector;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

pub use hyper::Method;

/// For a reply and for a file.
pub const MAX_BODY_BYTES: usize = 1 << 20;

/// Why there is no reply. It names neither the URL nor anything that was sent or received.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HttpError {
    /// The URL, a store, a certificate or a file is wrong.
    #[error("{0}")]
    Unusable(String),
    /// A later try may work.
    #[error("{0}")]
    Unreachable(String),
}

/// It has no `Debug`, as a body may be a secret.
pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct HttpClient {
    /// Its stores are read for each `https:` request, so renewed files count at once.
    pub tls: TlsSettings,
    pub connect_timeout: Duration,
    /// For the TLS handshake and the whole reply.
    pub read_timeout: Duration,
}

impl HttpClient {
    /// The body of a GET with status 200, or the content of a `file:` URL.
    pub async fn fetch(&self, url: &str) -> Result<Vec<u8>, HttpError> {
        if let Some(path) = file_of_url(url) {
            let problem = |error| HttpError::Unusable(format!("cannot read {path:?}: {error}"));
            return read_file(&path).await.map_err(problem);
        }
        match self.send(Method::GET, url, &[("accept", "application/json")], String::new()).await? {
            Reply { status: 200, body } => Ok(body),
            reply if reply.may_pass() => Err(HttpError::Unreachable(reply.problem())),
            reply => Err(HttpError::Unusable(reply.problem())),
        }
    }

    /// One request to an `http:` or `https:` URL, on a connection of its own.
    pub async fn send(
        &self,
        method: Method,
        url: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<Reply, HttpError> {
        let target = Target::parse(url)
            .ok_or_else(|| unusable("write the URL as https://HOST/PATH, without a user or spaces"))?;
        let mut request = Request::builder().method(method).uri(&target.path);
        for (name, value) in
            [("host", target.authority.as_str()), ("user-agent", "odraz")].iter().chain(headers)
        {
            request = request.header(*name, *value);
        }
        if request.method_ref() != Some(&Method::GET) {
            request = request.header("content-length", body.len());
        }
        let request =
            request.body(body.into()).map_err(|_| unusable("a header holds a control character"))?;
        let tls = if target.is_https { Some(self.connector().await?) } else { None };

        let connecting = TcpStream::connect((target.host.as_str(), target.port));
        let socket = timeout(self.connect_timeout, connecting)
            .await
            .map_err(|_| unreachable(format!("no connection within {:?}", self.connect_timeout)))?
            .map_err(|error| unreachable(format!("cannot connect: {error}")))?;
        let exchanging = async {
            let Some(tls) = tls else { return exchange(socket, request).await };
            let name =
                odraz_tls::server_name(&target.host).ok_or_else(|| unusable("the host name is not valid"))?;
            exchange(tls.connect(name, socket).await.map_err(failed_handshake)?, request).await
        };
        let reply = timeout(self.read_timeout, exchanging).await;
        reply.map_err(|_| unreachable(format!("no reply within {:?}", self.read_timeout)))?
    }

    async fn connector(&self) -> Result<TlsConnector, HttpError> {
        let settings = self.tls.clone();
        let config = tokio::task::spawn_blocking(move || odraz_tls::client_config(&settings)).await;
        Ok(config.map_err(unreachable)?.map_err(unusable)?.into())
    }
}

impl Reply {
    /// Whether the status says that the server is busy or broken, and not that the request is wrong.
    pub fn may_pass(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }

    pub fn problem(&self) -> String {
        match self.status {
            status @ 300..400 => format!("it redirects (status {status}); give the final URL"),
            status => format!("it answered with status {status}"),
        }
    }
}

struct Target {
    is_https: bool,
    authority: String,
    host: String,
    port: u16,
    path: String,
}

impl Target {
    fn parse(url: &str) -> Option<Self> {
        let uri: Uri = url.trim().parse().ok()?;
        let is_https = match uri.scheme_str()? {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let authority = uri.authority().filter(|authority| !authority.as_str().contains('@'))?;
        let port = match authority.as_str().strip_prefix(authority.host())? {
            "" if is_https => 443,
            "" => 80,
            _ => authority.port_u16()?,
        };
        Some(Self {
            is_https,
            authority: authority.to_string(),
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port,
            path: uri
                .query()
                .map_or_else(|| uri.path().to_owned(), |query| format!("{}?{query}", uri.path())),
        })
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Full<Bytes>>,
) -> Result<Reply, HttpError> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
    let reading = pin!(async {
        let (head, body) = sender.send_request(request).await.map_err(broken)?.into_parts();
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() {
                unusable("its reply is larger than 1 MiB")
            } else {
                unreachable(error)
            }
        })?;
        Ok(Reply { status: head.status.as_u16(), body: body.to_bytes().into() })
    });
    match select(reading, pin!(connection)).await {
        Either::Left((reply, _)) => reply,
        Either::Right((Ok(()), reading)) => reading.await,
        Either::Right((Err(error), _)) => Err(broken(error)),
    }
}

fn broken(error: hyper::Error) -> HttpError {
    let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<io::Error>());
    match cause.and_then(Failure::of) {
        Some(failure) => unusable(failure),
        None if error.is_parse() => unusable("it does not speak HTTP; check the port, and http: or https:"),
        None => unreachable(error),
    }
}

fn failed_handshake(error: io::Error) -> HttpError {
    match Failure::of(&error) {
        Some(Failure::NotTls) => unusable("it does not speak TLS; check the port, and http: or https:"),
        Some(failure) => unusable(failure),
        None => unreachable(format!("the TLS handshake broke off: {error}")),
    }
}

fn unusable(problem: impl ToString) -> HttpError {
    HttpError::Unusable(problem.to_string())
}

fn unreachable(problem: impl ToString) -> HttpError {
    HttpError::Unreachable(problem.to_string())
}

/// A small file, without a byte order mark.
pub(crate) async fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let path = path.to_owned();
    let read = move || {
        // Opening a pipe would wait for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        if File::open(path)?.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BODY_BYTES {
            return Err(io::Error::other("it is larger than 1 MiB"));
        }
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    };
    tokio::task::spawn_blocking(read).await?
}

/// Escapes all but the characters that RFC 3986 leaves unreserved.
pub(crate) fn percent_encoded(text: &str) -> String {
    let encoded = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encoded).collect()
}

/// A query, or the body of a form.
pub(crate) fn form<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let field = |(name, value)| format!("{}={}", percent_encoded(name), percent_encoded(value));
    fields.into_iter().map(field).collect::<Vec<_>>().join("&")
}
