//! Lays out some files for the kernels of `kernels/jpeg/entropy.cu`, which decode them together. Nothing here calls CUDA.

use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;

use super::file::{FAN_IN, File, Header, Interval, LINK_BYTES, SLOTS};
use crate::base::workers::Workers;
use crate::error::Result;
use crate::frame::jpeg::Unstuffed;

/// A piece holds about this many blocks. Shorter ones are read sooner, but are entered in more states.
const PIECE_BLOCKS: usize = 4;
const PIECE_WORDS: Range<usize> = 4..128;
/// Links are composed until the top level has at most this many rows, which every thread walks.
const TOP_ROWS: usize = 32;
/// That of the widest vector.
const ALIGNMENT: usize = 16;
/// A reader loads so many bytes past the scan's end.
const READ_AHEAD: usize = 12;
/// Past either of these, a file goes to the CPU. The first keeps a bit's number within 32 bits, and the second has room
/// for about 50 megapixels.
const MOST_FILE_BYTES: usize = 64 << 20;
const MOST_GPU_BYTES: usize = 512 << 20;
/// One more copy costs less than uploading this many unused bytes, as where a file lies in a much larger buffer.
const LARGEST_GAP: usize = 128 << 10;
/// Files are decoded together until they take this much of the GPU's memory.
const GROUP_BYTES: usize = 256 << 20;

/// A file that the GPU may be able to decode.
#[derive(Clone)]
pub(crate) struct Candidate<'a> {
    pub header: Arc<Header>,
    data: &'a [u8],
    least_piece_words: usize,
}

impl<'a> Candidate<'a> {
    /// `data` must start with the header.
    pub fn new(header: Arc<Header>, data: &'a [u8]) -> Option<Self> {
        // A block takes two bits at least, so a few bytes of header cannot ask for gigabytes.
        let is_long_enough = data.len() * 4 >= header.baseline.blocks();
        let file = Self { header, data, least_piece_words: PIECE_WORDS.start };
        (is_long_enough && data.len() <= MOST_FILE_BYTES && file.gpu_bytes() <= MOST_GPU_BYTES).then_some(file)
    }

    /// About what it needs of both buffers.
    fn gpu_bytes(&self) -> usize {
        let baseline = &self.header.baseline;
        let pieces = baseline.blocks() / PIECE_BLOCKS + baseline.intervals() + self.data.len() / (4 * PIECE_WORDS.end);
        self.scan_bytes() + self.coefficient_bytes() + pieces * SLOTS * (size_of::<u32>() + LINK_BYTES)
    }

    /// The room for its scan, and for what a reader loads after that.
    fn scan_bytes(&self) -> usize {
        (self.header.baseline.most_unstuffed_bytes(self.data) + READ_AHEAD).next_multiple_of(ALIGNMENT)
    }

    fn coefficient_bytes(&self) -> usize {
        self.header.baseline.blocks() * size_of::<[i16; 64]>()
    }
}

/// Has `decode` work on the files in groups, and gives each file's result.
///
/// A file that fails is tried once more with the longest pieces. Heavy noise in a scene that is otherwise flat can fill the
/// slots of short ones.
pub(crate) fn decode_in_groups<T>(
    files: &[Candidate],
    mut decode: impl FnMut(&[Candidate]) -> Result<Vec<Option<T>>>,
) -> Result<Vec<Option<T>>> {
    let mut attempt = |mut files: &[Candidate]| -> Result<_> {
        let mut results = Vec::with_capacity(files.len());
        while let Some(group) = files.split_off(..group_length(files)) {
            results.extend(decode(group)?);
        }
        Ok(results)
    };
    let mut results = attempt(files)?;
    let failed = files.iter().zip(&mut results).filter(|(_, result)| result.is_none());
    let (again, places): (Vec<_>, Vec<_>) =
        failed.map(|(file, result)| (Candidate { least_piece_words: PIECE_WORDS.end, ..file.clone() }, result)).unzip();
    for (place, result) in places.into_iter().zip(attempt(&again)?) {
        *place = result;
    }
    Ok(results)
}

/// How many of the first files are to be decoded together. One always is.
fn group_length(files: &[Candidate]) -> usize {
    let mut total = 0;
    let fits = |file: &&Candidate| {
        total += file.gpu_bytes();
        total <= GROUP_BYTES
    };
    files.iter().take_while(fits).count().max(1)
}

/// The kernels, in the order in which they run.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Guess,
    Link,
    Compose,
    Decode,
}

