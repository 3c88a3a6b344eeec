//! The specification as code: whole images, one step after another, sharing nothing with the plan.

mod filters;
mod lens;

use self::filters::resize;
use super::generate::Shot;
use crate::*;

type Pixel = [f64; 3];

#[derive(Clone)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    pub pixels: Vec<Pixel>,
}

impl Picture {
    fn new(width: usize, height: usize, pixel: impl Fn(usize, usize) -> Pixel) -> Self {
        Self { width, height, pixels: (0..width * height).map(|n| pixel(n % width, n / width)).collect() }
    }

    pub fn at(&self, x: usize, y: usize) -> Pixel {
        self.pixels[y * self.width + x]
    }

    fn transposed(&self) -> Self {
        Self::new(self.height, self.width, |x, y| self.at(y, x))
    }

    fn mirrored(&self) -> Self {
        Self::new(self.width, self.height, |x, y| self.at(self.width - 1 - x, y))
    }

    fn turned(&self) -> Self {
        self.transposed().mirrored()
    }

    /// Makes each pixel of a row from that row's pixels and their weights.
    fn filter_rows(&self, taps: &[Vec<(usize, f64)>], term: impl Fn(f64) -> f64, finish: impl Fn(f64) -> f64) -> Self {
        Self::new(taps.len(), self.height, |x, y| {
            [0, 1, 2].map(|c| finish(taps[x].iter().map(|&(from, weight)| term(self.at(from, y)[c] * weight)).sum()))
        })
    }
}

fn is_deep(shot: &Shot) -> bool {
    shot.encoding.ends_with("32f") || shot.encoding.ends_with("16")
}

fn is_depth(shot: &Shot) -> bool {
    shot.encoding.starts_with("depth")
}

/// Whether the result has only the camera's own depths.
fn picks_depths(shot: &Shot, options: &RecipeOptions) -> bool {
    is_depth(shot) && options.interpolation.name().contains("nearest")
}

/// Whether every step rounds to 8 bits, so that the result is exact.
pub fn is_exact(shot: &Shot, options: &RecipeOptions) -> bool {
    let name = options.interpolation.name();
    !is_deep(shot) && !name.ends_with("_float") && name != "torch_area"
}

/// The number that is stored at this place in a row.
fn stored(shot: &Shot, index: usize, y: usize) -> f64 {
    let size = if shot.encoding.ends_with("32f") { 4 } else { 1 + usize::from(is_deep(shot)) };
    let bytes = shot.data[y * shot.step as usize + index * size..][..size].iter();
    let push = |bits: u32, byte: &u8| bits << 8 | u32::from(*byte);
    let bits = if shot.big_endian { bytes.fold(0, push) } else { bytes.rev().fold(0, push) };
    if size == 4 { f32::from_bits(bits).into() } else { bits.into() }
}

fn sample(shot: &Shot, options: &RecipeOptions, index: usize, y: usize) -> f64 {
    let number = stored(shot, index, y);
    match shot.encoding {
        _ if !is_deep(shot) => number,
        "depth16" => (number as f32 * options.depth_scale as f32).into(),
        "depth32f" if number.is_finite() && number > 0.0 => number,
        _ if number.is_nan() || is_depth(shot) => 0.0,
        _ if options.input_range.is_some() || shot.encoding.ends_with("32f") => stretched(number, options),
        _ if options.input_bits == 0 => number * 255.0 / 65_535.0,
        _ => (number * 255.0 / (2_f64.powi(options.input_bits as i32) - 1.0)).min(255.0),
    }
}

/// The `input_range` that `input_percentiles` stands for in this frame.
pub fn range_at(shot: &Shot, percentiles: [f64; 2]) -> [f64; 2] {
    let (colors, samples) = match &shot.encoding[..4] {
        "mono" => (1, 1),
        "rgba" | "bgra" => (3, 4),
        _ => (3, 3),
    };
    let in_row = (0..shot.width as usize * samples).filter(|index| index % samples < colors);
    let all = (0..shot.height as usize).flat_map(|y| in_row.clone().map(move |index| stored(shot, index, y)));
    let mut sorted: Vec<f64> = all.filter(|number| number.is_finite()).collect();
    sorted.sort_by(f64::total_cmp);
    let at = |percent: f64| sorted.get((sorted.len().saturating_sub(1) as f64 * (percent / 100.0)) as usize);
    let [low, high] = percentiles.map(|percent| at(percent).copied().unwrap_or(0.0));
    [low, if high > low { high } else { low + 1.0 }]
}

