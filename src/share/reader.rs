//! The reading side.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use memmap2::Mmap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::protocol::{self, Reply, Request};
use super::{Handle, MAX_LOANS, MAX_READERS, Memory, PROTOCOL_VERSION, host_memory};

const PATIENCE: Duration = Duration::from_secs(2);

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
}

impl From<io::Error> for BorrowError {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

/// Borrows shared tensors, from any number of nodes and across their restarts.
#[derive(Default)]
pub struct TensorReader {
    connections: HashMap<String, Connection>,
}

struct Connection {
    socket: Arc<UnixStream>,
    /// Each slot's allocation number and mapping.
    mappings: HashMap<u32, (u64, Arc<Mapping>)>,
}

enum Mapping {
    Host(Mmap),
    #[cfg(feature = "cuda")]
    Device(super::device_memory::DeviceMemory),
}

/// A tensor that nobody writes until this is dropped. The drop waits for the GPU work of this process.
pub struct Borrowed {
    mapping: Arc<Mapping>,
    bytes: usize,
    _loan: Loan,
}

struct Loan {
    socket: Arc<UnixStream>,
    slot: u32,
}

impl TensorReader {
    /// A reader with no connections yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Borrows the tensor that `handle` describes.
    pub fn borrow(&mut self, handle: &Handle) -> Result<Borrowed, BorrowError> {
        if handle.protocol_version != PROTOCOL_VERSION {
            return Err(BorrowError::Version(handle.protocol_version));
        }
        let mut connection = match self.connections.remove(&handle.endpoint) {
            Some(connection) => connection,
            None => {
                // A new endpoint usually means a restart, and the old node's memory should not be kept.
                self.connections.retain(|_, connection| connection.is_open());
                Connection::open(&handle.endpoint)?
            }
        };
        let result = connection.borrow(handle);
        if !matches!(result, Err(BorrowError::Unreachable(_))) {
            self.connections.insert(handle.endpoint.clone(), connection);
        }
        result
    }
}

impl Connection {
    fn open(endpoint: &str) -> Result<Self, BorrowError> {
        if !endpoint.starts_with(protocol::ENDPOINT_PREFIX) {
            return Err(io::Error::other("the message names no endpoint of image_to_tensor").into());
        }
        let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(endpoint)?)?;
        if !protocol::is_same_user(&socket)? {
            return Err(io::Error::other("it belongs to another user").into());
        }
        socket.set_read_timeout(Some(PATIENCE))?;
        receive_reply(&socket)?;
        Ok(Self { socket: Arc::new(socket), mappings: HashMap::new() })
    }

    fn is_open(&self) -> bool {
        poll(&mut [PollFd::new(&self.socket, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(0)
    }

    fn borrow(&mut self, &Handle { slot, sequence, .. }: &Handle) -> Result<Borrowed, BorrowError> {
        protocol::send(&self.socket, &Request { operation: protocol::BORROW, slot, sequence }, None)?;
        let (reply, descriptor) = receive_reply(&self.socket)?;
        let loan = Loan { socket: self.socket.clone(), slot };
        let mapping = match self.mappings.remove(&slot).filter(|(allocation, _)| *allocation == reply.allocation) {
            Some((_, mapping)) => mapping,
            None => Arc::new(Mapping::new(&reply, descriptor).map_err(BorrowError::Mapping)?),
        };
        self.mappings.insert(slot, (reply.allocation, mapping.clone()));
        Ok(Borrowed { mapping, bytes: reply.tensor_bytes as usize, _loan: loan })
    }
}

fn receive_reply(socket: &UnixStream) -> Result<(Reply, Option<OwnedFd>), BorrowError> {
    let (reply, descriptor) = protocol::receive::<Reply>(socket)?;
    match reply.status {
        _ if reply.version != PROTOCOL_VERSION => Err(BorrowError::Version(reply.version)),
        protocol::OK => Ok((reply, descriptor)),
        protocol::TOO_MANY_LOANS => Err(BorrowError::TooManyLoans),
        protocol::TOO_MANY_READERS => Err(BorrowError::TooManyReaders),
        _ => Err(BorrowError::Expired),
    }
}

impl Mapping {
    fn new(reply: &Reply, descriptor: Option<OwnedFd>) -> Result<Self, String> {
        let descriptor = descriptor.ok_or("this process has too many open files")?;
        if reply.gpu == [0; 16] {
            return host_memory::import(&descriptor).map(Self::Host).map_err(|error| error.to_string());
        }
        #[cfg(feature = "cuda")]
        return super::device_memory::DeviceMemory::import(reply.gpu, &descriptor, reply.mapping_bytes as usize)
            .map(Self::Device)
            .map_err(|error| error.to_string());
        #[cfg(not(feature = "cuda"))]
        Err("it is on a GPU, and this build leaves out the Cargo feature `cuda`".into())
    }
}

impl Borrowed {
    /// The elements, if they are in host memory.
    pub fn host_bytes(&self) -> Result<&[u8], BorrowError> {
        match &*self.mapping {
            Mapping::Host(bytes) => Ok(&bytes[..self.bytes]),
            #[cfg(feature = "cuda")]
            Mapping::Device(_) => Err(BorrowError::WrongMemory(Memory::Device)),
        }
    }

    /// The read-only `CUdeviceptr` of the elements in their GPU's primary context, if they are in GPU memory.
    pub fn device_address(&self) -> Result<u64, BorrowError> {
        match &*self.mapping {
            Mapping::Host(_) => Err(BorrowError::WrongMemory(Memory::Host)),
            #[cfg(feature = "cuda")]
            Mapping::Device(memory) => Ok(memory.address),
        }
    }
}

#[cfg(feature = "cuda")]
impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Mapping::Device(memory) = &*self.mapping {
            // An error means that the context is dead, and so is its work.
            memory.context.synchronize().ok();
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // A node that is gone needs no notice.
        protocol::send(&self.socket, &Request { operation: protocol::RELEASE, slot: self.slot, sequence: 0 }, None)
            .ok();
    }
}
