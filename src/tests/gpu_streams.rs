//! The engine beside other CUDA code: a stream that is held up, and a graph that is being captured.
//!
//! They are named `gpu_alone` because some calls of other tests would wait for the held stream, or spoil the capture.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, result, sys};

use super::generate::Shot;
use super::{convert, engine, recipe};
use crate::*;

/// Holds a stream up until it is dropped. It gives up after a while, so that a call that waits fails and does not hang.
struct Hold {
    _release: Sender<()>,
}

impl Hold {
    fn new(stream: &CudaStream, longest: Duration) -> Self {
        unsafe extern "C" fn wait(state: *mut c_void) {
            // SAFETY: this is the box that was leaked below, and CUDA calls once.
            let (released, longest) = *unsafe { Box::from_raw(state.cast::<(Receiver<()>, Duration)>()) };
            released.recv_timeout(longest).ok();
        }
        let (release, released) = channel::<()>();
        let state = Box::into_raw(Box::new((released, longest)));
        stream.context().bind_to_thread().unwrap();
        // SAFETY: the stream is alive, and the function calls nothing of CUDA's.
        unsafe { sys::cuLaunchHostFunc(stream.cu_stream(), Some(wait), state.cast()) }.result().unwrap();
        Self { _release: release }
    }
}

fn is_busy(stream: &CudaStream) -> bool {
    // SAFETY: the stream is alive.
    unsafe { sys::cuStreamQuery(stream.cu_stream()) == sys::CUresult::CUDA_ERROR_NOT_READY }
}

fn new_stream() -> Arc<CudaStream> {
    CudaContext::new(0).unwrap().new_stream().unwrap()
}

