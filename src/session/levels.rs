//! A message does not say how much of its samples' range it uses. So a range that the user has stated is believed, and
//! otherwise a camera must show that it uses the whole range before its frames are converted.

use std::collections::HashMap;

use super::probes::{self, Spread};
use super::warning::{Warning, WarningKind};
use crate::engine::{CheckedEntry, Engine, Stream};
use crate::error::Result;
use crate::frame::{Encoding, Frame, FrameError, FrameFormat, Location, SampleType};
use crate::recipe::CameraSettings;

/// A 16-bit sample from here on needs more than the 14 bits that the deepest usual sensors have.
const PAST_14_BITS: f32 = 16_384.0;
/// 16-bit samples that span less than this become fewer than eight levels.
const FLAT: f32 = 2048.0;
/// Floats on 0..255 reach this, unlike those on 0..1.
const BRIGHT_FLOAT: f32 = 16.0;
/// They mostly reach this too, unlike temperatures in Celsius and distances in metres.
const USUAL_FLOAT: f32 = 64.0;
/// Even with a filter's overshoot, they stay within these.
const LOWEST_FLOAT: f32 = -64.0;
const HIGHEST_FLOAT: f32 = 512.0;
/// Hardly any scene is so deep, and nearly every one is in millimetres.
const FARTHEST_METRES: f32 = 500.0;
/// A data set may have any number of sizes, and only so many are remembered.
const MOST_FORMATS: usize = 4096;

/// The most that a camera has shown of its range.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Shown {
    #[default]
    Nothing,
    Brightness,
    /// Enough of it to leave no doubt.
    Contrast,
}

/// A camera whose frames change their format must show its range again.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    rig: u64,
    camera: usize,
    size: [u32; 2],
    encoding: &'static str,
}

#[derive(Default)]
pub(super) struct Levels(HashMap<Key, Shown>);

impl Levels {
    pub fn judge(
        &mut self,
        engine: &mut Engine,
        input: &CheckedEntry,
        stream: Option<Stream>,
    ) -> Result<Option<Warning>> {
        let text = match input.frame.format.encoding {
            encoding if encoding.is_depth() => {
                range_for_depth(input.settings).or_else(|| float_millimetres(&input.frame))
            }
            encoding if input.range.is_some() => input.range.and_then(|range| flat_percentiles(range, encoding)),
            encoding if encoding.sample_type == SampleType::U8 => range_for_deeper_samples(input.settings, encoding),
            _ => self.judge_deep_samples(engine, input, stream)?,
        };
        Ok(text.map(|text| Warning::new(WarningKind::Levels, text)))
    }

    fn judge_deep_samples(
        &mut self,
        engine: &mut Engine,
        input: &CheckedEntry,
        stream: Option<Stream>,
    ) -> Result<Option<String>> {
        let CheckedEntry { place, entry, frame, settings, .. } = input;
        let FrameFormat { width, height, encoding, .. } = frame.format;
        let key =
            Key { rig: entry.rig, camera: entry.sender(*place), size: [width, height], encoding: encoding.name() };
        let known = self.0.get(&key).copied();
        let (is_first, mut shown) = (known.is_none(), known.unwrap_or_default());
        let is_stated =
            settings.input_range.is_some() || (settings.input_bits > 0 && encoding.sample_type == SampleType::U16);
        // No sample can be amiss once all sixteen bits are known to be in use.
        let uses_all_bits = settings.input_bits == 16 || (settings.input_bits == 0 && shown == Shown::Contrast);
        if encoding.sample_type == SampleType::U16 && settings.input_range.is_none() && uses_all_bits {
            return Ok(None);
        }

        // To look at a frame that the GPU may be writing is to wait for it, so that is done only until the range is
        // known. A stated range is checked once, if the call waits anyway.
        let must_wait = match frame.first.location {
            Location::Ordinary => false,
            Location::Pinned => stream.is_some(),
            Location::Device(_) | Location::Jpeg(_) => true,
        };
        let is_worth_waiting = shown == Shown::Nothing && (!is_stated || (is_first && stream.is_none()));
        if must_wait && !is_worth_waiting {
            return Ok(None);
        }
        let mut probes = probes::offsets(frame);
        if must_wait {
            engine.fetch_samples(frame, &mut probes, stream)?
        } else {
            frame.fetch_samples(&mut probes)
        }
        let found = probes::spread(frame, &probes);

        let warning = match found {
            // Black is black in any range.
            Some(Spread { low: 0.0, high: 0.0 }) if settings.input_range.is_none_or(|[low, _]| low <= 0.0) => None,
            None if is_stated || shown > Shown::Nothing => Some(not_numbers(encoding)),
            None => return Err(FrameError::UnknownRange(not_numbers(encoding)).into()),
            Some(found) if is_stated => outside_stated_range(found, encoding, settings),
            Some(found) if encoding.sample_type == SampleType::U16 => judge_integers(found, encoding, &mut shown)?,
            Some(found) => judge_floats(found, encoding, &mut shown)?,
        };
        if is_first && self.0.len() == MOST_FORMATS {
            self.0.clear();
        }
        if known != Some(shown) {
            self.0.insert(key, shown);
        }
        Ok(warning)
    }
}

