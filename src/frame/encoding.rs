//! The encodings of `sensor_msgs/Image`, and how each lays out its pixels.

use std::fmt;

use self::ColorOrder::{Bgr, Gray, Rgb};
use crate::params::{Kind, ParameterType, Value, choice};

choice! {
    /// A tensor's channels.
    ColorOrder {
        /// Red, green, blue.
        Rgb = "rgb",
        /// Blue, green, red.
        Bgr = "bgr",
        /// One channel, by OpenCV's weights.
        Gray = "gray",
    }
    derived {
        /// One channel of distances in metres, which is what a depth camera gives whatever the recipe says.
        Depth = "depth",
    }
}

impl ColorOrder {
    /// The number of channels.
    pub fn channels(self) -> usize {
        if matches!(self, Self::Gray | Self::Depth) { 1 } else { 3 }
    }
}

/// How a frame's bytes make colours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    name: &'static str,
    pub(crate) sample_type: SampleType,
    pub(crate) pixels: Pixels,
}

/// The type of one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SampleType {
    U8 = 1,
    U16 = 2,
    F32 = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pixels {
    /// A pixel's samples lie side by side. A fourth is alpha, and is ignored.
    Packed {
        order: ColorOrder,
        samples: u32,
    },
    /// A mosaic whose 2x2 tiles have red at this `[x, y]`.
    Bayer {
        red: [u32; 2],
    },
    Yuv(YuvLayout),
}

/// Pixel `x` has its luma at byte `x * luma_stride + luma_offset` of its row, and its chroma in the
/// group that starts at byte `(x >> chroma_shift) * chroma_stride` of the chroma row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct YuvLayout {
    pub luma_stride: u32,
    pub luma_offset: u32,
    pub chroma_shift: u32,
    pub chroma_stride: u32,
    pub u_offset: u32,
    pub v_offset: u32,
    pub chroma_rows: ChromaRows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChromaRows {
    /// Chroma lies between the luma samples.
    Interleaved,
    /// A second plane with a row for every two of luma.
    HalfHeight,
    /// A second plane with a row of two steps for each of luma.
    DoubleWidth,
    /// Two planes of half the step and half the height, one after the other. A group is a byte from each.
    Planar { u_is_first: bool },
}

const fn packed(name: &'static str, sample_type: SampleType, order: ColorOrder, samples: u32) -> Encoding {
    Encoding { name, sample_type, pixels: Pixels::Packed { order, samples } }
}

const fn bayer(name: &'static str, sample_type: SampleType, red: [u32; 2]) -> Encoding {
    Encoding { name, sample_type, pixels: Pixels::Bayer { red } }
}

const fn yuv(name: &'static str, chroma_rows: ChromaRows, [luma_offset, u_offset, v_offset]: [u32; 3]) -> Encoding {
    let (luma_stride, chroma_shift, chroma_stride) = match chroma_rows {
        ChromaRows::Interleaved => (2, 1, 4),
        ChromaRows::HalfHeight => (1, 1, 2),
        ChromaRows::DoubleWidth => (1, 0, 2),
        ChromaRows::Planar { .. } => (1, 1, 1),
    };
    let layout = YuvLayout { luma_stride, luma_offset, chroma_shift, chroma_stride, u_offset, v_offset, chroma_rows };
    Encoding { name, sample_type: SampleType::U8, pixels: Pixels::Yuv(layout) }
}

impl Encoding {
    pub(crate) const NV12: Self = yuv("nv12", ChromaRows::HalfHeight, [0, 0, 1]);
    pub(crate) const I420: Self = yuv("i420", ChromaRows::Planar { u_is_first: true }, [0, 0, 0]);

    /// Every encoding that can be read. Float samples are on 0..255, or metres for depth.
    pub const ALL: &[Self] = &[
        packed("rgb8", SampleType::U8, Rgb, 3),
        packed("bgr8", SampleType::U8, Bgr, 3),
        packed("rgba8", SampleType::U8, Rgb, 4),
        packed("bgra8", SampleType::U8, Bgr, 4),
        packed("mono8", SampleType::U8, Gray, 1),
        packed("rgb16", SampleType::U16, Rgb, 3),
        packed("bgr16", SampleType::U16, Bgr, 3),
        packed("rgba16", SampleType::U16, Rgb, 4),
        packed("bgra16", SampleType::U16, Bgr, 4),
        packed("mono16", SampleType::U16, Gray, 1),
        packed("rgb32f", SampleType::F32, Rgb, 3),
        packed("bgr32f", SampleType::F32, Bgr, 3),
        packed("rgba32f", SampleType::F32, Rgb, 4),
        packed("bgra32f", SampleType::F32, Bgr, 4),
        packed("mono32f", SampleType::F32, Gray, 1),
        packed("depth16", SampleType::U16, ColorOrder::Depth, 1),
        packed("depth32f", SampleType::F32, ColorOrder::Depth, 1),
        yuv("yuyv", ChromaRows::Interleaved, [0, 1, 3]),
        yuv("yuv422_yuy2", ChromaRows::Interleaved, [0, 1, 3]),
        yuv("uyvy", ChromaRows::Interleaved, [1, 0, 2]),
        yuv("yuv422", ChromaRows::Interleaved, [1, 0, 2]),
        Self::NV12,
        yuv("nv21", ChromaRows::HalfHeight, [0, 1, 0]),
        yuv("nv24", ChromaRows::DoubleWidth, [0, 0, 1]),
        Self::I420,
        yuv("yv12", ChromaRows::Planar { u_is_first: false }, [0, 0, 0]),
        bayer("bayer_rggb8", SampleType::U8, [0, 0]),
        bayer("bayer_grbg8", SampleType::U8, [1, 0]),
        bayer("bayer_gbrg8", SampleType::U8, [0, 1]),
        bayer("bayer_bggr8", SampleType::U8, [1, 1]),
        bayer("bayer_rggb16", SampleType::U16, [0, 0]),
        bayer("bayer_grbg16", SampleType::U16, [1, 0]),
        bayer("bayer_gbrg16", SampleType::U16, [0, 1]),
        bayer("bayer_bggr16", SampleType::U16, [1, 1]),
    ];

