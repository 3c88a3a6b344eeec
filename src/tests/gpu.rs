//! The same checks on a real GPU. `scripts/gpu-checks` runs them.

use cudarc::driver::{CudaContext, DevicePtr, result, sys};

use super::backends::{check_batches, check_engine};
use super::entries::{check_channels_first, check_entries, check_planes};
use super::generate::{Shot, cases, for_all};
use super::regions::{check_rigs, rigs};
use super::restore::check_restore;
use super::{convert, engine, recipe, stacks};
use crate::*;

pub fn download(address: u64, bytes: usize) -> Vec<u8> {
    let mut data = vec![0; bytes];
    let context = CudaContext::new(0).unwrap();
    context.bind_to_thread().unwrap();
    // SAFETY: the tests pass a live allocation of this length.
    unsafe { result::memcpy_dtoh_sync(&mut data, address) }.unwrap();
    data
}

#[test]
#[ignore = "needs a GPU"]
fn equals_the_reference_and_the_cpu() {
    check_engine(&mut engine(Backend::Cuda), 3000);
}

#[test]
#[ignore = "needs a GPU"]
fn batches_equal_single_frames() {
    check_batches(&mut engine(Backend::Cuda), 150);
}

#[test]
#[ignore = "needs a GPU"]
fn tiles_and_boxes_equal_single_crops() {
    check_rigs(&mut engine(Backend::Cuda));
}

