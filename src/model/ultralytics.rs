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

    /// The model's own recipe, if Ultralytics exported it.
    pub(super) fn own_recipe(&self) -> Result<Option<Imported>> {
        if self.text("author") != "Ultralytics" {
            return Ok(None);
        }
        let input = &self.input;
        // Ultralytics rounds the size up to the stride before it predicts.
        let rounded = |side: u32| side.checked_next_multiple_of(self.stride().unwrap_or(1)).unwrap_or(side);
        let [width, height] = match (input.width, input.height, serde_json::from_str::<[u32; 2]>(self.text("imgsz"))) {
            (Some(width), Some(height), _) => [width, height],
            (_, _, Ok([height, width])) => [width, height].map(rounded),
            _ => return refuse("its metadata has no `imgsz`"),
        };
        let is_dynamic = input.width.is_none() && input.height.is_none();
        let stretched =
            RecipeOptions { resize_mode: ResizeMode::Stretch, width, height, divide_by: 255.0, ..Default::default() };
        // Older exports do not name their head.
        let is_rt_detr = match self.text("head") {
            "" => self.text("description").to_lowercase().replace('-', "").contains("rtdetr"),
            head => head == "RTDETRDecoder",
        };
        let task = self.text("task");
        let options = match task {
            "detect" if is_rt_detr => stretched,
            "depth" => stretched,
            "detect" | "segment" | "pose" | "obb" | "semantic" => RecipeOptions {
                resize_mode: ResizeMode::Letterbox,
                placement: Placement::Center,
                size_rounding: Rounding::HalfEven,
                pad_multiple: if is_dynamic { self.stride().unwrap_or(0) } else { 0 },
                ..stretched
            },
            "classify" if width != height => {
                RecipeOptions { interpolation: Interpolation::PillowBilinear, ..stretched }
            }
            "classify" => RecipeOptions {
                resize_mode: ResizeMode::ShortestEdge,
                shortest_edge: width,
                center_crop: true,
                interpolation: Interpolation::PillowBilinear,
                ..stretched
            },
            _ => return refuse(format!("Ultralytics' task {:?} is unknown", shortened(task))),
        };
        let origin = format!(
            "Equal to Ultralytics' {task} prediction with imgsz=({height}, {width}), for a model whose input is {input}."
        );
        Imported::new(input.adapt(options)?, origin).map(Some)
    }
}
