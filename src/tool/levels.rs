//! How a tensor's values relate to the 8-bit levels of a picture.

use crate::recipe::Recipe;
use crate::tensor::TensorInfo;

/// What one channel's values are for black, and how much each level adds.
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
pub(super) fn describe(recipe: &Recipe) -> String {
    let info = TensorInfo::new(recipe, [0, 0], Vec::new());
    let scales = LevelScale::of_channels(&info);
    let black = scales.iter().map(|scale| scale.black).fold(f64::INFINITY, f64::min);
    let white = scales.iter().map(|scale| scale.black + 255.0 * scale.step).fold(f64::NEG_INFINITY, f64::max);
    let [black, white] = [black, white].map(|value| match info.dtype.integer_range() {
        Some([low, high]) => rounded(value.round_ties_even().clamp(low.into(), high.into())),
        None => rounded(value),
    });
    format!("The tensors are {}, with values from {black} for black to {white} for white", info.color_order)
}

/// To three significant digits, for people to read.
pub(super) fn rounded(value: f64) -> f64 {
    // Adding zero turns -0 into 0.
    format!("{value:.2e}").parse().unwrap_or(value) + 0.0
}