fn stretched(sample: f64, options: &RecipeOptions) -> f64 {
    options.input_range.map_or(sample, |[low, high]| (sample - low) * 255.0 / (high - low))
}

/// `input_range`, whose scaling the samples of a deep frame have had already, and then `white_balance`.
fn with_levels(picture: &Picture, is_deep: bool, options: &RecipeOptions) -> Picture {
    let settled = |level: f64| if is_deep { level } else { level.round_ties_even() }.clamp(0.0, 255.0);
    let level = |mut level: f64, gain: f64| {
        if options.input_range.is_some() {
            level = settled(if is_deep { level } else { stretched(level, options) });
        }
        if options.white_balance == [1.0; 3] { level } else { settled(level * gain) }
    };
    Picture::new(picture.width, picture.height, |x, y| {
        [0, 1, 2].map(|c| level(picture.at(x, y)[c], options.white_balance[c]))
    })
}

fn yuv_pixel(shot: &Shot, matrix: YuvMatrix, x: usize, y: usize) -> Pixel {
    let (step, pair) = (shot.step as usize, x / 2);
    let (row, plane) = (y * step, shot.height as usize * step);
    let [first_plane, second_plane] = [0, plane / 4].map(|start| plane + start + y / 2 * (step / 2) + pair);
    let [luma, u, v] = match shot.encoding {
        "i420" => [row + x, first_plane, second_plane],
        "yv12" => [row + x, second_plane, first_plane],
        "yuyv" | "yuv422_yuy2" => [row + 2 * x, row + 4 * pair + 1, row + 4 * pair + 3],
        "uyvy" | "yuv422" => [row + 2 * x + 1, row + 4 * pair, row + 4 * pair + 2],
        "nv12" => [row + x, plane + y / 2 * step + 2 * pair, plane + y / 2 * step + 2 * pair + 1],
        "nv21" => [row + x, plane + y / 2 * step + 2 * pair + 1, plane + y / 2 * step + 2 * pair],
        _ => [row + x, plane + 2 * row + 2 * x, plane + 2 * row + 2 * x + 1],
    }
    .map(|index| i64::from(shot.data[index]));
    let (black, [k_luma, red_v, green_u, green_v, blue_u]) = match matrix {
        YuvMatrix::Auto | YuvMatrix::Bt601 => (16, [1220542, 1673527, -409993, -852492, 2116026]),
        YuvMatrix::Bt601Full => (0, [1048576, 1470104, -360853, -748826, 1858077]),
        YuvMatrix::Bt709 => (16, [1220945, 1879825, -223607, -558796, 2215014]),
        YuvMatrix::Bt709Full => (0, [1048576, 1651297, -196424, -490864, 1945738]),
    };
    let (luma, u, v) = ((luma - black).max(0) * k_luma + (1 << 19), u - 128, v - 128);
    [red_v * v, green_u * u + green_v * v, blue_u * u].map(|chroma| ((luma + chroma) >> 20).clamp(0, 255) as f64)
}

/// Each colour is the pixel's own sample, or else the mean of that colour's samples around it.
fn bayer_pixel(shot: &Shot, options: &RecipeOptions, x: usize, y: usize) -> Pixel {
    let (x, y) = (x.clamp(1, shot.width as usize - 2), y.clamp(1, shot.height as usize - 2));
    let color_at = |x: usize, y: usize| shot.encoding.as_bytes()["bayer_".len() + y % 2 * 2 + x % 2];
    b"rgb".map(|color| {
        if color_at(x, y) == color {
            return sample(shot, options, x, y);
        }
        let around = (0..9).map(|n| (x + n % 3 - 1, y + n / 3 - 1)).filter(|&(x, y)| color_at(x, y) == color);
        let (sum, count) =
            around.fold((0.0, 0.0), |(sum, count), (x, y)| (sum + sample(shot, options, x, y), count + 1.0));
        if is_deep(shot) { sum / count } else { (sum / count + 0.5_f64).floor() }
    })
}

fn decode(shot: &Shot, options: &RecipeOptions) -> Picture {
    let name = shot.encoding;
    let samples = if name.starts_with("rgba") || name.starts_with("bgra") { 4 } else { 3 };
    Picture::new(shot.width as usize, shot.height as usize, |x, y| match &name[..3] {
        "rgb" => [0, 1, 2].map(|c| sample(shot, options, x * samples + c, y)),
        "bgr" => [2, 1, 0].map(|c| sample(shot, options, x * samples + c, y)),
        "mon" | "dep" => [sample(shot, options, x, y); 3],
        "bay" => bayer_pixel(shot, options, x, y),
        _ => yuv_pixel(shot, options.yuv_matrix, x, y),
    })
}

