//! Buffers that a thread uses again, for the pages that pass through it.
//!
//! A new buffer must be filled with zeros, and the allocator seldom gives one that is still in the
//! processor's cache. The buffer that was given back last needs no filling, and usually is.

use std::cell::RefCell;
use std::thread::LocalKey;

use bytes::Bytes;

/// A thread keeps at most this many bytes of each kind of buffer. That is a few dictionary pages.
const MAX_KEPT_BYTES: usize = 2 << 20;
const MAX_KEPT_BUFFERS: usize = 16;
/// The allocator is as good for a buffer of fewer bytes.
const MIN_KEPT_BYTES: usize = 4 << 10;

/// The spare buffers, with the latest last.
type Spares<T> = RefCell<Vec<Vec<T>>>;

thread_local! {
    static BYTES: Spares<u8> = const { RefCell::new(Vec::new()) };
    static INDICES: Spares<u32> = const { RefCell::new(Vec::new()) };
}

/// A buffer of `length` indices, with any contents.
pub fn indices(length: usize) -> Vec<u32> {
    take(&INDICES, length)
}

pub fn give_back_indices(indices: Vec<u32>) {
    give_back(&INDICES, indices);
}

/// Bytes with any contents, which go back to the thread that drops them.
pub struct ScratchBytes(pub Vec<u8>);

impl ScratchBytes {
    pub fn new(length: usize) -> Self {
        Self(take(&BYTES, length))
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for ScratchBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for ScratchBytes {
    fn drop(&mut self) {
        give_back(&BYTES, std::mem::take(&mut self.0));
    }
}

fn take<T: Copy + Default>(spares: &'static LocalKey<Spares<T>>, length: usize) -> Vec<T> {
    // Strings keep their page alive, and only its length counts toward the memory limit. So a
    // buffer may not be much too large.
    let fits = |spare: &Vec<T>| (length..=length + length / 4).contains(&spare.capacity());
    let spare = spares.with_borrow_mut(|spares| {
        let position = spares.iter().rposition(fits)?;
        Some(spares.remove(position))
    });
    // The next page of a column is often a little longer.
    let mut buffer = spare.unwrap_or_else(|| Vec::with_capacity(length + length / 16));
    buffer.resize(length, T::default());
    buffer
}

fn give_back<T>(spares: &'static LocalKey<Spares<T>>, buffer: Vec<T>) {
    let bytes = |buffer: &Vec<T>| buffer.capacity() * size_of::<T>();
    if !(MIN_KEPT_BYTES..=MAX_KEPT_BYTES).contains(&bytes(&buffer)) {
        return;
    }
    // A thread that is ending has no spares.
    _ = spares.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        spares.push(buffer);
        while spares.len() > MAX_KEPT_BUFFERS
            || spares.iter().map(bytes).sum::<usize>() > MAX_KEPT_BYTES
        {
            spares.remove(0);
        }
    });
}
