//! Sends replies, with their record batches going from the page cache straight to the socket. Under TLS they
//! pass through memory, a piece at a time.

use std::io;
use std::sync::Arc;

use odraz_log::FileRange;
use odraz_wire::Encoded;
use tokio::io::{AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;

use crate::workers::Workers;

/// Below this, copying a range into the reply costs less than a system call and a packet of its own.
const SENDFILE_FROM_BYTES: usize = 32 << 10;
/// How much of a reply is gathered in memory before it is sent.
const GATHER_BYTES: usize = 256 << 10;

/// The batches that fill one hole of a reply.
pub struct Stored {
    pub ranges: Vec<FileRange>,
    /// They were written a moment ago, so reading them will not wait for the disk.
    pub hot: bool,
}

/// An encoded reply. The token of each hole is a position in `stored`.
pub struct Frame {
    pub encoded: Encoded,
    pub stored: Vec<Stored>,
}

pub enum Outlet {
    Tcp(Arc<OwnedWriteHalf>),
    Other(Box<dyn AsyncWrite + Send + Sync + Unpin>),
}

impl Outlet {
    /// Fails if a log was truncated meanwhile: the connection must then close, rather than carry other batches.
    pub async fn send(&mut self, frame: Frame, workers: &Workers) -> io::Result<()> {
        let Encoded { bytes, holes, .. } = frame.encoded;
        if holes.is_empty() {
            return self.write(&bytes).await;
        }
        let (mut gathered, mut position) = (Vec::new(), 0);
        for hole in holes {
            gathered.extend_from_slice(&bytes[position..hole.position]);
            position = hole.position;
            let Stored { ranges, hot } = &frame.stored[hole.token];
            for range in ranges {
                let direct = match self {
                    Self::Tcp(socket) if range.len >= SENDFILE_FROM_BYTES => {
                        range.file.descriptor()?.map(|file| (socket.clone(), file))
                    }
                    _ => None,
                };
                if let Some((socket, file)) = direct {
                    self.write(&gathered).await?;
                    gathered.clear();
                    send_range(socket, file, range, (!hot).then_some(workers)).await?;
                    continue;
                }
                for piece in pieces(range) {
                    if gathered.len() >= GATHER_BYTES {
                        self.write(&gathered).await?;
                        gathered.clear();
                    }
                    if *hot {
                        piece.read_into(&mut gathered)?;
                    } else {
                        gathered =
                            workers.aside(move || piece.read_into(&mut gathered).map(|()| gathered)).await?;
                    }
                }
            }
        }
        gathered.extend_from_slice(&bytes[position..]);
        self.write(&gathered).await
    }

    /// TLS tells an orderly end from a cut.
    pub async fn close(&mut self) -> io::Result<()> {
        match self {
            Self::Tcp(_) => Ok(()),
            Self::Other(stream) => stream.shutdown().await,
        }
    }

    async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let stream: &TcpStream = match self {
            Self::Tcp(socket) => (**socket).as_ref(),
            Self::Other(stream) => return stream.write_all(bytes).await.and(stream.flush().await),
        };
        while !bytes.is_empty() {
            stream.writable().await?;
            bytes = &bytes[unless_full(stream.try_write(bytes))?..];
        }
        Ok(())
    }
}

fn pieces(range: &FileRange) -> impl Iterator<Item = FileRange> {
    (0..range.len).step_by(GATHER_BYTES).map(|start| {
        let mut piece = range.clone();
        piece.position += start as u64;
        piece.len = GATHER_BYTES.min(range.len - start);
        piece
    })
}

/// `sendfile` waits for the disk even on a non-blocking socket, so a cold range is sent from `workers`.
async fn send_range(
    socket: Arc<OwnedWriteHalf>,
    file: Arc<std::fs::File>,
    range: &FileRange,
    workers: Option<&Workers>,
) -> io::Result<()> {
    let mut sent_bytes = 0;
    while sent_bytes < range.len {
        socket.writable().await?;
        let (socket, file) = (socket.clone(), file.clone());
        let (position, len) = (range.position + sent_bytes as u64, range.len - sent_bytes);
        let attempt = move || try_send_file((*socket).as_ref(), &file, position, len);
        sent_bytes += match workers {
            Some(workers) => workers.aside(attempt).await?,
            None => attempt()?,
        };
        if !range.is_current() {
            return Err(io::Error::other("the log was truncated during the reply"));
        }
    }
    Ok(())
}

fn try_send_file(stream: &TcpStream, file: &std::fs::File, position: u64, len: usize) -> io::Result<usize> {
    unless_full(stream.try_io(Interest::WRITABLE, || match send_file(stream, file, position, len)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        sent_bytes => Ok(sent_bytes),
    }))
}

#[cfg(target_os = "linux")]
fn send_file(stream: &TcpStream, file: &std::fs::File, mut position: u64, len: usize) -> io::Result<usize> {
    Ok(rustix::fs::sendfile(stream, file, Some(&mut position), len)?)
}

#[cfg(not(target_os = "linux"))]
fn send_file(stream: &TcpStream, file: &std::fs::File, position: u64, len: usize) -> io::Result<usize> {
    let mut buffer = vec![0; len.min(GATHER_BYTES)];
    std::os::unix::fs::FileExt::read_exact_at(file, &mut buffer, position)?;
    Ok(rustix::io::write(stream, &buffer)?)
}

/// A full socket counts as nothing sent.
fn unless_full(result: io::Result<usize>) -> io::Result<usize> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        other => other,
    }
}
