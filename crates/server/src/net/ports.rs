//! The only way in from a socket, so that a simulation can stand in for it.

use std::io;
use std::net::SocketAddr;

use futures_util::future::BoxFuture;
use odraz_client::Stream;
use odraz_settings::Address;
use tokio::net::{TcpListener, TcpStream};

pub enum Socket {
    /// Can take `sendfile`.
    Tcp(TcpStream),
    Other(Box<dyn Stream>),
}

pub trait Port: Send + Sync {
    fn number(&self) -> io::Result<u16>;

    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Socket, SocketAddr)>>;
}

pub trait Ports: Send + Sync {
    fn listen<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Box<dyn Port>>>;
}

pub struct TcpPorts;

impl Ports for TcpPorts {
    fn listen<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Box<dyn Port>>> {
        Box::pin(async {
            Ok(Box::new(TcpListener::bind((address.host.as_str(), address.port)).await?) as Box<dyn Port>)
        })
    }
}

impl Port for TcpListener {
    fn number(&self) -> io::Result<u16> {
        Ok(self.local_addr()?.port())
    }

    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Socket, SocketAddr)>> {
        Box::pin(async {
            let (stream, address) = TcpListener::accept(self).await?;
            // Small replies must not wait for more. A socket that refuses this fails on its first read.
            let _ = stream.set_nodelay(true);
            Ok((Socket::Tcp(stream), address))
        })
    }
}
