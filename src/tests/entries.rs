//! Entries with their own settings, frames given as planes, and the caller's own memory.

use super::generate::{cases, for_all};
use super::{convert, engine, recipe};
use crate::params::Parameters;
use crate::*;

/// An entry's own camera settings and region give what a recipe with them gives.
pub fn check_entries(engine: &mut Engine) {
    for_all(300, cases(), |(shot, options)| {
        let mut model = options.clone();
        for descriptor in options.descriptors().into_iter().filter(|it| it.scope == params::Scope::Camera) {
            model.set(descriptor.name, &RecipeOptions::default().get(descriptor.name).unwrap()).unwrap();
        }
        let model = Recipe::new(model).unwrap();
        let whole = Recipe::new(options).unwrap();
        let (expected, mut camera) = (convert(&whole, shot.entry()), whole.camera());
        let region = camera.crop.take().unwrap_or([0, 0, shot.width, shot.height]);
        let batch = engine.plan(&model, [shot.entry().with_camera(&camera).with_region(region)]).unwrap();

        let mut memory = Aligned::allocate(expected.data().len() + 8).unwrap();
        memory.fill(0xa5);
        engine.run_into(&batch, Destination::host(&mut memory)).unwrap();
        assert!(*memory == [expected.data(), &[0xa5; 8]].concat());
        assert_eq!(batch.info(), expected.info());
    });
}

/// Planes may lie anywhere, have any steps, and end with their last pixel.
pub fn check_planes(engine: &mut Engine) {
    for_all(300, cases(), |(shot, options)| {
        let (recipe, frame, mut tensor) = (Recipe::new(options).unwrap(), shot.frame(), Tensor::new());
        let (luma, chroma) = frame.format().extents();
        let moved = [(Some(frame.first), Some(luma), 3), (frame.chroma, chroma, 10)].map(|(plane, extent, gap)| {
            let (plane, extent) = plane.zip(extent)?;
            let rows = (0..extent.rows).map(|row| &plane.data[row * plane.step..][..extent.row_bytes]);
            Some((rows.collect::<Vec<_>>().join(&vec![0xa5; gap][..]), extent.row_bytes + gap))
        });
        for make in [Plane::new, Plane::pinned] {
            let planes: Vec<_> = moved.iter().flatten().map(|(data, step)| make(data, *step)).collect();
            engine
                .convert(&recipe, [shot.with(Frame::from_planes(frame.format(), &planes).unwrap())], &mut tensor)
                .unwrap();
            assert!(tensor.data() == convert(&recipe, shot.entry()).data());
        }
    });
}

/// Channels that come first give what they would side by side, in ordinary memory and pinned.
pub fn check_channels_first(engine: &mut Engine) {
    for_all(800, cases(), |(shot, options)| {
        let Some((format, data, step)) = shot.channels_first() else { return };
        let (recipe, mut tensor) = (Recipe::new(options).unwrap(), Tensor::new());
        for make in [Plane::new, Plane::pinned] {
            let frame = Frame::from_planes(format, &[make(&data, step)]).unwrap();
            engine.convert(&recipe, [shot.with(frame)], &mut tensor).unwrap();
            assert!(tensor.data() == convert(&recipe, shot.entry()).data());
        }
    });
}

#[test]
fn channels_may_come_first() {
    check_channels_first(&mut engine(Backend::Cpu));
}

#[test]
fn entries_have_their_own_camera_and_region() {
    check_entries(&mut engine(Backend::Cpu));
}

#[test]
fn planes_are_read_where_they_lie() {
    check_planes(&mut engine(Backend::Cpu));
}

#[test]
fn what_does_not_fit_is_refused() {
    let (mut engine, recipe) = (engine(Backend::Cpu), recipe("width:=2 height:=2"));
    let format = |name| FrameFormat::new(2, 2, Encoding::named(name).unwrap()).unwrap();
    let plane_error = |name, planes: &[Plane]| Frame::from_planes(format(name), planes).unwrap_err().to_string();
    assert!(plane_error("nv12", &[Plane::new(&[0; 6], 2)]).contains("two planes"));
    assert!(plane_error("rgb8", &[Plane::new(&[0; 12], 5)]).contains("the step is 5"));
    assert!(plane_error("rgb8", &[Plane::new(&[0; 12], 7)]).contains("takes 13"));

    assert!(format("yuyv").channels_first(2).unwrap_err().to_string().contains("only RGB and BGR"));
    assert!(format("rgb8").channels_first(1).unwrap_err().to_string().contains("must not overlap"));
    let planar = format("rgb8").channels_first(3).unwrap();
    assert!(Frame::from_planes(planar, &[Plane::new(&[0; 15], 2)]).unwrap_err().to_string().contains("takes 16"));

    let frame = Frame::packed(2, 2, "mono8", &[0; 4]).unwrap();
    for region in [[0, 0, 0, 1], [1, 1, 2, 2], [u32::MAX, 0, 2, 2]] {
        assert!(engine.plan(&recipe, [Entry::new(frame).with_region(region)]).is_err());
    }
    let (batch, mut memory) = (engine.plan(&recipe, [frame]).unwrap(), Aligned::allocate(64).unwrap());
    let mut error = |destination: Destination| engine.run_into(&batch, destination).unwrap_err().to_string();
    assert!(error(Destination::host(&mut memory[..47])).contains("47 bytes"));
    assert!(error(Destination::host(&mut memory[1..])).contains("not aligned"));
    // SAFETY: an engine on the CPU writes to no device.
    assert!(error(unsafe { Destination::device(256, 64) }).contains("runs on the CPU"));
}
