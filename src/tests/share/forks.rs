//! Readers and tensors that a forked child inherits.

use std::io::{PipeWriter, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Ring;
use crate::Backend;
use crate::share::*;

pub(super) struct Child {
    id: libc::pid_t,
    start: PipeWriter,
}

impl Child {
    /// Forks a child that waits for [`Self::start`], and then gives `check` its copy of `inheritance`.
    pub fn fork<T>(inheritance: T, check: impl FnOnce(T)) -> (Self, T) {
        let (mut started, start) = std::io::pipe().unwrap();
        // SAFETY: the child ends in `_exit`, and takes no lock that a fork can leave locked.
        let id = unsafe { libc::fork() };
        assert!(id >= 0);
        if id > 0 {
            return (Self { id, start }, inheritance);
        }
        drop(start);
        let has_passed =
            started.read_exact(&mut [0]).is_ok() && catch_unwind(AssertUnwindSafe(|| check(inheritance))).is_ok();
        // SAFETY: this only ends the process.
        unsafe { libc::_exit(i32::from(!has_passed)) }
    }

    pub fn start(mut self) -> Self {
        self.start.write_all(&[0]).unwrap();
        self
    }

    pub fn passes(self) -> bool {
        let mut status = -1;
        // SAFETY: the process is our child, and the pointer is to a local.
        unsafe { libc::waitpid(self.id, &mut status, 0) };
        status == 0
    }
}

fn host_ring() -> Ring {
    Ring::new(Backend::Cpu, Memory::Host)
}

#[test]
fn children_that_inherit_a_used_reader_get_their_own_tensors() {
    let (mut ring, mut reader) = (host_ring(), TensorReader::new());
    let tensors: Vec<_> = (0..4).map(|_| ring.write(32)).collect();
    let check = |reader: &mut TensorReader| {
        for (handle, bytes) in tensors.iter().cycle().take(1000) {
            assert!(reader.borrow(handle).unwrap().host_bytes().unwrap() == bytes);
        }
    };
    check(&mut reader);
    let children = [(); 2].map(|()| Child::fork(&mut reader, check).0.start());
    check(&mut reader);
    assert_eq!(children.map(Child::passes), [true; 2]);
}

#[test]
fn a_child_that_drops_its_inheritance_leaves_the_parents_loan() {
    let (mut ring, mut reader) = (host_ring(), TensorReader::new());
    let (handle, bytes) = ring.write(32);
    let (child, (tensor, _reader)) = Child::fork((reader.borrow(&handle).unwrap(), reader), drop);
    assert!(child.start().passes());
    ring.advance();
    assert!(tensor.host_bytes().unwrap() == bytes);
}

#[test]
fn an_inherited_slice_outlasts_the_parents_loan() {
    let (mut ring, mut reader) = (host_ring(), TensorReader::new());
    let (handle, bytes) = ring.write(32);
    let tensor = reader.borrow(&handle).unwrap();
    let (child, _) = Child::fork(tensor.host_bytes().unwrap(), |inherited| assert!(inherited == bytes));
    drop(tensor);
    ring.advance_until_expired(&mut reader, &handle);
    assert!(child.start().passes());
}

#[test]
fn a_living_child_keeps_none_of_the_places_of_its_parents_readers() {
    let mut ring = host_ring();
    let (handle, _) = ring.write(32);
    let loans: Vec<_> = (0..MAX_READERS).map(|_| TensorReader::new().borrow(&handle).unwrap()).collect();
    let (child, loans) = Child::fork(loans, drop);
    drop(loans);
    ring.advance_until_expired(&mut TensorReader::new(), &handle);
    assert!(child.start().passes());
}