fn orient(picture: &Picture, options: &RecipeOptions) -> Picture {
    let [left, top, width, height] =
        options.crop.map_or([0, 0, picture.width, picture.height], |crop| crop.map(|n| n as usize));
    let cropped = Picture::new(width, height, |x, y| picture.at(left + x, top + y));
    let turned = (0..options.rotate as u32 / 90).fold(cropped, |picture, _| picture.turned());
    match options.flip {
        Flip::None => turned,
        Flip::Horizontal => turned.mirrored(),
        Flip::Vertical => turned.mirrored().turned().turned(),
    }
}

fn gray(picture: &Picture, is_deep: bool) -> Picture {
    Picture::new(picture.width, picture.height, |x, y| {
        let [r, g, b] = picture.at(x, y);
        let rounded = ((r * 9798.0 + g * 19235.0 + b * 3735.0 + 16384.0) / 32768.0).floor();
        [if is_deep { 0.299 * r + 0.587 * g + 0.114 * b } else { rounded }; 3]
    })
}

fn round(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::Floor => value.floor(),
        Rounding::HalfEven => value.round_ties_even(),
        Rounding::HalfUp => (value + 0.5).floor(),
        Rounding::Ceil => value.ceil(),
        Rounding::TowardZero => value.trunc(),
    }
}

fn resized_size(picture: &Picture, options: &RecipeOptions) -> [usize; 2] {
    let (w, h) = (picture.width as f64, picture.height as f64);
    let (width, height) = (f64::from(options.width), f64::from(options.height));
    let (short, long, longest) = (w.min(h), w.max(h), f64::from(options.longest_edge));
    let multiple = f64::from(options.size_multiple.max(1));
    let exact = match options.resize_mode {
        ResizeMode::None => [w, h],
        ResizeMode::Stretch => [width, height],
        ResizeMode::Letterbox if options.size_formula == SizeFormula::Divide => {
            let ratio = (h / height).max(w / width);
            let ratio = if options.allow_upscale { ratio } else { ratio.max(1.0) };
            [w / ratio, h / ratio]
        }
        ResizeMode::Letterbox => {
            let ratio = (height / h).min(width / w);
            let ratio = if options.allow_upscale { ratio } else { ratio.min(1.0) };
            [w * ratio, h * ratio]
        }
        ResizeMode::NearestScale => {
            let ratio = if (width / w - 1.0).abs() < (height / h - 1.0).abs() { width / w } else { height / h };
            [w * ratio, h * ratio]
        }
        ResizeMode::WithinEdges => {
            let ratio = f64::from(options.shortest_edge) / short;
            let ratio = if longest > 0.0 { ratio.min(longest / long) } else { ratio };
            [w * ratio, h * ratio]
        }
        ResizeMode::ShortestEdge => {
            let mut size = f64::from(options.shortest_edge);
            if longest > 0.0 && long / short * size > longest {
                size = longest * short / long;
            }
            let is_yolos = multiple > 1.0 && options.size_rounding == Rounding::Floor;
            match size.round_ties_even() {
                rounded if rounded == short && !(is_yolos && w < h) => [w, h],
                rounded if w < h => [rounded, (size * h / w).floor()],
                rounded => [(size * w / h).floor(), rounded],
            }
        }
    };
    let bounds = if options.resize_mode == ResizeMode::Letterbox { [width, height] } else { [f64::MAX; 2] };
    [0, 1].map(|axis| {
        let steps = round(exact[axis] / multiple, options.size_rounding).clamp(1.0, (bounds[axis] / multiple).floor());
        (steps * multiple) as usize
    })
}

/// The frame in RGB on 0..255, decoded, rectified, oriented and resized.
pub fn resized(shot: &Shot, options: &RecipeOptions) -> Picture {
    let mut picture = with_levels(&decode(shot, options), is_deep(shot), options);
    if options.rectify {
        picture = lens::rectify(
            &picture,
            shot.calibration.as_ref().unwrap().info(),
            !is_deep(shot),
            picks_depths(shot, options),
        );
    }
    picture = orient(&picture, options);
    if options.color_order == ColorOrder::Gray && !is_depth(shot) {
        picture = gray(&picture, is_deep(shot));
    }
    resize(&picture, resized_size(&picture, options), options.interpolation, is_exact(shot, options))
}

