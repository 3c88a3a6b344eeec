//! Turns 16-bit samples, floats and a tensor's elements into levels. The kernels do the same operations in the same order.

use fearless_simd::{Level, Simd, dispatch, f32x16, prelude::*, u8x64};
use half::f16;

use crate::backend::cpu::row::steps_of;
use crate::plan::{Number, Samples};

/// Fills `out` from a line that has only this channel's samples.
pub(super) fn of_plane(level: Level, samples: &Samples, channel: usize, line: &[u8], out: &mut [f32]) {
    let scale = Scale::new(samples, channel);
    match (samples.number, samples.big_endian) {
        (Number::F32, false) => dispatch!(level, _ => convert_plane::<4>(scale, line, out)),
        (Number::U16, false) => dispatch!(level, _ => convert_plane::<2>(scale, line, out)),
        (Number::U8, _) => dispatch!(level, _ => convert_plane::<1>(scale, line, out)),
        _ => of_any(samples, scale, line, samples.number.size(), out),
    }
}

/// Fills the planes from pixels of three or four samples. Each plane takes the sample that is so many bytes into a pixel.
pub(super) fn of_pixels(
    level: Level,
    samples: &Samples,
    line: &[u8],
    pixel_bytes: usize,
    offsets: [u32; 3],
    planes: [&mut [f32]; 3],
) {
    let scales = [Scale::new(samples, 0), Scale::new(samples, 1), Scale::new(samples, 2)];
    let [a, b, c] = planes;
    let in_order = if offsets[0] == 0 { [a, b, c] } else { [c, b, a] };
    let are_alike = scales[0] == scales[1] && scales[0] == scales[2];
    match (samples.number, pixel_bytes, are_alike && !samples.big_endian) {
        (Number::F32, 12, true) => dispatch!(level, _ => convert_pixels::<4, 12>(scales[0], line, in_order)),
        (Number::F32, 16, true) => dispatch!(level, simd => convert_four_floats(simd, scales[0], line, in_order)),
        (Number::U16, 6, true) => dispatch!(level, _ => convert_pixels::<2, 6>(scales[0], line, in_order)),
        (Number::U16, 8, true) => dispatch!(level, _ => convert_four_shorts(scales[0], line, in_order)),
        _ => {
            for (sample, plane) in in_order.into_iter().enumerate() {
                let scale = scales[if offsets[0] == 0 { sample } else { 2 - sample }];
                of_any(samples, scale, &line[sample * samples.number.size()..], pixel_bytes, plane);
            }
        }
    }
}

/// [`Samples`] for one channel.
#[derive(Clone, Copy, PartialEq)]
struct Scale {
    black: f32,
    gain: f32,
    /// There is none if it is 1, since a division takes longer than all the rest.
    divisor: Option<f32>,
    bias: f32,
    range: [f32; 2],
    excess: f32,
    /// Whether the range starts at 0 and there is no bias. The clamp then takes care of NaN and -0 too.
    starts_at_zero: bool,
}

impl Scale {
    #[inline(always)]
    fn new(samples @ &Samples { black, gain, divisor, bias, range, .. }: &Samples, channel: usize) -> Self {
        Self {
            black,
            gain: gain[channel],
            divisor: (divisor != 1.0).then_some(divisor),
            bias: bias[channel],
            range,
            excess: samples.excess(),
            starts_at_zero: range[0] == 0.0 && bias[channel] == 0.0,
        }
    }

    #[inline(always)]
    fn level(self, number: f32, may_be_nan: bool) -> f32 {
        let product = (number - self.black) * self.gain;
        let mut level = self.divisor.map_or(product, |divisor| product / divisor);
        if !self.starts_at_zero {
            level += self.bias;
            level = if may_be_nan && level.is_nan() { 0.0 } else { level };
        }
        let level = if level > self.range[0] { level } else { self.range[0] };
        if level < self.range[1] { level } else { self.excess }
    }

    /// Of a byte, or a little-endian 16-bit sample or float, as most frames have them.
    #[inline(always)]
    fn of_usual(self, bytes: &[u8]) -> f32 {
        match *bytes {
            [a] => self.level(a.into(), false),
            [a, b] => self.level(u16::from_le_bytes([a, b]).into(), false),
            [a, b, c, d] => self.level(f32::from_le_bytes([a, b, c, d]), true),
            _ => unreachable!("it has one of these sizes"),
        }
    }
}

