//! What a C caller's engine does with a call.

use super::input::{CheckedInput, Fingerprint, Input, KeptFile};
use super::output::{Description, Placed, Target};
use crate::engine::{Backend, Batch, Decoder, Entry};
use crate::error::{Error, Result};
use crate::params::ParameterError;
use crate::session::Session;
use crate::settings::LibrarySettings;

/// An engine with its recipe. One thread may use it at a time.
pub struct Converter {
    session: Session,
    settings: LibrarySettings,
    /// A caller may ask for a description first, and asks for a split batch part by part. The last such call's work
    /// serves the next.
    last_call: Option<Call>,
    /// Those of the last tensor.
    pub(super) entries: Vec<Placed>,
}

#[derive(Default)]
struct Call {
    inputs: Vec<Fingerprint>,
    files: Vec<KeptFile>,
    /// Without their frames. It is empty after a description, for which the frames were not judged.
    batches: Vec<Batch<'static>>,
}

impl Converter {
    pub(super) fn new(settings: LibrarySettings) -> Result<Self> {
        let session = Session::start(settings.engine(), settings.recipe())?;
        Ok(Self { session, settings, last_call: None, entries: Vec::new() })
    }

    pub(super) fn backend(&self) -> Backend {
        self.session.engine().backend()
    }

    pub(super) fn decoder(&self) -> &Decoder {
        self.session.engine().decoder()
    }

    /// Without a target it only describes the tensor.
    ///
    /// # Safety
    /// The memory and the stream that the inputs and the target describe must be so until the tensor is complete.
    pub(super) unsafe fn convert(
        &mut self,
        inputs: &[Input],
        part: Option<usize>,
        target: Option<&Target>,
    ) -> Result<Description> {
        self.settings.recipe().check_frame_count(inputs.len())?;
        let mut checked = Vec::with_capacity(inputs.len());
        for (place, input) in inputs.iter().enumerate() {
            // SAFETY: the caller vouches for the input, and the result does not outlive this call.
            checked.push(unsafe { input.check(&self.settings, place) }?);
        }
        let mut call = self.resume_or_begin(&checked);
        let entries: Vec<Entry> =
            checked.iter().zip(&call.files).map(|(input, file)| input.entry(&file.decoded)).collect();
        let recipe = self.settings.recipe();

        let Some(target) = target else {
            // A caller may ask for the description before it has filled the frame, so the pixels are not judged.
            let batches = self.session.engine_mut().plan_entries(recipe, &entries, false)?;
            let description = self.describe(choose(&batches, part)?, batches.len());
            self.last_call = Some(Call { batches: Vec::new(), ..call });
            return Ok(description);
        };
        checked.iter().try_for_each(|input| target.check_apart_from(&input.addresses))?;
        if checked.iter().all(CheckedInput::is_ready_for_threads) {
            self.session.engine().workers().wake_early();
        }
        // The first part has the frames judged again, since their pixels may be new.
        if call.batches.is_empty() || part.unwrap_or(0) == 0 {
            // SAFETY: the caller vouches for the stream.
            let stream = unsafe { target.stream() };
            let batches = self.session.plan(recipe, &entries, stream, &mut |warning| log::warn!("{warning}"))?;
            call.batches = batches.into_iter().map(Batch::without_frames).collect();
        }
        let parts = call.batches.len();
        if part.is_none() && parts > 1 {
            return Err(Error::SeveralBatches(parts));
        }
        let plan = choose(&call.batches, part)?;
        target.check_size(plan.info(), inputs.iter().any(|input| input.has_boxes))?;
        let decoder = self.session.engine().decoder();
        let frames = entries.iter().enumerate().map(|(place, entry)| decoder.frame(recipe, place, entry));
        let frames = frames.collect::<Result<Vec<_>>>()?;
        // SAFETY: the inputs have the fingerprints, and so the formats, that were planned. The caller vouches for the target.
        let (batch, destination) = unsafe { (plan.with_frames(&frames, &entries), target.destination()?) };
        self.session.engine_mut().run_into(&batch, destination)?;

        let description = self.describe(plan, parts);
        if parts > 1 {
            self.last_call = Some(call);
        }
        Ok(description)
    }

    fn resume_or_begin(&mut self, inputs: &[CheckedInput]) -> Call {
        let mut call = self.last_call.take().unwrap_or_default();
        let fingerprints: Vec<_> = inputs.iter().map(CheckedInput::fingerprint).collect();
        let mut is_same = call.inputs == fingerprints;
        call.inputs = fingerprints;
        call.files.resize_with(inputs.len(), KeptFile::default);
        for (file, input) in call.files.iter_mut().zip(inputs) {
            is_same &= file.reuse_for(input);
        }
        if !is_same {
            call.batches.clear();
        }
        call
    }

    fn describe(&mut self, plan: &Batch, parts: usize) -> Description {
        self.entries.clear();
        for (&letterbox, frame) in plan.info().letterboxes.iter().zip(plan.frames()) {
            self.entries.push(Placed { letterbox, frame: frame.map_or(-1, |place| place as i32) });
        }
        Description::new(plan.info(), parts)
    }
}

fn choose<'a, 'b>(batches: &'a [Batch<'b>], part: Option<usize>) -> Result<&'a Batch<'b>, ParameterError> {
    let problem = || format!("must be below {}, the number of tensors", batches.len());
    batches.get(part.unwrap_or(0)).ok_or_else(|| ParameterError::new("part", problem()))
}

#[cfg(test)]
mod tests {
    use std::ptr;

    use super::*;
    use crate::engine::Decoded;
    use crate::ffi::pixels::Pixels;
    use crate::frame::Picture;
    use crate::params::Source;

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
        let sources =
            ["backend:=cpu", "tile_size:=8", "tile_overlap:=0", "batch_size:=1"].map(|it| Source::Override(it.into()));
        let settings = LibrarySettings::load(&sources, None, Default::default(), &mut drop).unwrap();
        let parts = |converter: &mut Converter, width, part| {
            let file = gray_png(width);
            let (pixels, calibration, boxes) = (&Pixels::of_file(&file), ptr::null(), ptr::null());
            let input = Input {
                pixels,
                camera: -1,
                calibration,
                has_boxes: false,
                boxes,
                box_count: 0,
                frame_id: std::ptr::null(),
            };
            let mut tensor = vec![0_f32; 3 * 640 * 640];
            // SAFETY: the file and the tensor outlive the call.
            unsafe { converter.convert(&[input], Some(part), Some(&Target::on_host(&mut tensor))) }.unwrap().parts
        };
        let mut converter = Converter::new(settings).unwrap();
        assert_eq!(parts(&mut converter, 32, 0), 4);

        converter.last_call.as_mut().unwrap().batches.pop();
        assert_eq!(parts(&mut converter, 32, 1), 3);

        let (narrower, decoded) = (gray_png(16), Decoded::default());
        let entry = Entry::of_picture(Picture::Compressed { format: "", data: &narrower }, &decoded);
        converter.session.engine().decoder().decode(converter.settings.recipe(), &[entry]);
        converter.last_call.as_mut().unwrap().files[0].decoded = decoded;
        assert_eq!(parts(&mut converter, 32, 0), 2);
        assert_eq!(parts(&mut converter, 40, 1), 5);
    }
}
