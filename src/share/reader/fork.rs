//! What a fork does to a reader. A child has no share in its parent's loans: it loses the sockets, and it gets
//! copies of the host tensors. client/src/fork.cpp does the same.

use std::cell::Cell;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use memmap2::{Mmap, MmapMut};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use crate::base::sync::lock;

struct Registry {
    sockets: Vec<RawFd>,
    /// It has an entry for each loan, so a mapping that is lent twice is here twice.
    tensors: Vec<Arc<Mmap>>,
}

/// What the forking thread holds from just before a fork until just after it.
struct Fork {
    registry: MutexGuard<'static, Registry>,
    copies: Vec<Option<MmapMut>>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { sockets: Vec::new(), tensors: Vec::new() });
static GENERATION: AtomicU32 = AtomicU32::new(0);

thread_local! {
    // Without a destructor, this is still there for a fork while its thread exits.
    static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
}

/// A number that differs from that of every ancestor, as a process id alone need not. It is never zero.
pub(super) fn this_process() -> u64 {
    u64::from(GENERATION.load(Ordering::Relaxed)) << 32 | u64::from(std::process::id())
}

/// A fork could leave a `Once` locked. So two threads may both install the handlers, which allow for that.
fn install_handlers() -> io::Result<()> {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if IS_INSTALLED.load(Ordering::Acquire) {
        return Ok(());
    }
    // SAFETY: the handlers are plain functions that do not unwind.
    let status = unsafe { libc::pthread_atfork(Some(before_fork), Some(after_in_parent), Some(after_in_child)) };
    if status != 0 {
        return Err(io::Error::from_raw_os_error(status));
    }
    IS_INSTALLED.store(true, Ordering::Release);
    Ok(())
}

fn take_fork() -> Option<Fork> {
    FORK.take().map(ManuallyDrop::into_inner)
}

/// The copies are made now, because the parent may end its loans before the child first runs.
extern "C" fn before_fork() {
    let fork = take_fork().unwrap_or_else(|| {
        let registry = lock(&REGISTRY);
        let copies = registry.tensors.iter().map(|tensor| copy_of(tensor)).collect();
        Fork { registry, copies }
    });
    FORK.set(Some(ManuallyDrop::new(fork)));
}

extern "C" fn after_in_parent() {
    drop(take_fork());
}

extern "C" fn after_in_child() {
    let Some(Fork { mut registry, copies }) = take_fork() else { return };
    GENERATION.fetch_add(1, Ordering::Relaxed);
    for socket in registry.sockets.drain(..) {
        // SAFETY: its `UninheritedSocket` neither uses nor closes it in this new generation.
        unsafe { libc::close(socket) };
    }
    for (tensor, copy) in registry.tensors.drain(..).zip(copies) {
        replace_pages(&tensor, copy);
    }
}

fn copy_of(tensor: &[u8]) -> Option<MmapMut> {
    let mut copy = MmapMut::map_anon(tensor.len()).ok()?;
    copy.copy_from_slice(tensor);
    Some(copy)
}

fn replace_pages(tensor: &Mmap, copy: Option<MmapMut>) {
    let address = tensor.as_ptr().cast_mut().cast::<libc::c_void>();
    let bytes = tensor.len();
    if let Some(mut copy) = copy.map(ManuallyDrop::new) {
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: both are whole mappings with the same bytes, and the one that moves away is not dropped.
        if unsafe { libc::mremap(copy.as_mut_ptr().cast(), bytes, bytes, flags, address) } != libc::MAP_FAILED {
            return;
        }
    }
    // SAFETY: the range is the tensor's own. Without memory for a copy, a fault is better than another frame's pixels.
    unsafe { libc::mprotect(address, bytes, libc::PROT_NONE) };
}

/// A socket that is closed in every child, so that it ends with the process that made it.
pub(super) struct UninheritedSocket {
    socket: Option<UnixStream>,
    owner: u64,
}

impl UninheritedSocket {
    pub fn new() -> io::Result<Self> {
        install_handlers()?;
        let mut registry = lock(&REGISTRY);
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        registry.sockets.push(socket.as_raw_fd());
        Ok(Self { socket: Some(socket.into()), owner: this_process() })
    }

    /// Fails in a child, where the same number may by now be another file's.
    pub fn get(&self) -> io::Result<&UnixStream> {
        self.socket.as_ref().filter(|_| self.owner == this_process()).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}

impl Drop for UninheritedSocket {
    fn drop(&mut self) {
        let Some(socket) = self.socket.take() else { return };
        if self.owner != this_process() {
            return std::mem::forget(socket);
        }
        let mut registry = lock(&REGISTRY);
        registry.sockets.retain(|&number| number != socket.as_raw_fd());
        drop(socket);
    }
}

/// While this lives, a child finds a copy of the host tensor at the same address, which outlasts the parent's loan.
pub(super) struct CopiedOnFork(Arc<Mmap>);

impl CopiedOnFork {
    pub fn new(tensor: Arc<Mmap>) -> Self {
        lock(&REGISTRY).tensors.push(tensor.clone());
        Self(tensor)
    }
}

impl Drop for CopiedOnFork {
    fn drop(&mut self) {
        let tensors = &mut lock(&REGISTRY).tensors;
        if let Some(position) = tensors.iter().position(|tensor| Arc::ptr_eq(tensor, &self.0)) {
            tensors.swap_remove(position);
        }
    }
}
