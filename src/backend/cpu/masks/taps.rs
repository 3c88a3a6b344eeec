//! Which of a mask's pixels each of a result's comes from.

use std::ops::Range;

/// In pixels. It is more than a position's error, and less than any true distance from a pixel's edge.
const ROUNDING_ERROR: f64 = 1e-9;

/// Where a result's columns, or rows, lie in the picture that a mask covers.
pub struct MaskAxis {
    /// How many the result has.
    pub outputs: usize,
    /// Number `n` lies at `slope * (n + 0.5) + offset`.
    pub slope: f64,
    /// See `slope`.
    pub offset: f64,
    /// The part of the picture that counts.
    pub seen: Range<f64>,
    /// The picture's length.
    pub length: f64,
    /// How many pixels the mask has for that.
    pub mask_length: usize,
}

/// For each output that the mask covers, its pixel and the weight of the one after that.
pub(super) struct AxisTaps {
    pub outputs: usize,
    pub seen: Range<usize>,
    pub indices: Vec<u32>,
    pub weights: Vec<f32>,
}

impl AxisTaps {
    pub fn new(axis: &MaskAxis, is_linear: bool) -> Self {
        let position = |output: usize| axis.slope * (output as f64 + 0.5) + axis.offset;
        let is_seen = |output: &usize| axis.seen.contains(&position(*output));
        // The positions only rise or only fall, so those that are seen lie together.
        let start = (0..axis.outputs).find(is_seen).unwrap_or(0);
        let seen = start..(0..axis.outputs).rfind(is_seen).map_or(0, |last| last + 1);

        let (mask_length, positions) = (axis.mask_length as f64, seen.clone().map(position));
        let (indices, weights): (Vec<_>, _) = if is_linear {
            // The taps never reach into the padding.
            let scale = mask_length / axis.length;
            let last = (axis.seen.end * scale - ROUNDING_ERROR).ceil().min(mask_length) - 1.0;
            let first = (axis.seen.start * scale + ROUNDING_ERROR).floor();
            positions.map(|position| linear_tap((position * scale - 0.5).max(first).min(last))).unzip()
        } else {
            let nearest = |position: f64| (position * mask_length / axis.length).min(mask_length - 1.0) as u32;
            (positions.map(nearest).collect(), Vec::new())
        };
        Self { outputs: axis.outputs, seen, indices, weights }
    }

    /// Whether each index is `step` more than the one before, and all have this weight.
    pub fn are_even(&self, step: u32, weight: f32) -> bool {
        self.weights.iter().all(|&it| it == weight) && self.indices.windows(2).all(|pair| pair[0] + step == pair[1])
    }

    /// The pixels that have taps. There must be some. The last may be one past the mask's, and then has no weight.
    pub fn span(&self) -> Range<usize> {
        let (first, last) = (self.indices[0] as usize, self.indices[self.indices.len() - 1] as usize);
        first.min(last)..first.max(last) + 2
    }
}

fn linear_tap(center: f64) -> (u32, f32) {
    let before = (center + 2.0 * ROUNDING_ERROR) as u32;
    let weight = center - f64::from(before);
    (before, if weight > 2.0 * ROUNDING_ERROR { weight as f32 } else { 0.0 })
}
