//! A library for `LD_PRELOAD`, which `tests/it/durability.rs` builds.
//!
//! It notes each write (`w`) and sync (`s`) of SQLite's log in the file `events` of the working folder, and
//! fails those writes with `ENOSPC` while a file `full` is there.

use std::ffi::{c_char, c_int, c_void};
use std::io::Write;

const RTLD_NEXT: *mut c_void = -1isize as _;
const ENOSPC: c_int = 28;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut c_int;
}

fn is_log(fd: c_int) -> bool {
    std::fs::read_link(format!("/proc/self/fd/{fd}")).is_ok_and(|path| path.ends_with("store.db-wal"))
}

fn note(event: &[u8]) {
    let _ =
        std::fs::OpenOptions::new().append(true).open("events").and_then(|mut file| file.write_all(event));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(fd: c_int, bytes: *const c_void, count: usize, offset: i64) -> isize {
    if is_log(fd) && std::path::Path::new("full").exists() {
        unsafe { *__errno_location() = ENOSPC };
        return -1;
    }
    if is_log(fd) {
        note(b"w");
    }
    let real: extern "C" fn(c_int, *const c_void, usize, i64) -> isize =
        unsafe { std::mem::transmute(dlsym(RTLD_NEXT, c"pwrite64".as_ptr())) };
    real(fd, bytes, count, offset)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fsync(fd: c_int) -> c_int {
    let real: extern "C" fn(c_int) -> c_int =
        unsafe { std::mem::transmute(dlsym(RTLD_NEXT, c"fsync".as_ptr())) };
    let status = real(fd);
    if status == 0 && is_log(fd) {
        note(b"s");
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdatasync(fd: c_int) -> c_int {
    unsafe { fsync(fd) }
}
