//! The reader against a lender that answers late or wrongly, as the real one cannot be made to.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::thread;

use super::*;
use crate::share::protocol::{self, Request};

/// Runs `lend` on the one connection that it accepts, and `read` with a handle of slot 0.
fn converse(lend: impl FnOnce(&UnixStream) + Send, read: impl FnOnce(&mut TensorReader, Handle)) {
    let endpoint = format!("{}test-{:x}", protocol::ENDPOINT_PREFIX, fastrand::u64(..));
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&endpoint).unwrap()).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let (socket, _) = listener.accept().unwrap();
            protocol::send(&socket, &Reply::with_status(protocol::OK), None).unwrap();
            lend(&socket);
        });
        read(&mut TensorReader::new(), Handle { protocol_version: PROTOCOL_VERSION, endpoint, slot: 0, sequence: 1 });
    });
}

fn expect_request(socket: &UnixStream, operation: u32, slot: u32) {
    let (request, _) = protocol::receive::<Request>(socket).unwrap();
    assert_eq!((request.operation, request.slot), (operation, slot));
}

fn lend(socket: &UnixStream, contents: &[u8], tensor_bytes: u64, mapping_bytes: u64) {
    let mut file: File = tempfile::tempfile().unwrap();
    file.write_all(contents).unwrap();
    let reply = Reply { tensor_bytes, mapping_bytes, ..Reply::with_status(protocol::OK) };
    protocol::send(socket, &reply, Some(file.as_fd())).unwrap();
}

#[test]
fn a_late_reply_is_given_back_and_not_taken_for_the_next() {
    let (gave_up, has_given_up) = std::sync::mpsc::channel();
    let lender = move |socket: &UnixStream| {
        expect_request(socket, protocol::BORROW, 0);
        has_given_up.recv().unwrap();
        lend(socket, b"late", 4, 4);
        expect_request(socket, protocol::RELEASE, 0);
        expect_request(socket, protocol::BORROW, 1);
        lend(socket, b"next", 4, 4);
    };
    converse(lender, move |reader, handle| {
        assert!(matches!(reader.borrow(&handle), Err(BorrowError::Unreachable(_))));
        gave_up.send(()).unwrap();
        assert_eq!(reader.borrow(&Handle { slot: 1, ..handle }).unwrap().host_bytes().unwrap(), b"next");
    });
}

#[test]
fn a_tensor_that_does_not_fit_its_memory_is_refused_and_given_back() {
    // The first fits, so that the others meet a mapping which the reader has kept.
    let sizes = [(4, 4), (8, 8), (4, 2), (0, 0), (u64::MAX, u64::MAX)];
    let lender = |socket: &UnixStream| {
        for (tensor_bytes, mapping_bytes) in sizes {
            expect_request(socket, protocol::BORROW, 0);
            lend(socket, b"four", tensor_bytes, mapping_bytes);
            expect_request(socket, protocol::RELEASE, 0);
        }
    };
    converse(lender, |reader, handle| {
        assert_eq!(reader.borrow(&handle).unwrap().host_bytes().unwrap(), b"four");
        for _ in &sizes[1..] {
            assert!(reader.borrow(&handle).is_err_and(|error| error.to_string().contains("does not fit")));
        }
    });
}
