//! FFmpeg's decoders. The machine's own libavcodec is loaded at run time, so one build serves every version of it.

use std::ffi::{CStr, OsString, c_char, c_int, c_uint, c_void};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;

use libloading::Library;

use super::coded::Coded;
use super::functions::functions;
use super::header::Checksum;
use super::picture::{Decoded, DecodedPlanes};
use super::stream::Standard;
use super::{Result, VideoError};
use crate::frame::Plane;

/// It names the library's file, in place of the system's.
const LIBRARY_VARIABLE: &str = "IMAGE_TO_TENSOR_LIBAVCODEC";

/// The major versions from FFmpeg 9 back to 4, each with the offset of `decode_error_flags` in its `AVFrame`.
const VERSIONS: [(c_uint, usize); 6] = [(63, 320), (62, 320), (61, 344), (60, 376), (59, 376), (58, 440)];
const _: () = assert!(size_of::<usize>() == 8, "the offsets are those of 64-bit machines");

const NEEDS_INPUT: c_int = -libc::EAGAIN;
const END_OF_STREAM: c_int = -c_int::from_le_bytes(*b"EOF ");
/// yuv420p, and yuvj420p, which is its older name for the full range.
const I420_FORMATS: [c_int; 2] = [0, 12];

const OPTIONS: [(&CStr, &CStr); 4] = [
    // Threads delay each picture, and hide missing slices. Each camera has a thread of its own instead.
    (c"threads", c"1"),
    // Damage fails the packet.
    (c"err_detect", c"explode"),
    // A checksum is of the whole coded picture.
    (c"apply_cropping", c"0"),
    // The decoder keeps quiet, and others in this process keep their log.
    (c"log_level_offset", c"64"),
];

/// The leading fields, which are alike in all those versions.
#[repr(C)]
struct AvPacket {
    _buffer: *mut c_void,
    pts: i64,
    _dts: i64,
    data: *mut u8,
}

/// The same of a frame.
#[repr(C)]
struct AvFrame {
    data: [*const u8; 8],
    linesize: [c_int; 8],
    _extended_data: *mut c_void,
    width: c_int,
    height: c_int,
    _samples: c_int,
    format: c_int,
    _picture_type_and_aspect_ratio: [c_int; 4],
    pts: i64,
}

functions! {
    struct Functions {
        avcodec_version() -> c_uint;
        avcodec_find_decoder_by_name(*const c_char) -> *const c_void;
        avcodec_alloc_context3(*const c_void) -> *mut c_void;
        avcodec_open2(*mut c_void, *const c_void, *mut c_void) -> c_int;
        avcodec_free_context(&mut *mut c_void);
        avcodec_send_packet(*mut c_void, *const AvPacket) -> c_int;
        avcodec_receive_frame(*mut c_void, *mut AvFrame) -> c_int;
        avcodec_flush_buffers(*mut c_void);
        av_opt_set(*mut c_void, *const c_char, *const c_char, c_int) -> c_int;
        av_md5_sum(&mut [u8; 16], *const u8, usize);
        av_packet_alloc() -> *mut AvPacket;
        av_new_packet(*mut AvPacket, c_int) -> c_int;
        av_packet_free(&mut *mut AvPacket);
        av_frame_alloc() -> *mut AvFrame;
        av_frame_free(&mut *mut AvFrame);
    }
}

struct Libavcodec {
    functions: Functions,
    #[cfg_attr(not(feature = "tool"), expect(dead_code, reason = "only `doctor` asks"))]
    version: c_uint,
    error_flags_offset: usize,
    _library: Library,
}

fn libavcodec() -> Result<&'static Libavcodec> {
    static LOADED: LazyLock<Result<Libavcodec, String>> = LazyLock::new(load);
    LOADED.as_ref().map_err(|problem| VideoError::NoLibrary(problem.clone()))
}

