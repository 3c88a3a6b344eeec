//! Readers beside other CUDA contexts, captures and forks. These provoke CUDA errors, and a capture disturbs the
//! whole process, so they run one at a time and not under the sanitizer.

use std::ptr;
use std::sync::Arc;

use cudarc::driver::result::ctx;
use cudarc::driver::sys::{self, CUstream_flags};
use cudarc::driver::{CudaContext, result};

use super::Ring;
use super::forks::Child;
use crate::Backend;
use crate::share::*;
use crate::tests::gpu::download;

fn gpu_ring() -> (Ring, TensorReader, Arc<CudaContext>) {
    (Ring::new(Backend::Cuda, Memory::Device), TensorReader::new(), CudaContext::new(0).unwrap())
}

/// Runs `action` while a new stream captures, and tells whether the capture gave a graph.
fn capture_survives(flags: CUstream_flags, action: impl FnOnce()) -> bool {
    let (mut stream, mut graph) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the pointer is to a local, and the stream is a new one.
    unsafe {
        sys::cuStreamCreate(&mut stream, flags as u32).result().unwrap();
        sys::cuStreamBeginCapture_v2(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).result().unwrap();
    }
    action();
    // SAFETY: nothing else has the stream or the graph.
    unsafe {
        let has_graph = sys::cuStreamEndCapture(stream, &mut graph).result().is_ok();
        if has_graph {
            sys::cuGraphDestroy(graph).result().unwrap();
        }
        result::stream::destroy(stream).unwrap();
        has_graph
    }
}

#[test]
#[ignore = "needs a GPU"]
fn another_context_is_refused_and_stays_current() {
    let (mut ring, mut reader, primary) = gpu_ring();
    let ((first, bytes), (second, _)) = (ring.write(32), ring.write(32));
    let tensor = reader.borrow(&first).unwrap();
    let mut other = ptr::null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { sys::cuCtxCreate_v2(&mut other, 0, primary.cu_device()) }.result().unwrap();
    assert!(matches!(tensor.device_address(), Err(BorrowError::OtherContext)));
    assert!(matches!(reader.borrow(&second), Err(BorrowError::OtherContext)));
    drop((tensor, reader));
    assert_eq!(ctx::get_current().unwrap(), Some(other));

    // SAFETY: nothing else has this context.
    unsafe { sys::cuCtxDestroy_v2(other) }.result().unwrap();
    primary.bind_to_thread().unwrap();
    let tensor = TensorReader::new().borrow(&first).unwrap();
    assert!(download(tensor.device_address().unwrap(), bytes.len()) == bytes);
}

#[test]
#[ignore = "needs a GPU"]
fn a_visible_capture_is_refused_and_survives() {
    let (mut ring, mut reader, _primary) = gpu_ring();
    let (handle, _) = ring.write(32);
    let tensor = reader.borrow(&handle).unwrap();
    assert!(capture_survives(CUstream_flags::CU_STREAM_DEFAULT, || {
        assert!(matches!(tensor.device_address(), Err(BorrowError::Capturing)));
        assert!(matches!(reader.borrow(&handle), Err(BorrowError::Capturing)));
    }));
}

#[test]
#[ignore = "needs a GPU"]
fn a_drop_during_a_capture_fails_it_and_keeps_the_loan_until_the_next_borrow() {
    let (mut ring, mut reader, _primary) = gpu_ring();
    let (handle, bytes) = ring.write(32);
    let tensor = reader.borrow(&handle).unwrap();
    let address = tensor.device_address().unwrap();
    assert!(!capture_survives(CUstream_flags::CU_STREAM_NON_BLOCKING, || drop(tensor)));
    ring.advance();
    assert!(download(address, bytes.len()) == bytes);
    ring.advance_until_expired(&mut reader, &handle);
}

#[test]
#[ignore = "needs a GPU"]
fn a_forked_child_is_refused_and_leaves_the_parents_loan() {
    let (mut ring, mut reader, _primary) = gpu_ring();
    let (handle, bytes) = ring.write(32);
    let inheritance = (reader.borrow(&handle).unwrap(), reader);
    let (child, (tensor, _reader)) = Child::fork(inheritance, |(tensor, mut reader)| {
        assert!(matches!(tensor.device_address(), Err(BorrowError::Forked)));
        assert!(matches!(reader.borrow(&handle), Err(BorrowError::Forked)));
    });
    assert!(child.start().passes());
    ring.advance();
    assert!(download(tensor.device_address().unwrap(), bytes.len()) == bytes);
}
