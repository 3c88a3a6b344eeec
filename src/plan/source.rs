//! How a pass turns stored bytes into a pixel of three channels.
//!
//! Packed pixels keep the order that they are stored in; the target picks its own channels from them.

use crate::frame::{ChromaRows, ColorOrder, FrameFormat, Pixels, SampleType, YuvLayout, YuvMatrix};
use crate::recipe::{CameraSettings, Dtype, FLOAT_LIMIT};

/// The fraction bits of [`YuvCoefficients`].
pub(crate) const YUV_BITS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Source {
    pub width: u32,
    pub height: u32,
    /// From one pixel to the next within a line.
    pub pixel_bytes: u32,
    /// Where the samples of [`Decoding::Planar`] and [`Decoding::Deep`] lie.
    pub channels: Channels,
    /// The order of the decoded channels. Grey is in the first.
    pub order: ColorOrder,
    pub decoding: Decoding,
}

/// For each channel, how far its sample is from the pixel's place, in bytes along the line and in lines.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Channels {
    pub bytes: [u32; 3],
    pub lines: [u32; 3],
}

impl Channels {
    /// All three are the same sample.
    pub const ONE: Self = Self { bytes: [0; 3], lines: [0; 3] };

    pub fn interleaved(sample_bytes: u32) -> Self {
        Self { bytes: [0, sample_bytes, 2 * sample_bytes], ..Self::ONE }
    }

    pub fn planar(plane_lines: u32) -> Self {
        Self { lines: [0, plane_lines, 2 * plane_lines], ..Self::ONE }
    }
}

/// Line `n` of row `y` is `(y + offsets[n]) >> shifts[n]`, once `y` is clamped to the first and the last row.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct LineRule {
    first_row: u32,
    last_row: u32,
    offsets: [i32; 3],
    shifts: [u32; 3],
}

impl LineRule {
    #[inline]
    pub fn lines(&self, y: u32) -> [u32; 3] {
        let y = y.max(self.first_row).min(self.last_row);
        let line = |n: usize| y.wrapping_add_signed(self.offsets[n]) >> self.shifts[n];
        [line(0), line(1), line(2)]
    }
}

/// The first four give 8-bit channels. The deep ones read 16-bit samples, floats or a tensor, and give floats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decoding {
    Packed,
    /// Each channel has lines of its own.
    Planar,
    Yuv {
        layout: YuvLayout,
        coefficients: YuvCoefficients,
    },
    Bayer {
        red: [u32; 2],
    },
    Deep {
        samples: Samples,
    },
    DeepBayer {
        samples: Samples,
        red: [u32; 2],
    },
}

/// red = (max(y - black, 0) * luma + (v - 128) * red_v + half) >> 20, and so on, saturated.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct YuvCoefficients {
    pub black: i32,
    pub luma: i32,
    pub red_v: i32,
    pub green_u: i32,
    pub green_v: i32,
    pub blue_u: i32,
}

/// channel = (sample - black) * gain / divisor + bias, kept within `range`. NaN reads as 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Samples {
    pub number: Number,
    pub big_endian: bool,
    pub black: f32,
    pub gain: [f32; 3],
    pub divisor: f32,
    pub bias: [f32; 3],
    pub range: [f32; 2],
    /// Whether a level past the range becomes 0, as an infinite depth does.
    pub drops_excess: bool,
}

/// A stored number. The values are those of `Number` in `kernels/job.cuh`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    F32 = 0,
    F16 = 1,
    U8 = 2,
    I8 = 3,
    U16 = 4,
}

impl Number {
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::F16 | Self::U16 => 2,
            Self::F32 => 4,
        }
    }
}

impl From<Dtype> for Number {
    fn from(dtype: Dtype) -> Self {
        match dtype {
            Dtype::Float32 => Self::F32,
            Dtype::Float16 => Self::F16,
            Dtype::Uint8 => Self::U8,
            Dtype::Int8 => Self::I8,
        }
    }
}

impl Samples {
    pub const FLOAT: Self = Self {
        number: Number::F32,
        big_endian: false,
        black: 0.0,
        gain: [1.0; 3],
        divisor: 1.0,
        bias: [0.0; 3],
        range: [-FLOAT_LIMIT, FLOAT_LIMIT],
        drops_excess: false,
    };

