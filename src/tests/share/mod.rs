//! The Rust reader against the lender. The tests in test/client have the other clients, in other processes.

mod forks;
#[cfg(feature = "cuda")]
mod gpu_alone;

use super::{convert, engine, noise, recipe};
use crate::share::*;
use crate::*;

struct Ring {
    engine: Engine,
    lender: Lender,
    count: u64,
}

impl Ring {
    fn new(backend: Backend, memory: Memory) -> Self {
        let engine = engine(backend);
        Self { lender: Lender::new(&engine, memory, 4).unwrap(), engine, count: 0 }
    }

    /// A new tensor's handle, and its bytes. The frames' shapes differ, so that stale padding would show.
    fn write(&mut self, width: u32) -> (Handle, Vec<u8>) {
        self.count += 1;
        let (recipe, pixels) = (recipe(&format!("width:={width} height:=24")), noise(400, self.count));
        let frame = Frame::packed(20, 10 + self.count as u32 % 3, "mono8", &pixels).unwrap();
        let batch = self.engine.plan(&recipe, [frame]).unwrap();
        (self.lender.write(&mut self.engine, &batch).unwrap(), convert(&recipe, frame).data().to_vec())
    }

    /// Overwrites every slot that is not on loan.
    fn advance(&mut self) {
        for _ in 0..12 {
            self.write(32);
        }
    }

    /// A release is not answered, so the lender may take any time to notice it.
    fn advance_until_expired(&mut self, reader: &mut TensorReader, handle: &Handle) {
        let has_expired = (0..1000).any(|_| {
            self.advance();
            matches!(reader.borrow(handle), Err(BorrowError::Expired))
        });
        assert!(has_expired, "the loan never ended");
    }
}

fn check_lending(backend: Backend, memory: Memory, holds: impl Fn(&Borrowed, &[u8]) -> bool) {
    let (mut ring, mut reader) = (Ring::new(backend, memory), TensorReader::new());
    let ((kept, kept_bytes), (late, _)) = (ring.write(32), ring.write(32));
    let held = reader.borrow(&kept).unwrap();
    for width in [32, 48, 16].into_iter().flat_map(|width| [width; 10]) {
        let (handle, bytes) = ring.write(width);
        assert!(holds(&reader.borrow(&handle).unwrap(), &bytes));
        assert!(handle.slot < 4 + MAX_LOANS as u32);
    }
    assert!(matches!(reader.borrow(&late), Err(BorrowError::Expired)));

    let more = [reader.borrow(&kept).unwrap(), reader.borrow(&kept).unwrap()];
    assert!(matches!(reader.borrow(&kept), Err(BorrowError::TooManyLoans)));
    drop(more);
    let mut others: Vec<_> = (0..MAX_READERS).map(|_| TensorReader::new()).collect();
    let outcomes: Vec<_> = others.iter_mut().map(|other| other.borrow(&kept).err()).collect();
    assert!(matches!(outcomes[..], [.., None, Some(BorrowError::TooManyReaders)]));

    ring = Ring::new(backend, memory);
    assert!(matches!(reader.borrow(&kept), Err(BorrowError::Unreachable(_))));
    let (handle, bytes) = ring.write(32);
    assert!(holds(&reader.borrow(&handle).unwrap(), &bytes));
    assert!(holds(&held, &kept_bytes));
}

#[test]
fn host_tensors_are_lent_whole_or_refused_clearly() {
    check_lending(Backend::Cpu, Memory::Host, |tensor, bytes| {
        tensor.host_bytes().unwrap() == bytes && tensor.device_address().is_err()
    });
    assert!(Lender::new(&engine(Backend::Cpu), Memory::Device, 4).is_err());
}

#[test]
fn a_tensor_is_whole_however_early_it_is_announced() {
    let (Ring { mut engine, mut lender, .. }, recipe) =
        (Ring::new(Backend::Cpu, Memory::Host), recipe("width:=32 height:=24"));
    let (sender, announcements) = std::sync::mpsc::channel::<(Handle, Tensor)>();
    let (checked, mut answers) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut reader = TensorReader::new();
        for (handle, expected) in announcements {
            checked.send(reader.borrow(&handle).unwrap().host_bytes().unwrap() == expected.data()).unwrap();
        }
    });
    for seed in 0..200 {
        let pixels = noise(400, seed);
        let frame = Frame::packed(20, 10 + seed as u32 / 50, "mono8", &pixels).unwrap();
        let (batch, expected) = (engine.plan(&recipe, [frame]).unwrap(), convert(&recipe, frame));
        let (sender, early_answers) = (&sender, &mut answers);
        let announce = move |handle| {
            sender.send((handle, expected)).unwrap();
            // The first tensor of a new size is of unknown cost, so it must be finished by now.
            (seed % 50 == 0).then(|| early_answers.recv())
        };
        let answer = lender.write_and_announce(&mut engine, &batch, announce).unwrap();
        assert!(answer.unwrap_or_else(|| answers.recv()).unwrap());
    }
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs a GPU"]
fn gpu_tensors_are_lent_whole_or_refused_clearly() {
    check_lending(Backend::Cuda, Memory::Device, |tensor, bytes| {
        super::gpu::download(tensor.device_address().unwrap(), bytes.len()) == bytes && tensor.host_bytes().is_err()
    });
}