fn into(memory: &CudaSlice<u8>, stream: &CudaStream) -> Destination<'static> {
    // SAFETY: each test keeps the memory until it has downloaded it on this stream.
    unsafe { Destination::device(memory.device_ptr(stream).0, memory.len()).on_stream(stream.cu_stream().cast()) }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_alone_a_pinned_frame_is_read_after_the_stream_has_written_it() {
    let (mut engine, stream) = (engine(Backend::Cuda), new_stream());
    let shot = Shot::new([1280, 720], "bgr8", 0, false, 0);
    let new_pixels = stream.clone_htod(&shot.data).unwrap();
    let mut pinned = Aligned::allocate(shot.data.len()).unwrap();
    // SAFETY: the lock is dropped before the memory.
    let _lock = unsafe { engine.cuda().unwrap().lock(&mut pinned) };

    for words in ["yolox", "width:=96", "torchvision", "tile_size:=640", "rectify:=true"] {
        let recipe = recipe(words);
        let expected = convert(&recipe, shot.entry());
        let memory = stream.alloc_zeros::<u8>(expected.data().len()).unwrap();
        // The first round loads the kernels, which waits for every stream.
        for keeps_frames in [false, false, true] {
            pinned.fill(0);
            let hold = Hold::new(&stream, Duration::from_millis(if keeps_frames { 10_000 } else { 50 }));
            // SAFETY: both are as long, and outlive the download below.
            unsafe { result::memcpy_dtoh_async(&mut pinned, new_pixels.device_ptr(&stream).0, stream.cu_stream()) }
                .unwrap();
            let frame = shot.frame_from(Plane::pinned(&pinned, shot.step as usize));
            let batch = engine.plan(&recipe, [shot.with(frame)]).unwrap();
            if keeps_frames {
                // SAFETY: the frame stays as it is until the download.
                engine.run_into(&batch, unsafe { into(&memory, &stream).keeping_pinned_frames() }).unwrap();
                assert!(is_busy(&stream), "{words}");
            } else {
                engine.run_into(&batch, into(&memory, &stream)).unwrap();
                pinned.fill(0);
            }
            drop(hold);
            assert!(stream.clone_dtoh(&memory).unwrap() == expected.data(), "{words} {keeps_frames}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_alone_calls_on_a_busy_stream_do_not_wait_and_each_keeps_its_own_pixels() {
    let (mut engine, stream, recipe) = (engine(Backend::Cuda), new_stream(), recipe("yolox"));
    let shots = Vec::from_iter((0..6).map(|seed| Shot::new([1280, 720], "bgr8", 0, false, seed)));
    let other = Shot::new([640, 480], "nv12", 0, false, 0);
    // New boxes bring new tables and a list of jobs, and unlike frames are uploaded in parts.
    let boxes =
        Vec::from_iter((0..7).map(|n| [[f64::from(n), 9.0, 300.0, 200.0], [50.0, 60.0, 99.0, f64::from(99 + n)]]));
    let entries = |n: usize, boxes| match n % 3 {
        0 => vec![shots[n].entry(), shots[0].entry()],
        1 => vec![shots[n].entry().with_boxes(boxes)],
        _ => vec![shots[n].entry(), other.entry()],
    };
    let memories = Vec::from_iter(shots.iter().map(|_| stream.alloc_zeros::<u8>(2 * 3 * 640 * 640 * 4).unwrap()));
    for n in 0..3 {
        let batch = engine.plan(&recipe, entries(n, &boxes[6][..])).unwrap();
        engine.run_into(&batch, into(&memories[0], &stream)).unwrap();
    }
    stream.synchronize().unwrap();

    let hold = Hold::new(&stream, Duration::from_secs(10));
    for (n, memory) in memories.iter().enumerate() {
        let batch = engine.plan(&recipe, entries(n, &boxes[n][..])).unwrap();
        engine.run_into(&batch, into(memory, &stream)).unwrap();
        assert!(is_busy(&stream), "call {n} waited");
    }
    drop(hold);
    let (mut cpu, mut expected) = (super::engine(Backend::Cpu), Tensor::new());
    for (n, memory) in memories.iter().enumerate() {
        cpu.convert(&recipe, entries(n, &boxes[n][..]), &mut expected).unwrap();
        assert!(stream.clone_dtoh(memory).unwrap() == expected.data(), "call {n}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_alone_the_range_of_a_frame_on_the_gpu_is_judged_after_its_stream_has_written_it() {
    let (mut session, stream) = (Session::new(engine(Backend::Cuda)), new_stream());
    let memory = stream.alloc_zeros::<u16>(64 * 64).unwrap();
    let (address, handle) = (memory.device_ptr(&stream).0, stream.cu_stream());
    let format = FrameFormat::new(64, 64, Encoding::named("mono16").unwrap()).unwrap();
    // SAFETY: the memory holds such a frame, and outlives it.
    let frame = Frame::from_planes(format, &[unsafe { Plane::on_device(address, 128) }]).unwrap();
    let mut is_accepted = |byte: u8| {
        let _hold = Hold::new(&stream, Duration::from_millis(50));
        // SAFETY: the memory is this long, and the stream is alive.
        let callers = unsafe {
            result::memset_d8_async(address, byte, 64 * 128, handle).unwrap();
            Stream::new(handle.cast())
        };
        session.plan(&Recipe::default(), &[frame.into()], Some(callers), &mut |_| ()).is_ok()
    };
    assert_eq!([0x03, 0xf0, 0x03].map(&mut is_accepted), [false, true, true]);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_alone_another_threads_capture_and_the_engine_both_go_on() {
    let stream = new_stream();
    let memory = stream.alloc_zeros::<u8>(4).unwrap();
    let address = memory.device_ptr(&stream).0;
    stream.synchronize().unwrap();
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();

    let whole_life_of_an_engine = || {
        let (mut engine, mut tensor, mut on_device) = (engine(Backend::Cuda), Tensor::new(), DeviceTensor::default());
        let gpu = engine.gpu().unwrap();
        for (seed, words) in (0..).zip(["yolox", "yolox", "torchvision", "rectify:=true", "tile_size:=300"]) {
            let (shot, recipe) = (Shot::new([640 + 64 * seed, 480], "bgr8", 0, false, 0), recipe(words));
            let batch = engine.plan(&recipe, [shot.entry()]).unwrap();
            engine.run(&batch, &mut tensor).unwrap();
            engine.run_on_device(&batch, &mut on_device).unwrap();
            assert!(tensor.data() == convert(&recipe, shot.entry()).data());
            share::Lender::new(&engine, share::Memory::Device, 1).unwrap().write(&mut engine, &batch).unwrap();
            (0..5).for_each(|_| drop(gpu.allocate(1 << 20).unwrap()));
        }
    };
    thread::spawn(whole_life_of_an_engine).join().unwrap();

    // SAFETY: the memory is this long, and outlives the graph's launch.
    unsafe { result::memset_d8_async(address, 7, 4, stream.cu_stream()) }.unwrap();
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    stream.end_capture(flags).unwrap().unwrap().launch().unwrap();
    assert_eq!(stream.clone_dtoh(&memory).unwrap(), [7; 4]);
}
