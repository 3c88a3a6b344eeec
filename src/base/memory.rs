//! Host memory that a GPU can be given the address of.

use std::io;
use std::ops::{Deref, DerefMut};

/// Host memory that a tensor can live in, such as an outgoing message's own buffer.
///
/// # Safety
/// The bytes must stay at one address for as long as the value lives, even when it is moved: the GPU
/// is given that address.
pub unsafe trait Buffer: DerefMut<Target = [u8]> + Sized {
    /// A buffer of exactly this length.
    ///
    /// # Errors
    /// If there is no memory for it.
    fn allocate(bytes: usize) -> io::Result<Self>;
}

/// The default [`Buffer`], aligned for any element type.
#[derive(Debug)]
pub struct Aligned {
    blocks: Vec<u128>,
    bytes: usize,
}

impl Deref for Aligned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.blocks)[..self.bytes]
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.blocks)[..self.bytes]
    }
}

// SAFETY: the bytes are on the heap, and the vector is never resized.
unsafe impl Buffer for Aligned {
    fn allocate(bytes: usize) -> io::Result<Self> {
        let blocks = bytemuck::try_zeroed_vec(bytes.div_ceil(16)).map_err(|()| io::ErrorKind::OutOfMemory)?;
        Ok(Self { blocks, bytes })
    }
}