fn judge_integers(found: Spread, encoding: Encoding, shown: &mut Shown) -> Result<Option<String>, FrameError> {
    let Spread { low, high } = found;
    if high < PAST_14_BITS && *shown == Shown::Nothing {
        let bits = [8, 10, 12].into_iter().find(|bits| high < (1 << bits) as f32).unwrap_or(14);
        return Err(FrameError::UnknownRange(format!(
            "the {encoding} samples lie between {low} and {high}, so on 0..65535 they would be nearly black: set \
             `input_bits` to the sensor's depth, which may be {bits}, or 16 if the scene is that dark. For \
             distances set `input_encoding: depth16`, and for temperatures `input_percentiles` or `input_range`"
        )));
    }
    if high < PAST_14_BITS || *shown == Shown::Contrast {
        return Ok(None);
    }
    let is_flat = high - low < FLAT;
    *shown = if is_flat { Shown::Brightness } else { Shown::Contrast };
    if !is_flat || low == high {
        return Ok(None);
    }
    Ok(Some(format!(
        "the {encoding} samples lie between {low} and {high}, so on 0..65535 the tensor is a flat grey: set \
         `input_range` to the scene's values, `input_percentiles` to follow them, or `input_bits: 16` to keep it so"
    )))
}

fn judge_floats(found: Spread, encoding: Encoding, shown: &mut Shown) -> Result<Option<String>, FrameError> {
    let Spread { low, high } = found;
    let is_too_dark = high < BRIGHT_FLOAT && *shown == Shown::Nothing;
    if is_too_dark || !(LOWEST_FLOAT..=256.0).contains(&low) || high > HIGHEST_FLOAT {
        let [black, white] = likely_range(found);
        let for_depth =
            if encoding.name() == "mono32f" { ". For distances set `input_encoding: depth32f`" } else { "" };
        return Err(FrameError::UnknownRange(format!(
            "the {encoding} samples lie between {low} and {high}, but floats are read on 0..255: state their range, as in \
             `input_range: [{black}, {white}]`{for_depth}"
        )));
    }
    if high >= USUAL_FLOAT || *shown == Shown::Contrast {
        *shown = Shown::Contrast;
        return Ok(None);
    }
    *shown = Shown::Brightness;
    Ok(Some(format!(
        "the {encoding} samples lie between {low} and {high}, so on 0..255 the tensor is dark: set `input_range` to \
         the scene's values, or to [0, 255] to keep it so"
    )))
}

fn likely_range(Spread { low, high }: Spread) -> [f32; 2] {
    match (low, high) {
        (-1.5..-0.1, ..1.5) => [-1.0, 1.0],
        (-0.1.., ..1.5) => [0.0, 1.0],
        (0.0.., PAST_14_BITS..=65_535.0) => [0.0, 65_535.0],
        (256.0.., _) => [low.floor(), high.ceil().max(low.floor() + 1.0)],
        _ => [low.floor().min(0.0), high.ceil()],
    }
}

fn outside_stated_range(found: Spread, encoding: Encoding, settings: &CameraSettings) -> Option<String> {
    let Spread { low, high } = found;
    let Some(range @ [black, white]) = settings.input_range else {
        let bits = settings.input_bits;
        let text =
            || format!("the {encoding} samples need more than {bits} bits, so they saturate: raise `input_bits`");
        return (high > settings.brightest_sample() as f32).then(text);
    };
    let color = if f64::from(high) <= black {
        "all black"
    } else if f64::from(low) >= white {
        "all white"
    } else if white <= 1.0 && high >= USUAL_FLOAT {
        "mostly white"
    } else {
        return None;
    };
    Some(format!(
        "the {encoding} samples lie between {low} and {high}, outside the `input_range` of {range:?}, so the tensor is \
         {color}: set that to the scene's values, or replace it with `input_percentiles` to follow them"
    ))
}

fn range_for_deeper_samples(settings: &CameraSettings, encoding: Encoding) -> Option<String> {
    let range @ [low, high] = settings.input_range?;
    let color = if low >= 255.0 || high >= 4096.0 {
        "black"
    } else if high <= 1.0 {
        "white"
    } else {
        return None;
    };
    Some(format!(
        "`input_range` is {range:?}, but the {encoding} samples are on 0..255, so the tensor is nearly {color}: set it \
         only for the cameras that it is meant for. `divide_by` sets the tensor's own range"
    ))
}

fn range_for_depth(settings: &CameraSettings) -> Option<String> {
    let name = if settings.input_percentiles.is_some() { "input_percentiles" } else { "input_range" };
    settings
        .planned_range()
        .map(|_| format!("`{name}` has no effect on depth, which is in metres: set it only for other cameras"))
}

/// A frame that the GPU may be writing is not waited for.
fn float_millimetres(frame: &Frame) -> Option<String> {
    if frame.format.encoding.sample_type != SampleType::F32 || frame.first.location != Location::Ordinary {
        return None;
    }
    let mut probes = probes::offsets(frame);
    frame.fetch_samples(&mut probes);
    let Spread { high, .. } = probes::spread(frame, &probes).filter(|found| found.high > FARTHEST_METRES)?;
    Some(format!("the depths reach {high} m. Floats are read as metres, so if these are millimetres, set `std: 1000`"))
}

fn flat_percentiles([low, high]: [f32; 2], encoding: Encoding) -> Option<String> {
    (low == high).then(|| {
        format!("the {encoding} samples are {low} at both `input_percentiles`, so the tensor is nearly all black: widen those, unless the scene is flat")
    })
}

fn not_numbers(encoding: Encoding) -> String {
    format!("the {encoding} samples are all NaN or infinite, so they show no picture: check what fills the frame")
}
