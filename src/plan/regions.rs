//! The parts of a frame that become entries of their own, each as `[x, y, width, height]`.

use crate::base::limits;
use crate::error::{Error, Result};
use crate::recipe::CameraSettings;

/// SAHI's grid over `area`, row by row, and then the area itself if the camera's settings ask for it.
pub(crate) fn tiles(area: [u32; 4], size: [u32; 2], camera: &CameraSettings) -> Result<Vec<[u32; 4]>> {
    let [left, top, width, height] = area;
    let columns = starts(width, size[0], camera.tile_overlap);
    let rows = starts(height, size[1], camera.tile_overlap);
    let entries = columns.len() * rows.len();
    if entries > limits::ENTRIES {
        return Err(Error::TooManyEntries { entries, most: limits::ENTRIES });
    }
    let tile = |x: u32, y: u32| [left + x, top + y, size[0].min(width), size[1].min(height)];
    let grid = rows.iter().flat_map(|&y| columns.iter().map(move |&x| tile(x, y)));
    Ok(grid.chain(camera.tile_full_frame.then_some(area)).collect())
}

/// The overlap is truncated to whole pixels, and the last tile is moved back inside.
fn starts(length: u32, tile: u32, overlap: f64) -> Vec<u32> {
    let stride = tile - ((overlap * f64::from(tile)) as u32).min(tile - 1);
    let last = length.saturating_sub(tile);
    (0..last).step_by(stride as usize).chain([last]).collect()
}

/// The pixels of the frame that a box `[x1, y1, x2, y2]` touches, if there are any.
pub(crate) fn pixels_under([x1, y1, x2, y2]: [f64; 4], [width, height]: [u32; 2]) -> Option<[u32; 4]> {
    let along = |from: f64, to: f64, side: u32| {
        let (start, end) = (from.floor() as u32, (to.ceil() as u32).min(side));
        if from < to && start < end { Some((start, end - start)) } else { None }
    };
    let (x, width) = along(x1, x2, width)?;
    let (y, height) = along(y1, y2, height)?;
    Some([x, y, width, height])
}

/// The crop, or without one the whole frame of this size.
pub(crate) fn crop_within(crop: Option<[u32; 4]>, [width, height]: [u32; 2]) -> Result<[u32; 4]> {
    let crop @ [x, y, crop_width, crop_height] = crop.unwrap_or([0, 0, width, height]);
    if x + crop_width > width || y + crop_height > height {
        return Err(Error::CropOutside { crop, width, height });
    }
    Ok(crop)
}
