//! A bit that flips in a segment.

use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rand::Rng;
use rand::seq::IndexedRandom;

use crate::machine::files_under;

const WINDOW_BYTES: usize = 32;
const LEAST_SEGMENT_BYTES: u64 = 1000;

pub struct Flip {
    path: PathBuf,
    position: u64,
    /// The bytes from the flipped one on.
    window: [u8; WINDOW_BYTES],
}

impl Flip {
    /// In the older half of a segment, of one topic or of any. `None` if no segment is large enough.
    pub fn somewhere(data_dir: &Path, topic: Option<&str>, dice: &mut impl Rng) -> Option<Self> {
        let mut segments = files_under(data_dir);
        segments.retain(|path| {
            let is_segment = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('0'))
                && path.extension().is_some_and(|extension| extension == "log");
            is_segment
                && topic.is_none_or(|topic| log_of(path).is_some_and(|log| log.0 == topic))
                && path.metadata().is_ok_and(|metadata| metadata.len() >= LEAST_SEGMENT_BYTES)
        });
        // The logs that are being written matter most.
        segments.sort_by_key(|path| std::cmp::Reverse(path.metadata().and_then(|it| it.modified()).ok()));
        segments.truncate(12);
        let path = segments.choose(dice)?.clone();
        let file = File::options().read(true).write(true).open(&path).ok()?;
        let (position, mut window) =
            (dice.random_range(0..file.metadata().ok()?.len() / 2), [0; WINDOW_BYTES]);
        file.read_exact_at(&mut window, position).ok()?;
        window[0] ^= 1 << dice.random_range(0..8);
        file.write_all_at(&window[..1], position).ok()?;
        Some(Self { path, position, window })
    }

    /// The topic and the partition.
    pub fn log(&self) -> (String, usize) {
        log_of(&self.path).unwrap_or_default()
    }

    /// It has been repaired or cut away. The comparison of the replicas judges what is there instead.
    pub fn is_undone(&self) -> bool {
        let mut window = [0; WINDOW_BYTES];
        File::open(&self.path).and_then(|file| file.read_exact_at(&mut window, self.position)).is_err()
            || window != self.window
    }
}

fn log_of(segment: &Path) -> Option<(String, usize)> {
    let (topic, partition) = segment.parent()?.file_name()?.to_str()?.rsplit_once('-')?;
    Some((topic.to_owned(), partition.parse().ok()?))
}

impl fmt::Display for Flip {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name: PathBuf = self.path.iter().skip(self.path.iter().count().saturating_sub(2)).collect();
        write!(formatter, "byte {} of {}", self.position, name.display())
    }
}
