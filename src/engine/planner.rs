//! From entries to batches: each camera's settings, its tiles or boxes, and `batch_size`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::batch::{Batch, PlannedEntry};
use super::cache::Content;
use super::entry::{Entry, Selection};
use super::stack::StackedCameras;
use super::{Engine, Stream};
use crate::backend::Lines;
use crate::base::limits;
use crate::error::{Error, Result};
use crate::frame::{Frame, FrameFormat};
use crate::params::ParameterError;
use crate::plan::{Map, Plan, Planning, Source, regions};
use crate::recipe::{Calibration, CameraSettings, ChannelKind, ChannelRecipe, ChannelSettings, Recipe, check_crop};

/// Plans a batch frame by frame, so that a frame which cannot be planned need not cost the others.
pub(crate) struct Planner<'p, 'a> {
    pub engine: &'p mut Engine,
    recipe: &'p Recipe,
    /// It is there with `stack: channels`.
    stack: Option<StackedCameras<'a>>,
    /// `None` is an entry of padding, which is planned once the tensor's size is known.
    entries: Vec<Option<PlannedEntry<'a>>>,
    /// By their index in `entries`, the settings of the cameras that gave no frame.
    missing: BTreeMap<usize, ChannelSettings>,
    /// Those of each frame whose list of boxes was empty, since no entry then tells the tensor's channels.
    channels_without_entries: Vec<Arc<ChannelRecipe>>,
    /// The last frame that regions were taken from, with the place at which it first came and its settings.
    last_with_regions: Option<(usize, Frame<'a>, CameraSettings)>,
    /// The frames of a batch are mostly alike, and then only the first is looked up in the cache.
    last_whole_frame: Option<(FrameKind, Arc<Plan>)>,
}

/// All that the plan of a whole frame depends on. The settings and the calibration are those of the recipe and the
/// entries, which outlive the planner unchanged, so their addresses stand for them.
#[derive(Clone, Copy, PartialEq)]
struct FrameKind {
    format: FrameFormat,
    settings: *const CameraSettings,
    calibration: Option<*const Calibration>,
}

impl FrameKind {
    /// There is none for a region or for boxes.
    fn of(CheckedEntry { entry, frame, settings, selection, .. }: &CheckedEntry) -> Option<Self> {
        let calibration = entry.calibration.map(std::ptr::from_ref);
        matches!(selection, Selection::CropOrTiles).then_some(Self {
            format: frame.format(),
            settings: *settings,
            calibration,
        })
    }
}

/// An entry whose picture has been decoded and checked.
pub(crate) struct CheckedEntry<'e, 'a> {
    pub place: usize,
    pub entry: &'e Entry<'a>,
    pub frame: Frame<'a>,
    pub settings: &'e CameraSettings,
    /// With `input_percentiles`, the samples at those.
    pub range: Option<[f32; 2]>,
    /// The entry's own, or that of its stack.
    selection: Selection<'a>,
    pub kind: ChannelKind,
}

impl<'p, 'a> Planner<'p, 'a> {
    /// Refuses what is wrong with the entries as a whole, and only then decodes their pictures.
    pub fn check_and_decode(engine: &'p mut Engine, recipe: &'p Recipe, entries: &[Entry<'a>]) -> Result<Self> {
        recipe.check_frame_count(entries.len())?;
        if recipe.fixed_size().is_none() && entries.iter().any(|entry| matches!(entry.selection, Selection::Boxes(_))) {
            return Err(needs_fixed_size());
        }
        let goes_by_place = entries.iter().any(|entry| !entry.is_missing() && entry.goes_by_place());
        if recipe.is_for_rig() && goes_by_place && entries.len() != recipe.cameras().len() {
            return Err(Error::CameraCount { cameras: recipe.cameras().len(), frames: entries.len() });
        }
        let stack = recipe.is_stacked().then(|| StackedCameras::new(recipe, entries)).transpose()?;
        check_room_for_maps(recipe, entries)?;
        engine.decoder.decode(recipe, entries);
        Ok(Self {
            engine,
            recipe,
            stack,
            entries: Vec::with_capacity(entries.len()),
            missing: BTreeMap::new(),
            channels_without_entries: Vec::new(),
            last_with_regions: None,
            last_whole_frame: None,
        })
    }

    /// Gives `None` for an entry that is missing.
    pub fn read<'e>(&self, place: usize, entry: &'e Entry<'a>) -> Result<Option<CheckedEntry<'e, 'a>>>
    where
        'p: 'e,
    {
        let Some(frame) = self.engine.decoder.frame(self.recipe, place, entry)? else { return Ok(None) };
        let settings = entry.settings(self.recipe, place);
        settings.check()?;
        let is_depth = frame.format.encoding.is_depth();
        let selection = self.stack.as_ref().map_or(entry.selection, |stack| stack.selection_of(entry));
        let kind = ChannelKind::of(is_depth, self.stack.as_ref().is_some_and(|stack| stack.has_color));
        Ok(Some(CheckedEntry { place, entry, frame, settings, range: None, selection, kind }))
    }

    /// Finds the frame's own range, if it has one. `stream` is the one that may still be writing it.
    pub fn measure(&mut self, input: &mut CheckedEntry, stream: Option<Stream>) -> Result<()> {
        if let Some(percentiles) = input.settings.input_percentiles.filter(|_| input.kind == ChannelKind::Color) {
            input.range = Some(self.engine.percentiles(&input.frame, percentiles, stream)?);
        }
        Ok(())
    }

    /// Adds padding in place of this entry, which is missing or was refused.
    pub fn add_padding(&mut self, place: usize, entry: &Entry) {
        self.missing.insert(self.entries.len(), entry.settings(self.recipe, place).channels.clone());
        self.entries.push(None);
    }

    /// Adds the frame, or its tiles or boxes. After an error, nothing has been added.
    pub fn add(&mut self, input: &CheckedEntry<'_, 'a>) -> Result<()> {
        if let Selection::Boxes(boxes) = input.selection {
            self.check_room(boxes.len())?;
        }
        let kind = FrameKind::of(input);
        if let Some((last_kind, plan)) = &self.last_whole_frame
            && Some(*last_kind) == kind
        {
            self.check_room(1)?;
            self.entries.push(Some(input.planned(plan.clone(), None)));
            return Ok(());
        }
        // From here on, a camera has a calibration only if the frame is to be remapped by it.
        let calibration = input.calibration_to_remap_by()?;
        let camera = CameraSettings { calibration, ..input.settings.for_encoding(input.frame.format.encoding) };
        match input.regions()? {
            Some(regions) => self.add_regions(input, CameraSettings { crop: None, ..camera }, &regions),
            None => {
                self.check_room(1)?;
                let plan = self.cached_plan(input, camera)?;
                self.last_whole_frame = kind.map(|kind| (kind, plan.clone()));
                self.entries.push(Some(input.planned(plan, None)));
                Ok(())
            }
        }
    }

    fn add_regions(&mut self, input: &CheckedEntry<'_, 'a>, camera: CameraSettings, regions: &[Region]) -> Result<()> {
        self.check_room(regions.len())?;
        // Regions of one frame share its upload, even where each was given as an entry of its own.
        let first_place = match &self.last_with_regions {
            Some((place, frame, settings)) if frame.is(&input.frame) && *settings == camera => *place,
            _ => input.place,
        };
        let count_before = self.entries.len();
        let added = match input.selection {
            Selection::Boxes(_) => self.add_boxes(input, &camera, regions, first_place),
            _ => regions.iter().try_for_each(|&crop| {
                let plan = self.cached_plan(input, CameraSettings { crop, ..camera.clone() })?;
                self.entries.push(Some(input.planned(plan, Some(first_place))));
                Ok(())
            }),
        };
        added.inspect_err(|_| self.entries.truncate(count_before))?;
        self.last_with_regions = Some((first_place, input.frame, camera));
        Ok(())
    }

    fn cached_plan(&mut self, input: &CheckedEntry, camera: CameraSettings) -> Result<Arc<Plan>> {
        let source = Source::of_frame(&input.frame.format(), &camera);
        self.engine.cache.plan(self.recipe, Content::Pixels { camera, kind: input.kind, source, with_alpha: false })
    }

    /// Boxes hardly ever come again, so their plans are not cached. One that lies outside the frame is all padding.
    fn add_boxes(
        &mut self,
        input: &CheckedEntry<'_, 'a>,
        camera: &CameraSettings,
        boxes: &[Region],
        first_place: usize,
    ) -> Result<()> {
        let (recipe, cache) = (self.recipe, &mut self.engine.cache);
        let size = recipe.fixed_size().ok_or_else(needs_fixed_size)?;
        let source = Source::of_frame(&input.frame.format(), camera);
        let (channels, map) =
            (recipe.channels_for(&camera.channels, input.kind)?, cache.map(recipe, camera, input.kind)?);
        if boxes.is_empty() {
            self.channels_without_entries.push(channels.clone());
        }
        let planning = Planning { recipe, camera, channels, source, map, with_alpha: false };
        let shared = planning.shared_by_boxes()?.map(Arc::new);
        self.entries.reserve(boxes.len());
        for &crop in boxes {
            let (plan, window) = match (crop, &shared) {
                (Some(crop), Some(shared)) => (shared.clone(), Some(planning.window(shared, crop)?)),
                (Some(_), None) => (Arc::new(planning.plan(crop)?), None),
                (None, _) => (cache.plan(recipe, Content::padding(size, &planning.channels))?, None),
            };
            self.entries.push(Some(PlannedEntry { window, ..input.planned(plan, Some(first_place)) }));
        }
        Ok(())
    }

    fn check_room(&self, more: usize) -> Result<()> {
        self.recipe.check_entry_count((self.entries.len() + more).div_ceil(self.layers()))
    }

    /// How many cameras make each entry.
    fn layers(&self) -> usize {
        self.stack.as_ref().map_or(1, |stack| stack.cameras)
    }

    /// One batch, or as many as `batch_size` makes.
    pub fn finish(mut self) -> Result<Vec<Batch<'a>>> {
        let (recipe, mut entries) = (self.recipe, std::mem::take(&mut self.entries));
        self.stack.iter().try_for_each(|stack| stack.check(&entries))?;
        let count = entries.len() / self.layers();
        recipe.check_entry_count(count)?;
        let first_size = entries.iter().flatten().next().map(|entry| entry.plan.size());
        let size @ [width, height] = first_size.or(recipe.fixed_size()).ok_or(Error::BatchSize(0))?;
        let (batch_count, batch_size) = match recipe.options().batch_size as usize {
            0 => (1, count),
            batch_size => (count.div_ceil(batch_size).max(1), batch_size),
        };
        let layers = self.channels_of_layers(&entries)?;
        if !recipe.fits_planes(batch_size * layers.iter().map(|it| it.order.channels()).sum::<usize>(), size) {
            return Err(Error::TensorTooLarge { entries: batch_size, width, height });
        }

        let mut batches = Vec::with_capacity(batch_count);
        for first in (0..batch_count).map(|batch| batch * batch_size) {
            let mut planned = Vec::with_capacity(layers.len() * batch_size);
            for (layer, channels) in layers.iter().enumerate() {
                for index in first..first + batch_size {
                    let entry = match entries[layer * count..][..count].get_mut(index).and_then(Option::take) {
                        Some(entry) => entry,
                        None => self.padding(index, size, channels)?,
                    };
                    entry.check_fits(index, size, channels)?;
                    planned.push(entry);
                }
            }
            batches.push(Batch::new(recipe, size, &layers, planned));
        }
        Ok(batches)
    }

