//! The CPU back end: decodes, filters and stores row by row, touching only the pixels that have taps.

mod bilinear;
mod convolve;
mod decode;
mod float;
mod gather;
mod halve;
mod packed_bilinear;
mod remap;
mod row_cache;
mod store;

use std::ops::Range;

use fearless_simd::Level;

use self::bilinear::Bilinear;
use self::convolve::{AcrossRows, AlongRows, BLOCK, RowBlock, SourceRows};
use self::decode::{RowDecoder, SpareRows};
use self::float::{Color, Float};
use self::halve::Halve;
use self::packed_bilinear::PackedBilinear;
use self::remap::{FloatRemap, Remap};
use self::row_cache::RowCache;
use self::store::Pixel;
use super::{Lines, Task, WeakCache};
use crate::base::memory::{Aligned, Buffer};
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::plan::{Filter, Pass, Plan};

pub(crate) struct Cpu {
    threads: Threads,
    /// One for each pass of a plan.
    filters: WeakCache<Plan, Vec<Box<dyn PassFilter>>>,
    /// A pass reads the first and writes the second, and then they change places.
    between_passes: [ImageBuffer; 2],
}

/// The threads that share a pass, with their instruction set and their memory.
struct Threads {
    level: Level,
    workers: Workers,
    /// One for each thread.
    scratch: Vec<Scratch>,
    /// An image that is still to be transposed.
    columns: ImageBuffer,
}

/// A thread's rows, reused from frame to frame.
#[derive(Default)]
struct Scratch {
    /// The two rows of a bilinear filter.
    decoded: RowCache<u32, 2>,
    /// Four rows are all that a cubic filter reads.
    filtered: RowCache<Color, 4>,
    source_rows: SourceRows,
    block: RowBlock,
    /// Pillow's sums down the columns, for each channel of eight pixels.
    totals: Vec<[[i32; BLOCK]; 3]>,
    spare: SpareRows,
    last_rows: [Vec<u8>; 2],
    words: Vec<u32>,
    /// For each rectified pixel: its upper two raw pixels, its lower two, and its point of the map.
    remap: [Vec<u64>; 3],
    colors: [Vec<Color>; 2],
}

/// A pass's tables, in the form that its filter runs fastest with.
trait RowFilter: Send + Sync {
    type Pixel: Pixel;

    /// The pixels for one output of `pass.rows`: one for each output of `pass.columns`, and maybe spare ones.
    fn row<'a>(
        &self,
        level: Level,
        pass: &Pass,
        lines: Lines,
        output: usize,
        scratch: &'a mut Scratch,
    ) -> &'a [Self::Pixel];
}

/// Any [`RowFilter`], with the loop over the rows compiled for it.
trait PassFilter: Send + Sync {
    fn run(&self, threads: &mut Threads, pass: &Pass, lines: Lines, entry: &mut [u8]) -> Result<()>;
}

fn filter_for(pass: &Pass) -> Box<dyn PassFilter> {
    match &pass.filter {
        Filter::Copy => Box::new(RowDecoder::new(pass, pass.columns.indices())),
        Filter::Bilinear if Halve::suits(pass) => Box::new(Halve::new(pass)),
        Filter::Bilinear if PackedBilinear::suits(pass) => Box::new(PackedBilinear::new(pass)),
        Filter::Bilinear => Box::new(Bilinear::new(pass)),
        Filter::Convolve if pass.convolves_along_rows() => Box::new(AlongRows::new(pass)),
        Filter::Convolve => Box::new(AcrossRows::new(pass)),
        Filter::Float { .. } => Box::new(Float::new(pass)),
        Filter::Remap(remapping) if pass.source.is_deep() => Box::new(FloatRemap(remapping.clone())),
        Filter::Remap(remapping) => Box::new(Remap::new(pass, remapping)),
    }
}

impl Cpu {
    pub fn new(threads: usize, level: Level) -> Self {
        let workers = Workers::new(threads);
        let scratch = (0..workers.threads()).map(|_| Scratch::default()).collect();
        let threads = Threads { level, workers, scratch, columns: ImageBuffer::default() };
        Self { threads, filters: WeakCache::default(), between_passes: Default::default() }
    }

    pub fn workers(&self) -> &Workers {
        &self.threads.workers
    }

    pub fn describe(&self) -> String {
        let level = format!("{:?}", self.threads.level);
        let instructions = level.split('(').next().unwrap_or_default().to_uppercase();
        match self.workers().threads() {
            1 => format!("cpu ({instructions}, 1 thread)"),
            threads => format!("cpu ({instructions}, {threads} threads)"),
        }
    }