    /// The encoding with this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        // Unlike the other matrix types, this one can only be a grey image.
        let name = if name.eq_ignore_ascii_case("8UC1") { "mono8" } else { name };
        Self::ALL.iter().copied().find(|encoding| encoding.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn find(pixels: Pixels, sample_type: SampleType) -> Option<Self> {
        Self::ALL.iter().copied().find(|encoding| encoding.pixels == pixels && encoding.sample_type == sample_type)
    }

    /// The name, as in `sensor_msgs/Image`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Whether `yuv_matrix` applies.
    pub fn is_yuv(self) -> bool {
        matches!(self.pixels, Pixels::Yuv(_))
    }

    /// Whether the samples are distances.
    pub fn is_depth(self) -> bool {
        matches!(self.pixels, Pixels::Packed { order: ColorOrder::Depth, .. })
    }

    /// Whether the chroma is a plane of its own.
    pub fn has_two_planes(self) -> bool {
        self.chroma_plane().is_some()
    }

    /// Whether U and V each have a plane of their own.
    pub fn is_planar(self) -> bool {
        matches!(self.chroma_plane(), Some(ChromaRows::Planar { .. }))
    }

    pub(super) fn chroma_plane(self) -> Option<ChromaRows> {
        match self.pixels {
            Pixels::Yuv(layout) if layout.chroma_rows != ChromaRows::Interleaved => Some(layout.chroma_rows),
            _ => None,
        }
    }

    pub(super) fn is_gray(self) -> bool {
        matches!(self.pixels, Pixels::Packed { order: Gray, .. })
    }

    pub(super) fn is_bayer(self) -> bool {
        matches!(self.pixels, Pixels::Bayer { .. })
    }

    /// Bytes in one sample: 1 or 2 for whole numbers, and 4 for floats.
    pub fn sample_bytes(self) -> u32 {
        self.sample_type as u32
    }

    /// Bytes that a pixel takes in a row of the first plane.
    pub fn pixel_bytes(self) -> u32 {
        match self.pixels {
            Pixels::Packed { samples, .. } => samples * self.sample_type as u32,
            Pixels::Bayer { .. } => self.sample_type as u32,
            Pixels::Yuv(layout) => layout.luma_stride,
        }
    }

    /// How many steps of data a frame of this height has, in all its planes.
    pub fn lines(self, height: u32) -> u64 {
        let height = u64::from(height);
        match self.chroma_plane() {
            Some(ChromaRows::HalfHeight | ChromaRows::Planar { .. }) => height + height / 2,
            Some(ChromaRows::DoubleWidth) => height * 3,
            _ => height,
        }
    }

    /// The encodings that a matrix type such as `8UC3` could stand for.
    pub(super) fn meanings_of(matrix_type: &str) -> Vec<Self> {
        let matches = |encoding: &Self| {
            let element = match encoding.sample_type {
                SampleType::U8 => "8U",
                SampleType::U16 => "16U",
                SampleType::F32 => "32F",
            };
            matrix_type.eq_ignore_ascii_case(&format!("{element}C{}", encoding.pixel_bytes() / encoding.sample_bytes()))
        };
        Self::ALL.iter().copied().filter(matches).collect()
    }

    /// What GenICam, V4L2 or GStreamer mean by `label`. Similar names are no guide: rgb565 is nothing like rgb16.
    pub(super) fn known_elsewhere_as(label: &str) -> Option<Self> {
        let plain: String = label.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase();
        let name = match plain.as_str() {
            "rgb8packed" | "rgb24" | "rgb888" | "rgb" => "rgb8",
            "bgr8packed" | "bgr24" | "bgr888" | "bgr" => "bgr8",
            "rgba8packed" | "rgba" | "rgbx" => "rgba8",
            "bgra8packed" | "bgra" | "bgrx" => "bgra8",
            "gray8" | "grey" | "gray" | "y8" => "mono8",
            "gray16le" | "y16" => "mono16",
            "z16" | "coord3dc16" => "depth16",
            "yuy2" | "yuv4228" | "ycbcr4228" | "yuv422yuyvpacked" => "yuyv",
            "yuv4228uyvy" | "yuv422packed" | "ycbcr4228cbycry" => "uyvy",
            "yuv420p" | "yu12" | "iyuv" => "i420",
            other => other,
        };
        let is_meant = |encoding: &Self| {
            let ours = encoding.name.replace('_', "");
            // GenICam names a mosaic by its first row alone: BayerGR8 is bayer_grbg8.
            ours == name || (encoding.is_bayer() && format!("{}{}", &ours[..7], &ours[9..]) == name)
        };
        Self::ALL.iter().copied().find(is_meant)
    }

    pub(crate) fn list(encodings: &[Self]) -> String {
        encodings.iter().map(|encoding| encoding.name).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl ParameterType for Option<Encoding> {
    const KIND: Kind = Kind::Text;

    fn expected() -> String {
        format!("one of auto, {}", Encoding::list(Encoding::ALL))
    }

    fn read(value: &Value) -> Option<Self> {
        let name = value.text()?;
        if name.is_empty() || name.eq_ignore_ascii_case("auto") { Some(None) } else { Encoding::named(name).map(Some) }
    }

    fn write(&self) -> Value {
        Value::Text(self.map_or("auto", Encoding::name).into())
    }
}
