//! `Normalization::element` for a step of levels at a time.

use fearless_simd::{Level, Simd, dispatch, f32x16, i32x16, prelude::*, u8x32, u8x64, u32x16};
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::backend::cpu::row::STEP;
use crate::backend::cpu::vectors::{load_widened, to_bytes};
use crate::recipe::{Dtype, Normalization};

const LANES: usize = 16;
/// Adding this rounds a small float, with ties to even, and leaves the integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;

type Step<S> = [f32x16<S>; STEP / LANES];

/// A run of levels, which can be read in whole steps.
pub(super) trait Levels: Copy {
    fn load<S: Simd>(self, simd: S, step: usize) -> Step<S>;
}

impl Levels for &[f32] {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, step: usize) -> Step<S> {
        let [a, b]: [[f32; LANES]; 2] = bytemuck::cast(self.as_chunks::<STEP>().0[step]);
        [a.simd_into(simd), b.simd_into(simd)]
    }
}

impl Levels for &[u8] {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, step: usize) -> Step<S> {
        let bytes = &self.as_chunks::<STEP>().0[step];
        let (low, high) = (load_widened::<S, 1>(simd, bytes), load_widened::<S, 1>(simd, &bytes[LANES..]));
        [low.bitcast::<i32x16<S>>().to_float(), high.bitcast::<i32x16<S>>().to_float()]
    }
}

/// One byte of each four.
#[derive(Clone, Copy)]
pub(super) struct OfWords<'a>(pub &'a [u8], pub usize);

impl Levels for OfWords<'_> {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, step: usize) -> Step<S> {
        let (bytes, mut vectors) = (&self.0.as_chunks::<{ 4 * STEP }>().0[step], [f32x16::splat(simd, 0.0); 2]);
        for (vector, bytes) in vectors.iter_mut().zip(bytes.chunks_exact(4 * LANES)) {
            let words = u8x64::from_slice(simd, bytes).bitcast::<i32x16<S>>();
            *vector = (words >> (8 * self.1 as u32) & 0xff).to_float();
        }
        vectors
    }
}

/// A way to compute the values. Divisions are slow, so there are two shortcuts for 8-bit levels. Either may round
/// differently, and is used only where it has given the right element for all 256.
pub(super) trait Formula {
    /// `channels` are those of the vector's lanes.
    fn value<S: Simd>(common: &Common, channels: &Channels, levels: f32x16<S>) -> f32x16<S>;
}

/// What is the same for every channel. Each step is left out where it changes nothing.
#[derive(Clone, Copy)]
pub(super) struct Common {
    divide_by: Option<Divisor<f32>>,
    has_statistics: bool,
    quant_scale: Option<Divisor<f32>>,
}

/// What differs from channel to channel, for each lane.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Channels {
    mean: [f32; LANES],
    std: Divisor<[f32; LANES]>,
    gain: [f32; LANES],
    bias: [f32; LANES],
}

/// With its reciprocal, as the sum of two floats.
#[derive(Clone, Copy)]
struct Divisor<T> {
    value: T,
    high: T,
    low: T,
}

impl Divisor<f32> {
    fn new(value: f32) -> Self {
        let high = 1.0 / value;
        Self { value, high, low: (1.0 / f64::from(value) - f64::from(high)) as f32 }
    }
}

/// The recipe's own operations.
pub(super) struct Dividing;

impl Formula for Dividing {
    #[inline(always)]
    fn value<S: Simd>(common: &Common, channels: &Channels, mut values: f32x16<S>) -> f32x16<S> {
        if let Some(divisor) = common.divide_by {
            values /= divisor.value;
        }
        if common.has_statistics {
            values = (values - f32x16::simd_from(values.simd, channels.mean))
                / f32x16::simd_from(values.simd, channels.std.value);
        }
        if let Some(divisor) = common.quant_scale {
            values /= divisor.value;
        }
        values
    }
}

/// The same with reciprocals.
pub(super) struct Multiplying;

impl Formula for Multiplying {
    #[inline(always)]
    fn value<S: Simd>(common: &Common, channels: &Channels, mut values: f32x16<S>) -> f32x16<S> {
        if let Some(Divisor { high, low, .. }) = common.divide_by {
            values = values.mul_add(high, values * low);
        }
        if common.has_statistics {
            values -= f32x16::simd_from(values.simd, channels.mean);
            values = values.mul_add(channels.std.high, values * f32x16::simd_from(values.simd, channels.std.low));
        }
        if let Some(Divisor { high, low, .. }) = common.quant_scale {
            values = values.mul_add(high, values * low);
        }
        values
    }
}

/// One product and one sum, which mostly do for the types that have few bits.
pub(super) struct Affine;

impl Formula for Affine {
    #[inline(always)]
    fn value<S: Simd>(_: &Common, channels: &Channels, levels: f32x16<S>) -> f32x16<S> {
        levels.mul_add(channels.gain, channels.bias)
    }
}

/// Which channels a run's elements belong to.
#[derive(Clone, Copy)]
pub(super) enum Run {
    Plane(usize),
    Interleaved,
}

pub(super) struct Arithmetic {
    normalization: Normalization,
    common: Common,
    /// For each plane, and then for the three vectors that hold sixteen interleaved pixels.
    channels: [Channels; 6],
}

