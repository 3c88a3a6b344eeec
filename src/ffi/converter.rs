//! What a C caller's engine does with a call.

use std::ops::Range;

use super::engine::{Description, Input, Placed, Target};
use super::pixels::Pixels;
use super::slice;
use crate::engine::{Backend, BatchPlan, Decoded, Engine, Entry};
use crate::error::{Error, Result};
use crate::frame::{Frame, FrameFormat};
use crate::params::ParameterError;
use crate::pipeline::settings::Settings;
use crate::recipe::{Calibration, Recipe};
use crate::session::Session;

/// An engine with its recipe. One thread may use it at a time.
pub struct Converter {
    session: Session,
    recipe: Recipe,
    cameras: usize,
    /// A caller asks for a split batch part by part, and perhaps for its description first. What the last such call has
    /// decoded, by the frame's place, and what the last part has planned, serve the next.
    files: Vec<Option<DecodedFile>>,
    planned: Option<Planned>,
    /// Those of the last tensor.
    pub(super) entries: Vec<Placed>,
}

struct DecodedFile {
    camera: usize,
    label: String,
    /// The caller may have put another file at the same address, so only the bytes show that it is the same one.
    bytes: Vec<u8>,
    image: Decoded,
}

struct Planned {
    requests: Vec<Request>,
    batches: Vec<BatchPlan>,
}

/// All that the plans for one input depend on.
#[derive(PartialEq)]
struct Request {
    format: Option<FrameFormat>,
    /// Regions of one frame share its upload, so the plans say which inputs are the same frame.
    addresses: Option<Range<usize>>,
    camera: i32,
    calibration: Option<Calibration>,
    /// As bits, so that a NaN equals itself.
    corners: Option<Vec<u64>>,
}

impl Converter {
    pub(super) fn new(settings: Settings) -> Result<Self> {
        let recipe = settings.to_recipe()?;
        recipe.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        let engine = Engine::new(&settings.engine)?;
        engine.decoder().prepare(&recipe)?;
        Ok(Self {
            session: Session::new(engine),
            recipe,
            cameras: settings.camera_count(),
            files: Vec::new(),
            planned: None,
            entries: Vec::new(),
        })
    }

    pub(super) fn backend(&self) -> Backend {
        self.session.engine().backend()
    }

    /// # Safety
    /// All the memory of the inputs and the target must be as it is described.
    pub(super) unsafe fn convert(
        &mut self,
        inputs: &[Input],
        part: Option<usize>,
        target: Option<&Target>,
    ) -> Result<Description> {
        if inputs.len() > self.recipe.most_entries() {
            return Err(Error::BatchSize(inputs.len()));
        }
        // SAFETY: passed on to the caller.
        let all_pixels: Vec<_> = inputs.iter().map(|input| unsafe { input.pixels.as_ref() }).collect();
        for pixels in all_pixels.iter().flatten() {
            pixels.check_address()?;
            target.map_or(Ok(()), |target| target.check_apart_from(pixels))?;
        }
        if target.is_some() && all_pixels.iter().flatten().all(|pixels| pixels.is_ready_to_stage()) {
            self.session.engine().workers().rouse();
        }

        let mut files = std::mem::take(&mut self.files);
        files.resize_with(inputs.len(), || None);
        let mut frames = Vec::with_capacity(inputs.len());
        for (place, (pixels, file)) in all_pixels.into_iter().zip(&mut files).enumerate() {
            let camera = self.camera_of(&inputs[place], place)?;
            // SAFETY: passed on to the caller.
            frames.push(pixels.map(|pixels| unsafe { self.frame(pixels, camera, file) }).transpose()?);
        }
        // SAFETY: passed on to the caller.
        let planned = unsafe { self.plan(inputs, &frames, part, target) }?;
        let parts = planned.batches.len();
        if part.is_none() && target.is_some() && parts > 1 {
            return Err(Error::SeveralBatches(parts));
        }
        let no_such_part = || ParameterError::new("part", format!("must be below {parts}, the number of tensors"));
        let batch = planned.batches.get(part.unwrap_or(0)).ok_or_else(no_such_part)?;
        if let Some(target) = target {
            target.check_size(batch.info(), inputs.iter().any(|input| input.has_boxes))?;
            // SAFETY: the frames have the formats that were planned, and the caller vouches for the target.
            let (batch, destination) = unsafe { (batch.with_frames(&frames), target.destination()?) };
            self.session.engine_mut().run_into(&batch, destination)?;
        }

        let placed =
            |(&letterbox, frame): (_, Option<usize>)| Placed { letterbox, frame: frame.map_or(-1, |it| it as i32) };
        self.entries = batch.info().letterboxes.iter().zip(batch.frames()).map(placed).collect();
        let description = Description::new(batch.info(), parts);
        if parts > 1 || target.is_none() {
            self.files = files;
            self.planned = target.map(|_| planned);
        }
        Ok(description)
    }

    fn camera_of(&self, input: &Input, place: usize) -> Result<usize> {
        let Ok(number) = usize::try_from(input.camera) else { return Ok(place) };
        if number >= self.cameras {
            let problem = format!("is no camera: the last of `image_topics` is camera{}", self.cameras - 1);
            return Err(ParameterError::new(&format!("camera{number}"), problem).into());
        }
        Ok(number)
    }