#[inline(always)]
fn convert_plane<const SIZE: usize>(scale: Scale, line: &[u8], out: &mut [f32]) {
    for (level, bytes) in out.iter_mut().zip(line.as_chunks::<SIZE>().0) {
        *level = scale.of_usual(bytes);
    }
}

#[inline(always)]
fn convert_pixels<const SIZE: usize, const PIXEL: usize>(scale: Scale, line: &[u8], [a, b, c]: [&mut [f32]; 3]) {
    for (((a, b), c), pixel) in a.iter_mut().zip(b).zip(c).zip(line.as_chunks::<PIXEL>().0) {
        *a = scale.of_usual(&pixel[..SIZE]);
        *b = scale.of_usual(&pixel[SIZE..2 * SIZE]);
        *c = scale.of_usual(&pixel[2 * SIZE..3 * SIZE]);
    }
}

/// The compiler would take each row's last pixels one by one, since their fourth samples are not read.
#[inline(always)]
fn convert_four_floats<S: Simd>(simd: S, scale: Scale, line: &[u8], planes: [&mut [f32]; 3]) {
    for ((_, out), pixels) in steps_of::<_, 16>(planes).zip(line.chunks_exact(16 * 16)) {
        let mut quarters = [f32x16::splat(simd, 0.0); 4];
        for (quarter, bytes) in quarters.iter_mut().zip(pixels.chunks_exact(64)) {
            *quarter = u8x64::from_slice(simd, bytes).bitcast();
        }
        let (low, high) = (quarters[0].deinterleave(quarters[1]), quarters[2].deinterleave(quarters[3]));
        let ((first, third), (second, _)) = (low.0.deinterleave(high.0), low.1.deinterleave(high.1));
        for (out, numbers) in out.into_iter().zip([first, second, third]) {
            for (level, &number) in out.iter_mut().zip(numbers.as_slice()) {
                *level = scale.level(number, true);
            }
        }
    }
}

/// Taking two samples at a time needs far fewer shuffles.
#[inline(always)]
fn convert_four_shorts(scale: Scale, line: &[u8], [a, b, c]: [&mut [f32]; 3]) {
    for (((a, b), c), [first, second]) in a.iter_mut().zip(b).zip(c).zip(line.as_chunks().0.as_chunks().0) {
        let (first, second) = (i32::from_le_bytes(*first), i32::from_le_bytes(*second));
        *a = scale.level((first & 0xffff) as f32, false);
        *b = scale.level((first >> 16 & 0xffff) as f32, false);
        *c = scale.level((second & 0xffff) as f32, false);
    }
}

/// The samples are `stride` bytes apart.
fn of_any(samples: &Samples, scale: Scale, line: &[u8], stride: usize, out: &mut [f32]) {
    fn convert<const N: usize>(
        scale: Scale,
        line: &[u8],
        stride: usize,
        out: &mut [f32],
        number: impl Fn([u8; N]) -> f32,
    ) {
        for (level, bytes) in out.iter_mut().zip(line.chunks(stride).filter_map(|pixel| pixel.first_chunk())) {
            *level = scale.level(number(*bytes), true);
        }
    }
    match (samples.number, samples.big_endian) {
        (Number::F32, false) => convert(scale, line, stride, out, f32::from_le_bytes),
        (Number::F32, true) => convert(scale, line, stride, out, f32::from_be_bytes),
        (Number::U16, false) => convert(scale, line, stride, out, |bytes| u16::from_le_bytes(bytes).into()),
        (Number::U16, true) => convert(scale, line, stride, out, |bytes| u16::from_be_bytes(bytes).into()),
        (Number::F16, _) => convert(scale, line, stride, out, |bytes| f16::from_le_bytes(bytes).to_f32()),
        (Number::U8, _) => convert(scale, line, stride, out, |[byte]| byte.into()),
        (Number::I8, _) => convert(scale, line, stride, out, |[byte]| (byte as i8).into()),
    }
}
