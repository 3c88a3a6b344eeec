//! JPEG. Decoders invent the pixels that a damaged file lacks, so a file is first shown to be whole.

mod huffman;
mod mcu;
mod parallel;
mod scan;
mod structure;
mod unchecked;

use std::borrow::Cow;
use std::io::Cursor;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

pub(crate) use self::unchecked::UncheckedJpeg;
use super::{Depth, FrameError, FrameFormat, Image, Orientation};
use crate::base::workers::Workers;

type ZuneDecoder<'a> = JpegDecoder<Cursor<&'a [u8]>>;

const END_OF_IMAGE: &[u8] = &[0xff, 0xd9];

/// Whether this starts as a JPEG does, and raw pixels never do.
pub(super) fn is_at_start_of(data: &[u8]) -> bool {
    let is_header = |marker: u8| matches!(marker, 0xc0..=0xc4 | 0xdb | 0xdd | 0xe0..=0xef | 0xfe);
    let &[0xff, 0xd8, 0xff, marker, high, low, ref contents @ ..] = data else { return false };
    let length = usize::from(u16::from_be_bytes([high, low]));
    // The usual first segments are known by sight, since stray bytes may follow them.
    let is_named = [b"JFIF", b"AVI1", b"Exif"].iter().any(|name| contents.starts_with(*name));
    let is_quantisation_table = marker == 0xdb && [67, 132].contains(&length);
    let leads_to_another = matches!(data.get(4 + length..), Some(&[0xff, next, ..]) if is_header(next));
    is_header(marker) && (is_named || is_quantisation_table || leads_to_another)
}

/// A looser test, for a file that is known to be compressed.
pub(crate) fn is_jpeg(data: &[u8]) -> bool {
    data.starts_with(&[0xff, 0xd8])
}

pub(super) fn decode(data: &[u8]) -> Result<Image, FrameError> {
    let file = whole_file(data, Some(&Workers::new(1)))?;
    let (mut decoder, format) = read_headers(&file)?;
    let mut image = Image::blank(format)?;
    decoder.decode_into(&mut image.data).map_err(FrameError::undecodable)?;
    image.orientation = orientation(&decoder);
    Ok(image)
}

fn orientation(decoder: &ZuneDecoder) -> Orientation {
    Orientation::from_exif(decoder.exif().map(Vec::as_slice))
}

/// A decoder that is ready for the pixels, and the format that it will give.
fn read_headers(file: &[u8]) -> Result<(ZuneDecoder<'_>, FrameFormat), FrameError> {
    // Some cameras leave stray bytes between the headers, so those are read leniently.
    let options = DecoderOptions::new_fast().set_strict_mode(false).set_max_width(1 << 16).set_max_height(1 << 16);
    let mut decoder = JpegDecoder::new_with_options(Cursor::new(file), options);
    decoder.decode_headers().map_err(FrameError::undecodable)?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let output = if decoder.input_colorspace() == Some(ColorSpace::Luma) { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(output));
    Ok((decoder, FrameFormat::of_file(width as u32, height as u32, output.num_components(), Depth::U8)?))
}

/// The file without the rest of its buffer, and with what USB cameras leave out: tables and the end marker.
fn whole_file<'a>(data: &'a [u8], scan_checkers: Option<&Workers>) -> Result<Cow<'a, [u8]>, FrameError> {
    let reader = structure::check(data, scan_checkers)?;
    let file = &data[..data.len() - reader.rest.len()];
    if reader.rest.starts_with(END_OF_IMAGE) && !reader.uses_standard_tables {
        return Ok(data[..file.len() + END_OF_IMAGE.len()].into());
    }
    let (start_marker, segments) = file.split_at(2);
    Ok([start_marker, &huffman::standard_segment(), segments, END_OF_IMAGE].concat().into())
}
