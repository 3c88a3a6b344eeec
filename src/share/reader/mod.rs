//! The reading side.

mod connection;
mod device_view;
mod fork;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use memmap2::Mmap;

use self::connection::{Connection, Loan};
use self::device_view::DeviceView;
use self::fork::CopiedOnFork;
use super::protocol::Reply;
use super::{Handle, MAX_LOANS, MAX_READERS, Memory, PROTOCOL_VERSION, host_memory};

/// Why a tensor could not be borrowed. The reader stays usable after each.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum BorrowError {
    #[error("the tensor has expired: a newer one took its slot. Subscribe with depth 1, and take the next")]
    Expired,
    #[error(
        "the node's memory cannot be reached ({0}). Either the node has stopped, or it runs on another machine, \
         as another user or in a container with its own network: subscribe to `tensor` instead"
    )]
    Unreachable(io::Error),
    #[error("this reader already holds {MAX_LOANS} tensors: release one first")]
    TooManyLoans,
    #[error("the node already serves {MAX_READERS} readers: close one, or subscribe to `tensor` instead")]
    TooManyReaders,
    #[error(
        "the node speaks protocol version {0}, and this reader {PROTOCOL_VERSION}: update one, or subscribe to `tensor`"
    )]
    Version(u32),
    #[error("the tensor's memory cannot be mapped ({0}): set `shared_memory: host`, or subscribe to `tensor` instead")]
    Mapping(String),
    #[error("the tensor is in {0:?} memory: set the node's `shared_memory` to the kind that you need")]
    WrongMemory(Memory),
    #[error(
        "the tensor is in GPU memory, and CUDA does not work in a process that was forked after CUDA had started: \
         fork before the first use of CUDA, start a new program instead, or set the node's `shared_memory: host`"
    )]
    Forked,
    #[error(
        "the tensor is for its GPU's primary context, and this thread uses another CUDA context: \
         use cuDevicePrimaryCtxRetain in place of cuCtxCreate, or set the node's `shared_memory: host`"
    )]
    OtherContext,
    #[error(
        "a CUDA graph is being captured, and its later launches would read other frames from this tensor's slot: \
         capture the graph on a buffer of your own, and copy each tensor into that before the launch"
    )]
    Capturing,
}

impl From<io::Error> for BorrowError {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

/// Borrows shared tensors, from any number of nodes and across their restarts. A forked child connects for itself.
#[derive(Default)]
pub struct TensorReader {
    nodes: HashMap<String, ConnectedNode>,
}

struct ConnectedNode {
    connection: Connection,
    /// Each slot's mapping, which is kept until the node describes that slot differently.
    mappings: HashMap<u32, (Reply, Mapping)>,
}

#[derive(Clone)]
enum Mapping {
    Host(Arc<Mmap>),
    Device(Arc<DeviceView>),
}

/// A tensor that nobody writes until this is dropped. For GPU memory, the drop waits for all work in the GPU's
/// primary context, and so makes the capture of a graph fail if one is under way.
///
/// A forked child inherits its own copy of a tensor in host memory, and cannot use one in GPU memory.
pub struct Borrowed {
    mapping: Mapping,
    bytes: usize,
    _fork_guard: Option<CopiedOnFork>,
    loan: Arc<Loan>,
}

impl TensorReader {
    /// A reader with no connections yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Borrows the tensor that `handle` describes.
    ///
    /// # Errors
    /// [`BorrowError::Expired`] is the usual one: take the next message. Any other but `WrongMemory` is possible.
    pub fn borrow(&mut self, handle: &Handle) -> Result<Borrowed, BorrowError> {
        if handle.protocol_version != PROTOCOL_VERSION {
            return Err(BorrowError::Version(handle.protocol_version));
        }
        device_view::end_idle_loans();
        let mut node = match self.nodes.remove(&handle.endpoint).filter(|node| !node.connection.is_inherited()) {
            Some(node) => node,
            None => {
                // A new endpoint usually means a restart, and the old node's memory should not be kept.
                self.nodes.retain(|_, node| node.connection.is_open());
                ConnectedNode { connection: Connection::open(&handle.endpoint)?, mappings: HashMap::new() }
            }
        };
        let result = node.borrow(handle);
        if result.is_ok() || node.connection.is_open() {
            self.nodes.insert(handle.endpoint.clone(), node);
        }
        result
    }
}

impl Drop for TensorReader {
    fn drop(&mut self) {
        device_view::end_idle_loans();
    }
}

impl ConnectedNode {
    fn borrow(&mut self, handle: &Handle) -> Result<Borrowed, BorrowError> {
        let (loan, reply, descriptor) = self.connection.borrow(handle.slot, handle.sequence)?;
        // A slot's memory holds tensors with any number of entries, up to the most that fit.
        let memory = Reply { tensor_bytes: 0, ..reply };
        let mapping = match self.mappings.remove(&handle.slot) {
            Some((known, mapping)) if bytemuck::bytes_of(&known) == bytemuck::bytes_of(&memory) => mapping,
            _ => Mapping::new(&reply, descriptor)?,
        };
        let room = match &mapping {
            Mapping::Host(pages) => reply.mapping_bytes.min(pages.len() as u64),
            Mapping::Device(_) => reply.mapping_bytes,
        };
        if room == 0 || reply.tensor_bytes > room {
            return Err(BorrowError::Mapping("the tensor does not fit the memory that the node lent".into()));
        }
        self.mappings.insert(handle.slot, (memory, mapping.clone()));
        let _fork_guard = match &mapping {
            Mapping::Host(pages) => Some(CopiedOnFork::new(pages.clone())),
            // A thread that could not use the address learns it at once.
            Mapping::Device(view) => view.address().map(|_| None)?,
        };
        Ok(Borrowed { mapping, bytes: reply.tensor_bytes as usize, _fork_guard, loan: Arc::new(loan) })
    }
}

impl Mapping {
    fn new(reply: &Reply, descriptor: Option<OwnedFd>) -> Result<Self, BorrowError> {
        let cannot_map = |cause: &str| BorrowError::Mapping(cause.into());
        let descriptor = descriptor.ok_or_else(|| cannot_map("this process has too many open files"))?;
        if reply.gpu == [0; 16] {
            let pages = host_memory::import(&descriptor).map_err(|error| cannot_map(&error.to_string()))?;
            return Ok(Self::Host(Arc::new(pages)));
        }
        Ok(Self::Device(Arc::new(DeviceView::import(reply, &descriptor)?)))
    }
}

impl Borrowed {
    /// The elements, if they are in host memory.
    ///
    /// # Errors
    /// [`BorrowError::WrongMemory`], if they are in GPU memory.
    pub fn host_bytes(&self) -> Result<&[u8], BorrowError> {
        match &self.mapping {
            Mapping::Host(pages) => Ok(&pages[..self.bytes]),
            Mapping::Device(_) => Err(BorrowError::WrongMemory(Memory::Device)),
        }
    }

    /// The read-only `CUdeviceptr` of the elements in their GPU's primary context. It must not be used after the
    /// drop, not by a graph either.
    ///
    /// # Errors
    /// [`BorrowError::WrongMemory`] for host memory. `OtherContext`, `Capturing` or `Forked`, if this thread's work on
    /// the tensor could not be waited for.
    pub fn device_address(&self) -> Result<u64, BorrowError> {
        match &self.mapping {
            Mapping::Host(_) => Err(BorrowError::WrongMemory(Memory::Host)),
            Mapping::Device(view) => view.address(),
        }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Mapping::Device(view) = &self.mapping {
            view.clone().keep_until_idle(self.loan.clone());
        }
    }
}
