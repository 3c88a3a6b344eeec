//! The parameters of a recipe, in the order in which they act.

use super::calibration::Calibration;
use super::channels::ChannelSettings;
use super::choices::*;
use super::pad_value::PadValue;
use crate::base::limits::{BATCH, SOURCE_SIDE};
use crate::frame::{ColorOrder, Encoding, YuvMatrix};
use crate::params::parameters;

/// Declares `RecipeOptions` with the fields of both blocks, and `CameraSettings` with those of the first.
macro_rules! recipe_options {
    (
        camera { $($(#[doc = $doc:literal])+ $field:ident: $type:ty = $default:expr $(, $range:expr)?;)+ }
        others { $($others:tt)+ }
    ) => {
        parameters! {
            /// What a model wants, not yet checked. [`Recipe::new`](crate::Recipe::new) checks it.
            pub struct RecipeOptions {
                $($(#[doc = $doc])+ live(Camera) $field: $type = $default $(, $range)?;)+
                $($others)+
            }
        }

        /// How one camera's frames become the upright pictures that a recipe then resizes.
        ///
        /// A [`Recipe`](super::Recipe) holds the settings for every camera. An entry of a batch can have its own.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct CameraSettings {
            $($(#[doc = $doc])+ pub $field: $type,)+
            /// What `camera_info_url` holds. Where there is none, an entry must bring its own in order to be rectified.
            pub calibration: Option<Calibration>,
            /// What its channels have in place of the recipe's filter, colour order, padding and normalisation.
            pub channels: ChannelSettings,
        }

        impl CameraSettings {
            pub(super) fn unchecked(options: &RecipeOptions, calibration: Option<Calibration>) -> Self {
                Self { $($field: options.$field,)+ calibration, channels: ChannelSettings::default() }
            }
        }
    };
}

recipe_options! {
    camera {
        /// How to read the frames, where their own `encoding` is wrong or does not say what they hold, such as `16UC1`.
        input_encoding: Option<Encoding> = None;
        /// The metres for each unit of `depth16`.
        depth_scale: f64 = 0.001;
        /// The sensor's bit depth in 16-bit frames, such as 12. Larger samples saturate. 0 means unknown: frames are then
        /// refused until one has samples of 16384 or more.
        input_bits: u32 = 0, 0..=16;
        /// The colour matrix and range of YUV frames. `auto` follows a video stream's tags, and is otherwise `bt601`.
        yuv_matrix: YuvMatrix = YuvMatrix::Auto;
        /// The sample values that become 0 and 255, in place of `input_bits`. Values beyond them are clamped.
        input_range: Option<[f64; 2]> = None;
        /// Takes `input_range` from each frame, at these two percentiles of its samples, such as [1, 99].
        input_percentiles: Option<[f64; 2]> = None, 0..=100;
        /// The gains for red, green and blue. The result saturates, and that of an 8-bit frame is rounded.
        white_balance: [f64; 3] = [1.0; 3];
        /// Whether to undistort the frame by its `camera_info`, as image_proc does.
        rectify: bool = false;
        /// The region of the frame to use. Empty for all of it.
        crop: Option<[u32; 4]> = None, 0..=SOURCE_SIDE;
        /// Cuts the cropped frame into tiles of this size, each an entry of the batch. Empty for no tiles.
        tile_size: Option<[u32; 2]> = None, 1..=SOURCE_SIDE;
        /// The fraction of a tile that its neighbour covers too.
        tile_overlap: f64 = 0.2, 0..=1;
        /// Whether the whole cropped frame is one more entry, after the tiles.
        tile_full_frame: bool = false;
        /// Degrees to turn the cropped frame clockwise.
        rotate: Rotation = Rotation::None;
        /// A mirroring, after the rotation.
        flip: Flip = Flip::None;
    }
    others {
        /// A calibration file to use in place of the `camera_info` topic: a path, or a `file://` or `package://` URL.
        live(Camera) camera_info_url: String = String::new();
        /// How the image is fitted to the tensor.
        live resize_mode: ResizeMode = ResizeMode::Letterbox;
        /// The tensor's width. It is an upper bound with `pad_multiple`, and a goal for `nearest_scale`.
        live width: u32 = 640, 1..=SOURCE_SIDE;
        /// The tensor's height, as `width`.
        live height: u32 = 640, 1..=SOURCE_SIDE;
        /// Where the image lies in its padding. When centred, an odd pixel of padding goes right and below.
        live placement: Placement = Placement::TopLeft;
        /// With `resize_mode: letterbox`, whether a side is multiplied by min(W/w, H/h), or divided by max(w/W, h/H) as in
        /// openpi. For some frames the results are rounded to different pixels.
        live size_formula: SizeFormula = SizeFormula::Multiply;
        /// How the resized size is rounded, to a whole pixel or to `size_multiple`.
        live size_rounding: Rounding = Rounding::Floor;
        /// Resizes each side to a multiple of this, which changes the aspect ratio a little. 0 for any size.
        live size_multiple: u32 = 0, 0..=SOURCE_SIDE;
        /// With `resize_mode: letterbox`, leaves out padding in steps of this many pixels, as Ultralytics does.
        /// With 32, a 1280x720 frame gives 640x384 instead of 640x640. 0 pads to the full size.
        live pad_multiple: u32 = 0, 0..=SOURCE_SIDE;
        /// With `resize_mode: letterbox`, whether a frame smaller than the tensor is enlarged.
        live allow_upscale: bool = true;
        /// The length of the shorter side after resizing, or with `within_edges` a limit on it.
        live shortest_edge: u32 = 256, 1..=SOURCE_SIDE;
        /// The most that the longer side may be. The image shrinks further to fit, as in Transformers' DETR. 0 for no limit.
        live longest_edge: u32 = 0, 0..=SOURCE_SIDE;
        /// With `resize_mode: shortest_edge`, whether to keep only the central `width` x `height`. A smaller image is padded.
        live center_crop: bool = false;
        /// After resizing in any mode, keeps the central region of this size. A smaller image is padded.
        live center_crop_size: Option<[u32; 2]> = None, 1..=SOURCE_SIDE;
        /// How the central crop's offset is rounded. torchvision's is `half_even`. Transformers' is `floor` with Pillow, and
        /// `toward_zero` with torchvision.
        live crop_rounding: Rounding = Rounding::HalfEven;
        /// After resizing and cropping, pads the tensor to at least this size.
        live pad_to_size: Option<[u32; 2]> = None, 1..=SOURCE_SIDE;
        /// After resizing and cropping, pads each side up to a multiple of this. 0 for any size.
        live pad_to_multiple: u32 = 0, 0..=SOURCE_SIDE;
        /// The resizing filter. For depth the default is `nearest`.
        live(Channels) interpolation: Interpolation = Interpolation::Linear;
        /// The tensor's channels. The source's order comes from its encoding.
        live(Channels) color_order: ColorOrder = ColorOrder::Rgb;
        /// The pixel value of the padding, which is normalised like any other. A list is in the tensor's order.
        /// For depth the default is 0 m.
        live(Channels) pad_value: PadValue = 114.0.into(), 0..=255;
        /// value = (pixel / divide_by - mean) / std, in float32, with the pixel on 0..255 or in metres.
        live(Channels) divide_by: f64 = 1.0;
        /// One value for all channels, or one for each in the tensor's order.
        live(Channels) mean: Vec<f64> = vec![0.0; 3];
        /// One value for all channels, or one for each in the tensor's order.
        live(Channels) std: Vec<f64> = vec![1.0; 3];
        /// The element type. float16 is the float32 value, rounded.
        live dtype: Dtype = Dtype::Float32;
        /// The order of the dimensions.
        live layout: Layout = Layout::Nchw;
        /// Integer types hold round(value / quant_scale) + quant_zero_point, saturated. Ties go to even.
        live quant_scale: f64 = 1.0;
        /// The integer that stands for the value 0.
        live quant_zero_point: i32 = 0, -128..=255;
        /// Whether a rig's cameras are the entries of a batch, or the channels of one entry, as for RGB-D and stereo.
        fixed stack: Stack = Stack::Batch;
        /// A fixed number of entries for every tensor. Fewer are padded, and more are split over several tensors.
        /// 0 puts them all in one.
        fixed batch_size: u32 = 0, 0..=BATCH;
    }
}

impl RecipeOptions {
    pub(crate) fn fixed_size(&self) -> Option<[u32; 2]> {
        let bounds = [self.width, self.height];
        let size = self.central_crop().or(match self.resize_mode {
            // The frame decides how far it shrinks, unless the padding then makes up for that.
            ResizeMode::Letterbox if self.pad_multiple > 0 && self.padded([1, 1]) != self.padded(bounds) => None,
            ResizeMode::Letterbox => Some(bounds),
            ResizeMode::Stretch => Some(bounds.map(|side| self.rounded(side.into()))),
            _ => None,
        });
        size.map(|size| self.padded(size))
    }

    /// A side that would be so many pixels long, after `size_rounding` and `size_multiple`.
    pub(crate) fn rounded(&self, pixels: f64) -> u32 {
        let multiple = self.size_multiple.max(1);
        self.size_rounding.apply(pixels / f64::from(multiple)).max(1) * multiple
    }

    /// The size that is kept of the resized image, whichever parameter gives it.
    pub(crate) fn central_crop(&self) -> Option<[u32; 2]> {
        let is_cropped = self.resize_mode == ResizeMode::ShortestEdge && self.center_crop;
        self.center_crop_size.or(is_cropped.then_some([self.width, self.height]))
    }

    /// This size, after `pad_to_size` and `pad_to_multiple`.
    pub(crate) fn padded(&self, size: [u32; 2]) -> [u32; 2] {
        let least = self.pad_to_size.unwrap_or_default();
        [0, 1].map(|axis| size[axis].max(least[axis]).next_multiple_of(self.pad_to_multiple.max(1)))
    }
}