    /// What a level becomes that reaches the end of the range.
    pub fn excess(&self) -> f32 {
        if self.drops_excess { 0.0 } else { self.range[1] }
    }

    /// With a frame's own range in place of the one that was planned. If its ends are equal, a sample that is one
    /// unit above them is white.
    pub fn with_range(self, range: Option<[f32; 2]>) -> Self {
        let Some([low, high]) = range else { return self };
        Self { black: low, divisor: if (high - low).is_normal() { high - low } else { 1.0 }, ..self }
    }

    fn of_frame(format: &FrameFormat, camera: &CameraSettings) -> Option<Self> {
        let number = match format.encoding.sample_type {
            // A table of levels would be part of the plan, so a range that changes needs arithmetic.
            SampleType::U8 if camera.input_percentiles.is_some() => Number::U8,
            SampleType::U8 => return None,
            SampleType::U16 => Number::U16,
            SampleType::F32 => Number::F32,
        };
        let stored = Self { number, big_endian: format.big_endian, ..Self::FLOAT };
        if format.encoding.is_depth() {
            let scale = if number == Number::U16 { camera.depth_scale as f32 } else { 1.0 };
            return Some(Self { gain: [scale; 3], range: [0.0, FLOAT_LIMIT], drops_excess: true, ..stored });
        }
        Some(match camera.planned_range().map(|range| range.map(|end| end as f32)) {
            // A mosaic is demosaiced before it is clamped to the range.
            Some([low, high]) => Self { black: low, gain: [255.0; 3], divisor: high - low, ..stored },
            None if number == Number::F32 => stored,
            None => Self { gain: [255.0; 3], divisor: camera.brightest_sample() as f32, range: [0.0, 255.0], ..stored },
        })
    }
}

impl YuvCoefficients {
    fn new(matrix: YuvMatrix) -> Self {
        let (red, blue, full_range) = match matrix {
            // OpenCV's, which come from the standard's rounded to three places.
            YuvMatrix::Auto | YuvMatrix::Bt601 => {
                let [luma, red_v, green_u, green_v, blue_u] = [1_220_542, 1_673_527, -409_993, -852_492, 2_116_026];
                return Self { black: 16, luma, red_v, green_u, green_v, blue_u };
            }
            YuvMatrix::Bt601Full => (0.299, 0.114, true),
            YuvMatrix::Bt709 => (0.2126, 0.0722, false),
            YuvMatrix::Bt709Full => (0.2126, 0.0722, true),
        };
        let (black, luma, chroma) = if full_range { (0, 1.0, 1.0) } else { (16, 255.0 / 219.0, 255.0 / 224.0) };
        let green = 1.0 - red - blue;
        let [red_v, blue_u] = [red, blue].map(|weight| 2.0 * (1.0 - weight) * chroma);
        let fixed = |value: f64| (value * f64::from(1 << YUV_BITS)).round() as i32;
        Self {
            black,
            luma: fixed(luma),
            red_v: fixed(red_v),
            green_u: fixed(-blue_u * blue / green),
            green_v: fixed(-red_v * red / green),
            blue_u: fixed(blue_u),
        }
    }
}

