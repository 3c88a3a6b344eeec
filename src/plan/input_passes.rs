//! The passes that make the picture that is then resized: decoding with the camera's levels, and rectifying.
//!
//! Each makes only the pixels that the pass after it reads, and stores them without gaps. So each is planned after
//! that reader, whose source and taps it then changes.

use std::sync::Arc;

use super::map::{Map, Remapping};
use super::pass::{Filter, Pass};
use super::source::{Decoding, Source};
use super::taps::Taps;
use super::target::Elements;
use crate::frame::ColorOrder;
use crate::recipe::CameraSettings;

/// Whether the frame is decoded by a pass of its own. These cases are too rare to have a kernel for each filter.
pub(super) fn needs_decoding_pass(frame: &Source, camera: &CameraSettings, is_rectified: bool) -> bool {
    changes_levels(camera) || frame.is_planar_yuv() || (is_rectified && frame.decoding != Decoding::Packed)
}

fn changes_levels(camera: &CameraSettings) -> bool {
    camera.input_range.is_some() || camera.white_balance != [1.0; 3]
}

pub(super) fn rectifying_pass(frame: Source, map: &Arc<Map>, reader: &mut Pass) -> Pass {
    let (columns, rows) = (reader.columns.close_gaps(), reader.rows.close_gaps());
    let filter = Filter::Remap(Remapping::new(map, &columns, &rows));
    let pass = picking(frame, [columns, rows], filter);
    reader.source = pass.result(reader.source.order);
    pass
}

pub(super) fn decoding_pass(frame: Source, camera: &CameraSettings, reader: &mut Pass) -> Pass {
    let indices = match &mut reader.filter {
        Filter::Remap(Remapping { columns, rows, origin, .. }) => {
            *origin = [columns.start, rows.start];
            [columns.clone().collect(), rows.clone().collect()]
        }
        _ => [reader.columns.close_gaps(), reader.rows.close_gaps()],
    };
    let saturate = camera.input_range.is_some();
    let filter = if frame.is_deep() { Filter::Float { saturate, rounding_scale: None } } else { Filter::Copy };
    let mut pass = picking(frame, indices, filter);
    pass.target.elements = Elements::between_passes(frame.order, frame.is_deep());
    reader.source = pass.result(ColorOrder::Rgb);

    // 8-bit levels change by a table as they are stored, and floats by a product as they are read.
    match &mut reader.source.decoding {
        Decoding::Deep { samples, .. } if camera.white_balance != [1.0; 3] => {
            samples.gain = camera.white_balance.map(|gain| gain as f32);
            samples.range = [0.0, 255.0];
        }
        Decoding::Packed if changes_levels(camera) => {
            *pass.target.elements.table = camera.white_balance.map(|gain| level_table(camera, gain));
            pass.target.elements.is_plain = false;
        }
        _ => {}
    }
    pass
}

/// A pass that takes these columns and rows, each with a single tap.
pub(super) fn picking(frame: Source, indices: [Vec<u32>; 2], filter: Filter) -> Pass {
    let taps = indices.map(|indices| Taps::identity(indices, frame.is_deep()));
    Pass::intermediate(frame, taps, filter)
}

/// What each 8-bit level becomes, with `input_range` and then this gain.
fn level_table(camera: &CameraSettings, gain: f64) -> [u32; 256] {
    let [low, high] = camera.input_range.unwrap_or([0.0, 255.0]);
    let rounded = |level: f64| level.round_ties_even().clamp(0.0, 255.0);
    std::array::from_fn(|level| rounded(rounded((level as f64 - low) * 255.0 / (high - low)) * gain) as u32)
}
