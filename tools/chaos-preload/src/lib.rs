//! Stands between an unchanged node and the C library, through `LD_PRELOAD`.
//!
//! `$ODRAZ_CHAOS_DIR/switches` holds three numbers that the chaos run changes at any time: whether the disk is full,
//! whether syncs fail, and how many seconds the wall clock is off.
//!
//! `$ODRAZ_CHAOS_DIR/journal` gets what a power cut needs in order to take unsynced writes back. Each entry has six
//! numbers (kind, inode, position, length, the file's old length, the length of what follows) and the old bytes.
#![cfg(target_os = "linux")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::mem::{ManuallyDrop, transmute};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};

const CHANGE: u64 = 1;
/// Its position is the length of the journal when the sync began.
const SYNCED: u64 = 2;
const EMPTIED: u64 = 3;

const EIO: c_int = 5;
const ENOSPC: c_int = 28;
const O_TRUNC: c_int = 0o1000;
const CLOCK_REALTIME: c_int = 0;
const PROT_READ: c_int = 1;
const MAP_SHARED: c_int = 1;
const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn mmap(
        at: *mut c_void,
        len: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
    fn __errno_location() -> *mut c_int;
}

/// The C library's own function of this name and type.
macro_rules! real {
    ($name:literal as $type:ty) => {{
        const NAME: &CStr = $name;
        static FOUND: OnceLock<$type> = OnceLock::new();
        // SAFETY: the C library has this symbol, with this signature.
        *FOUND.get_or_init(|| unsafe { transmute::<*mut c_void, $type>(dlsym(RTLD_NEXT, NAME.as_ptr())) })
    }};
}

#[repr(C)]
struct Switches {
    is_full: AtomicI64,
    fails_syncs: AtomicI64,
    clock_error_seconds: AtomicI64,
}

struct Harness {
    switches: &'static Switches,
    journal: File,
}

fn harness() -> &'static Harness {
    static HARNESS: OnceLock<Harness> = OnceLock::new();
    HARNESS.get_or_init(|| {
        let dir = std::env::var_os("ODRAZ_CHAOS_DIR").expect("ODRAZ_CHAOS_DIR is not set");
        let file = File::open(Path::new(&dir).join("switches")).expect("there are no switches");
        let journal = File::options().append(true).open(Path::new(&dir).join("journal"));
        // SAFETY: the file has the size of `Switches`, for which any bytes are valid, and is never unmapped.
        let switches = unsafe {
            let at =
                mmap(std::ptr::null_mut(), size_of::<Switches>(), PROT_READ, MAP_SHARED, file.as_raw_fd(), 0);
            assert!(at as isize != -1, "cannot map the switches");
            &*at.cast::<Switches>()
        };
        Harness { switches, journal: journal.expect("there is no journal") }
    })
}

fn is_on(switch: &AtomicI64) -> bool {
    switch.load(Ordering::Relaxed) != 0
}

fn fail(errno: c_int) -> c_int {
    // SAFETY: it points at this thread's errno.
    unsafe { *__errno_location() = errno };
    -1
}

fn borrow(fd: c_int) -> ManuallyDrop<File> {
    // SAFETY: the caller keeps the descriptor open during its call, and this never closes it.
    ManuallyDrop::new(unsafe { File::from_raw_fd(fd) })
}

/// One write, so that the entries of several threads do not mix.
fn note(numbers: [u64; 5], old_bytes: &[u8]) {
    let numbers = numbers.into_iter().chain([old_bytes.len() as u64]).flat_map(u64::to_le_bytes);
    let entry: Vec<u8> = numbers.chain(old_bytes.iter().copied()).collect();
    (&harness().journal).write_all(&entry).expect("cannot write the journal");
}

/// Saves what the bytes from `position` to `end` are now.
fn note_change(file: &File, position: u64, end: u64, written_len: u64) {
    let Ok(metadata) = file.metadata() else { return };
    let mut old_bytes = vec![0; end.min(metadata.len()).saturating_sub(position) as usize];
    if file.read_exact_at(&mut old_bytes, position).is_ok() {
        note([CHANGE, metadata.ino(), position, written_len, metadata.len()], &old_bytes);
    }
}

fn sync(fd: c_int, real: unsafe extern "C" fn(c_int) -> c_int) -> c_int {
    if is_on(&harness().switches.fails_syncs) {
        return fail(EIO);
    }
    let covered = (&harness().journal).seek(SeekFrom::End(0)).unwrap_or(0);
    // SAFETY: any number may be passed as a descriptor.
    let outcome = unsafe { real(fd) };
    if outcome == 0
        && let Ok(metadata) = borrow(fd).metadata()
    {
        note([SYNCED, metadata.ino(), covered, 0, 0], &[]);
    }
    outcome
}

/// # Safety
/// As for the C function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pwrite64(fd: c_int, bytes: *const c_void, mut len: usize, position: i64) -> isize {
    const BLOCK_BYTES: u64 = 4096;
    let (file, start) = (borrow(fd), position as u64);
    if is_on(&harness().switches.is_full) {
        // As on a real disk, the last block still has room.
        let allocated = file.metadata().map_or(0, |metadata| metadata.len().next_multiple_of(BLOCK_BYTES));
        len = len.min(allocated.saturating_sub(start) as usize);
        if len == 0 {
            return fail(ENOSPC) as isize;
        }
    }
    note_change(&file, start, start + len as u64, len as u64);
    let real = real!(c"pwrite64" as unsafe extern "C" fn(c_int, *const c_void, usize, i64) -> isize);
    // SAFETY: the caller's arguments, with a length that is no greater.
    unsafe { real(fd, bytes, len, position) }
}

/// # Safety
/// As for the C function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ftruncate64(fd: c_int, len: i64) -> c_int {
    note_change(&borrow(fd), len as u64, u64::MAX, 0);
    let real = real!(c"ftruncate64" as unsafe extern "C" fn(c_int, i64) -> c_int);
    // SAFETY: the caller's arguments.
    unsafe { real(fd, len) }
}

/// Names count as durable at once, and so does the emptying of a file as it is opened.
///
/// # Safety
/// As for the C function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: u32) -> c_int {
    let real = real!(c"open64" as unsafe extern "C" fn(*const c_char, c_int, ...) -> c_int);
    // SAFETY: the caller's arguments. The mode is read only where the flags call for one.
    let fd = unsafe { real(path, flags, mode) };
    if fd >= 0
        && flags & O_TRUNC != 0
        && let Ok(metadata) = borrow(fd).metadata()
    {
        note([EMPTIED, metadata.ino(), 0, 0, 0], &[]);
    }
    fd
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(fd: c_int) -> c_int {
    sync(fd, real!(c"fdatasync" as unsafe extern "C" fn(c_int) -> c_int))
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(fd: c_int) -> c_int {
    sync(fd, real!(c"fsync" as unsafe extern "C" fn(c_int) -> c_int))
}

/// # Safety
/// As for the C function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: c_int, seconds_and_nanos: *mut [i64; 2]) -> c_int {
    let real = real!(c"clock_gettime" as unsafe extern "C" fn(c_int, *mut [i64; 2]) -> c_int);
    // SAFETY: the caller's arguments. After a success, they point at a time.
    unsafe {
        let outcome = real(clock, seconds_and_nanos);
        if outcome == 0 && clock == CLOCK_REALTIME {
            (*seconds_and_nanos)[0] += harness().switches.clock_error_seconds.load(Ordering::Relaxed);
        }
        outcome
    }
}