/// The tensor's length along one axis, and where the resized image starts in it.
fn place(resized: usize, axis: usize, options: &RecipeOptions) -> (usize, i64) {
    let (resized, wanted) = (resized as i64, i64::from([options.width, options.height][axis]));
    let before = |padding: i64| match options.placement {
        Placement::TopLeft => 0,
        Placement::Center => padding / 2,
        Placement::BottomRight => padding,
    };
    let cropped = |side: i64| match side - resized {
        slack if slack > 0 && options.crop_rounding == Rounding::HalfEven => (side, slack / 2),
        slack => (side, -round(-slack as f64 / 2.0, options.crop_rounding) as i64),
    };
    let (length, start) = match (options.center_crop_size, options.resize_mode) {
        (Some(size), _) => cropped(size[axis].into()),
        (None, ResizeMode::ShortestEdge) if options.center_crop => cropped(wanted),
        (None, ResizeMode::Letterbox) => {
            let slack = wanted - resized;
            let padding = if options.pad_multiple > 0 { slack % i64::from(options.pad_multiple) } else { slack };
            (resized + padding, before(padding))
        }
        _ => (resized, 0),
    };
    let least = length.max(options.pad_to_size.map_or(0, |size| size[axis].into()));
    let padded = (least..).find(|side| side % i64::from(options.pad_to_multiple.max(1)) == 0).unwrap();
    (padded as usize, start + before(padded - length))
}

/// The part of the tensor that the central crop keeps, along one axis. Beyond it, a resized image is cut off.
fn shown(resized: usize, axis: usize, options: &RecipeOptions) -> std::ops::Range<i64> {
    let unpadded = RecipeOptions { pad_to_size: None, pad_to_multiple: 0, ..options.clone() };
    let ((length, start), (_, padded_start)) = (place(resized, axis, &unpadded), place(resized, axis, options));
    padded_start - start..padded_start - start + length as i64
}

fn element(level: f64, channel: usize, options: &RecipeOptions) -> f32 {
    let of = |values: &[f64]| values[channel % values.len()] as f32;
    let value = (level as f32 / options.divide_by as f32 - of(&options.mean)) / of(&options.std);
    let quantized = (value / options.quant_scale as f32).round_ties_even() + options.quant_zero_point as f32;
    match options.dtype {
        Dtype::Float32 => value,
        Dtype::Float16 => half::f16::from_f32(value).to_f32(),
        Dtype::Uint8 => quantized.clamp(0.0, 255.0),
        Dtype::Int8 => quantized.clamp(-128.0, 127.0),
    }
}

/// Asserts that `tensor` is exactly the reference's, or within 0.01 of a level where nothing rounds to 8 bits.
pub fn check(shot: &Shot, options: &RecipeOptions, tensor: &Tensor) {
    let picture = resized(shot, options);
    let (width, left) = place(picture.width, 0, options);
    let (height, top) = place(picture.height, 1, options);
    let (columns, rows) = (shown(picture.width, 0, options), shown(picture.height, 1, options));
    let channels = options.color_order.channels();
    assert_eq!(tensor.info().entry_shape(), [channels, height, width]);
    let fixed_size = Recipe::new(options.clone()).unwrap().fixed_size();
    assert!(fixed_size.is_none_or(|size| size == [width as u32, height as u32]));

    let tolerance = if is_exact(shot, options) || picks_depths(shot, options) { 0.0 } else { 0.01 };
    for (n, found) in tensor.floats().enumerate() {
        let (channel, pixel) = match options.layout {
            Layout::Nchw => (n / (width * height), n % (width * height)),
            Layout::Nhwc => (n % channels, n / channels),
        };
        let (column, row) = ((pixel % width) as i64, (pixel / width) as i64);
        let (x, y) = ((column - left) as usize, (row - top) as usize);
        let is_content = x < picture.width && y < picture.height && columns.contains(&column) && rows.contains(&row);
        let lane = if options.color_order == ColorOrder::Bgr { 2 - channel } else { channel };
        let level = if is_content { picture.at(x, y)[lane] } else { options.pad_value.0[channel] };
        let [low, high] = [level - tolerance, level + tolerance].map(|level| element(level, channel, options));
        assert!((low..=high).contains(&found), "pixel {pixel}, channel {channel}: {found} is not in {low}..={high}");
    }
}

/// Asserts that `tensor` holds nothing but padding.
pub fn check_padding(options: &RecipeOptions, tensor: &Tensor) {
    let [channels, height, width] = tensor.info().entry_shape();
    for (n, found) in tensor.floats().enumerate() {
        let channel = if options.layout == Layout::Nchw { n / (width * height) } else { n % channels };
        assert_eq!(found, element(options.pad_value.0[channel], channel, options));
    }
}
