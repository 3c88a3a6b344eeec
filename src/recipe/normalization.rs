//! From a pixel on 0..255, or a depth in metres, to a tensor element.

use half::f16;

use super::choices::{Dtype, Stack};
use super::options::RecipeOptions;
use crate::params::ParameterError;

/// An element type is judged by what it makes of the depths up to this.
const USUAL_METRES: f32 = 10.0;

/// The arithmetic on each channel. `kernels/store.cuh` does the same operations in the same order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Normalization {
    pub divide_by: f32,
    pub mean: [f32; 3],
    pub std: [f32; 3],
    pub dtype: Dtype,
    pub quant_scale: f32,
    pub quant_zero_point: f32,
}

impl Normalization {
    /// Elements that are the pixels themselves.
    pub fn identity(dtype: Dtype) -> Self {
        Self { divide_by: 1.0, mean: [0.0; 3], std: [1.0; 3], dtype, quant_scale: 1.0, quant_zero_point: 0.0 }
    }

    pub fn is_identity(&self) -> bool {
        *self == Self::identity(self.dtype)
    }

    pub(super) fn new(options: &RecipeOptions, is_depth: bool) -> Result<Self, ParameterError> {
        let mut normalization = Self {
            divide_by: positive("divide_by", options.divide_by)?,
            mean: per_channel("mean", &options.mean, options)?.map(|mean| mean as f32),
            ..Self::identity(options.dtype)
        };
        for (std, value) in normalization.std.iter_mut().zip(per_channel("std", &options.std, options)?) {
            *std = positive("std", value)?;
        }
        let quant_scale = positive("quant_scale", options.quant_scale)?;
        if !normalization.mean.iter().all(|mean| mean.is_finite()) {
            return Err(ParameterError::new("mean", "must hold numbers that fit float32"));
        }
        if options.dtype.integer_range().is_some() {
            normalization.quant_scale = quant_scale;
            normalization.quant_zero_point = options.quant_zero_point as f32;
        }
        if is_depth {
            normalization.check_fit(USUAL_METRES, "use a float type")?;
            return Ok(normalization);
        }
        let brightest = 255.0 / normalization.divide_by;
        if normalization.mean.iter().any(|&mean| mean > brightest) {
            let problem = format!(
                "is above every pixel, since `divide_by` leaves those on 0..{brightest}: put both on one scale"
            );
            return Err(ParameterError::new("mean", problem));
        }
        let shift = if options.dtype == Dtype::Int8 { " and `quant_zero_point: -128`" } else { "" };
        normalization
            .check_fit(255.0, &format!("for plain pixels set `divide_by: 1`{shift} with no `mean` or `std`"))?;
        Ok(normalization)
    }

    /// Refuses a `mean` or `std` that is for pixels on 0..1, where nobody has said that they stay on 0..255.
    pub fn check_default_scale(&self) -> Result<(), ParameterError> {
        let are_small = self.mean.iter().chain(&self.std).all(|value| value.abs() <= 1.0);
        if !are_small || (self.mean == [0.0; 3] && self.std == [1.0; 3]) {
            return Ok(());
        }
        let name = if self.mean == [0.0; 3] { "std" } else { "mean" };
        let problem =
            "is for pixels on 0..1, but they are on 0..255: add `divide_by: 255`, or `divide_by: 1` to keep them so";
        Err(ParameterError::new(name, problem))
    }

    #[inline]
    fn value(&self, channel: usize, pixel: f32) -> f32 {
        (pixel / self.divide_by - self.mean[channel]) / self.std[channel]
    }

    /// The element for `pixel`, in the low bits of a word.
    #[inline]
    pub fn element(&self, channel: usize, pixel: f32) -> u32 {
        let value = self.value(channel, pixel);
        match self.dtype.integer_range() {
            Some([low, high]) => {
                let level = (value / self.quant_scale).round_ties_even() + self.quant_zero_point;
                level.clamp(low, high) as i32 as u32 & 0xff
            }
            None if self.dtype == Dtype::Float16 => f16::from_f32(value).to_bits().into(),
            None => value.to_bits(),
        }
    }

