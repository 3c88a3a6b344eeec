//! From entries to batches: each camera's settings, its tiles or boxes, and `batch_size`.

use super::Engine;
use super::batch::{Batch, PlannedEntry};
use super::cache::Content;
use super::entry::{Entry, Selection};
use crate::backend::Lines;
use crate::base::limits;
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::params::ParameterError;
use crate::plan::{Map, Source, regions};
use crate::recipe::{Calibration, CameraSettings, Recipe, check_crop};

/// Plans a batch frame by frame, so that a frame which cannot be planned need not cost the others.
pub(crate) struct Planner<'p, 'a> {
    pub engine: &'p mut Engine,
    recipe: &'p Recipe,
    /// `None` is an entry of padding, which is planned once the tensor's size is known.
    entries: Vec<Option<PlannedEntry<'a>>>,
    /// The last frame that regions were taken from, with the place at which it first came and its settings.
    last_with_regions: Option<(usize, Frame<'a>, CameraSettings)>,
}

/// An entry whose picture has been decoded and checked.
pub(crate) struct CheckedEntry<'e, 'a> {
    pub place: usize,
    pub entry: &'e Entry<'a>,
    pub frame: Frame<'a>,
    pub settings: &'e CameraSettings,
}

impl<'p, 'a> Planner<'p, 'a> {
    /// Refuses what is wrong with the entries as a whole, and only then decodes their pictures.
    pub fn check_and_decode(engine: &'p mut Engine, recipe: &'p Recipe, entries: &[Entry]) -> Result<Self> {
        recipe.check_frame_count(entries.len())?;
        if recipe.fixed_size().is_none() && entries.iter().any(|entry| matches!(entry.selection, Selection::Boxes(_))) {
            return Err(needs_fixed_size());
        }
        let goes_by_place = entries.iter().any(|entry| !entry.is_missing() && entry.goes_by_place());
        if recipe.is_for_rig() && goes_by_place && entries.len() != recipe.cameras().len() {
            return Err(Error::CameraCount { cameras: recipe.cameras().len(), frames: entries.len() });
        }
        check_room_for_maps(recipe, entries)?;
        engine.decoder.decode(recipe, entries);
        Ok(Self { engine, recipe, entries: Vec::new(), last_with_regions: None })
    }

    /// Gives `None` for an entry that is missing.
    pub fn read<'e>(&self, place: usize, entry: &'e Entry<'a>) -> Result<Option<CheckedEntry<'e, 'a>>>
    where
        'p: 'e,
    {
        let Some(frame) = self.engine.decoder.frame(self.recipe, place, entry)? else { return Ok(None) };
        let settings = entry.settings(self.recipe, place);
        settings.check()?;
        Ok(Some(CheckedEntry { place, entry, frame, settings }))
    }

    pub fn add_padding(&mut self) {
        self.entries.push(None);
    }

    /// Adds the frame, or its tiles or boxes. After an error, nothing has been added.
    pub fn add(&mut self, input: &CheckedEntry<'_, 'a>) -> Result<()> {
        if let Selection::Boxes(boxes) = input.entry.selection {
            self.make_room(boxes.len())?;
        }
        // From here on, a camera has a calibration only if the frame is to be remapped by it.
        let camera = CameraSettings { calibration: input.calibration_to_remap_by()?, ..input.settings.clone() };
        match input.regions()? {
            Some(regions) => self.add_regions(input, CameraSettings { crop: None, ..camera }, &regions),
            None => {
                self.make_room(1)?;
                let planned = self.plan(input, camera, None)?;
                self.entries.push(Some(planned));
                Ok(())
            }
        }
    }

    fn add_regions(&mut self, input: &CheckedEntry<'_, 'a>, camera: CameraSettings, regions: &[Region]) -> Result<()> {
        self.make_room(regions.len())?;
        // Regions of one frame share its upload, even where each was given as an entry of its own.
        let first_place = match &self.last_with_regions {
            Some((place, frame, settings)) if frame.is(&input.frame) && *settings == camera => *place,
            _ => input.place,
        };
        let mut entries = Vec::with_capacity(regions.len());
        for &crop in regions {
            entries.push(Some(match crop {
                Some(_) => self.plan(input, CameraSettings { crop, ..camera.clone() }, Some(first_place))?,
                None => self.plan_box_outside(input, first_place)?,
            }));
        }
        self.entries.extend(entries);
        self.last_with_regions = Some((first_place, input.frame, camera));
        Ok(())
    }

    fn plan(
        &mut self,
        input: &CheckedEntry<'_, 'a>,
        camera: CameraSettings,
        region_of: Option<usize>,
    ) -> Result<PlannedEntry<'a>> {
        let source = Source::of_frame(&input.frame.format(), &camera);
        let plan = self.engine.cache.plan(self.recipe, Content::Pixels { camera, source, with_alpha: false })?;
        Ok(PlannedEntry { plan, lines: Lines::of(&input.frame), frame: Some(input.place), region_of })
    }

