//! Decodes a camera's usual file, and proves it whole with the same reading of its scan.
//!
//! The decoder refuses invalid codes and data that runs out, but does not say where the picture's last block ends. So it
//! first gets the file without the scan's last byte. If it fails on that, and succeeds once it has the byte, then the
//! blocks fill the scan exactly. It resumes at the row where it failed, so only that row is read twice.

use std::cell::Cell;

use super::structure::{self, SegmentReader, read_to_marker};
use super::{END_OF_IMAGE, orientation, read_headers, with_tables};
use crate::frame::Image;

/// The bytes that the decoder reads, which can be exchanged between its attempts.
struct Input<'a>(Cell<&'a [u8]>);

impl AsRef<[u8]> for Input<'_> {
    fn as_ref(&self) -> &[u8] {
        self.0.get()
    }
}

/// Nothing for a file that needs a closer look: one with several scans, restart markers, no end marker or damage.
pub(super) fn decode(data: &[u8]) -> Option<Image> {
    let mut reader = SegmentReader::new(data);
    let [_, selectors @ .., _, _, _] = reader.next_scan().ok()? else { return None };
    // The decoder would make up a table that the file lacks.
    let has_tables =
        |&[_, numbers]: &[u8; 2]| reader.table(0, numbers >> 4).and(reader.table(1, numbers & 15)).is_some();
    let selectors = selectors.as_chunks().0;
    let is_one_scan = !reader.is_progressive && selectors.len() == reader.components.len();
    if !is_one_scan || reader.restart_interval > 0 || !selectors.iter().all(has_tables) {
        return None;
    }
    let scan_start = data.len() - reader.rest.len();
    read_to_marker(&mut reader.rest, |_| ());
    let scan_end = data.len() - reader.rest.len();
    let last_byte = match data[scan_start..scan_end] {
        _ if !reader.rest.starts_with(END_OF_IMAGE) => return None,
        [] | [.., 0xff] => return None,
        [.., 0xff, 0] => scan_end - 2,
        _ => scan_end - 1,
    };
    let shortened = [&with_tables(&data[..last_byte], &reader), END_OF_IMAGE].concat();
    let whole = with_tables(&data[..scan_end + END_OF_IMAGE.len()], &reader);

    let input = Input(Cell::new(&shortened));
    let (mut decoder, format) = read_headers(&input).ok()?;
    // A block takes two bits at least, so a few bytes of header cannot ask for gigabytes.
    if (scan_end - scan_start) * 4 < (format.width * format.height / 64) as usize {
        return None;
    }
    let mut image = Image::blank(format).ok()?;
    decoder.set_incremental_mode(true);
    if decoder.decode_into(&mut image.data).is_ok() {
        // Something follows the last block, and only the check can tell stray bytes from the rest of another frame.
        structure::check(data).ok()?;
    } else {
        input.0.set(&whole);
        decoder.decode_into(&mut image.data).ok()?;
    }
    image.orientation = orientation(&decoder);
    Some(image)
}
