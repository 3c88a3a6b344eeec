//! What is valid in a frame, but probably gives a tensor that nobody meant.

use super::{CameraSettings, RecipeOptions};
use crate::frame::{Basis, Depth, Frame, Pixels, Plane};

/// A frame's brightness is judged from a grid of this many pixels a side, at most.
const PROBES: u32 = 16;

impl CameraSettings {
    /// Why the tensor that these settings make of this frame may not be what was meant.
    pub fn warnings(&self, frame: &Frame) -> impl Iterator<Item = String> + use<> {
        let frame = frame.read_as(self.input_encoding).unwrap_or(*frame);
        [frame.other_colors(self), frame.loose_layout(), frame.misjudged_range(self)].into_iter().flatten()
    }
}

impl Frame<'_> {
    /// Why the tensor that these options make of this frame may not be what was meant.
    pub fn warnings(&self, options: &RecipeOptions) -> impl Iterator<Item = String> + use<> {
        CameraSettings::without_calibration(options).warnings(self)
    }

    fn other_colors(&self, camera: &CameraSettings) -> Option<String> {
        if let Basis::MadeGray { original } = self.basis {
            return Some(format!(
                "the sender dropped the colour when it compressed these {original} frames, so the tensor is grey: \
                 read the raw topic, or convert the frames to colour before they are compressed"
            ));
        }
        let found = self.format.encoding;
        let wanted = camera.input_encoding.filter(|wanted| wanted.pixels != found.pixels)?;
        Some(format!("`input_encoding: {wanted}` has no effect on a file that decodes to {found}"))
    }

    fn loose_layout(&self) -> Option<String> {
        let Self { format, first: Plane { data, step, .. }, chroma, stated_step, .. } = *self;
        let stated_step = stated_step?;
        let (expected, found) = (step * format.encoding.lines(format.height) as usize, data.len());
        let chroma_row = chroma.map(|chroma| (found - chroma.data.len()) / step);
        let surplus = || format!("{format} with step {step} takes {expected} bytes, but there are {found}");
        if step != stated_step as usize {
            Some(format!("the step is {stated_step}, but the data is exactly {format}, so it is read as packed"))
        } else if let Some(row) = chroma_row.filter(|&row| row > format.height as usize) {
            Some(format!("{}, as when hardware aligns the planes, so the chroma is read from row {row}", surplus()))
        } else {
            (found > expected).then(|| format!("{}. The rest is ignored", surplus()))
        }
    }

    /// A message does not say how much of its samples' range it uses. All black says nothing either way.
    fn misjudged_range(&self, &CameraSettings { input_bits, input_range, .. }: &CameraSettings) -> Option<String> {
        let encoding = self.format.encoding;
        if let Some(range @ [low, high]) = input_range {
            let result = match encoding.depth {
                Depth::U8 if low >= 255.0 || high >= 4096.0 => "black",
                Depth::U8 if high <= 1.0 => "white",
                _ => return None,
            };
            return Some(format!(
                "`input_range` is {range:?}, but the {encoding} samples are on 0..255, so the tensor is nearly {result}: \
                 set it only for the cameras that it is meant for. `divide_by` sets the tensor's own range"
            ));
        }
        let brightest = self.brightest_probe().filter(|&level| level > 0.0)?;
        match encoding.depth {
            Depth::U16 if brightest >= (1 << input_bits) as f32 => Some(format!(
                "the {encoding} samples need more than {input_bits} bits, so they saturate: raise `input_bits`"
            )),
            Depth::U16 if input_bits == 16 && brightest < 4096.0 => Some(format!(
                "the {encoding} samples fit in 12 bits, so they are read as nearly black. Unless the scene is \
                 that dark, set `input_bits` to the sensor's depth"
            )),
            Depth::F32 if brightest < 2.0 => Some(format!(
                "the {encoding} samples seem to be on 0..1, but floats are read on 0..255. Unless the scene is that \
                 dark, set `input_range: [0, 1]`"
            )),
            _ => None,
        }
    }

    /// The largest colour sample on the grid, for 16-bit and float frames.
    fn brightest_probe(&self) -> Option<f32> {
        let (encoding, big_endian) = (self.format.encoding, self.format.big_endian);
        let colors = match encoding.pixels {
            _ if encoding.depth == Depth::U8 || self.first.is_on_device() => return None,
            Pixels::Packed { order, .. } => order.channels(),
            _ => 1,
        };
        let level = |bytes: &[u8]| match (bytes, big_endian) {
            (&[high, low], true) | (&[low, high], false) => u16::from_le_bytes([low, high]).into(),
            (&[d, c, b, a], true) | (&[a, b, c, d], false) => f32::from_le_bytes([a, b, c, d]),
            _ => 0.0,
        };
        // An odd stride meets every colour of a mosaic.
        let grid = |side: u32| (0..side as usize).step_by(side.div_ceil(PROBES) as usize | 1);
        let starts = grid(self.format.height).flat_map(|y| {
            grid(self.format.width).map(move |x| y * self.first.step + x * encoding.pixel_bytes() as usize)
        });
        let samples = starts.flat_map(|start| self.first.data[start..].chunks(encoding.depth as usize).take(colors));
        samples.map(level).reduce(f32::max)
    }
}
