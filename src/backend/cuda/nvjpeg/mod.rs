//! NVIDIA's JPEG decoder, which is loaded at run time. It leaves the pixels on the device.

mod library;
mod pictures;

use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;

use self::library::{
    ALLOCATOR_FAILURE, Functions, Handle, OUTPUT_LUMA, OUTPUT_PACKED_RGB, Planes, Status, TURNS_FILE_DOWN,
};
pub(crate) use self::pictures::DevicePicture;
use self::pictures::Pictures;
use super::context::{ContextGuard, in_context};
use super::fence::Fence;
use super::load_driver;
use crate::base::sync::lock;
use crate::error::{Error, Result};
use crate::frame::{FrameError, FrameFormat, Plane};

/// Decodes for one engine, on any number of threads.
pub(crate) struct Nvjpeg {
    functions: Functions,
    handle: Handle,
    /// The engine's.
    stream: ContextGuard<Arc<CudaStream>>,
    pictures: Arc<Pictures>,
    /// As many as have been at work at once.
    idle: Mutex<Vec<ContextGuard<ThreadState>>>,
}

// SAFETY: nvJPEG's handle and its states belong to no particular thread.
unsafe impl Send for Nvjpeg {}
// SAFETY: nvJPEG's handle is thread safe, and a state is taken out of `idle` by the one thread that uses it.
unsafe impl Sync for Nvjpeg {}

/// What one thread decodes with.
struct ThreadState {
    state: Handle,
    stream: Arc<CudaStream>,
    finished: Fence,
}

/// A fault of the GPU itself shows in the wait that follows. Whatever else a file may provoke must not end the engine.
fn check(status: Status) -> Result<()> {
    match status {
        0 => Ok(()),
        ALLOCATOR_FAILURE => Err(Error::GpuBusy("nvJPEG is out of memory: free some GPU memory".into())),
        _ => {
            Err(FrameError::Compressed(format!("nvJPEG fails with status {status}: set `jpeg_decoder: exact`")).into())
        }
    }
}

impl Nvjpeg {
    /// An error says what is missing, and what to do.
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self, String> {
        let cuda = load_driver().map_err(|error| error.to_string())? / 1000;
        let functions = Functions::load(cuda).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            format!("it cannot be loaded ({cause}): add the CUDA toolkit's libnvjpeg to LD_LIBRARY_PATH")
        })?;
        let mut handle = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        let start = || Ok::<_, Error>((Pictures::new(stream)?, unsafe { (functions.create)(&mut handle) }));
        let (pictures, status) = in_context(stream, start).map_err(|error| error.to_string())?;
        if status != 0 {
            return Err(format!("it fails to start, with status {status}: check the GPU's free memory"));
        }
        Ok(Self { functions, handle, stream: ContextGuard::new(stream.clone()), pictures, idle: Mutex::default() })
    }

    /// Decodes a grey or colour file, and does `meanwhile` while the GPU works. The plane lies in the picture, and is
    /// complete on return. There is nothing for a file that nvJPEG does not take.
    pub fn decode(
        &self,
        file: &[u8],
        format: FrameFormat,
        meanwhile: impl FnOnce() -> Result<(), FrameError>,
    ) -> Result<Option<(DevicePicture, Plane<'static>)>> {
        in_context(&self.stream, || {
            if !self.finds_format(file, format) {
                return Ok(None);
            }
            let pitch = (format.row_bytes() as usize).next_multiple_of(256);
            let picture = self.pictures.take(pitch * format.height() as usize)?;
            let mut planes = Planes { addresses: [picture.address, 0, 0, 0], pitches: [pitch, 0, 0, 0] };
            let output = if format.encoding().pixel_bytes() == 1 { OUTPUT_LUMA } else { OUTPUT_PACKED_RGB };

            let idle = lock(&self.idle).pop();
            let thread = idle.map_or_else(|| self.new_thread_state(), Ok)?;
            let (state, stream) = (thread.state, thread.stream.cu_stream().cast());
            // SAFETY: the picture has the size that nvJPEG itself found, and the wait keeps the file borrowed.
            let status = unsafe {
                (self.functions.decode)(self.handle, state, file.as_ptr(), file.len(), output, &mut planes, stream)
            };
            let verdict = meanwhile();
            let waited = thread.finished.wait_for(&thread.stream);
            lock(&self.idle).push(thread);

            waited?;
            verdict?;
            if TURNS_FILE_DOWN.contains(&status) {
                return Ok(None);
            }
            // SAFETY: the picture keeps the rows for as long as the engine reads them.
            let plane = unsafe { Plane::on_device(picture.address, pitch) };
            check(status).map(|()| Some((picture, plane)))
        })
    }

    fn finds_format(&self, file: &[u8], format: FrameFormat) -> bool {
        let (mut components, mut sampling, mut widths, mut heights) = Default::default();
        // SAFETY: the file is that long, and the other pointers are to locals of the header's sizes.
        let status = unsafe {
            (self.functions.describe)(
                self.handle,
                file.as_ptr(),
                file.len(),
                &mut components,
                &mut sampling,
                &mut widths,
                &mut heights,
            )
        };
        let found = [widths[0], heights[0], components].map(|number| number as u32);
        status == 0 && found == [format.width(), format.height(), format.encoding().pixel_bytes()]
    }

    fn new_thread_state(&self) -> Result<ContextGuard<ThreadState>> {
        let stream = self.stream.context().new_stream()?;
        let (finished, mut state) = (Fence::new(&stream)?, ptr::null_mut());
        // SAFETY: the handle is alive, and the pointer is to a local.
        check(unsafe { (self.functions.create_state)(self.handle, &mut state) })?;
        Ok(ContextGuard::new(ThreadState { state, stream, finished }))
    }
}

impl Drop for Nvjpeg {
    fn drop(&mut self) {
        // SAFETY: every state is idle, and nothing uses the handle after this.
        let destroy = || unsafe {
            for thread in lock(&self.idle).drain(..) {
                (self.functions.destroy_state)(thread.state);
            }
            check((self.functions.destroy)(self.handle))
        };
        in_context(&self.stream, destroy).ok();
    }
}
