//! NVIDIA's JPEG decoder, which is loaded at run time. It leaves the pixels on the device.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::CudaStream;
use libloading::Library;

use super::context::{Tidy, in_context};
use super::fence::Fence;
use super::memory::DeviceBuffer;
use crate::base::sync::lock;
use crate::error::Error;
use crate::frame::{FrameFormat, Plane};

type Handle = *mut c_void;
type Status = c_int;

const BAD_JPEG: Status = 3;
const JPEG_NOT_SUPPORTED: Status = 4;
const OUTPUT_LUMA: c_int = 2;
const OUTPUT_PACKED_RGB: c_int = 5;

/// `nvjpegImage_t`.
#[repr(C)]
struct Planes {
    addresses: [u64; 4],
    pitches: [usize; 4],
}

type PerComponent = [c_int; 4];

/// The functions of nvjpeg.h that are used.
struct Functions {
    create: unsafe extern "C" fn(&mut Handle) -> Status,
    destroy: unsafe extern "C" fn(Handle) -> Status,
    create_state: unsafe extern "C" fn(Handle, &mut Handle) -> Status,
    destroy_state: unsafe extern "C" fn(Handle) -> Status,
    describe: unsafe extern "C" fn(
        Handle,
        *const u8,
        usize,
        &mut c_int,
        &mut c_int,
        &mut PerComponent,
        &mut PerComponent,
    ) -> Status,
    decode: unsafe extern "C" fn(Handle, Handle, *const u8, usize, c_int, &mut Planes, *mut c_void) -> Status,
}

