//! Lends slots over an abstract Unix socket, which leaves no file behind. A closed connection returns its loans.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::ledger::Ledger;
use super::protocol::{self, Reply, Request};
use super::{MAX_LOANS, MAX_READERS};

pub(super) struct LoanServer {
    pub endpoint: String,
    listener: Arc<UnixListener>,
    thread: Option<JoinHandle<()>>,
}

impl LoanServer {
    pub fn start(ledger: Arc<Ledger>) -> io::Result<Self> {
        let endpoint = format!("{}{}-{:016x}", protocol::ENDPOINT_PREFIX, std::process::id(), fastrand::u64(..));
        let listener = Arc::new(UnixListener::bind_addr(&SocketAddr::from_abstract_name(&endpoint)?)?);
        let accepting = listener.clone();
        let thread = thread::Builder::new().name("tensor-lender".into()).spawn(move || accept(&accepting, &ledger))?;
        Ok(Self { endpoint, listener, thread: Some(thread) })
    }
}

impl Drop for LoanServer {
    fn drop(&mut self) {
        if rustix::net::shutdown(&*self.listener, rustix::net::Shutdown::Both).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

/// Each reader gets a thread, so one that hangs holds up nobody else.
fn accept(listener: &UnixListener, ledger: &Ledger) {
    thread::scope(|scope| {
        let mut readers: Vec<(std::sync::Weak<UnixStream>, thread::ScopedJoinHandle<_>)> = Vec::new();
        loop {
            let socket = match listener.accept() {
                Ok((socket, _)) => Arc::new(socket),
                // The listener was shut down.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => break,
                Err(error) => {
                    log::warn!("cannot accept a reader of tensor/shared: {error}");
                    thread::sleep(Duration::from_millis(500));
                    continue;
                }
            };
            readers.retain(|(_, thread)| !thread.is_finished());
            if !protocol::is_same_user(&socket).unwrap_or(false) {
                continue;
            }
            let status = if readers.len() < MAX_READERS { protocol::OK } else { protocol::TOO_MANY_READERS };
            if protocol::send(&socket, &Reply::with_status(status), None).is_ok() && status == protocol::OK {
                readers.push((Arc::downgrade(&socket), scope.spawn(move || serve(&socket, ledger))));
            }
        }
        for socket in readers.iter().filter_map(|(socket, _)| socket.upgrade()) {
            socket.shutdown(Shutdown::Both).ok();
        }
    });
}

fn serve(socket: &UnixStream, ledger: &Ledger) {
    let mut loans = Vec::new();
    let mut newest = 0;
    while let Ok((Request { operation, slot, sequence }, _)) = protocol::receive(socket) {
        let refuse = |status| protocol::send(socket, &Reply::with_status(status), None);
        let answered = match (operation, loans.iter().position(|&lent| lent == slot)) {
            (protocol::BORROW, _) if loans.len() == MAX_LOANS => refuse(protocol::TOO_MANY_LOANS),
            (protocol::BORROW, _) => match ledger.lend(slot, sequence, sequence > newest) {
                Some(offer) => {
                    loans.push(slot);
                    newest = newest.max(sequence);
                    protocol::send(socket, &offer.reply, Some(offer.descriptor.as_fd()))
                }
                None => refuse(protocol::EXPIRED),
            },
            (protocol::RELEASE, Some(position)) => {
                ledger.take_back(loans.swap_remove(position));
                Ok(())
            }
            _ => break,
        };
        // A reader that gave up waiting for an answer may still be using its other loans: only its closing ends those.
        answered.ok();
    }
    loans.into_iter().for_each(|slot| ledger.take_back(slot));
}