pub(crate) struct Launch {
    pub stage: Stage,
    /// The level that it composes.
    pub level: u32,
    /// For each file, as many as the longest needs.
    pub threads: u32,
}

/// The bytes of a buffer that are spoken for.
struct Allotted(usize);

impl Allotted {
    /// The offset of so many more, aligned.
    fn take(&mut self, bytes: usize) -> usize {
        let offset = self.0.next_multiple_of(ALIGNMENT);
        self.0 = offset + bytes;
        offset
    }
}

struct Scan {
    /// The file's place among the candidates.
    place: usize,
    data: Unstuffed,
    /// It has offsets in place of addresses.
    file: File,
}

/// The scans of some files, in two buffers of GPU memory.
///
/// The kept one starts with the uploads, and goes on with the ends and the coefficients. The scratch one has
/// the states, and then what else the kernels hand to each other.
pub(crate) struct Scans {
    scans: Vec<Scan>,
    /// They lie at the same offsets in the host's buffer and in the kept one.
    pub uploads: Vec<Range<usize>>,
    /// Within the kept buffer. It must be cleared from their start to its own end.
    pub ends: Range<usize>,
    pub kept_bytes: usize,
    /// The first bytes of the scratch buffer, which must be cleared.
    pub state_bytes: usize,
    pub scratch_bytes: usize,
}

impl Scans {
    /// The host memory that these files may need, for their upload and for their ends.
    pub fn most_host_bytes(files: &[Candidate]) -> usize {
        let bytes = |file: &Candidate| {
            let of_intervals = (file.header.baseline.intervals() + 1) * (size_of::<Interval>() + size_of::<u32>());
            let of_header = size_of::<File>() + size_of_val(&file.header.codes[..]);
            of_header + of_intervals + file.scan_bytes() + 4 * ALIGNMENT
        };
        files.iter().map(bytes).sum()
    }

    /// Puts the uploads into `host`, but for the addresses. A file that lacks an interval is left out.
    pub fn pack(files: &[Candidate], host: &mut [u8], workers: &Workers) -> Self {
        let mut kept = Allotted(files.len() * size_of::<File>());
        let mut uploads = Vec::new();
        add_upload(&mut uploads, 0..kept.0);
        let unstuffed = unstuff(files, &mut host[kept.0..], workers);
        let starts: Vec<_> = files.iter().map(|file| kept.take(file.scan_bytes())).collect();
        let tables_start = kept.0;
        let mut scans: Vec<Scan> = Vec::with_capacity(files.len());
        for (place, data) in unstuffed.into_iter().enumerate() {
            let Some(data) = data else { continue };
            let (header, start) = (&files[place].header, starts[place]);
            let mut file = header.file;
            file.words = start as u64;
            let intervals = cut_into_pieces(&files[place], &data, &mut file);
            add_upload(
                &mut uploads,
                start..start + intervals[intervals.len() - 1].first_word as usize * 4 + READ_AHEAD,
            );

            let mut add = |bytes: &[u8]| {
                host[kept.take(bytes.len())..][..bytes.len()].copy_from_slice(bytes);
                (kept.0 - bytes.len()) as u64
            };
            file.intervals = add(bytemuck::cast_slice(&intervals));
            let alike = scans.iter().find(|scan| Arc::ptr_eq(&files[scan.place].header, header));
            file.codes = alike.map_or_else(|| add(bytemuck::cast_slice(&header.codes)), |scan| scan.file.codes);
            scans.push(Scan { place, data, file });
        }
        add_upload(&mut uploads, tables_start..kept.0);

        let (ends_start, mut scratch) = (kept.take(0), Allotted(0));
        for Scan { file, .. } in &mut scans {
            file.ends = kept.take((file.interval_count as usize + 1) * size_of::<u32>()) as u64;
            file.states = scratch.take(file.pieces as usize * SLOTS * size_of::<u32>()) as u64;
        }
        let (ends, state_bytes) = (ends_start..kept.0, scratch.0);
        for Scan { place, file, .. } in &mut scans {
            file.coefficients = kept.take(files[*place].coefficient_bytes()) as u64;
            file.links = scratch.take(rows_of_links(file.pieces).sum::<usize>() * SLOTS * LINK_BYTES) as u64;
            file.guesses = scratch.take((file.pieces * file.mcu_blocks) as usize) as u64;
        }
        Self { scans, uploads, ends, kept_bytes: kept.0, state_bytes, scratch_bytes: scratch.0 }
    }

