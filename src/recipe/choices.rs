//! The types of a recipe's parameters.

use crate::params::{Kind, ParameterType, Value, choice};

choice! {
    /// A mirroring, applied after the rotation.
    Flip {
        /// No mirroring.
        None = "none",
        /// Left and right change places.
        Horizontal = "horizontal",
        /// Top and bottom change places.
        Vertical = "vertical",
    }
}

choice! {
    /// How the image is fitted to the tensor.
    ResizeMode {
        /// Keep the aspect ratio, fit inside `width` x `height` and pad the rest.
        Letterbox = "letterbox",
        /// Fill `width` x `height`, whatever that does to the aspect ratio.
        Stretch = "stretch",
        /// Keep the aspect ratio and bring the shorter side to `shortest_edge`.
        ShortestEdge = "shortest_edge",
        /// Keep the source's size.
        None = "none",
        /// Keep the aspect ratio, as large as `shortest_edge` and `longest_edge` allow, as in MMDetection.
        WithinEdges = "within_edges",
        /// Keep the aspect ratio and meet `width` or `height`, whichever needs the scale nearer to 1, as in DPT.
        NearestScale = "nearest_scale",
    }
}

choice! {
    /// Where a letterboxed image lies.
    Placement {
        /// All padding is right and below, as in YOLOX.
        TopLeft = "top_left",
        /// In the middle, with an odd pixel of padding right and below, as in Ultralytics.
        Center = "center",
        /// All padding is left and above, as in SmolVLA.
        BottomRight = "bottom_right",
    }
}

choice! {
    /// How a letterboxed image's size is worked out. The two differ only in their rounding errors, and so by a pixel.
    SizeFormula {
        /// Each side is multiplied by min(W / w, H / h), as in YOLOX.
        Multiply = "multiply",
        /// Each side is divided by max(w / W, h / H), as in openpi.
        Divide = "divide",
    }
}

choice! {
    /// How a fraction of a pixel becomes a whole number.
    Rounding {
        /// Down, as Python's `//`.
        Floor = "floor",
        /// To the nearest, and a tie to the even number, as Python's `round`.
        HalfEven = "half_even",
        /// To the nearest, and a tie upwards, as `int(x + 0.5)`.
        HalfUp = "half_up",
        /// Up.
        Ceil = "ceil",
        /// Towards 0. It differs from `floor` only for the offset of a central crop that is larger than the image.
        TowardZero = "toward_zero",
    }
}

impl Rounding {
    pub(crate) fn apply(self, pixels: f64) -> u32 {
        match self {
            Self::Floor | Self::TowardZero => pixels as u32,
            Self::HalfEven => pixels.round_ties_even() as u32,
            Self::HalfUp => (pixels + 0.5) as u32,
            Self::Ceil => pixels.ceil() as u32,
        }
    }
}

choice! {
    /// The resizing filter.
    Interpolation {
        /// OpenCV's `INTER_LINEAR`, rounded to 8 bits as OpenCV rounds it.
        Linear = "linear",
        /// OpenCV's `INTER_NEAREST`.
        Nearest = "nearest",
        /// Bilinear, never rounded.
        LinearFloat = "linear_float",
        /// The source index is the floor of a float32 product, as in jetson-inference.
        NearestFloat32 = "nearest_float32",
        /// Pillow's `BILINEAR`, which widens as it shrinks.
        PillowBilinear = "pillow_bilinear",
        /// Pillow's `BICUBIC`.
        PillowBicubic = "pillow_bicubic",
        /// Pillow's `NEAREST`.
        PillowNearest = "pillow_nearest",
        /// OpenCV's `INTER_CUBIC`.
        Cubic = "cubic",
        /// OpenCV's `INTER_AREA`.
        Area = "area",
        /// torchvision's antialiased bilinear resize of bytes on the CPU.
        TorchBilinear = "torch_bilinear",
        /// The same with its bicubic filter.
        TorchBicubic = "torch_bicubic",
        /// PyTorch's bilinear `interpolate` of floats with `antialias=True`, never rounded.
        TorchBilinearFloat = "torch_bilinear_float",
        /// The same with its bicubic filter, neither rounded nor clipped.
        TorchBicubicFloat = "torch_bicubic_float",
        /// PyTorch's bicubic `interpolate` without antialiasing, neither rounded nor clipped.
        CubicFloat = "cubic_float",
        /// PyTorch's `area`, which is the mean of all the pixels that an output touches, never rounded.
        TorchArea = "torch_area",
        /// PyTorch's `nearest-exact`.
        NearestExact = "nearest_exact",
    }
}

impl Interpolation {
    /// Whether each output is one of the source's pixels.
    pub(crate) fn is_nearest(self) -> bool {
        matches!(self, Self::Nearest | Self::NearestFloat32 | Self::PillowNearest | Self::NearestExact)
    }

    /// Whether its result for 8-bit pixels has 8-bit levels.
    pub(crate) fn rounds(self) -> bool {
        use Interpolation::*;
        !matches!(self, LinearFloat | TorchBilinearFloat | TorchBicubicFloat | CubicFloat | TorchArea)
    }
}

choice! {
    /// A tensor's element type.
    #[allow(missing_docs)]
    Dtype {
        Float32 = "float32",
        Float16 = "float16",
        Uint8 = "uint8",
        Int8 = "int8",
    }
}

impl Dtype {
    /// Bytes in an element.
    pub fn size(self) -> usize {
        usize::from(self.dlpack().1 / 8)
    }

    /// DLPack's type code, and the bits in an element.
    pub fn dlpack(self) -> (u8, u8) {
        match self {
            Self::Float32 => (2, 32),
            Self::Float16 => (2, 16),
            Self::Uint8 => (1, 8),
            Self::Int8 => (0, 8),
        }
    }

    /// The lowest and highest element, if this is an integer type.
    pub(crate) fn integer_range(self) -> Option<[f32; 2]> {
        match self {
            Self::Float32 | Self::Float16 => None,
            Self::Uint8 => Some([0.0, 255.0]),
            Self::Int8 => Some([-128.0, 127.0]),
        }
    }
}

choice! {
    /// The order of a tensor's dimensions.
    Layout {
        /// A plane per channel.
        Nchw = "nchw",
        /// Each pixel's channels side by side.
        Nhwc = "nhwc",
    }
}

choice! {
    /// How a rig's frames are put together.
    Stack {
        /// Each is an entry of the batch.
        Batch = "batch",
        /// Their channels follow each other in one entry.
        Channels = "channels",
    }
}

/// A clockwise turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Rotation {
    None = 0,
    Quarter = 90,
    Half = 180,
    ThreeQuarters = 270,
}

impl Rotation {
    /// Every choice.
    pub const ALL: &[Self] = &[Self::None, Self::Quarter, Self::Half, Self::ThreeQuarters];
}

impl ParameterType for Rotation {
    const KIND: Kind = Kind::Integer;

    fn expected() -> String {
        "0, 90, 180 or 270".into()
    }

    fn read(value: &Value) -> Option<Self> {
        let degrees = u32::read(value)?;
        Self::ALL.iter().copied().find(|&rotation| rotation as u32 == degrees)
    }

    fn write(&self) -> Value {
        Value::Integer(*self as i64)
    }
}
