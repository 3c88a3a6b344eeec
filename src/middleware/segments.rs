//! Fast DDS's segments in /dev/shm. Each has a lock file beside it, which its process holds for as long as it lives.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::FallocateFlags;
use tempfile::NamedTempFile;

use super::{entries, open_files};

const FOLDER: &str = "/dev/shm";
const LOCK_SUFFIX: &str = "_el";
/// Fast DDS leaves its lock files empty, so this in one shows whose segment it is.
const MARK: &str = "image_to_tensor";

pub(crate) fn free_bytes() -> u64 {
    rustix::fs::statvfs(FOLDER).map_or(0, |disk| disk.f_bavail * disk.f_frsize)
}

/// The segment that `lock` is the lock file of, if it is one. Ports are small, and the next process reuses them.
fn segment_of(lock: &Path) -> Option<PathBuf> {
    let name = lock.strip_prefix(FOLDER).ok()?.to_str()?.strip_suffix(LOCK_SUFFIX)?;
    let id = name.strip_prefix("fastrtps_").or(name.strip_prefix("fastdds_"))?;
    id.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| Path::new(FOLDER).join(name))
}

fn is_abandoned(lock: &Path) -> bool {
    File::open(lock).is_ok_and(|file| file.try_lock_shared().is_ok())
}

/// Marks this process's segments, so that they can be told from others' if it is killed.
pub(crate) fn mark_own() {
    for lock in open_files().filter(|file| segment_of(file).is_some() && !is_abandoned(file)) {
        fs::write(lock, MARK).ok();
    }
}

/// Removes the segments and temporary files that nodes of this package left when they were killed.
pub(crate) fn reclaim() {
    let is_marked = |lock: &Path| fs::read(lock).is_ok_and(|text| text == MARK.as_bytes());
    for lock in entries(FOLDER) {
        if lock.extension().is_some_and(|extension| extension == MARK) && is_old(&lock) {
            fs::remove_file(&lock).ok();
        }
        if let Some(segment) = segment_of(&lock).filter(|_| is_marked(&lock) && is_abandoned(&lock)) {
            release_pages(&segment).ok();
            // Another node that is starting may have been quicker.
            fs::remove_file(segment).ok();
            fs::remove_file(lock).ok();
        }
    }
}

/// The dead node's peers keep its segment mapped for a while, so a crash loop would fill /dev/shm with removed files.
fn release_pages(segment: &Path) -> io::Result<()> {
    // The start holds the counters that those peers still update. The rest is old messages.
    const KEPT: u64 = 256 << 10;
    let file = File::options().write(true).open(segment)?;
    let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(rustix::fs::fallocate(&file, mode, KEPT, file.metadata()?.len())?)
}

/// A file for the time that a node takes to start. Even a read-only container can write here.
pub(crate) fn temporary_file(text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::with_suffix_in(format!(".{MARK}"), FOLDER)?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

fn is_old(file: &Path) -> bool {
    let modified = fs::metadata(file).and_then(|it| it.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > Duration::from_secs(60)))
}

/// Why nothing arrives from a process of another user's, if one is running, and the fix.
pub(crate) fn other_user() -> Option<String> {
    let own = rustix::process::geteuid().as_raw();
    let live = entries(FOLDER).filter(|lock| segment_of(lock).is_some() && !is_abandoned(lock));
    let other = live.filter_map(|lock| Some(fs::metadata(lock).ok()?.uid())).find(|&user| user != own)?;
    Some(format!(
        "a ROS process on this machine runs as user {other} and this one as user {own}, and Fast DDS moves nothing \
         between users. Run both as one user: `docker run --user {other}`, or `sudo -u '#{other}' -i`"
    ))
}
