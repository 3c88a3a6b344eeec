//! Depth, percentiles and stacks of channels, drawn together with everything else.

use proptest::prelude::*;
use proptest::sample::select;

use super::generate::{Shot, cases, for_all, shots};
use super::{convert, engine, reference};
use crate::*;

/// One camera of a stack.
#[derive(Clone, Debug)]
pub struct Layer {
    pub shot: Shot,
    settings: CameraSettings,
    /// What it must give, as plain options for a camera by itself.
    alone: RecipeOptions,
}

#[derive(Clone, Debug)]
pub struct Rig {
    pub layers: Vec<Layer>,
    options: RecipeOptions,
    boxes: Option<Vec<[f64; 4]>>,
}

/// What a camera may have for itself.
type Own = (Option<Interpolation>, Option<ColorOrder>, bool, Option<[f64; 2]>);

impl Layer {
    fn new(shot: Shot, shared: &RecipeOptions, (interpolation, color_order, is_normalized, percentiles): Own) -> Self {
        let (is_depth, mut alone) = (shot.encoding.starts_with("depth"), shared.clone());
        if is_depth {
            (alone.divide_by, alone.mean, alone.std, alone.pad_value) = (1.0, vec![0.0], vec![1.0], 0.0.into());
            (alone.interpolation, alone.color_order) = (Interpolation::Nearest, ColorOrder::Gray);
        }
        let mut own = ChannelSettings { interpolation, ..Default::default() };
        if is_normalized {
            (own.divide_by, own.pad_value) = (Some(if is_depth { 10.0 } else { 250.0 }), Some(3.0.into()));
            (own.mean, own.std, own.color_order) = (Some(vec![0.2]), Some(vec![0.5]), color_order);
            (alone.divide_by, alone.pad_value) = (own.divide_by.unwrap(), 3.0.into());
            (alone.mean, alone.std) = (vec![0.2], vec![0.5]);
            alone.color_order = color_order.filter(|_| !is_depth).unwrap_or(alone.color_order);
        }
        alone.interpolation = interpolation.unwrap_or(alone.interpolation);
        let mut settings = CameraSettings { channels: own, ..CameraSettings::new(shared).unwrap() };
        if percentiles.is_some() && ["mon", "rgb", "bgr"].contains(&&shot.encoding[..3]) {
            (settings.input_percentiles, settings.input_range, settings.white_balance) = (percentiles, None, [1.0; 3]);
            (alone.input_range, alone.white_balance) = (percentiles.map(|it| reference::range_at(&shot, it)), [1.0; 3]);
        }
        if is_depth {
            (alone.input_range, alone.white_balance) = (None, [1.0; 3]);
        }
        Self { shot, settings, alone }
    }

    /// The recipe that gives this camera's channels alone.
    fn recipe(&self) -> Recipe {
        let is_depth = self.shot.encoding.starts_with("depth");
        let is_blended = is_depth && self.alone.interpolation == Interpolation::Linear;
        let interpolation = if is_blended { Interpolation::LinearFloat } else { self.alone.interpolation };
        let input_encoding = Encoding::named(self.shot.encoding).filter(|_| is_depth);
        Recipe::new(RecipeOptions { interpolation, input_encoding, ..self.alone.clone() }).unwrap()
    }
}

pub fn rigs() -> impl Strategy<Value = Rig> {
    let percentiles = prop::option::weighted(0.3, select(vec![[1.0, 99.0], [0.0, 100.0], [37.5, 62.5]]));
    let own = (
        prop::option::weighted(0.3, select(Interpolation::ALL)),
        prop::option::of(select(ColorOrder::ALL)),
        any::<bool>(),
        percentiles,
    );
    let depth = prop::option::weighted(0.5, select(vec!["depth16", "depth32f"]));
    let boxes = prop::collection::vec(prop::array::uniform4(-5.0..60.0), 0..5);
    let parts = prop_oneof![3 => Just((None, None)), 1 => (8..200_u32).prop_map(|side| (Some([side; 2]), None)), 1 => boxes.prop_map(|it| (None, Some(it)))];
    let layers = prop::collection::vec((shots(), depth, own), 1..4);
    (cases(), layers, parts, select(vec![0, 0, 2])).prop_map(
        |((first, options), layers, (tile_size, boxes), batch_size)| {
            // Every encoding can have this size.
            let size = [first.width, first.height].map(|side| side.next_multiple_of(2).clamp(4, 120));
            let is_fixed = tile_size.is_some() || boxes.is_some();
            let is_float = options.dtype.integer_range().is_none();
            let mut options = RecipeOptions {
                crop: options.crop.filter(|_| first.width.max(first.height) <= 120),
                resize_mode: if is_fixed { ResizeMode::Letterbox } else { options.resize_mode },
                pad_multiple: if is_fixed { 0 } else { options.pad_multiple },
                quant_scale: if is_float { 1.0 } else { 0.05 },
                depth_scale: if batch_size == 0 { 0.001 } else { 0.00025 },
                tile_size,
                batch_size,
                ..options
            };
            if is_fixed {
                (options.width, options.height) = (options.width.min(40), options.height.min(40));
            }
            let lens = Shot::new(size, "mono8", 0, false, first.step.into()).calibration;
            let layer = |(number, (shot, depth, own)): (usize, (Shot, Option<&str>, Own))| {
                // What depth takes from the recipe when there is no colour has a test of its own.
                let encoding = depth.filter(|_| number > 0).unwrap_or(shot.encoding);
                let shot = Shot::new(size, encoding, shot.step % 5, shot.big_endian, shot.data.len() as u64);
                Layer::new(Shot { calibration: lens.clone(), ..shot }, &options, own)
            };
            Rig { layers: layers.into_iter().enumerate().map(layer).collect(), options, boxes }
        },
    )
}

