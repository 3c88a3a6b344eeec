//! Frames that a real GPU reads from the host's memory by itself. `scripts/gpu-checks` runs them.

use cudarc::driver::{CudaContext, DevicePtr};

use super::generate::{Shot, cases, for_all};
use super::regions::{Camera, rigs};
use super::{convert, engine};
use crate::backend::cuda::PageLock;
use crate::backend::cuda::access::HostAccess;
use crate::frame::Location;
use crate::tensor::Padding;
use crate::*;

/// Page-locked memory, in which frames take turns.
struct Locked {
    _lock: PageLock,
    memory: Aligned,
}

impl Locked {
    fn new(engine: &mut Engine) -> Self {
        let mut memory = Aligned::allocate(8 << 20).unwrap();
        // SAFETY: the lock is dropped before the memory.
        Self { _lock: unsafe { engine.cuda().unwrap().lock(&mut memory) }, memory }
    }

    /// Three copies of the shot. The first two can share a launch, and the third is at another distance.
    fn fill<'a>(&'a mut self, shot: &Shot, plane: fn(&'a [u8], usize) -> Plane<'a>) -> [Frame<'a>; 3] {
        let (length, distance) = (shot.data.len(), shot.data.len().next_multiple_of(128));
        let starts = [0, distance, 2 * distance + 5].map(|start| start + usize::from(shot.data[0]));
        for start in starts {
            self.memory[start..][..length].copy_from_slice(&shot.data);
        }
        starts.map(|start| shot.frame_from(plane(&self.memory[start..][..length], shot.step as usize)))
    }
}

/// Whole frames, tiles and boxes from locked and from ordinary memory, into the host's memory and onto a stream.
fn check(access: HostAccess, plane: for<'a> fn(&'a [u8], usize) -> Plane<'a>) {
    let (mut engine, mut tensor) = (engine(Backend::Cuda), Tensor::new());
    engine.cuda().unwrap().access = access;
    let (mut locked, stream) = (Locked::new(&mut engine), CudaContext::new(0).unwrap().new_stream().unwrap());
    for_all(300, cases(), |(shot, options)| {
        let recipe = Recipe::new(options).unwrap();
        let mut frames = locked.fill(&shot, plane).to_vec();
        // Only a GPU that really follows the host's page tables could read this one.
        frames.extend((access != HostAccess::Everything).then(|| shot.frame()));
        let expected = convert(&recipe, shot.entry()).data().repeat(frames.len());
        let batch = engine.plan(&recipe, frames.into_iter().map(|frame| shot.with(frame))).unwrap();
        engine.run(&batch, &mut tensor).unwrap();
        assert!(tensor.data() == expected);

        let memory = stream.alloc_zeros::<u8>(expected.len()).unwrap();
        if shot.data[0] % 2 == 0 {
            stream.synchronize().unwrap();
        }
        // SAFETY: the memory outlives the download, which is on the same stream.
        let destination = unsafe {
            Destination::device(memory.device_ptr(&stream).0, expected.len()).on_stream(stream.cu_stream().cast())
        };
        engine.run_into(&batch, destination).unwrap();
        // The frames have been read by now, though the tensor may be unfinished.
        locked.memory[..shot.data.len() * 3].fill(0);
        assert!(stream.clone_dtoh(&memory).unwrap() == expected);
    });
    for (encoding, words) in
        ["bgr8", "yuyv", "nv12", "i420", "bayer_rggb8"].into_iter().zip(["", "flip:=vertical"].repeat(3))
    {
        let (shot, recipe) =
            (Shot::new([700, 500], encoding, 6, false, 0), super::recipe(&format!("width:=96 {words}")));
        engine.convert(&recipe, locked.fill(&shot, plane), &mut tensor).unwrap();
        assert!(tensor.data() == convert(&recipe, shot.frame()).data().repeat(3));
    }
    for_all(100, rigs(), |rig| {
        let camera @ Camera { shot, .. } = &rig.cameras[0];
        let recipe = Recipe::new(RecipeOptions { batch_size: 0, ..camera.options.clone() }).unwrap();
        engine.convert(&recipe, [camera.entry(locked.fill(shot, plane)[2])], &mut tensor).unwrap();
        assert!(tensor.data() == convert(&recipe, camera.entry(shot.frame())).data());
    });
}

#[test]
#[ignore = "needs a GPU"]
fn pinned_frames_are_copied_or_read_across_the_bus() {
    check(HostAccess::AcrossBus, |data, step| Plane::pinned(data, step));
}

#[test]
#[ignore = "needs a GPU"]
fn with_shared_memory_pinned_and_gathered_frames_are_read_in_place() {
    check(HostAccess::PageLocked, |data, step| Plane::pinned(data, step));
}

/// The frames are given as ordinary ones. That they are locked lets any GPU find them at the host's addresses.
#[test]
#[ignore = "needs a GPU"]
fn with_shared_page_tables_ordinary_frames_are_read_in_place() {
    check(HostAccess::Everything, |data, step| Plane::new(data, step));
}

#[test]
#[ignore = "needs a GPU"]
fn only_memory_that_is_locked_from_end_to_end_is_read_in_place() {
    let mut engine = engine(Backend::Cuda);
    let context = engine.stream().unwrap().context().clone();
    // SAFETY: any bytes will do, since no pixel is read.
    let allocated = [0, 4].map(|flags| unsafe { context.alloc_pinned_with_flags::<u8>(1 << 20, flags) }.unwrap());
    let mut half_locked = Aligned::allocate(2 << 20).unwrap();
    // SAFETY: the lock is dropped before the memory.
    let _lock = unsafe { engine.cuda().unwrap().lock(&mut half_locked[..1 << 20]) };
    context.bind_to_thread().unwrap();

    let mut is_mapped = |data: &[u8]| {
        let format = FrameFormat::new(1024, data.len() as u32 / 1024, Encoding::named("mono8").unwrap()).unwrap();
        let frame = Frame::from_planes(format, &[Plane::pinned(data, 1024)]).unwrap();
        let mut location = Location::Ordinary;
        let note = |tasks: &[crate::backend::Task]| {
            location = HostAccess::AcrossBus.locate_all(tasks)[0].lines.first.location;
            Ok(())
        };
        engine.plan(&super::recipe("width:=64"), [frame]).unwrap().write(&mut Padding::default(), note).unwrap();
        matches!(location, Location::Device(_))
    };
    assert!(allocated.iter().all(|memory| is_mapped(&memory.as_slice().unwrap()[3000..])));
    assert!(is_mapped(&half_locked[..1 << 20]));
    assert!(!is_mapped(&half_locked) && !is_mapped(&half_locked[3 << 19..]));
}
