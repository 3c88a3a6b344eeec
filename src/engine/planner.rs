//! From frames to batches: each camera's settings, its tiles or boxes, and `batch_size`.

use std::sync::Arc;

use super::Engine;
use super::batch::{Batch, Planned};
use super::cache::Subject;
use super::entry::{Entry, Part};
use crate::backend::Lines;
use crate::base::limits;
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::params::ParameterError;
use crate::plan::{Map, Plan, Source, regions};
use crate::recipe::{Calibration, CameraSettings, Recipe};

/// One entry of a tensor.
#[derive(Default)]
struct Piece<'a> {
    /// Nothing, for one that is all padding. That is planned once the tensor's size is known.
    plan: Option<Arc<Plan>>,
    lines: Lines<'a>,
    frame: Option<usize>,
    cutting: Option<usize>,
}

/// Plans a batch frame by frame, so that a frame which cannot be planned need not cost the others.
pub(crate) struct Planner<'r, 'a> {
    recipe: &'r Recipe,
    pieces: Vec<Piece<'a>>,
    /// The last frame that was cut into regions, with the place at which it first came.
    last_cut: Option<(usize, Frame<'a>, CameraSettings)>,
}

impl<'r, 'a> Planner<'r, 'a> {
    /// Refuses what is wrong with the entries as a whole, before any work is spent on them.
    pub fn new(recipe: &'r Recipe, entries: &[Entry]) -> Result<Self> {
        if entries.len() > recipe.most_entries() {
            return Err(Error::BatchSize(entries.len()));
        }
        if recipe.fixed_size().is_none() && entries.iter().any(|entry| matches!(entry.part, Part::Boxes(_))) {
            return Err(needs_fixed_size());
        }
        let (cameras, frames) = (recipe.cameras().len(), entries.len());
        if ![0, frames].contains(&cameras) && entries.iter().any(|it| it.frame.is_some() && it.goes_by_place()) {
            return Err(Error::CameraCount { cameras, frames });
        }
        check_maps(recipe, entries)?;
        Ok(Self { recipe, pieces: Vec::new(), last_cut: None })
    }

    pub fn add_padding(&mut self) {
        self.pieces.push(Piece::default());
    }

    /// Adds what the entry at this place gives. After an error, nothing has been added.
    pub fn add(&mut self, engine: &mut Engine, place: usize, entry: &Entry<'a>) -> Result<()> {
        let Some(frame) = entry.frame else {
            self.add_padding();
            return Ok(());
        };
        if let Part::Boxes(boxes) = entry.part {
            self.check_room(boxes.len())?;
        }
        let Cut { frame, camera, regions } = Cut::new(entry, frame, entry.settings(self.recipe, place))?;
        let count = regions.as_ref().map_or(1, Vec::len);
        self.check_room(count)?;
        engine.cache.expect(self.pieces.len() + count);

        let source = Source::of_frame(&frame.format(), &camera);
        let mut plan = |camera| engine.cache.plan(self.recipe, Subject::Pixels { camera, source, with_alpha: false });
        let piece = |plan, cutting| Piece { plan, lines: Lines::of(&frame), frame: Some(place), cutting };
        let Some(regions) = regions else {
            self.pieces.push(piece(Some(plan(camera)?), None));
            return Ok(());
        };
        // Regions of one frame share its upload, even where each was given as an entry of its own.
        let first_place = match &self.last_cut {
            Some((first_place, other, settings)) if other.is(&frame) && *settings == camera => *first_place,
            _ => place,
        };
        let mut pieces = Vec::with_capacity(count);
        for region in regions {
            let planned = region.map(|region| plan(CameraSettings { crop: Some(region), ..camera.clone() }));
            pieces.push(piece(planned.transpose()?, Some(first_place)));
        }
        self.pieces.extend(pieces);
        self.last_cut = Some((first_place, frame, camera));
        Ok(())
    }

    fn check_room(&self, more: usize) -> Result<()> {
        let (entries, most) = (self.pieces.len() + more, self.recipe.most_entries());
        if entries > most { Err(Error::TooManyEntries { entries, most }) } else { Ok(()) }
    }

    /// One batch, or as many as `batch_size` makes.
    pub fn finish(self, engine: &mut Engine) -> Result<Vec<Batch<'a>>> {
        let batches = self.into_batches(engine);
        engine.cache.end_batch();
        batches
    }

