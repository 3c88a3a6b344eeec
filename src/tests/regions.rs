//! Rigs whose cameras each have their own settings, and are taken whole, in tiles or by boxes.

use proptest::prelude::*;

use super::generate::{Shot, cases, for_all};
use super::{convert, engine, recipe, reference};
use crate::params::Parameters;
use crate::*;

#[derive(Debug)]
pub struct Camera {
    pub shot: Shot,
    /// The rig's recipe, with this camera's settings.
    pub options: RecipeOptions,
    boxes: Option<Vec<[f64; 4]>>,
}

#[derive(Debug)]
pub struct Rig {
    pub cameras: Vec<Camera>,
}

impl Camera {
    /// What to take from this camera's frame, or from a copy of it.
    pub fn entry<'a>(&'a self, frame: Frame<'a>) -> Entry<'a> {
        self.boxes.as_ref().map_or(self.shot.with(frame), |boxes| self.shot.with(frame).with_boxes(boxes))
    }

    /// The crop that each of its entries should show, if any.
    fn crops(&self) -> Vec<Option<[u32; 4]>> {
        let (Shot { width, height, .. }, options) = (&self.shot, &self.options);
        if let Some(boxes) = &self.boxes {
            let touched = |from: f64, to: f64, side: u32| {
                let pixels: Vec<_> =
                    (0..side).filter(|&n| from < to && from < (n + 1).into() && to > n.into()).collect();
                Some((*pixels.first()?, pixels.len() as u32))
            };
            let crop = |&[x1, y1, x2, y2]: &[f64; 4]| touched(x1, x2, *width).zip(touched(y1, y2, *height));
            return boxes.iter().map(|it| crop(it).map(|((x, width), (y, height))| [x, y, width, height])).collect();
        }
        let area @ [left, top, width, height] = options.crop.unwrap_or([0, 0, *width, *height]);
        let Some([tile_width, tile_height]) = options.tile_size else { return vec![Some(area)] };
        let spans = |length: u32, tile: u32| {
            let mut ends = vec![tile.min(length)];
            while ends[ends.len() - 1] < length {
                ends.push(length.min(ends[ends.len() - 1] - (options.tile_overlap * f64::from(tile)) as u32 + tile));
            }
            ends.into_iter().map(move |end| (end.saturating_sub(tile), tile.min(length)))
        };
        let row =
            |(y, rows)| spans(width, tile_width).map(move |(x, columns)| Some([left + x, top + y, columns, rows]));
        spans(height, tile_height).flat_map(row).chain(options.tile_full_frame.then_some(Some(area))).collect()
    }
}

impl Rig {
    pub fn recipe(&self) -> Recipe {
        let settings = self.cameras.iter().map(|camera| CameraSettings::new(&camera.options).unwrap());
        Recipe::new(self.cameras[0].options.clone()).unwrap().with_cameras(settings)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.cameras.iter().map(|camera| camera.entry(camera.shot.frame()))
    }
}

pub fn rigs() -> impl Strategy<Value = Rig> {
    let boxes = prop::collection::vec([-3..10_i32, -3..10, 0..15, 0..15], 0..10);
    let tiles = ([3..12_u32, 3..12], prop::sample::select(vec![0.0, 0.2, 0.35]), any::<bool>());
    let camera = (cases(), prop::option::weighted(0.4, boxes), prop::option::weighted(0.6, tiles));
    (prop::collection::vec(camera, 1..4), prop::sample::select(vec![0, 0, 1, 4])).prop_map(|(cameras, batch_size)| {
        let shared = cameras[0].0.1.clone();
        let has_fixed_size = [ResizeMode::Letterbox, ResizeMode::ShortestEdge].contains(&shared.resize_mode);
        let resize_mode = if has_fixed_size { shared.resize_mode } else { ResizeMode::Stretch };
        let [width, height] = [shared.width, shared.height].map(|side| side.min(40));
        let center_crop = shared.center_crop_size.is_none();
        let shared = RecipeOptions { resize_mode, width, height, pad_multiple: 0, center_crop, batch_size, ..shared };
        let cameras = cameras.into_iter().map(|((shot, own), boxes, tiles)| {
            let mut options = shared.clone();
            for descriptor in own.descriptors().into_iter().filter(|it| it.scope == params::Scope::Camera) {
                options.set(descriptor.name, &own.get(descriptor.name).unwrap()).unwrap();
            }
            // Sizes and corners are in tenths of the frame.
            let size = [shot.width, shot.height];
            if let Some((tenths, overlap, full_frame)) = tiles {
                options.tile_size = Some([0, 1].map(|axis| (size[axis] * tenths[axis]).div_ceil(10)));
                (options.tile_overlap, options.tile_full_frame) = (overlap, full_frame);
            }
            let corners = |tenths: [i32; 4]| std::array::from_fn(|n| f64::from(tenths[n] * size[n % 2] as i32) / 10.0);
            Camera { shot, options, boxes: boxes.map(|boxes| boxes.into_iter().map(corners).collect()) }
        });
        Rig { cameras: cameras.collect() }
    })
}

