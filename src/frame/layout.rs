//! Where a frame's rows and planes lie in its data, which drivers often describe loosely.

use super::{FrameError, FrameFormat, Plane};

/// Hardware rounds the rows of a plane up to a multiple of one of these, and a buffer up to whole pages.
const ROW_ALIGNMENTS: [usize; 3] = [16, 32, 64];
/// A length that fits one of these as often comes from a misstated step.
const RARE_ALIGNMENTS: [usize; 2] = [128, 256];
const PAGE: usize = 4096;

/// The step is judged from about this many places in the picture.
const PROBES: usize = 2048;

/// The bytes from one row to the next, in data of this length.
pub(super) fn step(format: FrameFormat, stated: u32, bytes: usize) -> Result<u32, FrameError> {
    if stated >= format.row_bytes() {
        Ok(stated)
    } else if bytes == format.packed_bytes() {
        // No row can be as short as stated, and data of exactly this length has only one reading.
        Ok(format.row_bytes())
    } else {
        Err(FrameError::Step { format, step: stated })
    }
}

/// Checks that a frame fits the `found` bytes from its first plane's start, and finds its chroma plane among them.
pub(super) fn chroma_plane(format: FrameFormat, first: Plane, found: usize) -> Result<Option<Plane>, FrameError> {
    let (step, height) = (first.step as u32, format.height as usize);
    // The chroma planes of I420 have half the step.
    if format.encoding.is_planar() && step % 2 == 1 {
        return Err(FrameError::Shape { format, rule: "its step must be even" });
    }
    let (luma, chroma) = format.extents();
    // A region of a larger picture has no padding behind its last row.
    if chroma.is_none() && found == luma.bytes(step as usize) {
        return Ok(None);
    }
    let needed = u64::from(step) * (format.encoding.lines(format.height) + 2 * u64::from(format.plane_rows));
    if (found as u64) < needed {
        return Err(FrameError::Length { format, step, found, needed });
    }
    let has_surplus = found as u64 > needed;
    if has_surplus && let Some(likely) = likelier_step(format, first.step, first.data) {
        return Err(FrameError::Slanted { format, step, found, likely });
    }
    let Some(chroma) = chroma else { return Ok(None) };
    let luma_rows = if has_surplus { padded_luma_rows(format, first.step, found) } else { Some(height) };
    let luma_rows = luma_rows.ok_or(FrameError::Planes { format, step, found, needed })?;
    Ok(Some(Plane { step: first.step * chroma.row_bytes / luma.row_bytes, ..first.skip(luma_rows * first.step) }))
}

/// A longer step that the data has room for, and at which the picture's rows line up far better.
fn likelier_step(format: FrameFormat, step: usize, data: &[u8]) -> Option<usize> {
    let longest = data.len() / format.encoding.lines(format.height) as usize;
    let (width, pixel_bytes) = (format.width as usize, format.encoding.pixel_bytes() as usize);
    let mut candidates = vec![longest];
    for alignment in [4, 8, 16, 32, 64, 128, 256] {
        candidates.extend([step.next_multiple_of(alignment), width.next_multiple_of(alignment) * pixel_bytes]);
    }
    candidates.retain(|other| (step + 1..=longest).contains(other));
    candidates.sort_unstable();
    candidates.dedup();

    // Two rows apart, a mosaic has the same colour again.
    let starts = (step * format.height as usize).saturating_sub(2 * candidates.last()?);
    let probes = (0..starts).step_by((starts / PROBES) | 1);
    let roughness = |step: usize| probes.clone().map(|at| usize::from(data[at].abs_diff(data[at + 2 * step]))).sum();
    let (best, likely): (usize, _) = candidates.into_iter().map(|other| (roughness(other), other)).min()?;
    // A difference of one level for each probe is a sensor's noise.
    (starts >= PROBES && roughness(step) > best * 3 / 2 + probes.len()).then_some(likely)
}

/// The rows of the luma plane, unused ones included, unless the data's length leaves them in doubt.
fn padded_luma_rows(format: FrameFormat, step: usize, bytes: usize) -> Option<usize> {
    let height = format.height as usize;
    let chroma_lines = |rows: usize| format.encoding.lines(rows as u32) as usize - rows;
    let packed = step * (height + chroma_lines(height));
    let is_packed_in_pages = packed.next_multiple_of(PAGE) == bytes;
    if format.encoding.is_planar() {
        // Any other surplus could lie after any of the three planes.
        return is_packed_in_pages.then_some(height);
    }
    // The aligned height that explains the length, if the buffer is rounded up to whole units.
    let aligned_rows = |alignments: &[usize], unit: usize| {
        alignments.iter().find_map(|&alignment| {
            let (luma, chroma) = (height.next_multiple_of(alignment), chroma_lines(height));
            let chroma_planes = [chroma, chroma_lines(luma), chroma.next_multiple_of(alignment)];
            chroma_planes.iter().any(|chroma| (step * (luma + chroma)).next_multiple_of(unit) == bytes).then_some(luma)
        })
    };
    if let Some(rows) = aligned_rows(&ROW_ALIGNMENTS, 1) {
        return Some(rows);
    }
    if is_packed_in_pages {
        return Some(height);
    }
    if let Some(rows) = aligned_rows(&ROW_ALIGNMENTS, PAGE) {
        return Some(rows);
    }
    let least_gap = height.next_multiple_of(ROW_ALIGNMENTS[0]) - height;
    let has_room_for_gap = least_gap > 0 && bytes >= packed + least_gap * step;
    let may_be_rarely_aligned = aligned_rows(&RARE_ALIGNMENTS, 1).is_some_and(|rows| rows > height);
    if has_room_for_gap || may_be_rarely_aligned { None } else { Some(height) }
}