fn load() -> Result<Libavcodec, String> {
    // SAFETY: loading libavcodec starts nothing. Whoever sets the variable says that the file is that library.
    let open = |name: &OsString| unsafe { Library::new(name) };
    let library = match std::env::var_os(LIBRARY_VARIABLE).filter(|file| !file.is_empty()) {
        Some(file) => open(&file).map_err(|_| format!("{LIBRARY_VARIABLE} is {file:?}, which cannot be loaded"))?,
        None => (VERSIONS.iter().find_map(|(major, _)| open(&format!("libavcodec.so.{major}").into()).ok()))
            .ok_or("no FFmpeg from 4 to 9 is installed: run `sudo apt install ffmpeg`")?,
    };
    // SAFETY: it is a libavcodec, through which those of libavutil are found too. It is kept beside its functions.
    let functions = unsafe { Functions::of(&library) }.map_err(|_| "that library lacks some of its functions")?;
    // SAFETY: this only returns a number.
    let version = unsafe { (functions.avcodec_version)() } >> 16;
    let Some(&(_, error_flags_offset)) = VERSIONS.iter().find(|(major, _)| *major == version) else {
        return Err(format!("its version {version} is not known: use that of FFmpeg 4 to 9"));
    };
    Ok(Libavcodec { functions, version, error_flags_offset, _library: library })
}

/// The major version of the libavcodec in use, if it can decode both codecs.
#[cfg(feature = "tool")]
pub(crate) fn version() -> Result<c_uint> {
    Ffmpeg::open(Standard::H264)?;
    Ok(Ffmpeg::open(Standard::H265)?.library.version)
}

pub(super) struct Ffmpeg {
    library: &'static Libavcodec,
    context: *mut c_void,
    sets_sent: u64,
}

// SAFETY: any thread may use a context, so long as only one does at a time.
unsafe impl Send for Ffmpeg {}

impl Ffmpeg {
    pub fn open(standard: Standard) -> Result<Self> {
        let library @ Libavcodec { functions, .. } = libavcodec()?;
        let name = if standard == Standard::H264 { c"h264" } else { c"hevc" };
        let is_missing = || VideoError::NoLibrary(format!("this build cannot decode {name:?}: install a full FFmpeg"));
        // SAFETY: the name is a C string.
        let decoder = unsafe { (functions.avcodec_find_decoder_by_name)(name.as_ptr()) };
        // SAFETY: this takes a decoder, or null.
        let codec = Self { library, sets_sent: 0, context: unsafe { (functions.avcodec_alloc_context3)(decoder) } };
        if decoder.is_null() || codec.context.is_null() {
            return Err(is_missing());
        }
        // SAFETY: the context is new and is for this decoder, and the options are C strings.
        let is_open = unsafe {
            OPTIONS
                .iter()
                .all(|(name, value)| (functions.av_opt_set)(codec.context, name.as_ptr(), value.as_ptr(), 0) == 0)
                && (functions.avcodec_open2)(codec.context, decoder, ptr::null_mut()) == 0
        };
        if is_open { Ok(codec) } else { Err(is_missing()) }
    }

    /// Decodes a picture, and passes on those that are due. Returns whether it went without an error.
    pub fn decode(&mut self, coded: &Coded, receive: &mut dyn FnMut(Decoded)) -> bool {
        let pieces = coded.pieces(&mut self.sets_sent);
        let is_sent = self.send(&pieces, coded.number);
        let is_received = self.receive_all(receive);
        is_sent && is_received
    }

    /// Passes on the pictures that it still holds, and forgets all but the parameter sets.
    pub fn drain(&mut self, receive: &mut dyn FnMut(Decoded)) {
        // SAFETY: the context is open, and a null packet ends its stream.
        unsafe { (self.library.functions.avcodec_send_packet)(self.context, ptr::null()) };
        self.receive_all(receive);
        // SAFETY: the context is open.
        unsafe { (self.library.functions.avcodec_flush_buffers)(self.context) }
    }

    fn send(&mut self, pieces: &[&[u8]], number: i64) -> bool {
        let functions = &self.library.functions;
        let Ok(size) = c_int::try_from(pieces.iter().map(|piece| piece.len()).sum::<usize>()) else { return false };
        // SAFETY: the packet is written only once it has room for all the pieces, and the context is open. Null can be freed.
        unsafe {
            let mut packet = (functions.av_packet_alloc)();
            let mut is_sent = false;
            if !packet.is_null() && (functions.av_new_packet)(packet, size) == 0 {
                let mut end = (*packet).data;
                for piece in pieces {
                    end.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                    end = end.add(piece.len());
                }
                (*packet).pts = number;
                is_sent = (functions.avcodec_send_packet)(self.context, packet) == 0;
            }
            (functions.av_packet_free)(&mut packet);
            is_sent
        }
    }