/// Each entry must be what its camera's recipe makes of that one crop, which must be the reference's.
pub fn check_rigs(engine: &mut Engine) {
    let mut tensor = Tensor::new();
    for_all(250, rigs(), |rig| {
        let recipe = rig.recipe();
        let batch_size = recipe.options().batch_size as usize;
        let blank = {
            let alone = Recipe::new(RecipeOptions { batch_size: 0, ..rig.cameras[0].options.clone() }).unwrap();
            let tensor = convert(&alone, rig.cameras[0].shot.entry().with_boxes(&[[0.0; 4]]));
            (tensor.data().to_vec(), Letterbox::default())
        };
        let mut expected = Vec::new();
        for (place, camera) in rig.cameras.iter().enumerate() {
            for crop in camera.crops() {
                let options = RecipeOptions { crop, tile_size: None, batch_size: 0, ..camera.options.clone() };
                let alone = crop.map(|_| convert(&Recipe::new(options.clone()).unwrap(), camera.shot.entry()));
                alone
                    .iter()
                    .take(usize::from(expected.len() % 4 == 0))
                    .for_each(|it| reference::check(&camera.shot, &options, it));
                expected.push((
                    Some(place),
                    alone.map_or(blank.clone(), |it| (it.data().to_vec(), it.info().letterboxes[0])),
                ));
            }
        }
        if batch_size > 0 {
            expected.resize(expected.len().max(1).next_multiple_of(batch_size), (None, blank.clone()));
        }

        // The second time, the plans and the padding are in place.
        for _ in 0..2 {
            let mut found = Vec::new();
            for batch in engine.plan_batches(&recipe, rig.entries()).unwrap() {
                engine.run(&batch, &mut tensor).unwrap();
                assert_eq!(tensor.info().shape[0], if batch_size > 0 { batch_size } else { expected.len() });
                let data = tensor.data().chunks(blank.0.len()).map(<[u8]>::to_vec);
                found.extend(batch.frames().zip(data.zip(tensor.info().letterboxes.iter().copied())));
            }
            assert!(found == expected);
        }
    });
}

#[test]
fn tiles_and_boxes_equal_single_crops() {
    check_rigs(&mut engine(Backend::Cpu));
}

#[test]
fn a_box_with_no_pixels_is_padding_and_no_boxes_are_no_entries() {
    let (recipe, frame) =
        (recipe("width:=2 height:=1 dtype:=uint8 color_order:=gray"), Frame::packed(2, 1, "mono8", &[1, 2]));
    let boxes = [[5.0, 0.0, 9.0, 1.0], [f64::NAN; 4], [2.0, 0.0, 0.0, 1.0], [-1e300, -1.0, f64::INFINITY, 0.5]];
    let tensor = convert(&recipe, Entry::new(frame.clone().unwrap()).with_boxes(&boxes));
    assert_eq!(tensor.data(), [114, 114, 114, 114, 114, 114, 1, 2]);
    assert_eq!(convert(&recipe, Entry::new(frame.unwrap()).with_boxes(&[])).info().shape, [0, 1, 1, 2]);
}

#[test]
fn too_many_entries_are_refused_at_once() {
    let (mut engine, shot) = (engine(Backend::Cpu), Shot::new([4000, 4000], "mono8", 0, false, 0));
    let mut error = |words| engine.plan(&recipe(words), [shot.frame()]).err().unwrap().to_string();
    assert!(error("tile_size:=1 batch_size:=1").contains("16000000 tiles or regions, past the limit of 4096"));
    assert!(error("tile_size:=200").contains("625 tiles or regions, past the limit of 256"));
    assert!(error("tile_size:=2000 batch_size:=4").contains("make 3 tensors"));
}
