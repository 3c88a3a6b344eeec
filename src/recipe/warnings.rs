//! What is valid in a recipe, but probably not meant.

use super::{ChannelKind, Recipe, RecipeOptions, ResizeMode};
use crate::params::Parameters;

impl Recipe {
    /// What is valid here, but probably not meant.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings_of_tensor();
        warnings.extend(self.unused_calibration());
        warnings
    }

    /// The warning for a calibration file that no frame is rectified by.
    pub(crate) fn unused_calibration(&self) -> Option<String> {
        let cameras = self.all_cameras();
        let is_used = |calibration| cameras.iter().any(|it| it.rectify && it.calibration.as_ref() == Some(calibration));
        let all_are_used = cameras.iter().filter_map(|camera| camera.calibration.as_ref()).all(is_used);
        (!all_are_used)
            .then(|| "`camera_info_url` is set, but the frames stay distorted without `rectify: true`".into())
    }

    /// All the warnings but that of an unused calibration.
    pub(crate) fn warnings_of_tensor(&self) -> Vec<String> {
        let RecipeOptions { resize_mode, center_crop, shortest_edge, width, height, .. } = *self.options;
        let mut warnings = Vec::new();
        for (name, _) in self.options.changes_from(&RecipeOptions::default()) {
            if let Some(need) = self.unmet_need_of(&name) {
                warnings.push(format!("`{name}` is set, but has no effect without {need}"));
            }
        }
        if resize_mode == ResizeMode::ShortestEdge && center_crop && shortest_edge < width.min(height) {
            warnings.push(format!(
                "the {width}x{height} crop will be padded, since `shortest_edge` is only {shortest_edge}: raise that too"
            ));
        }
        for layer in self.stated_layers().unwrap_or_default() {
            let normalization = layer.values.normalization;
            let warning = if layer.kind == ChannelKind::Color {
                normalization.warning()
            } else {
                normalization.warning_for_depth()
            };
            warnings.extend(warning.filter(|warning| !warnings.contains(warning)));
        }
        let cameras = self.cameras();
        if self.is_stacked() && cameras.iter().any(|camera| camera.rectify != cameras[0].rectify) {
            warnings.push(
                "only some of the stacked cameras have `rectify`, so the others must come rectified already".into(),
            );
        }
        warnings
    }

    /// Whether another value of this parameter could change the tensor.
    pub(crate) fn depends_on(&self, name: &str) -> bool {
        let options = self.options();
        let may_pad = options.resize_mode == ResizeMode::Letterbox
            || options.central_crop().is_some()
            || options.pad_to_size.is_some()
            || options.pad_to_multiple > 0;
        self.unmet_need_of(name).is_none() && (name != "pad_value" || may_pad)
    }

    /// What this parameter lacks in order to have an effect.
    fn unmet_need_of(&self, name: &str) -> Option<&'static str> {
        use ResizeMode::{Letterbox, NearestScale, ShortestEdge, Stretch, WithinEdges};
        let options = self.options();
        let mode = options.resize_mode;
        let (is_met, need) = match name {
            "input_bits" if options.input_percentiles.is_some() => (false, "empty `input_percentiles`"),
            "input_bits" => (options.input_range.is_none(), "an empty `input_range`"),
            "tile_overlap" | "tile_full_frame" => (options.tile_size.is_some() || self.has_tiles(), "`tile_size`"),
            "width" | "height" => (
                matches!(mode, Letterbox | Stretch | NearestScale) || (mode == ShortestEdge && options.center_crop),
                "a `resize_mode` of fixed size",
            ),
            "pad_multiple" | "allow_upscale" | "size_formula" => (mode == Letterbox, "`resize_mode: letterbox`"),
            "placement" => (
                mode == Letterbox || options.pad_to_size.is_some() || options.pad_to_multiple > 0,
                "`resize_mode: letterbox`, or other padding",
            ),
            "size_rounding" => (
                matches!(mode, Letterbox | WithinEdges | NearestScale) || options.size_multiple > 0,
                "`resize_mode: letterbox`, or `size_multiple`",
            ),
            "shortest_edge" | "longest_edge" => {
                (matches!(mode, ShortestEdge | WithinEdges), "`resize_mode: shortest_edge`")
            }
            "center_crop" => (mode == ShortestEdge, "`resize_mode: shortest_edge`"),
            "crop_rounding" => (options.central_crop().is_some(), "`center_crop`"),
            "quant_scale" | "quant_zero_point" => (options.dtype.integer_range().is_some(), "an integer `dtype`"),
            _ => return None,
        };
        if is_met { None } else { Some(need) }
    }
}