    pub fn count(&self) -> usize {
        self.scans.len()
    }

    /// Completes the uploads with the files' descriptions, for buffers at these addresses.
    pub fn describe(&self, host: &mut [u8], kept: u64, scratch: u64) {
        for (bytes, &Scan { mut file, .. }) in host.chunks_exact_mut(size_of::<File>()).zip(&self.scans) {
            for offset in
                [&mut file.words, &mut file.codes, &mut file.intervals, &mut file.ends, &mut file.coefficients]
            {
                *offset += kept;
            }
            for offset in [&mut file.states, &mut file.links, &mut file.guesses] {
                *offset += scratch;
            }
            bytes.copy_from_slice(bytemuck::bytes_of(&file));
        }
    }

    pub fn launches(&self) -> Vec<Launch> {
        let most = |of: fn(&File) -> u32| self.scans.iter().map(|scan| of(&scan.file)).fold(0, u32::max);
        let (pieces, guesses) = (most(|file| file.pieces), most(|file| file.pieces * file.mcu_blocks));
        let mut launches = vec![
            Launch { stage: Stage::Guess, level: 0, threads: guesses },
            Launch { stage: Stage::Link, level: 0, threads: guesses },
        ];
        for (level, rows) in (0..).zip(rows_of_links(pieces)).skip(1) {
            launches.push(Launch { stage: Stage::Compose, level, threads: (rows * SLOTS) as u32 });
        }
        launches.push(Launch { stage: Stage::Decode, level: 0, threads: pieces });
        launches
    }

    /// The files that have proved whole, by their place and the offset of their description in the kept buffer. `host`
    /// must hold the uploads, and the ends at their own offset.
    pub fn whole_files(&self, files: &[Candidate], host: &[u8]) -> Vec<(usize, u64)> {
        let is_whole = |Scan { place, data, file }: &Scan| {
            let count = file.interval_count as usize;
            let ends: &[u32] = bytemuck::cast_slice(&host[file.ends as usize..][..(count + 1) * size_of::<u32>()]);
            ends[count] == 0
                && files[*place].header.baseline.ends_well(data, &host[file.words as usize..], &ends[..count])
        };
        let offsets = (0..).step_by(size_of::<File>());
        self.scans.iter().zip(offsets).filter(|(scan, _)| is_whole(scan)).map(|(scan, at)| (scan.place, at)).collect()
    }
}

/// Copies each file's scan into its own room at the start of `host`.
fn unstuff(files: &[Candidate], mut host: &mut [u8], workers: &Workers) -> Vec<Option<Unstuffed>> {
    let mut unstuffed: Vec<_> = files.iter().map(|_| None).collect();
    let rooms =
        files.iter().map(|file| (file, host.split_off_mut(..file.scan_bytes()).expect("it was sized for them")));
    workers.share(rooms.zip(&mut unstuffed), |((file, room), result)| {
        *result = file.header.baseline.unstuff(file.data, room);
    });
    unstuffed
}

fn add_upload(uploads: &mut Vec<Range<usize>>, bytes: Range<usize>) {
    match uploads.last_mut() {
        Some(last) if bytes.start - last.end <= LARGEST_GAP => last.end = bytes.end,
        _ => uploads.push(bytes),
    }
}

/// Tells `file` of its pieces, and returns its intervals and the one after the last.
fn cut_into_pieces(candidate: &Candidate, data: &Unstuffed, file: &mut File) -> Vec<Interval> {
    let words = data.intervals.iter().map(|bytes| bytes.len().div_ceil(4));
    let usual_words = words.clone().sum::<usize>() * PIECE_BLOCKS / candidate.header.baseline.blocks();
    let piece_words = usual_words.clamp(candidate.least_piece_words, PIECE_WORDS.end);
    let mut next = Interval { first_piece: 0, first_word: 0 };
    let mut intervals = vec![next];
    for words in words {
        next.first_piece += words.div_ceil(piece_words) as u32;
        next.first_word += words as u32;
        intervals.push(next);
    }
    (file.pieces, file.piece_words) = (next.first_piece, piece_words as u32);
    file.levels = rows_of_links(file.pieces).count() as u32;
    intervals
}

/// For each level, from that of single pieces up.
fn rows_of_links(pieces: u32) -> impl Iterator<Item = usize> {
    successors(Some(pieces as usize), |&rows| (rows > TOP_ROWS).then_some(rows / FAN_IN))
}