#[test]
#[ignore = "needs a GPU"]
fn tiles_and_boxes_are_cut_from_device_frames_and_falsely_pinned_ones() {
    let (mut engine, mut tensor) = (engine(Backend::Cuda), Tensor::new());
    let stream = engine.stream().unwrap().clone();
    for_all(200, rigs(), |rig| {
        let camera @ super::regions::Camera { shot, .. } = &rig.cameras[0];
        let recipe = Recipe::new(RecipeOptions { batch_size: 0, ..camera.options.clone() }).unwrap();
        let copy = stream.clone_htod(&[&shot.data[..], &[0; 3]].concat()).unwrap();
        // SAFETY: the copy outlives the conversion, and is on the engine's stream.
        let on_device = unsafe { shot.frame_at(copy.device_ptr(&stream).0) };
        for frame in [on_device, shot.frame_from(Plane::pinned(&shot.data, shot.step as usize))] {
            engine.convert(&recipe, [camera.entry(frame)], &mut tensor).unwrap();
            assert!(tensor.data() == convert(&recipe, camera.entry(shot.frame())).data());
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn stacks_of_depth_and_percentiles_equal_the_cpus_from_any_memory() {
    let (mut engine, mut tensor) = (engine(Backend::Cuda), DeviceTensor::default());
    stacks::check_stacks(&mut engine, 400);
    let stream = engine.stream().unwrap().clone();
    for_all(200, stacks::rigs(), |rig| {
        let upload = |layer: &stacks::Layer| stream.clone_htod(&[&layer.shot.data[..], &[0; 3]].concat()).unwrap();
        let copies: Vec<_> = rig.layers.iter().map(upload).collect();
        // SAFETY: the copies outlive the conversion, and are on the engine's stream.
        let frames = rig
            .layers
            .iter()
            .zip(&copies)
            .map(|(layer, copy)| unsafe { layer.shot.frame_at(copy.device_ptr(&stream).0) });
        let batches = engine.plan_batches(&rig.recipe(), rig.entries(frames)).unwrap();
        for (batch, expected) in batches.iter().zip(rig.expected()).filter(|(_, expected)| !expected.is_empty()) {
            engine.run_on_device(batch, &mut tensor).unwrap();
            assert!(download(tensor.address(), expected.len()) == expected);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn restores_as_the_cpu_does() {
    check_restore(&mut engine(Backend::Cuda));
}

#[test]
#[ignore = "needs a GPU"]
fn a_batch_larger_than_the_staging_buffer_is_whole() {
    let (recipe, mut tensor) = (recipe("resize_uint8"), Tensor::new());
    let shots: Vec<_> = (0..12).map(|seed| Shot::new([1920, 1080], "bgr8", 0, false, seed)).collect();
    engine(Backend::Cuda).convert(&recipe, shots.iter().map(Shot::frame), &mut tensor).unwrap();
    assert!(
        tensor.data()
            == shots.iter().flat_map(|shot| convert(&recipe, shot.frame()).data().to_vec()).collect::<Vec<_>>()
    );
}

#[test]
#[ignore = "needs a GPU"]
fn device_tensors_and_device_frames_give_the_same_bits() {
    let mut engine = engine(Backend::Cuda);
    let stream = engine.stream().unwrap().clone();
    let (mut from_host, mut from_device) = (DeviceTensor::default(), DeviceTensor::default());
    for_all(500, cases(), |(shot, options)| {
        // These frames come without a calibration.
        let recipe = Recipe::new(RecipeOptions { rectify: false, ..options }).unwrap();
        let expected = convert(&recipe, shot.frame()).data().repeat(2);
        let batch = engine.plan(&recipe, [shot.frame(); 2]).unwrap();
        engine.run_on_device(&batch, &mut from_host).unwrap();
        assert!(download(from_host.address(), from_host.info().bytes()) == expected);

        let mut data = shot.data.repeat(2);
        data.resize(data.len().next_multiple_of(4), 0);
        let data = stream.clone_htod(&data).unwrap();
        let address = data.device_ptr(&stream).0;
        // SAFETY: `data` holds the frames in whole words, and outlives the wait.
        let frames = [0, shot.data.len() as u64].map(|offset| unsafe { shot.frame_at(address + offset) });
        let batch = engine.plan(&recipe, frames).unwrap();
        engine.queue_on_device(&batch, &mut from_device).unwrap();
        stream.synchronize().unwrap();
        assert!(download(from_device.address(), from_device.info().bytes()) == expected);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn entries_and_planes_are_as_on_the_cpu() {
    check_entries(&mut engine(Backend::Cuda));
    check_planes(&mut engine(Backend::Cuda));
    check_channels_first(&mut engine(Backend::Cuda));
}

#[test]
#[ignore = "needs a GPU"]
fn frames_in_every_place_reach_the_callers_memory_in_the_order_of_its_stream() {
    let (mut engine, mut case) = (engine(Backend::Cuda), 0);
    let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
    for_all(300, cases(), |(shot, options)| {
        case += 1;
        let recipe = Recipe::new(options).unwrap();
        let expected = convert(&recipe, shot.entry()).data().repeat(5);
        let mut pinned = Aligned::allocate(shot.data.len()).unwrap();
        pinned.copy_from_slice(&shot.data);
        let padded = [&shot.data[..], &[0; 3]].concat();
        // The frames' uploads and the destination's zeroes are queued on the stream, and must come first.
        let copies = [(); 3].map(|()| stream.clone_htod(&padded).unwrap());
        // An element's offset leaves the destination unaligned for vectors.
        let offset = case % 2 * recipe.options().dtype.size();
        let memory = stream.alloc_zeros::<u8>(offset + expected.len()).unwrap();
        // SAFETY: the copies and the memory outlive the download, which is on the same stream.
        let (on_device, destination) = unsafe {
            let destination = Destination::device(memory.device_ptr(&stream).0 + offset as u64, expected.len());
            (
                copies.each_ref().map(|copy| shot.frame_at(copy.device_ptr(&stream).0)),
                destination.on_stream(stream.cu_stream().cast()),
            )
        };
        let on_host = [shot.frame(), shot.frame_from(Plane::pinned(&pinned, shot.step as usize))];
        // A region takes the path of tiles and boxes, which has its own copy and launches.
        let region = recipe.options().crop.unwrap_or([0, 0, shot.width, shot.height]);
        let entry = |frame| if case % 3 == 0 { shot.with(frame).with_region(region) } else { shot.with(frame) };
        let batch = engine.plan(&recipe, on_host.into_iter().chain(on_device).map(entry)).unwrap();
        engine.run_into(&batch, destination).unwrap();
        assert!(stream.clone_dtoh(&memory).unwrap()[offset..] == expected);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_alone_the_callers_context_is_kept_and_a_wrong_destination_is_refused() {
    let current = || result::ctx::get_current().unwrap();
    let use_engine = || {
        let (mut engine, mut tensor, mut on_device) = (engine(Backend::Cuda), Tensor::new(), DeviceTensor::default());
        let batch = engine.plan(&Recipe::default(), [Frame::packed(1, 1, "mono8", &[7]).unwrap()]).unwrap();
        let mut host = vec![0_f32; 3 * 640 * 640];
        // SAFETY: the engine looks at the address before it uses it.
        let on_host = unsafe { Destination::device(host.as_mut_ptr() as u64, size_of_val(&*host)) };
        assert!(engine.run_into(&batch, on_host).unwrap_err().to_string().contains("not an address in GPU memory"));
        engine.run(&batch, &mut tensor).unwrap();
        engine.run_on_device(&batch, &mut on_device).unwrap();
        share::Lender::new(&engine, share::Memory::Device, 1).unwrap().write(&mut engine, &batch).unwrap();
        assert!(engine.to_string().starts_with("cuda"));
    };
    use_engine();
    assert_eq!(current(), None);
    let mut own = std::ptr::null_mut();
    // SAFETY: the pointer is to a local, and the context is destroyed once nothing uses it.
    unsafe {
        sys::cuCtxCreate_v2(&mut own, 0, 0).result().unwrap();
        use_engine();
        assert_eq!(current(), Some(own));
        sys::cuCtxDestroy_v2(own).result().unwrap();
    }
}
