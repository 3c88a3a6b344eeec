//! The resizing filters.

use super::Picture;
use crate::Interpolation;

/// For each output, the weights of the pixels that have any.
fn antialiased_taps(from: usize, to: usize, is_cubic: bool) -> Vec<Vec<(usize, f64)>> {
    let scale = from as f64 / to as f64;
    let kernel = |x: f64| match x.abs() {
        x if !is_cubic => (1.0 - x).max(0.0),
        x if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        _ => 0.0,
    };
    let taps = |x: usize| {
        let weight = |pixel: usize| kernel((pixel as f64 - (x as f64 + 0.5) * scale + 0.5) * (1.0 / scale.max(1.0)));
        let total: f64 = (0..from).map(weight).sum();
        (0..from).map(|pixel| (pixel, weight(pixel) / total)).filter(|tap| tap.1 != 0.0).collect()
    };
    (0..to).map(taps).collect()
}

/// Pillow's filters and PyTorch's.
fn resize_antialiased(
    picture: &Picture,
    [width, height]: [usize; 2],
    filter: Interpolation,
    is_exact: bool,
) -> Picture {
    let (is_pillow, is_cubic) = (filter.name().starts_with("pillow"), filter.name().contains("bicubic"));
    let pass = |picture: &Picture, to: usize| {
        if to == picture.width {
            return picture.clone();
        }
        let mut taps = antialiased_taps(picture.width, to, is_cubic);
        let greatest = taps.iter().flatten().map(|tap| tap.1).fold(0.0, f64::max);
        let mut ones = (0..=22).rev().map(|bits| f64::from(1 << bits));
        let one = ones.find(|one| is_pillow || (greatest * one).round() < 32768.0).unwrap();
        if is_exact {
            taps.iter_mut().flatten().for_each(|tap| tap.1 = (tap.1 * one).round() / one);
        }
        let finish = |sum: f64| match sum {
            _ if is_exact => (sum + 0.5).floor().clamp(0.0, 255.0),
            _ if filter.name().ends_with("float") => sum,
            _ => sum.clamp(0.0, 255.0),
        };
        picture.filter_rows(&taps, |term| term, finish)
    };
    let vertical = |picture: &Picture| pass(&picture.transposed(), height).transposed();
    let (columns_removed, rows_removed) = (picture.width as i64 - width as i64, picture.height as i64 - height as i64);
    if is_pillow && rows_removed > 0 && rows_removed > 2 * columns_removed {
        pass(&vertical(picture), width)
    } else {
        vertical(&pass(picture, width))
    }
}

fn opencv_scale(from: usize, to: usize) -> f64 {
    1.0 / (to as f64 / from as f64)
}

/// The pixel before an output, and the weight of the next.
fn opencv_position(x: usize, from: usize, to: usize, is_area: bool) -> (i64, f32) {
    if is_area {
        let before = (x as f64 * opencv_scale(from, to)).floor();
        let past = ((x + 1) as f64 - (before + 1.0) * (to as f64 / from as f64)) as f32;
        return (before as i64, if past <= 0.0 { 0.0 } else { past - past.floor() });
    }
    let position = ((x as f64 + 0.5) * opencv_scale(from, to) - 0.5) as f32;
    (position.floor() as i64, position - position.floor())
}

fn resize_opencv_linear(picture: &Picture, [width, height]: [usize; 2], is_area: bool) -> Picture {
    let taps = |from: usize, to: usize, is_horizontal: bool| -> Vec<_> {
        let pair = |x: usize| {
            let ((before, fraction), last) = (opencv_position(x, from, to, is_area), from as i64 - 1);
            let fraction = if is_horizontal && (before < 0 || before >= last) { 0.0 } else { fraction };
            let tap =
                |index: i64, weight: f32| (index.clamp(0, last) as usize, (weight * 2048.0).round_ties_even().into());
            vec![tap(before, 1.0 - fraction), tap(before + 1, fraction)]
        };
        (0..to).map(pair).collect()
    };
    let wide = picture.filter_rows(&taps(picture.width, width, true), |term| term, |sum| (sum / 16.0).floor());
    let vertical = taps(picture.height, height, false);
    wide.transposed()
        .filter_rows(&vertical, |term| (term / 65536.0).floor(), |sum| ((sum + 2.0) / 4.0).floor())
        .transposed()
}

/// Each pixel of a row as a float32 sum, in the order of its taps.
fn sum_in_float32(picture: &Picture, to: usize, taps: impl Fn(usize, usize, usize) -> Vec<(usize, f64)>) -> Picture {
    let taps: Vec<_> = (0..to).map(|x| taps(x, picture.width, to)).collect();
    Picture::new(to, picture.height, |x, y| {
        let term = |&(from, weight): &(usize, f64), c: usize| picture.at(from, y)[c] as f32 * weight as f32;
        [0, 1, 2].map(|c| taps[x].iter().map(|tap| term(tap, c)).sum::<f32>().into())
    })
}

/// Along the rows, then down them, and then each sum times `scale` to a level.
fn resize_in_float32(
    picture: &Picture,
    [width, height]: [usize; 2],
    taps: impl Fn(usize, usize, usize) -> Vec<(usize, f64)>,
    scale: f32,
) -> Picture {
    let sums = sum_in_float32(&sum_in_float32(picture, width, &taps).transposed(), height, &taps).transposed();
    let level = |sum: f64| (sum as f32 * scale).round_ties_even().clamp(0.0, 255.0).into();
    Picture::new(width, height, |x, y| sums.at(x, y).map(level))
}

