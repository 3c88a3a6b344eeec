//! From frames to batches: each camera's settings, its tiles or boxes, and `batch_size`.

use super::batch::{Batch, Planned};
use super::cache::{Cache, Subject};
use super::entry::{Entry, Part};
use crate::backend::Lines;
use crate::base::limits;
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::params::ParameterError;
use crate::plan::{Source, regions};
use crate::recipe::{CameraSettings, Recipe};

/// One entry of a tensor, before it is planned.
#[derive(Default)]
struct Piece<'a> {
    /// Nothing, for one that is all padding.
    subject: Option<Subject>,
    lines: Lines<'a>,
    frame: Option<usize>,
    cutting: Option<usize>,
}

/// One batch, or as many as `batch_size` makes.
pub(super) fn batches<'a>(cache: &mut Cache, recipe: &Recipe, entries: &[Entry<'a>]) -> Result<Vec<Batch<'a>>> {
    let no_size = || ParameterError::new("resize_mode", "must give tensors of a fixed size in order to take boxes");
    if recipe.fixed_size().is_none() && entries.iter().any(|entry| matches!(entry.part, Part::Boxes(_))) {
        return Err(no_size().into());
    }
    let pieces = pieces(recipe, entries)?;
    cache.expect(pieces.len());
    let mut plan = |piece: &Piece| {
        let plan = piece.subject.clone().map(|subject| cache.plan(recipe, subject)).transpose();
        plan.map_err(|cause| blame(recipe, entries, piece.frame.unwrap_or(0), cause))
    };
    let plans = pieces.iter().map(&mut plan).collect::<Result<Vec<_>>>()?;

    let size @ [width, height] =
        plans.iter().flatten().next().map(|plan| plan.size()).or(recipe.fixed_size()).ok_or_else(no_size)?;
    let per_batch = match recipe.options().batch_size as usize {
        0 => pieces.len(),
        fixed => fixed,
    };
    if !recipe.fits(per_batch, size) {
        return Err(Error::TensorTooLarge { entries: per_batch, width, height });
    }

    let count = pieces.len().div_ceil(per_batch.max(1)).max(1);
    let filling = std::iter::repeat_with(Default::default);
    let mut planned = pieces.into_iter().zip(plans).chain(filling).enumerate().map(|(entry, (piece, plan))| {
        let plan = plan.map_or_else(|| cache.plan(recipe, Subject::Nothing { size }), Ok)?;
        if plan.size() != size {
            return Err(Error::MixedShapes { entry, expected: size, found: plan.size() });
        }
        Ok(Planned { plan, lines: piece.lines, frame: piece.frame, cutting: piece.cutting })
    });
    (0..count).map(|_| Ok(Batch::new(recipe, size, planned.by_ref().take(per_batch).collect::<Result<_>>()?))).collect()
}

fn pieces<'a>(recipe: &Recipe, entries: &[Entry<'a>]) -> Result<Vec<Piece<'a>>> {
    let most = if recipe.options().batch_size == 0 { limits::BATCH } else { limits::ENTRIES };
    if entries.len() > most {
        return Err(Error::BatchSize(entries.len()));
    }
    if entries.iter().all(|entry| entry.frame.is_none()) {
        return Err(Error::BatchSize(0));
    }
    let (cameras, frames) = (recipe.cameras().len(), entries.len());
    if ![0, frames].contains(&cameras) && entries.iter().any(|it| it.frame.is_some() && it.camera.is_none()) {
        return Err(Error::CameraCount { cameras, frames });
    }

    let (mut pieces, mut last_cut) = (Vec::new(), None::<(usize, Frame, CameraSettings)>);
    for (index, entry) in entries.iter().enumerate() {
        let Some(frame) = entry.frame else {
            pieces.push(Piece::default());
            continue;
        };
        let settings = entry.camera.unwrap_or(recipe.camera_at(index));
        let Cut { frame, camera, regions } =
            Cut::new(entry, frame, settings).map_err(|cause| blame(recipe, entries, index, cause))?;
        let (source, lines) = (Source::of_frame(&frame.format(), &camera), Lines::of(&frame));
        let subject = |camera| Some(Subject::Pixels { camera, source, with_alpha: false });
        let Some(regions) = regions else {
            pieces.push(Piece { subject: subject(camera), lines, frame: Some(index), cutting: None });
            continue;
        };
        if pieces.len() + regions.len() > most {
            return Err(Error::TooManyEntries { entries: pieces.len() + regions.len(), most });
        }
        // Regions of one frame share its upload, even where each was given as an entry of its own.
        let continued = last_cut.filter(|(_, other, settings)| other.is(&frame) && *settings == camera);
        let cutting = continued.map_or(index, |(cutting, ..)| cutting);
        pieces.extend(regions.into_iter().map(|region| Piece {
            subject: region.and_then(|region| subject(CameraSettings { crop: Some(region), ..camera.clone() })),
            lines,
            frame: Some(index),
            cutting: Some(cutting),
        }));
        last_cut = Some((cutting, frame, camera));
    }
    match pieces.len() {
        entries if entries > most => Err(Error::TooManyEntries { entries, most }),
        _ => Ok(pieces),
    }
}

/// Names the camera whose settings do not fit its frame, where the recipe has several.
fn blame(recipe: &Recipe, entries: &[Entry], index: usize, cause: Error) -> Error {
    let is_by_place = !recipe.cameras().is_empty() && entries[index].camera.is_none();
    if is_by_place { Error::Camera { index, cause: Box::new(cause) } } else { cause }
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
            let calibration = settings.calibration.as_ref().or(entry.calibration).ok_or(Error::NoCalibration)?;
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
