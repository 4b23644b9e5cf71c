//! The file in which processes share their counts.
//!
//! It is a log of *frames*, each with the counts of one query. It is no part of the metastore,
//! since a write to that waits for every other writer and for the disk.
//!
//! ```text
//! frame = length (4 bytes) | nonce (12) | counts, sealed with AES-GCM
//! count = fingerprint (8) | rows (8) | n (2) | n tables (4 each) | m (2) | m relations (4 each)
//! ```
//!
//! A fingerprint is a plain hash. Whoever had it could try each likely literal until the hashes
//! agree, and so learn what was asked. Hence the counts are encrypted, with a random key in a
//! second file that only its owner can read. The seal also shows up a frame that was torn by a
//! crash, so nothing needs to be synced.
//!
//! Readers take no lock. A frame is appended in one write, under a shared lock on the key's file.
//! Dropping counts takes that lock alone, and renames a new log over the old one. A query that
//! cannot have its lock at once leaves the file as it is.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use aes::Aes128;
use aes::cipher::KeyInit;
use aes::cipher::consts::U12;
use aes_gcm::AesGcm;
use aes_gcm::aead::{Aead, Generate};
use itertools::Itertools;

use super::{Count, CountTable, Subject, TableTag};

const LOG_FILE: &str = ".history";
const NEXT_LOG_FILE: &str = ".history-next";
const KEY_FILE: &str = ".history-key";

/// A log that would outgrow this is cut to its newer half.
const MAX_BYTES: usize = 256 << 10;
const KEY_BYTES: usize = 16;
const NONCE_BYTES: usize = 12;

/// How long an erasure waits for its lock, before it deletes the whole log instead.
const MAX_WAIT: Duration = Duration::from_secs(1);
const POLL_PERIOD: Duration = Duration::from_millis(2);

pub struct HistoryFile {
    folder: PathBuf,
    /// The whole frames that the log had when it was last read.
    frames: Vec<u8>,
    /// Whether anything followed those.
    is_torn: bool,
    /// The counts in those frames.
    counts: Arc<CountTable>,
}

struct Key {
    /// Any lock on it ends when it is closed.
    file: File,
    cipher: AesGcm<Aes128, U12>,
}

impl HistoryFile {
    pub fn new(folder: &Path) -> HistoryFile {
        HistoryFile {
            folder: folder.to_owned(),
            frames: Vec::new(),
            is_torn: false,
            counts: Arc::default(),
        }
    }

    /// The counts that the log has now. One that cannot be read has none.
    pub(super) fn counts(&mut self) -> Arc<CountTable> {
        let read = Key::open(&self.folder).and_then(|key| self.refresh(&key));
        if read.is_err() {
            self.clear();
        }
        self.counts.clone()
    }

