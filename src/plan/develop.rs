//! The passes that make the picture that is then resized: decoding with the camera's levels, and rectifying.
//!
//! Each makes only the pixels that the pass after it reads, and stores them without gaps.

use std::sync::Arc;

use super::map::{Map, Remapping};
use super::pass::{Filter, Pass};
use super::source::{Decoding, Samples, Source};
use super::taps::{Taps, Weights};
use super::target::Elements;
use crate::frame::ColorOrder;
use crate::recipe::CameraSettings;

pub(super) struct Development<'a> {
    pub frame: Source,
    pub camera: &'a CameraSettings,
    pub map: Option<&'a Arc<Map>>,
}

impl Development<'_> {
    fn changes_levels(&self) -> bool {
        self.camera.input_range.is_some() || self.camera.white_balance != [1.0; 3]
    }

    /// These cases are too rare to have a kernel for each filter.
    fn decodes_apart(&self) -> bool {
        let is_remapped = self.map.is_some() && self.frame.decoding != Decoding::Packed;
        self.changes_levels() || self.frame.is_planar_yuv() || is_remapped
    }

    /// What the lanes of the picture hold.
    pub fn order(&self) -> ColorOrder {
        if self.decodes_apart() { ColorOrder::Rgb } else { self.frame.order }
    }

    /// Puts its passes before these, the first of which was planned for the whole picture.
    pub fn precede(&self, passes: &mut Vec<Pass>) {
        if let Some(map) = self.map {
            let rectifying = self.rectify_for(&mut passes[0], map);
            passes.insert(0, rectifying);
        }
        if self.decodes_apart() {
            let decoding = self.decode_for(&mut passes[0]);
            passes.insert(0, decoding);
        }
    }

    fn rectify_for(&self, reader: &mut Pass, map: &Arc<Map>) -> Pass {
        let (columns, rows) = (reader.columns.close_gaps(), reader.rows.close_gaps());
        let filter = Filter::Remap(Remapping::new(map, &columns, &rows));
        let pass = Pass::before_another(self.frame, self.picks([columns, rows]), filter);
        reader.source = pass.result(self.order());
        pass
    }

    fn decode_for(&self, reader: &mut Pass) -> Pass {
        let picks = self.picks(match &mut reader.filter {
            Filter::Remap(Remapping { columns, rows, origin, .. }) => {
                *origin = [columns.start, rows.start];
                [columns.clone().collect(), rows.clone().collect()]
            }
            _ => [reader.columns.close_gaps(), reader.rows.close_gaps()],
        });
        let is_deep = self.frame.is_deep();
        let saturate = self.camera.input_range.is_some();
        let filter = if is_deep { Filter::Float { saturate, rounding_scale: None } } else { Filter::Copy };
        let mut pass = Pass::before_another(self.frame, picks, filter);
        pass.target.elements = Elements::between_passes([self.frame.order, ColorOrder::Rgb], is_deep);
        reader.source = pass.result(ColorOrder::Rgb);

        // 8-bit levels change by a table as they are stored, and floats by a product as they are read.
        match &mut reader.source.decoding {
            Decoding::Deep { samples, .. } if self.camera.white_balance != [1.0; 3] => {
                *samples = Samples {
                    gain: self.camera.white_balance.map(|gain| gain as f32),
                    range: [0.0, 255.0],
                    ..*samples
                };
            }
            Decoding::Packed if self.changes_levels() => {
                *pass.target.elements.table = self.camera.white_balance.map(|gain| self.levels(gain));
                pass.target.elements.is_plain = false;
            }
            _ => {}
        }
        pass
    }

    fn picks(&self, indices: [Vec<u32>; 2]) -> [Taps; 2] {
        indices.map(|indices| Taps::identity(indices, Weights::new(self.frame.is_deep())))
    }

    /// What each 8-bit level becomes, with `input_range` and then this gain.
    fn levels(&self, gain: f64) -> [u32; 256] {
        let [low, high] = self.camera.input_range.unwrap_or([0.0, 255.0]);
        let rounded = |level: f64| level.round_ties_even().clamp(0.0, 255.0);
        std::array::from_fn(|level| rounded(rounded((level as f64 - low) * 255.0 / (high - low)) * gain) as u32)
    }
}