impl Functions {
    fn load() -> Result<Self, libloading::Error> {
        let toolkit = PathBuf::from(std::env::var_os("CUDA_HOME").unwrap_or("/usr/local/cuda".into()));
        let names = ["libnvjpeg.so.13", "libnvjpeg.so.12", "libnvjpeg.so.11"];
        let paths = [PathBuf::new(), toolkit.join("lib64")].map(|folder| names.map(|name| folder.join(name)));
        // SAFETY: nvJPEG's initialisers have no preconditions, and the types are its header's.
        unsafe {
            let found = paths.as_flattened().iter().find_map(|path| Library::new(path.as_os_str()).ok());
            // It registers kernels and exit handlers, so it is never unloaded.
            let library = std::mem::ManuallyDrop::new(found.map_or_else(|| Library::new("libnvjpeg.so"), Ok)?);
            Ok(Self {
                create: *library.get("nvjpegCreateSimple")?,
                destroy: *library.get("nvjpegDestroy")?,
                create_state: *library.get("nvjpegJpegStateCreate")?,
                destroy_state: *library.get("nvjpegJpegStateDestroy")?,
                describe: *library.get("nvjpegGetImageInfo")?,
                decode: *library.get("nvjpegDecode")?,
            })
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NvjpegError {
    #[error("libnvjpeg.so was not found: install the CUDA toolkit's and add its folder to LD_LIBRARY_PATH")]
    Missing,
    #[error("nvJPEG does not take this kind of file")]
    Unsuited,
    #[error("nvJPEG failed with status {0}: check the GPU's free memory and its driver")]
    Failed(Status),
    #[error(transparent)]
    Cuda(#[from] Error),
}

type Result<T, E = NvjpegError> = std::result::Result<T, E>;

fn check(status: Status) -> Result<()> {
    match status {
        0 => Ok(()),
        BAD_JPEG | JPEG_NOT_SUPPORTED => Err(NvjpegError::Unsuited),
        _ => Err(NvjpegError::Failed(status)),
    }
}

/// Decodes for one engine, on any number of threads.
pub(crate) struct Nvjpeg {
    functions: Functions,
    handle: Handle,
    /// The engine's, on which the decoded pictures are read.
    reader: Tidy<Arc<CudaStream>>,
    idle: Mutex<Vec<Tidy<Desk>>>,
}

// SAFETY: nvJPEG's handle is thread safe, and a desk is used by one thread at a time.
unsafe impl Send for Nvjpeg {}
// SAFETY: as above.
unsafe impl Sync for Nvjpeg {}

/// What it takes to decode one picture.
struct Desk {
    state: Handle,
    stream: Arc<CudaStream>,
    fence: Fence,
    pixels: DeviceBuffer,
}

/// A picture on the device. Its desk is used again once this is dropped.
pub(crate) struct DevicePicture {
    decoder: Arc<Nvjpeg>,
    desk: Option<Tidy<Desk>>,
    pub plane: Plane<'static>,
}

// SAFETY: a shared picture gives only its address, and any thread may return its desk.
unsafe impl Send for DevicePicture {}
// SAFETY: as above.
unsafe impl Sync for DevicePicture {}

impl Nvjpeg {
    pub fn new(reader: &Arc<CudaStream>) -> Result<Arc<Self>> {
        let functions = Functions::load().map_err(|_| NvjpegError::Missing)?;
        let mut handle = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        in_context(reader, || check(unsafe { (functions.create)(&mut handle) }))?;
        Ok(Arc::new(Self { functions, handle, reader: Tidy::new(reader.clone()), idle: Mutex::default() }))
    }

    /// Decodes a grey or colour file, and does `meanwhile` while the GPU works. The picture is complete on return.
    pub fn decode(
        self: &Arc<Self>,
        file: &[u8],
        format: FrameFormat,
        meanwhile: impl FnOnce(),
    ) -> Result<DevicePicture> {
        in_context(&self.reader, || {
            self.check_size(file, format)?;
            let spare = lock(&self.idle).pop();
            let desk = spare.map_or_else(|| self.new_desk(), Ok)?;
            let mut picture = DevicePicture { decoder: self.clone(), desk: None, plane: Plane::default() };
            let Desk { state, stream, fence, pixels } = &mut **picture.desk.insert(desk);
            // The engine may not have read this desk's last picture yet.
            fence.place(&self.reader)?;
            // SAFETY: this is the desk's own stream.
            unsafe { fence.hold_up(stream.cu_stream().cast()) }?;

            let pitch = (format.row_bytes() as usize).next_multiple_of(256);
            let address = pixels.reserve(stream, pitch * format.height() as usize)?;
            let mut planes = Planes { addresses: [address, 0, 0, 0], pitches: [pitch, 0, 0, 0] };
            let output = if format.encoding().pixel_bytes() == 1 { OUTPUT_LUMA } else { OUTPUT_PACKED_RGB };
            let (data, queue) = (file.as_ptr(), stream.cu_stream().cast());
            // SAFETY: the buffer has the size that nvJPEG itself found, and the wait keeps the file borrowed.
            let status =
                unsafe { (self.functions.decode)(self.handle, *state, data, file.len(), output, &mut planes, queue) };
            meanwhile();
            fence.wait_for(stream)?;
            check(status)?;
            // SAFETY: the rows stay there until the picture is dropped, and then until the engine has read them.
            picture.plane = unsafe { Plane::on_device(address, pitch) };
            Ok(picture)
        })
    }

    fn check_size(&self, file: &[u8], format: FrameFormat) -> Result<()> {
        let (mut components, mut sampling, mut widths, mut heights) = Default::default();
        // SAFETY: the file is that long, and the other pointers are to locals of the header's sizes.
        check(unsafe {
            (self.functions.describe)(
                self.handle,
                file.as_ptr(),
                file.len(),
                &mut components,
                &mut sampling,
                &mut widths,
                &mut heights,
            )
        })?;
        let expected = [format.width(), format.height(), format.encoding().pixel_bytes()];
        let agrees = [widths[0], heights[0], components].map(|number| number as u32) == expected;
        if agrees { Ok(()) } else { Err(NvjpegError::Unsuited) }
    }

    fn new_desk(&self) -> Result<Tidy<Desk>> {
        let stream = self.reader.context().new_stream().map_err(Error::from)?;
        let (fence, mut state) = (Fence::new(&stream)?, ptr::null_mut());
        // SAFETY: the handle is alive, and the pointer is to a local.
        check(unsafe { (self.functions.create_state)(self.handle, &mut state) })?;
        Ok(Tidy::new(Desk { state, stream, fence, pixels: DeviceBuffer::default() }))
    }
}

impl Drop for DevicePicture {
    fn drop(&mut self) {
        lock(&self.decoder.idle).extend(self.desk.take());
    }
}

impl Drop for Nvjpeg {
    fn drop(&mut self) {
        let destroy = || {
            // The engine may still be reading a picture.
            self.reader.synchronize().ok();
            // SAFETY: every picture has gone, so nothing uses the states or the handle.
            unsafe {
                lock(&self.idle).drain(..).for_each(|desk| _ = (self.functions.destroy_state)(desk.state));
                check((self.functions.destroy)(self.handle))
            }
        };
        in_context(&self.reader, destroy).ok();
    }
}