impl Source {
    pub fn of_frame(format: &FrameFormat, camera: &CameraSettings) -> Self {
        let (order, decoding) = match (format.encoding.pixels, Samples::of_frame(format, camera)) {
            (Pixels::Packed { order, .. }, None) if format.plane_rows > 0 => (order, Decoding::Planar),
            (Pixels::Packed { order, .. }, None) => (order, Decoding::Packed),
            (Pixels::Packed { samples: 1, .. }, Some(samples)) => (ColorOrder::Gray, Decoding::Deep { samples }),
            (Pixels::Packed { order, .. }, Some(samples)) => (order, Decoding::Deep { samples }),
            (Pixels::Bayer { red }, None) => (ColorOrder::Rgb, Decoding::Bayer { red }),
            (Pixels::Bayer { red }, Some(samples)) => (ColorOrder::Rgb, Decoding::DeepBayer { samples, red }),
            (Pixels::Yuv(layout), _) => {
                let coefficients = YuvCoefficients::new(camera.yuv_matrix.for_tags(format.color_tags));
                (ColorOrder::Rgb, Decoding::Yuv { layout, coefficients })
            }
        };
        let channels = match format.plane_rows {
            _ if order == ColorOrder::Gray => Channels::ONE,
            0 => Channels::interleaved(format.encoding.sample_bytes()),
            rows => Channels::planar(rows),
        };
        let (width, height, pixel_bytes) = (format.width, format.height, format.pixel_bytes());
        let mut source = Self { width, height, pixel_bytes, channels, order, decoding };

        // Unlike a mosaic's, these samples are clamped to their range as they are read. Pixels whose levels change are RGB.
        if let Decoding::Deep { samples } = &mut source.decoding
            && camera.planned_range().is_some()
        {
            samples.range = [0.0, 255.0];
            if order == ColorOrder::Bgr {
                source.channels.bytes.reverse();
                source.channels.lines.reverse();
            }
            source.order = ColorOrder::Rgb;
        }
        source
    }

    pub fn is_deep(&self) -> bool {
        matches!(self.decoding, Decoding::Deep { .. } | Decoding::DeepBayer { .. })
    }

    /// Whether it is an 8-bit frame whose levels are computed as floats.
    pub fn is_deep_for_its_range(&self, camera: &CameraSettings) -> bool {
        let has_bytes = matches!(self.decoding, Decoding::Deep { samples } if samples.number == Number::U8);
        has_bytes && camera.input_percentiles.is_some()
    }

    /// How many of the decoded channels can differ: 1 or 3.
    pub fn distinct_channels(&self) -> usize {
        let are_alike = |values: [f32; 3]| values == [values[0]; 3];
        let are_one = match self.decoding {
            _ if self.order == ColorOrder::Gray => true,
            Decoding::Deep { samples } => {
                self.channels == Channels::ONE && are_alike(samples.gain) && are_alike(samples.bias)
            }
            _ => false,
        };
        if are_one { 1 } else { 3 }
    }

    /// Where a mosaic's tiles have red.
    pub fn mosaic_red(&self) -> Option<[u32; 2]> {
        match self.decoding {
            Decoding::Bayer { red } | Decoding::DeepBayer { red, .. } => Some(red),
            _ => None,
        }
    }

    /// What columns are clamped to. A mosaic's border copies its neighbour, as in OpenCV.
    pub fn decoded_columns(&self) -> [u32; 2] {
        if self.mosaic_red().is_some() { [1, self.width - 2] } else { [0, u32::MAX] }
    }

    /// The column that is decoded for column `x`.
    pub fn column(&self, x: u32) -> u32 {
        let [first, last] = self.decoded_columns();
        x.max(first).min(last)
    }

    /// The lines, numbered through all the planes, that each row is decoded from: luma, U and V; the mosaic's rows
    /// above, at and below; or a line for each channel.
    pub fn line_rule(&self) -> LineRule {
        let height = self.height as i32;
        let (offsets, shifts) = match self.decoding {
            Decoding::Bayer { .. } | Decoding::DeepBayer { .. } => {
                return LineRule { first_row: 1, last_row: self.height - 2, offsets: [-1, 0, 1], shifts: [0; 3] };
            }
            Decoding::Yuv { layout, .. } => match layout.chroma_rows {
                ChromaRows::Interleaved => ([0; 3], [0; 3]),
                ChromaRows::HalfHeight => ([0, 2 * height, 2 * height], [0, 1, 1]),
                ChromaRows::DoubleWidth => ([0, height, height], [0; 3]),
                ChromaRows::Planar { u_is_first: true } => ([0, 2 * height, 3 * height], [0, 1, 1]),
                ChromaRows::Planar { u_is_first: false } => ([0, 3 * height, 2 * height], [0, 1, 1]),
            },
            Decoding::Packed => ([0; 3], [0; 3]),
            Decoding::Planar | Decoding::Deep { .. } => (self.channels.lines.map(|lines| lines as i32), [0; 3]),
        };
        LineRule { first_row: 0, last_row: u32::MAX, offsets, shifts }
    }
}