    /// `file` has what was decoded at this place the last time, and gets what is decoded now.
    ///
    /// # Safety
    /// The pixels must be as they are described, for as long as the result is used.
    unsafe fn frame<'a>(&self, pixels: &Pixels, camera: usize, file: &'a mut Option<DecodedFile>) -> Result<Frame<'a>> {
        let settings = self.recipe.camera_at(camera);
        // SAFETY: passed on to the caller.
        let label = unsafe { pixels.label() };
        // SAFETY: passed on to the caller.
        if let Some(frame) = unsafe { pixels.raw_frame(&label, settings.input_encoding) }? {
            return Ok(frame);
        }
        // SAFETY: passed on to the caller.
        let picture = unsafe { pixels.picture(&label) };
        let (_, bytes) = picture.file();
        let known = file.take().filter(|it| it.camera == camera && it.label == label && it.bytes == bytes);
        let decoded = match known {
            Some(known) => known,
            None => {
                let image = self.session.engine().decoder().decode(picture, settings)?;
                DecodedFile { camera, bytes: bytes.into(), label, image }
            }
        };
        Ok(file.insert(decoded).image.frame())
    }

    /// # Safety
    /// The inputs and the target must be as they are described.
    unsafe fn plan(
        &mut self,
        inputs: &[Input],
        frames: &[Option<Frame>],
        part: Option<usize>,
        target: Option<&Target>,
    ) -> Result<Planned> {
        let (mut requests, mut entries) = (Vec::new(), Vec::new());
        for (input, &frame) in inputs.iter().zip(frames) {
            let most = self.recipe.most_entries();
            if input.box_count > most {
                return Err(Error::TooManyEntries { entries: input.box_count, most });
            }
            if input.boxes.is_null() && input.box_count > 0 {
                return Err(ParameterError::new("boxes", "is null, but `box_count` is not 0").into());
            }
            // SAFETY: passed on to the caller.
            let (pixels, calibration, corners) =
                unsafe { (input.pixels.as_ref(), input.calibration.as_ref(), slice(input.boxes, input.box_count * 4)) };
            let calibration = calibration.map(|calibration| &calibration.0);
            let mut entry = Entry::from(frame).with_calibration(calibration);
            if let Ok(number) = usize::try_from(input.camera) {
                entry = entry.of_camera(number);
            }
            entries.push(if input.has_boxes { entry.with_boxes(corners.as_chunks().0) } else { entry });
            requests.push(Request {
                format: frame.map(|frame| frame.format()),
                addresses: pixels.filter(|it| !it.is_compressed).map(Pixels::addresses),
                camera: input.camera,
                calibration: calibration.cloned(),
                corners: input.has_boxes.then(|| bytemuck::cast_slice(corners).into()),
            });
        }
        // The first part has the frames judged, since their pixels may be new.
        let is_later_part = part.is_some_and(|part| part > 0);
        if let Some(planned) = self.planned.take().filter(|planned| is_later_part && planned.requests == requests) {
            return Ok(planned);
        }
        let batches = match target {
            Some(target) => {
                // SAFETY: passed on to the caller.
                let stream = unsafe { target.stream() };
                self.session.plan(&self.recipe, &entries, stream, &mut |warning| log::warn!("{warning}"))?
            }
            // A caller may ask for the description before it has filled the frame, so the pixels are not judged.
            None => self.session.engine_mut().plan_batches(&self.recipe, entries)?,
        };
        Ok(Planned { requests, batches: batches.into_iter().map(|batch| batch.without_frames()).collect() })
    }
}

#[cfg(test)]
mod tests {
    use std::ptr;

    use super::*;
    use crate::frame::Picture;

    fn gray_png(width: u32) -> Vec<u8> {
        let mut file = Vec::new();
        let mut writer = png::Encoder::new(&mut file, width, 8).write_header().unwrap();
        writer.write_image_data(&vec![0; width as usize * 8]).unwrap();
        writer.finish().unwrap();
        file
    }

    /// The test changes what the converter has kept, and sees whether the change shows.
    #[test]
    fn later_parts_reuse_what_the_first_has_decoded_and_planned_unless_the_file_changes() {
        let mut settings = Settings::default();
        settings.engine.backend = Backend::Cpu;
        (settings.recipe.tile_size, settings.recipe.tile_overlap, settings.recipe.batch_size) = (Some([8, 8]), 0.0, 1);
        let parts = |converter: &mut Converter, width, part| {
            let file = gray_png(width);
            let (pixels, calibration, boxes) = (&Pixels::of_file(&file), ptr::null(), ptr::null());
            let input = Input { pixels, camera: -1, calibration, has_boxes: false, boxes, box_count: 0 };
            let mut tensor = vec![0_f32; 3 * 640 * 640];
            // SAFETY: the file and the tensor outlive the call.
            unsafe { converter.convert(&[input], Some(part), Some(&Target::on_host(&mut tensor))) }.unwrap().parts
        };
        let mut converter = Converter::new(settings).unwrap();
        assert_eq!(parts(&mut converter, 32, 0), 4);

        converter.planned.as_mut().unwrap().batches.pop();
        assert_eq!(parts(&mut converter, 32, 1), 3);

        let (narrower, camera) = (gray_png(16), converter.recipe.camera());
        let narrower =
            converter.session.engine().decoder().decode(Picture::Compressed { format: "", data: &narrower }, &camera);
        converter.files[0].as_mut().unwrap().image = narrower.unwrap();
        assert_eq!(parts(&mut converter, 32, 1), 2);
        assert_eq!(parts(&mut converter, 40, 1), 5);
    }
}
