//! The part of libnvcuvid's interface that is used. It comes with NVIDIA's driver, and is loaded at run time.
//!
//! The structures are laid out as in the Video Codec SDK. Their unused fields are zero, which is each one's default.

use std::ffi::{c_int, c_short, c_uint, c_ulong, c_void};
use std::sync::LazyLock;

use bytemuck::Zeroable;
use libloading::Library;

use super::Failure;
use crate::video::functions::functions;
use crate::video::stream::Standard;

/// A `CUresult`, which is 0 for success.
pub type Status = c_uint;

pub const CHROMA_420: c_uint = 1;
pub const END_OF_STREAM: c_ulong = 1;
pub const END_OF_PICTURE: c_ulong = 8;
pub const DECODED_WHOLE: c_uint = 2;

/// A `cudaVideoCodec`.
pub fn codec_of(standard: Standard) -> c_uint {
    match standard {
        Standard::H264 => 4,
        Standard::H265 => 8,
    }
}

/// `CUVIDDECODECAPS`.
#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Capabilities {
    pub codec: c_uint,
    pub chroma: c_uint,
    pub _depth_and_reserved: [c_uint; 4],
    pub is_supported: u8,
    pub _engines_and_formats: [u8; 3],
    pub largest: [c_uint; 2],
    pub most_macroblocks: c_uint,
    pub smallest: [u16; 2],
    pub _rest: [c_uint; 11],
}

/// `CUVIDEOFORMAT`, as far as it is read.
#[repr(C)]
pub struct Format {
    pub codec: c_uint,
    pub _frame_rate: [c_uint; 2],
    pub _is_progressive: u8,
    /// The bits past eight, of the luma and of the chroma.
    pub extra_bits: [u8; 2],
    pub surfaces: u8,
    pub coded_size: [c_uint; 2],
    /// The parser leaves out H.264's margins at the left and the top, so we read the crop ourselves.
    pub _crop: [c_uint; 4],
    pub chroma: c_uint,
}

/// `CUVIDDECODECREATEINFO`.
#[repr(C)]
#[derive(Zeroable)]
pub struct DecoderOptions {
    pub coded_size: [c_ulong; 2],
    pub surfaces: c_ulong,
    pub codec: c_uint,
    pub chroma: c_uint,
    pub _flags_depth_and_intra: [c_ulong; 3],
    pub largest: [c_ulong; 2],
    pub _reserved: c_ulong,
    pub area: [c_short; 4],
    /// 0 and 0 stand for NV12, as it was decoded.
    pub _format_and_deinterlacing: [c_uint; 2],
    pub output_size: [c_ulong; 2],
    pub output_surfaces: c_ulong,
    pub _rest: [c_ulong; 7],
}

/// `CUVIDPICPARAMS`, as far as it is read.
#[repr(C)]
pub struct CodedPicture {
    pub _macroblocks: [c_int; 2],
    pub surface: c_int,
}

/// `CUVIDPROCPARAMS`.
#[repr(C)]
#[derive(Zeroable)]
pub struct MapOptions {
    pub is_progressive: c_int,
    pub _fields_and_raw_input: [c_int; 13],
    pub stream: *mut c_void,
    pub _rest: [u64; 25],
}

/// `CUVIDGETDECODESTATUS`.
#[repr(C)]
#[derive(Zeroable)]
pub struct Verdict {
    pub status: c_uint,
    pub _rest: [u64; 23],
}

/// `CUVIDSOURCEDATAPACKET`.
#[repr(C)]
pub struct SourcePacket {
    pub flags: c_ulong,
    pub bytes: c_ulong,
    pub data: *const u8,
    pub _timestamp: i64,
}

/// `CUVIDPARSERPARAMS`. The parser calls the three functions from within `cuvidParseVideoData`.
#[repr(C)]
pub struct ParserOptions {
    pub codec: c_uint,
    pub surfaces: c_uint,
    pub _clock_threshold_delay_and_flags: [c_uint; 8],
    pub user_data: *const c_void,
    /// Returns the number of surfaces, or 0 for a failure.
    pub on_format: unsafe extern "C" fn(*const c_void, &Format) -> c_int,
    pub on_picture: unsafe extern "C" fn(*const c_void, *mut CodedPicture) -> c_int,
    /// It gets a `CUVIDPARSERDISPINFO`, which starts with the surface.
    pub on_display: unsafe extern "C" fn(*const c_void, &c_int) -> c_int,
    pub _rest: [usize; 8],
}

const _: () = {
    assert!(size_of::<Capabilities>() == 88 && size_of::<DecoderOptions>() == 176 && size_of::<MapOptions>() == 264);
    assert!(size_of::<Verdict>() == 192 && size_of::<SourcePacket>() == 32 && size_of::<ParserOptions>() == 136);
};

functions! {
    pub struct Functions {
        cuvidGetDecoderCaps(&mut Capabilities) -> Status;
        cuvidCreateVideoParser(&mut *mut c_void, &mut ParserOptions) -> Status;
        cuvidParseVideoData(*mut c_void, &mut SourcePacket) -> Status;
        cuvidDestroyVideoParser(*mut c_void) -> Status;
        cuvidCreateDecoder(&mut *mut c_void, &mut DecoderOptions) -> Status;
        cuvidDecodePicture(*mut c_void, *mut CodedPicture) -> Status;
        cuvidMapVideoFrame64(*mut c_void, c_int, &mut u64, &mut c_uint, &mut MapOptions) -> Status;
        cuvidGetDecodeStatus(*mut c_void, c_int, &mut Verdict) -> Status;
        cuvidUnmapVideoFrame64(*mut c_void, u64) -> Status;
        cuvidDestroyDecoder(*mut c_void) -> Status;
    }
}

/// The library's functions, or why there are none.
pub fn load() -> Result<&'static Functions, Failure> {
    static LOADED: LazyLock<Result<(Functions, Library), &str>> = LazyLock::new(|| {
        // SAFETY: loading libnvcuvid starts nothing.
        let library = unsafe { Library::new("libnvcuvid.so.1") }.map_err(|_| {
            "libnvcuvid is missing: install the libnvidia-decode package of your driver's version, and give Docker \
             `-e NVIDIA_DRIVER_CAPABILITIES=compute,utility,video`. Jetson Orin and Xavier do not have it"
        })?;
        // SAFETY: it is libnvcuvid, and is kept beside its functions.
        let functions = unsafe { Functions::of(&library) }.map_err(|_| "libnvcuvid is too old: update the driver")?;
        Ok((functions, library))
    });
    LOADED.as_ref().map(|(functions, _)| functions).map_err(|&problem| Failure::Unable(problem.into()))
}
