//! The size that each `resize_mode` gives. The original's order of operations is kept: it decides the last pixel.

use crate::recipe::{RecipeOptions, ResizeMode, Rounding, SizeFormula};

pub(super) fn resized_size(source: [u32; 2], options: &RecipeOptions) -> [u32; 2] {
    let sides @ [width, height] = source.map(f64::from);
    let wanted = [options.width, options.height].map(f64::from);
    let [x_scale, y_scale] = [wanted[0] / width, wanted[1] / height];
    let scaled = |scale: f64| sides.map(|side| side * scale);
    let exact = match options.resize_mode {
        ResizeMode::None => sides,
        ResizeMode::Stretch => wanted,
        ResizeMode::Letterbox if !options.allow_upscale && x_scale.min(y_scale) > 1.0 => sides,
        ResizeMode::Letterbox => match options.size_formula {
            SizeFormula::Multiply => scaled(x_scale.min(y_scale)),
            SizeFormula::Divide => sides.map(|side| side / (width / wanted[0]).max(height / wanted[1])),
        },
        ResizeMode::NearestScale if (1.0 - x_scale).abs() < (1.0 - y_scale).abs() => scaled(x_scale),
        ResizeMode::NearestScale => scaled(y_scale),
        ResizeMode::WithinEdges => {
            let longest = if options.longest_edge == 0 { f64::INFINITY } else { options.longest_edge.into() };
            scaled((longest / width.max(height)).min(f64::from(options.shortest_edge) / width.min(height)))
        }
        ResizeMode::ShortestEdge => by_shortest_edge(sides, options),
    };
    exact.map(|side| options.rounded(side))
}

/// Transformers' rule, which gives whole pixels.
fn by_shortest_edge(sides @ [width, height]: [f64; 2], options: &RecipeOptions) -> [f64; 2] {
    let (short, long) = (width.min(height), width.max(height));
    let [wanted, longest] = [options.shortest_edge, options.longest_edge].map(f64::from);
    let is_limited = longest > 0.0 && long / short * wanted > longest;
    let exact = if is_limited { longest * short / long } else { wanted };
    let (new_short, new_long) = (exact.round_ties_even(), (exact * long / short).floor());
    // YOLOS, the one that rounds down to a multiple, resizes an upright image even if its width stays the same.
    let is_yolos = options.size_multiple > 1 && options.size_rounding == Rounding::Floor;
    let is_upright = width < height;
    if new_short == short && !(is_upright && is_yolos) {
        return sides;
    }
    if is_upright { [new_short, new_long] } else { [new_long, new_short] }
}