    /// Gives the error back, and lets the engine drop the maps that were made in vain.
    pub fn abandon(self, engine: &mut Engine, error: Error) -> Result<Vec<Batch<'a>>> {
        engine.cache.end_batch();
        Err(error)
    }

    fn into_batches(mut self, engine: &mut Engine) -> Result<Vec<Batch<'a>>> {
        self.check_room(0)?;
        let recipe = self.recipe;
        let first_size = self.pieces.iter().find_map(|piece| piece.plan.as_ref()).map(|plan| plan.size());
        let size @ [width, height] = first_size.or(recipe.fixed_size()).ok_or_else(needs_fixed_size)?;
        let per_batch = match recipe.options().batch_size as usize {
            0 => self.pieces.len(),
            fixed => fixed,
        };
        if !recipe.fits(per_batch, size) {
            return Err(Error::TensorTooLarge { entries: per_batch, width, height });
        }

        let count = self.pieces.len().div_ceil(per_batch.max(1)).max(1);
        self.pieces.resize_with(count * per_batch, Piece::default);
        let mut entries = Vec::with_capacity(self.pieces.len());
        for (entry, Piece { plan, lines, frame, cutting }) in self.pieces.into_iter().enumerate() {
            let plan = match plan {
                Some(plan) => plan,
                None => engine.cache.plan(recipe, Subject::Nothing { size })?,
            };
            if plan.size() != size {
                return Err(Error::MixedShapes { entry, expected: size, found: plan.size() });
            }
            entries.push(Planned { plan, lines, frame, cutting });
        }
        let mut entries = entries.into_iter();
        Ok((0..count).map(|_| Batch::new(recipe, size, entries.by_ref().take(per_batch).collect())).collect())
    }
}

fn needs_fixed_size() -> Error {
    ParameterError::new("resize_mode", "must give tensors of a fixed size in order to take boxes").into()
}

/// All of a batch's maps are in memory at once.
fn check_maps(recipe: &Recipe, entries: &[Entry]) -> Result<()> {
    let mut calibrations = Vec::<&Calibration>::new();
    for (place, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.frame.is_some()) {
        let calibration = entry.calibration(entry.settings(recipe, place));
        calibrations.extend(calibration.filter(|it| it.info().has_distortion() && !calibrations.contains(it)));
    }
    let bytes: u64 = calibrations.iter().copied().map(Map::bytes_for).sum();
    if calibrations.len() > 1 && bytes > limits::MAP_BYTES {
        return Err(Error::TooManyCalibrations { calibrations: calibrations.len() });
    }
    Ok(())
}

/// Names the camera whose settings do not fit its frame, where only its place says which that is.
pub(crate) fn naming_camera(recipe: &Recipe, entry: &Entry, place: usize, cause: Error) -> Error {
    let is_by_place = !recipe.cameras().is_empty() && entry.goes_by_place();
    if is_by_place { Error::Camera { index: place, cause: Box::new(cause) } } else { cause }
}

/// A frame as its camera's settings read it.
struct Cut<'a> {
    frame: Frame<'a>,
    /// With the calibration to remap by, if there is anything to remap.
    camera: CameraSettings,
    /// The tiles or boxes, if it is cut into any. A box outside the frame has no region.
    regions: Option<Vec<Option<[u32; 4]>>>,
}

impl<'a> Cut<'a> {
    fn new(entry: &Entry, frame: Frame<'a>, settings: &CameraSettings) -> Result<Self> {
        let mut camera = settings.clone();
        if let Part::Region(region) = entry.part {
            camera.crop = Some(region);
        }
        camera.check()?;
        let frame = frame.read_as(camera.input_encoding)?;
        let size @ [width, height] = [frame.format().width(), frame.format().height()];

        camera.calibration = None;
        if camera.rectify {
            let calibration = entry.calibration(settings).ok_or(Error::NoCalibration)?;
            calibration.info().check_frame_size(size).map_err(|cause| Error::Calibration(cause.to_string()))?;
            camera.calibration = calibration.info().has_distortion().then(|| calibration.clone());
        }

        let regions = match (entry.part, camera.tile_size) {
            (Part::AsSet, None) => return Ok(Self { frame, camera, regions: None }),
            (Part::AsSet, Some(tile)) => {
                let crop @ [x, y, crop_width, crop_height] = camera.crop.unwrap_or([0, 0, width, height]);
                if x + crop_width > width || y + crop_height > height {
                    return Err(Error::CropOutside { crop, width, height });
                }
                regions::tiles(crop, tile, &camera)?.into_iter().map(Some).collect()
            }
            (Part::Region(region), _) => vec![Some(region)],
            (Part::Boxes(boxes), _) => boxes.iter().map(|&corners| regions::pixels_under(corners, size)).collect(),
        };
        Ok(Self { frame, camera: CameraSettings { crop: None, ..camera }, regions: Some(regions) })
    }
}
