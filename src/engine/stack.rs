//! `stack: channels`: what must hold before several cameras' frames are laid on top of each other.

use super::batch::PlannedEntry;
use super::entry::{Entry, Selection};
use crate::error::{Error, Result};
use crate::params::shortened;
use crate::plan::Letterbox;
use crate::recipe::{CameraInfo, Recipe};

const ALIGN: &str = "read the driver's aligned depth, such as RealSense's `aligned_depth_to_color/image_raw`, or \
    depth_image_proc's `depth_registered`";

pub(super) struct StackedCameras<'a> {
    pub cameras: usize,
    pub has_color: bool,
    /// The first boxes or region that were given.
    selection: Selection<'a>,
}

impl<'a> StackedCameras<'a> {
    pub fn new(recipe: &Recipe, entries: &[Entry<'a>]) -> Result<Self> {
        if recipe.is_for_rig() && entries.len() != recipe.cameras().len() {
            let (cameras, frames) = (recipe.cameras().len(), entries.len());
            return Err(Error::Stack(format!("there are {cameras} cameras and {frames} frames: give one for each")));
        }
        if let Some(place) = entries.iter().position(Entry::is_missing) {
            return Err(missing(place));
        }
        let views = entries.iter().enumerate().map(|(place, entry)| View::of(recipe, place, entry));
        let (depths, colors): (Vec<_>, Vec<_>) = views.partition(|view| view.is_depth);
        depths.iter().try_for_each(|depth| depth.check_is_aligned(&colors))?;
        let chosen = entries.iter().map(|entry| entry.selection).find(|it| !matches!(it, Selection::CropOrTiles));
        Ok(Self {
            cameras: entries.len(),
            has_color: !colors.is_empty(),
            selection: chosen.unwrap_or(Selection::CropOrTiles),
        })
    }

    /// Boxes that are given for one camera are for all.
    pub fn selection_of(&self, entry: &Entry<'a>) -> Selection<'a> {
        if let Selection::CropOrTiles = entry.selection { self.selection } else { entry.selection }
    }

    /// `entries` are those of one camera after another. An entry has one letterbox, so all must have the same.
    pub fn check(&self, entries: &[Option<PlannedEntry>]) -> Result<()> {
        let letterboxes = |place: usize| {
            let own = entries.iter().flatten().filter(move |entry| entry.frame == Some(place));
            own.map(PlannedEntry::letterbox)
        };
        if entries.iter().any(Option::is_none) {
            return Err(missing((0..self.cameras).find(|&place| letterboxes(place).next().is_none()).unwrap_or(0)));
        }
        let Some(other) = (1..self.cameras).find(|&place| !letterboxes(place).eq(letterboxes(0))) else {
            return Ok(());
        };
        let size = |place| {
            let with_frame = letterboxes(place).find(|letterbox| letterbox.source_width > 0);
            with_frame.map(|Letterbox { source_width, source_height, .. }| format!("{source_width}x{source_height}"))
        };
        Err(Error::Stack(match (size(0), size(other)) {
            (Some(first), Some(found)) if first != found => format!(
                "camera{other} sends {found} and camera0 {first}, so their pixels do not show the same things: give \
                 them one size. For depth, {ALIGN}"
            ),
            _ => format!(
                "camera{other} has another `crop`, `rotate`, `flip`, tiles or boxes than camera0: make them alike"
            ),
        }))
    }
}

fn missing(place: usize) -> Error {
    Error::Stack(format!("camera{place} has no usable frame, and an entry needs one from each camera"))
}

/// What is known of where a frame was taken from.
struct View<'e> {
    place: usize,
    is_depth: bool,
    frame_id: &'e str,
    rectified_by: Option<&'e CameraInfo>,
}

impl<'e> View<'e> {
    fn of(recipe: &'e Recipe, place: usize, entry: &'e Entry) -> Self {
        let settings = entry.settings(recipe, place);
        let rectified_by = entry.rectified_by(settings).map(|calibration| calibration.info());
        Self {
            place,
            is_depth: entry.is_depth(settings),
            frame_id: entry.frame_id.trim_start_matches('/'),
            rectified_by,
        }
    }

    /// A depth sensor has its own lens, and its frames often have the colour camera's size. Aligned depth has been
    /// projected into a colour camera, and so has that one's `frame_id` and camera matrix.
    fn check_is_aligned(&self, colors: &[Self]) -> Result<()> {
        let Some(first) = colors.first() else { return Ok(()) };
        if colors.iter().any(|color| self.difference_from(color).is_none()) {
            return Ok(());
        }
        let (place, difference) = (self.place, self.difference_from(first).unwrap_or_default());
        Err(Error::Stack(format!(
            "camera{place}'s depth is not aligned to camera{}, since {difference}: {ALIGN}",
            first.place
        )))
    }

    fn difference_from(&self, color: &Self) -> Option<String> {
        if !self.frame_id.is_empty() && !color.frame_id.is_empty() && self.frame_id != color.frame_id {
            let [ours, theirs] = [self.frame_id, color.frame_id].map(shortened);
            return Some(format!("its frame_id is {ours:?} and not {theirs:?}"));
        }
        let [ours, theirs] = [self.rectified_by?, color.rectified_by?].map(rectified_matrix);
        let are_alike = ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() < 0.5);
        (!are_alike).then(|| format!("its focal lengths and centre are {ours:.1?} and not {theirs:.1?}"))
    }
}

/// fx, fy, cx and cy. A frame without distortion is left as it is.
fn rectified_matrix(info: &CameraInfo) -> [f64; 4] {
    if info.has_distortion() {
        [0, 5, 2, 6].map(|index| info.p[index])
    } else {
        [0, 4, 2, 5].map(|index| info.k[index])
    }
}