    /// It is all padding, and still counts as one of its frame's.
    fn plan_box_outside(&mut self, input: &CheckedEntry<'_, 'a>, first_place: usize) -> Result<PlannedEntry<'a>> {
        let size = self.recipe.fixed_size().ok_or_else(needs_fixed_size)?;
        let plan = self.engine.cache.plan(self.recipe, Content::Padding { size })?;
        Ok(PlannedEntry {
            plan,
            lines: Lines::of(&input.frame),
            frame: Some(input.place),
            region_of: Some(first_place),
        })
    }

    fn make_room(&mut self, more: usize) -> Result<()> {
        let count = self.entries.len() + more;
        self.recipe.check_entry_count(count)?;
        self.engine.cache.reserve(count);
        Ok(())
    }

    /// One batch, or as many as `batch_size` makes.
    pub fn finish(mut self) -> Result<Vec<Batch<'a>>> {
        let recipe = self.recipe;
        let count = self.entries.len();
        recipe.check_entry_count(count)?;
        let first_size = self.entries.iter().flatten().next().map(|entry| entry.plan.size());
        let size @ [width, height] = first_size.or(recipe.fixed_size()).ok_or_else(needs_fixed_size)?;
        let (batch_count, batch_size) = match recipe.options().batch_size as usize {
            0 => (1, count),
            batch_size => (count.div_ceil(batch_size).max(1), batch_size),
        };
        if !recipe.fits(batch_size, size) {
            return Err(Error::TensorTooLarge { entries: batch_size, width, height });
        }

        let mut remaining = std::mem::take(&mut self.entries).into_iter();
        let mut batches = Vec::with_capacity(batch_count);
        for first in (0..batch_count).map(|batch| batch * batch_size) {
            let mut entries = Vec::with_capacity(batch_size);
            for index in first..first + batch_size {
                let entry = match remaining.next().flatten() {
                    Some(entry) => entry,
                    None => PlannedEntry::padding(self.engine.cache.plan(recipe, Content::Padding { size })?),
                };
                if entry.plan.size() != size {
                    return Err(Error::MixedShapes { entry: index, expected: size, found: entry.plan.size() });
                }
                entries.push(entry);
            }
            batches.push(Batch::new(recipe, size, entries));
        }
        Ok(batches)
    }
}

/// The cache ages by batches, and one that was refused counts too: its maps were made in vain.
impl Drop for Planner<'_, '_> {
    fn drop(&mut self) {
        self.engine.cache.end_batch();
    }
}

/// `[x, y, width, height]`, or `None` for a box that lies outside the frame.
type Region = Option<[u32; 4]>;

impl CheckedEntry<'_, '_> {
    fn size(&self) -> [u32; 2] {
        [self.frame.format().width(), self.frame.format().height()]
    }

    /// There is none without `rectify`, or if the lens has no distortion.
    fn calibration_to_remap_by(&self) -> Result<Option<Calibration>> {
        if !self.settings.rectify {
            return Ok(None);
        }
        let calibration = self.entry.rectified_by(self.settings).ok_or(Error::NoCalibration)?;
        calibration.info().check_frame_size(self.size()).map_err(|cause| Error::Calibration(cause.to_string()))?;
        Ok(calibration.info().has_distortion().then(|| calibration.clone()))
    }

    /// Gives `None` if the frame is one entry, with its camera's crop.
    fn regions(&self) -> Result<Option<Vec<Region>>> {
        let size @ [width, height] = self.size();
        let regions = match (self.entry.selection, self.settings.tile_size) {
            (Selection::CropOrTiles, None) => return Ok(None),
            (Selection::CropOrTiles, Some(tile)) => {
                let crop @ [x, y, crop_width, crop_height] = self.settings.crop.unwrap_or([0, 0, width, height]);
                if x + crop_width > width || y + crop_height > height {
                    return Err(Error::CropOutside { crop, width, height });
                }
                regions::tiles(crop, tile, self.settings)?.into_iter().map(Some).collect()
            }
            (Selection::Region(region), _) => {
                check_crop(region)?;
                vec![Some(region)]
            }
            (Selection::Boxes(boxes), _) => boxes.iter().map(|&corners| regions::pixels_under(corners, size)).collect(),
        };
        Ok(Some(regions))
    }
}

fn needs_fixed_size() -> Error {
    ParameterError::new("resize_mode", "must give tensors of a fixed size in order to take boxes").into()
}

/// All of a batch's maps are in memory at once.
fn check_room_for_maps(recipe: &Recipe, entries: &[Entry]) -> Result<()> {
    let mut calibrations = Vec::<&Calibration>::new();
    for (place, entry) in entries.iter().enumerate() {
        if let Some(calibration) = entry.rectified_by(entry.settings(recipe, place))
            && !entry.is_missing()
            && calibration.info().has_distortion()
            && !calibrations.contains(&calibration)
        {
            calibrations.push(calibration);
        }
    }
    let bytes: u64 = calibrations.iter().copied().map(Map::bytes_for).sum();
    if calibrations.len() > 1 && bytes > limits::MAP_BYTES {
        return Err(Error::TooManyCalibrations { calibrations: calibrations.len() });
    }
    Ok(())
}