    /// Adds those of `counts` that the log lacks, or is about to lose.
    pub fn save(&mut self, counts: &[Count]) -> io::Result<()> {
        if fs::metadata(&self.folder)?.permissions().readonly() {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let key = Key::open_or_create(&self.folder)?;
        key.file.try_lock_shared()?;
        self.refresh(&key)?;

        // A count that is still in use is written again before the next cut can take it.
        let is_filling_up = self.frames.len() > MAX_BYTES / 2;
        let stale_before = if is_filling_up {
            self.counts.additions / 2
        } else {
            0
        };
        let mut new = counts.to_vec();
        new.retain(|count| !self.counts.has_since(count, stale_before));
        if new.is_empty() {
            return Ok(());
        }

        let frame = key.seal(&new)?;
        if !self.is_torn && self.frames.len() + frame.len() <= MAX_BYTES {
            let mut options = OpenOptions::new();
            let mut log = options.append(true).create(true).open(self.log_path())?;
            return log.write_all(&frame);
        }

        key.file.unlock()?;
        key.file.try_lock()?;
        self.refresh(&key)?;
        let mut all = self.counts.oldest_first();
        all.extend(new);
        self.replace(&key, newest_within(&all, MAX_BYTES / 2))
    }

    /// Removes the counts that are to be erased. If that cannot be done, all are removed.
    pub fn erase(&mut self, is_erased: impl Fn(&Count) -> bool) {
        if self.try_to_erase(is_erased).is_err() {
            _ = fs::remove_file(self.log_path());
            _ = fs::remove_file(self.folder.join(NEXT_LOG_FILE));
        }
    }

    fn try_to_erase(&mut self, is_erased: impl Fn(&Count) -> bool) -> io::Result<()> {
        let key = Key::open(&self.folder)?;
        let deadline = Instant::now() + MAX_WAIT;
        while let Err(refusal) = key.file.try_lock() {
            if Instant::now() > deadline {
                return Err(refusal.into());
            }
            sleep(POLL_PERIOD);
        }

        self.refresh(&key)?;
        let mut kept = self.counts.oldest_first();
        kept.retain(|count| !is_erased(count));
        if kept.len() == self.counts.counts.len() && !self.is_torn {
            return Ok(());
        }
        self.replace(&key, &kept)
    }

    fn log_path(&self) -> PathBuf {
        self.folder.join(LOG_FILE)
    }

    fn clear(&mut self) {
        self.frames.clear();
        self.counts = Arc::default();
    }

    /// Reads the log, and decodes the frames that are new.
    fn refresh(&mut self, key: &Key) -> io::Result<()> {
        let mut bytes = Vec::new();
        match open_plain_file(&self.log_path()) {
            // Processes that append at the same time may together pass the limit a little.
            Ok(log) => _ = log.take(2 * MAX_BYTES as u64).read_to_end(&mut bytes)?,
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            Err(cause) => return Err(cause),
        }
        if !bytes.starts_with(&self.frames) {
            self.clear();
        }

        let mut rest = &bytes[self.frames.len()..];
        while let Some((counts, after)) = key.unseal(rest) {
            let table = Arc::make_mut(&mut self.counts);
            for count in counts {
                table.add(count);
            }
            rest = after;
        }
        self.is_torn = !rest.is_empty();
        bytes.truncate(bytes.len() - rest.len());
        self.frames = bytes;
        Ok(())
    }

    /// Makes `counts` the whole log. The caller has the lock alone.
    fn replace(&self, key: &Key, counts: &[Count]) -> io::Result<()> {
        let next = self.folder.join(NEXT_LOG_FILE);
        // A process that was killed may have left it.
        _ = fs::remove_file(&next);
        File::create_new(&next)?.write_all(&key.seal(counts)?)?;
        fs::rename(next, self.log_path())
    }
}

impl Key {
    fn open(folder: &Path) -> io::Result<Key> {
        let mut file = open_plain_file(&folder.join(KEY_FILE))?;
        let mut secret = [0; KEY_BYTES];
        file.read_exact(&mut secret)?;
        let cipher = AesGcm::new_from_slice(&secret).map_err(|_| ErrorKind::InvalidData)?;
        Ok(Key { file, cipher })
    }

    fn open_or_create(folder: &Path) -> io::Result<Key> {
        let path = folder.join(KEY_FILE);
        match Key::open(folder) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            // A power cut has left it short.
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => fs::remove_file(&path)?,
            opened => return opened,
        }
        // A temporary file is private to its owner. If another process has been quicker to put its
        // own in place, that one counts.
        let mut builder = tempfile::Builder::new();
        let mut file = builder.prefix(KEY_FILE).tempfile_in(folder)?;
        file.write_all(&<[u8; KEY_BYTES]>::generate())?;
        _ = file.persist_noclobber(&path);
        Key::open(folder)
    }

    /// The frame of some counts.
    fn seal(&self, counts: &[Count]) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        for count in counts {
            encode(count, &mut plain);
        }
        let nonce = <[u8; NONCE_BYTES]>::generate();
        let sealed = self.cipher.encrypt((&nonce).into(), plain.as_slice());
        let sealed = sealed.map_err(|_| ErrorKind::InvalidData)?;
        let length = (sealed.len() as u32).to_le_bytes();
        Ok([&length[..], &nonce, &sealed].concat())
    }

    /// The counts of the frame that `bytes` start with, if that is whole, and the bytes after it.
    fn unseal<'a>(&self, mut bytes: &'a [u8]) -> Option<(Vec<Count>, &'a [u8])> {
        let length = u32::from_le_bytes(take(&mut bytes)?);
        let nonce: [u8; NONCE_BYTES] = take(&mut bytes)?;
        let (sealed, after) = bytes.split_at_checked(length as usize)?;
        let plain = self.cipher.decrypt((&nonce).into(), sealed).ok()?;

        let mut rest = plain.as_slice();
        let mut counts = Vec::new();
        while !rest.is_empty() {
            counts.push(decode(&mut rest)?);
        }
        Some((counts, after))
    }
}

