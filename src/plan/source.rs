//! How a pass turns stored bytes into a pixel of three channels.
//!
//! Packed pixels keep the order that they are stored in; the target picks its own channels from them.

use crate::frame::{ChromaRows, ColorOrder, Depth, FrameFormat, Pixels, YuvLayout};
use crate::recipe::{CameraSettings, Dtype, FLOAT_LIMIT, YuvMatrix};

/// The fraction bits of [`YuvCoefficients`].
pub(crate) const YUV_BITS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Source {
    pub width: u32,
    pub height: u32,
    pub pixel_bytes: u32,
    /// The order of the decoded channels. Grey is in the first.
    pub order: ColorOrder,
    pub decoding: Decoding,
}

/// The first three give 8-bit channels. The deep ones read 16-bit samples, floats or a tensor, and give floats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decoding {
    Packed,
    Yuv {
        layout: YuvLayout,
        coefficients: YuvCoefficients,
    },
    Bayer {
        red: [u32; 2],
    },
    /// With `planar`, each channel has its own `height` lines.
    Deep {
        samples: Samples,
        planar: bool,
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
    };

    fn of_frame(format: &FrameFormat, camera: &CameraSettings) -> Option<Self> {
        let number = match format.encoding.depth {
            Depth::U8 => return None,
            Depth::U16 => Number::U16,
            Depth::F32 => Number::F32,
        };
        let stored = Self { number, big_endian: format.big_endian, ..Self::FLOAT };
        Some(match camera.input_range.map(|range| range.map(|end| end as f32)) {
            // The range is clamped later, since a mosaic is demosaiced first.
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
            YuvMatrix::Bt601 => {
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
            (Pixels::Packed { order, .. }, None) => (order, Decoding::Packed),
            (Pixels::Packed { order, .. }, Some(samples)) => (order, Decoding::Deep { samples, planar: false }),
            (Pixels::Bayer { red }, None) => (ColorOrder::Rgb, Decoding::Bayer { red }),
            (Pixels::Bayer { red }, Some(samples)) => (ColorOrder::Rgb, Decoding::DeepBayer { samples, red }),
            (Pixels::Yuv(layout), _) => {
                let coefficients = YuvCoefficients::new(camera.yuv_matrix);
                (ColorOrder::Rgb, Decoding::Yuv { layout, coefficients })
            }
        };
        Self { width: format.width, height: format.height, pixel_bytes: format.encoding.pixel_bytes(), order, decoding }
    }

    pub fn is_deep(&self) -> bool {
        matches!(self.decoding, Decoding::Deep { .. } | Decoding::DeepBayer { .. })
    }

    pub fn is_planar_yuv(&self) -> bool {
        matches!(self.decoding, Decoding::Yuv { layout, .. } if layout.chroma_rows == ChromaRows::Planar)
    }

    /// Where a mosaic's tiles have red.
    pub fn mosaic_red(&self) -> Option<[u32; 2]> {
        match self.decoding {
            Decoding::Bayer { red } | Decoding::DeepBayer { red, .. } => Some(red),
            _ => None,
        }
    }

    /// The column that is decoded for column `x`. A mosaic's border copies its neighbour, as in OpenCV.
    pub fn column(&self, x: u32) -> u32 {
        if self.mosaic_red().is_some() { x.clamp(1, self.width - 2) } else { x }
    }

    /// The lines, numbered through all the planes, that row `y` is decoded from: luma and
    /// chroma; the mosaic's rows above, at and below; or a line for each channel.
    pub fn lines(&self, y: u32) -> [u32; 3] {
        match self.decoding {
            Decoding::Bayer { .. } | Decoding::DeepBayer { .. } => {
                let y = y.clamp(1, self.height - 2);
                [y - 1, y, y + 1]
            }
            Decoding::Yuv { layout, .. } => match layout.chroma_rows {
                ChromaRows::Interleaved => [y; 3],
                ChromaRows::HalfHeight => [y, self.height + y / 2, y],
                ChromaRows::DoubleWidth => [y, self.height + y, y],
                ChromaRows::Planar => [y, self.height + y / 2, self.height + (self.height + y) / 2],
            },
            Decoding::Deep { planar: true, .. } if self.order != ColorOrder::Gray => {
                [y, self.height + y, self.height * 2 + y]
            }
            Decoding::Packed | Decoding::Deep { .. } => [y; 3],
        }
    }

    /// Bytes from one channel's sample to the next within its line.
    pub fn channel_stride(&self) -> u32 {
        match self.decoding {
            Decoding::Deep { samples, planar: false } if self.order != ColorOrder::Gray => samples.number.size() as u32,
            _ => 0,
        }
    }
}
