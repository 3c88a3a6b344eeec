//! `sensor_msgs/CompressedImage`: JPEG and PNG.

use std::io::Cursor;

use super::{Basis, Depth, Encoding, FrameError, FrameFormat, Image, Orientation, Pixels, check_size, jpeg};
use crate::params::shortened;

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

/// Whether this starts with a JPEG or PNG, whatever its label says.
pub(super) fn is_at_start_of(data: &[u8]) -> bool {
    jpeg::is_at_start_of(data) || data.starts_with(PNG_SIGNATURE)
}

impl Image {
    /// Decodes a JPEG or PNG. `format` is the message's field of that name, and may be empty.
    ///
    /// A file with one channel is read as `input_encoding`, or as the Bayer pattern that `format` names, unless
    /// `format` says that it was made grey. A colour file knows its own channels. EXIF orientation is ignored, as
    /// in cv_bridge.
    pub fn decode(format: &str, data: &[u8], input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        let mut image = match data {
            _ if is_depth(format) => return Err(refuse("it is a depth image: subscribe to a colour topic")),
            _ if jpeg::is_jpeg(data) => jpeg::decode(data)?,
            _ if data.starts_with(PNG_SIGNATURE) => decode_png(data)?,
            _ => {
                let named = if format.is_empty() { String::new() } else { format!(" of {:?}", shortened(format)) };
                return Err(refuse(format!("its {} bytes{named} are neither JPEG nor PNG", data.len())));
            }
        };
        (image.format, image.basis) = meaning(image.format, format, input_encoding)?;
        Ok(image)
    }
}

pub(super) fn is_depth(label: &str) -> bool {
    label.split_once(';').is_some_and(|(_, compression)| compression.contains("compressedDepth"))
}

/// What a file with this label holds, if it decodes to `format`.
pub(super) fn meaning(
    format: FrameFormat,
    label: &str,
    input_encoding: Option<Encoding>,
) -> Result<(FrameFormat, Basis), FrameError> {
    // image_transport writes "ORIGINAL; jpeg compressed STORED", and leaves out STORED if it converted nothing.
    let (original, compression) = label.split_once(';').unwrap_or((label, ""));
    let original = Encoding::named(original.trim());
    let stored = compression.split_once("compressed").and_then(|(_, stored)| Encoding::named(stored.trim()));
    // It converts no mosaic on the way into a PNG.
    let stored = stored.filter(|stored| !(stored.is_gray() && compression.contains("png")));
    if !format.encoding.is_gray() {
        let swapped = match (format.encoding.pixels, stored.map(|stored| stored.pixels)) {
            // OpenCV's encoder took these channels for BGR; image_transport swaps them back too.
            (Pixels::Packed { samples, .. }, Some(Pixels::Packed { order: crate::frame::ColorOrder::Rgb, .. })) => {
                find(Pixels::Packed { order: crate::frame::ColorOrder::Bgr, samples }, format.encoding.depth)
            }
            _ => None,
        };
        return Ok((FrameFormat { encoding: swapped.unwrap_or(format.encoding), ..format }, Basis::Settled));
    }
    let is_mosaic = original.is_some_and(Encoding::is_bayer) && !stored.is_some_and(Encoding::is_gray);
    if let Some(original) = original.filter(|original| !original.is_gray() && !is_mosaic) {
        return Ok((format, Basis::MadeGray { original }));
    }
    let labelled = one_channel_as(format, stored.filter(|stored| stored.is_bayer()).or(original))?;
    match input_encoding {
        Some(_) => Ok((one_channel_as(labelled, input_encoding)?, Basis::Settled)),
        None => Ok((labelled, Basis::OneChannelFile)),
    }
}

/// A file's one channel as grey or as a mosaic, if `wanted` is either.
pub(super) fn one_channel_as(format: FrameFormat, wanted: Option<Encoding>) -> Result<FrameFormat, FrameError> {
    // The file's depth counts: a 16-bit mosaic has 8 bits once it is a JPEG.
    let wanted = wanted.filter(|wanted| wanted.is_gray() || wanted.is_bayer());
    let encoding = wanted.and_then(|wanted| find(wanted.pixels, format.encoding.depth));
    FrameFormat::new(format.width, format.height, encoding.unwrap_or(format.encoding))
}

fn find(pixels: Pixels, depth: Depth) -> Option<Encoding> {
    Encoding::ALL.iter().copied().find(|encoding| encoding.pixels == pixels && encoding.depth == depth)
}

pub(super) fn refuse(cause: impl ToString) -> FrameError {
    FrameError::Compressed(cause.to_string().trim().into())
}

/// That of a file with so many samples in a pixel.
pub(super) fn decoded_format(width: u32, height: u32, samples: usize, depth: Depth) -> Result<FrameFormat, FrameError> {
    let order = if samples == 1 { crate::frame::ColorOrder::Gray } else { crate::frame::ColorOrder::Rgb };
    let encoding = find(Pixels::Packed { order, samples: samples as u32 }, depth);
    FrameFormat::new(width, height, encoding.ok_or_else(|| refuse("its pixel format is not known"))?)
}

/// A black image, for a decoder to fill.
pub(super) fn blank(format: FrameFormat) -> Result<Image, FrameError> {
    Ok(Image::new(format, zeroed(format.packed_bytes())?))
}

/// A few bytes of header can ask for gigabytes.
fn zeroed(bytes: usize) -> Result<Vec<u8>, FrameError> {
    bytemuck::try_zeroed_vec(bytes).map_err(|()| refuse(format!("there is no memory for its {bytes} bytes")))
}

fn decode_png(data: &[u8]) -> Result<Image, FrameError> {
    let mut decoder = png::Decoder::new(Cursor::new(data));
    decoder.set_transformations(png::Transformations::EXPAND);
    let (width, height) = decoder.read_header_info().map_err(refuse)?.size();
    check_size(width, height)?;
    let mut reader = decoder.read_info().map_err(refuse)?;
    let (color, bits) = reader.output_color_type();
    let depth = if bits == png::BitDepth::Sixteen { Depth::U16 } else { Depth::U8 };
    let mut image;
    if color == png::ColorType::GrayscaleAlpha {
        image = blank(decoded_format(width, height, 1, depth)?)?;
        let mut with_alpha = zeroed(image.data.len() * 2)?;
        reader.next_frame(&mut with_alpha).map_err(refuse)?;
        for (gray, both) in image.data.chunks_exact_mut(depth as usize).zip(with_alpha.chunks(2 * depth as usize)) {
            gray.copy_from_slice(&both[..depth as usize]);
        }
    } else {
        image = blank(decoded_format(width, height, color.samples(), depth)?)?;
        reader.next_frame(&mut image.data).map_err(refuse)?;
    }
    if depth == Depth::U16 {
        image.data.chunks_exact_mut(2).for_each(<[u8]>::reverse);
    }
    image.orientation = Orientation::from_exif(reader.info().exif_metadata.as_deref());
    Ok(image)
}
