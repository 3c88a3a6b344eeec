//! `sensor_msgs/CompressedImage`: JPEG and PNG.

use std::io::Cursor;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Depth, Encoding, FrameError, FrameFormat, Image, Pixels, check_size};
use crate::params::shortened;

const END_OF_JPEG: &[u8] = &[0xff, 0xd9];

impl Image {
    /// Decodes a JPEG or PNG. `format` is the message's field of that name, and may be empty.
    ///
    /// A file with one channel is read as `input_encoding`, or as the Bayer pattern that `format`
    /// names. A colour file knows its own channels. EXIF orientation is ignored, as in cv_bridge.
    pub fn decode(format: &str, data: &[u8], input_encoding: Option<Encoding>) -> Result<Self, FrameError> {
        let (original, compression) = format.split_once(';').unwrap_or((format, ""));
        let mut image = match data {
            _ if compression.contains("compressedDepth") => {
                return Err(refuse("it is a depth image: subscribe to a colour topic"));
            }
            [0xff, 0xd8, ..] => decode_jpeg(data)?,
            [0x89, b'P', b'N', b'G', ..] => decode_png(data)?,
            _ => {
                let (bytes, format) = (
                    data.len(),
                    if format.is_empty() { String::new() } else { format!(" of {:?}", shortened(format)) },
                );
                return Err(refuse(format!("its {bytes} bytes{format} are neither JPEG nor PNG")));
            }
        };
        let decoded = image.format.encoding;
        let is_one_channel =
            |encoding: &Encoding| encoding.pixel_bytes() == encoding.depth as u32 && !encoding.is_yuv();
        let meant = if is_one_channel(&decoded) {
            // The file's depth counts: a 16-bit mosaic has 8 bits once it is a JPEG.
            let wanted = input_encoding.or(Encoding::named(original.trim())).filter(is_one_channel);
            wanted.and_then(|wanted| find(wanted.pixels, decoded.depth))
        } else if let Pixels::Packed { samples, .. } = decoded.pixels
            && compression.contains("compressed rgb")
        {
            // OpenCV's encoder took these channels for BGR; image_transport swaps them back too.
            find(Pixels::Packed { order: crate::ColorOrder::Bgr, samples }, decoded.depth)
        } else {
            None
        };
        image.format = FrameFormat::new(image.format.width, image.format.height, meant.unwrap_or(decoded))?;
        Ok(image)
    }
}

fn find(pixels: Pixels, depth: Depth) -> Option<Encoding> {
    Encoding::ALL.iter().copied().find(|encoding| encoding.pixels == pixels && encoding.depth == depth)
}

fn refuse(cause: impl ToString) -> FrameError {
    FrameError::Compressed(cause.to_string().trim().into())
}

/// A black image, for a decoder to fill.
fn blank(width: u32, height: u32, samples: usize, depth: Depth) -> Result<Image, FrameError> {
    let order = if samples == 1 { crate::ColorOrder::Gray } else { crate::ColorOrder::Rgb };
    let encoding = find(Pixels::Packed { order, samples: samples as u32 }, depth);
    let format = FrameFormat::new(width, height, encoding.ok_or_else(|| refuse("its pixel format is not known"))?)?;
    Ok(Image { format, data: zeroed(format.packed_bytes())? })
}

/// A few bytes of header can ask for gigabytes.
fn zeroed(bytes: usize) -> Result<Vec<u8>, FrameError> {
    bytemuck::try_zeroed_vec(bytes).map_err(|()| refuse(format!("there is no memory for its {bytes} bytes")))
}

fn decode_jpeg(data: &[u8]) -> Result<Image, FrameError> {
    // Some cameras leave stray bytes between the headers, so those are read leniently.
    let options = DecoderOptions::new_fast().set_strict_mode(false).set_max_width(1 << 16).set_max_height(1 << 16);
    let mut decoder = JpegDecoder::new_with_options(Cursor::new(data), options);
    decoder.decode_headers().map_err(refuse)?;
    // Some USB cameras leave out the end marker. Only a progressive file needs it to show that it is whole.
    if !data.ends_with(END_OF_JPEG) && decoder.info().is_some_and(|info| !info.sof.is_progressive()) {
        return decode_jpeg(&[data, END_OF_JPEG].concat());
    }
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let output = decoder.input_colorspace().filter(|input| *input == ColorSpace::Luma).unwrap_or(ColorSpace::RGB);
    // Strict, or a file that was cut short would decode with a grey lower part.
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(output));
    let mut image = blank(width as u32, height as u32, output.num_components(), Depth::U8)?;
    decoder.decode_into(&mut image.data).map_err(refuse)?;
    Ok(image)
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
        image = blank(width, height, 1, depth)?;
        let mut with_alpha = zeroed(image.data.len() * 2)?;
        reader.next_frame(&mut with_alpha).map_err(refuse)?;
        for (gray, both) in image.data.chunks_exact_mut(depth as usize).zip(with_alpha.chunks(2 * depth as usize)) {
            gray.copy_from_slice(&both[..depth as usize]);
        }
    } else {
        image = blank(width, height, color.samples(), depth)?;
        reader.next_frame(&mut image.data).map_err(refuse)?;
    }
    if depth == Depth::U16 {
        image.data.chunks_exact_mut(2).for_each(<[u8]>::reverse);
    }
    Ok(image)
}