impl Rig {
    pub fn recipe(&self) -> Recipe {
        let recipe = Recipe::new(RecipeOptions { stack: Stack::Channels, ..self.options.clone() }).unwrap();
        recipe.with_cameras(self.layers.iter().map(|layer| layer.settings.clone()))
    }

    /// Only the last camera is given the boxes.
    pub fn entries<'a>(&'a self, frames: impl IntoIterator<Item = Frame<'a>>) -> Vec<Entry<'a>> {
        let mut entries: Vec<_> = self.layers.iter().zip(frames).map(|(layer, frame)| layer.shot.with(frame)).collect();
        entries[self.layers.len() - 1] = self.with_boxes(entries[self.layers.len() - 1]);
        entries
    }

    pub fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        self.layers.iter().map(|layer| layer.shot.frame())
    }

    fn with_boxes<'a>(&'a self, entry: Entry<'a>) -> Entry<'a> {
        self.boxes.as_ref().map_or(entry, |boxes| entry.with_boxes(boxes))
    }

    /// Each tensor's bytes, put together from what the cameras give alone.
    pub fn expected(&self) -> Vec<Vec<u8>> {
        let mut cpu = engine(Backend::Cpu);
        let mut tensors_of = |layer: &Layer| {
            let batches = cpu.plan_batches(&layer.recipe(), [self.with_boxes(layer.shot.entry())]).unwrap();
            let run = |batch| {
                let mut tensor = Tensor::new();
                cpu.run(batch, &mut tensor).unwrap();
                tensor
            };
            Vec::from_iter(batches.iter().map(run))
        };
        let alone: Vec<_> = self.layers.iter().map(&mut tensors_of).collect();
        let joined = |number: usize| {
            let (info, mut bytes) = (alone[0][number].info(), Vec::new());
            let [_, height, width] = info.entry_shape();
            let pieces = info.shape[0] * if info.layout == Layout::Nhwc { height * width } else { 1 };
            for piece in 0..pieces {
                for data in alone.iter().map(|tensors| tensors[number].data()) {
                    bytes.extend(&data[piece * (data.len() / pieces)..][..data.len() / pieces]);
                }
            }
            bytes
        };
        (0..alone[0].len()).map(joined).collect()
    }
}

/// One long-lived engine and tensor must give a stack its cameras' own channels, on first use and on reuse.
pub fn check_stacks(engine: &mut Engine, count: u32) {
    let mut tensor = Tensor::new();
    for_all(count, rigs(), |rig| {
        let (recipe, expected) = (rig.recipe(), rig.expected());
        for _ in 0..2 {
            let batches = engine.plan_batches(&recipe, rig.entries(rig.frames())).unwrap();
            assert_eq!(batches.len(), expected.len());
            for (batch, expected) in batches.iter().zip(&expected) {
                engine.run(batch, &mut tensor).unwrap();
                assert!(tensor.data() == expected);
            }
        }
    });
}

#[test]
fn a_stack_on_the_cpu_has_each_cameras_own_channels() {
    check_stacks(&mut engine(Backend::Cpu), 600);
    check_stacks(&mut Engine::on_cpu(3, fearless_simd::Level::baseline()), 100);
}

#[test]
fn each_camera_of_a_stack_equals_the_reference() {
    for_all(600, rigs(), |rig| {
        for layer in rig.layers {
            let layer = Layer { alone: RecipeOptions { tile_size: None, batch_size: 0, ..layer.alone }, ..layer };
            reference::check(&layer.shot, &layer.alone, &convert(&layer.recipe(), layer.shot.entry()));
        }
    });
}

#[test]
fn each_frame_of_a_batch_has_its_own_range_and_all_share_a_plan() {
    let mut cpu = engine(Backend::Cpu);
    for encoding in ["mono8", "mono16", "mono32f"] {
        let shots = [1, 2, 3].map(|seed| Shot::new([9, 7], encoding, 0, false, seed));
        let recipe = super::recipe("input_percentiles:=[20,80] width:=16 height:=16");
        let plans_of = |batch: Batch| Vec::from_iter(batch.plans().map(std::sync::Arc::as_ptr));
        let together = plans_of(cpu.plan(&recipe, shots.iter().map(Shot::frame)).unwrap());
        assert_eq!(together, plans_of(cpu.plan(&recipe, [shots[1].frame()]).unwrap()).repeat(3));

        let mut tensor = Tensor::new();
        cpu.convert(&recipe, shots.iter().map(Shot::frame), &mut tensor).unwrap();
        let alone = shots.iter().flat_map(|shot| convert(&recipe, shot.frame()).data().to_vec());
        assert!(alone.eq(tensor.data().iter().copied()));
    }
}