    /// A missing camera keeps its own `pad_value`, if its settings fit the tensor's channels.
    fn padding(&mut self, index: usize, size: [u32; 2], channels: &Arc<ChannelRecipe>) -> Result<PlannedEntry<'a>> {
        let own = self.missing.get(&index).and_then(|own| self.recipe.channels_for(own, channels.kind).ok());
        let channels = own.as_ref().filter(|own| own.is_described_like(channels)).unwrap_or(channels);
        Ok(PlannedEntry::padding(self.engine.cache.plan(self.recipe, Content::padding(size, channels))?))
    }

    /// The channels that each camera of a stack gives. Without a stack, those of the first frame.
    fn channels_of_layers(&self, entries: &[Option<PlannedEntry>]) -> Result<Vec<Arc<ChannelRecipe>>> {
        if entries.iter().all(Option::is_none) {
            let seen = self.channels_without_entries.get(..self.layers());
            return Ok(seen.map_or_else(|| self.recipe.stated_layers(), |seen| Ok(seen.to_vec()))?);
        }
        let firsts = entries.chunks(entries.len() / self.layers()).filter_map(|layer| layer.iter().flatten().next());
        Ok(firsts.map(|entry| entry.plan.channels.clone()).collect())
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

impl<'a> CheckedEntry<'_, 'a> {
    fn planned(&self, plan: Arc<Plan>, region_of: Option<usize>) -> PlannedEntry<'a> {
        let lines = Lines { range: self.range, pooled: self.entry.pooled_memory(), ..Lines::of(&self.frame) };
        PlannedEntry { plan, lines, frame: Some(self.place), region_of, window: None }
    }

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
        let size = self.size();
        let regions = match (self.selection, self.settings.tile_size) {
            (Selection::CropOrTiles, None) => return Ok(None),
            (Selection::CropOrTiles, Some(tile)) => {
                let crop = regions::crop_within(self.settings.crop, size)?;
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
