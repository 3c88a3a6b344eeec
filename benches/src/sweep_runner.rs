//! The sweep's way in through Rust. `sweep/runners.py` loads this, and owns all the memory.

use std::ffi::{CStr, c_char};
use std::slice;
use std::time::Instant;

use anyhow::{Context, Result};
use image_to_tensor::params::Source;
use image_to_tensor::settings::LibrarySettings;
use image_to_tensor::{CalibrationFiles, Destination, Encoding, Engine, Entry, Frame, FrameFormat, Plane};

const PINNED: u32 = 1;
const ON_GPU: u32 = 2;

/// As in `sweep/runners.py`.
#[repr(C)]
pub struct Call {
    encoding: *const c_char,
    frames: *const u8,
    frame_bytes: usize,
    batch: usize,
    width: u32,
    height: u32,
    step: u32,
    memory: u32,
    boxes: *const [f64; 4],
    box_count: usize,
    out: *mut u8,
    out_bytes: usize,
    is_out_on_gpu: bool,
}

pub struct Runner {
    settings: LibrarySettings,
    engine: Engine,
}

impl Runner {
    fn new(overrides: &str) -> Result<Self> {
        let sources: Vec<_> = overrides.lines().map(|line| Source::Override(line.into())).collect();
        let settings = LibrarySettings::load(&sources, None, CalibrationFiles::default(), &mut drop)?;
        Ok(Self { engine: Engine::new(settings.engine())?, settings })
    }

    /// # Safety
    /// As for [`sweep_convert`].
    unsafe fn convert(&mut self, call: &Call) -> Result<()> {
        // SAFETY: this and the blocks below only use the memory as the call describes it.
        let encoding = unsafe { CStr::from_ptr(call.encoding) }.to_str()?;
        let format = FrameFormat::new(call.width, call.height, Encoding::named(encoding).context("unknown encoding")?)?;
        let mut entries = Vec::with_capacity(call.batch);
        for number in 0..call.batch {
            let (start, step) = (call.frames.wrapping_add(number * call.frame_bytes), call.step as usize);
            // SAFETY: as above.
            let plane = unsafe {
                match call.memory {
                    ON_GPU => Plane::on_device(start as u64, step),
                    PINNED => Plane::pinned(slice::from_raw_parts(start, call.frame_bytes), step),
                    _ => Plane::new(slice::from_raw_parts(start, call.frame_bytes), step),
                }
            };
            let entry = Entry::new(Frame::from_one_buffer(format, plane, call.frame_bytes)?);
            // SAFETY: as above.
            let boxes = (call.box_count > 0).then(|| unsafe { slice::from_raw_parts(call.boxes, call.box_count) });
            entries.push(match boxes {
                Some(boxes) => entry.with_boxes(boxes),
                None => entry,
            });
        }
        // SAFETY: as above.
        let destination = unsafe {
            match call.is_out_on_gpu {
                true => Destination::device(call.out as u64, call.out_bytes),
                false => Destination::host(slice::from_raw_parts_mut(call.out, call.out_bytes)),
            }
        };
        let batch = self.engine.plan(self.settings.recipe(), entries)?;
        Ok(self.engine.run_into(&batch, destination)?)
    }
}

/// A runner for these lines of `name:=value`, or null after an error.
///
/// # Safety
/// They must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sweep_open(overrides: *const c_char) -> Option<Box<Runner>> {
    // SAFETY: that is this function's condition.
    let overrides = unsafe { CStr::from_ptr(overrides) }.to_string_lossy();
    Runner::new(&overrides).inspect_err(|error| eprintln!("{error}")).ok().map(Box::new)
}

/// The seconds that the call took, or -1 after an error.
///
/// # Safety
/// The call's pointers must be to such memory as it describes, and `out` must overlap nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sweep_convert(runner: &mut Runner, call: &Call) -> f64 {
    let start = Instant::now();
    // SAFETY: that is this function's condition.
    let result = unsafe { runner.convert(call) };
    result.inspect_err(|error| eprintln!("{error}")).map_or(-1.0, |()| start.elapsed().as_secs_f64())
}

#[unsafe(no_mangle)]
pub extern "C" fn sweep_close(runner: Box<Runner>) {
    drop(runner);
}
