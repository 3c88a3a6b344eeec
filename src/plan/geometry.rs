//! Sizes, offsets and their rounding: where a frame goes in its tensor.

use super::regions;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::size::resized_size;
use crate::error::Result;
use crate::recipe::{CameraSettings, Flip, Placement, RecipeOptions, ResizeMode, Rotation, Rounding};

/// Where a frame lies in a tensor. "Source" is the frame as the camera sent it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[repr(C)]
pub struct Letterbox {
    /// Zero for a batch entry that has no frame.
    pub source_width: u32,
    /// Zero for a batch entry that has no frame.
    pub source_height: u32,
    /// The width of the part of the tensor that shows the image.
    pub content_width: u32,
    /// The height of the part of the tensor that shows the image.
    pub content_height: u32,
    /// Columns of padding before the content.
    pub pad_left: u32,
    /// Rows of padding before the content.
    pub pad_top: u32,
    /// Resized size over size before, along the tensor's x axis.
    pub scale_x: f64,
    /// Resized size over size before, along the tensor's y axis.
    pub scale_y: f64,
    /// Row-major 2x3 matrix from tensor (x, y, 1) to source (x, y), with crop, rotation and flip
    /// included. Pixel (0, 0) spans 0..1, as box corners do.
    pub to_source: [f64; 6],
}

impl Letterbox {
    /// Where a point of the tensor lies in the source.
    pub fn point_to_source(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [a, b, c, d, e, f] = self.to_source;
        [a * x + b * y + c, d * x + e * y + f]
    }

    /// A box `[x1, y1, x2, y2]` in the source, with its corners sorted and clipped to the frame.
    pub fn box_to_source(&self, [x1, y1, x2, y2]: [f64; 4]) -> [f64; 4] {
        let ([x1, y1], [x2, y2]) = (self.point_to_source([x1, y1]), self.point_to_source([x2, y2]));
        let clip_x = |x: f64| x.clamp(0.0, self.source_width.into());
        let clip_y = |y: f64| y.clamp(0.0, self.source_height.into());
        [clip_x(x1.min(x2)), clip_y(y1.min(y2)), clip_x(x1.max(x2)), clip_y(y1.max(y2))]
    }

    /// The inverse of `to_source`, but between pixel centres, as camera matrices count.
    pub fn source_pixels_to_tensor(&self) -> [f64; 6] {
        let [a, b, _, d, e, _] = self.to_source;
        let [x, y] = self.point_to_source([0.5, 0.5]).map(|corner_based| corner_based - 0.5);
        let [a, b, d, e] = [e, -b, -d, a].map(|cofactor| cofactor / (a * e - b * d));
        [a, b, -(a * x + b * y), d, e, -(d * x + e * y)]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TensorAxis {
    X,
    Y,
}

/// One of the tensor's two axes, and the source axis that feeds it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AxisGeometry {
    /// The cropped range of source pixels.
    pub origin: u32,
    pub length: u32,
    /// Whether the tensor runs through that range backwards.
    pub reversed: bool,
    /// The range's length after resizing, of which `content` pixels are kept after the first `skipped`.
    pub resized: u32,
    pub skipped: u32,
    pub content: u32,
    /// Where the content starts among the tensor's `extent` pixels.
    pub pad: u32,
    pub extent: u32,
}

impl AxisGeometry {
    pub fn is_resized(&self) -> bool {
        self.resized != self.length
    }

    /// The tensor's pixels that show the image.
    pub fn shown(&self) -> Range<usize> {
        self.pad as usize..(self.pad + self.content) as usize
    }

    fn resize(&mut self, resized: u32) {
        (self.resized, self.content, self.extent) = (resized, resized, resized);
    }

    fn pad_to(&mut self, extent: u32, placement: Placement) {
        self.pad += match placement {
            Placement::TopLeft => 0,
            Placement::Center => (extent - self.extent) / 2,
            Placement::BottomRight => extent - self.extent,
        };
        self.extent = extent;
    }

