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
    let is_clamped_as_read = matches!(frame.decoding, Decoding::Deep { .. });
    (camera.input_range.is_some() && !is_clamped_as_read)
        || frame.is_deep_for_its_range(camera)
        || is_balanced(camera)
        || (is_rectified && frame.decoding != Decoding::Packed)
}

fn is_balanced(camera: &CameraSettings) -> bool {
    camera.white_balance != [1.0; 3]
}

/// The source that a decoding pass will leave, at the frame's full size. Its unread pixels are dropped later.
pub(super) fn decoded(frame: Source, camera: &CameraSettings) -> Source {
    let stand_in = decoding(frame, camera, [vec![0], vec![0]]);
    Source { width: frame.width, height: frame.height, ..result_of(&stand_in, camera) }
}

pub(super) fn rectifying_pass(frame: Source, map: &Arc<Map>, reader: &mut Pass) -> Pass {
    let (columns, rows) = (reader.columns.close_gaps(), reader.rows.close_gaps());
    let filter = Filter::Remap(Remapping::new(map, &columns, &rows));
    let pass = picking(frame, [columns, rows], filter, ColorOrder::Rgb);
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
    let mut pass = decoding(frame, camera, indices);
    reader.source = result_of(&pass, camera);

    // 8-bit levels change by a table as they are stored.
    if !frame.is_deep() && (camera.input_range.is_some() || is_balanced(camera)) {
        let values = Arc::make_mut(&mut pass.target.elements.values);
        values.table = camera.white_balance.map(|gain| level_table(camera, gain));
        values.is_plain = false;
    }
    pass
}

/// A pass that decodes these columns and rows. It leaves bytes of an 8-bit frame, and floats of any other.
fn decoding(frame: Source, camera: &CameraSettings, indices: [Vec<u32>; 2]) -> Pass {
    let saturate = camera.input_range.is_some();
    let filter = if frame.is_deep() { Filter::Float { saturate, rounding_scale: None } } else { Filter::Copy };
    let mut pass = picking(frame, indices, filter, frame.order);
    if frame.is_deep_for_its_range(camera) {
        pass.target.elements = Elements::words(frame.order);
    }
    pass
}

/// Floats are balanced by a product as they are read.
fn result_of(decoding_pass: &Pass, camera: &CameraSettings) -> Source {
    let mut result = decoding_pass.result(ColorOrder::Rgb);
    if let Decoding::Deep { samples } = &mut result.decoding
        && is_balanced(camera)
    {
        samples.gain = camera.white_balance.map(|gain| gain as f32);
        samples.range = [0.0, 255.0];
    }
    result
}

/// A pass that takes these columns and rows, each with a single tap. Pixels in this `order` are left as RGB.
pub(super) fn picking(frame: Source, indices: [Vec<u32>; 2], filter: Filter, order: ColorOrder) -> Pass {
    let taps = indices.map(|indices| Taps::identity(indices, frame.is_deep()));
    Pass::intermediate(frame, None, taps, filter, order)
}

/// What each 8-bit level becomes, with `input_range` and then this gain.
fn level_table(camera: &CameraSettings, gain: f64) -> [u32; 256] {
    let [low, high] = camera.input_range.unwrap_or([0.0, 255.0]);
    let rounded = |level: f64| level.round_ties_even().clamp(0.0, 255.0);
    std::array::from_fn(|level| rounded(rounded((level as f64 - low) * 255.0 / (high - low)) * gain) as u32)
}
