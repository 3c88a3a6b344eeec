//! How a tensor's values relate to the 8-bit levels of a picture.

use std::ops::Range;

use crate::frame::ColorOrder;
use crate::tensor::TensorInfo;

/// What one channel's values are for black, and how much each level adds. For depth, a level is a metre.
#[derive(Clone, Copy)]
pub(super) struct LevelScale {
    pub black: f64,
    pub step: f64,
}

impl LevelScale {
    pub fn of_channels(info: &TensorInfo) -> Vec<Self> {
        let of_channel = |(mean, std): (&f64, &f64)| Self {
            black: -mean / std / info.quant_scale + f64::from(info.quant_zero_point),
            step: 1.0 / (info.divide_by * std * info.quant_scale),
        };
        info.mean.iter().zip(&info.std).map(of_channel).collect()
    }

    pub fn level(&self, value: f32) -> f64 {
        (f64::from(value) - self.black) / self.step
    }
}

/// The colour order and the range of the values, which a preview does not show.
pub(super) fn describe(info: &TensorInfo) -> String {
    let scales = LevelScale::of_channels(info);
    let element = |value: f64| match info.dtype.integer_range() {
        Some([low, high]) => rounded(value.round_ties_even().clamp(low.into(), high.into())),
        None => rounded(value),
    };
    let of_layer = |(order, channels): (ColorOrder, Range<usize>)| {
        let at = |pixel: f64| scales[channels.clone()].iter().map(move |scale| scale.black + pixel * scale.step);
        let lowest = element(at(0.0).fold(f64::INFINITY, f64::min));
        let highest = |pixel| element(at(pixel).fold(f64::NEG_INFINITY, f64::max));
        match order {
            ColorOrder::Depth => format!("depth, with the value {lowest} for a hole and {} for 1 m", highest(1.0)),
            _ => format!("{order}, with values from {lowest} for black to {} for white", highest(255.0)),
        }
    };
    format!("The tensors are {}", Vec::from_iter(info.layers().map(of_layer)).join("; and then "))
}

/// To three significant digits, for people to read.
pub(super) fn rounded(value: f64) -> f64 {
    // Adding zero turns -0 into 0.
    format!("{value:.2e}").parse().unwrap_or(value) + 0.0
}