fn integer_cubic_taps(x: usize, from: usize, to: usize) -> Vec<(usize, f64)> {
    let (before, t) = opencv_position(x, from, to, false);
    let first = ((-0.75 * (t + 1.0) + 3.75) * (t + 1.0) - 6.0) * (t + 1.0) + 3.0;
    let [second, third] = [t, 1.0 - t].map(|t| (1.25 * t - 2.25) * t * t + 1.0);
    let taps = [(2, 1.0 - first - second - third), (1, third), (0, second), (-1, first)];
    let index = |offset: i64| (before + offset).clamp(0, from as i64 - 1) as usize;
    taps.map(|(offset, weight)| (index(offset), (weight * 2048.0).round_ties_even().into())).into()
}

fn cubic_taps(x: usize, from: usize, to: usize) -> Vec<(usize, f64)> {
    let position = (x as f64 + 0.5) * from as f64 / to as f64 - 0.5;
    let weight = |t: f64| match t {
        ..1.0 => 1.25 * t.powi(3) - 2.25 * t.powi(2) + 1.0,
        _ => -0.75 * t.powi(3) + 3.75 * t.powi(2) - 6.0 * t + 3.0,
    };
    let indices = (-1..3).map(|offset| position.floor() + f64::from(offset));
    indices.map(|index| (index.max(0.0) as usize, weight((index - position).abs()))).collect()
}

/// How much of each pixel the output covers, unless that is next to nothing.
fn area_taps(x: usize, from: usize, to: usize) -> Vec<(usize, f64)> {
    let scale = opencv_scale(from, to);
    let start = x as f64 * scale;
    let covered = |n: usize| (n, (start + scale).min((n + 1) as f64) - start.max(n as f64));
    let taps = (start as usize..from.min((start + scale) as usize + 1)).map(covered).filter(|tap| tap.1 > 1e-3);
    taps.map(|(n, share)| (n, share / scale.min(from as f64 - start))).collect()
}

fn shrink_by_area(picture: &Picture, size @ [width, height]: [usize; 2]) -> Picture {
    let (across, down) = (opencv_scale(picture.width, width), opencv_scale(picture.height, height));
    let block = |x: usize, from: usize, to: usize| (0..from / to).map(|n| (x * from / to + n, 1.0)).collect();
    match [across, down] {
        [2.0, 2.0] => Picture::new(width, height, |x, y| {
            let sum = |c: usize| (0..4).map(|n| picture.at(2 * x + n % 2, 2 * y + n / 2)[c]).sum::<f64>();
            [0, 1, 2].map(|c| ((sum(c) + 2.0) / 4.0).floor())
        }),
        scales if scales.map(f64::fract) == [0.0; 2] => {
            resize_in_float32(picture, size, block, 1.0 / (across * down) as f32)
        }
        _ => resize_in_float32(picture, size, area_taps, 1.0),
    }
}

pub fn resize(
    picture: &Picture,
    size @ [width, height]: [usize; 2],
    interpolation: Interpolation,
    is_exact: bool,
) -> Picture {
    let shrinks = width <= picture.width && height <= picture.height;
    let taps_of = |x: usize, from: usize, to: usize| match interpolation {
        Interpolation::Nearest => vec![((x as f64 * (1.0 / (to as f64 / from as f64))) as usize, 1.0)],
        Interpolation::NearestFloat32 => vec![((x as f32 * (from as f32 / to as f32)) as usize, 1.0)],
        Interpolation::PillowNearest => {
            let step = from as f64 / to as f64;
            vec![((0..x).fold(step / 2.0, |position, _| position + step) as usize, 1.0)]
        }
        Interpolation::NearestExact => {
            let center = (x as f64 + 0.5) * f64::from(from as f32 / to as f32);
            vec![(if width + height <= 128 { center as f32 } else { (center - 0.5) as f32 + 0.5 } as usize, 1.0)]
        }
        Interpolation::TorchArea => {
            let touched: Vec<_> = (0..from).filter(|n| (n + 1) * to > x * from && n * to < (x + 1) * from).collect();
            touched.iter().map(|&n| (n, 1.0 / touched.len() as f64)).collect()
        }
        Interpolation::Cubic | Interpolation::CubicFloat => cubic_taps(x, from, to),
        Interpolation::Area if shrinks => area_taps(x, from, to),
        Interpolation::Area => {
            let (before, fraction) = opencv_position(x, from, to, true);
            vec![(before as usize, 1.0 - f64::from(fraction)), (before as usize + 1, fraction.into())]
        }
        _ => {
            let position = ((x as f64 + 0.5) * from as f64 / to as f64 - 0.5).max(0.0);
            vec![(position as usize, 1.0 - position.fract()), (position as usize + 1, position.fract())]
        }
    };
    let pass = |picture: &Picture, to: usize| {
        let taps = |x| taps_of(x, picture.width, to).iter().map(|tap| (tap.0.min(picture.width - 1), tap.1)).collect();
        picture.filter_rows(&(0..to).map(taps).collect::<Vec<_>>(), |term| term, |sum| sum).transposed()
    };
    match interpolation {
        filter if ["bilinear", "bicubic"].iter().any(|kernel| filter.name().contains(kernel)) => {
            resize_antialiased(picture, size, filter, is_exact)
        }
        Interpolation::Linear if is_exact => resize_opencv_linear(picture, size, false),
        Interpolation::Area if is_exact && shrinks => shrink_by_area(picture, size),
        Interpolation::Area if is_exact => resize_opencv_linear(picture, size, true),
        Interpolation::Cubic if is_exact => resize_in_float32(picture, size, integer_cubic_taps, 0.5_f32.powi(22)),
        Interpolation::Cubic => {
            let sums = pass(&pass(picture, width), height);
            Picture::new(width, height, |x, y| sums.at(x, y).map(|level| level.clamp(0.0, 255.0)))
        }
        _ => pass(&pass(picture, width), height),
    }
}
