//! The socket to one node.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{self, SocketAddrUnix};

use super::BorrowError;
use super::fork::UninheritedSocket;
use crate::share::PROTOCOL_VERSION;
use crate::share::protocol::{self, Reply, Request};

const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    socket: Arc<UninheritedSocket>,
    /// The slot of a borrow that was given up on. Its reply is the next to come.
    unanswered_slot: Option<u32>,
    is_broken: bool,
}

/// Dropping this gives the slot back, unless that happens in a child of the borrower.
pub(super) struct Loan {
    socket: Arc<UninheritedSocket>,
    slot: u32,
}

impl Connection {
    pub fn open(endpoint: &str) -> Result<Self, BorrowError> {
        let mut connection = Self { socket: Arc::new(connect(endpoint)?), unanswered_slot: None, is_broken: false };
        check_status(&connection.receive_reply()?.0)?;
        Ok(connection)
    }

    pub fn is_inherited(&self) -> bool {
        self.socket.get().is_err()
    }

    pub fn is_open(&self) -> bool {
        let Ok(socket) = self.socket.get() else { return false };
        !self.is_broken && poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&Timespec::default())) != Ok(1)
    }

    pub fn borrow(&mut self, slot: u32, sequence: u64) -> Result<(Loan, Reply, Option<OwnedFd>), BorrowError> {
        if let Some(late_slot) = self.unanswered_slot {
            if self.receive_reply()?.0.status == protocol::OK {
                drop(self.loan_of(late_slot));
            }
            self.unanswered_slot = None;
        }
        protocol::send(self.socket.get()?, &Request { operation: protocol::BORROW, slot, sequence }, None)?;
        self.unanswered_slot = Some(slot);
        let (reply, descriptor) = self.receive_reply()?;
        self.unanswered_slot = None;
        check_status(&reply)?;
        Ok((self.loan_of(slot), reply, descriptor))
    }

    fn loan_of(&self, slot: u32) -> Loan {
        Loan { socket: self.socket.clone(), slot }
    }

    /// The socket's own timeout would start again after each signal.
    fn wait_for_reply(&self) -> io::Result<()> {
        let socket = self.socket.get()?;
        let start = Instant::now();
        let ready = retry_on_intr(|| {
            let left = Timespec::try_from(TIMEOUT.saturating_sub(start.elapsed())).unwrap_or_default();
            poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&left))
        })?;
        if ready == 0 { Err(io::Error::new(io::ErrorKind::TimedOut, "it does not answer")) } else { Ok(()) }
    }

    fn receive_reply(&mut self) -> Result<(Reply, Option<OwnedFd>), BorrowError> {
        self.wait_for_reply()?;
        let answer = match protocol::receive::<Reply>(self.socket.get()?) {
            Ok((reply, _)) if reply.version != PROTOCOL_VERSION => Err(BorrowError::Version(reply.version)),
            received => received.map_err(BorrowError::from),
        };
        self.is_broken = answer.is_err();
        answer
    }
}

fn connect(endpoint: &str) -> io::Result<UninheritedSocket> {
    if !endpoint.starts_with(protocol::ENDPOINT_PREFIX) {
        return Err(io::Error::other("the message names no endpoint of image_to_tensor"));
    }
    let uninherited = UninheritedSocket::new()?;
    let socket = uninherited.get()?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    net::connect(socket, &SocketAddrUnix::new_abstract_name(endpoint.as_bytes())?)?;
    if !protocol::is_same_user(socket)? {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(uninherited)
}

fn check_status(reply: &Reply) -> Result<(), BorrowError> {
    match reply.status {
        protocol::OK => Ok(()),
        protocol::TOO_MANY_LOANS => Err(BorrowError::TooManyLoans),
        protocol::TOO_MANY_READERS => Err(BorrowError::TooManyReaders),
        _ => Err(BorrowError::Expired),
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let release = Request { operation: protocol::RELEASE, slot: self.slot, sequence: 0 };
        // A node that is gone needs no notice.
        self.socket.get().and_then(|socket| protocol::send(socket, &release, None)).ok();
    }
}
