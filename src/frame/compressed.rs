//! `sensor_msgs/CompressedImage`: JPEG and PNG.

use std::io::Cursor;

use super::format::check_size;
use super::{
    ColorOrder, Encoding, EncodingOrigin, FrameError, FrameFormat, Image, Orientation, Pixels, SampleType,
    compressed_depth, jpeg, zeroed,
};
use crate::params::shortened;

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

/// Whether this starts with a JPEG or PNG, whatever its label says.
pub(crate) fn is_picture_file(data: &[u8]) -> bool {
    jpeg::is_at_start_of(data) || data.starts_with(PNG_SIGNATURE)
}

/// Whether a `CompressedImage` that is no picture file is a packet of a video stream.
pub(crate) fn is_video(format: &str, data: &[u8]) -> bool {
    let has_start_code = data.starts_with(&[0, 0, 1]) || data.starts_with(&[0, 0, 0, 1]);
    let names_codec = ["h264", "h265", "hevc"].iter().any(|codec| format.eq_ignore_ascii_case(codec));
    names_codec || (has_start_code && !compressed_depth::is_compressed_depth(format))
}

impl Image {
    /// Decodes a JPEG, a PNG or a `compressedDepth` message. `format` is the message's field of that name, and may be empty.
    ///
    /// A file with one channel is read as `input_encoding`, or as the Bayer pattern that `format` names, unless
    /// `format` says that it was made grey. A colour file knows its own channels. EXIF orientation is ignored, as
    /// in cv_bridge.
    ///
    /// # Errors
    /// [`FrameError::Compressed`] for a damaged or unsupported file, and those of [`FrameFormat::new`].
    pub fn decode(format: &str, data: &[u8], input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        if compressed_depth::is_compressed_depth(format) {
            return compressed_depth::decode(format, data, input_encoding);
        }
        let mut image = if jpeg::is_jpeg(data) {
            jpeg::decode(data)?
        } else if data.starts_with(PNG_SIGNATURE) {
            decode_png(data)?
        } else if is_video(format, data) {
            return Err(FrameError::undecodable("it is a packet of a video, so give it to a VideoDecoder first"));
        } else {
            let named = if format.is_empty() { String::new() } else { format!(" of {:?}", shortened(format)) };
            return Err(FrameError::undecodable(format!("its {} bytes{named} are neither JPEG nor PNG", data.len())));
        };
        (image.format, image.encoding_origin) = meaning(image.format, format, input_encoding)?;
        Ok(image)
    }
}

/// What a file with this label holds, if it decodes to `format`.
pub(super) fn meaning(
    format: FrameFormat,
    label: &str,
    input_encoding: Option<Encoding>,
) -> Result<(FrameFormat, EncodingOrigin), FrameError> {
    // image_transport writes "ORIGINAL; jpeg compressed STORED", and leaves out STORED if it converted nothing.
    let (original, compression) = label.split_once(';').unwrap_or((label, ""));
    let original = Encoding::named(original.trim());
    let stored = compression.split_once("compressed").and_then(|(_, stored)| Encoding::named(stored.trim()));
    // It converts no mosaic on the way into a PNG.
    let stored = stored.filter(|stored| !(stored.is_gray() && compression.contains("png")));
    if !format.encoding.is_gray() {
        // OpenCV's encoder took RGB for BGR; image_transport swaps the channels back too.
        if let Some(Pixels::Packed { order: ColorOrder::Rgb, .. }) = stored.map(|stored| stored.pixels)
            && let Pixels::Packed { samples, .. } = format.encoding.pixels
            && let Some(encoding) =
                Encoding::find(Pixels::Packed { order: ColorOrder::Bgr, samples }, format.encoding.sample_type)
        {
            return Ok((FrameFormat { encoding, ..format }, EncodingOrigin::Settled));
        }
        return Ok((format, EncodingOrigin::Settled));
    }
    let is_mosaic = original.is_some_and(Encoding::is_bayer) && !stored.is_some_and(Encoding::is_gray);
    let labelled = match (original, stored) {
        (Some(original), _) if !original.is_gray() && !is_mosaic => {
            return Ok((format, EncodingOrigin::MadeGray { original }));
        }
        (_, Some(stored)) if stored.is_bayer() => one_channel_as(format, stored)?,
        (Some(original), _) => one_channel_as(format, original)?,
        (None, _) => format,
    };
    match input_encoding {
        Some(wanted) => Ok((one_channel_as(labelled, wanted)?, EncodingOrigin::Settled)),
        None => Ok((labelled, EncodingOrigin::OneChannelFile)),
    }
}

/// A file's one channel as grey, a mosaic or depth, if `wanted` is one of those.
pub(super) fn one_channel_as(format: FrameFormat, wanted: Encoding) -> Result<FrameFormat, FrameError> {
    // The file's depth counts: a 16-bit mosaic has 8 bits once it is a JPEG.
    match Encoding::find(wanted.pixels, format.encoding.sample_type) {
        Some(encoding) if wanted.is_gray() || wanted.is_bayer() || wanted.is_depth() => {
            FrameFormat::new(format.width, format.height, encoding)
        }
        _ => Ok(format),
    }
}

pub(super) fn decode_png(data: &[u8]) -> Result<Image, FrameError> {
    let mut decoder = png::Decoder::new(Cursor::new(data));
    decoder.set_transformations(png::Transformations::EXPAND);
    let (width, height) = decoder.read_header_info().map_err(FrameError::undecodable)?.size();
    check_size(width, height)?;
    let mut reader = decoder.read_info().map_err(FrameError::undecodable)?;
    let (color, bits) = reader.output_color_type();
    let depth = if bits == png::BitDepth::Sixteen { SampleType::U16 } else { SampleType::U8 };
    let is_gray_with_alpha = color == png::ColorType::GrayscaleAlpha;
    let samples = if is_gray_with_alpha { 1 } else { color.samples() };
    let mut image = Image::blank(FrameFormat::of_file(width, height, samples, depth)?)?;
    if is_gray_with_alpha {
        let mut with_alpha = zeroed(image.data.len() * 2)?;
        reader.next_frame(&mut with_alpha).map_err(FrameError::undecodable)?;
        for (gray, both) in image.data.chunks_exact_mut(depth as usize).zip(with_alpha.chunks(2 * depth as usize)) {
            gray.copy_from_slice(&both[..depth as usize]);
        }
    } else {
        reader.next_frame(&mut image.data).map_err(FrameError::undecodable)?;
    }
    if depth == SampleType::U16 {
        image.data.chunks_exact_mut(2).for_each(<[u8]>::reverse);
    }
    image.orientation = Orientation::from_exif(reader.info().exif_metadata.as_deref());
    Ok(image)
}