    fn letterbox(&mut self, bound: u32, options: &RecipeOptions) {
        let multiple = options.size_multiple.max(1);
        self.resize(self.resized.min(bound / multiple * multiple));
        let slack = bound - self.content;
        let padding = if options.pad_multiple == 0 { slack } else { slack % options.pad_multiple };
        self.pad_to(self.content + padding, options.placement);
    }

    fn crop_center(&mut self, extent: u32, rounding: Rounding) {
        (self.content, self.extent) = (self.resized.min(extent), extent);
        self.skipped = rounding.apply(f64::from(self.resized - self.content) / 2.0);
        // torchvision pads before it crops; Transformers crops at a negative offset, rounded down.
        let padding = extent - self.content;
        self.pad = if rounding == Rounding::Floor { padding.div_ceil(2) } else { padding / 2 };
    }

    /// The slope and offset for which source = slope * tensor + offset.
    fn line_to_source(&self) -> (f64, f64) {
        let slope = f64::from(self.length) / f64::from(self.resized);
        let offset = (f64::from(self.skipped) - f64::from(self.pad)) * slope;
        match self.reversed {
            false => (slope, f64::from(self.origin) + offset),
            true => (-slope, f64::from(self.origin + self.length) - offset),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry {
    pub source_size: [u32; 2],
    pub x: AxisGeometry,
    pub y: AxisGeometry,
    /// Whether the tensor's x axis runs along the source's y axis.
    pub transposed: bool,
}

impl Geometry {
    pub fn new(
        options: &RecipeOptions,
        camera: &CameraSettings,
        source_size: [u32; 2],
        crop: Option<[u32; 4]>,
    ) -> Result<Self> {
        let [left, top, crop_width, crop_height] = regions::crop_within(crop, source_size)?;
        let columns = AxisGeometry { origin: left, length: crop_width, ..AxisGeometry::default() };
        let rows = AxisGeometry { origin: top, length: crop_height, ..AxisGeometry::default() };
        let transposed = matches!(camera.rotate, Rotation::Quarter | Rotation::ThreeQuarters);
        let (mut x, mut y) = if transposed { (rows, columns) } else { (columns, rows) };
        x.reversed = matches!(camera.rotate, Rotation::Quarter | Rotation::Half) ^ (camera.flip == Flip::Horizontal);
        y.reversed =
            matches!(camera.rotate, Rotation::Half | Rotation::ThreeQuarters) ^ (camera.flip == Flip::Vertical);

        let [resized_width, resized_height] = resized_size([x.length, y.length], options);
        x.resize(resized_width);
        y.resize(resized_height);
        if options.resize_mode == ResizeMode::Letterbox {
            x.letterbox(options.width, options);
            y.letterbox(options.height, options);
        }
        if let Some([width, height]) = options.central_crop() {
            x.crop_center(width, options.crop_rounding);
            y.crop_center(height, options.crop_rounding);
        }
        let [padded_width, padded_height] = options.padded([x.extent, y.extent]);
        x.pad_to(padded_width, options.placement);
        y.pad_to(padded_height, options.placement);
        Ok(Self { source_size, x, y, transposed })
    }

    pub fn letterbox(&self) -> Letterbox {
        let Self { source_size: [source_width, source_height], x, y, transposed } = *self;
        let (x_slope, x_offset) = x.line_to_source();
        let (y_slope, y_offset) = y.line_to_source();
        Letterbox {
            source_width,
            source_height,
            content_width: x.content,
            content_height: y.content,
            pad_left: x.pad,
            pad_top: y.pad,
            scale_x: f64::from(x.resized) / f64::from(x.length),
            scale_y: f64::from(y.resized) / f64::from(y.length),
            to_source: match transposed {
                false => [x_slope, 0.0, x_offset, 0.0, y_slope, y_offset],
                true => [0.0, y_slope, y_offset, x_slope, 0.0, x_offset],
            },
        }
    }
}
