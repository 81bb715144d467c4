//! An HTTP server whose replies a test decides.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::Port;
use crate::pki::Identity;

#[derive(Clone, Debug)]
pub struct WebRequest {
    pub method: String,
    /// With its query.
    pub path: String,
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// Gives the status and the body of a reply.
type Handler = dyn Fn(&WebRequest) -> (u16, String) + Send + Sync;

pub struct WebServer {
    port: Port,
    site: Arc<Site>,
    acceptor: Option<JoinHandle<()>>,
}

struct Site {
    handler: Box<Handler>,
    tls: Option<Arc<ServerConfig>>,
    requests: Mutex<Vec<WebRequest>>,
    has_ended: AtomicBool,
}

impl WebServer {
    /// With an identity it speaks HTTPS.
    pub fn start(
        identity: Option<&Identity>,
        handler: impl Fn(&WebRequest) -> (u16, String) + Send + Sync + 'static,
    ) -> Self {
        let port = Port::reserve();
        let listener = TcpListener::bind(port.address()).expect("cannot listen on a reserved port");
        let site = Arc::new(Site {
            handler: Box::new(handler),
            tls: identity.map(tls_config),
            requests: Mutex::default(),
            has_ended: AtomicBool::new(false),
        });
        let served = site.clone();
        let acceptor = thread::spawn(move || {
            for socket in
                listener.incoming().flatten().take_while(|_| !served.has_ended.load(Ordering::SeqCst))
            {
                let site = served.clone();
                thread::spawn(move || site.serve(socket));
            }
        });
        Self { port, site, acceptor: Some(acceptor) }
    }

    /// `path` starts with a slash, or is empty.
    pub fn url(&self, path: &str) -> String {
        let scheme = if self.site.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}{path}", self.port.address())
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<WebRequest> {
        self.site.requests.lock().clone()
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        self.site.has_ended.store(true, Ordering::SeqCst);
        // One last connection wakes the acceptor.
        if TcpStream::connect(self.port.address()).is_ok() {
            let _ = self.acceptor.take().map(JoinHandle::join);
        }
    }
}

impl Site {
    fn serve(&self, socket: TcpStream) -> io::Result<()> {
        match &self.tls {
            Some(config) => {
                let connection = ServerConnection::new(config.clone()).map_err(io::Error::other)?;
                self.answer(StreamOwned::new(connection, socket))
            }
            None => self.answer(socket),
        }
    }

    fn answer(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let request = read_request(&mut stream)?;
        self.requests.lock().push(request.clone());
        let (status, body) = (self.handler)(&request);
        let head = format!("HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nConnection: close");
        stream.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
        stream.flush()
    }
}

fn read_request(stream: impl Read) -> io::Result<WebRequest> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = head.collect::<io::Result<Vec<_>>>()?;
    let (first, fields) = head.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let [method, path, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let headers: BTreeMap<_, _> = (fields.iter().filter_map(|field| field.split_once(':')))
        .map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned()))
        .collect();
    let length = headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    let body = io::read_to_string(reader.take(length))?;
    Ok(WebRequest { method: method.to_owned(), path: path.to_owned(), headers, body })
}

#[expect(deprecated, reason = "ring has no post-quantum algorithms, which a test does not need")]
fn tls_config(identity: &Identity) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate_pem.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key_pem.as_bytes()).unwrap();
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    builder.with_single_cert(vec![certificate], key).unwrap().into()
}
