//! The messages on the socket. client/src/connection.hpp declares the same.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use bytemuck::{Pod, Zeroable};
use rustix::io::retry_on_intr;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

use super::PROTOCOL_VERSION;

/// Every endpoint starts with this, so that a message cannot send a reader to some other program's socket.
pub(super) const ENDPOINT_PREFIX: &str = "image_to_tensor/";

pub(super) const BORROW: u32 = 1;
pub(super) const RELEASE: u32 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Request {
    pub operation: u32,
    pub slot: u32,
    pub sequence: u64,
}

pub(super) const OK: u32 = 0;
pub(super) const EXPIRED: u32 = 1;
pub(super) const TOO_MANY_LOANS: u32 = 2;
pub(super) const TOO_MANY_READERS: u32 = 3;

/// The greeting, and the answer to each request to borrow. A loan comes with the memory's descriptor.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Reply {
    pub version: u32,
    pub status: u32,
    /// Changes when the slot gets new memory, so that a reader can keep its mapping until then.
    pub allocation: u64,
    pub tensor_bytes: u64,
    pub mapping_bytes: u64,
    /// The GPU's UUID, or zeroes for host memory.
    pub gpu: [u8; 16],
}

impl Reply {
    pub fn with_status(status: u32) -> Self {
        Self { version: PROTOCOL_VERSION, status, ..Self::zeroed() }
    }
}

pub(super) fn is_same_user(socket: &UnixStream) -> io::Result<bool> {
    Ok(net::sockopt::socket_peercred(socket)?.uid == rustix::process::geteuid())
}

/// Never blocks: only a peer that has stopped reading can fill the socket.
pub(super) fn send(socket: &UnixStream, message: &impl Pod, descriptor: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    let buffers = [IoSlice::new(bytemuck::bytes_of(message))];
    net::sendmsg(socket, &buffers, &mut control, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)?;
    Ok(())
}

pub(super) fn receive<T: Pod>(socket: &UnixStream) -> io::Result<(T, Option<OwnedFd>)> {
    let mut message = T::zeroed();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut buffers = [IoSliceMut::new(bytemuck::bytes_of_mut(&mut message))];
    let flags = RecvFlags::WAITALL | RecvFlags::CMSG_CLOEXEC;
    let received = retry_on_intr(|| net::recvmsg(socket, &mut buffers, &mut control, flags))?;
    if received.bytes != size_of::<T>() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let descriptor = control.drain().find_map(|item| match item {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((message, descriptor))
}