    /// How much of the range from 0 to `highest` an integer type cuts off.
    fn saturated_share(&self, channel: usize, highest: f32) -> f32 {
        let Some([low, high]) = self.dtype.integer_range() else { return 0.0 };
        let level = |pixel| self.value(channel, pixel) / self.quant_scale + self.quant_zero_point;
        let [darkest, brightest] = [0.0, highest].map(level);
        let cut_off = (low - 0.5 - darkest).max(0.0) + (brightest - high - 0.5).max(0.0);
        (cut_off / (brightest - darkest)).min(1.0)
    }

    pub(super) fn warning_for_depth(&self) -> Option<String> {
        let [_, high] = self.dtype.integer_range()?;
        let farthest =
            ((high - self.quant_zero_point) * self.quant_scale * self.std[0] + self.mean[0]) * self.divide_by;
        (self.saturated_share(0, USUAL_METRES) > 0.2).then(|| {
            format!(
                "{} holds depths only up to {farthest:.2} m: check the depth's `divide_by`, `mean` and `std`",
                self.dtype
            )
        })
    }

    pub(super) fn warning(&self) -> Option<String> {
        let Self { dtype, divide_by, .. } = self;
        // Transformers and OpenCV state this scale as a factor.
        if (divide_by * 255.0 - 1.0).abs() < 0.005 {
            return Some(format!(
                "`divide_by` is {divide_by}, which multiplies by 255: for values on 0..1, set it to 255"
            ));
        }
        let percent = (0..3).map(|channel| 100.0 * self.saturated_share(channel, 255.0)).fold(0.0, f32::max);
        (percent > 20.0).then(|| {
            format!("{dtype} saturates for {percent:.0}% of the levels: check `quant_scale` and `quant_zero_point`")
        })
    }

    /// Refuses a recipe whose values the element type would clip or flatten by accident. Its pixels go up to `highest`.
    fn check_fit(&self, highest: f32, fix_for_integers: &str) -> Result<(), ParameterError> {
        let dtype = self.dtype;
        for channel in 0..3 {
            let (darkest, brightest) = (self.value(channel, 0.0), self.value(channel, highest));
            let refuse = |fix: &str| {
                let problem = format!("is {dtype}, which would not fit values from {darkest} to {brightest}: {fix}");
                Err(ParameterError::new("dtype", problem))
            };
            let largest = if dtype == Dtype::Float16 { f16::MAX.to_f32() } else { f32::MAX };
            if darkest < -largest || brightest > largest {
                return refuse("check `divide_by`, `mean` and `std`");
            }
            let Some([low, high]) = dtype.integer_range() else { continue };
            if !(low..=high).contains(&self.quant_zero_point) {
                return Err(ParameterError::new("quant_zero_point", format!("must be {low} to {high} for {dtype}")));
            }
            // A model's own quantisation may saturate on purpose.
            let is_quantized = self.quant_scale != 1.0;
            let clips = self.saturated_share(channel, highest) > 0.0 && self.quant_zero_point == 0.0;
            let flattens = (brightest - darkest) / self.quant_scale < 16.0;
            if flattens || (clips && !is_quantized) {
                return refuse(&format!("{fix_for_integers}, or set the model's `quant_scale` and `quant_zero_point`"));
            }
        }
        Ok(())
    }
}

fn positive(name: &str, value: f64) -> Result<f32, ParameterError> {
    let narrowed = value as f32;
    if narrowed.is_normal() && narrowed > 0.0 {
        return Ok(narrowed);
    }
    Err(ParameterError::new(name, format!("has {value:?}: it divides, so it must be above 0 and finite")))
}

fn per_channel(name: &str, values: &[f64], options: &RecipeOptions) -> Result<[f64; 3], ParameterError> {
    let channels = options.color_order.channels();
    match *values {
        [all] => Ok([all; 3]),
        [a, b, c] if channels == 3 || (a == b && b == c) => Ok([a, b, c]),
        _ if options.stack == Stack::Channels && values.len() > 3 => {
            let problem = format!("is for one camera's channels: give another camera its own, as in `camera1.{name}`");
            Err(ParameterError::new(name, problem))
        }
        _ => Err(ParameterError::new(
            name,
            format!(
                "has {} values, but `color_order: {}` has {channels}: give one value, or one for each channel",
                values.len(),
                options.color_order
            ),
        )),
    }
}