impl Arithmetic {
    pub fn new(normalization: Normalization) -> Self {
        let Normalization { divide_by, mean, std, quant_scale, .. } = normalization;
        let unless_one = |value: f32| (value != 1.0).then(|| Divisor::new(value));
        let has_statistics = mean != [0.0; 3] || std != [1.0; 3];
        let channels = |vector: usize| {
            let lanes: [_; LANES] =
                std::array::from_fn(|lane| if vector < 3 { vector } else { (vector * LANES + lane) % 3 });
            let divisors = lanes.map(|channel| Divisor::new(std[channel]));
            let scale = |channel: usize| 1.0 / (f64::from(std[channel]) * f64::from(quant_scale));
            Channels {
                mean: lanes.map(|channel| mean[channel]),
                std: Divisor {
                    value: divisors.map(|it| it.value),
                    high: divisors.map(|it| it.high),
                    low: divisors.map(|it| it.low),
                },
                gain: lanes.map(|channel| (scale(channel) / f64::from(divide_by)) as f32),
                bias: lanes.map(|channel| (scale(channel) * -f64::from(mean[channel])) as f32),
            }
        };
        let common = Common { divide_by: unless_one(divide_by), has_statistics, quant_scale: unless_one(quant_scale) };
        Self { normalization, common, channels: std::array::from_fn(channels) }
    }

    /// Fills `out` with elements.
    pub fn run<F: Formula, L: Levels>(&self, level: Level, levels: L, run: Run, out: &mut [u8]) {
        match self.normalization.dtype {
            Dtype::Float32 => {
                dispatch!(level, simd => self.write::<_, F, L, _>(simd, levels, run, out, to_floats))
            }
            Dtype::Float16 => {
                dispatch!(level, simd => self.write::<_, F, L, _>(simd, levels, run, out, to_halves))
            }
            Dtype::Uint8 | Dtype::Int8 => {
                let zero_point = self.normalization.quant_zero_point;
                let [low, high] = self.normalization.dtype.integer_range().unwrap_or_default();
                let range = [low - zero_point, high - zero_point];
                dispatch!(level, simd => self.write::<_, F, L, _>(simd, levels, run, out, #[inline(always)] move |step| {
                    to_integers(step, range, zero_point as i32 as u8)
                }));
            }
        }
    }

    /// `encode` turns a step's values into their elements' bytes.
    #[inline(always)]
    fn write<S: Simd, F: Formula, L: Levels, const BYTES: usize>(
        &self,
        simd: S,
        levels: L,
        run: Run,
        out: &mut [u8],
        encode: impl Fn(Step<S>) -> [u8; BYTES],
    ) {
        let (common, all) = (self.common, &self.channels);
        let mut cycle = match run {
            Run::Plane(plane) => [&all[plane]; 3],
            Run::Interleaved => [&all[3], &all[4], &all[5]],
        };
        let (whole, rest) = out.as_chunks_mut::<BYTES>();
        for (step, out) in whole.iter_mut().enumerate() {
            *out = encode(values::<S, F>(&common, cycle, levels.load(simd, step)));
            // A step has two vectors.
            cycle = [cycle[2], cycle[0], cycle[1]];
        }
        if !rest.is_empty() {
            rest.copy_from_slice(&encode(values::<S, F>(&common, cycle, levels.load(simd, whole.len())))[..rest.len()]);
        }
    }
}

#[inline(always)]
fn values<S: Simd, F: Formula>(common: &Common, cycle: [&Channels; 3], [a, b]: Step<S>) -> Step<S> {
    [F::value(common, cycle[0], a), F::value(common, cycle[1], b)]
}

#[inline(always)]
fn to_floats<S: Simd>([a, b]: Step<S>) -> [u8; 4 * STEP] {
    bytemuck::cast::<[[f32; LANES]; 2], _>([a.into(), b.into()])
}

#[inline(always)]
fn to_halves<S: Simd>(step: Step<S>) -> [u8; 2 * STEP] {
    let floats: [f32; STEP] = bytemuck::cast(to_floats(step));
    // The library's conversion is a call for each vector, which takes longer than all the rest.
    #[cfg(target_arch = "x86_64")]
    if step[0].simd.level().as_avx2().is_some() {
        use std::arch::x86_64::{__m256, _MM_FROUND_TO_NEAREST_INT, _mm256_cvtps_ph};
        let [a, b, c, d]: [__m256; 4] = bytemuck::cast(floats);
        const TO_NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        // SAFETY: this level includes F16C.
        return bytemuck::cast(unsafe {
            [
                _mm256_cvtps_ph::<TO_NEAREST>(a),
                _mm256_cvtps_ph::<TO_NEAREST>(b),
                _mm256_cvtps_ph::<TO_NEAREST>(c),
                _mm256_cvtps_ph::<TO_NEAREST>(d),
            ]
        });
    }
    let mut halves = [f16::ZERO; STEP];
    halves.convert_from_f32_slice(&floats);
    bytemuck::cast(halves)
}

/// `range` is that of the rounded values, before the zero point is added.
#[inline(always)]
fn to_integers<S: Simd>(step: Step<S>, [low, high]: [f32; 2], zero_point: u8) -> [u8; STEP] {
    let mut bytes = [u32x16::splat(step[0].simd, 0); 2];
    for (bytes, values) in bytes.iter_mut().zip(step) {
        *bytes = (values.max(low).min(high) + ROUNDER).bitcast::<u32x16<S>>() & 0xff;
    }
    let bytes: u8x32<S> = to_bytes(bytes[0].relaxed_narrow(bytes[1]));
    (bytes + zero_point).into()
}
