//! Hands a tensor to other processes without copying it.
//!
//! A [`Lender`] writes each tensor straight into a slot of a ring, in GPU memory or in shared host
//! memory, and describes it with a small [`Handle`]. A [`TensorReader`] borrows the slot over a Unix
//! socket. docs/shared-tensors.md specifies the protocol.
//!
//! ```
//! use image_to_tensor::share::{Lender, Memory, TensorReader};
//! use image_to_tensor::{Engine, EngineOptions, Frame, Recipe};
//!
//! let mut engine = Engine::new(&EngineOptions::default())?;
//! let mut lender = Lender::new(&engine, Memory::Host, 4)?;
//! let batch = engine.plan(&Recipe::default(), [Frame::packed(1, 1, "mono8", &[7])?])?;
//! let handle = lender.write(&mut engine, &batch)?;
//!
//! // In another process, with the handle from a `SharedTensor` message:
//! let mut reader = TensorReader::new();
//! let tensor = reader.borrow(&handle)?;
//! assert_eq!(tensor.host_bytes()?[..4], 7_f32.to_le_bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod device_memory;
mod host_memory;
mod ledger;
mod lender;
mod missed;
mod pace;
mod protocol;
mod reader;
mod server;

pub use ledger::Borrowers;
pub use lender::Lender;
pub use reader::{BorrowError, Borrowed, TensorReader};

/// The version of the protocol that this library speaks.
pub const PROTOCOL_VERSION: u32 = 1;

/// The readers that one lender serves at a time.
pub const MAX_READERS: usize = 8;

/// The tensors that one reader may hold at a time.
pub const MAX_LOANS: usize = 3;

/// A limit in bytes never makes the ring smaller than this.
pub(crate) const FEWEST_SLOTS: usize = 4;

/// Where shared tensors live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Shared host memory.
    Host,
    /// GPU memory.
    Device,
}

/// What finds a shared tensor: the fields of `image_to_tensor_msgs/SharedTensor` with the same names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handle {
    /// The lender's [`PROTOCOL_VERSION`].
    pub protocol_version: u32,
    /// The name of the lender's abstract socket.
    pub endpoint: String,
    /// The slot of the ring.
    pub slot: u32,
    /// Which of the lender's tensors this is, counted from 1.
    pub sequence: u64,
}