/// Opens a file that is neither a link, which may lead to another's file, nor a pipe, which would
/// make its reader wait.
fn open_plain_file(path: &Path) -> io::Result<File> {
    if !fs::symlink_metadata(path)?.is_file() {
        return Err(ErrorKind::InvalidInput.into());
    }
    File::open(path)
}

/// As many of the last of `counts` as fit in `max_bytes`.
fn newest_within(counts: &[Count], max_bytes: usize) -> &[Count] {
    let mut encoded = Vec::new();
    let fits = |count: &&Count| {
        encode(count, &mut encoded);
        encoded.len() <= max_bytes
    };
    let kept = counts.iter().rev().take_while(fits).count();
    &counts[counts.len() - kept..]
}

fn encode(count: &Count, bytes: &mut Vec<u8>) {
    let subject = &count.subject;
    let tables = subject.tables.iter().map(|table| table.0).collect_vec();
    bytes.extend(subject.fingerprint.to_le_bytes());
    bytes.extend(count.rows.to_le_bytes());
    for numbers in [&tables, &subject.relations] {
        let length = u16::try_from(numbers.len()).unwrap_or(u16::MAX);
        bytes.extend(length.to_le_bytes());
        for number in &numbers[..usize::from(length)] {
            bytes.extend(number.to_le_bytes());
        }
    }
}

fn decode(bytes: &mut &[u8]) -> Option<Count> {
    let fingerprint = u64::from_le_bytes(take(bytes)?);
    let rows = u64::from_le_bytes(take(bytes)?);
    let tables = decode_numbers(bytes)?.into_iter().map(TableTag).collect();
    let relations = decode_numbers(bytes)?;
    let subject = Subject {
        fingerprint,
        tables,
        relations,
    };
    Some(Count { subject, rows })
}

fn decode_numbers(bytes: &mut &[u8]) -> Option<Vec<u32>> {
    let length = u16::from_le_bytes(take(bytes)?);
    let numbers = (0..length).map(|_| take(bytes).map(u32::from_le_bytes));
    numbers.collect()
}

/// Takes the first `N` of `bytes` off.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(number: u64) -> Count {
        let subject = Subject {
            fingerprint: number,
            tables: vec![TableTag(2)],
            relations: vec![1, 2, 3],
        };
        Count {
            subject,
            rows: number * 10,
        }
    }

    #[test]
    fn a_full_log_drops_the_oldest_counts_but_those_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = HistoryFile::new(folder.path());
        for batch in 0..40 {
            let mut counts = (batch * 500..(batch + 1) * 500).map(count).collect_vec();
            counts.push(count(7));
            file.save(&counts).unwrap();

            assert!(fs::metadata(file.log_path()).unwrap().len() <= MAX_BYTES as u64);
            assert_eq!(file.counts().rows(7), Some(70));
        }

        let counts = HistoryFile::new(folder.path()).counts();
        assert_eq!(counts.rows(8), None);
        assert_eq!(counts.rows(19_999), Some(199_990));
    }

    #[test]
    fn a_log_that_is_cut_anywhere_keeps_its_whole_frames_and_takes_new_ones() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = HistoryFile::new(folder.path());
        file.save(&[count(1)]).unwrap();
        file.save(&[count(2)]).unwrap();
        let whole = fs::read(file.log_path()).unwrap();

        for length in 0..whole.len() {
            fs::write(file.log_path(), &whole[..length]).unwrap();
            file.save(&[count(3)]).unwrap();
            let counts = HistoryFile::new(folder.path()).counts();
            assert_eq!(counts.rows(1).is_some(), length >= whole.len() / 2);
            assert_eq!(counts.rows(2), None);
            assert_eq!(counts.rows(3), Some(30));
        }
    }
}
