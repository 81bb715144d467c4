//! The only way out to a socket, so that a test can stand in for it.

use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;

use futures_util::future::BoxFuture;
use odraz_settings::{Address, ClientSettings};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

pub trait Network: Debug + Send + Sync {
    fn connect<'a>(
        &'a self,
        address: &'a Address,
        settings: &'a ClientSettings,
    ) -> BoxFuture<'a, io::Result<Box<dyn Stream>>>;
}

#[derive(Debug)]
pub struct TcpNetwork;

impl Network for TcpNetwork {
    fn connect<'a>(
        &'a self,
        address: &'a Address,
        settings: &'a ClientSettings,
    ) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let unknown_host = |cause: io::Error| io::Error::new(io::ErrorKind::NotFound, cause);
            let mut failure = io::ErrorKind::NotFound.into();
            for candidate in
                tokio::net::lookup_host((address.host.as_str(), address.port)).await.map_err(unknown_host)?
            {
                match connect_to(candidate, settings).await {
                    Ok(stream) => return Ok(Box::new(stream) as Box<dyn Stream>),
                    Err(error) => failure = error,
                }
            }
            Err(failure)
        })
    }
}

async fn connect_to(address: SocketAddr, settings: &ClientSettings) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if let Some(bytes) = settings.receive_buffer_bytes {
        socket.set_recv_buffer_size(bytes)?;
    }
    socket.set_keepalive(true)?;
    let stream = socket.connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
