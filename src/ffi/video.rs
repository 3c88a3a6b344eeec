//! The C functions of a video decoder.

use std::ffi::{CString, c_char};

use super::converter::Converter;
use super::{Failure, attempt, c_text, slice, text};
use crate::video::{self, Carrier};

/// The decoder of one camera's video. One thread may use it at a time.
pub struct VideoDecoder(video::VideoDecoder<Header>);

/// A packet's.
struct Header {
    stamp: i64,
    frame_id: CString,
}

/// What has become of a packet. It never changes, and may outlive its decoder.
pub struct VideoPicture {
    header: Header,
    pub(super) decoded: Result<video::VideoPicture, CString>,
}

#[repr(C)]
#[allow(dead_code, reason = "the caller makes them")]
pub enum PacketKind {
    /// `foxglove_msgs/CompressedVideo`, or no message at all.
    CompressedVideo,
    CompressedImage,
    FfmpegPacket,
}

/// One picture of an H.264 or H.265 stream, in Annex B form.
#[repr(C)]
pub struct Packet {
    kind: PacketKind,
    /// The message's format or encoding.
    label: *const c_char,
    /// Only an `FFMPEGPacket` has one.
    pts: u64,
    /// In nanoseconds, or 0.
    stamp: i64,
    frame_id: *const c_char,
    data: *const u8,
    bytes: usize,
}

/// Makes a decoder that waits for a key frame. It uses the converter's GPU where it can, and may outlive the converter.
/// With null, it decodes on the CPU.
#[unsafe(no_mangle)]
pub extern "C" fn itt_video_new(converter: Option<&Converter>) -> Box<VideoDecoder> {
    Box::new(VideoDecoder(converter.map_or_else(video::VideoDecoder::new, |it| it.decoder().for_video())))
}

/// Frees a decoder.
#[unsafe(no_mangle)]
pub extern "C" fn itt_video_free(decoder: Option<Box<VideoDecoder>>) {
    drop(decoder);
}

/// Takes the stream's next packet. Null ends the stream, which releases its last pictures.
///
/// # Safety
/// The packet's texts must be null or C strings, and its `data` must be null or `bytes` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn itt_video_push(decoder: &mut VideoDecoder, packet: Option<&Packet>) -> Option<Box<Failure>> {
    attempt(|| {
        let Some(&Packet { ref kind, label, pts, stamp, frame_id, data, bytes }) = packet else {
            decoder.0.finish();
            return Ok(());
        };
        if data.is_null() && bytes > 0 {
            return Err(format!("the address of the packet's {bytes} bytes is null"));
        }
        // SAFETY: the caller vouches for both texts and for the data, which is null only if it is empty.
        let (label, frame_id, data) = unsafe { (&text(label), text(frame_id), slice(data, bytes)) };
        let carrier = match kind {
            PacketKind::CompressedVideo => Carrier::CompressedVideo { format: label },
            PacketKind::CompressedImage => Carrier::CompressedImage { format: label },
            PacketKind::FfmpegPacket => Carrier::FfmpegPacket { encoding: label, pts },
        };
        decoder.0.push(video::Packet { data, stamp, carrier }, Header { stamp, frame_id: c_text(&frame_id) });
        Ok(())
    })
}

/// Sets `picture` to the next one, or to null. It fails for a stream that cannot be read at all.
#[unsafe(no_mangle)]
pub extern "C" fn itt_video_pop(decoder: &mut VideoDecoder, picture: &mut *mut VideoPicture) -> Option<Box<Failure>> {
    *picture = std::ptr::null_mut();
    attempt(|| {
        let Some((header, decoded)) = decoder.0.pop() else { return Ok(()) };
        let decoded = match decoded {
            Err(cause) if cause.is_lasting() => return Err(cause.to_string()),
            decoded => decoded.map_err(|cause| c_text(&cause.to_string())),
        };
        *picture = Box::into_raw(Box::new(VideoPicture { header, decoded }));
        Ok(())
    })
}

/// Gives the stamp and `frame_id` of the picture's packet. Returns null, or why it has no pixels. The texts live as long
/// as the picture does.
#[unsafe(no_mangle)]
pub extern "C" fn itt_picture_describe(
    picture: &VideoPicture,
    stamp: &mut i64,
    frame_id: &mut *const c_char,
) -> *const c_char {
    *stamp = picture.header.stamp;
    *frame_id = picture.header.frame_id.as_ptr();
    picture.decoded.as_ref().err().map_or(std::ptr::null(), |cause| cause.as_ptr())
}

/// Whether the picture's pixels lie on a GPU.
#[unsafe(no_mangle)]
pub extern "C" fn itt_picture_is_on_gpu(picture: &VideoPicture) -> bool {
    picture.decoded.as_ref().is_ok_and(video::VideoPicture::is_on_gpu)
}

/// Frees a picture.
#[unsafe(no_mangle)]
pub extern "C" fn itt_picture_free(picture: Option<Box<VideoPicture>>) {
    drop(picture);
}
