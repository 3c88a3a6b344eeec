//! What the network sees, as a PNG file.

use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};

use anyhow::{Context, Result};

use crate::frame::Image;
use crate::tool::record::Record;

pub fn write(file: &mut impl Write, image: &Image) -> Result<()> {
    encode(file, image.format().width(), image.format().height(), image.data())
}

pub fn encode(file: &mut impl Write, width: u32, height: u32, rgb: &[u8]) -> Result<()> {
    let mut encoder = png::Encoder::new(file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(rgb)?;
    Ok(writer.finish()?)
}

/// No hash of a preview is kept. It is known by its size, and by being byte for byte what `write` makes of its pixels.
pub(super) fn is_of(mut file: File, record: &Record) -> Result<bool> {
    let mut reader = png::Decoder::new(BufReader::new(&file)).read_info()?;
    let (width, height) = reader.info().size();
    // A preview has the entries one above the other, and a record does not say which layout its shape has.
    let [entries, second, third, last] = record.shape;
    let sizes = [[second.saturating_mul(entries), third], [third.saturating_mul(entries), last]];
    // A stack's cameras are one above the other too.
    if !sizes.iter().any(|&[rows, columns]| columns == width as usize && (height as usize).is_multiple_of(rows)) {
        return Ok(false);
    }
    let mut rgb = vec![0; reader.output_buffer_size().context("it is too large")?];
    reader.next_frame(&mut rgb)?;
    let mut ours = Vec::new();
    encode(&mut ours, width, height, &rgb)?;
    let mut found = Vec::new();
    file.rewind()?;
    file.take(ours.len() as u64 + 1).read_to_end(&mut found)?;
    Ok(found == ours)
}
