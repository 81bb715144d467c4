//! Writes bytes when their time has come, while more are being read.

use std::io::Write;
use std::net::TcpStream;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

struct Parcel {
    bytes: Vec<u8>,
    departure: Instant,
    delay: Duration,
}

pub(super) struct DelayLine {
    queue: mpsc::Sender<Parcel>,
    /// When the sender hears that a parcel has arrived, and its size.
    receipts: mpsc::Receiver<(Instant, usize)>,
    unacknowledged_bytes: usize,
    writer: JoinHandle<()>,
}

impl DelayLine {
    pub fn start(to: Arc<TcpStream>) -> DelayLine {
        let ((queue, queued), (acknowledge, receipts)) = (mpsc::channel(), mpsc::channel());
        let writer = thread::spawn(move || {
            for Parcel { bytes, departure, delay } in queued {
                sleep_until(departure + delay);
                if (&*to).write_all(&bytes).is_err() {
                    return;
                }
                let _ = acknowledge.send((Instant::now() + delay, bytes.len()));
            }
        });
        DelayLine { queue, receipts, unacknowledged_bytes: 0, writer }
    }

    /// Sends `bytes`, and waits until no more than `room_bytes` are unacknowledged. False once the receiver is gone.
    pub fn pass(
        &mut self,
        bytes: &[u8],
        departure: Instant,
        delay: Duration,
        room_bytes: Option<usize>,
    ) -> bool {
        self.unacknowledged_bytes += bytes.len();
        if self.queue.send(Parcel { bytes: bytes.to_vec(), departure, delay }).is_err() {
            return false;
        }
        let Some(room_bytes) = room_bytes else {
            self.unacknowledged_bytes -= self.receipts.try_iter().map(|(_, size)| size).sum::<usize>();
            return true;
        };
        while self.unacknowledged_bytes > room_bytes {
            let Ok((heard, size_bytes)) = self.receipts.recv() else { return false };
            sleep_until(heard);
            self.unacknowledged_bytes -= size_bytes;
        }
        true
    }

    pub fn drain(self) {
        drop(self.queue);
        let _ = self.writer.join();
    }
}

fn sleep_until(time: Instant) {
    thread::sleep(time.saturating_duration_since(Instant::now()));
}