    pub fn run(&mut self, tasks: &[Task], tensor: &mut [u8]) -> Result<()> {
        for (task, entry) in tasks.iter().zip(tensor.chunks_exact_mut(tasks[0].plan.target().bytes())) {
            let passes = &task.plan.passes;
            let filters = self.filters.get_or_make(task.plan, || Ok(passes.iter().map(filter_for).collect()))?;
            if !task.is_padded {
                store::pad(task.plan.target(), entry);
            }
            for (index, (pass, filter)) in passes.iter().zip(filters).enumerate() {
                let [read, written] = &mut self.between_passes;
                let lines = match passes[..index].last() {
                    Some(Pass { target, .. }) => Lines::packed(read.reserve(target.bytes())?, target.row_bytes()),
                    None => task.lines,
                };
                if index + 1 == passes.len() {
                    filter.run(&mut self.threads, pass, lines, entry)?;
                } else {
                    filter.run(&mut self.threads, pass, lines, written.reserve(pass.target.bytes())?)?;
                    self.between_passes.swap(0, 1);
                }
            }
        }
        Ok(())
    }
}

impl<F: RowFilter> PassFilter for F {
    fn run(&self, threads: &mut Threads, pass: &Pass, lines: Lines, entry: &mut [u8]) -> Result<()> {
        let &mut Threads { level, ref workers, ref mut scratch, ref mut columns } = threads;
        for scratch in scratch.iter_mut() {
            scratch.decoded.clear();
            scratch.filtered.clear();
            scratch.block.rows = 0..0;
        }
        let bands = bands(pass, entry, scratch.len());
        if !pass.transposed {
            workers.share(bands.zip(scratch), |(mut band, scratch)| {
                for y in band.rows.clone() {
                    band.store(level, pass, y, self.row(level, pass, lines, y, scratch));
                }
            });
            return Ok(());
        }

        // The filter's rows are the target's columns, so all of them are made before any row is stored.
        let (width, height) = (pass.rows.outputs(), pass.columns.outputs());
        let columns: &mut [F::Pixel] =
            bytemuck::cast_slice_mut(columns.reserve(width * height * size_of::<F::Pixel>())?);
        let part_width = width.div_ceil(scratch.len());
        let parts = columns.chunks_mut(part_width * height).enumerate();
        workers.share(parts.zip(scratch), |((part, columns), scratch)| {
            for (x, column) in (part * part_width..).zip(columns.chunks_mut(height)) {
                column.copy_from_slice(&self.row(level, pass, lines, x, scratch)[..height]);
            }
        });
        workers.share(bands, |mut band| {
            let mut pixels = Vec::with_capacity(width);
            for y in band.rows.clone() {
                pixels.clear();
                pixels.extend(columns[y..].iter().step_by(height));
                band.store::<F::Pixel>(level, pass, y, &pixels);
            }
        });
        Ok(())
    }
}

/// Some rows of the content, in each plane.
struct Band<'a> {
    rows: Range<usize>,
    planes: [&'a mut [u8]; 3],
}

impl Band<'_> {
    fn store<P: Pixel>(&mut self, level: Level, pass: &Pass, row: usize, pixels: &[P]) {
        let (target, pixel_bytes) = (&pass.target, pass.target.elements.pixel_bytes());
        let start = (row - self.rows.start) * target.row_bytes() + target.columns.start * pixel_bytes;
        for (plane, rows) in self.planes.iter_mut().enumerate().take(target.elements.planes()) {
            P::store(level, &target.elements, plane, pixels, &mut rows[start..][..target.columns.len() * pixel_bytes]);
        }
    }
}

/// Cuts the content rows of `entry` into at most `count` bands.
fn bands<'a>(pass: &Pass, entry: &'a mut [u8], count: usize) -> impl ExactSizeIterator<Item = Band<'a>> + use<'a> {
    let target = &pass.target;
    let (total, row_bytes) = (target.rows.len(), target.row_bytes());
    let height = total.div_ceil(count).max(1);
    let mut planes = entry.chunks_exact_mut(target.plane_bytes());
    let mut planes = [(); 3].map(|()| {
        let content = planes.next().map(|plane| &mut plane[target.rows.start * row_bytes..]);
        content.unwrap_or_default().chunks_mut(height * row_bytes)
    });
    (0..total).step_by(height).map(move |start| Band {
        rows: start..total.min(start + height),
        planes: planes.each_mut().map(|bands| bands.next().unwrap_or_default()),
    })
}

/// Memory that only ever grows.
#[derive(Default)]
struct ImageBuffer(Option<Aligned>);

impl ImageBuffer {
    /// Its first bytes. They keep their values unless it has to grow.
    fn reserve(&mut self, bytes: usize) -> Result<&mut [u8]> {
        let buffer = match self.0.take().filter(|buffer| buffer.len() >= bytes) {
            Some(buffer) => buffer,
            None => Aligned::allocate(bytes).map_err(|cause| Error::allocation(bytes, cause))?,
        };
        Ok(&mut self.0.insert(buffer)[..bytes])
    }
}
