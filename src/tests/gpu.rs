//! The same checks on a real GPU. `scripts/gpu-checks` runs them.

use cudarc::driver::{DevicePtr, result};

use super::backends::{check_batches, check_engine};
use super::generate::{Shot, cases, for_all};
use super::restore::check_restore;
use super::{convert, engine, recipe};
use crate::*;

pub fn download(address: u64, bytes: usize) -> Vec<u8> {
    let mut data = vec![0; bytes];
    // SAFETY: the tests pass a live allocation of this length, in the current context.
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
        let recipe = Recipe::new(options).unwrap();
        let expected = convert(&recipe, shot.frame()).data().repeat(2);
        let batch = engine.plan(&recipe, [shot.frame(); 2]).unwrap();
        engine.run_on_device(&batch, &mut from_host).unwrap();
        assert!(download(from_host.address(), from_host.info().bytes()) == expected);

        let mut data = shot.data.repeat(2);
        data.resize(data.len().next_multiple_of(4), 0);
        let data = stream.clone_htod(&data).unwrap();
        let (format, address) = (shot.frame().format(), data.device_ptr(&stream).0);
        let frames = DeviceFrames { format, address, step: shot.step, stride: shot.data.len(), count: 2 };
        // SAFETY: `data` holds the frames in whole words, and outlives the wait.
        unsafe { engine.queue_device_frames(&recipe, &frames, &mut from_device) }.unwrap();
        stream.synchronize().unwrap();
        assert!(download(from_device.address(), from_device.info().bytes()) == expected);
    });
}
