//! Host memory that only its maker can write, and that vanishes with its last user.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};
use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};

use crate::base::memory::Buffer;

pub(super) struct HostMemory {
    mapping: MmapMut,
    pub descriptor: Arc<OwnedFd>,
}

// SAFETY: a mapping stays where it is until it is dropped.
unsafe impl Buffer for HostMemory {
    fn allocate(bytes: usize) -> io::Result<Self> {
        let descriptor = fs::memfd_create("image_to_tensor", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::fallocate(&descriptor, FallocateFlags::empty(), 0, bytes as u64)?;
        // SAFETY: nobody else has the file yet, and the seals then leave this mapping its only writer.
        let mapping = unsafe { MmapMut::map_mut(&descriptor) }?;
        let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::FUTURE_WRITE | SealFlags::SEAL;
        fs::fcntl_add_seals(&descriptor, seals)?;
        Ok(Self { mapping, descriptor: Arc::new(descriptor) })
    }
}

impl Deref for HostMemory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.mapping
    }
}

impl DerefMut for HostMemory {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.mapping
    }
}

/// A reader's view. Read it only while the slot is on loan.
pub(super) fn import(descriptor: &OwnedFd) -> io::Result<Mmap> {
    // SAFETY: the file's size is sealed, and its lender does not write a slot that is on loan.
    // Private, because kernels before 6.7 refuse any shared mapping of a file that is sealed against writing.
    unsafe { memmap2::MmapOptions::new().map_copy_read_only(descriptor) }
}