    fn receive_all(&mut self, receive: &mut dyn FnMut(Decoded)) -> bool {
        let functions = &self.library.functions;
        loop {
            // SAFETY: this only allocates.
            let Some(frame) = NonNull::new(unsafe { (functions.av_frame_alloc)() }) else { return false };
            let planes = HostPlanes { library: self.library, frame };
            // SAFETY: the context is open, and the frame is new.
            match unsafe { (functions.avcodec_receive_frame)(self.context, frame.as_ptr()) } {
                0 if planes.is_i420() => receive(planes.into()),
                status => return [NEEDS_INPUT, END_OF_STREAM].contains(&status),
            }
        }
    }
}

impl Drop for Ffmpeg {
    fn drop(&mut self) {
        // SAFETY: it is a context or null, and nothing uses it after this. Its frames keep their own pixels.
        unsafe { (self.library.functions.avcodec_free_context)(&mut self.context) }
    }
}

/// A decoded frame in I420, before its crop.
pub(super) struct HostPlanes {
    library: &'static Libavcodec,
    frame: NonNull<AvFrame>,
}

// SAFETY: the references to its pixels are counted atomically, so any thread may free it.
unsafe impl Send for HostPlanes {}
// SAFETY: nothing writes to a frame once the decoder has given it out.
unsafe impl Sync for HostPlanes {}

impl HostPlanes {
    fn fields(&self) -> &AvFrame {
        // SAFETY: the frame lives as long as this does, and starts with these fields.
        unsafe { self.frame.as_ref() }
    }

    fn is_i420(&self) -> bool {
        let &AvFrame { width, height, format, linesize: [luma, u, v, ..], .. } = self.fields();
        I420_FORMATS.contains(&format) && width > 1 && height > 1 && luma >= width && u.min(v) >= width / 2
    }

    pub fn size(&self) -> [u32; 2] {
        [self.fields().width, self.fields().height].map(c_int::cast_unsigned)
    }

    /// Before version 7.1, FFmpeg's own check passes over a picture whose slices have ended early.
    pub fn checksum(&self) -> Checksum {
        [(0, 1), (1, 2), (2, 2)].map(|(index, subsampling)| {
            let (Plane { data, step, .. }, width) = (self.plane(index), self.size()[0] as usize / subsampling);
            let (packed, mut sum) = (Vec::from_iter(data.chunks(step).map(|row| &row[..width])).concat(), [0; 16]);
            // SAFETY: it reads so many bytes, and writes the sum. FFmpeg 4 takes the length as an `int`, which it fits.
            unsafe { (self.library.functions.av_md5_sum)(&mut sum, packed.as_ptr(), packed.len()) };
            sum
        })
    }

    /// Y, U or V.
    pub fn plane(&self, index: usize) -> Plane<'_> {
        let [width, height] = self.size().map(|side| side as usize / [1, 2, 2][index]);
        let step = self.fields().linesize[index] as usize;
        // SAFETY: only frames that pass `is_i420` are given out, and those have so many rows in this plane.
        Plane::new(unsafe { std::slice::from_raw_parts(self.fields().data[index], (height - 1) * step + width) }, step)
    }
}

impl From<HostPlanes> for Decoded {
    fn from(planes: HostPlanes) -> Self {
        // SAFETY: the frames of this version have that `int` there.
        let error_flags = unsafe { planes.frame.byte_add(planes.library.error_flags_offset).cast::<c_int>().read() };
        Self { number: planes.fields().pts, is_damaged: error_flags != 0, planes: DecodedPlanes::OnHost(planes) }
    }
}

impl Drop for HostPlanes {
    fn drop(&mut self) {
        // SAFETY: nothing uses the frame after this.
        unsafe { (self.library.functions.av_frame_free)(&mut self.frame.as_ptr()) }
    }
}
