//! JPEG on the CPU. Decoders invent the pixels that a damaged file lacks, so a file must also be shown to be whole.

mod baseline;
pub(crate) mod huffman;
mod mcu;
mod one_pass;
mod scan;
mod structure;

use std::borrow::Cow;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

pub(crate) use self::baseline::{Baseline, Unstuffed};
use self::structure::SegmentReader;
use super::{FrameError, FrameFormat, Image, Orientation, SampleType};

type ZuneDecoder<File> = JpegDecoder<ZCursor<File>>;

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
pub(super) fn is_jpeg(data: &[u8]) -> bool {
    data.starts_with(&[0xff, 0xd8])
}

pub(super) fn decode(data: &[u8]) -> Result<Image, FrameError> {
    one_pass::decode(data).map_or_else(|| check_and_decode(data), Ok)
}

/// It takes every kind of file and names every fault, but reads the scans twice.
pub(crate) fn check_and_decode(data: &[u8]) -> Result<Image, FrameError> {
    let file = whole_file(data)?;
    let (mut decoder, format) = read_headers(&file)?;
    let mut image = Image::blank(format)?;
    decoder.decode_into(&mut image.data).map_err(FrameError::undecodable)?;
    image.orientation = orientation(&decoder);
    Ok(image)
}

fn orientation(decoder: &ZuneDecoder<impl AsRef<[u8]>>) -> Orientation {
    Orientation::from_exif(decoder.exif().map(Vec::as_slice))
}

/// A decoder that is ready for the pixels, and the format that it will give.
fn read_headers<File: AsRef<[u8]>>(file: File) -> Result<(ZuneDecoder<File>, FrameFormat), FrameError> {
    // Some cameras leave stray bytes between the headers, so those are read leniently.
    let options = DecoderOptions::new_fast().set_strict_mode(false).set_max_width(1 << 16).set_max_height(1 << 16);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(FrameError::undecodable)?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let output = if decoder.input_colorspace() == Some(ColorSpace::Luma) { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(output));
    Ok((decoder, FrameFormat::of_file(width as u32, height as u32, output.num_components(), SampleType::U8)?))
}

/// The file without the rest of its buffer, and with what USB cameras leave out: tables and the end marker.
fn whole_file(data: &[u8]) -> Result<Cow<'_, [u8]>, FrameError> {
    let reader = structure::check(data)?;
    let end = data.len() - reader.rest.len();
    if reader.rest.starts_with(END_OF_IMAGE) {
        return Ok(with_tables(&data[..end + END_OF_IMAGE.len()], &reader));
    }
    Ok([&with_tables(&data[..end], &reader), END_OF_IMAGE].concat().into())
}

/// The start of a file, with the standard Huffman tables if `reader` has found none in it.
fn with_tables<'a>(file: &'a [u8], reader: &SegmentReader) -> Cow<'a, [u8]> {
    if !reader.uses_standard_tables {
        return file.into();
    }
    let (start_marker, segments) = file.split_at(2);
    [start_marker, &huffman::standard_segment(), segments].concat().into()
}
