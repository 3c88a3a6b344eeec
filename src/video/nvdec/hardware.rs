//! A decoder on the GPU's video engine, for one size of picture. The GPU's context must be current for all of this.

use std::ffi::{c_int, c_short, c_uint, c_ulong, c_void};
use std::fmt;
use std::sync::Arc;

use bytemuck::Zeroable;
use cudarc::driver::{CudaStream, result};

use super::library::{
    self, Capabilities, CodedPicture, DecoderOptions, Format, Functions, MapOptions, Status, Verdict,
};
use super::{Failure, Result};
use crate::backend::cuda::{Fence, Pool};
use crate::video::picture::DevicePlanes;
use crate::video::stream::Standard;

pub(super) fn check(status: Status, function: &str) -> Result<()> {
    const OUT_OF_MEMORY: Status = 2;
    match status {
        0 => Ok(()),
        OUT_OF_MEMORY => Err(Failure::Unable("the GPU is out of memory".into())),
        _ => Err(Failure::Unable(format!("{function} has failed with CUDA's error {status}"))),
    }
}

/// The sizes that this GPU decodes, of one standard.
#[derive(Clone, Copy)]
pub(super) struct Sizes(Standard, Capabilities);

impl Sizes {
    pub fn of(standard: Standard) -> Result<Self> {
        let functions = library::load()?;
        let mut asked =
            Capabilities { codec: library::codec_of(standard), chroma: library::CHROMA_420, ..Zeroable::zeroed() };
        // SAFETY: this only fills in the structure.
        check(unsafe { (functions.cuvidGetDecoderCaps)(&mut asked) }, "cuvidGetDecoderCaps")?;
        if asked.is_supported == 0 {
            return Err(Failure::Unable(format!("this GPU has no decoder for {standard}")));
        }
        Ok(Self(standard, asked))
    }

    fn include(&self, size @ [width, height]: [u32; 2]) -> bool {
        let Capabilities { smallest, largest, most_macroblocks, .. } = self.1;
        let is_within = |axis: usize| (smallest[axis].into()..=largest[axis]).contains(&size[axis]);
        is_within(0) && is_within(1) && width.div_ceil(16) * height.div_ceil(16) <= most_macroblocks
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(standard, Capabilities { smallest, largest, .. }) = self;
        write!(f, "{standard} from {}x{} to {}x{}", smallest[0], smallest[1], largest[0], largest[1])
    }
}

/// Where pictures are copied to, since the parser soon gives their surfaces to others.
pub(super) struct Output {
    pub stream: Arc<CudaStream>,
    finished: Fence,
    pool: Arc<Pool>,
}

impl Output {
    pub fn beside(engines_stream: &CudaStream) -> crate::error::Result<Self> {
        let stream = engines_stream.context().new_stream()?;
        Ok(Self { finished: Fence::new(&stream)?, pool: Pool::beside(&stream)?, stream })
    }
}

pub(super) struct Hardware {
    functions: &'static Functions,
    handle: *mut c_void,
    coded_size: [u32; 2],
    surfaces: u8,
}

// SAFETY: any thread may use a decoder, so long as only one does at a time.
unsafe impl Send for Hardware {}

impl Hardware {
    /// A decoder for this format. Making one takes some 40 ms, so the old one is kept if it fits.
    pub fn for_format(old: Option<Self>, functions: &'static Functions, sizes: Sizes, format: &Format) -> Result<Self> {
        let &Format { codec, chroma, extra_bits, surfaces, coded_size, .. } = format;
        let [width, height] = coded_size;
        if !sizes.include(coded_size) {
            return Err(Failure::Unable(format!("the pictures are {width}x{height}, and NVDEC takes {sizes}")));
        }
        if (chroma, extra_bits) != (library::CHROMA_420, [0, 0]) || !height.is_multiple_of(2) {
            return Err(Failure::Damaged);
        }
        if let Some(old) = old.filter(|old| old.coded_size == coded_size && old.surfaces >= surfaces) {
            return Ok(old);
        }
        // NVDEC's own cropping goes through its scaler. So it gives all that is coded, and `VideoPicture` crops.
        let size = coded_size.map(c_ulong::from);
        let mut options = DecoderOptions {
            coded_size: size,
            largest: size,
            output_size: size,
            area: [0, 0, width as c_short, height as c_short],
            codec,
            chroma,
            surfaces: surfaces.into(),
            output_surfaces: 1,
            ..Zeroable::zeroed()
        };
        let mut handle = std::ptr::null_mut();
        // SAFETY: this only reads the options, and sets the handle.
        check(unsafe { (functions.cuvidCreateDecoder)(&mut handle, &mut options) }, "cuvidCreateDecoder")?;
        Ok(Self { functions, handle, coded_size, surfaces })
    }

    /// Decodes a picture and waits for it. One that NVDEC had to patch up is a failure.
    ///
    /// # Safety
    /// `picture` must be what the parser is passing on, for this decoder's format.
    pub unsafe fn decode(&self, picture: *mut CodedPicture, output: &Output) -> Result<DevicePlanes> {
        let Self { functions, handle, .. } = *self;
        // SAFETY: the caller vouches for the picture.
        let (surface, status) = unsafe { ((*picture).surface, (functions.cuvidDecodePicture)(handle, picture)) };
        check(status, "cuvidDecodePicture")?;

        let (mut address, mut step) = (0, 0);
        let stream = output.stream.cu_stream().cast();
        let mut options = MapOptions { is_progressive: 1, stream, ..Zeroable::zeroed() };
        // SAFETY: the surface is being decoded, no other is mapped, and the stream is alive.
        let status =
            unsafe { (functions.cuvidMapVideoFrame64)(handle, surface, &mut address, &mut step, &mut options) };
        check(status, "cuvidMapVideoFrame")?;
        // SAFETY: the picture is mapped there until the next line.
        let planes = unsafe { self.copy(address, step, output) };
        // SAFETY: it was mapped at this address, and the copy is done.
        check(unsafe { (functions.cuvidUnmapVideoFrame64)(handle, address) }, "cuvidUnmapVideoFrame")?;
        let planes = planes?;
        self.check_whole(surface)?;
        Ok(planes)
    }

    fn check_whole(&self, surface: c_int) -> Result<()> {
        let mut verdict = Verdict::zeroed();
        // SAFETY: the decoder is alive, and this only fills in the structure.
        let status = unsafe { (self.functions.cuvidGetDecodeStatus)(self.handle, surface, &mut verdict) };
        check(status, "cuvidGetDecodeStatus")?;
        if verdict.status == library::DECODED_WHOLE { Ok(()) } else { Err(Failure::Damaged) }
    }

    /// # Safety
    /// An NV12 picture of the coded size must lie at `address`, with this step.
    unsafe fn copy(&self, address: u64, step: c_uint, output: &Output) -> crate::error::Result<DevicePlanes> {
        let (size, step) = (self.coded_size, step as usize);
        let bytes = step * size[1] as usize * 3 / 2;
        let memory = output.pool.take(bytes)?;
        // SAFETY: both have so many bytes, and the wait keeps them, even after an error.
        let queued = unsafe { result::memcpy_dtod_async(memory.address, address, bytes, output.stream.cu_stream()) };
        output.finished.wait_for(&output.stream)?;
        queued?;
        Ok(DevicePlanes { size, step, memory })
    }
}

impl Drop for Hardware {
    fn drop(&mut self) {
        // SAFETY: nothing is mapped, and nothing uses the decoder after this.
        unsafe { (self.functions.cuvidDestroyDecoder)(self.handle) };
    }
}
