//! Where a frame's rows and planes lie in its data, which drivers often describe loosely.

use super::{FrameError, FrameFormat};

/// Hardware rounds the rows of a plane up to a multiple of one of these, and a buffer up to whole pages.
const ROW_ALIGNMENTS: [usize; 3] = [16, 32, 64];
/// A length that fits one of these as often comes from a misstated step.
const RARE_ALIGNMENTS: [usize; 2] = [128, 256];
const PAGE: usize = 4096;

/// The step is judged from about this many places in the picture.
const PROBES: usize = 2048;

/// The bytes from one row to the next, and the rows before a chroma plane.
pub(super) fn find(format: FrameFormat, step: u32, data: &[u8]) -> Result<(usize, usize), FrameError> {
    let height = format.height as usize;
    if step < format.row_bytes() {
        // No row can be that short, and data of exactly this length has only one reading.
        let is_packed = data.len() == format.packed_bytes();
        return if is_packed {
            Ok((format.row_bytes() as usize, height))
        } else {
            Err(FrameError::Step { format, step })
        };
    }
    check_halves(format, step)?;
    let (found, needed) = (data.len(), u64::from(step) * format.encoding.lines(format.height));
    if found as u64 == needed || ends_with_its_last_pixel(format, step, found) {
        return Ok((step as usize, height));
    }
    if (found as u64) < needed {
        return Err(FrameError::Length { format, step, found, needed });
    }
    if let Some(likely) = truer_step(format, step as usize, data) {
        return Err(FrameError::Slanted { format, step, found, likely });
    }
    let luma_rows =
        luma_rows(format, step as usize, found).ok_or(FrameError::Planes { format, step, found, needed })?;
    Ok((step as usize, luma_rows))
}

/// The chroma planes of I420 have half the step.
pub(super) fn check_halves(format: FrameFormat, step: u32) -> Result<(), FrameError> {
    match format.encoding.is_planar() && step % 2 == 1 {
        true => Err(FrameError::Shape { format, rule: "its step must be even" }),
        false => Ok(()),
    }
}

/// As a region of a larger picture does, whose last row has no padding behind it.
pub(super) fn ends_with_its_last_pixel(format: FrameFormat, step: u32, bytes: usize) -> bool {
    let length = u64::from(step) * u64::from(format.height - 1) + u64::from(format.row_bytes());
    !format.encoding.has_two_planes() && bytes as u64 == length
}

/// A longer step that the data has room for, and at which the picture's rows line up far better.
fn truer_step(format: FrameFormat, step: usize, data: &[u8]) -> Option<usize> {
    let longest = data.len() / format.encoding.lines(format.height) as usize;
    let (width, pixel_bytes) = (format.width as usize, format.encoding.pixel_bytes() as usize);
    let aligned =
        (2..=8).flat_map(|power| [step.next_multiple_of(1 << power), width.next_multiple_of(1 << power) * pixel_bytes]);
    let mut candidates: Vec<_> =
        aligned.chain([longest]).filter(|other| (step + 1..=longest).contains(other)).collect();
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

/// The rows of the luma plane, unused ones included, as the data's length shows them. Nothing, if that leaves them in doubt.
pub(super) fn luma_rows(format: FrameFormat, step: usize, bytes: usize) -> Option<usize> {
    let height = format.height as usize;
    if !format.encoding.has_two_planes() {
        return Some(height);
    }
    let chroma_lines = |rows: usize| format.encoding.lines(rows as u32) as usize - rows;
    let luma_rows_if = |alignments: &[usize], is_the_length: &dyn Fn(usize) -> bool| {
        alignments.iter().copied().find_map(|alignment| {
            let (luma, chroma) = (height.next_multiple_of(alignment), chroma_lines(height));
            let chroma_planes = [chroma, chroma_lines(luma), chroma.next_multiple_of(alignment)];
            chroma_planes.into_iter().any(|chroma| is_the_length(step * (luma + chroma))).then_some(luma)
        })
    };
    let packed = step * (height + chroma_lines(height));
    if format.encoding.is_planar() {
        // A surplus could lie after any of the three planes.
        return [packed, packed.next_multiple_of(PAGE)].contains(&bytes).then_some(height);
    }
    let least_gap = height.next_multiple_of(ROW_ALIGNMENTS[0]) - height;
    let may_be_rarely_aligned =
        luma_rows_if(&RARE_ALIGNMENTS, &|length| length == bytes).is_some_and(|rows| rows > height);
    let has_no_gap = !may_be_rarely_aligned && (least_gap == 0 || bytes < packed + least_gap * step);
    let luma_rows = luma_rows_if(&ROW_ALIGNMENTS, &|length| length == bytes)
        .or((packed.next_multiple_of(PAGE) == bytes).then_some(height))
        .or_else(|| luma_rows_if(&ROW_ALIGNMENTS, &|length| length.next_multiple_of(PAGE) == bytes))
        .or(has_no_gap.then_some(height))?;
    Some(luma_rows)
}
