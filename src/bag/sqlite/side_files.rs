//! Applies what a recorder that did not stop has left beside its database, to a copy of that database.
//!
//! sqlite would do this only for files that have names, which a killed process would leave behind.
//! <https://www.sqlite.org/fileformat2.html> defines both formats.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use byteorder::{BE, ByteOrder, LE};

use crate::bag::Damage;
use crate::bag::temporary::TemporaryFileError;

const LOG: &str = "-wal";
const JOURNAL: &str = "-journal";

pub(super) fn exist(database: &Path) -> bool {
    [LOG, JOURNAL].into_iter().any(|suffix| beside(database, suffix).is_some())
}

/// Brings `copy` to the state of the last finished transaction, and says if a later one is lost.
pub(super) fn apply(database: &Path, copy: &File, page_size: u64) -> Result<Damage> {
    let copy = Pages { file: copy, size: page_size };
    let mut damage = None;
    if let Some(journal) = beside(database, JOURNAL) {
        damage = roll_back(&File::open(journal)?, &copy)?;
    }
    if let Some(log) = beside(database, LOG) {
        damage = replay(&File::open(log)?, &copy)?.or(damage);
    }
    Ok(damage)
}

fn beside(database: &Path, suffix: &str) -> Option<PathBuf> {
    // sqlite keeps these files beside the database itself, and not beside a link to it.
    let mut path = database.canonicalize().ok()?.into_os_string();
    path.push(suffix);
    fs::metadata(&path).is_ok_and(|file| file.len() > 0).then(|| path.into())
}

struct Pages<'a> {
    file: &'a File,
    size: u64,
}

impl Pages<'_> {
    fn count(&self) -> Result<u64> {
        Ok(self.file.metadata()?.len() / self.size)
    }

    /// Pages are numbered from 1.
    fn write(&self, number: u64, page: &[u8]) -> Result<()> {
        self.file.write_all_at(page, (number - 1) * self.size).context(TemporaryFileError)
    }

    fn truncate(&self, count: u64) -> Result<()> {
        self.file.set_len(count.min(self.count()?) * self.size).context(TemporaryFileError)
    }
}

fn number_at(bytes: &[u8], offset: usize) -> u64 {
    BE::read_u32(&bytes[offset..]).into()
}

/// A rollback journal holds pages as they were before a transaction that never finished.
fn roll_back(journal: &File, copy: &Pages) -> Result<Damage> {
    const MAGIC: &[u8] = &[0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
    let mut header = [0; 28];
    // A record is a page's number, the page and a checksum.
    let mut record = vec![0; 4 + copy.size as usize + 4];
    let mut offset = 0;
    while journal.read_exact_at(&mut header, offset).is_ok() && header.starts_with(MAGIC) {
        let [records, nonce, pages_before, sector] = [8, 12, 16, 20].map(|offset| number_at(&header, offset));
        let sector = sector.max(header.len() as u64);
        copy.truncate(pages_before)?;
        offset += sector;
        for _ in 0..records {
            if journal.read_exact_at(&mut record, offset).is_err() {
                break;
            }
            let number = number_at(&record, 0);
            let (page, checksum) = record[4..].split_at(copy.size as usize);
            let sampled: u64 = page.iter().rev().skip(199).step_by(200).map(|&byte| u64::from(byte)).sum();
            if (nonce + sampled) % (1 << 32) != number_at(checksum, 0) {
                break;
            }
            if (1..=copy.count()?).contains(&number) {
                copy.write(number, page)?;
            }
            offset += record.len() as u64;
        }
        offset = offset.next_multiple_of(sector);
    }
    Ok((offset > 0).then(|| "the recorder stopped while it was adding messages".into()))
}

/// A write-ahead log holds entries of one page each. Those up to its last commit are newer than the database's.
fn replay(log: &File, copy: &Pages) -> Result<Damage> {
    const HEADER: usize = 32;
    const ENTRY_HEADER: usize = 24;
    let mut header = [0; HEADER];
    let is_read = log.read_exact_at(&mut header, 0).is_ok();
    let mut checksum = LogChecksum { is_big_endian: header[3] & 1 == 1, sums: [0; 2] };
    checksum.add(&header[..24]);
    if !is_read || !checksum.matches(&header[24..]) || number_at(&header, 8) != copy.size {
        return Ok(Some("its write-ahead log is damaged".into()));
    }

    let log_length = log.metadata()?.len();
    let own_pages = copy.count()?;
    let mut logged_pages = HashSet::new();
    let mut uncommitted = Vec::new();
    let mut entry = vec![0; ENTRY_HEADER + copy.size as usize];
    let mut offset = HEADER as u64;
    while log.read_exact_at(&mut entry, offset).is_ok() {
        let [number, pages_after_commit] = [0, 4].map(|offset| number_at(&entry, offset));
        checksum.add(&entry[..8]);
        checksum.add(&entry[ENTRY_HEADER..]);
        let is_sound = checksum.matches(&entry[16..]);
        // sqlite writes over an old log from its start, with a new salt, and leaves the old tail.
        if !is_sound && entry[8..16] != header[16..24] {
            offset = log_length;
        }
        if !is_sound || number == 0 {
            break;
        }
        uncommitted.push((number, offset + ENTRY_HEADER as u64));
        offset += entry.len() as u64;
        if pages_after_commit > 0 {
            for (number, page_offset) in uncommitted.drain(..) {
                log.read_exact_at(&mut entry[ENTRY_HEADER..], page_offset)?;
                copy.write(number, &entry[ENTRY_HEADER..])?;
                logged_pages.insert(number);
            }
            copy.truncate(pages_after_commit)?;
        }
    }
    // Pages that neither file has would read as zeroes. sqlite itself leaves out the one that it uses for locks.
    let lock_page = (1 << 30) / copy.size + 1;
    let is_there = |number: &u64| logged_pages.contains(number) || *number == lock_page;
    copy.truncate((own_pages + 1..).take_while(is_there).last().unwrap_or(own_pages))?;
    let is_whole = uncommitted.is_empty() && offset == log_length;
    Ok((!is_whole).then(|| "its write-ahead log ends within a transaction".into()))
}

/// Runs over the header and every entry so far.
struct LogChecksum {
    is_big_endian: bool,
    sums: [u32; 2],
}

impl LogChecksum {
    fn add(&mut self, bytes: &[u8]) {
        let word = if self.is_big_endian { BE::read_u32 } else { LE::read_u32 };
        let [first, second] = &mut self.sums;
        for pair in bytes.chunks_exact(8) {
            *first = first.wrapping_add(word(pair)).wrapping_add(*second);
            *second = second.wrapping_add(word(&pair[4..])).wrapping_add(*first);
        }
    }

    fn matches(&self, stored: &[u8]) -> bool {
        self.sums == [BE::read_u32(stored), BE::read_u32(&stored[4..])]
    }
}
