//! What Ultralytics does to an image before it predicts with one of its exports.

use super::{Imported, OnnxModel, Result, refuse};
use crate::params::shortened;
use crate::recipe::{Interpolation, Placement, RecipeOptions, ResizeMode, Rounding};

impl OnnxModel {
    fn text(&self, key: &str) -> &str {
        self.metadata.get(key).map_or("", String::as_str)
    }

    /// What a free width and height must be a multiple of, if the model says so.
    pub(super) fn stride(&self) -> Option<u32> {
        self.text("stride").parse().ok().filter(|&stride| stride > 0 && self.text("task") != "classify")
    }
}

/// Nothing, unless Ultralytics exported the model.
pub(super) fn import(model: &OnnxModel) -> Result<Option<Imported>> {
    if model.text("author") != "Ultralytics" {
        return Ok(None);
    }
    let input = &model.input;
    // Ultralytics rounds the size up to the stride before it predicts.
    let rounded = |side: u32| side.checked_next_multiple_of(model.stride().unwrap_or(1)).unwrap_or(side);
    let exported_at = serde_json::from_str(model.text("imgsz"));
    let exported_at = exported_at.map(|[height, width]: [u32; 2]| (rounded(width), rounded(height)));
    let Some((width, height)) = input.width.zip(input.height).or(exported_at.ok()) else {
        return refuse("its metadata has no `imgsz`");
    };
    let stretched =
        RecipeOptions { resize_mode: ResizeMode::Stretch, width, height, divide_by: 255.0, ..Default::default() };
    // Older exports do not name their head.
    let is_rt_detr = match model.text("head") {
        "" => model.text("description").to_lowercase().replace('-', "").contains("rtdetr"),
        head => head == "RTDETRDecoder",
    };
    let task = model.text("task");
    let options = match task {
        "detect" if is_rt_detr => stretched,
        "depth" => stretched,
        "detect" | "segment" | "pose" | "obb" | "semantic" => RecipeOptions {
            resize_mode: ResizeMode::Letterbox,
            placement: Placement::Center,
            size_rounding: Rounding::HalfEven,
            pad_multiple: model.stride().filter(|_| input.width.or(input.height).is_none()).unwrap_or(0),
            ..stretched
        },
        "classify" if width != height => RecipeOptions { interpolation: Interpolation::PillowBilinear, ..stretched },
        "classify" => RecipeOptions {
            resize_mode: ResizeMode::ShortestEdge,
            shortest_edge: width,
            center_crop: true,
            interpolation: Interpolation::PillowBilinear,
            ..stretched
        },
        _ => {
            return refuse(format!("Ultralytics' task {:?} is unknown", shortened(task)));
        }
    };
    let origin = format!(
        "Equal to Ultralytics' {task} prediction with imgsz=({height}, {width}), for a model whose input is {input}."
    );
    Imported::new(input.adapt(options)?, origin).map(Some)
}
